"""Summaries in the forms that TensorBoard's dashboards read. Each gives whether it was written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.formats import messages
from tensorlet.objects.tracing.mapping import map_fn
from tensorlet.tf_functions.debugging import assert_non_negative, assert_rank, assert_scalar, assert_type
from tensorlet.tf_functions.image.colors import convert_image_dtype
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import TensorLike
from tensorlet.tf_functions.summaries.writers import summary_scope, write

_WAV = b"\x10\x0b"
"""The audio plugin's message: field 2, the encoding, is 11."""


def write_for(
    plugin: str, name: str, make: Callable[[], Any], step: Any, description: str | None = None, content: bytes = b""
) -> Tensor:
    plugin_data = {"plugin_name": plugin, "content": content}
    metadata = messages.SummaryMetadata(plugin_data=plugin_data, summary_description=description)
    with summary_scope(name, f"{plugin.removesuffix('s')}_summary") as (tag, _):
        return write(tag, make, step, metadata)


def scalar(name: str, data: TensorLike, step: Any = None, description: str | None = None) -> Tensor:
    """Writes one number, and gives whether it did."""
    assert_scalar(data)
    return write_for("scalars", name, lambda: cast(data, dtypes.float32), step, description)


def text(name: str, data: TensorLike, step: Any = None, description: str | None = None) -> Tensor:
    """A string, or a table of strings, in Markdown."""
    assert_type(data, dtypes.string)
    return write_for("text", name, lambda: data, step, description)


def _buckets(data: TensorLike, count: Tensor) -> Tensor:
    """A row for each bucket: its left edge, its right edge, and how many values it has."""
    x = ops.Reshape(ops.StopGradient(cast(data, dtypes.float64)), [-1])
    zero, has_values = as_tensor(0, dtypes.float64), ops.Size(x) > 0
    low, high = (ops.SelectV2(has_values, end(x, 0), zero) for end in (ops.Min, ops.Max))
    width = (high - low) / cast(count, dtypes.float64)
    places = ops.SelectV2(ops.Equal(low, high), count, cast(ops.Floor((x - low) / width), dtypes.int32))
    counts = ops.UnsortedSegmentSum(ops.OnesLike(x), ops.Minimum(places, count - 1), count)
    left = low + width * cast(ops.Range(0, count, 1), dtypes.float64)
    return ops.Pack([left, ops.ConcatV2([left, high[None]], 0)[1:], counts], axis=1)


def histogram(
    name: str, data: TensorLike, step: Any = None, buckets: TensorLike | None = None, description: str | None = None
) -> Tensor:
    """How the values are spread over equally wide buckets, of which there are 30 by default."""

    def make() -> Tensor:
        return _buckets(data, ops.Maximum(as_tensor(30 if buckets is None else buckets, dtypes.int32), 0))

    return write_for("histograms", name, make, step, description)


def _first(data: TensorLike, rank: int, count: TensorLike) -> Tensor:
    assert_rank(data, rank)
    assert_non_negative(count)
    return as_tensor(data)[:count]


def image(
    name: str, data: TensorLike, step: Any = None, max_outputs: TensorLike = 3, description: str | None = None
) -> Tensor:
    """The first images of a batch, as PNG files. Floats are clipped to the range from 0 to 1."""

    def make() -> Tensor:
        images = convert_image_dtype(_first(data, 4, max_outputs), dtypes.uint8, saturate=True)
        return ops.ConcatV2([ops.AsString(ops.Shape(images)[2:0:-1]), ops.EncodePng(images)], 0)

    return write_for("images", name, make, step, description)


def audio(
    name: str,
    data: TensorLike,
    sample_rate: TensorLike,
    step: Any = None,
    max_outputs: TensorLike = 3,
    encoding: str | None = None,
    description: str | None = None,
) -> Tensor:
    """The first clips of a batch of shape [clips, frames, channels], as WAV files."""
    if encoding not in (None, "wav"):
        raise ValueError(f"Unknown encoding: {encoding!r}. The only one is 'wav'.")

    def make() -> Tensor:
        clips = _first(data, 3, max_outputs)
        files = map_fn(lambda clip: ops.EncodeWav(clip, sample_rate), clips, fn_output_signature=dtypes.string)
        return ops.Pack([files, ops.Fill(ops.Shape(clips)[:1], "")], axis=1)

    return write_for("audio", name, make, step, description, _WAV)
