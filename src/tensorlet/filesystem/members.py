"""`zip://name::ARCHIVE` and `tar://name::ARCHIVE`: the files in an archive, read where they are."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from tensorlet.base import errors, locks
from tensorlet.filesystem.archives import reading_archive
from tensorlet.filesystem.base import FileSystem
from tensorlet.filesystem.paths import split_member
from tensorlet.filesystem.remote.adapter import Info, ReadOnlyFileSystem
from tensorlet.filesystem.remote.retrying import Result


class MemberFileSystem(ReadOnlyFileSystem):
    """The archive is read through Tensorlet's own filesystems. The last one stays open until it changes."""

    def __init__(self, scheme: str, options: Mapping[str, Any], for_path: Callable[[str], FileSystem]) -> None:
        super().__init__(scheme, options)
        self._scheme, self._for_path = scheme, for_path
        self._lock = locks.new()  # Members share the archive's position.
        self._key: tuple[Any, ...] = ()
        self._is_same: Callable[[], bool] = lambda: False
        self._edition_of_archive = ""
        self._store: Any = None

    def locate(self, path: str) -> tuple[Any, str]:
        member, archive = split_member(path)
        if not archive:
            raise errors.InvalidArgumentError(None, None, f"{path} names no archive; write {path}::ARCHIVE")
        key = os.getpid(), archive
        if key != self._key or not self._is_same():
            files = self._for_path(archive)
            self._key, self._is_same = (), files.watch(archive)
            self._edition_of_archive = str((archive, files.stat(archive)))
            stream = files.open(archive)
            compression = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "xz"}.get(stream.read(2))
            stream.seek(0)
            packing = {"compression": compression} if compression and self._scheme == "tar" else {}
            self._store, self._key = self.connect({**self._options, **packing, "fo": stream}), key
        return self._store, member

    def call(self, path: str, action: Callable[[Any, str], Result]) -> Result:
        with self._lock, reading_archive(path):
            return action(*self.locate(path))

    def info(self, path: str) -> Info:
        def describe(store: Any, name: str) -> Info:
            return {
                **(store.info(name) if name else {"type": "directory", "size": 0}),
                "etag": self._edition_of_archive,
            }

        return self.call(path, describe)

    def glob(self, pattern: str) -> list[str]:
        member, archive = split_member(pattern)
        return self._match(f"{self._scheme}://::{archive}", member)
