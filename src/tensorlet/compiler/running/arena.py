"""Working memory: where each buffer lies in an arena, and the arenas themselves."""

from __future__ import annotations

import weakref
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
    order = sorted(range(len(sizes)), key=lambda number: -sizes[number])
    first, last = np.array([lifetimes[number] for number in order], np.int64).reshape(-1, 2).T.copy()
    lows, highs = np.zeros((2, len(order)), np.int64)
    offsets = [0] * len(sizes)
    for count, number in enumerate(order):
        size, (born, dead) = round_up(sizes[number]), lifetimes[number]
        (others,) = ((first[:count] <= dead) & (last[:count] >= born)).nonzero()
        others = others[lows[others].argsort(kind="stable")]
        free_from = np.maximum.accumulate(np.concatenate(([start], highs[others])))
        (gaps,) = (lows[others] - free_from[:-1] >= size).nonzero()
        offsets[number] = offset = int(free_from[gaps[0] if len(gaps) else -1])
        lows[count], highs[count] = offset, offset + size
    return offsets, int(highs.max(initial=start))
