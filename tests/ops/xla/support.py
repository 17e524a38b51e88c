"""TensorFlow has XLA's ops only inside a function with `jit_compile=True`."""

import numpy as np
import tensorflow as tf

from tests.ops.records import REQUIRED, scenario

FEW_DTYPES = {dtype.name: "they are the array interface's, which other ops try" for dtype in REQUIRED}


def each_type(g, shape):
    return [g.array(shape, dtype) for dtype in (np.float32, np.int32, np.float64)]


def compiled(apply, *arrays):
    """A scenario that feeds each array to `apply`."""

    def build():
        feeds = {tf.compat.v1.placeholder(x.dtype, x.shape): x for x in arrays}
        return [
            (tf.function(lambda given: [apply(x) for x in given], jit_compile=True, autograph=False)([*feeds]), feeds)
        ]

    return scenario(build)


def of_scalars(function, *dtypes):
    return tf.function(function, autograph=False).get_concrete_function(*(tf.TensorSpec([], d) for d in dtypes))
