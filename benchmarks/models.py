"""The benchmark's models, written in Keras 3. Each takes `x` with an open batch dimension and gives logits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

Sampler = Callable[[np.random.Generator, int], np.ndarray]


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], Any]
    sample: Sampler
    parse: Callable[[Any], Any] = lambda x: x
    """What the serving function does to `x` before the Keras model sees it."""
    open_axes: int = 1


def normal(*shape: int) -> Sampler:
    return lambda rng, batch: rng.standard_normal((batch, *shape), np.float32)


def pixels(rng: np.random.Generator, batch: int) -> np.ndarray:
    return rng.uniform(0, 255, (batch, 224, 224, 3)).astype(np.float32)


def mlp() -> Any:
    hidden = [layers.Dense(width, activation="relu") for width in (128, 64)]
    return keras.Sequential([keras.Input((32,)), *hidden, layers.Dense(10)])


def lstm() -> Any:
    return keras.Sequential([keras.Input((100, 32)), layers.LSTM(128), layers.Dense(10)])


def application(name: str) -> Callable[[], Any]:
    return partial(getattr(keras.applications, name), weights=None, classifier_activation=None)


def encoder(tokens: int | None, width: int = 384, heads: int = 12, depth: int = 6) -> Any:
    x = first = keras.Input((tokens, width))
    for _ in range(depth):
        x = layers.LayerNormalization(epsilon=1e-5)(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization(epsilon=1e-5)(x + layers.Dense(width)(hidden))
    return keras.Model(first, x)


def mixer(width: int = 512, depth: int = 8, patches: int = 196) -> Any:
    """MLP-Mixer S/16: dense layers across the patches of an image, and across each patch's channels, in turn."""

    def perceptron(x: Any, hidden: int) -> Any:
        return layers.Dense(x.shape[-1])(layers.Dense(hidden, activation="gelu")(x))

    first = keras.Input((224, 224, 3))
    x = layers.Reshape((patches, width))(layers.Conv2D(width, 16, strides=16)(first))
    for _ in range(depth):
        x = x + layers.Permute((2, 1))(perceptron(layers.Permute((2, 1))(layers.LayerNormalization()(x)), width // 2))
        x = x + perceptron(layers.LayerNormalization()(x), 4 * width)
    return keras.Model(first, layers.Dense(1000)(layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))))


def vision_transformer(width: int = 384, heads: int = 6, depth: int = 12) -> Any:
    """ViT-S/16, with the mean of its patches in place of a class token, and no positions."""
    first = keras.Input((224, 224, 3))
    x = layers.Reshape((196, width))(layers.Conv2D(width, 16, strides=16)(first))
    for _ in range(depth):
        normed = layers.LayerNormalization(epsilon=1e-6)(x)
        x = x + layers.MultiHeadAttention(heads, width // heads)(normed, normed)
        hidden = layers.Dense(4 * width, activation="gelu")(layers.LayerNormalization(epsilon=1e-6)(x))
        x = x + layers.Dense(width)(hidden)
    return keras.Model(first, layers.Dense(1000)(layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))))


def audio_conv1d() -> Any:
    """A classifier of one second of raw 16 kHz audio: a wide strided filter bank, then dilated residual stages."""

    def block(x: Any, filters: int, size: int, **options: int) -> Any:
        x = layers.Conv1D(filters, size, padding="same", use_bias=False, **options)(x)
        return layers.ReLU()(layers.BatchNormalization()(x))

    first = keras.Input((16000, 1))
    x = block(first, 64, 80, strides=4)
    for filters, dilation in ((64, 1), (128, 2), (256, 4), (512, 1)):
        x = block(layers.MaxPooling1D(4)(x), filters, 3)
        x = x + block(x, filters, 3, dilation_rate=dilation)
    return keras.Model(first, layers.Dense(35)(layers.GlobalAveragePooling1D()(x)))


