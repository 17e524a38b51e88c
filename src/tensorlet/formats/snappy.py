"""Snappy, for saved datasets and the tables of checkpoints from before 2017. It is too rare to warrant a dependency."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

from tensorlet.formats.varints import read_varint, varint

_BLOCK, _MAX_PACKED = 1 << 16, 1 << 26


def read_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """The content of a file in which each block follows its length. Raises as `decompress` does."""
    while header := file.read(4):
        if (size := int.from_bytes(header, "big")) > _MAX_PACKED:
            raise ValueError(f"a block claims {size:,} bytes")
        yield decompress(file.read(size))


class LiteralBlocks:
    """Writes such a file as zlib's compressors write theirs, but leaves the data as large as it is."""

    def compress(self, data: bytes) -> bytes:
        parts = (data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK))
        blocks = (varint(len(part)) + b"\xf4" + (len(part) - 1).to_bytes(2, "little") + part for part in parts)
        return b"".join(len(block).to_bytes(4, "big") + block for block in blocks)

    def flush(self, mode: int) -> bytes:
        return b""


def decompress(data: bytes) -> bytes:
    """Raises ValueError or IndexError on malformed data. The output grows only as the input pays for it."""
    size, position = read_varint(data, 0)
    output = bytearray()
    while position < len(data) and len(output) <= size:
        kind, length = data[position] & 3, data[position] >> 2
        position += 1
        if kind == 0:  # literal bytes
            if length >= 60:
                width = length - 59
                length = int.from_bytes(data[position : position + width], "little")
                position += width
            output += data[position : position + length + 1]
            position += length + 1
            continue
        width = (1, 2, 4)[kind - 1]
        distance = int.from_bytes(data[position : position + width], "little")
        position += width
        if kind == 1:
            distance, length = distance | (length >> 3) << 8, (length & 7) + 3
        if not 0 < distance <= len(output):
            raise ValueError("a compressed block refers to data before its start")
        start, length = len(output) - distance, length + 1
        output += (output[start : start + length] * -(-length // distance))[:length]  # a copy may overlap itself
    if len(output) != size or position != len(data):
        raise ValueError("a compressed block has the wrong length")
    return bytes(output)
