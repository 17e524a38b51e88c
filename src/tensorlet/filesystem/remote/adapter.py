"""Any filesystem of fsspec's behind Tensorlet's interface, with retries and the block cache."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import IO, Any

import fsspec

from tensorlet.base import errors
from tensorlet.filesystem.base import ABSENT, Chunks, FileSystem, Stat, temporary_beside, wrong_state
from tensorlet.filesystem.exiting import Threadless, finish_at_exit
from tensorlet.filesystem.handles import RandomAccessFile, WritableFile
from tensorlet.filesystem.paths import file_name, parent, split_uri
from tensorlet.filesystem.progress import progress
from tensorlet.filesystem.remote import block_cache
from tensorlet.filesystem.remote.retrying import Result, retrying
from tensorlet.filesystem.remote.spools import Download, Spool

Info = Mapping[str, Any]
"""What fsspec says of a path. The size is None if only a download would tell it."""

DOWNLOAD_CHUNK_SIZE = 16 << 20
_TIME_KEYS = ("LastModified", "mtime", "updated", "last_modified", "Last-Modified", "created")
_VERSION_KEYS = ("ETag", "etag", "generation", "VersionId", "Content-MD5", *_TIME_KEYS)

_STAND_INS = {ord(char): 0x10FF00 + ord(char) for char in "?#\t\r\n"}
"""Libraries that parse a name as a URL would cut it at these characters, or drop them. They get private ones."""
_ORIGINALS = {stand_in: char for char, stand_in in _STAND_INS.items()}


def masked(name: str) -> str:
    return name.translate(_STAND_INS)


def unmasked(name: str) -> str:
    return name.translate(_ORIGINALS)


def replaced(path: str) -> errors.OpError:
    return errors.AbortedError(None, None, f"{path} was replaced while it was being read")


def version(info: Info) -> tuple[str, ...]:
    """What changes when the file is rewritten, besides its size. Empty if the server tells nothing of the kind."""
    if isinstance(info.get("version"), tuple):
        return info["version"]
    return tuple(str(info[key]) for key in _VERSION_KEYS if info.get(key))


def _mtime_nsec(info: Info) -> int:
    value = next((info[key] for key in _TIME_KEYS if info.get(key)), 0)
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value) if value[0].isdigit() else parsedate_to_datetime(value)
        except ValueError:
            return 0
    return int((value.timestamp() if isinstance(value, datetime) else value) * 1e6) * 1000


def _stat(info: Info, size: int | None = None) -> Stat:
    return Stat(int(size or info.get("size") or 0), _mtime_nsec(info), info["type"] == "directory")


class RemoteFile(RandomAccessFile):
    """One version of a file. If that is replaced, reading what was not yet fetched is an error, never a mix."""

    def __init__(self, files: RemoteFileSystem, path: str, info: Info) -> None:
        self._files, self._path, self._version, self.size = files, path, version(info), int(info["size"])
        self._signature: Hashable = (self.size, self._version) if self._version else object()

    def read(self, offset: int, size: int, cached: bool = True) -> bytes:
        if (size := min(size, self.size - offset)) <= 0:
            return b""
        if not cached:
            return self._fetch(offset, size)
        return block_cache.shared.read(self._path, offset, size, self._fetch, self._signature)

    def _fetch(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)

        def attempt(store: Any, name: str) -> bytes:
            data = store.cat_file(name, start=offset, end=end)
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
            raise replaced(self._path)


class RemoteFileSystem(FileSystem):
    """Suits stores with real folders and a rename. In fsspec's terms a `store` is a filesystem, a `name` a path."""

    reader: Callable[[Any, str, Info], RemoteFile] = RemoteFile

    def __init__(self, scheme: str, options: Mapping[str, Any]) -> None:
        self._class = fsspec.get_filesystem_class(scheme)
        self._options = {**fsspec.config.conf.get(scheme, {}), **options}
        self._stores: dict[tuple[int, str], Any] = {}
        self._last_download: dict[Hashable, Download] = {}

    def connect(self, options: dict[str, Any]) -> Any:
        return self._class(**{"use_listings_cache": False, **options}, skip_instance_cache=True)

    def locate(self, path: str) -> tuple[Any, str]:
        """Connections are kept by host, and by process, since they do not survive a fork."""
        host, rest = split_uri(path)
        in_uri = self._class._get_kwargs_from_urls(path := host + masked(rest))
        key = os.getpid(), repr(in_uri)
        if key not in self._stores:
            self._stores.setdefault(key, self.connect({**in_uri, **self._options}))
        return self._stores[key], unmasked(self._stores[key]._strip_protocol(path))

    def call(self, path: str, action: Callable[[Any, str], Result]) -> Result:
        """An action uses only the methods for one file, such as `rm_file`. The others take a name for a pattern."""
        if sys.is_finalizing():  # fsspec's thread has stopped, and would be waited for for ever.
            raise errors.UnavailableError(None, None, f"{path}; It cannot be reached this late in Python's exit")

        def attempt() -> Result:
            store, name = self.locate(path)
            if not threading.main_thread().is_alive() and getattr(store, "async_impl", False):
                store.loop.set_default_executor(Threadless())
            return action(store, name)

        return retrying(path, attempt)

    def info(self, path: str) -> Info:
        return self.call(path, lambda store, name: store.info(name))

    def _file_info(self, path: str) -> Info:
        if (info := self.info(path))["type"] == "directory":
            raise wrong_state(path, "Is a directory")
        return info

    def _refuse_folder(self, path: str) -> None:
        if self.isdir(path):
            raise wrong_state(path, "Is a directory")

    def download(self, store: Any, name: str, file: IO[bytes]) -> None:
        file.write(store.cat_file(name))

    def whole(self, path: str, info: Info) -> Download:
        """For a file that cannot be read in ranges. The last one is kept, if its version can be told."""

        def attempt(file: IO[bytes], store: Any, name: str) -> None:
            file.seek(0)
            file.truncate()
            self.download(store, name, file)

        key = path, info["size"], version(info)
        found = self._last_download.get(key) or Download(lambda file: self.call(path, partial(attempt, file)))
        self._last_download = {key: found} if version(info) else {}
        return found

    def new_random_access_file(self, path: str) -> RemoteFile | Download:
        info = self._file_info(path)
        return self.whole(path, info) if info["size"] is None else self.reader(self, path, info)

    def chunks(self, path: str) -> Iterator[bytes]:
        """Large files pass the cache by: they would only push everything else out."""
        file = self.new_random_access_file(path)
        if file.size <= block_cache.shared.block_size:
            yield file.read(0, file.size)
            return
        with progress(f"Downloading {file_name(path)}", file.size) as report:
            for offset in range(0, file.size, DOWNLOAD_CHUNK_SIZE):
                yield (chunk := file.read(offset, DOWNLOAD_CHUNK_SIZE, cached=False))
                report(offset + len(chunk))

    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        stream = super().open(path, mode)
        if "+" in mode:
            finish_at_exit(stream, lambda stream: stream.flush())
        return stream

    def new_writable_file(self, path: str) -> WritableFile:
        return self._opened(path, ())

    def new_appendable_file(self, path: str) -> WritableFile:
        return self._opened(path, self.chunks(path) if self.exists(path) else ())

    def _opened(self, path: str, chunks: Chunks) -> Spool:
        self._refuse_folder(path)
        finish_at_exit(file := self._gather(path, chunks), Spool.deliver)
        return file

    def write(self, path: str, chunks: Chunks) -> None:
        """The caller still has the content, so nothing is kept after a failure."""
        self._refuse_folder(path)
        file = self._gather(path, chunks)
        try:
            file.flush()
        finally:
            file.discard()

    def _store_edited(self, path: str, content: bytes) -> None:
        self._gather(path, [content]).close()

    def _gather(self, path: str, chunks: Chunks) -> Spool:
        file = Spool(lambda local_path: self.upload(local_path, path))
        try:
            for chunk in chunks:
                file.append(chunk)
        except BaseException:
            file.discard()
            raise
        return file

    def copy(self, source: str, target: str) -> None:
        self._file_info(source)
        if not self._same(source, target):
            self.write(target, self.chunks(source))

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
        is_unknown = info["type"] == "file" and info.get("size") is None
        return _stat(info, self.whole(path, info).size if is_unknown else None)

    def _stat_if_any(self, path: str) -> Stat | None:
        """Its callers need no size."""
        with suppress(*ABSENT):
            return _stat(self.info(path))
        return None

    def _edition(self, path: str) -> object:
        info = self.info(path)
        return info["size"], version(info)

    def listdir(self, path: str) -> list[str]:
        if not _stat(self.info(path)).is_directory:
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
        self._file_info(path)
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
        if _stat(self.info(source)).is_directory or self._same(source, target) or not self._together(source, target):
            return super().rename(source, target)
        self._refuse_folder(target)
        self._move_file(source, target)

    def _together(self, source: str, target: str) -> bool:
        return self.call(source, lambda store, _: store is self.locate(target)[0])

    def _move_file(self, source: str, target: str) -> None:
        def move(store: Any, name: str) -> None:
            """fsspec's `mv` expands patterns, unless it is the store's own rename, as it must be with no `cp_file`."""
            if re.search(r"[*?[]", old := self.locate(source)[1]):
                with suppress(NotImplementedError):
                    store.cp_file(old, name)
                    return store.rm_file(old)
            store.mv(old, name)
            if store.exists(old):  # fsspec drops the answer in which WebHDFS declines.
                raise NotImplementedError("The store declined to rename a file to this name")

        self.call(target, move)
        block_cache.shared.remove(target)

    def flush_caches(self) -> None:
        block_cache.shared.clear()


class ReadOnlyFileSystem(RemoteFileSystem):
    def _refuse(self, path: str) -> Any:
        raise self._unimplemented("changes", path)

    mkdir = makedirs = remove = rmdir = _refuse

    def _gather(self, path: str, chunks: Chunks) -> Spool:
        return self._refuse(path)

    def _refuse_folder(self, path: str) -> None:
        self._refuse(path)

    def rename(self, source: str, target: str) -> None:
        self._refuse(source)
