"""TFE_TensorHandles and the memory behind them. native/tensor_handles.c sees to the usual calls on plain ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.capi import tensor_handles, tensors, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib, native
from tensorlet.core import dlpack
from tensorlet.core.device_names import DeviceSpec
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import Tensor
from tensorlet.runtime.devices.base import CustomDevice, DeviceTensor, device_of
from tensorlet.runtime.devices.context import Context, memory_size
from tensorlet.runtime.devices.cpu import CpuDevice
from tensorlet.runtime.devices.executor import settled

deleters("TFE_DeleteTensorDebugInfo")
forward("TFE_TensorHandleGetStatus", settled)
forward("TFE_TensorHandleDeviceMemorySize", memory_size)


@shell
def TFE_NewTensorHandle(tensor: Pointer) -> Tensor:
    return Tensor(tensors.value(tensor), tensors.dtype_of(tensor))


@shell
def TFE_NewTensorHandleFromTensor(context: Context, tensor: Pointer) -> Tensor:
    return TFE_NewTensorHandle(tensor)


def _byte_size(dtype: DType, shape: list[int]) -> int:
    if not (size := lib.TF_DataTypeSize(dtype.as_datatype_enum)) or min(shape, default=0) < 0:
        raise invalid(f"Expected a type of fixed size and no negative extent, but got {dtype.name} and {shape}")
    return size * math.prod(shape)


@shell
def TFE_NewTensorHandleFromScalar(dtype: DType, data: Pointer, length: int) -> Tensor:
    if length != (size := _byte_size(dtype, [])):
        raise invalid(f"A {dtype.name} scalar has {size} bytes, not {length}")
    return Tensor(np.frombuffer(values.data(data, length), dtype.storage).reshape(()).copy(), dtype)


@shell
def TFE_AllocateHostTensor(context: Context, dtype: DType, dims: Pointer, rank: int) -> Pointer:
    shape = values.items(dims, rank)
    if dtype.name == "string":
        return tensors.new(np.full(shape, b"", object), dtype)
    if not (tensor := lib.TF_AllocateTensor(dtype.as_datatype_enum, dims, rank, _byte_size(dtype, shape))):
        raise MemoryError(f"Cannot allocate a {dtype.name} tensor of shape {shape}")
    return tensor


@shell
def TFE_NewTensorHandleFromDeviceMemory(
    context: Context, device: str, dtype: DType, dims: Pointer, rank: int, data: Pointer, length: int,
    deallocator: Pointer, argument: Pointer,
) -> Tensor:  # fmt: skip
    owner = ffi.gc(data, lambda data: deallocator(data, length, argument) if deallocator else None)
    try:
        shape, target = values.items(dims, rank), context.find_device(device)
        if not isinstance(target, CpuDevice):
            raise invalid(f"Only a CPU can take over memory by its address, not {target.name}")
        if (size := _byte_size(dtype, shape)) > (length if data else 0):
            raise invalid(f"A {dtype.name} tensor of shape {shape} needs {size} bytes, not {length if data else 0}")
        array = np.asarray(dlpack.OutsideMemory(owner, native.address(data), size)).view(dtype.storage).reshape(shape)
    except BaseException:
        ffi.release(owner)
        raise
    return target.copy_to_device(Tensor(array if array.flags.aligned else array.copy(), dtype))


@shell(name="TFE_DeleteTensorHandle")
@shell(name="TFE_TensorHandleCopySharingTensor")
def _refuse(tensor: Pointer) -> None:
    """Only a handle that is NULL or has been deleted gets here."""


@shell
def TFE_TensorHandleCopyToDevice(tensor: Tensor, context: Context, device: str) -> Tensor:
    return context.copy(tensor, device)


@shell
def TFE_CreatePackedTensorHandle(context: Context, parts: Pointer, count: Pointer) -> Tensor:
    return context.pack(tensor_handles.objects(parts, values.items(count, 1)[0]))


@shell
def TFE_TensorHandleResolve(tensor: Tensor) -> Pointer:
    return tensors.new(tensor._value, tensor._dtype)


@shell
def TFE_TensorHandleDataType(tensor: Tensor) -> DType:
    return tensor._dtype


def _extents(tensor: Tensor) -> Any:
    if type(tensor) is Tensor and type(tensor._value) is np.ndarray:
        return tensor._value.shape
    if (shape := tensor.shape).rank is None:
        raise errors.UnimplementedError(None, None, f"The tensor on {tensor.device} has no single rank")
    return values.extents(shape)


@shell
def TFE_TensorHandleNumDims(tensor: Tensor) -> int:
    return len(_extents(tensor))


@shell
def TFE_TensorHandleDim(tensor: Tensor, index: int) -> int:
    return values.at(_extents(tensor), index, "dimensions of the tensor")


@shell
def TFE_TensorHandleNumElements(tensor: Tensor) -> int:
    return -1 if -1 in (extents := _extents(tensor)) else math.prod(extents)


@shell
def TFE_TensorHandleTensorDebugInfo(tensor: Tensor) -> list[int]:
    return list(_extents(tensor))


@shell
def TFE_TensorDebugInfoOnDeviceNumDims(extents: list[int]) -> int:
    return len(extents)


@shell
def TFE_TensorDebugInfoOnDeviceDim(extents: list[int], index: int) -> int:
    return values.at(extents, index, "dimensions of the tensor")


@shell
def TFE_TensorHandleDeviceName(tensor: Tensor) -> str:
    return tensor.device


@shell
def TFE_TensorHandleBackingDeviceName(tensor: Tensor) -> str:
    return tensor.backing_device


@shell
def TFE_TensorHandleDeviceType(tensor: Tensor) -> str:
    return DeviceSpec.from_string(tensor.device).device_type


@shell
def TFE_TensorHandleDeviceID(tensor: Tensor) -> int:
    return DeviceSpec.from_string(tensor.device).device_index


@shell
def TFE_TensorHandleDevicePointer(handle: Pointer) -> Pointer:
    tensor = settled(tensor_handles.get(handle))
    if isinstance(tensor, DeviceTensor):
        if isinstance(device_of(tensor), CustomDevice):
            return tensor.payload
        if not isinstance(device_of(tensor), CpuDevice):
            address = dlpack.to_address(tensor)
            data = dlpack.DLManagedTensor.from_address(address).tensor.data
            dlpack.call_deleter(address)  # the handle keeps the memory
            return ffi.cast("void*", data or 0)
        tensor = tensor.payload
    _byte_size(tensor._dtype, [])
    array = dlpack.exposed(tensor)
    tensor_handles.note_move(handle)
    return ffi.cast("void*", array.ctypes.data)


@shell
def TFE_GetDLDevice(tensor: Tensor) -> Pointer:
    device = tensor.__dlpack_device__()
    if not (memory := ffi.cast("int32_t*", lib.malloc(8))):
        raise MemoryError
    values.fill(memory, 2, device)
    return memory


@shell
def TFE_HandleToDLPack(tensor: Pointer) -> Pointer:
    address = dlpack.to_address(tensor_handles.get(tensor))
    tensor_handles.note_move(tensor)
    return ffi.cast("void*", address)


@shell
def TFE_HandleFromDLPack(managed: Pointer, context: Context) -> Tensor:
    return dlpack.from_address(native.address(managed))


@shell
def TFE_CallDLManagedTensorDeleter(managed: Pointer) -> None:
    dlpack.call_deleter(native.address(managed))
