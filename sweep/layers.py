"""A recipe for every layer of Keras 3 and tf-keras, named `Class` or `Class-variant`."""

import inspect
import tempfile
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from sweep.recipes import (
    LIBRARIES,
    RECIPES,
    WORDS,
    Input,
    adapted,
    add,
    floats,
    integers,
    padded,
    pixels,
    sentences,
    tokens,
    words,
)

NOT_EXPORTED = {
    "Layer": "an abstract base class",
    "Wrapper": "an abstract base class",
    "AbstractRNNCell": "an abstract base class",
    "FlaxLayer": "it wraps a Flax module, so it exports another framework's program and no TensorFlow layer",
    "JaxLayer": "it wraps a JAX function, so it exports another framework's program and no TensorFlow layer",
    "TorchModuleWrapper": "it works only on Keras's PyTorch back end",
}


def classes(k: Any) -> dict[str, type]:
    """The library's layer classes by public name, aliases included."""
    members = [*inspect.getmembers(getattr(k.layers, "experimental", None)), *inspect.getmembers(k.layers)]
    return {name: item for name, item in members if inspect.isclass(item) and issubclass(item, k.layers.Layer)}


CLASSES = {k: classes(k) for k in LIBRARIES.values()}


def custom(name: str, inputs: Input | list[Input], apply: Any, only: str = "", **options: Any) -> None:
    """Adds a recipe to each library that has the class. `apply` takes the library, the class and the inputs."""
    for library, k in LIBRARIES.items():
        if only in ("", library) and (found := CLASSES[k].get(name.partition("-")[0])):
            add("layers", name, inputs, lambda k, *xs, found=found: apply(k, found, *xs), library, **options)


def layer(name: str, inputs: Input | list[Input], *arguments: Any, only: str = "", **keywords: Any) -> None:
    """Adds a recipe that makes the layer from these arguments and calls it on its input or list of inputs."""
    custom(name, inputs, lambda k, L, *xs: L(*arguments, **keywords)(list(xs) if len(xs) > 1 else xs[0]), only)


VECTOR, SEQUENCE, IMAGE, VOLUME = floats(7), floats(11, 6), floats(11, 10, 6), floats(5, 7, 6, 4)
PHOTO = pixels(16, 12, 3)

# Activations
ACTIVATIONS = "elu exponential gelu hard_sigmoid mish relu selu sigmoid softmax softplus softsign swish tanh"
NEWER_ACTIVATIONS = (
    "celu glu hard_shrink hard_silu hard_tanh leaky_relu log_sigmoid log_softmax relu6 soft_shrink sparse_plus "
    "sparse_sigmoid sparsemax squareplus tanh_shrink"
)
for name in ACTIVATIONS.split():
    layer(f"Activation-{name}", SEQUENCE, name)
for name in NEWER_ACTIVATIONS.split():
    layer(f"Activation-{name}", SEQUENCE, name, only="keras3")
for name in ["ELU", "LeakyReLU", "ThresholdedReLU"]:
    layer(name, SEQUENCE, 0.4)
layer("PReLU", IMAGE, shared_axes=[1, 2])
layer("ReLU", SEQUENCE, max_value=1.5, negative_slope=0.1, threshold=0.2)
layer("Softmax", IMAGE, axis=1)
layer("Softmax-axes", IMAGE, axis=[1, 2])

# Core
layer("Dense", VECTOR, 9, activation="relu")
layer("Dense-sequence", floats(None, 6), 9, use_bias=False)
layer("TernaryDense", VECTOR, 9)
layer("EinsumDense", SEQUENCE, "abc,cde->abde", (11, 3, 5), bias_axes="de")
layer("Embedding", integers(20, 5), 20, 6)
layer("Identity", VECTOR)
layer("Lambda", SEQUENCE, lambda x: tf.math.cumsum(x, axis=1) * tf.math.sin(x))
layer("Masking", padded(7, 3))
layer("ActivityRegularization", VECTOR, l2=0.1)
custom("InputLayer", VECTOR, lambda k, L, x: k.Sequential([L((7,)), k.layers.Dense(3)])(x))
custom("TimeDistributed", VOLUME, lambda k, L, x: L(k.layers.Conv2D(3, 3))(x))
custom("ReversibleEmbedding", integers(20, 5), lambda k, L, x: (table := L(20, 6))(table(x), reverse=True))
layer("RandomFourierFeatures", VECTOR, 12, scale=2.0)


