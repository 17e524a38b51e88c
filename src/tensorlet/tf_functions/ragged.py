"""`tf.ragged`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import ragged_rows, values
from tensorlet.objects.ragged import RaggedTensor, aligned, map_values
from tensorlet.objects.values import checked
from tensorlet.tf_functions.array import selection, shaping
from tensorlet.tf_functions.math.numbers import cast
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, is_composite, known_rank


def _is_row(item: TensorLike) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def constant(
    pylist: TensorLike,
    dtype: DTypeLike = None,
    ragged_rank: Any = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: DTypeLike = dtypes.int64,
) -> Any:
    """Makes a ragged tensor from nested lists. By default every axis but the first is ragged."""
    if not _is_row(pylist):
        return values.constant(pylist, dtype)
    levels = [list(pylist)]
    splits: list[np.ndarray] = []
    while any(map(_is_row, levels[-1])) or len(splits) < (ragged_rank or 0):
        if not all(map(_is_row, levels[-1])) or len(splits) > 64:
            raise ValueError("All scalars must be nested equally deeply, and deeper than `ragged_rank`.")
        splits.append(np.cumsum([0, *map(len, levels[-1])]))
        levels.append([item for row in levels[-1] for item in row])
    depth = len(splits) - len(inner_shape or ()) if ragged_rank is None else ragged_rank
    shape = None if inner_shape is None else [len(levels[depth]), *inner_shape]
    flat = values.constant(levels[depth], dtype, shape)
    return RaggedTensor.from_nested_row_splits(
        flat, [as_tensor(part, row_splits_dtype) for part in splits[:depth]], validate=False
    )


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
    first = next((x for x in (*args, *kwargs.values()) if isinstance(x, RaggedTensor)), None)
    if first is None:
        return op(*args, **kwargs)

    def flat(x: TensorLike) -> Any:
        return (
            x
            if not isinstance(x, RaggedTensor)
            else aligned(first, x)
            if x.shape.rank == first.shape.rank
            else x.flat_values
        )

    return first.with_flat_values(op(*map(flat, args), **{key: flat(x) for key, x in kwargs.items()}))


def boolean_mask(data: TensorLike, mask: TensorLike, name: str | None = None) -> Any:
    """Keeps the elements where `mask` is true, and all of the mask's axes."""
    data, mask = (x if is_composite(x) else as_tensor(x) for x in (data, mask))
    if known_rank(mask, "ragged.boolean_mask") == 1:
        return selection.gather(data, ops.Where(mask)[:, 0])
    data, mask = (x if is_composite(x) else RaggedTensor.from_tensor(x) for x in (data, mask))
    same = ops.All(ops.Equal(data.row_splits, mask.row_splits), 0)
    mask = map_values(mask, lambda values: checked(values, same, "The mask's rows differ from the data's"))
    kept = boolean_mask(data.values, mask.values)
    if mask.shape.rank > 2:
        return data.with_values(kept)
    return RaggedTensor.from_row_lengths(
        kept, ragged_rows.reduce("Sum", cast(mask, dtypes.int64), 1, False), validate=False
    )


def stack(values: TensorLike, axis: TensorLike = 0, name: str | None = None) -> Any:
    """Joins tensors, whose extents may differ, along a new axis."""
    parts: list[Any] = [shaping.expand_dims(x, axis) for x in values]
    rank = known_rank(parts[0], "ragged.stack")
    if rank > 1 and not any(map(is_composite, parts)):
        parts = [RaggedTensor.from_tensor(x, ragged_rank=rank - 1, row_splits_dtype=dtypes.int32) for x in parts]
    return shaping.concat(parts, axis)


def row_splits_to_segment_ids(splits: TensorLike, name: str | None = None, out_type: DTypeLike = None) -> Tensor:
    """The row of each value."""
    return cast(RaggedTensor.from_row_splits([], splits, validate=False).value_rowids(), out_type or dtypes.int64)


def segment_ids_to_row_splits(
    segment_ids: TensorLike, num_segments: Any = None, out_type: DTypeLike = None, name: str | None = None
) -> Tensor:
    """Where each row starts and ends."""
    return cast(
        RaggedTensor.from_value_rowids(segment_ids, segment_ids, num_segments).row_splits,
        out_type or getattr(segment_ids, "dtype", dtypes.int64),
    )
