"""Image resizing. Coordinates are computed in float32 in TensorFlow's order, as rounding decides which pixel is read.

Every method is separable: along one axis it is a set of taps, [outputs, taps] indices with their weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.ir.extents import is_static, quotient
from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.sizes import is_measured, larger, may_exceed
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import converted, relay, shape_vector
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.math.elementwise import round_half_away
from tensorlet.ops.nn.windows import along
from tensorlet.ops.rules import dims

Taps = tuple[Array, Array]
_UNROLLED_TAPS = 8
_CUBIC_STEPS = 1024
"""TensorFlow reads bicubic weights from a table with this many entries per pixel."""


def index_within(xp: Arrays, position: Array, extent: Any) -> Array:
    return xp.clip(xp.cast(position, INT64), 0, xp.scalar(extent - 1, INT64))


@dataclass(frozen=True)
class Grid:
    """Where the pixels of a resized axis lie in the original one."""

    align_corners: bool
    half_pixel_centers: bool = False

    def __post_init__(self) -> None:
        if self.align_corners and self.half_pixel_centers:
            raise invalid("If half_pixel_centers is True, align_corners must be False")

    def scale(self, xp: Arrays, old: Any, new: Any) -> Array:
        if self.align_corners and is_measured(old, new):
            old, new = (xp.scalar(n, FLOAT32) for n in (old, new))
            return xp.where(xp.minimum(old, new) > 1, (old - 1) / (new - 1), old / new)
        shrink = 1 if self.align_corners and old > 1 and new > 1 else 0
        return xp.scalar(old - shrink, FLOAT32) / xp.scalar(new - shrink, FLOAT32)

    def _scaled(self, xp: Arrays, old: Any, new: Any) -> Array:
        places = xp.iota(new, FLOAT32)
        return (places + 0.5 if self.half_pixel_centers else places) * self.scale(xp, old, new)

    def positions(self, xp: Arrays, old: Any, new: Any) -> Array:
        return self._scaled(xp, old, new) - 0.5 if self.half_pixel_centers else self._scaled(xp, old, new)

    def nearest(self, xp: Arrays, old: Any, new: Any) -> Array:
        scaled = self._scaled(xp, old, new)
        return index_within(xp, round_half_away(xp, scaled) if self.align_corners else scaled, old)

    def repeats(self, old: Any, new: Any) -> int:
        """How often `nearest` repeats each pixel, or 0 if it does anything else for some values of the symbols."""
        if self.align_corners or type(factor := quotient(new, old)) is not int:
            return 0
        if self.half_pixel_centers or factor & (factor - 1) == 0:
            return factor
        if not is_static(old):
            return 0
        indices = self.nearest(NUMPY, int(old), int(new))  # 41 * (1 / 41) is less than 1
        return factor if np.array_equal(indices, np.arange(indices.size) // factor) else 0

    def neighbours(self, xp: Arrays, old: Any, new: Any) -> tuple[Array, Array, Array]:
        """The pixels on either side of each position, and how far it is from the first."""
        positions = self.positions(xp, old, new)
        below = xp.floor(positions)
        return index_within(xp, below, old), index_within(xp, xp.ceil(positions), old), positions - below

    def linear(self, xp: Arrays, old: Any, new: Any) -> Taps:
        below, above, fraction = self.neighbours(xp, old, new)
        return xp.stack([below, above], 1), xp.stack([1 - fraction, fraction], 1)

    def cubic(self, xp: Arrays, old: Any, new: Any) -> Taps:
        positions, offsets = self.positions(xp, old, new)[:, None], np.arange(-1, 3, dtype=np.float32)
        below = xp.floor(positions)
        distance = xp.cast(abs(xp.rint((positions - below) * _CUBIC_STEPS) / _CUBIC_STEPS - offsets), np.float64)
        weights = xp.cast(_keys(xp, distance, -0.5 if self.half_pixel_centers else -0.75), FLOAT32)
        indices = index_within(xp, below + offsets, old)
        if self.half_pixel_centers:
            weights = xp.where(xp.cast(indices, FLOAT32) == below + offsets, weights, 0)
            weights = weights / xp.reduce("sum", weights, [1], keepdims=True)
        return indices, weights

    def area(self, xp: Arrays, old: Any, new: Any) -> Taps:
        scale, places = self.scale(xp, old, new), xp.iota(new, FLOAT32)[:, None]
        start, end = places * scale, (places + 1) * scale
        most = old // larger(new - self.align_corners, 1) + 2
        pixels = xp.floor(start) + xp.iota(most, FLOAT32)
        covered = xp.maximum(xp.minimum(pixels + 1, end) - xp.maximum(pixels, start), 0)
        return index_within(xp, xp.minimum(pixels, xp.ceil(end) - 1), old), covered / scale


def _keys(xp: Arrays, x: Array, a: float) -> Array:
    """Keys's cubic, for distances up to 2."""
    return xp.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a)


