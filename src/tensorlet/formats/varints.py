"""Base-128 integers, as protobuf and checkpoint indexes write them."""

from __future__ import annotations


def read_varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The number at `position` and the position after it. Raises IndexError if it is cut short or too long."""
    byte = data[position]
    if byte < 0x80:
        return byte, position + 1
    value = 0
    for index in range(10):
        byte = data[position + index]
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise IndexError("a varint is longer than 10 bytes")


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
