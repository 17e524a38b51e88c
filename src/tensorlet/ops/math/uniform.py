"""The uniformly quantised ops: a level stands for `(level - zero) * scale`, with one scale or one for each channel.

Results are exact, so each step is rounded as in TensorFlow. The least and most level matter only for an op's result.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, broadcast_shapes, invalid
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import require_rank
from tensorlet.ops.math.elementwise import round_half_away
from tensorlet.ops.math.quantization import FLOAT64
from tensorlet.ops.math.quantized import INT32, distances, summing_type
from tensorlet.ops.nn.windows import Ints
from tensorlet.ops.rules import broadcast_partial, dims, like_input
from tensorlet.ops.xla.dimensions import parsed
from tensorlet.ops.xla.products import convolve_along

INT8 = np.dtype(np.int8)


def _ranges(*operands: str) -> list[str]:
    return [f"{operand}quantization_{end}_val" for operand in operands for end in ("min", "max")]


class _Scheme(NamedTuple):
    """Both are shaped to broadcast over their tensor."""

    scale: Array
    zero: Array


def _scheme(xp: Arrays, shape: tuple[Any, ...], scale: Array, zero: Array, axis: int, checks: bool = True) -> _Scheme:
    if not -1 <= axis < len(shape):
        raise invalid(f"the quantization axis must be -1 or an axis of shape {list(shape)}, got {axis}")
    wanted = () if axis == -1 else (shape[axis],)
    if scale.shape != wanted or zero.shape != wanted:
        given = f"{list(scale.shape)} and {list(zero.shape)}"
        raise invalid(f"scales and zero points must have shape {list(wanted)}, got {given}")
    if checks:
        xp.check(scale > 0, lambda: invalid("scales must all be positive"))
    return _Scheme(*(x if axis == -1 else x[(..., *[None] * (len(shape) - 1 - axis))] for x in (scale, zero)))


def _encoded(xp: Arrays, x: Array, density: Array, zero: Array, low: int, high: int) -> Array:
    return xp.maximum(xp.minimum(xp.cast(xp.floor(x * density + 0.5), INT32) + zero, high), low)


def _rescaled(xp: Arrays, x: Array, scale: Array, to: Array) -> Array:
    """`x * scale / to` in fixed point. The factor has 31 bits, and a power of two from -31 to 30."""
    factor = xp.cast(scale, FLOAT64) / xp.cast(to, FLOAT64)
    xp.check((factor > 0) & (factor < np.inf), lambda: invalid("the ratio of the scales must be positive and finite"))
    bits = xp.bitcast(factor, INT64)
    digits = xp.shift_right((bits & (1 << 52) - 1) + ((1 << 52) + (1 << 21)), 22)
    carry = xp.shift_right(digits, 31)
    digits, power = xp.shift_right(digits, carry), xp.shift_right(bits, 52) - 1022 + carry
    digits = xp.where(power < -31, 0, xp.where(power > 30, (1 << 31) - 1, digits))
    shift = 31 - xp.clip(power, -31, 30)
    scaled = xp.shift_right(xp.cast(x, INT64) * digits + xp.shift_left(xp.scalar(1, INT64), shift - 1), shift)
    return xp.cast(xp.clip(scaled, -(1 << 31), (1 << 31) - 1), INT32)


def _requantized(xp: Arrays, x: Array, scale: Array, to: _Scheme, low: int, high: int) -> Array:
    return xp.maximum(xp.minimum(_rescaled(xp, x, scale, to.scale) + to.zero, high), low)


def _same_axis(rank: int, axis: int, result_rank: int, result_axis: int) -> None:
    if min(axis, result_axis) >= 0 and rank - axis != result_rank - result_axis:
        raise invalid(f"an operand and the result must be quantized along one axis, got {axis} and {result_axis}")


@op("UniformQuantize", shape=like_input)
def quantize(
    xp: Arrays, x: Array, *scheme: Array, quantization_axis: int, quantization_min_val: int, quantization_max_val: int
) -> Array:
    scale, zero = _scheme(xp, x.shape, scheme[0], scheme[1], quantization_axis, checks=False)
    return _encoded(xp, x, 1 / scale, zero, quantization_min_val, quantization_max_val)


@op("UniformDequantize", shape=like_input, ignores=_ranges(""))
def dequantize(xp: Arrays, x: Array, scales: Array, zeros: Array, *, quantization_axis: int) -> Array:
    scale, zero = _scheme(xp, x.shape, scales, zeros, quantization_axis)
    return xp.cast(xp.cast(x, INT32) - zero, FLOAT32) * scale


@op("UniformRequantize", shape=like_input, ignores=_ranges("input_"), limits={"Tout": (dtypes.qint8,)})
def requantize(
    xp: Arrays, x: Array, scales: Array, zeros: Array, new_scales: Array, new_zeros: Array, *,
    input_quantization_axis: int, output_quantization_axis: int, output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Array:  # fmt: skip
    _same_axis(x.ndim, input_quantization_axis, x.ndim, output_quantization_axis)
    scale, zero = _scheme(xp, x.shape, scales, zeros, input_quantization_axis)
    to = _scheme(xp, x.shape, new_scales, new_zeros, output_quantization_axis)
    x = xp.cast(x, INT32) - zero
    return _requantized(xp, x, scale, to, output_quantization_min_val, output_quantization_max_val)


@op("UniformQuantizedClipByValue", shape=like_input, ignores=_ranges(""))
def clip(
    xp: Arrays, x: Array, low: Array, high: Array, scales: Array, zeros: Array, *, quantization_axis: int
) -> Array:
    _scheme(xp, x.shape, scales, zeros, quantization_axis, checks=False)
    low, high = _scheme(xp, x.shape, low, high, quantization_axis, checks=False)
    return xp.minimum(xp.maximum(x, low), high)


@op("UniformQuantizedAdd", shape=lambda c: broadcast_partial(*c.shapes[:2]), ignores=_ranges("lhs_", "rhs_"))
def add(
    xp: Arrays, a: Array, b: Array, *schemes: Array, lhs_quantization_axis: int, rhs_quantization_axis: int,
    output_quantization_axis: int, output_quantization_min_val: int, output_quantization_max_val: int,
) -> Array:  # fmt: skip
    shape = broadcast_shapes(a.shape, b.shape)
    to = _scheme(xp, shape, schemes[4], schemes[5], output_quantization_axis)

    def term(x: Array, given: tuple[Array, ...], axis: int) -> Array:
        _same_axis(x.ndim, axis, len(shape), output_quantization_axis)
        scale, zero = _scheme(xp, x.shape, given[0], given[1], axis)
        return _rescaled(xp, x - zero, scale, to.scale)

    total = term(a, schemes[:2], lhs_quantization_axis) + term(b, schemes[2:4], rhs_quantization_axis) + to.zero
    return xp.clip(total, output_quantization_min_val, output_quantization_max_val)


def _by_rows(xp: Arrays, x: Array, axis: int) -> tuple[Array, Array]:
    """Quantises each index of an axis to bytes of its own range. Gives the distances from zero, and the scales."""
    others = [other for other in range(x.ndim) if other != axis]
    low = xp.cast(xp.minimum(xp.reduce("min", x, others, keepdims=True), 0), FLOAT64)
    high = xp.cast(xp.maximum(xp.reduce("max", x, others, keepdims=True), 0), FLOAT64)
    scale, density = xp.cast((high - low) / 255, FLOAT32), xp.cast(255 / (high - low), FLOAT32)
    is_flat, below, above = (scale == 0) | ~(density < np.inf), *(end / xp.cast(scale, FLOAT64) for end in (low, high))
    zero = round_half_away(xp, xp.clip(xp.where(128 - below < 127 + above, -128 - below, 127 - above), -128, 127))
    zero = xp.cast(xp.cast(xp.where(is_flat, 0, zero), INT8), INT32)
    return _encoded(xp, x, xp.where(is_flat, 0, density), zero, -128, 127) - zero, xp.where(is_flat, 1, scale)


class _ProductAxes(NamedTuple):
    """Where a product's rows are in its left operand and its result, and its channels in its weights and its result."""

    rows: int
    result_rows: int
    channels: int
    result_channels: int


