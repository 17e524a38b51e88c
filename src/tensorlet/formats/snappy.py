"""Snappy decompression, for the tables of checkpoints written before 2017. It is too rare to warrant a dependency."""

from __future__ import annotations

from tensorlet.formats.varints import read_varint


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
