import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record
from tests.ops.texts import splits
from tests.ops.tokenizing.inputs import SENTENCES, hostile

NO_KERNEL = dict.fromkeys(
    ["uint16", "uint32", "uint64", "float16", "bfloat16"], "TensorFlow Text has no kernel for them"
)


@record("TFText>RoundRobinTrim", "TFText>RoundRobinGenerateMasks", untestable=NO_KERNEL)
def _(g):
    def trimming(budget, segments, dtype=np.int32, row_type=np.int64, rows=40):
        lengths = g.rng.integers(7, size=(segments, rows))
        return case(
            max_sequence_length=np.int32(budget),
            input_values=[g.array((each.sum(),), dtype) for each in lengths],
            input_row_splits=[splits(*each, dtype=row_type) for each in lengths],
        )

    for budget, segments in [(-1, 2), (0, 1), (3, 1), (1, 3), (5, 2), (8, 3), (11, 4), (2**31 - 1, 2)]:
        yield trimming(budget, segments)
    for dtype in g.dtypes():
        if dtype.name not in NO_KERNEL:
            yield trimming(4, 2, dtype, np.int32, 3)
    yield trimming(4, 2, rows=0)


@record("TFText>NgramsStringJoin")
def _(g):
    x = hostile(g)[:60]
    for width, glue in [(1, " "), (2, ""), (4, "é|"), (9, " ")]:
        attrs = {"width": width, "axis": -1, "string_separator": glue}
        yield case(input_values=x, input_row_splits=[splits(2, 0, 17), splits(0, *[1, 2, 7] * 6)], **attrs)
        yield case(input_values=x.reshape(2, 6, 5), input_row_splits=[], **attrs)


@record("TFText>Utf8Binarize")
def _(g):
    for length, bits, replacement in [(16, 24, 0xFFFD), (3, 5, 3), (2, 40, -2)]:
        yield case(input_tokens=hostile(g), word_length=length, bits_per_char=bits, replacement_char=replacement)
    yield case(input_tokens=SENTENCES[:0], word_length=2, bits_per_char=3, replacement_char=1)


test_op = suite(__name__)
