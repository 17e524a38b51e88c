"""Working memory: where each buffer lies in an arena, and the arenas themselves."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from tensorlet.base.binary import is_unshared
from tensorlet.base.timeouts import interruptible
from tensorlet.compiler.schedule import weights

_WORTH_FREEING = 4 << 20
_RECYCLED = range(30 << 20, 128 << 20)
"""In bytes. From about there `malloc` maps new pages each time, and clearing those takes longer than most kernels."""
_lent: deque[np.ndarray] = deque(maxlen=2)

idle: list[np.ndarray] = []
"""A call takes an arena from here and puts it back, so there are as many as there have been simultaneous calls."""


def new(size: int) -> np.ndarray:
    arena = weights.aligned((max(size, weights.ALIGNMENT),), np.dtype(np.uint8))
    arena[: weights.ALIGNMENT] = 0
    return arena


def result_maker(user: object, forms: Sequence[tuple[Sequence[int], np.dtype]]) -> Callable[..., np.ndarray]:
    """What a program with results of these shapes and types is to call in place of `np.empty`."""
    if all(math.prod(shape) * dtype.itemsize not in _RECYCLED for shape, dtype in forms):
        return np.empty
    weakref.finalize(user, release).atexit = False
    return _recycled


def _recycled(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """A large result gets the pages of one of the last two, if nothing refers to that any more."""
    if (size := math.prod(shape) * dtype.itemsize) not in _RECYCLED:
        return np.empty(shape, dtype)
    box = [np.empty(0, np.uint8)]
    with suppress(IndexError):  # another thread has taken it
        for _ in range(len(_lent)):
            box[0] = _lent.popleft()
            if box[0].size == size and is_unshared(box):
                break
            _lent.append(box[0])
            box[0] = np.empty(0, np.uint8)
    memory = box[0] if box[0].size else np.empty(size, np.uint8)
    _lent.append(memory)
    return np.ndarray(shape, dtype, memory)


def release() -> None:
    """Lets go of the memory that is kept for later calls."""
    idle.clear()
    _lent.clear()


def free_with(user: object, size: int) -> None:
    """Arenas only grow, so the idle ones are dropped along with whatever needed them large."""
    if size > _WORTH_FREEING:
        weakref.finalize(user, release).atexit = False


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
