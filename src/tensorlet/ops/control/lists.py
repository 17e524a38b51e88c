"""Tensor lists and optionals. The values themselves are in `list_values`, and the gradients in `list_gradients`."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import INT64, Array, Arrays, Composite, NotKnown, invalid
from tensorlet.core.dtypes import DType, variant
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.sizes import is_empty, is_measured
from tensorlet.ops.checks import of_kind
from tensorlet.ops.control import list_gradients  # noqa: F401  (registers them)
from tensorlet.ops.control.list_values import Optional, Partial, TensorList, boxed, full, is_full, merge, show, unboxed
from tensorlet.ops.control.piles import Pile, UnevenPile
from tensorlet.ops.rules import SCALAR, UNKNOWN, like_input, scalar, unknown


def _list(value: Any, dtype: DType | None = None) -> TensorList:
    value = unboxed(value, variant)
    if isinstance(value, Pile):
        rows = value.stacked()
        value = TensorList.make(value.xp, value.element_dtype, value.declared, rows.shape[0], rows, value.limit)
    if not isinstance(value, TensorList):
        raise invalid(f"expected one tensor list, got {type(value).__name__}")
    if dtype is not None and dtype is not value.element_dtype:
        raise invalid(f"Invalid data types; op elements {dtype.name} but list elements {value.element_dtype.name}")
    return value


def _is_pile(value: Any, dtype: DType | None = None) -> bool:
    return isinstance(value, Pile) and dtype in (None, value.element_dtype)


def _is_uneven(xp: Any, item: Array) -> bool:
    """Whether the number of its rows is measured anew in each turn of the loop that is being traced."""
    return is_measured(*item.shape[:1]) and xp.scope.is_loop and xp.outermost(item.shape[:1]) is xp.scope


def _shape(xp: Arrays, operand: Array) -> Partial:
    """Reads an element shape, in which -1 stands for an unknown extent and the scalar -1 for an unknown rank."""
    extents = xp.ints(operand)
    if operand.ndim > 1 or any(n < -1 for n in extents) or (operand.ndim == 0 and extents[0] != -1):
        raise invalid(f"an element shape must be -1 or a vector of extents, got {extents}")
    return None if operand.ndim == 0 else tuple(None if n < 0 else n for n in extents)


def _size(xp: Arrays, operand: Array, lowest: int = 0) -> Any:
    if operand.ndim != 0 or (size := xp.one_int(operand)) < lowest:
        raise invalid(f"the size of a list must be a scalar of at least {lowest}, got {xp.ints(operand)}")
    return size


def _index(operand: Array) -> int | None:
    """An index, or None if it is traced. Asking for its value would specialise the code on every step of a loop."""
    if operand.size != 1:
        raise invalid(f"an index must be a scalar, got shape {list(operand.shape)}")
    return operand.item() if isinstance(operand, np.ndarray) else None


def _settled(xp: Any, items: TensorList, indices: Array, shape: Partial = None, grows: bool = False) -> Array:
    """Outside loops, indices are known in advance if they can be, unless the list is just rows of one `shape`."""
    if isinstance(indices, np.ndarray) or xp.scope.parent is not None:
        return indices
    with suppress(errors.InvalidArgumentError):
        if not grows and is_full(items.element_shape(shape)):
            return indices
    with suppress(NotKnown):
        return xp.known(indices)
    return indices


def _outside(index: Any, items: TensorList) -> Exception:
    return invalid(f"Trying to access element {index} in a list with {items.length} elements.")


def _check_range(xp: Arrays, items: TensorList, indices: Array) -> None:
    xp.check((indices >= 0) & (indices < xp.scalar(items.length, indices.dtype)), lambda: _outside(indices, items))


def _zeros(xp: Arrays, items: TensorList, shape: Partial) -> Array:
    return unboxed(xp.zeros(full(shape), items.element_dtype.storage), items.element_dtype)


def _element_shape(c: ShapeContext, index: int) -> TensorShape:
    """What an `element_shape` input and the list itself say about the items."""
    given = c.as_shape(index) if c.shapes[index].rank == 1 else UNKNOWN
    return given.merge_with(c.held(0)) if given.is_compatible_with(c.held(0)) else UNKNOWN


@op("EmptyTensorList", shape=scalar)
def empty_list(xp: Arrays, element_shape: Array, limit: Array, *, element_dtype: DType) -> TensorList:
    return TensorList.make(xp, element_dtype, _shape(xp, element_shape), 0, limit=int(_size(xp, limit, -(2**31))))


@op("TensorListReserve", shape=scalar)
def reserve(xp: Arrays, element_shape: Array, size: Array, *, element_dtype: DType) -> TensorList:
    return TensorList.make(xp, element_dtype, _shape(xp, element_shape), _size(xp, size))


def _rows(tensor: Array) -> Any:
    if tensor.ndim == 0:
        raise invalid("Tensor must be at least a vector, but saw a scalar")
    return tensor.shape[0]


@op("TensorListFromTensor", shape=scalar)
def from_tensor(xp: Arrays, tensor: Array, element_shape: Array, *, element_dtype: DType) -> TensorList:
    length, declared = _rows(tensor), _shape(xp, element_shape)
    merge(declared, tensor.shape[1:])
    return TensorList.make(xp, element_dtype, declared, length, tensor)


@op("TensorListLength", shape=scalar)
def length(xp: Arrays, handle: Any) -> Array:
    return handle.whole().count if _is_pile(handle) else xp.extents(_list(handle).length, np.int32)


@op("TensorListElementShape", shape=unknown)
def get_element_shape(xp: Arrays, handle: Any, *, shape_type: DType) -> Array:
    declared = (handle if _is_pile(handle) else _list(handle)).declared
    return xp.extents(-1 if declared is None else [-1 if n is None else n for n in declared], shape_type.storage)


@op("TensorListResize", shape=scalar)
def resize(xp: Arrays, handle: Any, size: Array, *, _bounded: bool = False) -> TensorList:
    """`_bounded`, here and in a scatter, marks a node made from a TensorArray of fixed size."""
    items, wanted = _list(handle), _size(xp, size)
    if _bounded and wanted < items.length:
        raise invalid(f"{items.length} elements do not fit in a TensorArray of size {wanted}")
    return items.resized(xp, wanted)


@op("TensorListGetItem", shape=lambda c: c.held(0))
def get_item(xp: Arrays, handle: Any, index: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    if _is_pile(handle, element_dtype) and handle.is_changing:
        return handle.item(xp.reshape(index, ()))
    items = _list(handle, element_dtype)
    place = _index(_settled(xp, items, index))
    if place is None or (xp.is_native and is_empty(items.length)):  # a later turn of a loop may find it longer
        rows = items.indexable(xp, None if items.base is not None or items.pages else _shape(xp, element_shape))
        _check_range(xp, items, index)
        if is_empty(items.length):  # the check fails if this is ever reached
            return xp.zeros(rows.shape[1:], rows.dtype)
        return xp.gather(rows, xp.reshape(index, ()))
    if not 0 <= place < items.length:
        raise _outside(place, items)
    item = items.item(xp, place)
    if item is not None:
        return item
    shape = merge(items.declared, _shape(xp, element_shape))
    return _zeros(xp, items, shape if is_full(shape) else items.element_shape(shape))


@op("TensorListSetItem", shape=scalar)
def set_item(
    xp: Arrays, handle: Any, index: Array, item: Array, *, element_dtype: DType, resize_if_index_out_of_bounds: bool
) -> TensorList | Pile:
    if _is_pile(handle, element_dtype) and (resize_if_index_out_of_bounds or type(handle) is UnevenPile):
        merge(handle.declared, item.shape)
        return handle.with_item(index, item, resize_if_index_out_of_bounds)
    items = _list(handle, element_dtype)
    place = _index(_settled(xp, items, index, item.shape, resize_if_index_out_of_bounds))
    merge(items.declared, item.shape)
    if place is None:
        if (items.is_unset and _is_uneven(xp, item)) or (resize_if_index_out_of_bounds and items.length == 0):
            return Pile.empty(xp, items, item, may_repeat=False).with_item(index, item, resize_if_index_out_of_bounds)
        if isinstance(item, Composite):
            raise NotKnown("a list holds lists")
        rows = items.indexable(xp, item.shape)
        _check_range(xp, items, index)  # a list that has to grow does so when the region is redone on NumPy
        return items.with_rows(xp.scatter("set", rows, xp.reshape(index, ()), item))
    if resize_if_index_out_of_bounds and place >= items.length:
        items = items.resized(xp, place + 1)
    if not 0 <= place < items.length:
        raise _outside(place, items)
    return items.with_items({place: item})


@op("TensorListPushBack", shape=scalar)
def push_back(xp: Arrays, handle: Any, item: Array, *, element_dtype: DType) -> TensorList | Pile:
    if _is_pile(handle, element_dtype):
        merge(handle.declared, item.shape)
        return handle.whole().pushed(item)
    items = _list(handle, element_dtype)
    merge(items.declared, item.shape)
    if items.limit != -1 and items.length >= items.limit:
        raise invalid(f"Tried to push item into a full list of {items.limit} elements")
    return items.resized(xp, items.length + 1).with_items({int(items.length): item})


@op("TensorListPopBack", shape=lambda c: [SCALAR, c.held(0)])
def pop_back(xp: Arrays, handle: Any, element_shape: Array, *, element_dtype: DType) -> tuple[Any, Array]:
    if _is_pile(handle, element_dtype):
        return handle.whole().popped()
    items = _list(handle, element_dtype)
    if items.length == 0:
        raise invalid("Trying to pop from an empty list.")
    item = items.item(xp, int(items.length) - 1)
    if item is None:
        item = _zeros(xp, items, merge(items.declared, _shape(xp, element_shape)))
    return items.resized(xp, items.length - 1), item


def _stack_shape(c: ShapeContext) -> TensorShape:
    count = c.attrs["num_elements"]
    return TensorShape([None if count < 0 else count]) + _element_shape(c, 1)


@op("TensorListStack", shape=_stack_shape)
def stack(xp: Arrays, handle: Any, element_shape: Array, *, element_dtype: DType, num_elements: int) -> Array:
    items = _list(handle, element_dtype)
    if num_elements != -1 and items.length != num_elements:
        raise invalid(f"Operation expected a list with {num_elements} elements but got one with {items.length}")
    return items.stacked(xp, _shape(xp, element_shape))


@op("TensorListGather", shape=lambda c: TensorShape([c.shapes[1].num_elements()]) + _element_shape(c, 2))
def gather(xp: Arrays, handle: Any, indices: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    items = _list(handle, element_dtype)
    shape = merge(items.declared, _shape(xp, element_shape))
    indices = _settled(xp, items, xp.reshape(indices, (indices.size,)), shape)
    _check_range(xp, items, indices)
    if not isinstance(indices, np.ndarray):
        return xp.gather(items.indexable(xp, shape), indices)
    if items.base is not None and not items.pages and items.base.shape[0] == items.length:
        return xp.gather(items.stacked(xp, shape), indices)
    found = {row: items.item(xp, index) for row, index in enumerate(indices.tolist())}
    chosen = TensorList.make(xp, element_dtype, shape, len(found))
    return chosen.with_items({row: item for row, item in found.items() if item is not None}).stacked(xp)


def _scatter(xp: Arrays, items: TensorList, tensor: Array, indices: Array, grows: bool) -> TensorList:
    if indices.ndim != 1 or indices.shape[0] != _rows(tensor):
        raise invalid(f"cannot scatter a tensor of shape {list(tensor.shape)} at indices of {list(indices.shape)}")
    if not isinstance(indices := _settled(xp, items, indices, tensor.shape[1:], grows), np.ndarray):
        if grows and items.length < indices.size:
            raise NotKnown("a list grows")
        rows = items.indexable(xp, tensor.shape[1:])
        _check_range(xp, items, indices)
        return items.with_rows(xp.scatter("set", rows, indices, tensor))
    places = indices.tolist()
    if grows and places and max(places) >= items.length and (items.limit == -1 or max(places) < items.limit):
        items = items.resized(xp, max(places) + 1)
    if places and (min(places) < 0 or max(places) >= items.length):
        raise _outside(places, items)
    if places and places == list(range(len(places))) and len(places) == items.length:
        return items.with_rows(tensor)
    return items.with_items({place: unboxed(tensor[row, ...], items.element_dtype) for row, place in enumerate(places)})


@op("TensorListScatter", "TensorListScatterV2", shape=scalar)
def scatter(
    xp: Arrays, tensor: Array, indices: Array, element_shape: Array, size: Array = None, *, element_dtype: DType
) -> TensorList:
    count = -1 if size is None else _size(xp, size, -1)
    items = TensorList.make(xp, element_dtype, _shape(xp, element_shape), max(count, 0))
    merge(items.declared, tensor.shape[1:])
    if count == -1:
        return _scatter(xp, items, tensor, xp.known(indices), grows=True)
    return _scatter(xp, items, tensor, indices, grows=False)


@op("TensorListScatterIntoExistingList", shape=scalar)
def scatter_into(
    xp: Arrays, handle: Any, tensor: Array, indices: Array, *, element_dtype: DType, _bounded: bool = False
) -> TensorList:
    return _scatter(xp, _list(handle, element_dtype), tensor, indices, grows=not _bounded)


@op("TensorListSplit", shape=scalar)
def split(xp: Arrays, tensor: Array, element_shape: Array, lengths: Array, *, element_dtype: DType) -> TensorList:
    declared, sizes = _shape(xp, element_shape), xp.ints(lengths)
    if lengths.ndim != 1 or any(size < 0 for size in sizes) or sum(sizes) != _rows(tensor):
        raise invalid(f"cannot split a tensor of shape {list(tensor.shape)} into lengths {sizes}")
    merge(_tail(declared), tensor.shape[1:])
    parts, start = {}, 0
    for index, size in enumerate(sizes):
        parts[index] = xp.narrow(tensor, 0, start, size)
        start += size
    return TensorList.make(xp, element_dtype, declared, len(sizes)).with_items(parts)


def _tail(shape: Partial) -> Partial:
    if shape is not None and len(shape) == 0:
        raise invalid("the elements of the list must be at least vectors, but they are scalars")
    return shape and shape[1:]


def _concat(xp: Arrays, handle: Any, dtype: DType, shape: Partial, leading: list[Any]) -> tuple[Array, Array]:
    """Joins items of `shape` along their first axis. An unset item has as many rows as `leading` or the others say."""
    if type(handle) is UnevenPile and _is_pile(handle, dtype) and not (shape and shape[0] is not None):
        merge(_tail(merge(handle.declared, shape)), handle.outline.shape[1:])
        return handle.joined()
    items = _list(handle, dtype)
    shape = merge(items.declared, shape)
    tail = _tail(shape)
    even = items.base is None or items.base.ndim < 2 or all(size == items.base.shape[1] for size in leading)
    if even and items.base is not None and not items.pages and items.base.shape[0] == items.length:
        rows = items.stacked(xp, shape)
        tail = full(_tail(rows.shape[1:]))
        return xp.reshape(rows, (items.length * rows.shape[1], *tail)), xp.full((items.length,), rows.shape[1], INT64)
    parts = [items.item(xp, index) for index in range(items.length)]
    for index, size in enumerate(() if even else leading[: items.base.shape[0]]):
        if size != items.base.shape[1] and index not in items.overlay():  # so its zeros only stand for an unset item
            xp.check(parts[index] == 0, lambda: invalid(f"leading_dims {leading} does not fit the items that are set"))
            parts[index] = None
    first = shape[0] if shape else None
    present = [part.shape for part in parts if part is not None]
    for extents in present:
        tail = merge(tail, _tail(extents))
        merge((first,), extents[:1])
    if first is None and present and all(extents[0] == present[0][0] for extents in present):
        first = present[0][0]
    for index, part in enumerate(parts):
        if part is None:
            size = leading[index] if index < len(leading) else first
            parts[index] = _zeros(xp, items, (size, *full(tail)))
    lengths = xp.extents([part.shape[0] for part in parts], INT64)
    return xp.concat(parts, 0) if parts else _zeros(xp, items, (0, *full(tail))), lengths


def _concat_shape(element: TensorShape) -> list[TensorShape]:
    return [TensorShape([None]) + element[1:], TensorShape([None])]


@op("TensorListConcat", shape=lambda c: _concat_shape(c.attrs["element_shape"]))
def concat(xp: Arrays, handle: Any, *, element_dtype: DType, element_shape: TensorShape) -> tuple[Array, Array]:
    tail = _tail(None if element_shape.rank is None else tuple(element_shape))
    return _concat(xp, handle, element_dtype, None if tail is None else (None, *tail), [])


@op(
    "TensorListConcatV2",
    shape=lambda c: _concat_shape(_element_shape(c, 1)),
    lacks="In a list that was made from a tensor or indexed in compiled code, `leading_dims` must fit the set items.",
)
def concat_v2(
    xp: Arrays, handle: Any, element_shape: Array, leading_dims: Array, *, element_dtype: DType
) -> tuple[Array, Array]:
    return _concat(xp, handle, element_dtype, _shape(xp, element_shape), xp.ints(leading_dims))


@op("TensorListConcatLists", shape=like_input)
def concat_lists(xp: Arrays, left: Any, right: Any, *, element_dtype: DType) -> Any:
    left, right = boxed(left), boxed(right)
    if left.shape != right.shape:
        raise invalid(f"Incompatible input TensorList tensor shapes: {list(left.shape)} vs. {list(right.shape)}")
    result = np.empty(left.shape, object)
    for place in np.ndindex(left.shape):
        a, b = _list(left[place], element_dtype), _list(right[place], element_dtype)
        if show(a.declared) != show(b.declared):
            raise invalid(f"the lists' element shapes {show(a.declared)} and {show(b.declared)} are not identical")
        start = int(a.length)
        added = {start + index: item for index in range(b.length) if (item := b.item(xp, index)) is not None}
        result[place] = a.resized(xp, start + b.length).with_items(added)
    return unboxed(result, variant)


@op("TensorListPushBackBatch", shape=like_input)
def push_back_batch(xp: Arrays, handles: Any, tensor: Array, *, element_dtype: DType) -> np.ndarray:
    if handles.ndim != 1 or handles.shape[0] != _rows(tensor):
        raise invalid(f"cannot push a tensor of shape {list(tensor.shape)} on lists of shape {list(handles.shape)}")
    result = np.empty(handles.shape, object)
    for row, handle in enumerate(handles):
        result[row] = push_back(xp, handle, unboxed(tensor[row, ...], element_dtype), element_dtype=element_dtype)
    return result


@op("OptionalNone", shape=scalar)
def optional_none(xp: Arrays) -> Optional:
    return Optional(None)


@op("OptionalFromValue", shape=scalar)
def optional_from_value(xp: Arrays, components: list[Any]) -> Optional:
    return Optional(components)


@op("OptionalHasValue", shape=scalar)
def optional_has_value(xp: Arrays, optional: Any) -> Array:
    return np.asarray(of_kind(optional, Optional, "an optional").values is not None)


@op("OptionalGetValue", shape=lambda c: c.attrs["output_shapes"])
def optional_get_value(
    xp: Arrays, optional: Any, *, output_types: tuple[DType, ...], output_shapes: tuple[TensorShape, ...]
) -> list[Any]:
    values = of_kind(optional, Optional, "an optional").values
    if values is None:
        raise invalid("The given optional does not have a value.")
    if len(values) != len(output_types):
        raise invalid(f"The given optional has {len(values)} components, expected {len(output_types)}")
    for value, dtype, shape in zip(values, output_types, output_shapes):
        if getattr(value, "dtype", np.dtype(object)) != dtype.storage:
            raise invalid(f"The given optional does not hold the expected type {dtype.name}")
        merge(None if shape.rank is None else tuple(shape), getattr(value, "shape", ()))
    return list(values)
