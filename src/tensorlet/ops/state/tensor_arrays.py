"""Version 1 TensorArrays and stacks as resources. Most TensorArrays are rewritten to lists and never get here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.resources import Resource
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.checks import of_kind, require_rank, scalar_item
from tensorlet.ops.rules import SCALAR, fixed, like, scalar, unknown
from tensorlet.ops.state import traced_arrays  # noqa: F401  (registers them)

_FLOW = np.zeros((), np.float32)
_LAXER = "an array that is run as a tensor list does not refuse a second write to an index, or a second read"


@dataclass(slots=True)
class _Slot:
    shape: tuple[int, ...]
    value: np.ndarray | None = None
    """None stands for zeros, or for a value that reading has cleared."""
    read: bool = False


@dataclass(eq=False)
class TensorArrayStorage(Resource):
    dtype: DType
    size: int
    element_shape: TensorShape
    grows: bool = False
    clears: bool = True
    identical_shapes: bool = False
    is_gradient: bool = False
    """A gradient array adds up the writes to an index."""
    summed: bool = False
    closed: bool = False
    slots: dict[int, _Slot] = field(default_factory=dict)
    gradients: dict[str, TensorArrayStorage] = field(default_factory=dict)

    def narrow_shape(self, shape: TensorShape) -> None:
        if not self.element_shape.is_compatible_with(shape):
            raise invalid(f"Inconsistent shapes: saw {shape} but the elements have shape {self.element_shape}")
        self.element_shape = self.element_shape.merge_with(shape)

    def write(self, index: int, value: np.ndarray) -> None:
        if index < 0 or (index >= self.size and not self.grows):
            raise invalid(f"Tried to write to index {index} but array is not resizeable and size is: {self.size}")
        if not self.element_shape.is_compatible_with(value.shape):
            raise invalid(f"Could not write shape {list(value.shape)} to elements of shape {self.element_shape}")
        if self.identical_shapes:
            self.element_shape = TensorShape(value.shape)
        self.size = max(self.size, index + 1)
        slot = self.slots.get(index)
        if slot is None:
            self.slots[index] = _Slot(value.shape, value)
        elif slot.read or not self.is_gradient:
            raise invalid(f"Could not write to index {index}: it has already been {'read' if slot.read else 'written'}")
        elif slot.shape != value.shape:
            raise invalid(f"Could not add shape {list(value.shape)} to shape {list(slot.shape)} at index {index}")
        elif slot.value is None:
            slot.value = value
        else:
            slot.value, self.summed = NUMPY.map("add", slot.value, value), True

    def read(self, index: int) -> np.ndarray:
        if index < 0 or (index >= self.size and not self.is_gradient):
            raise invalid(f"Tried to read from index {index} but array size is: {self.size}")
        slot = self.slots.get(index)
        if slot is None:
            if not self.element_shape.is_fully_defined():
                raise invalid(f"Could not read the unwritten index {index}: the element shape is {self.element_shape}")
            slot = self.slots[index] = _Slot(tuple(self.element_shape))  # type: ignore[arg-type]
            self.size = max(self.size, index + 1)
        if slot.read and self.clears:
            raise invalid(f"Could not read index {index} twice, as the first read cleared it (see clear_after_read)")
        value = NUMPY.zeros(slot.shape, self.dtype.storage) if slot.value is None else slot.value
        slot.read, slot.value = True, None if self.clears else slot.value
        return value

    def gradient(self, source: str, prefix: Sequence[int] = ()) -> TensorArrayStorage:
        """The array that one call of `tf.gradients` accumulates in. `prefix` goes before every element's shape."""
        self.grows = False
        if self.summed:
            raise invalid("Unable to create a gradients TensorArray: several writes to one index were added up")
        if source not in self.gradients:
            self.gradients[source] = replace(
                self,
                element_shape=TensorShape(prefix) + self.element_shape,
                clears=True,
                is_gradient=True,
                slots={index: _Slot((*prefix, *slot.shape)) for index, slot in self.slots.items()},
                gradients={},
            )
        return self.gradients[source]


def _array(handle: Any, dtype: DType | None = None) -> TensorArrayStorage:
    if of_kind(handle, TensorArrayStorage, "a TensorArray").closed:
        raise invalid("The TensorArray has already been closed.")
    if dtype is not None and dtype is not handle.dtype:
        raise invalid(f"TensorArray dtype is {handle.dtype.name} but Op requested dtype {dtype.name}.")
    return handle


def _vector(value: np.ndarray, what: str) -> list[int]:
    require_rank(value, 1, what)
    return value.tolist()


def _versions(name: str) -> tuple[str, ...]:
    return f"TensorArray{name}", f"TensorArray{name}V2", f"TensorArray{name}V3"


def _handle_shapes(c: ShapeContext) -> list[TensorShape]:
    return [TensorShape([2]), SCALAR][: c.num_outputs]


