from itertools import product

import numpy as np
import tensorflow as tf
from tensorflow.core.util.quantization import uniform_quant_ops_attr_pb2

from tensorlet.core.signatures import signature
from tests.ops.harness import suite
from tests.ops.math.test_quantized import levels
from tests.ops.records import case, record, rejects

WIDE = -(2**31), 2**31 - 1
CHANNELS_LAST = uniform_quant_ops_attr_pb2.UniformQuantizedConvolutionDimensionNumbersAttr(
    input_batch_dimension=0, input_spatial_dimensions=[1, 2], input_feature_dimension=3,
    kernel_spatial_dimensions=[0, 1], kernel_input_feature_dimension=2, kernel_output_feature_dimension=3,
    output_batch_dimension=0, output_spatial_dimensions=[1, 2], output_feature_dimension=3,
).SerializeToString()  # fmt: skip


def scheme(g, channels=None, scale=0.05):
    shape = () if channels is None else (channels,)
    return g.array(shape, np.float32, scale / 2, scale * 2), g.array(shape, np.int32, -20, 20)


def sums(g, shape, most=3000):
    return tf.bitcast(g.array(shape, np.int32, -most, most), tf.qint32)


def operands(g, *values, ends=(-128, 127), **attrs):
    """Every attr of a least or most level gets one of `ends`."""
    found = signature(g.op)
    names = [name for name in found.attrs if name.endswith("_val")]
    ranges = {name: ends[name.endswith("max_val")] for name in names}
    return dict(zip([arg.name for arg in found.inputs], values, strict=True), **ranges, **attrs)


@record("UniformQuantize")
def _(g):
    for dtype, ends in (tf.qint8, (-127, 127)), (tf.qint32, WIDE):
        yield case(**operands(g, g.array((4, 9), low=-9, high=9), *scheme(g), ends=ends, Tout=dtype))
        yield case(**operands(g, g.array((4, 3, 9)), *scheme(g, 3), ends=ends, Tout=dtype, quantization_axis=1))
    yield case(**operands(g, g.array((40,), low=-9, high=9), *scheme(g), ends=(0, 255), Tout=tf.quint8))
    yield case(**operands(g, np.arange(-8, 8, dtype=np.float32) / 4, 0.5, 1, Tout=tf.qint8))
    yield rejects(**operands(g, g.array((4, 9)), *scheme(g, 4), Tout=tf.qint8, quantization_axis=1))


@record("UniformDequantize")
def _(g):
    for x in levels(g, (4, 9), tf.qint8), levels(g, (4, 9)), sums(g, (4, 9)):
        yield case(**operands(g, x, *scheme(g), Tout=tf.float32))
        yield case(**operands(g, x, *scheme(g, 4), Tout=tf.float32, quantization_axis=0))
    yield rejects(**operands(g, x, 0.0, 0, Tout=tf.float32))
    yield rejects(**operands(g, x, *scheme(g, 9), Tout=tf.float32, quantization_axis=2))


@record("UniformRequantize")
def _(g):
    for (x, scale), old, new in product([(levels(g, (4, 9), tf.qint8), 0.05), (sums(g, (4, 9)), 1)], *[[None, 9]] * 2):
        axes = {"input_quantization_axis": 1 if old else -1, "output_quantization_axis": 1 if new else -1}
        yield case(**operands(g, x, *scheme(g, old), *scheme(g, new, scale), Tout=tf.qint8, **axes))
    for old, new in (1e-12, 1.0), (1e12, 1.0), (0.5, 1.0), (1 - 2**-24, 1.0), (3.0, 3.0):
        yield case(**operands(g, sums(g, (30,), 200), old, 0, new, 0, Tout=tf.qint8))
    yield rejects(
        **operands(g, x, *scheme(g, 4), *scheme(g, 9), Tout=tf.qint8, **axes | {"input_quantization_axis": 0})
    )
    yield rejects(**operands(g, x, -1.0, 0, 1.0, 0, Tout=tf.qint8))


