"""Exports the recipes that the work folder lacks, with real TensorFlow: `python -m sweep.export WORK [TEXT...]`.

A case's folder gets `saved_model`, the inputs and TensorFlow's outputs for two calls and, last of all, `case.json`.
"""

import json
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.cases import write_arrays
from benchmarks.weights import enliven
from sweep import applications, layers, styles  # noqa: F401  (they add the recipes)
from sweep.recipes import LIBRARIES, RECIPES, Recipe

BATCHES = (1, 3)
CALIBRATION_BATCH = 16


def build(k: Any, recipe: Recipe, rng: np.random.Generator) -> Any:
    k.backend.clear_session()
    k.utils.set_random_seed(0)
    inputs = [
        k.Input(source.shape, batch_size=recipe.fixed_batch, dtype=source.dtype, name=f"x{index}")
        for index, source in enumerate(recipe.inputs)
    ]
    outputs = tf.nest.flatten(recipe.apply(k, *inputs))
    model = k.Model(*(tensors if len(tensors) > 1 else tensors[0] for tensors in (inputs, outputs)))
    batch = [tf.constant(source.sample(rng, recipe.fixed_batch or CALIBRATION_BATCH)) for source in recipe.inputs]
    enliven(model, batch if len(batch) > 1 else batch[0], rng)
    return model


def export(name: str, folder: Path) -> None:
    group, library, _ = name.split("/")
    recipe, rng, path = RECIPES[name], np.random.default_rng(0), str(folder / "saved_model")
    model = build(LIBRARIES[library], recipe, rng)
    if library == "keras3":
        model.export(path, verbose=False)
    else:
        model.save(path, save_format="tf")

    loaded = tf.saved_model.load(path)
    for call, batch in enumerate(BATCHES):
        inputs = {f"x{i}": source.sample(rng, recipe.fixed_batch or batch) for i, source in enumerate(recipe.inputs)}
        outputs = {key: value.numpy() for key, value in loaded.signatures["serving_default"](**inputs).items()}
        write_arrays(folder / f"inputs{call}.npz", inputs)
        write_arrays(folder / f"outputs{call}.npz", outputs)
    if group == "applications":
        (logits,) = outputs.values()
        if not np.ptp(logits, axis=0).max() > 10 * recipe.tolerance * np.abs(logits).max():
            raise ValueError("The outputs hardly depend on the image, so they would check nothing")
    (folder / "case.json").write_text(json.dumps({"calls": len(BATCHES), "tolerance": recipe.tolerance}))


def main(work: Path, only: list[str]) -> None:
    index = {
        "cases": list(RECIPES),
        "uncovered": applications.uncovered() + layers.uncovered(),
        "not_exported": layers.NOT_EXPORTED,
    }
    (work / "index.json").write_text(json.dumps(index, indent=1))
    for name in RECIPES:
        folder = work / name
        if (folder / "case.json").exists() or (only and not any(text in name for text in only)):
            continue
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        print(f"exporting {name}", flush=True)
        try:
            export(name, folder)
        except Exception:
            (folder / "export-error.txt").write_text(traceback.format_exc())
            print(f"could not export {name}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
