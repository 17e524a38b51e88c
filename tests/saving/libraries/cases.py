"""What the programs share. Run one as `python -m MODULE read:FOLDER write:FOLDER`."""

import pickle
import sys
import traceback
from pathlib import Path

import numpy as np
import tensorflow as tf

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(8, 4)).astype("float32"), RANDOM.normal(size=(8, 2)).astype("float32")
TEXT = ["the cat sat", "a dog", "zebra the"]


def seeded(model):
    """The same weights whichever library made them."""
    random = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.5, tuple(weight.shape)).astype("float32"))
    return model


def keys(path):
    path = f"{path}/variables/variables" if Path(path).is_dir() else path
    return [f"{name} {shape}" for name, shape in tf.train.list_variables(path)]


def arrays(value):
    return [np.asarray(leaf) for leaf in tf.nest.flatten(value)]


def run(cases, step, folder, only=()):
    """Each case's results, or the text of its error. They are also left in the folder."""
    results = {}
    for case in [case for case in cases if not only or case.__name__ in only]:
        Path(folder, case.__name__).mkdir(parents=True, exist_ok=True)
        try:
            results[case.__name__] = getattr(case, step)(str(Path(folder, case.__name__)))
        except Exception:
            results[case.__name__] = traceback.format_exc()
    return results


def main(cases):
    for argument in [word for word in sys.argv[1:] if ":" in word]:
        step, folder = argument.split(":", 1)
        results = run(cases, step, folder, [word for word in sys.argv[1:] if ":" not in word])
        library = "tensorlet" if "tensorlet" in tf.__git_version__ else "tensorflow"
        Path(folder, f"{step}-{library}.pickle").write_bytes(pickle.dumps(results))
