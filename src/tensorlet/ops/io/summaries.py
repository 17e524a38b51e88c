"""Version 1 summaries: ops that describe a tensor as a serialized `Summary` message."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

import numpy as np

from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import host_op
from tensorlet.formats import images, messages, tensor_proto
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.io.audio import encode_wav
from tensorlet.ops.rules import scalar

_LARGEST = sys.float_info.max


def _tag(tag: np.ndarray) -> str:
    return scalar_item(tag, "tag").decode()


def _serialized(*values: dict[str, Any]) -> bytes:
    return messages.Summary(value=values).SerializeToString()


def parsed(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except messages.DecodeError:
        raise invalid(f"Could not parse {data[:40]!r} as a {kind.DESCRIPTOR.name}") from None


@host_op("ScalarSummary", shape=scalar)
def scalar_summary(context: Context, tags: np.ndarray, values: np.ndarray) -> bytes:
    if tags.shape != values.shape:
        raise invalid(f"tags and values are not the same shape: {list(tags.shape)} != {list(values.shape)}")
    numbers = values.astype(np.float32).ravel().tolist()
    return _serialized(*({"tag": tag, "simple_value": number} for tag, number in zip(tags.flat, numbers)))


@cache
def _bucket_limits() -> np.ndarray:
    """Limits that grow by a tenth from 1e-12 to 1e20, on both sides of zero."""
    growing = np.cumprod([1e-12, *[1.1] * 800])
    positive = np.append(growing[growing < 1e20], _LARGEST)
    return np.concatenate([-positive[::-1], [0], positive])


@host_op("HistogramSummary", shape=scalar)
def histogram_summary(context: Context, tag: np.ndarray, values: np.ndarray) -> bytes:
    name, x, limits = _tag(tag), values.astype(np.float64).ravel(), _bucket_limits()
    if not np.isfinite(x).all():
        raise invalid(f"{'Nan' if np.isnan(x).any() else 'Infinity'} in summary histogram for: {name}")
    counts = np.bincount(np.searchsorted(limits[:-1], x, side="right"), minlength=limits.size)
    listed = (counts > 0) | np.append(counts[1:] > 0, True)  # a run of empty buckets is written as its last
    in_order = np.append(0, x)
    histogram = {
        "min": x.min(initial=_LARGEST),
        "max": x.max(initial=-_LARGEST),
        "num": x.size,
        "sum": np.cumsum(in_order)[-1],
        "sum_squares": np.cumsum(in_order * in_order)[-1],
        "bucket_limit": limits[listed].tolist(),
        "bucket": counts[listed].tolist(),
    }
    return _serialized({"tag": name, "histo": histogram})


def _numbered(tag: np.ndarray, kind: str, batch: np.ndarray, limit: int) -> list[tuple[str, np.ndarray]]:
    stem = f"{_tag(tag)}/{kind}"
    return [(f"{stem}/{index}" if limit > 1 else stem, item) for index, item in enumerate(batch[:limit])]


def _as_bytes(image: np.ndarray, bad_color: np.ndarray) -> np.ndarray:
    """Scales an image to fill 0 to 255, with zero at 128 if anything is negative."""
    if image.dtype == np.uint8:
        return image
    if bad_color.size < image.shape[-1]:
        raise invalid(f"bad_color has {bad_color.size} channel(s), but the images have {image.shape[-1]}")
    x = image.astype(np.float32)
    finite = np.isfinite(x).all(-1, keepdims=True)
    peak = np.abs(x).max(where=finite, initial=0)
    span, offset = (127, 128) if x.min(where=finite, initial=0) < 0 else (255, 0)
    scale = image.dtype.type(0 if peak < 1e-6 else span / peak)
    return np.where(finite, image * scale + offset, bad_color[: x.shape[-1]]).astype(np.uint8)


@host_op("ImageSummary", shape=scalar, lacks="Same pixels, other PNG bytes.")
def image_summary(
    context: Context, tag: np.ndarray, batch: np.ndarray, *, max_images: int, bad_color: np.ndarray
) -> bytes:
    if batch.ndim != 4 or batch.shape[3] not in (1, 3, 4) or 0 in batch.shape[1:]:
        raise invalid(f"expected a batch of images with 1, 3 or 4 channels, got shape {list(batch.shape)}")
    size = dict(zip(("height", "width", "colorspace"), batch.shape[1:]))
    files = [
        (name, images.encode_png(_as_bytes(image, bad_color), -1))
        for name, image in _numbered(tag, "image", batch, max_images)
    ]
    return _serialized(*({"tag": name, "image": {**size, "encoded_image_string": file}} for name, file in files))


@host_op("AudioSummary", "AudioSummaryV2", shape=scalar)
def audio_summary(
    context: Context, tag: np.ndarray, batch: np.ndarray, given_rate: Any = None, *, max_outputs: int,
    sample_rate: float = 0.0,
) -> bytes:  # fmt: skip
    rate = sample_rate if given_rate is None else given_rate.item()
    if batch.ndim not in (2, 3) or not rate > 0:
        raise invalid(f"expected clips of rank 2 or 3 and a positive sample_rate, got {list(batch.shape)} and {rate}")
    clips = batch if batch.ndim == 3 else batch[..., None]
    facts = {"sample_rate": rate, "length_frames": clips.shape[1], "num_channels": clips.shape[2]}
    whole_rate = np.asarray(max(round(rate), 1))
    files = [
        (name, encode_wav(context, clip, whole_rate)) for name, clip in _numbered(tag, "audio", clips, max_outputs)
    ]
    return _serialized(
        *(
            {"tag": name, "audio": {**facts, "content_type": "audio/wav", "encoded_audio_string": file}}
            for name, file in files
        )
    )


@host_op("TensorSummary", shape=scalar, ignores=["description", "labels", "display_name"])
def tensor_summary(context: Context, tensor: np.ndarray, *, T: DType) -> bytes:
    return _serialized({"node_name": context.name, "tensor": tensor_proto.from_array(tensor, T)})


@host_op("TensorSummaryV2", shape=scalar)
def tagged_tensor_summary(
    context: Context, tag: np.ndarray, tensor: np.ndarray, metadata: np.ndarray, *, T: DType
) -> bytes:
    described = parsed(messages.SummaryMetadata, scalar_item(metadata, "serialized_summary_metadata"))
    return _serialized({"tag": _tag(tag), "tensor": tensor_proto.from_array(tensor, T), "metadata": described})


@host_op("MergeSummary", shape=scalar)
def merge_summary(context: Context, inputs: list[np.ndarray]) -> bytes:
    values = [value for part in inputs for data in part.flat for value in parsed(messages.Summary, data).value]
    seen: set[str] = set()
    for value in values:
        if value.tag and value.tag in seen:
            raise invalid(f"Duplicate tag {value.tag} found in summary inputs")
        seen.add(value.tag)
    return _serialized(*values)


not_differentiable(
    "AudioSummary", "AudioSummaryV2", "HistogramSummary", "ImageSummary", "MergeSummary", "ScalarSummary",
    "TensorSummary", "TensorSummaryV2",
)  # fmt: skip
