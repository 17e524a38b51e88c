"""Device plugins: a platform's devices, each with its memory and one stream."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.capi import values
from tensorlet.capi.bridge import Pointer, ffi, lib, native, refusal
from tensorlet.capi.plugins.tables import new_struct, require, require_version
from tensorlet.core.dtypes import DType
from tensorlet.runtime.plugins import devices, transactions
from tensorlet.runtime.plugins.hardware import Family, Hardware

_PLATFORM_ENTRIES = """struct_size get_device_count create_device destroy_device create_device_fns destroy_device_fns
    create_stream_executor destroy_stream_executor"""
_EXECUTOR_ENTRIES = """struct_size allocate deallocate host_memory_allocate host_memory_deallocate get_allocator_stats
    device_memory_usage create_stream destroy_stream create_stream_dependency get_stream_status create_event
    destroy_event get_event_status record_event wait_for_event memcpy_dtoh memcpy_htod sync_memcpy_dtoh
    sync_memcpy_htod block_host_for_event synchronize_all_activity host_callback"""


class PluginPlatform:
    """What SE_InitPlugin filled in. Unless it is refused, it lasts as long as the process."""

    def __init__(self, entry: Pointer) -> None:
        self.struct, self.functions = new_struct("SP_Platform"), new_struct("SP_PlatformFns")
        version = {"major_version": lib.SE_MAJOR, "minor_version": lib.SE_MINOR, "patch_version": lib.SE_PATCH}
        params = new_struct(
            "SE_PlatformRegistrationParams", platform=self.struct, platform_fns=self.functions, **version
        )
        values.call(ffi.cast("void(*)(SE_PlatformRegistrationParams*, TF_Status*)", entry), params)
        require_version(params[0], lib.SE_MAJOR)
        require(params[0], "struct_size destroy_platform destroy_platform_fns")
        transactions.record(partial(params[0].destroy_platform, self.struct))
        transactions.record(partial(params[0].destroy_platform_fns, self.functions))
        require(self.struct[0], "struct_size name type")
        require(self.functions[0], _PLATFORM_ENTRIES)
        devices.check_name(values.string(self.struct[0].name), "platform name")
        self.device_type = values.string(self.struct[0].type)
        self.device_fns = self._create("device_fns", "SP_DeviceFns", "SE_CreateDeviceFnsParams")
        self.executor = self._create("stream_executor", "SP_StreamExecutor", "SE_CreateStreamExecutorParams")
        require(self.executor[0], _EXECUTOR_ENTRIES)
        if self.struct[0].supports_unified_memory:
            require(self.executor[0], "unified_memory_allocate unified_memory_deallocate")

    def _create(self, name: str, kind: str, params: str) -> Pointer:
        struct, functions = new_struct(kind), self.functions[0]
        values.call(getattr(functions, f"create_{name}"), self.struct, new_struct(params, **{name: struct}))
        transactions.record(partial(getattr(functions, f"destroy_{name}"), self.struct, struct))
        require(struct[0], "struct_size")
        return struct

    def count(self) -> int:
        values.call(self.functions[0].get_device_count, self.struct, count := ffi.new("int*"))
        if count[0] < 0:
            raise refusal(f"get_device_count gave {count[0]}")
        return count[0]


def register(entry: Pointer) -> None:
    platform = PluginPlatform(entry)
    devices.register(platform.device_type, Family(platform.count(), partial(StreamDevice, platform)))


class Held:
    """A reference to a TF_Tensor, on the host or on a device, that it takes over."""

    def __init__(self, tensor: Pointer) -> None:
        if not tensor:
            raise MemoryError
        self.tensor = tensor
        weakref.finalize(self, lib.TF_DeleteTensor, tensor).atexit = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(lib.TF_Dim(self.tensor, axis) for axis in range(lib.TF_NumDims(self.tensor)))

    def share(self) -> Pointer:
        """A reference for C to delete."""
        return lib.tl_share_tensor(self.tensor)


class StreamDevice(Hardware):
    """The data of its tensors is the plugin's `opaque` pointer, which is never followed here."""

    def __init__(self, platform: PluginPlatform, index: int) -> None:
        super().__init__(platform.device_type, index)
        self._executor, self._device = platform.executor[0], new_struct("SP_Device", ordinal=index)
        params = new_struct("SE_CreateDeviceParams", ordinal=index, device=self._device)
        values.call(platform.functions[0].create_device, platform.struct, params)
        try:
            values.call(self._executor.create_stream, self._device, stream := ffi.new("SP_Stream*"))
        except errors.OpError:
            platform.functions[0].destroy_device(platform.struct, self._device)
            raise
        self.stream, self._platform = stream[0], platform
        self._blocks: dict[int, Pointer] = {}
        self._release = ffi.callback("void(void*, size_t, void*)", self._deallocate)

    def details(self) -> dict[str, Any]:
        name = self._device[0].hardware_name
        return {"device_name": values.string(name)} if name else {}

    def allocate(self, dtype: DType, shape: Sequence[int]) -> Held:
        size, data, release = math.prod(shape) * dtype.size, ffi.NULL, ffi.NULL
        if size:
            block = new_struct("SP_DeviceMemoryBase")
            self._executor.allocate(self._device, size, 0, block)
            if not block[0].opaque:
                message = f"{self.device_type}:{self.index} has no room for {size} bytes"
                raise errors.ResourceExhaustedError(None, None, message)
            data, release = block[0].opaque, self._release
            self._blocks[native.address(data)] = block
        return Held(lib.tl_foreign_tensor(dtype.as_datatype_enum, list(shape), len(shape), data, size, release))

    def _deallocate(self, data: Pointer, size: int, unused: Pointer) -> None:
        self._executor.deallocate(self._device, self._blocks.pop(native.address(data)))

    def holds(self, tensor: Pointer) -> bool:
        return self._block(tensor) is not None or not lib.TF_TensorData(tensor)

    def _block(self, tensor: Pointer) -> Pointer | None:
        return self._blocks.get(native.address(lib.TF_TensorData(tensor)))

    def upload(self, array: np.ndarray, dtype: DType) -> Held:
        held = self.allocate(dtype, array.shape)
        if array.size:
            source = _bytes_of(np.ascontiguousarray(array))
            self._copy(self._executor.memcpy_htod, self._block(held.tensor), source, array.nbytes)
        return held

    def download(self, data: Held, dtype: DType) -> np.ndarray:
        array = np.empty(data.shape, dtype.storage)
        if array.size:
            self._copy(self._executor.memcpy_dtoh, _bytes_of(array), self._block(data.tensor), array.nbytes)
        return array

    def _copy(self, function: Pointer, target: Pointer, source: Pointer, size: int) -> None:
        values.call(function, self._device, self.stream, target, source, size)
        self.wait()

    def wait(self) -> None:
        """Returns when the stream has done all that it was given, and raises its error."""
        executor, device = self._executor, self._device
        if executor.block_host_until_done:
            values.call(executor.block_host_until_done, device, self.stream)
        else:
            values.call(executor.create_event, device, event := ffi.new("SP_Event*"))
            try:
                values.call(executor.record_event, device, self.stream, event[0])
                values.call(executor.block_host_for_event, device, event[0])
            finally:
                executor.destroy_event(device, event[0])
        values.call(executor.get_stream_status, device, self.stream)


def _bytes_of(array: np.ndarray) -> Pointer:
    return ffi.from_buffer(array.reshape(-1).view(np.uint8))
