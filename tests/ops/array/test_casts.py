import numpy as np

from tests.ops.harness import suite
from tests.ops.records import SPECIALS, bfloat16, case, record, rejects


def same_bits(got, want):
    assert got[0].shape == want[0].shape
    assert got[0].tobytes() == want[0].tobytes()


@record("Cast")
def _(g):
    numbers = [dtype for dtype in g.dtypes("SrcT") if dtype.kind != "O"]
    for source in numbers:
        for target in numbers:
            x = g.array((9,), source, low=0 if target.kind == "u" and source.kind != "i" else -90, high=90)
            yield case(x=x, DstT=target).compared_by(same_bits)
    for target in (np.float16, bfloat16, np.float64, bool, np.int32, np.int64):
        yield case(x=np.float32([*SPECIALS, 1e20, -1e20, 0.99, -0.99]), DstT=target)
    for source, target in [("f4", "f2"), ("f4", bfloat16), ("f8", "f4"), ("f8", "f2"), ("c16", "c8"), ("f4", "f8")]:
        yield case(x=g.array((20,), source), DstT=np.dtype(target), Truncate=True).compared_by(same_bits)
    yield case(x=np.float32(SPECIALS), DstT=bfloat16, Truncate=True)
    yield case(x=np.float64([1 + 2**-11 + 2**-30]), DstT=np.float16).compared_by(same_bits)
    yield case(x=np.int64([2**40 + 5, -1, 300]), DstT=np.uint8)
    yield case(x=np.complex64([1j, 0, 1]), DstT=bool)
    yield case(x=g.array((), np.int32), DstT=np.float32)
    yield case(x=g.array((0, 2)), DstT=np.int32)
    yield case(x=g.array((2,), object), DstT="string")
    yield rejects(x=g.array((2,), object), DstT=np.float32)


@record("Bitcast")
def _(g):
    for source in g.dtypes():
        for target in g.dtypes("type"):
            shape = (2, target.itemsize // source.itemsize) if target.itemsize > source.itemsize else (2,)
            yield case(input=g.array(shape, source, low=1), type=target).compared_by(same_bits)
    yield case(input=np.float32(-1.5), type=np.uint8)
    yield case(input=np.int8([-1, 2, -3, 4]), type=np.int32)
    yield case(input=g.array((0, 2)), type=np.int64)
    yield rejects(input=g.array((3,)), type=np.int64)


test_op = suite(__name__)
