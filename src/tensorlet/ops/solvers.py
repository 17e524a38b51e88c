"""Linear systems, inverses and determinants, for batches of matrices."""

from __future__ import annotations

import numpy as np

from tensorlet.core.arrays import Array, Arrays, broadcast_shapes, invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op, op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.rules import broadcast_partial, dims, like
from tensorlet.ops.shaping import require_scalar


def matrix_parts(shape: TensorShape) -> tuple[TensorShape, int | None, int | None]:
    """For shape rules: the batch, the rows and the columns."""
    return shape.with_rank_at_least(2)[:-2], shape[-2], shape[-1]


def square_shape(c: ShapeContext) -> TensorShape:
    batch, rows, columns = matrix_parts(c.shapes[0])
    (size,) = dims(TensorShape([rows]).merge_with([columns]), 1)
    return batch.concatenate([size, size])


def require_matrices(x: np.ndarray, square: bool = True) -> None:
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise invalid(f"Input must hold {'square ' * square}matrices, got shape {list(x.shape)}")


def adjoint_of(x: np.ndarray) -> np.ndarray:
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


def _require_system(matrix: np.ndarray, rhs: np.ndarray, square: bool = True) -> None:
    require_matrices(matrix, square)
    if matrix.shape[:-1] != rhs.shape[:-1]:
        raise invalid(f"the matrix {list(matrix.shape)} and right-hand side {list(rhs.shape)} are incompatible")


def _solve(matrix: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.solve(matrix, rhs)
    except np.linalg.LinAlgError:
        raise invalid("Input matrix is not invertible.") from None


@host_op("MatrixInverse", "BatchMatrixInverse", shape=square_shape)
def inverse(context: Context, x: np.ndarray, *, adjoint: bool) -> np.ndarray:
    require_matrices(x)
    x = NUMPY.widen(x)
    return _solve(adjoint_of(x) if adjoint else x, np.eye(x.shape[-1], dtype=x.dtype))


@host_op("MatrixDeterminant", "BatchMatrixDeterminant", shape=lambda c: square_shape(c)[:-2])
def determinant(context: Context, x: np.ndarray) -> np.ndarray:
    require_matrices(x)
    return np.linalg.det(x)


@host_op("LogMatrixDeterminant", shape=lambda c: square_shape(c)[:-2])
def log_determinant(context: Context, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    require_matrices(x)
    return np.linalg.slogdet(x)


def _solution_shape(c: ShapeContext) -> TensorShape:
    (batch, _, unknowns), (other, _, columns) = matrix_parts(c.shapes[0]), matrix_parts(c.shapes[1])
    batch = broadcast_partial(batch, other) if "Triangular" in c.op else batch.merge_with(other)
    return batch.concatenate([unknowns, columns])


@host_op("MatrixSolve", "BatchMatrixSolve", shape=_solution_shape)
def solve(context: Context, matrix: np.ndarray, rhs: np.ndarray, *, adjoint: bool) -> np.ndarray:
    _require_system(matrix, rhs)
    return _solve(adjoint_of(matrix) if adjoint else matrix, rhs) if rhs.size else rhs


@host_op("MatrixSolveLs", "BatchMatrixSolveLs", shape=_solution_shape)
def least_squares(context: Context, matrix: np.ndarray, rhs: np.ndarray, l2: np.ndarray, *, fast: bool) -> np.ndarray:
    """`fast` solves the regularised normal equations. Otherwise `l2` is unused, and the solution is the shortest."""
    _require_system(matrix, rhs, square=False)
    require_scalar(l2, "l2_regularizer")
    if l2 < 0:
        raise invalid(f"l2_regularizer must be >= 0, got {l2}")
    if not fast:
        return np.linalg.pinv(matrix, np.finfo(matrix.dtype).eps * min(matrix.shape[-2:])) @ rhs
    tall, other = matrix.shape[-2] >= matrix.shape[-1], adjoint_of(matrix)
    gram = other @ matrix if tall else matrix @ other
    try:
        root = np.linalg.cholesky(gram + l2 * np.eye(gram.shape[-1]))
    except np.linalg.LinAlgError:
        raise invalid("Input matrix was rank deficient or ill-conditioned. Try fast=False or a regularizer.") from None
    solution = substitute(adjoint_of(root), substitute(root, other @ rhs if tall else rhs, True), False)
    return solution if tall else other @ solution


def substitute(matrix: np.ndarray, rhs: np.ndarray, lower: bool) -> np.ndarray:
    """Solves a triangular system, half by half. The other triangle is never read."""
    shape = (*broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2]), *rhs.shape[-2:])
    result = np.array(np.broadcast_to(rhs, shape), np.result_type(matrix, rhs), order="C")

    def eliminate(start: int, stop: int) -> None:
        if stop - start == 1:
            result[..., start, :] /= matrix[..., start, start, None]
        elif stop > start:
            middle = (start + stop) // 2
            first, second = [slice(start, middle), slice(middle, stop)][:: 1 if lower else -1]
            eliminate(first.start, first.stop)
            result[..., second, :] -= matrix[..., second, first] @ result[..., first, :]
            eliminate(second.start, second.stop)

    eliminate(0, shape[-2])
    return result


