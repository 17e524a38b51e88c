"""The compiled forms of the direct decompositions, for real matrices that are small. All else is left to LAPACK."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.compiler.routines import NativeRoutine, Result, matrices
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, broadcast_shapes, invalid
from tensorlet.core.registry import traced

_LARGEST = 48


def _call(routine: NativeRoutine, xp: Arrays, x: Array, width: Any, *arguments: Any) -> list[Array]:
    """A task for each matrix of `x`, which works on rows of `width` elements."""
    count, size, routine = (
        math.prod(x.shape[:-2]),
        x.shape[-2],
        routine.on_doubles if x.dtype == np.float64 else routine,
    )
    return routine(xp, x, size, *arguments, tasks=count, cycles=count * size * size * (width // 4 + 12))


def _require_small(x: Array, rhs: Array = None) -> None:
    if x.dtype.char not in "fd" or x.ndim < 2 or x.shape[-1] != x.shape[-2] or not 0 < x.shape[-1] <= _LARGEST:
        raise NotKnown("only small real square matrices have a routine")
    if rhs is not None and (rhs.ndim < 2 or rhs.shape[-2] != x.shape[-1] or rhs.shape[-1] == 0):
        raise NotKnown("its right-hand side is empty, or does not fit")


@traced("Cholesky")
def _(xp: Arrays, x: Array) -> Array:
    _require_small(x)
    return _call(matrices.cholesky, xp, x, x.shape[-1], Result(x.shape, x.dtype, False))[0]


@traced("MatrixTriangularSolve")
def _(xp: Arrays, matrix: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    _require_small(matrix, rhs)
    batch = broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    matrix, rhs = (xp.broadcast(x, (*batch, *x.shape[-2:])) for x in (matrix, rhs))
    arguments = lower != adjoint, rhs, rhs.shape[-1], Result(rhs.shape, rhs.dtype, False)
    return _call(
        matrices.substitute, xp, xp.moveaxis(matrix, -1, -2) if adjoint else matrix, rhs.shape[-1], *arguments
    )[0]


def _eliminated(xp: Arrays, x: Array) -> tuple[Array, Array, Array]:
    """The factors and solutions, the rows' order with its sign, and the pivots."""
    *batch, size, width = x.shape
    results = Result(x.shape, x.dtype, False), Result((*batch, size + 1), INT64, False)
    rows, order, _ = _call(matrices.eliminate, xp, x, width, width, *results)
    return (
        rows,
        order,
        xp.gather(xp.reshape(rows, (*batch, size * width)), xp.iota(size) * xp.scalar(width + 1, INT64), -1),
    )


def _refuse_singular(xp: Arrays, ok: Array) -> None:
    xp.check(ok, lambda: invalid("Input matrix is not invertible."))


@traced("Lu")
def _(xp: Arrays, x: Array) -> tuple[Array, Array]:
    _require_small(x)
    rows, order, pivots = _eliminated(xp, x)
    _refuse_singular(xp, abs(pivots) > 0)
    return rows, order[..., :-1]


@traced("MatrixSolve")
def _solve(xp: Arrays, matrix: Array, rhs: Array, *, adjoint: bool) -> Array:
    _require_small(matrix, rhs)
    rows, _, pivots = _eliminated(xp, xp.concat([xp.moveaxis(matrix, -1, -2) if adjoint else matrix, rhs], -1))
    _refuse_singular(xp, pivots != 0)
    return rows[..., matrix.shape[-1] :]


@traced("MatrixInverse")
def _(xp: Arrays, x: Array, *, adjoint: bool) -> Array:
    _require_small(x)
    places = xp.iota(x.shape[-1])
    return _solve(xp, x, xp.broadcast(xp.cast(places[:, None] == places, x.dtype), x.shape), adjoint=adjoint)


@traced("MatrixDeterminant", "LogMatrixDeterminant")
def _(xp: Arrays, x: Array, *, op_name: str) -> Any:
    _require_small(x)
    _, order, pivots = _eliminated(xp, x)
    sign, pivots = xp.cast(order[..., -1], np.float64), xp.cast(pivots, np.float64)
    if op_name == "MatrixDeterminant":
        return sign * xp.reduce("prod", pivots, [-1])
    signs = xp.where(pivots > 0, 1, xp.where(pivots < 0, -1, pivots))
    return sign * xp.reduce("prod", signs, [-1]), xp.reduce("sum", xp.log(abs(pivots)), [-1])
