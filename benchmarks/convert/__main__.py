"""Makes one file of a case's folder from the others: `python -m benchmarks.convert FOLDER FILE`.

The peers start from `fixed`, the same model exported with a fixed batch size, which lets their converters fold the
shape arithmetic and recognise more patterns. The models of sentences keep their open shapes.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.cases import CASES, read_arrays
from benchmarks.convert import quantise


def gelu_with_erf(x: Any, approximate: bool = False) -> Any:
    """TensorFlow writes GELU with Erfc, which ONNX lacks. This is the form that the peers recognise and fuse."""
    import tensorflow as tf

    assert not approximate
    return 0.5 * x * (1.0 + tf.math.erf(x / 1.4142135623730951))


def export_fixed(folder: Path, target: Path) -> None:
    import tensorflow as tf

    from benchmarks.build import export_case

    def unmarked_function(*arguments: Any, function: Any = tf.function, **options: Any) -> Any:
        return function(*arguments, **options | {"jit_compile": None})

    case = CASES[folder.name]
    if case.name != "basic_pitch":
        # Keras wraps grouped convolutions in functions marked for XLA, which converters cannot see into.
        with (
            mock.patch.object(tf, "function", unmarked_function),
            mock.patch.object(tf.nn, "gelu", gelu_with_erf),
            mock.patch("tensorflow.compat.v2.nn.gelu", gelu_with_erf),  # which tf-keras calls
        ):
            export_case(case, target, case.batch)
    else:  # Somebody else's SavedModel: only the converters can fix its shapes.
        target.symlink_to("saved_model", target_is_directory=True)


def input_shapes(folder: Path) -> dict[str, list[int]]:
    """An open extent is -1."""
    inputs, is_open = read_arrays(folder / "inputs.npz"), CASES[folder.name].has_open_shapes
    return {name: [-1 if is_open else n for n in array.shape] for name, array in inputs.items()}


def fixed_shape_function(folder: Path) -> tuple[Any, list[Any], Any]:
    """The serving signature as a function of fixed shapes, its specs, and the model that owns its weights."""
    import tensorflow as tf

    model = tf.saved_model.load(str(folder / "fixed"))
    signature = model.signatures["serving_default"]
    inputs = read_arrays(folder / "inputs.npz")
    shapes = {name: [None if n < 0 else n for n in shape] for name, shape in input_shapes(folder).items()}
    specs = [tf.TensorSpec(shapes[name], array.dtype, name) for name, array in inputs.items()]
    return tf.function(lambda *values: signature(**dict(zip(inputs, values))), autograph=False), specs, model


def to_onnx(folder: Path, target: Path) -> None:
    import tf2onnx

    function, specs, _model = fixed_shape_function(folder)
    # tf2onnx.convert.from_function would do this, but it turns captured constants into inputs.
    concrete = function.get_concrete_function(*specs)
    inputs = {tensor.name: spec.name for tensor, spec in zip(concrete.inputs, specs)}
    outputs = {tensor.name: name for tensor, name in zip(concrete.outputs, sorted(concrete.structured_outputs))}
    tf2onnx.convert.from_graph_def(
        tf2onnx.tf_loader.from_function(concrete, list(inputs), list(outputs)),
        input_names=list(inputs),
        output_names=list(outputs),
        tensors_to_rename=inputs | outputs,
        opset=18,
        output_path=str(target),
    )


def to_litert(folder: Path, target: Path, scales: str | None = None) -> None:
    """In int8, the activations' `scales` are "static" or "dynamic"."""
    import tensorflow as tf

    if (folder / "fixed").is_symlink():
        function, specs, model = fixed_shape_function(folder)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function(*specs)], model)
    else:
        converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "fixed"), signature_keys=["serving_default"])
    if scales:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if scales == "static":
        converter.representative_dataset = lambda: iter(quantise.calibration_batches(folder))
    target.write_bytes(converter.convert())


def to_openvino(source: Path, target: Path) -> None:
    import openvino

    model = openvino.convert_model(str(source), input=input_shapes(source.parent))
    openvino.save_model(model, target, compress_to_fp16=False)


def write_samples(folder: Path, target: Path) -> None:
    from benchmarks import build

    build.write_samples(folder, target)


def write_count(folder: Path, target: Path) -> None:
    from benchmarks.convert.arithmetic import multiply_adds

    target.write_text(f"{multiply_adds(folder)}\n")


MAKERS = {
    "fixed": export_fixed,
    "model.onnx": to_onnx,
    "model.tflite": to_litert,
    "direct.xml": lambda folder, target: to_openvino(folder / "fixed", target),
    "from_onnx.xml": lambda folder, target: to_openvino(folder / "model.onnx", target),
    "multiply_adds.txt": write_count,
    "calibration.npz": write_samples,
    "int8_saved_model": quantise.for_tensorlet,
    "int8.xml": quantise.for_openvino,
    "int8_static.onnx": partial(quantise.for_onnxruntime, is_static=True),
    "int8_dynamic.onnx": partial(quantise.for_onnxruntime, is_static=False),
    "int8_static.tflite": partial(to_litert, scales="static"),
    "int8_dynamic.tflite": partial(to_litert, scales="dynamic"),
}

if __name__ == "__main__":
    MAKERS[sys.argv[2]](Path(sys.argv[1]), Path(*sys.argv[1:3]))
