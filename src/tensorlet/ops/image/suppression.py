"""Non-max suppression.

Candidates are taken a block at a time, best first. A block is compared at once with what has been kept and with
itself, so the only step per box is a test of one bit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.rules import dims, fixed

Clashes = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""For two vectors of indices, a matrix: does each of the first suppress each of the second?"""

_BLOCK = 128


def _scalar(value: np.ndarray, name: str) -> Any:
    require_shape(value, (), name)
    return value[()]


def _count(value: np.ndarray, name: str, least: int) -> int:
    if (count := int(_scalar(value, name))) < least:
        raise invalid(f"{name} must be at least {least}, got {count}")
    return count


def _iou_threshold(value: np.ndarray) -> Any:
    if not 0 <= (threshold := _scalar(value, "iou_threshold")) <= 1:
        raise invalid(f"iou_threshold must be in [0, 1], got {threshold}")
    return threshold


def _measured(boxes: np.ndarray) -> np.ndarray:
    """The rows top, left, bottom, right and area, from boxes given by any two opposite corners."""
    corners, result = boxes.T, np.empty((5, len(boxes)), boxes.dtype)
    np.minimum(corners[:2], corners[2:], out=result[:2])
    np.maximum(corners[:2], corners[2:], out=result[2:4])
    np.multiply(result[2] - result[0], result[3] - result[1], out=result[4])
    return result


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union for every pair of measured boxes; NaN, which suppresses nothing, if both are empty."""
    sides = np.minimum(first[2:4, :, None], second[2:4, None])
    sides -= np.maximum(first[:2, :, None], second[:2, None])
    np.maximum(sides, 0, out=sides)
    shared = (sides[0] * sides[1]).astype(np.float32, copy=False)
    return shared / (first[4, :, None].astype(np.float32, copy=False) + second[4] - shared)


def _best_first(scores: np.ndarray, threshold: Any) -> Iterator[np.ndarray]:
    """Blocks of the indices of the scores above `threshold`, ties in order. Sorts little more than is asked for."""
    waiting, wanted = np.flatnonzero(scores > threshold), 8 * _BLOCK
    while waiting.size:
        values = scores[waiting]
        best = values >= (np.partition(values, -wanted)[-wanted] if values.size > wanted else -np.inf)
        order = waiting[best][np.argsort(-values[best], kind="stable")]
        yield from (order[start : start + _BLOCK] for start in range(0, order.size, _BLOCK))
        waiting, wanted = waiting[~best], wanted * 8


def _survivors(block: np.ndarray, kept: list[int], clashes: Clashes) -> Iterator[int]:
    """Those of a block that neither `kept` nor an earlier survivor suppresses."""
    if kept:
        block = block[~clashes(np.array(kept), block).any(0)]
    rows, suppressed = np.packbits(clashes(block, block), axis=1, bitorder="little"), 0
    for place, index in enumerate(block.tolist()):
        if not suppressed >> place & 1:
            suppressed |= int.from_bytes(rows[place].tobytes(), "little")
            yield index


def _select(scores: np.ndarray, threshold: Any, limit: int, clashes: Clashes) -> np.ndarray:
    kept: list[int] = []
    for block in _best_first(scores, threshold):
        kept += list(_survivors(block, kept, clashes))
        if len(kept) >= limit:
            break
    return np.array(kept[:limit], np.int32)


def _select_softly(
    boxes: np.ndarray, scores: np.ndarray, threshold: Any, limit: int, sigma: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Each box that is kept lowers the scores of those it overlaps.

    The best few boxes usually settle the result: they do if every one kept still beats all that were left out.
    """
    if 0 < (few := 3 * limit) < len(scores) // 2 and (cut := np.partition(scores, -few)[-few]) > max(threshold, 0):
        kept, kept_scores = _select_softly_above(boxes, scores, cut, limit, sigma)
        if kept.size == limit:
            return kept, kept_scores
    return _select_softly_above(boxes, scores, threshold, limit, sigma)


def _select_softly_above(
    boxes: np.ndarray, scores: np.ndarray, threshold: Any, limit: int, sigma: Any
) -> tuple[np.ndarray, np.ndarray]:
    indices = np.flatnonzero(scores > threshold)
    measured, original = _measured(boxes[indices]), scores[indices]

    def decays(rows: slice) -> np.ndarray:
        overlap = np.fmax(_iou(measured[:, rows], measured), 0)
        return np.exp(-0.5 / sigma * overlap * overlap).astype(scores.dtype, copy=False)

    table = decays(slice(None)) if indices.size <= min(3 * limit, 4 * _BLOCK) else None
    current, alive = original.copy(), np.ones(indices.size, bool)
    kept: list[int] = []
    kept_scores = []
    while len(kept) < limit and alive.any():
        # Decay raises a negative score, but TensorFlow still ranks the box by the original.
        best = np.where(alive, np.minimum(current, original), -np.inf).argmax()
        kept.append(indices[best])
        kept_scores.append(current[best])
        current *= decays(slice(best, best + 1))[0] if table is None else table[best]
        alive &= current > threshold
        alive[best] = False
    return np.array(kept, np.int32), np.array(kept_scores, scores.dtype)


def _selected_shape(c: ShapeContext) -> list[TensorShape]:
    limit = c.value(2) if c.attrs.get("pad_to_max_output_size") else None
    selected = TensorShape([None if limit is None or limit.ndim or limit < 0 else int(limit)])
    return [selected] if c.num_outputs == 1 else [*[selected] * (c.num_outputs - 1), TensorShape([])]


