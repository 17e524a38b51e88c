"""Matrix decompositions, and the matrix functions that rest on them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from tensorlet.base import cancellation
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import (
    adjoint,
    conj,
    converted,
    extent_at,
    joined,
    masked,
    relay,
    reshaped,
    shape_vector,
    shaped_like,
)
from tensorlet.ops.linalg.matmul import batch_product
from tensorlet.ops.linalg.solvers import (
    ITERATIVE_PACE,
    adjoint_of,
    finite_only,
    identity_matrix,
    matrix_parts,
    recomposed,
    require_matrices,
    square_shape,
    substitute,
)
from tensorlet.ops.math.elementwise import same_shapes
from tensorlet.ops.rules import UNKNOWN

_VECTORS = "A vector's sign or phase, which the decomposition leaves open, may differ from TensorFlow's."
_MAX_ROOTS = 64


def _each(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """Applies a function to one matrix at a time. Where it fails, the result is NaN."""
    result = np.full(x.shape, np.nan, x.dtype)
    for index in np.ndindex(x.shape[:-2]) if x.size else ():
        with suppress(np.linalg.LinAlgError):
            result[index] = function(x[index])
    return result


@host_op("Cholesky", "BatchCholesky", shape=square_shape)
def cholesky(context: Context, x: np.ndarray) -> np.ndarray:
    require_matrices(x)
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        return np.tril(_each(np.linalg.cholesky, x))


def _lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with half of the diagonal."""
    return ops.MatrixSetDiag(ops.MatrixBandPart(x, -1, 0), ops.MatrixDiagPart(x) / 2)


@gradient("Cholesky")
def _cholesky_gradient(op: Applied, g: Tensor) -> Gradients:
    root = op.outputs[0]
    half = _lower_half(batch_product(root, g, True))
    once = ops.MatrixTriangularSolve(root, (half + adjoint(half)) / 2, adjoint=True)
    return ops.MatrixTriangularSolve(root, adjoint(once), adjoint=True)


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


def _refuse_free_vectors(op: Applied, allowed: Callable[[int], bool]) -> None:
    """`allowed` takes the rows less the columns. The vectors that only complete a basis have no derivative."""
    rows, columns = op.inputs[0].shape[-2], op.inputs[0].shape[-1]
    if op.attrs["full_matrices"] and rows is not None and columns is not None and not allowed(rows - columns):
        raise NotImplementedError(
            f"{op.type} has no gradient with full_matrices=True for {rows} by {columns} matrices."
        )


@gradient("Qr")
def _qr_gradient(op: Applied, g_q: Tensor, g_r: Tensor) -> Gradients:
    """The leading square of a wide matrix sets Q. The other columns are only multiplied by it."""
    _refuse_free_vectors(op, lambda excess: excess <= 0)
    q, r = op.outputs
    size = extent_at(r, -2)
    g_rest = g_r[..., size:]
    g_q, r = g_q + batch_product(op.inputs[0][..., size:], g_rest, False, True), r[..., :size]
    half = _lower_half(batch_product(r, g_r[..., :size], False, True) - batch_product(g_q, q, True))
    leading = ops.MatrixTriangularSolve(r, adjoint(g_q + batch_product(q, half + adjoint(half))), lower=False)
    return ops.ConcatV2([adjoint(leading), batch_product(q, g_rest)], -1)


@host_op("Svd", "BatchSvd", shape=_factor_shapes, lacks=_VECTORS)
def svd(context: Context, x: np.ndarray, *, compute_uv: bool, full_matrices: bool) -> tuple[np.ndarray, ...]:
    require_matrices(x, square=False, pace=ITERATIVE_PACE)
    if not compute_uv:
        return *finite_only(lambda x: (np.linalg.svdvals(x),), x), np.zeros(()), np.zeros(())
    left, values, right = finite_only(lambda x: np.linalg.svd(x, full_matrices), x)
    return values, left, adjoint_of(right)


def _damped_reciprocal(x: Tensor) -> Tensor:
    """Zero at zero, so that equal eigenvalues do no harm when their vectors have no gradient."""
    return masked(ops.NotEqual(x, 0), x / (x * x + 1e-20))


def _inverse_gaps(values: Tensor) -> Tensor:
    return _damped_reciprocal(values[..., None, :] - values[..., None])


