"""Conversions between floats and quantised integers, which travel with the float range that they span.

One level's difference is a wrong number, so each step is rounded in the type that TensorFlow rounds it in.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import ShapeContext, ShapeRule, op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.math.elementwise import round_half_away
from tensorlet.ops.rules import SCALAR, like_input, scalar

FLOAT64 = np.dtype(np.float64)
BYTES = dtypes.quint8, dtypes.qint8
_NARROWING: dict[str, Any] = {"Tinput": (dtypes.qint32,), "out_type": (dtypes.quint8,)}


def with_range(rule: ShapeRule) -> ShapeRule:
    """The rule of an op that gives a quantised tensor and its range."""

    def shapes(c: ShapeContext) -> list[TensorShape]:
        shape = rule(c)
        assert isinstance(shape, TensorShape)
        return [shape, SCALAR, SCALAR]

    return shapes


def scalars(xp: Arrays, *bounds: Array) -> list[Array]:
    if any(bound.size != 1 for bound in bounds):
        raise invalid(f"the bounds of a range must be scalars, got shapes {[list(bound.shape) for bound in bounds]}")
    return [xp.reshape(bound, ()) for bound in bounds]


def channel_ranges(xp: Arrays, x: Array, low: Array, high: Array, axis: int) -> list[Array]:
    """One range for an axis of -1, or else one for each index of that axis, shaped to broadcast over `x`."""
    if axis == -1:
        return scalars(xp, low, high)
    if not 0 <= axis < x.ndim or not low.shape == high.shape == (x.shape[axis],):
        shapes = f"{list(low.shape)} and {list(high.shape)}"
        raise invalid(f"expected a range for each index of axis {axis} of shape {list(x.shape)}, got shapes {shapes}")
    return [bound[(..., *[None] * (x.ndim - 1 - axis))] for bound in (low, high)]


def symmetric_scales(xp: Arrays, low: Array, high: Array, first: float, last: float) -> list[Array]:
    """The factors that take `low` to the level `first` and `high` to `last`, or a huge one where signs differ."""
    huge = float(np.finfo(low.dtype).max)
    return [xp.where(level * bound > 0, level / bound, huge) for level, bound in ((first, low), (last, high))]


def _levels(dtype: np.dtype) -> tuple[float, float]:
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)


def saturated(xp: Arrays, levels: Array, dtype: np.dtype) -> Array:
    first, last = _levels(dtype)
    return xp.cast(xp.clip(levels, first, min(last, 2.0**31 - 128)), dtype)  # the last float32 that fits in int32


def encode(xp: Arrays, x: Array, low: Array, high: Array, dtype: np.dtype) -> Array:
    """Quantises a whole tensor in MIN_FIRST mode, in float32."""
    first, last = _levels(dtype)
    scale = xp.where(low == high, 0, xp.cast((last - first) / xp.cast(high - low, FLOAT64), FLOAT32))
    return saturated(xp, round_half_away(xp, x * scale) - (round_half_away(xp, low * scale) - first), dtype)


def decode(xp: Arrays, x: Array, low: Array, high: Array) -> Array:
    """The inverse of `encode`."""
    first, last = _levels(x.dtype)
    step = xp.cast(xp.cast(high - low, FLOAT64) / (last - first), FLOAT32)
    start = xp.where(low == high, low, round_half_away(xp, low / step) * step)
    return (start - first * step) + xp.cast(x, FLOAT32) * step


def _span(xp: Arrays, low: Array, high: Array, dtype: np.dtype) -> tuple[Array, float]:
    """A range's width, stretched by one level, and the number of levels."""
    count = 2.0 ** (8 * dtype.itemsize)
    return xp.cast(high - low, FLOAT64) * (count / (count - 1)), count


def level_of(xp: Arrays, value: Array, low: Array, high: Array, dtype: np.dtype) -> Array:
    """The level of one float, worked out in float64, as an int64 that may lie outside the type."""
    width, count = _span(xp, low, high, dtype)
    here, start = (round_half_away(xp, xp.scalar(x, FLOAT64) * (count / width)) for x in (value, low))
    return xp.cast(xp.where(low == high, 0, here - start) + _levels(dtype)[0], INT64)


def clamped_level_of(xp: Arrays, value: Array, low: Array, high: Array, dtype: np.dtype) -> Array:
    return xp.cast(xp.clip(level_of(xp, value, low, high, dtype), *map(int, _levels(dtype))), dtype)


def value_of(xp: Arrays, level: Array, low: Array, high: Array) -> Array:
    """The float that one level stands for, worked out in float64."""
    width, count = _span(xp, low, high, level.dtype)
    step = xp.cast(width / count, FLOAT32)
    start = xp.cast(round_half_away(xp, low / step) * step, FLOAT64)
    value = start + (xp.cast(level, FLOAT64) - _levels(level.dtype)[0]) * (width / count)
    return xp.where(low == high, low, xp.cast(value, FLOAT32))


def usable_range(xp: Arrays, low: Array, high: Array, minimum: float) -> list[Array]:
    """The range, widened to hold zero and to span at least `minimum` of its size."""
    xp.check(~(high < low), lambda: invalid("input_max_range must be larger than input_min_range."))
    least = xp.maximum(xp.maximum(abs(low), abs(high)), 1) * minimum
    low = xp.minimum(low, 0)
    return [low, xp.maximum(xp.maximum(high, low + least), 0)]


