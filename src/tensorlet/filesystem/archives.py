"""Unpacks an untrusted zip or tar archive into a folder, which nothing in it can leave or fill without end."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
import shutil
import stat
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

from tensorlet.base import cancellation, errors
from tensorlet.filesystem.base import FileSystem, not_found
from tensorlet.filesystem.handles import CHUNK_SIZE
from tensorlet.filesystem.local import LOCAL, from_os_error, native_path
from tensorlet.filesystem.progress import progress

MAX_ENTRIES = 100_000
MAX_DEPTH = 100
MAX_RATIO = 100
ALWAYS_ALLOWED_BYTES = 1 << 30
"""An archive may unpack to this, or to MAX_RATIO times its own size if that is more."""
LIMIT_VARIABLE = "TENSORLET_MAX_UNPACKED_BYTES"

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RecursionError)
_HEADER_ALLOWANCE = 4 << 20


class _Entry(NamedTuple):
    name: str
    kind: str
    size: int
    open: Callable[[], Any]


class TemporaryFolder:
    """A folder that is deleted when this object is, or at exit, by the process that made it."""

    def __init__(self) -> None:
        with native_path(tempfile.gettempdir()):
            self.path = os.path.realpath(tempfile.mkdtemp(prefix="tensorlet-"))
        self.delete = weakref.finalize(self, self._delete, self.path, os.getpid())

    @staticmethod
    def _delete(path: str, owner: int) -> None:
        if os.getpid() == owner:
            shutil.rmtree(path, ignore_errors=True)

    def keep_for(self, user: object) -> None:
        """Keeps the folder for as long as `user` lives."""
        weakref.finalize(user, id, self)


@contextmanager
def reading_archive(path: str) -> Iterator[None]:
    """Turns the many ways in which the libraries report a bad archive into TensorFlow's errors."""
    try:
        yield
    except FileNotFoundError:
        raise not_found(path) from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # Those of gzip and bz2 have no number.
            raise from_os_error(path, error) from None
        raise errors.DataLossError(None, None, f"{path} is truncated or corrupt: {error}") from None
    except RuntimeError as error:  # a password, or an unknown method of compression
        raise errors.UnimplementedError(None, None, f"{path} cannot be unpacked: {error}") from None


def unpack(files: FileSystem, path: str, folder: str) -> None:
    """Unpacks the archive at `path`, on any filesystem, into the empty local `folder`."""
    with tempfile.TemporaryDirectory(prefix="tensorlet-") as downloads:
        local = path
        if files is not LOCAL:
            files.size(path)
            LOCAL.write(local := os.path.join(downloads, "archive"), files.chunks(path))
        size = LOCAL.size(local)
        with LOCAL.open(local) as file, progress("Unpacking", size) as report, reading_archive(path):
            _extract(path, _entries(file), folder, unpacked_limit(size), lambda: report(file.tell()))


def holds(path: str, name: str) -> bool:
    """Whether a local archive has a file of this name, in any of its folders."""
    with LOCAL.open(path) as file, reading_archive(path):
        return any(entry.name.rpartition("/")[2] == name for entry in _entries(file))


def _entries(file: IO[bytes]) -> Iterator[_Entry]:
    is_zip = file.read(2) == b"PK" and file.read(2) in (b"\x03\x04", b"\x05\x06")
    file.seek(0)
    return _zip_entries(file) if is_zip else _tar_entries(file)


def unpacked_limit(archive_size: int) -> int:
    if not (chosen := os.environ.get(LIMIT_VARIABLE, "").strip()):
        return max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * archive_size)
    if not chosen.isdecimal():
        raise errors.InvalidArgumentError(None, None, f"{LIMIT_VARIABLE} must be a number of bytes, not {chosen!r}")
    return int(chosen)


def _extract(path: str, entries: Iterator[_Entry], folder: str, limit: int, report: Callable[[], None]) -> None:
    total = 0
    for count, entry in enumerate(entries, 1):
        cancellation.poll()
        total += max(entry.size, 0)
        if count > MAX_ENTRIES:
            raise errors.ResourceExhaustedError(None, None, f"{path} has more than {MAX_ENTRIES:,} entries")
        if total > limit:
            message = f"{path} unpacks to more than {limit:,} bytes. If you trust it, raise {LIMIT_VARIABLE}."
            raise errors.ResourceExhaustedError(None, None, message)
        parts = _safe_parts(path, entry)
        if not parts or parts[0] == "__MACOSX":
            continue
        target = os.path.join(folder, *parts)
        os.makedirs(target if entry.kind == "folder" else os.path.dirname(target), exist_ok=True)
        if entry.kind == "file":
            with entry.open() as source, open(target, "wb") as output:  # Neither library reads past `entry.size`.
                while chunk := source.read(CHUNK_SIZE):
                    cancellation.poll()
                    output.write(chunk)
                    report()


def _safe_parts(path: str, entry: _Entry) -> list[str]:
    """No link is ever made, so a relative name without `..` stays inside. Windows tools write backslashes."""
    parts = [part for part in re.split(r"[/\\]", entry.name) if part not in ("", ".")]
    if entry.kind not in ("file", "folder"):
        reason = f"is a {entry.kind}. Pack plain files only, as tar --dereference --hard-dereference does."
    elif ".." in parts or re.match(r"[/\\]|[A-Za-z]:", entry.name) or (os.name == "nt" and ":" in entry.name):
        reason = "points outside the folder that it would be unpacked in."
    elif len(parts) > MAX_DEPTH:
        reason = f"is more than {MAX_DEPTH} folders deep."
    else:
        return parts
    raise errors.InvalidArgumentError(None, None, f"{path} is refused: its entry {entry.name[:200]!r} {reason}")


def _zip_entries(file: IO[bytes]) -> Iterator[_Entry]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            kind = "folder" if info.filename.endswith(("/", "\\")) else "file"
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile would not bound these
                raise RuntimeError(f"{info.filename!r} is compressed by a method other than deflate")
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield _Entry(info.filename, "link" if is_link else kind, info.file_size, partial(archive.open, info))


class _Rationed:
    """A stream that gives only what it is allowed to, since `tarfile` holds a header of any size in memory."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.allowance = stream, _HEADER_ALLOWANCE

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        self.allowance -= len(data)
        if self.allowance < 0:
            raise ValueError(f"it has a header or a trailer of more than {_HEADER_ALLOWANCE:,} bytes")
        return data


def _tar_entries(file: IO[bytes]) -> Iterator[_Entry]:
    head = file.read(3)
    file.seek(0)
    decompress: Any = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}.get(head)
    stream: Any = _Rationed(decompress(file) if decompress else file)
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
        for info in archive:
            other = "link" if info.issym() or info.islnk() else "device or pipe"
            kind = "file" if info.isfile() else "folder" if info.isdir() else other
            stream.allowance = max(info.size, 0) + _HEADER_ALLOWANCE
            yield _Entry(info.name, kind, info.size, partial(archive.extractfile, info))
            stream.allowance = _HEADER_ALLOWANCE
    while stream.read(1 << 16):  # The checksum is at the very end.
        pass