@gradient("Svd")
def _svd_gradient(op: Applied, g_values: Tensor, *g_vectors: Tensor) -> Gradients:
    x = op.inputs[0]
    g_values = (g_values + conj(g_values)) / 2
    if not op.attrs["compute_uv"]:
        _, left, right = ops.Svd(x)
        return recomposed(left, g_values, right)
    _refuse_free_vectors(op, lambda excess: abs(excess) <= 1)
    values, size = op.outputs[0], extent_at(op.outputs[0], -1)
    bases = [basis[..., :size] for basis in op.outputs[1:]]

    def share(basis: Tensor, g: Tensor, whole: Tensor) -> Tensor:
        """What one side's vectors contribute, before the product with the other side's."""
        g = g[..., :size] - batch_product(whole[..., size:], batch_product(g[..., size:], basis, True))
        inside = batch_product(basis, g, True)
        skew, inverses = inside - adjoint(inside), _damped_reciprocal(values)
        turns = _inverse_gaps(values * values) * skew * values[..., None, :]
        result = batch_product(basis, ops.MatrixSetDiag(turns, ops.MatrixDiagPart(skew) * inverses / 4))
        outside = (g - batch_product(basis, inside)) * inverses[..., None, :]
        return result + masked(extent_at(basis, -2) > size, outside)

    (left, right), (for_left, for_right) = bases, map(share, bases, g_vectors, op.outputs[1:])
    return batch_product(for_left + left * g_values[..., None, :], right, False, True) + batch_product(
        left, for_right, False, True
    )


def _eigen_shapes(c: ShapeContext) -> list[TensorShape]:
    return [square_shape(c)[:-1], square_shape(c) if c.attrs["compute_v"] else UNKNOWN]


@host_op("SelfAdjointEigV2", "BatchSelfAdjointEigV2", shape=_eigen_shapes, lacks=_VECTORS)
def self_adjoint_eig(context: Context, x: np.ndarray, *, compute_v: bool) -> list[np.ndarray]:
    require_matrices(x, pace=ITERATIVE_PACE)
    try:
        if compute_v:
            return finite_only(np.linalg.eigh, np.tril(x))
        return [*finite_only(lambda x: [np.linalg.eigvalsh(x)], np.tril(x)), np.zeros(())]
    except np.linalg.LinAlgError:
        raise invalid("Self-adjoint eigen decomposition was not successful. The input might not be valid.") from None


@host_op("Eig", shape=_eigen_shapes, lacks=f"{_VECTORS} So may the order of a real matrix's eigenvalues.")
def eig(context: Context, x: np.ndarray, *, compute_v: bool) -> tuple[np.ndarray, np.ndarray]:
    """A complex matrix's eigenvalues come by rising magnitude, a real one's as they are found."""
    require_matrices(x, pace=ITERATIVE_PACE)
    try:
        values, vectors = np.linalg.eig(x)
    except np.linalg.LinAlgError:
        raise invalid("Eigen decomposition was not successful. The input might not be valid.") from None
    if x.dtype.kind == "c":
        order = np.argsort(np.abs(values), kind="stable")
        values, vectors = np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[..., None, :], -1)
    return values, vectors if compute_v else np.zeros(())


@gradient("SelfAdjointEigV2", "Eig")
def _eigen_gradient(op: Applied, g_values: Tensor, g_vectors: Tensor) -> Gradients:
    x, (values, vectors), general = op.inputs[0], op.outputs, op.type == "Eig"
    middle = ops.MatrixDiag(g_values)
    if op.attrs["compute_v"]:
        inside = batch_product(vectors, g_vectors, True)
        if general:  # the vectors are not orthogonal, and keep their length
            stretch = ops.MatrixDiagPart(inside)[..., None, :]
            inside = inside - batch_product(vectors, vectors, True) * (stretch + conj(stretch)) / 2
        middle = middle + conj(_inverse_gaps(values)) * inside
    else:
        vectors = relay(op, op.type, x, compute_v=True, **({"Tout": values.dtype} if general else {}))[1]
    half = batch_product(middle, vectors, False, True)
    if general:
        return converted(ops.MatrixSolve(vectors, half, adjoint=True), x.dtype)
    whole = batch_product(vectors, half)
    return _lower_half(whole + adjoint(whole))  # the kernel reads the lower triangle alone


