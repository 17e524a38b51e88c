"""The interface that a filesystem implements."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import IO, NamedTuple

from tensorlet.core import errors

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9.+-]*)://")


def scheme_of(path: str) -> str:
    """The scheme of a URI, or "" for a plain path."""
    match = _SCHEME.match(path)
    return match[1] if match else ""


class Stat(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


class FileSystem(ABC):
    """Methods take whole paths, scheme included, and raise `tf.errors` classes that name the path."""

    @abstractmethod
    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        """Opens a binary stream."""

    @abstractmethod
    def read(self, path: str, limit: int = -1) -> bytes:
        """The whole file, or its first `limit` bytes."""

    def map(self, path: str) -> memoryview:
        """A read-only view of the whole file, without copying it where that is possible."""
        return memoryview(self.read(path))

    @abstractmethod
    def write(self, path: str, chunks: Iterable[bytes | memoryview]) -> None:
        """Replaces the file atomically: a failure or a crash leaves what was there before."""

    @abstractmethod
    def stat(self, path: str) -> Stat: ...

    @abstractmethod
    def listdir(self, path: str) -> list[str]:
        """The names in a folder, sorted."""

    @abstractmethod
    def glob(self, pattern: str) -> list[str]:
        """The paths that match a pattern with `*`, `?` and `[...]`, sorted."""

    @abstractmethod
    def makedirs(self, path: str) -> None:
        """Makes a folder and its parents, unless they exist."""

    @abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Moves a file or folder, replacing any file at `target`."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Deletes a file."""

    @abstractmethod
    def rmdir(self, path: str) -> None:
        """Deletes an empty folder."""

    def exists(self, path: str) -> bool:
        return self._stat_if_any(path) is not None

    def isdir(self, path: str) -> bool:
        found = self._stat_if_any(path)
        return found is not None and found.is_directory

    def _stat_if_any(self, path: str) -> Stat | None:
        try:
            return self.stat(path)
        except (errors.NotFoundError, errors.FailedPreconditionError):  # the latter: a parent is a file
            return None
