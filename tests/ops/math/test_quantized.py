from itertools import product

import numpy as np
import tensorflow as tf

from tensorlet.core.signatures import signature
from tests.ops.harness import suite
from tests.ops.onednn import by_onednn
from tests.ops.records import case, record, rejects

RANGES = [(-1.3, 2.1, -0.7, 0.4), (0.0, 6.0, -5.0, 0.0), (0.5, 9.0, -3.0, -1.0)]


def levels(g, shape, dtype=tf.quint8):
    info = np.iinfo(dtype.name[1:])
    return tf.bitcast(g.array(shape, info.dtype, info.min, info.max + 1), dtype)


def operands(g, *values, **attrs):
    return dict(zip([arg.name for arg in signature(g.op).inputs], values, strict=True), **attrs)


@record("QuantizedAdd", "QuantizedMul")
def _(g):
    for bounds, (a, b) in product(RANGES, [((4, 9), (4, 9)), ((4, 9), (9,)), ((), (9,)), ((9,), (1,)), ((), ())]):
        yield case(**operands(g, levels(g, a), levels(g, b), *bounds))
    yield rejects(**operands(g, levels(g, (2,)), levels(g, (3,)), *RANGES[0]))


@record("QuantizedMatMul")
def _(g):
    for bounds, left, right in product(RANGES, [False, True], [False, True]):
        a, b = levels(g, (600, 3) if left else (3, 600)), levels(g, (5, 600) if right else (600, 5))
        yield case(**operands(g, a, b, *bounds, transpose_a=left, transpose_b=right))
    yield rejects(**operands(g, levels(g, (2, 3)), levels(g, (2, 3)), *RANGES[0]))


@record("QuantizedBiasAdd")
def _(g):
    for bounds, dtype in product(RANGES, [tf.quint8, tf.qint8]):
        yield case(**operands(g, levels(g, (2, 3, 9), dtype), levels(g, (9,), dtype), *bounds, out_type=tf.qint32))
    yield rejects(**operands(g, levels(g, (2, 3)), levels(g, (2,)), *bounds, out_type=tf.qint32))


@record("QuantizedRelu", "QuantizedRelu6")
def _(g):
    for bounds, dtype in product([(-3.0, 9.0), (1.0, 4.0), (-9.0, -1.0)], [tf.quint8, tf.qint32]):
        yield case(**operands(g, levels(g, (50,), dtype), *bounds, out_type=dtype))


@record("QuantizedReshape")
def _(g):
    yield case(**operands(g, levels(g, (2, 6)), [3, -1], -1.0, 2.0))
    yield case(**operands(g, levels(g, (2, 6), tf.qint32), np.int64([12]), -1.0, 2.0))
    yield rejects(**operands(g, levels(g, (2, 6)), [5], -1.0, 2.0))


@record("QuantizedMaxPool", "QuantizedAvgPool")
def _(g):
    for padding, dtype in product(["SAME", "VALID"], [tf.quint8, tf.qint8]):
        window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": padding}
        yield case(**operands(g, levels(g, (2, 6, 7, 3), dtype), -1.0, 2.0, **window))
    yield rejects(**operands(g, levels(g, (6, 7, 3)), -1.0, 2.0, **window))


@record("_MklQuantizedAvgPool", "_QuantizedMaxPool3D")
def _(g):
    depth = [2] * ("3D" in g.op)
    for padding, dtype in product(["SAME", "VALID"], [tf.quint8, tf.qint8]):
        window = {"ksize": [1, *depth, 4, 2, 1], "strides": [1, *depth, 2, 1, 1], "padding": padding}
        yield by_onednn(g.op, **operands(g, levels(g, (2, *depth, 6, 7, 3), dtype), -1.0, 2.0, **window))


@record("QuantizedConcatV2", untestable={"int64": "TensorFlow reads the axis as an int32"})
def _(g):
    ranges = [*RANGES, (-1.0, 2.0, -1.0, 2.0), (0.0, 1.0, 0.0, 1.0000005)]
    for bounds, dtype, shape in product(ranges, [tf.quint8, tf.qint8], [(2,), (2, 3, 1)]):
        parts = [levels(g, (*shape, 20), dtype), levels(g, (*shape, 9), dtype)]
        yield by_onednn(g.op, **operands(g, parts, -1, list(bounds[::2]), list(bounds[1::2])))


@record("QuantizedConcat")
def _(g):
    for bounds, dtype in product([*RANGES, (-1.0, 1.0, -1.0, 1.0)], [tf.quint8, tf.qint32]):
        parts = [levels(g, (2, 20), dtype), levels(g, (2, 9), dtype)]
        yield case(**operands(g, 1, parts, list(bounds[::2]), list(bounds[1::2])))
    yield rejects(**operands(g, 0, parts, [0.0, 0.0], [1.0, 1.0]))


@record("QuantizedInstanceNorm")
def _(g):
    x = levels(g, (2, 4, 4, 3))
    yield case(**operands(g, x, -1.0, 2.0))
    yield case(**operands(g, x, 0.0, 9.0, output_range_given=True, given_y_min=-1.0, given_y_max=1.5))
    yield case(**operands(g, levels(g, (2, 1, 1, 3)), -1.0, 2.0))
    yield rejects(**operands(g, x, 1.0, 1.0))


@record("QuantizedBatchNormWithGlobalNormalization")
def _(g):
    statistics = [
        part for ends in [(-1.0, 2.0), (0.5, 3.0), (-0.5, 0.5), (0.0, 2.0)] for part in (levels(g, (5,)), *ends)
    ]
    for scales in False, True:
        attrs = {"out_type": tf.qint32, "variance_epsilon": 0.001, "scale_after_normalization": scales}
        yield case(**operands(g, levels(g, (2, 3, 4, 5)), -3.0, 6.0, *statistics, **attrs))
    yield rejects(**operands(g, levels(g, (2, 3, 4, 6)), -3.0, 6.0, *statistics, **attrs))


@record("QuantizedResizeBilinear")
def _(g):
    ways = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    for size, channels, attrs in product([[11, 19], [3, 2], [5, 7]], [1, 3, 4], ways):
        yield case(**operands(g, levels(g, (2, 5, 7, channels)), size, -1.0, 2.0, **attrs))
    yield rejects(**operands(g, levels(g, (2, 5, 7, 3)), [0, 3], -1.0, 2.0))


test_op = suite(__name__)
