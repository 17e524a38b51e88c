# ruff: noqa: RUF001
import numpy as np

from tensorlet.ops.tokenizing.sentences import _EMOTICONS
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import text
from tests.ops.tokenizing.inputs import ROWS, hostile

MARKS = [*"..!?()))]<>\"'`~-。！…\u037e\u166d」«»¿（\ufd3e\ufd3f", "...", "''", ":)", "U.S.", "A.", "word", "É"]


@record("SentenceFragmentsV2")
def _(g):
    yield case(doc=hostile(g))
    yield case(doc=hostile(g, parts=[*MARKS, *"    \n\u3000O"]))
    yield case(doc=hostile(g, False, [*_EMOTICONS.split(), *MARKS, *":;=-^_|XD8(" * 3, ":(|)", "^_^;;", "=(", ";-*"]))
    yield case(doc=text([f"a {face} b.{face}!) c" for face in _EMOTICONS.split()]))
    yield case(doc=text([]))


@record("SentenceFragments")
def _(g):
    lengths = g.rng.integers(12, size=ROWS)
    words = g.rng.choice(text([*MARKS, b"\xff", ".."]), lengths.sum())
    offsets, properties = np.arange(len(words)), g.rng.choice([0] * 8 + [0x80, 0x100, 0x104], len(words))
    tokens = {"token_start": offsets, "token_end": offsets + 1, "token_word": words, "token_properties": properties}
    yield case(row_lengths=lengths, input_encoding="UTF-8", **tokens)
    yield rejects(row_lengths=lengths + 1, input_encoding="UTF-8", **tokens)


test_op = suite(__name__)
