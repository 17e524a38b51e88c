import numpy as np
from tensorflow_text.core.pybinds import pywrap_whitespace_tokenizer_config_builder as builder

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import splits, text
from tests.ops.tokenizing.inputs import SENTENCES, hostile

NEWER_THAN_RE2 = {0xA7CB, 0x10D50, 0x105C9}


@record("TFText>WhitespaceTokenizeWithOffsetsV2")
def _(g):
    for config in (builder.build_whitespace_tokenizer_config(), b"", b"\0" * 12 + b"\x02"):
        for x in (hostile(g), SENTENCES[:0]):
            yield case(input_values=x, input_config=text(config))


@record("WhitespaceTokenizeWithOffsets", "UnicodeScriptTokenizeWithOffsets")
def _(g):
    rows = [[code for code in map(ord, row.decode()) if code not in NEWER_THAN_RE2] for row in hostile(g, False)]
    rows += [[-1, -1, 97, 0x110000, 32, 0xD800], [], [32]]
    codes = np.int32([code for row in rows for code in row])
    for attrs in [{"keep_whitespace": True}, {}] if "Script" in g.op else [{}]:
        for dtype in (np.int32, np.int64):
            yield case(input_values=codes, input_splits=splits(*map(len, rows), dtype=dtype), **attrs)
    if "Script" in g.op:  # TensorFlow's other op crashes
        yield case(input_values=codes[:0], input_splits=splits(0, 0))


def labelled(g):
    """TensorFlow reads past the end of a string that ends in half a character."""
    return hostile(g) + b"...."


@record("SplitMergeTokenizeWithOffsets")
def _(g):
    x = labelled(g)
    rows = splits(*map(len, x), dtype=np.int32)
    labels = g.array(rows[-1], np.int32, 0, 3)
    for force in (True, False):
        yield case(input_values=x, labels=labels, row_splits=rows, force_split_at_break_character=force)
    yield case(input_values=x[:0], labels=labels[:0], row_splits=rows[:1])
    yield rejects(input_values=text(["a", "bcd"]), labels=labels[:3], row_splits=np.int32([0, 1, 3]))
    yield rejects(input_values=x, labels=labels, row_splits=rows[1:])


@record("TokenizerFromLogits")
def _(g):
    x = labelled(g)
    logits = g.array((len(x), max(map(len, x)), 2)).round()
    for force in (True, False):
        yield case(strings=x, logits=logits, force_split_at_break_character=force)
    yield rejects(strings=x, logits=logits[:, :3], force_split_at_break_character=True)
    yield rejects(strings=x, logits=logits[1:], force_split_at_break_character=True)


@record("TFText>ByteSplitWithOffsets")
def _(g):
    yield case(input_values=hostile(g))
    yield case(input_values=SENTENCES[:0])


@record("TFText>ByteSplitByOffsets")
def _(g):
    def cutting(starts, ends):
        offsets = {"input_start_offsets": np.int32(starts), "input_end_offsets": np.int32(ends)}
        return {"input_values": text(["naïve", "", b"a\0b"]), "input_row_splits": splits(2, 0, 2), **offsets}

    yield case(**cutting([0, 3, 1, 3], [3, 6, 3, 3]))
    for starts, ends in [([-1, 0, 0, 0], [1] * 4), ([0] * 4, [1, 1, 1, 4]), ([2, 0, 0, 0], [1] * 4)]:
        yield rejects(**cutting(starts, ends))


test_op = suite(__name__)
