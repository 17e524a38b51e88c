"""Replaces several local files in one step, for every program that reads them.

Each file first becomes a symbolic link to its old content, by way of one link in the work folder. That one is then
pointed at the new content, and the files become plain again.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial

from tensorlet.filesystem.base import temporary_beside
from tensorlet.filesystem.local import link_or_copy, sync

_CURRENT, _OLD, _NEXT = "current", "old", "next"


def switch(folder: str, work: str, staging: str, names: Collection[str]) -> bool:
    """Has each name show what `staging` has under it, if anything. False where there are no symbolic links."""
    current, old = os.path.join(work, _CURRENT), os.path.join(work, _OLD)
    if os.name != "posix":
        return False
    try:
        os.symlink(_OLD, current)
    except OSError as error:
        if error.errno in (errno.EPERM, errno.EACCES, errno.ENOSYS, errno.EOPNOTSUPP):
            return False
        raise
    for name in names:
        path, kept = os.path.join(folder, name), os.path.join(old, name)
        os.makedirs(os.path.dirname(kept), exist_ok=True)
        if os.path.islink(path):  # What it leads to is someone else's.
            os.symlink(os.path.realpath(path), kept)
        elif os.path.exists(path):
            link_or_copy(path, kept)
    _sync_folders(work, (f"{_OLD}/{name}" for name in names))
    through = os.path.join(os.path.realpath(work), _CURRENT)
    for name in names:
        path = os.path.join(folder, name)
        way = os.path.relpath(os.path.join(through, name), os.path.realpath(os.path.dirname(path)))
        _put(work, path, partial(os.symlink, way))
    _sync_folders(folder, names)
    _put(work, current, partial(os.symlink, os.path.basename(staging)))
    sync(work)
    return True


def make_plain(folder: str, work: str) -> None:
    """Ends a switch, however far it came. Every name keeps the content that it shows."""
    if not os.path.islink(current := os.path.join(work, _CURRENT)):
        return
    names = {
        os.path.relpath(os.path.join(root, name), version)
        for version in (os.path.join(work, name) for name in os.listdir(work) if name not in (_CURRENT, _NEXT))
        for root, _, inner in os.walk(version)
        for name in inner
    }
    for name in sorted(names):
        path, content = os.path.join(folder, name), os.path.join(current, name)
        if os.path.islink(path) and os.readlink(path).endswith(os.path.join(os.path.basename(work), _CURRENT, name)):
            if os.path.lexists(content):
                _put(work, path, partial(link_or_copy, content))
            else:
                os.remove(path)
    _sync_folders(folder, names)
    os.remove(current)


def _put(work: str, path: str, make: Callable[[str], None]) -> None:
    """What is to replace `path` is made in the work folder, unless that is on another device."""
    for temporary in (os.path.join(work, _NEXT), temporary_beside(path)):
        with suppress(FileNotFoundError):
            os.remove(temporary)
        make(temporary)
        try:
            return os.replace(temporary, path)
        except OSError as error:
            os.remove(temporary)
            if error.errno != errno.EXDEV:
                raise


def _sync_folders(top: str, names: Iterable[str]) -> None:
    """All those between `top` and the names."""
    for place in {"/".join(name.split("/")[:end]) for name in names for end in range(name.count("/") + 1)}:
        with suppress(FileNotFoundError):
            sync(os.path.join(top, place))
