"""The layers of Intel's int8 graphs: a product of bytes, then any of a bias, a sum, an activation and new levels.

Their ranges are symmetric, so that level 0 stands for zero. TensorFlow runs them with oneDNN.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, Array, Arrays, invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import require_shape
from tensorlet.ops.linalg.matmul import matmul, matmul_shape
from tensorlet.ops.math.quantization import BYTES, FLOAT64, saturated, scalars, symmetric_range
from tensorlet.ops.math.quantized import INT32, convolve_unsigned, summing_type
from tensorlet.ops.nn.activations import fused_activation
from tensorlet.ops.nn.convolution import convolution, convolution_shape
from tensorlet.ops.nn.windows import Ints
from tensorlet.ops.rules import SCALAR

_RELU = "BiasAndRelu", "BiasAndReluAndRequantize"
_SUMS = "BiasSumAndRelu", "BiasSumAndReluAndRequantize", "BiasSignedSumAndReluAndRequantize"
CONVOLUTIONS = [
    *(f"QuantizedConv2D{end}" for end in ("PerChannel", "AndRelu", "AndRequantize", "AndReluAndRequantize")),
    *(f"QuantizedConv2DWith{end}" for end in ("Bias", "BiasAndRequantize", *_RELU, *_SUMS)),
    "QuantizedDepthwiseConv2D",
    *(f"QuantizedDepthwiseConv2DWith{end}" for end in ("Bias", *_RELU)),
]
PRODUCTS = [f"QuantizedMatMulWith{end}" for end in ("Bias", "BiasAndRequantize", "BiasAndDequantize", *_RELU)]
_ACTIVATIONS = "Relu", "Relu6", "Elu", "LeakyRelu", "GeluApproximate", "GeluExact", "Tanh", "Sigmoid"
_CONVOLUTION_STEPS = [
    (*first, *last)
    for first in ((), ("Relu",), ("BiasAdd",), ("BiasAdd", "Relu"), ("BiasAdd", "Sum", "Relu"))
    for last in ((), ("Requantize",))
]
_PRODUCT_STEPS = [
    *(("BiasAdd", *rest) for rest in ((), ("Relu",), ("Add", "Dequantize"))),
    *(("BiasAdd", *middle, last) for middle in ((), *zip(_ACTIVATIONS)) for last in ("Requantize", "Dequantize")),
]
_RESULTS = {"Requantize": BYTES, "Dequantize": (dtypes.float32, dtypes.bfloat16)}
_EXACT = "Sums are exact, where oneDNN without VNNI saturates pairs of products or halves the weights."
_PER_CHANNEL = f"{_EXACT} A `qint32` result is in each channel's own range; TensorFlow's is in the widest."
Operands = dict[str, Array]


def _steps(op_name: str) -> list[str]:
    """What a public op's name says, as a private op's `fused_ops` would."""
    return re.findall("BiasAdd|Sum|Relu|[RD]equantize", op_name.replace("Bias", "BiasAdd"))


def _names(op_name: str, steps: Sequence[str], summand_has_range: bool = False) -> list[str]:
    """The operands, in order. The private ops take the summand sooner, and no unused range for a float result."""
    bias, summand = ["bias"] * ("BiasAdd" in steps), ["summand"] * ("Sum" in steps or "Add" in steps)
    ranges, of_summand = ["low", "high", "weights_low", "weights_high"], ["summand_low", "summand_high"]
    of_summand, wanted = of_summand * summand_has_range, ["new_low", "new_high"]
    if op_name.startswith("_"):
        return ["x", "weights", *bias, *summand, *ranges, *of_summand, *wanted * ("Requantize" in steps)]
    return ["x", "weights", *bias, *ranges, *wanted * op_name.endswith("equantize"), *summand, *of_summand]


def _operands(values: Sequence[Array], op_name: str, steps: Sequence[str], summand: DType | None) -> Operands:
    names = _names(op_name, steps, "Sum" in steps and summand in BYTES)
    if len(values) != len(names):
        raise invalid(f"{list(steps)} takes the {len(names)} inputs {names}, got {len(values)}")
    found = dict(zip(names, values))
    if found["x"].dtype not in (np.uint8, np.int8) or found["weights"].dtype != np.int8:
        raise invalid(f"expected bytes and qint8 weights, got {found['x'].dtype} and {found['weights'].dtype}")
    return found


def _shapes(c: ShapeContext) -> list[TensorShape]:
    if "MatMul" in c.op:
        result = matmul_shape(c)
    else:
        attrs = {**c.attrs, "data_format": "NHWC", **_padding(c.attrs["padding"], c.attrs.get("padding_list", ()))}
        result = convolution_shape(replace(c, attrs=attrs))
    steps = c.attrs.get("fused_ops") or _steps(c.op)
    if "Requantize" in steps or c.attrs.get("Tfilter") == dtypes.quint8:
        return [result, SCALAR, SCALAR]
    bounds = dict(zip(_names(c.op, steps), c.shapes)).get("weights_low", SCALAR)
    return [result, bounds, bounds][: c.num_outputs]


def _padding(padding: str, margins: Ints) -> Mapping[str, Any]:
    """A `padding_list` that is not all zero overrides `padding`."""
    return {"padding": "EXPLICIT", "explicit_paddings": margins} if any(margins) else {"padding": padding}


def step_of(xp: Arrays, low: Array, high: Array, dtype: np.dtype, mode: str = "SCALED") -> Array:
    """The float that one level stands for."""
    return (high - low if mode == "MIN_FIRST" else xp.maximum(abs(low), abs(high))) / float(np.iinfo(dtype).max)


def to_levels(xp: Arrays, y: Array, step: Array, dtype: np.dtype) -> Array:
    return saturated(xp, xp.rint(y * xp.where(step == 0, 0, 1 / xp.cast(step, y.dtype))), dtype)


def _finish(
    xp: Arrays,
    sums: Array,
    given: Operands,
    steps: Sequence[str],
    out: DType,
    modes: Sequence[str] = ("SCALED", "SCALED"),
    alpha: float = 0.0,
) -> list[Array]:
    """All that follows the product. `modes` are those of the input and the result."""
    if out not in (suitable := _RESULTS.get(steps[-1] if steps else "", (dtypes.qint32,))):
        raise invalid(f"the result of {list(steps)} must be {' or '.join(t.name for t in suitable)}, got {out.name}")
    low, high = scalars(xp, given["low"], given["high"])
    least, most, channels = given["weights_low"], given["weights_high"], sums.shape[-1:]
    if least.shape != most.shape or least.shape not in ((), (1,), channels):
        shapes = f"{list(least.shape)} and {list(most.shape)}"
        raise invalid(f"the weights need one range, or one for each of {channels[0]} channels, got shapes {shapes}")
    weights_step = step_of(xp, least, most, given["weights"].dtype)
    step = step_of(xp, low, high, given["x"].dtype, modes[0]) * weights_step
    real = FLOAT64 if out == dtypes.qint32 else FLOAT32  # which holds every level of the result
    y = xp.cast(sums, real) * xp.cast(step, real)
    if (bias := given.get("bias")) is not None:
        require_shape(bias, channels, "bias")
        if bias.dtype == INT32:  # it is in the sums' levels, and already makes up for MIN_FIRST
            bias = xp.cast(bias, real) * xp.cast(step, real)
        elif modes[0] == "MIN_FIRST":  # level 0 stands for `low`
            bias = xp.widen(bias) + xp.reduce("sum", xp.cast(given["weights"], FLOAT32), [0]) * (low * weights_step)
        y = y + xp.cast(bias, real)
    if (summand := given.get("summand")) is not None:
        require_shape(summand, y.shape, "summand")
        if "summand_low" in given:
            bounds = scalars(xp, given["summand_low"], given["summand_high"])
            y = y + xp.cast(summand, real) * xp.cast(step_of(xp, bounds[0], bounds[1], summand.dtype), real)
        elif summand.dtype.kind in "iu":
            raise invalid(f"a summand with no range must be a float, got {summand.dtype}")
        else:
            y = y + xp.cast(summand, real)
    for name in set(steps).intersection(_ACTIVATIONS):
        y = fused_activation(xp, name, y, alpha)
    if "Dequantize" in steps:
        return [y]
    if "Requantize" in steps:
        low, high = scalars(xp, given["new_low"], given["new_high"])
        y = y - low if modes[1] == "MIN_FIRST" else y
        # TensorFlow writes the result over the summand, and so keeps it within that type too.
        kept = summand.dtype if summand is not None and summand.dtype == np.int8 else out.storage
        return [to_levels(xp, y, step_of(xp, low, high, out.storage, modes[1]), kept), low, high]
    unit = ((high - low) / (254 if given["x"].dtype == np.int8 else 255)) * ((most - least) / 254)
    return [to_levels(xp, y, step, INT32), unit * -(2.0**31), unit * 2.0**31]


def _convolved(xp: Arrays, given: Operands, **attrs: Any) -> Array:
    x, weights = (xp.cast(given[name], summing_type(xp)) for name in ("x", "weights"))
    return convolution(xp, x, weights, data_format="NHWC", **attrs)


def _multiplied(xp: Arrays, given: Operands, transpose_a: bool, transpose_b: bool) -> Array:
    """Leaves the weights in `given` with a column for each channel."""
    x, weights = (xp.cast(given[name], summing_type(xp)) for name in ("x", "weights"))
    sums = matmul(xp, x, weights, transpose_a=transpose_a, transpose_b=transpose_b)
    if transpose_b:
        given["weights"] = xp.transpose(given["weights"], (1, 0))
    return sums


@op(*CONVOLUTIONS, shape=_shapes, limits={"Tinput": BYTES, "Tfilter": (dtypes.qint8,)}, lacks=_PER_CHANNEL)
@op(
    "QuantizedConv2D",
    shape=_shapes,
    limits={"Tinput": (dtypes.quint8,), "Tfilter": BYTES, "out_type": (dtypes.qint32,)},
    lacks=f"For a `qint8` filter: {_PER_CHANNEL}",
)
def convolve(
    xp: Arrays,
    *values: Array,
    op_name: str,
    out_type: DType,
    strides: Ints,
    padding: str,
    dilations: Ints,
    padding_list: Ints = (),
    Tsummand: DType | None = None,
) -> list[Array]:
    attrs = {"op_name": op_name, "strides": strides, "dilations": dilations, **_padding(padding, padding_list)}
    if values[1].dtype == np.uint8:
        return convolve_unsigned(xp, *values, **attrs)
    given = _operands(values, op_name, steps := _steps(op_name), Tsummand)
    return _finish(xp, _convolved(xp, given, **attrs), given, steps, out_type)


@op(
    "_FusedQuantizedConv2D",
    "_FusedQuantizedDepthwiseConv2D",
    shape=_shapes,
    limits={"fused_ops": _CONVOLUTION_STEPS},
    ignores=["is_filter_const", "is_bias_const", "alpha"],
    lacks=_PER_CHANNEL,
)
def fused_convolve(
    xp: Arrays,
    on_device: list[Array],
    on_host: list[Array],
    *,
    op_name: str,
    fused_ops: Sequence[str],
    out_type: DType,
    Tsummand: DType,
    Tdevice_outputs: Sequence[DType],
    strides: Ints,
    padding: str,
    dilations: Ints,
    explicit_paddings: Ints,
) -> list[list[Array]]:
    given = _operands([*on_device, *on_host], op_name, fused_ops, Tsummand)
    attrs = {"strides": strides, "dilations": dilations, "padding": padding, "explicit_paddings": explicit_paddings}
    results = _finish(xp, _convolved(xp, given, op_name=op_name, **attrs), given, fused_ops, out_type)
    return [results[: len(Tdevice_outputs)], results[len(Tdevice_outputs) :]]


@op(
    *PRODUCTS,
    shape=_shapes,
    limits={"T1": (dtypes.quint8,), "T2": (dtypes.qint8,)},
    lacks=f"{_EXACT} TensorFlow ignores the transposes, and wrongly scales what `MIN_FIRST` adds to a float bias.",
)
def multiply(
    xp: Arrays,
    *values: Array,
    op_name: str,
    Toutput: DType,
    transpose_a: bool,
    transpose_b: bool,
    input_quant_mode: str,
) -> Array | list[Array]:
    given = _operands(values, op_name, steps := _steps(op_name), None)
    sums = _multiplied(xp, given, transpose_a, transpose_b)
    results = _finish(xp, sums, given, steps, Toutput, (input_quant_mode, "SCALED"))
    return results[0] if "Dequantize" in steps else results


@op(
    "_QuantizedMatMul",
    shape=_shapes,
    limits={"fused_ops": _PRODUCT_STEPS},
    ignores=["is_weight_const", "is_bias_const"],
    lacks=f"{_EXACT} TensorFlow ignores `transpose_a`. It wrongly scales the bias of a `qint32` result, and a "
    "`qint32` bias in `SCALED` mode.",
)
def fused_multiply(
    xp: Arrays,
    on_device: list[Array],
    on_host: list[Array],
    *,
    fused_ops: Sequence[str],
    Tout: DType,
    Tdevice_outputs: Sequence[DType],
    transpose_a: bool,
    transpose_b: bool,
    input_quant_mode: str,
    output_quant_mode: str,
    leakyrelu_alpha: float,
) -> list[list[Array]]:
    given = _operands([*on_device, *on_host], "_QuantizedMatMul", fused_ops, None)
    sums = _multiplied(xp, given, transpose_a, transpose_b)
    results = _finish(xp, sums, given, fused_ops, Tout, (input_quant_mode, output_quant_mode), leakyrelu_alpha)
    if "Requantize" in fused_ops and output_quant_mode == "SCALED":
        results[1:] = symmetric_range(xp, results[1], results[2], Tout.storage)
    return [results[: len(Tdevice_outputs)], results[len(Tdevice_outputs) :]]
