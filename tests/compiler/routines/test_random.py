import numpy as np
import pytest

from tensorlet.base import settings
from tensorlet.compiler.routines.random import philox_blocks
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.ops.random.philox import Stream


@pytest.mark.parametrize("low", [0, 2**63 - 7, 2**64 - 7])
def test_the_stream_is_the_same_without_the_routine(low, monkeypatch):
    random = np.random.default_rng(low % 100)
    key, high = random.integers(0, 2**64, (2, 1), np.uint64)
    stream = Stream(key, np.array([low], np.uint64), high)
    offsets = np.concatenate([np.arange(5000, dtype=np.uint64), random.integers(0, 2**64, 100, np.uint64)])[::-1]
    native = stream.blocks(NUMPY, offsets.copy())
    assert philox_blocks.ready(0)
    assert np.array_equal(stream.blocks(NUMPY, offsets), native)
    monkeypatch.setattr(settings, "compile", False)
    assert np.array_equal(stream.blocks(NUMPY, offsets), native)
