"""The open files that a filesystem hands out, and Python streams over them."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import Any, Protocol

from tensorlet.base import errors

CHUNK_SIZE = 1 << 20


class Sliceable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> memoryview: ...


class RandomAccessFile:
    """A file that many threads may read at once."""

    def read(self, offset: int, size: int) -> bytes:
        """The bytes from `offset` on. There are fewer than `size` only where the file ends."""
        raise errors.UnimplementedError(None, None, f"{type(self).__name__} does not implement read")

    def read_exactly(self, offset: int, size: int) -> bytes:
        """Like `read`, but the end of the file is an OutOfRangeError."""
        data = self.read(offset, size)
        if len(data) < size:
            raise errors.OutOfRangeError(None, None, f"Read {len(data)} of {size} bytes at offset {offset}")
        return data

    def close(self) -> None:
        """Releases what the file holds."""


class WritableFile:
    """A file that grows at its end. What was appended may be invisible until `flush` or `close`."""

    def append(self, data: bytes) -> None:
        """Writes all of `data`, or raises an error: ResourceExhaustedError if only part of it fits."""
        raise errors.UnimplementedError(None, None, f"{type(self).__name__} does not implement append")

    def tell(self) -> int:
        raise errors.UnimplementedError(None, None, f"{type(self).__name__} does not implement tell")

    def flush(self) -> None:
        """Lets readers see what was appended."""

    def sync(self) -> None:
        """Makes what was appended outlive a crash."""
        self.flush()

    def close(self) -> None:
        self.flush()


class ReadingStream(io.RawIOBase):
    def __init__(self, file: RandomAccessFile, size: Callable[[], int]) -> None:
        self._file, self._size, self._position = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += self._size() if whence == os.SEEK_END else self._position if whence == os.SEEK_CUR else 0
        if offset < 0:
            raise OSError(f"Cannot seek to the negative position {offset}")
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(CHUNK_SIZE), b""))

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.close()


class WritingStream(io.BufferedIOBase):
    def __init__(self, file: WritableFile) -> None:
        self._file: WritableFile | None = file

    def _open_file(self) -> WritableFile:
        if self._file is None:
            raise ValueError("I/O operation on closed file")
        return self._file

    @property
    def closed(self) -> bool:
        return self._file is None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        data = bytes(data)
        self._open_file().append(data)
        return len(data)

    def tell(self) -> int:
        return self._open_file().tell()

    def flush(self) -> None:
        self._open_file().flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def __del__(self) -> None:
        self.close()  # The inherited method would hide a failure.


class UpdatingStream(io.BytesIO):
    """A file open for both reading and writing, which is edited in memory and stored whole by `flush` and `close`."""

    def __init__(self, content: bytes, store: Callable[[bytes], None], appending: bool) -> None:
        super().__init__(content)
        self._store, self._appending, self._changed = store, appending, False
        self.seek(len(content) if appending else 0)

    def write(self, data: Any) -> int:
        if self._appending:
            self.seek(0, os.SEEK_END)
        self._changed = True
        return super().write(data)

    def flush(self) -> None:
        if self._changed:
            self._store(self.getvalue())
            self._changed = False

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._changed = False
            super().close()

    def __del__(self) -> None:
        self.close()  # The inherited method would hide a failure.
