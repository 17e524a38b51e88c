"""A digest of the code that compiles models, so that nothing in the disk cache outlives the code that made it."""

from __future__ import annotations

import os
from functools import cache

import google_crc32c

from tensorlet.base import PACKAGE, STARTED
from tensorlet.base.digests import digest

_ABOVE_PLANS = "api capi cli distributed dropin objects saving tf_functions"
"""The packages that cannot affect what a plan compiles to, as it imports nothing from them."""


def _read(path: str) -> tuple[bytes, float]:
    """Quicker than `open`, which counts over hundreds of files. With the content comes the time of the last change."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        status = os.fstat(descriptor)
        return os.read(descriptor, status.st_size), status.st_ctime
    finally:
        os.close(descriptor)


def digest_of(root: str, since: float) -> str | None:
    """None if there are no files, or if one has changed `since` the time from which a process may have read them."""
    found, skipped = [], {"__pycache__", *_ABOVE_PLANS.split()}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in skipped]
        skipped = {"__pycache__"}
        for path in (f"{folder}/{name}" for name in names):
            try:
                content, changed = _read(path)
            except OSError:
                return None
            if changed > since:
                return None
            found.append((path[len(root) :], len(content), google_crc32c.value(content)))
    return digest(repr(sorted(found)).encode()) if found else None


@cache
def version() -> str | None:
    return digest_of(PACKAGE, STARTED)
