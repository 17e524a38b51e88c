"""Ops that make a tensor from a few numbers: fills, ranges and one-hot codes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, Summable, invalid, normal_axis
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import counted, sizes_of
from tensorlet.ops.calculus import unbroadcast
from tensorlet.ops.checks import require_scalar
from tensorlet.ops.control.list_values import Optional, TensorList
from tensorlet.ops.rules import UNKNOWN, from_value, like_input


def _as_scalar(xp: Arrays, x: Array, name: str) -> Array:
    """Old graphs give a vector of one element where a scalar is meant."""
    if x.shape != (1,):
        require_scalar(x, name)
    return xp.reshape(x, ())


@op("Fill", shape=from_value(0))
def fill(xp: Arrays, dims: Array, value: Array) -> Array:
    return xp.broadcast(_as_scalar(xp, value, "value"), sizes_of(xp, dims[None] if dims.ndim == 0 else dims, "dims"))


@gradient("Fill")
def _fill_gradient(op: Applied, g: Tensor) -> Gradients:
    return None, unbroadcast(g, op.inputs[1])


@op("ZerosLike", shape=like_input)
def zeros_like(xp: Arrays, x: Array) -> Array:
    if isinstance(x, Optional):
        return x if x.values is None else Optional([zeros_like(xp, value) for value in x.values])
    if isinstance(x, Summable):
        return x.zeroed()
    if isinstance(x, TensorList):
        base = None if x.base is None else zeros_like(xp, x.base)
        blank = TensorList.make(xp, x.element_dtype, x.declared, x.length, base, x.limit)
        items = x.overlay().items()
        return blank.with_items({index: None if item is None else zeros_like(xp, item) for index, item in items})
    if not hasattr(x, "ndim"):
        raise invalid(f"a {type(x).__name__} has no zero")
    return xp.zeros(x.shape, x.dtype)


@op("OnesLike", shape=like_input)
def ones_like(xp: Arrays, x: Array) -> Array:
    return xp.full(x.shape, 1, x.dtype)


@op("Empty", shape=from_value(0), ignores=["init"])
def empty(xp: Arrays, shape: Array, *, dtype: DType) -> Array:
    return xp.zeros(sizes_of(xp, shape), dtype.storage)


def _range_size(start: Any, limit: Any, delta: Any) -> Any:
    """Takes integers, which may be symbols, or NumPy floats."""
    if delta == 0 or not (start <= limit if delta > 0 else start >= limit):
        raise invalid(f"cannot count from {start} to {limit} in steps of {delta}")
    if not isinstance(start, np.generic):
        distance, step = (limit - start, delta) if delta > 0 else (start - limit, -delta)
        return distance if step == 1 else (distance + step - 1) // step
    with np.errstate(all="ignore"):
        size = float(abs((limit - start) / delta))
    if not size < 2**63:
        raise invalid(f"counting from {start} to {limit} in steps of {delta} gives too many values")
    return math.ceil(size)


def _count_floats(xp: Any, start: Array, limit: Array, delta: Array) -> Any:
    """A program that cannot wait to learn the bounds measures it."""
    try:
        return _range_size(*(xp.known(x)[()] for x in (start, limit, delta)))
    except NotKnown:
        if not xp.is_whole:
            raise
    steps = (limit - start) / delta
    is_ordered = xp.where(delta > 0, start <= limit, start >= limit)
    xp.check(is_ordered & (xp.cast(steps, np.float64) < 2**31), lambda: invalid("cannot count between its bounds"))
    xp.check(delta != 0, lambda: invalid("cannot count in steps of 0"))
    return xp.one_int(xp.cast(xp.map("ceil", steps), INT64))


def _range_shape(c: ShapeContext) -> TensorShape:
    values = [value.reshape(()) for index in range(3) if (value := c.value(index)) is not None]
    if len(values) < 3:
        return TensorShape([None])
    return TensorShape([_range_size(*(int(value) if value.dtype.kind in "iu" else value[()] for value in values))])


@op("Range", shape=_range_shape)
def range_(xp: Arrays, start: Array, limit: Array, delta: Array) -> Array:
    bounds = [_as_scalar(xp, x, name) for x, name in ((start, "start"), (limit, "limit"), (delta, "delta"))]
    dtype = start.dtype
    if dtype.kind not in "iu":
        return bounds[0] + xp.cast(xp.iota(_count_floats(xp, *bounds)), dtype) * bounds[2]
    first, last, step = (xp.one_int(x) for x in bounds)
    values = xp.iota(_range_size(first, last, step), dtype)
    if step != 1:
        values = values * bounds[2]
    return values if first == 0 else values + bounds[0]


@op("LinSpace", shape=lambda c: counted(c, 2))
def lin_space(xp: Arrays, start: Array, stop: Array, num: Array) -> Array:
    for x, name in ((start, "start"), (stop, "stop"), (num, "num")):
        require_scalar(x, name)
    count = xp.one_int(num)
    if count < 1:
        raise invalid(f"num must be positive, got {count}")
    if count == 1:
        return start[None]
    step = (stop - start) / xp.scalar(count - 1, start.dtype)
    between = start + step * xp.cast(xp.iota(count - 1)[1:], start.dtype)
    return xp.concat([start[None], between, stop[None]], 0)


def _one_hot_shape(c: ShapeContext) -> TensorShape:
    shape, depth = c.shapes[0], c.value(1)
    if shape.rank is None:
        return UNKNOWN
    axis = normal_axis(c.attrs["axis"], shape.rank + 1)
    return TensorShape([*shape[:axis], None if depth is None else int(depth), *shape[axis:]])


@op("OneHot", shape=_one_hot_shape)
def one_hot(xp: Arrays, indices: Array, depth: Array, on_value: Array, off_value: Array, *, axis: int) -> Array:
    for x, name in ((depth, "depth"), (on_value, "on_value"), (off_value, "off_value")):
        require_scalar(x, name)
    if not -1 <= axis <= indices.ndim:
        raise invalid(f"axis must be -1 or between 0 and {indices.ndim}, got {axis}")
    axis, size = normal_axis(axis, indices.ndim + 1), xp.one_int(depth)
    indices = indices if indices.dtype.itemsize >= 4 else xp.cast(indices, INT64)
    classes = xp.reshape(xp.iota(size, indices.dtype), [size] + [1] * (indices.ndim - axis))
    spaced = xp.reshape(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    return xp.where(spaced == classes, on_value, off_value)


not_differentiable("LinSpace", "OneHot", "OnesLike", "Range", "ZerosLike")
