"""Reductions over axes, the place of an extreme, and running totals."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tensorlet.core.arrays import BOOL, INT64, Array, Arrays, identity_of, invalid, is_float, normal_axis
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.ops.elementwise import conjugate, truncated_quotient
from tensorlet.ops.rules import UNKNOWN, like_input

_KINDS = {"Sum": "sum", "Prod": "prod", "Min": "min", "Max": "max", "All": "min", "Any": "max"}


def _distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    result = [normal_axis(axis, rank) for axis in axes]
    if len(set(result)) != len(result):
        raise invalid(f"Invalid reduction arguments: the axes {list(axes)} name a dimension twice")
    return result


def _reduced_shape(c: ShapeContext) -> TensorShape:
    shape, given, keep = c.shapes[0], c.value(1), c.attrs.get("keep_dims", False)
    if shape.rank is None:
        return UNKNOWN
    if given is None:
        if keep:
            return TensorShape([1 if extent == 1 else None for extent in shape])
        count = c.shapes[1].num_elements()
        return UNKNOWN if count is None or count > shape.rank else unknown_shape(shape.rank - count)
    axes = {normal_axis(axis, shape.rank) for axis in given.reshape(-1).tolist()}
    return TensorShape([1 if axis in axes else n for axis, n in enumerate(shape) if keep or axis not in axes])


@op(*_KINDS, shape=_reduced_shape)
def reduction(xp: Arrays, x: Array, axes: Array, *, keep_dims: bool, op_name: str) -> Array:
    chosen = _distinct_axes(xp.ints(axes), x.ndim)
    return xp.reduce(_KINDS[op_name], x, chosen, keep_dims) if chosen else x


@op("Mean", shape=_reduced_shape)
def mean(xp: Arrays, x: Array, axes: Array, *, keep_dims: bool) -> Array:
    chosen = _distinct_axes(xp.ints(axes), x.ndim)
    if not chosen:
        return x
    count = math.prod(x.shape[axis] for axis in chosen)
    if x.dtype.kind in "iu":
        total = xp.reduce("sum", xp.cast(x, f"{x.dtype.kind}8"), chosen, keep_dims)
        return truncated_quotient(xp, total, xp.scalar(count, total.dtype))
    total = xp.reduce("sum", xp.widen(x), chosen, keep_dims)
    return total / xp.scalar(max(count, 1) if x.dtype.kind == "c" else count, total.dtype)


@op("EuclideanNorm", shape=_reduced_shape)
def euclidean_norm(xp: Arrays, x: Array, axes: Array, *, keep_dims: bool) -> Array:
    x = xp.widen(x)
    total = xp.reduce("sum", x * conjugate(xp, x), _distinct_axes(xp.ints(axes), x.ndim), keep_dims)
    return xp.cast(xp.sqrt(xp.cast(total, np.float64)), x.dtype) if x.dtype.kind in "iu" else xp.sqrt(total)


def place_of_extreme(xp: Arrays, kind: str, x: Array, axis: int) -> Array:
    """The first index along `axis` of the min or the max. NaN never wins, and 0 stands for no winner."""
    x = xp.cast(x, np.uint8) if x.dtype == BOOL else xp.widen(x)
    if is_float(x.dtype):
        largest = float(np.finfo(x.dtype).max)
        x = xp.where(x > -largest, x, -largest) if kind == "max" else xp.where(x < largest, x, largest)
    index = np.dtype(np.int32) if x.shape[axis] < 2**31 else INT64
    places = xp.reshape(xp.iota(x.shape[axis], index), (x.shape[axis], *[1] * (x.ndim - 1 - axis)))
    winners = x == xp.reduce(kind, x, [axis], keepdims=True)
    return xp.reduce("min", xp.where(winners, places, identity_of("min", index)), [axis])


@op("ArgMax", "ArgMin", shape=_reduced_shape)
def arg_extreme(xp: Arrays, x: Array, dimension: Array, *, op_name: str) -> Array:
    axis = normal_axis(xp.one_int(dimension), x.ndim)
    if x.shape[axis] == 0:
        raise invalid(f"Reduction axis {axis} is empty in shape {list(x.shape)}")
    return place_of_extreme(xp, "max" if op_name == "ArgMax" else "min", x, axis)


def _running_logsumexp(xp: Arrays, x: Array, axis: int) -> Array:
    """Combines each element with the one 1, 2, 4... places before it."""
    x, reach = xp.widen(x), 1
    while reach < x.shape[axis]:
        earlier = _shifted(xp, x, axis, reach, -math.inf)
        high, low = xp.maximum(x, earlier), xp.minimum(x, earlier)
        x = xp.where(abs(high) == math.inf, high, high + xp.log1p(xp.exp(low - high)))
        reach *= 2
    return x


def _shifted(xp: Arrays, x: Array, axis: int, count: int, fill: float) -> Array:
    widths = [(count if other == axis else 0, 0) for other in range(x.ndim)]
    return xp.narrow(xp.pad(x, widths, fill), axis, 0, x.shape[axis])


def _cumulative(
    scan: Callable[[Arrays, Array, int], Array],
    start: float,
    xp: Arrays,
    x: Array,
    axis: Array,
    *,
    exclusive: bool,
    reverse: bool,
) -> Array:
    if axis.ndim != 0:
        raise invalid(f"axis must be a scalar, got shape {list(axis.shape)}")
    along = normal_axis(xp.one_int(axis), x.ndim)
    if reverse:
        x = xp.flip(x, along)
    x = scan(xp, _shifted(xp, x, along, 1, start) if exclusive else x, along)
    return xp.flip(x, along) if reverse else x


op("Cumsum", shape=like_input)(partial(_cumulative, lambda xp, x, axis: xp.scan("sum", x, axis), 0))
op("Cumprod", shape=like_input)(partial(_cumulative, lambda xp, x, axis: xp.scan("prod", x, axis), 1))
op("CumulativeLogsumexp", shape=like_input)(partial(_cumulative, _running_logsumexp, -math.inf))
