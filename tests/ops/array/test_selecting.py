import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import SPECIALS, case, record, rejects


@record("Where", untestable={"float16": "the kernel raises UnimplementedError"})
def _(g):
    for dtype in g.dtypes():
        if dtype != np.float16:
            yield case(input=g.array((3, 4), np.int32, 0, 2).astype(dtype))
    for x in (np.float32(SPECIALS), np.zeros((0, 2), bool), [False]):
        yield case(input=x)


@record("Unique", "UniqueWithCounts", "UniqueV2", "UniqueWithCountsV2")
def _(g):
    flat = {"axis": np.int32([])} if g.op.endswith("V2") else {}
    for dtype in g.dtypes():
        yield case(x=g.rng.choice(g.array((5,), dtype), 20), **flat)
    for x in (np.float32(SPECIALS * 2), g.array((0,)), g.array((0,), object)):
        yield case(x=x, out_idx=tf.int64, **flat)
    yield rejects(x=g.array((2, 2)), **flat)
    if flat:
        for dtype in (np.float32, object, bool):
            yield case(x=g.rng.choice(g.array((2, 3, 2), dtype), 7, axis=1), axis=np.int64([-2]))
        yield case(x=np.float32([[np.nan, 1], [np.nan, 1], [2, 1], [2, 1]]), axis=[0])
        for shape in ((3,), (0, 2), (3, 0)):
            yield case(x=g.array(shape), axis=[0])
        for axis in ([2], [0, 1]):
            yield rejects(x=g.array((2, 2)), axis=axis)


@record("ListDiff")
def _(g):
    for dtype in g.dtypes():
        values = g.array((6,), dtype)
        yield case(x=g.rng.choice(values, 12), y=values[:2])
    yield case(x=np.float32(SPECIALS), y=np.float32([np.nan, -0.0]), out_idx=tf.int64)
    yield case(x=g.array((0,)), y=g.array((2,)))
    yield case(x=g.array((2,)), y=g.array((0,)))
    yield rejects(x=g.array((2, 2)), y=g.array((2,)))


@record("DynamicPartition")
def _(g):
    for dtype in g.dtypes():
        yield case(data=g.array((2, 3, 2), dtype), partitions=[[3, 0, 0], [1, 3, 0]], num_partitions=5)
    yield case(data=g.array((3,)), partitions=1, num_partitions=2)
    yield case(data=g.array((0, 3)), partitions=np.int32([]), num_partitions=2)
    for partitions in ([0, 2], [-1, 0], [0]):
        yield rejects(data=g.array((2,)), partitions=partitions, num_partitions=2)


test_op = suite(__name__)