def reload_export(k: Any, L: type, x: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        k.Sequential([k.Input((7,)), k.layers.Dense(3, activation="tanh")]).export(folder, verbose=False)
        return L(folder)(x)


def dense_features(k: Any, L: type, number: Any, word: Any) -> Any:
    columns = tf.feature_column
    embedded = columns.embedding_column(columns.categorical_column_with_vocabulary_list("word", WORDS), 4)
    return L([columns.numeric_column("number"), embedded])({"number": number, "word": word})


def spectral_normalization(k: Any, L: type, x: Any) -> Any:
    with mock.patch.object(tf.compat.v2, "keras", k):  # tf-keras's layer takes tf.keras to be its own library.
        return L(k.layers.Conv2D(3, 3))(x)


custom("SpectralNormalization", IMAGE, spectral_normalization)
custom("TFSMLayer", VECTOR, reload_export)
custom("DenseFeatures", [floats(1), words(3)], dense_features)
layer("DynamicLookup", words(3), len(WORDS), tf.constant(WORDS))
layer("DynamicEmbedding", words(3), len(WORDS), 4, tf.constant(WORDS))

# Convolution, pooling and resampling
for n, x in enumerate([SEQUENCE, IMAGE, VOLUME], 1):
    layer(f"Conv{n}D", x, 5, 3, activation="relu")
    layer(f"Conv{n}D-strided", x, 5, 3, strides=2, padding="same")
    layer(f"Conv{n}D-dilated", x, 5, 2, dilation_rate=2, padding="same")
    layer(f"Conv{n}D-grouped", x, 6, 3, groups=2)
    layer(f"Conv{n}DTranspose", x, 5, 3, strides=2, padding="same")
    layer(f"Conv{n}DTranspose-valid", x, 5, 2, strides=3)
    layer(f"DepthwiseConv{n}D", x, 3, depth_multiplier=2, strides=2, padding="same")
    layer(f"DepthwiseConv{n}D-dilated", x, 3, dilation_rate=2)
    layer(f"SeparableConv{n}D", x, 5, 3, depth_multiplier=2, padding="same")
    layer(f"LocallyConnected{n}D", x, 3, 3, strides=3)
    layer(f"ConvLSTM{n}D", floats(3, *x.shape), 3, 3, padding="same", return_sequences=n == 2)
    for kind in ["Average", "Max"]:
        layer(f"{kind}Pooling{n}D", x, 2)
        layer(f"{kind}Pooling{n}D-same", x, 3, strides=2, padding="same")
        layer(f"Global{kind}Pooling{n}D", x, keepdims=n == 2)
        layer(f"Adaptive{kind}Pooling{n}D", x, 3)
    for name in ["Cropping", "ZeroPadding"]:
        layer(f"{name}{n}D", x, (1, 2) if n == 1 else ((1, 2),) * n)
    layer(f"UpSampling{n}D", x, 2)
    layer(f"SpatialDropout{n}D", x, 0.3)
layer("Conv1D-causal", floats(None, 6), 5, 3, dilation_rate=2, padding="causal")
layer("Conv2D-open_size", floats(None, None, 3), 5, 3, strides=2, padding="same")
layer("Conv2D-channels_first", IMAGE, 5, 3, data_format="channels_first", only="keras3")
for method in ["bilinear", "bicubic", "lanczos3"]:
    layer(f"UpSampling2D-{method}", IMAGE, (2, 3), interpolation=method)

# Reshaping and merging
layer("Flatten", IMAGE)
layer("Permute", IMAGE, (3, 1, 2))
layer("RepeatVector", VECTOR, 3)
layer("Reshape", IMAGE, (-1, 4, 3))
for name in ["Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply"]:
    layer(name, [SEQUENCE] * 3)
layer("Subtract", [SEQUENCE] * 2)
layer("Dot", [SEQUENCE] * 2, axes=2, normalize=True)

# Normalisation and regularisation
for name in ["BatchNormalization", "SyncBatchNormalization", "LayerNormalization", "RMSNormalization"]:
    layer(name, IMAGE)
layer("BatchNormalization-vector", VECTOR)
layer("LayerNormalization-axes", IMAGE, axis=[2, 3], epsilon=1e-6)
layer("GroupNormalization", IMAGE, groups=3)
layer("UnitNormalization", SEQUENCE)
for name in ["AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise"]:
    layer(name, SEQUENCE, 0.3)

# Attention
layer("Attention", [SEQUENCE, floats(5, 6)], use_scale=True)
layer("Attention-concat", [SEQUENCE, floats(5, 6)], score_mode="concat")
layer("AdditiveAttention", [SEQUENCE, floats(5, 6)])
custom("MultiHeadAttention", [SEQUENCE, floats(5, 4)], lambda k, L, x, y: L(3, 4)(x, y, return_attention_scores=True))
custom("MultiHeadAttention-causal", floats(None, 6), lambda k, L, x: L(2, 4)(x, x, use_causal_mask=True))
custom("MultiHeadAttention-axes", IMAGE, lambda k, L, x: L(2, 4, attention_axes=(1, 2))(x, x))
custom("GroupQueryAttention", SEQUENCE, lambda k, L, x: L(4, 4, 2)(x, x, use_causal_mask=True))

# Recurrent
for name in ["SimpleRNN", "GRU", "LSTM"]:
    layer(name, SEQUENCE, 5)
    layer(f"{name}-backwards", floats(None, 6), 5, return_sequences=True, return_state=True, go_backwards=True)
    layer(f"{name}-unrolled", floats(4, 6), 5, unroll=True)
    custom(f"{name}Cell", SEQUENCE, lambda k, L, x: k.layers.RNN(L(5), return_sequences=True)(x))
layer("GRU-reset_before", SEQUENCE, 5, reset_after=False, recurrent_activation="hard_sigmoid")
custom("RNN", SEQUENCE, lambda k, L, x: L([k.layers.GRUCell(4), k.layers.SimpleRNNCell(3)], return_state=True)(x))
custom("StackedRNNCells", SEQUENCE, lambda k, L, x: k.layers.RNN(L([k.layers.LSTMCell(n) for n in (4, 3)]))(x))
custom("Bidirectional", SEQUENCE, lambda k, L, x: L(k.layers.LSTM(5, return_sequences=True))(x))
custom("Bidirectional-masked", tokens(20, 9), lambda k, L, x: L(k.layers.GRU(5), "sum")(masked_embedding(k, x)))


def masked_embedding(k: Any, x: Any) -> Any:
    return k.layers.Embedding(20, 4, mask_zero=True)(x)


# Preprocessing: numbers, categories and text
custom("Normalization", SEQUENCE, lambda k, L, x: adapted(L(), SEQUENCE)(x))
layer("Normalization-inverse", VECTOR, axis=None, mean=2.0, variance=3.0, invert=True)
custom("Discretization", VECTOR, lambda k, L, x: adapted(L(num_bins=5), VECTOR)(x))
layer("Discretization-one_hot", floats(1), [-0.5, 0.0, 0.5], output_mode="one_hot")
layer("CategoryEncoding-one_hot", integers(6, 1), 6, output_mode="one_hot")
for mode in ["multi_hot", "count"]:
    layer(f"CategoryEncoding-{mode}", integers(6, 4), 6, output_mode=mode)
layer("Hashing", words(4), 7)
layer("Hashing-salted", words(4), 7, salt=[3, 11], mask_value="the")
layer("Hashing-integers", integers(1000, 4), 7, output_mode="multi_hot")
layer("HashedCrossing", [words(1), integers(9, 1)], 11)
layer("HashedCrossing-one_hot", [words(1), words(1)], 11, output_mode="one_hot")
layer("StringLookup", words(4), vocabulary=WORDS, num_oov_indices=3, mask_token="rare")
layer("StringLookup-inverse", integers(15, 4), vocabulary=WORDS, invert=True)
layer("IntegerLookup", integers(12, 4), vocabulary=[3, 1, 4, 9], num_oov_indices=2)
layer("IntegerLookup-inverse", integers(6, 4), vocabulary=[3, 1, 4, 9], invert=True)
for mode in ["multi_hot", "count", "tf_idf"]:
    weights = {"idf_weights": np.linspace(0.5, 2, 4)} if mode == "tf_idf" else {}
    layer(f"StringLookup-{mode}", words(4), vocabulary=WORDS[:4], output_mode=mode, **weights)
    layer(f"IntegerLookup-{mode}", integers(9, 4), vocabulary=[3, 1, 4, 8], output_mode=mode, **weights)
    custom(f"TextVectorization-{mode}", sentences(), lambda k, L, x, m=mode: adapted(L(output_mode=m), sentences())(x))
custom("StringLookup-adapted", words(4), lambda k, L, x: adapted(L(max_tokens=9), words(4))(x))
layer("TextVectorization", sentences(), vocabulary=WORDS, output_sequence_length=6)
custom("TextVectorization-ngrams", sentences(), lambda k, L, x: adapted(L(ngrams=2), sentences())(x))
custom("TextVectorization-characters", sentences(), lambda k, L, x: adapted(L(split="character"), sentences())(x))

# Preprocessing: audio and images
layer("MelSpectrogram", floats(600), fft_length=128, sequence_stride=64, num_mel_bins=12)
for mode in ["log", "magnitude", "real"]:
    layer(f"STFTSpectrogram-{mode}", floats(300, 1), mode, frame_length=48, frame_step=24, fft_length=64)
layer("Rescaling", PHOTO, 1 / 127.5, -1)
layer("CenterCrop", PHOTO, 9, 8)
layer("CenterCrop-larger", PHOTO, 20, 20)
for method in ["bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"]:
    layer(f"Resizing-{method}", PHOTO, 9, 21, interpolation=method)
for method in ["area", "gaussian", "mitchellcubic"]:
    layer(f"Resizing-{method}", PHOTO, 9, 21, interpolation=method, only="tf_keras")
layer("Resizing-cropped", pixels(None, None, 3), 6, 9, crop_to_aspect_ratio=True)
layer("Resizing-padded", PHOTO, 9, 21, pad_to_aspect_ratio=True, only="keras3")
custom("Pipeline", PHOTO, lambda k, L, x: L([k.layers.CenterCrop(8, 8), k.layers.Rescaling(0.5)])(x))
layer("AutoContrast", PHOTO)
# Called on a symbolic tensor, Equalization returns that same tensor, which Keras takes for a cycle.
custom("Equalization", PHOTO, lambda k, L, x: k.layers.Lambda(L().call, output_shape=PHOTO.shape)(x))
layer("ContrastLimitedAdaptiveHistogramEqualization", PHOTO, tile_grid_size=(2, 2))
layer("Solarization", PHOTO, 0.1, 0.5)


def limit_boxes(k: Any, L: type, images: Any, boxes: Any, labels: Any) -> Any:
    limit = L(3, bounding_box_format="xyxy")

    class Limit(k.layers.Layer):
        def call(self, images: Any, boxes: Any, labels: Any) -> Any:
            return limit({"images": images, "bounding_boxes": {"boxes": boxes, "labels": labels}})["bounding_boxes"]

    return Limit()(images, boxes, labels)


custom("MaxNumBoundingBoxes", [PHOTO, pixels(5, 4), Input((5,), "float32", integers(9).draw)], limit_boxes)

# Augmentation, which an export runs in inference mode
for name in ["AugMix", "CutMix", "MixUp", "Mosaic", "RandAugment"]:
    layer(name, PHOTO)
for name in ["ColorJitter", "ElasticTransform", "Erasing", "Flip", "GaussianBlur", "Grayscale", "Invert"]:
    layer(f"Random{name}", PHOTO)
for name in ["Brightness", "ColorDegeneration", "Contrast", "Hue", "Saturation", "Sharpness"]:
    layer(f"Random{name}", PHOTO, 0.2)
for name in ["Height", "Perspective", "Rotation", "Shear", "Width", "Zoom"]:
    layer(f"Random{name}", PHOTO, 0.2)
layer("RandomCrop", PHOTO, 9, 8)
layer("RandomPosterization", PHOTO, 4)
layer("RandomTranslation", PHOTO, 0.2, 0.2)


def uncovered() -> list[str]:
    """The layer classes that have neither a recipe nor a reason."""
    missing = []
    for library, k in LIBRARIES.items():
        prefix = f"layers/{library}/"
        named = {key.removeprefix(prefix).partition("-")[0] for key in RECIPES if key.startswith(prefix)}
        covered = {CLASSES[k].get(name) for name in named | NOT_EXPORTED.keys()}
        missing += [prefix + name for name, found in CLASSES[k].items() if found not in covered]
    return missing
