import numpy as np
import tensorflow as tf

from tensorlet.ops.text.hash_functions import portable_fingerprint64


def test_the_portable_fingerprint_is_tensorflows_at_every_length():
    rng = np.random.default_rng(0)
    texts = [rng.bytes(length) for length in [*range(300), 1000, 1024]]
    want = tf.fingerprint(tf.constant(texts)).numpy().view("<u8").ravel()
    np.testing.assert_array_equal(portable_fingerprint64(texts), want)
    assert portable_fingerprint64([]).shape == (0,)
