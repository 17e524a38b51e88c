"""Linear systems, inverses and determinants, for batches of matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.base import cancellation
from tensorlet.core.arrays import Array, Arrays, broadcast_shapes, invalid
from tensorlet.core.context import Context
from tensorlet.core.conversion import as_tensor
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import (
    adjoint,
    conj,
    converted,
    extent_at,
    joined,
    masked,
    placed,
    relay,
    reshaped,
    shape_vector,
    unbroadcast,
)
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.linalg import small_matrices  # noqa: F401  (registers the compiled forms)
from tensorlet.ops.linalg.matmul import batch_product
from tensorlet.ops.rules import broadcast_partial, dims, like


def matrix_parts(shape: TensorShape) -> tuple[TensorShape, int | None, int | None]:
    """For shape rules: the batch, the rows and the columns."""
    return shape.with_rank_at_least(2)[:-2], shape[-2], shape[-1]


def square_shape(c: ShapeContext) -> TensorShape:
    batch, rows, columns = matrix_parts(c.shapes[0])
    (size,) = dims(TensorShape([rows]).merge_with([columns]), 1)
    return batch.concatenate([size, size])


DIRECT_PACE, ITERATIVE_PACE = 2e10, 5e8
"""Roughly how large the cube of a matrix's side is that one core factorises, or diagonalises, in a second."""


def require_matrices(x: np.ndarray, square: bool = True, pace: float = DIRECT_PACE) -> None:
    """LAPACK cannot be interrupted, so under a timeout there must also be time for the cube of the size at `pace`."""
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise invalid(f"Input must hold {'square ' * square}matrices, got shape {list(x.shape)}")
    cancellation.require_time(x.size * min(x.shape[-2:]) / pace)


def adjoint_of(x: np.ndarray) -> np.ndarray:
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


def _require_system(matrix: np.ndarray, rhs: np.ndarray, square: bool = True) -> None:
    require_matrices(matrix, square)
    if matrix.shape[:-1] != rhs.shape[:-1]:
        raise invalid(f"the matrix {list(matrix.shape)} and right-hand side {list(rhs.shape)} are incompatible")


def finite_only(decompose: Callable[[np.ndarray], Sequence[np.ndarray]], x: np.ndarray) -> list[np.ndarray]:
    """Gives NaN for each matrix that is not finite. LAPACK may refuse its whole batch, or never return."""
    sound = np.isfinite(x).all((-2, -1))
    if sound.all():
        return list(decompose(x))
    return [_only_where(sound, part) for part in decompose(np.where(sound[..., None, None], x, 0))]


def _only_where(sound: np.ndarray, results: np.ndarray) -> np.ndarray:
    return np.where(sound[(..., *[None] * (np.ndim(results) - sound.ndim))], results, np.nan)


def _not_finite(x: np.ndarray) -> list[tuple[int, ...]]:
    """Which matrices hold NaN or infinity. LAPACK takes shortcuts that can lose those."""
    return [] if np.isfinite(x).all() else [*map(tuple, np.argwhere(~np.isfinite(x).all((-2, -1))))]


def _eliminated(matrix: np.ndarray) -> tuple[np.ndarray, int]:
    """Gaussian elimination with no shortcut, and the sign of its row exchanges. Columns past the square go along."""
    work, sign = matrix.copy(), 1
    for k in range(len(work)):
        cancellation.poll()
        if pivot := int(np.abs(work[k:, k]).argmax()):
            work[[k, k + pivot]], sign = work[[k + pivot, k]], -sign
        factors = work[k + 1 :, k] / (work[k, k] or 1)
        work[k + 1 :, k + 1 :] -= factors[:, None] * work[k, k + 1 :]
    return work, sign


