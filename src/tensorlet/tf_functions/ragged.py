"""`tf.ragged`."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest, ragged_rows, values
from tensorlet.objects.graphs.graph import placeholder as dense_placeholder
from tensorlet.objects.ragged import (
    RaggedTensor,
    aligned,
    as_rows,
    count_rows,
    ensure,
    equal_vectors,
    expand_dims,
    is_ragged,
    map_values,
    ragged_or_dense,
    splits_dtype,
    take,
    with_shared_rows,
)
from tensorlet.objects.ragged_values import RaggedTensorValue
from tensorlet.objects.sparse import SparseTensor, SparseTensorValue
from tensorlet.tf_functions.array import shaping
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import (
    DTypeLike,
    TensorLike,
    known_rank,
    positive_axis,
)
from tensorlet.tf_functions.row_partition import RowPartition
from tensorlet.tf_functions.sparse import DEFAULT_HASH_KEY, sparse_of


def _is_row(item: TensorLike) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _flattened(pylist: TensorLike, ragged_rank: Any, inner_shape: Any) -> tuple[Any, Any, list[np.ndarray]]:
    """The flat values of nested lists, their shape if that is given, and each ragged axis's splits."""
    if is_ragged(pylist):
        raise TypeError("`pylist` must be nested lists, not a ragged tensor.")
    if (ragged_rank or 0) < 0:
        raise ValueError(f"`ragged_rank` must not be negative, but is {ragged_rank}.")
    if not _is_row(pylist):
        if ragged_rank or inner_shape:
            raise ValueError(f"The scalar {pylist!r} has no ragged or inner axes.")
        return pylist, None, []
    levels, splits = [list(pylist)], list[np.ndarray]()
    while any(map(_is_row, levels[-1])) or len(splits) < (ragged_rank or 0):
        if not all(map(_is_row, levels[-1])) or len(splits) > 64:
            raise ValueError("All scalars must be nested equally deeply, and deeper than `ragged_rank`.")
        splits.append(np.cumsum([0, *map(len, levels[-1])]))
        levels.append([item for row in levels[-1] for item in row])
    depth = ragged_rank
    if depth is None:
        depth = len(splits) if inner_shape is None else max(len(splits) - len(inner_shape), min(len(splits), 1))
    inner = [set(np.diff(level).tolist()) for level in splits[depth:]]
    wanted = [min(lengths) for lengths in inner] if inner_shape is None else list(inner_shape)
    if inner != [{size} for size in wanted[: None if levels[-1] else len(inner)]]:
        raise ValueError(f"The values below {depth} ragged axes must all have the shape {wanted}.")
    return levels[-1], [len(levels[depth]), *wanted], splits[:depth]


def constant(
    pylist: TensorLike,
    dtype: DTypeLike = None,
    ragged_rank: Any = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: DTypeLike = dtypes.int64,
) -> Any:
    """Makes a ragged tensor from nested lists. By default every axis but the first is ragged."""
    flat, shape, splits = _flattened(pylist, ragged_rank, inner_shape)
    return RaggedTensor.from_nested_row_splits(
        values.constant(flat, dtype, shape), [as_tensor(part, row_splits_dtype) for part in splits], validate=False
    )


def constant_value(
    pylist: TensorLike,
    dtype: Any = None,
    ragged_rank: Any = None,
    inner_shape: Any = None,
    row_splits_dtype: Any = "int64",
) -> Any:
    """`constant`, but the result is made of NumPy arrays, as a session takes them."""
    flat, shape, splits = _flattened(pylist, ragged_rank, inner_shape)
    result: Any = np.array(flat, getattr(dtype, "as_numpy_dtype", dtype)) if shape else flat
    result = result.reshape(shape) if shape else result
    for part in reversed(splits):
        result = RaggedTensorValue(result, part.astype(as_dtype(row_splits_dtype).storage))
    return result


def placeholder(dtype: DTypeLike, ragged_rank: int, value_shape: Any = None, name: str | None = None) -> Any:
    """Feed it a `RaggedTensorValue`. Each of its flat values has the `value_shape`."""
    if not ragged_rank:
        return dense_placeholder(dtype, value_shape, name)
    scope = name or "RaggedPlaceholder"
    flat = dense_placeholder(dtype, TensorShape([None]) + TensorShape(value_shape), f"{scope}/flat_values")
    splits = [dense_placeholder(dtypes.int64, [None], f"{scope}/row_splits_{i}") for i in builtins.range(ragged_rank)]
    return RaggedTensor.from_nested_row_splits(flat, splits, validate=False)


