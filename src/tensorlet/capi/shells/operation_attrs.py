"""Reading an operation's attrs into the caller's memory."""

from __future__ import annotations

from typing import Any

from tensorlet.base import errors
from tensorlet.capi import tensors, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, invalid, lib
from tensorlet.formats import tensor_proto
from tensorlet.objects.graphs.symbolic import Operation
from tensorlet.objects.v1.descriptions import attr_metadata, attr_names, attr_proto, typed_attr


def _one(operation: Operation, name: str, field: str) -> Any:
    proto = attr_proto(operation, name)
    if proto.WhichOneof("value") != field:
        raise _wrong_type(operation, name)
    return getattr(proto, field)


def _several(operation: Operation, name: str, field: str, room: int) -> list[Any]:
    listed = _one(operation, name, "list")
    if any(present.name != field for present, _ in listed.ListFields()):
        raise _wrong_type(operation, name)
    return list(getattr(listed, field))[: max(room, 0)]


def _wrong_type(operation: Operation, name: str) -> errors.OpError:
    found = attr_metadata(operation, name)
    kind = f"list({found.type})" if found.is_list else found.type
    return invalid(f"Attr {name!r} of node {operation.name!r} has type {kind}, which this function does not read")


@shell
def TF_OperationGetAttrMetadata(operation: Operation, name: str) -> tuple[int, int, int, int]:
    found = attr_metadata(operation, name)
    return found.is_list, found.list_size, getattr(lib, f"TF_ATTR_{found.type.upper()}"), found.total_size


def _add_number_getters(single: str, kind: str, field: str) -> None:
    @shell(name=single)
    def get_one(operation: Operation, name: str, output: Pointer) -> None:
        typed_attr(operation, name, kind)
        values.fill(output, 1, [_one(operation, name, field)])

    @shell(name=f"{single}List")
    def get_list(operation: Operation, name: str, output: Pointer, room: int) -> None:
        values.fill(output, room, _several(operation, name, field, room))


_add_number_getters("TF_OperationGetAttrInt", "int", "i")
_add_number_getters("TF_OperationGetAttrFloat", "float", "f")
_add_number_getters("TF_OperationGetAttrBool", "bool", "b")
_add_number_getters("TF_OperationGetAttrType", "type", "type")


@shell
def TF_OperationGetAttrString(operation: Operation, name: str, output: Pointer, room: int) -> None:
    values.write(output, _one(operation, name, "s")[:room])


@shell
def TF_OperationGetAttrStringList(
    operation: Operation, name: str, starts: Pointer, lengths: Pointer, count: int, storage: Pointer, room: int
) -> None:
    values.fill_strings(starts, lengths, count, storage, room, _several(operation, name, "s", count))


@shell
def TF_OperationGetAttrShape(operation: Operation, name: str, dims: Pointer, rank: int) -> None:
    values.fill(dims, max(rank, 0), values.extents(typed_attr(operation, name, "shape")))


@shell
def TF_OperationGetAttrShapeList(
    operation: Operation, name: str, starts: Pointer, ranks: Pointer, count: int, storage: Pointer, room: int
) -> None:
    shapes = typed_attr(operation, name, "list(shape)")[: max(count, 0)]
    extents = [*map(values.extents, shapes)]
    values.lay_out(extents, starts, storage, max(room, 0))
    values.fill(storage, max(room, 0), [extent for shape in extents for extent in shape])
    values.fill(ranks, count, [-1 if shape.rank is None else shape.rank for shape in shapes])


@shell
def TF_OperationGetAttrTensorShapeProto(operation: Operation, name: str, output: Pointer) -> None:
    values.write_buffer(output, _one(operation, name, "shape"))


@shell
def TF_OperationGetAttrTensorShapeProtoList(operation: Operation, name: str, output: Pointer, room: int) -> None:
    shapes = _several(operation, name, "shape", room)
    values.clear(output, len(shapes))
    values.fill(output, room, [*map(values.new_buffer, shapes)])


def _store(output: Pointer, protos: list[Any]) -> None:
    dtypes = [tensor_proto.read_dtype(proto.dtype) for proto in protos]
    tensors.store(output, [*map(tensor_proto.to_array, protos)], tensors.type_codes(dtypes))


@shell
def TF_OperationGetAttrTensor(operation: Operation, name: str, output: Pointer) -> None:
    values.clear(output, 1)
    typed_attr(operation, name, "tensor")
    _store(output, [_one(operation, name, "tensor")])


@shell
def TF_OperationGetAttrTensorList(operation: Operation, name: str, output: Pointer, room: int) -> None:
    typed_attr(operation, name, "list(tensor)")
    _store(output, _several(operation, name, "tensor", room))


@shell
def TF_OperationGetAttrValueProto(operation: Operation, name: str, output: Pointer) -> None:
    values.write_buffer(output, attr_proto(operation, name))


@shell
def TF_OperationGetNumAttrs(operation: Operation) -> int:
    return len(attr_names(operation))


@shell
def TF_OperationGetAttrNameLength(operation: Operation, index: int) -> int:
    names = attr_names(operation)
    return len(values.as_data(names[index])) if 0 <= index < len(names) else -1


@shell
def TF_OperationGetAttrName(operation: Operation, index: int, output: Pointer) -> None:
    name = values.at(attr_names(operation), index, f"attrs of node {operation.name!r}", errors.OutOfRangeError)
    values.write(output, values.as_data(name))
