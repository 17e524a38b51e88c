"""Reductions over axes, the place of an extreme, and running totals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import BOOL, INT64, Array, Arrays, identity_of, invalid, is_float, normal_axis
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import (
    axis_flags,
    conj,
    converted,
    element_count,
    ints,
    masked,
    rank_value,
    relay,
    reshaped,
    shape_vector,
    shaped_like,
    static_dims,
)
from tensorlet.ops.checks import scalar_int
from tensorlet.ops.math.elementwise import conjugate, truncated_quotient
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


def _reduced_flags(op: Applied) -> Any:
    return axis_flags(rank_value(op.inputs[0]), ints(op.inputs[1]))


def _kept(op: Applied, y: Tensor) -> Tensor:
    """Something of the output's shape, made to broadcast against the input."""
    if op.attrs["keep_dims"] or static_dims(y) == ():
        return y
    flags, shape = _reduced_flags(op), shape_vector(op.inputs[0])
    if isinstance(flags, Tensor):
        return ops.Reshape(y, ops.SelectV2(flags, 1, shape))
    if not isinstance(shape, Tensor):
        return reshaped(y, np.where(flags, 1, shape))
    for axis in np.flatnonzero(flags).tolist():
        y = ops.ExpandDims(y, axis)
    return y


@gradient("Sum")
def _sum_gradient(op: Applied, g: Tensor) -> Gradients:
    return ops.BroadcastTo(_kept(op, g), shape_vector(op.inputs[0]))


@gradient("Mean")
def _mean_gradient(op: Applied, g: Tensor) -> Gradients:
    dims, flags = static_dims(op.inputs[0]), _reduced_flags(op)
    if (
        dims is not None
        and not isinstance(flags, Tensor)
        and None not in (extents := [*itertools.compress(dims, flags)])
    ):
        return _sum_gradient(op, g * (1 / max(math.prod(extents), 1)))
    number = ops.Maximum(ops.Prod(ops.SelectV2(flags, shape_vector(op.inputs[0], dtypes.int64), 1), 0), 1)
    wide = dtypes.float64 if g.dtype.real_dtype is dtypes.float64 else dtypes.float32
    return _sum_gradient(op, g * converted(1 / converted(number, wide), g.dtype))


@gradient("Max", "Min")
def _extreme_gradient(op: Applied, g: Tensor) -> Gradients:
    """Ties share it equally."""
    x, axes = op.inputs
    chosen = converted(ops.Equal(x, _kept(op, op.outputs[0])), g.dtype)
    return chosen / ops.Sum(chosen, axes, keep_dims=True) * _kept(op, g)


@gradient("Prod")
def _product_gradient(op: Applied, g: Tensor) -> Gradients:
    """The product of the other elements is that of those before and those after, which needs no division by zero."""
    x, flags = op.inputs[0], _reduced_flags(op)
    shape = shape_vector(x)
    if isinstance(flags, Tensor):
        order = ops.TopKV2(converted(flags, dtypes.int32), rank_value(x))[1]
    else:
        order = np.argsort(~flags, kind="stable").astype(np.int32)
    moved = ops.Transpose(conj(x), order)
    columns = ops.Reshape(
        moved, [element_count(ops.SelectV2(flags, shape, 1)), element_count(ops.SelectV2(flags, 1, shape))]
    )
    others = ops.Cumprod(columns, 0, exclusive=True) * ops.Cumprod(columns, 0, exclusive=True, reverse=True)
    return _kept(op, g) * ops.Transpose(shaped_like(others, moved), ops.InvertPermutation(order))


@gradient("EuclideanNorm")
def _norm_gradient(op: Applied, g: Tensor) -> Gradients:
    return ops.DivNoNan(op.inputs[0], _kept(op, op.outputs[0])) * _kept(op, g)


def place_of_extreme(xp: Arrays, kind: str, x: Array, axis: int) -> Array:
    """The first index along `axis` of the min or the max. NaN never wins, and 0 stands for no winner."""
    x = xp.cast(x, np.uint8) if x.dtype == BOOL else xp.widen(x)
    if xp is NUMPY:
        found = (x.argmax if kind == "max" else x.argmin)(axis, keepdims=True)
        if not is_float(x.dtype) or (abs(np.take_along_axis(x, found, axis)) < np.finfo(x.dtype).max).all():
            return found.squeeze(axis)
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
    along = normal_axis(scalar_int(xp, axis, "axis"), x.ndim)
    if reverse:
        x = xp.flip(x, along)
    x = scan(xp, _shifted(xp, x, along, 1, start) if exclusive else x, along)
    return xp.flip(x, along) if reverse else x


op("Cumsum", shape=like_input)(partial(_cumulative, lambda xp, x, axis: xp.scan("sum", x, axis), 0))
op("Cumprod", shape=like_input)(partial(_cumulative, lambda xp, x, axis: xp.scan("prod", x, axis), 1))
op("CumulativeLogsumexp", shape=like_input)(partial(_cumulative, _running_logsumexp, -math.inf))


def _backwards(op: Applied, name: str, x: Tensor) -> Tensor:
    """A scan over the outputs that each input contributes to."""
    return relay(op, name, x, op.inputs[1], reverse=not op.attrs["reverse"])


gradient("Cumsum")(lambda op, g: _backwards(op, "Cumsum", g))


@gradient("Cumprod")
def _running_product_gradient(op: Applied, g: Tensor) -> Gradients:
    """A zero gets its gradient from the products in which it is the only zero."""
    x, axis = conj(op.inputs[0]), op.inputs[1]
    zero = ops.Equal(x, 0)
    nonzero = ops.SelectV2(zero, 1, x)
    alone = ops.Equal(relay(op, "Cumsum", converted(zero, dtypes.int32), axis), 1)
    at_zeros = _backwards(op, "Cumsum", masked(alone, relay(op, "Cumprod", nonzero, axis) * g))
    return ops.SelectV2(zero, at_zeros, _backwards(op, "Cumsum", conj(op.outputs[0]) * g) / nonzero)


@gradient("CumulativeLogsumexp")
def _running_logsumexp_gradient(op: Applied, g: Tensor) -> Gradients:
    """Sums `g * exp(x - y)` as logarithms, one sign at a time."""

    def share(weights: Tensor) -> Tensor:
        logs = ops.SelectV2(weights > 0, ops.Log(ops.SelectV2(weights > 0, weights, 1)), g.dtype.min)
        return ops.Exp(_backwards(op, op.type, logs - op.outputs[0]) + op.inputs[0])

    return share(g) - share(-g)


not_differentiable("ArgMax", "ArgMin")
