import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorlet

RNG = np.random.default_rng(0)


def weights(*shape, inputs):
    """Its channels differ a thousandfold in size, which one scale for all would not survive."""
    sizes = np.resize([1, 1, 1, 1e-3], shape[-1])
    return tf.Variable((RNG.normal(size=shape) * sizes / inputs**0.5).astype(np.float32))


class Mixed(tf.Module):
    def __init__(self):
        self.filters, self.grouped = weights(3, 3, 8, 32, inputs=72), weights(1, 3, 16, 32, inputs=48)
        self.heads, self.merge = weights(32, 4, 16, inputs=32), weights(4, 16, 48, inputs=64)
        self.tied, self.steps = weights(100, 48, inputs=48), weights(48, 48, inputs=48)
        self.count = tf.Variable(0)

    def features(self, image):
        x = tf.nn.conv2d(tf.nn.relu(tf.nn.conv2d(image, self.filters, 2, "SAME")), self.grouped, 1, "SAME")
        x = tf.reshape(x, [-1, 9, 32]) * tf.exp(3 * tf.reshape(image[:, ::2, ::2, 0], [-1, 9, 1]))
        return tf.einsum("bthd,hde->bte", tf.einsum("btc,chd->bthd", x, self.heads), self.merge)

    @tf.function(input_signature=[tf.TensorSpec([None, 6, 6, 8])])
    def classify(self, image):
        x = self.features(image)
        scores = tf.matmul(tf.nn.l2_normalize(x, -1), self.tied, transpose_b=True)
        return {"features": x, "scores": scores}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def recur(self, ids):
        x = tf.gather(self.tied, ids)
        for _ in tf.range(tf.size(ids)):
            x = tf.tanh(tf.tensordot(x, self.steps, 1))
        return {"state": x}

    @tf.function(input_signature=[])
    def tally(self):
        return {"count": self.count.assign_add(1)}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    model, path = Mixed(), str(tmp_path_factory.mktemp("mixed"))
    tf.saved_model.save(model, path, {"serving_default": model.classify, "recur": model.recur, "tally": model.tally})
    return path


@pytest.fixture(scope="module")
def table_model(tmp_path_factory):
    model, path = tf.Module(), str(tmp_path_factory.mktemp("table"))
    model.w = weights(40, 64, inputs=40)
    model.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0]), 0.0)
    specs = [tf.TensorSpec([None, 40]), tf.TensorSpec([None], tf.string)]
    function = tf.function(lambda x, kind: {"y": x @ model.w * model.table[kind][:, None]}, input_signature=specs)
    tf.saved_model.save(model, path, function)
    return path


def images(rows, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, 6, 6, 8)).astype(np.float32)


def error(got, want):
    return np.linalg.norm(np.asarray(got) - want) / np.linalg.norm(want)


def answers(library, path, signature="serving_default", **inputs):
    model = library.saved_model.load(path)
    found = model.signatures[signature](**{key: library.constant(x) for key, x in inputs.items()})
    return {key: x.numpy() for key, x in found.items()}


def test_both_libraries_run_what_it_writes(cli, mixed):
    np.save("images.npy", images(64))
    report = cli("quantize", mixed, "--calibration", "images.npy", "-o", "small", "--json").json
    assert report["layers"]["fixed"] >= 1 and report["layers"]["per_call"] >= 1 and report["layers"]["weights_only"]
    assert report["other_signatures"] == ["recur"] and "changes the variable" in report["left_out"]["tally"]
    assert report["measured_on"] == "held-back rows" and 0 < max(report["errors"].values()) < 0.05
    assert report["bytes"][1] < 0.4 * report["bytes"][0]
    for signature, inputs in ("serving_default", {"image": images(5, 2)}), ("recur", {"ids": np.int32([3, 99, 0])}):
        original, theirs = (answers(tf, path, signature, **inputs) for path in (mixed, "small"))
        ours = answers(tensorlet, "small", signature, **inputs)
        assert ours.keys() == theirs.keys() == original.keys()
        for key in original:
            assert error(theirs[key], original[key]) < 0.05 and error(ours[key], theirs[key]) < 0.005
    before, after = (tf.saved_model.load(path).signatures["serving_default"] for path in (mixed, "small"))
    assert after.structured_outputs["scores"].shape == before.structured_outputs["scores"].shape
    kernels = cli("explain", "small", "--shape", "image=4,6,6,8", "--all").out
    assert "and int8" in kernels or tensorlet.compiler.machine.current().isa == "neon"


def test_channels_of_any_size_and_place_keep_their_detail(cli):
    model, sizes, outlier = tf.Module(), np.float32([30, 1, 1, 1] * 16), np.float32([0, 100] + [0] * 62)
    model.w = tf.Variable(weights(64, 32, inputs=64) / sizes[:, None])
    call = tf.function(lambda x: {"y": (x * sizes + outlier) @ model.w}, input_signature=[tf.TensorSpec([1, 4, 64])])
    tf.saved_model.save(model, "model", call)
    x = RNG.uniform(-1, 1, size=(41, 4, 64)).astype(np.float32)
    np.save("x.npy", x[1:])
    layers = cli("quantize", "model", "--calibration", "x.npy", "-o", "small", "--json").json["layers"]
    assert layers["fixed"] + layers["per_call"] == 1
    want, shared = (answers(tf, "model", x=given)["y"] for given in (x[:1], x[:1] * 0))
    for library in (tf, tensorlet):
        assert error(answers(library, "small", x=x[:1])["y"] - shared, want - shared) < 0.04


