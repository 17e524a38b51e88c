"""Reductions over the rows that share a segment id. Those whose number of segments depends on data are host ops."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines import Result, segments
from tensorlet.core import dtypes
from tensorlet.core.arrays import INT64, LONG_SUM, Array, Arrays, NotKnown, identity_of, invalid, is_float, summing_type
from tensorlet.core.context import Context
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import finfo
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.numpy_arrays import COMBINE, NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.sizes import is_empty, may_exceed
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.gathering import checked_indices
from tensorlet.ops.array.shaping import counted
from tensorlet.ops.calculus import conj, converted, extent_at, joined, masked, padded_to_rank, relay, shape_vector
from tensorlet.ops.checks import scalar_count
from tensorlet.ops.math.elementwise import truncated_quotient
from tensorlet.ops.rules import UNKNOWN

_KINDS = ("Sum", "Prod", "Min", "Max")
_SPARSE = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")


def _kind(op_name: str) -> str:
    """How an op combines rows. Means start as sums."""
    return next((kind.lower() for kind in _KINDS if kind in op_name), "sum")


def _averaged(xp: Arrays, totals: Array, counts: Array, op_name: str) -> Array:
    """Divides each row by what a Mean or SqrtN op divides a segment of that many rows by."""
    counts = xp.cast(xp.maximum(counts, 1), totals.dtype)[(..., *[None] * (totals.ndim - 1))]
    if totals.dtype.kind in "iu":
        return truncated_quotient(xp, totals, counts)
    return totals / (xp.sqrt(counts) if "SqrtN" in op_name else counts)


def _averages(op_name: str) -> bool:
    return "Mean" in op_name or "SqrtN" in op_name


def _sizes(xp: Arrays, ids: Array, count: Any) -> Array:
    return xp.scatter("sum", xp.zeros((count,), np.int32), ids, xp.full(ids.shape, 1, np.int32))


def _open_rows(c: ShapeContext) -> TensorShape:
    return TensorShape([None]) + c.shapes[0].with_rank_at_least(1)[1:]


def _given_rows(c: ShapeContext) -> TensorShape:
    return counted(c, 3) + c.shapes[0].with_rank_at_least(1)[1:]


def _unsorted_shape(c: ShapeContext) -> TensorShape:
    return UNKNOWN if c.shapes[1].rank is None else counted(c, 2) + c.shapes[0][c.shapes[1].rank :]


@op(*(f"UnsortedSegment{kind}" for kind in _KINDS), *(f"Segment{kind}V2" for kind in _KINDS), shape=_unsorted_shape)
def unsorted_segments(xp: Arrays, data: Array, ids: Array, num_segments: Array, *, op_name: str) -> Array:
    """Rows with a negative id are dropped. An empty segment's min or max is the type's finite extreme."""
    count, kind = scalar_count(xp, num_segments, "num_segments"), _kind(op_name)
    if data.shape[: ids.ndim] != ids.shape:
        raise invalid(f"data.shape = {list(data.shape)} does not start with segment_ids.shape = {list(ids.shape)}")
    if op_name.startswith("Unsorted") and not is_empty(data.size):
        inside = xp.cast(ids, INT64) < xp.scalar(count, INT64)
        xp.check(inside, lambda: invalid(f"the segment id {ids.max()} is out of range [0, {count})"))
    start = identity_of(kind, data.dtype)
    if is_float(data.dtype) and math.isinf(start):
        start = math.copysign(float(finfo(data.dtype).max), start)
    dtype = xp.widen(data).dtype
    if kind == "sum" and may_exceed(ids.size, LONG_SUM) and may_exceed(ids.size, 4 * count):
        dtype = summing_type(dtype)  # a large, sparse result is too costly to widen
    return xp.scatter(kind, xp.full((count, *data.shape[ids.ndim :]), start, dtype), ids, data)


def _check_sorted(xp: Arrays, ids: Array) -> None:
    xp.check(ids[:-1] <= ids[1:], lambda: invalid("segment ids are not increasing"))


def _summed(xp: Arrays, data: Array, rows: Array, ids: Array, op_name: str) -> Array:
    width, inner = math.prod(data.shape[1:]), data.shape[1:]
    if data.dtype not in (np.float32, np.float64) or _kind(op_name) != "sum" or width == 0:
        raise NotKnown("only sums of float32 and float64 have a routine")
    rows, ids = xp.cast(rows, INT64), xp.cast(ids, INT64)
    totals = Result((xp.one_int(segments.count(xp, ids)[0]), *inner), data.dtype)
    kind = segments.SQRT_N if "SqrtN" in op_name else segments.MEAN if "Mean" in op_name else segments.SUM
    routine = segments.add_rows if data.dtype == np.float32 else segments.add_rows.on_doubles
    return routine(xp, data, rows, ids, kind, totals, Result([width], np.float64))[0]


def _summed_natively(data: np.ndarray, rows: np.ndarray, ids: np.ndarray, op_name: str) -> np.ndarray | None:
    with suppress(NotKnown):
        if data.flags.c_contiguous and segments.add_rows.ready(ids.size):
            return _summed(NUMPY, data, rows, ids, op_name)
    return None


def _reduce_runs(kind: str, data: np.ndarray, rows: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Reduces each run of `data[rows]`."""
    longest = int(sizes.max())
    if longest == 1:
        return NUMPY.widen(data.take(rows, 0))
    if math.prod(data.shape[1:]) < 8 or longest * len(starts) > 4 * len(rows):
        picked = NUMPY.widen(data.take(rows, 0))
        return COMBINE[kind].reduceat(picked, starts, 0, picked.dtype)
    # `reduceat` walks down one column at a time, so wide rows go faster with the runs padded to one length.
    steps = np.arange(longest)[:, None]
    padded = NUMPY.widen(data.take(rows.take(starts + steps, mode="clip"), 0))
    padded[steps >= sizes] = identity_of(kind, padded.dtype)
    return NUMPY.reduce(kind, padded, [0]) if longest > LONG_SUM else COMBINE[kind].reduce(padded, 0, padded.dtype)


