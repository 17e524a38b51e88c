"""Whole models in the usual recurrent, attention and wide-and-deep styles of both libraries."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from sweep.recipes import WORDS, Input, adapted, add, floats, integers, padded, pixels, sentences, tokens, words

columns = tf.feature_column


def style(*inputs: Input, **options: Any) -> Callable[[Any], None]:
    return lambda apply: add("styles", apply.__name__, inputs, apply, **options)


def chain(x: Any, *layers: Any) -> Any:
    for layer in layers:
        x = layer(x)
    return x


# Recurrent


@style(tokens(50, None))
def stacked_bidirectional_lstm(k, x):
    L = k.layers
    first, second = L.Bidirectional(L.LSTM(12, return_sequences=True)), L.Bidirectional(L.LSTM(8))
    return chain(x, L.Embedding(50, 10, mask_zero=True), first, second, L.Dense(3))


@style(padded(None, 5))
def masked_gru_tagger(k, x):
    L = k.layers
    return chain(x, L.Masking(), L.GRU(9, return_sequences=True, dropout=0.1), L.TimeDistributed(L.Dense(4, "softmax")))


@style(floats(6, 3), fixed_batch=2)
def stateful_lstm(k, x):
    return k.layers.Dense(2)(k.layers.LSTM(7, stateful=True)(x))


@style(floats(1, 4), floats(6), floats(6))
def streaming_lstm(k, x, hidden, cell):
    return k.layers.LSTM(6, return_state=True)(x, initial_state=[hidden, cell])


@style(floats(8, 3))
def lstm_autoencoder(k, x):
    L = k.layers
    return chain(x, L.LSTM(6), L.RepeatVector(8), L.LSTM(6, return_sequences=True, recurrent_dropout=0.1), L.Dense(3))


@style(floats(20, 12, 1))
def convolutional_recurrent(k, x):
    L = k.layers
    x = chain(x, L.Conv2D(4, 3, padding="same"), L.BatchNormalization(), L.ReLU(), L.MaxPooling2D())
    return chain(x, L.Reshape((10, 24)), L.Bidirectional(L.GRU(8, return_sequences=True)), L.Dense(6, "softmax"))


@style(floats(4, 8, 8, 2))
def next_frame(k, x):
    L = k.layers
    recurrent = L.ConvLSTM2D(4, 3, padding="same", return_sequences=True, activation="relu")
    return chain(x, recurrent, L.BatchNormalization(), L.Conv3D(1, 3, padding="same", activation="sigmoid"))


@style(sentences())
def text_lstm(k, x):
    L = k.layers
    return chain(x, adapted(L.TextVectorization(), sentences()), L.Embedding(30, 8, mask_zero=True), L.LSTM(6))


@style(sentences(), only="tf_keras")
def ragged_text_gru(k, x):
    L = k.layers
    return chain(x, L.TextVectorization(vocabulary=WORDS, ragged=True), L.Embedding(30, 8), L.GRU(6), L.Dense(2))


@style(sentences())
def text_convolution(k, x):
    L = k.layers
    x = chain(x, L.TextVectorization(vocabulary=WORDS, output_sequence_length=8), L.Embedding(30, 8))
    return chain(x, L.Conv1D(6, 3, activation="relu"), L.GlobalMaxPooling1D(), L.Dense(1, "sigmoid"))


# Attention


def sequence_to_sequence(k: Any, source: Any, target: Any, attention: Any) -> Any:
    L = k.layers
    encoded, *state = L.LSTM(8, return_sequences=True, return_state=True)(L.Embedding(30, 6, mask_zero=True)(source))
    decoded = L.LSTM(8, return_sequences=True)(L.Embedding(30, 6, mask_zero=True)(target), initial_state=state)
    return L.Dense(30)(L.Concatenate()([decoded, attention([decoded, encoded])]))


@style(tokens(30, None), tokens(30, 6))
def luong_translation(k, source, target):
    return sequence_to_sequence(k, source, target, k.layers.Attention())


@style(tokens(30, None), tokens(30, 6))
def bahdanau_translation(k, source, target):
    return sequence_to_sequence(k, source, target, k.layers.AdditiveAttention())


def embed_with_positions(k: Any, x: Any) -> Any:
    class Positions(k.layers.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.supports_masking = True
            self.table = self.add_weight(name="table", shape=(32, 16), initializer="random_normal")

        def call(self, x: Any) -> Any:
            return x * 4.0 + tf.gather(self.table, tf.range(tf.shape(x)[1]))

    return Positions()(k.layers.Embedding(40, 16, mask_zero=True)(x))


def transformer_block(k: Any, x: Any, memory: Any = None, causal: bool = False) -> Any:
    L = k.layers
    x = L.LayerNormalization()(L.Add()([x, L.MultiHeadAttention(4, 4, dropout=0.1)(x, x, use_causal_mask=causal)]))
    if memory is not None:
        x = L.LayerNormalization()(L.Add()([x, L.MultiHeadAttention(4, 4)(x, memory)]))
    return L.LayerNormalization(epsilon=1e-6)(L.Add()([x, chain(x, L.Dense(32, "gelu"), L.Dense(16))]))


@style(tokens(40, None))
def transformer_classifier(k, x):
    x = transformer_block(k, transformer_block(k, embed_with_positions(k, x)))
    return k.layers.Dense(3)(k.layers.GlobalAveragePooling1D()(x))


@style(tokens(40, None))
def causal_language_model(k, x):
    return k.layers.Dense(40)(transformer_block(k, embed_with_positions(k, x), causal=True))


@style(tokens(40, None), tokens(40, 6))
def transformer_translation(k, source, target):
    memory = transformer_block(k, embed_with_positions(k, source))
    return k.layers.Dense(40)(transformer_block(k, embed_with_positions(k, target), memory, causal=True))


@style(pixels(16, 16, 3))
def vision_transformer(k, x):
    L = k.layers
    patches = L.Lambda(lambda x: tf.image.extract_patches(x, [1, 4, 4, 1], [1, 4, 4, 1], [1] * 4, "VALID"))
    x = chain(x, L.Rescaling(1 / 255), patches, L.Reshape((16, 48)), L.Dense(16))
    return chain(transformer_block(k, x), L.Flatten(), L.Dense(5))


# Wide and deep

TABLE = {"age": floats(1), "income": floats(1), "city": words(1), "job": words(1), "plan": integers(5, 1)}


@style(*TABLE.values())
def wide_and_deep_layers(k, age, income, city, job, plan):
    L = k.layers
    wide = [
        L.StringLookup(vocabulary=WORDS, output_mode="one_hot")(city),
        L.IntegerLookup(vocabulary=[1, 2, 3], output_mode="multi_hot")(plan),
        L.HashedCrossing(16, output_mode="one_hot")((job, L.Discretization([-1.0, 0.0, 1.0])(age))),
    ]
    deep = [adapted(L.Normalization(), floats(1))(income), chain(job, L.Hashing(9), L.Embedding(9, 4), L.Flatten())]
    hidden = chain(deep, L.Concatenate(), L.Dense(8), L.BatchNormalization(), L.ReLU())
    return L.Dense(1, "sigmoid")(L.Concatenate()([*wide, hidden]))


@style(*TABLE.values())
def feature_space(k, *values):
    Space = k.utils.FeatureSpace
    features = {
        "age": Space.float_discretized(4),
        "income": Space.float_normalized(),
        "city": Space.string_categorical(),
        "job": Space.string_hashed(8),
        "plan": Space.integer_categorical(),
    }
    space = Space(features, crosses=[("age", "city"), ("job", "plan")], crossing_dim=8, output_mode="concat")
    rng = np.random.default_rng(0)
    space.adapt(tf.data.Dataset.from_tensors({name: source.sample(rng, 32) for name, source in TABLE.items()}))
    table = k.Model(space.get_inputs(), space.get_encoded_features())
    return chain(dict(zip(TABLE, values)), table, k.layers.Dense(8, "relu"), k.layers.Dense(1))


@style(integers(30), integers(20))
def two_towers(k, user, item):
    L = k.layers
    towers = [chain(x, L.Embedding(30, 8), L.Dense(8, "relu"), L.Dense(4), L.UnitNormalization()) for x in (user, item)]
    return L.Dot(axes=1)(towers)


@style(floats(6), integers(9, 3))
def deep_and_cross(k, numbers, ids):
    L = k.layers
    x = first = L.Concatenate()([numbers, L.Flatten()(L.Embedding(9, 2)(ids))])
    for _ in range(2):
        x = first * L.Dense(12)(x) + x
    return L.Dense(1)(L.Concatenate()([x, L.Dense(8, "relu")(first)]))


def feature_columns() -> tuple[list[Any], list[Any]]:
    """The wide and the deep columns of TABLE."""
    age = columns.bucketized_column(columns.numeric_column("age"), [-1.0, 0.0, 1.0])
    city = columns.categorical_column_with_vocabulary_list("city", WORDS, num_oov_buckets=2)
    job = columns.categorical_column_with_hash_bucket("job", 9)
    plan = columns.categorical_column_with_identity("plan", 4, default_value=0)
    wide = [age, *map(columns.indicator_column, [city, plan, columns.crossed_column([age, city, "job"], 16)])]
    income = columns.numeric_column("income", normalizer_fn=lambda x: (x - 1) / 2)
    return wide, [income, columns.embedding_column(job, 4, "sqrtn"), columns.embedding_column(city, 3, max_norm=0.5)]


def linear_plus_dnn(k: Any, features: dict[str, Any]) -> Any:
    wide, deep = (k.layers.DenseFeatures(part)(features) for part in feature_columns())
    network = k.Sequential([k.layers.Dense(8, "relu"), k.layers.Dense(1)])
    linear = k.experimental.LinearModel(kernel_initializer="glorot_uniform")
    return k.experimental.WideDeepModel(linear, network, "sigmoid")([wide, deep])


@style(*TABLE.values(), only="tf_keras")
def wide_and_deep_columns(k, *values):
    return linear_plus_dnn(k, dict(zip(TABLE, values)))


@style(words(4), pixels(4), only="tf_keras")
def weighted_columns(k, word, weight):
    weighted = columns.weighted_categorical_column(columns.categorical_column_with_hash_bucket("word", 9), "weight")
    features = k.layers.DenseFeatures([columns.embedding_column(weighted, 4), columns.indicator_column(weighted)])
    return k.layers.Dense(2)(features({"word": word, "weight": weight}))


@style(words(5), only="tf_keras")
def sequence_columns(k, word):
    column = columns.embedding_column(columns.sequence_categorical_column_with_vocabulary_list("word", WORDS), 4)
    steps, lengths = k.experimental.SequenceFeatures([column])({"word": k.layers.Lambda(tf.sparse.from_dense)(word)})
    return k.layers.GRU(5)(steps, mask=tf.sequence_mask(lengths))


def serialized_rows(rng: np.random.Generator, size: tuple[int, ...]) -> list[bytes]:
    rows = []
    for _ in range(size[0]):
        message = tf.train.Example()
        feature = message.features.feature
        for name in ("age", "income"):
            feature[name].float_list.value.append(rng.normal())
        for name in ("city", "job"):
            feature[name].bytes_list.value.extend(words().sample(rng, rng.integers(1, 4)))
        feature["plan"].int64_list.value.append(int(rng.integers(1, 5)))
        rows.append(message.SerializeToString(deterministic=True))
    return rows


@style(Input((), "string", serialized_rows), only="tf_keras")
def columns_from_examples(k, serialized):
    spec = columns.make_parse_example_spec([column for part in feature_columns() for column in part])
    return linear_plus_dnn(k, k.layers.Lambda(lambda x: tf.io.parse_example(x, spec))(serialized))
