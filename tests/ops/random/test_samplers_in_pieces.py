"""A long draw is made piece by piece, and still has TensorFlow's numbers."""

import numpy as np
import pytest
import tensorflow as tf

import tensorlet

PARAMETERS = np.float32([0.3, 1, 4, 30])


@pytest.mark.parametrize(
    "draw",
    [
        lambda tf: tf.random.stateless_gamma([17_001, 4], [1, 2], PARAMETERS),
        lambda tf: tf.random.stateless_poisson([17_001, 4], [1, 2], PARAMETERS),
    ],
)
def test_a_long_draw_is_tensorflows(draw):
    np.testing.assert_allclose(draw(tensorlet), draw(tf), 1e-4, 1e-5)
