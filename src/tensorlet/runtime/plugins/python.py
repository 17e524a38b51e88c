"""Ops, kernels and devices that are written in Python."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from tensorlet.autodiff.registering import RegisterGradient
from tensorlet.base import errors
from tensorlet.core import dtypes, gradients
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.registry import ShapeContext
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import OpSignature, signature
from tensorlet.core.tensors import to_array
from tensorlet.graph.form import no_such_op
from tensorlet.runtime.devices.base import as_status
from tensorlet.runtime.plugins import definitions, devices, kernels, specs, transactions
from tensorlet.runtime.plugins.hardware import Family, Hardware, PluginArray
from tensorlet.runtime.plugins.kernels import Compute, Port, Site


def register_op(
    name: str,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    attrs: Sequence[str] = (),
    *,
    kernel: Callable[..., Any] | None = None,
    shape: Callable[..., Any] | None = None,
    gradient: Callable[..., Any] | None = None,
    stateful: bool = False,
) -> Callable[..., Any]:
    """Defines an op by specs such as `x: T` and `T: {float, int32}`, and returns the function that applies it.

    `kernel` is one for the CPU, as `register_kernel` takes it. `shape` is called in the same way with `TensorShape`s,
    and without it shapes are unknown. `gradient` is as for `tf.RegisterGradient`.
    """
    facts = specs.parse_op(name, inputs, outputs, attrs, stateful)
    rule = partial(_infer, facts, _Callback(shape, facts)) if shape else lambda context: TensorShape(None)
    with transactions.transaction():
        definitions.define(facts, rule)
        if kernel is not None:
            register_kernel(name, kernel)
        if gradient is not None:
            RegisterGradient(name)(gradient)
            transactions.record(lambda: gradients.GRADIENTS.pop(name))
        return definitions.op_function(name)


def register_kernel(
    op: str,
    kernel: Callable[..., Any],
    *,
    device_type: str = "CPU",
    types: Mapping[str, Any] | None = None,
    host_memory: Sequence[str] = (),
    priority: int = 0,
) -> None:
    """Adds `kernel(*inputs, **attrs)` to an op. It is given the attrs that it names, and returns the outputs.

    Inputs are read-only NumPy arrays, or a device's own values unless named in `host_memory`. A list is a list, and a
    variable is a `VariableAccess`. `types` limits type attrs, each to a dtype or a list of them.
    """
    if (facts := signature(op)) is None:
        raise no_such_op(op, getattr(kernel, "__name__", "kernel"))
    known = {*facts.attrs, *(arg.name for arg in (*facts.inputs, *facts.outputs))}
    if unknown := sorted({*(types or ()), *host_memory} - known):
        raise ValueError(f"{op} has no attr, input or output named {unknown[0]!r}")
    constraints = [
        (name, [*map(as_dtype, allowed if isinstance(allowed, list | tuple) else [allowed])])
        for name, allowed in (types or {}).items()
    ]
    callback = _Callback(kernel, facts)

    def create(site: Site, context: Context) -> Compute:
        return partial(_compute, callback, site)

    kernels.register(kernels.PluginKernel(op, device_type, create, constraints, tuple(host_memory), "", int(priority)))


def register_device(
    device_type: str, to_device: Callable[[np.ndarray, int], Any], to_host: Callable[[Any], Any], count: int = 1
) -> None:
    """Adds `count` devices of a type such as `FPGA`. Their kernels take and give what `to_device(array, index)` does.

    That may be any object with a `shape`, and `to_host` turns it back into an array.
    """
    if not (callable(to_device) and callable(to_host)):
        raise TypeError(f"to_device and to_host must be callable, but are {to_device!r} and {to_host!r}")

    class PythonHardware(Hardware):
        def upload(self, array: np.ndarray, dtype: DType) -> Any:
            return to_device(_read_only(array), self.index)

        def download(self, data: Any, dtype: DType) -> np.ndarray:
            return _owned(to_host(data), dtype)

    devices.register(device_type, Family(operator.index(count), partial(PythonHardware, device_type)))


class VariableAccess:
    """A variable that is a kernel's input. It is locked until the kernel returns."""

    def __init__(self, variable: Variable) -> None:
        self._variable = variable

    def read(self) -> np.ndarray:
        """A read-only snapshot."""
        return _read_only(self._variable.read())

    def assign(self, value: Any) -> None:
        variable, array = self._variable, _owned(value, self._variable.dtype)
        if not variable.shape.is_compatible_with(array.shape):
            raise ValueError(f"Variable {variable.name} has shape {variable.shape}, but the value has {array.shape}")
        variable.write(array)


