"""The routine that undoes PNG's filters, against Pillow."""

import zlib

import numpy as np
import pytest

from tensorlet.compiler.routines.pixels import unfilter
from tensorlet.formats import images

pytest.importorskip("PIL")


def png(lines, width, channels):
    """With the header of a real file, and these lines."""
    whole = images.encode_png(np.zeros((len(lines), width, channels), np.uint8), 1)
    body = b"IDAT" + zlib.compress(lines.tobytes())
    return whole[:33] + (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4) + whole[-12:]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("width", "top"), [(1, 256), (37, 256), (37, 3)])
def test_every_filter_is_undone(channels, width, top):
    rng, calls = np.random.default_rng(channels), []
    lines = rng.integers(0, top, (200, 1 + width * channels), np.uint8)
    lines[:, 0] = rng.integers(0, 5, 200)
    data = png(lines, width, channels)
    pixels = images.decode_png(data, 0, lambda *args: calls.append(unfilter.run(0, *args)) or calls[-1])
    assert calls == [0]
    np.testing.assert_array_equal(pixels, images.decode_png(data, 0))


@pytest.mark.parametrize("lines", [np.full((2, 4), 5, np.uint8), np.zeros((2, 3), np.uint8)])
def test_an_unknown_filter_or_a_short_line_is_declined(lines):
    assert unfilter.run(0, lines.tobytes(), 3, 3, np.zeros(9, np.uint8)) is None
    with pytest.raises(ValueError, match="image data"):
        images.decode_png(png(lines, 1, 3), 0, unfilter.ready(0))