def _require_rows(matrix: np.ndarray, rhs: np.ndarray) -> None:
    if rhs.ndim < 2 or rhs.shape[-2] != matrix.shape[-1]:
        raise invalid(f"the matrix {list(matrix.shape)} and right-hand side {list(rhs.shape)} are incompatible")


@host_op("MatrixTriangularSolve", "BatchMatrixTriangularSolve", shape=_solution_shape)
def triangular_solve(context: Context, matrix: np.ndarray, rhs: np.ndarray, *, lower: bool, adjoint: bool) -> Array:
    require_matrices(matrix)
    _require_rows(matrix, rhs)
    return substitute(adjoint_of(matrix) if adjoint else matrix, rhs, lower != adjoint)


@host_op("BandedTriangularSolve", shape=_solution_shape)
def banded_solve(context: Context, bands: np.ndarray, rhs: np.ndarray, *, lower: bool, adjoint: bool) -> np.ndarray:
    """`bands` holds the diagonals from the highest down, with each entry in the place of its row."""
    require_matrices(bands, square=False)
    _require_rows(bands, rhs)
    if not bands.size or not rhs.size:
        raise invalid(f"the bands {list(bands.shape)} and right-hand side {list(rhs.shape)} must not be empty")
    count, size = bands.shape[-2:]
    shape = (*broadcast_shapes(bands.shape[:-2], rhs.shape[:-2]), *rhs.shape[-2:])
    result, bands = np.array(np.broadcast_to(rhs, shape)), bands.conj() if adjoint else bands
    main, forward = 0 if lower else count - 1, lower != adjoint
    for row in range(size) if forward else reversed(range(size)):
        known = np.arange(max(row - count + 1, 0), row) if forward else np.arange(row + 1, min(row + count, size))
        entries = bands[..., main + known - row, known] if adjoint else bands[..., main + row - known, row]
        result[..., row, :] -= (entries[..., None] * result[..., known, :]).sum(-2)
        result[..., row, :] /= bands[..., main, row, None]
    return result


@host_op("TridiagonalSolve", shape=like(1))
def tridiagonal_solve(context: Context, diagonals: np.ndarray, rhs: np.ndarray, *, partial_pivoting: bool) -> Array:
    """Gaussian elimination, in which a swap of rows fills in a second upper diagonal. A singular system gives NaN."""
    if rhs.ndim < 2 or diagonals.shape != (*rhs.shape[:-2], 3, rhs.shape[-2]):
        raise invalid(f"diagonals {list(diagonals.shape)} must be [..., 3, rows] for the system {list(rhs.shape)}")
    size = rhs.shape[-2]
    # Each row as its three entries from the first that is not zero, then its right-hand side.
    rows = np.moveaxis(np.concatenate([diagonals[..., ::-1, :].mT, rhs], -1), -2, 0).copy()
    if size:
        rows[-1, ..., 2] = 0

    def advanced(row: np.ndarray) -> np.ndarray:
        return np.concatenate([row[..., 1:3], np.zeros_like(row[..., :1]), row[..., 3:]], -1)

    rows[:1] = advanced(rows[:1])
    for i in range(size - 1):
        swap = (abs(rows[i, ..., :1]) < abs(rows[i + 1, ..., :1])) & partial_pivoting
        pivot, other = np.where(swap, rows[i + 1], rows[i]), np.where(swap, rows[i], rows[i + 1])
        rows[i], rows[i + 1] = pivot, advanced(other - other[..., :1] / pivot[..., :1] * pivot)
    result = np.zeros((size + 2, *rhs.shape[:-2], rhs.shape[-1]), rhs.dtype)
    for i, row in zip(reversed(range(size)), rows[::-1]):
        result[i] = (row[..., 3:] - row[..., 1:2] * result[i + 1] - row[..., 2:3] * result[i + 2]) / row[..., :1]
    return np.moveaxis(np.where((rows[..., :1] == 0).any(0), np.nan, result[:size]), 0, -2)


@op("TridiagonalMatMul", shape=like(3))
def tridiagonal_matmul(xp: Arrays, above: Array, main: Array, below: Array, rhs: Array) -> Array:
    if rhs.ndim < 2 or any(x.shape != (*rhs.shape[:-2], 1, rhs.shape[-2]) for x in (above, main, below)):
        raise invalid(f"each diagonal must be [..., 1, rows] for a right-hand side of shape {list(rhs.shape)}")
    if rhs.size == 0:
        return rhs
    above, main, below = (xp.moveaxis(x, -1, -2) for x in (above, main, below))
    batch = [(0, 0)] * (rhs.ndim - 2)
    upper = xp.pad(above[..., :-1, :] * rhs[..., 1:, :], [*batch, (0, 1), (0, 0)])
    return main * rhs + upper + xp.pad(below[..., 1:, :] * rhs[..., :-1, :], [*batch, (1, 0), (0, 0)])
