"""More cases for `keras_2`: its layers of feature columns, in each of its formats."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras

from tests.saving.libraries.cases import Y, arrays, keys, seeded

columns = tf.feature_column
FEATURES = {"age": Y[:, :1], "word": np.array([["a", "b"], ["c", ""], ["", ""], ["b", "b"]] * 2, object)}


def network(folder):
    keras.backend.clear_session()
    age = columns.numeric_column("age")
    listed = columns.categorical_column_with_vocabulary_list("word", ["a", "b"], num_oov_buckets=2)
    crossed = columns.crossed_column([columns.bucketized_column(age, [0]), listed], 7)
    filed = columns.sequence_categorical_column_with_vocabulary_file("word", f"{folder}/words.txt")
    inputs = {"age": keras.Input([1], name="age"), "word": keras.Input([2], name="word", dtype="string")}
    table = [age, columns.indicator_column(listed), *(columns.embedding_column(x, 2) for x in (listed, crossed))]
    steps, _ = keras.experimental.SequenceFeatures([columns.embedding_column(filed, 3)])(inputs)
    pooled = keras.layers.GlobalAveragePooling1D()(steps)
    joined = keras.layers.concatenate([keras.layers.DenseFeatures(table)(inputs), pooled])
    return seeded(keras.Model(inputs, keras.layers.Dense(2)(joined)))


class Columns:
    def write(folder):
        Path(folder, "words.txt").write_text("b\nc\n")
        (model := network(folder)).compile("adam", "mse")
        model.train_on_batch(FEATURES, Y)
        for name in "model", "model.h5", "model.keras":
            model.save(f"{folder}/{name}")
        return {"keys": keys(f"{folder}/model"), "names": [weight.name for weight in model.weights]}

    def read(folder):
        served = tf.saved_model.load(f"{folder}/model").signatures["serving_default"]
        results = {"served": arrays(served(**{key: tf.constant(value) for key, value in FEATURES.items()}))}
        for name in "model", "model.h5", "model.keras":
            keras.backend.clear_session()
            model = keras.models.load_model(f"{folder}/{name}")
            results[name] = arrays([model(FEATURES), model.train_on_batch(FEATURES, Y), model.get_weights()])
            results[f"names in {name}"] = [weight.name for weight in model.weights]
        return results


class StoredEmbeddings:
    def write(folder):
        return {"keys": keys(tf.train.Checkpoint(table=tf.Variable(Y)).write(f"{folder}/table"))}

    def read(folder):
        ids, name = columns.categorical_column_with_identity("id", 8), "table/.ATTRIBUTES/VARIABLE_VALUE"
        layer = keras.layers.DenseFeatures(columns.embedding_column(ids, 2, "sum", None, f"{folder}/table", name))
        return {"rows": arrays(layer({"id": tf.constant([[5, 1], [2, -1]])}))}
