"""Random crops that cover an object, and points that cover a cube evenly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.seeds import seed_attrs
from tensorlet.tf_functions.operands import DTypeLike, TensorLike

Range = Sequence[float] | None


def _given(*values: Any) -> dict[str, Any]:
    names = "aspect_ratio_range", "area_range", "max_attempts", "use_image_if_no_bounding_boxes"
    return {name: value for name, value in zip(names, values) if value is not None}


def sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int | None = 0,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Range = None,
    area_range: Range = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """The `begin` and `size` for `tf.slice`, and the crop as a box. A seed of 0 is no seed."""
    attrs = _given(aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes)
    attrs |= seed_attrs(seed) if seed else {}
    return ops.SampleDistortedBoundingBoxV2(image_size, bounding_boxes, min_object_covered, name=name, **attrs)


def sample_distorted_bounding_box_v1(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Range = None,
    area_range: Range = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """The same, with the op's own two seeds."""
    attrs = _given(aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes)
    attrs |= {"seed": seed or 0, "seed2": seed2 or 0}
    return ops.SampleDistortedBoundingBoxV2(image_size, bounding_boxes, min_object_covered, name=name, **attrs)


def stateless_sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: TensorLike,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Range = None,
    area_range: Range = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """The same crop whenever the two seeds are the same."""
    attrs = _given(aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes)
    inputs = image_size, bounding_boxes, min_object_covered, seed
    return ops.StatelessSampleDistortedBoundingBox(*inputs, name=name, **attrs)


def sobol_sample(
    dim: TensorLike,
    num_results: TensorLike,
    skip: TensorLike = 0,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """`num_results` points of the Sobol sequence in `dim` dimensions, after the first `skip`."""
    return ops.SobolSample(dim, num_results, skip, dtype=dtype, name=name)
