"""Convolutions, their transposes and their morphological kin, over one to three spatial axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core.conversion import as_indices, as_tensor, as_tensors
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.array.shaping import required_space_to_batch_paddings
from tensorlet.tf_functions.nn.windows import Axes, channels_last, spatial_rank
from tensorlet.tf_functions.operands import TensorLike, extent, extents, integers


def _convolve(
    spatial: int,
    x: TensorLike,
    filters: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str | None,
    dilations: TensorLike,
    name: str | None,
) -> Tensor:
    layout, (x, filters) = Axes(spatial, data_format), as_tensors(x, filters)
    inner = spatial + 1
    if (x.shape.rank or 0) > inner + 1:  # several batch axes
        sizes = extents(x, "nn.convolution")
        y = _convolve(
            spatial, ops.Reshape(x, [-1, *sizes[-inner:]]), filters, strides, padding, data_format, dilations, None
        )
        return ops.Reshape(y, sizes[:-inner] + extents(y, "nn.convolution")[1:], name=name)
    attrs = layout.attrs(padding, strides=strides, dilations=dilations)
    return layout.apply(
        "Conv3D" if spatial == 3 else "Conv2D", [layout.raised(x), layout.raised(filters, 0)], attrs, name
    )


def conv1d(
    input: TensorLike,
    filters: TensorLike,
    stride: TensorLike,
    padding: Any,
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates sequences with filters of shape `[width, in, out]`."""
    return _convolve(1, input, filters, stride, padding, data_format, dilations, name)


