"""Read-only file mappings, whose pages can be handed back once their content has been used."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

_WORTH_RELEASING = 1 << 16


class Mapping(mmap.mmap):
    """A whole file, mapped read-only."""

    def __new__(cls, descriptor: int) -> Mapping:
        return super().__new__(cls, descriptor, 0, access=mmap.ACCESS_READ)


def release(data: Any) -> None:
    """If `data` is a large view of a mapping, takes the mapping's pages out of the process's resident memory.

    Nothing is lost: a later read finds them in the page cache, or in the file.
    """
    if data.nbytes < _WORTH_RELEASING or not hasattr(mmap, "MADV_DONTNEED"):
        return
    while isinstance(data, np.ndarray | memoryview):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    if isinstance(data, Mapping):
        data.madvise(mmap.MADV_DONTNEED)
