"""The gradients of tensor lists and optionals. That of a list is a list, whose unset items are zeros."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.operators import Operators
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor


def element_shape(shape: TensorShape) -> np.ndarray:
    """A partial shape, as list ops take it."""
    return np.array(-1 if shape.rank is None else [-1 if extent is None else extent for extent in shape], np.int32)


def _blank(like: Tensor, dtype: dtypes.DType) -> Tensor:
    return ops.TensorListReserve(-1, ops.TensorListLength(like), element_dtype=dtype)


def _item(items: Tensor, index: Tensor, like: Tensor) -> Tensor:
    return _shaped(ops.TensorListGetItem(items, index, ops.Shape(like), element_dtype=like.dtype), like)


def _shaped(g: Tensor, like: Tensor) -> Tensor:
    g.set_shape(like.shape)
    return g


class ItemGradients(Operators):
    """The gradient of a list of which some items were read. Adding it to another touches only those items."""

    dtype = dtypes.variant

    def __init__(self, source: Tensor, items: Sequence[tuple[Tensor, Tensor]]) -> None:
        self.source, self.items = source, items

    def added_to(self, other: Tensor) -> Tensor:
        for index, g in self.items:
            other = ops.TensorListSetItem(other, index, ops.AddN([_item(other, index, g), g]))
        return other

    def _as_tensor(self) -> Tensor:
        return self.added_to(_blank(self.source, self.items[0][1].dtype))


@gradient("TensorListGetItem", zeros=False)
def _get_item_gradient(op: Applied, g: Tensor) -> Gradients:
    return ItemGradients(op.inputs[0], [(op.inputs[1], g)])


@gradient("TensorListSetItem")
def _set_item_gradient(op: Applied, g: Tensor) -> Gradients:
    items, index, item = op.inputs
    taken, rest = _item(g, index, item), None
    if op.needs[0]:
        rest = ops.TensorListSetItem(g, index, ops.ZerosLike(taken))
        if op.attrs["resize_if_index_out_of_bounds"]:
            rest = ops.TensorListResize(rest, ops.TensorListLength(items))
    return rest, None, taken


@gradient("TensorListPushBack")
def _push_back_gradient(op: Applied, g: Tensor) -> Gradients:
    rest, item = ops.TensorListPopBack(g, ops.Shape(op.inputs[1]), element_dtype=op.inputs[1].dtype)
    return rest, _shaped(item, op.inputs[1])


@gradient("TensorListPopBack")
def _pop_back_gradient(op: Applied, rest: Tensor | None, g: Tensor | None) -> Gradients:
    g = ops.ZerosLike(op.outputs[1]) if g is None else g
    return ops.TensorListPushBack(_blank(op.outputs[0], g.dtype) if rest is None else rest, g)


@gradient("TensorListStack")
def _stack_gradient(op: Applied, g: Tensor) -> Gradients:
    return ops.TensorListFromTensor(g, -1)


@gradient("TensorListFromTensor")
def _from_tensor_gradient(op: Applied, g: Tensor) -> Gradients:
    x = op.inputs[0]
    return _shaped(ops.TensorListStack(g, ops.Shape(x)[1:], element_dtype=x.dtype), x)


@gradient("TensorListResize")
def _resize_gradient(op: Applied, g: Tensor) -> Gradients:
    return ops.TensorListResize(g, ops.TensorListLength(op.inputs[0]))


@gradient("TensorListGather")
def _gather_gradient(op: Applied, g: Tensor) -> Gradients:
    """An item that was gathered twice gets the sum."""
    distinct, places = ops.Unique(op.inputs[1])
    sums = ops.UnsortedSegmentSum(g, places, ops.Size(distinct))
    return ops.TensorListScatterIntoExistingList(_blank(op.inputs[0], g.dtype), sums, distinct)


def _rows(g: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    return _shaped(ops.TensorListGather(g, indices, ops.Shape(x)[1:], element_dtype=x.dtype), x)


@gradient("TensorListScatter", "TensorListScatterV2")
def _scatter_gradient(op: Applied, g: Tensor) -> Gradients:
    return _rows(g, *op.inputs[:2])


@gradient("TensorListScatterIntoExistingList")
def _scatter_into_gradient(op: Applied, g: Tensor) -> Gradients:
    items, x, indices = op.inputs
    rest = None
    if op.needs[0]:
        rest = ops.TensorListScatterIntoExistingList(g, ops.ZerosLike(x), indices)
        rest = ops.TensorListResize(rest, ops.TensorListLength(items))
    return rest, _rows(g, x, indices)


@gradient("TensorListConcat", "TensorListConcatV2")
def _concat_gradient(op: Applied, g: Tensor, _: Any) -> Gradients:
    return ops.TensorListSplit(g, -1, op.outputs[1])


@gradient("TensorListSplit")
def _split_gradient(op: Applied, g: Tensor) -> Gradients:
    x, _, lengths = op.inputs
    shape = ops.ConcatV2([[-1], ops.Shape(x)[1:]], 0)
    return _shaped(ops.TensorListConcatV2(g, shape, lengths, element_dtype=x.dtype)[0], x)


@gradient("OptionalFromValue")
def _optional_from_value_gradient(op: Applied, g: Tensor) -> Gradients:
    types, shapes = [x.dtype for x in op.inputs], [x.shape for x in op.inputs]
    return ops.OptionalGetValue(g, output_types=types, output_shapes=shapes)


@gradient("OptionalGetValue")
def _optional_get_value_gradient(op: Applied, *given: Tensor | None) -> Gradients:
    return ops.OptionalFromValue([ops.ZerosLike(y) if g is None else g for y, g in zip(op.outputs, given)])


not_differentiable(
    "EmptyTensorList", "OptionalHasValue", "OptionalNone", "TensorListConcatLists", "TensorListElementShape",
    "TensorListLength", "TensorListPushBackBatch", "TensorListReserve",
)  # fmt: skip
