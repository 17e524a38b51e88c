"""Arithmetic on sparse tensors, and counts that come out sparse."""

from __future__ import annotations

import math

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.segments import add_scaled_rows
from tensorlet.core import dtypes
from tensorlet.core.arrays import (
    INT64,
    LONG_SUM,
    Array,
    Arrays,
    NotKnown,
    broadcast_shapes,
    invalid,
    normal_axis,
    summing_type,
)
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import (
    adjoint,
    axis_flags,
    conj,
    converted,
    extent_at,
    ints,
    joined,
    rank_value,
    shape_vector,
    shaped_like,
)
from tensorlet.ops.checks import require_rank
from tensorlet.ops.rules import dims, like
from tensorlet.ops.sparse.partitions import (
    check_bounds,
    check_sparse,
    extent,
    flat_indices,
    groups_of,
    largest,
    lengths_of,
    row_ids,
    sparse_like,
    sparse_shapes,
)
from tensorlet.ops.sparse.rearranging import in_given_order, reorder, values_at


def _reduce(function: np.ufunc, values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Adds, or takes the maximum of, the values in each of `count` groups. An empty group gives zero."""
    values = NUMPY.widen(values)
    limits.check_shape([count], values.itemsize)
    result = np.zeros(count, summing_type(values.dtype))
    if function is np.maximum:
        result[group] = values
    function.at(result, group, values.astype(result.dtype, copy=False))
    return result.astype(values.dtype, copy=False)


def _align(inputs: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The union of two sparse tensors' indices, each one's values there, and where both have one."""
    a_indices, a_values, a_shape, b_indices, b_values, b_shape = inputs
    check_sparse(a_indices, a_values, a_shape)
    check_sparse(b_indices, b_values, b_shape)
    if not a_shape.size or not np.array_equal(a_shape, b_shape):
        raise invalid(f"Operands must have one shape, of rank 1 or more, got {a_shape.tolist()} and {b_shape.tolist()}")
    indices, places = groups_of(np.concatenate([a_indices, b_indices]))
    a, b = np.zeros((2, len(indices)), a_values.dtype)
    a[places[: len(a_values)]], b[places[len(a_values) :]] = a_values, b_values
    in_a, in_b = np.zeros((2, len(indices)), bool)
    in_a[places[: len(a_values)]] = in_b[places[len(a_values) :]] = True
    if np.count_nonzero(in_a) + np.count_nonzero(in_b) < len(places):
        raise invalid("an operand has a repeated index")
    return indices, a, b, in_a & in_b


_UNORDERED = "Repeated indices are refused and unordered ones sorted; TensorFlow's result for them is undefined"


@host_op("SparseAdd", shape=sparse_like(2), lacks=_UNORDERED)
def sparse_add(context: Context, *inputs: np.ndarray) -> tuple:
    require_rank(inputs[6], 0, "thresh")
    indices, a, b, both = _align(inputs[:6])
    total = a + b
    keep = ~both | (inputs[6] <= np.abs(total if total.dtype.kind != "i" else total.astype(np.int64)))
    return indices.compress(keep, 0), total[keep], inputs[2]


@host_op("SparseAddGrad", shape=lambda c: [TensorShape([extent(shape)]) for shape in c.shapes[1:3]])
def sparse_add_grad(
    context: Context, gradient: np.ndarray, a_indices: np.ndarray, b_indices: np.ndarray, indices: np.ndarray
) -> tuple:
    require_rank(indices, 2, "sum_indices")
    for part, values in ((indices, gradient), (a_indices, None), (b_indices, None)):
        check_sparse(part, values, np.zeros(indices.shape[1], int))
    return values_at(indices, gradient, a_indices), values_at(indices, gradient, b_indices)


@gradient("SparseAdd")
def _sparse_add_backward(op: Applied, _: None, g: Tensor, __: None) -> Gradients:
    for_a, for_b = ops.SparseAddGrad(g, op.inputs[0], op.inputs[3], op.outputs[0])
    return None, for_a, None, None, for_b


@host_op("SparseSparseMaximum", "SparseSparseMinimum", shape=sparse_like(2), lacks=_UNORDERED)
def sparse_extremum(context: Context, *inputs: np.ndarray, op_name: str) -> tuple:
    indices, a, b, _ = _align(inputs)
    return indices, (np.maximum if op_name == "SparseSparseMaximum" else np.minimum)(a, b)


@host_op("SparseTensorDenseAdd", shape=like(3))
def sparse_dense_add(
    context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, b: np.ndarray
) -> np.ndarray:
    check_sparse(indices, values, shape)
    if tuple(shape) != b.shape:
        raise invalid(f"the shapes {shape.tolist()} and {list(b.shape)} differ, and this op does not broadcast")
    result = b.flatten()
    np.add.at(result, flat_indices(indices, b.shape), values)
    return result.reshape(b.shape)


gradient("SparseTensorDenseAdd")(lambda op, g: (None, ops.GatherNd(g, op.inputs[0]), None, g))


@host_op("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv", shape=like(1))
def sparse_dense_cwise(
    context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, dense: np.ndarray, *, op_name: str
) -> np.ndarray:
    check_sparse(indices, values, shape)
    extents = tuple(shape.tolist())
    if not extents or broadcast_shapes(extents, dense.shape) != extents:
        raise invalid(f"cannot broadcast the dense shape {list(dense.shape)} to the sparse shape {list(extents)}")
    check_bounds(indices, extents)
    columns = indices.T[len(extents) - dense.ndim :]
    other = dense[(*(0 if size == 1 else column for size, column in zip(dense.shape, columns)), ...)]
    if not op_name.endswith("Div"):
        return values + other if op_name.endswith("Add") else values * other
    if values.dtype.kind not in "iu":
        return values / other
    if values.size and not other.all():
        raise invalid("Integer division by zero")
    return (values - np.fmod(values, other)) // other


@gradient("SparseDenseCwiseMul", "SparseDenseCwiseDiv")
def _sparse_dense_cwise_gradient(op: Applied, g: Tensor) -> Gradients:
    indices, values, sparse_shape, dense = op.inputs
    ones = ops.Fill([ops.Size(sparse_shape) - rank_value(dense)], 1)
    shape = converted(joined(ones, shape_vector(dense)), dtypes.int64)
    points = indices % shape  # along a broadcast axis, all meet the one element
    met = conj(ops.GatherNd(ops.Reshape(dense, shape), points))
    parts = (g * met, g * conj(values)) if op.type.endswith("Mul") else (g / met, -g * conj(op.outputs[0]) / met)
    return None, parts[0], None, shaped_like(ops.ScatterNd(points, parts[1], shape), dense)


def _matmul_shape(c: ShapeContext) -> TensorShape:
    a, b = dims(c.as_shape(2), 2), dims(c.shapes[3], 2)
    return TensorShape([a[c.attrs["adjoint_a"]], b[not c.attrs["adjoint_b"]]])


@host_op("SparseTensorDenseMatMul", shape=_matmul_shape)
def sparse_dense_matmul(
    context: Context,
    indices: np.ndarray,
    values: np.ndarray,
    shape: np.ndarray,
    b: np.ndarray,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> np.ndarray:
    check_sparse(indices, values, shape)
    require_rank(b, 2, "b")
    values, b = NUMPY.widen(values), NUMPY.widen(b)
    if adjoint_a:
        indices, shape, values = indices[:, ::-1], shape[::-1], values.conj()
    if adjoint_b:
        b = b.T.conj()
    if len(shape) != 2 or shape[0] < 0 or shape[1] != len(b):
        raise invalid(f"Matrix size-incompatible: {shape.tolist()} times {list(b.shape)}, after any transposition")
    limits.check_shape([shape[0], b.shape[1]], b.itemsize)
    result = np.zeros((shape[0], b.shape[1]), b.dtype)
    if not (result.size and b.size and values.size):
        return result
    flat_indices(indices, shape.tolist())
    rows, columns = indices.T
    lengths = np.bincount(rows)
    order, starts = rows.argsort(kind="stable"), lengths.cumsum() - lengths
    for length in (
        np.flatnonzero(np.bincount(lengths)[1:]) + 1
    ):  # rows with equally many values make one batched product
        alike = np.flatnonzero(lengths == length)
        entries = order[starts[alike, None] + np.arange(length)]
        dtype = summing_type(b.dtype) if length > LONG_SUM else None
        result[alike] = np.einsum("rk,rkn->rn", values[entries], b.take(columns[entries], 0), dtype=dtype)
    return result


@traced("SparseTensorDenseMatMul")
def _(xp: Arrays, indices: Array, values: Array, shape: Array, b: Array, *, adjoint_a: bool, adjoint_b: bool) -> Array:
    if b.dtype.char not in "fd" or (b.ndim, values.ndim, shape.shape) != (2, 1, (2,)) or 0 in b.shape:
        raise NotKnown("only matrices of float32 and float64 have a routine")
    if indices.shape != (*values.shape, 2):
        raise NotKnown("its indices do not fit its values")
    b, indices = xp.transpose(b, (1, 0)) if adjoint_b else b, xp.cast(indices, INT64)
    outer, inner = (1, 0) if adjoint_a else (0, 1)
    xp.check(shape[inner] == xp.scalar(b.shape[0], shape.dtype), ValueError)
    routine = add_scaled_rows if b.dtype == np.float32 else add_scaled_rows.on_doubles
    totals = Result([xp.one_int(shape[outer]), b.shape[1]], np.float64)
    return routine(xp, b, b.shape[1], indices[:, inner], values, indices[:, outer], totals)[0]


@gradient("SparseTensorDenseMatMul")
def _sparse_dense_matmul_gradient(op: Applied, g: Tensor) -> Gradients:
    indices, values, shape, b = op.inputs
    flip_a, flip_b = op.attrs["adjoint_a"], op.attrs["adjoint_b"]
    rows, columns = ops.Unpack(indices, num=2, axis=1)[:: -1 if flip_a else 1]
    for_values = ops.Sum(ops.GatherV2(g, rows, 0) * conj(ops.GatherV2(adjoint(b) if flip_b else b, columns, 0)), 1)
    for_b = ops.SparseTensorDenseMatMul(indices, values, shape, g, adjoint_a=not flip_a)
    return None, conj(for_values) if flip_a else for_values, None, adjoint(for_b) if flip_b else for_b


def _reduce_shape(c: ShapeContext) -> TensorShape | list[TensorShape]:
    rank, axes, keep_dims = extent(c.shapes[2]), c.value(3), c.attrs["keep_dims"]
    shape = unknown_shape(rank if keep_dims else None)
    if rank is not None and axes is not None:
        reduced = {normal_axis(axis, rank) for axis in axes.ravel().tolist()}
        extents = enumerate(dims(c.as_shape(2), rank))
        shape = TensorShape([1 if i in reduced else n for i, n in extents if keep_dims or i not in reduced])
    return sparse_shapes(shape.rank) if c.op.endswith("Sparse") else shape


def _check_dense_shape(shape: np.ndarray) -> None:
    if min(extents := shape.tolist(), default=0) < 0 or math.prod(extents) >= 2**63:
        raise invalid(f"the dense shape {extents} is negative, or has more elements than int64 can count")


@host_op("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse", shape=_reduce_shape)
def sparse_reduce(
    context: Context,
    indices: np.ndarray,
    values: np.ndarray,
    shape: np.ndarray,
    axes: np.ndarray,
    *,
    keep_dims: bool,
    op_name: str,
) -> np.ndarray | tuple:
    check_sparse(indices, values, shape)
    _check_dense_shape(shape)
    kept = np.ones(len(shape), bool)
    kept[[normal_axis(axis, len(shape)) for axis in axes.ravel().tolist()]] = False
    indices, shape = (indices * kept, np.where(kept, shape, 1)) if keep_dims else (indices[:, kept], shape[kept])
    function = np.add if "Sum" in op_name else np.maximum
    if op_name.endswith("Sparse"):
        indices, group = groups_of(indices)
        return indices, _reduce(function, values, group, len(indices)), shape
    extents = shape.tolist()
    return _reduce(function, values, flat_indices(indices, extents), math.prod(extents)).reshape(extents)


@gradient("SparseReduceSum")
def _sparse_sum_gradient(op: Applied, g: Tensor) -> Gradients:
    indices, _, shape, axes = op.inputs
    kept = ops.SelectV2(axis_flags(extent_at(shape, 0), ints(axes)), 1, shape)
    return None, ops.GatherNd(ops.Reshape(g, kept), indices % kept)


@host_op("SparseSoftmax", shape=like(1))
def sparse_softmax(context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The result is in row-major order, whatever the order of `indices`."""
    check_sparse(indices, values, shape)
    _check_dense_shape(shape)
    if len(shape) < 2:
        raise invalid(f"Input should have rank >= 2, but received shape {shape.tolist()}")
    indices, values = reorder(indices, NUMPY.widen(values))
    rows, group = groups_of(indices[:, :-1])
    powers = np.exp(values - _reduce(np.maximum, values, group, len(rows))[group])
    return powers / _reduce(np.add, powers, group, len(rows))[group]


@gradient("SparseSoftmax")
def _sparse_softmax_gradient(op: Applied, g: Tensor) -> Gradients:
    (indices, _, shape), y = op.inputs, op.outputs[0]
    rows = ops.UniqueV2(ops.SparseReorder(indices, y, shape)[0][:, :-1], [0])[1]
    sums = ops.GatherV2(ops.UnsortedSegmentSum(g * y, rows, extent_at(y, 0)), rows, 0)
    return None, in_given_order((g - sums) * y, indices, shape)


def _count_shape(c: ShapeContext) -> list[TensorShape]:
    rank = {"D": c.shapes[0].rank, "S": extent(c.shapes[0], 1), "R": 2}[c.op[0]]
    return sparse_shapes(rank and min(rank, 2))


def _count_rows(op_name: str, inputs: tuple[np.ndarray, ...]) -> tuple[int | None, np.ndarray, np.ndarray]:
    """The number of rows, or None for a vector; each value's row; and the values."""
    if op_name.startswith("Ragged"):
        splits, values = inputs
        if len(lengths := lengths_of(splits, values.size)) < 1:
            raise invalid("Must provide at least 2 elements for the splits argument")
        return len(lengths), row_ids(lengths), values
    if op_name.startswith("Sparse"):
        indices, values, shape = inputs
        check_sparse(indices, values, shape)
        check_bounds(indices, shape.tolist())
        if not len(shape) or (len(shape) > 1 and shape[0] < 1):
            raise invalid(f"the dense shape must have at least one row, got {shape.tolist()}")
        return (None, np.zeros_like(values), values) if len(shape) == 1 else (int(shape[0]), indices[:, 0], values)
    (values,) = inputs
    if values.ndim == 1:
        return None, np.zeros_like(values), values
    if values.ndim != 2 or not len(values):
        raise invalid(f"Input must be a vector, or a matrix with at least one row, got shape {list(values.shape)}")
    return len(values), np.arange(len(values)).repeat(values.shape[1]), values


@host_op("DenseCountSparseOutput", "SparseCountSparseOutput", "RaggedCountSparseOutput", shape=_count_shape)
def count_sparse_output(
    context: Context, *inputs: np.ndarray, minlength: int, maxlength: int, binary_output: bool, op_name: str
) -> tuple:
    (batch, rows, values), weights = _count_rows(op_name, inputs[:-1]), inputs[-1]
    if weights.size and weights.shape != values.shape:
        raise invalid(f"Weights and values must have one shape, got {list(weights.shape)} and {list(values.shape)}")
    if values.size and values.min() < 0:
        raise invalid("Input values must all be non-negative")
    values = values.ravel()
    keep = values < maxlength if maxlength >= 0 else slice(None)
    indices, group = groups_of(np.column_stack([rows[keep], values[keep]]))
    if binary_output:
        counts: np.ndarray = np.ones(len(indices))
    else:
        counts = _reduce(np.add, weights.ravel()[keep], group, len(indices)) if weights.size else np.bincount(group)
    width = maxlength if maxlength >= 0 else max(largest(values) + 1, minlength)
    return (indices[:, 1:], counts, [width]) if batch is None else (indices, counts, [batch, width])


not_differentiable("SparseAddGrad")
