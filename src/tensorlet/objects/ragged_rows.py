"""Joining, rearranging and reducing ragged tensors. Each function takes dense tensors too, where its recursion ends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import RaggedTensor, combine, expand_dims, take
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


def squeeze(x: Any, axis: int) -> Any:
    if not isinstance(x, RaggedTensor):
        return ops.Squeeze(x, squeeze_dims=[axis])
    if axis > 1:
        return x.with_values(squeeze(x.values, axis - 1))
    single = ops.All(ops.Equal(x.row_lengths() if axis else x.nrows()[None], 1), 0)
    return x._map(lambda flat: checked(flat, single, "An axis to squeeze must have the length 1")).values


def tile(x: Any, multiples: Sequence[Any]) -> Any:
    if not isinstance(x, RaggedTensor):
        return ops.Tile(x, multiples)
    down, across = (cast(as_tensor(count), x.row_splits.dtype) for count in multiples[:2])
    x, rows = x.with_values(tile(x.values, [1, *multiples[2:]])), ops.Range(0, x.nrows(), 1)
    values = take(x, ops.Reshape(ops.Tile(rows[:, None], [1, across]), [-1])).values
    return take(RaggedTensor(values, x.row_splits * across), ops.Tile(rows, [down]))


def gather(x: Any, indices: Any, axis: int, batch_dims: int) -> Any:
    """`tf.gather`, for an axis that is not negative."""
    x, indices = (part if isinstance(part, RaggedTensor) else as_tensor(part) for part in (x, indices))
    if not (isinstance(x, RaggedTensor) or isinstance(indices, RaggedTensor)):
        return ops.GatherV2(x, indices, axis, batch_dims=batch_dims)
    if not axis:
        return indices._map(lambda flat: take(x, flat)) if isinstance(indices, RaggedTensor) else take(x, indices)
    x = x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)
    if not batch_dims:
        if axis > 1:
            return x.with_values(gather(x.values, indices, axis - 1, 0))
        indices = take(expand_dims(indices, 0), ops.Fill([x.nrows()], 0))
    elif axis > 1:
        if batch_dims == 1:  # each value takes its row's indices
            indices = take(indices, x.value_rowids())
        else:
            indices = (indices if isinstance(indices, RaggedTensor) else RaggedTensor.from_tensor(indices)).values
        return x.with_values(gather(x.values, indices, axis - 1, max(batch_dims - 1, 1)))
    column = (slice(None), *[None] * (len(indices.shape) - 1))
    wide = combine(lambda flat, _: cast(flat, x.row_splits.dtype), indices, 0)
    inside = reduce("All", (wide >= 0) & (wide < x.row_lengths()[column]), [*range(len(wide.shape))], False)
    starts = checked(x.row_starts(), inside, "An index to gather is outside its row")
    return gather(x.values, wide + starts[column], 0, 0)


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
