"""A whole process that loads a Keras file and predicts one row: `first.py ENGINE MODEL.keras INPUT.npy OUTPUT.npy`."""

import sys

from benchmarks.with_keras.worker import choose

OPTIONAL = ("jax", "matplotlib", "pandas", "scipy", "sklearn", "torch")
"""Keras spends seconds importing these if they happen to be installed. Both engines go without them."""

if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(OPTIONAL))
    engine, model, given, answer = sys.argv[1:]
    choose(engine)
    import keras
    import numpy as np

    np.save(answer, keras.saving.load_model(model).predict(np.load(given), verbose=0))
