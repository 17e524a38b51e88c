"""Finds strings or integers among fixed keys, natively."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorlet.base import pickles
from tensorlet.compiler.routines import Result, lookups
from tensorlet.core.arrays import INT64, Array, Arrays


def _as_keys(x: np.ndarray) -> np.ndarray:
    return x.ravel() if x.dtype.kind == "O" else x.astype(np.int64, copy=False).ravel()


@pickles.stable
class KeyIndex(NamedTuple):
    keys: np.ndarray
    slots: np.ndarray
    firsts: np.ndarray
    """For each key, the place of the first that equals it."""
    distinct: int

    def find(self, x: np.ndarray) -> np.ndarray | None:
        """The place of each element among the keys, counted from 1, or 0 if it is not there."""
        find = lookups.find_strings if x.dtype.kind == "O" else lookups.find_integers
        places = np.empty(x.size, np.int64)
        return None if find.run(x.size, self.keys, self.slots, _as_keys(x), places) is None else places

    def traced_find(self, xp: Arrays, x: Array) -> Array:
        find, wanted = (lookups.find_strings, x) if x.dtype.kind == "O" else (lookups.find_integers, xp.cast(x, INT64))
        return find(xp, self.keys, self.slots, wanted, Result(x.shape, INT64, False))[0]


def key_index(keys: np.ndarray, size: int) -> KeyIndex | None:
    """None unless native code is to be used for a batch of `size`. `keys` must not change while the index is in use."""
    if keys.dtype.kind not in "Oiu":
        return None
    index, keys = lookups.index_strings if keys.dtype.kind == "O" else lookups.index_integers, _as_keys(keys)
    slots, firsts = np.zeros(2 << len(keys).bit_length(), np.int64), np.empty(len(keys), np.int64)
    distinct = index.run(size, keys, slots, firsts)
    return None if distinct is None else KeyIndex(keys, slots, firsts, distinct)