def _solve(matrix: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    unsound, size = _not_finite(matrix), matrix.shape[-1]
    sound = matrix.copy() if unsound else matrix
    for index in unsound:
        sound[index] = np.eye(size)
    try:
        result = np.linalg.solve(sound, rhs)
    except np.linalg.LinAlgError:
        raise invalid("Input matrix is not invertible.") from None
    for index in unsound:
        work, _ = _eliminated(np.hstack([matrix[index], result[index]]))
        if not work.diagonal().all():
            raise invalid("Input matrix is not invertible.")
        result[index] = substitute(work[:, :size], work[:, size:], False)
    return result


@host_op("MatrixInverse", "BatchMatrixInverse", shape=square_shape)
def inverse(context: Context, x: np.ndarray, *, adjoint: bool) -> np.ndarray:
    require_matrices(x)
    x = NUMPY.widen(x)
    return _solve(adjoint_of(x) if adjoint else x, np.eye(x.shape[-1], dtype=x.dtype))


@gradient("MatrixInverse")
def _inverse_gradient(op: Applied, g: Tensor) -> Gradients:
    y = op.outputs[0]
    result = -batch_product(y, batch_product(g, y, False, True), True)
    return adjoint(result) if op.attrs["adjoint"] else result


@host_op("MatrixDeterminant", "BatchMatrixDeterminant", shape=lambda c: square_shape(c)[:-2])
def determinant(context: Context, x: np.ndarray) -> np.ndarray:
    require_matrices(x)
    result = np.array(np.linalg.det(x))
    for index in _not_finite(x):
        work, sign = _eliminated(x[index])
        result[index] = sign * work.diagonal().prod()
    return result


@host_op("LogMatrixDeterminant", shape=lambda c: square_shape(c)[:-2])
def log_determinant(context: Context, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    require_matrices(x)
    signs, logarithms = map(np.array, np.linalg.slogdet(x))
    for index in _not_finite(x):
        work, sign = _eliminated(x[index])
        signs[index], logarithms[index] = sign * np.sign(work.diagonal()).prod(), np.log(abs(work.diagonal())).sum()
    return signs, logarithms


def identity_matrix(size: Any, like: Tensor) -> Tensor:
    return ops.MatrixDiag(ops.Fill([size], as_tensor(1, like.dtype)))


def recomposed(left: Tensor, values: Tensor, right: Tensor) -> Tensor:
    """`left @ diag(values) @ adjoint(right)`."""
    return batch_product(left * converted(values, left.dtype)[..., None, :], right, False, True)


def _adjoint_pseudoinverse(x: Tensor) -> tuple[Tensor, Tensor]:
    """Also gives which matrices are singular.

    The decomposition only fills in the null space. Its own gradient is undefined where singular values are equal, as
    an identity matrix's are, so higher orders go through the inverse alone.
    """
    values, left, right = ops.Svd(ops.StopGradient(x))
    values = converted(values, x.dtype.real_dtype)
    largest, size = values[..., :1], converted(as_tensor(extent_at(x, -1)), values.dtype)
    null = values <= largest * size * float(np.finfo(values.dtype.storage).eps)
    scale = ops.SelectV2(largest > 0, largest, 1)
    filled = ops.MatrixInverse(x + recomposed(left, masked(null, scale), right), adjoint=True)
    return filled - recomposed(left, masked(null, 1 / scale), right), ops.Any(null, -1)


@gradient("MatrixDeterminant")
def _determinant_gradient(op: Applied, g: Tensor) -> Gradients:
    """The cofactors. Those of a singular matrix come from the products of all its singular values but one."""
    inverted, singular = _adjoint_pseudoinverse(op.inputs[0])
    values, left, right = ops.Svd(op.inputs[0])
    others = ops.Cumprod(values, -1, exclusive=True) * ops.Cumprod(values, -1, exclusive=True, reverse=True)
    phase = conj(ops.MatrixDeterminant(left)) * ops.MatrixDeterminant(right)
    direction = ops.SelectV2(singular[..., None, None], recomposed(left, others, right), inverted)
    return (g * ops.SelectV2(singular, phase, conj(op.outputs[0])))[..., None, None] * direction


@gradient("LogMatrixDeterminant")
def _log_determinant_gradient(op: Applied, g_sign: Tensor, g: Tensor) -> Gradients:
    if g.dtype.is_complex:  # the logarithm is real, and the sign turns with the determinant
        turn = g_sign * conj(op.outputs[0])
        g = (g + conj(g) + turn - conj(turn)) / 2
    return g[..., None, None] * _adjoint_pseudoinverse(op.inputs[0])[0]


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
    if scalar_item(l2, "l2_regularizer") < 0:
        raise invalid(f"l2_regularizer must be >= 0, got {l2}")
    if not fast:
        cutoff = np.finfo(matrix.dtype).eps * min(matrix.shape[-2:])
        return finite_only(lambda x: [np.linalg.pinv(x, cutoff)], matrix)[0] @ rhs
    tall, other = matrix.shape[-2] >= matrix.shape[-1], adjoint_of(matrix)
    gram = other @ matrix if tall else matrix @ other
    try:
        root = np.linalg.cholesky(gram + l2 * np.eye(gram.shape[-1]))
    except np.linalg.LinAlgError:
        raise invalid("Input matrix was rank deficient or ill-conditioned. Try fast=False or a regularizer.") from None
    solution = substitute(adjoint_of(root), substitute(root, other @ rhs if tall else rhs, True), False)
    return solution if tall else other @ solution


@gradient("MatrixSolveLs")
def _least_squares_gradient(op: Applied, g: Tensor) -> Gradients:
    """Tall and wide matrices have different normal equations. If the shape is not static, both are solved."""
    if not op.attrs["fast"]:
        raise ValueError("Gradient not defined for fast=False")
    (a, b, l2), x = op.inputs, op.outputs[0]
    is_tall = extent_at(a, -2) >= extent_at(a, -1)

    def solved(tall: bool, rhs: Tensor) -> Tensor:
        gram = batch_product(a, a, tall, not tall)
        unit = identity_matrix(extent_at(gram, -1), a)
        return ops.MatrixSolve(
            ops.SelectV2(ops.Equal(is_tall, tall), gram + unit * converted(ops.StopGradient(l2), a.dtype), unit), rhs
        )

    def gradients(tall: bool) -> list[Tensor]:
        if tall:
            weights = solved(True, g)
            for_b, left, right = batch_product(a, weights), b - batch_product(a, x), weights
        else:
            for_b = solved(False, batch_product(a, g))
            left, right = solved(False, b), g - batch_product(a, for_b, True)
        return [batch_product(left, right, False, True) - batch_product(for_b, x, False, True), for_b]

    if isinstance(is_tall, Tensor):
        return [ops.SelectV2(is_tall, *pair) for pair in zip(gradients(True), gradients(False))]
    return gradients(is_tall)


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


@gradient("MatrixSolve", "MatrixTriangularSolve", "BandedTriangularSolve")
def _solve_gradient(op: Applied, g: Tensor) -> Gradients:
    (matrix, rhs), x, flipped = op.inputs, op.outputs[0], op.attrs["adjoint"]
    for_rhs = relay(op, op.type, matrix, g, adjoint=not flipped)
    left, right = (x, for_rhs) if flipped else (for_rhs, x)
    for_matrix = -batch_product(left, right, False, True)
    if op.type == "MatrixTriangularSolve":
        for_matrix = ops.MatrixBandPart(for_matrix, *((-1, 0) if op.attrs["lower"] else (0, -1)))
    elif op.type == "BandedTriangularSolve":
        reach = ops.Minimum(extent_at(matrix, -2), extent_at(matrix, -1)) - 1
        bands = ops.MatrixDiagPartV3(
            for_matrix, [-reach, 0] if op.attrs["lower"] else [0, reach], 0, align="LEFT_RIGHT"
        )
        bands = reshaped(bands, joined(shape_vector(x)[:-2], [reach + 1, extent_at(matrix, -1)]))
        shape = joined(shape_vector(x)[:-2], shape_vector(matrix)[-2:])
        for_matrix = placed(bands, shape, 0 if op.attrs["lower"] else shape - shape_vector(bands))
    return unbroadcast(for_matrix, matrix), unbroadcast(for_rhs, rhs)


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


def _neighbours(x: Tensor) -> list[Tensor]:
    """What the upper, main and lower diagonals meet: each row's next row, itself and the one before, or zeros."""
    zeros = ops.ZerosLike(x[..., :1, :])
    return [ops.ConcatV2([x[..., 1:, :], zeros], -2), x, ops.ConcatV2([zeros, x[..., :-1, :]], -2)]


def _diagonal_gradients(g: Tensor, x: Tensor) -> list[Tensor]:
    """The three diagonals of `g @ adjoint(x)`, each as a matrix of one row."""
    return [ops.Sum(g * rows, -1)[..., None, :] for rows in _neighbours(conj(x))]


def _adjoint_diagonals(above: Tensor, main: Tensor, below: Tensor) -> list[Tensor]:
    above, below = (conj(adjoint(_neighbours(adjoint(row))[side])) for row, side in ((below, 0), (above, 2)))
    return [above, conj(main), below]


@gradient("TridiagonalSolve")
def _tridiagonal_solve_gradient(op: Applied, g: Tensor) -> Gradients:
    diagonals = _adjoint_diagonals(*ops.Split(-2, op.inputs[0], num_split=3))
    for_rhs = relay(op, op.type, ops.ConcatV2(diagonals, -2), g)
    return -ops.ConcatV2(_diagonal_gradients(for_rhs, op.outputs[0]), -2), for_rhs


@gradient("TridiagonalMatMul")
def _tridiagonal_matmul_gradient(op: Applied, g: Tensor) -> Gradients:
    return [*_diagonal_gradients(g, op.inputs[3]), ops.TridiagonalMatMul(*_adjoint_diagonals(*op.inputs[:3]), g)]
