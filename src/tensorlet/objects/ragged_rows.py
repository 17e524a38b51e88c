"""Joining and reducing ragged tensors. Each function takes dense tensors too, where its recursion ends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor, expand_dims, take
from tensorlet.objects.values import checked


def concat(parts: Sequence[Any], axis: int) -> Any:
    first = next((part for part in parts if isinstance(part, RaggedTensor)), None)
    if first is None:
        return ops.ConcatV2(list(parts), axis)
    axis, dtype = first._axis(axis), first.row_splits.dtype
    parts = [
        (
            x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(as_tensor(x, first.dtype))
        ).with_row_splits_dtype(dtype)
        for x in parts
    ]
    if axis:
        shared = [x.row_splits if axis > 1 else x.nrows()[None] for x in parts]
        same, message = ops.All(ops.Equal(shared, shared[0]), [0, 1]), f"The tensors must match before axis {axis}"
        parts[-1] = parts[-1]._map(lambda values: checked(values, same, message))
    if axis > 1:
        return first.with_values(concat([x.values for x in parts], axis - 1))
    lengths = ops.ConcatV2([x.row_lengths() for x in parts], 0) if len(parts) > 1 else first.row_lengths()
    values = concat([x.values for x in parts], 0) if len(parts) > 1 else first.values
    joined = RaggedTensor.from_row_lengths(values, lengths, validate=False)
    if not axis:
        return joined
    order = ops.Transpose(ops.Reshape(ops.Range(0, joined.nrows(), 1), [len(parts), first.nrows()]), [1, 0])
    interleaved = joined._gather(ops.Reshape(order, [-1]))
    return RaggedTensor(interleaved.values, interleaved.row_splits[:: len(parts)])


def reduce(op: str, x: Any, axis: Any, keepdims: bool) -> Any:
    """Applies a reduction op, such as Sum, over one axis, several or all."""
    if not isinstance(x, RaggedTensor):
        return getattr(ops, op)(x, axis, keep_dims=keepdims)
    if axis is None:
        total = getattr(ops, op)(ops.Reshape(x.flat_values, [-1]), 0)
        return ops.Reshape(total, [1] * len(x.shape)) if keepdims else total
    if op == "Mean":
        return reduce("Sum", x, axis, keepdims) / reduce("Sum", x._map(ops.OnesLike), axis, keepdims)
    if op in ("All", "Any"):
        return (
            reduce("Min" if op == "All" else "Max", x._map(lambda flat: cast(flat, dtypes.int32)), axis, keepdims) > 0
        )
    *outer, axis = sorted(x._axis(int(i)) for i in np.ravel(axis))
    if axis > 1:
        result = x.with_values(reduce(op, x.values, axis - 1, keepdims))
    else:
        ids, count = (x.value_rowids(), x.nrows()) if axis else (x._columns(), x.bounding_shape(1))
        result = _segments(op, x.values, ids, count)
        result = expand_dims(result, axis) if keepdims else result
    return reduce(op, result, outer, keepdims) if outer else result


def _segments(op: str, x: Any, ids: Tensor, count: Tensor) -> Any:
    """Reduces the rows that share an id. Ragged rows are reduced column by column."""
    if not isinstance(x, RaggedTensor):
        if op == "EuclideanNorm":
            return ops.Sqrt(ops.UnsortedSegmentSum(x * x, ids, count))
        return getattr(ops, f"UnsortedSegment{op}")(x, ids, count)
    splits = ops.Pad(ops.Cumsum(ops.Maximum(ops.UnsortedSegmentMax(x.row_lengths(), ids, count), 0), 0), [[1, 0]])
    places = take(splits, take(ids, x.value_rowids())) + x._columns()
    return RaggedTensor(_segments(op, x.values, places, splits[-1]), splits)
