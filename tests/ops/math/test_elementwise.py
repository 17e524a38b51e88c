import numpy as np
import pytest
import tensorflow as tf

from tensorlet.core.signatures import signature
from tensorlet.ops.math import elementwise
from tests.ops.harness import as_call, ask_tensorflow, run_kernel, suite
from tests.ops.records import SPECIALS, case, gradient_departs, record, rejects, scenario, unconjugated

EDGES = np.float32([*SPECIALS, 0.5, -0.5, 1.5, 2.5, -2.5, 2.0, -3.0, 1e-20, 50.0, -50.0])
DIVISIONS = ("Div", "RealDiv", "TruncateDiv", "FloorDiv", "FloorMod", "Mod", "TruncateMod")


def operands(op, *values, **attrs):
    return dict(zip([arg.name for arg in signature(op).inputs], values), **attrs)


def types(g):
    return g.dtypes() if "T" in signature(g.op).attrs else [np.dtype(bool)]


def extremes(dtype):
    info = np.iinfo(dtype)
    return np.array([info.min, info.min + 1, 0, 1, 2, 7, info.max - 1, info.max], dtype)


@record(*elementwise.UNARY_PRIMITIVES, *elementwise.UNARY)
def _(g):
    for dtype in types(g):
        attrs = {"Tout": np.finfo(dtype).dtype} if "Tout" in signature(g.op).attrs else {}
        for shape in [(3, 11), (), (0, 2)] if dtype == types(g)[0] else [(3, 11)]:
            yield case(**operands(g.op, g.array(shape, dtype), **attrs))
        if dtype.kind in "iu":
            yield case(**operands(g.op, extremes(dtype)))
        elif dtype.kind in "fV":
            # TensorFlow's double Erf and Erfc give NaN at the infinities; Tensorlet gives the limits.
            faulty = g.op in ("Erf", "Erfc") and dtype == np.float64
            yield case(**operands(g.op, (EDGES[~np.isinf(EDGES)] if faulty else EDGES).astype(dtype)))


@record(*elementwise.BINARY_PRIMITIVES, *elementwise.BINARY, "Equal", "NotEqual")
def _(g):
    def pair(x, y, dtype):
        x, y = g.array(x, dtype), g.array(y, dtype, low=0 if g.op == "Pow" and dtype.kind == "i" else None)
        attrs = {"Tout": np.result_type(dtype, np.complex64)} if g.op == "Complex" else {}
        return operands(g.op, x, np.where(y == 0, dtype.type(3), y) if g.op in DIVISIONS else y, **attrs)

    first = types(g)[0]
    for shapes in [((), ()), ((2, 19), ()), ((), (5,)), ((0, 3), (3,)), ((2, 1, 3), (4, 1))]:
        yield case(**pair(*shapes, first))
    yield rejects(**pair((2, 3), (2,), first))
    for dtype in types(g):
        yield case(**pair((3, 11), (11,), dtype))
        if dtype.kind == "O":
            yield case(**pair((), (), dtype))
        if dtype.kind in "iu":
            x = y = extremes(dtype)
            if g.op in DIVISIONS:
                if not g.op.startswith("Truncate"):  # for which TensorFlow reports an internal error
                    yield rejects(x=x, y=y)
                yield case(x=x[:0], y=dtype.type(0))
                y = y[y != 0]
            elif g.op == "Pow":
                yield rejects(x=x, y=y)
                y = np.array([0, 1, 2, 5, 70], dtype)
            yield case(**operands(g.op, x[:, None], y))
    if first == np.float32:
        y = np.delete(EDGES, -3) if g.op in DIVISIONS else EDGES
        yield case(**operands(g.op, EDGES[:, None], y))
    if g.op == "Pow":
        for exponent in (2, 3, 0.5, -0.5, -1, 0, 1):
            yield case(x=EDGES, y=np.float32(exponent))
    if g.op in ("Equal", "NotEqual"):
        yield case(**pair((2, 3), (2,), first), incompatible_shape_error=False)
        yield case(**pair((2, 3), (3,), first), incompatible_shape_error=False)


@record(*elementwise.BACKPROP)
def _(g):
    for dtype in g.dtypes():
        yield case(y=g.array((3, 7), dtype, -1, 1), dy=g.array((3, 7), dtype))
    yield case(y=EDGES[:7], dy=np.full(7, 2, np.float32))
    yield case(y=EDGES[:7], dy=np.zeros(7, np.float32))
    yield rejects(y=g.array((3,)), dy=g.array((4,)))