@host_op("TensorArray", "TensorArrayV2", shape=_handle_shapes, ignores=["tensor_array_name"])
@host_op("TensorArrayV3", shape=_handle_shapes, ignores=["tensor_array_name"], lacks=_LAXER)
def tensor_array(
    context: Context,
    size: np.ndarray,
    *,
    op_name: str,
    dtype: DType,
    element_shape: TensorShape,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool = False,
) -> Any:
    if scalar_item(size, "TensorArray size") < 0:
        raise invalid(f"Size should be >= 0, got {size}")
    array = TensorArrayStorage(
        dtype, int(size), element_shape, dynamic_size, clear_after_read, identical_element_shapes
    )
    return (array, _FLOW) if op_name.endswith("V3") else array


@host_op(*_versions("Grad"), "TensorArrayGradWithShape", shape=_handle_shapes)
def gradient_array(
    context: Context, handle: Any, flow: np.ndarray, prefix: np.ndarray | None = None, *, op_name: str, source: str
) -> Any:
    array = _array(handle).gradient(source, () if prefix is None else _vector(prefix, "shape_to_prepend"))
    return (array, flow) if op_name.endswith(("V3", "WithShape")) else array


@host_op(*_versions("Write"), shape=scalar)
def write(context: Context, handle: Any, index: np.ndarray, value: np.ndarray, flow: np.ndarray, *, T: DType) -> Any:
    _array(handle, T).write(scalar_item(index, "TensorArray index"), value)
    return flow


@host_op(*_versions("Read"), shape=lambda c: c.held(0))
def read(context: Context, handle: Any, index: np.ndarray, flow: np.ndarray, *, dtype: DType) -> np.ndarray:
    return _array(handle, dtype).read(scalar_item(index, "TensorArray index"))


@host_op(*_versions("Size"), shape=scalar)
def get_size(context: Context, handle: Any, flow: np.ndarray) -> int:
    return _array(handle).size


@host_op(*_versions("Close"), shape=scalar)
def close(context: Context, handle: Any) -> None:
    array = _array(handle)
    array.closed = True
    array.slots.clear()


def _nothing(element_shape: TensorShape, dtype: DType) -> np.ndarray:
    if not element_shape.is_fully_defined():
        message = f"The array has no elements to join, and their shape {element_shape} is not fully defined."
        raise errors.UnimplementedError(None, None, message)
    return NUMPY.zeros((0, *element_shape), dtype.storage)


@host_op(*_versions("Gather"), shape=lambda c: TensorShape([c.shapes[1].num_elements()]) + c.attrs["element_shape"])
def gather(
    context: Context, handle: Any, indices: np.ndarray, flow: np.ndarray, *, dtype: DType, element_shape: TensorShape
) -> np.ndarray:
    array = _array(handle, dtype)
    array.narrow_shape(element_shape)
    items = [array.read(index) for index in _vector(indices, "indices")]
    return NUMPY.stack(items) if items else _nothing(element_shape, dtype)


@host_op(*_versions("Scatter"), shape=scalar)
def scatter(
    context: Context, handle: Any, indices: np.ndarray, value: np.ndarray, flow: np.ndarray, *, T: DType
) -> np.ndarray:
    array, places = _array(handle, T), _vector(indices, "indices")
    if value.ndim == 0 or len(places) != value.shape[0]:
        raise invalid(f"cannot scatter a value of shape {list(value.shape)} at {len(places)} indices")
    for row, index in enumerate(places):
        array.write(index, value[row, ...])
    return flow


@host_op("TensorArrayPack", shape=lambda c: TensorShape([None]) + c.attrs["element_shape"])
def pack(context: Context, handle: Any, flow: np.ndarray, *, dtype: DType, element_shape: TensorShape) -> np.ndarray:
    return gather(context, handle, np.arange(_array(handle).size), flow, dtype=dtype, element_shape=element_shape)


@host_op("TensorArrayUnpack", shape=scalar)
def unpack(context: Context, handle: Any, value: np.ndarray, flow: np.ndarray, *, T: DType) -> np.ndarray:
    array = _array(handle)
    if value.ndim == 0 or len(value) < array.size:
        raise invalid(f"cannot unpack a value of shape {list(value.shape)} into an array of size {array.size}")
    return scatter(context, array, np.arange(len(value)), value, flow, T=T)


def _concat_shapes(c: ShapeContext) -> list[TensorShape]:
    return [TensorShape([None]) + c.attrs["element_shape_except0"], TensorShape([None])]


@host_op(*_versions("Concat"), shape=_concat_shapes)
def concat(
    context: Context, handle: Any, flow: np.ndarray, *, dtype: DType, element_shape_except0: TensorShape
) -> tuple[np.ndarray, list[int]]:
    array = _array(handle, dtype)
    items = [array.read(index) for index in range(array.size)]
    for item in items:
        if item.ndim == 0 or not element_shape_except0.is_compatible_with(item.shape[1:]):
            raise invalid(f"cannot join an element of shape {list(item.shape)} as rows of {element_shape_except0}")
    return NUMPY.concat(items, 0) if items else _nothing(element_shape_except0, dtype), [len(item) for item in items]


