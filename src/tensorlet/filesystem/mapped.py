"""Read-only file mappings, whose pages can be handed back once their content has been used."""

from __future__ import annotations

import ctypes
import mmap
import re
from contextlib import suppress
from functools import cache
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
        with suppress(OSError):  # pages that are locked, as by `mlockall`, stay
            data.madvise(mmap.MADV_DONTNEED)


@cache
def _unchanged_segments(library: str) -> list[tuple[int, int]]:
    """The start and size of each read-only segment of a loaded library that is still exactly as in its file."""
    try:
        with open("/proc/self/smaps", errors="replace") as file:
            entries = re.split(r"(?m)^(?=[0-9a-f]+-)", file.read())
    except OSError:
        return []
    heads = (re.match(rf"(\w+)-(\w+) r-.p .*{re.escape(library)}", entry) for entry in entries if _is_clean(entry))
    return [(int(head[1], 16), int(head[2], 16) - int(head[1], 16)) for head in heads if head]


def _is_clean(entry: str) -> bool:
    return all(re.search(rf"(?m)^{field}: +0 kB", entry) for field in ("Anonymous", "Swap"))


def release_library(library: str) -> None:
    """Like `release`, for the code and constants of a shared library. Only Linux says where those are."""
    for start, size in _unchanged_segments(library):
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