@record("ApproximateEqual")
def _(g):
    for dtype in g.dtypes():
        yield case(x=g.array((20,), dtype), y=g.array((20,), dtype), tolerance=1.5)
    yield case(x=np.float32([1, 1, np.nan, np.inf]), y=np.float32([1.5, 1.75, np.nan, np.inf]), tolerance=0.5)
    yield rejects(x=g.array((2,)), y=g.array(()))


@record("Select", "SelectV2")
def _(g):
    def select(condition, t, e, dtype=np.float32):
        return {"condition": g.array(condition, bool), "t": g.array(t, dtype), "e": g.array(e, dtype)}

    for dtype in g.dtypes():
        yield case(**select((3, 4), (3, 4), (3, 4), dtype))
    for shapes in [((), (), ()), ((), (2, 3), (2, 3)), ((4,), (4, 4), (4, 4)), ((0,), (0,), (0,))]:
        yield case(**select(*shapes))
    yield case(condition=[True, False], t=np.float32([1, np.nan]), e=np.float32([np.inf, 2]))
    yield (case if g.op == "SelectV2" else rejects)(**select((3,), (2, 1), ()))
    yield (case if g.op == "Select" else rejects)(**select((2,), (2, 3, 4), (2, 3, 4)))


@record("ClipByValue")
def _(g):
    for dtype in g.dtypes():
        yield case(t=g.array((3, 5), dtype), clip_value_min=dtype.type(1), clip_value_max=dtype.type(2))
    for low, high in [((9,), (9,)), ((), (9,)), ((9,), ())]:
        yield case(t=g.array((9,)), clip_value_min=g.array(low), clip_value_max=g.array(high))
    yield case(t=EDGES, clip_value_min=-1.0, clip_value_max=2.0)
    yield rejects(t=g.array((2, 3)), clip_value_min=g.array((3,)), clip_value_max=2.0)


@record("AddN")
def _(g):
    for dtype in g.dtypes():
        yield case(inputs=[g.array((2, 3), dtype, low=0) for _ in range(3)])
    yield case(inputs=[g.array(())])
    yield case(inputs=[np.int8([100, -100])] * 11)
    yield rejects(inputs=[g.array((2,)), g.array((1,))])

    def variants():
        raw, common = tf.raw_ops, {"element_shape": [2], "element_dtype": tf.float32}
        whole = raw.TensorListFromTensor(tensor=g.array((3, 2)), element_shape=[2])
        empty = raw.TensorListReserve(num_elements=3, **common)
        first, last = (raw.TensorListSetItem(input_handle=empty, index=i, item=g.array((2,))) for i in (0, 2))
        sums = [raw.AddN(inputs=terms) for terms in ([whole, whole], [first, last, first], [first, whole, empty])]
        optional = raw.AddN(inputs=[raw.OptionalFromValue(components=[g.array((2,))]) for _ in range(2)])
        return [
            [raw.TensorListStack(input_handle=total, **common) for total in sums],
            raw.OptionalGetValue(optional=optional, output_types=[tf.float32], output_shapes=[[2]]),
        ]

    yield scenario(variants)


@record("AccumulateNV2")
def _(g):
    yield scenario(lambda: [tf.raw_ops.AccumulateNV2(inputs=[g.array((2, 3)) for _ in range(3)], shape=[2, 3])])


@record("Cross")
def _(g):
    for dtype in g.dtypes():
        yield case(a=g.array((4, 3), dtype, -1, 2), b=g.array((4, 3), dtype, -1, 2))
    yield case(a=g.array((3,)), b=g.array((3,)))
    yield rejects(a=g.array((2, 3)), b=g.array((3,)))


@pytest.mark.parametrize("op", ["Neg", "Abs", "Sqrt", "Ceil", "Rint", "Round", "Mul", "TruncateDiv", "FloorMod"])
def test_zeros_keep_their_sign(op):
    values = np.float32([0.0, -0.0, 0.25, -0.25, 2, -2])
    call, arguments = as_call(op, case(**operands(op, values[:, None], values[2:])))
    (got,), (want,) = run_kernel(call), ask_tensorflow(op, arguments)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_next_after_is_exact():
    call, _ = as_call("NextAfter", case(x1=EDGES[:, None], x2=EDGES))
    np.testing.assert_array_equal(run_kernel(call)[0], np.nextafter(EDGES[:, None], EDGES))


unconjugated("InvGrad", "MulNoNan", "ReciprocalGrad", "RsqrtGrad", "SquaredDifference", "Xdivy", "Xlog1py", "Xlogy")

gradient_departs(
    "Sign",
    why="TensorFlow's gradient for complex numbers is zero, unlike that of its own `tf.sign`",
    when=lambda call, index: call.inputs[0].dtype.kind == "c",
)

test_op = suite(__name__)
