import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla

from tests.ops.harness import suite
from tests.ops.records import record
from tests.ops.xla.support import FEW_DTYPES, compiled, each_type, of_scalars


def combiners(dtype):
    """Each with its identity."""
    pairs = [(tf.add, 0), (tf.maximum, dtype.min), (lambda a, b: tf.where(abs(a) > abs(b), abs(a), abs(b)), 0)]
    return [(of_scalars(function, dtype, dtype), tf.constant(start, dtype)) for function, start in pairs]


@record("XlaReduce", untestable=FEW_DTYPES)
def _(g):
    yield compiled(
        lambda x: [xla.xla_reduce(x, start, axes, f) for f, start in combiners(x.dtype) for axes in ([1], [2, 0])],
        *each_type(g, (3, 5, 2))[:2],
        g.array((2, 0, 1)),
    )


@record("XlaVariadicReduce", "XlaVariadicReduceV2", untestable=FEW_DTYPES)
def _(g):
    def first_highest(a, at, b, other):
        keeps = (a > b) | ((a == b) & (at < other))
        return tf.where(keeps, a, b), tf.where(keeps, at, other)

    def argmax(x):
        reduce, dtype = (
            (xla.xla_variadic_reduce_v2, tf.int32) if g.op.endswith("2") else (xla.xla_variadic_reduce, x.dtype)
        )
        places = tf.cast(tf.broadcast_to(tf.range(7), x.shape), dtype)
        function = of_scalars(first_highest, x.dtype, dtype, x.dtype, dtype)
        return reduce([x, places], [tf.constant(-np.inf), tf.zeros([], dtype)], [1], function)

    yield compiled(argmax, g.array((4, 7)).round())


@record("XlaReduceWindow", untestable=FEW_DTYPES)
def _(g):
    windows = [  # sizes, strides, base dilations, window dilations, padding
        ([1, 2, 3, 1], [1, 2, 2, 1], [1] * 4, [1] * 4, [[0, 0], [0, 1], [1, 1], [0, 0]]),
        ([2, 1, 2, 2], [1, 2, 1, 1], [1, 1, 2, 1], [1, 1, 2, 2], [[1, 0], [0, 0], [2, 0], [0, 1]]),
    ]
    yield compiled(
        lambda x: [xla.xla_reduce_window(x, start, *each, f) for f, start in combiners(x.dtype) for each in windows],
        g.array((2, 5, 4, 3)),
    )


@record("XlaSelectAndScatter", untestable=FEW_DTYPES)
def _(g):
    def spread(x):
        select, add = (of_scalars(function, x.dtype, x.dtype) for function in (tf.greater_equal, tf.add))
        window, source = ([1, 3, 2], [1, 2, 1], [[0, 0], [1, 1], [0, 1]]), g.array((2, 3, 4))
        return xla.xla_select_and_scatter(x, *window, source, 0.0, select, add)

    yield compiled(spread, g.array((2, 5, 4)) - 4)


test_op = suite(__name__)
