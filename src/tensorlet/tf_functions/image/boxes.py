"""Boxes in images: drawing them, and choosing among those that overlap."""

from __future__ import annotations

import math
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.tracing.mapping import map_fn
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import TensorLike, extent, joined, sizes_of


def draw_bounding_boxes(images: TensorLike, boxes: TensorLike, colors: TensorLike, name: str | None = None) -> Tensor:
    """Draws the outlines of boxes."""
    return (
        ops.DrawBoundingBoxes(images, boxes, name=name)
        if colors is None
        else ops.DrawBoundingBoxesV2(images, boxes, colors, name=name)
    )


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """The indices of the best boxes that do not overlap a better one."""
    return ops.NonMaxSuppressionV3(boxes, scores, max_output_size, iou_threshold, score_threshold, name=name)


def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: TensorLike = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`non_max_suppression` that can lower scores instead, and gives them too."""
    return ops.NonMaxSuppressionV5(
        boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma, name=name
    )[:2]


def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: TensorLike,
    max_total_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: Any = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Any:
    """`non_max_suppression` for each class of each image."""
    return ops.CombinedNonMaxSuppression(
        boxes,
        scores,
        max_output_size_per_class,
        max_total_size,
        iou_threshold,
        score_threshold,
        pad_per_class=pad_per_class,
        clip_boxes=clip_boxes,
        name=name,
    )


def non_max_suppression_overlaps(
    overlaps: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    overlap_threshold: TensorLike = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """`non_max_suppression`, given how much each pair of boxes overlaps."""
    return ops.NonMaxSuppressionWithOverlaps(
        overlaps, scores, max_output_size, overlap_threshold, score_threshold, name=name
    )


def non_max_suppression_padded(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: TensorLike,
    iou_threshold: TensorLike = 0.5,
    score_threshold: Any = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """`non_max_suppression` and the number of boxes kept, also for batches, whose indices are padded with zeros.

    A box with no positive coordinate is padding. Boxes suppress each other from an overlap of `iou_threshold` on.
    """
    boxes, scores = cast(boxes, dtypes.float32), cast(scores, dtypes.float32)
    if (boxes.shape.rank or 0) > 2 and not pad_to_max_output_size:
        raise ValueError("A batch of boxes needs `pad_to_max_output_size`.")
    count, outer = extent(boxes, -2), sizes_of(boxes)[:-2]
    real = ops.Any(boxes > 0, -1) & (scores > cast(score_threshold, dtypes.float32))
    ranks = -cast(ops.Range(0, count, 1), dtypes.float32) if sorted_input else scores
    overlap = ops.Relu(ops.NextAfter(cast(iou_threshold, dtypes.float32), 0.0))

    def choose(image: tuple[Tensor, Tensor]) -> tuple[Tensor, ...]:
        return tuple(ops.NonMaxSuppressionV4(*image, max_output_size, overlap, -math.inf, pad_to_max_output_size=True))

    images = ops.Reshape(boxes, [-1, count, 4]), ops.Reshape(ops.SelectV2(real, ranks, -math.inf), [-1, count])
    chosen, kept = map_fn(choose, images, fn_output_signature=(dtypes.int32, dtypes.int32))
    chosen, kept = ops.Reshape(chosen, joined(outer, [max_output_size]), name=name), ops.Reshape(kept, outer)
    return chosen if pad_to_max_output_size else chosen[:kept], kept
