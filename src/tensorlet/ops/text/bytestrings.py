"""Whole-batch operations on string tensors, which are object arrays of `bytes`. The loops run in C."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines import strings as native
from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, Arrays, invalid

PLAIN_TYPES = tuple(dtype for dtype in dtypes.ALL if dtype.is_numpy_compatible)
"""Numbers and strings, which can be printed, stored and serialized, but not resources and variants."""

_HEX_FLOAT = re.compile(rb"\s*[-+]?0x([0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(p[-+]?\d+)?\s*", re.IGNORECASE)
_NAN_WITH_PAYLOAD = re.compile(rb"\s*[-+]?nan\(\w*\)\s*", re.IGNORECASE)


def items(x: np.ndarray) -> list[bytes]:
    return x.ravel().tolist()


def strings(values: Iterable[bytes], shape: Sequence[int] | None = None) -> np.ndarray:
    """A string tensor; a vector unless `shape` is given."""
    if shape is not None:
        return np.fromiter(values, object, math.prod(shape)).reshape(shape)
    return np.fromiter(values, object, len(values) if isinstance(values, list) else -1)


def sizes(values: Sequence) -> np.ndarray:
    try:
        return np.frombuffer(bytes(map(len, values)), np.uint8).astype(np.int64)  # quicker, if all are under 256
    except ValueError:
        return np.fromiter(map(len, values), np.int64, len(values))


def byte_lengths(x: np.ndarray) -> np.ndarray:
    """`sizes` for a string tensor."""
    lengths = np.empty(x.size, np.int64)
    return sizes(items(x)) if native.sizes.run(x.size, x.ravel(), lengths) is None else lengths


def cut(data: bytes, starts: np.ndarray, lengths: np.ndarray) -> list[bytes]:
    """The given pieces of `data`."""
    pieces = np.empty(len(starts), object)
    if native.cut.run(len(starts), data, starts, lengths, pieces) is not None:
        return pieces.tolist()
    return [data[start:stop] for start, stop in zip(starts.tolist(), (starts + lengths).tolist())]


def join(texts: np.ndarray, firsts: np.ndarray, count: int, step: int, glue: bytes) -> np.ndarray:
    """For each place in `firsts`: `count` of the texts, `step` apart, joined."""
    limits.check_bytes(int(byte_lengths(texts).sum()) + len(firsts) * count * len(glue), "the joined strings")
    joined = np.empty(len(firsts), object)
    if native.join.run(len(firsts), texts, firsts, count, step, glue, scratch(), joined) is not None:
        return joined
    return strings(map(glue.join, texts.take(firsts[:, None] + np.arange(count) * step).tolist()), firsts.shape)


def scratch() -> np.ndarray:
    return np.empty(native.SCRATCH.shape, native.SCRATCH.dtype)


def scratch_for(xp: Arrays, x: Array, growth: int = 1) -> Result:
    """Room for a routine to build a string `growth` times as long as the longest of `x`, and a word more."""
    lengths, _ = native.sizes(xp, x, Result([x.size], np.int64, False))
    return Result([growth * xp.one_int(xp.maximum(xp.reduce("max", lengths), 0)) + 16], np.uint8, False)


def parse_numbers(texts: list[bytes], dtype: np.dtype) -> np.ndarray:
    """Reads numbers as TensorFlow does: surrounding white space is allowed, and integers must fit."""
    try:
        return _parse(texts, dtype)
    except (ValueError, OverflowError):
        pass
    numbers = np.empty(len(texts), dtype)
    for index, text in enumerate(texts):
        try:
            numbers[index] = _parse([_as_decimal(text) if dtype.kind == "f" else text], dtype)[0]
        except (ValueError, OverflowError):
            raise invalid(f"could not convert string {text[:100]!r} (number {index}) to {dtype}") from None
    return numbers


def _read_decimals(texts: list[bytes], kind: str) -> np.ndarray | None:
    """As int64 or float64, if all the texts are short, plain decimals."""
    if not native.read_decimals.ready(len(texts)):
        return None
    digits, scales = np.empty((2, len(texts)), np.int64)
    if native.read_decimals.run(len(texts), strings(texts), kind == "f", digits, scales) is None:
        return None
    return digits / scales if kind == "f" else digits  # both are exact as doubles, so the quotient is rounded once


def _parse(texts: list[bytes], dtype: np.dtype) -> np.ndarray:
    numbers = _read_decimals(texts, dtype.kind)
    if numbers is None:
        joined = b"".join(texts)
        if b"_" in joined or (dtype.kind == "u" and b"-" in joined):
            raise ValueError
        if dtype.kind != "f":
            return np.fromiter(map(int, texts), dtype, len(texts))
        numbers = np.fromiter(map(float, texts), np.float64, len(texts))
    if dtype.kind == "f":
        return numbers if dtype == np.float64 else _as_singles(numbers, texts)
    if np.count_nonzero((narrow := numbers.astype(dtype)) != numbers):
        raise OverflowError
    return narrow


def is_halfway(bits: Array) -> Array:
    """Whether the doubles with these bits lie halfway between two singles."""
    return bits & 0x1FFFFFFF == 0x10000000


def _as_singles(doubles: np.ndarray, texts: list[bytes]) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        singles = doubles.astype(np.float32)
    # A double halfway between two singles may have been rounded there already, so the text has to break the tie.
    for index in np.flatnonzero(is_halfway(doubles.view(np.int64))):
        exact, halfway = Decimal(texts[index].decode()), Decimal(doubles[index])
        if exact != halfway:
            singles[index] = np.nextafter(doubles[index], np.inf if exact > halfway else -np.inf)
    return singles


def _as_decimal(text: bytes) -> bytes:
    """Rewrites the forms that C reads and Python's `float` does not."""
    if _HEX_FLOAT.fullmatch(text):
        try:
            return str(Decimal(float.fromhex(text.decode()))).encode()
        except OverflowError:
            return b"-inf" if text.lstrip().startswith(b"-") else b"inf"
    return b"nan" if _NAN_WITH_PAYLOAD.fullmatch(text) else text
