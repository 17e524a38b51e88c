"""`tf.io.gfile`: files by path or URI, with TensorFlow's error classes."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO, Any

from tensorlet import filesystem
from tensorlet.api import not_implemented
from tensorlet.core import errors
from tensorlet.core.signatures import as_bytes

__all__ = ["GFile", "exists", "glob", "isdir", "listdir", "makedirs", "remove"]
__getattr__ = not_implemented(__name__)


class GFile:
    """A file that is opened on first use. Text is UTF-8, and its line ends are left as they are."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(None, None, "mode is not 'r' or 'w' or 'a' or 'r+' or 'w+' or 'a+'")
        self.name, self.mode = filesystem.as_path(name), mode
        self._stream: IO[bytes] | None = None

    def _open(self, action: str = "") -> IO[bytes]:
        if action and "+" not in self.mode and ("r" in self.mode) != (action == "reading"):
            raise errors.PermissionDeniedError(None, None, f"File isn't open for {action}")
        if self._stream is None:
            self._stream = filesystem.for_path(self.name).open(self.name, self.mode.replace("b", "") + "b")
        return self._stream

    def _decoded(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def read(self, n: int = -1) -> Any:
        return self._decoded(self._open("reading").read(n))

    def readline(self) -> Any:
        return self._decoded(self._open("reading").readline())

    def readlines(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Iterator[Any]:
        return map(self._decoded, self._open("reading"))

    def write(self, file_content: str | bytes) -> None:
        self._open("writing").write(as_bytes(file_content))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> None:
        self._open().seek(offset, whence)

    def tell(self) -> int:
        return self._open().tell()

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        return filesystem.for_path(self.name).stat(self.name).length

    def flush(self) -> None:
        if self._stream is not None:
            self._stream.flush()

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.close()

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _call(method: str, path: Any) -> Any:
    path = filesystem.as_path(path)
    return getattr(filesystem.for_path(path), method)(path)


def exists(path: Any) -> bool:
    return _call("exists", path)


def isdir(path: Any) -> bool:
    return _call("isdir", path)


def listdir(path: Any) -> list[str]:
    return _call("listdir", path)


def glob(pattern: Any) -> list[str]:
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    return [match for one in patterns for match in _call("glob", one)]


def makedirs(path: Any) -> None:
    _call("makedirs", path)


def remove(path: Any) -> None:
    _call("remove", path)