def words(count: int) -> list[str]:
    """Distinct made-up words of two to eight letters."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    found = dict.fromkeys("".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(2 * count))
    return list(found)[:count]


def text() -> Any:
    vectorise = layers.TextVectorization(vocabulary=words(12000)[:10000], output_sequence_length=64)
    stack = [layers.Embedding(10002, 64), layers.GlobalAveragePooling1D(), layers.Dense(64, activation="relu")]
    return keras.Sequential([keras.Input((), dtype="string"), vectorise, *stack, layers.Dense(4)])


def sentences(rng: np.random.Generator, batch: int) -> np.ndarray:
    """Sentences of 10 to 60 words with capitals, punctuation and some words that the model does not know."""
    known = np.array(words(12000))
    frequency = 1 / np.arange(1, len(known) + 1)
    rows = []
    for _ in range(batch):
        chosen = rng.choice(known, rng.integers(10, 61), p=frequency / frequency.sum())
        rows.append(" ".join(word + "," * (rng.random() < 0.1) for word in chosen).capitalize() + ".")
    return np.array([row.encode() for row in rows], object)


NUMBERS = [f"number_{index}" for index in range(8)]
CATEGORIES = [f"category_{index}" for index in range(4)]
IDS = ["item_id", "user_id"]


def example() -> Any:
    """A ranking model on 8 numbers, 4 looked-up strings, a hashed string and 2 hashed integers."""
    kinds = {"query": "string"} | dict.fromkeys(CATEGORIES, "string") | dict.fromkeys(IDS, "int64")
    inputs = {name: keras.Input((1,), dtype=kinds.get(name, "float32"), name=name) for name in [*NUMBERS, *kinds]}
    parts = [layers.Normalization(mean=1.0, variance=4.0)(layers.Concatenate()([inputs[name] for name in NUMBERS]))]
    vocabulary = words(1200)[:1000]
    for name in kinds:
        index = layers.StringLookup(vocabulary=vocabulary) if name in CATEGORIES else layers.Hashing(1001)
        parts.append(layers.Flatten()(layers.Embedding(1001, 16)(index(inputs[name]))))
    x = layers.Concatenate()(parts)
    for width in (128, 64):
        x = layers.Dense(width, activation="relu")(x)
    return keras.Model(inputs, layers.Dense(1)(x))


def parse_examples(serialized: Any) -> Any:
    features = {name: tf.io.FixedLenFeature([1], tf.float32, [0.0]) for name in NUMBERS}
    features |= {name: tf.io.FixedLenFeature([1], tf.string, [""]) for name in [*CATEGORIES, "query"]}
    features |= {name: tf.io.FixedLenFeature([1], tf.int64) for name in IDS}
    return tf.io.parse_example(serialized, features)


def examples(rng: np.random.Generator, batch: int) -> np.ndarray:
    """Serialized tf.Examples, with a tenth of the optional features left out."""
    known = words(1200)
    rows = []
    for _ in range(batch):
        message = tf.train.Example()
        feature = message.features.feature
        for name in NUMBERS:
            if rng.random() > 0.1:
                feature[name].float_list.value.append(rng.normal(1, 2))
        for name in [*CATEGORIES, "query"]:
            if rng.random() > 0.1:
                feature[name].bytes_list.value.append(known[rng.integers(len(known))].encode())
        for name in IDS:
            feature[name].int64_list.value.append(int(rng.integers(1, 10**7)))
        rows.append(message.SerializeToString(deterministic=True))
    return np.array(rows, object)


RECIPES = {
    "mlp": Recipe(mlp, normal(32)),
    "lstm": Recipe(lstm, normal(100, 32)),
    "mobilenet_v2": Recipe(application("MobileNetV2"), normal(224, 224, 3)),
    "resnet50": Recipe(application("ResNet50"), normal(224, 224, 3)),
    "encoder": Recipe(partial(encoder, 128), normal(128, 384)),
    "densenet121": Recipe(application("DenseNet121"), normal(224, 224, 3)),
    "convnext_tiny": Recipe(application("ConvNeXtTiny"), pixels),
    "efficientnet_b0": Recipe(application("EfficientNetB0"), pixels),
    "inception_v3": Recipe(application("InceptionV3"), normal(299, 299, 3)),
    "xception": Recipe(application("Xception"), normal(299, 299, 3)),
    "mixer": Recipe(mixer, normal(224, 224, 3)),
    "vit": Recipe(vision_transformer, normal(224, 224, 3)),
    "audio_conv1d": Recipe(audio_conv1d, normal(16000, 1)),
    "text": Recipe(text, sentences),
    "example": Recipe(example, examples, parse=parse_examples),
    "encoder_open": Recipe(partial(encoder, None), normal(300, 384), open_axes=2),
}
