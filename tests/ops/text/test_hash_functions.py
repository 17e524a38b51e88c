"""Each hash has one source, which gives TensorFlow's answers whether Python runs it or it is compiled."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.base import settings
from tensorlet.compiler.routines import NativeRoutine, hashes
from tensorlet.ops.text import hash_functions
from tensorlet.ops.text.bytestrings import strings

BUCKETS = 2**63 - 1


@pytest.mark.parametrize("compiled", [False, True])
def test_hashes_are_tensorflows_at_every_length(compiled):
    rng = np.random.default_rng(0)
    x = strings([text for size in [*range(300), 1024, 50_001] for text in (rng.bytes(size), b"\xff" * size)])
    with mock.patch.object(settings, "compile", compiled):
        farm, murmur = hash_functions.fingerprint64(x), hash_functions.murmur64(x)
        sip = hash_functions.sip_hash(x, [-3, 9])
        assert hash_functions.fingerprint64(x[:0]).shape == (0,)
    np.testing.assert_array_equal(farm, tf.fingerprint(x).numpy().view("<u8").ravel(), strict=True)
    assert (murmur % BUCKETS).tolist() == tf.strings.to_hash_bucket(x, BUCKETS).numpy().tolist()
    assert (sip % BUCKETS).tolist() == tf.strings.to_hash_bucket_strong(x, BUCKETS, [-3, 9]).numpy().tolist()


@pytest.mark.parametrize(("size", "calls"), [(4, 4000), (1 << 17, 1)])
def test_small_batches_load_the_routine_once_they_add_up(monkeypatch, size, calls):
    monkeypatch.setattr(settings, "compile", True)
    monkeypatch.setattr(hashes, "fingerprint64", routine := NativeRoutine(hashes.fingerprint64.source))
    hash_functions.fingerprint64(strings([b"a"] * 10))
    assert not routine.ready(0)
    for _ in range(calls):
        hash_functions.fingerprint64(strings([bytes(size)]))
    assert routine.ready(0)
