"""A digest of the code that compiles models, so that nothing in the disk cache outlives the code that made it."""

from __future__ import annotations

import os
from functools import cache

import google_crc32c

from tensorlet.core import STARTED
from tensorlet.core.digests import digest

_ABOVE_PLANS = "api batch capi cli distributed drawing dropin everyday extending objects plugins saving verifying"
"""The packages that cannot affect what a plan compiles to, as it imports nothing from them."""


def digest_of(root: str, since: float) -> str | None:
    """None if there are no files, or if one has changed `since` the time from which a process may have read them."""
    found, skipped = [], {"__pycache__", *_ABOVE_PLANS.split()}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in skipped]
        skipped = {"__pycache__"}
        for path in (os.path.join(folder, name) for name in names):
            try:
                with open(path, "rb", 0) as file:
                    content = file.read()
                    if os.fstat(file.fileno()).st_ctime > since:
                        return None
            except OSError:
                return None
            found.append((path[len(root) :], len(content), google_crc32c.value(content)))
    return digest(repr(sorted(found)).encode()) if found else None


@cache
def version() -> str | None:
    return digest_of(os.path.dirname(os.path.dirname(__file__)), STARTED)
