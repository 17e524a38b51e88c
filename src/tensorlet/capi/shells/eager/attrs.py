"""The attrs of TFE_Ops. A setter without a status leaves its error for TFE_Execute. A TFE_OpAttrs is the op itself."""

from __future__ import annotations

from tensorlet.capi import tensors, values
from tensorlet.capi.binding import forward, shell
from tensorlet.capi.bridge import Pointer, ffi, lib
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import FuncRef, OpSignature, as_text
from tensorlet.formats import messages
from tensorlet.graph import attr_values
from tensorlet.graph.facts import UNKNOWN
from tensorlet.runtime.devices.context import Context
from tensorlet.runtime.devices.op_builder import OpBuilder, find_attr, find_signature


def read_shape(dims: Pointer, rank: int) -> TensorShape:
    """A negative rank, or an extent of -1, is unknown."""
    return UNKNOWN if rank < 0 else TensorShape([None if n == -1 else n for n in values.items(dims, rank)])


def _attr_type(facts: OpSignature, name: str, is_list: Pointer) -> int:
    kind = find_attr(facts, name).type
    values.fill(is_list, 1, [kind.startswith("list(")])
    return getattr(lib, "TF_ATTR_" + kind.removeprefix("list(").removesuffix(")").upper())


@shell
def TFE_OpGetAttrType(op: OpBuilder, name: str, is_list: Pointer) -> int:
    return _attr_type(op.facts, name, is_list)


@shell
def TFE_OpNameGetAttrType(context: Context, op: str, name: str, is_list: Pointer) -> int:
    return _attr_type(find_signature(context, op), name, is_list)


@shell
def TFE_OpSetAttrString(op: OpBuilder, name: str, value: Pointer, length: int) -> None:
    op.set_attr(name, as_text(values.data(value, length)))


forward("TFE_OpSetAttrInt", OpBuilder.set_attr)
forward("TFE_OpSetAttrFloat", OpBuilder.set_attr)


@shell
def TFE_OpSetAttrBool(op: OpBuilder, name: str, value: bool) -> None:
    op.set_attr(name, value)


@shell
def TFE_OpSetAttrType(op: OpBuilder, name: str, value: DType) -> None:
    op.set_attr(name, value)


@shell
def TFE_OpSetAttrShape(op: OpBuilder, name: str, dims: Pointer, rank: int) -> None:
    op.set_attr(name, read_shape(dims, rank))


@shell
def TFE_OpSetAttrTensor(op: OpBuilder, name: str, tensor: Pointer) -> None:
    op.set_attr(name, tensors.value(tensor).copy())


@shell
def TFE_OpSetAttrFunction(op: OpBuilder, name: str, value: OpBuilder) -> None:
    op.set_attr(name, value.reference())


@shell
def TFE_OpSetAttrFunctionName(op: OpBuilder, name: str, data: Pointer, length: int) -> None:
    op.set_attr(name, FuncRef(as_text(values.data(data, length))))


@shell
def TFE_OpSetAttrStringList(op: OpBuilder, name: str, items: Pointer, lengths: Pointer, count: int) -> None:
    strings = map(values.data, values.items(items, count), values.items(lengths, count))
    op.set_attr(name, tuple(map(as_text, strings)))


@shell(name="TFE_OpSetAttrIntList")
@shell(name="TFE_OpSetAttrFloatList")
def set_numbers(op: OpBuilder, name: str, items: Pointer, count: int) -> None:
    op.set_attr(name, tuple(values.items(items, count)))


@shell
def TFE_OpSetAttrBoolList(op: OpBuilder, name: str, items: Pointer, count: int) -> None:
    op.set_attr(name, tuple(map(bool, values.data(items, count))))


@shell
def TFE_OpSetAttrTypeList(op: OpBuilder, name: str, items: Pointer, count: int) -> None:
    op.set_attr(name, tuple(map(as_dtype, values.items(items, count))))


@shell
def TFE_OpSetAttrShapeList(op: OpBuilder, name: str, dims: Pointer, ranks: Pointer, count: int) -> None:
    op.set_attr(name, tuple(map(read_shape, values.items(dims, count), values.items(ranks, count))))


@shell
def TFE_OpSetAttrValueProto(op: OpBuilder, name: str, proto: Pointer, length: int) -> None:
    op.set_attr(name, attr_values.decode(values.parse(messages.AttrValue, values.data(proto, length)), None, {}))


@shell
def TFE_OpGetAttrs(op: Pointer) -> Pointer:
    return ffi.cast("void*", op)


forward("TFE_OpAddAttrs", OpBuilder.add_attrs)


@shell
def TFE_OpAttrsSerialize(attrs: OpBuilder, buffer: Pointer) -> None:
    message = messages.NameAttrList(name=attrs.facts.name)
    for name, value in attrs.attrs().items():
        attr_values.encode(value, message.attr[name])
    values.write_buffer(buffer, message)
