"""Diagonals, decompositions and linear systems. Each takes a matrix or a batch of them."""

from __future__ import annotations

import math
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.tracing.control_flow import while_loop
from tensorlet.tf_functions.math.numbers import cast, real
from tensorlet.tf_functions.math.products import matmul
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, extent, or_method


def band_part(input: TensorLike, num_lower: TensorLike, num_upper: TensorLike, name: str | None = None) -> Tensor:
    """Zeroes all outside a band of diagonals. A negative count keeps that whole triangle."""
    return ops.MatrixBandPart(input, num_lower, num_upper, name=name)


def _padding(value: TensorLike, x: Tensor) -> TensorLike:
    return bool(value) if x.dtype.is_bool and isinstance(value, int) else value


def diag(
    diagonal: TensorLike,
    name: str | None = "diag",
    k: TensorLike = 0,
    num_rows: TensorLike = -1,
    num_cols: TensorLike = -1,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with the given diagonals."""
    x = as_tensor(diagonal)
    return ops.MatrixDiagV3(x, k, num_rows, num_cols, _padding(padding_value, x), align=align, name=name)


@or_method("diag_part")
def diag_part(
    input: TensorLike,
    name: str | None = "diag_part",
    k: TensorLike = 0,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """The diagonal `k`, or a range of diagonals."""
    x = as_tensor(input)
    return ops.MatrixDiagPartV3(x, k, _padding(padding_value, x), align=align, name=name)


def set_diag(
    input: TensorLike, diagonal: TensorLike, name: str | None = "set_diag", k: TensorLike = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """A copy with other diagonals."""
    return ops.MatrixSetDiagV3(input, diagonal, k, align=align, name=name)


def tensor_diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with the given diagonal."""
    return ops.Diag(diagonal, name=name)


def tensor_diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `tensor_diag`."""
    return ops.DiagPart(input, name=name)


@or_method("trace")
def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """The sum of the main diagonal."""
    return ops.Sum(diag_part(x), -1, name=name)


@or_method("determinant")
def det(input: TensorLike, name: str | None = None) -> Tensor:
    """The determinant."""
    return ops.MatrixDeterminant(input, name=name)


def slogdet(input: TensorLike, name: str | None = None) -> Any:
    """The determinant's `sign` and `log_abs_determinant`."""
    return ops.LogMatrixDeterminant(input, name=name)


@or_method("log_abs_determinant")
def logdet(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the determinant in absolute value."""
    return ops.LogMatrixDeterminant(matrix, name=name)[1]


@or_method("inverse")
def inv(input: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse."""
    return ops.MatrixInverse(input, adjoint=adjoint, name=name)


@or_method("cholesky")
def cholesky(input: TensorLike, name: str | None = None) -> Tensor:
    """The lower triangular factor of a positive definite matrix."""
    return ops.Cholesky(input, name=name)


def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: str | None = None) -> Tensor:
    """Solves a system, given its matrix's `cholesky` factor."""
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True, name=name)


