"""Ops that read a tensor or a variable at indices that are data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.core import dtypes
from tensorlet.core.arrays import BOOL, INT64, Array, Arrays, invalid, normal_axis
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.sizes import is_empty
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import constant_axis
from tensorlet.ops.calculus import (
    between,
    converted,
    element_count,
    joined,
    one_int,
    rank_value,
    relay,
    reshaped,
    shape_vector,
)
from tensorlet.ops.checks import scalar_int
from tensorlet.ops.rules import UNKNOWN, dims
from tensorlet.ops.state.variables import read_variable


def _first_failure(ok: np.ndarray, indices: np.ndarray) -> str:
    place = np.unravel_index(np.argmin(ok), np.shape(ok))
    return f"indices{list(map(int, place)) or ''} = {np.asarray(indices)[place].tolist()}"


def checked_indices(xp: Arrays, indices: Array, extent: Any) -> Array:
    """`indices` as int64, once they are known to lie in [0, extent)."""
    wide = xp.cast(indices, INT64)
    ok = (wide >= 0) & (wide < xp.scalar(extent, INT64))
    xp.check(ok, lambda: invalid(f"{_first_failure(ok, indices)} is not in [0, {extent})"))
    return wide


def flat_indices(xp: Arrays, indices: Array, shape: Sequence[Any], policy: str) -> Array:
    """Turns the coordinates along the last axis of `indices` into positions in the leading axes of `shape`.

    Coordinates outside the shape are an error, or -1 where `policy` is IGNORE.
    """
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise invalid(f"bad_indices_policy must be DEFAULT, ERROR or IGNORE, got {policy!r}")
    wide = xp.cast(indices, INT64)
    flat, ok = xp.zeros(indices.shape[:-1], INT64), xp.full(indices.shape[:-1], True, BOOL)
    for axis in range(indices.shape[-1]):
        index, extent = wide[..., axis], xp.scalar(shape[axis], INT64)
        inside = (index >= 0) & (index < extent)
        flat, ok = (flat * extent + index, ok & inside) if axis else (index, inside)
    if policy == "IGNORE":
        return xp.where(ok, flat, -1)
    xp.check(ok, lambda: invalid(f"{_first_failure(ok, indices)} does not index into shape {list(shape)}"))
    return flat


def _source_shape(c: ShapeContext) -> TensorShape:
    return c.held(0) if c.op.startswith("Resource") else c.shapes[0]


def _gather_shape(c: ShapeContext) -> TensorShape:
    params, indices, batch_dims = _source_shape(c), c.shapes[1], c.attrs.get("batch_dims", 0)
    if params.rank is None or indices.rank is None:
        return UNKNOWN
    batch_dims += indices.rank if batch_dims < 0 else 0
    axis = constant_axis(c, 2, params.rank) if c.op == "GatherV2" else batch_dims
    if axis is None:
        return unknown_shape(params.rank + indices.rank - batch_dims - 1)
    return params[:axis] + indices[batch_dims:] + params[axis + 1 :]


def _gather(xp: Arrays, x: Array, indices: Array, axis: Any, batch_dims: int) -> Array:
    axis = normal_axis(axis, x.ndim)
    batch_dims += indices.ndim if batch_dims < 0 else 0
    if not 0 <= batch_dims <= min(axis, indices.ndim) or x.shape[:batch_dims] != indices.shape[:batch_dims]:
        shapes = f"params {list(x.shape)} and indices {list(indices.shape)}"
        raise invalid(f"{shapes} must share their first {batch_dims} extents (batch_dims), before axis {axis}")
    extent, inner = x.shape[axis], x.shape[axis + 1 :]
    shape = (*x.shape[:axis], *indices.shape[batch_dims:], *inner)
    if is_empty(math.prod(shape)):
        return xp.zeros(shape, x.dtype)
    indices = checked_indices(xp, indices, extent)
    if batch_dims == 0:
        return xp.gather(x, indices, axis)
    # The batch is merged into the gathered axis, and each index moved to its own stretch of that.
    batch, outer = math.prod(x.shape[:batch_dims]), math.prod(x.shape[batch_dims:axis])
    x = xp.moveaxis(xp.reshape(x, (batch, outer, extent, *inner)), 0, 1)
    rows = xp.reshape(indices, (batch, math.prod(indices.shape[batch_dims:])))
    rows = rows + xp.iota(batch)[:, None] * xp.scalar(extent, INT64)
    found = xp.gather(xp.reshape(x, (outer, batch * extent, *inner)), rows, 1)
    return xp.reshape(xp.moveaxis(found, 1, 0), shape)


@op("Gather", "GatherV2", shape=_gather_shape, ignores=["validate_indices"])
def gather(xp: Arrays, x: Array, indices: Array, axis: Array = None, *, batch_dims: int = 0) -> Array:
    return _gather(xp, x, indices, 0 if axis is None else scalar_int(xp, axis, "axis"), batch_dims)


@op("ResourceGather", shape=_gather_shape, ignores=["validate_indices"])
def resource_gather(xp: Arrays, variable: Variable, indices: Array, *, batch_dims: int, dtype: DType) -> Array:
    return _gather(xp, read_variable(xp, variable, dtype=dtype), indices, max(batch_dims, 0), batch_dims)


def _source_extents(op: Applied) -> Any:
    return ops.VariableShape(op.inputs[0]) if op.type.startswith("Resource") else shape_vector(op.inputs[0])


def row_slices(g: Tensor, indices: Tensor, shape: Any) -> IndexedSlices:
    """The gradient of the rows at `indices` in a tensor of `shape`, which is `g`, as the gradient of that tensor."""
    if indices.shape.rank != 1:
        size = element_count(shape_vector(indices))
        g = reshaped(g, joined([size], between(shape_vector(g), rank_value(indices), None)))
        indices = reshaped(indices, [size])
    return IndexedSlices(g, indices, shape)


@gradient("Gather", "GatherV2", "ResourceGather")
def _gather_gradient(op: Applied, g: Tensor) -> Gradients:
    """Sparse along the first axis. Any other is merged with the batch, and brought to the front for a sum."""
    indices, shape, batch_dims = op.inputs[1], _source_extents(op), op.attrs.get("batch_dims", 0)
    if batch_dims < 0:
        batch_dims += rank_value(indices)
    axis = one_int(op.inputs[2]) if op.type == "GatherV2" else batch_dims
    if not isinstance(axis, Tensor) and axis == 0:
        return row_slices(g, indices, shape)
    if op.type == "GatherV2":
        axis %= rank_value(op.inputs[0])
    bounds = 0, batch_dims, axis, axis + 1, None
    batch, outer, extent, inner = (element_count(between(shape, *pair)) for pair in itertools.pairwise(bounds))
    taken = element_count(between(shape_vector(indices), batch_dims, None))
    rows = converted(reshaped(indices, [batch, taken]), dtypes.int32) + ops.Range(0, batch, 1)[:, None] * extent
    moved = ops.Transpose(reshaped(g, [batch, outer, taken, inner]), [0, 2, 1, 3])
    sums = reshaped(ops.UnsortedSegmentSum(moved, rows, batch * extent), [batch, extent, outer, inner])
    return reshaped(ops.Transpose(sums, [0, 2, 1, 3]), shape)


def _gather_nd_shape(c: ShapeContext) -> TensorShape:
    indices = c.shapes[1]
    if not indices.rank or (depth := indices[-1]) is None:
        return UNKNOWN
    return indices[:-1] + _source_shape(c)[depth:]


@op("GatherNd", shape=_gather_nd_shape)
def gather_nd(xp: Arrays, x: Array, indices: Array, *, bad_indices_policy: str) -> Array:
    if x.ndim == 0 or indices.ndim == 0 or indices.shape[-1] > x.ndim:
        raise invalid(f"indices of shape {list(indices.shape)} do not fit params of shape {list(x.shape)}")
    depth = int(indices.shape[-1])
    if is_empty(x.size) and math.prod(indices.shape[:-1]) != 0:
        raise invalid(f"Requested more than 0 entries, but params is empty. Params shape: {list(x.shape)}")
    rows, inner = flat_indices(xp, indices, x.shape, bad_indices_policy), x.shape[depth:]
    found = xp.gather(xp.reshape(x, (math.prod(x.shape[:depth]), *inner)), rows)
    if bad_indices_policy == "IGNORE":
        return xp.where(xp.reshape(rows >= 0, (*rows.shape, *[1] * len(inner))), found, xp.zeros((), x.dtype))
    return found


@op("ResourceGatherNd", shape=_gather_nd_shape)
def resource_gather_nd(xp: Arrays, variable: Variable, indices: Array, *, dtype: DType) -> Array:
    return gather_nd(xp, read_variable(xp, variable, dtype=dtype), indices, bad_indices_policy="")


@gradient("GatherNd", "ResourceGatherNd")
def _gather_nd_gradient(op: Applied, g: Tensor) -> Gradients:
    indices, shape = op.inputs[1], as_tensor(_source_extents(op))
    if indices.shape.rank == 2 and indices.shape[1] == 1:
        return IndexedSlices(g, ops.Squeeze(indices, squeeze_dims=[1]), converted(shape, indices.dtype))
    if indices.shape.rank in (None, 1):  # a scatter would take one point for several rows
        indices, g = indices[None], g[None]
    if indices.shape[-1]:
        return relay(op, "ScatterNd", indices, g, converted(shape, indices.dtype))
    zeros = ops.Fill(joined(shape_vector(indices)[:-1], [1]), as_tensor(0, indices.dtype))  # it needs a coordinate
    return relay(op, "ScatterNd", ops.ConcatV2([zeros, indices], -1), g, converted(joined([1], shape), indices.dtype))[
        0
    ]


def _unravel_index_shape(c: ShapeContext) -> TensorShape:
    return TensorShape(dims(c.shapes[1], 1)) + c.shapes[0]


@op("UnravelIndex", shape=_unravel_index_shape)
def unravel_index(xp: Arrays, indices: Array, shape: Array) -> Array:
    if indices.ndim > 1 or indices.size == 0 or shape.ndim != 1:
        given = f"{list(indices.shape)} and {list(shape.shape)}"
        raise invalid(f"indices must be a scalar or a vector that is not empty, and dims a vector, got shapes {given}")
    extents = xp.ints(shape)
    if any(extent <= 0 for extent in extents):
        raise invalid(f"dims must be positive, got {extents}")
    limits.check_rank(extents)
    total = math.prod(extents)
    if isinstance(total, int) and total > np.iinfo(indices.dtype).max:
        raise invalid(f"the product of dims {extents} overflows {indices.dtype}")
    ok = xp.cast(indices, INT64) < xp.scalar(total, INT64)
    xp.check(ok, lambda: invalid(f"{_first_failure(ok, indices)} is out of bounds for dims {extents}"))
    column = (len(extents), *[1] * indices.ndim)
    blocks, strides = (
        xp.reshape(
            xp.extents([math.prod(extents[axis + shift :]) for axis in range(len(extents))], shape.dtype), column
        )
        for shift in (0, 1)
    )
    return indices % blocks // strides
