"""`tf.TensorArray`, on tensor lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors, pickles
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import CompositeTensor, TypeSpec
from tensorlet.ops.control.list_gradients import element_shape as as_operand


@pickles.stable
class TensorArraySpec(TypeSpec):
    """What is known about an array while tracing. `shape` is that of its elements."""

    def __init__(
        self,
        element_shape: Any = None,
        dtype: Any = dtypes.float32,
        dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:
        self.shape, self.dtype = TensorShape(element_shape), as_dtype(dtype)
        self.dynamic_size, self.infer_shape = bool(dynamic_size), infer_shape
        self.size: int | None = None

    @staticmethod
    def from_value(value: TensorArray) -> TensorArraySpec:
        return value._type_spec._with(value.element_shape, None)

    def is_compatible_with(self, other: Any) -> bool:
        other = getattr(other, "_type_spec", other)
        alike = isinstance(other, TensorArraySpec) and self.dtype == other.dtype
        return alike and self.dynamic_size == other.dynamic_size and self.shape.is_compatible_with(other.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorArraySpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.size))

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.dynamic_size, self.infer_shape

    @property
    def value_type(self) -> type:
        return TensorArray

    def _with(self, shape: TensorShape, size: int | None) -> TensorArraySpec:
        spec = TensorArraySpec(shape, self.dtype, self.dynamic_size, self.infer_shape)
        spec.size = size
        return spec

    def is_subtype_of(self, other: Any) -> bool:
        alike = self.is_compatible_with(other) and self.shape.is_subtype_of(other.shape)
        return alike and other.size in (None, self.size)

    def either(self, other: TensorArraySpec) -> TensorArraySpec:
        """An array that has not been written yet knows nothing of its elements, so the other's shape holds."""
        shape = other.shape if self.shape.rank is None else self.shape
        if other.shape.rank is not None:
            shape = shape.most_specific_compatible_shape(other.shape)
        return self._with(shape, self.size if self.size == other.size else None)

    @property
    def _component_specs(self) -> list[TensorSpec]:
        return [TensorSpec([], dtypes.variant)]

    def _to_components(self, value: TensorArray) -> list[Tensor]:
        return [value.flow]

    def _from_components(self, components: Sequence[Tensor]) -> TensorArray:
        array = TensorArray.__new__(TensorArray)
        array._type_spec, (array.flow,) = self, components
        return array


def _int32(value: Any) -> Tensor:
    tensor = as_tensor(value, dtype_hint=dtypes.int32)
    return ops.Cast(tensor, DstT=dtypes.int32) if tensor.dtype is dtypes.int64 else tensor


