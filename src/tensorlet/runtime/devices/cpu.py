"""Logical CPU devices. They share the host's memory, and each has its own named resources."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core.context import Environment
from tensorlet.core.device_names import LOCAL_CPU
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem.access import FileAccess
from tensorlet.runtime.devices.base import Device, DeviceTensor, Op
from tensorlet.runtime.eager.executor import OpRunner


class CpuDevice(Device):
    """The tensors of CPU:0 are plain ones, whichever the context. Any other's payload is the plain tensor."""

    def __init__(self) -> None:
        self.executor = OpRunner(Environment(files=FileAccess(unrestricted=True)))

    def execute(self, op: Op) -> Sequence[Tensor]:
        prepared = self.executor.prepare(op.type, op.attrs, [tensor._dtype for tensor in op.inputs])
        return [*map(self._own, prepared.run([*map(_contents, op.inputs)]), prepared.dtypes)]

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        return self._own(_contents(tensor), tensor._dtype)

    def copy_from_device(self, tensor: DeviceTensor, target: str) -> Tensor:
        return Tensor(tensor.payload._value, tensor._dtype)

    def memory_size(self, tensor: DeviceTensor) -> int:
        return host_memory_size(tensor.payload)

    def dlpack(self, tensor: DeviceTensor) -> Any:
        return tensor.payload

    def _own(self, value: Any, dtype: DType) -> Tensor:
        plain = Tensor(value, dtype)
        return plain if self.name == LOCAL_CPU else DeviceTensor(self, dtype, plain, plain.shape)


def _contents(tensor: Tensor) -> Any:
    on_cpu = isinstance(tensor, DeviceTensor) and isinstance(tensor._device, CpuDevice)
    return tensor.payload._value if on_cpu else tensor._value  # type: ignore[attr-defined]


def host_memory_size(tensor: Tensor) -> int:
    """The bytes of a tensor's elements; for strings, those of the references and of the text."""
    value = tensor._value
    if not isinstance(value, np.ndarray):
        return 0
    return value.nbytes + (sum(map(len, value.flat)) if value.dtype.kind == "O" else 0)
