"""Rearranging sparse tensors. Each is three arrays: indices [count, rank], values [count] and a dense shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.ir.extents import same
from tensorlet.compiler.routines import Result, sparse
from tensorlet.core.arrays import BOOL, INT64, Array, Arrays, invalid, normal_axis
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import sizes_of, vector
from tensorlet.ops.calculus import numbered, relay, shape_vector, unbroadcast
from tensorlet.ops.checks import require_rank, require_shape, scalar_item
from tensorlet.ops.rules import SCALAR, from_value, like
from tensorlet.ops.sparse import traced_rows
from tensorlet.ops.sparse.partitions import (
    check_ordered,
    check_sparse,
    extent,
    filled,
    flat_indices,
    groups_of,
    largest,
    row_indices,
    sort_keys,
    sparse_like,
    sparse_shapes,
)

Sparse = tuple[np.ndarray, np.ndarray, list[int]]


def sparse_rows(lengths: np.ndarray, values: np.ndarray) -> Sparse:
    """A sparse matrix whose rows are filled from the left."""
    indices = np.empty((len(values), 2), np.int64)
    width = sparse.row_indices.run(len(values), lengths, indices.ravel())
    if width is None:
        indices, width = row_indices(lengths), largest(lengths)
    return indices, values, [len(lengths), width]


def unravel(positions: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The index of each row-major position."""
    indices = np.empty((len(positions), len(shape)), np.int64)
    if sparse.unravel.run(len(positions), positions, np.array(shape, np.int64), indices.ravel()) is None:
        for axis in range(len(shape) - 1, 0, -1):
            positions, indices[:, axis] = np.divmod(positions, max(shape[axis], 1))
        indices[:, :1] = positions[:, None]
    return indices


def _positions_natively(indices: np.ndarray, shape: np.ndarray, increasing: bool) -> np.ndarray | None:
    flat = np.empty(len(indices), np.int64)
    done = sparse.positions.run(len(flat), indices.ravel(), shape, increasing, flat)
    return None if done is None else flat


@host_op("SparseToDense", shape=from_value(1))
def sparse_to_dense(
    context: Context,
    indices: np.ndarray,
    shape: np.ndarray,
    values: np.ndarray,
    default: np.ndarray,
    *,
    validate_indices: bool,
) -> np.ndarray:
    if indices.ndim < 2:
        indices = indices.reshape(-1, 1)
    check_sparse(indices, values if values.ndim else None, shape)
    require_rank(default, 0, "default_value")
    extents = shape.tolist()
    if min(extents, default=0) < 0:
        raise invalid(f"output_shape must not be negative, got {extents}")
    limits.check_rank(extents)
    size = math.prod(extents)
    positions = _positions_natively(indices, shape, validate_indices) if size < 2**63 else None
    if positions is None:
        positions = flat_indices(indices, extents)
        if validate_indices:
            check_ordered(indices, positions)
    if validate_indices and values.shape == (size,):
        return values.reshape(extents)
    result = filled([size], values.dtype, default)
    result[positions] = values
    return result.reshape(extents)


def _sparse_extents(xp: Arrays, indices: Array, values: Array | None, shape: Array) -> list[Any]:
    """`check_sparse` while tracing."""
    extents = sizes_of(xp, shape)
    require_shape(indices, (*(indices.shape[:1] if values is None else values.shape), len(extents)), "indices")
    require_rank(indices, 2, "indices")
    return extents


@traced("SparseToDense")
def _(xp: Arrays, indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool) -> Array:
    indices = xp.reshape(indices, (indices.size, 1)) if indices.ndim < 2 else indices
    values = values if values.ndim else xp.broadcast(values, indices.shape[:1])
    extents = _sparse_extents(xp, indices, values, shape)
    require_rank(default, 0, "default_value")
    flat = traced_rows.positions(xp, indices, extents, validate_indices)
    return xp.reshape(xp.scatter("set", xp.broadcast(default, [math.prod(extents)]), flat, values), extents)


@gradient("SparseToDense")
def _sparse_to_dense_gradient(op: Applied, g: Tensor) -> Gradients:
    indices, shape, values, default = op.inputs
    points = ops.Reshape(indices, [-1, ops.Size(shape)])
    found = ops.GatherNd(g, points)
    return (
        None,
        None,
        unbroadcast(found, values),
        unbroadcast(ops.TensorScatterUpdate(g, points, ops.ZerosLike(found)), default),
    )


def _reshape_shape(c: ShapeContext) -> list[TensorShape]:
    return sparse_shapes(extent(c.shapes[2]), extent(c.shapes[0]))[::2]