def conv2d(
    input: TensorLike,
    filters: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates images with filters of shape `[height, width, in, out]`."""
    return _convolve(2, input, filters, strides, padding, data_format, dilations, name)


def conv3d(
    input: TensorLike,
    filters: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates volumes with filters of shape `[depth, height, width, in, out]`."""
    return _convolve(3, input, filters, strides, padding, data_format, dilations, name)


def convolution(
    input: TensorLike,
    filters: TensorLike,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, by the rank of the filters."""
    return _convolve(spatial_rank(filters), input, filters, strides, padding, data_format, dilations, name)


def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: TensorLike, padding: Any, name: str | None = None
) -> Tensor:
    """`conv2d` with dilated filters."""
    return conv2d(value, filters, 1, padding, dilations=rate, name=name)


def _transposed(
    spatial: int,
    x: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str | None,
    dilations: TensorLike,
    name: str | None,
) -> Tensor:
    layout, (x, filters) = Axes(spatial, data_format), as_tensors(x, filters)
    sizes = as_indices(output_shape)
    if spatial == 1:
        sizes = ops.ConcatV2([sizes[: layout.height], [1], sizes[layout.height :]], 0)
    op = "Conv3DBackpropInputV2" if spatial == 3 else "Conv2DBackpropInput"
    attrs = layout.attrs(padding, strides=strides, dilations=dilations)
    return layout.apply(op, [sizes, layout.raised(filters, 0), layout.raised(x)], attrs, name)


def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: TensorLike,
    padding: str = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`."""
    return _transposed(1, input, filters, output_shape, strides, padding, data_format, dilations, name)


def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: TensorLike,
    padding: str = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`."""
    return _transposed(2, input, filters, output_shape, strides, padding, data_format, dilations, name)


def atrous_conv2d_transpose(
    value: TensorLike, filters: TensorLike, output_shape: TensorLike, rate: int, padding: str, name: str | None = None
) -> Tensor:
    """The transpose of `atrous_conv2d`."""
    return _transposed(2, value, filters, output_shape, 1, padding, None, rate, name)


def conv3d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: TensorLike,
    padding: str = "SAME",
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv3d`."""
    return _transposed(3, input, filters, output_shape, strides, padding, data_format, dilations, name)


def conv_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike,
    strides: TensorLike,
    padding: str = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `convolution`."""
    return _transposed(
        spatial_rank(filters), input, filters, output_shape, strides, padding, data_format, dilations, name
    )


def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates each channel with its own filters, of shape `[height, width, in, multiplier]`."""
    attrs = Axes(2, data_format).attrs(padding, strides=strides, dilations=dilations)
    return ops.DepthwiseConv2dNative(input, filter, name=name or "depthwise", **attrs)


def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, then a `conv2d` of size 1."""
    x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return _convolve(2, x, pointwise_filter, 1, "VALID", data_format, None, name)


def slope(op: str, inputs: list[Any], padding: Any, data_format: str | None, name: str | None, **sizes: Any) -> Tensor:
    """Applies the gradient op of a convolution over two axes."""
    return getattr(ops, op)(*inputs, name=name, **Axes(2, data_format).attrs(padding, **sizes))


def depthwise_conv2d_backprop_input(
    input_sizes: TensorLike,
    filter: TensorLike,
    out_backprop: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` with respect to its input."""
    op, inputs = "DepthwiseConv2dNativeBackpropInput", [input_sizes, filter, out_backprop]
    return slope(op, inputs, padding, data_format, name, strides=strides, dilations=dilations)


def depthwise_conv2d_backprop_filter(
    input: TensorLike,
    filter_sizes: TensorLike,
    out_backprop: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = [1, 1, 1, 1],  # noqa: B006
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` with respect to its filters."""
    op, inputs = "DepthwiseConv2dNativeBackpropFilter", [input, filter_sizes, out_backprop]
    return slope(op, inputs, padding, data_format, name, strides=strides, dilations=dilations)


def with_space_to_batch(
    input: TensorLike,
    dilation_rate: TensorLike,
    padding: Any,
    op: Callable[..., Tensor],
    filter_shape: Any = None,
    spatial_dims: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """Dilates `op(input, number of spatial axes, padding)`, by applying it to each of the interleaved subgrids."""
    x, rates = as_tensor(input), integers(dilation_rate, "dilation_rate")
    first = 2 if (data_format or "").startswith("NC") else 1
    axes = list(range(first, first + len(rates)) if spatial_dims is None else spatial_dims)
    if min(rates) < 1 or axes[0] < 1 or axes != sorted(set(axes)):
        raise ValueError(f"The rates {rates} must be positive, and the spatial axes {axes} must rise from 1 or more.")
    if max(rates) == 1:
        return op(x, len(rates), padding)
    if padding == "SAME" and filter_shape is None:
        raise ValueError("SAME padding needs the `filter_shape`.")
    if isinstance(padding, str) and padding not in ("SAME", "VALID"):
        raise ValueError(f"`padding` must be SAME, VALID or a list of pairs, not {padding!r}.")
    blocks = [1] * axes[-1]
    margins: list[Any] = [[0, 0]] * axes[-1]
    for i, (axis, rate) in enumerate(zip(axes, rates, strict=True)):
        reach = (as_indices(filter_shape)[i] - 1) * rate if padding == "SAME" else 0
        blocks[axis - 1] = rate
        margins[axis - 1] = [reach // 2, reach - reach // 2] if isinstance(padding, str) else padding[axis]
    sizes = [extent(x, axis + 1) for axis in range(axes[-1])]
    paddings, crops = required_space_to_batch_paddings(sizes, blocks, margins)
    return ops.BatchToSpaceND(op(ops.SpaceToBatchND(x, blocks, paddings), len(rates), "VALID"), blocks, crops)


def dilation2d(
    input: TensorLike,
    filters: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: TensorLike,
    dilations: TensorLike,
    name: str | None = None,
) -> Tensor:
    """Greyscale dilation: the maximum of each window plus the filter."""
    channels_last(data_format)
    return ops.Dilation2D(input, filters, strides=strides, rates=dilations, padding=padding, name=name)


def erosion2d(
    value: TensorLike,
    filters: TensorLike,
    strides: TensorLike,
    padding: Any,
    data_format: TensorLike,
    dilations: TensorLike,
    name: str | None = None,
) -> Tensor:
    """Greyscale erosion, the dual of `dilation2d`."""
    return ops.Neg(
        dilation2d(ops.Neg(value), ops.ReverseV2(filters, [0, 1]), strides, padding, data_format, dilations), name=name
    )
