"""Working memory: where each buffer lies in an arena, and the arenas themselves."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tensorlet.base.timeouts import interruptible
from tensorlet.compiler.schedule import weights

_WORTH_FREEING = 4 << 20

idle: list[np.ndarray] = []
"""A call takes an arena from here and puts it back, so there are as many as there have been simultaneous calls."""


def new(size: int) -> np.ndarray:
    arena = weights.aligned((max(size, weights.ALIGNMENT),), np.dtype(np.uint8))
    arena[: weights.ALIGNMENT] = 0
    return arena


def free_with(user: object, size: int) -> None:
    """Arenas only grow, so the idle ones are dropped along with whatever needed them large."""
    if size > _WORTH_FREEING:
        weakref.finalize(user, idle.clear).atexit = False


def round_up(size: int) -> int:
    return -(-size // weights.ALIGNMENT) * weights.ALIGNMENT


@interruptible
def place(sizes: Sequence[int], lifetimes: Sequence[Sequence[int]], start: int) -> tuple[list[int], int]:
    """Offsets for the buffers, and the arena's size.

    From the largest down, each takes the lowest gap that fits, which is also the likeliest to be in the cache.
    """
    offsets, top = [0] * len(sizes), start
    live: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for number in sorted(range(len(sizes)), key=lambda number: -sizes[number]):
        size, offset, times = round_up(sizes[number]), start, range(lifetimes[number][0], lifetimes[number][1] + 1)
        for low, high in sorted({span for time in times for span in live[time]}):
            if low - offset >= size:
                break
            offset = max(offset, high)
        for time in times:
            live[time].append((offset, offset + size))
        offsets[number], top = offset, max(top, offset + size)
    return offsets, top
