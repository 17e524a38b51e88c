"""The file object of `tf.io.gfile`."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Iterator
from typing import IO, Any

from tensorlet.base import errors
from tensorlet.filesystem import schemes
from tensorlet.filesystem.handles import CHUNK_SIZE
from tensorlet.filesystem.local import from_os_error
from tensorlet.filesystem.paths import as_path


class GFile:
    """A file that is opened on first use. Text is UTF-8; as in TensorFlow, lines of text lose carriage returns."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError(None, None, "mode is not 'r' or 'w' or 'a' or 'r+' or 'w+' or 'a+'")
        self.name, self.mode, self.closed = as_path(name), mode, False
        self._stream: IO[bytes] | None = None

    def _open(self, action: str = "") -> IO[bytes]:
        if action and "+" not in self.mode and ("r" in self.mode) != (action == "reading"):
            raise errors.PermissionDeniedError(None, None, f"File isn't open for {action}")
        if self._stream is None:
            self._stream = schemes.for_path(self.name).open(self.name, self.mode.replace("b", "") + "b")
        return self._stream

    def _checked(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            raise from_os_error(self.name, error) from None

    def read(self, n: int | None = -1) -> Any:
        """Up to `n` bytes. Text goes on to the end of a character that they would cut."""
        stream = self._open("reading")
        if n is not None and n < -1:
            raise errors.InvalidArgumentError(None, None, f"Can't read a negative number of bytes: {n}")
        if n is not None and n > CHUNK_SIZE and (size := self.size()):
            n = min(n, size)
        data = self._checked(stream.read, n)
        if "b" in self.mode:
            return data
        decoder = codecs.getincrementaldecoder("utf-8")()
        text = decoder.decode(data)
        while decoder.getstate()[0]:
            text += decoder.decode(more := stream.read(1), final=not more)
        return text

    def readinto(self, buffer: Any) -> int:
        stream: Any = self._open("reading")
        return self._checked(stream.readinto, buffer)

    def readline(self) -> Any:
        line = self._checked(self._open("reading").readline)
        return line if "b" in self.mode else line.decode().replace("\r", "")

    def readlines(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__

    def write(self, file_content: str | bytes) -> int:
        data = file_content.encode(errors="surrogateescape") if isinstance(file_content, str) else file_content
        return self._checked(self._open("writing").write, data)

    def seek(self, offset: int | None = None, whence: int = io.SEEK_SET, position: int | None = None) -> int:
        if (offset is None) == (position is None):
            raise TypeError("seek() takes either offset or position")
        starts: dict[int, Callable[[], int]] = {io.SEEK_SET: lambda: 0, io.SEEK_CUR: self.tell, io.SEEK_END: self.size}
        if whence not in starts:
            raise errors.InvalidArgumentError(None, None, f"Invalid whence argument: {whence}. It must be 0, 1 or 2.")
        stream = self._open()
        if (target := starts[whence]() + (offset or position or 0)) < 0:
            raise errors.InvalidArgumentError(None, None, f"Seeking to a negative position: {target}")
        if not stream.seekable():
            raise errors.PermissionDeniedError(None, None, "File isn't open for reading")
        return self._checked(stream.seek, target)

    def tell(self) -> int:
        return self._open().tell()

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        raise io.UnsupportedOperation("A GFile has no file descriptor")

    def size(self) -> int:
        self.flush()
        return schemes.for_path(self.name).stat(self.name).length

    def flush(self) -> None:
        if self._stream is not None:
            self._checked(self._stream.flush)

    def close(self) -> None:
        if not self.closed and "r" not in self.mode:
            self._open()  # A file that nothing was written to is made all the same.
        stream, self._stream, self.closed = self._stream, None, True
        if stream is not None:
            self._checked(stream.close)

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
