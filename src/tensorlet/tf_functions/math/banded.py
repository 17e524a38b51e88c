"""Systems whose matrix is a band of diagonals, or is given by its LU factors."""

from __future__ import annotations

from typing import Any

from tensorlet.core.conversion import as_tensor, as_tensors
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.math import matrices
from tensorlet.tf_functions.math.numbers import conj, real
from tensorlet.tf_functions.math.products import matmul, matrix_transpose
from tensorlet.tf_functions.operands import TensorLike, axis_of, extent, padded_along


def banded_triangular_solve(
    bands: TensorLike, rhs: TensorLike, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solves a triangular system, given the diagonals of its matrix as `diag_part` aligns them with "LEFT_RIGHT"."""
    return ops.BandedTriangularSolve(bands, rhs, lower=lower, adjoint=adjoint, name=name)


def compact_diagonals(diagonals: TensorLike, form: str) -> Tensor:
    """The upper, main and lower diagonal as rows. The first has its spare place at the end, the last at the start."""
    if form == "compact":
        compact = as_tensor(diagonals)
        compact.shape.with_rank_at_least(2)[-2:].assert_is_compatible_with([3, None])
        return compact
    if form == "matrix":
        x = as_tensor(diagonals)
        x.shape.with_rank_at_least(2)[-1:].assert_is_compatible_with(x.shape[-2:-1])
        square = padded_along(padded_along(x, axis_of(x, -1), 1), axis_of(x, -2), 1)  # a 1x1 matrix has no others
        return matrices.diag_part(square, k=(-1, 1), align="LEFT_RIGHT")[..., :-1]
    if form != "sequence":
        raise ValueError(f"`diagonals_format` must be 'compact', 'matrix' or 'sequence', not {form!r}.")
    if not isinstance(diagonals, list | tuple) or len(diagonals) != 3:
        raise ValueError("With the format 'sequence', `diagonals` must be a list of three.")
    upper, main, lower = as_tensors(*diagonals)
    size, parts = main.shape[-1], []
    for x, shift in (upper, 0), (lower, 1):
        x.shape[:-1].assert_is_compatible_with(main.shape[:-1])
        if None not in (size, x.shape[-1]) and size - x.shape[-1] not in (0, 1):  # type: ignore[operator]
            raise ValueError(f"Diagonals of the shapes {x.shape} and {main.shape} are not neighbours.")
        missing = extent(main, -1) - extent(x, -1)
        parts.append(ops.Roll(padded_along(x, axis_of(x, -1), missing), shift * missing, -1))
    return ops.Pack([parts[0], main, parts[1]], axis=-2)


def tridiagonal_matmul(
    diagonals: TensorLike, rhs: TensorLike, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """The product of a tridiagonal matrix and a dense one."""
    rows = compact_diagonals(diagonals, diagonals_format)
    return ops.TridiagonalMatMul(rows[..., :1, :], rows[..., 1:2, :], rows[..., 2:, :], rhs, name=name)


def tridiagonal_solve(
    diagonals: TensorLike,
    rhs: TensorLike,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solves a tridiagonal system, for a vector or for each column of a matrix."""
    if perturb_singular and not partial_pivoting:
        raise ValueError("`perturb_singular` needs `partial_pivoting`.")
    rows = compact_diagonals(diagonals, diagonals_format)
    rhs = conj(as_tensor(rhs, rows.dtype)) if conjugate_rhs else as_tensor(rhs, rows.dtype)
    vector = rows.shape.rank is not None and rhs.shape.rank == rows.shape.rank - 1
    columns = rhs[..., None] if vector else matrix_transpose(rhs) if transpose_rhs else rhs
    if not columns.shape[:-1].is_compatible_with(rows.shape[:-2] + rows.shape[-1:]):
        raise ValueError(f"`rhs` of shape {rhs.shape} does not fit diagonals of shape {rows.shape}.")
    attrs = {"partial_pivoting": partial_pivoting, "perturb_singular": perturb_singular}
    solution = ops.TridiagonalSolve(rows, columns, name=name, **attrs)
    return solution[..., 0] if vector else solution


def eigh_tridiagonal(
    alpha: TensorLike,
    beta: TensorLike,
    eigvals_only: bool = True,
    select: str = "a",
    select_range: Any = None,
    tol: Any = None,
    name: str | None = None,
) -> Any:
    """The eigenvalues, rising, of the self-adjoint matrix with the diagonal `alpha`, and `beta` above it.

    `select` is "a" for all, "i" for those numbered within `select_range`, or "v" for those whose values lie in it.
    They are as exact as the dtype allows, whatever `tol` is.
    """
    main, upper = as_tensors(alpha, beta)
    if main.dtype is not upper.dtype or select not in ("a", "i", "v"):
        raise ValueError("`alpha` and `beta` must have one dtype, and `select` must be 'a', 'i' or 'v'.")
    if select != "a" and select_range[0] > select_range[1]:
        raise ValueError(f"`select_range` = {select_range} is empty.")
    lower_half = matrices.diag(main) + (0 if main.shape[0] == 0 else matrices.diag(conj(upper), k=-1))
    values, vectors = ops.SelfAdjointEigV2(lower_half, compute_v=not eigvals_only, name=name)
    values = real(values)
    if select != "a":
        low, high = select_range
        chosen = ops.Range(low, high + 1, 1) if select == "i" else ops.Where((values > low) & (values <= high))[:, 0]
        values, vectors = ops.GatherV2(values, chosen, 0), vectors if eigvals_only else ops.GatherV2(vectors, chosen, 1)
    return values if eigvals_only else (values, vectors)


def _factors(lower_upper: TensorLike, perm: TensorLike) -> tuple[Tensor, Tensor, Tensor]:
    """The two triangles, and the permutation as a matrix."""
    both, perm = (
        as_tensor(lower_upper, dtype_hint=None if hasattr(lower_upper, "dtype") else "float32"),
        as_tensor(perm),
    )
    if not both.shape.with_rank_at_least(2).is_compatible_with(perm.shape + perm.shape[-1:]):
        raise ValueError(f"Expected square matrices and a permutation of each, not {both.shape} and {perm.shape}.")
    lower = matrices.set_diag(matrices.band_part(both, -1, 0), ops.OnesLike(matrices.diag_part(both)))
    return lower, matrices.band_part(both, 0, -1), creation.one_hot(perm, extent(both, -1), dtype=both.dtype)


def lu_reconstruct(
    lower_upper: TensorLike, perm: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The matrix whose `lu` this is."""
    lower, upper, rows = _factors(lower_upper, perm)
    return matmul(rows, matmul(lower, upper), transpose_a=True, name=name)


def lu_solve(
    lower_upper: TensorLike, perm: TensorLike, rhs: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Solves a system, given its matrix's `lu`."""
    lower, upper, rows = _factors(lower_upper, perm)
    halfway = matrices.triangular_solve(lower, matmul(rows, as_tensor(rhs, rows.dtype)))
    return matrices.triangular_solve(upper, halfway, lower=False, name=name)


def lu_matrix_inverse(
    lower_upper: TensorLike, perm: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The inverse of a matrix, given its `lu`."""
    lower, upper, rows = _factors(lower_upper, perm)
    return matrices.triangular_solve(upper, matrices.triangular_solve(lower, rows), lower=False, name=name)
