import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects, scenario


@record("Concat", "ConcatV2")
def _(g):
    name = "concat_dim" if g.op == "Concat" else "axis"
    for dtype in g.dtypes():
        yield case(values=[g.array((2, n, 3), dtype) for n in (1, 0, 4)], **{name: 1})
    for axis in (0, -1, -2, [1], *([np.int64(1)] if name == "axis" else [])):
        yield case(values=[g.array((2, 3)), g.array((2, 3))], **{name: axis})
    yield case(values=[g.array((0, 2)), g.array((0, 1))], **{name: 1})
    for shapes, axis in ((((2, 3), (2, 4)), 0), (((2, 3), (2,)), 0), (((2,), (2,)), 1), (((), ()), 0)):
        yield rejects(values=[g.array(shape) for shape in shapes], **{name: axis})


@record("ConcatOffset")
def _(g):
    for dtype in g.dtypes("shape_type"):
        yield case(concat_dim=-2, shape=[np.array([2, n, 7], dtype) for n in (2, 0, 3, 5)])
    yield rejects(concat_dim=0, shape=[[2, 3], [2, 4]])
    yield rejects(concat_dim=2, shape=[[2, 3], [2, 3]])


@record("Pack")
def _(g):
    for dtype in g.dtypes():
        yield case(values=[g.array((2, 3), dtype) for _ in range(3)], axis=1)
    for shape, axis in (((), 0), ((0, 2), -1), ((2,), -2)):
        yield case(values=[g.array(shape), g.array(shape)], axis=axis)
    yield case(values=[g.array((2,))])
    yield rejects(values=[g.array((2,)), g.array((3,))])
    yield rejects(values=[g.array((2,))], axis=2)


@record("Unpack")
def _(g):
    for dtype in g.dtypes():
        yield case(value=g.array((2, 3, 4), dtype), num=3, axis=-2)
    yield case(value=g.array((2,)), num=2)
    yield case(value=g.array((2, 0)), num=2)
    yield rejects(value=g.array((2,)), num=3)
    yield rejects(value=g.array(()), num=1)


@record("Split")
def _(g):
    for dtype in g.dtypes():
        yield case(split_dim=-1, value=g.array((2, 6), dtype), num_split=3)
    yield case(split_dim=0, value=g.array((0, 6)), num_split=2)
    yield case(split_dim=0, value=g.array((3,)), num_split=1)
    for axis in (0, 2, [1]):
        yield rejects(split_dim=axis, value=g.array((3, 4)), num_split=2)


@record("SplitV")
def _(g):
    for dtype in g.dtypes():
        yield case(value=g.array((2, 6), dtype), size_splits=[1, -1, 2], split_dim=-1, num_split=3)
    for dtype in g.dtypes("Tlen"):
        yield case(value=g.array((5, 2)), size_splits=np.array([0, 5], dtype), split_dim=0, num_split=2)
    for sizes in ([1, 2], [-1, -1], [6, -1], [7, -2], [5]):
        yield rejects(value=g.array((5, 2)), size_splits=sizes, split_dim=0, num_split=2)


@record("ParallelConcat", untestable={"string": "TensorFlow gives empty strings"})
def _(g):
    dtypes = [dtype for dtype in g.dtypes() if dtype.kind != "O"]
    yield scenario(lambda: [[tf.parallel_stack([g.array((2, 3), d), g.array((2, 3), d)]) for d in dtypes]])


test_op = suite(__name__)
