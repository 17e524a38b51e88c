"""Shapes that vary are compiled for once. These tests count regions, and need no clock."""

import os
import threading

import numpy as np
import pytest

import tensorlet as tf
from tensorlet.base import locks, settings
from tensorlet.monitoring import reports
from tensorlet.runtime.plan.native import Native
from tensorlet.runtime.plan.shapes import background, specialising
from tensorlet.saving.readying import ready
from tests.production.support import in_child, in_thread, run

pytestmark = pytest.mark.usefixtures("compiler_on")

RNG = np.random.default_rng(0)
TOKENS = [tf.TensorSpec([None, None], tf.int32, name) for name in ("ids", "mask")]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / 4


def compiled():
    return reports.COMPILATIONS.get_cell("region").value()


def assert_agrees(call, function, *arrays):
    np.testing.assert_allclose(call(*arrays), function(*map(tf.constant, arrays)), rtol=1e-3, atol=1e-4)


def transformer(ids, mask):
    batch, length = tf.shape(ids)[0], tf.shape(ids)[1]
    x = tf.gather(noise(50, 16), ids) + tf.constant(noise(128, 16))[:length]
    heads = tf.transpose(tf.reshape(x @ noise(16, 16), [batch, length, 2, 8]), [0, 2, 1, 3])
    scores = tf.matmul(heads, heads, transpose_b=True) - 9 * tf.cast(1 - mask, tf.float32)[:, None, None]
    x += tf.reshape(tf.transpose(tf.nn.softmax(scores) @ heads, [0, 2, 1, 3]), [batch, -1, 16])
    return (x - tf.reduce_mean(x, -1, keepdims=True)) @ noise(16, 2048)


def tokens(*shape):
    return [RNG.integers(0, most, shape, np.int32) for most in (50, 2)]


def saved(path, function, specs, module=None):
    tf.saved_model.save(module or tf.Module(), path, tf.function(function, specs))
    return tf.load(path).signatures["serving_default"]


@pytest.mark.parametrize("first", [(1, 9), (4, 4), (1, 1)])
def test_the_second_shapes_open_all_that_the_signature_does(first):
    function, before = tf.function(transformer, TOKENS), compiled()
    for shape in (first, (first[0], 5), (7, 7), (1, 1), (3, 1), (1, 30), (2, 128)):
        assert_agrees(function, transformer, *tokens(*shape))
    assert compiled() - before == 2


def test_lengths_that_are_equal_by_chance_stay_apart():
    def pooled(*rows):
        return tf.concat([tf.reduce_mean(tf.gather(noise(9, 4), ids), 1) for ids in rows], 1)

    function, before = tf.function(pooled, [tf.TensorSpec([None, None], tf.int64)] * 12), compiled()
    for batch in (3, 3, 1, 2, 4) * 4:
        assert_agrees(function, pooled, *(RNG.integers(0, 9, (batch, RNG.integers(1, 5))) for _ in range(12)))
    assert compiled() - before == 2


def test_padding_that_depends_on_the_size_needs_no_code_of_its_own():
    def strided(x):
        x = tf.nn.conv2d(tf.nn.conv2d(x, noise(3, 3, 3, 8), 2, "SAME"), noise(1, 1, 8, 8), 2, "SAME")
        return tf.nn.avg_pool2d(x, 2, 2, "SAME") + tf.nn.max_pool2d(x, 3, 2, "SAME")

    function, before = tf.function(strided, [tf.TensorSpec([None, None, None, 3])]), compiled()
    for sizes in ((9, 9), (16, 32), *RNG.integers(1, 40, (20, 2))):
        assert_agrees(function, strided, noise(2, *sizes, 3))
    assert compiled() - before == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x + y,
        lambda x, y: tf.squeeze(x) * tf.reduce_sum(y),
        lambda x, y: tf.concat([x[1:], y[:-1]], 0),
        lambda x, y: tf.cond(tf.shape(x)[0] > 1, lambda: x * tf.reduce_max(y), lambda: -x),
    ],
)
def test_a_1_that_matters_is_not_taken_for_a_symbol(function):
    traced = tf.function(function, [tf.TensorSpec([None, 3])] * 2)
    for rows in ((4, 4), (5, 5), (1, 6), (6, 1), (1, 1), (2, 2), (1, 2)):
        arrays = noise(rows[0], 3), noise(rows[1], 3) + 1
        assert traced(*arrays).shape == function(*map(tf.constant, arrays)).shape
        assert_agrees(traced, function, *arrays)


