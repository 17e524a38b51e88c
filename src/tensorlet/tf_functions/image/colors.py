"""The values of images: dtypes, colour spaces, adjustments and measures of likeness."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import checked
from tensorlet.tf_functions.math.numbers import cast, saturate_cast
from tensorlet.tf_functions.math.products import tensordot
from tensorlet.tf_functions.math.reductions import reduce_std
from tensorlet.tf_functions.nn import convolutions
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, also_ragged, extent, joined, sizes_of
from tensorlet.tf_functions.random import sampling

_LUMA = [0.2989, 0.5870, 0.1140]
_YUV = [[0.299, -0.14714119, 0.61497538], [0.587, -0.28886916, -0.51496512], [0.114, 0.43601035, -0.10001026]]
_YIQ = [[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]]
_FROM_YIQ = [[1, 1, 1], [0.95598634, -0.27201283, -1.10674021], [0.6208248, -0.64720424, 1.70423049]]
_IMAGE_AXES = [-3, -2, -1]


@also_ragged
def convert_image_dtype(image: TensorLike, dtype: DTypeLike, saturate: bool = False, name: str | None = None) -> Tensor:
    """Casts and rescales: floats span 0 to 1, and integers 0 to their maximum."""
    x, dtype = as_tensor(image), as_dtype(dtype)
    narrow = saturate_cast if saturate else cast
    if not (dtype.is_floating or dtype.is_integer):
        raise AttributeError(f"`dtype` must be a float or integer type, not {dtype.name}.")
    if x.dtype is dtype:
        return ops.Identity(x, name=name) if name or state.graph else x
    if x.dtype.is_integer and dtype.is_integer:
        have, want = int(x.dtype.max) + 1, int(dtype.max) + 1
        return (
            narrow(x // (have // want), dtype, name)
            if have > want
            else ops.Mul(narrow(x, dtype), want // have, name=name)
        )
    if x.dtype.is_integer:
        return ops.Mul(cast(x, dtype), 1 / x.dtype.max, name=name)
    return narrow(x * (dtype.max + 0.5), dtype, name) if dtype.is_integer else cast(x, dtype, name)


def _in_floats(
    image: TensorLike, change: Callable[[Tensor], Tensor], saturate: bool = True, name: str | None = None
) -> Tensor:
    x = as_tensor(image)
    floats = x if x.dtype in (dtypes.float16, dtypes.float32) else convert_image_dtype(x, dtypes.float32)
    return convert_image_dtype(change(floats), x.dtype, saturate, name)


@also_ragged
def adjust_brightness(image: TensorLike, delta: TensorLike) -> Tensor:
    """Adds `delta`, on the scale from 0 to 1."""
    return _in_floats(image, lambda x: x + cast(delta, x.dtype))


def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> Tensor:
    """Scales each channel's distance from its mean."""
    return _in_floats(images, lambda x: ops.AdjustContrastv2(x, contrast_factor))


def adjust_hue(image: TensorLike, delta: TensorLike, name: str | None = None) -> Tensor:
    """Turns the hue by a fraction of the circle."""
    return _in_floats(image, lambda x: ops.AdjustHue(x, delta), False, name)


def adjust_saturation(image: TensorLike, saturation_factor: TensorLike, name: str | None = None) -> Tensor:
    """Scales the saturation."""
    return _in_floats(image, lambda x: ops.AdjustSaturation(x, saturation_factor), False, name)


@also_ragged
def adjust_gamma(image: TensorLike, gamma: TensorLike = 1, gain: TensorLike = 1) -> Tensor:
    """`gain * image ** gamma`, on the scale from 0 to 1."""
    if not isinstance(gamma, AnyTensor) and gamma < 0:
        raise ValueError(f"`gamma` must not be negative, but is {gamma}.")
    return _in_floats(image, lambda x: gain * x**gamma)


def _amount(low: float, high: float, least: float, seed: TensorLike, stateless: bool = False) -> Tensor:
    if not least <= low <= high:
        raise ValueError(f"The range from {low} to {high} must rise, and start at {least} or above.")
    return sampling.stateless_uniform([], seed, low, high) if stateless else sampling.uniform([], low, high, seed=seed)


