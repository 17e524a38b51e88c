"""Sorted string tables, the container of a checkpoint's index.

A table is data blocks, an index block that locates them, and a footer that locates the index block. A block is
prefix-compressed entries, restart offsets and their count, followed by a compression flag and a checksum.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping

from tensorlet import filesystem
from tensorlet.base.timeouts import interruptible
from tensorlet.formats import snappy
from tensorlet.formats.checksums import masked_crc
from tensorlet.formats.diagnosis import HEAD_SIZE, corrupt, refuse_foreign
from tensorlet.formats.varints import read_varint, varint

MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_SIZE = 48
_TRAILER_SIZE = 5
_BLOCK_SIZE = 1 << 18
_RESTART_INTERVAL = 16
_MAX_KEY_SIZE = 1 << 14


def read_table(path: str) -> dict[bytes, bytes]:
    data = memoryview(filesystem.for_path(path).read(path))
    if len(data) < _FOOTER_SIZE or data[-len(MAGIC) :] != MAGIC:
        refuse_foreign(path, bytes(data[:HEAD_SIZE]))
        raise corrupt(path, "it does not end as a checkpoint table does")
    try:
        footer = bytes(data[-_FOOTER_SIZE:])
        index_handle = footer[read_varint(footer, read_varint(footer, 0)[1])[1] :]  # after the unused meta index's
        table: dict[bytes, bytes] = {}
        end = 0
        for _, handle in _entries(_block(data, index_handle, 0)[0]):
            block, end = _block(data, handle, end)
            table.update(_entries(block))
    except (ValueError, IndexError) as error:
        raise corrupt(path, f"its table is damaged ({error})") from None
    return table


def _block(data: memoryview, handle: bytes, earliest: int) -> tuple[bytes, int]:
    """A block's content and where it ends. Blocks may not overlap, which bounds the work by the file's size."""
    start, position = read_varint(handle, 0)
    end = start + read_varint(handle, position)[0]
    if start < earliest or end + _TRAILER_SIZE > len(data):
        raise ValueError("a block is out of place")
    if masked_crc(data[start : end + 1]) != int.from_bytes(data[end + 1 : end + _TRAILER_SIZE], "little"):
        raise ValueError("block checksum mismatch")
    if data[end] > 1:
        raise ValueError("a block has an unknown compression")
    block = bytes(data[start:end])
    return snappy.decompress(block) if data[end] else block, end


@interruptible
def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    key, position = b"", 0
    while position < end:
        shared, position = read_varint(block, position)
        fresh, position = read_varint(block, position)
        size, position = read_varint(block, position)
        if shared > len(key) or shared + fresh > _MAX_KEY_SIZE:
            raise ValueError("a key has an impossible length")
        key = key[:shared] + block[position : position + fresh]
        position += fresh + size
        yield key, block[position - size : position]
    if position != end:
        raise ValueError("an entry overruns its block")


def write_table(path: str, table: Mapping[bytes, bytes]) -> None:
    output = bytearray()

    def add_block(entries: Iterable[tuple[bytes, bytes]]) -> bytes:
        block = _encode_block(entries)
        handle = varint(len(output)) + varint(len(block))
        output.extend(block + b"\0" + struct.pack("<I", masked_crc(block, b"\0")))
        return handle

    index = [(group[-1][0], add_block(group)) for group in _groups(sorted(table.items()))]
    handles = add_block([]) + add_block(index)
    output += handles.ljust(_FOOTER_SIZE - len(MAGIC), b"\0") + MAGIC
    filesystem.for_path(path).write(path, [bytes(output)])


def _groups(entries: list[tuple[bytes, bytes]]) -> Iterator[list[tuple[bytes, bytes]]]:
    start = size = 0
    for end, (key, value) in enumerate(entries, 1):
        size += len(key) + len(value)
        if size >= _BLOCK_SIZE or end == len(entries):
            yield entries[start:end]
            start, size = end, 0


def _encode_block(entries: Iterable[tuple[bytes, bytes]]) -> bytes:
    block, restarts, previous = bytearray(), [0], b""
    for index, (key, value) in enumerate(entries):
        if index and index % _RESTART_INTERVAL == 0:
            restarts.append(len(block))
            previous = b""
        shared = next((n for n, (a, b) in enumerate(zip(previous, key)) if a != b), min(len(previous), len(key)))
        block += varint(shared) + varint(len(key) - shared) + varint(len(value)) + key[shared:] + value
        previous = key
    return bytes(block) + struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
