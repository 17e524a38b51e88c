import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import SHAPED, WORDS, random_texts, text


@record("StringJoin")
def _(g):
    for x in SHAPED:
        yield case(inputs=[x])
        yield case(inputs=[x, text(b"\0"), x], separator="é")
    yield rejects(inputs=[WORDS, WORDS[:1]])


@record("ReduceJoin")
def _(g):
    x = g.array((2, 3, 4), object)
    for axes in (0, [-1], [0, 2], [2, 0], [1, 0, 2], []):
        for keep_dims in (False, True):
            yield case(inputs=x, reduction_indices=np.int32(axes), keep_dims=keep_dims, separator="-")
    for axis in (0, 1):
        yield case(inputs=x[:, :0], reduction_indices=axis)
    yield case(inputs=text("a"), reduction_indices=np.int32([]))
    yield rejects(inputs=x, reduction_indices=[0, -3])
    yield rejects(inputs=x, reduction_indices=3)


@record("UnsortedSegmentJoin")
def _(g):
    for ids in (np.int32, np.int64):
        for count in (np.int32(4), np.int64(3)):
            for shape in ((8,), (8, 3)):
                segments = g.array(shape, ids, 0, 3)
                yield case(inputs=g.array((8, 3), object), segment_ids=segments, num_segments=count, separator="-")
    yield case(inputs=WORDS[:0], segment_ids=np.int32([]), num_segments=2)
    yield rejects(inputs=WORDS[:2], segment_ids=[0, 2], num_segments=2)
    yield rejects(inputs=WORDS[:2], segment_ids=[0], num_segments=2)


@record("StringStrip")
def _(g):
    for x in SHAPED:
        yield case(input=x)


@record("StringLower", "StringUpper")
def _(g):
    for x in [*SHAPED, text(["ΑΣ", "Σ", "İß ŉǅ", "ΑΣΑ"]), random_texts(g.rng, 50, 8)]:
        yield case(input=x)
        yield case(input=x, encoding="utf-8")
    yield rejects(input=WORDS, encoding="latin-1")


@record("StringLength")
def _(g):
    for x in [*SHAPED, random_texts(g.rng, 20, 400)]:
        yield case(input=x)
        yield case(input=x, unit="UTF8_CHAR")


@record("Substr")
def _(g):
    x = text(["hello", "naïve 日本", b"\x80\x80a\0b\x80c"])
    for unit in ("BYTE", "UTF8_CHAR"):
        for dtype in g.dtypes():
            for pos, length in ((0, 2), (2, 100), (-3, 2), (-2, 9), (1, -1), (5, 1), (1, 0)):
                yield case(input=x, pos=dtype.type(pos), len=dtype.type(length), unit=unit)
        yield case(input=x, pos=[[0], [-2]], len=[[1], [3]], unit=unit)
        yield case(input=x[1], pos=[0, 2, 7], len=[3, 1, 1], unit=unit)
        yield case(input=random_texts(g.rng, 300, 9), pos=0, len=3, unit=unit)
        yield case(input=np.tile(x, 100), pos=1, len=3, unit=unit)
        for shaped in SHAPED:
            yield case(input=shaped, pos=0, len=2, unit=unit)
        yield rejects(input=x, pos=6, len=1, unit=unit)
        yield rejects(input=x, pos=-6, len=1, unit=unit)
    yield rejects(input=x, pos=[0, 1], len=[1, 1])
    yield rejects(input=x, pos=[0], len=1)


test_op = suite(__name__)