def _turn(basis: np.ndarray, triangle: np.ndarray, done: int) -> tuple[np.ndarray, np.ndarray]:
    turn = np.linalg.qr(np.linalg.eig(triangle[:, done:, done:])[1])[0]
    basis[..., done:] = basis[..., done:] @ turn
    triangle[..., done:] = triangle[..., done:] @ turn
    triangle[:, done:] = adjoint_of(turn) @ triangle[:, done:]
    return basis, triangle


def _schur(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each matrix, a unitary Q and an upper triangular T with Q T Q* = matrix.

    Orthonormalised eigenvectors are such a Q as far as they are independent; what is left is treated again.
    """
    size, triangle = matrices.shape[-1], matrices.astype(np.complex128)
    basis = np.zeros_like(triangle) + np.eye(size)
    negligible = 8 * size * np.finfo(np.float64).eps * np.abs(triangle).max((1, 2))
    for done in range(size - 1):
        cancellation.poll()
        if (pending := np.abs(triangle[:, done + 1 :, done]).max(1) > negligible).any():
            basis[pending], triangle[pending] = _turn(basis[pending], triangle[pending], done)
    return basis, np.triu(triangle)


def _triangular_root(triangle: np.ndarray) -> np.ndarray:
    """Fills in the square roots one diagonal at a time."""
    root, every = np.zeros_like(triangle), np.arange(triangle.shape[-1])
    root[:, every, every] = diagonal = np.sqrt(triangle[:, every, every])
    for offset in every[1:]:
        cancellation.poll()
        rows, columns = every[:-offset], every[offset:]
        between = rows[:, None] + np.arange(1, offset)
        known = (root[:, rows[:, None], between] * root[:, between, columns[:, None]]).sum(2)
        rest = triangle[:, rows, columns] - known
        root[:, rows, columns] = np.where(rest == 0, 0, rest / (diagonal[:, rows] + diagonal[:, columns]))
    return root


def _square_root(matrices: np.ndarray) -> np.ndarray:
    """NaN for a real matrix that has no real one."""
    basis, triangle = _schur(matrices)
    root = basis @ _triangular_root(triangle) @ adjoint_of(basis)
    if matrices.dtype.kind == "c":
        return root
    rounding = 4 * np.sqrt(np.finfo(matrices.dtype).eps) * np.abs(root).max((1, 2), keepdims=True)
    return np.where(np.abs(root.imag).max((1, 2), keepdims=True) > rounding, np.nan, root.real)


def _logarithm(matrices: np.ndarray) -> np.ndarray:
    """Takes square roots until the series of 2 atanh((T - 1) / (T + 1)) converges quickly. NaN if it never does."""
    (basis, triangle), one = _schur(matrices), np.eye(matrices.shape[-1])
    scales, far = np.full((len(matrices), 1, 1), 2.0), np.arange(len(matrices))
    for _ in range(_MAX_ROOTS):
        if not (far := far[~(np.abs(triangle[far] - one).sum(1).max(1) < 0.25)]).size:
            break
        triangle[far], scales[far] = _triangular_root(triangle[far]), 2 * scales[far]
    scales[far] = np.nan
    ratio = substitute(triangle + one, triangle - one, False)
    total, square = np.zeros_like(ratio), ratio @ ratio
    for k in range(21, 0, -2):
        total = total @ square + one / k
    return basis @ (scales * total @ ratio) @ adjoint_of(basis)


@host_op("MatrixSquareRoot", "MatrixLogarithm", shape=square_shape)
def matrix_function(context: Context, x: np.ndarray, *, op_name: str) -> np.ndarray:
    require_matrices(x, pace=ITERATIVE_PACE)
    function = _square_root if op_name == "MatrixSquareRoot" else _logarithm
    return finite_only(lambda x: [function(x.reshape(-1, *x.shape[-2:])).reshape(x.shape)], x)[0] if x.size else x


@gradient("MatrixSquareRoot")
def _square_root_gradient(op: Applied, g: Tensor) -> Gradients:
    """Solves `root @ x + x @ root = g`, for the adjoint of the root, as one system in all the elements of `x`."""
    root, size, batch = op.outputs[0], extent_at(g, -1), shape_vector(g)[:-2]
    unit = identity_matrix(size, g)
    system = ops.Einsum([root, unit], equation="...ik,jl->...ijkl") + ops.Einsum(
        [root, unit], equation="...lj,ik->...ijkl"
    )
    system, column = (reshaped(x, joined(batch, [size * size, n])) for x, n in ((system, size * size), (g, 1)))
    return shaped_like(ops.MatrixSolve(system, column, adjoint=True), g)