def range(
    starts: TensorLike,
    limits: Any = None,
    deltas: TensorLike = 1,
    dtype: DTypeLike = None,
    name: str | None = None,
    row_splits_dtype: DTypeLike = dtypes.int64,
) -> RaggedTensor:
    """A row for each range."""
    parts = [as_tensor(part) for part in ((0, starts, deltas) if limits is None else (starts, limits, deltas))]
    dtype = dtype or max(
        (part.dtype for part in parts), key=[dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64].index
    )
    splits, flat = ops.RaggedRange(*(cast(part, dtype) for part in parts), Tsplits=row_splits_dtype, name=name)
    return RaggedTensor(flat, splits)


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `op` with the `flat_values` of each ragged argument, and gives the result their rows."""
    found = [ragged_or_dense(x) for x in nest.flatten([args, kwargs]) if is_ragged(x)]
    if not found:
        return op(*args, **kwargs)
    first = found[0]
    args, kwargs = nest.map_structure(
        lambda x: aligned(first, ragged_or_dense(x)) if is_ragged(x) else x, (args, kwargs)
    )
    result = ragged_or_dense(op(*args, **kwargs))
    if not result.shape[:1].is_compatible_with(first.flat_values.shape[:1]):
        raise ValueError(
            f"`op` must keep the number of flat values, but made {first.flat_values.shape} {result.shape}."
        )
    return with_shared_rows(found, result)


def boolean_mask(data: TensorLike, mask: TensorLike, name: str | None = None) -> Any:
    """Keeps the elements where `mask` is true, and all of the mask's axes."""
    data, mask = ragged_or_dense(data), ragged_or_dense(mask, dtypes.bool)
    if not (rank := known_rank(mask, "ragged.boolean_mask")):
        raise ValueError("A mask cannot be a scalar.")
    if rank == 1:
        same = ops.Equal(count_rows(data), count_rows(mask))
        return take(data, ops.Where(ensure(mask, same, "The mask's rows differ from the data's"))[:, 0])
    data, mask = (as_rows(x, 1, splits_dtype(data, mask)) for x in (data, mask))
    same = equal_vectors(data.row_splits, mask.row_splits)
    mask = map_values(mask, lambda flat: ensure(flat, same, "The mask's rows differ from the data's"))
    kept = boolean_mask(data.values, mask.values)
    if rank > 2:
        return RaggedTensor(kept, data.row_splits)
    lengths = ragged_rows.reduce("Sum", cast(mask, data.row_splits.dtype), 1, False)
    return RaggedTensor.from_row_lengths(kept, lengths, validate=False)


def stack(values: TensorLike, axis: TensorLike = 0, name: str | None = None) -> Any:
    """Joins tensors, whose extents may differ, along a new axis."""
    parts = [ragged_or_dense(x) for x in (values if isinstance(values, list | tuple) else [values])]
    if not parts:
        raise ValueError("`values` must not be empty.")
    rank = max(known_rank(x, "ragged.stack") for x in parts)
    axis, dense = positive_axis(axis, rank + 1), not any(map(is_ragged, parts))
    if dense and rank == 1 and axis == 0:
        return RaggedTensor.from_row_lengths(shaping.concat(parts, 0), as_tensor([*map(ops.Size, parts)]))
    if dense and axis >= rank - 1:
        return shaping.stack(parts, axis)
    parts = [as_rows(x, 1, splits_dtype(*parts)) for x in parts]
    return ragged_rows.concat([expand_dims(x, axis) for x in parts], axis)


def stack_dynamic_partitions(
    data: TensorLike, partitions: TensorLike, num_partitions: TensorLike, name: str | None = None
) -> RaggedTensor:
    """Row `i` has the slices of `data` whose number in `partitions` is `i`, in order."""
    return ragged_rows.stack_partitions(data, partitions, num_partitions)


def _cross(inputs: Any, hashed: bool, num_buckets: int, hash_key: int, name: str | None) -> RaggedTensor:
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"`inputs` must be a list, not {type(inputs).__name__}.")
    kinds: dict[str, list[Any]] = {"R": [], "S": [], "D": []}
    order = ""
    for given in inputs:
        x = sparse_of(given) if isinstance(given, SparseTensor | SparseTensorValue) else ragged_or_dense(given)
        if not (x.dtype.is_integer or x.dtype is dtypes.string) or getattr(x, "ragged_rank", 1) != 1:
            raise ValueError(f"Only matrices of integers or strings can be crossed, not {x!r}.")
        order += "S" if isinstance(x, SparseTensor) else "R" if is_ragged(x) else "D"
        kinds[order[-1]].append(cast(x, dtypes.int64) if x.dtype.is_integer else x)
    ragged, sparse, dense = kinds.values()
    parts = [[getattr(x, part) for x in ragged] for part in ("values", "row_splits")]
    parts += [[getattr(x, part) for x in sparse] for part in ("indices", "values", "dense_shape")]
    return RaggedTensor(
        *ops.RaggedCross(
            *parts,
            dense,
            input_order=order,
            hashed_output=hashed,
            num_buckets=num_buckets,
            hash_key=(hash_key + 2**63) % 2**64 - 2**63,
            out_values_type=dtypes.int64 if hashed else dtypes.string,
            out_row_splits_type=splits_dtype(*ragged),
            name=name,
        )
    )


def cross(inputs: Any, name: str | None = None) -> RaggedTensor:
    """For each row, every combination of one value from each ragged, sparse or dense input, joined as text."""
    return _cross(inputs, False, 0, DEFAULT_HASH_KEY, name)


def cross_hashed(inputs: Any, num_buckets: int = 0, hash_key: Any = None, name: str | None = None) -> RaggedTensor:
    """A hash of each combination that `cross` makes, modulo `num_buckets` if that is not 0."""
    return _cross(inputs, True, num_buckets or 0, DEFAULT_HASH_KEY if hash_key is None else hash_key, name)


def row_splits_to_segment_ids(splits: TensorLike, name: str | None = None, out_type: DTypeLike = None) -> Tensor:
    """The row of each value."""
    if not as_tensor(splits, dtype_hint=dtypes.int64).dtype.is_integer:
        raise ValueError("`splits` must be integers.")
    rows = RaggedTensor.from_row_splits([], splits, validate=False)
    return cast(rows.value_rowids(), out_type or rows.row_splits.dtype)


def segment_ids_to_row_splits(
    segment_ids: TensorLike, num_segments: Any = None, out_type: DTypeLike = None, name: str | None = None
) -> Tensor:
    """Where each row starts and ends."""
    return cast(
        RowPartition.from_value_rowids(as_tensor(segment_ids, dtype_hint=dtypes.int64), num_segments).row_splits(),
        out_type or getattr(segment_ids, "dtype", dtypes.int64),
    )
