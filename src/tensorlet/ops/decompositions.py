"""Matrix decompositions, and the matrix functions that rest on them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.elementwise import same_shapes
from tensorlet.ops.rules import UNKNOWN
from tensorlet.ops.solvers import adjoint_of, matrix_parts, require_matrices, square_shape, substitute

_VECTORS = "A vector's sign or phase, which the decomposition leaves open, may differ from TensorFlow's."
_MAX_ROOTS = 64


def _each(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """Applies a function to one matrix at a time. Where it fails, the result is NaN."""
    result = np.full(x.shape, np.nan, x.dtype)
    for index in np.ndindex(x.shape[:-2]) if x.size else ():
        with suppress(np.linalg.LinAlgError):
            result[index] = function(x[index])
    return result


def _finite(decompose: Callable[[np.ndarray], tuple], x: np.ndarray) -> list[np.ndarray]:
    """LAPACK refuses a whole batch for one matrix that is not finite. This gives NaN for that matrix alone."""
    sound = np.isfinite(x).all((-2, -1))
    if sound.all():
        return list(decompose(x))
    parts = decompose(np.where(sound[..., None, None], x, 0))
    return [np.where(sound[(..., *[None] * (part.ndim - sound.ndim))], part, np.nan) for part in parts]


@host_op("Cholesky", "BatchCholesky", shape=square_shape)
def cholesky(context: Context, x: np.ndarray) -> np.ndarray:
    require_matrices(x)
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        return np.tril(_each(np.linalg.cholesky, x))


@host_op("CholeskyGrad", "BatchCholeskyGrad", shape=square_shape)
def cholesky_grad(context: Context, root: np.ndarray, grad: np.ndarray) -> np.ndarray:
    require_matrices(root)
    same_shapes(root, grad)
    upper = np.tril(root).mT
    middle = np.tril(upper @ np.tril(grad))
    middle = (middle + np.tril(middle, -1).mT) / 2
    return substitute(upper, substitute(upper, middle, False).mT, False)


def _lu_shapes(c: ShapeContext) -> list[TensorShape]:
    return [square_shape(c), square_shape(c)[:-1]]


@host_op("Lu", shape=_lu_shapes)
def lu(context: Context, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both triangles in one matrix, and the order of the rows that partial pivoting chose."""
    require_matrices(x)
    size = x.shape[-1]
    if not x.size:
        return x, np.zeros(x.shape[:-1], np.int64)
    work = x.reshape(-1, size, size).copy()
    batch, order = np.arange(len(work)), np.tile(np.arange(size), (len(work), 1))
    for k in range(size):  # Crout's order, which spends its time in matrix products
        work[:, k:, k, None] -= work[:, k:, :k] @ work[:, :k, k, None]
        pivots = k + np.abs(work[:, k:, k]).argmax(1)
        for rows in (work, order):
            rows[batch, k], rows[batch, pivots] = rows[batch, pivots], rows[batch, k]
        if not (np.abs(work[:, k, k]) > 0).all():
            raise invalid("Input is not invertible.")
        work[:, k + 1 :, k] /= work[:, k, k, None]
        work[:, None, k, k + 1 :] -= work[:, None, k, :k] @ work[:, :k, k + 1 :]
    return work.reshape(x.shape), order.reshape(x.shape[:-1])


def _factor_shapes(c: ShapeContext) -> list[TensorShape]:
    batch, rows, columns = matrix_parts(c.shapes[0])
    least = None if rows is None or columns is None else min(rows, columns)
    left, right = (rows, columns) if c.attrs["full_matrices"] else (least, least)
    if c.op == "Qr":
        return [batch.concatenate([rows, left]), batch.concatenate([left, columns])]
    vectors = [batch.concatenate([rows, left]), batch.concatenate([columns, right])]
    return [batch.concatenate([least]), *(vectors if c.attrs["compute_uv"] else [UNKNOWN, UNKNOWN])]


@host_op("Qr", shape=_factor_shapes)
def qr(context: Context, x: np.ndarray, *, full_matrices: bool) -> tuple[np.ndarray, np.ndarray]:
    require_matrices(x, square=False)
    return np.linalg.qr(NUMPY.widen(x), "complete" if full_matrices else "reduced")


@host_op("Svd", "BatchSvd", shape=_factor_shapes, lacks=_VECTORS)
def svd(context: Context, x: np.ndarray, *, compute_uv: bool, full_matrices: bool) -> tuple[np.ndarray, ...]:
    require_matrices(x, square=False)
    if not compute_uv:
        return *_finite(lambda x: (np.linalg.svdvals(x),), x), np.zeros(()), np.zeros(())
    left, values, right = _finite(lambda x: np.linalg.svd(x, full_matrices), x)
    return values, left, adjoint_of(right)