@host_op("SparseReshape", shape=_reshape_shape)
def sparse_reshape(context: Context, indices: np.ndarray, shape: np.ndarray, new_shape: np.ndarray) -> tuple:
    check_sparse(indices, None, shape)
    require_rank(new_shape, 1, "new_shape")
    old, new = shape.tolist(), new_shape.tolist()
    limits.check_rank(new)
    size = math.prod(old)
    if new.count(-1) == 1 and (rest := -math.prod(new)) > 0:
        new[new.index(-1)] = size // rest
    if min(old + new, default=0) < 0 or math.prod(new) != size or size >= 2**63:
        raise invalid(f"cannot reshape a sparse tensor of shape {old} ({size} values) to {new_shape.tolist()}")
    if new == old:
        return indices, shape
    if len(indices) and not size:
        raise invalid(f"a sparse tensor of shape {old} cannot have {len(indices)} values")
    positions = _positions_natively(indices, shape, False)
    if positions is None:
        positions = np.zeros(len(indices), np.int64)
        for column, count in zip(indices.T, old):
            positions = positions * count + column
    return unravel(positions, new), new


@traced("SparseReshape")
def _(xp: Arrays, indices: Array, shape: Array, new_shape: Array) -> tuple[Array, Array]:
    old, new = _sparse_extents(xp, indices, None, shape), vector(xp, new_shape, "new_shape")
    limits.check_rank(new)
    if new.count(-1) == 1 and (rest := -math.prod(new)) != 0:
        new[new.index(-1)] = math.prod(old) // rest
    if any(n < 0 for n in new) or math.prod(new) != math.prod(old) or not new:
        raise invalid(f"cannot reshape a sparse tensor of shape {old} to {new}")
    if not same(new, old):
        indices = traced_rows.unravel(xp, traced_rows.positions(xp, indices, old, False), new)
    return indices, xp.extents(new, INT64)


