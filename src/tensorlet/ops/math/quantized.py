"""Arithmetic on quantised tensors. Each op takes its operands' ranges, and gives its result's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from tensorlet.core import dtypes, registry
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, identity_of, invalid
from tensorlet.core.registry import ShapeContext, ShapeRule, op
from tensorlet.ops.array.shaping import reshape
from tensorlet.ops.checks import require_rank, require_shape, scalar_int
from tensorlet.ops.image.resizing import Grid, resized_shape, target_size
from tensorlet.ops.linalg.matmul import matmul, matmul_shape
from tensorlet.ops.math.elementwise import truncated_quotient
from tensorlet.ops.math.quantization import (
    BYTES,
    FLOAT64,
    clamped_level_of,
    decode,
    encode,
    level_of,
    scalars,
    symmetric_range,
    value_of,
    with_range,
)
from tensorlet.ops.nn.activations import bias_add
from tensorlet.ops.nn.convolution import convolution
from tensorlet.ops.nn.windows import Ints, Window, along, input_rank, spatial
from tensorlet.ops.rules import broadcast_partial, like_input

INT32, UINT8 = np.dtype(np.int32), np.dtype(np.uint8)
_FARTHEST_ZERO = 32_000


def _widening(first: str, second: str, result: str) -> dict[str, Any]:
    """The limits of an op that makes 32-bit levels of two 8-bit operands."""
    return {first: (dtypes.quint8,), second: (dtypes.quint8,), result: (dtypes.qint32,)}


def _shaped_as(name: str) -> ShapeRule:
    """The rule of the float op `name`, whose inputs are the first of this op's."""

    def rule(c: ShapeContext) -> Any:
        plain = registry.find(name)
        assert plain is not None
        count = 1 + c.attrs["N"] if name.startswith("Concat") else 2
        return plain.shape(replace(c, op=name, shapes=c.shapes[:count], attrs={"data_format": "NHWC", **c.attrs}))

    return with_range(rule)


_broadcasting = with_range(lambda c: broadcast_partial(*c.shapes[:2]))


def distances(xp: Arrays, x: Array, zero: Array, dtype: np.dtype) -> Array:
    if xp.is_native:  # which shows the compiler that they are short
        xp.check(abs(zero) <= _FARTHEST_ZERO, ValueError)
        zero = xp.clip(zero, -_FARTHEST_ZERO, _FARTHEST_ZERO)
    return xp.cast(x, dtype) - xp.cast(zero, dtype)


def _factors(xp: Arrays, a: Array, b: Array, bounds: Sequence[Array], dtype: np.dtype) -> tuple[Array, Array, list]:
    """Both operands as distances from the level of zero, and the range of a product of those in 32 bits."""
    low_a, high_a, low_b, high_b = scalars(xp, *bounds)
    a = distances(xp, a, level_of(xp, 0.0, low_a, high_a, a.dtype), dtype)
    b = distances(xp, b, level_of(xp, 0.0, low_b, high_b, b.dtype), dtype)
    step = ((high_a - low_a) / 255) * ((high_b - low_b) / 255)
    return a, b, [step * -(2.0**31), step * 2.0**31]


def summing_type(xp: Arrays) -> np.dtype:
    """Sums of products of levels are exact in float64 too, and NumPy has fast kernels only for that."""
    return INT32 if xp.is_native else FLOAT64


@op("QuantizedMul", shape=_broadcasting, limits=_widening("T1", "T2", "Toutput"))
def multiply(xp: Arrays, a: Array, b: Array, *bounds: Array) -> list[Array]:
    a, b, product_range = _factors(xp, a, b, bounds, INT32)
    return [xp.map("mul", a, b), *product_range]


@op("QuantizedMatMul", shape=with_range(matmul_shape), limits=_widening("T1", "T2", "Toutput"))
def matrix_product(xp: Arrays, a: Array, b: Array, *bounds: Array, transpose_a: bool, transpose_b: bool) -> list[Array]:
    a, b, product_range = _factors(xp, a, b, bounds, summing_type(xp))
    return [xp.cast(matmul(xp, a, b, transpose_a=transpose_a, transpose_b=transpose_b), INT64), *product_range]


def convolve_unsigned(xp: Arrays, x: Array, filters: Array, *bounds: Array, **attrs: Any) -> list[Array]:
    """`QuantizedConv2D` with a `quint8` filter."""
    x, filters, product_range = _factors(xp, x, filters, bounds, summing_type(xp))
    return [xp.cast(convolution(xp, x, filters, data_format="NHWC", **attrs), INT64), *product_range]


