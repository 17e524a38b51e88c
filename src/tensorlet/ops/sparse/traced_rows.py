"""What `partitions` does for rows of varying length, in compiled code. A routine declines what would be an error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorlet.compiler.routines import Result, sparse
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown


def splits_of(xp: Arrays, lengths: Array) -> Array:
    return xp.pad(xp.scan("sum", lengths, 0), [(1, 0)])


def lengths_of(xp: Arrays, splits: Array, total: Any) -> Array:
    if splits.ndim != 1 or splits.shape[0] < 1:
        raise NotKnown("its row splits are not a vector that starts with 0")
    return sparse.row_lengths(xp, xp.cast(splits, INT64), total, Result([splits.shape[0] - 1], INT64))[0]


def ranges(xp: Arrays, starts: Array, lengths: Array) -> tuple[Array, Array]:
    """The splits and the values of rows that count up from `starts`."""
    splits = splits_of(xp, lengths)
    places, _ = sparse.ranges(xp, xp.cast(starts, INT64), lengths, Result([xp.one_int(splits[-1])], INT64, False))
    return splits, places


def largest(xp: Arrays, lengths: Array) -> Any:
    return xp.one_int(xp.maximum(xp.reduce("max", lengths), 0))


def row_indices(xp: Arrays, lengths: Array, count: Any) -> tuple[Array, Any]:
    """The indices and the width of a matrix whose rows are filled from the left with `count` values in all."""
    indices, width = sparse.row_indices(xp, lengths, Result([count, 2], INT64))
    return indices, xp.one_int(width)


def sparse_rows(xp: Arrays, lengths: Array, values: Array) -> tuple[Array, Array, Array]:
    indices, width = row_indices(xp, lengths, values.shape[0])
    return indices, values, xp.extents([lengths.shape[0], width], INT64)


def padded(xp: Arrays, lengths: Array, values: Array, shape: Sequence[Any], value: Array) -> Array:
    """The rows in an array of `shape` [rows, width], cut off or filled with `value`."""
    places, _ = sparse.padded_places(xp, lengths, shape[1], Result(shape, INT64))
    return xp.gather(xp.concat([xp.broadcast(value, (1, *values.shape[1:])), values], 0), places)


def positions(xp: Arrays, indices: Array, shape: Sequence[Any], increasing: bool) -> Array:
    if not isinstance(size := math.prod(shape), int) or size < 2**63:
        extents, flat = xp.extents(list(shape), INT64), Result(indices.shape[:1], INT64)
        return sparse.positions(xp, xp.cast(indices, INT64), extents, increasing, flat)[0]
    raise NotKnown("its shape has too many elements")


def unravel(xp: Arrays, flat: Array, shape: Sequence[Any]) -> Array:
    if len(shape) <= 1:
        return xp.broadcast(flat[:, None], (flat.shape[0], 1))[:, : len(shape)]
    indices = Result([flat.shape[0], len(shape)], INT64, False)
    return sparse.unravel(xp, flat, xp.extents(list(shape), INT64), indices)[0]


def nonzero(xp: Arrays, flags: Array) -> Array:
    """The flat positions of the true elements."""
    found, count = sparse.nonzero(xp, flags, Result([flags.size], INT64, False))
    return xp.narrow(found, 0, 0, xp.one_int(count))
