from itertools import product

import numpy as np
from tensorflow_text.core.pybinds import pywrap_model_converter as converter

from tests.ops.harness import suite
from tests.ops.records import case, record
from tests.ops.texts import splits
from tests.ops.tokenizing.inputs import SENTENCES, as_tensor, hostile, sentence_piece_model, wordlike

MODELS = [{}, {"normalization_rule_name": "identity", "add_dummy_prefix": False, "remove_extra_whitespaces": False}]


@record("TFText>FastSentencepieceTokenize")
def _(g):
    def tokenizing(model, x, *flags):
        options = dict(zip(["add_bos", "add_eos", "reverse"], flags))
        return case(sp_model=model, input=x, nbest_size=np.int32(0), alpha=np.float32(0), **options)

    for options in MODELS:
        model = as_tensor(converter.convert_sentencepiece_model(sentence_piece_model(**options)))
        yield tokenizing(model, np.concatenate([wordlike(g), hostile(g)]), False, False, False)
    for flags in product([False, True], repeat=3):
        yield tokenizing(model, SENTENCES, *flags)
    yield tokenizing(model, SENTENCES[:0], True, True, False)


@record("TFText>FastSentencepieceDetokenize")
def _(g):
    for options, dtype in zip(MODELS, (np.int32, np.int64)):
        model = as_tensor(converter.convert_sentencepiece_model_for_decoder(sentence_piece_model(**options)))
        ids = g.array(200, np.int32, 0, 80)
        yield case(sp_model=model, input_values=ids, input_splits=splits(0, *[1, 2, 7] * 20, dtype=dtype))


test_op = suite(__name__)
