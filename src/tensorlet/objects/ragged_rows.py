"""Joining, rearranging and reducing ragged tensors. Each function takes dense tensors too, where its recursion ends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.ragged import (
    RaggedTensor,
    as_rows,
    combine,
    count_rows,
    ensure,
    equal_vectors,
    expand_dims,
    is_ragged,
    levels,
    ragged_or_dense,
    splits_dtype,
    take,
)
from tensorlet.objects.values import checked


def concat(parts: Sequence[Any], axis: int) -> Any:
    if not any(map(is_ragged, parts)):
        return ops.ConcatV2(list(parts), axis) if len(parts) > 1 else parts[0]
    dtype = next(filter(is_ragged, parts)).dtype
    parts = [ragged_or_dense(x, dtype if isinstance(x, list | tuple) else None) for x in parts]
    if len({x.shape.rank for x in parts} - {None}) > 1:
        raise ValueError(f"Tensors of the shapes {[x.shape for x in parts]} cannot be joined, as their ranks differ.")
    depth, dtype = max(len(levels(x)) for x in parts), splits_dtype(*parts)
    parts = [as_rows(x, depth, dtype) for x in parts]
    first, axis = parts[0], max(parts, key=lambda x: x.shape.rank or 0)._axis(axis)
    for x in parts[1:] if axis else ():
        same = equal_vectors(first.row_splits, x.row_splits) if axis > 1 else ops.Equal(first.nrows(), x.nrows())
        splits = ensure(first.row_splits, same, f"The tensors must match before axis {axis}")
        first = RaggedTensor(first.values, splits, first._row_length)
    if axis > 1:
        return first.with_values(concat([x.values for x in parts], axis - 1))
    lengths, uniform = concat([x.row_lengths() for x in parts], 0), [x.shape[1] for x in parts]
    joined = RaggedTensor.from_row_lengths(concat([x.values for x in parts], 0), lengths, validate=False)
    if not axis:
        return RaggedTensor(joined.values, joined.row_splits, uniform[0] if len(set(uniform)) == 1 else None)
    order = ops.Transpose(ops.Reshape(ops.Range(0, joined.nrows(), 1), [len(parts), first.nrows()]), [1, 0])
    interleaved = joined._gather(ops.Reshape(order, [-1]))
    return RaggedTensor(
        interleaved.values, interleaved.row_splits[:: len(parts)], None if None in uniform else sum(uniform)
    )


def split(x: RaggedTensor, sizes: Any, count: int, axis: int) -> list[Any]:
    """Cuts into `count` parts along an axis that is not ragged. Without `sizes` they are equal."""
    axis = x._axis(axis)
    if 0 < axis <= x.ragged_rank and levels(x)[axis - 1].uniform_row_length is None:
        raise ValueError(f"Axis {axis} of the shape {x.shape} is ragged, and cannot be split.")
    total = x.bounding_shape(axis)
    sizes = ops.Fill([count], total // count) if sizes is None else cast(sizes, total.dtype)
    fits = ops.Equal(ops.Sum(sizes, 0), total) & ops.Equal(ops.Size(sizes), count) & (sizes >= 0)
    bounds = ops.Pad(ops.Cumsum(ensure(sizes, fits, "An axis of", total, "cannot be split into", sizes), 0), [[1, 0]])
    return [x[(*[slice(None)] * axis, slice(bounds[i], bounds[i + 1]))] for i in range(count)]


def stack_partitions(x: Any, ids: Any, count: Any) -> RaggedTensor:
    """Row `i` has the slices whose id is `i`, in order."""
    x, ids, message = ragged_or_dense(x), ragged_or_dense(ids), "The partitions' rows differ from the data's"
    if ids.shape.rank is None or ids.shape.rank > (x.shape.rank or ids.shape.rank):
        raise ValueError(f"The partitions' shape {ids.shape} must be known to begin the data's, {x.shape}.")
    if ids.shape.rank == 0:
        return stack_partitions(expand_dims(x, 0), ids[None], count)
    if ids.shape.rank > 1:
        x, ids = as_rows(x), as_rows(ids)
        count = ensure(as_tensor(count), equal_vectors(x.row_splits, ids.row_splits), message)
        return stack_partitions(x.values, ids.values, count)
    ids = ensure(cast(ids, splits_dtype(x)), ops.Equal(count_rows(x), count_rows(ids)), message)
    order = ops.TopKV2(-ids, ops.Size(ids)).indices
    return RaggedTensor.from_value_rowids(take(x, order), take(ids, order), count)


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
    x, indices = ragged_or_dense(x), ragged_or_dense(indices)
    if not (isinstance(x, RaggedTensor) or isinstance(indices, RaggedTensor)):
        return ops.GatherV2(x, indices, axis, batch_dims=batch_dims)
    if not axis:
        return indices._map(lambda flat: take(x, flat)) if isinstance(indices, RaggedTensor) else take(x, indices)
    dtype = splits_dtype(x, indices)
    x = as_rows(x, 1, dtype)
    if not batch_dims:
        if axis > 1:
            return x.with_values(gather(x.values, indices, axis - 1, 0))
        indices = take(expand_dims(indices, 0), ops.Fill([x.nrows()], 0))
    else:
        same = ops.Equal(x.nrows(), count_rows(indices, dtype))
        x = RaggedTensor(x.values, ensure(x.row_splits, same, "The batch axes must match"), x._row_length)
    if batch_dims and axis > 1:
        if batch_dims == 1:  # each value takes its row's indices
            indices = take(indices, x.value_rowids())
        else:
            indices = as_rows(indices, 1, dtype)
            same = equal_vectors(x.row_splits, indices.row_splits)
            x = RaggedTensor(x.values, ensure(x.row_splits, same, "The batch axes must match"), x._row_length)
            indices = indices.values
        return x.with_values(gather(x.values, indices, axis - 1, max(batch_dims - 1, 1)))
    column = (slice(None), *[None] * (len(indices.shape) - 1))
    wide = combine(lambda flat: cast(flat, dtype), indices)
    inside = reduce("All", (wide >= 0) & (wide < x.row_lengths()[column]), [*range(len(wide.shape))], False)
    starts = checked(x.row_starts(), inside, "An index to gather is outside its row")
    return gather(x.values, wide + starts[column], 0, 0)


def gather_nd(x: Any, indices: Any) -> Any:
    """`tf.gather_nd`, without batch axes."""
    x, indices = ragged_or_dense(x), ragged_or_dense(indices)
    if isinstance(indices, RaggedTensor) and indices.flat_values.shape.rank != 1:
        return indices._map(lambda flat: gather_nd(x, flat))
    if isinstance(indices, RaggedTensor) or not indices.shape.rank or indices.shape[-1] is None:
        raise ValueError(f"The last axis of the indices must be dense, and of known length: {indices.shape}.")
    if not isinstance(x, RaggedTensor):
        return ops.GatherNd(x, indices)
    if not indices.shape[-1]:
        return take(expand_dims(x, 0), ops.Fill(ops.Shape(indices)[:-1], 0))
    indices = cast(indices, x.row_splits.dtype)
    rows = indices[..., 0]
    if indices.shape[-1] == 1:
        return take(x, rows)
    places = indices[..., 1]
    inside = ops.All(ops.Reshape((places >= 0) & (places < take(x.row_lengths(), rows)), [-1]), 0)
    places = checked(places, inside, "An index to gather is outside its row") + take(x.row_splits, rows)
    return gather_nd(x.values, ops.ConcatV2([places[..., None], indices[..., 2:]], -1))


def coordinates(mask: Any) -> Tensor:
    """`tf.where` of a condition alone."""
    if not isinstance(mask, RaggedTensor):
        return ops.Where(mask)
    found = coordinates(mask.values)
    outer = take(ops.Pack([mask.value_rowids(), mask._columns()], axis=1), found[:, 0])
    return ops.ConcatV2([cast(outer, dtypes.int64), found[:, 1:]], 1)


def running_sums(x: Any, axis: int, **attrs: bool) -> Any:
    """`tf.cumsum`. Along a ragged axis the rows are padded, since differences of one long sum would lose digits."""
    if not isinstance(x, RaggedTensor):
        return ops.Cumsum(x, axis, **attrs)
    if (axis := x._axis(axis)) > 1:
        return x.with_values(running_sums(x.values, axis - 1, **attrs))
    return x.with_flat_values(ops.GatherNd(ops.Cumsum(x.to_tensor(), axis, **attrs), _places(x)))


def _places(x: RaggedTensor) -> Tensor:
    """The coordinates of each of the flat values."""
    return coordinates(x.with_flat_values(ops.Fill([count_rows(x.flat_values)], True)))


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
    if (axes := static_value(axis)) is None:
        raise ValueError("The axes along which a ragged tensor is reduced must be known while tracing.")
    if not axes.size:
        return x
    *outer, axis = sorted({x._axis(int(i)) for i in axes.flat})
    if axis > 1:
        result = x.with_values(reduce(op, x.values, axis - 1, keepdims))
    else:
        ids, count = (x.value_rowids(), x.nrows()) if axis else (x._columns(), x.bounding_shape(1))
        result = segments(op, x.values, ids, count)
        result = expand_dims(result, axis) if keepdims else result
    return reduce(op, result, outer, keepdims) if outer else result


def segments(op: str, x: Any, ids: Any, count: Any, **attrs: Any) -> Any:
    """Reduces the rows that share an id, and drops those whose id is negative. Ragged rows go column by column."""
    x, ids = ragged_or_dense(x), ragged_or_dense(ids)
    if isinstance(ids, RaggedTensor):
        if not isinstance(x, RaggedTensor):
            raise ValueError("Ragged segment ids need ragged data.")
        count = ensure(
            as_tensor(count), equal_vectors(x.row_splits, ids.row_splits), "The ids' rows are not the data's"
        )
        return segments(op, x.values, ids.values, count, **attrs)
    if not isinstance(x, RaggedTensor):
        if op == "EuclideanNorm":
            return ops.Sqrt(ops.UnsortedSegmentSum(x * x, ids, count))
        return getattr(ops, f"UnsortedSegment{op}")(x, ids, count, **attrs)
    splits = ops.Pad(ops.Cumsum(ops.Maximum(ops.UnsortedSegmentMax(x.row_lengths(), ids, count), 0), 0), [[1, 0]])
    own = take(ids, x.value_rowids())
    places = ops.SelectV2(own < 0, -1, take(splits, ops.Maximum(own, 0)) + x._columns())
    return RaggedTensor(segments(op, x.values, places, splits[-1], **attrs), splits)
