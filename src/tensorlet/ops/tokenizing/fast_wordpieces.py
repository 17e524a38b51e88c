"""The "fast" forms of BERT's normalizer and of WordPiece."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from tensorlet.compiler.routines.tokenizing import linear_wordpieces, tries
from tensorlet.core.arrays import INT64, Array, Arrays
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op, traced
from tensorlet.ops.checks import require_rank
from tensorlet.ops.rules import fixed
from tensorlet.ops.text.bytestrings import strings
from tensorlet.ops.tokenizing.batches import TextRun, arrays_for, room, rows_of, vectors
from tensorlet.ops.tokenizing.fast_models import opened, require_detokenizing, spelled
from tensorlet.ops.tokenizing.properties import NEWER, SPACES, kinds_of

_CHINESE = r"\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"
_ALONE = rf"\p{{P}}!-/:-@\[-`{{-~{_CHINESE}"
_USUAL_GROWTH = 3
"""A Korean syllable becomes up to three letters of its size."""


class _NormalizerField(IntEnum):
    TRIE, OF_ZERO, POOL = 1, 2, 3


class _WordpieceField(IntEnum):
    TRIE, LINKS, POOL, MARKED_ROOT, MOST_BYTES, MARKER, UNKNOWN, UNKNOWN_ID, OF_MARKER, END_OF_PUNCTUATION = range(10)
    SPLITS_WORDS, DETOKENIZES, PIECES, IS_MARKED = range(10, 14)


@traced("FastBertNormalize")
@host_op("FastBertNormalize", shape=vectors(2))
def normalize(caller: Context | Arrays, x: Array, data: Array, *, get_offsets: bool) -> tuple[Array, ...]:
    require_rank(x, 1, "input_values")
    xp, field = arrays_for(caller), _NormalizerField
    batch, rows = TextRun.of(x, xp), x.shape[0]
    with opened(xp.known(data), "fast_bert_normalizer_model") as model:
        rules = model.vector(field.TRIE, np.int32), model.integer(field.OF_ZERO), model.vector(field.POOL, np.uint8)

        def rewrite(most: int) -> list[Array]:
            results = room(most, np.uint8), room((most + rows) * get_offsets), batch.new_splits()
            return batch.call(tries.rewrite_characters, *rules, *results)

        out, sources, splits, size = rewrite(_USUAL_GROWTH * batch.size)
        if xp is NUMPY and size > out.size:
            out, sources, splits, size = rewrite(int(size))
    xp.check(size <= xp.extents(out.size, INT64), ValueError)
    texts = batch.rewritten(out, splits).texts()
    if not get_offsets:
        return texts, sources, xp.zeros(splits.shape, INT64)
    return texts, xp.narrow(sources, 0, 0, xp.one_int(size) + rows), splits + xp.iota(rows + 1, INT64)


@traced("FastWordpieceTokenizeWithOffsets")
@host_op("FastWordpieceTokenizeWithOffsets", shape=vectors(2), lacks=NEWER)
def tokenize(caller: Context | Arrays, x: Array, data: Array) -> tuple[Array, ...]:
    require_rank(x, 1, "input_values")
    xp, field = arrays_for(caller), _WordpieceField
    batch = TextRun.of(x, xp)
    with opened(xp.known(data), "wp_model") as model:
        marker, unknown_id = model.text(field.MARKER), model.integer(field.UNKNOWN_ID)
        numbers = [*map(model.integer, (field.MARKED_ROOT, field.END_OF_PUNCTUATION, field.MOST_BYTES))]
        is_later, ids, starts, ends, splits = batch.find(
            linear_wordpieces.cut_texts,
            model.vector(field.TRIE, np.int32),
            model.vector(field.LINKS, np.int32, 2),
            model.vector(field.POOL, np.int32),
            model.vector(field.OF_MARKER, np.int32),
            np.array([*numbers, len(marker), unknown_id], np.int64),
            kinds_of(SPACES, _ALONE) if model.byte(field.SPLITS_WORDS) else b"",
            room(batch.size, bool),
            columns=3,
        )
        pieces = batch.pieces([starts, ends, splits], is_later, marker, ids == unknown_id, model.text(field.UNKNOWN))
    return pieces, ids, splits, starts, ends


@host_op("TFText>FastWordpieceDetokenize", shape=fixed([None]))
def detokenize(context: Context, ids: np.ndarray, splits: np.ndarray, data: np.ndarray) -> np.ndarray:
    field = _WordpieceField
    with opened(data, "wp_model") as model:
        require_detokenizing(model, field.DETOKENIZES)
        pieces, marker = spelled(model, field.PIECES, ids), model.text(field.MARKER)
        is_marked = model.vector(field.IS_MARKED, np.uint8)[ids.ravel()].tolist()
    return strings([_joined(row, marker) for row in rows_of([*zip(pieces, is_marked)], splits)])


def _joined(row: list[tuple[bytes, int]], marker: bytes) -> bytes:
    text = b"".join(piece if is_marked else b" " + piece for piece, is_marked in row)
    return marker + text if row and row[0][1] else text[1:]
