"""TensorFlow has these kernels only under XLA, so each scenario is a function with `jit_compile=True`."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla

import tensorlet
from tests.ops.harness import suite
from tests.ops.records import SPECIALS, record, scenario
from tests.ops.xla.support import FEW_DTYPES, compiled, each_type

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


@record("XlaPad", untestable=FEW_DTYPES)
def _(g):
    def pads(x):
        value = tf.ones([], x.dtype)
        plans = [([1, 0], [0, 2], [0, 0]), ([-1, 2], [1, -3], [1, 2]), ([0, -5], [0, 3], [0, 0])]
        return [xla.xla_pad(y, value, *plan) for plan in plans for y in (x, x[:1])]

    yield compiled(pads, *each_type(g, (3, 4)))


@record("XlaBroadcastHelper", untestable=FEW_DTYPES)
def _(g):
    yield compiled(
        lambda x: [
            xla.xla_broadcast_helper(x, x[:, 0], [0, 2]),
            xla.xla_broadcast_helper(x[0, :, 0], x, [1]),
            xla.xla_broadcast_helper(x, x[0, 0, 0], tf.zeros([0], tf.int32)),
            xla.xla_broadcast_helper(x, x[0], tf.constant([1, 2], tf.int64)),
        ],
        *each_type(g, (2, 3, 4)),
    )


@record("XlaReducePrecision", untestable=FEW_DTYPES)
def _(g):
    values = np.concatenate([SPECIALS, g.array(40) * 10.0 ** g.array(40, np.int32), [1.125, 1.375, 65520]])
    formats = [(5, 10), (8, 7), (4, 2), (11, 52), (2, 1)]
    yield compiled(lambda x: [xla.xla_reduce_precision(x, *bits) for bits in formats], np.float32(values), values)


def test_a_block_must_fit():
    with pytest.raises(tensorlet.errors.InvalidArgumentError, match="does not fit"):
        tensorlet.raw_ops.XlaDynamicUpdateSlice(input=[1.0], update=[1.0, 2.0], indices=[0])


test_op = suite(__name__)
