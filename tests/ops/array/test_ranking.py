import numpy as np
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.records import SPECIALS, case, gradient_departs, record, rejects, scenario

NAN, INF = np.nan, np.inf


@record("TopKV2")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((3, 9), dtype), k=4)
    for k in (0, 1, 5, 40):
        yield case(input=g.array((2, 2, 40), np.int32, 0, 4).astype(np.float32), k=np.int64(k), index_type=np.int64)
    for k in (1, 3):
        yield case(input=np.int8([[-128, 127, 0, 127], [-128] * 4]), k=np.int16(k), index_type=np.int16)
        yield case(input=np.float32([[-0.0, 0.0, -1, -INF], [-INF] * 4, [1, INF, INF, 0]]), k=k)
    for long in (g.array((2, 9001)), g.array((2, 9001), np.int32, 0, 3000), np.full(700, -INF, np.float32)):
        yield case(input=long, k=2)
        yield case(input=long, k=5)
    yield case(input=g.array((0, 3)), k=2)
    yield case(input=g.array((5,)), k=5, sorted=False)
    for shape, k in [((3,), 4), ((3,), -1), ((), 0), ((3,), [1])]:
        yield rejects(input=g.array(shape), k=k)


@record("TopK")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((3, 9), dtype), k=4).answered_by(tf.raw_ops.TopKV2)


@record("ApproxTopK")
def _(g):
    def build():
        @tf.function(jit_compile=True)
        def best(x):
            return [*tf.math.approx_max_k(x, 3), *tf.math.approx_min_k(x, 2, reduction_dimension=0)]

        return [best(tf.constant(g.rng.permutation(60).reshape(5, 12).astype(dtype))) for dtype in g.dtypes()]

    yield scenario(build)


@record("NthElement")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((3, 9), dtype), n=2)
    yield case(input=g.array((9,)), n=2, reverse=True)
    yield case(input=g.array((0, 3)), n=0)
    for n in (-1, 3):
        yield rejects(input=g.array((3,)), n=n)


@record("InTopK", "InTopKV2")
def _(g):
    for dtype in (np.int32, np.int64):
        for k in (0, 1, 3):
            scores = g.array((20, 5), np.int32, 0, 4).astype(np.float32)
            yield case(predictions=scores, targets=g.array((20,), dtype, 0, 7), k=dtype(k) if "V2" in g.op else k)
    scores = np.float32([[1, NAN, 0], [INF, 0, 0], [1, -INF, 0], [1, 0, 0]])
    yield case(predictions=scores, targets=np.int32([0, 0, 0, -1]), k=2)
    yield rejects(predictions=scores, targets=np.int32([0]), k=2)


@record("LowerBound", "UpperBound")
def _(g):
    def table(shape, dtype):
        return np.sort(g.array(shape, np.int32, 1, 9)).astype(dtype)

    for dtype in g.dtypes():
        yield case(sorted_inputs=table((2, 7), dtype), values=g.array((2, 5), np.int32, 0).astype(dtype))
    for length in (0, 1, 16, 17, 32, 45):
        values = np.float32([[*range(10), *SPECIALS]] * 3)
        yield case(sorted_inputs=table((3, length), np.float32), values=values, out_type=np.int64)
    yield case(sorted_inputs=table((2, 20), np.float32), values=g.array((2, 0)))
    yield rejects(sorted_inputs=table((2, 3), np.float32), values=g.array((3, 3)))


@record("Bucketize")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((3, 9), dtype), boundaries=[-2, 0, 0, 0.5, 2])
    for boundaries in ([], [0.0], np.linspace(-1, 1, 41).tolist()):
        yield case(input=np.float32([*SPECIALS, 0.1, 0.33]), boundaries=boundaries)
    yield case(input=np.float64(0.1), boundaries=[0.1])
    yield case(input=np.int64([2**25 - 1]), boundaries=[2.0**25])
    yield rejects(input=g.array((2,)), boundaries=[1.0, 0.0])


@record("IsotonicRegression")
def _(g):
    for dtype in g.dtypes():
        output = dtype if dtype.kind != "i" else np.float32 if dtype.itemsize < 4 else np.float64
        yield case(input=g.array((3, 9), dtype), output_dtype=output)
    yield case(input=np.float32([3, 3, 1, 1, 2, 0]))


gradient_departs(
    "IsotonicRegression",
    why="TensorFlow's gradient of a vector is a matrix",
    when=lambda call, index: call.inputs[0].ndim == 1,
)

test_op = suite(__name__)
