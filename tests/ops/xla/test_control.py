import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla

from tests.ops.harness import suite
from tests.ops.records import record
from tests.ops.xla.support import FEW_DTYPES, compiled, of_scalars


@record("XlaWhile", untestable=FEW_DTYPES)
def _(g):
    def run(x):
        small, grow = of_scalars(lambda n: n < 50, tf.float32), of_scalars(lambda n: n * n + 2, tf.float32)
        return xla.xla_while([x], small, grow)

    yield compiled(run, g.array((), low=1), g.array((), high=-1))


@record("XlaSetBound", "XlaSetDynamicDimensionSize", untestable=FEW_DTYPES)
def _(g):
    def run(x):
        size = xla.xla_set_bound(tf.cast(x[0, 0], tf.int32), 4)
        return tf.reduce_sum(xla.xla_set_dynamic_dimension_size(x, 1, size), 1)

    yield compiled(run, g.array((2, 4), low=2, high=3))


test_op = suite(__name__)