def serves(path, seed):
    signature = tf.load(path).signatures["serving_default"]
    for shape in ((1, 1), *np.random.default_rng(seed).integers(1, (9, 129), (12, 2))):
        arrays = tokens(*shape)
        got = signature(ids=arrays[0], mask=arrays[1])["output_0"]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(settings, "compile", False)
            np.testing.assert_allclose(got, transformer(*map(tf.constant, arrays)), rtol=1e-3, atol=1e-4)
    return compiled()


def readies(path):
    return ready(tf.load(path).signatures["serving_default"]), compiled()


def test_a_process_with_a_warm_cache_compiles_nothing(tmp_path):
    saved(path := tmp_path / "model", transformer, TOKENS)
    assert run(serves, path, 0, TENSORLET_CACHE_DIR=tmp_path / "used") == 2
    assert run(serves, path, 1, TENSORLET_CACHE_DIR=tmp_path / "used") == 0
    assert run(readies, path, TENSORLET_CACHE_DIR=tmp_path / "filled") == [True, 2]
    assert run(serves, path, 2, TENSORLET_CACHE_DIR=tmp_path / "filled") == 0
    entries = sorted((tmp_path / "filled").glob("region-*"), key=lambda entry: entry.stat().st_size)
    assert [entry.stat().st_size > noise(16, 2048).nbytes for entry in entries] == [False, True], "weights are shared"
    entries[1].unlink()
    assert run(serves, path, 3, TENSORLET_CACHE_DIR=tmp_path / "filled") == 2


def test_what_follows_a_host_op_is_readied_too(tmp_path):
    def scored(x):
        text = tf.strings.reduce_join(tf.strings.as_string(tf.round(x * 9)), 1)
        return tf.tanh(x * tf.cast(tf.strings.length(text), tf.float32)[:, None] / 99)

    signature = saved(tmp_path, scored, [tf.TensorSpec([None, None], name="x")])
    assert ready(signature)
    before = compiled()
    for shape in ((1, 1), (9, 9), (1, 12), (40, 2)):
        assert_agrees(lambda x: signature(x=x)["output_0"], scored, noise(*shape))
    assert compiled() == before


@pytest.mark.parametrize("is_batched", [True, False])
def test_a_model_that_decodes_images_is_readied(tmp_path, is_batched):
    def pixels(data):
        return tf.image.resize(tf.io.decode_jpeg(data, 3), [8, 8])

    def scored(x):
        images = tf.map_fn(pixels, x, fn_output_signature=tf.float32) if is_batched else pixels(x)[None]
        return tf.tanh(tf.reduce_mean(images, [1, 2]) / 255)

    signature = saved(tmp_path, scored, [tf.TensorSpec([None] * is_batched, tf.string, name="x")])
    sizes = (20, 30), (500, 90), (41, 41)
    files = [tf.io.encode_jpeg(np.full((*size, 3), 51, np.uint8)).numpy() for size in sizes]
    assert ready(signature)
    before = compiled()
    for x in (files[:1], files, files[1:] * 4) if is_batched else files:
        np.testing.assert_allclose(signature(x=x)["output_0"], np.tanh(0.2), rtol=1e-5)
    assert compiled() == before


def test_the_body_of_a_loop_that_python_runs_is_readied_too(tmp_path):
    def looped(x):
        def step(n, x):
            return n + 1, tf.tanh(x) + tf.linalg.det(tf.eye(2) * tf.reduce_mean(x))

        return tf.while_loop(lambda n, _: n < 2, step, [0, x])[1]

    signature = saved(tmp_path, looped, [tf.TensorSpec([None], name="x")])
    assert ready(signature)
    before = compiled()
    for rows in (1, 7, 40):
        assert_agrees(lambda x: signature(x=x)["output_0"], looped, noise(rows))
    assert compiled() == before


