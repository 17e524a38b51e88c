"""Max and average pools, with their backward kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import INT64, Array, Arrays, identity_of, invalid, is_always_zero, is_float
from tensorlet.core.dtypes import finfo
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.sizes import may_exceed
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import relay, shape_vector
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.nn.convolution import spread
from tensorlet.ops.nn.windows import Ints, Window, along, from_last, input_rank, join_axes, split_axes, to_last
from tensorlet.ops.rules import dims, like


def _window(
    rank: int, ksize: Ints, strides: Ints, padding: str, data_format: str, explicit_paddings: Ints = ()
) -> Window:
    if len(ksize) != rank or len(strides) != rank or min(*ksize, *strides) < 1:
        raise invalid(f"ksize and strides must have {rank} positive entries, got {list(ksize)} and {list(strides)}")
    batch, sizes, channels = split_axes(ksize, data_format)
    if batch != 1 or strides[0] != 1 or channels != 1:
        message = f"cannot pool over the batch, or over channels and space at once: ksize is {list(ksize)}"
        raise errors.UnimplementedError(None, None, f"{message} and strides are {list(strides)}")
    window = Window.of(sizes, strides, padding, data_format, (), explicit_paddings)
    if window.explicit and any(max(pair) >= size for pair, size in zip(window.explicit, sizes)):
        raise invalid(f"padding {list(explicit_paddings)} must be smaller than the window {list(ksize)}")
    return window


def _depth_window(ksize: Ints, strides: Ints, data_format: str) -> int:
    """How many channels a pool over the channels alone takes together; 1 for any other pool."""
    if not len(ksize) == len(strides) == 4 or math.prod(ksize) != (size := split_axes(ksize, data_format)[2]):
        return 1
    if size > 1 and tuple(strides) != tuple(ksize):
        message = f"a pool over channels needs strides equal to ksize, got {list(strides)} and {list(ksize)}"
        raise errors.UnimplementedError(None, None, message)
    return max(size, 1)


def _pool_shape(c: ShapeContext) -> TensorShape:
    rank, data_format = input_rank(c.op), c.attrs.get("data_format", "NHWC")
    batch, space, channels = split_axes(dims(c.shapes[0], rank), data_format)
    if "ksize" in c.attrs:
        ksize, strides = c.attrs["ksize"], c.attrs["strides"]
    elif (given_size := c.value(1)) is not None and (given_strides := c.value(2)) is not None:
        ksize, strides = given_size.reshape(-1).tolist(), given_strides.reshape(-1).tolist()
    else:
        return TensorShape([batch, None, None, None])
    if (depth := _depth_window(ksize, strides, data_format)) > 1:
        return join_axes(batch, space, None if channels is None else channels // depth, data_format)
    window = _window(rank, ksize, strides, c.attrs["padding"], data_format, c.attrs.get("explicit_paddings", ()))
    return join_axes(batch, window.positions(space), channels, data_format)


def lowest_finite(xp: Arrays, dtype: np.dtype) -> Array:
    return xp.scalar(float(finfo(dtype).min) if is_float(dtype) else identity_of("max", dtype), dtype)


def _given(xp: Arrays, operands: Sequence[Array], ksize: Ints, strides: Ints) -> Sequence[Ints]:
    """The V2 ops take `ksize` and `strides` as operands, and the others as attrs."""
    return [xp.known(x).reshape(-1).tolist() for x in operands] if operands else (ksize, strides)


@op("MaxPool", shape=_pool_shape)
@op("MaxPoolV2", shape=_pool_shape, limits={"data_format": ("NHWC", "NCHW")})
@op("MaxPool3D", shape=_pool_shape, lacks="A NaN always wins its window; in TensorFlow that depends on its place.")
def max_pool(
    xp: Arrays,
    x: Array,
    *operands: Array,
    op_name: str,
    padding: str,
    data_format: str,
    ksize: Ints = (),
    strides: Ints = (),
    explicit_paddings: Ints = (),
) -> Array:
    ksize, strides = _given(xp, operands, ksize, strides)
    x = to_last(xp, x, data_format, input_rank(op_name))
    if (depth := _depth_window(ksize, strides, data_format)) > 1:
        if x.shape[-1] % depth != 0:
            raise errors.UnimplementedError(None, None, f"cannot pool {x.shape[-1]} channels in windows of {depth}")
        y = xp.reduce("max", xp.reshape(x, (*x.shape[:-1], x.shape[-1] // depth, depth)), [-1])
    else:
        window = _window(x.ndim, ksize, strides, padding, data_format, explicit_paddings)
        if x.ndim == 4 and is_float(x.dtype):  # TensorFlow starts from the lowest finite value and passes over NaN
            lowest = lowest_finite(xp, x.dtype)
            x = xp.where(x > lowest, x, lowest)
        y = xp.reduce("max", window.patches(xp, x, identity_of("max", x.dtype)), window.tap_axes)
    return from_last(xp, y, data_format)


def _counts(xp: Arrays, window: Window, space: Sequence[Any], dtype: np.dtype) -> Array:
    """How many elements of each window are not padding, to broadcast over a pool's result."""
    total = xp.scalar(1, dtype)
    for axis, (count, (before, after)) in enumerate(zip(window.positions(space), window.margins(space))):
        if is_always_zero(before) and is_always_zero(after):
            total = total * xp.scalar(window.sizes[axis], dtype)
            continue
        starts = xp.iota(count) * window.strides[axis] - xp.scalar(before, INT64)
        inside = xp.minimum(starts + window.sizes[axis], xp.scalar(space[axis], INT64)) - xp.maximum(starts, 0)
        total = total * along(xp.cast(inside, dtype), axis + 1, len(space) + 2)
    return total


