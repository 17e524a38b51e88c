"""Constants in the form that kernels read them. Each form is made once, and shared by all plans that need it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Hashable

import numpy as np

from tensorlet.filesystem import mapped

ALIGNMENT = 64

_made: weakref.WeakValueDictionary[Hashable, np.ndarray] = weakref.WeakValueDictionary()
_origins: dict[int, tuple[np.ndarray, Hashable]] = {}


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def _key(source: np.ndarray, recipe: Hashable) -> Hashable:
    return source.ctypes.data, source.shape, source.strides, source.dtype, recipe


def is_made(source: np.ndarray, recipe: Hashable) -> bool:
    return _key(source, recipe) in _made


def derived(source: np.ndarray, recipe: Hashable, make: Callable[[], np.ndarray]) -> np.ndarray:
    """The result of `make`, which depends only on `source` and `recipe`."""
    key = _key(source, recipe)
    result = _made.get(key)
    if result is None:
        result = _made[key] = make()
        mapped.release(source)
        _origins[id(result)] = source, recipe  # which also keeps the source, and so its address, while in use
        weakref.finalize(result, _origins.pop, id(result), None).atexit = False
    return result


def origin(array: np.ndarray) -> tuple[np.ndarray, Hashable]:
    """The source and the recipe of one that was `derived`. Any other is its own source."""
    return _origins.get(id(array), (array, None))


def dense(source: np.ndarray) -> np.ndarray:
    """Large constants, such as embeddings, are read where they lie; small ones are worth aligning."""
    if source.flags.c_contiguous and (source.nbytes > 1 << 16 or source.ctypes.data % ALIGNMENT == 0):
        return source

    def make() -> np.ndarray:
        result = aligned(source.shape, source.dtype)
        result[...] = source
        return result

    return derived(source, "dense", make)


def pack(matrices: np.ndarray, width: int, together: int = 1) -> np.ndarray:
    """[batch, depth, columns] as [batch, panels, depth, width], with zeros after the last column.

    So many rows may go `together`: each column then has their numbers side by side.
    """
    batch, depth, columns = matrices.shape
    if together > 1:
        joined = matrices.reshape(batch, -1, together, columns).swapaxes(2, 3)
        return pack(joined.reshape(batch, -1, columns * together), width * together)
    full, rest = divmod(columns, width)
    result = aligned((batch, full + bool(rest), depth, width), matrices.dtype)
    result[:, :full] = matrices[..., : full * width].reshape(batch, depth, full, width).transpose(0, 2, 1, 3)
    if rest:
        result[:, full, :, :rest] = matrices[..., full * width :]
        result[:, full, :, rest:] = 0
    return result
