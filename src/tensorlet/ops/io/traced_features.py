"""What `example_features` does, in compiled code. Its routines decline bad records and unusual encodings."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compiler.routines import Result, examples
from tensorlet.core.arrays import BOOL, INT64, Array, Arrays, NotKnown
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.io.example_wire import LISTS, SPAN, Request, index_of
from tensorlet.ops.sparse import traced_rows


class TracedColumn:
    """One feature of a batch. Its values are read last, as a dense feature need not measure how many there are."""

    def __init__(self, xp: Arrays, records: Array, spans: Array, dtype: DType) -> None:
        self.xp, self._where, self._dtype, rows = xp, (records, spans), dtype, spans.shape[:1]
        found = examples.measure(xp, records, spans, LISTS[dtype][0], Result(rows, INT64), Result(rows, BOOL))
        self.lengths, self.missing, self._count = found

    def read(self, room: Any) -> Array:
        return LISTS[self._dtype][1](self.xp, *self._where, Result([room], self._dtype.storage))[0]

    @property
    def values(self) -> Array:
        return self.read(self.xp.one_int(self._count))


class TracedSteps(NamedTuple):
    counts: Array
    missing: Array
    column: TracedColumn


def _locate(records: Array, keys: tuple[bytes, ...], fields: int, wanted: int) -> list[Array]:
    if (index := index_of(keys)) is None:
        raise NotKnown("it asks for a key twice")
    shape = len(keys), records.size, SPAN
    spans, _ = examples.locate(records.xp, records, fields, wanted, index.keys, index.slots, Result(shape, INT64))
    return [spans[number] for number in range(len(keys))]


def read_examples(records: Array, wanted: Request, fields: int = 1) -> list[TracedColumn]:
    found = zip(_locate(records, wanted[0], fields, 1), wanted[1])
    return [TracedColumn(records.xp, records, spans, dtype) for spans, dtype in found]


def read_sequence_examples(records: Array, context: Request, lists: Request) -> tuple[list[Any], list[TracedSteps]]:
    def steps(spans: Array, dtype: DType) -> TracedSteps:
        xp, counts = records.xp, Result([records.size], INT64)
        total = xp.one_int(examples.list_steps(xp, records, spans, counts, np.zeros(0, INT64))[-1])
        found, places, _ = examples.list_steps(xp, records, spans, counts, Result([total, SPAN], INT64))
        return TracedSteps(found, spans[:, -1] == 0, TracedColumn(xp, records, places, dtype))

    return read_examples(records, context, 2), list(map(steps, _locate(records, lists[0], 2, 2), lists[1]))


def row_splits(lengths: Array) -> Array:
    return traced_rows.splits_of(lengths.xp, lengths)


def as_sparse(column: TracedColumn, batched: bool) -> tuple[Array, Array, Array]:
    indices, values, shape = traced_rows.sparse_rows(column.xp, column.lengths, column.values)
    return (indices, values, shape) if batched else (indices[:, 1:], values, shape[1:])


def as_dense(column: TracedColumn, key: bytes, shape: TensorShape, default: Array) -> Array:
    xp, lengths, rows = column.xp, column.lengths, column.lengths.shape[0]
    extents: list[Any] = shape.as_list()
    if None in extents[1:] or 0 in extents:
        raise NotKnown("the shape of a feature is empty, or open after its first axis")
    if extents[:1] == [None]:
        stride = math.prod(extents[1:])
        xp.check(lengths % stride == 0, ValueError)
        steps, padding = traced_rows.largest(xp, lengths // stride), xp.reshape(default, ())
        result = traced_rows.padded(xp, lengths, column.values, (rows, steps * stride), padding)
        return xp.reshape(result, (rows, steps, *extents[1:]))
    size = math.prod(extents)
    if not default.size:
        xp.check(lengths == size, ValueError)
        return xp.reshape(column.read(rows * size), (rows, *extents))
    if list(default.shape) != extents:
        raise NotKnown("a default has the wrong shape")
    places, _ = examples.dense_places(xp, lengths, column.missing, size, Result([rows, *extents], INT64))
    return xp.gather(xp.concat([xp.reshape(default, (size,)), column.read(rows * size)], 0), places)


def steps_as_sparse(steps: TracedSteps, batched: bool) -> tuple[Array, ...]:
    counts, _, column = steps
    xp, values = column.xp, column.values
    outer, longest = traced_rows.row_indices(xp, counts, column.lengths.shape[0])
    inner, width = traced_rows.row_indices(xp, column.lengths, values.shape[0])
    indices = xp.concat([xp.gather(outer[:, 0 if batched else 1 :], inner[:, 0]), inner[:, 1:]], 1)
    return indices, values, xp.extents([*counts.shape[:batched], longest, width], INT64)


def steps_as_dense(steps: TracedSteps, batched: bool, key: bytes, shape: Any, optional: bool) -> tuple[Array, ...]:
    counts, missing, column = steps
    if not shape.is_fully_defined():
        raise NotKnown("the shape of a step is not known")
    xp, size, total = column.xp, math.prod(shape), column.lengths.shape[0]
    xp.check(optional or ~missing, ValueError)
    xp.check(column.lengths == size, ValueError)
    values = xp.reshape(column.read(total * size), (total, *shape))
    if not batched:
        return values, counts[0]
    extents = counts.shape[0], traced_rows.largest(xp, counts)
    return traced_rows.padded(xp, counts, values, extents, xp.zeros((), values.dtype)), counts
