"""WordPiece, with a lookup table as its vocabulary."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.tokenizing import wordpieces as native
from tensorlet.core import dtypes
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op, traced
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import of_kind
from tensorlet.ops.rules import fixed
from tensorlet.ops.state.table_storage import Table
from tensorlet.ops.tokenizing.batches import TextRun, arrays_for

_ABSENT = -1
"""A key with this value is not in the vocabulary."""


_trees: WeakKeyDictionary[Table, tuple[object, np.ndarray]] = WeakKeyDictionary()
"""Each with the version of the table that it was made from."""


def _tree(table: Table) -> np.ndarray:
    if (known := _trees.get(table)) and known[0] is table.version:
        return known[1]
    if table.key_dtype is not dtypes.string or table.value_dtype is not dtypes.int64 or table.value_shape:
        raise invalid(f"The vocabulary {table.name!r} must map single strings to int64")
    if not getattr(table, "initialized", True):
        raise invalid(f"The vocabulary {table.name!r} is not initialized")
    version, (keys, values) = table.version, Table.export(table)
    batch, size = TextRun.of(keys[values != _ABSENT]), 16 << len(keys).bit_length()
    try:
        while not (grown := batch.call(native.grow_tree, Result([size], INT64)))[-1]:
            size *= 2
    except AssertionError:
        raise invalid(f"The vocabulary {table.name!r} has too many entries whose hashes collide") from None
    _trees[table] = version, grown[0]
    return grown[0]


@traced("WordpieceTokenizeWithOffsets")
@host_op("WordpieceTokenizeWithOffsets", shape=fixed([None]))
def wordpieces(
    caller: Context | Arrays,
    x: Array,
    table: Any,
    *,
    suffix_indicator: str,
    max_bytes_per_word: int,
    max_chars_per_token: int,
    use_unknown_token: bool,
    unknown_token: str,
    split_unknown_characters: bool,
    output_row_partition_type: str,
) -> tuple[Array, ...]:
    xp, table = arrays_for(caller), of_kind(table, Table, "the handle of a lookup table")
    if xp is not NUMPY and not getattr(table, "initialized", False):
        raise NotKnown("its table may change")
    batch, marker, unknown = TextRun.of(x, xp), as_bytes(suffix_indicator), as_bytes(unknown_token)
    rules = _tree(table), marker, max_bytes_per_word, max_chars_per_token, int(split_unknown_characters)
    found, starts, ends, splits = batch.find(native.cut_words, *rules, columns=3)
    pieces = batch.pieces([starts, ends, splits], starts > 0, marker, (found < 0) & use_unknown_token, unknown)
    if use_unknown_token:
        ends = xp.where(found == native.LONG_WORD, len(unknown), ends)  # as in TensorFlow
    return pieces, splits if output_row_partition_type == "row_splits" else splits[1:] - splits[:-1], starts, ends
