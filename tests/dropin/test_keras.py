"""The real Keras on the stand-in, in an environment with no TensorFlow."""

import json
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow

from tests.dropin.environments import Environment

EXAMPLE = Path(__file__).parents[2] / "examples" / "keras" / "fine_tune.py"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("keras"), without=("jax", "torch", "pandas"))


def test_an_ordinary_script_fine_tunes_as_on_tensorflow(environment, tmp_path):
    ours = environment.run("-m", "tensorlet.dropin", EXAMPLE, tmp_path / "ours")
    subprocess.run([sys.executable, EXAMPLE, tmp_path / "theirs"], check=True, capture_output=True)
    before, after = map(float, re.search(r"([\d.]+)% right before, ([\d.]+)% after", ours).groups())
    assert before < 60 < 90 < after

    def losses(name):
        (path,) = (tmp_path / name / "logs").iterdir()
        events = tensorflow.compat.v1.train.summary_iterator(str(path))
        return [float(tensorflow.make_ndarray(value.tensor)) for event in events for value in event.summary.value]

    assert len(losses("ours")) == 300
    np.testing.assert_allclose(losses("ours")[:10], losses("theirs")[:10], rtol=1e-2)
    images = np.random.default_rng(0).uniform(0, 16, (5, 8, 8, 1)).astype(np.float32)
    exported = tensorflow.saved_model.load(str(tmp_path / "ours" / "saved_model"))
    saved = keras.saving.load_model(tmp_path / "ours" / "mirrored.keras")
    np.testing.assert_allclose(exported.serve(images), saved(images), atol=1e-4)


FOLDING = """
    import json
    import numpy as np
    import tensorflow as tf
    from tensorflow.keras import layers
    from tensorlet.runtime.plan.plans import Plan

    calls, run = [], Plan.run

    def noting(self, values):
        results = run(self, values)
        if "one_step" in self.function.name:
            calls.append([len(self._top.frozen), self._top.first_stage.on_host == []])
        return results

    Plan.run = noting
    x, y = np.random.default_rng(0).random((2, 8, 6, 6, 3), np.float32)
    stack = [layers.Conv2D(3, 3, padding="same"), layers.BatchNormalization()]
    model = tf.keras.Sequential([tf.keras.Input(x.shape[1:]), *stack])
    model.set_weights([weight + 0.5 for weight in model.get_weights()])
    model.compile("adam", "mse", jit_compile=True)
    for _ in range(2):
        np.testing.assert_allclose(model.predict(x, verbose=0), model(x), rtol=1e-5)
        model.fit(x, y, verbose=0)
    print(json.dumps([tf.keras.__name__, tf.optimizers.Adam is tf.keras.optimizers.Adam, calls]))
"""


def test_predict_folds_the_weights_that_keras_assigned_and_again_after_training(environment):
    name, same, calls = json.loads(environment.run("-m", "tensorlet.dropin", "-c", FOLDING))
    assert (name, same) == ("keras._tf_keras.keras", True)
    assert calls[::2] == [[6, True]] * 2
    assert [compiled for _, compiled in calls[1::2]] == [True] * 2


def test_the_legacy_switch_makes_tf_keras_be_tf_keras(environment, monkeypatch):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    code = "import tensorflow.keras.layers as found, tf_keras; print(found.Dense is tf_keras.layers.Dense)"
    assert environment.run("-m", "tensorlet.dropin", "-c", code) == "True"


def test_without_keras_its_names_are_placeholders_that_say_how_to_get_it(tmp_path):
    code = "from tensorflow.keras import layers; layers.Dense(1)"
    error = Environment(tmp_path, without=("keras",)).run("-m", "tensorlet.dropin", "-c", code, status=1)
    assert "tf.keras.layers.Dense is only a placeholder" in error
    assert "pip install keras" in error
