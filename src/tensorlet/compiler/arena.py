"""Working memory: where each buffer lies in an arena, and the arenas themselves."""

from __future__ import annotations

from bisect import insort
from collections.abc import Sequence

import numpy as np

from tensorlet.compiler import weights

idle: list[np.ndarray] = []
"""A call takes an arena from here and puts it back, so there are as many as there have been simultaneous calls."""


def take(size: int) -> np.ndarray:
    try:
        arena = idle.pop()
    except IndexError:
        arena = None
    return arena if arena is not None and arena.size >= size else weights.aligned((size,), np.dtype(np.uint8))


def round_up(size: int) -> int:
    return -(-size // weights.ALIGNMENT) * weights.ALIGNMENT


def place(sizes: Sequence[int], lifetimes: Sequence[Sequence[int]], start: int) -> tuple[list[int], int]:
    """Offsets for buffers, given in order of first use, and the arena's size.

    Each takes the lowest gap that fits, which is also the likeliest to be in the cache.
    """
    offsets, top = [], start
    live: list[tuple[int, int, int]] = []
    for size, (first, last) in zip(map(round_up, sizes), lifetimes):
        live = [entry for entry in live if entry[2] >= first]
        offset = start
        for low, high, _ in live:
            if low - offset >= size:
                break
            offset = high
        insort(live, (offset, offset + size, last))
        offsets.append(offset)
        top = max(top, offset + size)
    return offsets, top