class _Callback:
    """A user's function of an op's inputs and attrs, seen as one from flat inputs to flat outputs."""

    def __init__(self, function: Callable[..., Any], facts: OpSignature) -> None:
        self._function, self._facts = function, facts
        if not callable(function):
            raise TypeError(f"Expected a function for {facts.name}, not {function!r}")
        try:
            parameters = inspect.signature(function).parameters
        except ValueError:  # as for a ufunc
            self._attrs = []
            return
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        self._attrs = [name for name in facts.attrs if takes_all or name in parameters]

    def __call__(self, inputs: Iterable[Any], attrs: Mapping[str, Any]) -> list[Any]:
        facts, flat = self._facts, iter(inputs)
        grouped = [next(flat) if count is None else list(islice(flat, count)) for count in facts.input_counts(attrs)]
        try:
            result = self._function(*grouped, **{name: attrs[name] for name in self._attrs})
        except Exception as error:
            if isinstance(error, errors.OpError):
                raise
            raise as_status(error, getattr(self._function, "__name__", facts.name)) from error
        counts = facts.output_counts(attrs)
        parts = [result] if len(counts) == 1 else _sized(result, len(counts)) if counts else []
        return [item for part, n in zip(parts, counts) for item in ([part] if n is None else _sized(part, n))]


def _sized(values: Any, count: int) -> Sequence[Any]:
    if not isinstance(values, list | tuple) or len(values) != count:
        given = f"{len(values)}" if isinstance(values, list | tuple) else f"a {type(values).__name__}"
        raise errors.InternalError(None, None, f"expected a list or tuple of {count} outputs, but got {given}")
    return values


def _infer(facts: OpSignature, callback: _Callback, context: ShapeContext) -> list[TensorShape]:
    return [*map(TensorShape, callback(context.shapes, facts.complete_attrs(context.attrs)))]


def _compute(callback: _Callback, site: Site, context: Context, inputs: Sequence[Any]) -> list[Any]:
    results = callback(map(_shown, inputs), site.attrs)
    return [_taken(result, port, site) for result, port in zip(results, site.outputs)]


def _shown(value: Any) -> Any:
    if isinstance(value, PluginArray):
        return value.data
    return VariableAccess(value) if isinstance(value, Variable) else _read_only(value)


def _taken(result: Any, port: Port, site: Site) -> Any:
    if result is None:
        raise errors.InternalError(None, None, f"the kernel gave None for its output {port.arg.name!r}")
    if isinstance(result, VariableAccess):
        return result._variable
    if site.hardware is not None and not port.on_host:
        return PluginArray(site.hardware, result, port.dtype)
    return result if port.dtype in (dtypes.resource, dtypes.variant) else _owned(result, port.dtype)


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _owned(value: Any, dtype: DType) -> np.ndarray:
    """A copy, since the user's code may go on to change its array. Floats are rounded, but never made integers."""
    if dtype is not dtypes.string and isinstance(value, np.ndarray | np.generic):
        integers = dtype.is_integer and value.dtype.kind in "iu"
        inexact = (dtype.is_floating and value.dtype.kind != "c") or dtype.is_complex
        return np.asarray(value).astype(dtype.storage, casting="unsafe" if integers or inexact else "same_kind")
    return np.array(to_array(value, dtype))
