"""The local files that stand for remote ones: what is still to be uploaded, and what had to be downloaded whole."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from tensorlet.base import errors, locks
from tensorlet.filesystem.handles import RandomAccessFile, WritableFile
from tensorlet.filesystem.local import native_path


class Spool(WritableFile):
    """Gathers a file on the local disk. Each flush uploads all of it."""

    def __init__(self, upload: Callable[[str], None]) -> None:
        self._upload, self._changed, self._owner = upload, True, os.getpid()
        with native_path(tempfile.gettempdir()):
            descriptor, self._name = tempfile.mkstemp(prefix="tensorlet-")
        self._file = os.fdopen(descriptor, "wb")

    def discard(self) -> None:
        self._changed = False
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            if os.getpid() == self._owner:
                os.remove(self._name)

    def append(self, data: bytes | memoryview) -> None:
        with native_path(self._name):
            self._file.write(data)
        self._changed = True

    def tell(self) -> int:
        return self._file.tell()

    def flush(self) -> None:
        if self._changed:
            with native_path(self._name):
                self._file.flush()
            self._upload(self._name)
            self._changed = False

    def close(self) -> None:
        self.deliver()
        self.discard()

    def deliver(self) -> None:
        """A flush after whose failure the spool is closed but stays, as it may be the only copy."""
        if sys.is_finalizing() and os.getpid() != self._owner:
            return  # The process that opened it sees to it.
        try:
            self.flush()
        except BaseException as error:
            self._changed, self._owner = False, 0
            with suppress(OSError):
                self._file.close()
            kept = f"What was written is kept in {self._name}"
            if not isinstance(error, errors.OpError):
                error.add_note(kept)
                raise
            raise errors.reworded(error, f"{error.message.removesuffix('.')}. {kept}") from None


class Download(RandomAccessFile):
    """Readers share it, so it lasts until the last of them is gone."""

    def __init__(self, fill: Callable[[IO[bytes]], None]) -> None:
        self._lock = locks.new()
        with native_path(tempfile.gettempdir()):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            fill(self._file)
            self._file.flush()
        self.size = self._file.tell()

    def read(self, offset: int, size: int, cached: bool = True) -> bytes:
        size = max(min(size, self.size - offset), 0)
        if hasattr(os, "pread") and size < 1 << 30:  # A forked child shares the file's position.
            return os.pread(self._file.fileno(), size, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def __del__(self) -> None:
        with suppress(AttributeError, OSError):
            self._file.close()
