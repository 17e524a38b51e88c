"""Keras 3's exports and checkpoints."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tests.saving.libraries.cases import TEXT, X, Y, arrays, keys, main, seeded


def network():
    keras.backend.clear_session()
    x = inputs = keras.Input([4], name="x")
    for layer in layers.Dense(3, "tanh"), layers.BatchNormalization(), layers.Dropout(0.0), layers.Dense(2):
        x = layer(x)
    return seeded(keras.Model(inputs, x))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.rest = layers.Dense(3), [layers.Dense(3), layers.Dense(2)]

    def call(self, x):
        return self.rest[1](self.rest[0](self.first(x)))


class Export:
    def write(folder):
        network().export(folder, verbose=False)
        return {"keys": keys(folder)}

    def read(folder):
        loaded, layer = tf.saved_model.load(folder), layers.TFSMLayer(folder)
        model = keras.Sequential([keras.Input([4]), layer])
        model.compile("sgd", "mse", jit_compile=False)
        return {
            "served": arrays([loaded.serve(X), loaded.signatures["serving_default"](x=X)]),
            "names": [variable.name for variable in loaded.variables],
            "signature": arrays(layers.TFSMLayer(folder, "serving_default")(X)),
            "trained": arrays([model.train_on_batch(X, Y), layer(X), layer.weights]),
        }


class Archive:
    def write(folder):
        Path(folder, "words.txt").write_text("the\ncat\ndog\n")
        text = layers.TextVectorization(output_sequence_length=3)
        text.adapt(TEXT)
        lookup = layers.StringLookup(vocabulary=f"{folder}/words.txt")
        model = seeded(keras.Sequential([keras.Input([], dtype="string"), text, layers.Embedding(9, 2)]))
        archive, spec = keras.export.ExportArchive(), [tf.TensorSpec([None], tf.string)]
        lookup(TEXT)
        archive.track(model)
        archive.track(lookup)
        archive.add_endpoint("embed", model.call, spec)
        archive.add_endpoint("look_up", lambda words: lookup(words), spec)
        archive.add_variable_collection("mine", model.weights)
        archive.write_out(f"{folder}/model", verbose=False)
        Path(folder, "words.txt").unlink()
        return {"keys": keys(f"{folder}/model")}

    def read(folder):
        loaded = tf.saved_model.load(f"{folder}/model")
        results = [loaded.embed(tf.constant(TEXT)), loaded.look_up(tf.constant(["dog", "emu"])), list(loaded.mine)]
        return {"results": arrays(results), "signatures": sorted(loaded.signatures)}


class Plain:
    def write(folder):
        (subclassed := Subclassed())(X)
        for name, model in ("functional", network()), ("subclassed", seeded(subclassed)):
            tf.saved_model.save(model, f"{folder}/{name}")
        return {name: keys(f"{folder}/{name}") for name in ("functional", "subclassed")}

    def read(folder):
        loaded = {name: tf.saved_model.load(f"{folder}/{name}") for name in ("functional", "subclassed")}
        return {name: arrays(model.signatures["serving_default"](tf.constant(X))) for name, model in loaded.items()}


class Checkpoints:
    def trainer():
        (model := network()).compile("adam", "mse", jit_compile=False)
        return model, tf.train.Checkpoint(model=model, optimizer=model.optimizer)

    def write(folder):
        model, checkpoint = Checkpoints.trainer()
        model.train_on_batch(X, Y)
        return {"keys": keys(checkpoint.save(f"{folder}/ckpt"))}

    def read(folder):
        """The optimizer makes its slots after the checkpoint is read."""
        model, checkpoint = Checkpoints.trainer()
        checkpoint.restore(tf.train.latest_checkpoint(folder)).expect_partial()
        model.train_on_batch(X, Y)
        return {"state": arrays([model.get_weights(), [np.asarray(v) for v in model.optimizer.variables]])}


class Files:
    def write(folder):
        model = Checkpoints.trainer()[0]
        model.train_on_batch(X, Y)
        for name in "model.keras", "model.h5":
            model.save(f"{folder}/{name}")
        return {}

    def read(folder):
        whole, old = (
            keras.saving.load_model(f"{folder}/model.keras"),
            keras.saving.load_model(f"{folder}/model.h5", compile=False),
        )
        return {"results": arrays([whole(X), old(X), [np.asarray(v) for v in whole.optimizer.variables]])}


CASES = [Export, Archive, Plain, Checkpoints, Files]

if __name__ == "__main__":
    main(CASES)
