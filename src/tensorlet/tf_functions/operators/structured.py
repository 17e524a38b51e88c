"""Operators that a few numbers describe."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor, static_value
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import checked
from tensorlet.tf_functions import debugging, signals
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.array.selection import argsort
from tensorlet.tf_functions.math import banded, matrices
from tensorlet.tf_functions.math.numbers import cast, conj, imag, real
from tensorlet.tf_functions.math.products import l2_normalize, matmul, matrix_transpose
from tensorlet.tf_functions.operands import (
    DTypeLike,
    TensorLike,
    axis_of,
    extent,
    joined,
    padded_along,
    sizes_of,
)
from tensorlet.tf_functions.operators.base import (
    Built,
    Hint,
    LinearOperator,
    LinearOperatorComposition,
    Triangular,
    held,
    same_batch,
    size_of,
)


class LinearOperatorFullMatrix(Built):
    """A dense matrix."""

    def __init__(
        self,
        matrix: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorFullMatrix",
    ) -> None:
        self.matrix = held(matrix, 2, "matrix")
        if not (self.matrix.dtype.is_floating or self.matrix.dtype.is_complex):
            raise TypeError(f"`matrix` must have a float or complex dtype, not {self.matrix.dtype.name}.")
        self._start(self.matrix.dtype)

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.matrix, 2)]

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        return size(self.matrix, -2), size(self.matrix, -1)

    def _to_dense(self) -> Tensor:
        return as_tensor(self.matrix)


class _NormalOperator(Triangular):
    """An operator with orthogonal eigenvectors, whose `_eigvals` therefore say all about it."""

    def _cond(self) -> Tensor:
        sizes = abs(self._eigvals())
        return ops.Max(sizes, -1) / ops.Min(sizes, -1)

    def _assert_self_adjoint(self) -> Any:
        return debugging.assert_equal(
            imag(self._eigvals()), 0, "An eigenvalue is imaginary, so it is not self-adjoint."
        )

    def _assert_positive_definite(self) -> Any:
        return debugging.assert_positive(real(self._eigvals()), "The operator is not positive definite.")


class _Diagonal(_NormalOperator):
    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return (conj(self.diag_part()) if adjoint else self.diag_part())[..., None] * x

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return x / (conj(self.diag_part()) if adjoint else self.diag_part())[..., None]

    def _to_dense(self) -> Tensor:
        return matrices.diag(self.diag_part())

    def _mapped(self, function: Callable[[Any], Tensor]) -> LinearOperator:
        """The operator of this kind whose eigenvalues are a function of these."""
        return LinearOperatorDiag(function(self.diag_part()), **self._hints())

    def _linop_adjoint(self) -> LinearOperator:
        return self._mapped(conj)

    def _linop_inverse(self) -> LinearOperator:
        return self._mapped(ops.Reciprocal)

    def _linop_cholesky(self) -> LinearOperator:
        return self._mapped(ops.Sqrt)

    def _times(self, other: LinearOperator) -> LinearOperator:
        if not isinstance(other, _Diagonal) or isinstance(other, LinearOperatorIdentity):
            return super()._times(other)
        shared: dict[str, Any] = {key: (hint and getattr(other, key)) or None for key, hint in self._hints().items()}
        shared["is_positive_definite"] = shared["is_self_adjoint"] and shared["is_positive_definite"]
        if isinstance(self, LinearOperatorScaledIdentity) and isinstance(other, LinearOperatorScaledIdentity):
            return LinearOperatorScaledIdentity(size_of(self, -1), self.multiplier * other.multiplier, **shared)
        return LinearOperatorDiag(self.diag_part() * other.diag_part(), **shared)


class LinearOperatorDiag(_Diagonal):
    """A diagonal matrix."""

    def __init__(
        self,
        diag: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorDiag",
    ) -> None:
        self.diag = held(diag, 1, "diag")
        self._start(self.diag.dtype, is_square=True, is_self_adjoint=not self.diag.dtype.is_complex or None)

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.diag, 1)]

    def _diag_part(self) -> Tensor:
        return as_tensor(self.diag)


def _counts(value: TensorLike, rank: int, what: str) -> Tensor:
    """An extent, or with a `rank` of 1 a shape."""
    if hasattr(value, "assign_add"):
        raise TypeError(f"`{what}` cannot be a variable, whose value may change.")
    counts = as_indices(value)
    if not counts.dtype.is_integer:
        raise TypeError(f"`{what}` must be of an integer type, not {counts.dtype.name}.")
    if counts.shape.rank not in (rank, None) or ((array := static_value(counts)) is not None and (array < 0).any()):
        raise ValueError(f"`{what}` must be a {rank}-D tensor of non-negative integers, not {value!r}.")
    if counts.shape.rank is None or array is None:
        fits = ops.Equal(ops.Rank(counts), rank) & ops.All(ops.Reshape(counts >= 0, [-1]), 0)
        counts = checked(counts, fits, f"`{what}` must be a {rank}-D tensor of non-negative integers")
    return cast(counts, dtypes.int32)


def _blank(batch_shape: Any, *sizes: Tensor) -> Tensor:
    """A tensor without elements, whose shape is that of an operator and then 0."""
    batch = _counts([] if batch_shape is None else batch_shape, 1, "batch_shape")
    return ops.Fill(ops.ConcatV2([batch, [*(ops.Reshape(size, []) for size in sizes), 0]], 0), False)


class _Sized(Built):
    """An operator that is given its shape in numbers."""

    _blank: Tensor

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self._blank, 3)]

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        return size(self._blank, -3), size(self._blank, -2)


class LinearOperatorScaledIdentity(_Sized, _Diagonal):
    """A multiple of the identity."""

    def __init__(
        self,
        num_rows: TensorLike,
        multiplier: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorScaledIdentity",
    ) -> None:
        self.multiplier = held(multiplier, 0, "multiplier")
        self._blank = _blank(None, *[_counts(num_rows, 0, "num_rows")] * 2)
        self._start(self.multiplier.dtype, is_square=True, is_self_adjoint=not self.multiplier.dtype.is_complex or None)

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.multiplier, 0)]

    def _diag_part(self) -> Tensor:
        return as_tensor(self.multiplier)[..., None] * creation.ones([size_of(self, -1)], self.dtype)

    def _mapped(self, function: Callable[[Any], Tensor]) -> LinearOperator:
        return LinearOperatorScaledIdentity(size_of(self, -1), function(self.multiplier), **self._hints())


class LinearOperatorIdentity(_Sized, _Diagonal):
    """The identity."""

    def __init__(
        self,
        num_rows: TensorLike,
        batch_shape: Any = None,
        dtype: DTypeLike = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        if not (is_non_singular and is_self_adjoint and is_positive_definite and is_square):
            raise ValueError("The identity is always non-singular, self-adjoint, positive definite and square.")
        self._blank = _blank(batch_shape, *[_counts(num_rows, 0, "num_rows")] * 2)
        self._start(dtype or dtypes.float32)

    def _diag_part(self) -> Tensor:
        return creation.ones(self.shape_tensor()[:-1], self.dtype)

    def _mapped(self, function: Callable[[Any], Tensor]) -> LinearOperator:
        return self

    def _times(self, other: LinearOperator) -> LinearOperator:
        return other if self.tensor_rank == 2 else LinearOperatorComposition([self, other])

    def _after(self, other: LinearOperator) -> LinearOperator:
        return other if self.tensor_rank == 2 else super()._after(other)


class LinearOperatorZeros(_Sized, _NormalOperator):
    """A matrix of zeros."""

    def __init__(
        self,
        num_rows: TensorLike,
        num_columns: Any = None,
        batch_shape: Any = None,
        dtype: DTypeLike = None,
        is_non_singular: Hint = False,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = False,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorZeros",
    ) -> None:
        rows = _counts(num_rows, 0, "num_rows")
        self._blank = _blank(batch_shape, rows, rows if num_columns is None else _counts(num_columns, 0, "num_columns"))
        facts = {"is_non_singular": False, "is_positive_definite": False, "is_self_adjoint": is_square or None}
        self._start(dtype or dtypes.float32, **facts)
        if is_square and not self.shape[-1:].is_compatible_with(self.shape[-2:-1]):
            raise ValueError(f"`is_square` is True, but the shape is {self.shape}.")

    def _diag_part(self) -> Tensor:
        shape = self.shape_tensor()
        return creation.zeros(ops.ConcatV2([shape[:-2], ops.Min(shape[-2:], 0, keep_dims=True)], 0), self.dtype)

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        batch = ops.BroadcastArgs(self.batch_shape_tensor(), ops.Shape(x)[:-2])
        return creation.zeros(joined(batch, [size_of(self, -1 if adjoint else -2), extent(x, -1)]), self.dtype)


class LinearOperatorHouseholder(_NormalOperator):
    """The reflection that turns `reflection_axis` around."""

    def __init__(
        self,
        reflection_axis: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorHouseholder",
    ) -> None:
        self.reflection_axis = held(reflection_axis, 1, "reflection_axis")
        self._start(self.reflection_axis.dtype, is_non_singular=True, is_self_adjoint=True, is_positive_definite=False)

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.reflection_axis, 1)]

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        unit = l2_normalize(self.reflection_axis, -1, 0.0)[..., None]
        return x - 2 * unit * matmul(unit, x, adjoint_a=True)

    _undo = _apply

    def _eigvals(self) -> Tensor:
        size = size_of(self, -1)
        return ops.OnesLike(self.reflection_axis) * creation.one_hot(size - 1, size, -1, 1, dtype=self.dtype)

    def _linop_inverse(self) -> LinearOperator:
        return self


class LinearOperatorPermutation(Built):
    """The matrix whose product with `x` has the row `perm[i]` of `x` as its row `i`."""

    def __init__(
        self,
        perm: TensorLike,
        dtype: DTypeLike = dtypes.float32,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorPermutation",
    ) -> None:
        self.perm = held(perm, 1, "perm")
        if not self.perm.dtype.is_integer:
            raise TypeError(f"`perm` must be of an integer dtype, not {self.perm.dtype.name}.")
        order = creation.get_static_value(self.perm)
        if order is not None and (np.sort(order) != np.arange(order.shape[-1])).any():
            raise ValueError(f"`perm` must be a vector of unique integers from 0 on, not {order}.")
        self._start(dtype, is_non_singular=True)

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.perm, 1)]

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        rows, x = same_batch([(argsort(self.perm) if adjoint else as_tensor(self.perm))[..., None], x])
        flat = ops.Reshape(x, [-1, extent(x, -2), extent(x, -1)])
        return ops.Reshape(ops.GatherV2(flat, ops.Reshape(rows, [-1, extent(x, -2)]), 1, batch_dims=1), ops.Shape(x))

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._apply(x, not adjoint)


class LinearOperatorTridiag(Built):
    """A matrix of three diagonals, given in one of the formats of `tridiagonal_solve`."""

    def __init__(
        self,
        diagonals: TensorLike,
        diagonals_format: str = "compact",
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorTridiag",
    ) -> None:
        several, self.diagonals_format = diagonals_format == "sequence", diagonals_format
        self.diagonals = [held(x, 1, "diagonals") for x in diagonals] if several else held(diagonals, 2, "diagonals")
        self._start(self._rows().dtype, is_square=True)

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self._rows(), 2)]

    def _rows(self) -> Tensor:
        given = self.diagonals
        if self.diagonals_format == "sequence":
            given = same_batch([*map(as_tensor, given)], 1)
        return banded.compact_diagonals(given, self.diagonals_format)

    def _with(self, function: Callable[..., Tensor], x: Tensor, adjoint: bool) -> Tensor:
        upper, main, lower = ops.Unpack(self._rows(), num=3, axis=-2)
        rows = [ops.Roll(lower, -1, -1), main, ops.Roll(upper, 1, -1)] if adjoint else [upper, main, lower]
        stacked = ops.Pack(rows, axis=-2)
        return function(*same_batch([conj(stacked) if adjoint else stacked, x]))

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._with(banded.tridiagonal_matmul, x, adjoint)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._with(banded.tridiagonal_solve, x, adjoint)

    def _diag_part(self) -> Tensor:
        return self._rows()[..., 1, :]


class LinearOperatorToeplitz(Built):
    """A matrix that is constant along each diagonal, given by its first column and its first row."""

    def __init__(
        self,
        col: TensorLike,
        row: TensorLike,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorToeplitz",
    ) -> None:
        self.col, self.row = held(col, 1, "col"), held(row, 1, "row")
        if not self.col.shape[-1:].is_compatible_with(self.row.shape[-1:]):
            raise ValueError(f"The matrix must be square, but `col` is {self.col.shape} and `row` {self.row.shape}.")
        self._start(self.col.dtype, is_square=True)

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.col, 1), (self.row, 1)]

    def _cycle(self) -> Tensor:
        """The first column of a circulant matrix of twice the size, whose top left quarter this is."""
        col, row = same_batch([as_tensor(self.col), as_tensor(self.row)], 1)
        return ops.ConcatV2([col, ops.ZerosLike(col[..., :1]), row[..., :0:-1]], -1)

    def _to_dense(self) -> Tensor:
        places = ops.Range(0, size := size_of(self, -1), 1)
        return ops.GatherV2(self._cycle(), (places[:, None] - places) % (2 * size), -1)

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        size, spectrum = size_of(self, -1), signals.fft(_complex(self._cycle()))
        double = LinearOperatorCirculant(spectrum, self.dtype)
        return double.matmul(padded_along(x, axis_of(x, -2), size), adjoint)[..., :size, :]


def _complex(x: TensorLike) -> Tensor:
    return cast(x, dtypes.complex128 if x.dtype.real_dtype is dtypes.float64 else dtypes.complex64)


class LinearOperatorCirculant(_NormalOperator):
    """A circular convolution, given by the Fourier transform of its kernel."""

    block_depth = 1

    def __init__(
        self,
        spectrum: TensorLike,
        input_output_dtype: DTypeLike = dtypes.complex64,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str | None = None,
    ) -> None:
        self.spectrum = held(spectrum, self.block_depth, "spectrum")
        self._start(input_output_dtype, is_square=True, is_self_adjoint=not self.spectrum.dtype.is_complex or None)

    block_shape = property(lambda self: self.spectrum.shape[-self.block_depth :])

    def block_shape_tensor(self) -> Tensor:
        return ops.Shape(self.spectrum)[-self.block_depth :]

    def convolution_kernel(self, name: str | None = None) -> Tensor:
        return cast(self._transform("IFFT", self.spectrum), self.dtype)

    def _transform(self, op: str, x: Tensor) -> Tensor:
        return getattr(ops, op + ("", "2D", "3D")[self.block_depth - 1])(_complex(x))

    def _parts(self) -> list[tuple[Any, int]]:
        return [(self.spectrum, self.block_depth)]

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        sizes = [size(self.spectrum, axis) for axis in range(-self.block_depth, 0)]
        return (None if any(n is None for n in sizes) else math.prod(sizes),) * 2

    def _flat(self, x: Tensor) -> Tensor:
        return ops.Reshape(x, joined(sizes_of(x)[: -self.block_depth], [size_of(self, -1)]))

    def _filtered(self, x: Tensor, adjoint: bool, op: Callable[..., Tensor]) -> Tensor:
        rows = matrix_transpose(x)
        waves = self._transform("FFT", ops.Reshape(rows, joined(sizes_of(rows)[:-1], self.block_shape_tensor())))
        spectrum = ops.ExpandDims(cast(self.spectrum, waves.dtype), -self.block_depth - 1)
        filtered = self._transform("IFFT", op(waves, conj(spectrum) if adjoint else spectrum))
        return cast(matrix_transpose(self._flat(filtered)), self.dtype)

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._filtered(x, adjoint, ops.Mul)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._filtered(x, adjoint, ops.RealDiv)

    def _eigvals(self) -> Tensor:
        return self._flat(as_tensor(self.spectrum))

    def _determinant(self) -> Tensor:
        return cast(super()._determinant(), self.dtype)

    def _diag_part(self) -> Tensor:
        values = self._eigvals()
        return cast(ops.Mean(values, -1, keep_dims=True) * ops.OnesLike(values), self.dtype)

    def _linop_adjoint(self) -> LinearOperator:
        return type(self)(conj(self.spectrum), self.dtype, **self._hints())

    def _linop_inverse(self) -> LinearOperator:
        return type(self)(1 / self.spectrum, self.dtype, **self._hints())


class LinearOperatorCirculant2D(LinearOperatorCirculant):
    """A circular convolution of flattened images."""

    block_depth = 2


class LinearOperatorCirculant3D(LinearOperatorCirculant):
    """A circular convolution of flattened volumes."""

    block_depth = 3
