"""`tensorlet verify`, with faults put into this process's kernels."""

import dataclasses
import json
import sys
import venv
from base64 import b64encode
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.cli import verify
from tensorlet.cli.verifying.differences import Tolerance, compare
from tensorlet.cli.verifying.reference import TensorFlow
from tensorlet.core import dtypes, registry
from tensorlet.core.numpy_arrays import NUMPY
from tests.test_shared_models import CASES, recorded


@pytest.fixture(scope="module")
def child():
    tensorflow = TensorFlow()
    yield tensorflow
    TensorFlow.close(tensorflow)


@pytest.fixture
def check(cli, child, monkeypatch):
    """The command, with one TensorFlow for all tests, as it takes seconds to import."""
    monkeypatch.setattr(child, "close", lambda: None)
    monkeypatch.setattr(verify, "TensorFlow", lambda python: child)
    return lambda *arguments: cli("verify", *arguments)


@pytest.fixture(scope="module")
def nested(tmp_path_factory, child):
    root, folder = tf.Module(), tmp_path_factory.mktemp("verify")
    root.w = tf.Variable(np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32))
    root.calls = tf.Variable(0.0)
    inner = tf.function(lambda x: tf.nn.leaky_relu(tf.matmul(x, root.w), 0.25, name="leak"), autograph=False)

    def call(x):
        with tf.name_scope("layer"):
            return {"y": tf.tanh(inner(x + 1)) * 2, "fine": x * 2}

    def loop(x):
        return {"y": tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, inner(y)), [0, x])[1]}

    def counted(x):
        return {"y": inner(x) + root.calls.assign_add(1)}

    def noisy(x):
        return {"y": inner(x) + tf.random.normal([8], name="noise"), "fine": x * 2}

    def sampled(x):
        return {"y": tf.random.stateless_categorical(x, 50, [1, 2], name="pick")}

    def chaotic(x):
        for _ in range(30):
            x = tf.sin(tf.matmul(x, root.w) * 2)
        return {"y": x}

    spec, functions = tf.TensorSpec([None, 8], name="x"), (call, loop, counted, noisy, sampled, chaotic)
    traces = {f.__name__: tf.function(f, autograph=False).get_concrete_function(spec) for f in functions}
    tf.saved_model.save(root, str(folder), traces)
    return folder


@pytest.fixture
def spoil(monkeypatch, tmp_path):
    """Makes LeakyRelu add one, when `applies` accepts its array interface."""
    monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path / "cache"))

    def install(applies):
        found = registry.find("LeakyRelu")

        def kernel(xp, x, *, alpha):
            return found.kernel(xp, x, alpha=alpha) + (1 if applies(xp) else 0)

        monkeypatch.setitem(registry.OPS, "LeakyRelu", dataclasses.replace(found, kernel=kernel))

    return install


@pytest.mark.parametrize("name", ["call", "loop", "counted"])
def test_agreement(check, nested, name):
    outcome = check(nested, "-s", name, "--shape", "x=3,8")
    assert outcome.status == 0, outcome.out + outcome.err
    assert all(text in outcome.out for text in ("x: float32 [3, 8], made up", "agrees with", tf.__version__, "cpu"))


@pytest.mark.parametrize("name", ["call", "loop", "counted", "noisy"])
def test_a_wrong_kernel_is_named(check, nested, spoil, name):
    spoil(lambda xp: True)
    outcome = check(nested, "-s", name, "--no-compile", "--json")
    node = outcome.json["node"]
    assert (outcome.status, outcome.json["cause"], node["op"]) == (1, "kernel", "LeakyRelu")
    assert node["name"].endswith("/leak") and node["attrs"] == {"T": "float32", "alpha": "0.25"}
    assert node["input_shapes"] == [[1, 8]] and node["largest_difference"] == pytest.approx(1, 1e-4)


def test_a_fault_in_compiled_code_is_told_apart(check, nested, spoil):
    spoil(lambda xp: xp is not NUMPY)
    outcome = check(nested, "-s", "call", "--shape", "x=5,8")
    assert outcome.status == 1, outcome.out + outcome.err
    assert all(text in outcome.out for text in ("only in compiled code", "layer/leak", "where NumPy has", "[5, 8]"))
    assert check(nested, "-s", "call", "--no-compile").status == 0


