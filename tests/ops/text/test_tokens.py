import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import WORDS, splits, text


@record("StringSplit")
def _(g):
    for x in (WORDS, WORDS[:0], WORDS[:1], text(["a b", "c"])):
        for delimiter in (b"", b" ", b",;", b"\0", "ï".encode()):
            yield case(input=x, delimiter=delimiter)
            yield case(input=x, delimiter=delimiter, skip_empty=False)
    yield rejects(input=text("a"), delimiter=" ")
    yield rejects(input=WORDS, delimiter=[" "])


@record("StringSplitV2")
def _(g):
    for x in (WORDS, WORDS[:0], text([" ", "a b ", "w " * 300])):
        for sep in (b"", b" ", b";;", b"\0"):
            for maxsplit in (-1, -2, 0, 1, 2):
                yield case(input=x, sep=sep, maxsplit=maxsplit)
    yield rejects(input=WORDS.reshape(2, 4), sep=" ")


@record("StringNGrams")
def _(g):
    marks = {"separator": "|", "left_pad": "<", "right_pad": ">\0"}
    plain = {"ngram_widths": [2], "pad_width": 0, "preserve_short_sequences": False, **marks}
    for widths in ([1], [2], [1, 2, 3], [5, 2], [6], [9]):
        for pad in (0, 1, 2, -1):
            for preserve in (False, True):
                rows = splits(4, 0, 1, 3, dtype=np.int32 if preserve else np.int64)
                options = {"ngram_widths": widths, "pad_width": pad, "preserve_short_sequences": preserve}
                yield case(data=WORDS, data_splits=rows, **options, **marks)
    yield case(data=WORDS[:0], data_splits=splits(0, 0), **plain | {"pad_width": -1})
    yield rejects(data=WORDS, data_splits=splits(4, 5), **plain)
    yield rejects(data=WORDS, data_splits=splits(8), **plain | {"ngram_widths": [0]})


test_op = suite(__name__)
