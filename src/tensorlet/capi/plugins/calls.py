"""A C kernel: its instance for one node, and one call of it, which is what a TF_OpKernelContext points to."""

from __future__ import annotations

import itertools
import math
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import errors
from tensorlet.capi import handles, tensors, values
from tensorlet.capi.bridge import Pointer, Reporting, ffi, invalid, lib
from tensorlet.capi.plugins.stream_executor import Held, StreamDevice
from tensorlet.core import dtypes
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Variable
from tensorlet.graph.exporting import Exporter
from tensorlet.runtime.plugins.hardware import HOST_ONLY, PluginArray, on_device, on_host
from tensorlet.runtime.plugins.kernels import Port, Site

_ALIGNMENT = lib.TF_TensorDefaultAlignment()
_steps = itertools.count(1)


class Callbacks(NamedTuple):
    create: Pointer
    compute: Pointer
    delete: Pointer
    is_async: bool


class Instance(Reporting):
    """Also the TF_OpKernelConstruction. The plugin's state is deleted with it."""

    def __init__(self, callbacks: Callbacks, site: Site, context: Context) -> None:
        if not isinstance(site.hardware, StreamDevice | None):
            raise errors.UnimplementedError(None, None, "A kernel in C cannot run on a device written in Python")
        self.site, self.device, self.node = site, site.hardware, context.node
        self.name = context.name or site.kernel.op
        self.callbacks, self.state = callbacks, ffi.NULL
        self._texts: dict[str, Pointer] = {}
        if callbacks.create:
            self.state = callbacks.create(handles.new(self))
            handles.release(self)
        if callbacks.delete and (self.state or not self.error):
            weakref.finalize(self, callbacks.delete, self.state).atexit = False
        self.check()

    def __call__(self, context: Context, inputs: Sequence[Any]) -> list[Any]:
        return KernelCall(self, context, inputs).run()

    def view(self, text: str) -> tuple[Pointer, int]:
        """A TF_StringView that lasts as long as the kernel."""
        data = values.as_data(text)
        return self._texts.setdefault(text, ffi.new("char[]", data)), len(data)

    def attrs(self, exporter: Exporter | None = None) -> dict[str, Any]:
        """With references to the exporter's names in place of functions."""
        exporter = exporter or Exporter()
        return {name: exporter.attr(_function_of(value), {}) for name, value in self.site.attrs.items()}


def _function_of(value: Any) -> Any:
    """A plan gives its kernels routines where the graph has functions."""
    return tuple(map(_function_of, value)) if isinstance(value, tuple) else getattr(value, "function", value)


class Done:
    """A TF_AsyncOpKernelDoneCallback."""

    def __init__(self, call: KernelCall) -> None:
        self.call = call


