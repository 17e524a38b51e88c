"""Conversions between element types, by value and by bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import FLOAT32, HALVES, Array, Arrays, invalid, is_float
from tensorlet.core.dtypes import DType, finfo
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.calculus import converted
from tensorlet.ops.rules import UNKNOWN, like_input


def _unsigned(width: int) -> np.dtype:
    return np.dtype(f"u{width}")


def _truncated(xp: Arrays, x: Array, precision: int) -> Array:
    """Clears all but `precision` bits of the mantissa, so that a narrowing cast has nothing to round."""
    if x.dtype.kind == "c":
        return xp.make_complex(_truncated(xp, xp.real(x), precision), _truncated(xp, xp.imag(x), precision))
    spare = finfo(x.dtype).nmant - precision
    if spare <= 0:
        return x
    bits = xp.bitcast(x, f"i{x.dtype.itemsize}") & -(1 << spare)
    return xp.where(x != x, x, xp.bitcast(bits, x.dtype))


@op("Cast", shape=like_input)
def cast(xp: Arrays, x: Array, *, SrcT: DType, DstT: DType, Truncate: bool) -> Array:
    if SrcT is DstT:
        return x
    target = DstT.storage
    if "O" in (SrcT.storage.kind, target.kind):
        raise errors.UnimplementedError(None, None, f"Cast {SrcT.name} to {DstT.name} is not supported")
    if Truncate and (is_float(x.dtype) or SrcT.is_complex) and (DstT.is_floating or DstT.is_complex):
        x = _truncated(xp, x, finfo(target).nmant)
    if target in HALVES:  # TensorFlow rounds twice on the way
        x = xp.cast(x, FLOAT32)
    return xp.cast(x, target)


@gradient("Cast", sparse=True)
def _cast_gradient(op: Applied, g: Any) -> Gradients:
    if isinstance(g, IndexedSlices):
        return IndexedSlices(converted(g.values, op.inputs[0].dtype), g.indices, g.dense_shape)
    return converted(g, op.inputs[0].dtype)


def _bitcast_shape(c: ShapeContext) -> TensorShape:
    old, new = c.attrs["T"].size, c.attrs["type"].size
    if c.shapes[0].rank is None:
        return UNKNOWN
    return c.shapes[0] if old == new else c.shapes[0][:-1] if old < new else c.shapes[0].concatenate([old // new])


def _split(xp: Arrays, x: Array, width: int) -> Array:
    """Each element as a new last axis of unsigned pieces of `width` bytes, lowest first."""
    count = x.dtype.itemsize // width
    if x.dtype.kind == "c":
        halves = [_split(xp, part(x), width) for part in (xp.real, xp.imag)]
        return xp.concat(halves, -1)
    bits = xp.bitcast(x, _unsigned(x.dtype.itemsize))
    shifts = np.arange(count, dtype=bits.dtype) * (8 * width)
    return xp.cast(xp.shift_right(bits[..., None], shifts), _unsigned(width))


def _join(xp: Arrays, x: Array, dtype: np.dtype) -> Array:
    """The inverse of `_split`."""
    width, count = x.dtype.itemsize, dtype.itemsize // x.dtype.itemsize
    if dtype.kind == "c":
        real = np.finfo(dtype).dtype
        return xp.make_complex(_join(xp, x[..., : count // 2], real), _join(xp, x[..., count // 2 :], real))
    bits = xp.cast(xp.bitcast(x, _unsigned(width)), _unsigned(dtype.itemsize))
    shifts = np.arange(count, dtype=bits.dtype) * (8 * width)
    return xp.bitcast(xp.reduce("sum", xp.shift_left(bits, shifts), [-1]), dtype)


@op("Bitcast", shape=_bitcast_shape)
def bitcast(xp: Arrays, x: Array, *, type: DType) -> Array:
    old, new = x.dtype.itemsize, type.size
    if old == new:
        return xp.bitcast(x, type.storage)
    if old > new and not isinstance(x, np.ndarray):
        return xp.bitcast(_split(xp, x, new), type.storage)
    if old > new:
        return np.ascontiguousarray(x[..., None]).view(type.storage)
    if x.ndim == 0 or x.shape[-1] != new // old:
        raise invalid(f"Cannot bitcast {x.dtype} of shape {list(x.shape)} to {type.name}: it must end in {new // old}")
    return (
        np.ascontiguousarray(x).view(type.storage)[..., 0] if isinstance(x, np.ndarray) else _join(xp, x, type.storage)
    )