class _Wanted(NamedTuple):
    """The axes along which the weights and the result are quantised, and the result's least and most level."""

    weights_axis: int
    result_axis: int
    low: int
    high: int


def _product(
    xp: Arrays, multiply: Any, axes: _ProductAxes, x: Array, weights: Array, schemes: tuple[Array, ...], wanted: _Wanted
) -> Array:
    """A hybrid op has only its weights' scheme. It quantises its input on each call, and gives floats."""
    is_hybrid, (weights_axis, result_axis, low, high) = len(schemes) == 2, wanted
    if weights_axis not in (-1, axes.channels) or result_axis not in (-1, axes.result_channels):
        raise invalid("rhs and the output can be quantized only as a whole, or along their output channels")
    if weights_axis < 0 <= result_axis:
        raise invalid("If rhs has one scale, so must the output")
    scales, zeros = schemes if is_hybrid else schemes[2:4]
    weights = distances(xp, weights, _scheme(xp, weights.shape, scales, zeros, weights_axis).zero, INT32)
    if is_hybrid:
        x, scale = _by_rows(xp, x, axes.rows)
    else:
        scale, zero = _scheme(xp, x.shape, schemes[0], schemes[1], -1)
        x = distances(xp, x, zero, INT32)
    total = multiply(*(xp.cast(each, summing_type(xp)) for each in (x, weights)))
    total = total if xp.is_native else xp.cast(xp.cast(total, INT64), INT32)
    scales = _scheme(xp, total.shape, scales, zeros, -1 if weights_axis < 0 else axes.result_channels).scale
    if is_hybrid:
        return xp.cast(total, FLOAT32) * _for_results(xp, scale, total.shape, axes) * scales
    to = _scheme(xp, total.shape, schemes[4], schemes[5], result_axis)
    scale = xp.cast(scale, FLOAT64) * xp.cast(scales, FLOAT64)
    return _requantized(xp, total, scale, to, low, high)