def random_brightness(image: TensorLike, max_delta: TensorLike, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by a random amount."""
    return adjust_brightness(image, _amount(-max_delta, max_delta, -math.inf, seed))


def random_contrast(image: TensorLike, lower: TensorLike, upper: TensorLike, seed: int | None = None) -> Tensor:
    """`adjust_contrast` by a random factor."""
    return adjust_contrast(image, _amount(lower, upper, 0, seed))


def random_hue(image: TensorLike, max_delta: TensorLike, seed: int | None = None) -> Tensor:
    """`adjust_hue` by a random amount."""
    return adjust_hue(image, _amount(-max_delta, max_delta, -0.5, seed))


def random_saturation(image: TensorLike, lower: TensorLike, upper: TensorLike, seed: int | None = None) -> Tensor:
    """`adjust_saturation` by a random factor."""
    return adjust_saturation(image, _amount(lower, upper, 0, seed))


def stateless_random_brightness(image: TensorLike, max_delta: TensorLike, seed: TensorLike) -> Tensor:
    """`random_brightness`, decided by a seed of two integers."""
    return adjust_brightness(image, _amount(-max_delta, max_delta, -math.inf, seed, True))


def stateless_random_contrast(image: TensorLike, lower: TensorLike, upper: TensorLike, seed: TensorLike) -> Tensor:
    """`random_contrast`, decided by a seed of two integers."""
    return adjust_contrast(image, _amount(lower, upper, 0, seed, True))


def stateless_random_hue(image: TensorLike, max_delta: TensorLike, seed: TensorLike) -> Tensor:
    """`random_hue`, decided by a seed of two integers."""
    return adjust_hue(image, _amount(-max_delta, max_delta, -0.5, seed, True))


def stateless_random_saturation(image: TensorLike, lower: TensorLike, upper: TensorLike, seed: Any = None) -> Tensor:
    """`random_saturation`, decided by a seed of two integers."""
    return adjust_saturation(image, _amount(lower, upper, 0, seed, True))


def rgb_to_grayscale(images: TensorLike, name: str | None = None) -> Tensor:
    """The luminance, as one channel."""
    return _in_floats(images, lambda x: tensordot(x, _LUMA, 1)[..., None], False, name)


def grayscale_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """Repeats the one channel three times."""
    x = as_tensor(images)
    x.shape.with_rank_at_least(2)[-1:].assert_is_compatible_with([1])
    return ops.ConcatV2([x] * 3, -1, name=name)


def rgb_to_hsv(images: TensorLike, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1."""
    return ops.RGBToHSV(images, name=name)


def hsv_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""
    return ops.HSVToRGB(images, name=name)


def rgb_to_yuv(images: TensorLike) -> Tensor:
    """Luminance and the chrominances U and V."""
    return tensordot(as_tensor(images), _YUV, 1)


def yuv_to_rgb(images: TensorLike) -> Tensor:
    """The inverse of `rgb_to_yuv`."""
    return tensordot(as_tensor(images), np.linalg.inv(_YUV), 1)


def rgb_to_yiq(images: TensorLike) -> Tensor:
    """Luminance and the chrominances I and Q."""
    return tensordot(as_tensor(images), _YIQ, 1)


def yiq_to_rgb(images: TensorLike) -> Tensor:
    """The inverse of `rgb_to_yiq`."""
    return tensordot(as_tensor(images), _FROM_YIQ, 1)


def per_image_standardization(image: TensorLike) -> Tensor:
    """Scales each image to a mean of 0 and a variance of 1."""
    x = cast(image, dtypes.float32)
    x.shape.with_rank_at_least(3)
    least = ops.Rsqrt(cast(ops.Prod(ops.Shape(x)[-3:], 0), dtypes.float32))
    return (x - ops.Mean(x, _IMAGE_AXES, keep_dims=True)) / ops.Maximum(reduce_std(x, _IMAGE_AXES, True), least)


def _comparable(a: TensorLike, b: TensorLike, max_val: TensorLike) -> list[Tensor]:
    a, b = as_tensor(a), as_tensor(b)
    a.shape.with_rank_at_least(3)[-3:].assert_is_compatible_with(b.shape.with_rank_at_least(3)[-3:])
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a.dtype))]


def psnr(a: TensorLike, b: TensorLike, max_val: TensorLike, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio between images, in decibels."""
    a, b, peak = _comparable(a, b, max_val)
    return ops.Mul(
        ops.Log(peak * peak / ops.Mean(ops.SquaredDifference(a, b), _IMAGE_AXES)), 10 / math.log(10), name=name
    )


def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    filter_size: int = 11,
    filter_sigma: TensorLike = 1.5,
    k1: TensorLike = 0.01,
    k2: TensorLike = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity between images."""
    a, b, peak = _comparable(img1, img2, max_val)
    light, structure = _likenesses(a, b, peak, filter_size, filter_sigma, k1, k2)
    return ops.Mean(light * structure, -1 if return_index_map else _IMAGE_AXES)


def ssim_multiscale(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    power_factors: Any = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11,
    filter_sigma: TensorLike = 1.5,
    k1: TensorLike = 0.01,
    k2: TensorLike = 0.03,
) -> Tensor:
    """`ssim` over images that are halved again and again. Each scale counts with a power of its own."""
    (a, b, peak), scores = _comparable(img1, img2, max_val), []
    for scale in range(len(power_factors)):
        a, b = (_each_image(_halved, a), _each_image(_halved, b)) if scale else (a, b)
        light, structure = _likenesses(a, b, peak, filter_size, filter_sigma, k1, k2)
        scores.append(ops.Mean(light * structure if scale == len(power_factors) - 1 else structure, [-3, -2]))
    return ops.Mean(ops.Prod(ops.Relu(ops.Pack(scores, axis=-1)) ** power_factors, -1), -1)


def _each_image(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Applies a function of a batch to images with any number of batch axes."""
    sizes = sizes_of(x)
    y = function(ops.Reshape(x, [-1, sizes[-3], sizes[-2], sizes[-1]]))
    return ops.Reshape(y, joined(sizes[:-3], sizes_of(y)[1:]))


def _halved(x: Tensor) -> Tensor:
    return ops.AvgPool(x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


def _likenesses(
    a: Tensor, b: Tensor, peak: Tensor, size: int, sigma: float, k1: TensorLike, k2: TensorLike
) -> tuple[Tensor, Tensor]:
    """How alike the images are around each pixel: in brightness, and in contrast and structure."""
    room = ops.Shape(a)[-3:-1]
    a = checked(a, ops.All(room >= size, 0), "The images must be at least as large as the filter, but are", room)
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    filters = ops.Tile(
        as_tensor(np.outer(bell, bell)[..., None, None] / bell.sum() ** 2, dtypes.float32), [1, 1, extent(a, -1), 1]
    )
    blur = partial(_each_image, lambda x: convolutions.depthwise_conv2d(x, filters, 1, "VALID"))
    mean_a, mean_b, c1, c2 = blur(a), blur(b), (k1 * peak) ** 2, (k2 * peak) ** 2
    product, squares = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    return (product + c1) / (squares + c1), (2 * blur(a * b) - product + c2) / (blur(a * a + b * b) - squares + c2)
