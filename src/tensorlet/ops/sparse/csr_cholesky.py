"""The Cholesky factor of a CSR matrix, and an order of its rows that keeps that factor sparse."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet.base import cancellation, limits
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import host_op
from tensorlet.ops.checks import require_shape
from tensorlet.ops.rules import scalar, unknown
from tensorlet.ops.sparse.csr import matrix_of
from tensorlet.ops.sparse.csr_values import SparseMatrix, summed


def _each_square(matrix: SparseMatrix) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The coordinates and values of each matrix of the batch."""
    if (size := matrix.extents[-1]) != matrix.extents[-2]:
        raise invalid(f"the sparse matrix must be square, got shape {list(matrix.extents)}")
    starts = matrix.row_starts()
    for number in range(math.prod(matrix.extents[:-2])):
        part = slice(starts[number * size], starts[(number + 1) * size])
        yield matrix.indices[part, -2:], matrix.values[part]


def _by_least_degree(size: int, pairs: np.ndarray) -> list[int]:
    """Takes out the row with the fewest neighbours, which all become each other's, and so on."""
    neighbours: list[Any] = [set() for _ in range(size)]
    for row, column in pairs[pairs[:, 0] != pairs[:, 1]].tolist():
        neighbours[row].add(column)
        neighbours[column].add(row)
    order, waiting = [], sorted((len(others), row) for row, others in enumerate(neighbours))
    while waiting:
        cancellation.poll()
        degree, row = heapq.heappop(waiting)
        if (others := neighbours[row]) is not None and len(others) == degree:
            order.append(row)
            neighbours[row] = None
            for other in others:
                neighbours[other] = (neighbours[other] | others) - {row, other}
                heapq.heappush(waiting, (len(neighbours[other]), other))
    return order


@host_op("SparseMatrixOrderingAMD", shape=unknown, lacks="It uses exact degrees, so the order may not be TensorFlow's.")
def ordering(context: Context, value: Any) -> np.ndarray:
    matrix = matrix_of(value)
    orders = [_by_least_degree(matrix.extents[-1], pairs) for pairs, _ in _each_square(matrix)]
    return np.array(orders, np.int32).reshape(matrix.extents[:-1])


def _columns(size: int, pairs: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and values of each column of the factor, from a lower triangle.

    Each column is worked out in a small dense block. What is left of that is handed to the next column that it touches.
    """
    order = np.argsort(pairs[:, 1], kind="stable")
    rows, values, starts = pairs[order, 0], values[order], pairs[order, 1].searchsorted(np.arange(size + 1))
    handed: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for column in range(size):
        cancellation.poll()
        own, given = slice(starts[column], starts[column + 1]), handed.pop(column, [])
        touched = np.unique(np.concatenate([[column], rows[own], *(places for places, _ in given)]))
        limits.check_shape([len(touched)] * 2, values.itemsize)
        block = np.zeros((len(touched), len(touched)), values.dtype)
        block[touched.searchsorted(rows[own]), 0] = values[own]
        for places, rest in given:
            block[np.ix_(*[touched.searchsorted(places)] * 2)] += rest
        if not block[0, 0].real > 0:
            raise invalid("Sparse Cholesky factorization failed: the matrix is not positive definite")
        yield touched, (found := block[:, 0] / np.sqrt(block[0, 0].real))
        if len(touched) > 1:
            rest = block[1:, 1:] - np.outer(found[1:], found[1:].conj())
            handed.setdefault(int(touched[1]), []).append((touched[1:], rest))


@host_op("SparseMatrixSparseCholesky", shape=scalar)
def cholesky(context: Context, value: Any, permutation: np.ndarray, *, type: DType) -> SparseMatrix:
    """Of the matrix with its rows and columns in the order of `permutation`. Only its lower triangle is read."""
    matrix = matrix_of(value, type)
    require_shape(permutation, matrix.extents[:-1], "permutation")
    if (np.sort(permutation) != np.arange(size := matrix.extents[-1])).any():
        raise invalid(f"permutation must have each number from 0 to {size - 1} once")
    indices, found = [np.zeros((0, 3), np.int64)], [matrix.values[:0]]
    for number, ((pairs, values), order) in enumerate(zip(_each_square(matrix), np.atleast_2d(permutation))):
        is_lower = pairs[:, 0] >= pairs[:, 1]
        pairs, values = np.argsort(order)[pairs[is_lower]], values[is_lower]
        values = np.where(pairs[:, 0] < pairs[:, 1], values.conj(), values)
        for column, (rows, entries) in enumerate(_columns(size, np.sort(pairs)[:, ::-1], values)):
            indices.append(np.stack(np.broadcast_arrays(number, rows, column), 1))
            found.append(entries)
    return summed(np.vstack(indices)[:, -len(matrix.extents) :], np.hstack(found), matrix.extents)
