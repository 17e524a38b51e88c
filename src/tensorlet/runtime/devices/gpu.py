"""`/device:GPU:n`: a device whose numeric tensors and variables are in the memory of one of XLA's GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from tensorlet.base import errors
from tensorlet.compiler.ir.tracer import compilable
from tensorlet.compiler.stablehlo import pjrt
from tensorlet.core import dlpack, dtypes
from tensorlet.core.device_names import LOCAL_CPU
from tensorlet.core.dtypes import DType
from tensorlet.core.residents import Resident
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem.access import FileAccess
from tensorlet.graph.form import callees
from tensorlet.runtime.devices.base import Device, DeviceTensor, Op
from tensorlet.runtime.devices.cpu import host_memory_size
from tensorlet.runtime.devices.gpu_ops import GpuExecutor, is_host_op
from tensorlet.runtime.xla.gpu_backend import GpuBackend, on_host

backend_of = cache(GpuBackend)
"""Logical devices on one GPU share its memory, whichever their context."""


def _fits(dtype: DType) -> bool:
    return dtype is dtypes.resource or dtype is dtypes.variant or compilable(dtype.storage)


def _payload(tensor: Tensor) -> Any:
    on_gpu = isinstance(tensor, DeviceTensor) and isinstance(tensor._device, GpuDevice)
    return tensor.payload if on_gpu else tensor._value  # type: ignore[attr-defined]


class GpuDevice(Device):
    """A tensor's payload is a `Resident`, or for any dtype that is not numeric what a plain tensor would hold."""

    keeps_ops = True

    def __init__(self, device: pjrt.XlaDevice) -> None:
        self.backend = backend_of(device)
        self._executor = GpuExecutor(self.backend, FileAccess(unrestricted=True))

    def supports(self, op: Op) -> bool:
        """A collective meets on the host, but as this device."""
        if op.type == "VarHandleOp":
            return compilable(op.attrs["dtype"].storage)
        if op.type.startswith("Collective") or callees(op.attrs):
            return True
        return not is_host_op(op.type) and all(map(_fits, [*(x._dtype for x in op.inputs), *op.output_dtypes]))

    def reaches(self, handle: Tensor) -> bool:
        return type(handle) is Tensor and type(handle._value) is Variable and compilable(handle._value.dtype.storage)

    def execute(self, op: Op) -> Sequence[Tensor]:
        results = self._executor.run(op, [*map(_payload, op.inputs)])
        return [self._own(y, t) if _fits(t) else Tensor(y, t) for y, t in zip(results, op.output_dtypes)]

    def _own(self, value: Any, dtype: DType) -> DeviceTensor:
        value = self.backend.bring(value)
        return DeviceTensor(self, dtype, value, TensorShape(value.shape if dtype.is_numpy_compatible else ()))

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        return self._own(_payload(tensor), tensor._dtype)

    def constant(self, tensor: Tensor) -> Tensor:
        return self.copy_to_device(tensor) if _fits(tensor._dtype) else tensor

    def copy_from_device(self, tensor: DeviceTensor, target: str) -> Tensor:
        return Tensor(on_host(tensor.payload), tensor._dtype)

    def backing_device(self, tensor: DeviceTensor) -> str:
        return self.name if type(tensor.payload) is Resident else LOCAL_CPU

    def memory_size(self, tensor: DeviceTensor) -> int:
        if type(tensor.payload) is Resident:
            return super().memory_size(tensor)
        return host_memory_size(Tensor(tensor.payload, tensor._dtype))

    def memory_info(self) -> dict[str, int]:
        return self.backend.device.memory()

    def dlpack(self, tensor: DeviceTensor) -> Any:
        if type(tensor.payload) is not Resident or tensor._dtype.is_quantized:
            return super().dlpack(tensor)
        if not tensor.payload.outside:  # It may be a variable's, or a constant that executables share.
            tensor.payload = _outside(tensor.payload.copy())
        return tensor.payload.buffer

    def wait(self) -> None:
        self.backend.device.wait()


def _outside(resident: Resident) -> Resident:
    resident.outside = True
    return resident


def from_dlpack(source: Any, table: Any) -> Tensor:
    """A tensor on the GPU memory of a capsule, or of an object with `__dlpack__`. `table` lists the devices."""
    is_capsule = not hasattr(source, "__dlpack__")
    ordinal = dlpack.describe(source)[1] if is_capsule else source.__dlpack_device__()[1]
    for gpu in table.listed("GPU"):
        if isinstance(gpu, GpuDevice) and gpu.backend.device.handle.local_hardware_id == ordinal:
            stream = None if is_capsule else gpu.backend.device.stream()
            capsule = source if is_capsule else source.__dlpack__(stream=stream)
            dtype = dlpack.describe(capsule)[0]
            buffer = gpu.backend.device.adopt(capsule, stream)
            return gpu._own(_outside(Resident(gpu.backend, buffer.shape, dtype.storage, buffer)), dtype)
    message = f"The DLPack tensor is on GPU {ordinal}, which is not visible. {table.known('GPU')}"
    raise errors.InvalidArgumentError(None, None, message)
