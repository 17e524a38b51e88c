import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects

SHAPES = [(), (0,), (2, 0, 3), (1, 4, 2)]


@record("Shape", "Size", "Rank")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype))
    for shape in SHAPES:
        yield case(input=g.array(shape), **({} if g.op == "Rank" else {"out_type": tf.int64}))


@record("ShapeN")
def _(g):
    for dtype in g.dtypes():
        yield case(input=[g.array(shape, dtype) for shape in SHAPES])
    yield case(input=[g.array((2,))], out_type=tf.int64)


@record("Reshape")
def _(g):
    for dtype in g.dtypes():
        yield case(tensor=g.array((2, 3, 4), dtype), shape=[4, -1])
    yield case(tensor=g.array((1, 1)), shape=np.int64([]))
    yield case(tensor=g.array(()), shape=[-1, 1])
    yield case(tensor=g.array((2, 3)), shape=6)
    for shape in ([-1, 2], [0, -1], [0, -1, 4], [5, 0]):
        yield case(tensor=g.array((0, 2, 3)), shape=shape)
    for shape in ([4, -1], [-1, -1], [-2, 3], [7], [[2, 3]], [0, -1]):
        yield rejects(tensor=g.array((2, 3)), shape=shape)


@record("ExpandDims")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype), dim=1)
    for dim in (-3, -1, np.int64(2), [0]):
        yield case(input=g.array((0, 3)), dim=dim)
    yield case(input=g.array(()), dim=-1)
    for dim in (3, -4, [0, 1]):
        yield rejects(input=g.array((2, 3)), dim=dim)


@record("Squeeze")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((1, 2, 1, 3), dtype))
    for axes in ([0], [-2], [0, 2, -2]):
        yield case(input=g.array((1, 0, 1, 3)), squeeze_dims=axes)
    yield case(input=g.array(()))
    for axes in ([1], [4]):
        yield rejects(input=g.array((1, 2, 1, 3)), squeeze_dims=axes)


@record("EnsureShape")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype), shape=[None, 3])
    yield case(input=g.array((2, 3)), shape=None)
    yield case(input=g.array(()), shape=[])
    for shape in ([3, None], [None], []):
        yield rejects(input=g.array((2, 3)), shape=shape)


@record("Transpose", "ConjugateTranspose")
def _(g):
    for dtype in g.dtypes():
        yield case(x=g.array((2, 3, 4), dtype), perm=[2, 0, 1])
    yield case(x=g.array((0, 3)), perm=np.int64([1, 0]))
    yield case(x=g.array((2, 3, 4)), perm=[-1, 0, 1])
    yield case(x=g.array(()), perm=np.int32([]))
    for perm in ([0, 0], [0], [0, 2], [[0, 1]]):
        yield rejects(x=g.array((2, 3)), perm=perm)


@record("InvertPermutation")
def _(g):
    for dtype in g.dtypes():
        yield case(x=g.rng.permutation(7).astype(dtype))
    yield case(x=np.int32([]))
    for x in ([0, 0], [1, 2], [-1, 0], 0):
        yield rejects(x=x)


@record("BroadcastTo")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((3, 1), dtype), shape=[2, 3, 4])
    yield case(input=g.array(()), shape=np.int64([0, 2]))
    yield case(input=g.array(()), shape=np.int32([]))
    for shape in ([3], [2, 4], [-1, 3, 1]):
        yield rejects(input=g.array((3, 1)), shape=shape)


@record("BroadcastArgs", "BroadcastGradientArgs")
def _(g):
    shapes = [[], [1], [3], [1, 1], [2, 1], [2, 3], [1, 2, 1], [0, 1, 1], [4, 1, 3]]
    for first in shapes[:-1]:
        for second in shapes[:-2]:
            yield case(s0=np.int32(first), s1=np.int32(second))
    yield case(s0=np.int64([2, 1]), s1=np.int64(shapes[-1]))
    yield rejects(s0=[2], s1=[3])
    yield rejects(s0=2, s1=[2])


@record("Tile", untestable={"uint16": "the kernel raises UnimplementedError"})
def _(g):
    for dtype in g.dtypes():
        if dtype != np.uint16:
            yield case(input=g.array((2, 1, 3), dtype), multiples=[2, 3, 1])
    yield case(input=g.array((2, 3)), multiples=np.int64([0, 2]))
    yield case(input=g.array(()), multiples=np.int32([]))
    for multiples in ([2], [1, -1]):
        yield rejects(input=g.array((2, 3)), multiples=multiples)


@record("DataFormatDimMap")
def _(g):
    for dtype in g.dtypes():
        yield case(x=np.arange(-4, 4, dtype=dtype))
    yield case(x=np.arange(-5, 5).reshape(2, 5), src_format="NCDHW", dst_format="NDHWC")
    yield case(x=1, src_format="HWNC", dst_format="NCHW")
    yield rejects(x=1, src_format="NHWC", dst_format="NHWW")


@record("DataFormatVecPermute")
def _(g):
    for dtype in g.dtypes():
        yield case(x=g.array((4,), dtype))
    for shape in ((4, 2), (2,), (2, 2)):
        yield case(x=g.array(shape, np.int32), src_format="NHWC", dst_format="WCHN")
    for shape in ((5,), (3, 2)):
        yield case(x=g.array(shape, np.int32), src_format="NCDHW", dst_format="NHWDC")
    for shape in ((3,), (4, 3), ()):
        yield rejects(x=g.array(shape, np.int32))


@record("TileGrad", untestable=dict.fromkeys(["bool", "string"], "TensorFlow cannot add it"))
def _(g):
    def sum_of_tiles(input, multiples):
        for axis, count in enumerate(multiples.numpy()):
            input = tf.add_n(tf.split(input, int(count), axis))
        return input

    for dtype in [dtype for dtype in g.dtypes() if dtype.kind not in "bO"]:
        yield case(input=g.array((4, 6), dtype), multiples=[2, 3]).answered_by(sum_of_tiles)
    yield case(input=g.array((4, 1, 6)), multiples=[4, 1, 1]).answered_by(sum_of_tiles)


test_op = suite(__name__)
