"""Version 1 TensorArrays and stacks in compiled code, where each is a variable of the program that holds a list."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.compiler.ir.tracer import Local
from tensorlet.core.arrays import Array, NotKnown
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import traced
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.array.gathering import checked_indices
from tensorlet.ops.checks import require_rank, scalar_count
from tensorlet.ops.control import lists
from tensorlet.ops.control.list_values import TensorList

_FLOW = np.zeros((), np.float32)
_ANY_SHAPE = np.array(-1)


@dataclass(eq=False)
class _LocalArray(Local):
    dtype: DType
    forward: _LocalArray | None = None
    """If it is a gradient, which adds up what is written to it, the array that it is the gradient of."""
    gradient: _LocalArray | None = None
    source: str | None = None


@dataclass(eq=False)
class _LocalStack(Local):
    dtype: DType


def _own(handle: Any, kind: type, dtype: DType | None = None) -> Any:
    if not isinstance(handle, kind) or dtype not in (None, vars(handle)["dtype"]):
        raise NotKnown("its array or stack was made outside compiled code, or is of another type")
    return handle


def _partial(shape: TensorShape) -> Any:
    return None if shape.rank is None else tuple(shape)


@traced("TensorArrayV3")
def _(xp: Any, size: Array, *, dtype: DType, element_shape: TensorShape, dynamic_size: bool) -> tuple:
    """Its gradient is made with it, since a loop may be the first to ask for that."""
    if dynamic_size or not dtype.is_numpy_compatible:
        raise NotKnown("its array grows, or holds handles")
    items, array = (
        TensorList.make(xp, dtype, _partial(element_shape), scalar_count(xp, size, "size")),
        _LocalArray(dtype),
    )
    array.gradient = xp.local(_LocalArray(dtype, array), items)
    return xp.local(array, items), _FLOW


@traced("TensorArrayGradV3")
def _(xp: Any, handle: Any, flow: Array, *, source: str) -> tuple:
    if _own(handle, _LocalArray).gradient is None or handle.source not in (None, source):
        raise NotKnown("its array has several gradients")
    handle.source = source
    return handle.gradient, _FLOW


@traced("TensorArraySizeV3")
def _(xp: Any, handle: Any, flow: Array) -> Array:
    return xp.extents(xp.read(_own(handle, _LocalArray)).length, np.int32)


@traced("TensorArrayWriteV3", "TensorArrayScatterV3")
def _(xp: Any, handle: Any, indices: Array, value: Array, flow: Array, *, T: DType, op_name: str) -> Array:
    require_rank(indices, int("Scatter" in op_name), "indices")
    items = xp.read(_own(handle, _LocalArray, T))
    rows, places = items.indexable(xp, value.shape[indices.ndim :]), checked_indices(xp, indices, items.length)
    xp.write(handle, items.with_rows(xp.scatter("sum" if handle.forward else "set", rows, places, value)))
    return _FLOW


@traced("TensorArrayReadV3", "TensorArrayGatherV3")
def _(
    xp: Any, handle: Any, indices: Array, flow: Array, *, dtype: DType, op_name: str, element_shape: Any = None
) -> Array:
    require_rank(indices, int("Gather" in op_name), "indices")
    items = xp.read(_own(handle, _LocalArray, dtype))
    shape = xp.read(handle.forward or handle).element_shape(None if element_shape is None else _partial(element_shape))
    return xp.gather(items.indexable(xp, shape), checked_indices(xp, indices, items.length))


@traced("StackV2")
def _(xp: Any, limit: Array, *, elem_type: DType) -> _LocalStack:
    most = max(int(xp.known(limit)), -1)
    return xp.local(_LocalStack(elem_type), TensorList.make(xp, elem_type, None, 0, limit=most))


@traced("StackPushV2")
def _(xp: Any, handle: Any, item: Array, *, T: DType) -> Array:
    if not T.is_numpy_compatible:
        raise NotKnown("its stack holds handles")
    xp.write(handle, lists.push_back(xp, xp.read(_own(handle, _LocalStack, T)), item, element_dtype=T))
    return item


@traced("StackPopV2")
def _(xp: Any, handle: Any, *, elem_type: DType) -> Array:
    rest, item = lists.pop_back(xp, xp.read(_own(handle, _LocalStack, elem_type)), _ANY_SHAPE, element_dtype=elem_type)
    xp.write(handle, rest)
    return item