@op("QuantizedAdd", shape=_broadcasting, limits=_widening("T1", "T2", "Toutput"))
def add(xp: Arrays, a: Array, b: Array, *bounds: Array) -> list[Array]:
    low_a, high_a, low_b, high_b = scalars(xp, *bounds)
    xp.check((high_a > low_a) & (high_b > low_b), lambda: invalid("each operand's max must be larger than its min"))
    reach = xp.maximum(abs(xp.minimum(low_a, low_b)), abs(xp.maximum(high_a, high_b))) * (1 << 14)

    def widened(x: Array, low: Array, high: Array, alone: bool) -> Array:
        """A lone value is converted exactly; a tensor by extending the line through its levels 0 and 1."""
        levels = level_of(xp, value_of(xp, x if alone else np.arange(2, dtype=UINT8), low, high), -reach, reach, INT32)
        return xp.cast(levels if alone else levels[0] + xp.cast(x, INT64) * (levels[1] - levels[0]), INT32)

    first = bool(a.size == 1)
    total = xp.map("add", widened(a, low_a, high_a, first), widened(b, low_b, high_b, not first and b.size == 1))
    return [total, -reach, reach]


@op("QuantizedBiasAdd", shape=with_range(like_input))
def add_bias(xp: Arrays, x: Array, bias: Array, *bounds: Array) -> list[Array]:
    low, high, bias_low, bias_high = scalars(xp, *bounds)
    reach = reduce(xp.maximum, (high, -low, bias_high, -bias_low)) * (1 << 17)
    x = encode(xp, decode(xp, x, low, high), -reach, reach, INT32)
    bias = encode(xp, decode(xp, bias, bias_low, bias_high), -reach, reach, INT32)
    return [bias_add(xp, x, bias + clamped_level_of(xp, 0.0, -reach, reach, INT32)), -reach, reach]


@op("QuantizedRelu", "QuantizedRelu6", shape=with_range(like_input))
def relu(xp: Arrays, x: Array, low: Array, high: Array, *, op_name: str) -> list[Array]:
    low, high = scalars(xp, low, high)
    x = xp.maximum(x, clamped_level_of(xp, 0.0, low, high, x.dtype))
    if op_name == "QuantizedRelu6":
        x = xp.minimum(x, clamped_level_of(xp, 6.0, low, high, x.dtype))
    return [x, low, high]


@op("QuantizedReshape", shape=_shaped_as("Reshape"))
def reshape_levels(xp: Arrays, x: Array, shape: Array, low: Array, high: Array) -> list[Array]:
    return [reshape(xp, x, shape), *scalars(xp, low, high)]


@op("QuantizedMaxPool", "QuantizedAvgPool", "_MklQuantizedAvgPool", shape=_shaped_as("MaxPool"))
@op("_QuantizedMaxPool3D", shape=_shaped_as("MaxPool3D"))
def pool(xp: Arrays, x: Array, *bounds: Array, ksize: Ints, strides: Ints, padding: str, op_name: str) -> list[Array]:
    require_rank(x, rank := input_rank(op_name))
    window = Window.of(spatial(ksize, "ksize", rank), strides, padding)
    if "Max" in op_name:
        result = xp.reduce("max", window.patches(xp, x, identity_of("max", x.dtype)), window.tap_axes)
    else:
        terms = xp.cast(x, INT32), xp.full((1, *x.shape[1:3], 1), 1, INT32)
        sums, counts = (xp.reduce("sum", window.patches(xp, t), window.tap_axes) for t in terms)
        if op_name == "QuantizedAvgPool":
            result = truncated_quotient(xp, sums, counts)
        else:
            result = xp.rint(xp.cast(sums, FLOAT32) / xp.cast(counts, FLOAT32))
    return [result, *scalars(xp, *bounds)]


def _in_range(xp: Arrays, x: Array, low: Array, high: Array, new_low: Array, new_high: Array) -> Array:
    moved = encode(xp, decode(xp, x, low, high), new_low, new_high, x.dtype)
    return xp.where((low == new_low) & (high == new_high), x, moved)


@op("QuantizedConcat", shape=_shaped_as("Concat"))
def concat(xp: Arrays, axis: Array, values: list[Array], lows: list[Array], highs: list[Array]) -> list[Array]:
    """The result's range holds zero and every operand's range, and is symmetric for a signed type."""
    lows, highs = scalars(xp, *lows), scalars(xp, *highs)
    low, high = xp.minimum(reduce(xp.minimum, lows), 0), reduce(xp.maximum, highs)
    if values[0].dtype.kind == "i":
        low, high = symmetric_range(xp, low, high, values[0].dtype)
    parts = [_in_range(xp, x, least, most, low, high) for x, least, most in zip(values, lows, highs)]
    return [xp.concat(parts, scalar_int(xp, axis, "concat_dim")), low, high]


