"""Modules as JAX exports them."""

import jax
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf

from tests.ops.harness import suite
from tests.ops.records import record, scenario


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


test_op = suite(__name__)
