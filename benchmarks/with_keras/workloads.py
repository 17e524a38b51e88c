"""What is timed. Each workload sets itself up, and gives a function that does the work once and returns its answer."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from benchmarks import models
from benchmarks.weights import enliven

Work = Callable[[], np.ndarray]


def model_and_rows(name: str, rows: int) -> tuple[Any, np.ndarray]:
    recipe, rng = models.RECIPES[name], np.random.default_rng(0)
    model = recipe.build()
    enliven(model, recipe.sample(rng, 4), rng)
    return model, recipe.sample(rng, rows)


def predict(name: str, rows: int) -> Work:
    model, x = model_and_rows(name, rows)
    return partial(model.predict, x, verbose=0)


def save(name: str, folder: Path) -> tuple[Path, Path]:
    """Writes a model and a row for it."""
    (model, x), paths = model_and_rows(name, 1), (folder / f"{name}.keras", folder / f"{name}.npy")
    model.save(paths[0])
    np.save(paths[1], x)
    return paths


def convolutional() -> tuple[Any, np.ndarray]:
    stack = [keras.Input((32, 32, 3))]
    for width in (32, 64, 128):
        stack += [layers.Conv2D(width, 3, padding="same", use_bias=False), layers.BatchNormalization(), layers.ReLU()]
        stack += [layers.Conv2D(width, 3, padding="same", activation="relu"), layers.MaxPooling2D()]
    stack += [layers.Flatten(), layers.Dropout(0.3), layers.Dense(128, activation="relu"), layers.Dense(10)]
    return keras.Sequential(stack), np.random.default_rng(0).standard_normal((512, 32, 32, 3), np.float32)


def recurrent() -> tuple[Any, np.ndarray]:
    stack = [layers.Embedding(5000, 64), layers.LSTM(128, return_sequences=True), layers.GRU(64), layers.Dense(10)]
    return keras.Sequential([keras.Input((80,), dtype="int32"), *stack]), tokens(80)


def attention() -> tuple[Any, np.ndarray]:
    first = keras.Input((128,), dtype="int32")
    x = layers.Embedding(5000, 128)(first)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(layers.MultiHeadAttention(4, 32)(x, x)))
        x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(512, activation="gelu")(x)))
    return keras.Model(first, layers.Dense(10)(layers.GlobalAveragePooling1D()(x))), tokens(128)


def tokens(length: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 5000, (512, length), np.int32)


def fit(build: Callable[[], tuple[Any, np.ndarray]]) -> Work:
    """An epoch of 16 batches of 32, with Adam."""
    model, x = build()
    labels = np.random.default_rng(1).integers(0, 10, len(x))
    model.compile(keras.optimizers.Adam(1e-4), keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    return lambda: np.array(model.fit(x, labels, shuffle=False, verbose=0).history["loss"])


def pipeline() -> Work:
    """Reads, decodes, resizes and batches the photographs in the folder that `BENCHMARK_IMAGES` names."""

    def load(path: Any) -> Any:
        return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), (224, 224)) / 255

    paths = tf.data.Dataset.list_files(os.path.join(os.environ["BENCHMARK_IMAGES"], "*.jpg"), shuffle=False)
    batches = paths.map(load, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE)
    return lambda: np.concatenate([batch[:, 100, 100].numpy() for batch in batches])


WORKLOADS: dict[str, Callable[[], Work]] = {
    "predict, MLP, 1 row": partial(predict, "mlp", 1),
    "predict, LSTM, 1 row": partial(predict, "lstm", 1),
    "predict, MobileNetV2, 1 row": partial(predict, "mobilenet_v2", 1),
    "predict, ResNet50, 1 row": partial(predict, "resnet50", 1),
    "predict, MLP, 50,000 rows": partial(predict, "mlp", 50_000),
    "predict, LSTM, 1,000 rows": partial(predict, "lstm", 1000),
    "predict, MobileNetV2, 100 rows": partial(predict, "mobilenet_v2", 100),
    "predict, ResNet50, 64 rows": partial(predict, "resnet50", 64),
    "predict, encoder, 64 rows": partial(predict, "encoder", 64),
    "fit, convolutional": partial(fit, convolutional),
    "fit, recurrent": partial(fit, recurrent),
    "fit, attention": partial(fit, attention),
    "image pipeline": pipeline,
}