def _resample(xp: Arrays, x: Array, rows: Taps, columns: Taps) -> Array:
    x = xp.cast(x, FLOAT32)
    for axis, (indices, weights) in (1, rows), (2, columns):
        if may_exceed(indices.shape[1], _UNROLLED_TAPS):
            weights = weights[:, :, None] if axis == 2 else weights[:, :, None, None]
            x = xp.reduce("sum", xp.gather(x, indices, axis) * weights, [axis + 1])
        else:
            taps = range(indices.shape[1])
            first, *rest = (xp.gather(x, indices[:, tap], axis) * along(weights[:, tap], axis, 4) for tap in taps)
            x = sum(rest, first)
    return x


def _resample_backwards(xp: Arrays, grad: Array, size: Sequence[Any], rows: Taps, columns: Taps) -> Array:
    for axis, (indices, weights) in (1, rows), (2, columns):
        grad = xp.moveaxis(grad, axis, 0)
        zeros = xp.zeros((size[axis - 1], *grad.shape[1:]), grad.dtype)
        grad = xp.moveaxis(xp.scatter("sum", zeros, indices, grad[:, None] * weights[:, :, None, None, None]), 0, axis)
    return grad


def target_size(xp: Arrays, images: Array, size: Array) -> list[Any]:
    require_rank(images, 4)
    require_shape(size, (2,), "size")
    extents = xp.ints(size)
    if any(extent < 1 for extent in (*extents, *images.shape[1:])):
        raise invalid(f"sizes and channels must be positive: cannot resize shape {list(images.shape)} to {extents}")
    return extents


def resized_shape(c: ShapeContext, size: int = 1) -> TensorShape:
    """`size` is the input that holds the new height and width."""
    batch, _, _, channels = dims(c.shapes[0], 4)
    return TensorShape([batch, *dims(c.as_shape(size), 2), channels])


def _original_shape(c: ShapeContext) -> TensorShape:
    return TensorShape(dims(c.shapes[1], 4))


def _original_size(grad: Array, original: Array) -> Sequence[Any]:
    require_rank(grad, 4, "grads")
    require_rank(original, 4, "original_image")
    require_shape(grad, (original.shape[0], *grad.shape[1:3], original.shape[3]), "grads")
    return original.shape[1:3]


