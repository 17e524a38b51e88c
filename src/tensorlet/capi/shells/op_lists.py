"""What ops and kernels there are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import tensorlet.ops  # noqa: F401  (registers the kernels)
from tensorlet.base import errors
from tensorlet.capi import values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, Reporting
from tensorlet.core import registry, signatures
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.signatures import OpSignature
from tensorlet.formats import messages
from tensorlet.graph import attr_values
from tensorlet.graph.exporting import export_signature
from tensorlet.runtime.plugins.definitions import DEFINED
from tensorlet.runtime.plugins.kernels import KERNELS, is_built_in


def known_signature(op: str) -> OpSignature:
    found = signatures.signature(op)
    if found is None:
        raise errors.NotFoundError(None, None, f"Op type not registered '{op}'")
    return found


def op_def(signature: OpSignature) -> Any:
    return export_signature(signature, **DEFINED.get(signature.name, {}))


def kernel_list(ops: Iterable[str]) -> Any:
    """A KernelList. One built-in kernel serves all of an op's types, so it has no constraints."""
    result = messages.KernelList()
    for op in ops:
        if is_built_in(op):
            result.kernel.add(op=op, device_type="CPU")
        for kernel in KERNELS.get(op, ()):
            added = result.kernel.add(op=op, device_type=kernel.device_type, host_memory_arg=kernel.host_memory)
            added.label, added.priority = kernel.label, kernel.priority
            for name, allowed in kernel.constraints:
                attr_values.encode(allowed, added.constraint.add(name=name).allowed_values)
    return result


@shell
def TF_GetAllOpList() -> Any:
    return messages.OpList(op=[op_def(known_signature(name)) for name in sorted({*signatures.names(), *DEFINED})])


@shell
def TF_GetAllRegisteredKernels() -> Any:
    return kernel_list(sorted({*registry.all_ops(), *KERNELS}))


@shell
def TF_GetRegisteredKernelsForOp(name: str) -> Any:
    return kernel_list([name])


@shell(fails=0)
def TF_OpIsStateful(op_type: str) -> bool:
    return known_signature(op_type).stateful


@shell
def TF_GetNumberAttrForOpListInput(op_name: str, input_index: int) -> str:
    arg = values.at(known_signature(op_name).inputs, input_index, f"inputs of {op_name}")
    if not arg.number_attr:
        raise errors.NotFoundError(None, None, f"Input {input_index} of {op_name} has no attr for its length")
    return arg.number_attr


@dataclass
class AttrBuilder(Reporting):
    op: str
    types: dict[str, tuple[DType, ...]] = field(default_factory=dict)


deleters("TF_DeleteAttrBuilder")
forward("TF_NewAttrBuilder", AttrBuilder)


@shell
def TF_AttrBuilderSetType(builder: AttrBuilder, attr_name: str, value: DType) -> None:
    builder.types.setdefault(attr_name, (value,))


@shell
def TF_AttrBuilderSetTypeList(builder: AttrBuilder, attr_name: str, types: Pointer, count: int) -> None:
    builder.types.setdefault(attr_name, tuple(map(as_dtype, values.items(types, count))))


@shell
def TF_AttrBuilderCheckCanRunOnDevice(builder: AttrBuilder, device_type: str) -> None:
    if builder.error:
        raise builder.error
    reason = ""
    plugged = [kernel for kernel in KERNELS.get(builder.op, ()) if kernel.device_type == device_type]
    if not (device_type == "CPU" and is_built_in(builder.op)) and not any(k.fits(builder.types) for k in plugged):
        reason = "there is none for these types" if plugged else "there is none for any type"
    else:
        for name, attr in known_signature(builder.op).attrs.items():
            for dtype in builder.types.get(name, ()):
                if attr.allowed is not None and dtype not in attr.allowed:
                    reason = f"{name} cannot be {dtype.name}"
    if reason:
        raise errors.NotFoundError(None, None, f"No '{builder.op}' kernel for '{device_type}' devices: {reason}")
