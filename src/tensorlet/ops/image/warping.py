"""Ops that sample images at places given by data: crops, glimpses and projective transforms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.base import errors, limits
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import converted, extent_at, joined, relay, shape_vector, shaped_like
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.image.resizing import index_within, resized_shape, target_size
from tensorlet.ops.math.elementwise import round_half_away
from tensorlet.ops.nn.windows import along
from tensorlet.ops.rules import dims


def _places(xp: Arrays, shape: Sequence[Any], image: Array, y: Array, x: Array) -> Array:
    """The numbers of the pixels at whole coordinates, which are clamped."""
    rows = image * xp.scalar(shape[1], INT64) + index_within(xp, y, shape[1])
    return rows * xp.scalar(shape[2], INT64) + index_within(xp, x, shape[2])


def _pixels(xp: Arrays, images: Array, image: Array, y: Array, x: Array) -> Array:
    batch, height, width, channels = images.shape
    return xp.gather(xp.reshape(images, (batch * height * width, channels)), _places(xp, images.shape, image, y, x))


def _inside(xp: Arrays, shape: Sequence[Any], y: Array, x: Array) -> Array:
    bottom, right = xp.scalar(shape[1] - 1, FLOAT32), xp.scalar(shape[2] - 1, FLOAT32)
    return (((y >= 0) & (y <= bottom)) & ((x >= 0) & (x <= right)))[..., None]


def _crop_axis(xp: Arrays, low: Array, high: Array, extent: Any, size: Any) -> Array:
    last = xp.scalar(extent - 1, FLOAT32)
    if size == 1:
        return ((low + high) * 0.5 * last)[:, None]
    step = (high - low) * last / xp.scalar(size - 1, FLOAT32)
    # The maximum does nothing but keep each product from fusing with the sum, whose rounding decides what is outside.
    start, offset = (xp.maximum(term, -np.inf) for term in (low * last, xp.iota(size, FLOAT32) * step[:, None]))
    return start[:, None] + offset


def _crop_grid(
    xp: Arrays, shape: Sequence[Any], boxes: Array, box_ind: Array, size: Sequence[Any]
) -> tuple[Array, Array, Array]:
    """Each sample's image, row and column, to broadcast to [boxes, *size]."""
    if boxes.size == 0 and box_ind.size == 0:
        boxes, box_ind = xp.reshape(boxes, (0, 4)), xp.reshape(box_ind, (0,))
    require_rank(box_ind, 1, "box_ind")
    require_shape(boxes, (box_ind.shape[0], 4), "boxes")
    xp.check(abs(boxes) < np.inf, lambda: invalid("boxes has a value that is not finite"))
    image = xp.cast(box_ind, INT64)
    known = (image >= 0) & (image < xp.scalar(shape[0], INT64))
    xp.check(known, lambda: errors.OutOfRangeError(None, None, f"box_ind has values outside [0, {shape[0]})"))
    y = _crop_axis(xp, boxes[:, 0], boxes[:, 2], shape[1], size[0])
    x = _crop_axis(xp, boxes[:, 1], boxes[:, 3], shape[2], size[1])
    return along(image, 0, 3), y[:, :, None], x[:, None, :]


def _corners(xp: Arrays, images: Array, image: Array, y: Array, x: Array) -> list[Array]:
    """The pixels above left, above right, below left and below right of each sample."""
    rows, columns = (xp.floor(y), xp.ceil(y)), (xp.floor(x), xp.ceil(x))
    return [xp.cast(_pixels(xp, images, image, row, column), FLOAT32) for row in rows for column in columns]


def _fraction(xp: Arrays, position: Array) -> Array:
    return (position - xp.floor(position))[..., None]


def _crops_shape(c: ShapeContext) -> TensorShape:
    count = c.shapes[1][0] if c.shapes[1].rank == 2 else None
    return TensorShape([count, *dims(c.as_shape(3), 2), dims(c.shapes[0], 4)[3]])


@op("CropAndResize", shape=_crops_shape)
def crop_and_resize(
    xp: Arrays,
    images: Array,
    boxes: Array,
    box_ind: Array,
    crop_size: Array,
    *,
    method: str,
    extrapolation_value: float,
) -> Array:
    size = target_size(xp, images, crop_size)
    image, y, x = _crop_grid(xp, images.shape, boxes, box_ind, size)
    if method == "nearest":
        values = xp.cast(_pixels(xp, images, image, round_half_away(xp, y), round_half_away(xp, x)), FLOAT32)
    else:
        a, b, c, d = _corners(xp, images, image, y, x)
        top, bottom = a + (b - a) * _fraction(xp, x), c + (d - c) * _fraction(xp, x)
        values = top + (bottom - top) * _fraction(xp, y)
    return xp.where(_inside(xp, images.shape, y, x), values, extrapolation_value)


