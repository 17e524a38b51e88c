"""Times models on GPU:0 beside the same Keras models on JAX: `python -m benchmarks.gpu`.

A call takes a NumPy array and gives one, and both sides multiply in full float32. The exit status is 1 if an answer
is wrong, or if a region did not compile.
"""

import argparse
import importlib
import os
import statistics
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tensorlet as tf
from benchmarks import prepare, report
from benchmarks.cases import CASES, TOLERANCE, Case, read_arrays, relative_error
from benchmarks.cpu import cpu_name
from benchmarks.worker import turn

Call = Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]
MODELS = ["resnet50", "resnet50_b32", "encoder"]


def on_tensorlet(path: Path) -> tuple[Call, list[np.ndarray]]:
    """The call, and the model's weights."""
    with tf.device("GPU:0"):
        model = tf.saved_model.load(str(path))
    signature = model.signatures["serving_default"]
    weights = [variable.numpy() for variable in model.variables]
    return lambda inputs: {name: value.numpy() for name, value in signature(**inputs).items()}, weights


def on_jax(case: Case, weights: list[np.ndarray]) -> Call:
    """Keras builds the model again, and JAX compiles it whole, with its weights as arguments on the GPU."""
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    os.environ["KERAS_BACKEND"] = "jax"
    model = importlib.import_module("benchmarks.models").RECIPES[case.same_model_as or case.name].build()
    for variable, weight in zip(model.variables, weights, strict=True):
        variable.assign(weight)
    state = [
        [variable.value for variable in group] for group in (model.trainable_variables, model.non_trainable_variables)
    ]
    compiled = jax.jit(lambda state, x: model.stateless_call(*state, x, training=False)[0])
    return lambda inputs: {"y": np.array(compiled(state, inputs["x"]))}


def measure(case: Case, folder: Path, rounds: int, seconds: float) -> list[tuple[float, float]]:
    """For Tensorlet and then JAX, which take turns: the median time of a call, and the worst error."""
    inputs, expected = read_arrays(folder / "inputs.npz"), read_arrays(folder / "expected.npz")
    ours, weights = on_tensorlet(folder / "saved_model")
    calls = [ours, on_jax(case, weights)]
    turns = [[turn(call, inputs, seconds) for call in calls] for _ in range(rounds)]
    return [
        (statistics.median(time for time, _ in own), max(relative_error(outputs, expected) for _, outputs in own))
        for own in zip(*turns)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"from: {', '.join(MODELS)} (default: all)")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="where built models are kept")
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each gets (default: 5)")
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of a turn (default: 1)")
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in MODELS]:
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(MODELS)}")
    try:
        tf.devices.current_context().find_device("GPU:0")
    except tf.errors.InvalidArgumentError as error:
        parser.error(error.message)
    gpu = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])["device_name"]
    warnings.filterwarnings("error", "Tensorlet could not compile")
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    for name in options.models:  # first, as TensorFlow must build them without JAX as Keras's back end
        prepare.build(CASES[name], work)
    rows, errors = [], []
    for name in options.models:
        (own, own_error), (peer, peer_error) = measure(CASES[name], work / name, options.rounds, options.seconds)
        errors += [own_error, peer_error]
        figures = [
            *map(report.duration, (own, peer)),
            report.ratio(peer / own),
            f"{own_error:.1e}",
            f"{peer_error:.1e}",
        ]
        rows.append([CASES[name].title, *figures])
    print(f"{gpu}, on {cpu_name()}. An error is a share of TensorFlow's largest output; the limit is {TOLERANCE}.\n")
    print(report.table(["Model", "Tensorlet", "JAX", "JAX's time as a multiple", "Error", "JAX's error"], rows))
    return int(max(errors) >= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
