import io
import struct
import sys
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tensorlet.base import errors
from tests.ops.harness import suite
from tests.ops.layouts import ours
from tests.ops.records import Generator, case, record, rejects

ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def picture(g, channels=3, size=(37, 45)):
    ramps = np.add.outer(np.arange(size[0]) * 3, np.arange(size[1]) * 2)[..., None]
    return (ramps + g.array((*size, channels), int, 0, 90)).astype(np.uint8)


def saved(g, kind, mode="RGB", size=(37, 45), **options):
    stream = io.BytesIO()
    Image.frombytes(mode, size[::-1], picture(g, len(mode), size).tobytes()).save(stream, kind, **options)
    return stream.getvalue()


def animation(g, kind, **options):
    frames = [picture(g)]
    for corner in 3, 11:
        frames.append(frames[-1].copy())
        frames[-1][corner : corner + 9, corner : corner + 7] //= 2
    first, *rest = map(Image.fromarray, frames)
    first.save(stream := io.BytesIO(), kind, save_all=True, append_images=rest, **options)
    return stream.getvalue()


def png(g, kind, bits, interlaced=False, size=(9, 11), **chunks):
    """Any kind of PNG, including those that Pillow cannot write."""
    samples = g.array((*size, {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind]), int, 0, 1 << bits)
    samples[0, :3] = 1
    rows = [row for y, x, dy, dx in (ADAM7 if interlaced else [(0, 0, 1, 1)]) for row in samples[y::dy, x::dx]]
    lines = b"".join(b"\0" + np.packbits(row[..., None] >> np.arange(bits)[::-1] & 1).tobytes() for row in rows)
    palette = {"PLTE": g.rng.bytes(3 << bits)} if kind == 3 else {}
    header = {"IHDR": struct.pack(">IIBBxxB", *size[::-1], bits, kind, interlaced)}
    parts = header | palette | chunks | {"IDAT": zlib.compress(lines), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name.encode() + body + struct.pack(">I", zlib.crc32(name.encode() + body))
        for name, body in parts.items()
    )


def same_in(part):
    def compare(got, want):
        assert got[0].shape == want[0].shape
        np.testing.assert_array_equal(got[0][part], want[0][part])

    return compare


@record("DecodeJpeg")
def _(g):
    files = [saved(g, "JPEG", subsampling=subsampling) for subsampling in (0, 1, 2)]
    files += [saved(g, "JPEG", "L"), saved(g, "JPEG", progressive=True, quality=98), saved(g, "JPEG", size=(1, 1))]
    files += [saved(g, "JPEG", size=(5, 3)), saved(g, "JPEG", size=(16, 17))]
    for contents in files:
        for channels in 0, 1, 3:
            yield case(contents=contents, channels=channels)
        for ratio in 2, 4, 8:
            yield case(contents=contents, ratio=ratio)
        yield case(contents=contents, dct_method="INTEGER_ACCURATE")
        yield case(contents=contents, fancy_upscaling=False)
    jpeg = files[2]
    yield case(contents=saved(g, "JPEG", "CMYK"))
    yield case(contents=jpeg + b"trailing bytes")
    yield case(contents=jpeg[:-2] + b"stray" + jpeg[-2:])
    yield case(contents=jpeg[:20] + b"stray" + jpeg[20:])
    yield case(contents=jpeg[:-200], try_recover_truncated=True).compared_by(same_in(np.s_[:24]))
    yield case(contents=saved(g, "PNG"), channels=3)
    yield case(contents=saved(g, "GIF"))
    for contents in b"", b"not an image", jpeg[:100], jpeg[:-200], [jpeg], saved(g, "BMP"), animation(g, "GIF"):
        yield rejects(contents=contents)
    for attrs in {"channels": 4}, {"channels": 2}, {"ratio": 3}, {"dct_method": "FLOAT"}:
        yield rejects(contents=jpeg, **attrs)


@record("DecodeAndCropJpeg")
def _(g):
    yield case(contents=saved(g, "JPEG"), crop_window=[16, 16, 16, 16]).compared_by(same_in(np.s_[:, 1:-1]))
    for contents in saved(g, "JPEG", subsampling=0), saved(g, "JPEG", "L"):
        for window in [0, 0, 37, 45], [5, 7, 20, 11], [16, 16, 16, 16], [17, 33, 20, 12], [36, 44, 1, 1]:
            yield case(contents=contents, crop_window=window)
    yield case(contents=contents, crop_window=[2, 3, 9, 8], ratio=2, channels=3)
    for window in [0, 0, 38, 45], [-1, 0, 3, 3], [0, 0, 0, 3], [1, 2, 3]:
        yield rejects(contents=contents, crop_window=window)


@record("ExtractJpegShape")
def _(g):
    for mode in "L", "RGB", "CMYK":
        for dtype in g.dtypes("output_type"):
            yield case(contents=saved(g, "JPEG", mode), output_type=dtype)
    yield rejects(contents=saved(g, "PNG"))


