import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla

from tests.ops.harness import suite
from tests.ops.records import record
from tests.ops.xla.support import FEW_DTYPES, compiled


@record("XlaRngBitGenerator", untestable=FEW_DTYPES)
def _(g):
    def generate(state):
        ways = [(1, state), (1, state[:2]), (2, state[:2]), (3, state[:2])]
        kinds = [([3, 5], tf.uint32), ([3], tf.uint64), ([2, 3], tf.uint8)]
        return [xla.xla_rng_bit_generator(*way, *kind) for way in ways for kind in kinds]

    yield compiled(generate, np.uint64([2**63 + 5, 2**64 - 2, 7]))


test_op = suite(__name__)
