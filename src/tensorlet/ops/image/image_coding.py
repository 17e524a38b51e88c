"""Ops that decode and encode image files. As in TensorFlow, most decoders take other formats than their own."""

from __future__ import annotations

from itertools import count

import numpy as np

from tensorlet.compiler.routines.pixels import unfilter
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.formats import images
from tensorlet.ops.checks import require_rank, require_shape, scalar_item
from tensorlet.ops.rules import UNKNOWN, fixed, scalar

_pngs_read = count(0, 8)
"""The routine is loaded once a process has read a few files."""
_ANIMATED = ("DecodeGif", "DecodeWebP")
_JPEG_LACKS = (
    "Only the usual chroma subsamplings. A truncated file needs try_recover_truncated, whatever acceptable_fraction is,"
    " and its missing part is grey."
)
_CROP_LACKS = (
    "It gives exactly that part of the whole image. With subsampled chroma, TensorFlow's edge columns differ a little."
)


def _decoded_shape(c: ShapeContext) -> TensorShape:
    channels = c.attrs.get("channels", 3) or None
    if c.op == "DecodeImage" and c.attrs["expand_animations"]:
        return UNKNOWN
    if c.op == "DecodeAndCropJpeg" and (window := c.value(1)) is not None and window.shape == (4,):
        return TensorShape([*window[2:].tolist(), channels])
    return TensorShape([None] * (3 if c.op in _ANIMATED else 2) + [channels])


def _converted(pixels: np.ndarray, dtype: dtypes.DType, kind: str) -> np.ndarray:
    if pixels.dtype == dtype.storage:
        return pixels
    if dtype is dtypes.uint8:
        return pixels >> 8
    if kind == "PNG" and pixels.dtype == np.uint8:
        return _converted(pixels * np.uint16(257), dtype, kind)
    return pixels * (np.uint16(256) if dtype is dtypes.uint16 else np.float32(1 / np.iinfo(pixels.dtype).max))


def _cropped(pixels: np.ndarray, window: np.ndarray) -> np.ndarray:
    require_shape(window, (4,), "crop_window")
    top, left, height, width = window.tolist()
    if not (0 <= top < top + height <= pixels.shape[0] and 0 <= left < left + width <= pixels.shape[1]):
        raise invalid(f"crop_window {window.tolist()} does not lie in an image of size {list(pixels.shape[:2])}")
    return pixels[top : top + height, left : left + width]


@host_op("DecodeJpeg", shape=_decoded_shape, ignores=["acceptable_fraction"], lacks=_JPEG_LACKS)
@host_op(
    "DecodeAndCropJpeg", shape=_decoded_shape, ignores=["acceptable_fraction"], lacks=f"{_JPEG_LACKS} {_CROP_LACKS}"
)
@host_op("DecodeImage", shape=_decoded_shape, lacks="JPEG XL is not read.")
@host_op("DecodePng", "DecodeBmp", *_ANIMATED, shape=_decoded_shape)
def decode_image(
    context: Context,
    contents: np.ndarray,
    crop_window: np.ndarray | None = None,
    *,
    op_name: str,
    channels: int = 3,
    dtype: dtypes.DType = dtypes.uint8,
    expand_animations: bool = True,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    dct_method: str = "",
) -> np.ndarray:
    if channels not in (0, 1, 3, 4):
        raise invalid(f"channels must be 0, 1, 3 or 4, got {channels}")
    if ratio not in (1, 2, 4, 8):
        raise invalid(f"ratio must be 1, 2, 4 or 8, got {ratio}")
    if dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise invalid(f"dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE, got {dct_method!r}")
    data, kind = scalar_item(contents, "contents"), "image"
    try:
        kind = images.kind_of(data)
        own = {"BMP": "DecodeBmp", "WebP": "DecodeWebP"}
        exclusive = kind in own or op_name in own.values()
        if (exclusive and op_name not in (own.get(kind), "DecodeImage")) or (
            crop_window is not None and kind != "JPEG"
        ):
            raise ValueError(f"{op_name} does not read this format; DecodeImage does")
        if channels not in {"JPEG": (0, 1, 3), "GIF": (0, 3), "BMP": (0, 3, 4)}.get(kind, (channels,)):
            raise ValueError(f"it cannot be read as {channels} channels")
        if kind == "JPEG":
            accurate = dct_method == "INTEGER_ACCURATE"
            pixels = images.decode_jpeg(data, channels, ratio, fancy_upscaling, accurate, try_recover_truncated)
            frames = (pixels if crop_window is None else _cropped(pixels, crop_window))[None]
        elif kind == "GIF":
            frames = images.decode_gif(data, expand_animations)
        elif kind == "WebP":
            frames = images.decode_webp(data, channels, expand_animations)
        elif kind == "PNG":
            frames = images.decode_png(data, channels, unfilter.ready(next(_pngs_read)))[None]
        else:
            frames = images.decode_bmp(data, channels)[None]
    except (ValueError, OSError) as error:
        raise invalid(f"cannot decode the {kind}: {error}") from None
    if op_name in _ANIMATED or (op_name == "DecodeImage" and kind in ("GIF", "WebP") and expand_animations):
        return _converted(frames, dtype, kind)
    if len(frames) > 1:
        raise invalid(f"the file has {len(frames)} frames; animations need DecodeGif or DecodeImage")
    return _converted(frames[0], dtype, kind)


@host_op("ExtractJpegShape", shape=fixed([3]))
def extract_jpeg_shape(context: Context, contents: np.ndarray) -> tuple[int, ...]:
    require_shape(contents, (), "contents")
    try:
        if (kind := images.kind_of(contents.item())) != "JPEG":
            raise ValueError(f"it is a {kind} file")
        return images.jpeg_shape(contents.item())
    except ValueError as error:
        raise invalid(f"Invalid JPEG data: {error}") from None


@host_op("EncodeJpeg", "EncodeJpegVariableQuality", shape=scalar)
def encode_jpeg(
    context: Context,
    image: np.ndarray,
    given_quality: np.ndarray | None = None,
    *,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> bytes:
    require_rank(image, 3, "image")
    if given_quality is not None:
        quality = scalar_item(given_quality, "quality")
    if not 0 <= quality <= 100:
        raise invalid(f"quality must be from 0 to 100, got {quality}")
    allowed = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}[format]
    if image.shape[2] not in allowed or not image.size:
        raise invalid(f"the image must have pixels, and channels in {list(allowed)}, got shape {list(image.shape)}")
    return images.encode_jpeg(
        image,
        (1 if density_unit == "in" else 2, x_density & 0xFFFF, y_density & 0xFFFF),
        as_bytes(xmp_metadata),
        quality=quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling=2 if chroma_downsampling and image.shape[2] == 3 else 0,
    )


@host_op(
    "EncodePng", shape=lambda c: c.shapes[0][:-3] if c.shapes[0].rank else UNKNOWN, lacks="Same pixels, other bytes."
)
def encode_png(context: Context, image: np.ndarray, *, compression: int) -> np.ndarray:
    if image.ndim < 3 or 0 in image.shape[-3:] or image.shape[-1] > 4:
        raise invalid(f"expected images with pixels and 1 to 4 channels, got shape {list(image.shape)}")
    if not -1 <= compression <= 9:
        raise invalid(f"compression must be from -1 to 9, got {compression}")
    files = [images.encode_png(pixels, compression) for pixels in image.reshape(-1, *image.shape[-3:])]
    return np.array(files, object).reshape(image.shape[:-3])
