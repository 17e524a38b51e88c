import numpy as np
import pytest
import tensorflow as tf

from tests.ops.harness import suite
from tests.ops.layouts import check_channels_first, ours
from tests.ops.records import Generator, case, gradient_departs, record, rejects, uninitialized

# Space, window, strides, dilations, padding.
PLANE = [
    ((7, 6), (3, 3), (1, 1), (1, 1), "SAME"),
    ((7, 6), (3, 2), (2, 2), (1, 1), "SAME"),
    ((8, 9), (4, 4), (2, 2), (1, 1), "SAME"),
    ((8, 9), (3, 2), (2, 2), (1, 1), "VALID"),
    ((5, 4), (1, 1), (1, 1), (1, 1), "VALID"),
    ((7, 8), (1, 2), (3, 3), (1, 1), "SAME"),
    ((2, 1), (5, 3), (1, 1), (1, 1), "SAME"),
    ((5, 4), (4, 4), (2, 2), (1, 1), "VALID"),
    ((2, 3), (5, 4), (3, 3), (1, 1), "SAME"),
    ((5, 6), (3, 3), (2, 2), (1, 1), [0, 0, 1, 2, 4, 0, 0, 0]),
]
UNEVEN = [((9, 8), (3, 3), (3, 2), (1, 1), "SAME"), ((1, 11), (1, 4), (1, 3), (1, 1), "VALID")]
DILATED = [
    ((9, 8), (3, 2), (1, 1), (2, 3), "SAME"),
    ((9, 11), (3, 3), (2, 3), (2, 2), "VALID"),
    ((10, 9), (4, 3), (2, 2), (3, 4), "SAME"),
]
VOLUME = [
    ((4, 5, 3), (2, 3, 2), (1, 1, 1), (1, 1, 1), "SAME"),
    ((5, 6, 7), (3, 2, 3), (2, 1, 3), (1, 1, 1), "SAME"),
    ((5, 6, 4), (2, 3, 1), (2, 2, 2), (1, 1, 1), "VALID"),
]
PLAIN = {"strides": [1, 1, 1, 1], "padding": "VALID"}


def values(g, shape, dtype):
    """TensorFlow accumulates 16-bit floats in their own type, so those get small integers, whose sums are exact."""
    return (
        g.array(shape, dtype, -1, 1) if dtype in (np.float32, np.float64) else g.array(shape, int, -2, 3).astype(dtype)
    )


def problem(g, geometry, dtype=np.float32, batch=2, channels=3, depth=3, outputs=4):
    space, window, strides, dilations, padding = geometry
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *dilations, 1], "padding": padding}
    if not isinstance(padding, str):
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": padding}
    return values(g, (batch, *space, channels), dtype), values(g, (*window, depth, outputs), dtype), attrs


def problems(g):
    geometries = VOLUME if "3D" in g.op else PLANE if "Depthwise" in g.op else PLANE + UNEVEN
    for dtype in g.dtypes():
        yield problem(g, geometries[1], dtype)
    for geometry in geometries:
        yield problem(g, geometry)
    if g.op != "DepthwiseConv2dNativeBackpropFilter":  # TensorFlow leaves its result unwritten
        yield problem(g, geometries[0], batch=0)
    yield problem(g, geometries[1], channels=1, depth=1, outputs=1)
    yield problem(g, geometries[0], channels=19, depth=19, outputs=1 if "Depthwise" in g.op else 21)


def forward(op):
    return op.split("Backprop")[0]


def gradient_like(g, x, filters, attrs):
    shape = ours(forward(g.op), input=x, filter=filters, **attrs)[0].shape
    return values(g, shape, x.dtype)


@record("Conv2D", "Conv3D", "DepthwiseConv2dNative")
def _(g):
    for x, filters, attrs in problems(g):
        yield case(input=x, filter=filters, **attrs)
    if g.op == "Conv2D":
        for geometry in DILATED:
            x, filters, attrs = problem(g, geometry)
            yield case(input=x, filter=filters, **attrs)
        for depth, outputs in (2, 6), (3, 4), (1, 12):
            x, filters, attrs = problem(g, PLANE[1], channels=6, depth=depth, outputs=outputs)
            yield case(input=x, filter=filters, **attrs)
        yield case(input=g.array((1, 2, 4, 3)), filter=g.array((3, 3, 3, 2)), **PLAIN)
    x, filters, attrs = problem(g, VOLUME[2] if "3D" in g.op else PLANE[3])
    x[0, 1, 1], x[1, 3, 2] = np.nan, np.inf
    yield case(input=x, filter=filters, **attrs)
    yield rejects(input=x[0], filter=filters, **attrs)
    yield rejects(input=x, filter=filters[..., :2, :], **attrs)
    yield rejects(input=x, filter=filters, strides=[1] * 6, padding="SAME")
    if g.op != "Conv3D":
        yield rejects(input=g.array((1, 1, 4, 3)), filter=g.array((3, 3, 3, 2)), **PLAIN)
        yield rejects(input=x, filter=filters, strides=[1] * 4, padding="EXPLICIT", explicit_paddings=[1] * 8)


