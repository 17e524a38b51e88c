"""The machine's own files, by plain path or `file://` URI."""

from __future__ import annotations

import errno
import glob
import os
import stat
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np

from tensorlet.base import errors, locks
from tensorlet.filesystem.base import Chunks, FileSystem, Stat, temporary_beside, wrong_state
from tensorlet.filesystem.handles import CHUNK_SIZE, RandomAccessFile, Sliceable, WritableFile
from tensorlet.filesystem.mapped import Mapping
from tensorlet.filesystem.paths import fnmatch_pattern

_LARGE = 1 << 20
"""Smaller files are read whole, which is as quick and holds no descriptor."""

_ERRORS = {
    errors.NotFoundError: (errno.ENOENT, errno.ENODEV, errno.ENXIO),
    errors.AlreadyExistsError: (errno.EEXIST,),
    errors.PermissionDeniedError: (errno.EPERM, errno.EACCES, errno.EROFS),
    errors.FailedPreconditionError: (errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY, errno.ELOOP, errno.EBADF),
    errors.ResourceExhaustedError: (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EFBIG),
    errors.InvalidArgumentError: (errno.EINVAL, errno.ENAMETOOLONG),
}


def from_os_error(path: str, error: OSError) -> errors.OpError:
    kind = next((kind for kind, numbers in _ERRORS.items() if error.errno in numbers), errors.UnknownError)
    return kind(None, None, f"{path}; {error.strerror or error}")


@contextmanager
def native_path(path: str) -> Iterator[str]:
    """Yields the operating system's name for `path`, and turns its errors into TensorFlow's."""
    if "\0" in path:
        raise errors.InvalidArgumentError(None, None, f"The path {path!r} contains a zero byte")
    try:
        yield path.removeprefix("file://")
    except OSError as error:
        raise from_os_error(path, error) from None


