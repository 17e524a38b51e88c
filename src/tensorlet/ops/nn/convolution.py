"""Convolutions: plain, grouped and depthwise, with their transposes and filter gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import relay, shape_vector
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.nn.windows import Ints, Window, channels_first, from_last, input_rank, join_axes, split_axes, to_last
from tensorlet.ops.rules import UNKNOWN, dims, like

CUDNN = ["use_cudnn_on_gpu"]


def _is_depthwise(op_name: str) -> bool:
    return "Depthwise" in op_name


def _grouped_shape(filter_shape: Sequence[Any], channels: Any, op_name: str) -> tuple[Any, ...]:
    """Checks filters against the input's channels, and gives their shape as `xp.conv` takes it."""
    *sizes, depth, outputs = filter_shape
    if _is_depthwise(op_name):
        if depth != channels:
            raise invalid(f"input and filter must have the same depth: {channels} vs {depth}")
        return (*sizes, 1, depth * outputs)
    if depth == 0 or outputs == 0 or channels == 0 or channels % depth != 0 or outputs % (channels // depth) != 0:
        raise invalid(f"a filter of shape {list(filter_shape)} does not fit an input with {channels} channels")
    return tuple(filter_shape)


def convolution_shape(c: ShapeContext) -> TensorShape:
    rank, data_format = input_rank(c.op), c.attrs["data_format"]
    batch, space, channels = split_axes(dims(c.shapes[0], rank), data_format)
    *sizes, depth, outputs = dims(c.shapes[1], rank)
    if channels and depth and outputs:
        _grouped_shape((*sizes, depth, outputs), channels, c.op)
    if _is_depthwise(c.op):
        depth = channels if depth is None else depth
        outputs = None if depth is None or outputs is None else depth * outputs
    return join_axes(batch, Window.from_attrs(sizes, c.attrs).positions(space), outputs, data_format)


def correlate(xp: Arrays, x: Array, filters: Array, window: Window, op_name: str) -> Array:
    """The convolution of an input with its channels last."""
    grouped = _grouped_shape(filters.shape, x.shape[-1], op_name)
    if _is_depthwise(op_name):
        filters = xp.reshape(filters, grouped)
    return xp.conv(window.pad(xp, x), filters, window.strides, window.dilations)


@op("Conv2D", "Conv3D", "DepthwiseConv2dNative", shape=convolution_shape, ignores=CUDNN)
def convolution(
    xp: Arrays,
    x: Array,
    filters: Array,
    *,
    op_name: str,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    explicit_paddings: Ints = (),
) -> Array:
    x = to_last(xp, x, data_format, input_rank(op_name))
    require_rank(filters, x.ndim, "filter")
    window = Window.of(filters.shape[:-2], strides, padding, data_format, dilations, explicit_paddings)
    return from_last(xp, correlate(xp, x, filters, window, op_name), data_format)


def _general_shape(c: ShapeContext) -> TensorShape:
    if c.shapes[0].rank is None:
        return UNKNOWN
    extents, leading, data_format = c.shapes[0].as_list(), c.attrs["batch_dims"], c.attrs["data_format"]
    if leading < 0 or len(extents) < leading + 2:
        raise invalid(f"an input of shape {c.shapes[0]} cannot have {leading} batch axes")
    _, space, _ = split_axes([None, *extents[leading:]], data_format)
    *sizes, _, outputs = dims(c.shapes[1], len(space) + 2)
    image = join_axes(None, Window.from_attrs(sizes, c.attrs).positions(space), outputs, data_format)
    return TensorShape(extents[:leading]) + image[1:]


@op("Conv", shape=_general_shape)
def general_convolution(
    xp: Arrays,
    x: Array,
    filters: Array,
    *,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    explicit_paddings: Ints,
    batch_dims: int,
    groups: int,
) -> Array:
    if batch_dims < 0 or filters.ndim < 3 or x.ndim != batch_dims + filters.ndim - 1:
        shapes = f"a filter of shape {list(filters.shape)} and an input of shape {list(x.shape)}"
        raise invalid(f"{shapes} with {batch_dims} batch axes do not have the same spatial axes")
    leading = x.shape[:batch_dims]
    x = to_last(xp, xp.reshape(x, (math.prod(leading), *x.shape[batch_dims:])), data_format, filters.ndim)
    if groups != 1 and x.shape[-1] != groups * filters.shape[-2]:
        raise invalid(f"{x.shape[-1]} channels are not {groups} groups of the filter's depth, {filters.shape[-2]}")
    window = Window.of(filters.shape[:-2], strides, padding, data_format, dilations, explicit_paddings)
    y = from_last(xp, correlate(xp, x, filters, window, "Conv"), data_format)
    return xp.reshape(y, (*leading, *y.shape[1:]))


def _span(xp: Arrays, x: Array, axis: int, start: Any, size: Any) -> Array:
    """`size` elements from `start` on along an axis, with zeros where they lie outside it."""
    widths = [(0, 0)] * x.ndim
    widths[axis] = max(-start, 0), max(start + size - x.shape[axis], 0)
    x = xp.pad(x, widths)
    return x if x.shape[axis] == size else xp.narrow(x, axis, max(start, 0), size)


def _spread_one(xp: Arrays, y: Array, filters: Array) -> Array:
    """From a single position, as for a global pool. Each place meets one tap, and a convolution would try all."""
    *sizes, depth, outputs = filters.shape
    groups, taps = y.shape[-1] // depth, math.prod(sizes)
    filters = xp.transpose(xp.reshape(filters, (taps, depth, groups, outputs // groups)), (1, 2, 0, 3))
    x = xp.conv(y, xp.reshape(filters, (*[1] * len(sizes), depth, taps * outputs)), *[(1,) * len(sizes)] * 2)
    x = xp.transpose(xp.reshape(x, (y.shape[0], groups, taps, outputs // groups)), (0, 2, 1, 3))
    return xp.reshape(x, (y.shape[0], *sizes, outputs))


def spread(xp: Arrays, y: Array, filters: Array, window: Window, space: Sequence[Any]) -> Array:
    """The transposed convolution onto `space`. `filters` map the channels of `y` to those of the result.

    Places that are a stride apart meet the same taps, so each such phase is one dense convolution of `y` with those
    taps reversed. The phases are then interleaved.
    """
    rank, outputs = len(space), filters.shape[-1]
    if y.size == 0:
        return xp.zeros((y.shape[0], *space, outputs), y.dtype)
    befores = [before for before, _ in window.margins(space)]
    if all(type(n) is int and n == 1 for n in (*y.shape[1:-1], *window.dilations)):
        x = _spread_one(xp, y, filters)
        for axis, (before, extent) in enumerate(zip(befores, space), 1):
            x = _span(xp, x, axis, before, extent)
        return x
    firsts = [before // stride for before, stride in zip(befores, window.strides)]
    counts = [(b % stride + extent + stride - 1) // stride for b, extent, stride in zip(befores, space, window.strides)]
    gaps = [dilation // math.gcd(stride, dilation) for stride, dilation in zip(window.strides, window.dilations)]

    def phases(axis: int, y: Array, filters: Array) -> Array:
        """[batch, *counts, *strides[axis:], outputs]."""
        if axis == rank:
            return xp.conv(y, filters, (1,) * rank, gaps)
        stride, dilation, parts = window.strides[axis], window.dilations[axis], []
        for phase in range(stride):
            taps = [tap for tap in range(window.sizes[axis]) if tap * dilation % stride == phase]
            if not taps:
                parts.append(xp.zeros((y.shape[0], *counts, *window.strides[axis + 1 :], outputs), y.dtype))
                continue
            start, size = firsts[axis] - taps[-1] * dilation // stride, counts[axis] + (len(taps) - 1) * gaps[axis]
            reversed_taps = xp.narrow(filters, axis, taps[-1], len(taps), -(stride // math.gcd(stride, dilation)))
            parts.append(phases(axis + 1, _span(xp, y, axis + 1, start, size), reversed_taps))
        return xp.stack(parts, rank + 1)

    if all(stride == 1 for stride in window.strides):
        return xp.reshape(phases(0, y, filters), (y.shape[0], *space, outputs))
    order = [0, *(part for axis in range(1, rank + 1) for part in (axis, axis + rank)), 2 * rank + 1]
    extents = [count * stride for count, stride in zip(counts, window.strides)]
    x = xp.reshape(xp.transpose(phases(0, y, filters), order), (y.shape[0], *extents, outputs))
    starts = [before % stride for before, stride in zip(befores, window.strides)]
    return xp.slice(x, (0, *starts, 0), (y.shape[0], *space, outputs))


def _sizes(xp: Arrays, sizes: Array, op_name: str) -> list[Any]:
    """An operand that gives a shape: by its own, in the first version of the 3-D ops."""
    if op_name in ("Conv3DBackpropInput", "Conv3DBackpropFilter"):
        return list(sizes.shape)
    require_rank(sizes, 1, "the sizes")
    return xp.ints(sizes)


def _require_sizes(sizes: Sequence[Any], rank: int) -> None:
    if len(sizes) != rank or any(size < 0 for size in sizes):
        raise invalid(f"expected {rank} non-negative sizes, got {list(sizes)}")


def _input_gradient_shape(c: ShapeContext) -> TensorShape:
    rank, data_format, given = input_rank(c.op), c.attrs["data_format"], c.as_shape(0)
    batch = dims(c.shapes[2], rank)[0]
    if given.rank == 2:
        return join_axes(batch, given.as_list(), dims(c.shapes[1], rank)[-2], data_format)
    return TensorShape(dims(given, rank)).merge_with([batch] + [None] * (rank - 1))


@op("Conv3DBackpropInput", shape=like(0))
@op(
    "Conv2DBackpropInput",
    "Conv3DBackpropInputV2",
    "DepthwiseConv2dNativeBackpropInput",
    shape=_input_gradient_shape,
    ignores=CUDNN,
)
def transposed_convolution(
    xp: Arrays,
    input_sizes: Array,
    filters: Array,
    y: Array,
    *,
    op_name: str,
    strides: Ints,
    padding: str,
    dilations: Ints,
    data_format: str = "NDHWC",
    explicit_paddings: Ints = (),
) -> Array:
    rank, shape = input_rank(op_name), _sizes(xp, input_sizes, op_name)
    y = to_last(xp, y, data_format, rank, "out_backprop")
    require_rank(filters, rank, "filter")
    if len(shape) == 2 and op_name == "Conv2DBackpropInput":
        shape.insert(0 if channels_first(data_format) else 2, filters.shape[-2])
        shape.insert(0, y.shape[0])
    _require_sizes(shape, rank)
    batch, space, channels = split_axes(shape, data_format)
    *sizes, depth, outputs = _grouped_shape(filters.shape, channels, op_name)
    window = Window.of(sizes, strides, padding, data_format, dilations, explicit_paddings)
    require_shape(y, (batch, *window.positions(space), outputs), "out_backprop, with its channels last,")
    groups = channels // depth
    filters = xp.transpose(xp.reshape(filters, (math.prod(sizes), depth, groups, outputs // groups)), (0, 3, 2, 1))
    filters = xp.reshape(filters, (*sizes, outputs // groups, channels))
    return from_last(xp, spread(xp, y, filters, window, space), data_format)


@op("Conv3DBackpropFilter", shape=like(1))
@op(
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
    shape=lambda c: TensorShape(dims(c.as_shape(1), input_rank(c.op))),
    ignores=CUDNN,
)
def filter_gradient(
    xp: Arrays,
    x: Array,
    filter_sizes: Array,
    y: Array,
    *,
    op_name: str,
    strides: Ints,
    padding: str,
    dilations: Ints,
    data_format: str = "NDHWC",
    explicit_paddings: Ints = (),
) -> Array:
    rank, shape = input_rank(op_name), _sizes(xp, filter_sizes, op_name)
    _require_sizes(shape, rank)
    x, y = to_last(xp, x, data_format, rank), to_last(xp, y, data_format, rank, "out_backprop")
    *sizes, depth, outputs = _grouped_shape(shape, x.shape[-1], op_name)
    window = Window.of(sizes, strides, padding, data_format, dilations, explicit_paddings)
    require_shape(y, (x.shape[0], *window.positions(x.shape[1:-1]), outputs), "out_backprop, with its channels last,")
    groups, places, taps = x.shape[-1] // depth, math.prod(y.shape[:-1]), math.prod(sizes)
    if depth == 1 and groups == outputs > 1 and xp is not NUMPY:  # depthwise: the channels can stay side by side
        products = xp.widen(window.patches(xp, x)) * xp.reshape(
            xp.widen(y), (*y.shape[:-1], *[1] * len(sizes), outputs)
        )
        lines = xp.reduce("sum", products, [rank - 2])
        return xp.reshape(xp.reduce("sum", lines, range(rank - 2)), shape)
    patches = xp.transpose(xp.reshape(window.patches(xp, x), (places, taps, groups, depth)), (2, 1, 3, 0))
    y = xp.transpose(xp.reshape(y, (places, groups, outputs // groups)), (1, 0, 2))
    return xp.reshape(xp.transpose(xp.dot(xp.reshape(patches, (groups, taps * depth, places)), y), (1, 0, 2)), shape)


def _register_gradients(forward: str, backward_input: str, backward_filter: str) -> None:
    """The three ops are the derivatives of `sum(y * convolution(x, filters))`, so each is the others' gradient."""

    def for_input(op: Applied, x: Tensor, filters: Tensor, y: Tensor) -> Tensor:
        return relay(op, backward_input, shape_vector(x), filters, y)

    def for_filters(op: Applied, x: Tensor, filters: Tensor, y: Tensor) -> Tensor:
        return relay(op, backward_filter, x, shape_vector(filters), y)

    def for_output(op: Applied, x: Tensor, filters: Tensor, y: Tensor) -> Tensor:
        return relay(op, forward, x, filters)

    def rule(own: int, op: Applied, g: Tensor) -> Gradients:
        operands = [*op.inputs[:own], g, *op.inputs[own + 1 :]]
        return [
            part(op, *operands) if need else None for part, need in zip((for_input, for_filters, for_output), op.needs)
        ]

    for own, name in enumerate((backward_input, backward_filter, forward)):
        gradient(name)(partial(rule, own))


_register_gradients("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")
_register_gradients("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")
_register_gradients(
    "DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"
)
