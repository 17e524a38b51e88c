"""Files, by path or URI. Every reader and writer goes through `for_path`, and gets TensorFlow's error classes."""

from __future__ import annotations

import os
from typing import Any

from tensorlet.core import errors
from tensorlet.filesystem.base import FileSystem, Stat, scheme_of
from tensorlet.filesystem.local import LocalFileSystem

__all__ = ["FileSystem", "Stat", "as_path", "for_path", "join", "register"]

_BY_SCHEME: dict[str, FileSystem] = dict.fromkeys(["", "file"], LocalFileSystem())


def register(scheme: str, filesystem: FileSystem) -> None:
    _BY_SCHEME[scheme] = filesystem


def for_path(path: str) -> FileSystem:
    """The filesystem that serves `path`, chosen by its URI scheme."""
    scheme = scheme_of(path)
    if scheme not in _BY_SCHEME:
        raise errors.UnimplementedError(None, None, f"File system scheme '{scheme}' not implemented (file: '{path}')")
    return _BY_SCHEME[scheme]


def as_path(path: Any) -> str:
    """A `str` for a str, bytes or path-like object."""
    return os.fsdecode(path)


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names]) if scheme_of(folder) else os.path.join(folder, *names)