def sync(name: str) -> None:
    """Has a file's content, or a folder's list of names, written to the disk. Not every system can for a folder."""
    with suppress(*([OSError] if os.path.isdir(name) else [])):
        descriptor = os.open(name, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def link_or_copy(source: str, target: str) -> None:
    """Makes the new name `target`. Not every mount has hard links."""
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        import shutil

        shutil.copy2(source, target, follow_symlinks=False)
        if not os.path.islink(target):
            sync(target)


@contextmanager
def _replacing(name: str) -> Iterator[str]:
    """Yields the name under which to make the file."""
    try:
        yield (temporary := temporary_beside(name))
        os.replace(temporary, name)
    finally:
        with suppress(OSError):
            os.remove(temporary)
    sync(os.path.dirname(name) or ".")


def _is_stream(name: str) -> bool:
    """A device or a pipe is written to, never replaced. Neither is the link to a descriptor, whatever that is."""
    is_special = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
    return is_special or name.startswith(("/dev/std", "/dev/fd/"))


class _File(RandomAccessFile, WritableFile):
    def __init__(self, path: str, stream: IO[bytes]) -> None:
        self._path, self._stream, self._lock = path, stream, locks.new()

    def read(self, offset: int, size: int) -> bytes:
        with self._lock, native_path(self._path):
            present = os.fstat(self._stream.fileno()).st_size - offset
            self._stream.seek(offset)
            return self._stream.read(min(size, max(present, CHUNK_SIZE)))  # Files in /proc claim to be empty.

    def append(self, data: bytes) -> None:
        with native_path(self._path):
            self._stream.write(data)

    def tell(self) -> int:
        return self._stream.tell()

    def flush(self) -> None:
        with native_path(self._path):
            self._stream.flush()

    def sync(self) -> None:
        with native_path(self._path):
            self._stream.flush()
            os.fsync(self._stream.fileno())

    def close(self) -> None:
        with native_path(self._path):
            self._stream.close()


class _Slices:
    """Reads each slice into memory of its own. The file may be deleted or renamed meanwhile."""

    def __init__(self, path: str, descriptor: int) -> None:
        self._path, self._descriptor, self._size = path, os.dup(descriptor), os.fstat(descriptor).st_size
        weakref.finalize(self, os.close, self._descriptor)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> memoryview:
        start, stop, _ = part.indices(self._size)
        data, done = np.empty(stop - start, np.uint8).data, 0  # NumPy asks for huge pages, which fill sooner
        with native_path(self._path):
            while count := os.preadv(self._descriptor, [data[done : done + (1 << 30)]], start + done):
                done += count
        return data[:done].toreadonly()


def _may_stay_open(file: IO[bytes]) -> bool:
    """Windows would not let such a file be replaced, as saving over a loaded model does."""
    return os.name != "nt" and os.fstat(file.fileno()).st_size >= _LARGE


class LocalFileSystem(FileSystem):
    def new_random_access_file(self, path: str) -> RandomAccessFile:
        return _File(path, self.open(path))

    def new_writable_file(self, path: str) -> WritableFile:
        return _File(path, self.open(path, "wb"))

    def new_appendable_file(self, path: str) -> WritableFile:
        return _File(path, self.open(path, "ab"))

    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        with native_path(path) as name:
            return open(name, mode)

    def read(self, path: str, limit: int = -1) -> bytes:
        with native_path(path) as name, open(name, "rb") as file:
            return file.read(limit)

    def map(self, path: str) -> memoryview:
        with native_path(path) as name, open(name, "rb") as file:
            if _may_stay_open(file):
                with suppress(OSError):  # some mounts cannot be mapped
                    return memoryview(Mapping(file.fileno()))
            return memoryview(file.read())

    def in_slices(self, path: str) -> Sliceable:
        with native_path(path) as name, open(name, "rb") as file:
            return _Slices(path, file.fileno()) if _may_stay_open(file) else memoryview(file.read())

    def write(self, path: str, chunks: Chunks) -> None:
        with native_path(path) as name:
            if _is_stream(name):
                with open(name, "wb") as file:
                    return file.writelines(chunks)
            with _replacing(name) as temporary, open(temporary, "xb") as file:
                with suppress(OSError):
                    os.chmod(temporary, stat.S_IMODE(os.stat(name).st_mode))
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())

    def duplicate(self, source: str, target: str) -> None:
        with native_path(source) as old, native_path(target) as new:
            with suppress(OSError):  # With no temporary name, a kill leaves none behind.
                os.link(old := os.path.realpath(old), new)
                return sync(os.path.dirname(new) or ".")
            with _replacing(new) as temporary:
                link_or_copy(old, temporary)

    def stat(self, path: str) -> Stat:
        with native_path(path) as name:
            found = os.stat(name)
        return Stat(found.st_size, found.st_mtime_ns, stat.S_ISDIR(found.st_mode))

    def listdir(self, path: str) -> list[str]:
        with native_path(path) as name:
            return sorted(os.listdir(name or "."))

    def glob(self, pattern: str) -> list[str]:
        with native_path(pattern) as name:
            scheme = pattern.removesuffix(name)
            name = fnmatch_pattern(name) if os.sep == "/" else name
            return sorted(scheme + match for match in glob.glob(name, include_hidden=True))

    def makedirs(self, path: str) -> None:
        with native_path(path) as name:
            try:
                os.makedirs(name or ".", exist_ok=True)
            except FileExistsError:
                raise wrong_state(path, "Not a directory") from None

    def mkdir(self, path: str) -> None:
        with native_path(path) as name:
            os.mkdir(name)

    def copy(self, source: str, target: str) -> None:
        import shutil  # with three compression libraries, which loading a model does without

        self.open(source).close()
        with native_path(source) as old, native_path(target) as new, suppress(shutil.SameFileError):
            is_new = not os.path.exists(new)
            shutil.copyfile(old, new)
            if is_new:
                shutil.copymode(old, new)

    def rename(self, source: str, target: str) -> None:
        with native_path(target) as new, native_path(source) as old:
            try:
                os.replace(old, new)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                import shutil

                self._check_rename(source, target, os.path.isdir(old))
                if os.path.isdir(new):
                    os.rmdir(new)
                shutil.move(old, new)

    def remove(self, path: str) -> None:
        with native_path(path) as name:
            os.remove(name)

    def rmdir(self, path: str) -> None:
        with native_path(path) as name:
            os.rmdir(name)

    def is_link(self, path: str) -> bool:
        with native_path(path) as name:
            return os.path.islink(name.rstrip("/"))

    def _edition(self, path: str) -> object:
        """Times are too coarse to tell two quick saves apart."""
        with native_path(path) as name:
            found = os.stat(name)
        return found.st_size, found.st_mtime_ns, found.st_ino


LOCAL = LocalFileSystem()
