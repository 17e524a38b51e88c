"""The routines for batches of small matrices, on which a library would spend most of its time being called."""

from math import sqrt

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Begin, End, Reals, Words, unlocked


@NativeRoutine
@unlocked
def cholesky(begin: Begin, end: End, matrices: Reals, size: int, roots: Reals) -> None:
    """Declines unless all are positive definite."""
    for number in range(begin, end):
        start, stop = number * size * size, (number + 1) * size * size
        matrix, root = matrices[start:stop], roots[start:stop]
        for column in range(size):
            above = root[column * size : column * size + column]
            for row in range(column, size):
                rest = float(matrix[row * size + column])
                for k in range(column):
                    rest -= float(root[row * size + k]) * above[k]
                root[column * size + row] = 0.0
                if row == column:
                    assert rest > 0
                    root[row * size + column] = sqrt(rest)
                else:
                    root[row * size + column] = rest / root[column * size + column]


def _substitute(matrix: Reals, stride: int, size: int, lower: int, rows: Reals, width: int, first: int) -> None:
    """Solves in place for the columns of `rows` from `first` on. The matrix's rows are `stride` apart."""
    for step in range(size):
        row = step if lower else size - 1 - step
        unknown = rows[row * width + first : (row + 1) * width]
        for other in range(0 if lower else row + 1, row if lower else size):
            unknown[:] += -matrix[row * stride + other] * rows[other * width + first : (other + 1) * width]
        unknown[:] /= matrix[row * stride + row]


@NativeRoutine
@unlocked
def substitute(
    begin: Begin, end: End, matrices: Reals, size: int, lower: int, sides: Reals, width: int, solutions: Reals
) -> None:
    """The other triangle is never read."""
    for number in range(begin, end):
        start, stop = number * size * width, (number + 1) * size * width
        solutions[start:stop] = sides[start:stop]
        _substitute(matrices[number * size * size :], size, size, lower, solutions[start:stop], width, 0)


def _pivot(rows: Reals, size: int, width: int, k: int) -> int:
    best = k
    for row in range(k + 1, size):
        best += (row - best) * (abs(rows[row * width + k]) > abs(rows[best * width + k]))
    return best


@NativeRoutine
@unlocked
def eliminate(begin: Begin, end: End, systems: Reals, size: int, width: int, results: Reals, orders: Words) -> None:
    """Each system's square becomes its two triangular factors, and its further columns their solutions.

    Each order has the rows that pivoting chose, and then the sign of that permutation.
    """
    for number in range(begin, end):
        start, stop = number * size * width, (number + 1) * size * width
        rows, order, sign = results[start:stop], orders[number * (size + 1) : (number + 1) * (size + 1)], 1
        rows[:] = systems[start:stop]
        for k in range(size):
            order[k] = k
        for k in range(size):
            best, top = _pivot(rows, size, width, k), rows[k * width : (k + 1) * width]
            if best != k:
                order[k], order[best], sign = order[best], order[k], -sign
                for column in range(width):
                    top[column], rows[best * width + column] = rows[best * width + column], top[column]
            for other in range(k + 1, size):
                row = rows[other * width + k : (other + 1) * width]
                if top[k] != 0:
                    row[0] /= top[k]
                row[1:] += -row[0] * top[k + 1 :]
        order[size] = sign
        if width > size:
            _substitute(rows, width, size, 0, rows, width, size)