@record("Conv")
def _(g):
    for x, filters, attrs in problems(g):
        yield case(input=x, filter=filters, **attrs)
    for geometry in VOLUME + DILATED:
        x, filters, attrs = problem(g, geometry)
        yield case(input=x, filter=filters, **attrs)
    x, filters, attrs = problem(g, PLANE[1], batch=6)
    yield case(input=x, filter=filters, **attrs)
    yield case(input=x.reshape(2, 3, *x.shape[1:]), filter=filters, batch_dims=2, **attrs)
    yield rejects(input=x[0, 0], filter=filters, **attrs)


@record("Conv2DBackpropInput", "Conv3DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
def _(g):
    for x, filters, attrs in problems(g):
        given = {"input": x} if g.op == "Conv3DBackpropInput" else {"input_sizes": np.int32(x.shape)}
        y = gradient_like(g, x, filters, attrs)
        yield case(filter=filters, out_backprop=y, **given, **attrs)
    yield rejects(filter=filters, out_backprop=y[:, 1:], **given, **attrs)
    yield rejects(filter=filters, out_backprop=y[1:], **given, **attrs)
    if g.op == "Conv3DBackpropInputV2":
        yield case(input_sizes=np.int64(x.shape), filter=filters, out_backprop=y, **attrs)
    if g.op == "Conv2DBackpropInput":
        yield case(input_sizes=np.int32(x.shape[1:3]), filter=filters, out_backprop=y, **attrs)
        yield rejects(input_sizes=np.int32(x.shape[1:]), filter=filters, out_backprop=y, **attrs)


@record("Conv2DBackpropFilter", "Conv3DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter")
def _(g):
    for x, filters, attrs in problems(g):
        given = {"filter": filters} if g.op == "Conv3DBackpropFilter" else {"filter_sizes": np.int32(filters.shape)}
        y = gradient_like(g, x, filters, attrs)
        yield case(input=x, out_backprop=y, **given, **attrs)
    yield rejects(input=x, out_backprop=y[:, 1:], **given, **attrs)


uninitialized("Conv2D", "DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput")

gradient_departs(
    "Conv3D",
    why="In TensorFlow a NaN in the input also spoils the gradient of taps that never meet it",
    when=lambda call, index: not np.isfinite(call.inputs[0]).all(),
)

test_op = suite(__name__)


@pytest.mark.parametrize("op", ["Conv2D", "Conv3D", "DepthwiseConv2dNative"])
def test_channels_first(op):
    version = "V2" if op == "Conv3D" else ""
    check_channels_first(op, ["input"])
    check_channels_first(f"{op}BackpropInput{version}", ["out_backprop"])
    check_channels_first(f"{op}BackpropFilter{version}", ["input", "out_backprop"], transposed_output=False)


@pytest.mark.parametrize("geometry", DILATED + UNEVEN)
@pytest.mark.parametrize("depth", [6, 2, 1])
def test_dilated_and_grouped_gradients_are_the_transposes(geometry, depth):
    """TensorFlow's CPU kernels take neither, but <conv(x, w), y> = <x, dx> = <w, dw> pins them down."""
    g = Generator("Conv2D")
    x, filters, attrs = problem(g, geometry, np.float64, channels=6, depth=depth, outputs=12)
    result = tf.raw_ops.Conv2D(input=x, filter=filters, **attrs).numpy()
    y = g.array(result.shape, np.float64)
    (dx,) = ours("Conv2DBackpropInput", input_sizes=x.shape, filter=filters, out_backprop=y, **attrs)
    (dw,) = ours("Conv2DBackpropFilter", input=x, filter_sizes=filters.shape, out_backprop=y, **attrs)
    np.testing.assert_allclose([np.vdot(x, dx), np.vdot(filters, dw)], np.vdot(result, y), rtol=1e-10)


def test_conv_takes_groups_and_channels_first():
    x, filters, attrs = problem(Generator("Conv"), PLANE[0], channels=6)
    (got,) = ours(
        "Conv", input=x.transpose(0, 3, 1, 2), filter=filters, groups=2, data_format="CHANNELS_FIRST", **attrs
    )
    np.testing.assert_allclose(
        got.transpose(0, 2, 3, 1), tf.raw_ops.Conv2D(input=x, filter=filters, **attrs), atol=1e-5
    )


@pytest.mark.parametrize("geometry", DILATED + UNEVEN)
def test_depthwise_is_a_grouped_convolution(geometry):
    x, filters, attrs = problem(Generator("Conv2D"), geometry, outputs=2)
    want = tf.raw_ops.Conv2D(input=x, filter=filters.reshape(*filters.shape[:2], 1, 6), **attrs)
    np.testing.assert_allclose(ours("DepthwiseConv2dNative", input=x, filter=filters, **attrs)[0], want, atol=1e-5)
