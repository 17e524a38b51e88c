"""tf-keras's SavedModels and checkpoints, and tensorflow_hub, which is built on it."""

import shutil
from pathlib import Path

import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

from tests.saving.libraries.cases import TEXT, X, Y, arrays, keys, main, seeded
from tests.saving.libraries.keras_columns import Columns, StoredEmbeddings


class Scaled(layers.Layer):
    """It is not registered, so it is revived from its traces."""

    def build(self, shape):
        self.scale = self.add_weight("scale", [shape[-1]], regularizer="l2")
        pair = layers.Dense(3, name="a"), layers.Dense(3, name="b")
        self.parts = {"pair": pair, "offsets": [tf.Variable(0.5, name="offset")]}

    def call(self, x, training=None):
        first, second = self.parts["pair"]
        return second(first(x * self.scale)) + self.parts["offsets"][0] * (2.0 if training else 1.0)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.stack = [layers.Dense(3, "tanh")]
        self.stack.append(layers.Dense(2))

    def call(self, x):
        return self.stack[1](self.stack[0](x))


def network(*middle):
    x = inputs = keras.Input([4], name="x")
    for layer in layers.Dense(3, "tanh", activity_regularizer="l1"), *middle, layers.Dense(2):
        x = layer(x)
    return seeded(keras.Model(inputs, x))


def state(model):
    slots = sorted(model.optimizer.variables(), key=lambda slot: slot.name)
    return {"names": [weight.name for weight in model.weights], "values": arrays([model.get_weights(), slots])}


class Functional:
    def write(folder):
        keras.backend.clear_session()
        model = network(layers.BatchNormalization(), Scaled())
        model.compile("adam", "mse", ["mae"])
        model.train_on_batch(X, Y)
        model.save(folder)
        return {"keys": keys(folder)}

    def read(folder):
        keras.backend.clear_session()
        model = keras.models.load_model(folder)
        results = arrays([model(X), model(X, training=True), model.train_on_batch(X, Y), model.predict_on_batch(X)])
        model.save(f"{folder}-again", include_optimizer=False)
        again = tf.saved_model.load(f"{folder}-again")
        return state(model) | {"results": results, "again": arrays(again.signatures["serving_default"](x=X))}


class Custom:
    def write(folder):
        keras.backend.clear_session()
        (model := Subclassed())(X)
        seeded(model).compile(keras.optimizers.legacy.Adam(), "mse")
        model.train_on_batch(X, Y)
        model.save(folder)
        return {"keys": keys(folder)}

    def read(folder):
        keras.backend.clear_session()
        revived, known = keras.models.load_model(folder), keras.models.load_model(folder, {"Subclassed": Subclassed})
        return {"results": arrays([revived(X), known(X), revived.train_on_batch(X, Y)])} | state(revived)


class Text:
    def write(folder):
        keras.backend.clear_session()
        Path(folder, "words.txt").write_text("the\ncat\ndog\n")
        (adapted := layers.TextVectorization(output_sequence_length=3)).adapt(TEXT)
        listed = layers.TextVectorization(output_sequence_length=3, vocabulary=f"{folder}/words.txt")
        inputs = keras.Input([], dtype="string")
        model = seeded(
            keras.Model(inputs, layers.Embedding(9, 2)(layers.concatenate([adapted(inputs), listed(inputs)])))
        )
        model.save(f"{folder}/model")
        model.export(f"{folder}/exported")
        Path(folder, "words.txt").unlink()
        return {name: keys(f"{folder}/{name}") for name in ("model", "exported")}

    def read(folder):
        model, exported = keras.models.load_model(f"{folder}/model"), tf.saved_model.load(f"{folder}/exported")
        model.save(f"{folder}-again")
        results = [call(tf.constant(TEXT)) for call in (model, exported.serve, tf.saved_model.load(f"{folder}-again"))]
        return {"results": arrays(results), "words": [layer.get_vocabulary() for layer in model.layers[1:3]]}


class Weights:
    def models():
        for name, optimizer in ("new", keras.optimizers.Adam), ("old", keras.optimizers.legacy.Adam):
            keras.backend.clear_session()
            (model := Subclassed()).compile(optimizer(0.1), "mse")
            yield name, model

    def write(folder):
        for name, model in Weights.models():
            model(X)
            seeded(model).train_on_batch(X, Y)
            model.save_weights(f"{folder}/{name}")
        return {"new": keys(f"{folder}/new"), "latest": keys(tf.train.latest_checkpoint(folder))}

    def read(folder):
        """The layers and the slots are made after the checkpoint is read."""
        results = {}
        for name, model in Weights.models():
            status = model.load_weights(f"{folder}/{name}")
            model.train_on_batch(X, Y)
            status.assert_consumed()
            results |= {f"{name} {key}": value for key, value in state(model).items()}
        return results


class Hub:
    def write(folder):
        keras.backend.clear_session()
        network(layers.BatchNormalization(), Scaled()).save(folder)
        return {}

    def read(folder):
        import tensorflow_hub as hub

        results = {"loaded": arrays(hub.load(folder)(X))}
        if "tensorlet" in tf.__git_version__:  # TensorFlow opens only archives that it downloads.
            folder = shutil.make_archive(f"{folder}-archive", "gztar", folder)
        results["signature"] = arrays(hub.KerasLayer(folder, signature="serving_default", output_key="dense_1")(X))
        for trainable in False, True:
            model = keras.Sequential([hub.KerasLayer(folder, trainable, input_shape=[4])])
            model.compile("sgd", "mse")
            results[f"trainable: {trainable}"] = arrays([model.train_on_batch(X, Y), model(X), model.get_weights()])
        model.save(f"{folder}-again", include_optimizer=False)
        return results | {"again": arrays(keras.models.load_model(f"{folder}-again")(X))}


CASES = [Functional, Custom, Text, Weights, Hub, Columns, StoredEmbeddings]

if __name__ == "__main__":
    main(CASES)
