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
            text = file.read()
    except OSError:
        return []
    found = []
    for named in re.finditer(re.escape(library) + ".*", text):
        span, rights = text[text.rfind("\n", 0, named.start()) + 1 :][:80].split()[:2]
        start, end = (int(address, 16) for address in span.split("-"))
        if rights[:2] + rights[3] == "r-p" and _is_clean(text[named.end() : text.find("VmFlags", named.end())]):
            found.append((start, end - start))
    return found


def _is_clean(fields: str) -> bool:
    words = " ".join(fields.split())
    return " Anonymous: 0 kB" in words and " Swap: 0 kB" in words


def release_library(library: str) -> None:
    """Like `release`, for the code and constants of a shared library. Only Linux says where those are."""
    for start, size in _unchanged_segments(library):
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
