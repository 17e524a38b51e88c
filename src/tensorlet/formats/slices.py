"""Rectangular parts of a checkpointed tensor, as partitioned variables save them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.formats.varints import varint

Slice = tuple[tuple[int, int], ...]
"""A start and a length for each axis."""

WHOLE = (0, -1)
"""The start and length that stand for all of an axis."""

_SPEC = re.compile(r"((?:\d{1,18} )+)((?:-|\d{1,18},\d{1,18})(?::(?:-|\d{1,18},\d{1,18}))*)", re.ASCII)


def parse_spec(spec: str) -> tuple[tuple[int, ...], Slice]:
    """The full shape and the part that a string such as `4 5 0,2:-` describes."""
    if match := _SPEC.fullmatch(spec):
        shape = tuple(map(int, match[1].split()))
        axes = [axis.split(",") for axis in match[2].split(":")]
        part = tuple(WHOLE if axis == ["-"] else (int(axis[0]), int(axis[1])) for axis in axes)
        if fits(part, shape):
            return shape, part
    message = f"{spec!r} is not a shape followed by a slice within it, such as '4 5 0,2:-'"
    raise errors.InvalidArgumentError(None, None, message)


def from_proto(proto: Any) -> Slice:
    return tuple((axis.start, axis.length) if axis.HasField("length") else WHOLE for axis in proto.extent)


def to_proto(part: Slice, proto: Any) -> None:
    for start, length in part:
        proto.extent.add(**({} if (start, length) == WHOLE else {"start": start, "length": length}))


def bounds(part: Slice, shape: Sequence[int]) -> list[tuple[int, int]]:
    """Where the part starts and stops on each axis."""
    return [(0, extent) if axis == WHOLE else (axis[0], axis[0] + axis[1]) for axis, extent in zip(part, shape)]


def extents(part: Slice, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in bounds(part, shape))


def fits(part: Slice, shape: Sequence[int]) -> bool:
    return len(part) == len(shape) and all(0 <= a <= b <= n for (a, b), n in zip(bounds(part, shape), shape))


def assemble(
    shape: tuple[int, ...], wanted: Slice, stored: Sequence[Slice], read: Callable[[Slice], np.ndarray], dtype: np.dtype
) -> np.ndarray | None:
    """Gathers the `wanted` part from the `stored` ones that overlap it, or returns None if they do not tile it."""
    target, size = bounds(wanted, shape), extents(wanted, shape)
    pieces = []
    for part in dict.fromkeys(stored):
        source = bounds(part, shape)
        common = [(max(a, c), min(b, d)) for (a, b), (c, d) in zip(source, target)]
        if all(start < stop for start, stop in common):
            pieces.append((_within(common, target), read(part)[_within(common, source)]))
    if sum(piece.size for _, piece in pieces) != math.prod(size):
        return None
    if len(pieces) == 1:
        return pieces[0][1]
    result, covered = np.empty(size, dtype), np.zeros(size, bool)
    for place, piece in pieces:
        result[place], covered[place] = piece, True
    return result if covered.all() else None


def _within(inner: list[tuple[int, int]], outer: list[tuple[int, int]]) -> tuple[Any, ...]:
    return (*(slice(start - origin, stop - origin) for (start, stop), (origin, _) in zip(inner, outer)), ...)


def table_key(name: bytes, part: Slice) -> bytes:
    """The key under which a checkpoint's table holds one part of a tensor, in an encoding that preserves order."""
    escaped = re.sub(rb"[\x00\xff]", lambda match: match[0] + bytes([match[0][0] ^ 0xFF]), name)
    rank = b"\1" + varint(len(part)) if part else b"\0"  # a count of bytes, then the bytes; a rank needs one
    return b"\0" + escaped + b"\0\1" + rank + b"".join(_signed(number) for axis in part for number in axis)


def _signed(number: int) -> bytes:
    """Two's complement in `width` bytes, with the first `width` bits flipped."""
    width = (~number if number < 0 else number).bit_length() // 7 + 1
    return (number % (1 << 8 * width) ^ ((1 << width) - 1) << 7 * width).to_bytes(width, "big")
