"""`tensor[key]`, as a strided slice or a boolean mask."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import Any

import numpy as np

from tensorlet.core import conversion, dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import dispatch
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import Dimension
from tensorlet.core.values import Tensor

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_BOUNDS = {int, type(None)}


def index(tensor: Tensor, key: Any) -> Tensor:
    if (parts := _constant_key(key)) is not None:
        arrays, dtype, attrs = _constant_operands(parts)
        bounds = [conversion.literal(array, dtype) for array in arrays]
        return dispatch("StridedSlice", (tensor, *bounds), attrs, "strided_slice")[0]
    if isinstance(key, bool) or (isinstance(key, AnyTensor | np.ndarray) and key.dtype == np.bool_):
        return _masked(tensor, as_tensor(key))
    bounds, masks = slice_operands(key)
    return ops.StridedSlice(tensor, *bounds, name="strided_slice", **masks)


def _constant_key(key: Any) -> tuple[Any, ...] | None:
    """A hashable form of a key that has only Python's integers in it, or None for any other key."""
    parts = []
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice:
            part = part.start, part.stop, part.step
            if not _BOUNDS.issuperset(map(type, part)):
                return None
        elif type(part) not in _BOUNDS and part is not Ellipsis:
            return None
        parts.append(part)
    return tuple(parts)


@lru_cache(4096)
def _constant_operands(parts: tuple[Any, ...]) -> tuple[list[Any], dtypes.DType, dict[str, int]]:
    bounds, masks = slice_operands(tuple(slice(*part) if type(part) is tuple else part for part in parts))
    return [bound._static_value() for bound in bounds], bounds[0].dtype, masks


def slice_operands(key: Any) -> tuple[list[Tensor], dict[str, int]]:
    """The `begin`, `end` and `strides` of a strided slice, and its masks."""
    masks = dict.fromkeys(_MASKS, 0)
    rows: list[tuple[Any, Any, Any]] = []
    for position, part in enumerate(key if isinstance(key, tuple | list) else (key,)):
        bit = 1 << position
        if isinstance(part, slice):
            part = slice(*(x.value if isinstance(x, Dimension) else x for x in (part.start, part.stop, part.step)))
            masks["begin_mask"] |= bit if part.start is None else 0
            masks["end_mask"] |= bit if part.stop is None else 0
            rows.append((_bound(part.start, 0), _bound(part.stop, 0), _bound(part.step, 1)))
        elif part is Ellipsis or part is None:
            masks["new_axis_mask" if part is None else "ellipsis_mask"] |= bit
            rows.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= bit
            start = _bound(part, 0)
            rows.append((start, start + 1, 1))
    items = [item for row in rows for item in row]
    wide = any(item.dtype is dtypes.int64 if isinstance(item, Tensor) else abs(item) >= 1 << 31 for item in items)
    dtype = dtypes.int64 if wide else dtypes.int32
    items = [ops.Cast(x, DstT=dtype) if isinstance(x, Tensor) and x.dtype is not dtype else x for x in items]
    return [as_tensor(items[column::3], dtype) for column in range(3)], masks


def _bound(part: Any, default: int) -> Any:
    if part is None:
        return default
    if isinstance(part, AnyTensor):
        tensor = part._as_tensor()
        if tensor.dtype in (dtypes.int16, dtypes.int32, dtypes.int64) and not tensor.shape.rank:
            return int(tensor) if type(tensor) is Tensor else tensor
    elif not isinstance(part, np.ndarray) or (part.dtype.kind in "iu" and not part.ndim):
        try:
            return max(1 - (1 << 63), min(operator.index(part), (1 << 63) - 2))
        except TypeError:
            pass
    raise TypeError(
        "Only integers, slices (`:`), ellipsis (`...`), tf.newaxis (`None`) and scalar tf.int32/tf.int64 tensors are "
        f"valid indices, got {part!r}. Use tf.gather to index by a list."
    )


def _masked(tensor: Tensor, mask: Tensor) -> Tensor:
    rank = mask.shape.rank
    if not rank:
        raise ValueError("A mask cannot be a scalar, and its rank must be known.")
    tensor.shape[:rank].assert_is_compatible_with(mask.shape)
    return ops.GatherNd(tensor, ops.Where(mask), name="boolean_mask")
