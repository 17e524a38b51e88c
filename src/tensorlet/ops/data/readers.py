"""Datasets of the records in files."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.formats.records import read_chunks, read_records
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.data.recipes import UNKNOWN, Element, Pull, Recipe, positive, stage


def of_files(context: Context, filenames: np.ndarray, read: Callable[[int, str], Iterator[Element]]) -> Recipe:
    """`read` takes a file's number and path. After an error that ends it, a pass goes on with the next file."""
    if filenames.ndim > 1:
        raise invalid("`filenames` must be a scalar or a vector.")
    paths = [context.files.check(name) for name in filenames.flat]

    def start() -> Pull:
        waiting = enumerate(paths)
        current: Iterator[Element] = iter(())

        def pull() -> Element | None:
            nonlocal current
            while (element := next(current, None)) is None:
                if (file := next(waiting, None)) is None:
                    return None
                current = read(*file)
            return element

        return pull

    return Recipe(start, UNKNOWN)


def _of_strings(context: Context, filenames: np.ndarray, read: Callable[[int, str], Iterator[bytes]]) -> Recipe:
    return of_files(context, filenames, lambda *file: zip(map(np.array, read(*file), repeat(object))))


def compression_of(value: Any) -> str:
    if (name := scalar_item(value, "compression_type").decode(errors="replace")) not in ("", "GZIP", "ZLIB", "SNAPPY"):
        raise invalid(f"The compression must be '', 'GZIP', 'ZLIB' or 'SNAPPY', not {name!r}")
    return name


def chunks_of(path: str, compression: str) -> Iterator[bytes]:
    try:
        yield from read_chunks(path, compression)
    except zlib.error as error:
        raise errors.DataLossError(None, None, f"{path} is not valid {compression} data: {error}") from None


@stage("TFRecordDataset", "TFRecordDatasetV2")
def from_records(
    context: Context, filenames: np.ndarray, compression_type: Any, buffer_size: Any, byte_offsets: Any = None
) -> Recipe:
    compression = compression_of(compression_type)
    offsets: Sequence[int] = [0] * filenames.size if byte_offsets is None else byte_offsets.ravel().tolist()
    if len(offsets) != filenames.size or min(offsets, default=0) < 0:
        raise invalid(f"`byte_offsets` must be one offset for each file, got {offsets}")
    return _of_strings(context, filenames, lambda number, path: read_records(path, compression, offsets[number]))


def lines_of(path: str, compression: str) -> Iterator[bytes]:
    begun: list[bytes] = []
    for chunk in chunks_of(path, compression):
        *whole, rest = chunk.replace(b"\r", b"").split(b"\n")
        if whole:
            whole[0], begun = b"".join([*begun, whole[0]]), []
        yield from whole
        begun.append(rest)
    if last := b"".join(begun):
        yield last


@stage("TextLineDataset")
def from_lines(context: Context, filenames: np.ndarray, compression_type: Any, buffer_size: Any) -> Recipe:
    compression = compression_of(compression_type)
    return _of_strings(context, filenames, lambda _, path: lines_of(path, compression))


@stage("FixedLengthRecordDataset", "FixedLengthRecordDatasetV2")
def from_fixed_records(
    context: Context,
    filenames: np.ndarray,
    header_bytes: np.ndarray,
    record_bytes: np.ndarray,
    footer_bytes: np.ndarray,
    buffer_size: Any,
    compression_type: Any = None,
) -> Recipe:
    compression = "" if compression_type is None else compression_of(compression_type)
    header, footer = scalar_item(header_bytes, "header_bytes"), scalar_item(footer_bytes, "footer_bytes")
    size = positive(record_bytes, "record_bytes")
    if min(header, footer) < 0:
        raise invalid(f"`header_bytes` and `footer_bytes` must not be negative, got {header} and {footer}")

    def records(_: int, path: str) -> Iterator[bytes]:
        if not compression and ((body := filesystem.for_path(path).size(path) - header - footer) < 0 or body % size):
            parts = f"Without its header ({header} bytes) and footer ({footer} bytes)"
            raise invalid(f"{parts}, {path} has {body} bytes, which is not a multiple of the record's {size}")
        buffer, position = bytearray(), header
        for chunk in chunks_of(path, compression):
            buffer += chunk
            while position + size + footer <= len(buffer):
                yield bytes(buffer[position : position + size])
                position += size
            spent = min(position, len(buffer))
            del buffer[:spent]
            position -= spent
        if position or len(buffer) != footer:
            raise errors.DataLossError(None, None, f"{path} ends within a record of {size} bytes")

    return _of_strings(context, filenames, records)
