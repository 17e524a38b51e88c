"""Without VNNI, oneDNN saturates the 16-bit sum of two products, and halves the weights if the input is signed.

Tensorlet's sums are exact. So the weights that both are given here are even and within 64, where oneDNN is exact too.
"""

from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from tensorlet.base import errors
from tensorlet.core.signatures import signature
from tensorlet.ops.math.quantized_layers import CONVOLUTIONS, PRODUCTS
from tests.ops.harness import suite
from tests.ops.layouts import ours
from tests.ops.math.test_quantized import RANGES, levels, operands
from tests.ops.onednn import ask_onednn, assert_same_but_for_ties, by_onednn
from tests.ops.records import Generator, case, record, rejects

WINDOWS = [
    {"strides": [1, 1, 1, 1], "padding": "SAME"},
    {"strides": [1, 2, 2, 1], "padding": "SAME"},
    {"strides": [1, 1, 1, 1], "padding": "VALID", "dilations": [1, 2, 1, 1]},
    {"strides": [1, 2, 1, 1], "padding": "VALID", "padding_list": [0, 0, 2, 1, 0, 3, 0, 0]},
]
RESULTS = [(2, 6, 7, 8), (2, 3, 4, 8), (2, 2, 6, 8), (2, 4, 9, 8)]
WANTED = {"min_freezed_output": -3.1, "max_freezed_output": 2.3}


def weights(g, shape):
    return tf.bitcast(g.array(shape, np.int8, -32, 33) * 2, tf.qint8)


def bias(g, dtype):
    return g.array((8,), low=-1, high=1) if dtype == tf.float32 else tf.bitcast(g.array(8, "i4", -9999, 9999), dtype)


def weights_range(g, per_channel):
    reach = g.array((8,) if per_channel else (), low=0.3, high=0.9)
    return -reach, reach * np.float32(0.9)


def near(op, **arguments):
    return by_onednn(op, **arguments).compared_by(assert_same_but_for_ties)


def taken(op, **arguments):
    names = {*(arg.name for arg in signature(op).inputs), *signature(op).attrs}
    return {name: value for name, value in arguments.items() if name in names}


def convolution_operands(g, window, dtype=tf.quint8, bias_type=tf.float32, per_channel=False, summand=tf.float32):
    """By name, in the private ops' order."""
    shape, (low, high) = RESULTS[WINDOWS.index(window)], weights_range(g, per_channel)
    return {
        "input": levels(g, (2, 6, 7, 4), dtype),
        "filter": weights(g, (3, 2, 4, 2 if "Depthwise" in g.op else 8)),
        "bias": bias(g, bias_type),
        "summand": g.array(shape) if summand == tf.float32 else levels(g, shape, summand),
        **{"min_input": -2.5 * (dtype == tf.qint8), "max_input": 2.1, "min_filter": low, "max_filter": high},
        **{"min_summand": -1.3, "max_summand": 1.2},
        **WANTED,
    }


def channel_by_channel(op, **arguments):
    """TensorFlow gives 32-bit levels in the widest channel's range, against the ranges that it states."""
    ends = zip(arguments["min_filter"], arguments["max_filter"])
    each = [ask_onednn(op, **arguments | {"min_filter": low, "max_filter": high}) for low, high in ends]
    return [np.stack([results[0][..., n] for n, results in enumerate(each)], -1), *ask_onednn(op, **arguments)[1:]]


@record(*CONVOLUTIONS, "QuantizedConv2D")
def _(g):
    attrs, narrows = signature(g.op).attrs, "Requantize" in g.op
    inputs = [tf.quint8, tf.qint8 if g.op.startswith("QuantizedConv2DWithBias") and "Sum" not in g.op else tf.quint8]
    summand = tf.qint8 if "Signed" in g.op else tf.quint8 if narrows else tf.float32
    for n, window in enumerate(WINDOWS if "padding_list" in attrs else WINDOWS[:3]):
        bias_type = tf.qint32 if narrows and n > 1 else tf.float32
        given = taken(g.op, **convolution_operands(g, window, inputs[n % 2], bias_type, n in (1, 2), summand), **window)
        if narrows or n in (0, 3):
            yield near(g.op, **given)
        elif n == 1:
            yield near(g.op, **given).answered_by(lambda **given: channel_by_channel(g.op, **given))
        else:
            yield near(g.op, **given | {"min_filter": [-0.5], "max_filter": [0.5]})
    if g.op == "QuantizedConv2D":
        for bounds, padding, stride in product(RANGES, ["SAME", "VALID"], [1, 2]):
            x, filters = levels(g, (2, 6, 7, 3)), levels(g, (3, 2, 3, 4))
            yield case(**operands(g, x, filters, *bounds, strides=[1, stride, stride, 1], padding=padding))
        yield rejects(**operands(g, x, levels(g, (3, 2, 2, 4)), *bounds, strides=[1, 1, 1, 1], padding="SAME"))


