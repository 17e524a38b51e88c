"""Each program runs on both libraries, eagerly and traced."""

import numpy as np
import pytest
import tensorflow

import tensorlet

X = np.array([[0.5, -1, 2], [3, 0.25, -2]], np.float32)


def several_primals(tf, v, x):
    with tf.autodiff.ForwardAccumulator([x, v], [x + 1, tf.ones([2, 3])]) as forward:
        y = {"a": tf.tanh(x @ tf.transpose(v)), "b": tf.gather(v, [1, 1]), "c": x}
        inside = forward.jvp(y)
    return inside, forward.jvp(y), forward.jvp(v)


def unconnected(tf, v, x):
    with tf.autodiff.ForwardAccumulator(x, x) as forward:
        y = v * 2
    assert forward.jvp(y) is None
    return forward.jvp(y, tf.UnconnectedGradients.ZERO)


def nested(tf, v, x):
    with tf.autodiff.ForwardAccumulator(x, x) as outer, tf.autodiff.ForwardAccumulator(x, x * 0 + 2) as inner:
        y = tf.sin(x) * x
    return outer.jvp(inner.jvp(y))


def hessian_times_vector(tf, v, x):
    with tf.autodiff.ForwardAccumulator(v, x) as forward:
        with tf.autodiff.GradientTape() as tape:
            y = tf.reduce_sum(v**3)
        slope = tape.gradient(y, v)
    return forward.jvp(slope)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("program", [several_primals, unconnected, nested, hessian_times_vector])
def test_agrees_with_tensorflow(program, traced):
    def results(tf, wrap):
        v = tf.Variable(X * 0.3)
        return tf.nest.flatten(wrap(lambda x: program(tf, v, x))(tf.constant(X)))

    mine = results(tensorlet, tensorlet.function if traced else lambda f: f)
    for got, wanted in zip(mine, results(tensorflow, lambda f: f), strict=True):
        np.testing.assert_allclose(got, tensorflow.convert_to_tensor(wanted), rtol=1e-5, atol=1e-6)


def test_a_primal_is_listed_once():
    x = tensorlet.constant(1.0)
    with pytest.raises(ValueError, match="more than once"):
        tensorlet.autodiff.ForwardAccumulator([x, x], [1.0, 2.0])
