import numpy as np
import tensorflow as tf
from tensorflow.python.framework.function import Defun

import tensorlet.objects  # noqa: F401  (finds the kernel)
from tests.ops.harness import suite
from tests.ops.records import record, scenario


@record("SymbolicGradient")
def _(g):
    def steps():
        @Defun(tf.float32, tf.float32, tf.float32)
        def layer(x, w, unused):
            return tf.tanh(tf.matmul(x, w)), tf.reduce_sum(x * x)

        @Defun(tf.float32, tf.float32)
        def steep(x, slope):
            return slope * 7

        @Defun(tf.float32, grad_func=steep)
        def with_own(x):
            return x * x

        x, w, unused = tf.compat.v1.placeholder(tf.float32), tf.constant(g.array((3, 2))), tf.ones([2])
        y, total = layer(x, w, unused)
        found = tf.gradients([y * y, total], [x, w, unused])
        reference = tf.compat.v1.NameAttrList(name=with_own(x).op.type)
        found += tf.raw_ops.SymbolicGradient(input=[x, x], Tout=[tf.float32], f=reference)
        return [(found, {x: g.array((rows, 3), np.float32)}) for rows in (2, 4)]

    yield scenario(steps)


test_op = suite(__name__)