@host_op(*_versions("Split"), shape=scalar)
def split(
    context: Context, handle: Any, value: np.ndarray, lengths: np.ndarray, flow: np.ndarray, *, T: DType
) -> np.ndarray:
    array, sizes = _array(handle, T), _vector(lengths, "lengths")
    if value.ndim == 0 or sum(sizes) != len(value) or any(size < 0 for size in sizes):
        raise invalid(f"cannot split a value of shape {list(value.shape)} into lengths {sizes}")
    if len(sizes) != array.size and not (array.grows and len(sizes) > array.size):
        raise invalid(f"TensorArray's size is not equal to the size of lengths ({array.size} vs. {len(sizes)})")
    for index, (end, size) in enumerate(zip(np.cumsum(sizes).tolist(), sizes)):
        array.write(index, value[end - size : end])
    return flow


def _source(g: Tensor) -> str:
    """Tells one backward pass from another, by the name scope that it gave its tensors."""
    scopes = getattr(g, "name", "").split("/")[:-1]
    last = max((index for index, scope in enumerate(scopes) if scope.startswith("gradients")), default=-1)
    return "/".join(scopes[: last + 1])


@gradient(*(name for kind in ("Read", "Write", "Gather", "Scatter", "Concat", "Split") for name in _versions(kind)))
def _access_gradient(op: Applied, g: Tensor, *lengths: None) -> Gradients:
    """Each access is the opposite one on the gradient array. The gradients of the flow only put those in order."""
    kind, _, number = op.type.removeprefix("TensorArray").partition("V")
    reads = kind in ("Read", "Gather", "Concat")

    def call(name: str, *inputs: Any, **attrs: Any) -> Any:
        return getattr(ops, f"TensorArray{name}{number and 'V'}{number}")(*inputs, **attrs)

    flow = op.inputs[-1] if reads else g + op.outputs[0]
    array = call("Grad", op.inputs[0], flow, source=_source(g))
    array = array[0] if number == "3" else array
    if kind == "Concat":
        return None, call("Split", array, g, op.outputs[1], flow)
    if kind == "Split":
        return None, call("Concat", array, flow, dtype=op.attrs["T"])[0], None, flow
    if reads:
        return None, None, call("Write" if kind == "Read" else "Scatter", array, op.inputs[1], g, flow)
    return (
        None,
        None,
        call("Read" if kind == "Write" else "Gather", array, op.inputs[1], flow, dtype=op.attrs["T"]),
        flow,
    )


@dataclass(eq=False)
class Stack(Resource):
    """Keeps a loop's values for the loop that computes its gradient."""

    dtype: DType
    limit: int
    items: list[Any] = field(default_factory=list)
    closed: bool = False


def _stack(handle: Any) -> Stack:
    if of_kind(handle, Stack, "a stack").closed:
        raise invalid("The stack has already been closed.")
    return handle


@host_op("Stack", shape=fixed([2]), ignores=["stack_name"])
@host_op("StackV2", shape=unknown, ignores=["stack_name"])
def new_stack(context: Context, limit: np.ndarray | None = None, *, elem_type: DType) -> Stack:
    return Stack(elem_type, -1 if limit is None else scalar_item(limit, "Stack size"))


@host_op("StackPush", "StackPushV2", shape=like(1), ignores=["swap_memory"])
def push(context: Context, handle: Any, item: Any, *, T: DType) -> Any:
    stack = _stack(handle)
    if T is not stack.dtype:
        raise invalid(f"Must have type {stack.dtype.name} but got {T.name}")
    if 0 <= stack.limit <= len(stack.items):
        raise invalid(f"The stack overflowed its max_size ({stack.limit})")
    stack.items.append(item)
    return item


@host_op("StackPop", "StackPopV2", shape=unknown)
def pop(context: Context, handle: Any) -> Any:
    stack = _stack(handle)
    if not stack.items:
        raise invalid("The stack is empty when calling Pop().")
    return stack.items.pop()


@host_op("StackClose", "StackCloseV2", shape=scalar)
def close_stack(context: Context, handle: Any) -> None:
    stack = _stack(handle)
    stack.closed = True
    stack.items.clear()


not_differentiable(
    "Stack", "StackClose", "StackPop", "StackPush", "TensorArray", "TensorArrayClose", "TensorArrayCloseV2",
    "TensorArrayCloseV3", "TensorArrayGrad", "TensorArrayGradV2", "TensorArrayGradV3", "TensorArrayGradWithShape",
    "TensorArraySize", "TensorArraySizeV2", "TensorArraySizeV3", "TensorArrayV2", "TensorArrayV3",
)  # fmt: skip