class TensorArray(CompositeTensor):
    """A list of tensors that can be a loop's variable. Use what `write` returns: only eagerly is it the same array."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None or (size is None) == (flow is None):
            raise ValueError("A TensorArray takes either a `size` or a `flow`, and no `handle`.")
        known = None if dynamic_size or size is None else static_value(size)
        shape, length = TensorShape(element_shape), None if known is None else int(known)
        self._type_spec = TensorArraySpec(shape, dtype, bool(dynamic_size), infer_shape)._with(shape, length)
        if flow is None:
            flow = ops.TensorListReserve(as_operand(shape), _int32(size), element_dtype=dtype, name=name)
        self.flow: Tensor = flow

    handle = None

    @property
    def dtype(self) -> DType:
        return self._type_spec.dtype

    @property
    def dynamic_size(self) -> bool:
        return self._type_spec.dynamic_size

    @property
    def element_shape(self) -> TensorShape:
        return self._type_spec.shape

    def _value(self, value: Any) -> Tensor:
        tensor = as_tensor(value, dtype_hint=self.dtype)
        if tensor.dtype is not self.dtype:
            message = f"TensorArray dtype is {self.dtype.name} but Op is trying to write dtype {tensor.dtype.name}"
            in_graph = ValueError if isinstance(value, AnyTensor) else TypeError
            raise errors.InvalidArgumentError(None, None, message) if state.graph is None else in_graph(message)
        return tensor

    def _after(self, flow: Tensor, written: TensorShape, resized: bool = False) -> TensorArray:
        spec = self._type_spec
        if not spec.shape.is_compatible_with(written):
            raise ValueError(f"Inconsistent shapes: saw {written} but expected {spec.shape}")
        shape = spec.shape.merge_with(written) if spec.infer_shape else spec.shape
        spec = spec._with(shape, None if resized else spec.size)
        if state.graph is not None or hasattr(flow, "op"):
            return spec._from_components([flow])
        self._type_spec, self.flow = spec, flow
        return self

    def _check(self, index: Any, action: str, grows: bool = False) -> Tensor:
        index = _int32(index)
        if state.graph is None and type(index) is type(self.flow) is Tensor:
            size = self.flow._value.length
            if int(index) < 0 or (int(index) >= size and not grows):
                raise errors.OutOfRangeError(
                    None, None, f"Tried to {action} index {int(index)} but array size is: {size}"
                )
        return index

    def _shaped(self, result: Tensor, *leading: int | None) -> Tensor:
        result.set_shape(TensorShape(leading) + self.element_shape)
        return result

    def size(self, name: str | None = None) -> Tensor:
        return ops.TensorListLength(self.flow, name=name)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        operands = self.flow, self._check(index, "read from"), as_operand(self.element_shape)
        return self._shaped(ops.TensorListGetItem(*operands, element_dtype=self.dtype, name=name))

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        value, grows = self._value(value), self.dynamic_size
        self._type_spec.shape.assert_is_compatible_with(value.shape)
        index = self._check(index, "write to", grows)
        flow = ops.TensorListSetItem(self.flow, index, value, resize_if_index_out_of_bounds=grows, name=name)
        return self._after(flow, value.shape)

    def stack(self, name: str | None = None) -> Tensor:
        shape, flow = self.element_shape, self.flow
        if type(flow) is Tensor and not flow._value.length and not shape.is_fully_defined():
            return as_tensor(np.zeros(0, self.dtype.storage), self.dtype)
        stacked = ops.TensorListStack(flow, as_operand(shape), element_dtype=self.dtype, name=name)
        return self._shaped(stacked, self._type_spec.size)

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        indices, shape = _int32(indices), as_operand(self.element_shape)
        gathered = ops.TensorListGather(self.flow, indices, shape, element_dtype=self.dtype, name=name)
        return self._shaped(gathered, indices.shape.num_elements())

    def concat(self, name: str | None = None) -> Tensor:
        shape = as_operand(TensorShape([None]) + self.element_shape[1:])
        return ops.TensorListConcatV2(self.flow, shape, np.zeros(0, np.int64), element_dtype=self.dtype, name=name)[0]

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        value = self._value(value)
        flow = ops.TensorListFromTensor(value, as_operand(self.element_shape), name=name)
        return self._after(flow, value.shape[1:], value.shape[0] != self._type_spec.size)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        value = self._value(value)
        flow = ops.TensorListScatterIntoExistingList(self.flow, value, _int32(indices), name=name)
        return self._after(flow, value.shape[1:], resized=True)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        value, known = self._value(value), static_value(lengths)
        flow = ops.TensorListSplit(
            value, as_operand(self.element_shape), ops.Cast(lengths, DstT=dtypes.int64), name=name
        )
        is_even = known is not None and len(np.unique(known)) == 1
        written = TensorShape([int(known.max())]) + value.shape[1:] if is_even else TensorShape(None)  # type: ignore[union-attr]
        return self._after(flow, written, resized=True)

    def identity(self) -> TensorArray:
        return self._after(ops.Identity(self.flow), self.element_shape)

    def close(self, name: str | None = None) -> Any:
        return ops.NoOp(name=name)

    def __repr__(self) -> str:
        return f"<tf.TensorArray of {self.dtype.name} {self.element_shape}>"