def test_rounding_is_not_blamed_on_a_kernel(check, nested):
    command = nested, "-s", "chaotic", "--shape", "x=16,8", "--no-compile", "--json"
    outcome = check(*command)
    assert (outcome.status, outcome.json["cause"]) == (1, "rounding")
    assert 0 < outcome.json["node"]["largest_difference"] < 1e-3 < outcome.json["outputs"]["y"]["largest_difference"]
    assert check(*command, "--atol", "2").status == 0


def test_unseeded_ops_are_not_blamed(check, nested):
    outcome = check(nested, "-s", "noisy", "--json")
    outputs = outcome.json["outputs"]
    assert (outcome.status, outputs["y"]["verdict"], outputs["fine"]["verdict"]) == (0, "random", "agrees")
    assert outputs["y"]["unseeded"] == ["noise/RandomStandardNormal (RandomStandardNormal)"]


def test_a_documented_difference_in_drawn_numbers_is_not_blamed(check, nested, monkeypatch):
    """TensorFlow's own numbers depend on its threads, so the difference is made certain here."""
    monkeypatch.setattr("tensorlet.ops.random.samplers.categorical", lambda _, x, count: np.zeros((len(x), count)))
    outcome = check(nested, "-s", "sampled", "--json")
    assert (outcome.status, outcome.json["cause"], outcome.json["outputs"]["y"]["verdict"]) == (0, None, "random")


def test_composite_and_unusual_outputs(check, model):
    for name, options in {
        "ragged": ["--shape", "x=2,3"],
        "echo": ["-i", 'text=[{"b64": "/wA="}]'],
        "brain": [],
    }.items():
        outcome = check(model, "-s", name, "--no-compile", *options)
        assert outcome.status == 0, outcome.out + outcome.err
    check(model, "-s", "read").refused("--allow-path")


@pytest.mark.parametrize(
    "name",
    ["serving_counter", "serving_half_plus_two_tf2", "mediapipe_hub_train", "mlnet_types", "mly_string_lookups_float",
     "stfs_estimator", "tf2onnx_gru", "kws_ds_cnn", "rust_regression_graph", "litert_control_flow_v1"],
)  # fmt: skip
def test_shared_models(check, name):
    folder = next((folder for folder in CASES if folder.name == name), None)
    if folder is None:  # test_the_models_are_there fails for this in CI
        pytest.skip("../shared is absent")
    case = json.loads((folder / "case.json").read_text())
    call, options = case["calls"][0], ["--no-compile"]
    with np.load(folder / "io.npz") as arrays:
        for index, key in enumerate(call["inputs"]):
            value = recorded(arrays, f"0.in.{index}")
            text = (
                np.vectorize(lambda item: {"b64": b64encode(item).decode()}, [object])
                if value.dtype == object
                else None
            )
            Path(f"{index}.json").write_text(json.dumps((text(value) if text else value).tolist()))
            options += ["-i", f"{key}={index}.json"]
    if case["kind"] == "graph_def":
        options += [f"--fetch={fetch}" for fetch in call["outputs"]]
    else:
        options += ["-s", call["signature"], "--tags", ",".join(case["tags"])]
    outcome = check(next(folder.glob("model*")), *options)
    assert outcome.status == 0 and "Tensorlet agrees" in outcome.out, outcome.out + outcome.err


def test_without_tensorflow(cli, digits):
    venv.create("bare", symlinks=sys.platform != "win32")
    cli("verify", digits / "model", "--no-compile", "--python", "bare").refused("no TensorFlow", "bare", "--python")
    cli("verify", digits / "model", "--python", "nowhere").refused("Cannot start nowhere")


@pytest.mark.parametrize(
    ("got", "want", "departs"),
    [([np.nan, np.inf], [np.nan, np.inf], False), ([np.nan], [1.0], True), ([1e30], [np.inf], True),
     ([1.0, np.inf], [2.0, np.inf], True), ([1.00001], [1.0], False), ([1.0], [1.0, 1.0], True),
     ([2**62 + 1], [2**62], True), ([], [], False)],
)  # fmt: skip
def test_comparison(got, want, departs):
    dtype = dtypes.int64 if got and isinstance(got[0], int) else dtypes.float32
    difference = compare(np.array(got, dtype.storage), np.array(want, dtype.storage), dtype, Tolerance())
    assert difference.departs == departs
    json.dumps(difference.facts, allow_nan=False)
