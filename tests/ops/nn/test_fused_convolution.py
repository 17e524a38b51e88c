import numpy as np
import pytest
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.layouts import answered_by, ours
from tests.ops.records import Generator, case, record, rejects

STEPS = {"strides": [1, 2, 2, 1], "padding": "SAME"}
PADDINGS = np.int32([[0, 0], [1, 2], [2, 0], [0, 0]])


def whole(g, shape, dtype):
    """Small integers, whose sums are exact even where TensorFlow accumulates in 16 bits."""
    return g.array(shape, int, -2, 3).astype(dtype)


@record("_FusedConv2D")
def _(g):
    def fused(fused_ops, args, dtype=np.float32, **attrs):
        given = {"input": whole(g, (2, 7, 6, 3), dtype), "filter": whole(g, (3, 2, 3, 5), dtype), "host_args": []}
        return given | {"args": args, "num_args": len(args), "fused_ops": fused_ops} | STEPS | attrs

    for dtype in g.dtypes():
        yield case(**fused(["BiasAdd", "Relu"], [g.array((5,), dtype)], dtype))
    for activation in [], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"]:
        yield case(**fused(["BiasAdd", *activation], [g.array((5,))], leakyrelu_alpha=0.1))
        statistics = [*g.array((3, 5), low=-1, high=1), g.array((5,), low=1)]
        yield case(**fused(["FusedBatchNorm", *activation], statistics, epsilon=0.01))
    bias = [g.array((5,))]
    yield case(**fused(["BiasAdd"], bias, strides=[1] * 4, dilations=[1, 2, 3, 1]))
    yield case(**fused(["BiasAdd"], bias, padding="EXPLICIT", explicit_paddings=PADDINGS.reshape(-1).tolist()))
    yield rejects(**fused(["BiasAdd"], bias * 2))
    yield rejects(**fused(["Sin"], bias))


@record("_FusedConv3D", "_FusedDepthwiseConv2dNative")
def _(g):
    rank = 3 if "3D" in g.op else 2
    for dtype in g.dtypes():
        x, filters = whole(g, (2, *[5] * rank, 3), dtype), whole(g, (*[2] * rank, 3, 4), dtype)
        given = {"args": [whole(g, (4 if rank == 3 else 12,), dtype)], "fused_ops": ["BiasAdd", "Relu"]}
        yield case(input=x, filter=filters, strides=[1, *[2] * rank, 1], padding="SAME", **given)


def unfused(op, args, fused_ops, num_args=1, host_args=(), **given):
    assert fused_ops == ["BiasAdd", "Relu"]
    return [tf.nn.relu(getattr(tf.raw_ops, op.removeprefix("_Fused"))(**given) + args[0])]


def needs_onednn(op, arguments):
    return op.startswith("_") and (op != "_FusedConv2D" or arguments["input"].dtype == tf.float16)


@record("FusedPadConv2D", "FusedResizeAndPadConv2D")
def _(g):
    def problem(dtype=np.float32, **attrs):
        # One image: TensorFlow reuses rows of the first for those after it.
        given = {"input": whole(g, (1, 5, 4, 3), dtype), "filter": whole(g, (3, 2, 3, 4), dtype), "paddings": PADDINGS}
        return given | ({"size": [10, 8]} if "Resize" in g.op else {}) | STEPS | {"mode": "REFLECT"} | attrs

    for dtype in g.dtypes():
        yield case(**problem(dtype))
    yield case(**problem(mode="SYMMETRIC", padding="VALID", strides=[1] * 4))
    if "Resize" in g.op:
        yield case(**problem(size=[7, 9]))
        yield case(**problem(size=[7, 3], resize_align_corners=True))
    yield rejects(**problem(paddings=PADDINGS + 1))
    yield rejects(**problem(paddings=PADDINGS * 9))


by_parts = answered_by(unfused, needs_onednn)
test_op = suite(__name__)


def test_each_image_of_a_batch_is_padded_on_its_own():
    g = Generator("FusedPadConv2D")
    x, filters = g.array((3, 5, 4, 3)), g.array((3, 2, 3, 4))
    want = tf.raw_ops.Conv2D(input=tf.pad(x, PADDINGS, "REFLECT"), filter=filters, **STEPS)
    (got,) = ours(g.op, input=x, paddings=PADDINGS, filter=filters, mode="REFLECT", **STEPS)
    np.testing.assert_allclose(got, want, atol=2e-5)


@pytest.mark.parametrize("op", ["Conv2D", "Conv3D", "DepthwiseConv2dNative"])
@pytest.mark.parametrize("channels_first", [False, True])
def test_fused_ops_are_their_parts(op, channels_first):
    g, rank = Generator(op), 3 if op == "Conv3D" else 2
    x, filters = g.array((2, *[5] * rank, 3), low=-1, high=1), g.array((*[2] * rank, 3, 4), low=-1, high=1)
    attrs = {"filter": filters, "strides": [1] * (rank + 2), "padding": "SAME"}
    y = getattr(tf.raw_ops, op)(input=x, **attrs).numpy()
    bias, addend = g.array(y.shape[-1:]), g.array(y.shape)
    want = np.clip(y + bias + addend, 0, 6)
    if channels_first:
        x, addend, want = (np.moveaxis(value, -1, 1) for value in (x, addend, want))
        attrs["data_format"] = "NCDHW" if rank == 3 else "NCHW"
    if op == "Conv2D":
        attrs |= {"host_args": [], "num_args": 2}
    (got,) = ours(f"_Fused{op}", input=x, args=[bias, addend], fused_ops=["BiasAdd", "Add", "Relu6"], **attrs)
    np.testing.assert_allclose(got, want, atol=1e-5)
