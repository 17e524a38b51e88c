"""Decodes the nested structures, with specs for leaves, that describe a saved function's arguments and results."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

from tensorlet.core import errors
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.formats import messages, tensor_proto
from tensorlet.objects.composite import RaggedTensorSpec, SparseTensorSpec


def decode_structure(proto: Any) -> Any:
    """The value of a StructuredValue. The protobuf parser has already limited its depth."""
    kind = proto.WhichOneof("kind")
    if kind in (None, "none_value"):
        return None
    value = getattr(proto, kind)
    if kind in ("tensor_spec_value", "bounded_tensor_spec_value"):
        return TensorSpec(value.shape, tensor_proto.read_dtype(value.dtype), value.name or None)
    if kind == "dict_value":
        return {key: decode_structure(value.fields[key]) for key in sorted(value.fields)}
    if kind in ("list_value", "tuple_value"):
        return (list if kind == "list_value" else tuple)(map(decode_structure, value.values))
    if kind == "named_tuple_value":
        fields = namedtuple("Fields", [pair.key for pair in value.values], rename=True)  # type: ignore[misc]
        return fields(*(decode_structure(pair.value) for pair in value.values))
    if kind == "tensor_shape_value":
        return TensorShape(value)
    if kind == "tensor_dtype_value":
        return tensor_proto.read_dtype(value)
    if kind == "type_spec_value":
        return decode_type_spec(value)
    if kind == "tensor_value":
        return Tensor(tensor_proto.to_array(value), tensor_proto.read_dtype(value.dtype))
    return tensor_proto.to_array(value) if kind == "numpy_value" else value


def decode_type_spec(proto: Any) -> SparseTensorSpec | RaggedTensorSpec:
    kinds = messages.TypeSpecProto
    if proto.type_spec_class == kinds.SPARSE_TENSOR_SPEC:
        return SparseTensorSpec(*decode_structure(proto.type_state)[:2])
    if proto.type_spec_class == kinds.RAGGED_TENSOR_SPEC:
        return RaggedTensorSpec(*decode_structure(proto.type_state)[:4])
    name = proto.type_spec_class_name or f"composite type {proto.type_spec_class}"
    raise errors.UnimplementedError(None, None, f"Tensorlet does not implement {name} in signatures")