def test_layers_give_up_bytes_to_stay_within_the_error(cli, mixed):
    np.save("images.npy", images(64))
    report = cli("quantize", mixed, "--calibration", "images.npy", "-o", "small", "--max-error", "0.3", "--json").json
    assert report["layers"]["int16"] > report["layers"]["fixed"] or not tensorlet.compiler.machine.current().is_x86
    want = answers(tf, mixed, image=images(5, 2))
    for library in (tf, tensorlet):
        assert all(error(x, want[key]) < 0.02 for key, x in answers(library, "small", image=images(5, 2)).items())
    cli("quantize", mixed, "-o", "other", "--max-error", "nan").refused("--max-error")


def test_a_channel_that_calibration_hardly_stirs_is_not_cut_off(cli):
    model = tf.Module()
    model.w = weights(32, 32, inputs=32)
    call = tf.function(lambda x: {"y": tf.nn.relu(x) @ model.w}, input_signature=[tf.TensorSpec([None, 32])])
    tf.saved_model.save(model, "model", call)
    x = RNG.uniform(-1, 1, (129, 32)).astype(np.float32)
    np.save("x.npy", x[1:] * np.float32([1, 0.05] * 16))
    assert cli("quantize", "model", "--calibration", "x.npy", "-o", "small", "--json").json["layers"]["fixed"] == 1
    assert error(answers(tensorlet, "small", x=x[:1])["y"], answers(tf, "model", x=x[:1])["y"]) < 0.05


def quantised_error(cli, call, calibration, x, *options):
    """The report, and the error on `x`, for a function that holds its weights as constants."""
    specs = [tf.TensorSpec([None, *x.shape[1:]])]
    tf.saved_model.save(tf.Module(), "model", tf.function(lambda x: {"y": call(x)}, input_signature=specs))
    np.save("x.npy", calibration)
    report = cli("quantize", "model", "--calibration", "x.npy", "-o", "small", "--json", *options).json
    return report, error(answers(tensorlet, "small", x=x)["y"], call(x).numpy())


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("rows", [(64,), (64, 80)])
def test_a_quiet_channel_after_a_gelu_is_not_cut_off(cli, rows):
    x = normal(*rows, 32) * 3
    quiet = x * np.float32([1, 0.02] * 16)
    assert quantised_error(cli, lambda x: tf.nn.gelu(x) @ normal(32, 32), quiet, x[:8])[1] < 0.03


def test_detectors_may_answer_more_strongly_than_in_calibration(cli):
    x, filters = normal(32, 2, 2, 32), normal(1, 1, 32, 32)
    report, found = quantised_error(cli, lambda x: tf.nn.conv2d(tf.nn.relu(x), filters, 1, "VALID"), x, x[8:] * 1.8)
    assert report["layers"]["fixed"] == 1 and found < 0.02


@pytest.mark.parametrize("has_gradient", [True, False])
def test_the_layer_whose_error_is_magnified_gives_up_bytes(cli, has_gradient):
    def call(x):
        """Each layer loses as much of its own result, but the second counts most."""
        parts = tf.split(x, 3, 1)
        y = tf.concat([part @ normal(32, 64 + n) * [1, 30, 1][n] for n, part in enumerate(parts)], 1)
        return y if has_gradient else tf.raw_ops.PreventGradient(input=y)

    x = normal(72, 96)
    report, found = quantised_error(cli, call, x[8:], x[:8], "--max-error", "0.4")
    assert found < 0.01
    assert not has_gradient or report["layers"]["fixed"] + report["layers"]["per_call"] == 2


def test_a_small_first_layer_keeps_its_floats(cli):
    def call(x):
        return tf.reshape(tf.nn.conv2d(x, normal(5, 5, 3, 16), 1, "VALID"), [-1, 256]) @ normal(256, 512)

    report, found = quantised_error(cli, call, normal(32, 8, 8, 3), normal(4, 8, 8, 3))
    assert report["float_weights"] == 1 and report["layers"]["weights_only"] == 0 and found < 0.03


def test_neighbouring_taps_make_up_for_rounding(cli):
    x, filters = normal(40, 1, 1, 1) + normal(40, 12, 12, 1) / 10, normal(9, 9, 1, 16)
    x += np.cumsum(np.cumsum(normal(40, 12, 12, 1), 1), 2) / 5
    _, found = quantised_error(cli, lambda x: tf.nn.conv2d(x, filters, 1, "VALID"), x[8:], x[:8])
    step = np.abs(filters).max((0, 1, 2)) / 127
    plain, want = (tf.nn.conv2d(x[:8], each, 1, "VALID").numpy() for each in (np.rint(filters / step) * step, filters))
    assert found < error(plain, want) / 2


