import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla

from tests.ops.harness import suite
from tests.ops.records import SPECIALS, record
from tests.ops.xla.support import FEW_DTYPES, compiled, of_scalars


@record("XlaSort", "XlaKeyValueSort", untestable=FEW_DTYPES)
def _(g):
    yield compiled(
        lambda x: [xla.xla_sort(x), xla.xla_key_value_sort(x, tf.reshape(tf.range(tf.size(x)), x.shape))],
        np.float32([*SPECIALS, -np.nan]),
        g.rng.permutation(24).reshape(2, 12),
    )


@record("XlaVariadicSort", untestable=FEW_DTYPES)
def _(g):
    comparators = [
        lambda a, b, c, d: a < b,
        lambda a, b, c, d: a > b,
        lambda a, b, c, d: (a < b) | ((a == b) & (c > d)),
        lambda a, b, c, d: tf.reshape(abs(a), []) < abs(b),
    ]

    def sort(x):
        functions = [of_scalars(each, x.dtype, x.dtype, tf.int32, tf.int32) for each in comparators]
        places = tf.reshape(tf.range(tf.size(x)), x.shape)
        return [xla.xla_variadic_sort([x, places], axis, f, True) for f in functions for axis in (0, 1)]

    yield compiled(sort, g.array((3, 11)).round())


test_op = suite(__name__)
