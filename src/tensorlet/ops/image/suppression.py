"""Non-max suppression. The same kernels serve on NumPy and in compiled code, and both call the one routine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.base import cancellation
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.boxes import suppress
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.sizes import is_empty
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.rules import dims, fixed

_PACE = 3 * 10**8
"""Roughly how many pairs of boxes are compared in a second."""


def _kernel(*names: str, **options: Any) -> Callable[[Callable[..., Any]], None]:
    """It takes a `Context` on the host."""

    def register(kernel: Callable[..., Any]) -> None:
        host_op(*names, **options)(traced(*names)(kernel))

    return register


def _arrays(first: Any) -> Arrays:
    return first if isinstance(first, Arrays) else NUMPY


def _scalar(xp: Arrays, value: Array, name: str, dtype: np.dtype) -> Array:
    require_shape(value, (), name)
    return xp.cast(xp.cast(value, dtype), FLOAT32)


def _count(xp: Arrays, value: Array, name: str, least: int) -> Any:
    require_shape(value, (), name)
    if (count := xp.one_int(value)) < least:
        raise invalid(f"{name} must be at least {least}, got {count}")
    return count


def _iou_threshold(xp: Arrays, value: Array, dtype: np.dtype) -> Array:
    xp.check((value >= 0) & (value <= 1), lambda: invalid(f"iou_threshold must be in [0, 1], got {value}"))
    return _scalar(xp, value, "iou_threshold", dtype)


def _measured(xp: Arrays, boxes: Array) -> tuple[Array, Array]:
    """From any two opposite corners, the lesser and the greater, and the areas."""
    low, high = xp.minimum(boxes[..., :2], boxes[..., 2:]), xp.maximum(boxes[..., :2], boxes[..., 2:])
    sides = high - low
    return xp.concat([low, high], -1), xp.cast(sides[..., 0] * sides[..., 1], FLOAT32)


def _select(
    xp: Arrays, boxes: Array, areas: Array, scores: Array, rules: Sequence[Array], per_class: Any, total: Any
) -> tuple[Array, Array, Array]:
    """For scores by image, box and class: each image's kept flat indices, its final scores, and how many it kept."""
    images, count, classes = scores.shape
    if xp is NUMPY:
        cancellation.require_time(images * count * classes * min(total, count * classes) / _PACE / 8)
    elif scores.dtype != FLOAT32:
        raise NotKnown("its routine takes float32 alone")
    sizes = xp.extents([classes, per_class, total, 1 << 62 if xp is NUMPY else _PACE // 4], INT64)
    work, flat = Result([images, (4 * count + 1) * classes], INT64, False), (images, count * classes)
    results = work, Result(flat, scores.dtype, False), Result(flat, INT64, False), Result([images], INT64, False)
    arguments = boxes, areas, scores, xp.stack(rules), sizes, *results
    _, final, kept, counts, _ = suppress(xp, *arguments, tasks=images, cycles=20 * scores.size, size=4 * scores.size)
    return kept, final, counts


def _first(xp: Arrays, x: Array, counts: Array, size: Any) -> Array:
    """The first `counts` of each row, and zeros up to `size`."""
    places = xp.iota(size)
    return xp.where(places < counts[:, None], xp.gather(xp.pad(x, [(0, 0), (0, 1)]), places, 1), 0)


def _selected_shape(c: ShapeContext) -> list[TensorShape]:
    limit = c.value(2) if c.attrs.get("pad_to_max_output_size") else None
    selected = TensorShape([None if limit is None or limit.ndim or limit < 0 else int(limit)])
    return [selected] if c.num_outputs == 1 else [*[selected] * (c.num_outputs - 1), TensorShape([])]


@_kernel("NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in range(2, 6)), shape=_selected_shape)
def _(
    first: Any,
    boxes: Array,
    scores: Array,
    max_output_size: Array,
    *thresholds: Array,
    op_name: str,
    iou_threshold: float = 0.5,
    pad_to_max_output_size: bool = False,
) -> Any:
    require_rank(scores, 1, "scores")
    require_shape(boxes, (scores.shape[0], 4), "boxes")
    xp, dtype = _arrays(first), boxes.dtype
    limit, defaults = _count(xp, max_output_size, "max_output_size", 0), (iou_threshold, np.finfo(dtype).min, 0.0)
    overlap, floor, sigma = [*thresholds] + [np.array(x) for x in defaults[len(thresholds) :]]
    sigma = _scalar(xp, sigma, "soft_nms_sigma", FLOAT32)
    xp.check(sigma >= 0, lambda: invalid(f"soft_nms_sigma must not be negative, got {sigma}"))
    decay = xp.where(sigma > 0, -0.5 / sigma, 0)
    rules = _scalar(xp, floor, "score_threshold", dtype), _iou_threshold(xp, overlap, dtype), decay
    kept, final, counts = _select(xp, *_measured(xp, boxes), scores[None, :, None], rules, limit, limit)
    kept = (
        _first(xp, kept, counts, limit)[0] if pad_to_max_output_size else xp.narrow(kept[0], 0, 0, xp.one_int(counts))
    )
    if not op_name.endswith("V5"):
        return (kept, counts[0]) if op_name.endswith("V4") else kept
    return kept, _first(xp, xp.gather(xp.pad(final, [(0, 0), (0, 1)]), kept, 1), counts, kept.size)[0], counts[0]


@_kernel("NonMaxSuppressionWithOverlaps", shape=fixed([None]))
def _(first: Any, overlaps: Array, scores: Array, max_output_size: Array, overlap: Array, floor: Array) -> Array:
    require_rank(scores, 1, "scores")
    require_shape(overlaps, scores.shape * 2, "overlaps")
    limit = _count(xp := _arrays(first), max_output_size, "max_output_size", 0)
    floor, overlap = _scalar(xp, floor, "score_threshold", FLOAT32), _scalar(xp, overlap, "overlap_threshold", FLOAT32)
    rules = floor, overlap, xp.zeros((), FLOAT32)
    kept, _, counts = _select(xp, overlaps, np.zeros(0, FLOAT32), scores[None, :, None], rules, limit, limit)
    return xp.narrow(kept[0], 0, 0, xp.one_int(counts))


def _combined_shape(c: ShapeContext) -> list[TensorShape]:
    batch, _, classes = dims(c.shapes[1], 3)
    per_class, total = (None if (v := c.value(i)) is None or v.ndim or v < 1 else int(v) for i in (2, 3))
    if c.attrs["pad_per_class"]:
        total = None if total is None or per_class is None or classes is None else min(total, per_class * classes)
    return [TensorShape(shape) for shape in ([batch, total, 4], [batch, total], [batch, total], [batch])]


@_kernel(
    "CombinedNonMaxSuppression",
    shape=_combined_shape,
    lacks="Equal scores are taken in order of box, then class; TensorFlow leaves their order to its sorting routine.",
)
def _(
    first: Any,
    boxes: Array,
    scores: Array,
    max_output_size_per_class: Array,
    max_total_size: Array,
    iou_threshold: Array,
    score_threshold: Array,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> tuple[Array, ...]:
    """One pass over all classes can stop at the total."""
    require_rank(scores, 3, "scores")
    require_rank(boxes, 4, "boxes")
    xp, (batch, count, classes), kinds = _arrays(first), scores.shape, boxes.shape[2]
    require_shape(boxes, (batch, count, 1 if kinds == 1 else classes, 4), "boxes")
    per_class = _count(xp, max_output_size_per_class, "max_output_size_per_class", 1)
    total = _count(xp, max_total_size, "max_total_size", 1)
    total = min(total, per_class * classes) if pad_per_class else total
    floor, overlap = (
        _scalar(xp, score_threshold, "score_threshold", FLOAT32),
        _iou_threshold(xp, iou_threshold, FLOAT32),
    )
    if is_empty(scores.size):
        return tuple(xp.zeros(shape, FLOAT32) for shape in ([batch, total, 4], [batch, total], [batch, total], [batch]))
    rules = floor, overlap, xp.zeros((), FLOAT32)
    kept, _, counts = _select(xp, *_measured(xp, boxes), scores, rules, per_class, total)
    kept, is_kept, width = _first(xp, kept, counts, total), xp.iota(total) < counts[:, None], xp.scalar(classes, INT64)
    places = kept + xp.iota(batch)[:, None] * xp.scalar(count * classes, INT64)
    found = xp.gather(xp.reshape(boxes, (batch * count * kinds, 4)), places // width if kinds == 1 else places)
    return (
        xp.where(is_kept[..., None], xp.clip(found, 0, 1) if clip_boxes else found, 0),
        xp.where(is_kept, xp.gather(xp.reshape(scores, (scores.size,)), places), 0),
        kept % width,
        counts,
    )


not_differentiable("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionWithOverlaps")
