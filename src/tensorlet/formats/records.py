"""TFRecord files: each record is a length, its checksum, the data and its checksum. A file is compressed whole."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from typing import IO, Any, Self

import google_crc32c

from tensorlet import filesystem
from tensorlet.base import cancellation, errors, locks
from tensorlet.filesystem.handles import CHUNK_SIZE, WritableFile
from tensorlet.filesystem.paths import scheme_of
from tensorlet.formats import snappy
from tensorlet.formats.checksums import masked_crc

MAX_INFLATED_RECORD_BYTES = 2**31 - 1
"""The size of a compressed file says little about how long its records can be, so they have this limit."""

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
FRAMING_BYTES = _HEADER.size + _FOOTER.size
_WINDOW_BITS = {"": 0, "ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16, "SNAPPY": 1}
"""Snappy has no such setting, so its number only tells it from the others."""


def _window_bits(compression: str) -> int:
    if compression not in _WINDOW_BITS:
        raise errors.InvalidArgumentError(
            None, None, f"The compression must be '', 'GZIP', 'ZLIB' or 'SNAPPY', not {compression!r}"
        )
    return _WINDOW_BITS[compression]


def _inflated(file: IO[bytes], window_bits: int, skip: int) -> Iterator[bytes]:
    for chunk in _snappy_chunks(file) if window_bits == _WINDOW_BITS["SNAPPY"] else _zlib_chunks(file, window_bits):
        cancellation.poll()
        if len(chunk) > skip:
            yield chunk[skip:]
        skip = max(skip - len(chunk), 0)


def _snappy_chunks(file: IO[bytes]) -> Iterator[bytes]:
    try:
        yield from snappy.read_blocks(file)
    except (ValueError, IndexError) as error:
        raise zlib.error(error) from None


def _zlib_chunks(file: IO[bytes], window_bits: int) -> Iterator[bytes]:
    """Streams may follow one another. The last may lack its end, as that of a writer that has only flushed does."""
    inflater, packed = zlib.decompressobj(window_bits), b""
    while True:
        packed = packed or file.read(1 << 16)
        chunk = inflater.decompress(packed, CHUNK_SIZE)
        if not packed and not chunk:
            return
        packed = inflater.unconsumed_tail
        if inflater.eof:
            inflater, packed = zlib.decompressobj(window_bits), inflater.unused_data
        yield chunk


def read_chunks(path: str, compression: str = "") -> Iterator[bytes]:
    """The content of any file, inflated, in pieces."""
    window_bits = _window_bits(compression)
    with filesystem.for_path(path).open(path) as file:
        yield from _inflated(file, window_bits, 0) if window_bits else iter(lambda: file.read(CHUNK_SIZE), b"")


def read_records(path: str, compression: str = "", offset: int = 0) -> Iterator[bytes]:
    """The records from `offset` on. Offsets count uncompressed bytes; a record takes FRAMING_BYTES more than its data.

    Damage is a DataLossError that gives the offset of the first record that could not be read.
    """
    window_bits, files = _window_bits(compression), filesystem.for_path(path)
    buffer, position = b"", 0  # `offset` is that of the buffer's start
    lengths: dict[bytes, int] = {}  # Headers repeat, and this saves checking them again.
    crc_of, read_footer = google_crc32c.value, _FOOTER.unpack_from

    def damage(what: str, reason: str) -> errors.OpError:
        return errors.DataLossError(None, None, f"{path}: {what} record at {offset + position} ({reason})")

    def checked_length(header: bytes) -> int:
        length, checksum = _HEADER.unpack(header)
        if masked_crc(header[:8]) != checksum:
            first = "is this a TFRecord file, and is the compression type right?"
            raise damage("corrupted", "the checksum of its length does not match" if offset + position else first)
        if len(lengths) < 10_000:
            lengths[header] = length
        return length

    with files.open(path) as file:
        if offset and not window_bits:
            file.seek(offset)
        chunks = _inflated(file, window_bits, offset) if window_bits else iter(lambda: file.read(CHUNK_SIZE), b"")
        while True:
            cancellation.poll()
            size, needed = len(buffer), _HEADER.size
            while (start := position + 12) <= size:
                header = buffer[position:start]
                end = start + (lengths.get(header) or checked_length(header))
                if end + 4 > size:
                    needed = end + 4 - position
                    break
                crc = crc_of(data := buffer[start:end])
                if ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF != read_footer(buffer, end)[0]:  # masked_crc
                    raise damage("corrupted", "the checksum of its data does not match")
                yield data
                position = end + 4
            pieces, have = [buffer[position:]], size - position
            offset, position = offset + position, 0
            if window_bits and needed - FRAMING_BYTES > MAX_INFLATED_RECORD_BYTES:
                raise damage("oversized", f"it claims {needed:,} bytes, and the limit is {MAX_INFLATED_RECORD_BYTES:,}")
            if not window_bits and needed > CHUNK_SIZE and 0 < files.size(path) < offset + needed:
                raise damage("truncated", f"it needs {needed:,} bytes, more than the file has left")
            try:
                while have < needed and (chunk := next(chunks, b"")):
                    pieces.append(chunk)
                    have += len(chunk)
            except zlib.error as error:
                raise damage("corrupted", f"it is not valid {compression} data: {error}") from None
            if not have:
                return
            if have < needed:
                raise damage("truncated", f"only {have:,} of {needed:,} bytes are there")
            buffer = b"".join(pieces)


class RecordIterator:
    """Like `read_records`, but after the end or an error it tries again, so it can follow a growing file."""

    def __init__(self, path: str, compression: str = "", offset: int = 0) -> None:
        self.offset = offset
        """Where the next record starts."""
        self._source = path, compression
        self._records: Iterator[bytes] | None = None
        with closing(filesystem.for_path(path).new_random_access_file(path)):
            _window_bits(compression)

    def __iter__(self) -> RecordIterator:
        return self

    def __next__(self) -> bytes:
        if self._records is None:
            self._records = read_records(*self._source, self.offset)
        try:
            record = next(self._records)
        except BaseException:
            self._records = None
            raise
        self.offset += len(record) + FRAMING_BYTES
        return record

    def close(self) -> None:
        self._records = None

    reopen = close


class RecordWriter:
    """`settings` are those of `zlib.compressobj`, and `flush_mode` is applied after each batch of records."""

    _file: WritableFile | None = None

    def __init__(self, path: str, compression: str = "", flush_mode: int = zlib.Z_NO_FLUSH, **settings: Any) -> None:
        window_bits, self._path, self._flush_mode = _window_bits(compression), path, flush_mode
        self._deflater: Any = snappy.LiteralBlocks() if compression == "SNAPPY" else None
        try:
            if compression in ("GZIP", "ZLIB"):
                self._deflater = zlib.compressobj(**{"wbits": window_bits, **settings})
        except (ValueError, zlib.error) as error:
            raise errors.InvalidArgumentError(None, None, f"Bad options for compression, {settings}: {error}") from None
        self._pending: list[bytes] = []
        self._pending_size = 0
        self._lock = locks.new()
        self._file = filesystem.for_path(path).new_writable_file(path)
        if scheme_of(path):  # When `__del__` runs at exit, it is too late for an upload.
            from tensorlet.filesystem.exiting import finish_at_exit

            finish_at_exit(self, RecordWriter.close)

    def _open_file(self) -> WritableFile:
        if self._file is None:
            raise errors.FailedPreconditionError(None, None, f"Writer is closed. Its file was {self._path}.")
        return self._file

    def write(self, record: bytes | str) -> None:
        if not isinstance(record, bytes):
            if not isinstance(record, str | bytearray | memoryview):
                raise TypeError(f"A record must be bytes or a string, not {type(record).__name__}")
            record = record.encode() if isinstance(record, str) else bytes(record)
        framed = _header(len(record)), record, _FOOTER.pack(masked_crc(record))
        with self._lock:
            self._open_file()
            self._pending += framed
            self._pending_size += len(record) + FRAMING_BYTES
            if self._pending_size >= 1 << 18:
                self._drain(self._flush_mode)

    def _drain(self, flush_mode: int) -> None:
        file, data = self._open_file(), b"".join(self._pending)
        self._pending, self._pending_size = [], 0
        file.append(self._deflater.compress(data) + self._deflater.flush(flush_mode) if self._deflater else data)

    def flush(self) -> None:
        with self._lock:
            self._drain(zlib.Z_SYNC_FLUSH)
            self._open_file().flush()

    def close(self) -> None:
        if self._file is None:
            return
        with self._lock, closing(self._file):
            try:
                self._drain(zlib.Z_FINISH)
            finally:
                self._file = None

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@lru_cache(4096)
def _header(length: int) -> bytes:
    return _HEADER.pack(length, masked_crc(length.to_bytes(8, "little")))
