"""The geometry of images, which are `[height, width, channels]` or a batch of those."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.ragged import is_ragged, ragged_or_dense
from tensorlet.objects.tracing.mapping import map_fn
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.nn import convolutions
from tensorlet.tf_functions.operands import TensorLike, extent, extents, known
from tensorlet.tf_functions.random import sampling


class ResizeMethod:
    """The values of `resize`'s `method`."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = "bilinear", "nearest", "bicubic", "area"
    LANCZOS3, LANCZOS5, GAUSSIAN, MITCHELLCUBIC = "lanczos3", "lanczos5", "gaussian", "mitchellcubic"


def _images(value: TensorLike) -> tuple[Tensor, Any, Any]:
    """The tensor, its height and its width. One of unknown rank is taken for a single image."""
    x = as_tensor(value)
    if x.shape.rank is None:
        x = ops.EnsureShape(x, shape=[None] * 3)
    if x.shape.rank not in (3, 4):
        raise ValueError(f"An image must have 3 axes, or a batch 4, but the shape is {x.shape}.")
    return x, extent(x, -3), extent(x, -2)


def _require(condition: TensorLike, message: str) -> None:
    """One that a graph computes is checked when it runs, as it may be in a branch that never does."""
    if not isinstance(condition, SymbolicTensor) and known(condition) is False:
        raise ValueError(message)
    if isinstance(condition, Tensor):
        ops.Assert(condition, [message])


