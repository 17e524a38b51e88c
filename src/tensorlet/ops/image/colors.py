"""Colour spaces, colour adjustments and drawing."""

from __future__ import annotations

from functools import partial

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.pixels import outline_boxes
from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.conversion import as_tensor
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import host_op, op
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import converted, masked, unbroadcast
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.rules import like_input


def _planes(xp: Arrays, images: Array, least_rank: int) -> list[Array]:
    if images.ndim < least_rank or images.shape[-1] != 3:
        error = errors.FailedPreconditionError if images.ndim and least_rank == 1 else errors.InvalidArgumentError
        raise error(None, None, f"expected at least {least_rank} axes and 3 channels, got shape {list(images.shape)}")
    return [xp.widen(images[..., channel]) for channel in range(3)]


def _hue(xp: Arrays, red: Array, green: Array, blue: Array) -> tuple[Array, Array, Array]:
    """The hue in [0, 1], the largest component, and how far below it the smallest is."""
    value = xp.maximum(xp.maximum(red, green), blue)
    chroma = value - xp.minimum(xp.minimum(red, green), blue)
    unit = 1 / chroma * (1 / 6)
    not_red = xp.where(green == value, unit * (blue - red) + 2 / 6, unit * (red - green) + 4 / 6)
    hue = xp.where(chroma > 0, xp.where(red == value, unit * (green - blue), not_red), 0)
    return xp.where(hue < 0, hue + 1, hue), value, chroma


def _rgb(xp: Arrays, hue: Array, value: Array, chroma: Array) -> Array:
    sector = hue * 6
    ramps = abs(sector - 3) - 1, 2 - abs(sector - 2), 2 - abs(sector - 4)
    return xp.stack([value - chroma * (1 - xp.clip(ramp, 0, 1)) for ramp in ramps], -1)


@op("RGBToHSV", shape=like_input)
def rgb_to_hsv(xp: Arrays, images: Array) -> Array:
    hue, value, chroma = _hue(xp, *_planes(xp, images, 1))
    return xp.stack([hue, xp.where(value > 0, chroma / value, 0), value], -1)


@gradient("RGBToHSV")
def _rgb_to_hsv_gradient(op: Applied, g: Tensor) -> Gradients:
    """The hue is a constant plus the difference of the two other channels over six times the spread."""
    x = op.inputs[0]
    hue, saturation, value = ops.Split(-1, g, num_split=3)
    top = ops.OneHot(ops.ArgMax(x, -1), 3, as_tensor(1, x.dtype), 0)
    bottom = ops.OneHot(2 - ops.ArgMin(x[..., ::-1], -1), 3, as_tensor(1, x.dtype), 0)
    others = ops.Roll(top, 1, -1) - ops.Roll(top, -1, -1)
    high, low, difference = (ops.Sum(x * weights, -1, keep_dims=True) for weights in (top, bottom, others))
    for_hue = ops.DivNoNan(others - (top - bottom) * ops.DivNoNan(difference, high - low), (high - low) * 6)
    for_saturation = masked(high > low, masked(high > 0, ops.DivNoNan(top * ops.DivNoNan(low, high) - bottom, high)))
    return hue * for_hue + saturation * for_saturation + value * top


@op("HSVToRGB", shape=like_input)
def hsv_to_rgb(xp: Arrays, images: Array) -> Array:
    hue, saturation, value = _planes(xp, images, 1)
    return _rgb(xp, hue, value, saturation * value)


@op("AdjustHue", shape=like_input)
def adjust_hue(xp: Arrays, images: Array, delta: Array) -> Array:
    require_shape(delta, (), "delta")
    hue, value, chroma = _hue(xp, *_planes(xp, images, 3))
    return _rgb(xp, hue + delta - xp.floor(hue + delta), value, chroma)


@op("AdjustSaturation", shape=like_input)
def adjust_saturation(xp: Arrays, images: Array, scale: Array) -> Array:
    require_shape(scale, (), "scale")
    hue, value, chroma = _hue(xp, *_planes(xp, images, 3))
    return _rgb(xp, hue, value, xp.where(value > 0, xp.clip(chroma * scale, 0, value), 0))


@op("AdjustContrast", "AdjustContrastv2", shape=like_input)
def adjust_contrast(xp: Arrays, images: Array, factor: Array, *bounds: Array) -> Array:
    if images.ndim < 3:
        raise invalid(f"input must be at least 3-dimensional, got shape {list(images.shape)}")
    for name, given in zip(("contrast_factor", "min_value", "max_value"), (factor, *bounds)):
        require_shape(given, (), name)
    images = xp.cast(images, FLOAT32)
    mean = xp.reduce("sum", images, (-3, -2), keepdims=True) / xp.scalar(images.shape[-3] * images.shape[-2], FLOAT32)
    adjusted = (images - mean) * factor + mean
    return xp.maximum(xp.minimum(adjusted, bounds[1]), bounds[0]) if bounds else adjusted


@gradient("AdjustContrastv2")
def _contrast_gradient(op: Applied, g: Tensor) -> Gradients:
    x, g = converted(op.inputs[0], dtypes.float32), converted(g, dtypes.float32)
    factor, mean = op.inputs[1], partial(ops.Mean, keep_dims=True)
    for_images = g * factor + (1 - factor) * mean(g, [-3, -2])
    return converted(for_images, op.inputs[0].dtype), unbroadcast(g * (x - mean(x, [-3, -2])), factor)


_PALETTE = [
    (1, 1, 0), (0, 0, 1), (1, 0, 0), (0, 1, 0), (0.5, 0, 0.5), (0.5, 0.5, 0), (0.5, 0, 0), (0, 0, 0.5), (0, 1, 1),
    (1, 0, 1),
]  # fmt: skip


@host_op("DrawBoundingBoxes", "DrawBoundingBoxesV2", shape=like_input)
def draw_boxes(context: Context, images: np.ndarray, boxes: np.ndarray, colors: np.ndarray | None = None) -> np.ndarray:
    require_rank(images, 4, "images")
    require_rank(boxes, 3, "boxes")
    batch, height, width, channels = images.shape
    require_shape(boxes, (batch, boxes.shape[1], 4), "boxes")
    if channels not in (1, 3, 4):
        raise invalid(f"images must have 1, 3 or 4 channels, got {channels}")
    if colors is not None and (colors.ndim != 2 or colors.shape[1] < channels):
        raise invalid(f"colors must be a matrix with at least {channels} columns, got shape {list(colors.shape)}")
    if colors is None or not colors.size:
        colors = np.ones((1, 1)) if channels == 1 else np.array([(*color, 1) for color in _PALETTE])
    canvas = images.copy()
    edges = (boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(np.int64)
    given = edges, boxes.shape[1], height, width, Result(images.shape[:3], np.int32)
    marks = outline_boxes(NUMPY, *given, size=edges.size * (height + width) // 32)[0].ravel()
    drawn = np.flatnonzero(marks)
    canvas.reshape(-1, channels)[drawn] = colors[:, :channels].take((marks.take(drawn) - 1) % len(colors), 0)
    return canvas


not_differentiable("DrawBoundingBoxes", "HSVToRGB")