@or_method("solve")
def solve(matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """Solves `matrix @ x = rhs`."""
    return ops.MatrixSolve(matrix, rhs, adjoint=adjoint, name=name)


def triangular_solve(
    matrix: TensorLike, rhs: TensorLike, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solves a system whose matrix is triangular."""
    return ops.MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def lstsq(
    matrix: TensorLike, rhs: TensorLike, l2_regularizer: TensorLike = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """The least-squares solution of `matrix @ x = rhs`."""
    return ops.MatrixSolveLs(matrix, rhs, l2_regularizer, fast=fast, name=name)


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Any:
    """The orthonormal `q` and upper triangular `r` whose product is the input."""
    return ops.Qr(input, full_matrices=full_matrices, name=name)


def lu(input: TensorLike, output_idx_type: DTypeLike = dtypes.int32, name: str | None = None) -> Any:
    """Both triangular factors in one matrix `lu`, and the rows' permutation `p`."""
    return ops.Lu(input, output_idx_type=output_idx_type, name=name)


def sqrtm(input: TensorLike, name: str | None = None) -> Tensor:
    """The matrix square root."""
    return ops.MatrixSquareRoot(input, name=name)


matrix_square_root = sqrtm


def expm(input: TensorLike, name: str | None = None) -> Tensor:
    """The matrix exponential: a Padé approximant of the matrix halved until it is small, squared as often."""
    given = as_tensor(input)
    x = cast(given, dtypes.float32) if given.dtype.size == 2 else given
    order, bound = (13, 5.37) if x.dtype.real_dtype is dtypes.float64 else (7, 3.92)
    norm = ops.Max(ops.Sum(abs(ops.StopGradient(x)), -2, keep_dims=True), -1, keep_dims=True)
    finite = ops.All(ops.IsFinite(abs(x)), [-2, -1], keep_dims=True)
    halvings = ops.Ceil(ops.Log(ops.Maximum(ops.SelectV2(finite, norm, ops.ZerosLike(norm)) / bound, 1)) / math.log(2))
    x = ops.SelectV2(finite, x, ops.ZerosLike(x)) / cast(2**halvings, x.dtype)
    power = diag(ops.OnesLike(diag_part(x)))
    above = below = power
    for k in range(1, order + 1):
        power = matmul(power, x) * ((order - k + 1) / (k * (2 * order - k + 1)))
        above, below = above + power, below + power * (-1) ** k
    most = cast(ops.Max(ops.Reshape(halvings, [-1]), 0), dtypes.int32)

    def square(n: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return n + 1, ops.SelectV2(cast(n, halvings.dtype) < halvings, matmul(y, y), y)

    _, y = while_loop(lambda n, _: n < most, square, (0, ops.MatrixSolve(below, above)))
    return cast(ops.SelectV2(finite, y, as_tensor(math.nan, y.dtype), name=name), given.dtype)


def logm(input: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of a complex matrix."""
    return ops.MatrixLogarithm(input, name=name)


def svd(tensor: TensorLike, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """The singular values `s`, with `u` and `v` such that the input is `u @ diag(s) @ adjoint(v)`."""
    s, u, v = ops.Svd(tensor, full_matrices=full_matrices, compute_uv=compute_uv, name=name)
    return (real(s), u, v) if compute_uv else real(s)


def eigh(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The eigenvalues, rising, and eigenvectors of a self-adjoint matrix."""
    return tuple(ops.SelfAdjointEigV2(tensor, compute_v=True, name=name))


def eigvalsh(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The eigenvalues, rising, of a self-adjoint matrix."""
    return ops.SelfAdjointEigV2(tensor, compute_v=False, name=name)[0]


def _eig(tensor: TensorLike, vectors: bool, name: str | None) -> Any:
    x = as_tensor(tensor)
    return ops.Eig(x, compute_v=vectors, Tout=dtypes.complex_of(x.dtype), name=name)


def eig(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues and eigenvectors."""
    return tuple(_eig(tensor, True, name))


def eigvals(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The complex eigenvalues."""
    return _eig(tensor, False, name)[0]


def _noise(a: Tensor) -> Tensor:
    """The relative size below which a singular value is rounding error."""
    return cast(ops.Maximum(extent(a, -2), extent(a, -1)), a.dtype) * float(dtypes.finfo(a.dtype.storage).eps)


def matrix_rank(a: TensorLike, tol: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The number of singular values above `tol`."""
    a = as_tensor(a, dtype_hint=None if hasattr(a, "dtype") else dtypes.float32)
    s = svd(a, compute_uv=False)
    tol = _noise(a) * ops.Max(s, -1, keep_dims=True) if tol is None else tol
    return ops.Sum(cast(s > tol, dtypes.int32), -1, name=name)


def pinv(a: TensorLike, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The pseudo-inverse. Singular values of at most `rcond` times the greatest count as zero."""
    a = as_tensor(a)
    s, u, v = svd(a)
    cutoff = (10 * _noise(a) if rcond is None else as_tensor(rcond, a.dtype)) * ops.Max(s, -1)
    s = ops.SelectV2(s > cutoff[..., None], s, math.inf)
    return matmul(v / s[..., None, :], u, adjoint_b=True, name=name)