def _sorted_segments(data: np.ndarray, rows: np.ndarray, ids: np.ndarray, op_name: str) -> np.ndarray:
    if not ids.size:
        return data[:0]
    if ids[0] < 0:
        raise invalid(f"segment ids must be >= 0, got {ids[0]}")
    _check_sorted(NUMPY, ids)
    bounds = np.concatenate(([0], np.flatnonzero(ids[:-1] != ids[1:]) + 1, [ids.size]))
    starts, sizes, kind = bounds[:-1], bounds[1:] - bounds[:-1], _kind(op_name)
    totals = _reduce_runs(kind, data, rows, starts, sizes)
    if _averages(op_name):
        totals = _averaged(NUMPY, totals, sizes, op_name)
    if len(totals) == int(ids[-1]) + 1:
        return totals
    limits.check_shape([int(ids[-1]) + 1, *data.shape[1:]], totals.itemsize)
    result = np.full((int(ids[-1]) + 1, *data.shape[1:]), int(kind == "prod"), totals.dtype)
    result[ids[starts]] = totals
    return result


@host_op(*(f"Segment{kind}" for kind in (*_KINDS, "Mean")), shape=_open_rows)
def sorted_segments(context: Context, data: np.ndarray, ids: np.ndarray, *, op_name: str) -> np.ndarray:
    if data.ndim == 0 or ids.shape != data.shape[:1]:
        raise invalid(f"segment_ids must have an id for each row of shape {list(data.shape)}, got {list(ids.shape)}")
    rows = np.arange(len(ids))
    totals = _summed_natively(data, rows, ids, op_name)
    return _sorted_segments(data, rows, ids, op_name) if totals is None else totals


@traced("SegmentSum", "SegmentMean")
def _(xp: Arrays, data: Array, ids: Array, *, op_name: str) -> Array:
    _check_sparse(data, rows := xp.iota(data.shape[0]), ids)
    return _summed(xp, data, rows, ids, op_name)


@traced("SegmentProd", "SegmentMin", "SegmentMax")
def _(xp: Arrays, data: Array, ids: Array, *, op_name: str) -> Array:
    _check_sparse(data, xp.iota(data.shape[0]), ids)
    count, kind = xp.one_int(segments.count(xp, xp.cast(ids, INT64))[0]), _kind(op_name)
    data, is_used = xp.widen(data), _sizes(xp, ids, count)[(..., *[None] * (data.ndim - 1))] > 0
    starts = xp.where(is_used, xp.scalar(identity_of(kind, data.dtype), data.dtype), int(kind == "prod"))
    return xp.scatter(kind, xp.broadcast(starts, (count, *data.shape[1:])), ids, data)


def _per_row(y: Tensor, ids: Tensor) -> Tensor:
    """For each id, that row of `y`, or zeros for a negative id."""
    zeros = ops.Fill(joined([1], shape_vector(y)[1:]), as_tensor(0, y.dtype))
    return ops.GatherV2(ops.ConcatV2([zeros, y], 0), ops.Maximum(converted(ids, dtypes.int64) + 1, 0), 0)