@op("QuantizedConcatV2", shape=_shaped_as("ConcatV2"), limits={"T": BYTES})
def concat_v2(xp: Arrays, values: list[Array], axis: Array, lows: list[Array], highs: list[Array]) -> list[Array]:
    """Images that share a range keep it. Otherwise the result's is symmetric, or starts at zero if unsigned."""
    lows, highs = scalars(xp, *lows), scalars(xp, *highs)
    low, high = xp.scalar(0, FLOAT32), reduce(xp.maximum, highs)
    if values[0].dtype.kind == "i":
        low, high = symmetric_range(xp, reduce(xp.minimum, lows), high, values[0].dtype)
    parts = [_in_range(xp, x, least, most, low, high) for x, least, most in zip(values, lows, highs)]
    if values[0].ndim == 4:
        shared = reduce(xp.maximum, (abs(end - ends[0]) for ends in (lows, highs) for end in ends)) <= 1e-6
        parts = [xp.where(shared, x, moved) for x, moved in zip(values, parts)]
        low, high = xp.where(shared, lows[0], low), xp.where(shared, highs[0], high)
    return [xp.concat(parts, scalar_int(xp, axis, "axis")), low, high]


@op("QuantizedInstanceNorm", shape=with_range(like_input), limits={"T": (dtypes.quint8,)})
def instance_norm(
    xp: Arrays,
    x: Array,
    *bounds: Array,
    output_range_given: bool,
    given_y_min: float,
    given_y_max: float,
    variance_epsilon: float,
    min_separation: float,
) -> list[Array]:
    require_rank(x, 4)
    if output_range_given and not given_y_min < given_y_max:
        raise invalid(f"given_y_min must be less than given_y_max, got {given_y_min} and {given_y_max}")
    x_min, x_max = scalars(xp, *bounds)
    xp.check(x_min < x_max, lambda: invalid(f"x_min must be less than x_max, got {x_min} and {x_max}"))

    def mean(values: Array) -> Array:
        return xp.reduce("sum", values, [1, 2], keepdims=True) / xp.scalar(x.shape[1] * x.shape[2], FLOAT32)

    levels = xp.cast(x, FLOAT32)
    centred = (levels - mean(levels)) * ((x_max - x_min) / 255)
    normal = centred * (1 / xp.sqrt(mean(centred * centred) + variance_epsilon))
    if output_range_given:
        low, high = xp.scalar(given_y_min, FLOAT32), xp.scalar(given_y_max, FLOAT32)
    else:
        low, high = xp.reduce("min", normal), xp.reduce("max", normal)
    high = xp.where(high - low < min_separation, low + min_separation, high)
    return [encode(xp, normal, low, high, UINT8), low, high]


@op(
    "QuantizedBatchNormWithGlobalNormalization",
    shape=with_range(like_input),
    limits={"Tinput": (dtypes.quint8,), "out_type": (dtypes.qint32,)},
)
def batch_norm(xp: Arrays, *operands: Array, variance_epsilon: float, scale_after_normalization: bool) -> list[Array]:
    """Each of the input, mean, variance, beta and gamma is followed by its range."""
    require_rank(operands[0], 4)
    for levels in operands[3::3]:
        require_shape(levels, operands[0].shape[3:], "each of m, v, beta and gamma")
    x, mean, variance, beta, gamma = (
        value_of(xp, operands[n], *scalars(xp, *operands[n + 1 : n + 3])) for n in range(0, 15, 3)
    )
    scale = 1 / xp.sqrt(variance + variance_epsilon) * (gamma if scale_after_normalization else 1)
    low, high = (xp.scalar(end, FLOAT32) for end in (-(2.0**20), 2.0**20))
    x, scale, offset, one = (clamped_level_of(xp, y, low, high, INT32) for y in (x, scale, beta - mean * scale, 1.0))
    return [truncated_quotient(xp, x * scale, one) + offset, low, high]


@op("QuantizedResizeBilinear", shape=with_range(resized_shape), limits={"T": (dtypes.quint8,)})
def resize(
    xp: Arrays, x: Array, size: Array, *bounds: Array, align_corners: bool, half_pixel_centers: bool
) -> list[Array]:
    """In fixed point, with 7 bits of fraction."""
    extents, grid = target_size(xp, x, size), Grid(align_corners, half_pixel_centers)
    top, bottom, down = grid.neighbours(xp, x.shape[1], extents[0])
    left, right, across = grid.neighbours(xp, x.shape[2], extents[1])

    def stretched(rows: Array) -> Array:
        first, second = (xp.cast(xp.gather(xp.gather(x, rows, 1), columns, 2), INT32) for columns in (left, right))
        return first * 128 + (second - first) * along(xp.cast(across * 128, INT32), 2, 4)

    upper, lower = stretched(top), stretched(bottom)
    rise = truncated_quotient(xp, lower - upper, xp.scalar(128, INT32))
    return [xp.shift_right(upper + rise * along(xp.cast(down * 128, INT32), 1, 4) + 64, 7), *scalars(xp, *bounds)]
