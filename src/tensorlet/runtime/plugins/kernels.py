"""The kernels that plugins register: choosing one for a node, creating it once, and calling it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.base.locks import holding
from tensorlet.core import registry
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.kernels import Bound
from tensorlet.core.resources import Variable, locks_of
from tensorlet.core.signatures import Arg, signature
from tensorlet.runtime.devices.platforms import PLATFORMS
from tensorlet.runtime.eager import executor
from tensorlet.runtime.plugins import definitions, extensions, transactions
from tensorlet.runtime.plugins.hardware import FAMILIES, HOST_ONLY, Hardware, on_device, on_host, wanted_by

Compute = Callable[[Context, Sequence[Any]], list[Any]]
"""From flat inputs, each where its `Port` says, to flat outputs, which may be `PluginArray`s."""


@dataclass(frozen=True, eq=False)
class PluginKernel:
    op: str
    device_type: str
    create: Callable[[Site, Context], Compute]
    constraints: Sequence[tuple[str, Sequence[DType]]] = ()
    """Type attrs, each with the values that it may have."""
    host_memory: Sequence[str] = ()
    """The inputs and outputs that stay on the host."""
    label: str = ""
    priority: int = 0

    def fits(self, attrs: Mapping[str, Any]) -> bool:
        for name, allowed in self.constraints:
            if name not in attrs:
                raise invalid(f"A kernel of {self.op} constrains the attr {name!r}, which the op does not have")
            if not all(x in allowed for x in (attrs[name] if isinstance(attrs[name], tuple) else [attrs[name]])):
                return False
        return self.label == attrs.get("_kernel", "")


@dataclass(frozen=True)
class Port:
    """One tensor that a kernel takes or gives."""

    arg: Arg
    dtype: DType
    on_host: bool


class Site:
    """A kernel for given attrs, on a given device. None is the CPU."""

    def __init__(self, kernel: PluginKernel, attrs: Mapping[str, Any], hardware: Hardware | None) -> None:
        facts = signature(kernel.op)
        assert facts is not None
        self.kernel, self.attrs, self.hardware, self.facts = kernel, attrs, hardware, facts
        self.inputs = self._ports(facts.inputs, facts.input_counts(attrs), facts.input_dtypes(attrs))
        self.outputs = self._ports(facts.outputs, facts.output_counts(attrs), facts.output_dtypes(attrs))
        self._key = kernel, hardware, frozenset((name, _hashable(value)) for name, value in attrs.items())

    def _ports(self, args: Sequence[Arg], counts: Sequence[int | None], types: Sequence[DType]) -> list[Port]:
        flat = [arg for arg, count in zip(args, counts) for _ in range(1 if count is None else count)]
        pinned, cpu = self.kernel.host_memory, self.hardware is None
        return [Port(a, t, cpu or a.is_ref or a.name in pinned or t in HOST_ONLY) for a, t in zip(flat, types)]

    def run(self, context: Context, values: Sequence[Any]) -> list[Any]:
        """Takes values from anywhere. The variables among them are locked, in the runtime's order, until the end."""
        key = context.identity, self._key
        compute = context.environment.plugins.get(key, lambda: self.kernel.create(self, context))
        inputs = [
            on_host(value) if port.on_host or self.hardware is None else on_device(value, port.dtype, self.hardware)
            for port, value in zip(self.inputs, values, strict=True)
        ]
        return holding(locks_of(value for value in inputs if isinstance(value, Variable)), compute, context, inputs)

    def run_from_host(self, context: Context, values: Sequence[Any]) -> list[Any]:
        return [*map(on_host, self.run(context, values))]


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, tuple(value.flat) if value.dtype.kind == "O" else value.tobytes()
    return tuple(map(_hashable, value)) if isinstance(value, tuple) else getattr(value, "function", value)


KERNELS: dict[str, tuple[PluginKernel, ...]] = {}


def register(kernel: PluginKernel) -> None:
    """The op may be defined later, as may the device."""
    op, facts = kernel.op, signature(kernel.op)
    if facts is not None and registry.find(op) is None:  # one of TensorFlow's that Tensorlet lacks
        definitions.await_kernel(facts)
        transactions.record(lambda: registry.OPS.pop(op))
    _set(op, (*KERNELS.get(op, ()), kernel))
    transactions.record(lambda: _set(op, tuple(other for other in KERNELS[op] if other is not kernel)))


def _set(op: str, found: tuple[PluginKernel, ...]) -> None:
    KERNELS[op] = found
    extensions.find_kernel = _find
    executor.forget_kernels()


def select(op: str, attrs: Mapping[str, Any], device_type: str) -> PluginKernel | None:
    fitting = [kernel for kernel in KERNELS.get(op, ()) if kernel.device_type == device_type and kernel.fits(attrs)]
    fitting.sort(key=lambda kernel: -kernel.priority)
    if len(fitting) > 1 and fitting[0].priority == fitting[1].priority:
        raise invalid(f"Multiple kernels of {op} on {device_type} match at the same priority, {fitting[0].priority}")
    return fitting[0] if fitting else None


def is_built_in(op: str) -> bool:
    return (found := registry.find(op)) is not None and found.kernel is not definitions.no_kernel


def site_on(op: str, attrs: Mapping[str, Any], device_type: str | None, index: int | None) -> Site | None:
    """On a plugin's logical device, if there is that device and it has a kernel."""
    if device_type not in FAMILIES or (kernel := select(op, attrs, device_type)) is None:
        return None
    physical = list(PLATFORMS[device_type].logical())[index or 0 :]
    return Site(kernel, attrs, FAMILIES[device_type][physical[0]]) if physical else None


def _find(op: str, attrs: Mapping[str, Any], device: str) -> Bound | None:
    """Tries the node's own device, then the CPU, and for an op that the CPU lacks, any device."""
    if not KERNELS.get(op):
        return None
    wanted = wanted_by(device)
    site = site_on(op, attrs, wanted.device_type, wanted.device_index)
    if site is None and (kernel := select(op, attrs, "CPU")) and (kernel.priority >= 0 or not is_built_in(op)):
        site = Site(kernel, attrs, None)
    if site is None and not is_built_in(op):
        site = next(filter(None, (site_on(op, attrs, kind, 0) for kind in list(FAMILIES))), None)
    return site.run_from_host if site else None
