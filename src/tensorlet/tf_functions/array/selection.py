"""Picking, scattering, sorting and searching elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, as_tensors
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import ragged_rows
from tensorlet.objects.ragged import combine, is_ragged, ragged_or_dense
from tensorlet.objects.ragged_rows import stack_partitions
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import (
    DTypeLike,
    TensorLike,
    axis_of,
    extent,
    extents,
    integers,
    is_composite,
    joined,
    known,
    positive_axis,
    product,
    sizes_of,
    swapped_with_last,
)


def slice(input_: TensorLike, begin: TensorLike, size: TensorLike, name: str | None = None) -> Tensor:
    """The block of `size` at `begin`. A size of -1 takes the rest."""
    return ops.Slice(input_, begin, size, name=name)


def strided_slice(
    input_: TensorLike,
    begin: TensorLike,
    end: TensorLike,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """What indexing with brackets is made of."""
    return ops.StridedSlice(
        input_,
        begin,
        end,
        ops.OnesLike(begin) if strides is None else strides,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
        name=name,
    )


def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices at `indices` along `axis`, which by default is the first after the `batch_dims`."""
    axis = batch_dims if axis is None else axis
    if is_composite(params) or is_composite(indices):
        (axis,) = integers(axis, "axis")
        axis = axis if axis >= 0 else positive_axis(axis, len(np.shape(params)))
        batch_dims += len(np.shape(indices)) if batch_dims < 0 else 0
        if not 0 <= batch_dims <= axis:
            raise ValueError(f"`batch_dims` = {batch_dims} must be from 0 to `axis` = {axis}.")
        return ragged_rows.gather(params, indices, axis, batch_dims)
    if hasattr(params, "sparse_read") and not batch_dims and isinstance(axis, int) and axis == 0:
        return params.sparse_read(indices, name=name)
    return ops.GatherV2(params, indices, axis, batch_dims=batch_dims, name=name)


def gather_nd(
    params: TensorLike, indices: TensorLike, batch_dims: int = 0, name: str | None = None, bad_indices_policy: str = ""
) -> Tensor:
    """The slices whose coordinates are in the last axis of `indices`."""
    (batch_dims,) = integers(batch_dims, "batch_dims")
    if is_ragged(params) or is_ragged(indices):
        if batch_dims or bad_indices_policy not in ("", "DEFAULT"):
            raise ValueError("With a ragged tensor, tf.gather_nd takes neither `batch_dims` nor `bad_indices_policy`.")
        return ragged_rows.gather_nd(params, indices)
    if hasattr(params, "sparse_read") and not (batch_dims or bad_indices_policy):
        return params.gather_nd(indices, name=name)
    if batch_dims:
        indices = as_tensor(indices)
        outer = extents(indices, "gather_nd")[:-1]
        if not 0 < batch_dims <= len(outer):
            raise ValueError(f"`batch_dims` = {batch_dims} must be less than the rank of `indices`, {len(outer) + 1}.")
        columns = []
        for axis in range(batch_dims):
            line = ops.Reshape(ops.Range(0, outer[axis], 1), [-1] + [1] * (len(outer) - axis))
            columns.append(ops.BroadcastTo(cast(line, indices.dtype), [*outer, 1]))
        indices = ops.ConcatV2([*columns, indices], -1)
    return ops.GatherNd(params, indices, bad_indices_policy=bad_indices_policy, name=name)


def boolean_mask(tensor: TensorLike, mask: TensorLike, axis: Any = None, name: str | None = "boolean_mask") -> Tensor:
    """The slices where `mask`, which spans the axes from `axis` on, is true."""
    tensor, mask, axis = as_tensor(tensor), as_tensor(mask), 0 if axis is None else known(axis)
    rank = mask.shape.rank
    if not rank:
        raise ValueError("A mask cannot be a scalar, and its rank must be known.")
    if isinstance(axis, int):
        tensor.shape[axis : axis + rank].assert_is_compatible_with(mask.shape)
    if rank > 1:
        sizes = sizes_of(tensor) if isinstance(axis, int) else ops.Shape(tensor)
        tensor = ops.Reshape(tensor, joined(sizes[:axis], [product(sizes[axis : axis + rank])], sizes[axis + rank :]))
    return ops.GatherV2(tensor, ops.Squeeze(ops.Where(ops.Reshape(mask, [-1])), squeeze_dims=[1]), axis, name=name)


