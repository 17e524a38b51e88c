"""TensorFlow has these kernels only under XLA, so each scenario is a function with `jit_compile=True`."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import jax2tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import record, scenario

STARTS = [[0, 1, 1], [1, 3, 0], [-4, 99, 2]]
BLOCKS = [(2, 1, 4), (1, 3, 2), (2, 5, 4), (2, 0, 4)]


def at_each_start(g, apply):
    """Runs `apply(x, starts, block)` for every dtype and several blocks."""
    problems = [(dtype, BLOCKS[1]) for dtype in g.dtypes() if dtype.kind != "O"]
    problems += [(np.float32, block) for block in BLOCKS]

    def build():
        starts = tf.compat.v1.placeholder(tf.int32, [3])
        operands = [(tf.constant(g.array((2, 5, 4), d)), tf.constant(g.array(block, d))) for d, block in problems]

        @tf.function(jit_compile=True, autograph=False)
        def run(starts, operands):
            narrow = [apply(x, starts, block) for x, block in operands]
            return [*narrow, apply(operands[0][0], tf.cast(starts, tf.int64), operands[0][1])]

        results = run(starts, operands)
        return [(results, {starts: value}) for value in STARTS]

    return scenario(build)


NO_STRINGS = {"string": "XLA has no strings"}


@record("XlaDynamicSlice", untestable=NO_STRINGS)
def _(g):
    yield at_each_start(g, lambda x, at, block: xla.xla_dynamic_slice(x, at, tf.shape(block, at.dtype)))


@record("XlaDynamicUpdateSlice", untestable=NO_STRINGS)
def _(g):
    yield at_each_start(g, lambda x, at, block: xla.xla_dynamic_update_slice(x, block, at))


@record("XlaSharding", untestable=NO_STRINGS)
def _(g):
    yield at_each_start(g, lambda x, at, block: xla.xla_sharding(x))


@record("XlaOptimizationBarrier")
def _(g):
    yield at_each_start(g, lambda x, at, block: xla.xla_optimization_barrier([x, at]))


@record("XlaCallModule")
def _(g):
    def calls(function, feeds, fails=False, **options):
        def build():
            x = tf.compat.v1.placeholder(feeds[0].dtype, [None, *feeds[0].shape[1:]])
            results = jax2tf.convert(function, with_gradient=False, **{"polymorphic_shapes": ["b, ..."], **options})(x)
            return [(results, {x: feed}) for feed in feeds]

        return scenario(build, fails)

    weights, batches = g.array((4, 3)), [g.array((2, 4)), g.array((5, 4))]
    yield calls(lambda x: (jax.nn.softmax(x @ weights), x.argmax(1), x.sum() / x.shape[0]), batches)
    yield calls(lambda x: x[::-1] * 2, [g.array((3,), np.int32)], native_serialization_platforms=["cuda", "cpu"])
    yield calls(lambda x: x + 1, batches, fails=True, polymorphic_shapes=["2 * b, 4"])
    yield calls(lambda x: x + 1, batches[:1], fails=True, native_serialization_platforms=["tpu"])


def test_a_block_must_fit():
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="does not fit"):
        tensorlet.raw_ops.XlaDynamicUpdateSlice(input=[1.0], update=[1.0, 2.0], indices=[0])


test_op = suite(__name__)