def _for_results(xp: Arrays, scales: Array, shape: tuple[Any, ...], axes: _ProductAxes) -> Array:
    """The input rows' scales, shaped for the result. Each batch group's rows have some of the channels."""
    rows, channels = shape[axes.result_rows], shape[axes.result_channels]
    groups = scales.size // rows if rows else 1
    spread = xp.reshape(scales, (groups, 1, rows))
    if groups != 1:
        spread = xp.broadcast(spread, (groups, channels // groups, rows))
    spread = xp.reshape(spread, (groups * spread.shape[1], rows, *[1] * (len(shape) - 2)))
    order = [axes.result_channels, axes.result_rows]
    order += [axis for axis in range(len(shape)) if axis not in order]
    return xp.transpose(spread, [order.index(axis) for axis in range(len(shape))])


def _dot_shape(c: ShapeContext) -> TensorShape:
    return TensorShape([dims(c.shapes[0], 2)[0], dims(c.shapes[1], 2)[1]])


@op("UniformQuantizedDot", "UniformQuantizedDotHybrid", shape=_dot_shape, ignores=_ranges("lhs_", "rhs_"))
def dot(
    xp: Arrays, x: Array, weights: Array, *schemes: Array, rhs_quantization_axis: int, lhs_quantization_axis: int = -1,
    output_quantization_axis: int = -1, output_quantization_min_val: int = 0, output_quantization_max_val: int = 0,
) -> Array:  # fmt: skip
    """As in TensorFlow, the shapes of the scales say whether they are for each channel."""
    require_rank(x, 2, "lhs")
    require_rank(weights, 2, "rhs")
    if lhs_quantization_axis != -1 or not {rhs_quantization_axis, output_quantization_axis} <= {-1, 1}:
        raise invalid("lhs_quantization_axis must be -1, and the other quantization axes -1 or 1")
    ranks = [scales.ndim for scales in schemes[::2]]
    weights_rank, result_rank = (ranks[0], 0) if len(ranks) == 1 else ranks[1:]
    ends = output_quantization_min_val, output_quantization_max_val
    wanted = _Wanted(1 if weights_rank else -1, 1 if result_rank else -1, *ends)
    return _product(xp, xp.dot, _ProductAxes(0, 0, 1, 1), x, weights, schemes, wanted)


def _dimension_numbers(serialized: str, rank: int) -> Any:
    axes = parsed("UniformQuantizedConvolutionDimensionNumbersAttr", serialized)
    if not axes.input_spatial_dimensions:  # channels first
        axes.input_batch_dimension = axes.kernel_output_feature_dimension = axes.output_batch_dimension = 0
        axes.input_feature_dimension = axes.kernel_input_feature_dimension = axes.output_feature_dimension = 1
        for space in axes.input_spatial_dimensions, axes.kernel_spatial_dimensions, axes.output_spatial_dimensions:
            space.extend(range(2, rank))
    orders = (
        [axes.input_batch_dimension, axes.input_feature_dimension, *axes.input_spatial_dimensions],
        [axes.kernel_input_feature_dimension, axes.kernel_output_feature_dimension, *axes.kernel_spatial_dimensions],
        [axes.output_batch_dimension, axes.output_feature_dimension, *axes.output_spatial_dimensions],
    )
    if rank < 3 or any(sorted(order) != [*range(rank)] for order in orders):
        raise invalid(f"dimension_numbers must name each of at least 3 axes once, and the input has {rank}")
    return axes


class _WindowWalk(NamedTuple):
    """How a convolution's window goes along one axis, in the order that `convolve_along` takes."""

    stride: int
    edges: tuple[Any, Any]
    step: int
    gap: int
    positions: Any


def _walks(axes: Any, shape: Any, filters: Any, padding: str, explicit: Ints, *counts: Ints) -> list[_WindowWalk]:
    """`counts` are the strides and the two dilations. An extent that a shape rule does not know is None."""
    rank, walks = len(axes.input_spatial_dimensions), []
    if any(len(each) not in (0, rank) or min(each, default=1) < 1 for each in counts):
        raise invalid(f"strides and dilations must be empty, or {rank} positive numbers, got {[*map(list, counts)]}")
    if padding not in ("SAME", "VALID", "EXPLICIT"):
        raise invalid(f"padding must be SAME, VALID or EXPLICIT, got {padding!r}")
    if len(explicit) != (count := 2 * rank * (padding == "EXPLICIT")) or min(explicit, default=0) < 0:
        raise invalid(f"{padding} padding needs {count} numbers in explicit_padding, none negative: {list(explicit)}")
    for n, (stride, step, gap) in enumerate(zip(*(each or [1] * rank for each in counts))):
        extent, size = shape[axes.input_spatial_dimensions[n]], filters[axes.kernel_spatial_dimensions[n]]
        before, after, positions = *(explicit[2 * n : 2 * n + 2] or (0, 0)), None
        if extent is not None and size is not None:
            extent, size = max((extent - 1) * step + 1, 0), (size - 1) * gap + 1
            if padding == "SAME":
                total = max((extent - 1) // stride * stride + size - extent, 0)
                before, after = total // 2, total - total // 2
            positions = max((extent + before + after - size) // stride + 1, 0)
        walks.append(_WindowWalk(stride, (before, after), step, gap, positions))
    return walks


def _convolution_shape(c: ShapeContext) -> TensorShape:
    if (rank := c.shapes[0].rank or c.shapes[1].rank) is None:
        return TensorShape(None)
    shape, filters, result = dims(c.shapes[0], rank), dims(c.shapes[1], rank), [None] * rank
    axes = _dimension_numbers(c.attrs["dimension_numbers"], rank)
    names = "padding", "explicit_padding", "window_strides", "lhs_dilation", "rhs_dilation"
    for axis, walk in zip(axes.output_spatial_dimensions, _walks(axes, shape, filters, *(c.attrs[n] for n in names))):
        result[axis] = walk.positions
    batch = shape[axes.input_batch_dimension]
    result[axes.output_batch_dimension] = batch and batch // max(c.attrs["batch_group_count"], 1)
    result[axes.output_feature_dimension] = filters[axes.kernel_output_feature_dimension]
    return TensorShape(result)


@op(
    "UniformQuantizedConvolution",
    "UniformQuantizedConvolutionHybrid",
    shape=_convolution_shape,
    ignores=_ranges("lhs_", "rhs_"),
    lacks="Feature groups and batch groups cannot be combined",
)
def convolution(
    xp: Arrays, x: Array, filters: Array, *schemes: Array, window_strides: Ints, padding: str, explicit_padding: Ints,
    lhs_dilation: Ints, rhs_dilation: Ints, batch_group_count: int, feature_group_count: int, dimension_numbers: str,
    rhs_quantization_axis: int, lhs_quantization_axis: int = -1, output_quantization_axis: int = -1,
    output_quantization_min_val: int = 0, output_quantization_max_val: int = 0,
) -> Array:  # fmt: skip
    require_rank(filters, x.ndim, "rhs")
    if lhs_quantization_axis != -1:
        raise invalid(f"lhs_quantization_axis must be -1, got {lhs_quantization_axis}")
    axes = _dimension_numbers(dimension_numbers, x.ndim)
    walks = _walks(axes, x.shape, filters.shape, padding, explicit_padding, window_strides, lhs_dilation, rhs_dilation)
    strides, edges, steps, gaps, _ = zip(*walks)

    def multiply(x: Array, filters: Array) -> Array:
        return convolve_along(xp, x, filters, axes, strides, edges, steps, gaps, feature_group_count, batch_group_count)

    rows = axes.input_batch_dimension, axes.output_batch_dimension
    places = _ProductAxes(*rows, axes.kernel_output_feature_dimension, axes.output_feature_dimension)
    ends = output_quantization_min_val, output_quantization_max_val
    wanted = _Wanted(rhs_quantization_axis, output_quantization_axis, *ends)
    return _product(xp, multiply, places, x, filters, schemes, wanted)
