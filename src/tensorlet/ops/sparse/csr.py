"""CSR matrices: conversions and products. The gradient of one is another, with values in the same places."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import host_op
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import conj, relay
from tensorlet.ops.checks import of_kind, require_shape, scalar_item
from tensorlet.ops.rules import fixed, scalar, unknown
from tensorlet.ops.sparse.csr_values import SparseMatrix, summed


def matrix_of(value: Any, dtype: DType | None = None) -> SparseMatrix:
    if dtype is not None and of_kind(value, SparseMatrix, "a CSR matrix").values.dtype != dtype.storage:
        raise invalid(f"the CSR matrix holds {value.values.dtype}, not {dtype.name}")
    return of_kind(value, SparseMatrix, "a CSR matrix")


def _checked(indices: np.ndarray, extents: tuple[int, ...]) -> np.ndarray:
    if len(extents) not in (2, 3) or min(extents) < 0:
        raise invalid(f"a CSR matrix must have 2 or 3 dimensions, got shape {list(extents)}")
    limits.check_shape([math.prod(extents[:-1]) + 1], 8)
    if indices.shape[1:] != (len(extents),) or ((indices < 0) | (indices >= extents)).any():
        raise invalid(f"indices of shape {list(indices.shape)} do not all lie in a matrix of shape {list(extents)}")
    return indices.copy()


def _in_order(matrix: SparseMatrix) -> SparseMatrix:
    if (np.diff(matrix.rows) < 0).any():
        raise invalid("the indices must be in the order of their rows, as tf.sparse.reorder puts them")
    return matrix


@host_op("SparseTensorToCSRSparseMatrix", shape=scalar)
def from_sparse(context: Context, indices: np.ndarray, values: np.ndarray, dense_shape: np.ndarray) -> SparseMatrix:
    require_shape(values, indices.shape[:1], "values")
    extents = tuple(dense_shape.ravel().tolist())
    return _in_order(SparseMatrix(_checked(indices, extents), values.copy(), extents))


@host_op("DenseToCSRSparseMatrix", shape=scalar)
def from_dense(context: Context, x: np.ndarray, indices: np.ndarray) -> SparseMatrix:
    return _in_order(SparseMatrix(_checked(indices, x.shape), x[tuple(indices.T)], x.shape))


@host_op("CSRSparseMatrixToSparseTensor", shape=fixed([None, None], [None], [None]))
def to_sparse(context: Context, value: Any, *, type: DType) -> tuple[Any, ...]:
    matrix = matrix_of(value, type)
    return matrix.indices, matrix.values, matrix.extents


@host_op("CSRSparseMatrixToDense", shape=unknown)
def to_dense(context: Context, value: Any, *, type: DType) -> np.ndarray:
    limits.check_shape((matrix := matrix_of(value, type)).extents, type.size)
    dense = np.zeros(matrix.extents, type.storage)
    dense[tuple(matrix.indices.T)] = matrix.values
    return dense


@host_op("CSRSparseMatrixComponents", shape=fixed([None]))
def components(context: Context, value: Any, index: np.ndarray, *, type: DType) -> tuple[np.ndarray, ...]:
    """The row pointers, columns and values of one matrix of the batch."""
    matrix, number = matrix_of(value, type), scalar_item(index, "index")
    if not 0 <= number < math.prod(matrix.extents[:-2]):
        raise invalid(f"there is no matrix {number} in a batch of shape {list(matrix.extents)}")
    starts = matrix.row_starts()[number * matrix.extents[-2] : (number + 1) * matrix.extents[-2] + 1]
    return starts - starts[0], matrix.indices[starts[0] : starts[-1], -1], matrix.values[starts[0] : starts[-1]]


@host_op("SparseMatrixNNZ", shape=unknown)
def count_values(context: Context, value: Any) -> Any:
    matrix = matrix_of(value)
    return (
        len(matrix.values) if len(matrix.extents) == 2 else np.bincount(matrix.indices[:, 0], None, matrix.extents[0])
    )


@host_op("SparseMatrixTranspose", shape=scalar)
def transpose(context: Context, value: Any, *, conjugate: bool, type: DType) -> SparseMatrix:
    return matrix_of(value, type).transposed(conjugate)


def _is_turned(transposes: bool, adjoint: bool) -> bool:
    if transposes and adjoint:
        raise invalid("an operand cannot be both transposed and adjoint")
    return transposes or adjoint


def _require_product(a: tuple[int, ...], b: tuple[int, ...]) -> None:
    if len(a) != len(b) or a[:-2] != b[:-2] or a[-1] != b[-2]:
        raise invalid(f"cannot multiply matrices of shapes {list(a)} and {list(b)}")


@host_op("SparseMatrixMatMul", shape=unknown)
def times_dense(
    context: Context, a: Any, b: np.ndarray, *, T: DType, transpose_a: bool, transpose_b: bool, adjoint_a: bool,
    adjoint_b: bool, transpose_output: bool, conjugate_output: bool,
) -> np.ndarray:  # fmt: skip
    a = matrix_of(a, T).transposed(adjoint_a) if _is_turned(transpose_a, adjoint_a) else matrix_of(a, T)
    b = (b.conj() if adjoint_b else b).mT if _is_turned(transpose_b, adjoint_b) else b
    _require_product(a.extents, b.shape)
    limits.check_shape([max(len(a.values), math.prod(a.extents[:-1])), b.shape[-1]], b.itemsize)
    rows, starts = np.unique(a.rows, return_index=True)
    product = np.zeros((math.prod(a.extents[:-1]), b.shape[-1]), b.dtype)
    product[rows] = np.add.reduceat(a.values[:, None] * b[(*a.indices[:, :-2].T, a.indices[:, -1])], starts)
    product = (product.conj() if conjugate_output else product).reshape(*a.extents[:-1], b.shape[-1])
    return product.mT.copy() if transpose_output else product


@host_op("SparseMatrixSparseMatMul", shape=scalar)
def times_sparse(
    context: Context, a: Any, b: Any, *, type: DType, transpose_a: bool, transpose_b: bool, adjoint_a: bool,
    adjoint_b: bool,
) -> SparseMatrix:  # fmt: skip
    """Pairs each value of `a` with the row of `b` that its column names, and sums the products by place."""
    a = matrix_of(a, type).transposed(adjoint_a) if _is_turned(transpose_a, adjoint_a) else matrix_of(a, type)
    b = matrix_of(b, type).transposed(adjoint_b) if _is_turned(transpose_b, adjoint_b) else matrix_of(b, type)
    _require_product(a.extents, b.extents)
    bounds, wanted = b.row_starts(), a.indices[:, :-2].sum(1) * a.extents[-1] + a.indices[:, -1]
    counts = np.diff(bounds)[wanted]
    limits.check_shape([int(counts.sum()), len(a.extents)], 8)
    of_a = np.arange(len(wanted)).repeat(counts)
    of_b = np.arange(len(of_a)) + (bounds[wanted + 1] - counts.cumsum())[of_a]
    indices = np.hstack([a.indices[of_a, :-1], b.indices[of_b, -1:]])
    return summed(indices, a.values[of_a] * b.values[of_b], (*a.extents[:-1], b.extents[-1]))


def _parts(matrix: Tensor, dtype: DType) -> Any:
    return ops.CSRSparseMatrixToSparseTensor(matrix, type=dtype)


@gradient("SparseTensorToCSRSparseMatrix")
def _from_sparse_gradient(op: Applied, g: Tensor) -> Gradients:
    return None, _parts(g, op.inputs[1].dtype)[1]


@gradient("CSRSparseMatrixToSparseTensor", zeros=False)
def _to_sparse_gradient(op: Applied, _: Any, g: Tensor, __: Any) -> Gradients:
    return ops.SparseTensorToCSRSparseMatrix(op.outputs[0], g, op.outputs[2])


@gradient("DenseToCSRSparseMatrix")
def _from_dense_gradient(op: Applied, g: Tensor) -> Gradients:
    return ops.CSRSparseMatrixToDense(g, type=op.inputs[0].dtype)


@gradient("CSRSparseMatrixToDense")
def _to_dense_gradient(op: Applied, g: Tensor) -> Gradients:
    return ops.DenseToCSRSparseMatrix(g, _parts(op.inputs[0], g.dtype)[0])


gradient("SparseMatrixTranspose")(lambda op, g: relay(op, op.type, g, type=op.attrs["type"]))


def _turned(op: Applied, side: str, matrix: Tensor, dtype: DType) -> Tensor:
    """An operand as the product takes it. Doing the same to its gradient undoes that."""
    if not (op.attrs[f"transpose_{side}"] or op.attrs[f"adjoint_{side}"]):
        return matrix
    if matrix.dtype is dtypes.variant:
        return ops.SparseMatrixTranspose(matrix, conjugate=op.attrs[f"adjoint_{side}"], type=dtype)
    return _swapped(conj(matrix) if op.attrs[f"adjoint_{side}"] else matrix)


def _swapped(x: Tensor) -> Tensor:
    return ops.Einsum([x], equation="...ij->...ji")


@gradient("SparseMatrixMatMul")
def _times_dense_gradient(op: Applied, g: Tensor) -> Gradients:
    a, b = (_turned(op, side, x, g.dtype) for side, x in zip("ab", op.inputs))
    g = _swapped(g) if op.attrs["transpose_output"] else g
    g = conj(g) if op.attrs["conjugate_output"] else g
    indices, _, shape = _parts(a, g.dtype)
    columns = ops.ConcatV2([indices[:, :-2], indices[:, -1:]], 1)
    values = ops.Sum(ops.GatherNd(g, indices[:, :-1]) * conj(ops.GatherNd(b, columns)), 1)
    found = ops.SparseTensorToCSRSparseMatrix(indices, values, shape), ops.SparseMatrixMatMul(a, g, adjoint_a=True)
    return [_turned(op, side, x, g.dtype) for side, x in zip("ab", found)]


def _in_places_of(model: Tensor, matrix: Tensor, dtype: DType) -> Tensor:
    """The values of a product where `model` has values."""
    (wanted, _, shape), (indices, values, _) = _parts(model, dtype), _parts(matrix, dtype)
    strides = ops.Cumprod(shape, 0, exclusive=True, reverse=True)
    held, keys = (ops.Sum(x * strides, 1) for x in (indices, wanted))
    held, zero = ops.ConcatV2([held, as_tensor([2**63 - 1], dtypes.int64)], 0), as_tensor([0], dtype)
    places = ops.LowerBound(held[None], keys[None])[0]
    found = ops.GatherV2(ops.ConcatV2([values, zero], 0), places, 0)
    found = ops.SelectV2(ops.Equal(ops.GatherV2(held, places, 0), keys), found, zero)
    return ops.SparseTensorToCSRSparseMatrix(wanted, found, shape)


@gradient("SparseMatrixSparseMatMul")
def _times_sparse_gradient(op: Applied, g: Tensor) -> Gradients:
    dtype = dtypes.as_dtype(op.attrs["type"])
    a, b = (_turned(op, side, x, dtype) for side, x in zip("ab", op.inputs))
    for_a = _in_places_of(a, ops.SparseMatrixSparseMatMul(g, b, type=dtype, adjoint_b=True), dtype)
    for_b = _in_places_of(b, ops.SparseMatrixSparseMatMul(a, g, type=dtype, adjoint_a=True), dtype)
    return _turned(op, "a", for_a, dtype), _turned(op, "b", for_b, dtype)


not_differentiable("SparseMatrixNNZ")
