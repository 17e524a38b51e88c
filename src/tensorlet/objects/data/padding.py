"""The shapes and values of `padded_batch`, and the buckets of `bucket_by_sequence_length`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects import nest
from tensorlet.objects.data.elements import ElementLayout, leaves_like, parts_of
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.values import checked


def _cast_to_int64(value: Any) -> Tensor:
    return ops.Cast(as_tensor(value, dtype_hint=dtypes.int64), DstT=dtypes.int64)


def shape_vector(shape: Any, otherwise: Any = -1) -> Tensor:
    """`otherwise` takes the place of unknown extents."""
    if isinstance(shape, Tensor):
        if shape.shape.rank not in (1, None) or shape.dtype is not dtypes.int64:
            raise (TypeError if shape.shape.rank == 1 else ValueError)(
                f"A padded shape must be a vector of int64, but is {shape.dtype.name} of shape {shape.shape}."
            )
        return shape
    if isinstance(shape, TensorShape) and shape.rank is None:
        raise ValueError("`padded_shapes` must be given for a component of unknown rank.")
    extents = [otherwise if n is None else n for n in (shape if np.iterable(shape) else [shape])]
    if any(isinstance(n, Tensor) for n in extents):
        return ops.Pack([*map(_cast_to_int64, extents)])
    return as_tensor(np.array(extents, np.int64))


def known_shape(vector: Tensor) -> TensorShape:
    """The shape that a tensor holds, as far as it is known."""
    if isinstance(vector, SymbolicTensor):
        return vector._fact.as_shape()
    return TensorShape([None if n < 0 else n for n in vector.numpy().tolist()])


def _shapes(layout: ElementLayout, padded_shapes: Any) -> list[Any]:
    for spec in layout.leaves:
        if not isinstance(spec, TensorSpec):
            raise TypeError(f"`padded_batch` takes only dense tensors, but the elements have a {spec}.")
    return list(layout.shapes) if padded_shapes is None else leaves_like(layout.spec, padded_shapes)


def _fill(value: Any, spec: TensorSpec) -> Tensor:
    if value is None:
        return as_tensor(b"" if spec.dtype is dtypes.string else np.zeros((), spec.dtype.storage), spec.dtype)
    tensor = as_tensor(value, dtype_hint=spec.dtype) if not isinstance(value, np.generic) else as_tensor(value)
    if not tensor.shape.is_compatible_with([]):
        raise ValueError(f"A padding value must be a scalar, but has shape {tensor.shape}.")
    if tensor.dtype is not spec.dtype:
        raise TypeError(f"A padding value is {tensor.dtype.name}, but its component is {spec.dtype.name}.")
    return tensor


def padding(layout: ElementLayout, padded_shapes: Any, values: Any) -> tuple[ElementLayout, list[Tensor], list[Tensor]]:
    """The layout of a padded element, and each component's shape and value."""
    vectors = [*map(shape_vector, _shapes(layout, padded_shapes))]
    specs = [TensorSpec(known_shape(vector), dtype) for vector, dtype in zip(vectors, layout.types)]
    for before, after in zip(layout.shapes, [spec.shape for spec in specs]):
        if None not in (before.rank, after.rank) and (
            before.rank != after.rank or any(m is not None and (n or 0) > m for n, m in zip(before, after))
        ):
            raise ValueError(f"The padded shape {after} is not compatible with the shape {before} of its component.")
    fills = [values] * len(specs) if parts_of(values) is None else leaves_like(layout.spec, values)
    return ElementLayout(nest.pack_sequence_as(layout.spec, specs)), vectors, [*map(_fill, fills, specs)]


def bucket_of(length_of: Callable[..., Any], boundaries: Sequence[int]) -> Callable[..., Tensor]:
    def bucket(*element: Any) -> Tensor:
        reached = ops.GreaterEqual(_cast_to_int64(length_of(*element)), _cast_to_int64(list(boundaries)))
        return ops.Sum(ops.Cast(reached, DstT=dtypes.int64), 0)

    return bucket


def boundary_shapes(layout: ElementLayout, padded_shapes: Any, boundaries: Sequence[int], bucket: Tensor) -> Any:
    """The padded shapes, with the longest length that a bucket takes in place of unknown extents."""
    message = "When pad_to_bucket_boundary=True, elements must have length < max(bucket_boundaries)."
    length = ops.GatherV2(_cast_to_int64(list(boundaries)), checked(bucket, bucket < len(boundaries), message), 0) - 1
    return nest.pack_sequence_as(layout.spec, [shape_vector(s, length) for s in _shapes(layout, padded_shapes)])
