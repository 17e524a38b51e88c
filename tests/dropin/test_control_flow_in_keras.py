"""AutoGraph, strategies and summaries, as the two Keras packages reach them."""

import subprocess
import sys

PROGRAM = """
import sys
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

x = np.random.default_rng(0).normal(size=(16, 2)).astype("float32")


def branching(self, x):
    if tf.reduce_sum(x) > 0:
        return x * 2
    return x - 1


def trained(package, call, folder, **options):
    with tf.distribute.MirroredStrategy().scope():
        layer = type("Branching", (package.layers.Layer,), {"call": call})()
        model = package.Sequential([package.Input([2]), package.layers.Dense(2, kernel_initializer="ones"), layer])
        model.compile("sgd", "mse", **options)
    callbacks = [package.callbacks.TensorBoard(folder)] if folder else []
    losses = model.fit(x, x, 4, 2, verbose=0, shuffle=False, callbacks=callbacks).history["loss"]
    if folder:
        logged = EventAccumulator(folder + "/train").Reload().Tensors("epoch_loss")
        assert [tf.make_ndarray(event.tensor_proto) for event in logged] == losses
    return [*losses, *model.predict(x, 4, verbose=0).flat]


want = trained(tf_keras, branching, None, run_eagerly=True)
np.testing.assert_allclose(trained(tf_keras, branching, sys.argv[1] + "/2", steps_per_execution=2), want, atol=1e-4)
np.testing.assert_allclose(trained(keras, tf.function(branching), sys.argv[1] + "/3"), want, atol=1e-4)
"""


def test_a_layer_that_branches_is_trained_and_logged(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, "-m", "tensorlet.dropin", path, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