class KernelCall(Reporting):
    """The kernel's variables are locked by the thread that runs this."""

    def __init__(self, instance: Instance, context: Context, inputs: Sequence[Any]) -> None:
        self.instance, self.site, self.device = instance, instance.site, instance.device
        self.context, self.inputs, self.step = context, inputs, next(_steps)
        self.outputs: list[Any] = [None] * len(self.site.outputs)
        """Each is a `Held`, a value, or None until it is set."""
        self._given: dict[int, Held] = {}
        self._opened: dict[Variable, tuple[Held, np.ndarray | None]] = {}
        self._in_use: list[Held] = []
        """What the stream may still be working on after the kernel has deleted it."""
        self._pending, self._changed = 0, threading.Condition()
        self.pointer = handles.new(self)

    def run(self) -> list[Any]:
        instance, done = self.instance, []
        if instance.callbacks.is_async:
            self.postpone(1)
            done.append(handles.new(Done(self)))
        try:
            instance.callbacks.compute(instance.state, self.pointer, *done)
            with self._changed:
                self._changed.wait_for(lambda: self._pending <= 0)
            if self.device is not None:
                self.device.wait()
        finally:
            for variable in list(self._opened):
                try:
                    self.close_variable(variable)
                except errors.OpError as error:
                    self.defer(error)
            if not self._pending:  # otherwise this thread was interrupted, and the kernel is still at work
                handles.release(self)
        self.check()
        return [self._result(index, port) for index, port in enumerate(self.site.outputs)]

    def postpone(self, count: int) -> None:
        """Changes the number of things that must end before the call does."""
        with self._changed:
            self._pending = max(self._pending + count, 0)
            self._changed.notify_all()

    def _result(self, index: int, port: Port) -> Any:
        output = self.outputs[index]
        if output is None or (port.arg.is_ref and not isinstance(output, Variable)):
            raise errors.InternalError(None, None, f"The kernel did not set its output {index}, {port.arg.name!r}")
        value = self.value(output) if isinstance(output, Held) else output
        return on_host(value) if port.on_host or self.device is None else on_device(value, port.dtype, self.device)

    # Tensors

    def input_port(self, index: int) -> Port:
        return values.at(self.site.inputs, index, "inputs of the op", errors.OutOfRangeError)

    def output_port(self, index: int) -> Port:
        return values.at(self.site.outputs, index, "outputs of the op", errors.OutOfRangeError)

    def input(self, index: int) -> Held:
        port = self.input_port(index)
        if port.arg.is_ref and isinstance(self.inputs[index], Variable):
            return self.open_variable(self.inputs[index])
        if index not in self._given:
            self._given[index] = self.hold(self.inputs[index], port.dtype, port.on_host)
        return self._given[index]

    def set_output(self, index: int, held: Held) -> Held:
        wanted, given = self.output_port(index).dtype, tensors.dtype_of(held.tensor)
        if given is not wanted:
            raise invalid(f"Output {index} must be of type {wanted.name}, not {given.name}")
        self.outputs[index] = held
        return held

    def hold(self, value: Any, dtype: DType, host: bool = False) -> Held:
        """A value as a tensor on the kernel's device, or on the host, aligned as TensorFlow promises."""
        if self.device is not None and not host and dtype not in HOST_ONLY:
            self._in_use.append(held := on_device(value, dtype, self.device).data)
            return held
        value = on_host(value)
        return Held(tensors.new(value if dtype in HOST_ONLY or _is_aligned(value) else _aligned_copy(value), dtype))

    def value(self, held: Held) -> Any:
        if self.device is not None and self.device.holds(held.tensor):
            return PluginArray(self.device, held, tensors.dtype_of(held.tensor))
        return tensors.value(held.tensor)

    def allocate(self, dtype: DType, shape: Sequence[int], host: bool = False) -> Held:
        if min(shape, default=0) < 0:
            raise invalid(f"Cannot allocate a tensor of shape {list(shape)}")
        if dtype in (dtypes.resource, dtypes.variant):
            raise errors.UnimplementedError(None, None, f"A kernel in C cannot make a {dtype.name}, only pass one on")
        if dtype is dtypes.string:
            return Held(tensors.new(np.full(shape, b"", object), dtype))
        if (size := math.prod(shape) * dtype.size) >= 1 << 62:
            raise MemoryError(f"A tensor of shape {list(shape)} is too large")
        if self.device is None or host:
            held = Held(lib.TF_AllocateTensor(dtype.as_datatype_enum, list(shape), len(shape), size))
        else:
            held = self.device.allocate(dtype, shape)
        if self.device is not None:
            self._in_use.append(held)
        return held

    # Variables

    def variable(self, index: int) -> Variable:
        self.input_port(index)
        if not isinstance(self.inputs[index], Variable):
            raise invalid(f"Input {index} is not a variable")
        return self.inputs[index]

    def open_variable(self, variable: Variable, initial: Held | None = None) -> Held:
        """A tensor that the kernel may write to, and that becomes the variable's value when the call ends.

        It is the variable's own array only if no snapshot shares that.
        """
        if variable in self._opened:
            pass
        elif initial or self.device is not None or variable.dtype in HOST_ONLY:
            self._opened[variable] = initial or self.hold(variable.read(), variable.dtype), None
        else:
            variable.read()
            array = variable.take()
            if array is not None and not _is_aligned(array):
                variable.put_back(array)
                array = None
            array = _aligned_copy(variable.read()) if array is None else array
            self._opened[variable] = Held(tensors.new(array, variable.dtype)), array
        return self._opened[variable][0]

    def is_initialised(self, variable: Variable) -> bool:
        return variable in self._opened or variable.value is not None

    def close_variable(self, variable: Variable) -> None:
        if variable in self._opened:
            held, array = self._opened.pop(variable)
            variable.put_back(self.fetch(held) if array is None else array)

    def fetch(self, held: Held) -> Any:
        """The value on the host. A copy from the device follows what the stream has been given."""
        return on_host(self.value(held))


def _is_aligned(array: np.ndarray) -> bool:
    return array.flags.c_contiguous and array.ctypes.data % _ALIGNMENT == 0


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    """In memory that NumPy owns, so that a variable which holds it can be updated in place."""
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy
