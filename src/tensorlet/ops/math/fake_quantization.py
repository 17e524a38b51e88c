"""Rounding floats to the levels that a quantised type would hold, and the gradient kernels of that."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.arrays import FLOAT32, Array, Arrays, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.registry import op
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import relay
from tensorlet.ops.checks import scalar_int
from tensorlet.ops.math.elementwise import round_half_away, same_shapes
from tensorlet.ops.math.quantization import channel_ranges, symmetric_scales
from tensorlet.ops.rules import like, like_input


class _Levels(NamedTuple):
    """A range, nudged so that one of its levels is exactly zero."""

    low: Array
    high: Array
    step: Array
    density: Array


def _grid(xp: Arrays, low: Array, high: Array, num_bits: int, narrow_range: bool) -> _Levels:
    if not 2 <= num_bits <= 16:
        raise invalid(f"num_bits must be between 2 and 16, got {num_bits}")
    first, last = int(narrow_range), (1 << num_bits) - 1
    step = (high - low) / (last - first)
    zero = round_half_away(xp, xp.clip(first - low / step, first, last))
    return _Levels((first - zero) * step, (last - zero) * step, step, (last - first) / (high - low))


def _snap(xp: Arrays, x: Array, grid: _Levels, divides: bool = False) -> Array:
    """TensorFlow's kernels differ in whether they divide by the step, which decides values near a tie."""
    shifted = xp.maximum(xp.minimum(x, grid.high), grid.low) - grid.low
    zero = xp.floor(-grid.low * grid.density + 0.5)
    return xp.floor((shifted / grid.step if divides else shifted * grid.density) - zero + 0.5) * grid.step


def _fixed_grid(xp: Arrays, low: float, high: float, num_bits: int, narrow_range: bool) -> _Levels:
    if not low < high:
        raise invalid(f"min has to be smaller than max, got {low} and {high}")
    return _grid(xp, xp.scalar(low, FLOAT32), xp.scalar(high, FLOAT32), num_bits, narrow_range)


@op("FakeQuantWithMinMaxArgs", shape=like_input)
def fixed(xp: Arrays, x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Array:
    return _snap(xp, x, _fixed_grid(xp, min, max, num_bits, narrow_range))


@op("FakeQuantWithMinMaxArgsGradient", shape=like_input)
def fixed_gradient(
    xp: Arrays, gradients: Array, x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Array:
    same_shapes(gradients, x)
    grid = _fixed_grid(xp, min, max, num_bits, narrow_range)
    return gradients * xp.cast((x >= grid.low) & (x <= grid.high), FLOAT32)


def _check_range_shapes(x: Array, low: Array, high: Array, op_name: str) -> None:
    wanted = (x.shape[-1] if x.ndim else 1,) if "PerChannel" in op_name else ()
    if low.shape != wanted or high.shape != wanted:
        raise invalid(f"min and max must have shape {list(wanted)}, got {list(low.shape)} and {list(high.shape)}")


@op("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel", shape=like_input)
def learned(xp: Arrays, x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool, op_name: str) -> Array:
    _check_range_shapes(x, low, high, op_name)
    snapped = _snap(xp, x, _grid(xp, low, high, num_bits, narrow_range), divides=low.ndim == 0)
    return xp.where((low == 0) & (high == 0), 0, snapped)


@op("FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient", shape=like(0, 2, 3))
def learned_gradient(
    xp: Arrays, gradients: Array, x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool, op_name: str
) -> list[Array]:
    """Each gradient goes to the input, or to the bound that the input is beyond."""
    same_shapes(gradients, x)
    _check_range_shapes(x, low, high, op_name)
    grid, unset = _grid(xp, low, high, num_bits, narrow_range), (low == 0) & (high == 0)
    inside = unset | ((x >= grid.low) & (x <= grid.high))
    bounds = [
        xp.where(unset, 0, xp.reduce("sum", gradients * xp.cast(beyond, FLOAT32), range(x.ndim - low.ndim)))
        for beyond in (x < grid.low, x > grid.high)
    ]
    return [gradients * xp.cast(inside, FLOAT32), *bounds]


@gradient("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantization_backward(op: Applied, g: Tensor) -> Gradients:
    return relay(op, op.type + "Gradient", g, *op.inputs)


@op(*(f"QuantizeAndDequantize{version}" for version in ("", "V2", "V3", "V4")), shape=like_input)
def quantize_and_dequantize(
    xp: Arrays,
    x: Array,
    low: Array = None,
    high: Array = None,
    bits: Array = None,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool = False,
    axis: int = -1,
    input_min: float = 0,
    input_max: float = 0,
    num_bits: Any = None,
    round_mode: str = "HALF_TO_EVEN",
) -> Array:
    if low is None:  # the first version has its range in attrs
        low, high = np.asarray(input_min, x.dtype), np.asarray(input_max, x.dtype)
    if bits is not None:
        num_bits = int(scalar_int(xp, bits, "num_bits"))
    if not 0 < num_bits < (62 if signed_input else 63):
        raise invalid(f"num_bits is out of range: {num_bits}")
    if not -1 <= axis < x.ndim:
        raise invalid(f"axis must be -1 or an axis of shape {list(x.shape)}, got {axis}")
    if range_given:
        low, high = channel_ranges(xp, x, low, high, axis)
        xp.check(low <= high, lambda: invalid("Invalid range: input_min is greater than input_max"))
    else:
        others = [other for other in range(x.ndim) if other != axis]
        low, high = (xp.reduce(kind, x, others, keepdims=True) for kind in ("min", "max"))
    first = float(narrow_range - (1 << (num_bits - 1)) if signed_input else 0)
    last = float((1 << (num_bits - signed_input)) - 1)
    by_low, by_high = symmetric_scales(xp, low, high, first, last)
    low_decides = by_low < by_high
    step = xp.where(low_decides, low / first, high / last)
    if range_given:
        x = xp.minimum(x, xp.where(low_decides, last * step, high))
        x = xp.maximum(x, xp.where(low_decides, low, first * step))
    scaled = x * xp.minimum(by_low, by_high)
    return (xp.rint(scaled) if round_mode == "HALF_TO_EVEN" else xp.floor(scaled + 0.5)) * step


@op("QuantizeAndDequantizeV4Grad", shape=like(0, 2, 3))
def quantize_and_dequantize_grad(
    xp: Arrays, gradients: Array, x: Array, low: Array, high: Array, *, axis: int
) -> list[Array]:
    same_shapes(gradients, x)
    zeros = xp.zeros(low.shape, x.dtype)
    low, high = channel_ranges(xp, x, low, high, axis)
    return [gradients * xp.cast((x >= low) & (x <= high), x.dtype), zeros, zeros]


gradient("QuantizeAndDequantize", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3")(lambda op, g: g)
gradient("QuantizeAndDequantizeV4")(lambda op, g: relay(op, "QuantizeAndDequantizeV4Grad", g, *op.inputs))
gradient("QuantizeAndDequantizeV4Grad")(lambda op, g, *_: relay(op, op.type, g, *op.inputs[1:])[0])


not_differentiable(
    "FakeQuantWithMinMaxArgsGradient", "FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient"
)