@host_op("NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in range(2, 6)), shape=_selected_shape)
def non_max_suppression(
    context: Context,
    boxes: np.ndarray,
    scores: np.ndarray,
    max_output_size: np.ndarray,
    *thresholds: np.ndarray,
    op_name: str,
    iou_threshold: float = 0.5,
    pad_to_max_output_size: bool = False,
) -> Any:
    require_rank(scores, 1, "scores")
    require_shape(boxes, (len(scores), 4), "boxes")
    limit = _count(max_output_size, "max_output_size", 0)
    overlap = _iou_threshold(thresholds[0] if thresholds else np.array(iou_threshold)).astype(boxes.dtype)
    floor = (
        _scalar(thresholds[1], "score_threshold").astype(boxes.dtype) if thresholds[1:] else np.finfo(boxes.dtype).min
    )
    sigma = _scalar(thresholds[2], "soft_nms_sigma") if thresholds[2:] else 0
    if not sigma >= 0:
        raise invalid(f"soft_nms_sigma must not be negative, got {sigma}")
    if sigma > 0:
        kept, kept_scores = _select_softly(boxes, scores, floor, limit, sigma)
    else:
        kept = _select(scores, floor, limit, lambda i, j: _iou(_measured(boxes[i]), _measured(boxes[j])) > overlap)
        kept_scores = scores[kept]
    count = kept.size
    if pad_to_max_output_size:
        limits.check_shape([limit])
        kept, kept_scores = np.pad(kept, (0, limit - count)), np.pad(kept_scores, (0, limit - count))
    return {"V4": (kept, count), "V5": (kept, kept_scores, count)}.get(op_name[-2:], kept)


@host_op("NonMaxSuppressionWithOverlaps", shape=fixed([None]))
def suppress_by_overlaps(
    context: Context,
    overlaps: np.ndarray,
    scores: np.ndarray,
    max_output_size: np.ndarray,
    overlap_threshold: np.ndarray,
    score_threshold: np.ndarray,
) -> np.ndarray:
    require_rank(scores, 1, "scores")
    require_shape(overlaps, scores.shape * 2, "overlaps")
    limit, most = _count(max_output_size, "max_output_size", 0), _scalar(overlap_threshold, "overlap_threshold")
    return _select(
        scores, _scalar(score_threshold, "score_threshold"), limit, lambda i, j: overlaps[j, i[:, None]] > most
    )


def _select_over_classes(
    boxes: np.ndarray, scores: np.ndarray, threshold: Any, overlap: Any, per_class: int, limit: int
) -> np.ndarray:
    """Flat indices into one image's [boxes, classes] scores. One pass over all classes can stop at the total."""
    classes, shared = scores.shape[1], boxes.shape[1] == 1
    boxes, room = boxes.reshape(-1, 4), np.full(classes, per_class)

    def clashes(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        first, second = (_measured(boxes[flat // classes if shared else flat]) for flat in (i, j))
        return (_iou(first, second) > overlap) & ((i % classes)[:, None] == j % classes)

    kept: list[int] = []
    for block in _best_first(scores.reshape(-1), threshold):
        if (block := block[room[block % classes] > 0]).size:
            for index in list(_survivors(block, kept, clashes)):
                if room[index % classes]:
                    room[index % classes] -= 1
                    kept.append(index)
        if len(kept) >= limit or not room.any():
            break
    return np.array(kept[:limit], np.int64)


def _combined_shape(c: ShapeContext) -> list[TensorShape]:
    batch, _, classes = dims(c.shapes[1], 3)
    per_class, total = (None if (v := c.value(i)) is None or v.ndim or v < 1 else int(v) for i in (2, 3))
    if c.attrs["pad_per_class"]:
        total = None if total is None or per_class is None or classes is None else min(total, per_class * classes)
    return [TensorShape(shape) for shape in ([batch, total, 4], [batch, total], [batch, total], [batch])]


@host_op(
    "CombinedNonMaxSuppression",
    shape=_combined_shape,
    lacks="Equal scores are taken in order of box, then class; TensorFlow leaves their order to its sorting routine.",
)
def combined_non_max_suppression(
    context: Context,
    boxes: np.ndarray,
    scores: np.ndarray,
    max_output_size_per_class: np.ndarray,
    max_total_size: np.ndarray,
    iou_threshold: np.ndarray,
    score_threshold: np.ndarray,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> tuple[np.ndarray, ...]:
    require_rank(scores, 3, "scores")
    require_rank(boxes, 4, "boxes")
    batch, count, classes = scores.shape
    require_shape(boxes, (batch, count, 1 if boxes.shape[2] == 1 else classes, 4), "boxes")
    per_class = _count(max_output_size_per_class, "max_output_size_per_class", 1)
    total = _count(max_total_size, "max_total_size", 1)
    total = min(total, per_class * classes) if pad_per_class else total
    overlap, floor = _iou_threshold(iou_threshold), _scalar(score_threshold, "score_threshold")
    limits.check_shape([batch, total, 4], 4)
    kept_boxes, counts = np.zeros((batch, total, 4), np.float32), np.zeros(batch, np.int32)
    kept_scores, kept_classes = np.zeros((2, batch, total), np.float32)
    for image in range(batch):
        kept = _select_over_classes(boxes[image], scores[image], floor, overlap, per_class, total)
        box, label = np.divmod(kept, classes)
        counts[image] = kept.size
        kept_boxes[image, : kept.size] = boxes[image, box, label % boxes.shape[2]]
        kept_scores[image, : kept.size], kept_classes[image, : kept.size] = scores[image, box, label], label
    return kept_boxes.clip(0, 1) if clip_boxes else kept_boxes, kept_scores, kept_classes, counts


not_differentiable("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionWithOverlaps")
