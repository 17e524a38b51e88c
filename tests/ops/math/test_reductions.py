import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, unconjugated

NAN, INF = np.nan, np.inf
ROWS = np.float32([[1, NAN, 3], [NAN, 2, 1], [NAN, NAN, NAN], [INF, -INF, INF], [-INF, -INF, -INF], [0, -0.0, 0]])


@record("Sum", "Prod", "Mean", "Min", "Max", "All", "Any", "EuclideanNorm")
def _(g):
    types = [np.dtype(bool)] if g.op in ("All", "Any") else g.dtypes()
    for dtype in types:
        yield case(input=g.array((3, 4), dtype, -3, 4), reduction_indices=1)
        yield case(input=g.array((2, 0), dtype), reduction_indices=1)
    for axes in ([], [0], [-1], [2, 0], [0, 1, 2], [1]):
        for keep in (False, True):
            yield case(input=g.array((2, 3, 4), types[0], -2, 2), reduction_indices=np.int64(axes), keep_dims=keep)
    yield case(input=g.array((), types[0]), reduction_indices=np.int32([]))
    yield case(input=g.array((0, 3), types[0]), reduction_indices=1)
    for axes in ([2], [-3], [0, -2]):
        yield rejects(input=g.array((2, 3), types[0]), reduction_indices=axes)
    if types[0] == np.float32:
        yield case(input=ROWS, reduction_indices=1)
        yield case(input=g.array((5, 70), low=0.9, high=1.1), reduction_indices=-1)
    if g.op in ("Sum", "Prod", "Mean"):
        yield case(input=np.int8([[100, 100, 101], [-100, -100, -101]]), reduction_indices=1)
        yield case(input=np.int32([2**31 - 1, 2**31 - 2]), reduction_indices=0)


@record("ArgMax", "ArgMin", untestable={"int16": "TensorFlow reads an int16 dimension as if it were wider"})
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((4, 9), dtype, -2, 3), dimension=1)
    for dtype in g.dtypes("output_type"):
        yield case(input=g.array((2, 3, 4)), dimension=np.int64(-2), output_type=dtype)
    yield case(input=g.array((70,)), dimension=0)
    yield case(input=g.array((0, 3)), dimension=1)
    yield case(input=ROWS, dimension=1)
    yield case(input=np.float32([[NAN, -INF], [NAN, INF], [-INF, NAN]]), dimension=1)
    yield case(input=g.array((3, 1)), dimension=1)
    yield rejects(input=g.array((0, 3)), dimension=0)
    yield rejects(input=g.array((2, 3)), dimension=2)


@record("Cumsum", "Cumprod", "CumulativeLogsumexp")
def _(g):
    for dtype in g.dtypes():
        yield case(x=g.array((3, 4), dtype, low=0), axis=1)
    for exclusive in (False, True):
        for reverse in (False, True):
            for shape, axis in [((2, 7, 3), np.int64(-2)), ((1,), 0), ((0, 2), 0)]:
                yield case(x=g.array(shape), axis=axis, exclusive=exclusive, reverse=reverse)
    yield case(x=np.float32([[-INF, -INF, 1], [1000, 1001, -1000], [1, INF, 2]]), axis=1)
    yield rejects(x=g.array((2,)), axis=1)
    yield rejects(x=g.array((2,)), axis=[0])


unconjugated("Cumprod")

test_op = suite(__name__)