def test_weights_that_bytes_would_spoil_stay_in_float(cli):
    model, bank = tf.Module(), RNG.normal(size=(256, 8)).astype(np.float32)
    bank[:, 4:] = bank[:, :4] + RNG.normal(size=(256, 4)) / 200  # only the small differences count
    model.bank, model.w = tf.Variable(bank), weights(64, 64, inputs=64)

    @tf.function(input_signature=[tf.TensorSpec([None, 256])])
    def call(x):
        return {"y": (x @ model.bank)[:, :4] - (x @ model.bank)[:, 4:], "z": x[:, :64] @ model.w}

    tf.saved_model.save(model, "model", call)
    x = RNG.normal(size=(65, 256)).astype(np.float32)
    np.save("x.npy", x[1:])
    report = cli("quantize", "model", "--calibration", "x.npy", "-o", "small", "--json").json
    assert report["float_weights"] == 1 and report["layers"]["fixed"] + report["layers"]["per_call"] == 1
    assert error(answers(tensorlet, "small", x=x[:1])["y"], answers(tf, "model", x=x[:1])["y"]) < 0.001


def test_without_calibration_only_weights_change(cli, mixed):
    done = cli("quantize", mixed, "-o", "small", "-s", "recur")
    assert "2  float inputs" in done.out and "int8 inputs" not in done.out
    assert "made-up inputs" in done.out and "Left out tally" in done.out
    x = images(3)
    got, want = answers(tensorlet, "small", image=x)["features"], answers(tf, mixed, image=x)["features"]
    assert error(got, want) < 0.03 and error(got[..., 3::4], want[..., 3::4]) < 0.03


@pytest.mark.parametrize("name", ["rows.csv", "rows.json"])
def test_tables_calibrate_a_model_that_has_one(cli, table_model, name):
    x, kinds = RNG.normal(size=(50, 40)).astype(np.float32), ["a", "b"] * 25
    Path("rows.json").write_text(json.dumps({"x": x.tolist(), "kind": kinds}))
    rows = [[*(f"x{n}" for n in range(40)), "kind"], *([*map(str, row), kind] for row, kind in zip(x, kinds))]
    Path("rows.csv").write_text("\n".join(map(",".join, rows)))
    report = cli("quantize", table_model, "--calibration", name, "-o", "small", "--json").json
    assert report["layers"]["weights_only"] == 0
    want = answers(tf, table_model, x=x, kind=kinds)["y"]
    for library in (tf, tensorlet):
        assert error(answers(library, "small", x=x, kind=np.array(kinds, object))["y"], want) < 0.03


def test_bad_input_is_named_and_nothing_is_written(cli, mixed, table_model, model, graph):
    spoilt = images(9)
    spoilt[4, 0, 0, 0] = np.nan
    np.save("nan.npy", spoilt)
    np.save("shape.npy", spoilt[:, :5])
    np.save("none.npy", spoilt[:0])
    np.save("text.npy", np.full((2, 6, 6, 8), "a"))
    np.savez("name.npz", picture=images(2))
    np.savez("part.npz", x=np.ones((3, 40), np.float32))
    np.savez("uneven.npz", x=np.ones((3, 40), np.float32), kind=["a", "b"])
    for path, file, *words in [
        (mixed, "nan.npy", "'image'", "NaN"),
        (mixed, "shape.npy", "'image'", "[9, 5, 6, 8]"),
        (mixed, "none.npy", "rows"),
        (mixed, "text.npy", "'image'", "float32"),
        (mixed, "name.npz", "'picture'"),
        (table_model, "part.npz", "'kind'"),
        (table_model, "uneven.npz", "[3", "[2"),
    ]:
        cli("quantize", path, "--calibration", file, "-o", "small").refused(*words)
    cli("quantize", model, "-o", "small").refused("no large float32 weights")
    cli("quantize", graph, "-o", "small").refused("GraphDef")
    cli("quantize", mixed, "-o", mixed).refused("new or empty folder")
    assert not Path("small").exists()


@pytest.mark.parametrize("transposed", [False, True])
def test_rounding_keeps_the_mean_of_each_result(cli, transposed):
    model = tf.Module()
    model.w = tf.Variable(RNG.normal(size=(8, 512) if transposed else (512, 8)).astype(np.float32))
    call = tf.function(lambda x: {"y": tf.matmul(x, model.w, transpose_b=transposed)})
    tf.saved_model.save(model, "model", call.get_concrete_function(tf.TensorSpec([None, 512])))
    x = (RNG.normal(size=512) + RNG.normal(size=(40, 512)) / 50).astype(np.float32)
    np.save("x.npy", x[:32])
    assert cli("quantize", "model", "-o", "plain").status == 0
    assert cli("quantize", "model", "-o", "fitted", "--calibration", "x.npy").status == 0
    want, plain, fitted = (answers(tensorlet, path, x=x[32:])["y"] for path in ("model", "plain", "fitted"))
    assert error(fitted, want) < error(plain, want) / 4
