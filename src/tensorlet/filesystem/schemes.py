"""Which filesystem serves a path, and the operations that may span two of them."""

from __future__ import annotations

import re
from typing import Any

from tensorlet.base import errors, locks
from tensorlet.filesystem.base import FileSystem
from tensorlet.filesystem.local import LOCAL
from tensorlet.filesystem.paths import as_path, scheme_of
from tensorlet.filesystem.ram import RamFileSystem

_registered: dict[str, FileSystem] = {"": LOCAL, "file": LOCAL, "ram": RamFileSystem()}
_from_fsspec: dict[str, FileSystem] = {}
_lock = locks.new()


def register(scheme: str, filesystem: FileSystem, *, replace: bool = False) -> None:
    """Serves `scheme://...` with `filesystem`, in preference to fsspec. A taken scheme needs `replace`."""
    if not isinstance(filesystem, FileSystem):
        raise TypeError(f"Expected an instance of a subclass of FileSystem, got {filesystem!r}")
    if not isinstance(scheme, str) or not re.fullmatch(r"([A-Za-z][A-Za-z0-9.+-]*)?", scheme):
        raise errors.InvalidArgumentError(None, None, f"{scheme!r} is not a URI scheme, such as 's3'")
    with _lock:
        if scheme in _registered and not replace:
            raise errors.AlreadyExistsError(None, None, f"A filesystem for '{scheme}' is already registered")
        _registered[scheme] = filesystem


def unregister(scheme: str) -> None:
    with _lock:
        del _registered[scheme]


def configure(scheme: str, **options: Any) -> None:
    """Sets the options of fsspec's class for a scheme, as in `configure("s3", anon=True)`, replacing earlier ones."""
    from tensorlet.filesystem.remote.stores import from_fsspec

    _from_fsspec[scheme] = from_fsspec(scheme, f"{scheme}://", options, for_path)


def registered_schemes() -> list[str]:
    """The schemes that work with what is installed."""
    from tensorlet.filesystem.remote.stores import installed_schemes

    return list(dict.fromkeys([*_registered, *installed_schemes()]))


def for_path(path: str) -> FileSystem:
    """The filesystem that serves `path`, chosen by its URI scheme."""
    scheme = scheme_of(path)
    for known in (_registered, _from_fsspec):
        if scheme in known:
            return known[scheme]
    from tensorlet.filesystem.remote.stores import from_fsspec

    return _from_fsspec.setdefault(scheme, from_fsspec(scheme, path, {}, for_path))


def copy(source: str, target: str) -> None:
    """Copies a file, within a filesystem or between two."""
    origin, destination = for_path(source), for_path(target)
    if origin is destination:
        origin.copy(source, target)
    else:
        origin.size(source)
        destination.write(target, origin.chunks(source))


def write_file(path: Any, content: bytes | str) -> None:
    """Replaces one file atomically, on any filesystem that can. Text is written as UTF-8."""
    path = as_path(path)
    for_path(path).write(path, [content.encode() if isinstance(content, str) else content])
