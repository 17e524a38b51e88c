"""A plugin's device as contexts list it. Ops with a kernel for it run there, alone or inside a function."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import kernels
from tensorlet.core.context import Context, Environment
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import Tensor
from tensorlet.graph.form import Function
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.runtime.devices import platforms
from tensorlet.runtime.devices.base import Device, DeviceTensor, Op
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.plans import backend_for
from tensorlet.runtime.plan.procedures import Procedure
from tensorlet.runtime.plugins import extensions, transactions
from tensorlet.runtime.plugins.hardware import (
    FAMILIES,
    HOST_ONLY,
    Family,
    Hardware,
    PluginArray,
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
    """A tensor's payload is a `PluginArray`. Resources are those of the context's host."""

    keeps_ops = True

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware

    @property
    def _environment(self) -> Environment:
        return self.context._host.executor.environment

    def supports(self, op: Op) -> bool:
        if op.type in PLAIN_CALLS:
            return self._placed(op.attrs["f"]).uses_device
        return op.type == "Identity" or select(op.type, op.attrs, self._hardware.device_type) is not None

    def execute(self, op: Op) -> Sequence[Tensor]:
        if op.type == "Identity":
            return list(op.inputs)
        values = [x.payload if isinstance(x, DeviceTensor) and x._device is self else x._value for x in op.inputs]
        if op.type in PLAIN_CALLS:
            values = self._placed(op.attrs["f"]).run(values)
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
        if isinstance(value, PluginArray):
            return DeviceTensor(self, dtype, value, tuple(value.data.shape))
        return Tensor(value, dtype)

    def _placed(self, function: Function) -> _PlacedFunction:
        if self not in function.derived:
            function.derived.setdefault(self, _PlacedFunction(function, self, self._environment))
        return function.derived[self]


class _PlacedFunction:
    """A function's ops in order. A value stays where it was made until an op needs it elsewhere."""

    def __init__(self, function: Function, device: PluginDevice, environment: Environment) -> None:
        if extensions.optimize is not None:
            function = extensions.optimize(function, environment, device.name)
        backend = backend_for(replace(environment, jit=False))  # it outlasts that switch, and a fork, as XLA would not
        # At a depth other than 0 no variable is folded, so that it outlasts assignments.
        self._procedure = Procedure(function, {}, environment, backend, depth=1).prepared()
        self._sites = {each: site for each in self._procedure.instructions if (site := _site(each, device))}
        self.uses_device = bool(self._sites)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        with np.errstate(all="ignore"):
            return self._procedure.op_by_op(arguments, self._call)

    def _call(self, instruction: Instruction, inputs: Sequence[Any]) -> list[Any]:
        if instruction not in self._sites:
            return instruction([*map(on_host, inputs)])
        node, name = instruction.node, instruction.name
        context = Context(node.environment or self._procedure.environment, node.name, (node.op, name), node=node)
        try:
            return self._sites[instruction].run(context, inputs)
        except kernels.KERNEL_FAULTS as error:
            raise kernels.blame(error, node.op, name, node.origin) from error


def _site(instruction: Instruction, device: PluginDevice) -> Site | None:
    """None for a node that asks for another device, or has no kernel on this one."""
    node, hardware = instruction.node, device._hardware
    wanted, own = wanted_by(node.device), wanted_by(device.name)
    if wanted.device_type not in (None, own.device_type) or wanted.device_index not in (None, own.device_index):
        return None
    attrs = {**node.attrs, **instruction.functions}
    kernel = select(node.op, attrs, hardware.device_type)
    return Site(kernel, attrs, hardware) if kernel else None
