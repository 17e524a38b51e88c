"""The "fast" form of SentencePiece, whose models are converted from the library's and give slightly other pieces."""

from __future__ import annotations

import re
from enum import IntEnum

import numpy as np

from tensorlet.compiler.routines.tokenizing import tries
from tensorlet.core import dtypes
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.formats.flat_tables import FlatTable
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.rules import fixed
from tensorlet.ops.sparse.partitions import largest, ranges, splits_of
from tensorlet.ops.text.bytestrings import items, strings
from tensorlet.ops.tokenizing.batches import TextRun, room, rows_of, vectors
from tensorlet.ops.tokenizing.fast_models import opened, spelled, trie_in

_SPACES = b" \t\r\n"
_SEVERAL_SPACES = re.compile(b"[%s]{2,}" % _SPACES)
_TO_BLANKS = bytes.maketrans(_SPACES, b" " * len(_SPACES))
_SPACE_SIGN = "\u2581".encode()
_INT32 = {"out_type": (dtypes.int32,), "Tsplits": (dtypes.int32,)}


class _EncoderField(IntEnum):
    VERSION, START_ID, END_ID, UNKNOWN_ID, PENALTY, FIRST_ID, TRIE, SCORES = range(8)
    TRIMS, PREFIXES, ESCAPES, REWRITES, POOL = range(8, 13)


class _DecoderField(IntEnum):
    FIRST_ID, PIECES, DROPS_PREFIX = 1, 2, 5


def _rewritten(batch: TextRun, trie: np.ndarray, pool: np.ndarray) -> list[bytes]:
    size = 2 * batch.size
    while (results := batch.call(tries.rewrite_longest, trie, pool, room(size, np.uint8), batch.new_splits()))[-1] < 0:
        size *= 2
    return items(batch.rewritten(*results[:2]).texts())


def _normalized(texts: list[bytes], model: FlatTable) -> TextRun:
    field = _EncoderField
    if model.byte(field.PREFIXES):
        texts = [text and b" " + text for text in texts]
    if len(trie := trie_in(model, field.REWRITES)):
        texts = _rewritten(TextRun.of(strings(texts)), trie, model.vector(field.POOL, np.uint8))
    if model.byte(field.TRIMS):
        texts = [_SEVERAL_SPACES.sub(b" ", text).rstrip(_SPACES) for text in texts]
    if model.byte(field.ESCAPES):
        texts = [text.translate(_TO_BLANKS).replace(b" ", _SPACE_SIGN) for text in texts]
    return TextRun.of(strings(texts))


@host_op("TFText>FastSentencepieceTokenize", shape=vectors(1, source=1), limits=_INT32)
def tokenize(context: Context, data: np.ndarray, x: np.ndarray, *options: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As in TensorFlow, `nbest_size` and `alpha` have no effect."""
    add_bos, add_eos, reverse = map(scalar_item, options[2:], ("add_bos", "add_eos", "reverse"))
    field = _EncoderField
    with opened(data, "sp_model") as model:
        if model.byte(field.VERSION):
            raise ValueError("its version is unknown")
        batch, unknown = _normalized(items(x), model), model.integer(field.UNKNOWN_ID, -1)
        penalty, longest = (
            np.array([model.integer(field.PENALTY)], np.int32).view(np.float32),
            largest(np.diff(batch.bounds)) + 2,
        )
        rules = trie_in(model, field.TRIE), model.vector(field.SCORES, np.float32), unknown, penalty
        scratch = np.zeros(longest, np.float32), np.empty(2 * longest, np.int64)
        pieces, splits = batch.find(tries.likeliest_pieces, *rules, *scratch, columns=1)
        pieces[pieces != unknown] += model.integer(field.FIRST_ID)
        start_id, end_id = model.integer(field.START_ID), model.integer(field.END_ID)
    lengths = np.diff(splits)
    splits = splits_of(lengths + add_bos + add_eos)
    ids = np.empty(splits[-1], np.int64)
    ids[ranges(splits[:-1] + add_eos, lengths)] = pieces
    if add_eos:
        ids[splits[:-1]] = end_id
    if add_bos:
        ids[splits[1:] - 1] = start_id
    return ids if reverse else ids[-ranges(1 - splits[1:], np.diff(splits))], splits


@host_op("TFText>FastSentencepieceDetokenize", shape=fixed([None]), lacks="A bad id is an `OutOfRangeError`")
def detokenize(context: Context, data: np.ndarray, ids: np.ndarray, splits: np.ndarray) -> np.ndarray:
    field = _DecoderField
    with opened(data, "sp_model") as model:
        pieces = spelled(model, field.PIECES, ids.astype(np.int64) - model.integer(field.FIRST_ID))
        prefix = b" " * bool(model.byte(field.DROPS_PREFIX))
    rows = rows_of([piece.partition(b"\0")[0] for piece in pieces], splits)
    return strings([b"".join([row[0].removeprefix(prefix), *row[1:]]) if row else b"" for row in rows])