def where(condition: TensorLike, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Takes `x` where the condition holds and `y` elsewhere. Without them, the coordinates where it holds."""
    if x is None and y is None:
        return (
            ragged_rows.coordinates(ragged_or_dense(condition))
            if is_ragged(condition)
            else ops.Where(condition, name=name)
        )
    if x is None or y is None:
        raise ValueError("`x` and `y` must both be given, or neither.")
    if is_ragged(condition) or is_ragged(x) or is_ragged(y):
        return combine(lambda *parts: ops.SelectV2(*parts, name=name), condition, x, y)
    return ops.SelectV2(condition, x, y, name=name)


def scatter_nd(
    indices: TensorLike, updates: TensorLike, shape: TensorLike, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Zeros, with `updates` added at `indices`."""
    return ops.ScatterNd(indices, updates, shape, bad_indices_policy=bad_indices_policy, name=name)


def tensor_scatter_nd_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """A copy with `updates` at `indices`."""
    return ops.TensorScatterUpdate(tensor, indices, updates, name=name)


def tensor_scatter_nd_add(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A copy with `updates` added at `indices`."""
    return ops.TensorScatterAdd(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)


def tensor_scatter_nd_sub(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A copy with `updates` subtracted at `indices`."""
    return ops.TensorScatterSub(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)


def tensor_scatter_nd_max(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A copy raised to `updates` at `indices`."""
    return ops.TensorScatterMax(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)


def tensor_scatter_nd_min(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """A copy lowered to `updates` at `indices`."""
    return ops.TensorScatterMin(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)


def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Deals slices out to the numbered partitions."""
    if is_ragged(data) or is_ragged(partitions):
        if not isinstance(num_partitions, int) or num_partitions < 0:
            raise TypeError(f"`num_partitions` must be an int that is not negative, not {num_partitions!r}.")
        return [*map(stack_partitions(data, partitions, num_partitions).__getitem__, range(num_partitions))]
    return ops.DynamicPartition(data, partitions, num_partitions=num_partitions, name=name)


def dynamic_stitch(indices: TensorLike, data: TensorLike, name: str | None = None) -> Tensor:
    """Interleaves the slices of several tensors."""
    return ops.DynamicStitch(indices, data, name=name)


def unique(x: TensorLike, out_idx: DTypeLike = dtypes.int32, name: str | None = None) -> Any:
    """The distinct elements `y`, in order of appearance, and each element's `idx` among them."""
    return ops.Unique(x, out_idx=out_idx, name=name)


def unique_with_counts(x: TensorLike, out_idx: DTypeLike = dtypes.int32, name: str | None = None) -> Any:
    """`unique`, and each one's `count`."""
    return ops.UniqueWithCounts(x, out_idx=out_idx, name=name)


def unravel_index(indices: TensorLike, dims: TensorLike, name: str | None = None) -> Tensor:
    """The coordinates of flat indices."""
    return ops.UnravelIndex(indices, dims, name=name)


def invert_permutation(x: TensorLike, name: str | None = None) -> Tensor:
    """The permutation that undoes `x`."""
    return ops.InvertPermutation(x, name=name)


def top_k(
    input: TensorLike,
    k: TensorLike = 1,
    sorted: bool = True,
    index_type: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> Any:
    """The `values` and `indices` of the `k` greatest along the last axis."""
    return ops.TopKV2(input, k, sorted=sorted, index_type=index_type, name=name)


def _approximate(largest: bool, title: str) -> Callable[..., Any]:
    def best(
        operand: TensorLike,
        k: int,
        reduction_dimension: int = -1,
        recall_target: float = 0.95,
        reduction_input_size_override: int = -1,
        aggregate_to_topk: bool = True,
        name: str | None = None,
    ) -> Any:
        """The `values` and `indices` of the `k` most extreme along an axis. On a CPU the answer is exact."""
        return ops.ApproxTopK(
            operand,
            k=k,
            reduction_dimension=reduction_dimension,
            recall_target=recall_target,
            is_max_k=largest,
            reduction_input_size_override=reduction_input_size_override,
            aggregate_to_topk=aggregate_to_topk,
            name=name,
        )

    best.__name__ = best.__qualname__ = title
    return best


approx_max_k, approx_min_k = _approximate(True, "approx_max_k"), _approximate(False, "approx_min_k")


def in_top_k(targets: TensorLike, predictions: TensorLike, k: TensorLike, name: str | None = None) -> Tensor:
    """Whether each target class is among its row's `k` best."""
    return ops.InTopKV2(predictions, targets, k, name=name)


def _ordered(values: TensorLike, axis: TensorLike, direction: str, output: int, name: str | None) -> Tensor:
    """Output 0 is the sorted values and 1 their indices. Equal values keep their order."""
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"`direction` must be ASCENDING or DESCENDING, not {direction!r}.")
    x, (axis,) = as_tensor(values), integers(axis, "axis")
    order = None
    if axis != -1:
        order = swapped_with_last(x, axis_of(x, axis))
        x = ops.Transpose(x, order)
    mirror = ops.Identity if direction == "DESCENDING" else ops.Invert if x.dtype.is_integer else ops.Neg
    result = ops.TopKV2(mirror(x), extent(x, -1))[output]
    result = result if order is None else ops.Transpose(result, order)
    return (ops.Identity if output else mirror)(result, name=name)


def sort(values: TensorLike, axis: TensorLike = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    """Sorts along an axis."""
    return _ordered(values, axis, direction, 0, name)


def argsort(
    values: TensorLike,
    axis: TensorLike = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The indices that sort along an axis. The sort is always stable."""
    return _ordered(values, axis, direction, 1, name)


def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where each value would be inserted in the last axis to keep it sorted."""
    if side not in ("left", "right"):
        raise ValueError(f"`side` must be 'left' or 'right', not {side!r}.")
    sequence, values = as_tensors(sorted_sequence, values)
    if 0 in (sequence.shape.rank, values.shape.rank):
        raise ValueError(f"Neither operand can be a scalar, but the shapes are {sequence.shape} and {values.shape}.")
    rows = [ops.Reshape(x, [product(sizes_of(x)[:-1]), extent(x, -1)]) for x in (sequence, values)]
    found = (ops.LowerBound if side == "left" else ops.UpperBound)(*rows, out_type=out_type)
    return ops.Reshape(found, ops.Shape(values, out_type=dtypes.int64), name=name)
