"""How each engine loads a case and answers one call: NumPy arrays in, NumPy arrays out.

An engine's library is imported only when it loads, so that a worker's time and memory are its engine's alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cases import Arrays

Call = Callable[[Arrays], Arrays]


def tensorlet(path: Path, threads: int) -> Call:
    import tensorlet as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    signature = tf.saved_model.load(str(path)).signatures["serving_default"]
    return lambda inputs: {name: value.numpy() for name, value in signature(**inputs).items()}


def tensorlet_in_bfloat16(path: Path, threads: int) -> Call:
    """Without bfloat16 products, the tests' stand-in for that instruction gives the answers, though not the time."""
    import tensorlet as tf
    from tensorlet.compiler import machine

    if not machine.current().multiplies_bfloat16:
        from tensorlet.compiler.llvm import dots
        from tests.compiler.test_narrow_products import stand_in

        machine.Machine.multiplies_bfloat16, dots.instruction = True, stand_in
    tf.config.set_precision("bfloat16")
    return tensorlet(path, threads)


def tensorflow(path: Path, threads: int, xla: bool = False) -> Call:
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    if threads == 1:
        tf.config.threading.set_inter_op_parallelism_threads(1)
    model = tf.saved_model.load(str(path))
    function = model.signatures["serving_default"]
    if xla:
        function = tf.function(lambda **inputs: model.signatures["serving_default"](**inputs), jit_compile=True)

    def call(inputs: Arrays, _owner_of_the_weights: object = model) -> Arrays:
        return {name: value.numpy() for name, value in function(**inputs).items()}

    return call


def onnxruntime(path: Path, threads: int) -> Call:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs)))


def openvino(path: Path, threads: int, floats: str | None = "f32") -> Call:
    """With no type for `floats`, it gets no settings at all."""
    import openvino as ov

    settings = {"INFERENCE_PRECISION_HINT": floats, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    model = ov.Core().compile_model(str(path), "CPU", settings if floats else {})
    request = model.create_infer_request()
    if model.inputs[0].get_partial_shape().is_dynamic:
        return lambda inputs: {"y": request.infer(inputs, share_inputs=True, share_outputs=True)[0]}
    # With fixed shapes the request keeps its buffers, and filling them costs less than passing arrays to infer().
    (source,) = (request.get_tensor(port).data for port in model.inputs)
    results = {name: request.get_tensor(port) for port in model.outputs for name in port.get_names()}

    def call(inputs: Arrays) -> Arrays:
        (source[...],) = inputs.values()
        request.infer(share_outputs=True)
        return {name: tensor.data for name, tensor in results.items()}

    return call


def litert(path: Path, threads: int) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)  # XNNPACK is its default delegate.
    runner = interpreter.get_signature_runner()
    if len(runner.get_input_details()) > 1:  # Open shapes, which the runner sets.
        return lambda inputs, run=runner: run(**inputs)
    (source,) = (details["index"] for details in runner.get_input_details().values())
    results = {name: details["index"] for name, details in runner.get_output_details().items()}
    del runner  # Calling by tensor index costs less than calling through the runner.
    interpreter.allocate_tensors()

    def call(inputs: Arrays) -> Arrays:
        interpreter.set_tensor(source, *inputs.values())
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in results.items()}

    return call


@dataclass(frozen=True)
class Engine:
    title: str
    package: str
    load: Callable[[Path, int], Call]
    files: tuple[str, ...] = ("saved_model",)
    """The files that it can run. Where there are several, each is timed and the fastest one counts."""
    is_peer: bool = True
    """Whether it counts towards the fastest peer. Others may be at another precision."""
    is_exact: bool = True
    """Whether it computes in float32, and so must give TensorFlow's answers."""


ENGINES = {
    "tensorlet": Engine("Tensorlet", "tensorlet", tensorlet),
    "tensorflow": Engine("TensorFlow", "tensorflow", tensorflow),
    "xla": Engine("TensorFlow XLA", "tensorflow", partial(tensorflow, xla=True)),
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", onnxruntime, ("model.onnx",)),
    "openvino": Engine("OpenVINO", "openvino", openvino, ("direct.xml", "from_onnx.xml")),
    "litert": Engine("LiteRT", "ai-edge-litert", litert, ("model.tflite",)),
}


def narrow(engine: str, **changes: Any) -> Engine:
    return replace(ENGINES[engine], is_exact=False, **changes)


DEFAULT_OPENVINO = partial(openvino, floats=None)
ENGINES["openvino_default"] = narrow("openvino", title="OpenVINO as installed", load=DEFAULT_OPENVINO, is_peer=False)
FOR_COMPARISON = {"tensorlet_float32": replace(ENGINES["tensorlet"], title="Tensorlet, float32", is_peer=False)}
AT_PRECISION = {
    "float32": ENGINES,
    "bfloat16": {
        "tensorlet": narrow("tensorlet", load=tensorlet_in_bfloat16),
        "openvino": narrow("openvino", load=partial(openvino, floats="bf16")),
        **FOR_COMPARISON,
    },
    "int8": {
        "tensorlet": narrow("tensorlet", files=("int8_saved_model",)),
        "onnxruntime": narrow("onnxruntime", files=("int8_static.onnx", "int8_dynamic.onnx")),
        "openvino": narrow("openvino", load=DEFAULT_OPENVINO, files=("int8.xml",)),
        "litert": narrow("litert", files=("int8_static.tflite", "int8_dynamic.tflite")),
        **FOR_COMPARISON,
    },
}
