"""Describing a new operation. A mistake in a call that has no status is reported by TF_FinishOperation."""

from __future__ import annotations

from typing import Any

from tensorlet.capi import endpoints, handles, tensors, values
from tensorlet.capi.binding import forward, shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.formats import messages, tensor_proto
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.graphs.symbolic import Operation
from tensorlet.objects.v1.descriptions import Description


@shell
@shell(name="TF_NewOperationLocked")
def TF_NewOperation(graph: Graph, op_type: str | None, name: str | None) -> Description:
    return Description(graph, op_type or "", name or "")


@shell
@shell(name="TF_FinishOperationLocked")
def TF_FinishOperation(description: Description) -> Pointer:
    handles.release(description)
    return endpoints.pointer_to(description.finish())


@shell
def TF_SetDevice(description: Description, device: str) -> None:
    description.device = device


@shell
def TF_AddInput(description: Description, output: Pointer) -> None:
    description.inputs.append(endpoints.tensor(output))


@shell
def TF_AddInputList(description: Description, outputs: Pointer, count: int) -> None:
    description.inputs.append(endpoints.tensors(outputs, count))


@shell
def TF_AddControlInput(description: Description, operation: Operation) -> None:
    description.control_inputs.append(operation)


forward("TF_ColocateWith", Description.colocate_with)


def _set(description: Description, name: str, **field: Any) -> None:
    description.set_attr(name, messages.AttrValue(**field))


def _add_number_setters(single: str, field: str) -> None:
    convert = bool if field == "b" else lambda number: number

    @shell(name=single)
    def set_one(description: Description, name: str, value: Any) -> None:
        _set(description, name, **{field: convert(value)})

    @shell(name=f"{single}List")
    def set_list(description: Description, name: str, items: Pointer, count: int) -> None:
        _set(description, name, list={field: [*map(convert, values.items(items, count))]})


_add_number_setters("TF_SetAttrInt", "i")
_add_number_setters("TF_SetAttrFloat", "f")
_add_number_setters("TF_SetAttrBool", "b")
_add_number_setters("TF_SetAttrType", "type")


def _strings(pointers: Pointer, lengths: Pointer, count: int) -> list[bytes]:
    return [*map(values.data, values.items(pointers, count), values.items(lengths, count))]


def _shape(dims: Pointer, rank: int) -> Any:
    if rank < 0:
        return messages.TensorShapeProto(unknown_rank=True)
    extents = values.items(dims, rank)
    if min(extents, default=0) < -1:
        raise invalid(f"The shape {extents} has an extent below -1")
    return messages.TensorShapeProto(dim=[{"size": extent} for extent in extents])


def _tensor(tensor: Pointer) -> Any:
    """A single value is in its type's own field, which is where readers of TensorFlow's graphs look for it."""
    value, dtype = tensors.value(tensor), tensors.dtype_of(tensor)
    proto = tensor_proto.from_array(value, dtype)
    if value.size == 1 and proto.tensor_content:
        proto.ClearField("tensor_content")
        tensor_proto.list_values(value, dtype, proto)
    return proto


@shell
def TF_SetAttrString(description: Description, name: str, value: Pointer, length: int) -> None:
    _set(description, name, s=values.data(value, length))


@shell
def TF_SetAttrStringList(description: Description, name: str, items: Pointer, lengths: Pointer, count: int) -> None:
    _set(description, name, list={"s": _strings(items, lengths, count)})


@shell
def TF_SetAttrPlaceholder(description: Description, name: str, placeholder: str) -> None:
    _set(description, name, placeholder=placeholder)


@shell
def TF_SetAttrFuncName(description: Description, name: str, value: Pointer, length: int) -> None:
    _set(description, name, func={"name": values.data(value, length)})


@shell
def TF_SetAttrShape(description: Description, name: str, dims: Pointer, rank: int) -> None:
    _set(description, name, shape=_shape(dims, rank))


@shell
def TF_SetAttrShapeList(description: Description, name: str, dims: Pointer, ranks: Pointer, count: int) -> None:
    _set(description, name, list={"shape": [*map(_shape, values.items(dims, count), values.items(ranks, count))]})


@shell
def TF_SetAttrTensorShapeProto(description: Description, name: str, proto: Pointer, length: int) -> None:
    _set(description, name, shape=values.parse(messages.TensorShapeProto, values.data(proto, length)))


@shell
def TF_SetAttrTensorShapeProtoList(
    description: Description, name: str, protos: Pointer, lengths: Pointer, count: int
) -> None:
    shapes = [values.parse(messages.TensorShapeProto, data) for data in _strings(protos, lengths, count)]
    _set(description, name, list={"shape": shapes})


@shell
def TF_SetAttrTensor(description: Description, name: str, value: Pointer) -> None:
    _set(description, name, tensor=_tensor(value))


@shell
def TF_SetAttrTensorList(description: Description, name: str, items: Pointer, count: int) -> None:
    _set(description, name, list={"tensor": [*map(_tensor, values.items(items, count))]})


@shell
def TF_SetAttrValueProto(description: Description, name: str, proto: Pointer, length: int) -> None:
    description.set_attr(name, values.parse(messages.AttrValue, values.data(proto, length)))
