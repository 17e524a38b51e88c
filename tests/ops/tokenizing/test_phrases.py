import numpy as np
from tensorflow_text.core.pybinds import pywrap_phrase_tokenizer_model_builder as builder

from tensorlet.core.raw import ops
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import splits
from tests.ops.tokenizing.inputs import as_tensor, hostile

PHRASES = ["<UNK>", "a", "the", "fox", "the fox", "the fox ran", "a a", "'s", ".", "!", "'ll", "fox 's", "é 中", "é"]


def model(endings, percent=0, detokenizes=True):
    return as_tensor(builder.build_phrase_model(PHRASES, "<UNK>", detokenizes, percent, endings))


@record("PhraseTokenize")
def _(g):
    words = [*PHRASES, *(f" {phrase} " for phrase in PHRASES), *" \t\u3000,?", "'t", "'re", "ran"]
    for settings in [(False,), (True,), (True, 100)]:
        yield case(input_values=np.concatenate([hostile(g, parts=words), hostile(g)]), phrase_model=model(*settings))


@record("TFText>PhraseDetokenize")
def _(g):
    ids, rows = g.array(60, np.int32, 0, len(PHRASES)), splits(0, *[1, 2, 7] * 6)
    for endings in (False, True):
        yield case(input_values=ids, input_row_splits=rows, phrase_model=model(endings))
    yield rejects(input_values=ids - 9, input_row_splits=rows, phrase_model=model(False))
    yield rejects(input_values=ids, input_row_splits=rows, phrase_model=model(False, detokenizes=False))


def test_a_match_is_cut_short_by_chance():
    _, _, rows = ops.PhraseTokenize(["the fox"] * 2000, model(False, 30))
    assert 0.2 < np.mean(np.diff(rows.numpy()) == 2) < 0.4


test_op = suite(__name__)