@op("AvgPool", shape=_pool_shape)
@op("AvgPool3D", shape=_pool_shape, lacks="TensorFlow leaves the lowest finite value out of a mean, and at times NaN.")
def average_pool(
    xp: Arrays, x: Array, *, op_name: str, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Array:
    x = xp.widen(to_last(xp, x, data_format, input_rank(op_name)))
    window = _window(x.ndim, ksize, strides, padding, data_format)
    sums = xp.reduce("sum", window.patches(xp, x), window.tap_axes)
    return from_last(xp, sums / _counts(xp, window, x.shape[1:-1], x.dtype), data_format)


@op("AvgPoolGrad", "AvgPool3DGrad", shape=lambda c: TensorShape(dims(c.as_shape(0), input_rank(c.op))))
def average_pool_gradient(
    xp: Arrays, shape: Array, grad: Array, *, op_name: str, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Array:
    grad = xp.widen(to_last(xp, grad, data_format, input_rank(op_name), "grad"))
    require_shape(shape, (grad.ndim,), "orig_input_shape")
    batch, space, channels = split_axes(xp.ints(shape), data_format)
    window = _window(grad.ndim, ksize, strides, padding, data_format)
    require_shape(grad, (batch, *window.positions(space), channels), "grad, with its channels last,")
    ones = xp.full((*window.sizes, 1, channels), 1, grad.dtype)
    return from_last(xp, spread(xp, grad / _counts(xp, window, space, grad.dtype), ones, window, space), data_format)


gradient("AvgPool", "AvgPool3D")(lambda op, g: relay(op, op.type + "Grad", shape_vector(op.inputs[0]), g))
gradient("AvgPoolGrad", "AvgPool3DGrad")(lambda op, g: (None, relay(op, op.type.removesuffix("Grad"), g)))


def _argmax(xp: Arrays, x: Array, window: Window) -> Array:
    """The flat index in `x` of each window's first maximum. A NaN wins only if it comes first in its window."""
    area, channels = math.prod(x.shape[1:-1]), x.shape[-1]
    kind = INT64 if may_exceed(area, 2**31 - 1) else np.dtype(np.int32)
    nowhere, lowest, taps = identity_of("min", kind), identity_of("max", x.dtype), window.tap_axes
    pixels = window.patches(xp, xp.reshape(xp.iota(area, kind), (1, *x.shape[1:-1], 1)), nowhere)
    values = window.patches(xp, x, lowest)
    largest = xp.reduce("max", xp.where(values == values, values, lowest), taps, keepdims=True)
    first = xp.reduce("min", pixels, taps, keepdims=True)
    wins = (values == largest) | ((values != values) & (pixels == first))
    pixel = xp.cast(xp.reduce("min", xp.where(wins, pixels, nowhere), taps), INT64)
    return pixel * xp.scalar(channels, INT64) + xp.iota(channels) + _image_starts(xp, x)


def _to_first_maxima(xp: Arrays, x: Array, grad: Array, window: Window) -> Array:
    """Hands each gradient to the place that `_argmax` finds, with no scatter, for windows that lie side by side."""
    values, taps, rank = window.patches(xp, x), window.tap_axes, len(window.sizes)
    count = math.prod(window.sizes)
    numbers = xp.reshape(xp.iota(count, np.int32), (*window.sizes, 1))
    largest = xp.reduce("max", xp.where(values == values, values, identity_of("max", x.dtype)), taps, keepdims=True)
    wins = (values == largest) | ((values != values) & (numbers == 0))
    first = xp.reduce("min", xp.where(wins, numbers, count), taps)

    def interleaved(array: Array, positions: Sequence[Any], sizes: Sequence[Any], batch: Any, channels: Any) -> Array:
        return xp.reshape(array, (batch, *(n for pair in zip(positions, sizes) for n in pair), channels))

    batch, *positions, channels = grad.shape
    first, grad = (interleaved(array, positions, [1] * rank, batch, channels) for array in (first, grad))
    spread_out = xp.where(first == interleaved(numbers, [1] * rank, window.sizes, 1, 1), grad, 0)
    covered = [n * size for n, size in zip(positions, window.sizes)]
    rest = [(0, extent - n) for extent, n in zip(x.shape[1:-1], covered)]
    return xp.pad(xp.reshape(spread_out, (batch, *covered, channels)), [(0, 0), *rest, (0, 0)])


def pick(xp: Arrays, x: Array, places: Array) -> Array:
    """The elements at flat indices."""
    return xp.gather(xp.reshape(x, (x.size,)), places)


def add_at(xp: Arrays, shape: Sequence[Any], places: Array, values: Array) -> Array:
    """The transpose of `pick`."""
    values = xp.widen(values)
    return xp.reshape(xp.scatter("sum", xp.zeros((math.prod(shape),), values.dtype), places, values), shape)


def _image_starts(xp: Arrays, x: Array) -> Array:
    return along(xp.iota(x.shape[0]) * xp.scalar(math.prod(x.shape[1:]), INT64), 0, x.ndim)


@op("MaxPoolWithArgmax", shape=_pool_shape)
def max_pool_with_argmax(
    xp: Arrays, x: Array, *, ksize: Ints, strides: Ints, padding: str, include_batch_in_index: bool
) -> tuple[Array, Array]:
    require_rank(x, 4)
    places = _argmax(xp, x, _window(4, ksize, strides, padding, "NHWC"))
    return pick(xp, x, places), places if include_batch_in_index else places - _image_starts(xp, x)


@op("MaxPoolGradWithArgmax", shape=like(0))
def max_pool_gradient_with_argmax(
    xp: Arrays, x: Array, grad: Array, argmax: Array, *, ksize: Ints, strides: Ints, padding: str,
    include_batch_in_index: bool,
) -> Array:  # fmt: skip
    require_rank(x, 4)
    pooled = (x.shape[0], *_window(4, ksize, strides, padding, "NHWC").positions(x.shape[1:-1]), x.shape[-1])
    require_shape(grad, pooled, "grad")
    require_shape(argmax, pooled, "argmax")
    places = xp.cast(argmax, INT64) if include_batch_in_index else xp.cast(argmax, INT64) + _image_starts(xp, x)
    inside = (places >= 0) & (places < xp.scalar(x.size, INT64))
    xp.check(inside, lambda: invalid(f"argmax points outside an input of shape {list(x.shape)}"))
    return add_at(xp, x.shape, places, grad)


gradient("MaxPoolWithArgmax")(lambda op, g, _: relay(op, "MaxPoolGradWithArgmax", op.inputs[0], g, op.outputs[1]))


@op("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad", shape=like(0))
@op("MaxPoolGradGrad", "MaxPoolGradGradV2", "MaxPool3DGradGrad", shape=like(1))
def max_pool_gradient(
    xp: Arrays,
    x: Array,
    y: Array,
    grad: Array,
    *operands: Array,
    op_name: str,
    padding: str,
    data_format: str,
    ksize: Ints = (),
    strides: Ints = (),
    explicit_paddings: Ints = (),
) -> Array:
    ksize, strides = _given(xp, operands, ksize, strides)
    rank = input_rank(op_name)
    x, y = to_last(xp, x, data_format, rank, "orig_input"), to_last(xp, y, data_format, rank, "orig_output")
    grad = to_last(xp, grad, data_format, rank, "grad")
    window = _window(rank, ksize, strides, padding, data_format, explicit_paddings)
    second_order = "GradGrad" in op_name
    require_shape(
        y, (x.shape[0], *window.positions(x.shape[1:-1]), x.shape[-1]), "orig_output, with its channels last,"
    )
    require_shape(grad, x.shape if second_order else y.shape, "grad, with its channels last,")
    if op_name == "MaxPool3DGrad":  # this one credits everything that is close to the maximum
        places = window.patches(xp, xp.reshape(xp.iota(x.size), x.shape), -1)
        close = abs(xp.widen(window.patches(xp, x) - y[..., None, None, None, :])) < 1e-5
        return from_last(
            xp, add_at(xp, x.shape, places, xp.where(close, grad[..., None, None, None, :], 0)), data_format
        )
    tiled = window.sizes == window.strides and not any(map(any, window.margins(x.shape[1:-1])))
    if tiled and not second_order:
        return from_last(xp, _to_first_maxima(xp, x, grad, window), data_format)
    places = _argmax(xp, x, window)
    return from_last(xp, pick(xp, grad, places) if second_order else add_at(xp, x.shape, places, grad), data_format)


@gradient("MaxPool", "MaxPool3D", "MaxPoolV2")
def _to_the_maxima(op: Applied, g: Tensor) -> Gradients:
    x, *window = op.inputs
    return relay(op, "MaxPoolGradV2" if window else op.type + "Grad", x, op.outputs[0], g, *window)


_TRANSPOSES = {
    "MaxPoolGrad": "MaxPoolGradGrad",
    "MaxPoolGradGrad": "MaxPoolGrad",
    "MaxPoolGradV2": "MaxPoolGradGradV2",
    "MaxPool3DGrad": "MaxPool3DGradGrad",
    "MaxPool3DGradGrad": "MaxPool3DGrad",
}


@gradient(*_TRANSPOSES)
def _between_the_maxima(op: Applied, g: Tensor) -> Gradients:
    x, y, _, *window = op.inputs
    return ops.ZerosLike(x), ops.ZerosLike(y), relay(op, _TRANSPOSES[op.type], x, y, g, *window)
