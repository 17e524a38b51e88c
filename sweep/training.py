"""Has Keras build, run and train each recipe: `python -m sweep.training WORK [TEXT...]`.

On TensorFlow this records what happens in each case's `keras.npz`. On the stand-in it compares, each case in a process
of its own, and lists the failures.
"""

import multiprocessing
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.cases import read_arrays, write_arrays
from sweep.check import difference, in_process
from sweep.export import BATCHES, build
from sweep.recipes import LIBRARIES, RECIPES

TRAINING_BATCH = 8
ROUNDING = 1e-6
CHANGE_TOLERANCES = {"applications": 5e-2, "layers": 1e-3, "styles": 1e-3}
"""In a deep network rounding flips some ReLUs, so that TensorFlow with oneDNN and without differ by up to 2.5e-2."""
KEPT = 2048
"""About how many numbers of each weight are compared."""


def with_gains(k: Any, model: Any) -> Any:
    """Scales each float input by a weight, so that layers with no weights of their own have gradients too."""

    class Gain(k.layers.Layer):
        def build(self, shape: Any) -> None:
            self.gain = self.add_weight(name="gain", shape=[shape[-1] or 1], initializer="ones")

        def call(self, x: Any) -> Any:
            return x * self.gain

    inputs = [k.Input(x.shape[1:], x.shape[0], dtype=x.dtype) for x in model.inputs]
    scaled = [Gain()(x) if x.dtype == "float32" else x for x in inputs]
    return k.Model(one_or_all(inputs), model(one_or_all(scaled)))


def one_or_all(items: list[Any]) -> Any:
    return items if len(items) > 1 else items[0]


def some_of(weights: list[Any]) -> np.ndarray:
    arrays = [np.ravel(weight.numpy()) for weight in weights if hasattr(weight, "numpy")]  # tables have none
    return np.concatenate([np.zeros(0), *(x[:: x.size // KEPT + 1] for x in arrays if x.dtype.kind == "f")])


def outcome(name: str, trains: bool = True) -> dict[str, np.ndarray]:
    """The first weights, the predictions, and the loss and changes of one step. `trains` is 0 if TensorFlow cannot."""
    k, recipe, rng = LIBRARIES[name.split("/")[1]], RECIPES[name], np.random.default_rng(0)

    def batch_of(size: int) -> Any:
        return one_or_all([tf.constant(source.sample(rng, recipe.fixed_batch or size)) for source in recipe.inputs])

    model = build(k, recipe, rng)
    found = {"weights": some_of(model.weights).astype(np.float32), "trains": np.array(False)}
    for call, size in enumerate(BATCHES):
        for number, output in enumerate(tf.nest.flatten(model.predict(batch_of(size), verbose=0), True)):
            found[f"prediction {call}, output {number}"] = np.asarray(output)
    if not trains:
        return found
    try:
        model, x = with_gains(k, model), batch_of(TRAINING_BATCH)
        outputs = tf.nest.flatten(model.predict_on_batch(x))
        targets = [rng.standard_normal(y.shape, np.float32) for y in outputs]
        losses = ["mse" if y.dtype.kind == "f" else None for y in outputs]
        model.compile(k.optimizers.SGD(1.0), one_or_all(losses))
        groups = {"trained weights": model.trainable_weights, "other weights": model.non_trainable_weights}
        before = {key: some_of(weights) for key, weights in groups.items()}
        history = model.fit(x, one_or_all(targets), len(targets[0]), shuffle=False, verbose=0).history
    except Exception:
        if is_stand_in():
            raise
        return found
    changes = {f"change in {key}": some_of(weights) - before[key] for key, weights in groups.items()}
    return found | changes | {"trains": np.array(True), "loss": np.array(history["loss"])}


def is_stand_in() -> bool:
    return tf.__git_version__.startswith("tensorlet")


def first_fault(name: str, folder: Path) -> str | None:
    expected = read_arrays(folder / "keras.npz")
    found = outcome(name, bool(expected["trains"]))
    if found.keys() != expected.keys():
        return f"wrong answer: the results are {sorted(found)} and not {sorted(expected)}"
    for key, want in expected.items():
        is_change = key.startswith("change")
        # Where the true gradient is zero, as for a layer that rescales its input, all that is left is rounding.
        if is_change and np.abs([found[key], want]).max(initial=0) < ROUNDING * expected["loss"].item():
            continue
        tolerance = CHANGE_TOLERANCES[name.partition("/")[0]] if is_change else RECIPES[name].tolerance
        if fault := difference(found[key], want, tolerance):
            return f"wrong answer: {key} {fault}"
    return None


def record(name: str, folder: Path) -> None:
    if not (folder / "keras.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            write_arrays(folder / "keras.npz", outcome(name))
        except Exception:
            (folder / "export-error.txt").write_text(traceback.format_exc())


def passes(name: str, folder: Path) -> bool:
    job = partial(first_fault, name, folder)
    fault = in_process(job, folder / "traceback-keras.txt", multiprocessing.get_context("fork"))
    print(f"FAIL {name}: {fault}" if fault else f"pass {name}", flush=True)
    return not fault


if __name__ == "__main__":
    work, only = Path(sys.argv[1]), sys.argv[2:]
    names = [name for name in RECIPES if not only or any(text in name for text in only)]
    results = [(passes if is_stand_in() else record)(name, work / name) for name in names]
    if is_stand_in():
        print(f"{sum(results)} of {len(results)} pass")
        sys.exit(not all(results))
