"""The fields of protobuf messages as tensors, and back. A message's description comes from the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import Error as ProtobufError

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.formats.varints import varint
from tensorlet.ops.checks import require_shape
from tensorlet.ops.rules import UNKNOWN
from tensorlet.ops.sparse.partitions import largest, padded
from tensorlet.ops.text.bytestrings import items, sizes, strings

_Described = descriptor_pb2.FieldDescriptorProto
_INLINE, _OF_THE_PROCESS = "bytes://", ("local://", "")
_GROUP_START, _GROUP_END = 3, 4
_DTYPES = {
    _Described.Type.Value(f"TYPE_{kind}"): dtypes.split()
    for kinds, dtypes in {
        "DOUBLE": "float64",
        "FLOAT": "float32 float64",
        "INT32 SINT32 SFIXED32": "int32 int64",
        "INT64 SINT64 SFIXED64": "int64",
        "UINT32 FIXED32": "uint32 uint64",
        "UINT64 FIXED64": "uint64",
        "ENUM": "int32",
        "BOOL": "bool",
        "STRING BYTES MESSAGE GROUP": "string",
    }.items()
    for kind in kinds.split()
}
"""What each kind of field can be read into and written from. The first is its own type."""
_ON_THE_WIRE = {
    _Described.TYPE_ENUM: _Described.TYPE_INT32,
    _Described.TYPE_STRING: _Described.TYPE_BYTES,
    _Described.TYPE_MESSAGE: _Described.TYPE_BYTES,
}
"""These fields are neither checked nor parsed."""


class _ProtoField(NamedTuple):
    number: int
    kind: Any
    is_repeated: bool
    is_packed: bool
    default: Any

    def framed(self, content: bytes) -> bytes:
        """A group, with the tags around it."""
        return varint(self.number << 3 | _GROUP_START) + content + varint(self.number << 3 | _GROUP_END)


def _message_class(files: Sequence[Any], name: str) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


@lru_cache(64)
def _described(descriptors: bytes, source: str, name: str) -> Any:
    try:
        return _message_class(descriptor_pb2.FileDescriptorSet.FromString(descriptors).file, name)
    except KeyError:
        raise invalid(f"No descriptor found for message type {name!r} in {source}") from None
    except (ProtobufError, TypeError, ValueError) as error:
        raise invalid(f"The descriptors in {source} are damaged: {str(error)[:300]}") from None


def _message(context: Context, source: str, name: str) -> Any:
    if source.startswith(_INLINE):
        return _described(as_bytes(source.removeprefix(_INLINE)), "descriptor_source", name)
    path = context.files.check(source)
    if not filesystem.for_path(path).exists(path):
        raise invalid(f"descriptor_source must be a file, or {_INLINE} and the descriptors, but is {source[:200]!r}")
    return _described(filesystem.for_path(path).read(path), path, name)


def _field(message: Any, name: str, dtype: DType) -> _ProtoField:
    whole = message.DESCRIPTOR
    extensions = {field.full_name: field for field in whole.file.pool.FindAllExtensions(whole)}
    if (field := whole.fields_by_name.get(name) or extensions.get(name)) is None:
        raise invalid(f"Unknown field: {name!r} in message type {whole.full_name}")
    if dtype.name not in _DTYPES[field.type]:
        raise invalid(f"The field {field.full_name} needs {' or '.join(_DTYPES[field.type])}, not {dtype.name}")
    is_repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED
    if is_repeated or field.message_type:
        default = field.enum_type.values[0].number if field.enum_type else b"" if dtype.name == "string" else 0
    else:
        default = as_bytes(field.default_value)
    return _ProtoField(field.number, field.type, is_repeated, field.is_packed, default)


@lru_cache(256)
def _fields(message: Any, names: tuple[str, ...], dtypes: tuple[DType, ...]) -> tuple[_ProtoField, ...]:
    if len(names) != len(dtypes):
        raise invalid(f"There are {len(names)} field_names but {len(dtypes)} tensors for their values")
    return tuple(_field(message, name, dtype) for name, dtype in zip(names, dtypes))


@lru_cache(256)
def _lists(fields: tuple[_ProtoField, ...]) -> Any:
    """A class that has only these fields, each as a list named after its number."""
    file = descriptor_pb2.FileDescriptorProto(name="lists.proto")
    message: Any = file.message_type.add(name="Lists")
    for number, field in {field.number: field for field in fields}.items():
        kind = _ON_THE_WIRE.get(field.kind, field.kind)
        added = message.field.add(name=f"n{number}", number=number, type=kind, label=_Described.LABEL_REPEATED)
        if kind == _Described.TYPE_GROUP:
            added.type_name = message.nested_type.add(name=f"N{number}").name
        elif field.is_packed:
            added.options.packed = True
    return _message_class([file], "Lists")


def _source_needs(attrs: Mapping[str, Any]) -> str | None:
    if attrs.get("descriptor_source", "") in _OF_THE_PROCESS:
        return f"with the descriptors that are built into TensorFlow, in place of a file or {_INLINE}"
    return None


def _rewritten(message: Any, text: bytes, message_format: str) -> bytes:
    parsed = message.FromString(text) if message_format == "binary" else text_format.Parse(text, message())
    return parsed.SerializeToString()


def _decode_shape(c: ShapeContext) -> list[TensorShape]:
    batch = c.shapes[0]
    return [batch.concatenate([len(c.attrs["field_names"])]), *[batch.concatenate([None])] * (c.num_outputs - 1)]


_SOURCES = "Descriptors come from `bytes://` or a file, and never from `local://`"
_PACKED = "A negative packed int32 stays negative when it is read as int64, where TensorFlow adds 2**32"


@host_op("DecodeProtoV2", shape=_decode_shape, needs=_source_needs, lacks=f"{_SOURCES}. {_PACKED}")
def decode_proto(
    context: Context,
    x: np.ndarray,
    *,
    message_type: str,
    field_names: tuple[str, ...],
    output_types: tuple[DType, ...],
    descriptor_source: str,
    message_format: str,
    sanitize: bool,
) -> tuple[np.ndarray, list[np.ndarray]]:
    if message_format not in ("binary", "text"):
        raise invalid(f"message_format must be 'binary' or 'text', got {message_format!r}")
    message = _message(context, descriptor_source, message_type)
    fields, texts = _fields(message, field_names, output_types), items(x)
    if not texts:
        raise invalid("bytes must hold at least one message")
    try:
        if sanitize or message_format == "text":
            texts = [_rewritten(message, text, message_format) for text in texts]
        parsed = list(map(_lists(fields).FromString, texts))
    except (ProtobufError, text_format.Error, ValueError, RecursionError) as error:
        raise errors.DataLossError(None, None, f"The input is not a valid {message_type}: {str(error)[:300]}") from None
    counts, values = np.empty((x.size, len(fields)), np.int32), []
    for place, (field, dtype) in enumerate(zip(fields, output_types)):
        name, kept = f"n{field.number}", slice(None if field.is_repeated else -1, None)
        rows = [getattr(one, name)[kept] for one in parsed]
        if field.kind == _Described.TYPE_GROUP:
            rows = [[field.framed(group.SerializeToString()) for group in row] for row in rows]
        counts[:, place] = lengths = sizes(rows)
        flat, width = np.fromiter(chain.from_iterable(rows), dtype.storage), max(largest(lengths), 1)
        values.append(padded(lengths, flat, width, np.array(field.default, dtype.storage)).reshape(*x.shape, width))
    return counts.reshape(*x.shape, len(fields)), values


def _encode_shape(c: ShapeContext) -> TensorShape:
    return c.shapes[0][:-1] if c.shapes[0].rank else UNKNOWN


def _written(field: _ProtoField, values: np.ndarray, counts: list[int]) -> list[bytes]:
    """One field of each message."""
    if values.dtype.kind != "O":
        values = values.astype(_DTYPES[field.kind][0])
    rows = [row[: max(count, 0)] for row, count in zip(values.tolist(), counts)]
    if field.kind == _Described.TYPE_GROUP:
        return [b"".join(map(field.framed, row)) for row in rows]
    make, name = _lists((field,)), f"n{field.number}"
    return [make(**{name: row}).SerializeToString() for row in rows]


@host_op("EncodeProto", shape=_encode_shape, needs=_source_needs, lacks=_SOURCES)
def encode_proto(
    context: Context,
    counts: np.ndarray,
    values: list[np.ndarray],
    *,
    field_names: tuple[str, ...],
    message_type: str,
    descriptor_source: str,
    Tinput_types: tuple[DType, ...],
) -> np.ndarray:
    fields = _fields(_message(context, descriptor_source, message_type), field_names, Tinput_types)
    batch, columns = values[0].shape[:-1], []
    require_shape(counts, (*batch, len(fields)), "sizes")
    for name, field, value, count in zip(field_names, fields, values, counts.reshape(-1, len(fields)).T):
        if value.ndim < 2 or value.shape[:-1] != batch:
            raise invalid(f"The values of {name!r} need the messages' axes and one more, got shape {list(value.shape)}")
        if largest(count) > value.shape[-1]:
            raise invalid(f"sizes asks for {largest(count)} values of {name!r}, which has {value.shape[-1]}")
        columns.append((field.number, _written(field, value.reshape(len(count), value.shape[-1]), count.tolist())))
    ordered = [column for _, column in sorted(columns, key=lambda pair: pair[0])]
    return strings(map(b"".join, zip(*ordered)), batch)


not_differentiable("DecodeProtoV2", "EncodeProto")
