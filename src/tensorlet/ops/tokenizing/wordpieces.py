"""WordPiece, with a lookup table as its vocabulary."""

from __future__ import annotations

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines.tokenizing import wordpieces as native
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import of_kind
from tensorlet.ops.rules import fixed
from tensorlet.ops.state.table_storage import Table
from tensorlet.ops.tokenizing.batches import TextRun, always

_ABSENT = -1
"""A key with this value is not in the vocabulary."""


class _Vocabulary(NamedTuple):
    version: object
    pieces: np.ndarray
    nodes: np.ndarray


_vocabularies: WeakKeyDictionary[Table, _Vocabulary] = WeakKeyDictionary()


def _vocabulary(table: Table) -> _Vocabulary:
    if (known := _vocabularies.get(table)) and known.version is table.version:
        return known
    if table.key_dtype is not dtypes.string or table.value_dtype is not dtypes.int64 or table.value_shape:
        raise invalid(f"The vocabulary {table.name!r} must map single strings to int64")
    if not getattr(table, "initialized", True):
        raise invalid(f"The vocabulary {table.name!r} is not initialized")
    version, (keys, values) = table.version, Table.export(table)
    batch = TextRun.of(pieces := keys[values != _ABSENT])
    nodes = np.zeros(16 << len(pieces).bit_length(), np.int64)
    try:
        while not always(native.grow_tree, batch.size, *batch, nodes):
            limits.check_bytes(2 * nodes.nbytes, f"the index of the vocabulary {table.name!r}")
            nodes = np.zeros(2 * len(nodes), np.int64)
    except AssertionError:
        raise invalid(f"The vocabulary {table.name!r} has too many entries whose hashes collide") from None
    known = _vocabularies[table] = _Vocabulary(version, np.append(pieces, [None] * -native.UNKNOWN_CHARACTER), nodes)
    return known


@host_op("WordpieceTokenizeWithOffsets", shape=fixed([None]))
def wordpieces(
    context: Context,
    x: np.ndarray,
    table: Any,
    *,
    suffix_indicator: str,
    max_bytes_per_word: int,
    max_chars_per_token: int,
    use_unknown_token: bool,
    unknown_token: str,
    split_unknown_characters: bool,
    output_row_partition_type: str,
) -> tuple[np.ndarray, ...]:
    vocabulary, batch = _vocabulary(of_kind(table, Table, "the handle of a lookup table")), TextRun.of(x)
    marker, unknown = as_bytes(suffix_indicator), as_bytes(unknown_token)
    rules = vocabulary.nodes, marker, max_bytes_per_word, max_chars_per_token, int(split_unknown_characters)
    found, starts, ends, splits = batch.find(native.cut_words, *rules, columns=3)
    pieces, missing = vocabulary.pieces.take(found), np.flatnonzero(found < 0)
    if len(missing):
        if use_unknown_token:
            pieces[missing] = np.array(unknown, object)
            ends[missing[found[missing] == native.LONG_WORD]] = len(unknown)  # as in TensorFlow
        else:
            pieces[missing] = batch.tokens(starts[missing], ends[missing], missing.searchsorted(splits))
        later = missing[starts[missing] > 0]
        pieces[later] = np.array(marker, object) + pieces[later]
    return pieces, splits if output_row_partition_type == "row_splits" else np.diff(splits), starts, ends