def private(values, out, on_device=0):
    """The lists of a private op. Any number of the first inputs and outputs may be said to be on the device."""
    outputs = [out, tf.float32, tf.float32] if out.is_quantized else [out]
    inputs = {"device_inputs": values[: 2 * on_device], "host_inputs": values[2 * on_device :]}
    return inputs | {"Tdevice_outputs": outputs[:on_device], "Thost_outputs": outputs[on_device:]}


@record("_FusedQuantizedConv2D", "_FusedQuantizedDepthwiseConv2D")
def _(g):
    for n, (steps, out, summand) in enumerate(
        [
            ("", tf.qint32, None),
            ("Requantize", tf.qint8, None),
            ("BiasAdd Relu", tf.qint32, None),
            ("BiasAdd Requantize", tf.qint8, None),
            ("BiasAdd Relu Requantize", tf.quint8, None),
            ("BiasAdd Sum Relu", tf.qint32, tf.float32),
            ("BiasAdd Sum Relu Requantize", tf.quint8, tf.quint8),
            ("BiasAdd Sum Relu Requantize", tf.quint8, tf.qint8),
        ]
    ):
        window, dtype, bias_type = WINDOWS[n % 4], [tf.quint8, tf.qint8][n % 2], [tf.float32, tf.qint32][n // 2 % 2]
        given = convolution_operands(g, window, dtype, bias_type, out != tf.qint32, summand or tf.float32)
        needs = {"bias": "BiasAdd", "summand": "Sum", "_summand": "Sum Relu Re", "_freezed_output": "Requantize"}
        values = [
            x for name, x in given.items() if needs.get(name.lstrip("minax") if "_" in name else name, "") in steps
        ]
        if "padding_list" in window:
            window = {"strides": window["strides"], "padding": "EXPLICIT", "explicit_paddings": window["padding_list"]}
        types = {"Tinput": dtype, "Tbias": bias_type, "Tsummand": summand or out, "out_type": out}
        yield near(g.op, **private(values, out, n % 2), **types, **window, fused_ops=steps.split())


def product_operands(g, dtype=tf.quint8, bias_type=tf.float32, per_channel=False):
    low, high = weights_range(g, per_channel)
    values = levels(g, (30, 21), dtype), weights(g, (21, 8)), bias(g, bias_type), -0.7, 2.1, low, high
    return dict(zip(["a", "b", "bias", "min_a", "max_a", "min_b", "max_b"], values))


def flipped(x):
    return tf.bitcast(tf.transpose(tf.bitcast(x, x.dtype.name[1:])), x.dtype)


def with_offset_in_bias(given):
    """The same product in SCALED mode. In MIN_FIRST mode TensorFlow adds this to the bias without its scale."""
    offset = given["min_a"] * -given["min_b"] / 127 * tf.bitcast(given["b"], tf.int8).numpy().sum(0)
    bounds = {"min_a": 0.0, "max_a": given["max_a"] - given["min_a"], "input_quant_mode": "SCALED"}
    return given | bounds | {"bias": np.float32(given["bias"] + offset)}


@record(*PRODUCTS)
def _(g):
    attrs = taken(g.op, **WANTED) | ({"Toutput": tf.float32} if "Dequantize" in g.op else {})
    given = product_operands(g) | attrs | {"input_quant_mode": "SCALED"}
    yield near(g.op, **given)
    transposed = {"a": flipped(given["a"]), "b": flipped(given["b"]), "transpose_a": True, "transpose_b": True}
    yield near(g.op, **given | transposed).answered_by(lambda **_: ask_onednn(g.op, **given))
    offset = near(g.op, **given | {"input_quant_mode": "MIN_FIRST"})
    yield offset.answered_by(lambda **_: ask_onednn(g.op, **with_offset_in_bias(given)))
    for mode in ("SCALED", "MIN_FIRST") * ("Tbias" in signature(g.op).attrs):
        yield near(g.op, **product_operands(g, bias_type=tf.qint32), **attrs, input_quant_mode=mode)


@record("_QuantizedMatMul", untestable={"bfloat16": "TensorFlow needs AVX-512 for it"})
def _(g):
    def arguments(given, steps, out, on_device=0, **attrs):
        types = {"T1": given["a"].dtype, "T2": tf.qint8, "Tbias": tf.as_dtype(given["bias"].dtype), "Tout": out}
        return private([*given.values()], out, on_device) | types | attrs | {"fused_ops": ["BiasAdd", *steps]}

    activations = ["Relu", "Relu6", "Elu", "LeakyRelu", "GeluApproximate", "GeluExact", "Tanh", "Sigmoid"]
    for n, steps in enumerate([[], *([name] for name in activations)]):
        mode = ["SCALED", "MIN_FIRST"][n % 2]
        given = product_operands(g, tf.qint8 if n % 4 == 0 else tf.quint8, per_channel=n % 3 == 0)
        attrs = {"input_quant_mode": mode, "leakyrelu_alpha": 0.3}
        yield near(g.op, **arguments(given, [*steps, "Dequantize"], tf.float32, n % 2, **attrs))
        attrs |= {"output_quant_mode": "SCALED" if n % 3 else "MIN_FIRST", "transpose_b": True}
        given |= {"b": flipped(given["b"])} | WANTED
        yield near(g.op, **arguments(given, [*steps, "Requantize"], tf.qint8 if n % 3 == 2 else tf.quint8, **attrs))
    given = product_operands(g)
    with_addend = {"a": None, "b": None, "bias": None, "addend": g.array((30, 8))} | given
    yield near(g.op, **arguments(with_addend, ["Add", "Dequantize"], tf.float32))
    whole = product_operands(g, bias_type=tf.qint32)
    yield near(g.op, **arguments(whole, ["Dequantize"], tf.float32, input_quant_mode="MIN_FIRST"))
    # TensorFlow scales these biases wrongly in this op, and rightly in the public ones.
    for values, steps, out, public in [
        (given, ["Relu"], tf.qint32, "QuantizedMatMulWithBiasAndRelu"),
        (whole, [], tf.qint32, "QuantizedMatMulWithBias"),
    ]:
        want = ask_onednn(public, **values, input_quant_mode="SCALED")
        yield near(g.op, **arguments(values, steps, out)).answered_by(lambda want=want, **_: want)


def test_sums_are_exact_for_the_largest_weights():
    x, filters = tf.constant(255, tf.quint8, (1, 3, 3, 512)), tf.constant(127, tf.qint8, (3, 3, 512, 1))
    bounds = {"min_input": 0.0, "max_input": 2.1, "min_filter": -0.3, "max_filter": 0.3}
    sums, *_ = ours("QuantizedConv2D", input=x, filter=filters, **bounds, strides=[1] * 4, padding="VALID")
    assert sums.item() == 255 * 127 * 9 * 512


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bias": np.float32([1])}, "bias must have shape [8], got [1]"),
        ({"min_filter": [-1.0] * 3, "max_filter": [1.0] * 3}, "one for each of 8 channels, got shapes [3] and [3]"),
        ({"min_input": [0.0, 0.0]}, "must be scalars"),
        ({"summand": tf.constant(1, tf.quint8, (8,))}, "summand must have shape [2, 6, 7, 8], got [8]"),
        ({"out_type": tf.qint32}, "must be quint8 or qint8, got qint32"),
    ],
)
def test_bad_input_is_named(change, message):
    g = Generator("QuantizedConv2DWithBiasSumAndReluAndRequantize")
    error = ours(g.op, **convolution_operands(g, WINDOWS[0], summand=tf.quint8) | WINDOWS[0] | change)
    assert isinstance(error, errors.InvalidArgumentError)
    assert message in error.message


test_op = suite(__name__)
