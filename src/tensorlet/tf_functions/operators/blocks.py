"""Operators that are put together from others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions import debugging
from tensorlet.tf_functions.array import creation, shaping
from tensorlet.tf_functions.math import matrices
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.math.products import adjoint as adjoint_of
from tensorlet.tf_functions.math.products import matmul, matrix_transpose
from tensorlet.tf_functions.operands import (
    TensorLike,
    extent,
    joined,
    sizes_of,
)
from tensorlet.tf_functions.operators.base import (
    Built,
    Hint,
    LinearOperator,
    OfSeveral,
    held,
    same_batch,
    size_of,
)
from tensorlet.tf_functions.operators.structured import LinearOperatorDiag, LinearOperatorIdentity

_KEPT = ("is_non_singular", "is_self_adjoint", "is_positive_definite")
"""What holds for a direct sum or a Kronecker product if it does for each part."""


def _known(combine: Callable[[list[Any]], Any], sizes: list[Any]) -> Any:
    return None if any(size is None for size in sizes) else combine(sizes)


class _BlockTriangle(OfSeveral):
    """A lower triangle of blocks. An argument may be a list with a part for each block, and then so is the result."""

    _diagonal: list[LinearOperator]

    def _block(self, row: int, column: int) -> LinearOperator | None:
        """One below the diagonal, or None if it is zero."""
        return None

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        rows, columns = (_known(sum, [size(block, axis) for block in self._diagonal]) for axis in (-2, -1))
        return rows, columns

    def _is_split(self, x: Any, rank: int) -> bool:
        if not isinstance(x, list | tuple) or len(x) != len(self._diagonal):
            return False
        return all(isinstance(part, Tensor) or np.ndim(part) >= rank for part in x)

    def _whole(self, function: Callable[..., list[Tensor]], x: Tensor, axis: int, adjoint: bool) -> Tensor:
        parts = shaping.split(x, [size_of(block, axis) for block in self._diagonal], -2)
        return shaping.concat(same_batch(function(parts, adjoint)), -2)

    def _others(self, parts: Any, row: int, adjoint: bool) -> list[Tensor]:
        """The products of the blocks beside the diagonal with their parts."""
        columns = range(row + 1, len(parts)) if adjoint else range(row)
        blocks = [(self._block(max(row, i), min(row, i)), i) for i in columns]
        return [block.matmul(parts[i], adjoint) for block, i in blocks if block is not None]

    def _products(self, parts: Sequence[Any], adjoint: bool) -> list[Tensor]:
        own = [block.matmul(part, adjoint) for block, part in zip(self._diagonal, parts)]
        return [reduce(ops.AddV2, self._others(parts, row, adjoint), product) for row, product in enumerate(own)]

    def _solutions(self, parts: Sequence[Any], adjoint: bool) -> list[Tensor]:
        found = list(parts)
        for row, block in [*enumerate(self._diagonal)][:: -1 if adjoint else 1]:
            found[row] = block.solve(reduce(ops.Sub, self._others(found, row, adjoint), found[row]), adjoint)
        return found

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._whole(self._products, x, -2 if adjoint else -1, adjoint)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._whole(self._solutions, x, -1, adjoint)

    def matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None) -> Any:
        if not self._is_split(x, 2):
            return super().matmul(x, adjoint, adjoint_arg)
        return self._products([*map(adjoint_of, x)] if adjoint_arg else x, adjoint)

    def solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None) -> Any:
        if not self._is_split(rhs, 2):
            return super().solve(rhs, adjoint, adjoint_arg)
        return self._solutions([*map(adjoint_of, rhs)] if adjoint_arg else rhs, adjoint)

    def matvec(self, x: Any, adjoint: bool = False, name: str | None = None) -> Any:
        if not self._is_split(x, 1):
            return super().matvec(x, adjoint)
        return [part[..., 0] for part in self._products([*map(self._column, x)], adjoint)]

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str | None = None) -> Any:
        if not self._is_split(rhs, 1):
            return super().solvevec(rhs, adjoint)
        return [part[..., 0] for part in self._solutions([*map(self._column, rhs)], adjoint)]

    def _spread(self, x: Tensor, inner: Any = ()) -> Tensor:
        return ops.BroadcastTo(x, joined(self.batch_shape_tensor(), inner))

    def _end_to_end(self, vectors: list[Tensor]) -> Tensor:
        return shaping.concat([self._spread(x, [extent(x, -1)]) for x in vectors], -1)

    def _diag_part(self) -> Tensor:
        if not all(block.is_square for block in self._diagonal):
            return super()._diag_part()
        return self._end_to_end([block.diag_part() for block in self._diagonal])

    def _eigvals(self) -> Tensor:
        return self._end_to_end([block._eigvals() for block in self._diagonal])

    def _determinant(self) -> Tensor:
        return self._spread(reduce(ops.Mul, [block.determinant() for block in self._diagonal]))

    def _log_abs_determinant(self) -> Tensor:
        return self._spread(reduce(ops.AddV2, [block.log_abs_determinant() for block in self._diagonal]))


class _Partwise(OfSeveral):
    """Its adjoint, inverse and Cholesky factor are made of those of its parts."""

    def _linop_adjoint(self) -> LinearOperator:
        return type(self)([x.adjoint() for x in self.operators], **self._hints())

    def _linop_inverse(self) -> LinearOperator:
        return type(self)([x.inverse() for x in self.operators], **self._hints())

    def _linop_cholesky(self) -> LinearOperator:
        return type(self)([x.cholesky() for x in self.operators], is_non_singular=True)


class LinearOperatorBlockDiag(_BlockTriangle, _Partwise):
    """Operators along a diagonal."""

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        name: str | None = None,
    ) -> None:
        self._diagonal = list(operators)
        self._start_with(operators, "_ds_", *_KEPT)
        self._is_square = self._all_square() or None


class LinearOperatorBlockLowerTriangular(_BlockTriangle):
    """Rows of operators, each one longer than the last. Those on the diagonal are square."""

    def __init__(
        self,
        operators: Sequence[Sequence[LinearOperator]],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorBlockLowerTriangular",
    ) -> None:
        for row in operators:
            debugging.assert_proper_iterable(row)
        rows = [list(row) for row in operators]
        if [*map(len, rows)] != list(range(1, len(rows) + 1)):
            raise ValueError(f"Row i must have i + 1 blocks, but their numbers are {[*map(len, rows)]}.")
        self._diagonal, self._blocks = [row[-1] for row in rows], [block for row in rows for block in row]
        for row in rows:
            for block, above in zip(row, self._diagonal):
                if not block.shape[-2:].is_compatible_with([row[-1].shape[-1], above.shape[-2]]):
                    raise ValueError(f"A block of shape {block.shape} does not fit the square ones on the diagonal.")
        sound = [block.is_non_singular for block in self._diagonal]
        self._start_with(
            self._blocks, "_", is_square=True, is_non_singular=False if False in sound else all(sound) or None
        )
        self.operators = rows  # type: ignore[assignment]

    def _parts(self) -> list[tuple[Any, int]]:
        return [(block, 2) for block in self._blocks]

    def _block(self, row: int, column: int) -> LinearOperator | None:
        return self._blocks[row * (row + 1) // 2 + column]


class LinearOperatorKronecker(_Partwise):
    """The Kronecker product of operators."""

    def __init__(
        self,
        operators: Sequence[LinearOperator],
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
    ) -> None:
        self._start_with(operators, "_x_", *_KEPT)

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        rows, columns = (_known(math.prod, [size(x, axis) for x in self.operators]) for axis in (-2, -1))
        return rows, columns

    def _in_turn(self, method: str, x: Tensor, adjoint: bool) -> Tensor:
        """The rows of `x` are an axis for each operator. Each works on the first axis, which then goes to the back."""
        columns = extent(x, -1)
        for operator in self.operators:
            x = ops.Reshape(x, joined(sizes_of(x)[:-2], [size_of(operator, -2 if adjoint else -1), -1]))
            x = matrix_transpose(getattr(operator, method)(x, adjoint))
        return matrix_transpose(
            ops.Reshape(x, joined(sizes_of(x)[:-2], [columns, size_of(self, -1 if adjoint else -2)]))
        )

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._in_turn("matmul", x, adjoint)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        return self._in_turn("solve", x, adjoint)

    def _outer(self, vectors: list[Tensor]) -> Tensor:
        def flat_product(a: Tensor, b: Tensor) -> Tensor:
            table = a[..., None] * b[..., None, :]
            return ops.Reshape(table, joined(sizes_of(table)[:-2], [extent(a, -1) * extent(b, -1)]))

        return reduce(flat_product, vectors)

    def _diag_part(self) -> Tensor:
        return self._outer([x.diag_part() for x in self.operators]) if self._all_square() else super()._diag_part()

    def _eigvals(self) -> Tensor:
        return self._outer([operator.eigvals() for operator in self.operators])

    def _copies(self, operator: LinearOperator) -> Tensor:
        return cast(size_of(self, -1) // size_of(operator, -1), self.dtype)

    def _determinant(self) -> Tensor:
        return reduce(ops.Mul, [x.determinant() ** self._copies(x) for x in self.operators])

    def _log_abs_determinant(self) -> Tensor:
        return reduce(ops.AddV2, [x.log_abs_determinant() * self._copies(x) for x in self.operators])


class LinearOperatorLowRankUpdate(Built):
    """`base_operator + u @ diag(diag_update) @ adjoint(v)`, where `v` defaults to `u`."""

    def __init__(
        self,
        base_operator: LinearOperator,
        u: TensorLike,
        diag_update: Any = None,
        v: Any = None,
        is_diag_update_positive: Hint = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str = "LinearOperatorLowRankUpdate",
    ) -> None:
        if diag_update is None and is_diag_update_positive is False:
            raise ValueError("The default `diag_update` is the identity, which is positive.")
        self.base_operator, self.u = base_operator, held(u, 2, "u")
        self.v = self.u if v is None else held(v, 2, "v")
        self.diag_update = None if diag_update is None else held(diag_update, 1, "diag_update")
        self.is_diag_update_positive = diag_update is None or is_diag_update_positive
        self.diag_operator: LinearOperator = (
            LinearOperatorIdentity(extent(as_tensor(self.u), -1), dtype=base_operator.dtype)
            if diag_update is None
            else LinearOperatorDiag(self.diag_update, is_positive_definite=is_diag_update_positive)
        )
        mirrored = base_operator.is_self_adjoint and v is None and self.diag_operator.is_self_adjoint
        positive = mirrored and base_operator.is_positive_definite and self.is_diag_update_positive
        self._start(base_operator.dtype, is_self_adjoint=mirrored or None, is_positive_definite=positive or None)
        for factor, axis in (self.u, -2), (self.v, -1):
            factor.shape[-2:].assert_is_compatible_with([self.shape[axis], self.diag_operator.shape[-1]])

    def _parts(self) -> list[tuple[Any, int]]:
        return [(x, 2) for x in (self.base_operator, self.u, self.v, self.diag_operator)]

    def _sizes(self, size: Callable[[Any, int], Any]) -> tuple[Any, Any]:
        return size(self.base_operator, -2), size(self.base_operator, -1)

    def _apply(self, x: Tensor, adjoint: bool) -> Tensor:
        left, right = (self.v, self.u) if adjoint else (self.u, self.v)
        update = matmul(left, self.diag_operator.matmul(matmul(right, x, adjoint_a=True), adjoint))
        return self.base_operator.matmul(x, adjoint) + update

    def _capacitance(self, adjoint: bool) -> tuple[Tensor, Tensor]:
        """For Woodbury's identity: the base's solution for the update's left half, and the small matrix to invert."""
        left, right = (self.v, self.u) if adjoint else (self.u, self.v)
        scaled = adjoint_of(self.diag_operator.matmul(left, not adjoint, True))
        solved = self.base_operator.solve(scaled, adjoint)
        return solved, matmul(right, solved, adjoint_a=True) + creation.eye(extent(solved, -1), dtype=self.dtype)

    def _undo(self, x: Tensor, adjoint: bool) -> Tensor:
        (solved, small), y = self._capacitance(adjoint), self.base_operator.solve(x, adjoint)
        reached = matmul(self.u if adjoint else self.v, y, adjoint_a=True)
        small, reached = same_batch([small, reached])
        return y - matmul(solved, matrices.solve(small, reached))

    def _determinant(self) -> Tensor:
        return self.base_operator.determinant() * matrices.det(self._capacitance(False)[1])

    def _log_abs_determinant(self) -> Tensor:
        return self.base_operator.log_abs_determinant() + matrices.logdet(self._capacitance(False)[1])
