"""What a device implements, what it is asked to run, and the tensors that it gives back."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.shapes import TensorShape, as_shape
from tensorlet.core.tensors import Tensor

if TYPE_CHECKING:
    from tensorlet.runtime.devices.cancelling import CancellationManager
    from tensorlet.runtime.devices.context import Context


@dataclass(frozen=True, eq=False)
class Op:
    """One op for a device to run. `attrs` is complete, and the inputs' types are known to fit it."""

    context: Context
    type: str
    inputs: Sequence[Tensor]
    attrs: Mapping[str, Any]
    output_dtypes: Sequence[DType]
    device: str
    """The device that the caller asked for; empty if the op is only following its inputs."""

    def run_on(
        self, device: str, inputs: Sequence[Tensor] | None = None, cancellation: CancellationManager | None = None
    ) -> Sequence[Tensor]:
        """Runs the same op on another device, by default on the same inputs."""
        given = self.inputs if inputs is None else inputs
        return self.context._run(replace(self, inputs=given, device=device), cancellation)


class Device:
    """A device that a context lists, and whose inputs it copies: a CPU, a GPU or a remote task's.

    Any method may be called from any thread, and ops that it calls itself are neither placed nor recorded.
    """

    name: str
    """The full name, set when a context takes the device."""
    context: Context
    keeps_ops = False
    """Whether an op that was not placed runs here if one of its inputs is here, rather than on the host."""
    is_remote = False
    """Whether it is another process's. A function that is placed on such a device can use any device's resources."""

    def supports(self, op: Op) -> bool:
        """With False, soft placement moves the op to the task's CPU."""
        return True

    def reaches(self, handle: Tensor) -> bool:
        """Whether an op placed here runs here although this resource among its inputs is another device's."""
        return False

    def execute(self, op: Op) -> Sequence[Tensor]:
        """Gives the op's outputs, which need not be ready. Inputs are here, but for a function's foreign resources."""
        raise errors.UnimplementedError(None, None, f"{self.name} does not run ops")

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        """Brings a tensor here. It may be on any device, so a direct route can be taken; `numpy()` works for all."""
        raise errors.UnimplementedError(None, None, f"Tensors cannot be copied to {self.name}")

    def copy_from_device(self, tensor: DeviceTensor, target: str) -> Tensor:
        """Gives the value on the device named `target`, or on the host, from where the context takes it on."""
        raise errors.UnimplementedError(None, None, f"Tensors cannot be copied from {self.name}")

    def constant(self, tensor: Tensor) -> Tensor:
        """Brings here a Python or NumPy value that was converted inside this device's scope."""
        return self.copy_to_device(tensor)

    def memory_size(self, tensor: DeviceTensor) -> int:
        """The bytes that a tensor takes here. A device whose memory is not in this process refuses."""
        return (tensor.shape.num_elements() or 0) * tensor.dtype.size

    def memory_info(self) -> dict[str, int]:
        """The bytes in use, as "current" and "peak"."""
        raise ValueError(f"Allocator stats not available for device '{self.name}'")

    def backing_device(self, tensor: DeviceTensor) -> str:
        """The device whose memory holds a tensor that an op made here."""
        return self.name

    def dlpack(self, tensor: DeviceTensor) -> Any:
        """An object with `__dlpack__` and `__dlpack_device__` for the tensor's memory."""
        raise errors.InvalidArgumentError(None, None, f"A tensor on {self.name} cannot be exported by DLPack")

    def wait(self) -> None:
        """Returns when the ops that `execute` has started are done, or raises the first failure among them."""

    def close(self) -> None:
        """Called once, when the device is removed, its context is closed or its registration fails."""


class CustomDevice(Device):
    """A device that is not listed and answers only to its full name.

    Ops follow their inputs onto it, and it gets their other inputs as they are.
    """

    def takes(self, op: Op) -> bool:
        """Whether an op that has an input here, and was not placed on a custom device, runs here."""
        return not op.device

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        """Makes one tensor of several, some of which are on this device."""
        raise errors.UnimplementedError(None, None, f"The custom device {self.name} does not pack tensors")

    def memory_size(self, tensor: DeviceTensor) -> int:
        raise errors.InvalidArgumentError(None, None, f"A tensor on the custom device {self.name} has no memory size")


