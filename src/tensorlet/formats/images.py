"""Image files as TensorFlow reads them: pixels are [height, width, channels], with no rotation or colour management.

Libraries do the decompression. The containers of PNG, GIF and BMP are read here, because Pillow's own readers narrow
16-bit samples and compose frames by other rules. A damaged file is a `ValueError`.
"""

from __future__ import annotations

import io
import struct
import zlib
from typing import Any

import numpy as np

from tensorlet.base import errors, extras

MAX_VALUES = 1 << 29
"""TensorFlow's limit on the size of a decoded image."""

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_CHANNELS = {0: 1, 4: 2, 2: 3, 6: 4, 3: 1}
"""By colour type. Type 3 has a palette."""
_DEFLATE_RATIO, _LZW_RATIO = 1032, 4096
"""No byte of a stream expands to more than this."""


def _library(name: str) -> Any:
    try:
        return extras.require(name, "this image", "image")
    except ImportError as error:
        raise errors.UnimplementedError(None, None, str(error)) from None


def kind_of(data: bytes) -> str:
    for kind, magic in ("JPEG", b"\xff\xd8\xff"), ("PNG", _PNG), ("GIF", b"GIF8"), ("BMP", b"BM"):
        if data.startswith(magic):
            return kind
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "WebP"
    raise ValueError(f"expected a JPEG, PNG, GIF, BMP or WebP file, but the data starts with {data[:12]!r}")


def _check_size(height: int, width: int, depth: int = 1) -> None:
    if height < 1 or width < 1 or height * width * depth >= MAX_VALUES:
        raise ValueError(f"a size of {height} by {width} is empty or over the limit of {MAX_VALUES} values")


def _unpack(layout: str, data: bytes, offset: int) -> tuple[Any, ...]:
    if offset + struct.calcsize(layout) > len(data):
        raise ValueError("the file is cut short")
    return struct.unpack_from(layout, data, offset)


def _jpeg_header(data: bytes) -> tuple[tuple[int, int, int], list[bytes], int]:
    """The shape, the segments that bear on the pixels, and where the first scan starts."""
    offset, shape = 2, None
    segments: list[bytes] = []
    while (offset := data.find(b"\xff", offset)) >= 0:
        marker, size = _unpack(">xBH", data, offset)
        if marker == 0xDA and shape:
            return shape, segments, offset
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            shape = _unpack(">HHB", data, offset + 5)
        if marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9:
            offset += 1
            continue
        if marker <= 0xE0 or marker == 0xEE:
            segments.append(data[offset : offset + 2 + size])
        offset += 2 + size
    raise ValueError("the file ends before its pixels")


def jpeg_shape(data: bytes) -> tuple[int, int, int]:
    return _jpeg_header(data)[0]