@op("CropAndResizeGradImage", shape=lambda c: TensorShape(dims(c.as_shape(3), 4)))
def crop_gradient_of_image(
    xp: Arrays, grad: Array, boxes: Array, box_ind: Array, image_size: Array, *, method: str
) -> Array:
    require_rank(grad, 4, "grads")
    require_shape(image_size, (4,), "image_size")
    shape = xp.ints(image_size)
    image, y, x = _crop_grid(xp, shape, boxes, box_ind, grad.shape[1:3])
    require_shape(grad, (image.shape[0], *grad.shape[1:3], shape[3]), "grads")
    grad = xp.where(_inside(xp, shape, y, x), grad, 0)

    def shares(position: Array) -> list[tuple[Array, Array]]:
        if method == "nearest":
            return [(round_half_away(xp, position), 1)]
        return [(xp.floor(position), 1 - _fraction(xp, position)), (xp.ceil(position), _fraction(xp, position))]

    total = xp.zeros((shape[0] * shape[1] * shape[2], shape[3]), FLOAT32)
    for row, down in shares(y):
        for column, across in shares(x):
            total = xp.scatter("sum", total, _places(xp, shape, image, row, column), grad * down * across)
    return xp.reshape(total, shape)


@op("CropAndResizeGradBoxes", shape=lambda c: TensorShape([dims(c.shapes[0], 4)[0], 4]), ignores=["method"])
def crop_gradient_of_boxes(xp: Arrays, grad: Array, images: Array, boxes: Array, box_ind: Array) -> Array:
    require_rank(grad, 4, "grads")
    require_rank(images, 4, "image")
    image, y, x = _crop_grid(xp, images.shape, boxes, box_ind, grad.shape[1:3])
    require_shape(grad, (image.shape[0], *grad.shape[1:3], images.shape[3]), "grads")
    a, b, c, d = _corners(xp, images, image, y, x)
    down, across, inside = _fraction(xp, y), _fraction(xp, x), _inside(xp, images.shape, y, x)
    slopes = (1 - across) * (c - a) + across * (d - b), (1 - down) * (b - a) + down * (d - c)
    lows, highs = [], []
    for axis, slope in enumerate(slopes, 1):
        size, pull = grad.shape[axis], xp.where(inside, slope * grad, 0) * xp.scalar(images.shape[axis] - 1, FLOAT32)
        share = 0.5 if size == 1 else along(xp.iota(size, FLOAT32) / xp.scalar(size - 1, FLOAT32), axis, 4)
        lows.append(xp.reduce("sum", pull * (1 - share), (1, 2, 3)))
        highs.append(xp.reduce("sum", pull * share, (1, 2, 3)))
    return xp.stack(lows + highs, 1)


@gradient("CropAndResize")
def _crop_backward(op: Applied, g: Tensor) -> Gradients:
    images, *boxes, _ = op.inputs
    for_boxes = ops.CropAndResizeGradBoxes(g, images, *boxes) if op.needs[1] else None
    if not op.needs[0]:
        return None, for_boxes
    return converted(
        relay(op, "CropAndResizeGradImage", g, *boxes, shape_vector(images), T=g.dtype), images.dtype
    ), for_boxes


