"""How each engine loads a case and answers one call: NumPy arrays in, NumPy arrays out.

An engine's library is imported only when it loads, so that a worker's time and memory are its engine's alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]
Call = Callable[[Arrays], Arrays]


def tensorlet(path: Path, threads: int) -> Call:
    import tensorlet as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    signature = tf.saved_model.load(str(path)).signatures["serving_default"]
    return lambda inputs: {name: value.numpy() for name, value in signature(**inputs).items()}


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


def openvino(path: Path, threads: int) -> Call:
    import openvino as ov

    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    model = ov.Core().compile_model(str(path), "CPU", settings)
    request = model.create_infer_request()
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


ENGINES = {
    "tensorlet": Engine("Tensorlet", "tensorlet", tensorlet),
    "tensorflow": Engine("TensorFlow", "tensorflow", tensorflow),
    "xla": Engine("TensorFlow XLA", "tensorflow", lambda path, threads: tensorflow(path, threads, xla=True)),
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", onnxruntime, ("model.onnx",)),
    "openvino": Engine("OpenVINO", "openvino", openvino, ("direct.xml", "from_onnx.xml")),
    "litert": Engine("LiteRT", "ai-edge-litert", litert, ("model.tflite",)),
}
