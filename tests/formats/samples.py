"""Seeded arrays of every dtype that files can hold."""

import numpy as np

from tensorlet.core import dtypes

SAVABLE = [dtype for dtype in dtypes.ALL if dtype.is_numeric or dtype in (dtypes.bool, dtypes.string)]


def sample(rng, dtype, shape=None):
    shape = tuple(rng.integers(0, 4, rng.integers(4))) if shape is None else shape
    if dtype is dtypes.string:
        words = np.empty(5, object)
        words[:] = [rng.bytes(length) for length in (0, 1, 127, 128, 20000)]
        return np.array(words[rng.integers(5, size=shape)], object)
    if dtype is dtypes.bool:
        return np.asarray(rng.random(shape) < 0.5)
    values = rng.uniform(0 if dtype.storage.kind == "u" else -100, 100, shape)
    return np.asarray(values * (1 + 2j) if dtype.is_complex else values).astype(dtype.storage)


def assert_same(got, want):
    got = np.asarray(got, object if isinstance(got, bytes) else None)
    got = got.view(got.dtype[0]) if got.dtype.names else got
    assert (got.dtype, got.shape, got.tolist()) == (want.dtype, want.shape, want.tolist())
