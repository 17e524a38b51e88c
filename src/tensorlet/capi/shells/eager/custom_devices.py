"""Custom devices and tensors whose behaviour is a C program's callbacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from tensorlet.base import errors
from tensorlet.capi import handles, tensor_handles, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib
from tensorlet.capi.shells.eager import journals
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import as_text
from tensorlet.core.tensors import Tensor
from tensorlet.runtime.devices.base import CustomDevice, DeviceTensor, Op
from tensorlet.runtime.devices.context import Context, table_of
from tensorlet.runtime.devices.op_builder import OpBuilder
from tensorlet.runtime.devices.parallel import ParallelDevice


def _copied(struct: Pointer) -> Any:
    """A struct that is passed by value lasts only as long as the call."""
    return SimpleNamespace(**{name: getattr(struct, name) for name, _ in ffi.typeof(struct).fields})


def _require(callbacks: Any, what: str, *names: str) -> None:
    if absent := [name for name in names if not getattr(callbacks, name)]:
        raise invalid(f"{what} needs the callback {absent[0]}")


@contextmanager
def _lent(context: Context, *tensors: Tensor) -> Iterator[list[Pointer]]:
    pointers = [handles.new(context), *map(tensor_handles.new, tensors)]
    try:
        yield pointers
    finally:
        handles.release(context)
        for handle in pointers[1:]:
            tensor_handles.delete(handle)


@contextmanager
def _lent_op(op: Op) -> Iterator[Pointer]:
    built = journals.new(OpBuilder.like(op))
    try:
        yield built
    finally:
        lib.TFE_DeleteOp(built)


def _taken(pointer: Pointer) -> Tensor:
    """Takes over the reference that a callback has returned."""
    if not pointer:
        raise errors.InternalError(None, None, "A custom device gave a NULL handle, and no error")
    tensor = tensor_handles.get(pointer)
    tensor_handles.delete(pointer)
    return tensor


class CallbackDevice(CustomDevice):
    def __init__(self, callbacks: Any, info: Pointer) -> None:
        self._callbacks, self._info = callbacks, info

    def execute(self, op: Op) -> Sequence[Tensor]:
        room = len(op.output_dtypes)
        count, outputs = ffi.new("int*", room), ffi.new("TFE_TensorHandle*[]", room + 1)
        with _lent_op(op) as built:
            values.call(self._callbacks.execute, built, count, outputs, ..., self._info)
            return [_taken(outputs[index]) for index in range(min(count[0], room))]

    def takes(self, op: Op) -> bool:
        if self._callbacks.shall_pin_to_this_device:
            with _lent_op(op) as built:
                try:
                    return values.call(self._callbacks.shall_pin_to_this_device, built)
                except errors.UnimplementedError:
                    pass
        return super().takes(op)

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        if not self._callbacks.copy_tensor_to_device:
            return super().copy_to_device(tensor)
        with _lent(self.context, tensor) as pointers:
            return _taken(values.call(self._callbacks.copy_tensor_to_device, *pointers, ..., self._info))

    def copy_from_device(self, tensor: DeviceTensor, target: str) -> Tensor:
        if not self._callbacks.copy_tensor_from_device:
            return super().copy_from_device(tensor, target)
        with _lent(self.context, tensor) as pointers:
            name = values.as_data(target)
            return _taken(values.call(self._callbacks.copy_tensor_from_device, *pointers, name, ..., self._info))

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        if not self._callbacks.pack:
            return super().pack(tensors)
        with _lent(self.context, *tensors) as [context, *parts]:
            array = ffi.new("TFE_TensorHandle*[]", parts)
            return _taken(values.call(self._callbacks.pack, context, array, len(parts), ..., self._info))

    def close(self) -> None:
        callbacks, self._callbacks = self._callbacks, _copied(ffi.new("TFE_CustomDevice*")[0])
        if callbacks.delete_device:
            callbacks.delete_device(self._info)


def _custom_device(context: Context, name: str) -> CustomDevice | None:
    return device if isinstance(device := table_of(context).get(name), CustomDevice) else None


@shell
def TFE_RegisterCustomDevice(context: Context, callbacks: Pointer, name: str, info: Pointer) -> None:
    device = CallbackDevice(_copied(callbacks), info)
    if not callbacks.execute:
        device.close()
    _require(callbacks, "A custom device", "execute")
    context.add_device(name, device)


@shell
def TL_RegisterParallelDevice(context: Context, name: str, components: Pointer, count: int) -> None:
    ParallelDevice([*map(values.string, values.items(components, count))], name, context)


@shell
def TFE_IsCustomDevice(context: Context, name: str) -> bool:
    return _custom_device(context, name) is not None


@shell
def TFE_NewCustomDeviceTensorHandle(
    context: Context, name: str, dtype: DType, data: Pointer, given: Pointer
) -> DeviceTensor:
    methods, device = _copied(given), _custom_device(context, name)
    if methods.deallocator and not (device and methods.num_dims and methods.dim):
        methods.deallocator(data)
    _require(methods, "A custom device's tensor", "num_dims", "dim")
    if device is None:
        raise invalid(f"{name} is not a custom device of this context")

    def shape(data: Pointer) -> list[int | None] | None:
        rank = values.call(methods.num_dims, data)
        extents = [values.call(methods.dim, data, index) for index in range(rank)]
        return None if rank < 0 else [None if extent < 0 else extent for extent in extents]

    def summary(data: Pointer) -> str:
        buffer = values.call(methods.summarize, data)
        text = as_text(values.read_buffer(buffer)) if buffer else ""
        lib.TF_DeleteBuffer(buffer)
        return text

    return DeviceTensor(device, dtype, data, shape, summary if methods.summarize else None, methods.deallocator or None)
