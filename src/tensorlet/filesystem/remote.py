"""Any filesystem of fsspec's behind Tensorlet's interface, with retries and the block cache."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import fsspec

from tensorlet.core import errors
from tensorlet.filesystem import block_cache
from tensorlet.filesystem.base import Chunks, FileSystem, Stat, temporary_beside, wrong_state
from tensorlet.filesystem.handles import RandomAccessFile, WritableFile
from tensorlet.filesystem.local import native_path
from tensorlet.filesystem.paths import parent
from tensorlet.filesystem.progress import progress
from tensorlet.filesystem.retrying import Result, retrying

Info = Mapping[str, Any]

DOWNLOAD_CHUNK_SIZE = 16 << 20
_TIME_KEYS = ("LastModified", "mtime", "updated", "last_modified", "Last-Modified", "created")
_VERSION_KEYS = ("ETag", "etag", "generation", "VersionId", "Content-MD5", *_TIME_KEYS)


def version(info: Info) -> tuple[str, ...]:
    """What changes when the file is rewritten, besides its size. Empty if the server tells nothing of the kind."""
    return tuple(str(info[key]) for key in _VERSION_KEYS if info.get(key))


def _mtime_nsec(info: Info) -> int:
    value = next((info[key] for key in _TIME_KEYS if info.get(key)), 0)
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value) if value[0].isdigit() else parsedate_to_datetime(value)
        except ValueError:
            return 0
    return int((value.timestamp() if isinstance(value, datetime) else value) * 1e6) * 1000


class _Reader(RandomAccessFile):
    """One version of a file. If that is replaced, reading what was not yet fetched is an error, never a mix."""

    def __init__(self, files: RemoteFileSystem, path: str) -> None:
        info = files.info(path)
        if info["type"] == "directory":
            raise wrong_state(path, "Is a directory")
        self._files, self._path, self._version, self.size = files, path, version(info), int(info["size"])
        self._signature: Hashable = (self.size, self._version) if self._version else object()

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        return block_cache.shared.read(self._path, offset, size, self.fetch, self._signature) if size > 0 else b""

    def fetch(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)

        def attempt(store: Any, name: str) -> bytes:
            data = self._files.get_range(store, name, offset, end, self.size)
            if len(data) != end - offset:
                self._check_unchanged()
                raise EOFError(f"got {len(data)} bytes in place of {end - offset}")
            return data

        try:
            data = self._files.call(self._path, attempt)
        except errors.OutOfRangeError:
            self._check_unchanged()
            raise
        self._check_unchanged()
        return data

    def _check_unchanged(self) -> None:
        info = self._files.info(self._path)
        if (info["size"], version(info)) != (self.size, self._version):
            raise errors.AbortedError(None, None, f"{self._path} was replaced while it was being read")


class _Writer(WritableFile):
    """Gathers a file on the local disk. Each flush uploads all of it."""

    def __init__(self, files: RemoteFileSystem, path: str) -> None:
        self._files, self._path, self._changed = files, path, True
        with native_path(tempfile.gettempdir()):
            descriptor, self._name = tempfile.mkstemp(prefix="tensorlet-")
        self._spool = os.fdopen(descriptor, "wb")

    def discard(self) -> None:
        self._changed = False
        with suppress(OSError):
            self._spool.close()
        with suppress(OSError):
            os.remove(self._name)

    def append(self, data: bytes | memoryview) -> None:
        with native_path(self._name):
            self._spool.write(data)
        self._changed = True

    def tell(self) -> int:
        return self._spool.tell()

    def flush(self) -> None:
        if self._changed:
            with native_path(self._name):
                self._spool.flush()
            self._files.upload(self._name, self._path)
            self._changed = False

    def close(self) -> None:
        if self._changed and sys.is_finalizing():  # fsspec's thread has stopped, and would be waited for for ever.
            self._spool.close()
            message = f"{self._path} was still open at exit, so it was not uploaded. Its content is in {self._name}."
            print(message, file=sys.stderr)
            return
        try:
            self.flush()
        finally:
            self.discard()


class RemoteFileSystem(FileSystem):
    """Suits stores with real folders and a rename. In fsspec's terms a `store` is a filesystem, a `name` a path."""

    def __init__(self, scheme: str, options: Mapping[str, Any]) -> None:
        self._class = fsspec.get_filesystem_class(scheme)
        self._options = {**fsspec.config.conf.get(scheme, {}), **options}
        self._stores: dict[tuple[int, str], Any] = {}

    def connect(self, options: dict[str, Any]) -> Any:
        return self._class(**{"use_listings_cache": False, **options}, skip_instance_cache=True)

    def locate(self, path: str) -> tuple[Any, str]:
        """Connections are kept by host, and by process, since they do not survive a fork."""
        in_uri = self._class._get_kwargs_from_urls(path)
        key = os.getpid(), repr(in_uri)
        if key not in self._stores:
            self._stores.setdefault(key, self.connect({**in_uri, **self._options}))
        return self._stores[key], self._stores[key]._strip_protocol(path)

    def call(self, path: str, action: Callable[[Any, str], Result]) -> Result:
        return retrying(path, lambda: action(*self.locate(path)))

    def info(self, path: str) -> Info:
        return self.call(path, lambda store, name: store.info(name))

    def get_range(self, store: Any, name: str, start: int, end: int, size: int) -> bytes:
        return store.cat_file(name, start=start, end=end)

    def _refuse_folder(self, path: str) -> None:
        if self.isdir(path):
            raise wrong_state(path, "Is a directory")

    def new_random_access_file(self, path: str) -> RandomAccessFile:
        return _Reader(self, path)

    def chunks(self, path: str) -> Iterator[bytes]:
        """Large files pass the cache by: they would only push everything else out."""
        file = _Reader(self, path)
        if file.size <= block_cache.shared.block_size:
            yield file.read(0, file.size)
            return
        with progress(f"Downloading {path.partition('?')[0].rpartition('/')[2]}", file.size) as report:
            for offset in range(0, file.size, DOWNLOAD_CHUNK_SIZE):
                yield (chunk := file.fetch(offset, DOWNLOAD_CHUNK_SIZE))
                report(offset + len(chunk))

    def new_writable_file(self, path: str) -> _Writer:
        self._refuse_folder(path)
        return _Writer(self, path)

    def new_appendable_file(self, path: str) -> WritableFile:
        return self._gather(path, self.chunks(path) if self.exists(path) else ())

    def write(self, path: str, chunks: Chunks) -> None:
        self._gather(path, chunks).close()

    def _gather(self, path: str, chunks: Chunks) -> _Writer:
        file = self.new_writable_file(path)
        try:
            for chunk in chunks:
                file.append(chunk)
        except BaseException:
            file.discard()
            raise
        return file

    def upload(self, local_path: str, path: str) -> None:
        temporary = temporary_beside(path)
        try:
            self.call(temporary, lambda store, name: store.put_file(local_path, name))
            self._move_file(temporary, path)
        except BaseException:
            with suppress(errors.OpError):
                self.remove(temporary)
            raise

    def stat(self, path: str) -> Stat:
        info = self.info(path)
        return Stat(int(info.get("size") or 0), _mtime_nsec(info), info["type"] == "directory")

    def _edition(self, path: str) -> object:
        info = self.info(path)
        return info["size"], version(info)

    def listdir(self, path: str) -> list[str]:
        if not self.stat(path).is_directory:
            raise wrong_state(path, "Not a directory")

        def children(store: Any, name: str) -> set[str]:
            found = {entry.strip("/") for entry in store.ls(name, detail=False)} - {name.strip("/")}
            return {entry.rpartition("/")[2] for entry in found}

        with suppress(errors.NotFoundError):  # Some stores say so of an empty folder.
            return sorted(self.call(path, children))
        return []

    def mkdir(self, path: str) -> None:
        if self.exists(path):
            raise errors.AlreadyExistsError(None, None, f"{path}; File exists")
        if (above := self._stat_if_any(parent(path))) and not above.is_directory:
            raise wrong_state(path, "Not a directory")
        self.call(path, self._make_folder)

    def remove(self, path: str) -> None:
        self.size(path)
        with suppress(errors.NotFoundError):  # An attempt whose answer was lost may have done it.
            self.call(path, lambda store, name: store.rm_file(name))
        block_cache.shared.remove(path)

    def rmdir(self, path: str) -> None:
        if self.listdir(path):
            raise wrong_state(path, "Directory not empty")
        self.call(path, self._remove_folder)

    def _make_folder(self, store: Any, name: str) -> None:
        store.makedirs(name, exist_ok=True)

    def _remove_folder(self, store: Any, name: str) -> None:
        store.rmdir(name)

    def rename(self, source: str, target: str) -> None:
        if self.stat(source).is_directory or self._same(source, target) or not self._together(source, target):
            return super().rename(source, target)
        self._refuse_folder(target)
        self._move_file(source, target)

    def _together(self, source: str, target: str) -> bool:
        return self.call(source, lambda store, _: store is self.locate(target)[0])

    def _move_file(self, source: str, target: str) -> None:
        self.call(target, lambda store, name: store.mv(self.locate(source)[1], name))
        block_cache.shared.remove(target)

    def flush_caches(self) -> None:
        block_cache.shared.clear()


class ReadOnlyFileSystem(RemoteFileSystem):
    def _refuse(self, path: str, *more: str) -> Any:
        raise self._unimplemented("changes", path)

    new_writable_file = mkdir = makedirs = remove = rmdir = _refuse

    def rename(self, source: str, target: str) -> None:
        self._refuse(source)

    def upload(self, local_path: str, path: str) -> None:
        self._refuse(path)
