"""The "fast" forms of BERT's normalizer and of WordPiece."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines.tokenizing import linear_wordpieces, tries
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.ops.checks import require_rank
from tensorlet.ops.rules import fixed
from tensorlet.ops.text.bytestrings import strings
from tensorlet.ops.tokenizing.batches import TextRun, always, rows_of, vectors
from tensorlet.ops.tokenizing.fast_models import opened, require_detokenizing, spelled
from tensorlet.ops.tokenizing.properties import NEWER, SPACES, kinds_of

_CHINESE = r"\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"
_ALONE = rf"\p{{P}}!-/:-@\[-`{{-~{_CHINESE}"


class _NormalizerField(IntEnum):
    TRIE, OF_ZERO, POOL = 1, 2, 3


class _WordpieceField(IntEnum):
    TRIE, LINKS, POOL, MARKED_ROOT, MOST_BYTES, MARKER, UNKNOWN, UNKNOWN_ID, OF_MARKER, END_OF_PUNCTUATION = range(10)
    SPLITS_WORDS, DETOKENIZES, PIECES, IS_MARKED = range(10, 14)


@host_op("FastBertNormalize", shape=vectors(2))
def normalize(context: Context, x: np.ndarray, data: np.ndarray, *, get_offsets: bool) -> tuple[np.ndarray, ...]:
    require_rank(x, 1, "input_values")
    batch, field = TextRun.of(x), _NormalizerField
    with opened(data, "fast_bert_normalizer_model") as model:
        rules = model.vector(field.TRIE, np.int32), model.integer(field.OF_ZERO), model.vector(field.POOL, np.uint8)
        out, size, splits = np.empty(0, np.uint8), 2 * batch.size, batch.new_splits()
        while size > len(out):
            limits.check_bytes(size, "the normalized strings")
            out, sources = np.empty(size, np.uint8), np.empty((size + len(x)) * get_offsets, np.int64)
            size = always(tries.rewrite_characters, batch.size, *batch, *rules, out, sources, splits)
    texts = TextRun(out[:size].tobytes(), splits).texts()
    return texts, sources[: size + len(x)], (splits + np.arange(len(splits))) * get_offsets


@host_op("FastWordpieceTokenizeWithOffsets", shape=vectors(2), lacks=NEWER)
def tokenize(context: Context, x: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, ...]:
    require_rank(x, 1, "input_values")
    batch, field = TextRun.of(x), _WordpieceField
    with opened(data, "wp_model") as model:
        marker, unknown, unknown_id = (
            model.text(field.MARKER),
            model.text(field.UNKNOWN),
            model.integer(field.UNKNOWN_ID),
        )
        numbers = [*map(model.integer, (field.MARKED_ROOT, field.END_OF_PUNCTUATION, field.MOST_BYTES))]
        is_later = np.empty(batch.size, bool)
        ids, starts, ends, splits = batch.find(
            linear_wordpieces.cut_texts,
            model.vector(field.TRIE, np.int32),
            model.vector(field.LINKS, np.int32, 2),
            model.vector(field.POOL, np.int32),
            model.vector(field.OF_MARKER, np.int32),
            np.array([*numbers, len(marker), unknown_id], np.int64),
            kinds_of(SPACES, _ALONE) if model.byte(field.SPLITS_WORDS) else b"",
            is_later,
            columns=3,
        )
    pieces, later = batch.tokens(starts, ends, splits), np.flatnonzero(is_later[: len(ids)])
    pieces[ids == unknown_id] = np.array(unknown, object)
    pieces[later] = np.array(marker, object) + pieces[later]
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
