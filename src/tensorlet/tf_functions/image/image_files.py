"""Reading and writing the bytes of image files."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.tf_functions.image.colors import convert_image_dtype
from tensorlet.tf_functions.operands import DTypeLike, TensorLike
from tensorlet.tf_functions.random import sampling


def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: int = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The pixels of a JPEG file."""
    return ops.DecodeJpeg(
        contents,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
        name=name,
    )


def decode_png(
    contents: TensorLike, channels: int = 0, dtype: DTypeLike = dtypes.uint8, name: str | None = None
) -> Tensor:
    """The pixels of a PNG file."""
    return ops.DecodePng(contents, channels=channels, dtype=dtype, name=name)


def decode_bmp(contents: TensorLike, channels: int = 0, name: str | None = None) -> Tensor:
    """The pixels of a BMP file."""
    return ops.DecodeBmp(contents, channels=channels, name=name)


def decode_gif(contents: TensorLike, name: str | None = None) -> Tensor:
    """The frames of a GIF file."""
    return ops.DecodeGif(contents, name=name)


def decode_image(
    contents: TensorLike,
    channels: Any = None,
    dtype: DTypeLike = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """The pixels of a JPEG, PNG, BMP, GIF or WebP file."""
    decoded = dtype if as_dtype(dtype) in (dtypes.uint8, dtypes.uint16, dtypes.float32) else dtypes.uint16
    image = ops.DecodeImage(contents, channels=channels, dtype=decoded, expand_animations=expand_animations, name=name)
    return image if image.dtype == dtype else convert_image_dtype(image, dtype)


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """The bytes of a JPEG file."""
    return ops.EncodeJpeg(
        image,
        format=format,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
        name=name,
    )


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Tensor:
    """The bytes of a PNG file."""
    return ops.EncodePng(image, compression=compression, name=name)


def extract_jpeg_shape(contents: TensorLike, output_type: DTypeLike = dtypes.int32, name: str | None = None) -> Tensor:
    """The shape of a JPEG file's image, from its header."""
    return ops.ExtractJpegShape(contents, output_type=output_type, name=name)


def is_jpeg(contents: TensorLike, name: str | None = None) -> Tensor:
    """Whether the bytes begin like a JPEG file."""
    return ops.Equal(ops.Substr(contents, 0, 3), b"\xff\xd8\xff", name=name)


def adjust_jpeg_quality(
    image: TensorLike, jpeg_quality: TensorLike, dct_method: str = "", name: str | None = None
) -> Tensor:
    """The image after it has been through a JPEG file of a quality from 0 to 100."""
    x = as_tensor(image)
    contents = ops.EncodeJpegVariableQuality(convert_image_dtype(x, dtypes.uint8, True), jpeg_quality)
    return convert_image_dtype(decode_jpeg(contents, x.shape[-1] or 0, dct_method=dct_method), x.dtype, True, name)


def _qualities(low: int, high: int) -> dict[str, Any]:
    if not 0 <= low < high <= 100:
        raise ValueError(f"The qualities from {low} to {high} must rise, and lie between 0 and 100.")
    return {"minval": low, "maxval": high, "dtype": dtypes.int32}


def random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """`adjust_jpeg_quality` with a random quality."""
    return adjust_jpeg_quality(image, sampling.uniform([], seed=seed, **_qualities(min_jpeg_quality, max_jpeg_quality)))


def stateless_random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: TensorLike
) -> Tensor:
    """`random_jpeg_quality`, decided by a seed of two integers."""
    quality = sampling.stateless_uniform([], seed, **_qualities(min_jpeg_quality, max_jpeg_quality))
    return adjust_jpeg_quality(image, quality)