@gradient(*(family + kind for family in ("Segment", "UnsortedSegment") for kind in _KINDS), "SegmentMean")
def _segments_gradient(op: Applied, g: Tensor) -> Gradients:
    data, ids = op.inputs[:2]

    def tally(flags: Tensor) -> Tensor:
        return ops.UnsortedSegmentSum(converted(flags, dtypes.int32), ids, extent_at(g, 0))

    def shared(flags: Tensor) -> Tensor:
        return _per_row(g / converted(ops.Maximum(tally(flags), 1), g.dtype), ids)

    if op.type.endswith("Sum"):
        return _per_row(g, ids)
    if op.type.endswith("Mean"):
        return shared(padded_to_rank(ops.OnesLike(ids), data))
    if op.type.endswith("Prod"):  # the product of the others is zero if one of them is
        zero = ops.Equal(data, 0)
        nonzero = ops.SelectV2(zero, 1, conj(data))
        others = _per_row(g * relay(op, op.type, nonzero, *op.inputs[1:]), ids) / nonzero
        return masked(ops.Equal(_per_row(tally(zero), ids), converted(zero, dtypes.int32)), others)
    chosen = ops.Equal(data, _per_row(op.outputs[0], ids))
    return masked(chosen, shared(chosen))


def _check_sparse(data: Array, indices: Array, ids: Array) -> None:
    if data.ndim == 0 or indices.ndim != 1 or indices.shape != ids.shape:
        shapes = ", ".join(str(list(x.shape)) for x in (data, indices, ids))
        raise invalid(f"expected a tensor with rows, and indices and segment_ids of one length, got shapes {shapes}")


@host_op(*_SPARSE, shape=_open_rows, ignores=["sparse_gradient"])
def sparse_segments(
    context: Context, data: np.ndarray, indices: np.ndarray, ids: np.ndarray, *, op_name: str
) -> np.ndarray:
    _check_sparse(data, indices, ids)
    if (totals := _summed_natively(data, indices, ids, op_name)) is not None:
        return totals
    return _sorted_segments(data, checked_indices(NUMPY, indices, len(data)), ids, op_name)


@traced(*_SPARSE)
def _(xp: Arrays, data: Array, indices: Array, ids: Array, *, op_name: str) -> Array:
    _check_sparse(data, indices, ids)
    return _summed(xp, data, indices, ids, op_name)


@op(*(name + "WithNumSegments" for name in _SPARSE), shape=_given_rows, ignores=["sparse_gradient"])
def counted_sparse_segments(
    xp: Arrays, data: Array, indices: Array, ids: Array, num_segments: Array, *, op_name: str
) -> Array:
    _check_sparse(data, indices, ids)
    count = scalar_count(xp, num_segments, "num_segments")
    ids = checked_indices(xp, ids, count)
    _check_sorted(xp, ids)
    picked = xp.widen(xp.gather(data, checked_indices(xp, indices, data.shape[0])))
    dtype = summing_type(picked.dtype) if may_exceed(ids.size, LONG_SUM) else picked.dtype
    totals = xp.scatter("sum", xp.zeros((count, *data.shape[1:]), dtype), ids, picked)
    return _averaged(xp, totals, _sizes(xp, ids, count), op_name) if _averages(op_name) else totals


@op(*(name + "Grad" for name in _SPARSE), shape=_given_rows)
def sparse_segments_grad(xp: Arrays, grad: Array, indices: Array, ids: Array, rows: Array, *, op_name: str) -> Array:
    _check_sparse(grad, indices, ids)
    count, grad = scalar_count(xp, rows, "output_dim0"), xp.widen(grad)
    ids = checked_indices(xp, ids, grad.shape[0])
    if _averages(op_name):
        grad = _averaged(xp, grad, _sizes(xp, ids, grad.shape[0]), op_name)
    zeros = xp.zeros((count, *grad.shape[1:]), grad.dtype)
    return xp.scatter("sum", zeros, checked_indices(xp, indices, count), xp.gather(grad, ids))


@host_op(*(name + "GradV2" for name in _SPARSE), shape=lambda c: [_open_rows(c), TensorShape([None])])
def sparse_segments_grad_v2(
    context: Context, grad: np.ndarray, indices: np.ndarray, ids: np.ndarray, rows: np.ndarray, *, op_name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Only the rows of the gradient that `indices` names, and their numbers."""
    _check_sparse(grad, indices, ids)
    used, places = np.unique(
        checked_indices(NUMPY, indices, scalar_count(NUMPY, rows, "output_dim0")), return_inverse=True
    )
    return sparse_segments_grad(NUMPY, grad, places, ids, np.asarray(len(used)), op_name=op_name), used


@gradient(*_SPARSE, *(name + "WithNumSegments" for name in _SPARSE))
def _sparse_segments_gradient(op: Applied, g: Tensor) -> Gradients:
    name, operands = op.type.removesuffix("WithNumSegments"), (g, *op.inputs[1:3], extent_at(op.inputs[0], 0))
    if op.attrs["sparse_gradient"]:
        values, rows = relay(op, name + "GradV2", *operands)
        return IndexedSlices(values, rows, shape_vector(op.inputs[0]))
    return relay(op, name + "Grad", *operands)