@pytest.mark.parametrize("is_last", [True, False])
def test_readying_changes_no_state(tmp_path, is_last):
    module = tf.Module()
    module.total = tf.Variable(0.0)

    def count(x):
        total = module.total.assign_add(tf.reduce_sum(x))
        return total if is_last else tf.strings.to_number(tf.strings.as_string(total)) * 1

    signature = saved(tmp_path, count, [tf.TensorSpec([None], name="x")], module)
    assert ready(signature) or not is_last
    assert float(signature(x=[1.0, 2.0])["output_0"]) == 3


def test_a_model_that_refuses_made_up_sizes_is_readied_by_an_example(tmp_path):
    signature = saved(tmp_path, lambda x: tf.reshape(x, [7, 11]) * 2, [tf.TensorSpec([None], name="x")])
    before = compiled()
    assert not ready(signature) and compiled() == before
    assert ready(signature, {"x": noise(77)})
    signature(x=noise(77))
    assert compiled() == before + 1


def finish_compiling():
    for thread in threading.enumerate():
        if thread.name == "tensorlet-compiler":
            thread.join()


@pytest.mark.parametrize(("shapes", "symbols"), [([(1, 20)], 0), ([(1, n) for n in range(5, 9)], 1), (None, 2)])
def test_only_what_hardly_varies_is_specialised_in_the_background(tmp_path, monkeypatch, shapes, symbols):
    monkeypatch.setattr(specialising, "CYCLES_PER_KERNEL", 0)
    monkeypatch.setattr(specialising, "_CYCLES_PER_REPORT", 0)
    signature, builders = saved(tmp_path, transformer, TOKENS), []
    shapes = shapes or [(2, 9), (3, 6), (4, 5), (5, 4)]

    def call(ids, mask):
        return signature(ids=ids, mask=mask)["output_0"]

    call(*tokens(6, 2)), call(*tokens(7, 3))
    monkeypatch.setattr(
        Native, "adopt", lambda *given, adopt=Native.adopt: (builders.append(threading.current_thread()), adopt(*given))
    )
    for shape in shapes * (24 // len(shapes)):
        call(*tokens(*shape))
    finish_compiling()
    got = call(*(arrays := tokens(*shapes[0])))
    assert threading.current_thread() not in builders
    assert len(signature._plan._top.first_stage._recent[1].symbols) == symbols
    assert_agrees(lambda *_: got, transformer, *arrays)


def leaves_while_compiling(path):
    specialising.CYCLES_PER_KERNEL = 0
    signature = tf.load(path).signatures["serving_default"]

    def call(*shape):
        return signature(**dict(zip(("ids", "mask"), tokens(*shape))))["output_0"].shape[1]

    call(2, 3)
    for length in (40, 50):
        while not background.running:
            call(1, length)
        if length == 40 and hasattr(os, "fork"):
            in_child(lambda: call(0, 7))
        if length == 40:
            finish_compiling()
    return True


def test_a_process_may_fork_or_end_amid_background_compiling(tmp_path):
    saved(tmp_path / "model", transformer, TOKENS)
    assert run(leaves_while_compiling, tmp_path / "model", TENSORLET_CACHE_DIR=tmp_path / "cache")


def test_determinism_keeps_the_code_that_a_call_runs(monkeypatch):
    monkeypatch.setattr(specialising, "CYCLES_PER_KERNEL", 0)
    monkeypatch.setattr(settings, "deterministic", True)
    function, before = tf.function(tf.tanh, [tf.TensorSpec([None])]), compiled()
    for size in (2, *[3] * 2000):
        function(np.ones(size, np.float32))
    finish_compiling()
    assert compiled() - before == 2


def test_no_model_waits_for_another_to_be_planned_or_compiled(monkeypatch):
    warm, cold, busy = (tf.function(lambda x: x @ noise(8, 8), [tf.TensorSpec([None, 8])]) for _ in range(3))
    warm(noise(2, 8)), warm(noise(3, 8))
    with locks.planning:
        settings.threads = settings.threads  # as when another model's variable is assigned
        in_thread(lambda: warm(noise(4, 8)))
    build = Native.build

    def interrupted(*given):
        monkeypatch.setattr(Native, "build", build)
        in_thread(lambda: (warm(noise(5, 8)), cold(noise(5, 8))))
        return build(*given)

    monkeypatch.setattr(Native, "build", interrupted)
    busy(noise(2, 8))
