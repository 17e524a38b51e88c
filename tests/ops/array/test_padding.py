import numpy as np
import pytest
import tensorflow as tf

from tests.ops.harness import as_call, check_shape_rule, run_kernel, suite
from tests.ops.records import case, record, rejects


@record("Pad", "PadV2")
def _(g):
    def value(dtype=np.float32):
        return {"constant_values": g.array((), dtype)} if g.op == "PadV2" else {}

    for dtype in g.dtypes():
        yield case(input=g.array((2, 3), dtype), paddings=[[1, 0], [2, 3]], **value(dtype))
    yield case(input=g.array((0, 2)), paddings=np.int64([[1, 1], [0, 0]]), **value())
    yield case(input=g.array(()), paddings=np.zeros((0, 2), np.int32), **value())
    for paddings in ([[1, -1]], [1, 1], [[1, 1], [1, 1]]):
        yield rejects(input=g.array((3,)), paddings=paddings, **value())


@record("MirrorPad", "MirrorPadGrad")
def _(g):
    def operand(shape, paddings, dtype=np.float32):
        return g.array(np.add(shape, np.sum(paddings, axis=1)) if g.op == "MirrorPadGrad" else shape, dtype)

    paddings = [[1, 2], [0, 0], [3, 0]]
    for dtype in g.dtypes():
        yield case(input=operand((3, 2, 4), paddings, dtype), paddings=paddings, mode="REFLECT")
    for paddings in (np.int64([[2, 2], [0, 3]]), [[0, 0], [0, 0]]):
        yield case(input=operand((2, 3), paddings), paddings=paddings, mode="SYMMETRIC")
    if g.op == "MirrorPad":
        yield case(input=operand((0, 3), [[0, 0], [1, 1]]), paddings=[[0, 0], [1, 1]], mode="SYMMETRIC")
    for paddings, mode in (([[3, 0]], "REFLECT"), ([[0, 4]], "SYMMETRIC"), ([[-1, 0]], "REFLECT")):
        yield rejects(input=operand((3,), paddings), paddings=paddings, mode=mode)


@record("SpaceToBatchND")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3, 5, 2), dtype), block_shape=[2, 3], paddings=[[1, 0], [2, 2]])
    yield case(input=g.array((1, 4)), block_shape=np.int64([2]), paddings=np.int64([[0, 2]]))
    yield case(input=g.array((0, 2, 3, 2, 1)), block_shape=[1, 3, 2], paddings=[[0, 0]] * 3)
    for blocks, paddings in (([3], [[0, 0]]), ([0], [[0, 0]]), ([2], [[-1, 1]]), ([2, 2], [[0, 0]] * 2)):
        yield rejects(input=g.array((1, 4)), block_shape=blocks, paddings=paddings)


@record("BatchToSpaceND")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((12, 2, 3, 2), dtype), block_shape=[2, 3], crops=[[1, 0], [2, 2]])
    yield case(input=g.array((2, 3)), block_shape=np.int64([2]), crops=np.int64([[4, 2]]))
    yield case(input=g.array((6, 2, 1, 2, 1)), block_shape=[1, 3, 2], crops=[[0, 0]] * 3)
    for blocks, crops in (([3], [[0, 0]]), ([0], [[0, 0]]), ([2], [[-1, 1]]), ([2], [[4, 3]])):
        yield rejects(input=g.array((2, 3)), block_shape=blocks, crops=crops)


@record("SpaceToBatch", "BatchToSpace")
def _(g):
    name = "paddings" if g.op == "SpaceToBatch" else "crops"
    for dtype in g.dtypes():
        yield case(input=g.array((4, 3, 2, 2), dtype), block_size=2, **{name: [[1, 0], [1, 1]]})
    yield case(input=g.array((9, 3, 3, 1)), block_size=3, **{name: np.zeros((2, 2), np.int64)})
    for shape in ((4, 2, 2), (3, 3, 3, 1)):
        yield rejects(input=g.array(shape), block_size=2, **{name: np.zeros((2, 2), np.int32)})


@record("SpaceToDepth", "DepthToSpace")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 4, 2, 8), dtype), block_size=2)
    yield case(input=g.array((0, 3, 6, 9)), block_size=3)
    for shape in ((1, 3, 2, 3), (2, 2, 4)):
        yield rejects(input=g.array(shape), block_size=2)


@pytest.mark.parametrize("op", ["SpaceToDepth", "DepthToSpace"])
def test_channels_first(op):
    """TensorFlow has this layout only on a GPU."""
    x = np.arange(2 * 8 * 4 * 6, dtype=np.float32).reshape(2, 8, 4, 6)
    want = getattr(tf.raw_ops, op)(input=x.transpose(0, 2, 3, 1), block_size=2).numpy().transpose(0, 3, 1, 2)
    call, _ = as_call(op, case(input=x, block_size=2, data_format="NCHW"))
    np.testing.assert_array_equal(run_kernel(call)[0], want)
    check_shape_rule(call, [want])


test_op = suite(__name__)
