"""Routines for sums over the rows that share a segment id."""

from math import sqrt

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Doubles, Reals, Words
from tensorlet.core.arrays import LONG_SUM

SUM, MEAN, SQRT_N = range(3)


@NativeRoutine
def count(ids: Words) -> int:
    """How many segments there are. The ids must not fall."""
    last = 0
    for at in range(len(ids)):
        assert ids[at] >= last
        last = ids[at]
    assert last < 1 << 62
    return last + (len(ids) > 0)


@NativeRoutine
def add_rows(data: Reals, rows: Words, ids: Words, kind: int, totals: Reals, long_sums: Doubles) -> None:
    """Adds the `rows` of a matrix to the rows `ids` of `totals`. `long_sums` is as wide, for adding up runs."""
    width, at = len(long_sums), 0
    height = len(data) // width
    while at < len(ids):
        first, segment = at, ids[at]
        total = totals[segment * width : (segment + 1) * width]
        while at < len(ids) and ids[at] == segment:
            assert 0 <= rows[at] < height
            row = data[rows[at] * width : (rows[at] + 1) * width]
            if (at - first) % LONG_SUM:
                total[:] += row
            else:
                for column in range(width if at > first else 0):
                    long_sums[column] += total[column]
                total[:] = row
            at += 1
        for column in range(width if at - first > LONG_SUM else 0):
            total[column], long_sums[column] = long_sums[column] + total[column], 0.0
        if kind != SUM and at - first > 1:
            total[:] /= float(at - first) if kind == MEAN else sqrt(float(at - first))


@NativeRoutine
def add_scaled_rows(data: Reals, width: int, rows: Words, factors: Reals, ids: Words, totals: Doubles) -> None:
    """Adds the `rows` of a matrix, each times its factor, to the rows `ids` of `totals`."""
    height, count = len(data) // width, len(totals) // width
    for at in range(len(ids)):
        row, segment = rows[at], ids[at]
        assert 0 <= row < height and 0 <= segment < count
        totals[segment * width : (segment + 1) * width] += factors[at] * data[row * width : (row + 1) * width]
