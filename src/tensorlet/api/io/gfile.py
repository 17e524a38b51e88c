"""`tf.io.gfile`: files by path or URI, with TensorFlow's error classes."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tensorlet import filesystem
from tensorlet.api import not_implemented
from tensorlet.base import errors
from tensorlet.filesystem import schemes
from tensorlet.filesystem.base import ABSENT
from tensorlet.filesystem.gfile import GFile
from tensorlet.filesystem.paths import as_path, scheme_of, split_member, with_folder

__all__ = [
    "GFile", "copy", "exists", "get_registered_schemes", "glob", "isdir", "join", "listdir", "makedirs", "mkdir",
    "remove", "rename", "rmtree", "stat", "walk",
]  # fmt: skip
__getattr__ = not_implemented(__name__)


def _call(method: str, path: Any) -> Any:
    path = as_path(path)
    return getattr(filesystem.for_path(path), method)(path)


def exists(path: Any) -> bool:
    return _call("exists", path)


def isdir(path: Any) -> bool:
    return _call("isdir", path)


def stat(path: Any) -> filesystem.Stat:
    """The `length`, `mtime_nsec` and `is_directory` of a path."""
    return _call("stat", path)


def listdir(path: Any) -> list[str]:
    """The names in a folder, sorted."""
    try:
        return _call("listdir", path)
    except ABSENT:
        raise errors.NotFoundError(None, None, f"Could not find directory {as_path(path)}") from None


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or each of several."""
    patterns = [pattern] if isinstance(pattern, str | bytes | os.PathLike) else pattern
    return [match for one in patterns for match in _call("glob", with_folder(as_path(one)))]


def mkdir(path: Any) -> None:
    """Makes one folder, unless something is there."""
    with suppress(errors.AlreadyExistsError):
        _call("mkdir", path)


def makedirs(path: Any) -> None:
    _call("makedirs", path)


def remove(path: Any) -> None:
    _call("remove", path)


def rmtree(path: Any) -> None:
    """Deletes a folder with all that it holds, or a file. Links are not followed."""
    left = _call("delete_recursively", path)
    if isinstance(left.error, errors.NotFoundError):
        raise left.error
    if left.error:
        raise errors.reworded(left.error, f"{left.error} ({left.files} files and {left.folders} folders are left)")


def _ends(src: Any, dst: Any, overwrite: bool) -> tuple[str, str]:
    if not overwrite and exists(dst):
        raise errors.AlreadyExistsError(None, None, f"{as_path(dst)}; file already exists")
    return as_path(src), as_path(dst)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copies a file, within a filesystem or to another."""
    schemes.copy(*_ends(src, dst, overwrite))


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Moves a file or a folder within a filesystem."""
    source, target = _ends(src, dst, overwrite)
    if (files := filesystem.for_path(source)) is not filesystem.for_path(target):
        raise errors.UnimplementedError(None, None, f"Renaming {source} to {target} crosses filesystems; copy it")
    files.rename(source, target)


def join(path: Any, *paths: Any) -> str:
    """Like `os.path.join`, but always with forward slashes in a URI."""
    folder, names = as_path(path), map(as_path, paths)
    if scheme_of(folder) and not split_member(folder)[1]:
        return posixpath.join(folder, *names)
    return filesystem.join(folder, *names)


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[errors.OpError], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, following links."""
    top = as_path(top)
    try:
        names = listdir(top)
    except errors.NotFoundError as error:
        if onerror:
            onerror(error)
        return
    is_folder = {name: isdir(join(top, name)) for name in names}
    here = top, [name for name in names if is_folder[name]], [name for name in names if not is_folder[name]]
    if topdown:
        yield here
    for name in here[1]:
        yield from walk(join(top, name), topdown, onerror)
    if not topdown:
        yield here


def get_registered_schemes() -> list[str]:
    return schemes.registered_schemes()
