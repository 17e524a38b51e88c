import numpy as np

from tests.ops.harness import suite
from tests.ops.records import REQUIRED, SPECIALS, case, record, rejects
from tests.ops.texts import WORDS, text


@record("AsString")
def _(g):
    for dtype in g.dtypes():
        for fill in ("", " ", "+", "-", "0", "#"):
            yield case(input=g.array((2, 3), dtype), width=9, fill=fill)
        yield case(input=g.array((), dtype))
        yield case(input=g.array((0, 2), dtype))
    floats = np.float32([*SPECIALS, -np.nan, 0.5, 2.5, 1e-5, 123456789, 3e38])
    for style in ({}, {"scientific": True}, {"shortest": True}):
        for precision in (-1, 0, 3):
            for fill, width in (("", -1), ("0", 12), ("+", 0), ("-", 7), (" ", 2), ("#", 1)):
                yield case(input=floats, precision=precision, fill=fill, width=width, **style)
    yield case(input=np.int64([-(2**63), 2**63 - 1]))
    yield case(input=np.uint64([2**64 - 1]))
    yield case(input=WORDS, width=4, precision=2)
    yield rejects(input=[1], precision=2)
    yield rejects(input=[1.0], scientific=True, shortest=True)
    yield rejects(input=[1.0], fill="x", width=3)


def identical(got, want):
    np.testing.assert_array_equal(got[0], want[0], strict=True)


@record("StringToNumber")
def _(g):
    for dtype in g.dtypes("out_type"):
        yield case(string_tensor=text([[" 1 ", "+2"], ["0012", "\t7\n"]]), out_type=dtype)
        yield case(string_tensor=text("5"), out_type=dtype)
        yield case(string_tensor=WORDS[:0], out_type=dtype)
        for bad in ("", "1_0", "1e", "1f", "1\0", "- 1", "+-1", "١"):  # noqa: RUF001
            yield rejects(string_tensor=text(["1", bad]), out_type=dtype)
        if dtype.kind == "f":
            usual = ["-0", "1.", ".5", "1e400", "-1e39", "1e-400", "inf", "-Infinity", "NaN", "0.1", "16777217"]
            halfway = ["1.0000000596046447753906250001", "1.00000017881393432617187499", "-1.0000000596046447753906251"]
            for extra in ([], ["0x10", "-0x1.8p3", "nan(1)"]):
                yield case(string_tensor=text(usual + halfway + extra), out_type=dtype).compared_by(identical)
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            yield case(string_tensor=text([str(low), str(high)]), out_type=dtype)
            for bad in (str(low - 1), str(high + 1), "1.0", "0x10"):
                yield rejects(string_tensor=text([bad]), out_type=dtype)


@record("StringFormat")
def _(g):
    for dtype in [*(dtype.as_numpy_dtype for dtype in REQUIRED), np.complex64]:
        yield case(inputs=[g.array((2, 7), dtype), g.array((), dtype)], template="a %s b %s")
    for summarize in (-1, 0, 1, 2):
        for shape in ((5,), (3, 5, 4), (0,), (2, 0)):
            yield case(inputs=[g.array(shape, np.int32)], summarize=summarize)
    yield case(
        inputs=[np.float32([*SPECIALS, 1e-7, 1e10, 1234567]), WORDS, text("'\"\\\x7f")],
        template="{}{}é{}",
        placeholder="{}",
        summarize=-1,
    )
    yield case(inputs=[], template="nothing")
    yield rejects(inputs=[1, 2], template="%s")


test_op = suite(__name__)