def resizing(images: TensorLike, size: TensorLike, preserve_aspect_ratio: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The images, the size that they are to get, and their present size as floats."""
    x, height, width = _images(images)
    size = as_indices(size.astype(np.int32) if isinstance(size, np.ndarray) else size)
    old = cast([height, width], dtypes.float32)
    if size.dtype is not dtypes.int32 or not size.shape.is_compatible_with([2]):
        raise ValueError("`size` must be two int32 values: the height and the width.")
    if preserve_aspect_ratio:
        size = cast(ops.Maximum(ops.Round(ops.Min(cast(size, dtypes.float32) / old, 0) * old), 1), dtypes.int32)
    return x, size, old


def each_resized(images: Any, size: TensorLike, scale: Callable[[Tensor], Tensor], keeps_dtype: bool) -> Tensor:
    """Resizes a ragged batch image by image."""
    images = ragged_or_dense(images)
    images.shape.assert_has_rank(4)
    dtype = images.dtype if keeps_dtype else dtypes.float32
    sizes = known(size) if isinstance(known(size), list) else [None, None]
    return map_fn(
        lambda image: cast(scale(image.to_tensor() if is_ragged(image) else image), dtype),
        images,
        fn_output_signature=TensorSpec([*sizes, images.shape[-1]], dtype),
    )


def resize(
    images: TensorLike,
    size: TensorLike,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resizes to `[height, width]`. The result is float32, except with the method "nearest"."""
    if is_ragged(images):
        return each_resized(
            images, size, lambda x: resize(x, size, method, preserve_aspect_ratio, antialias), method == "nearest"
        )
    x, size, old = resizing(images, size, preserve_aspect_ratio)
    if x.shape.rank == 3:
        return ops.Squeeze(resize(x[None], size, method, antialias=antialias), squeeze_dims=[0], name=name)
    if method == "area":
        return ops.ResizeArea(x, size, name=name)
    if method == "nearest":
        return ops.ResizeNearestNeighbor(x, size, half_pixel_centers=True, name=name)
    if method in ("bilinear", "bicubic") and not antialias:
        return getattr(ops, f"Resize{method.title()}")(x, size, half_pixel_centers=True, name=name)
    kernel = {"bilinear": "triangle", "bicubic": "keyscubic"}.get(method, method)
    if method not in ("bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"):
        raise ValueError(f"There is no resize method {method!r}.")
    return ops.ScaleAndTranslate(
        x, size, cast(size, dtypes.float32) / old, [0.0, 0.0], kernel_type=kernel, antialias=antialias, name=name
    )


def crop_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """Cuts out a box."""
    x, height, width = _images(image)
    for offset, target, size in (offset_height, target_height, height), (offset_width, target_width, width):
        _require((offset >= 0) & (target > 0) & (offset + target <= size), "The box must lie inside the image.")
    batch = len(x.shape) - 3
    size = [*(extent(x, 0) for _ in range(batch)), target_height, target_width, extent(x, -1)]
    return ops.Slice(x, [0] * batch + [offset_height, offset_width, 0], size)


def pad_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """Puts the image at an offset in a larger one of zeros."""
    x, height, width = _images(image)
    margins = [
        [offset_height, target_height - offset_height - height],
        [offset_width, target_width - offset_width - width],
    ]
    _require(ops.Min(margins, [0, 1]) >= 0, "The image must lie inside the target.")
    padded = ops.Pad(x, [[0, 0]] * (len(x.shape) - 3) + margins + [[0, 0]])
    sizes = [size if isinstance(size, int) else None for size in map(known, (target_height, target_width))]
    padded.set_shape(x.shape[:-3] + sizes + x.shape[-1:])
    return padded


def resize_with_crop_or_pad(image: TensorLike, target_height: TensorLike, target_width: TensorLike) -> Tensor:
    """Crops or pads evenly on both sides."""
    x, *sizes = _images(image)
    targets = target_height, target_width
    cut, margin = (
        [known(ops.Maximum(sign * (size - target) // 2, 0)) for size, target in zip(sizes, targets)] for sign in (1, -1)
    )
    x = crop_to_bounding_box(x, *cut, *(known(ops.Minimum(*pair)) for pair in zip(sizes, targets)))
    return pad_to_bounding_box(x, margin[0], margin[1], *targets)


def resize_with_pad(
    image: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
    method: str = "bilinear",
    antialias: bool = False,
) -> Tensor:
    """Resizes without distortion, and pads evenly with zeros."""
    return fitted(image, target_height, target_width, lambda x, size: resize(x, size, method, antialias=antialias))


def fitted(
    image: TensorLike, target_height: TensorLike, target_width: TensorLike, scale: Callable[..., Tensor]
) -> Tensor:
    x, *sizes = _images(image)
    _require(ops.Minimum(target_height, target_width) > 0, "The target's height and width must be positive.")
    old, target = cast(sizes, dtypes.float32), cast([target_height, target_width], dtypes.float32)
    new = old / ops.Max(old / target, 0)
    margin = cast(ops.Maximum(ops.Floor((target - new) / 2), 0), dtypes.int32)
    x = scale(x, cast(ops.Floor(new), dtypes.int32))
    return pad_to_bounding_box(x, margin[0], margin[1], target_height, target_width)


def central_crop(image: TensorLike, central_fraction: TensorLike) -> Tensor:
    """The middle of the image."""
    _require((central_fraction > 0) & (central_fraction <= 1), "`central_fraction` must be above 0 and at most 1.")
    x, *sizes = _images(image)
    fraction = cast(central_fraction, dtypes.float64) if isinstance(central_fraction, AnyTensor) else central_fraction
    top, left = (
        known(cast((size - size * fraction) / 2, dtypes.int32))
        for size in (cast(size, dtypes.float64) for size in sizes)
    )
    return crop_to_bounding_box(x, top, left, sizes[0] - 2 * top, sizes[1] - 2 * left)


def flip_left_right(image: TensorLike) -> Tensor:
    """Mirrors the columns."""
    return ops.ReverseV2(_images(image)[0], [-2])


def flip_up_down(image: TensorLike) -> Tensor:
    """Mirrors the rows."""
    return ops.ReverseV2(_images(image)[0], [-3])


def transpose(image: TensorLike, name: str | None = None) -> Tensor:
    """Swaps the rows and the columns."""
    x = _images(image)[0]
    return ops.Transpose(x, [1, 0, 2] if x.shape.rank == 3 else [0, 2, 1, 3], name=name)


def rot90(image: TensorLike, k: TensorLike = 1, name: str | None = None) -> Tensor:
    """Turns anticlockwise `k` times."""
    x, turns = _images(image)[0], known(k) % 4
    mirrored = np.array([[0, 0], [0, 1], [1, 1], [1, 0]], bool)
    if isinstance(turns, Tensor):
        for axis, wanted in zip((-3, -2), ops.Unpack(ops.GatherV2(mirrored, turns, 0), num=2)):
            x = ops.SelectV2(wanted, ops.ReverseV2(x, [axis]), x)
        order = np.arange(len(x.shape), dtype=np.int32)
        turned = ops.Transpose(x, ops.SelectV2(turns % 2 > 0, order[[*order[:-3], -2, -3, -1]], order), name=name)
        turned.set_shape([*x.shape[:-3], None, None, x.shape[-1]])
        return turned
    x = ops.ReverseV2(x, np.array([-3, -2])[mirrored[turns]])
    return transpose(x, name) if turns % 2 else ops.Identity(x, name=name)


def _flip_some(image: TensorLike, axis: int, uniform: Callable[..., Tensor], seed: TensorLike) -> Tensor:
    x = _images(image)[0]
    chosen = (
        uniform([extent(x, 0)], seed=seed)[:, None, None, None] > 0.5
        if x.shape.rank == 4
        else uniform([], seed=seed) < 0.5
    )
    return ops.SelectV2(chosen, ops.ReverseV2(x, [axis]), x)


def random_flip_left_right(image: TensorLike, seed: int | None = None) -> Tensor:
    """Mirrors the columns of about half of the images."""
    return _flip_some(image, -2, sampling.uniform, seed)


def random_flip_up_down(image: TensorLike, seed: int | None = None) -> Tensor:
    """Mirrors the rows of about half of the images."""
    return _flip_some(image, -3, sampling.uniform, seed)


def stateless_random_flip_left_right(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_left_right`, decided by a seed of two integers."""
    return _flip_some(image, -2, sampling.stateless_uniform, seed)


def stateless_random_flip_up_down(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_up_down`, decided by a seed of two integers."""
    return _flip_some(image, -3, sampling.stateless_uniform, seed)


def _crop_somewhere(
    value: TensorLike, size: TensorLike, uniform: Callable[..., Tensor], seed: TensorLike, name: str | None
) -> Tensor:
    size = as_indices(size)
    room = ops.Shape(value) - size
    ops.Assert(ops.All(room >= 0, 0), ["`size` must fit in the value's shape, but is", size])
    return ops.Slice(
        value,
        uniform(ops.Shape(room), maxval=dtypes.int32.max, dtype=dtypes.int32, seed=seed) % (room + 1),
        size,
        name=name,
    )


def random_crop(value: TensorLike, size: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """A block of `size` from a random place."""
    return _crop_somewhere(value, size, sampling.uniform, seed, name)


def stateless_random_crop(value: TensorLike, size: TensorLike, seed: TensorLike, name: str | None = None) -> Tensor:
    """`random_crop`, decided by a seed of two integers."""
    return _crop_somewhere(value, size, sampling.stateless_uniform, seed, name)


def extract_patches(
    images: TensorLike, sizes: TensorLike, strides: TensorLike, rates: TensorLike, padding: Any, name: str | None = None
) -> Tensor:
    """Moves each window into the channels."""
    return ops.ExtractImagePatches(images, ksizes=sizes, strides=strides, rates=rates, padding=padding, name=name)


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: TensorLike,
    method: str = "bilinear",
    extrapolation_value: TensorLike = 0.0,
    name: str | None = None,
) -> Tensor:
    """Samples boxes, given in fractions of the images, at one size."""
    return ops.CropAndResize(
        image, boxes, box_indices, crop_size, method=method, extrapolation_value=extrapolation_value, name=name
    )


def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """A window from each image. What lies outside it is "uniform" or "gaussian" noise, or "zero"."""
    attrs = {"centered": centered, "normalized": normalized, "uniform_noise": False}
    return ops.ExtractGlimpseV2(input, size, offsets, noise=noise, name=name, **attrs)


def image_gradients(image: TensorLike) -> tuple[Tensor, Tensor]:
    """The differences to the next row and to the next column, of a batch."""
    x = as_tensor(image)
    x.shape.assert_has_rank(4)
    return ops.Pad(x[:, 1:] - x[:, :-1], [[0, 0], [0, 1], [0, 0], [0, 0]]), ops.Pad(
        x[:, :, 1:] - x[:, :, :-1], [[0, 0], [0, 0], [0, 1], [0, 0]]
    )


def total_variation(images: TensorLike, name: str | None = None) -> Tensor:
    """The sum of the differences between neighbouring pixels, for each image."""
    x = _images(images)[0]
    steps = x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]
    return ops.AddV2(*(ops.Sum(abs(step), [-3, -2, -1]) for step in steps), name=name)


def sobel_edges(image: TensorLike) -> Tensor:
    """Adds an axis with the vertical and the horizontal Sobel filter's response, for a batch."""
    x, vertical = as_tensor(image), np.outer([-1, 0, 1], [1, 2, 1])
    filters = ops.Tile(as_tensor(np.stack([vertical, vertical.T], -1)[:, :, None], x.dtype), [1, 1, extent(x, -1), 1])
    edges = convolutions.depthwise_conv2d(
        ops.MirrorPad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], mode="REFLECT"), filters, 1, "VALID"
    )
    return ops.Reshape(edges, [*extents(x, "image.sobel_edges"), 2])
