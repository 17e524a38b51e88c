"""Tensors as TensorProtos, also those of variants: tensors, ragged tensors, lists and optionals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import messages, tensor_proto
from tensorlet.formats.varints import read_varint, varint
from tensorlet.ops.control.list_values import Optional, TensorList
from tensorlet.ops.sparse.ragged import RaggedValue

_TENSOR, _RAGGED = "tensorflow::Tensor", "RaggedTensorVariant"
_LIST, _OPTIONAL = "tensorflow::TensorList", "tensorflow::data::Optional"
_MAX_DEPTH = 16
_CONTENT_TAG = bytes([4 << 3 | 2])


def tensor_from_bytes(data: bytes, dtype: DType) -> Any:
    try:
        proto = messages.TensorProto.FromString(data)
        if proto.dtype != dtype.as_datatype_enum:
            raise invalid(f"Type mismatch: expected {dtype.name}, parsed {tensor_proto.read_dtype(proto.dtype).name}")
        return _read(proto, 0)
    except (messages.DecodeError, ValueError, IndexError):
        raise invalid(f"Could not parse {data[:100]!r} as a TensorProto") from None


def _read(proto: Any, depth: int) -> Any:
    if proto.dtype != dtypes.variant.as_datatype_enum:
        return tensor_proto.to_array(proto)
    count, stored = math.prod(shape := tensor_proto.read_extents(proto.tensor_shape)), proto.variant_val
    if content := proto.tensor_content:
        lengths, start = tensor_proto.read_lengths(content, count)
        stored = [
            *map(messages.VariantTensorDataProto.FromString, tensor_proto.split_strings(content[start:], lengths))
        ]
    if len(stored) != count or depth > _MAX_DEPTH:
        raise invalid(f"{len(stored)} variant(s) do not fill shape {list(shape)}, or are over {_MAX_DEPTH} deep")
    items = [_read_variant(item, [_read(part, depth + 1) for part in item.tensors]) for item in stored]
    return np.fromiter(items, object, count).reshape(shape) if shape else items[0]


def _read_variant(stored: Any, parts: list[Any]) -> Any:
    if stored.type_name == _TENSOR:
        return parts[0]
    if stored.type_name == _OPTIONAL:
        return Optional(parts if any(stored.metadata) else None)
    if stored.type_name == _LIST:
        return _read_list(stored, parts)
    if stored.type_name != _RAGGED:
        raise errors.UnimplementedError(None, None, f"Tensorlet cannot read a variant of {stored.type_name!r:.100}")
    if not all(isinstance(part, np.ndarray) for part in parts):
        raise invalid("a ragged tensor's parts must be tensors")
    return RaggedValue(parts[:-1], parts[-1])


def _read_list(stored: Any, parts: list[Any]) -> TensorList:
    """Its metadata is a count of unset items, their places, the dtype and the most items, and then the items' shape."""
    count, position = read_varint(stored.metadata, 0)
    numbers = []
    for _ in range(count + 2):
        number, position = read_varint(stored.metadata, position)
        numbers.append(number)
    *unset, kind, limit = numbers
    shape = TensorShape(messages.TensorShapeProto.FromString(stored.metadata[position:]))
    places = sorted(set(range(length := count + len(parts))) - set(unset))
    if any(part.dtype != kind for part in stored.tensors):
        raise invalid("the items of a list must have its dtype")
    declared = None if shape.rank is None else tuple(shape)
    blank = TensorList.make(
        NUMPY, tensor_proto.read_dtype(kind), declared, length, limit=limit if limit < 2**31 else -1
    )
    return blank.with_items(dict(zip(places, parts, strict=True)))


def tensor_bytes(x: Any, dtype: DType) -> bytes:
    """Numbers are copied once, where a message would copy them three times."""
    if dtype.storage.hasobject or not x.size:
        return tensor_message(x, dtype).SerializeToString()
    head = messages.TensorProto(dtype=dtype.as_datatype_enum)
    tensor_proto.write_shape(x.shape, head.tensor_shape)
    content = np.ascontiguousarray(x).reshape(-1).view(np.uint8)
    return b"".join([head.SerializeToString(), _CONTENT_TAG, varint(content.size), content.data])


def tensor_message(x: Any, dtype: DType | None = None) -> Any:
    """Without `dtype`, it is that of an array, whose objects are strings or else variants."""
    if dtype is None and isinstance(x, np.ndarray) and (not x.dtype.hasobject or set(map(type, x.flat)) <= {bytes}):
        return tensor_proto.from_array(x)
    if dtype not in (None, dtypes.variant):
        return tensor_proto.from_array(x, dtype)
    is_several = isinstance(x, np.ndarray) and x.dtype.hasobject and x.ndim
    items = [_variant_message(item).SerializeToString() for item in (x.flat if is_several else [x])]
    proto = messages.TensorProto(dtype=dtypes.variant.as_datatype_enum)
    tensor_proto.write_shape(x.shape if is_several else (), proto.tensor_shape)
    proto.tensor_content = b"".join([*(varint(len(item)) for item in items), *items])
    return proto


def _variant_message(item: Any) -> Any:
    metadata = b""
    if isinstance(item, np.ndarray):
        name, parts = _TENSOR, [item]
    elif isinstance(item, RaggedValue):
        name, parts = _RAGGED, [*item.nested_splits, item.values]
    elif isinstance(item, Optional):
        name, parts, metadata = _OPTIONAL, list(item.values or ()), bytes([item.values is not None])
    elif isinstance(item, TensorList):
        held = [item.item(NUMPY, place) for place in range(item.length)]
        unset, shape = [place for place, x in enumerate(held) if x is None], messages.TensorShapeProto()
        tensor_proto.write_shape(TensorShape(item.declared), shape)
        numbers = len(unset), *unset, item.element_dtype.as_datatype_enum, item.limit % 2**64
        name, parts = _LIST, [x for x in held if x is not None]
        metadata = b"".join(map(varint, numbers)) + shape.SerializeToString()
    else:
        raise errors.UnimplementedError(None, None, f"Tensorlet cannot serialize a {type(item).__name__}")
    return messages.VariantTensorDataProto(type_name=name, metadata=metadata, tensors=map(tensor_message, parts))