def _eigen_shapes(c: ShapeContext) -> list[TensorShape]:
    return [square_shape(c)[:-1], square_shape(c) if c.attrs["compute_v"] else UNKNOWN]


@host_op("SelfAdjointEigV2", "BatchSelfAdjointEigV2", shape=_eigen_shapes, lacks=_VECTORS)
def self_adjoint_eig(context: Context, x: np.ndarray, *, compute_v: bool) -> tuple[np.ndarray, np.ndarray]:
    require_matrices(x)
    try:
        return np.linalg.eigh(x) if compute_v else (np.linalg.eigvalsh(x), np.zeros(()))
    except np.linalg.LinAlgError:
        raise invalid("Self-adjoint eigen decomposition was not successful. The input might not be valid.") from None


@host_op("Eig", shape=_eigen_shapes, lacks=f"{_VECTORS} So may the order of a real matrix's eigenvalues.")
def eig(context: Context, x: np.ndarray, *, compute_v: bool) -> tuple[np.ndarray, np.ndarray]:
    """A complex matrix's eigenvalues come by rising magnitude, a real one's as they are found."""
    require_matrices(x)
    try:
        values, vectors = np.linalg.eig(x)
    except np.linalg.LinAlgError:
        raise invalid("Eigen decomposition was not successful. The input might not be valid.") from None
    if x.dtype.kind == "c":
        order = np.argsort(np.abs(values), kind="stable")
        values, vectors = np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[..., None, :], -1)
    return values, vectors if compute_v else np.zeros(())


def _schur(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unitary Q and an upper triangular T with Q T Q* = matrix.

    Orthonormalised eigenvectors are such a Q as far as they are independent; what is left is treated again.
    """
    size, done = len(matrix), 0
    basis, triangle = np.eye(size, dtype=np.complex128), matrix.astype(np.complex128)
    negligible = 8 * size * np.finfo(np.float64).eps * np.abs(triangle).max()
    while (pending := np.flatnonzero(np.abs(np.tril(triangle, -1)).max(0)[done:] > negligible)).size:
        done += int(pending[0])
        turn = np.linalg.qr(np.linalg.eig(triangle[done:, done:])[1])[0]
        basis[:, done:] = basis[:, done:] @ turn
        triangle[:, done:] = triangle[:, done:] @ turn
        triangle[done:] = adjoint_of(turn) @ triangle[done:]
        done += 1
    return basis, np.triu(triangle)


def _triangular_root(triangle: np.ndarray) -> np.ndarray:
    """Fills in the square root one diagonal at a time."""
    root = np.diag(np.sqrt(np.diag(triangle)))
    for offset in range(1, len(root)):
        rows = np.arange(len(root) - offset)
        columns, between = rows + offset, rows[:, None] + np.arange(1, offset)
        rest = triangle[rows, columns] - (root[rows[:, None], between] * root[between, columns[:, None]]).sum(1)
        root[rows, columns] = np.where(rest == 0, 0, rest / (root[rows, rows] + root[columns, columns]))
    return root


def _square_root(matrix: np.ndarray) -> np.ndarray:
    basis, triangle = _schur(matrix)
    root = basis @ _triangular_root(triangle) @ adjoint_of(basis)
    if matrix.dtype.kind == "c":
        return root
    if np.abs(root.imag).max() > 4 * np.sqrt(np.finfo(matrix.dtype).eps) * np.abs(root).max():
        raise np.linalg.LinAlgError("no real square root")
    return root.real


def _logarithm(matrix: np.ndarray) -> np.ndarray:
    """Takes square roots until the series of 2 atanh((T - 1) / (T + 1)) converges quickly."""
    (basis, triangle), one = _schur(matrix), np.eye(len(matrix))
    for roots in range(_MAX_ROOTS):
        if np.linalg.norm(triangle - one, 1) < 0.25:
            ratio = substitute(triangle + one, triangle - one, False)
            total, square = np.zeros_like(ratio), ratio @ ratio
            for k in range(21, 0, -2):
                total = total @ square + one / k
            return basis @ (2.0 ** (roots + 1) * total @ ratio) @ adjoint_of(basis)
        triangle = _triangular_root(triangle)
    raise np.linalg.LinAlgError("no logarithm")


@host_op("MatrixSquareRoot", "MatrixLogarithm", shape=square_shape)
def matrix_function(context: Context, x: np.ndarray, *, op_name: str) -> np.ndarray:
    require_matrices(x)
    return _each(_square_root if op_name == "MatrixSquareRoot" else _logarithm, x)
