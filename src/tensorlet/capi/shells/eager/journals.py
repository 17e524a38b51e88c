"""TFE_Ops, which are C structs with a journal of what they were told (native/ops.c), to and from `OpBuilder`s."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import Any

from tensorlet.base import errors
from tensorlet.base.settings import Changes
from tensorlet.capi import handles, shortcuts, tensor_handles
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib
from tensorlet.capi.shells.eager import attrs
from tensorlet.capi.shells.eager.contexts import EagerContext
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.signatures import as_text
from tensorlet.core.tensors import Tensor
from tensorlet.runtime.devices.op_builder import OpBuilder

_OP = ffi.typeof("TFE_Op*")
_HEAD = struct.Struct("=IHH")
"""A TL_Record."""


def _one(setter: Callable[..., None], convert: Callable[[Any], Any] = lambda item: item) -> Callable[..., None]:
    return lambda op, name, items, count: setter(op, name, convert(items[0]))


def _stand_ins(types: Pointer) -> list[Tensor]:
    return [Tensor(None, as_dtype(number)) for number in types]


_READERS: dict[int, tuple[str, Callable[..., None]]] = {
    lib.TL_DEVICE: ("char", lambda op, name, *_: op.set_device(name)),
    lib.TL_INPUT: ("int", lambda op, _, types, count: op.add_input(*_stand_ins(types))),
    lib.TL_INPUT_LIST: ("int", lambda op, _, types, count: op.add_input_list(_stand_ins(types))),
    lib.TL_EXECUTED: ("char", lambda op, *_: op.finish()),
    lib.TL_STRING: ("char", attrs.TFE_OpSetAttrString),
    lib.TL_INT: ("int64_t", _one(OpBuilder.set_attr)),
    lib.TL_FLOAT: ("float", _one(OpBuilder.set_attr)),
    lib.TL_BOOL: ("uint8_t", _one(OpBuilder.set_attr, bool)),
    lib.TL_TYPE: ("int", _one(OpBuilder.set_attr, as_dtype)),
    lib.TL_SHAPE: ("int64_t", attrs.TFE_OpSetAttrShape),
    lib.TL_FUNCTION_NAME: ("char", attrs.TFE_OpSetAttrFunctionName),
    lib.TL_INT_LIST: ("int64_t", attrs.set_numbers),
    lib.TL_FLOAT_LIST: ("float", attrs.set_numbers),
    lib.TL_BOOL_LIST: ("uint8_t", attrs.TFE_OpSetAttrBoolList),
    lib.TL_TYPE_LIST: ("int", attrs.TFE_OpSetAttrTypeList),
    lib.TL_PROTO: ("char", attrs.TFE_OpSetAttrValueProto),
}
"""For each kind of record, the C type of its data, and what takes the builder, the name, the data and their number."""


def _records(journal: bytes) -> Iterator[tuple[int, str, bytes]]:
    place = 8
    while place < len(journal):
        kind, name_bytes, data_bytes = _HEAD.unpack_from(journal, place)
        name = place + _HEAD.size
        data = name + (name_bytes + 7 & -8)
        yield kind, as_text(journal[name : name + name_bytes]), journal[data : data + data_bytes]
        place = data + (data_bytes + 7 & -8)


def _read(context: EagerContext, journal: bytes, is_strict: bool = False) -> OpBuilder:
    """A record's error is left for the execution, unless it is the last and `is_strict`."""
    (_, name, _), *records = _records(journal)
    op = OpBuilder(context, name)
    for number, (kind, name, data) in enumerate(records, 1):
        items = ffi.from_buffer(_READERS[kind][0] + "[]", data)
        try:
            _READERS[kind][1](op, name, items, len(items))
        except (TypeError, ValueError, errors.OpError) as error:
            if is_strict and number == len(records):
                raise
            op.defer(error.with_traceback(None))
    return op


@shell(fails=False)
def shell_approve(lookup: Pointer) -> bool:
    made_at = Changes.count
    try:
        _read(handles.LIVE[lookup.key[0]], shortcuts.key_of(lookup), is_strict=True)
    except Exception:  # the function's own shell will report it
        return False
    shortcuts.publish(lookup, made_at)
    return True


def checked(address: Any, label: str = "A handle") -> Pointer:
    if not (op := ffi.cast(_OP, address)) or op.tag != lib.TL_OP_TAG:
        raise invalid(f"{label} has been deleted" if op else f"{label} is NULL")
    return op


def get(address: Any, label: str = "A handle") -> OpBuilder:
    """The op's builder, or else a new one like it, changes to which are lost."""
    op = checked(address, label)
    if op.builder:
        return handles.get(op.builder)
    if (context := handles.LIVE.get(op.journal[0])) is None:
        raise invalid(f"The context of {label} has been deleted")
    journal, count = ffi.buffer(op.journal, 8 * op.length)[:], Changes.count
    model, made_at = context.builders.get(journal) or (None, None)
    if model is None or made_at != count:
        context.builders.pop(journal, None)
        context.builders.add(journal, (model := _read(context, journal), count))
    return model.copy([*map(tensor_handles.get, ffi.unpack(op.inputs, op.input_count))])


def for_changing(address: Any, label: str) -> OpBuilder:
    """The op's builder, which it has from now on."""
    if not (op := checked(address, label)).builder:
        op.builder = handles.new(get(op, label))
    return handles.get(op.builder)


def owner(address: int) -> OpBuilder | None:
    """The builder that an op has, if any."""
    op = ffi.cast(_OP, address)
    return handles.get(op.builder) if op and op.tag == lib.TL_OP_TAG and op.builder else None


def new(builder: OpBuilder) -> Pointer:
    """An op for C to delete."""
    if not (op := lib.tl_new_op(handles.new(builder))):
        raise MemoryError
    for handle in map(tensor_handles.new, builder.inputs):
        try:
            hold_input(op, handle)
        finally:
            tensor_handles.delete(handle)
    return op


def hold_input(op: Pointer, handle: Pointer) -> None:
    if not lib.tl_hold_input(op, handle):
        raise MemoryError
