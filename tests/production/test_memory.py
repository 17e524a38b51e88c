"""Memory stays flat as models come and go and shapes change. `python -m benchmarks.soak` is the long version."""

import gc
import platform
import sys
from collections import deque
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tf
from benchmarks import soak
from tensorlet.compiler.llvm import code
from tensorlet.compiler.running import arena
from tensorlet.monitoring import reports
from tensorlet.runtime.eager import executor
from tensorlet.runtime.eager import prepared as eager_ops
from tensorlet.runtime.plan import stages
from tensorlet.saving import signature
from tests.absences import needs_linux
from tests.production.support import run

MB = 1 << 20


def reload(weights, folder):
    module = tf.Module()
    module.weights = tf.Variable(weights)
    module.apply = tf.function(lambda x: x @ module.weights, [tf.TensorSpec([None, len(weights)])])
    tf.saved_model.save(module, folder)
    return tf.saved_model.load(folder).signatures["serving_default"](x=weights[:2])["output_0"]


def trace(weights, _):
    variable = tf.Variable(weights)
    return tf.function(lambda x: x @ variable)(weights[:2])


def session(weights, _):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [None, len(weights)])
        return session.run(x @ tf.constant(weights), {x: weights[:2]})


def use(way, folder, number, size):
    weights = np.full((size, size), number + 1, np.float32)
    np.testing.assert_allclose(globals()[way](weights, folder), size * (number + 1) ** 2, rtol=1e-4)


def growth_with_large_weights(way, folder):
    """Nothing here collects garbage, and Python will not by itself, as in an application with many objects."""
    gc.set_threshold(700, 10, 10**6)
    memory = []
    for number in range(20):
        use(way, folder, number, 1024)
        memory.append(soak.resident_bytes())
    return max(memory[10:]) - max(memory[:10])


def blocks():
    gc.collect()
    return sys.getallocatedblocks()


def blocks_left_by_each(way, folder):
    reports.MAX_FUNCTIONS = 4

    def after(numbers):
        for number in numbers:
            use(way, folder, number, 16)
        return blocks()

    before = after(range(20))
    return (after(range(20, 50)) - before) / 30


WAYS = pytest.mark.parametrize("way", ["reload", "trace", "session"])


@needs_linux
@WAYS
def test_the_weights_of_dropped_models_do_not_pile_up(way, tmp_path):
    """Ten more models would take 80 MB or more."""
    assert run(growth_with_large_weights, way, tmp_path, TENSORLET_CACHE_DIR="") < 40 * MB


@WAYS
def test_a_dropped_model_leaves_nothing_behind(way, tmp_path):
    """One takes thousands of Python's blocks. The interpreter's own caches account for a few."""
    assert run(blocks_left_by_each, way, tmp_path) < 25


def growth_with_shapes(folder):
    stages.MAX_SHAPES = signature.MAX_REMEMBERED_SHAPES = 50
    soak.save(Path(folder), 1)
    (model, weights), served = soak.version(0), soak.Served(Path(folder), 0)

    def after(sizes):
        for size in sizes:
            served.cases = [(x := model.example(np.random.default_rng(size), size), model.expect(weights, x))]
            served.check(0)
        return blocks(), len(code._loaded)

    return (-np.subtract(after(range(1, 300)), after(range(300, 600)))).tolist()


def test_new_shapes_take_no_more_memory_or_code(tmp_path):
    left, kernels = run(growth_with_shapes, tmp_path, OMP_NUM_THREADS=1)
    assert left < 300 and kernels <= 2


def eager_state():
    """With small bounds, and every op compiled at its first use."""
    eager_ops.MAX_SHAPES, eager_ops.COMPILING_COST, code._recent = 4, 0, deque(maxlen=4)
    executor.EXECUTOR._prepared.limit = 8
    kept = tf.function(lambda x: x * 3)
    kept(tf.ones([5]))
    kernels = []
    for size in range(2, 18):
        for _ in range(2):
            np.testing.assert_allclose(tf.nn.softmax(np.zeros((2, size), np.float32)), 1 / size, rtol=1e-6)
        gc.collect()
        kernels.append(len(code._loaded))
    for alpha in range(30):
        tf.raw_ops.LeakyRelu(features=[-1.0], alpha=float(alpha))
    assert kept(tf.ones([5])).numpy().tolist() == [3] * 5
    return kernels, len(executor.EXECUTOR._prepared)


def test_eager_caches_are_bounded_and_unused_code_is_unloaded():
    kernels, prepared = run(eager_state)
    assert prepared <= 8
    if sys.platform == "linux" and platform.machine() == "x86_64":  # elsewhere LLVM's linker keeps the code
        assert kernels[0] < kernels[3] and kernels[-1] <= kernels[7]


def arena_bytes():
    function = tf.function(lambda x: tf.nn.softmax(x @ tf.transpose(x), 0) @ x)
    function(tf.ones([1500, 8]))
    before = sum(memory.nbytes for memory in arena.idle)
    del function
    gc.collect()
    return before, sum(memory.nbytes for memory in arena.idle)


def test_a_large_arena_goes_with_its_model():
    before, after = run(arena_bytes)
    assert before > 8 * MB and after == 0


def brief_soak(folder):
    soak.save(Path(folder), 12)
    return len(soak.soak(Path(folder), threads=8, calls=2000, reloads=4, warm_up=4))


@needs_linux
def test_answers_are_right_while_threads_call_and_models_reload(tmp_path):
    assert run(brief_soak, tmp_path) == 5
