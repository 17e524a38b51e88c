"""A plugin's device as contexts list it. Ops with a kernel for it run there, alone or inside a function."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors, settings
from tensorlet.core import kernels
from tensorlet.core.context import Context, Environment
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import Tensor
from tensorlet.graph.form import Function
from tensorlet.runtime.devices import platforms
from tensorlet.runtime.devices.base import CALLS, Device, DeviceTensor, Op
from tensorlet.runtime.plan.operations import Operation
from tensorlet.runtime.plan.routine import Routine, Workshop
from tensorlet.runtime.plugins import extensions, transactions
from tensorlet.runtime.plugins.hardware import (
    FAMILIES,
    HOST_ONLY,
    Family,
    Hardware,
    Resident,
    on_device,
    on_host,
    wanted_by,
)
from tensorlet.runtime.plugins.kernels import Site, select


def check_name(name: str, what: str) -> None:
    if not re.fullmatch("[A-Z][A-Z_]*", name):
        raise errors.FailedPreconditionError(None, None, f"The {what} {name!r} must match [A-Z][A-Z_]*")


def register(device_type: str, family: Family) -> None:
    check_name(device_type, "device type")
    platforms.add_platform(
        platforms.Platform(
            device_type,
            lambda: family.count,
            lambda index: PluginDevice(family[index]),
            lambda index: family[index].details(),
        )
    )
    FAMILIES[device_type] = family
    extensions.device_types.append(device_type)

    def undo() -> None:
        extensions.device_types.remove(device_type)
        del FAMILIES[device_type], platforms.PLATFORMS[device_type]

    transactions.record(undo)


class PluginDevice(Device):
    """A tensor's payload is a `Resident`. Resources are those of the context's host."""

    keeps_ops = True

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware

    @property
    def _environment(self) -> Environment:
        return self.context._host.executor.environment

    def supports(self, op: Op) -> bool:
        if op.type in CALLS:
            return self._program(op.attrs["f"]).uses_device
        return op.type == "Identity" or select(op.type, op.attrs, self._hardware.device_type) is not None

    def execute(self, op: Op) -> Sequence[Tensor]:
        if op.type == "Identity":
            return list(op.inputs)
        values = [x.payload if isinstance(x, DeviceTensor) and x._device is self else x._value for x in op.inputs]
        if op.type in CALLS:
            values = self._program(op.attrs["f"]).run(values)
        else:
            kernel = select(op.type, op.attrs, self._hardware.device_type)
            assert kernel is not None
            try:
                site = Site(kernel, op.attrs, self._hardware)
                values = site.run(Context(self._environment, "", (op.type, "")), values)
            except kernels.KERNEL_FAULTS as error:
                raise kernels.blame(error, op.type, "") from error
        return [*map(self._tensor, values, op.output_dtypes)]

    def copy_to_device(self, tensor: Tensor) -> Tensor:
        if tensor._dtype in HOST_ONLY:
            return tensor
        return self._tensor(on_device(tensor._value, tensor._dtype, self._hardware), tensor._dtype)

    def copy_from_device(self, tensor: DeviceTensor, target: str) -> Tensor:
        return Tensor(on_host(tensor.payload), tensor._dtype)

    def _tensor(self, value: Any, dtype: DType) -> Tensor:
        if isinstance(value, Resident):
            return DeviceTensor(self, dtype, value, tuple(value.data.shape))
        return Tensor(value, dtype)

    def _program(self, function: Function) -> _Program:
        if self not in function.derived:
            function.derived.setdefault(self, _Program(function, self, self._environment))
        return function.derived[self]


class _Program:
    """A function's ops in order. A value stays where it was made until an op needs it elsewhere."""

    def __init__(self, function: Function, device: PluginDevice, environment: Environment) -> None:
        if extensions.optimize is not None:
            function = extensions.optimize(function, environment, device.name)
        # At a depth other than 0 no variable is folded, so that the program outlasts assignments.
        self._body = Routine(function, {}, Workshop(environment, settings.compile), depth=1).body
        operations = self._body.operations if self._body else []
        self._steps = [(operation, _site(operation, device)) for operation in operations]
        self.uses_device = any(site for _, site in self._steps)
        self._environment = environment
        self._last_users = {slot: step for step in operations for slot in (*step.outputs, *step.inputs)}
        for slot in self._body.outputs if self._body else ():
            self._last_users.pop(slot, None)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        assert self._body is not None
        slots = self._body.start(arguments)
        with np.errstate(all="ignore"):
            for operation, site in self._steps:
                inputs = [slots[slot] for slot in operation.inputs]
                results = self._on_device(operation, site, inputs) if site else operation([*map(on_host, inputs)])
                slots[operation.outputs.start : operation.outputs.stop] = results
                for slot in (*operation.inputs, *operation.outputs):
                    if self._last_users.get(slot) is operation:
                        slots[slot] = None
        return [slots[slot] for slot in self._body.outputs]

    def _on_device(self, operation: Operation, site: Site, inputs: Sequence[Any]) -> list[Any]:
        node = operation.instruction.node
        context = Context(node.environment or self._environment, node.name, (node.op, operation.name), node=node)
        try:
            return site.run(context, inputs)
        except kernels.KERNEL_FAULTS as error:
            raise kernels.blame(error, node.op, operation.name, node.origin) from error


def _site(operation: Operation, device: PluginDevice) -> Site | None:
    """None for a node that asks for another device, or has no kernel on this one."""
    node, hardware = operation.instruction.node, device._hardware
    wanted, own = wanted_by(node.device), wanted_by(device.name)
    if wanted.device_type not in (None, own.device_type) or wanted.device_index not in (None, own.device_index):
        return None
    attrs = {**node.attrs, **operation.functions}
    kernel = select(node.op, attrs, hardware.device_type)
    return Site(kernel, attrs, hardware) if kernel else None
