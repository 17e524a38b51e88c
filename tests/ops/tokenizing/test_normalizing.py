import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario
from tests.ops.texts import SHAPED, splits, text
from tests.ops.tokenizing.inputs import LETTERS, MARKS, SENTENCES, hostile, node

FORMS = ["NFC", "nfd", "NFKC", "NFKD"]


def combining(g):
    return hostile(g, parts=[*"ae<1 ", *MARKS, *LETTERS[:24]])


@record("CaseFoldUTF8")
def _(g):
    for x in (*SHAPED, hostile(g), combining(g), text([chr(code) for code in range(0x530)])):
        yield case(input=x)


@record("NormalizeUTF8")
def _(g):
    for form in FORMS:
        for x in (SHAPED[1], hostile(g), combining(g)):
            yield case(input=x, normalization_form=form)
    yield rejects(input=SENTENCES, normalization_form="NFX")


@record("NormalizeUTF8WithOffsetsMap", "FindSourceOffsets")
def _(g):
    def mapped(x, form, dtype=np.int64, rows=None):
        result, maps = node("NormalizeUTF8WithOffsetsMap", x, normalization_form=form)
        rows, offsets = rows or x.size, np.arange(-1, 120)
        sources = node("FindSourceOffsets", maps, np.tile(offsets, rows), splits(*[len(offsets)] * rows, dtype=dtype))
        return [[result, *sources]]

    for form in FORMS:
        x = np.concatenate([hostile(g), combining(g)])
        yield scenario(lambda x=x, form=form: mapped(x, form))
    yield scenario(lambda: mapped(SHAPED[0], "NFKC", np.int32))
    yield scenario(lambda: mapped(SENTENCES, "NFKC", rows=2), fails=True)
    yield scenario(lambda: mapped(SENTENCES, "NFZ"), fails=True)


test_op = suite(__name__)
