"""Describing and registering kernels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from tensorlet.capi import values
from tensorlet.capi.binding import deleters, shell
from tensorlet.capi.bridge import Pointer, Reporting, invalid
from tensorlet.capi.plugins.calls import Callbacks, Instance
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.formats import messages
from tensorlet.runtime.plugins import kernels, transactions

deleters("TF_DeleteKernelBuilder")


@dataclass(eq=False)
class KernelDraft(Reporting):
    kernel_def: Any
    callbacks: Callbacks


@shell
def TF_NewKernelBuilder(op: str, device: str, create: Pointer, compute: Pointer, delete: Pointer) -> KernelDraft:
    return KernelDraft(messages.KernelDef(op=op, device_type=device), Callbacks(create, compute, delete, False))


@shell
def TF_NewAsyncKernelBuilder(op: str, device: str, create: Pointer, compute: Pointer, delete: Pointer) -> KernelDraft:
    return KernelDraft(messages.KernelDef(op=op, device_type=device), Callbacks(create, compute, delete, True))


@shell
def TF_KernelBuilder_TypeConstraint(builder: KernelDraft, attr: str, dtype: DType) -> None:
    builder.kernel_def.constraint.add(name=attr).allowed_values.list.type.append(dtype.as_datatype_enum)


@shell
def TF_KernelBuilder_HostMemory(builder: KernelDraft, arg: str) -> None:
    builder.kernel_def.host_memory_arg.append(arg)


@shell
def TF_KernelBuilder_Priority(builder: KernelDraft, priority: int) -> None:
    builder.kernel_def.priority = priority


@shell
def TF_KernelBuilder_Label(builder: KernelDraft, label: str) -> None:
    builder.kernel_def.label = label


@shell
def TF_RegisterKernelBuilder(name: str | None, builder: KernelDraft) -> None:
    TF_RegisterKernelBuilderWithKernelDef(None, name, builder)


@shell
def TF_RegisterKernelBuilderWithKernelDef(serialized: bytes | None, name: str | None, builder: KernelDraft) -> None:
    """The builder's handle stays valid, since TensorFlow lets a plugin delete it afterwards."""
    with transactions.spoiling():
        builder.check()
        found = builder.kernel_def if serialized is None else values.parse(messages.KernelDef, serialized)
        if not builder.callbacks.compute:
            raise invalid(f"The kernel {name or found.op} has no compute function")
        constraints = [(item.name, [*map(as_dtype, item.allowed_values.list.type)]) for item in found.constraint]
        details = constraints, tuple(found.host_memory_arg), found.label, found.priority
        kernels.register(
            kernels.PluginKernel(found.op, found.device_type, partial(Instance, builder.callbacks), *details)
        )
