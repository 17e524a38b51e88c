"""Times models on GPU:0 beside PyTorch, in float32 and in bfloat16: `python -m benchmarks.gpu`.

A call takes a NumPy array and gives one. The exit status is 1 if an answer is wrong, or if a region did not compile.
"""

import argparse
import statistics
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import tensorlet as tf
from benchmarks import report
from benchmarks.cases import TOLERANCE, relative_error
from benchmarks.engines import Call
from benchmarks.gpu.models import MODELS, OnTensorlet, OnTorch
from benchmarks.worker import turn

LIMITS = {"float32": TOLERANCE, "bfloat16": 0.05}
"""Of an error, as a share of the largest output that PyTorch gives on the CPU in float32."""


def on_tensorlet(model: Callable[..., Any]) -> Call:
    layers = OnTensorlet()
    function = tf.function(lambda x: layers.run(model, x), autograph=False)

    def call(inputs: Any) -> Any:
        with tf.device("GPU:0"):
            return {"y": function(inputs["x"]).numpy()}

    return call


def on_torch(model: Callable[..., Any], device: str, precision: str, x: np.ndarray | None = None) -> Call:
    """Given an input to record it with, the model is replayed as a CUDA graph, so that Python takes no time."""
    layers = OnTorch(device, getattr(torch, precision))

    def forward(x: Any) -> Any:
        return layers.run(model, x.to(layers.dtype)).float()

    if x is None:
        return lambda inputs: {"y": forward(torch.from_numpy(inputs["x"]).to(device)).cpu().numpy()}
    source, graph = torch.from_numpy(x).to(device), torch.cuda.CUDAGraph()
    for _ in range(3):
        forward(source)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        result = forward(source)

    def call(inputs: Any, _owner_of_the_weights: object = layers) -> Any:
        source.copy_(torch.from_numpy(inputs["x"]))
        graph.replay()
        return {"y": result.cpu().numpy()}

    return call


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"from: {', '.join(MODELS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each gets (default: 5)")
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of a turn (default: 0.5)")
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in MODELS]:
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(MODELS)}")
    try:
        tf.devices.current_context().find_device("GPU:0")
    except tf.errors.InvalidArgumentError as error:
        parser.error(error.message)
    gpu = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])["device_name"]
    warnings.filterwarnings("error", "Tensorlet could not compile")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    titles, rows, is_wrong = ["Tensorlet", "PyTorch", *["PyTorch, CUDA graph"] * (device == "cuda")], [], False
    for name in options.models:
        model, shape = MODELS[name]
        inputs = {"x": np.random.default_rng(1).standard_normal(shape, np.float32)}
        expected, ours = on_torch(model, "cpu", "float32")(inputs), on_tensorlet(model)
        for precision, limit in LIMITS.items():
            tf.config.set_precision(precision)
            calls = [ours, *(on_torch(model, device, precision, x) for x in [None, inputs["x"]][: len(titles) - 1])]
            turns = [*zip(*([turn(call, inputs, options.seconds) for call in calls] for _ in range(options.rounds)))]
            times = [statistics.median(seconds for seconds, _ in own) for own in turns]
            errors = [max(relative_error(outputs, expected) for _, outputs in own) for own in turns]
            is_wrong |= max(errors) >= limit
            cells = [f"{report.duration(seconds)} ({error:.0e})" for seconds, error in zip(times, errors)]
            rows.append([name, precision, *cells, report.ratio(min(times[1:]) / times[0])])
    print(f"Tensorlet on {gpu}, and PyTorch on {device}. In brackets, the error as a share of the largest output.\n")
    print(report.table(["Model", "Precision", *titles, "vs faster PyTorch"], rows))
    return int(is_wrong)


if __name__ == "__main__":
    sys.exit(main())
