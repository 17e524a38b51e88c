"""The tokenizer whose vocabulary has phrases of whole words."""

from __future__ import annotations

import re
from enum import IntEnum

import numpy as np

from tensorlet.compiler.routines.tokenizing import characters, tries
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.ops.checks import require_rank
from tensorlet.ops.rules import fixed
from tensorlet.ops.text.bytestrings import items, strings
from tensorlet.ops.tokenizing.batches import TextRun, rows_of, vectors
from tensorlet.ops.tokenizing.fast_models import opened, require_detokenizing, spelled, trie_in

_ENDING = re.compile(rb"(?:[.,!?]|'(?:[tsmd]|re|ll|ve))(?= |\Z)")
"""What a model may take off the end of a word."""


class _PhraseField(IntEnum):
    PERCENT, UNKNOWN, UNKNOWN_ID, DETOKENIZES, PHRASES, TRIE, SPACES, SPLITS_ENDINGS = range(8)


@host_op("PhraseTokenize", shape=vectors(2))
def tokenize(context: Context, x: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, ...]:
    require_rank(x, 1, "input_values")
    batch, field = TextRun.of(x), _PhraseField
    with opened(data, "phrase_model") as model:
        *spans, splits = batch.find(characters.split_at_spaces, model.text(field.SPACES))
        texts = [b" ".join(words) for words in rows_of(items(batch.tokens(spans[0], spans[1], splits)), splits)]
        if model.byte(field.SPLITS_ENDINGS):
            texts = [_ENDING.sub(rb" \g<0>", text) for text in texts]
        batch, chance = TextRun.of(strings(texts)), model.integer(field.PERCENT) / 100
        stops = np.random.default_rng().random(batch.size) < chance if chance > 0 else np.zeros(batch.size, bool)
        ids, starts, ends, splits = batch.find(tries.longest_phrases, trie_in(model, field.TRIE), stops, columns=3)
        phrases, unknown = batch.tokens(starts, ends, splits), ids == tries.NONE
        phrases[unknown], ids[unknown] = np.array(model.text(field.UNKNOWN), object), model.integer(field.UNKNOWN_ID)
    return phrases, ids, splits


def _with_endings(phrases: list[bytes]) -> bytes:
    text = bytearray()
    for phrase in phrases:
        text += phrase if not text or _ENDING.fullmatch(phrase) else b" " + phrase
    return bytes(text)


@host_op("TFText>PhraseDetokenize", shape=fixed([None]))
def detokenize(context: Context, ids: np.ndarray, splits: np.ndarray, data: np.ndarray) -> np.ndarray:
    with opened(data, "phrase_model") as model:
        require_detokenizing(model, _PhraseField.DETOKENIZES)
        phrases, has_endings = spelled(model, _PhraseField.PHRASES, ids), model.byte(_PhraseField.SPLITS_ENDINGS)
    return strings([_with_endings(row) if has_endings else b" ".join(row) for row in rows_of(phrases, splits)])
