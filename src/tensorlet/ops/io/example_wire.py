"""Reads features from a whole batch of serialized examples with native routines, building no messages.

They understand the encoding that protobuf libraries write. For anything else, valid or not, this raises `Irregular`,
and the caller asks protobuf itself.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compiler.routines import SMALLEST_BATCH, NativeRoutine, examples
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.ops.state.key_index import KeyIndex, key_index
from tensorlet.ops.text.bytestrings import strings

LISTS = {
    dtypes.string: (1, examples.read_strings),
    dtypes.float32: (2, examples.read_floats),
    dtypes.int64: (3, examples.read_integers),
}
"""Each type's field number in a `Feature`, and its routine."""
_RECORD_WEIGHT = 8
"""A record is about as much work as this many elements of another op."""
SPAN = 3
"""How many words say where a message is."""

Request = tuple[tuple[bytes, ...], tuple[DType, ...]]
"""The keys to read, and the type of each."""


class Irregular(Exception):
    """The batch is not in the usual encoding, does not have the requested types, or is not for native code."""


class Column(NamedTuple):
    """One feature of a batch. A row that does not have the feature has length 0 and is `missing`."""

    lengths: np.ndarray
    missing: np.ndarray
    values: np.ndarray


class Steps(NamedTuple):
    """One feature list of a batch: each example's number of steps, and a column with a row for each step."""

    counts: np.ndarray
    missing: np.ndarray
    column: Column


def _run(routine: NativeRoutine, records: np.ndarray, *arguments: Any) -> int:
    result = routine.run(len(records) * _RECORD_WEIGHT, records, *arguments)
    if result is None:
        raise Irregular
    return result


@lru_cache(64)
def index_of(keys: tuple[bytes, ...]) -> KeyIndex | None:
    index = key_index(strings(keys), SMALLEST_BATCH)
    return index if index is not None and index.distinct == len(keys) else None


def _locate(records: np.ndarray, keys: tuple[bytes, ...], fields: int, wanted: int) -> np.ndarray:
    """For each key, where its value is in each record."""
    index = index_of(keys) if examples.locate.ready(len(records) * _RECORD_WEIGHT) else None
    if index is None:
        raise Irregular
    spans = np.zeros((len(keys), len(records) * SPAN), np.int64)
    _run(examples.locate, records, fields, wanted, index.keys, index.slots, spans.ravel())
    return spans


def _column(records: np.ndarray, spans: np.ndarray, dtype: DType) -> Column:
    (kind, reader), rows = LISTS[dtype], len(spans) // SPAN
    lengths, missing = np.empty(rows, np.int64), np.empty(rows, bool)
    values = np.empty(_run(examples.measure, records, spans, kind, lengths, missing), dtype.storage)
    _run(reader, records, spans, values)
    return Column(lengths, missing, values)


def _steps(records: np.ndarray, spans: np.ndarray, dtype: DType) -> Steps:
    counts = np.empty(len(records), np.int64)
    steps = np.empty(_run(examples.list_steps, records, spans, counts, spans[:0]) * SPAN, np.int64)
    _run(examples.list_steps, records, spans, counts, steps)
    return Steps(counts, spans[SPAN - 1 :: SPAN] == 0, _column(records, steps, dtype))


def scan_examples(records: np.ndarray, wanted: Request, fields: int = 1) -> list[Column]:
    keys, types = wanted
    return [_column(records, spans, dtype) for spans, dtype in zip(_locate(records, keys, fields, 1), types)]


def scan_sequence_examples(records: np.ndarray, context: Request, lists: Request) -> tuple[list[Column], list[Steps]]:
    keys, types = lists
    steps = [_steps(records, spans, dtype) for spans, dtype in zip(_locate(records, keys, 2, 2), types)]
    return scan_examples(records, context, 2), steps