@gradient("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def _projective_gradient(op: Applied, g: Tensor) -> Gradients:
    """As in TensorFlow, the inverse transform warps it back. That is only near the transpose of the sampling."""
    images, transforms, _, *fill = op.inputs
    a, b, c, d, e, f, p, q = ops.Unpack(transforms, num=8, axis=1)
    adjugate = [e - f * q, c * q - b, b * f - c * e, f * p - d, a - c * p, c * d - a * f, d * q - e * p, b * p - a * q]
    inverse = ops.Pack(adjugate, axis=1) / (a * e - b * d)[:, None]
    size = joined([extent_at(images, 1), extent_at(images, 2)])
    return shaped_like(relay(op, op.type, g, inverse, size, *[0.0] * len(fill)), images)


def _fold(xp: Arrays, position: Array, extent: Any, fill_mode: str) -> Array:
    """Brings a coordinate from outside the image into it."""
    if fill_mode == "CONSTANT":
        return position
    length = xp.scalar(extent, FLOAT32)
    if fill_mode == "REFLECT":
        rest = xp.rem(position, 2 * length)
        before = xp.where(rest < -length, rest + 2 * length, -rest - 1)
        position = xp.where(position < 0, before, xp.where(rest >= length, 2 * length - rest - 1, rest))
    elif fill_mode == "WRAP":
        turns = xp.floor(abs(position) / xp.maximum(length - 1, 1))
        after = xp.where(position > length - 1, position - length * turns, position)
        position = xp.where(position < 0, position + length * (turns + 1), after)
    return xp.clip(position, 0, length - 1)


@op(
    "ImageProjectiveTransformV2",
    "ImageProjectiveTransformV3",
    shape=partial(resized_shape, size=2),
    limits={"interpolation": ("NEAREST", "BILINEAR"), "fill_mode": ("CONSTANT", "REFLECT", "WRAP", "NEAREST")},
)
def projective_transform(
    xp: Arrays,
    images: Array,
    transforms: Array,
    output_shape: Array,
    fill_value: Array = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Array:
    height, width = target_size(xp, images, output_shape)
    if transforms.ndim != 2 or transforms.shape[1] != 8 or transforms.shape[0] not in (1, images.shape[0]):
        raise invalid(f"transforms must have shape [1, 8] or [{images.shape[0]}, 8], got {list(transforms.shape)}")
    fill = xp.zeros((), images.dtype) if fill_value is None else xp.cast(fill_value, images.dtype)
    require_shape(fill, (), "fill_value")
    rows, columns = along(xp.iota(height, FLOAT32), 1, 3), along(xp.iota(width, FLOAT32), 2, 3)
    t, image = [transforms[:, index, None, None] for index in range(8)], along(xp.iota(images.shape[0]), 0, 3)
    depth = t[6] * columns + t[7] * rows + 1
    x = _fold(xp, (t[0] * columns + t[1] * rows + t[2]) / depth, images.shape[2], fill_mode)
    y = _fold(xp, (t[3] * columns + t[4] * rows + t[5]) / depth, images.shape[1], fill_mode)

    def read(row: Array, column: Array) -> Array:
        return xp.where(_inside(xp, images.shape, row, column), _pixels(xp, images, image, row, column), fill)

    def blend(position: Array, first: Array, second: Array) -> Array:
        nearness = (xp.floor(position) + 1 - position)[..., None]
        return nearness * xp.cast(first, FLOAT32) + _fraction(xp, position) * xp.cast(second, FLOAT32)

    if interpolation == "NEAREST":
        values = read(round_half_away(xp, y), round_half_away(xp, x))
    else:
        top, left = xp.floor(y), xp.floor(x)
        upper, lower = (blend(x, read(row, left), read(row, left + 1)) for row in (top, top + 1))
        values = xp.cast(blend(y, upper, lower), images.dtype)
    return xp.where((depth == 0)[..., None], fill, values)


def _noise(kind: str, image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    random = np.random.default_rng()
    if kind == "uniform":
        return random.uniform(image.min(), image.max(), shape)
    drawn = random.normal(image.mean((0, 1)), image.std((0, 1)), shape)
    return drawn.clip(image.min((0, 1)), image.max((0, 1)))


@host_op("ExtractGlimpse", "ExtractGlimpseV2", shape=resized_shape)
def extract_glimpse(
    context: Context,
    images: np.ndarray,
    size: np.ndarray,
    offsets: np.ndarray,
    *,
    op_name: str,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: str,
) -> np.ndarray:
    noise = noise or ("uniform" if uniform_noise else "gaussian")
    if noise not in (("uniform",) if uniform_noise else ("uniform", "gaussian", "zero")):
        raise invalid(f"noise must be uniform, or gaussian or zero if uniform_noise is off, got {noise!r}")
    require_rank(images, 4)
    require_shape(size, (2,), "size")
    require_shape(offsets, (len(images), 2), "offsets")
    extents, original = np.array(images.shape[1:3], np.float32), op_name == "ExtractGlimpse"
    corners = offsets * extents if normalized else offsets
    if centered:
        corners = (corners / 2 if original or normalized else corners) + extents / 2
    if original or (normalized and centered):
        corners = corners - size.astype(np.float32) / 2
    limits.check_shape([len(images), *size, images.shape[3]], 4)
    glimpses = np.zeros((len(images), *size, images.shape[3]), np.float32)
    for image, glimpse, corner in zip(images, glimpses, corners.astype(np.int64)):
        start, stop = corner.clip(0, image.shape[:2]), (corner + size).clip(0, image.shape[:2])
        if noise != "zero" and image.size and (stop - start < size).any():
            glimpse[...] = _noise(noise, image, glimpse.shape)
        if (stop > start).all():
            glimpse[tuple(map(slice, start - corner, stop - corner))] = image[tuple(map(slice, start, stop))]
    return glimpses


not_differentiable("ExtractGlimpse")
