"""`ram://`: files in this process's memory. As in TensorFlow, writing a file makes its folders."""

from __future__ import annotations

import posixpath
import time
from dataclasses import dataclass, field

from tensorlet.base import errors, locks
from tensorlet.filesystem.base import Chunks, FileSystem, Stat, not_found, wrong_state
from tensorlet.filesystem.handles import RandomAccessFile, WritableFile


@dataclass
class _RamFile(RandomAccessFile, WritableFile):
    data: bytearray = field(default_factory=bytearray)
    mtime_nsec: int = field(default_factory=time.time_ns)

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self.data[offset : offset + size])

    def append(self, data: bytes) -> None:
        self.data += data
        self.mtime_nsec = time.time_ns()

    def tell(self) -> int:
        return len(self.data)


_Folder = dict[str, "_RamFile | _Folder"]


class RamFileSystem(FileSystem):
    def __init__(self) -> None:
        self._top: _Folder = {"": {}}  # The root is an entry like any other, under the empty name.
        self._lock = locks.new()

    def translate_name(self, path: str) -> str:
        return posixpath.normpath("/" + path.partition("://")[2].lstrip("/"))

    def _identity(self, path: str) -> str:
        return self.translate_name(path).rstrip("/")

    def _place(self, path: str, create: bool = False) -> tuple[_Folder, str]:
        """The folder that holds `path`, and the name in it."""
        *parents, name = self._identity(path).split("/")
        folder = self._top
        for part in parents:
            entry = folder.setdefault(part, {}) if create else folder.get(part)
            if not isinstance(entry, dict):
                raise not_found(path) if entry is None else wrong_state(path, "Not a directory")
            folder = entry
        return folder, name

    def _entry(self, path: str) -> _RamFile | _Folder:
        with self._lock:
            folder, name = self._place(path)
            if name not in folder:
                raise not_found(path)
            return folder[name]

    def _put(self, path: str, file: _RamFile) -> _RamFile:
        with self._lock:
            folder, name = self._place(path, create=True)
            if isinstance(folder.get(name), dict):
                raise wrong_state(path, "Is a directory")
            folder[name] = file
            return file

    def _unlink(self, path: str) -> None:
        folder, name = self._place(path)
        if name:
            del folder[name]

    def new_random_access_file(self, path: str) -> _RamFile:
        if isinstance(entry := self._entry(path), dict):
            raise wrong_state(path, "Is a directory")
        return entry

    def new_writable_file(self, path: str) -> WritableFile:
        return self._put(path, _RamFile())

    def new_appendable_file(self, path: str) -> WritableFile:
        with self._lock:
            return self.new_random_access_file(path) if self.exists(path) else self.new_writable_file(path)

    def write(self, path: str, chunks: Chunks) -> None:
        self._put(path, _RamFile(bytearray().join(chunks)))

    def stat(self, path: str) -> Stat:
        entry = self._entry(path)
        return Stat(0, 0, True) if isinstance(entry, dict) else Stat(len(entry.data), entry.mtime_nsec, False)

    def listdir(self, path: str) -> list[str]:
        with self._lock:
            if not isinstance(entry := self._entry(path), dict):
                raise wrong_state(path, "Not a directory")
            return sorted(entry)

    def mkdir(self, path: str) -> None:
        with self._lock:
            folder, name = self._place(path, create=True)
            if name in folder:
                raise errors.AlreadyExistsError(None, None, f"{path}; File exists")
            folder[name] = {}

    def makedirs(self, path: str) -> None:
        with self._lock:
            folder, name = self._place(path, create=True)
            if not isinstance(folder.setdefault(name, {}), dict):
                raise wrong_state(path, "Not a directory")

    def remove(self, path: str) -> None:
        with self._lock:
            self.size(path)
            self._unlink(path)

    def rmdir(self, path: str) -> None:
        with self._lock:
            if self.listdir(path):
                raise wrong_state(path, "Directory not empty")
            self._unlink(path)

    def rename(self, source: str, target: str) -> None:
        with self._lock:
            entry = self._entry(source)
            if not self._same(source, target):
                self._check_rename(source, target, isinstance(entry, dict))
                folder, name = self._place(target, create=True)
                folder[name] = entry
                self._unlink(source)