def interpolate(xp: Arrays, x: Array, size: Sequence[Any], grid: Grid) -> Array:
    """Bilinear resizing, in float32 unless `x` is float64."""
    top, bottom, down = grid.neighbours(xp, x.shape[1], size[0])
    left, right, across = grid.neighbours(xp, x.shape[2], size[1])
    dtype = x.dtype if x.dtype == np.float64 else FLOAT32

    sides = (*size, *x.shape[1:3])

    def blend(first: Array, second: Array, share: Array) -> Array:
        """An image that turns out to keep its size stays as it is, even where it is infinite."""
        blended = first + (second - first) * share
        if not is_measured(*sides):
            return blended
        height, width, old_height, old_width = (xp.scalar(n, INT64) for n in sides)
        return xp.where((height == old_height) & (width == old_width), first, blended)

    def stretch(rows: Array) -> Array:
        first, second = (xp.cast(xp.gather(rows, columns, 2), dtype) for columns in (left, right))
        return blend(first, second, along(across, 2, 4))

    if not is_measured(*sides) and 2 * size[0] < x.shape[1]:
        upper, lower = stretch(xp.gather(x, top, 1)), stretch(xp.gather(x, bottom, 1))
    else:
        stretched = stretch(x)
        upper, lower = xp.gather(stretched, top, 1), xp.gather(stretched, bottom, 1)
    return blend(upper, lower, along(down, 1, 4))


