"""Numbers as text and text as numbers."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from tensorlet.compiler.routines import SMALLEST_BATCH, Result
from tensorlet.compiler.routines.strings import read_decimals, write_fixed, write_integers
from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, Arrays, NotKnown, invalid, is_float
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op, traced
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.printing import element
from tensorlet.ops.rules import like_input, scalar
from tensorlet.ops.text.bytestrings import PLAIN_TYPES, is_halfway, items, parse_numbers, scratch, strings

MAX_WIDTH = 1_000_000
_LONGEST_INTEGER = 20
_EXACT_PLACES = 12
_TRUTH = strings([b"false", b"true"])


@host_op("StringToNumber", shape=like_input)
def string_to_number(context: Context, x: np.ndarray, *, out_type: dtypes.DType) -> np.ndarray:
    return parse_numbers(items(x), out_type.storage).reshape(x.shape)


@traced("StringToNumber")
def _(xp: Arrays, x: Array, *, out_type: dtypes.DType) -> Array:
    """For plain decimals. The host kernel takes any other form, and the few that a double would round twice."""
    dtype, each = out_type.storage, Result(x.shape, np.int64, False)
    digits, scales, _ = read_decimals(xp, x, dtype.kind == "f", each, each)
    if dtype.kind != "f":
        bounds = np.iinfo(dtype)
        xp.check((digits >= bounds.min) & (digits <= min(bounds.max, 2**63 - 1)), ValueError)
        return digits
    numbers = xp.cast(digits, np.float64) / xp.cast(scales, np.float64)
    if dtype == np.float32:
        xp.check(~is_halfway(xp.bitcast(numbers, np.int64)) | (scales == 1), ValueError)
    return numbers


@host_op("AsString", shape=like_input, limits={"T": PLAIN_TYPES})
def as_string(
    context: Context, x: np.ndarray, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> np.ndarray:
    kind = "f" if is_float(x.dtype) else x.dtype.kind
    if kind not in "fcO" and (scientific or shortest or precision >= 0):
        raise invalid(f"precision, scientific and shortest are not supported for datatype {x.dtype}")
    if scientific and shortest:
        raise invalid("Cannot select both scientific and shortest notation")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise invalid(f"fill must be empty or one of ' ', '+', '-', '0' and '#', got {fill!r}")
    if max(width, precision) > MAX_WIDTH:
        raise invalid(f"width and precision must be at most {MAX_WIDTH}, got {width} and {precision}")
    if kind == "b":
        return _TRUTH.take(x.ravel()).reshape(x.shape)
    if kind == "O" and width <= 0:
        return x
    flag = "" if kind == "u" and fill in " +" else fill
    start = f"%{flag}{width if width > 0 else ''}{f'.{precision}' if precision >= 0 else ''}"
    if kind == "O":
        return strings(map(f"{start}s".encode().__mod__, items(x)), x.shape)
    if kind == "i" and start == "%":
        numbers, texts = x.astype(np.int64, copy=False).ravel(), np.empty(x.size, object)
        if write_integers.run(x.size, numbers, scratch(), texts) is not None:
            return texts.reshape(x.shape)
    if kind == "f" and x.size >= SMALLEST_BATCH and not (scientific or shortest or width > 0 or fill):
        with suppress(NotKnown):
            return _fixed(NUMPY, x, precision)
    if kind not in "fc":
        return strings(_print_all(f"{start}d", x), x.shape)
    form = start + ("g" if shortest else "e" if scientific else "f")
    if kind == "f":
        return strings(_print_floats(form, x, flag, width), x.shape)
    parts = (_print_floats(form, part, flag, width) for part in (x.real, x.imag))
    return strings(map(b"(%s,%s)".__mod__, zip(*parts)), x.shape)


def _fixed(xp: Arrays, x: Array, precision: int) -> Array:
    """A float32 times a small power of ten is exact in float64, so this rounds just as C does."""
    places = 6 if precision < 0 else precision
    if x.dtype.itemsize > 4 or places > _EXACT_PLACES:
        raise NotKnown("only float32 with few decimals has a routine")
    scaled = xp.rint(abs(wide := xp.cast(x, np.float64)) * 10.0**places)
    xp.check(scaled < 2.0**63, lambda: NotKnown("a number is too large"))
    room = Result([_LONGEST_INTEGER + 2], np.uint8)
    return write_fixed(xp, xp.cast(scaled, np.int64), xp.signbit(wide), places, room, Result(x.shape, object))[1]


@traced("AsString")
def _(xp: Arrays, x: Array, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str) -> Array:
    if is_float(x.dtype) and not (scientific or shortest or width > 0 or fill):
        return _fixed(xp, x, precision)
    if x.dtype.kind != "i" or scientific or shortest or precision >= 0 or width > 0 or fill:
        raise NotKnown("only plain integers have a routine")
    return write_integers(xp, xp.cast(x, np.int64), Result([_LONGEST_INTEGER], np.uint8), Result(x.shape, object))[1]


def _print_all(form: str, x: np.ndarray) -> list[bytes]:
    return (f"{form}\n".encode() * x.size % tuple(x.ravel().tolist())).splitlines()


def _print_floats(form: str, x: np.ndarray, flag: str, width: int) -> list[bytes]:
    x = x.astype(np.float64).ravel()
    texts = _print_all(form, x)
    for index in np.flatnonzero(~np.isfinite(x)):  # C gives NaN a sign, and pads neither it nor infinity with zeros
        sign = "-" if np.signbit(x[index]) else flag if flag in " +" else ""
        text = f"{sign}{abs(x[index])}".encode()
        texts[index] = text.ljust(width) if flag == "-" else text.rjust(width)
    return texts


@host_op("StringFormat", shape=scalar, limits={"T": PLAIN_TYPES})
def string_format(
    context: Context, inputs: list[np.ndarray], *, template: str, placeholder: str, summarize: int
) -> np.ndarray:
    text = as_bytes(template)
    pieces = text.split(as_bytes(placeholder)) if placeholder else [bytes([code]) for code in text] or [b""]
    if len(pieces) != len(inputs) + 1:
        raise invalid(f"the template has {len(pieces) - 1} placeholder(s) for {len(inputs)} input(s)")
    shown = [summary(x, summarize) for x in inputs]
    return strings([b"".join(map(bytes.__add__, pieces, [*shown, b""]))], ())


def summary(x: np.ndarray, ends: int) -> bytes:
    """A tensor as `tf.print` shows it, with `ends` entries at each end of every axis, or all if that is negative."""
    ends = x.size if ends < 0 else min(ends, x.size)
    if x.dtype.kind == "c":
        text = b" ".join([b"?"] * ends) + b"..." * (ends < x.size)
        return b"[%s]" % text if x.ndim else text
    return _nested(x, ends, 1)


def _nested(x: np.ndarray, ends: int, depth: int) -> bytes:
    if not x.ndim:
        return (b'"%s"' if x.dtype.kind == "O" else b"%s") % element(x.item(), x.dtype)
    gap = b"\n" * (x.ndim - 1) + b" " * depth if x.ndim > 1 else b" "
    head = [_nested(x[i, ...], ends, depth + 1) for i in range(min(ends, len(x)))]
    tail = [_nested(x[i, ...], ends, depth + 1) for i in range(max(ends, len(x) - ends), len(x))]
    return b"[%s]" % gap.join([*(head or [b""]), *[b"..."] * (len(x) > 2 * ends), *tail])


not_differentiable("AsString", "StringToNumber")
