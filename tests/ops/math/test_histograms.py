import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects

NONE = np.float32([])


@record("Bincount")
def _(g):
    for dtype in g.dtypes():
        for shape in [(2, 9), (0,)]:
            yield case(arr=g.array((2, 9), np.int32, 0, 7), size=5, weights=g.array(shape, dtype))
    yield case(arr=np.int32([]), size=3, weights=NONE)
    yield case(arr=np.int32([1]), size=0, weights=NONE)
    yield rejects(arr=np.int32([-1]), size=3, weights=NONE)
    yield rejects(arr=np.int32([1]), size=-1, weights=NONE)
    yield rejects(arr=np.int32([1]), size=3, weights=g.array((2,)))


def variations(g, shape, name, **fixed):
    for dtype, index in zip(g.dtypes(), [np.int32, np.int64] * 2):
        values = {name: g.array(shape, index, 0, 7), "size": index(5)} | fixed
        yield case(**values, weights=g.array(shape, dtype))
        for binary in (False, True):
            yield case(**values, weights=np.zeros(0, dtype), binary_output=binary)


@record("DenseBincount")
def _(g):
    for shape in [(9,), (3, 9), (0, 2)]:
        yield from variations(g, shape, "input")
    yield case(input=np.int32(2), size=4, weights=NONE)
    yield rejects(input=np.int32([[1, -1]]), size=3, weights=NONE)
    yield rejects(input=np.int32([[[1]]]), size=3, weights=NONE)


@record("SparseBincount")
def _(g):
    indices = np.int64([[0, 0], [0, 1], [0, 3], [2, 0], [2, 1], [3, 2]])
    yield from variations(g, (6,), "values", indices=indices, dense_shape=[5, 4])
    yield from variations(g, (6,), "values", indices=np.arange(6)[:, None], dense_shape=[6])
    yield rejects(indices=indices, values=np.int32([1] * 6), dense_shape=[3, 4], size=3, weights=NONE)


@record("RaggedBincount")
def _(g):
    yield from variations(g, (9,), "values", splits=[0, 0, 4, 4, 5, 9, 9])
    yield rejects(splits=[0, 3], values=np.int32([1, 2]), size=3, weights=NONE)
    yield rejects(splits=[0, 2], values=np.int32([1, -2]), size=3, weights=NONE)


@record("HistogramFixedWidth")
def _(g):
    for dtype in g.dtypes():
        yield case(values=g.array((4, 9), dtype), value_range=np.array([-2, 2], dtype), nbins=5, dtype=np.int64)
    for dtype in (np.float32, np.float64):
        for low, high, bins in [(0.1, 0.8, 7), (-0.3, 2.7, 30), (1 / 3, 7, 11)]:
            yield case(values=np.linspace(low, high, bins + 1, dtype=dtype), value_range=dtype([low, high]), nbins=bins)
    yield case(values=np.float32([np.inf, -np.inf]), value_range=[0.0, 1.0], nbins=3)
    yield case(values=NONE, value_range=[0.0, 1.0], nbins=3)
    yield rejects(values=np.float32([np.nan]), value_range=[0.0, 1.0], nbins=3)
    yield rejects(values=NONE, value_range=[1.0, 1.0], nbins=3)
    yield rejects(values=NONE, value_range=[0.0, 1.0], nbins=0)


test_op = suite(__name__)