@op("ResizeBilinear", shape=resized_shape)
def resize_bilinear(xp: Arrays, x: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    grid, extents = Grid(align_corners, half_pixel_centers), target_size(xp, x, size)
    if not is_measured(*extents, *x.shape[1:3]) and tuple(extents) == x.shape[1:3]:
        return x
    return interpolate(xp, xp.cast(x, FLOAT32) if x.dtype == np.float64 else x, extents, grid)


@op("ResizeNearestNeighbor", shape=resized_shape)
def resize_nearest(xp: Arrays, x: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    grid, (new_height, new_width) = Grid(align_corners, half_pixel_centers), target_size(xp, x, size)
    batch, height, width, channels = x.shape
    if (down := grid.repeats(height, new_height)) and (across := grid.repeats(width, new_width)):
        repeated = xp.broadcast(x[:, :, None, :, None], (batch, height, down, width, across, channels))
        return xp.reshape(repeated, (batch, new_height, new_width, channels))
    return xp.gather(xp.gather(x, grid.nearest(xp, height, new_height), 1), grid.nearest(xp, width, new_width), 2)


@op("ResizeBicubic", "ResizeArea", shape=resized_shape)
def resize_by_taps(
    xp: Arrays, x: Array, size: Array, *, op_name: str, align_corners: bool, half_pixel_centers: bool = False
) -> Array:
    grid, (height, width) = Grid(align_corners, half_pixel_centers), target_size(xp, x, size)
    taps = grid.area if op_name == "ResizeArea" else grid.cubic
    return _resample(xp, x, taps(xp, x.shape[1], height), taps(xp, x.shape[2], width))


@op("ResizeBilinearGrad", "ResizeBicubicGrad", shape=_original_shape)
def resize_gradient(
    xp: Arrays, grad: Array, original: Array, *, op_name: str, align_corners: bool, half_pixel_centers: bool
) -> Array:
    grid, size = Grid(align_corners, half_pixel_centers), _original_size(grad, original)
    taps = grid.linear if op_name == "ResizeBilinearGrad" else grid.cubic
    return _resample_backwards(xp, grad, size, taps(xp, size[0], grad.shape[1]), taps(xp, size[1], grad.shape[2]))


@op("ResizeNearestNeighborGrad", shape=resized_shape)
def resize_nearest_gradient(
    xp: Arrays, grad: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    grid, extents, grad = Grid(align_corners, half_pixel_centers), target_size(xp, grad, size), xp.widen(grad)
    rows, columns = (
        (grid.nearest(xp, old, new)[:, None], xp.full((new, 1), 1, grad.dtype))
        for old, new in zip(extents, grad.shape[1:3])
    )
    return _resample_backwards(xp, grad, extents, rows, columns)


@gradient("ResizeBilinear", "ResizeBicubic")
def _resize_backward(op: Applied, g: Tensor) -> Gradients:
    x = op.inputs[0]
    wide = x if x.dtype.size > 2 else converted(x, dtypes.float32)
    return converted(relay(op, op.type + "Grad", g, wide), x.dtype)


gradient("ResizeNearestNeighbor")(lambda op, g: relay(op, op.type + "Grad", g, shape_vector(op.inputs[0])[1:3]))


def _lanczos(radius: int) -> tuple[float, Callable[[np.ndarray], np.ndarray]]:
    return radius, lambda x: np.where(x > radius, 0, np.where(x <= 1e-3, 1, np.sinc(x) * np.sinc(x / radius)))


def _mitchell(x: np.ndarray) -> np.ndarray:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((2 - 7 / 18 * x) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, np.where(x < 2, far, 0))


_FILTERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "lanczos1": _lanczos(1),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
    "gaussian": (1.5, lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0)),
    "box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, lambda x: np.where(x < 2, _keys(NUMPY, x, -0.5), 0)),
    "mitchellcubic": (2, _mitchell),
}
"""Each filter's radius, and its weight at a distance."""


def _filter_taps(old: int, new: int, scale: np.float32, shift: np.float32, name: str, antialias: bool) -> Taps:
    radius, weight_at = _FILTERS[name]
    step = 1 / scale
    stretch = max(step, np.float32(1)) if antialias else np.float32(1)
    limits.check_shape([new])
    centres = (np.arange(new, dtype=np.float32)[:, None] + 0.5) * step - step * shift
    first, last = np.ceil(centres - radius * stretch - 0.5), np.floor(centres + radius * stretch - 0.5)
    pixels = np.clip(first, 0, old - 1) + np.arange(min(2 * math.ceil(radius * stretch) + 1, old), dtype=np.float32)
    used = (pixels <= np.clip(last, 0, old - 1)) & (centres >= 0) & (centres <= old)
    weights = np.where(used, weight_at(abs((pixels + 0.5 - centres) * (1 / stretch))), 0).astype(np.float32)
    total = weights.sum(1, keepdims=True)
    total[abs(total) < 1000 * np.finfo(np.float32).tiny] = np.inf
    return np.minimum(pixels, old - 1).astype(np.int64), weights / total


def _scaled_taps(
    xp: Arrays, old: Sequence[Any], new: Sequence[Any], scale: Array, translation: Array, name: str, antialias: bool
) -> list[Taps]:
    if name.lower() not in _FILTERS:
        raise invalid(f"Unrecognized kernel type {name!r}; the types are {', '.join(_FILTERS)}")
    require_shape(scale, (2,), "scale")
    require_shape(translation, (2,), "translation")
    scales, shifts = xp.known(scale), xp.known(translation)
    if not (scales > 0).all():
        raise invalid(f"scale must be greater than zero, got {scales.tolist()}")
    return [_filter_taps(int(old[i]), int(new[i]), scales[i], shifts[i], name.lower(), antialias) for i in (0, 1)]


@op("ScaleAndTranslate", shape=resized_shape)
def scale_and_translate(
    xp: Arrays, x: Array, size: Array, scale: Array, translation: Array, *, kernel_type: str, antialias: bool
) -> Array:
    extents = target_size(xp, x, size)
    return _resample(xp, x, *_scaled_taps(xp, x.shape[1:3], extents, scale, translation, kernel_type, antialias))


@op("ScaleAndTranslateGrad", shape=_original_shape)
def scale_and_translate_gradient(
    xp: Arrays, grad: Array, original: Array, scale: Array, translation: Array, *, kernel_type: str, antialias: bool
) -> Array:
    size = _original_size(grad, original)
    taps = _scaled_taps(xp, size, grad.shape[1:3], scale, translation, kernel_type, antialias)
    return _resample_backwards(xp, grad, size, *taps)


@gradient("ScaleAndTranslate")
def _scale_and_translate_backward(op: Applied, g: Tensor) -> Gradients:
    x = op.inputs[0]
    return converted(relay(op, op.type + "Grad", g, converted(x, g.dtype), *op.inputs[2:]), x.dtype)


not_differentiable("ResizeBilinearGrad")
