from functools import cache

import numpy as np
import tensorflow_text

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import splits, text
from tests.ops.tokenizing.inputs import PIECES, SENTENCES, as_tensor, hostile, wordlike, wordpiece_model


@cache
def normalizer(lowers):
    return as_tensor(tensorflow_text.build_fast_bert_normalizer_model(lowers))


@record("FastBertNormalize")
def _(g):
    for lowers in (True, False):
        for x in (hostile(g), text(["\ufdfa" * 9, "a"]), SENTENCES[:0]):
            for offsets in (True, False):
                yield case(input_values=x, fast_bert_normalizer_model=normalizer(lowers), get_offsets=offsets)


@record("FastWordpieceTokenizeWithOffsets")
def _(g):
    texts = np.concatenate([wordlike(g), hostile(g)])
    words = text([word for row in texts for word in row.split(b" ")])
    settings = [{}, {"most_bytes": 4, "pieces": ("[UNK]", "##", *PIECES[2:14], "##e")}, {"marker": ""}]
    for setting in settings:
        yield case(input_values=texts, wp_model=wordpiece_model(**setting))
    for setting in [*settings, {"pieces": ("[UNK]", "a", "#")}, {"marker": "t"}]:
        yield case(input_values=words, wp_model=wordpiece_model(False, **setting))
    yield case(input_values=SENTENCES, wp_model=wordpiece_model(False))
    yield case(input_values=words[:0], wp_model=wordpiece_model(False))


@record("TFText>FastWordpieceDetokenize")
def _(g):
    ids, model = g.array(60, np.int32, 0, len(PIECES)), wordpiece_model(False)
    yield case(input_values=ids, input_row_splits=splits(0, *[1, 2, 7] * 6), wp_model=model)
    yield case(input_values=ids[:0], input_row_splits=splits(), wp_model=model)
    yield rejects(input_values=np.int32([len(PIECES)]), input_row_splits=splits(1), wp_model=model)
    yield rejects(input_values=ids, input_row_splits=splits(60), wp_model=wordpiece_model(False, detokenizes=False))


test_op = suite(__name__)