@record("UniformQuantizedClipByValue")
def _(g):
    yield case(**operands(g, sums(g, (4, 9)), sums(g, (), 500), sums(g, (), 500), *scheme(g)))
    yield case(**operands(g, sums(g, (4, 9)), sums(g, (4,)), sums(g, (4,)), *scheme(g, 4), quantization_axis=0))
    yield rejects(**operands(g, sums(g, (4, 9)), sums(g, (4,)), sums(g, ()), *scheme(g)))


@record("UniformQuantizedAdd")
def _(g):
    for shape in (4, 9), (9,), (4, 1), ():
        yield case(
            **operands(g, sums(g, (4, 9)), sums(g, shape), *scheme(g), *scheme(g), *scheme(g), ends=(-2000, 2000))
        )
    each = dict.fromkeys(["lhs_quantization_axis", "rhs_quantization_axis", "output_quantization_axis"], 1)
    schemes = *scheme(g, 9), *scheme(g, 9), *scheme(g, 9)
    yield case(**operands(g, sums(g, (4, 9)), sums(g, (4, 9)), *schemes, ends=WIDE, **each))
    yield case(
        **operands(
            g, sums(g, (4, 9)), sums(g, (4, 9)), *schemes[:4], *scheme(g), **each | {"output_quantization_axis": -1}
        )
    )
    yield rejects(**operands(g, sums(g, (4, 9)), sums(g, (4,)), *scheme(g), *scheme(g), *scheme(g)))


def products(g, shape, filters, channel_axes, **attrs):
    """With one scale, and with one for each channel."""
    weights, count = levels(g, filters, tf.qint8), filters[channel_axes[0]]
    for own, result in (None, None), (count, None), (count, count):
        attrs["rhs_quantization_axis"] = channel_axes[0] if own else -1
        if "Hybrid" not in g.op:
            schemes = *scheme(g), *scheme(g, own), *scheme(g, result, 0.01)
            attrs["output_quantization_axis"] = channel_axes[1] if result else -1
            yield operands(g, levels(g, shape, tf.qint8), weights, *schemes, ends=WIDE, Tout=tf.qint32, **attrs)
        elif not result:
            x = g.array(shape)
            x[0], x[-1] = 0, np.abs(x[-1])
            yield operands(g, x, weights, *scheme(g, own), Tout=tf.float32, **attrs)


@record("UniformQuantizedDot", "UniformQuantizedDotHybrid")
def _(g):
    yield from (case(**each) for each in products(g, (5, 70), (70, 9), (1, 1)))
    yield rejects(**next(products(g, (5, 7), (8, 9), (1, 1))))


@record("UniformQuantizedConvolution", "UniformQuantizedConvolutionHybrid")
def _(g):
    last = {"dimension_numbers": CHANNELS_LAST}
    for shape, filters, axes, attrs in [
        ((3, 2, 6, 7), (4, 2, 3, 2), (0, 1), {"padding": "VALID"}),
        ((3, 2, 9), (4, 2, 3), (0, 1), {"padding": "SAME", "window_strides": [2], "rhs_dilation": [2]}),
        ((3, 6, 7, 4), (3, 2, 4, 5), (3, 3), {"padding": "SAME", "window_strides": [2, 1], **last}),
        ((3, 4, 3, 4), (3, 2, 4, 5), (3, 3), {"padding": "SAME", "lhs_dilation": [2, 3], **last}),
        ((3, 5, 5, 4), (2, 2, 2, 6), (3, 3), {"padding": "EXPLICIT", "explicit_padding": [0, 1, 2, 3], **last}),
        ((6, 2, 5), (4, 2, 3), (0, 1), {"padding": "VALID", "batch_group_count": 2}),
    ]:
        groups = shape[axes[1]] // filters[2 if axes[0] else 1]
        yield from (case(**each) for each in products(g, shape, filters, axes, feature_group_count=groups, **attrs))
    for attrs in {"padding": "FULL"}, {"padding": "EXPLICIT"}, {"padding": "SAME", "window_strides": [0]}:
        yield rejects(**next(products(g, (3, 2, 9), (4, 2, 3), (0, 1), **attrs)))
    yield rejects(**next(products(g, (3, 2, 9), (4, 3, 3), (0, 1), padding="SAME")))


test_op = suite(__name__)