def symmetric_range(xp: Arrays, low: Array, high: Array, dtype: np.dtype) -> list[Array]:
    """The range that reaches as far as either bound: both ways for a signed type, and else up from zero."""
    reach = xp.maximum(abs(low), abs(high))
    return [-reach if dtype.kind == "i" else xp.scalar(0, FLOAT32), reach]


def _quantize_shapes(c: ShapeContext) -> list[TensorShape]:
    bounds = SCALAR if c.attrs["axis"] == -1 else c.shapes[1]
    return [c.shapes[0], bounds, bounds]


@op("QuantizeV2", shape=_quantize_shapes)
def quantize(
    xp: Arrays,
    x: Array,
    given_low: Array,
    given_high: Array,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Array]:
    if round_mode == "HALF_TO_EVEN" and mode != "SCALED":
        raise invalid(f"Round mode HALF_TO_EVEN needs the mode SCALED, got {mode}")
    if mode == "MIN_FIRST" and axis != -1:
        raise errors.UnimplementedError(None, None, "MIN_FIRST mode is not implemented for an axis other than -1")
    low, high = channel_ranges(xp, x, given_low, given_high, axis)
    low, high = usable_range(xp, low, high, ensure_minimum_range)
    first, last = _levels(T.storage)
    if mode == "MIN_FIRST":
        levels = encode(xp, x, low, high, T.storage)
    elif mode == "SCALED":
        first += narrow_range
        scale = xp.minimum(*symmetric_scales(xp, low, high, first, last))
        low, high = first / scale, last / scale
        scaled = xp.maximum(xp.minimum(x, high), low) * scale
        levels = xp.rint(scaled) if round_mode == "HALF_TO_EVEN" else round_half_away(xp, scaled)
    else:
        scale = xp.cast((last - first) / xp.cast(high - low, FLOAT64), FLOAT32)
        scaled = (xp.maximum(xp.minimum(x, high), low) - low) * scale
        levels = round_half_away(xp, scaled + first) if first else scaled + 0.5
    return [levels, *(xp.reshape(bound, () if axis == -1 else given_low.shape) for bound in (low, high))]


@op("Dequantize", shape=like_input)
def dequantize(xp: Arrays, x: Array, low: Array, high: Array, *, mode: str, narrow_range: bool, axis: int) -> Array:
    low, high = channel_ranges(xp, x, low, high, axis)
    first, last = _levels(x.dtype)
    if mode == "MIN_FIRST":
        return decode(xp, x, low, high)
    if mode == "SCALED":
        return xp.cast(x, FLOAT32) * (xp.maximum(low / (first + narrow_range), high / last) if first else high / last)
    return (xp.cast(x, FLOAT32) - first) * ((high - low) / (last - first)) + low


@op("RequantizationRange", shape=scalar)
def used_range(xp: Arrays, x: Array, low: Array, high: Array) -> list[Array]:
    """The range of the values that occur, widened down to zero."""
    low, high = scalars(xp, low, high)
    least, most = (value_of(xp, xp.reduce(kind, x), low, high) for kind in ("min", "max"))
    return [xp.minimum(least, 0), most]


def _narrowed(xp: Arrays, x: Array, low: Array, high: Array, new_low: Array, new_high: Array) -> list[Array]:
    """Takes 32-bit levels to 8 bits in another range, in fixed point with 16 bits of fraction."""
    one = 1 << 16
    width, new_width = xp.cast(high - low, FLOAT64), xp.cast(new_high - new_low, FLOAT64)
    factor, middle, start = (
        xp.cast(xp.where(new_width == 0, 0, value), INT64)
        for value in (
            255.0 * one * width / new_width,
            (low + high) / 2 * xp.cast(255 / new_width, FLOAT32) * one,
            round_half_away(xp, one * (xp.cast(new_low, FLOAT64) * 255) / new_width),
        )
    )
    fixed = xp.shift_right(xp.cast(x, INT64) * factor, 32) + (middle - start + one // 2)
    return [xp.clip(xp.shift_right(fixed, 16), 0, 255), new_low, new_high]


@op("Requantize", shape=with_range(like_input), limits=_NARROWING | {"out_type": BYTES})
def requantize(xp: Arrays, x: Array, *bounds: Array, out_type: DType) -> list[Array]:
    low, high, new_low, new_high = scalars(xp, *bounds)
    sound = (new_low <= 0) & (new_high >= new_low)
    xp.check(sound, lambda: invalid(f"the requested range must rise from at most 0, got [{new_low}, {new_high}]"))
    if out_type == dtypes.qint8:
        return [encode(xp, decode(xp, x, low, high), new_low, new_high, out_type.storage), new_low, new_high]
    return _narrowed(xp, x, low, high, new_low, new_high)


@op("QuantizeDownAndShrinkRange", shape=with_range(like_input), limits=_NARROWING)
def shrink(xp: Arrays, x: Array, low: Array, high: Array) -> list[Array]:
    return _narrowed(xp, x, *scalars(xp, low, high), *used_range(xp, x, low, high))
