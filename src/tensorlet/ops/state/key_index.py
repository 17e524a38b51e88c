"""Finds strings or integers among fixed keys, natively."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorlet.core import accelerators


def _as_keys(x: np.ndarray) -> tuple[str, np.ndarray]:
    return ("strings", x.ravel()) if x.dtype.kind == "O" else ("integers", x.astype(np.int64, copy=False).ravel())


class KeyIndex(NamedTuple):
    keys: np.ndarray
    slots: np.ndarray
    firsts: np.ndarray
    """For each key, the place of the first that equals it."""
    distinct: int

    def find(self, x: np.ndarray) -> np.ndarray | None:
        """The place of each element among the keys, counted from 1, or 0 if it is not there."""
        (kind, x), places = _as_keys(x), np.empty(x.size, np.int64)
        done = accelerators.run(f"lookups.find_{kind}", x.size, self.keys, self.slots, x, places)
        return None if done is None else places


def key_index(keys: np.ndarray, size: int) -> KeyIndex | None:
    """None unless native code is to be used for a batch of `size`. `keys` must not change while the index is in use."""
    if keys.dtype.kind not in "Oiu":
        return None
    kind, keys = _as_keys(keys)
    slots, firsts = np.zeros(2 << len(keys).bit_length(), np.int64), np.empty(len(keys), np.int64)
    distinct = accelerators.run(f"lookups.index_{kind}", size, keys, slots, firsts)
    return None if distinct is None else KeyIndex(keys, slots, firsts, distinct)