def reorder(indices: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = sort_keys(indices).argsort(kind="stable")
    return indices.take(order, 0), values.take(order)


@host_op("SparseReorder", shape=like(0, 1))
def sparse_reorder(context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> tuple:
    check_sparse(indices, values, shape)
    return reorder(indices, values)


def in_given_order(g: Tensor, indices: Tensor, shape: Tensor) -> Tensor:
    """Puts values that are in row-major order into the order of `indices`."""
    order = ops.SparseReorder(indices, numbered(shape_vector(g)), shape)[1]
    return ops.GatherV2(g, ops.InvertPermutation(order), 0)


gradient("SparseReorder")(lambda op, _, g: (None, in_given_order(g, op.inputs[0], op.inputs[2])))


def _filled_indices(indices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The indices with one more for each empty row, which rows those are, and where each given index went."""
    (given, rank), rows = indices.shape, indices[:, 0]
    if count < 0:
        raise invalid(f"the number of rows must not be negative, got {count}")
    limits.check_shape([given + count, rank])
    empty, places, result = np.empty(count, bool), np.empty(given, np.int64), np.zeros((given + count, rank), np.int64)
    total = sparse.fill_empty_rows.run(count, indices.ravel(), rank, empty, result.ravel(), places)
    if total is not None:
        return result[:total], empty, places
    if given and not 0 <= rows.min() <= rows.max() < count:
        raise invalid(f"every row must be in [0, {count}), got {rows}")
    lengths = np.bincount(rows, minlength=count)
    empty = lengths == 0
    places[rows.argsort(kind="stable")] = np.arange(given)
    places += empty.cumsum().take(rows)
    result = np.zeros((given + np.count_nonzero(empty), rank), np.int64)
    result[:, 0], result[places] = np.arange(count).repeat(lengths + empty), indices
    return result, empty, places


def _fill_empty_rows(indices: np.ndarray, values: np.ndarray, count: int, default: np.ndarray) -> tuple:
    require_rank(default, 0, "default_value")
    new_indices, empty, places = _filled_indices(indices, count)
    if len(new_indices) == len(indices) and new_indices.tobytes() == indices.tobytes():
        return indices, values, empty, places
    new_values = filled([len(new_indices)], values.dtype, default)
    new_values[places] = values
    return new_indices, new_values, empty, places


def _fill_shape(c: ShapeContext) -> list[TensorShape]:
    ragged, size = c.op.startswith("Ragged"), c.value(2)
    indices = TensorShape([None] if ragged else [None, extent(c.shapes[2])])
    rows = int(size.flat[0]) if size is not None and size.size and size.flat[0] >= 0 else None
    return [indices, TensorShape([None]), TensorShape([rows]), TensorShape([extent(c.shapes[0])])]


@host_op("SparseFillEmptyRows", shape=_fill_shape)
def sparse_fill_empty_rows(
    context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, default: np.ndarray
) -> tuple:
    check_sparse(indices, values, shape)
    if not shape.size:
        raise invalid("Dense shape cannot be empty")
    return _fill_empty_rows(indices, values, int(shape[0]), default)


@traced("SparseFillEmptyRows")
def _(xp: Arrays, indices: Array, values: Array, shape: Array, default: Array) -> tuple:
    rows, *_ = _sparse_extents(xp, indices, values, shape)
    require_rank(default, 0, "default_value")
    given, rank = indices.shape
    made = Result([rows], BOOL), Result([given + rows, rank], INT64), Result([given], INT64)
    empty, room, places, total = sparse.fill_empty_rows(xp, indices, rank, *made)
    count = xp.one_int(total)
    return (
        xp.narrow(room, 0, 0, count),
        xp.scatter("set", xp.broadcast(default, [count]), places, values),
        empty,
        places,
    )


@host_op("RaggedFillEmptyRows", shape=_fill_shape)
def ragged_fill_empty_rows(
    context: Context, rows: np.ndarray, values: np.ndarray, count: np.ndarray, default: np.ndarray
) -> tuple:
    require_rank(rows, 1, "value_rowids")
    require_rank(count, 0, "nrows")
    check_sparse(rows[:, None], values, count[None])
    indices, *rest = _fill_empty_rows(rows[:, None], values, int(count), default)
    return indices[:, 0], *rest


@host_op("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad", shape=lambda c: [c.shapes[0], SCALAR])
def fill_empty_rows_grad(context: Context, places: np.ndarray, gradient: np.ndarray) -> tuple:
    require_rank(places, 1, "reverse_index_map")
    require_rank(gradient, 1, "grad_values")
    if places.size and not 0 <= places.min() <= places.max() < len(gradient):
        raise invalid(f"Elements in reverse index must be in [0, {len(gradient)}), got {places}")
    rest = np.delete(gradient, places)
    return gradient[places], b"".join(rest) if rest.dtype.kind == "O" else rest.sum(dtype=rest.dtype)


@gradient("SparseFillEmptyRows", "RaggedFillEmptyRows")
def _fill_empty_rows_backward(op: Applied, _: None, g: Tensor, *__: None) -> Gradients:
    for_values, for_default = relay(op, op.type + "Grad", op.outputs[3], g)
    return None, for_values, None, for_default


@host_op("SparseConcat", shape=sparse_like(-1))
def sparse_concat(
    context: Context, indices: list[np.ndarray], values: list[np.ndarray], shapes: list[np.ndarray], *, concat_dim: int
) -> tuple:
    for parts in zip(indices, values, shapes):
        check_sparse(*parts)
    shape = shapes[0].copy()
    axis = normal_axis(concat_dim, len(shape))
    extents = [other.tolist() for other in shapes]
    if len({(len(other), *other[:axis], *other[axis + 1 :]) for other in extents}) > 1:
        raise invalid(f"cannot join sparse tensors of shapes {extents} along axis {axis}")
    offsets = np.cumsum([0] + [other[axis] for other in extents])
    joined = np.concatenate(indices)
    joined[:, axis] += offsets[:-1].repeat(list(map(len, indices)))
    shape[axis] = offsets[-1]
    return *reorder(joined, np.concatenate(values)), shape


@host_op("SparseSlice", shape=sparse_like(2))
def sparse_slice(
    context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, start: np.ndarray, size: np.ndarray
) -> tuple:
    check_sparse(indices, values, shape)
    if start.shape != shape.shape or size.shape != shape.shape:
        raise invalid(f"start {start.tolist()} and size {size.tolist()} do not fit the shape {shape.tolist()}")
    moved, inside = indices - start, np.ones(len(indices), bool)
    for column, count in zip(moved.T, size):
        inside &= (column >= 0) & (column < count)
    return moved.compress(inside, 0), values[inside], np.maximum(np.minimum(size, shape - start), 0)


@host_op("SparseSliceGrad", shape=lambda c: TensorShape([extent(c.shapes[1])]))
def sparse_slice_grad(
    context: Context, gradient: np.ndarray, indices: np.ndarray, start: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    check_sparse(indices, None, start)
    check_sparse(kept, gradient, start)
    return values_at(kept + start, gradient, indices)


gradient("SparseSlice")(lambda op, _, g, __: (None, ops.SparseSliceGrad(g, op.inputs[0], op.inputs[3], op.outputs[0])))


def values_at(indices: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A sparse tensor's values at the indices `wanted`; zero where it has none."""
    distinct, codes = groups_of(np.concatenate([indices, wanted]))
    table = np.zeros(len(distinct), values.dtype)
    table[codes[: len(indices)]] = values
    return table[codes[len(indices) :]]


def _split_shape(c: ShapeContext) -> list[TensorShape]:
    return [shape for shape in sparse_shapes(extent(c.shapes[3])) for _ in range(c.attrs["num_split"])]


@host_op("SparseSplit", shape=_split_shape)
def sparse_split(
    context: Context,
    split_dim: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    shape: np.ndarray,
    *,
    num_split: int,
) -> list:
    check_sparse(indices, values, shape)
    axis = normal_axis(scalar_item(split_dim, "split_dim"), len(shape))
    if num_split > shape[axis]:
        raise invalid(f"num_split should be between 1 and the extent of the axis, {shape[axis]}, got {num_split}")
    flat_indices(indices[:, axis, None], [shape[axis]])
    sizes = shape[axis] // num_split + (np.arange(num_split) < shape[axis] % num_split)
    owners = np.searchsorted(sizes.cumsum(), indices[:, axis], "right")
    order, ends = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=num_split).cumsum()
    start, size, pieces = np.zeros_like(shape), shape.copy(), []
    for size[axis], own in zip(sizes, np.split(order, ends[:-1])):
        pieces.append(sparse_slice(context, indices[own], values[own], shape, start, size))
        start[axis] += size[axis]
    return list(zip(*pieces))


not_differentiable("SparseConcat")