def decode_jpeg(
    data: bytes, channels: int, ratio: int = 1, fancy: bool = True, accurate: bool = False, recover: bool = False
) -> np.ndarray:
    """Through simplejpeg, as Pillow cannot select libjpeg's fast transform, which is TensorFlow's default."""
    (height, width, stored), segments, scan = _jpeg_header(data)
    _check_size(height, width, stored)
    if not recover and data.rfind(b"\xff\xd9", scan) < 0:
        raise ValueError("the file is cut short")
    channels = channels or min(stored, 3)
    space = "GRAY" if channels == 1 else "CMYK" if stored == 4 else "RGB"
    shape = -(-height // ratio), -(-width // ratio)
    scaling = {"min_height": shape[0], "min_width": shape[1]} if ratio > 1 else {}
    data = b"".join([data[:2], *segments, data[scan:]])  # stray bytes in the header would be an error
    decode = _library("simplejpeg").decode_jpeg
    pixels = decode(data, space, fastdct=not accurate, fastupsample=not fancy, strict=False, **scaling)
    if space == "CMYK":
        adobe = any(segment.startswith(b"Adobe", 4) for segment in segments)
        light = (pixels if adobe else 255 - pixels).astype(np.uint16)
        pixels = (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
    return pixels


def encode_jpeg(pixels: np.ndarray, density: tuple[int, int, int], xmp: bytes, **options: Any) -> bytes:
    """`density` is the unit's number and the two densities; `options` are Pillow's."""
    stream = io.BytesIO()
    _library("PIL.Image").fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(stream, "JPEG", **options)
    data = stream.getvalue()
    note = b"http://ns.adobe.com/xap/1.0/\0" + xmp
    if len(note) > 65533:
        raise ValueError(f"{len(xmp)} bytes of metadata do not fit in a JPEG segment")
    segment = struct.pack(">HH", 0xFFE1, len(note) + 2) + note if xmp else b""
    return data[:13] + struct.pack(">BHH", *density) + data[18:20] + segment + data[20:]  # 20 bytes of JFIF header


def _png_chunks(data: bytes) -> dict[bytes, bytes]:
    parts: dict[bytes, list[bytes]] = {}
    offset = len(_PNG)
    while b"IEND" not in parts:
        size, name = _unpack(">I4s", data, offset)
        (checksum,) = _unpack(">I", data, offset + 8 + size)
        body = data[offset + 8 : offset + 8 + size]
        if zlib.crc32(body, zlib.crc32(name)) == checksum:
            parts.setdefault(name, []).append(body)
        elif name[:1].isupper():
            raise ValueError(f"chunk {name!r} is damaged")
        offset += 12 + size
    return {name: b"".join(bodies) for name, bodies in parts.items()}


def _unfiltered(stream: bytes, height: int, width: int, channels: int, unfilter: Any) -> np.ndarray | None:
    """Samples of 8 bits, sooner than by Pillow. None for a damaged stream, of which Pillow makes what it can."""
    inflating = _library("isal.isal_zlib")  # which takes less than half of zlib's time
    try:
        lines = inflating.decompressobj().decompress(stream, height * (width * channels + 1))
    except inflating.error:
        return None
    rows = np.zeros((height + 1, width, channels), np.uint8)
    return None if unfilter(lines, width * channels, channels, rows.reshape(-1)) is None else rows[1:]


def _png_samples(stream: bytes, height: int, width: int, channels: int, bits: int, interlaced: int) -> np.ndarray:
    def unpack(mode: str, layout: str) -> np.ndarray:
        image = _library("PIL.Image").frombytes(mode, (width, height), stream, "zip", layout, interlaced)
        return np.asarray(image).reshape(height, width, -1)

    modes = "P", "LA", "RGB", "RGBA"
    mode = modes[channels - 1]
    if bits <= 8:
        return unpack(mode, mode if bits == 8 else f"P;{bits}")
    if channels <= 2:
        return unpack(modes[2 * channels - 1], modes[2 * channels - 1]).view(">u2").astype(np.uint16)
    return unpack(mode, f"{mode};16B").astype(np.uint16) << 8 | unpack(mode, f"{mode};16L")


def _png_grey(colour: np.ndarray, chunks: dict[bytes, bytes]) -> np.ndarray:
    """libpng's conversion: in 15-bit fixed point, and in linear light if the file states its gamma."""
    weights, top = np.array([9797, 19234, 3737], np.uint32), np.iinfo(colour.dtype).max
    gamma = 0.45455 if b"sRGB" in chunks else int.from_bytes(chunks.get(b"gAMA", b"")) / 1e5 or 1
    if abs(gamma - 1) <= 0.05:
        return ((colour @ weights + (1 << 14 if top > 255 else 0)) >> 15).astype(colour.dtype)[..., None]
    to_linear, back = (np.rint(top * np.linspace(0, 1, top + 1) ** p).astype(colour.dtype) for p in (1 / gamma, gamma))
    grey = back[(to_linear[colour] @ weights + (1 << 14)) >> 15]
    return np.where((colour == colour[..., :1]).all(-1), colour[..., 0], grey)[..., None]


def decode_png(data: bytes, channels: int, unfilter: Any = None) -> np.ndarray:
    """Gives uint16 for a file with 16 bits a sample, otherwise uint8. `unfilter` is the native routine, if any."""
    _library("isal.isal_zlib")  # Only later images need it, and a pipeline should not fail half way.
    chunks = _png_chunks(data)
    width, height, bits, kind, interlaced = _unpack(">IIBBxxB", chunks.get(b"IHDR", b""), 0)
    if kind not in _PNG_CHANNELS or bits not in {0: (1, 2, 4, 8, 16), 3: (1, 2, 4, 8)}.get(kind, (8, 16)):
        raise ValueError(f"there is no colour type {kind} with {bits} bits")
    stored, stream, clear = _PNG_CHANNELS[kind], chunks.get(b"IDAT", b""), chunks.get(b"tRNS")
    _check_size(height, width)
    if height * width * stored * bits > 8 * _DEFLATE_RATIO * len(stream):
        raise ValueError(f"{len(stream)} bytes cannot hold {height} by {width} pixels")
    samples = (
        _unfiltered(stream, height, width, stored, unfilter) if unfilter and bits == 8 and not interlaced else None
    )
    if samples is None:
        samples = _png_samples(stream, height, width, stored, bits, interlaced)
    channels = channels or (stored if kind != 3 else 4 if clear else 3)
    colour, alpha = samples[..., : 3 if stored > 2 else 1], samples[..., -1:] if stored % 2 == 0 else None
    if kind == 3:
        if b"PLTE" not in chunks:
            raise ValueError("the palette is missing")
        colour = np.frombuffer(chunks[b"PLTE"].ljust(768, b"\0"), np.uint8, 768).reshape(256, 3)[samples[..., 0]]
        alpha = np.frombuffer(clear.ljust(256, b"\xff"), np.uint8)[samples] if clear else None
    elif alpha is None and clear and len(clear) == 2 * stored:
        opaque = (samples != np.frombuffer(clear, ">u2")).any(-1, keepdims=True)
        alpha = opaque.astype(samples.dtype) * np.iinfo(samples.dtype).max
    if kind == 0 and bits < 8:
        colour = colour * (255 // ((1 << bits) - 1))
    if channels < 3 and colour.shape[2] == 3:
        colour = _png_grey(colour, chunks)
    elif channels >= 3 and colour.shape[2] == 1:
        colour = colour.repeat(3, 2)
    if channels % 2:
        return colour
    if alpha is None:  # TensorFlow fills in the largest value of the file's own depth, even if that is under 8 bits
        alpha = np.full((height, width, 1), (1 << bits) - 1, colour.dtype)
    return np.concatenate([colour, alpha], 2)


def encode_png(pixels: np.ndarray, compression: int) -> bytes:
    def chunk(name: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    lines = np.pad(rows, [(0, 0), (1, 0)], constant_values=2)  # filter 2: each row less the one above
    lines[1:, 1:] -= rows[:-1]
    header = struct.pack(">IIBBxxx", width, height, 8 * pixels.itemsize, (0, 4, 2, 6)[channels - 1])
    return (
        _PNG
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(lines.tobytes(), compression))
        + chunk(b"IEND", b"")
    )


def _gif_palette(data: bytes, offset: int, flags: int) -> tuple[np.ndarray | None, int]:
    if not flags & 0x80:
        return None, offset
    size = 3 * (2 << (flags & 7))
    return np.frombuffer(_unpack(f"{size}s", data, offset)[0], np.uint8).reshape(-1, 3), offset + size


def _after_gif_blocks(data: bytes, offset: int) -> int:
    while size := _unpack("B", data, offset)[0]:
        offset += 1 + size
    return offset + 1


def decode_gif(data: bytes, animated: bool) -> np.ndarray:
    """[frames, height, width, 3]. Each frame is drawn over the one before, whatever its disposal method."""
    shared, offset = _gif_palette(data, 13, _unpack("B", data, 10)[0])
    frames, clear = [], -1
    while (block := _unpack("c", data, offset)[0]) != b";":
        if block == b"!":
            if data.startswith(b"\xf9\x04", offset + 1):
                flags, index = _unpack("<BxxB", data, offset + 3)
                clear = index if flags & 1 else -1
            offset = _after_gif_blocks(data, offset + 2)
        elif block == b",":
            left, top, width, height, flags = _unpack("<HHHHB", data, offset + 1)
            own, start = _gif_palette(data, offset + 10, flags)
            offset = _after_gif_blocks(data, start + 1)
            if height * width > _LZW_RATIO * (offset - start):
                raise ValueError(f"{offset - start} bytes cannot hold {height} by {width} pixels")
            coded = (width, height), data[start + 1 : offset], "gif", data[start], bool(flags & 0x40)
            frames.append((coded, top, left, shared if own is None else own, clear))
            clear = -1
        else:
            raise ValueError(f"there is no block of type {block!r}")
    width, height = (max((coded[0][axis] for coded, *_ in frames), default=0) for axis in (0, 1))
    frames = frames if animated else frames[:1]
    _check_size(height, width, len(frames))
    result = np.zeros((len(frames), height, width, 3), np.uint8)
    for number, (coded, top, left, palette, clear) in enumerate(frames):
        result[number] = result[max(number - 1, 0)]
        indices = np.asarray(_library("PIL.Image").frombytes("P", *coded))
        target = result[number, top : top + indices.shape[0], left : left + indices.shape[1]]
        indices = indices[: target.shape[0], : target.shape[1]]
        drawn = indices != clear
        if palette is None or indices.max(initial=0, where=drawn) >= len(palette):
            raise ValueError(f"frame {number} has a colour that is not in its palette")
        np.copyto(target, palette.take(indices, 0, mode="clip"), where=drawn[..., None])
    return result


def decode_bmp(data: bytes, channels: int) -> np.ndarray:
    """As in TensorFlow, an 8-bit file is grey whatever its palette."""
    start, width, height, bits, compression = _unpack("<I4xii2xHI", data, 10)
    stored, stride = bits // 8, (bits * width + 31) // 32 * 4
    if bits not in (8, 24, 32) or compression not in (0, 3):
        raise ValueError(f"only uncompressed files of 8, 24 or 32 bits a pixel can be read; this has {bits} bits")
    _check_size(abs(height), width)
    if len(data) < start + stride * abs(height):
        raise ValueError("the file is cut short")
    rows = np.frombuffer(data, np.uint8, stride * abs(height), start).reshape(-1, stride)[:: -1 if height > 0 else 1]
    pixels = rows[:, : width * stored].reshape(-1, width, stored)
    channels = channels or stored
    result = np.full((abs(height), width, channels), 255, np.uint8)
    result[..., :3] = pixels[..., 2::-1]
    if channels == stored == 4:
        result[..., 3] = pixels[..., 3]
    return result


def decode_webp(data: bytes, channels: int, animated: bool) -> np.ndarray:
    """[frames, height, width, channels]."""
    pillow = _library("PIL.Image")
    try:
        return _webp_frames(pillow.open(io.BytesIO(data), formats=["WEBP"]), channels, animated)
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning, EOFError) as error:
        raise ValueError(error) from None


def _webp_frames(image: Any, channels: int, animated: bool) -> np.ndarray:
    with image:
        count = image.n_frames if animated else 1
        _check_size(image.height, image.width, count)
        stored = 4 if image.is_animated or image.mode == "RGBA" else 3
        if channels not in (0, stored):
            raise ValueError(f"the file has {stored} channels, but {channels} were asked for")
        frames = []
        for number in range(count):
            image.seek(number)
            frames.append(np.asarray(image.convert("RGBA" if stored == 4 else "RGB")))
        return np.stack(frames)
