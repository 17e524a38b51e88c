"""A random crop that covers enough of an object. The arithmetic is float32's, as TensorFlow's is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op
from tensorlet.ops.checks import require_scalar, require_shape
from tensorlet.ops.random.philox import Stream, reserve
from tensorlet.ops.random.words import Words
from tensorlet.ops.rules import fixed

_OBJECTS = 4096
"""So many are looked at together, until one is covered."""


def _attempt(words: Words, height: int, width: int, shares: np.ndarray, ratio: np.float32) -> np.ndarray | None:
    """The top, left, bottom and right of a crop with this ratio of width to height, if its area can be in range."""
    least, most = shares * np.float32(width) * np.float32(height)
    if least > most or not most:
        return None

    def across(rows: int) -> int:
        return round(np.float32(rows) * ratio)

    rows, tallest = round(np.sqrt(least / ratio)), round(np.sqrt(most / ratio))
    if across(tallest) > width:
        tallest = int((width + 0.5 - 1e-7) / float(ratio))
        tallest -= across(tallest) > width
    tallest = min(tallest, height)
    rows = rows + words.below(tallest - rows + 1) if rows < tallest else tallest
    rows += bool(rows * across(rows) < least)
    rows -= bool(rows * across(rows) > most)
    columns = across(rows)
    if not (least <= rows * columns <= most and 0 < rows <= height and 0 < columns <= width):
        return None
    top, left = (words.below(room) if room else 0 for room in (height - rows, width - columns))
    return np.array([top, left, top + rows, left + columns])


def _covers(crop: np.ndarray, objects: np.ndarray, areas: np.ndarray, share: np.ndarray) -> bool:
    """`objects` has a row for each of the four edges."""
    sides = np.maximum(np.minimum(objects[2:], crop[2:, None]) - np.maximum(objects[:2], crop[:2, None]), 0)
    return bool(((sides[0] * sides[1]).astype(np.float32) / areas >= share).any())


@host_op(
    "SampleDistortedBoundingBox",
    "SampleDistortedBoundingBoxV2",
    "StatelessSampleDistortedBoundingBox",
    shape=fixed([3], [3], [1, 1, 4]),
)
def sample_crop(
    context: Context, image_size: np.ndarray, boxes: np.ndarray, covered: np.ndarray | None = None,
    seeds: np.ndarray | None = None, *, aspect_ratio_range: Sequence[float], area_range: Sequence[float],
    max_attempts: int, use_image_if_no_bounding_boxes: bool, min_object_covered: float = 0.0, seed: int = 0,
    seed2: int = 0,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """If no attempt succeeds, the crop is the whole image."""
    require_shape(image_size, [3], "image_size")
    require_scalar(share := np.array(min_object_covered if covered is None else covered, np.float32), "the cover")
    ratios, shares = np.array(aspect_ratio_range, np.float32), np.array(area_range, np.float32)
    if not (
        ratios.size == shares.size == 2 and ((ratios > 0) & (ratios < np.inf) & (shares > 0) & (shares <= 1)).all()
    ):
        raise invalid(
            f"aspect_ratio_range {ratios} must be two positive numbers, and area_range {shares} two in (0, 1]"
        )
    height, width = image_size[:2].tolist()
    if not (share >= 0 and max_attempts > 0 and 0 <= height < 2**31 - 1 and 0 <= width < 2**31 - 1):
        raise invalid(f"cannot try {max_attempts} times to cover {share} of an object in {height} by {width} pixels")
    if boxes.ndim != 3 or boxes.shape[2] != 4 or not ((boxes >= 0) & (boxes <= 1)).all():
        raise invalid(f"bounding_boxes must be [batch, boxes, 4], with coordinates in [0, 1], got {boxes}")
    if not boxes.size and not use_image_if_no_bounding_boxes:
        raise invalid("No bounding boxes provided as input. Set use_image_if_no_bounding_boxes to do without.")
    crop, scale = np.array([0, 0, height, width]), np.array([height, width] * 2, np.float32)
    objects = (boxes.reshape(-1, 4).T * scale[:, None]).astype(int, order="C") if boxes.size else crop[:, None]
    areas = ((objects[2] - objects[0]) * (objects[3] - objects[1])).astype(np.float32)
    objects, areas = objects.compress(areas >= 1, 1), areas[areas >= 1]
    pieces = [slice(start, start + _OBJECTS) for start in range(0, len(areas), _OBJECTS)]
    words = Words(reserve(context, seed, seed2, max_attempts) if seeds is None else Stream.from_seed(NUMPY, seeds))
    for _ in range(max_attempts):
        found = _attempt(words, height, width, shares, words.fraction() * (ratios[1] - ratios[0]) + ratios[0])
        if found is not None and any(_covers(found, objects[:, part], areas[part], share) for part in pieces):
            crop = found
            break
    begin, size = np.append(crop[:2], 0), np.append(crop[2:] - crop[:2], -1)
    return begin.astype(image_size.dtype), size.astype(image_size.dtype), (np.float32(crop) / scale).reshape(1, 1, 4)


not_differentiable("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2")
