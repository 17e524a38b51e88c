import numpy as np
import tensorflow as tf

from tests.ops.harness import assert_same, suite
from tests.ops.layouts import answered_by, ours
from tests.ops.records import Generator, case, record, rejects

NONE = np.float32([])


def statistics(g, channels, dtype=np.float32):
    vectors = {name: g.array((channels,), dtype) for name in ("scale", "offset", "mean")}
    return vectors | {"variance": g.array((channels,), dtype, 0.1, 2)}


def without_reserve(got, want):
    """TensorFlow writes the reserve spaces only when it trains on something."""
    assert_same(got[:3], want[:3], case(), "batch norm")


def layouts(g):
    for dtype in g.dtypes():
        yield g.array((2, 3, 4, 5), dtype), 5, "NHWC"
    yield g.array((2, 3, 4, 5)), 3, "NCHW"
    yield g.array((1, 1, 1, 19)), 19, "NHWC"
    if g.op.endswith("V3"):
        yield g.array((2, 3, 2, 4, 5)), 5, "NDHWC"
        yield g.array((2, 3, 2, 4, 5)), 3, "NCDHW"


@record("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _(g):
    for x, channels, data_format in layouts(g):
        given = {"x": x, "data_format": data_format} | statistics(g, channels)
        yield case(**given, is_training=False, epsilon=1e-3).compared_by(without_reserve)
        yield case(**given, exponential_avg_factor=0.25)
        yield case(**given | {"mean": NONE, "variance": NONE})
    given = statistics(g, 3)
    yield case(x=g.array((0, 2, 2, 3)), **given).compared_by(without_reserve)
    special = np.float32([np.nan, np.inf, -np.inf]).reshape(1, 1, 1, 3)
    yield case(x=special, is_training=False, **given).compared_by(without_reserve)
    yield rejects(x=g.array((2, 2, 3)), **given)
    yield rejects(x=g.array((1, 2, 2, 4)), **given)
    yield rejects(x=g.array((1, 2, 2, 3)), is_training=False, **given | {"mean": NONE})


@record("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def _(g):
    for x, channels, data_format in layouts(g):
        vectors = statistics(g, channels)
        given = {"x": x, "y_backprop": g.array(x.shape, x.dtype), "data_format": data_format, "scale": vectors["scale"]}
        given |= {"reserve_space_1": vectors["mean"], "reserve_space_2": vectors["variance"] + 4}
        if g.op.endswith("V3"):
            given["reserve_space_3"] = np.float32(0)
        yield case(**given)
        if data_format.endswith("C"):
            yield case(**given, is_training=False, epsilon=0.01)
    yield rejects(**given | {"scale": NONE})
    yield rejects(**given | {"x": x[..., 1:]})


@record("LRN")
def _(g):
    for dtype in g.dtypes():
        yield case(input=g.array((2, 3, 2, 7), dtype))
    for radius, beta in (0, 1.0), (2, 0.75), (3, 0.3), (40, 0.5):
        yield case(input=g.array((1, 2, 3, 19)), depth_radius=radius, bias=2.0, alpha=0.1, beta=beta)
    yield case(input=g.array((0, 2, 3, 4)))
    yield rejects(input=g.array((2, 3, 4)))


@record("LRNGrad")
def _(g):
    for dtype in g.dtypes():
        for attrs in {}, {"depth_radius": 2, "bias": 2.0, "alpha": 0.1, "beta": 0.75}, {"beta": 0.3}:
            x = g.array((2, 3, 2, 7), dtype)
            y = ours("LRN", input=x, **attrs)[0]
            yield case(input_grads=g.array(x.shape, dtype), input_image=x, output_image=y, **attrs)
    yield rejects(input_grads=x[1:], input_image=x, output_image=y)


@record("BatchNormWithGlobalNormalization", "BatchNormWithGlobalNormalizationGrad")
def _(g):
    for dtype in g.dtypes():
        for scaled in True, False:
            x, (gamma, beta, mean, variance) = g.array((2, 1, 2, 5), dtype), statistics(g, 5, dtype).values()
            last = {"backprop": g.array(x.shape, dtype, -1, 1)} if g.op.endswith("Grad") else {"beta": beta}
            attrs = {"variance_epsilon": 0.01, "scale_after_normalization": scaled}
            yield case(t=x, m=mean, v=variance + dtype.type(4), gamma=gamma, **last, **attrs)


@record("_FusedBatchNormEx")
def _(g):
    for dtype in g.dtypes():
        for is_training in False, True:
            x, side = g.array((2, 2, 3, 4, 5), dtype)
            given = statistics(g, 5) | {"x": x, "is_training": is_training}
            yield case(side_input=[], **given).compared_by(without_reserve)
            yield case(side_input=[side], activation_mode="Relu", **given).compared_by(without_reserve)


def unfused(op, x, side_input, activation_mode="Identity", **given):
    y, *moments = tf.raw_ops.FusedBatchNormV3(x=tf.cast(x, tf.float32), **given)
    y += sum(tf.cast(side, tf.float32) for side in side_input)
    return tf.cast(tf.nn.relu(y) if activation_mode == "Relu" else y, x.dtype), *moments


by_parts = answered_by(unfused, lambda op, arguments: op == "_FusedBatchNormEx")
test_op = suite(__name__)


def test_inference_gradient_with_channels_first():
    g = Generator("FusedBatchNormGrad")
    x, grad, (scale, _, mean, variance) = g.array((2, 3, 4, 5)), g.array((2, 3, 4, 5)), statistics(g, 5).values()
    given = {"scale": scale, "reserve_space_1": mean, "reserve_space_2": variance, "is_training": False}
    want = [t.numpy() for t in tf.raw_ops.FusedBatchNormGrad(x=x, y_backprop=grad, **given)]
    got = ours(g.op, x=np.moveaxis(x, 3, 1), y_backprop=np.moveaxis(grad, 3, 1), data_format="NCHW", **given)
    assert_same([np.moveaxis(got[0], 1, 3), *got[1:]], want, case(), g.op)
