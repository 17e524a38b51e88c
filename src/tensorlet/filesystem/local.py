"""The machine's own files, by plain path or `file://` URI."""

from __future__ import annotations

import errno
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from tensorlet.core import errors
from tensorlet.filesystem.base import FileSystem, Stat
from tensorlet.filesystem.mapped import Mapping

SMALLEST_MAPPED_FILE = 1 << 20
"""Smaller files are read: that is as quick, holds no descriptor, and is safe from later changes to the file."""

_ERRORS = {
    errors.NotFoundError: (errno.ENOENT, errno.ENODEV, errno.ENXIO),
    errors.AlreadyExistsError: (errno.EEXIST,),
    errors.PermissionDeniedError: (errno.EPERM, errno.EACCES, errno.EROFS),
    errors.FailedPreconditionError: (errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY, errno.ELOOP, errno.EBADF),
    errors.ResourceExhaustedError: (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EFBIG),
    errors.InvalidArgumentError: (errno.EINVAL, errno.ENAMETOOLONG),
}


@contextmanager
def native_path(path: str) -> Iterator[str]:
    """Yields the operating system's name for `path`, and turns its errors into TensorFlow's."""
    if "\0" in path:
        raise errors.InvalidArgumentError(None, None, f"The path {path!r} contains a zero byte")
    try:
        yield path.removeprefix("file://")
    except OSError as error:
        kind = next((kind for kind, numbers in _ERRORS.items() if error.errno in numbers), errors.UnknownError)
        raise kind(None, None, f"{path}; {error.strerror or error}") from None


class LocalFileSystem(FileSystem):
    def open(self, path: str, mode: str = "rb") -> IO[bytes]:
        with native_path(path) as name:
            return open(name, mode)

    def read(self, path: str, limit: int = -1) -> bytes:
        with native_path(path) as name, open(name, "rb") as file:
            return file.read(limit)

    def map(self, path: str) -> memoryview:
        with native_path(path) as name, open(name, "rb") as file:
            if os.fstat(file.fileno()).st_size >= SMALLEST_MAPPED_FILE:
                with suppress(OSError):  # some mounts cannot be mapped
                    return memoryview(Mapping(file.fileno()))
            return memoryview(file.read())

    def write(self, path: str, chunks: Iterable[bytes | memoryview]) -> None:
        with native_path(path) as name:
            temporary = os.path.join(os.path.dirname(name), f".tmp-{os.urandom(8).hex()}")
            try:
                with open(temporary, "xb") as file:
                    with suppress(OSError):
                        os.chmod(temporary, stat.S_IMODE(os.stat(name).st_mode))
                    file.writelines(chunks)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(temporary, name)
            except BaseException:
                with suppress(OSError):
                    os.remove(temporary)
                raise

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
            if os.sep == "/":  # TensorFlow follows C's fnmatch, which has backslash escapes and [^...]
                name = re.sub(r"\\(.)|\[\^", lambda match: glob.escape(match[1]) if match[1] else "[!", name)
            return sorted(scheme + match for match in glob.glob(name, include_hidden=True))

    def makedirs(self, path: str) -> None:
        with native_path(path) as name:
            os.makedirs(name or ".", exist_ok=True)

    def rename(self, source: str, target: str) -> None:
        with native_path(target) as new, native_path(source) as old:
            os.replace(old, new)

    def remove(self, path: str) -> None:
        with native_path(path) as name:
            os.remove(name)

    def rmdir(self, path: str) -> None:
        with native_path(path) as name:
            os.rmdir(name)
