"""Each engine's own way to an int8 model, from the same calibration rows. Inputs and outputs stay as they were."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks import engines
from benchmarks.cases import CASES, Arrays, batches, read_arrays
from benchmarks.cpu import has_flag


def calibration_batches(folder: Path) -> list[Arrays]:
    return batches(CASES[folder.name], read_arrays(folder / "calibration.npz"))


def for_tensorlet(folder: Path, target: Path) -> None:
    command = [sys.executable, "-m", "tensorlet", "quantize", folder / "saved_model", "--output", target]
    if read_arrays(folder / "calibration.npz"):
        command += ["--calibration", folder / "calibration.npz"]
    subprocess.run(command, check=True)


def for_onnxruntime(folder: Path, target: Path, is_static: bool) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        rows = iter(calibration_batches(folder))

        def get_next(self) -> Arrays | None:
            return next(self.rows, None)

    prepared = target.with_suffix(".prepared.onnx")
    quantization.quant_pre_process(folder / "model.onnx", prepared, skip_symbolic_shape=True)
    # Its manual: without VNNI, sums of byte products saturate unless the weights have 7 bits.
    options = {"per_channel": True, "reduce_range": has_flag("avx2") and not has_flag("avx512_vnni", "avx_vnni")}
    if is_static:
        kinds = ["MatMul", "Gemm"] if CASES[folder.name].has_attention else None
        options |= {"activation_type": quantization.QuantType.QUInt8, "op_types_to_quantize": kinds}
        quantization.quantize_static(prepared, target, Reader(), **options)
    else:
        quantization.quantize_dynamic(prepared, target, **options)
    prepared.unlink()


def for_openvino(folder: Path, target: Path) -> None:
    """It starts from the faster of OpenVINO's float32 models."""
    import nncf
    import openvino

    def seconds(path: Path) -> float:
        call, inputs, times = engines.openvino(path, 1), read_arrays(folder / "inputs.npz"), []
        for _ in range(3):
            start = time.process_time()
            call(inputs)
            times.append(time.process_time() - start)
        return min(times)

    made = [folder / file for file in ("direct.xml", "from_onnx.xml") if (folder / f"{file}.done").exists()]
    model, rows = openvino.Core().read_model(min(made, key=seconds)), calibration_batches(folder)
    kind = nncf.ModelType.TRANSFORMER if CASES[folder.name].has_attention else None
    openvino.save_model(nncf.quantize(model, nncf.Dataset(rows), model_type=kind), target, compress_to_fp16=False)
