"""Builds cases with real TensorFlow: `python -m benchmarks.build WORK NAME...`.

A case's folder gets `saved_model`, `inputs.npz` and, last of all, `expected.npz`.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks import engines, trained
from benchmarks.cases import BASIC_PITCH, CASES, LONGEST, Case, answers_to, read_arrays, write_arrays
from benchmarks.models import RECIPES, Recipe
from benchmarks.weights import enliven


def export(recipe: Recipe, path: Path, fixed_batch: int | None = None) -> None:
    """Writes a SavedModel. Its weights are the same at every call."""
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model = recipe.build()
    batch = tf.constant(recipe.sample(rng, 4))
    enliven(model, recipe.parse(batch), rng)
    spec = tf.TensorSpec([fixed_batch] * recipe.open_axes + list(batch.shape[recipe.open_axes :]), batch.dtype, "x")
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda x: {"y": model(recipe.parse(x), training=False)}, input_signature=[spec])
    archive.write_out(str(path), verbose=False)


def export_case(case: Case, path: Path, fixed_batch: int | None = None) -> None:
    if case.is_trained:
        trained.export(case.model, path, fixed_batch)
    else:
        export(RECIPES[case.model], path, fixed_batch)


def chord(rng: np.random.Generator, semitones: int = 0) -> np.ndarray:
    """Two seconds of a major chord in light noise, so far above A, as Basic Pitch takes it."""
    seconds = np.arange(43844) / 22050 * 2 ** (semitones / 12)
    wave = sum(0.2 * np.sin(2 * np.pi * hertz * seconds) for hertz in (220.0, 277.18, 329.63))
    return (wave + rng.normal(0, 0.02, seconds.shape)).astype(np.float32).reshape(1, -1, 1)


def answers(case: Case, signature: Any, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if case.group == "open":  # The last token's row at each length stands for that call.
        prefixes = (inputs["x"][:, :length] for length in range(1, LONGEST + 1))
        return {"y": np.stack([signature(x=prefix)["y"].numpy()[0, -1] for prefix in prefixes])}
    return {name: value.numpy() for name, value in signature(**inputs).items()}


def build(case: Case, work: Path) -> None:
    folder = work / case.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    path = folder / "saved_model"
    if case.name == "basic_pitch":
        path.symlink_to(BASIC_PITCH, target_is_directory=True)
        inputs = {"input_2": chord(np.random.default_rng(0))}
    else:
        if case.same_model_as:
            path.symlink_to(Path("..", case.same_model_as, "saved_model"), target_is_directory=True)
        else:
            export_case(case, path)
        rng = np.random.default_rng(1)
        inputs = trained.timed_inputs(case) if case.is_trained else {"x": RECIPES[case.model].sample(rng, case.batch)}
    write_arrays(folder / "inputs.npz", inputs)
    model = tf.saved_model.load(str(path))
    expected = answers(case, model.signatures["serving_default"], read_arrays(folder / "inputs.npz"))
    write_arrays(folder / "expected.npz", expected)


def write_samples(folder: Path, target: Path) -> None:
    """Writes the rows to calibrate on, other rows to test on, and TensorFlow's answers to those."""
    case, rng = CASES[folder.name], np.random.default_rng(2)
    if case.is_trained:
        calibration, test = trained.samples(case)
    elif case.name == "basic_pitch":
        parts = range(-16, 16), range(-14, 16, 4)
        calibration, test = ({"input_2": np.concatenate([chord(rng, n) for n in part])} for part in parts)
    else:
        calibration, test = ({"x": RECIPES[case.model].sample(rng, count)} for count in (32, max(8, case.batch)))
    write_arrays(folder / "test.npz", test)
    write_arrays(folder / "test_answers.npz", answers_to(engines.tensorflow(folder / "saved_model", 0), case, test))
    write_arrays(target, calibration)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        build(CASES[name], Path(sys.argv[1]))