@record("DecodePng")
def _(g):
    files = [png(g, kind, bits) for kind in (0, 2, 4, 6) for bits in (8, 16)]
    files += [png(g, kind, bits) for kind in (0, 3) for bits in (1, 2, 4)]
    files += [
        png(g, 3, 8),
        png(g, 3, 4, tRNS=b"\0\x80\x07"),
        png(g, 0, 8, tRNS=b"\0\1"),
        png(g, 2, 8, tRNS=b"\0\1" * 3),
    ]
    files += [png(g, 2, 8, True), png(g, 6, 16, True), png(g, 0, 2, True), saved(g, "PNG", "RGBA")]
    files += [png(g, 2, 8, sRGB=b"\0"), png(g, 6, 8, gAMA=struct.pack(">I", 45455))]
    for contents in files:
        for channels in 0, 1, 3, 4:
            for dtype in g.dtypes("dtype"):
                yield case(contents=contents, channels=channels, dtype=dtype)
    yield case(contents=saved(g, "JPEG"))
    yield rejects(contents=files[0][:60])
    yield rejects(contents=files[0][:50] + b"????" + files[0][54:])


@record("DecodeGif")
def _(g):
    yield case(contents=saved(g, "GIF"))
    yield case(contents=saved(g, "GIF", "L", interlace=False, transparency=60))
    for options in {}, {"disposal": 2}, {"disposal": 3, "transparency": 5}, {"optimize": False}:
        yield case(contents=animation(g, "GIF", **options))
    yield case(contents=saved(g, "PNG"))
    yield case(contents=saved(g, "JPEG"))
    yield rejects(contents=saved(g, "GIF")[:900])


@record("DecodeBmp")
def _(g):
    for mode in "L", "RGB", "RGBA":
        contents = saved(g, "BMP", mode)
        for channels in 0, 3, 4:
            yield case(contents=contents, channels=channels)
        yield rejects(contents=contents, channels=1)
    yield case(contents=contents[:22] + struct.pack("<i", -37) + contents[26:])
    for damaged in contents[:20], contents[:-50], saved(g, "PNG"):
        yield rejects(contents=damaged)


@record("DecodeWebP")
def _(g):
    for contents in saved(g, "WEBP"), saved(g, "WEBP", "RGBA", lossless=True), animation(g, "WEBP"):
        yield case(contents=contents)
    yield case(contents=saved(g, "WEBP"), channels=3)
    yield rejects(contents=saved(g, "WEBP"), channels=4)
    yield rejects(contents=saved(g, "WEBP")[:60])


@record("DecodeImage")
def _(g):
    files = [saved(g, kind) for kind in ("JPEG", "PNG", "GIF", "BMP")] + [png(g, 2, 16), animation(g, "GIF")]
    for contents in files:
        for dtype in g.dtypes("dtype"):
            yield case(contents=contents, dtype=dtype)
        yield case(contents=contents, channels=3, expand_animations=False)
    for contents in saved(g, "WEBP"), animation(g, "WEBP"):
        yield case(contents=contents)
        yield case(contents=contents, expand_animations=False)
    yield rejects(contents=files[2], channels=1)
    yield rejects(contents=b"plain text")


@record("EncodeJpeg")
def _(g):
    for image in picture(g), picture(g, 1):
        yield case(image=image)
        yield case(image=image, quality=0, chroma_downsampling=False, optimize_size=True)
        yield case(image=image, quality=70, progressive=True)
    yield case(image=image, format="grayscale", density_unit="cm", x_density=7, y_density=9, xmp_metadata="<x/>")
    yield rejects(image=image, format="rgb")
    yield rejects(image=image, quality=101)
    yield rejects(image=picture(g, 4))


@record("EncodeJpegVariableQuality")
def _(g):
    for quality in 1, 60, 100:
        yield case(images=picture(g), quality=quality)
    yield rejects(images=picture(g), quality=-1)


def same_pixels(got, want):
    assert got[0].shape == want[0].shape
    for mine, theirs in zip(got[0].flat, want[0].flat):
        assert mine[:33] == theirs[:33]  # the header
        np.testing.assert_array_equal(*(tf.io.decode_png(data, dtype=tf.uint16) for data in (mine, theirs)))


@record("EncodePng")
def _(g):
    for dtype in g.dtypes():
        for channels in 1, 2, 3, 4:
            image = g.array((5, 7, channels), dtype, 0, np.iinfo(dtype).max)
            yield case(image=image, compression=3 * channels - 4).compared_by(same_pixels)
    yield case(image=g.array((2, 3, 4, 5, 3), np.uint8)).compared_by(same_pixels)
    yield case(image=g.array((0, 4, 5, 3), np.uint8))
    yield rejects(image=picture(g, 5))
    yield rejects(image=picture(g), compression=10)


test_op = suite(__name__)


@pytest.mark.parametrize(("kind", "module"), [("JPEG", "simplejpeg"), ("PNG", "PIL.Image")])
def test_a_missing_library_names_the_extra(kind, module, monkeypatch):
    contents = saved(Generator(kind), kind)
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr("tensorlet.base.settings.compile", False)
    error = ours("DecodeImage", contents=contents)
    assert isinstance(error, errors.UnimplementedError) and "[image]" in error.message


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_a_damaged_file_is_decoded_or_refused(kind):
    g = Generator(kind)
    whole = saved(g, kind, size=(9, 8))
    for _ in range(60):
        place = g.rng.integers(len(whole))
        for contents in whole[:place], whole[:place] + g.rng.bytes(1) + whole[place + 1 :]:
            result = ours("DecodeImage", contents=contents)
            assert isinstance(result, errors.InvalidArgumentError) or result[0].ndim in (3, 4)