class DeviceTensor(Tensor):
    """A tensor on `device`, whose `payload` only that device understands.

    `shape` is a shape, or a function of the payload that is called when the shape is first needed. `summary` gives the
    text to print for the payload, and `release` is called with it once, when the tensor is no longer used.
    """

    __slots__ = ("_constant", "_device", "_shape", "_summary", "payload")

    def __init__(
        self,
        device: Device,
        dtype: Any,
        payload: Any,
        shape: Any,
        summary: Callable[[Any], str] | None = None,
        release: Callable[[Any], object] | None = None,
    ) -> None:
        self._device, self._dtype, self.payload, self._summary = device, as_dtype(dtype), payload, summary
        self._shape = shape if callable(shape) else as_shape(shape)
        self._constant: np.ndarray | None = None
        if release is not None:
            weakref.finalize(self, release, payload).atexit = False

    @property
    def shape(self) -> TensorShape:
        shape = self._shape
        if callable(shape):
            shape = self._shape = as_shape(self._device.context._call(self._device, shape, self.payload))
        return shape

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def backing_device(self) -> str:
        return self._device.backing_device(self)

    @property
    def _value(self) -> Any:
        return self._device.context.to_host(self)._value

    def _static_value(self) -> np.ndarray | None:
        if self._constant is not None or isinstance(self._device, CustomDevice):
            return self._constant
        return self._value if self._dtype.is_numpy_compatible else None

    def _handler(self) -> Any:
        return self._device.context._handle

    def __dlpack__(self, **options: Any) -> Any:
        return self._device.dlpack(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.dlpack(self).__dlpack_device__()

    def _text(self, as_repr: bool) -> str:
        return super()._text(as_repr) if self._dtype.is_numpy_compatible else f"<{self._dtype.name}>"

    def _describe(self) -> str:
        if self._summary is not None:
            return self._device.context._call(self._device, self._summary, self.payload)
        return self._text(False)

    def __repr__(self) -> str:
        if not isinstance(self._device, CustomDevice):
            return super().__repr__()
        try:
            shape: object = self.shape
        except errors.UnimplementedError:
            shape = "<unknown>"
        return f"<tf.Tensor: shape={shape}, dtype={self._dtype.name}, value={self._describe()}, device={self.device!r}>"

    def __str__(self) -> str:
        return repr(self) if isinstance(self._device, CustomDevice) else super().__str__()


class _Alias(DeviceTensor):
    """A new object for the same value, as a tape needs. The payload is released when both are gone."""

    __slots__ = ("_original",)

    def __init__(self, tensor: DeviceTensor) -> None:
        super().__init__(tensor._device, tensor._dtype, tensor.payload, tensor._shape, tensor._summary)
        self._constant = tensor._constant
        self._original: DeviceTensor = getattr(tensor, "_original", tensor)


def alias(tensor: Tensor) -> Tensor:
    """A new tensor that shares the buffer of one that is not pending."""
    return _Alias(tensor) if isinstance(tensor, DeviceTensor) else Tensor(tensor._value, tensor._dtype)


def as_status(error: Exception, where: str) -> errors.OpError:
    """The status for an exception in a device's own code, of the class that TensorFlow gives one from Python."""
    if isinstance(error, errors.OpError):
        return error
    kind: type[errors.OpError] = errors.UnknownError
    if isinstance(error, ValueError | TypeError):
        kind = errors.InvalidArgumentError
    elif isinstance(error, NotImplementedError):
        kind = errors.UnimplementedError
    elif isinstance(error, MemoryError):
        kind = errors.ResourceExhaustedError
    status = kind(None, None, f"{where}: {type(error).__name__}: {error}")  # type: ignore[call-arg]
    status.__cause__ = error
    return status


def device_of(tensor: Tensor) -> Device | None:
    return tensor._device if isinstance(tensor, DeviceTensor) else None


def set_known_value(tensor: DeviceTensor, value: np.ndarray | None) -> None:
    tensor._constant = value
