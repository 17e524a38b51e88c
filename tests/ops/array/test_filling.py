import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import SPECIALS, case, gradient_departs, record, rejects, scenario


@record("Fill")
def _(g):
    for dtype in g.dtypes():
        yield case(dims=[2, 3], value=g.array((), dtype))
    for dims in (np.int64([0, 2]), np.int32([]), 3):
        yield case(dims=dims, value=np.nan)
    yield case(dims=[2], value=[1.5])
    yield rejects(dims=[-1], value=0)
    yield rejects(dims=[2], value=[1, 2])


@record("ZerosLike", "OnesLike")
def _(g):
    for dtype in g.dtypes():
        yield case(x=g.array((2, 3), dtype))
    for x in (np.float32(SPECIALS), g.array(()), g.array((0, 2))):
        yield case(x=x)

    def variants():
        ops, form = tf.raw_ops, {"element_shape": [2], "element_dtype": tf.float32}
        items = ops.TensorListFromTensor(tensor=g.array((3, 2)), element_shape=[2])
        items = ops.TensorListPushBack(input_handle=items, tensor=g.array((2,)))
        held = ops.ZerosLike(x=ops.OptionalFromValue(components=[g.array((2,))]))
        return [
            ops.TensorListStack(input_handle=ops.ZerosLike(x=items), **form),
            ops.OptionalGetValue(optional=held, output_types=[tf.float32], output_shapes=[[2]]),
            ops.OptionalHasValue(optional=ops.ZerosLike(x=ops.OptionalNone())),
        ]

    if g.op == "ZerosLike":
        yield scenario(variants)


@record("Empty")
def _(g):
    for dtype in g.dtypes("dtype"):
        yield case(shape=[2, 3], dtype=dtype, init=True)
    yield case(shape=[0], dtype=tf.float32)
    yield rejects(shape=[-1], dtype=tf.float32)


def exactly(got, want):
    np.testing.assert_array_equal(got[0], want[0], strict=True)


@record("Range")
def _(g):
    def bounds(dtype, *values):
        return dict(zip(("start", "limit", "delta"), np.array(values).astype(dtype)))

    for dtype in g.dtypes("Tidx"):
        for values in ((0, 5, 1), (3, 18, 4), (2, 2, 1), (7, -3, -3), (4, 0, -1)):
            yield case(**bounds(dtype, *values))
    for dtype in (np.float32, np.float64):
        for values in (
            (0, 1, 0.1),
            (1, 1.3, 0.1),
            (0.5, 300, 0.3),
            (0.3, 0.9, 0.2),
            (2.7, -1.2, -0.3),
            (0.1, 0.4, 0.1),
        ):
            yield case(**bounds(dtype, *values)).compared_by(exactly)
        for _ in range(30):  # the limit is within rounding of a multiple of the step
            start, steps, delta = g.rng.integers(-50, 50) / 10, g.rng.integers(1, 40), g.rng.integers(1, 9) / 10
            yield case(**bounds(dtype, start, start + steps * delta, delta)).compared_by(exactly)
    yield case(**bounds(np.int32, -(2**31), 2**31 - 1, 2**30))
    for values in ((0, 5, 0), (5, 0, 1), (0, 5, -1)):
        yield rejects(**bounds(np.int32, *values))
    yield rejects(**bounds(np.float32, 0, np.nan, 1))
    yield rejects(start=[0, 1], limit=3, delta=1)


@record("LinSpace")
def _(g):
    for dtype in g.dtypes():
        for num in (1, 2, np.int64(7)):
            yield case(start=g.array((), dtype), stop=g.array((), dtype), num=num)
    yield rejects(start=0.0, stop=1.0, num=0)
    yield rejects(start=[0.0], stop=1.0, num=2)


@record("OneHot")
def _(g):
    for dtype in g.dtypes():
        yield case(indices=[[0, -1, 3], [4, 2, 1]], depth=4, on_value=g.array((), dtype), off_value=g.array((), dtype))
    values = {"on_value": 1.0, "off_value": -0.5}
    for dtype in g.dtypes("TI"):
        yield case(indices=g.array((2, 3), dtype), depth=300, axis=1, **values)
    yield case(indices=2, depth=3, axis=0, **values)
    yield case(indices=[1], depth=0, **values)
    yield rejects(indices=[1], depth=-1, **values)
    yield rejects(indices=[1], depth=2, axis=-2, **values)


gradient_departs(
    "Fill", why="TensorFlow gives a scalar for a value of shape [1]", when=lambda call, index: call.inputs[1].ndim
)

test_op = suite(__name__)
