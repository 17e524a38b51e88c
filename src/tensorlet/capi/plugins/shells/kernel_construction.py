"""What a kernel reads while it is created: its node's name and attrs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.base import errors
from tensorlet.capi import tensors, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.capi.plugins.calls import Instance
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.signatures import as_bytes
from tensorlet.formats import messages
from tensorlet.graph import attr_values
from tensorlet.graph.exporting import spelled


def _attr(kernel: Instance, name: str, kind: str) -> Any:
    attrs, declared = kernel.attrs(), kernel.site.facts.attrs.get(name)
    if name not in attrs:
        raise errors.NotFoundError(None, None, f"No attr named {name!r} in node {kernel.name!r}")
    if declared is not None and declared.type != kind:
        raise invalid(f"Attr {name!r} of node {kernel.name!r} has type {declared.type}, not {kind}")
    return attrs[name]


def _getters(single: str, kind: str, convert: Callable[[Any], Any] = lambda value: value) -> None:
    @shell(name=single)
    def get(kernel: Instance, name: str, result: Pointer) -> None:
        values.fill(result, 1, [convert(_attr(kernel, name, kind))])

    @shell(name=f"{single}List")
    def get_list(kernel: Instance, name: str, results: Pointer, room: int) -> None:
        values.fill(results, room, [*map(convert, _attr(kernel, name, f"list({kind})")[:room])])


_getters("TF_OpKernelConstruction_GetAttrInt32", "int")
_getters("TF_OpKernelConstruction_GetAttrInt64", "int")
_getters("TF_OpKernelConstruction_GetAttrFloat", "float")
_getters("TF_OpKernelConstruction_GetAttrBool", "bool")
_getters("TF_OpKernelConstruction_GetAttrType", "type", lambda dtype: dtype.as_datatype_enum if dtype else 0)
_getters(
    "TF_OpKernelConstruction_GetAttrTensor", "tensor", lambda array: tensors.new(array.copy(), as_dtype(array.dtype))
)


@shell
def TF_OpKernelConstruction_GetAttrString(kernel: Instance, name: str, result: Pointer, room: int) -> None:
    values.write(result, as_bytes(_attr(kernel, name, "string"))[:room])


@shell
def TF_OpKernelConstruction_GetAttrStringList(
    kernel: Instance, name: str, starts: Pointer, lengths: Pointer, room: int, storage: Pointer, size: int
) -> None:
    values.fill_strings(starts, lengths, room, storage, size, _attr(kernel, name, "list(string)"))


@shell
def TF_OpKernelConstruction_GetAttrTensorShape(kernel: Instance, name: str, dims: Pointer, rank: int) -> None:
    shape = _attr(kernel, name, "shape")
    if shape.rank != rank:
        raise invalid(f"Attr {name!r} is the shape {shape}, whose rank is not {rank}")
    values.fill(dims, rank, values.extents(shape))


@shell
def TF_OpKernelConstruction_GetAttrFunction(kernel: Instance, name: str) -> Any:
    attr_values.encode(_attr(kernel, name, "func"), proto := messages.AttrValue())
    return proto.func


@shell
def TF_OpKernelConstruction_GetAttrSize(kernel: Instance, name: str, list_size: Pointer, total_size: Pointer) -> None:
    """The total is of the bytes of strings or the ranks of shapes, and otherwise -1."""
    values.fill(list_size, 1, [-1])
    values.fill(total_size, 1, [-1])
    if name not in kernel.site.attrs or name not in kernel.site.facts.attrs:
        raise invalid(f"Node {kernel.name!r} has no attr named {name!r}")
    value, kind = kernel.site.attrs[name], kernel.site.facts.attrs[name].type
    items = value if isinstance(value, tuple) else [value]
    if items is value:
        list_size[0] = len(items)
    if "string" in kind and items:
        total_size[0] = sum(len(as_bytes(item)) for item in items)
    elif "shape" in kind and items and (items is value or value.rank is not None):
        total_size[0] = sum(item.rank or 0 for item in items)


@shell
def TF_OpKernelConstruction_HasAttr(kernel: Instance, name: str) -> bool:
    return name in kernel.site.attrs


@shell
def TF_OpKernelConstruction_GetName(kernel: Instance) -> Any:
    return kernel.view(kernel.name)


@shell
def TF_OpKernelConstruction_GetNodeDef(kernel: Instance) -> Any:
    node_def = messages.NodeDef(name=kernel.name, op=kernel.site.kernel.op)
    if kernel.node is not None:
        node_def.device = kernel.node.device
        node_def.input.extend(map(spelled, kernel.node.inputs))
    for name, value in kernel.attrs().items():
        attr_values.encode(value, node_def.attr[name])
    return node_def


@shell
def TF_OpKernelConstruction_Failure(kernel: Instance, status: Pointer) -> None:
    kernel.defer(values.error_in(status))
