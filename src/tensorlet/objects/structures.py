"""The nested structures, with specs for leaves, that describe a saved function's arguments and results."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import lru_cache
from keyword import iskeyword
from typing import Any

import numpy as np

from tensorlet.base import errors, pickles
from tensorlet.core import type_specs
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec, to_array
from tensorlet.core.type_specs import TypeSpec, serialization_of
from tensorlet.formats import messages, tensor_proto
from tensorlet.objects import nest
from tensorlet.objects.composite import IndexedSlicesSpec, RaggedTensorSpec, SparseTensorSpec
from tensorlet.objects.extension.extension_types import AnonymousExtensionTypeSpec, ExtensionTypeSpec
from tensorlet.objects.variables import VariableSpec


def named_tuple(name: str, fields: Sequence[str], items: Sequence[Any]) -> Any:
    return _named_tuple_class(name if name.isidentifier() and not iskeyword(name) else "Fields", tuple(fields))(*items)


@lru_cache(1024)
def _named_tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    """Its instances pickle, although no module has the class."""
    reduce = {"__slots__": (), "__reduce__": lambda self: (pickles.by_kind(named_tuple), (name, fields, tuple(self)))}
    return type(name, (namedtuple(name, fields, rename=True),), reduce)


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
        items = [decode_structure(pair.value) for pair in value.values]
        return named_tuple(value.name, [pair.key for pair in value.values], items)
    if kind == "tensor_shape_value":
        return TensorShape(value)
    if kind == "tensor_dtype_value":
        return tensor_proto.read_dtype(value)
    if kind == "type_spec_value":
        return decode_type_spec(value)
    if kind == "tensor_value":
        return Tensor(tensor_proto.to_array(value), tensor_proto.read_dtype(value.dtype))
    return tensor_proto.to_array(value) if kind == "numpy_value" else value


def _data_specs() -> dict[int, Any]:
    """Those of `tf.data`, which is imported only for a model that uses it."""
    from tensorlet.objects.data import dataset_base, iterators, optionals

    kinds = messages.TypeSpecProto
    return {
        kinds.DATA_DATASET_SPEC: dataset_base.DatasetSpec,
        kinds.DATA_ITERATOR_SPEC: iterators.IteratorSpec,
        kinds.OPTIONAL_SPEC: optionals.OptionalSpec,
    }


def decode_type_spec(proto: Any) -> Any:
    kinds = messages.TypeSpecProto
    if proto.type_spec_class == kinds.SPARSE_TENSOR_SPEC:
        return SparseTensorSpec(*decode_structure(proto.type_state)[:2])
    if proto.type_spec_class == kinds.RAGGED_TENSOR_SPEC:
        return RaggedTensorSpec(*decode_structure(proto.type_state)[:4])
    if proto.type_spec_class == kinds.VARIABLE_SPEC:
        return VariableSpec(*decode_structure(proto.type_state)[:4])
    if proto.type_spec_class in _data_specs():
        return _data_specs()[proto.type_spec_class](*decode_structure(proto.type_state))
    if proto.type_spec_class == kinds.INDEXED_SLICES_SPEC:
        return IndexedSlicesSpec(*decode_structure(proto.type_state))
    if proto.type_spec_class in (kinds.EXTENSION_TYPE_SPEC, kinds.REGISTERED_TYPE_SPEC):
        default = AnonymousExtensionTypeSpec if proto.type_spec_class == kinds.EXTENSION_TYPE_SPEC else None
        if (known := type_specs.registered(proto.type_spec_class_name) or default) is not None:
            return type_specs.deserialized(known, decode_structure(proto.type_state))
    name = proto.type_spec_class_name or f"composite type {proto.type_spec_class}"
    raise errors.UnimplementedError(None, None, f"Tensorlet does not implement {name} in signatures")


_SCALAR_FIELDS = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}


def encode_structure(value: Any, proto: Any) -> None:
    """Fills in a StructuredValue, or raises TypeError for what none can hold."""
    if value is None:
        proto.none_value.SetInParent()
    elif field := next((field for cls, field in _SCALAR_FIELDS.items() if isinstance(value, cls)), None):
        setattr(proto, field, value)
    elif isinstance(value, VariableSpec | SparseTensorSpec | RaggedTensorSpec):
        encode_type_spec(value, proto.type_spec_value)
    elif isinstance(value, TensorSpec):
        proto.tensor_spec_value.name, proto.tensor_spec_value.dtype = value.name or "", value.dtype.as_datatype_enum
        tensor_proto.write_shape(value.shape, proto.tensor_spec_value.shape)
    elif isinstance(value, TypeSpec) and type(value) in (kinds := {c: n for n, c in _data_specs().items()}):
        spec = proto.type_spec_value
        spec.type_spec_class, spec.type_spec_class_name = kinds[type(value)], type(value).__name__
        spec.num_flat_components = 1
        encode_structure(serialization_of(value), spec.type_state)
    elif isinstance(value, TypeSpec):
        encode_type_spec(value, proto.type_spec_value)
    elif isinstance(value, TensorShape):
        tensor_proto.write_shape(value, proto.tensor_shape_value)
    elif isinstance(value, DType):
        proto.tensor_dtype_value = value.as_datatype_enum
    elif isinstance(value, Tensor):
        proto.tensor_value.CopyFrom(tensor_proto.from_array(to_array(value), value.dtype))
    elif isinstance(value, np.ndarray | np.generic):
        proto.numpy_value.CopyFrom(tensor_proto.from_array(np.asarray(value)))
    else:
        _encode_container(value, proto)


def _encode_container(value: Any, proto: Any) -> None:
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        proto.dict_value.SetInParent()
        for key, item in value.items():
            encode_structure(item, proto.dict_value.fields[key])
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        proto.named_tuple_value.name = type(value).__name__
        for key, item in zip(value._fields, value):
            encode_structure(item, proto.named_tuple_value.values.add(key=key).value)
    elif isinstance(value, list | tuple):
        listed = proto.list_value if isinstance(value, list) else proto.tuple_value
        listed.SetInParent()
        for item in value:
            encode_structure(item, listed.values.add())
    else:
        raise TypeError(f"a SavedModel cannot hold an argument or result of type {type(value).__name__}")


def encode_type_spec(spec: Any, proto: Any) -> None:
    state: tuple[Any, ...]
    if not isinstance(spec, VariableSpec | SparseTensorSpec | RaggedTensorSpec):
        _encode_named_spec(spec, proto)
        return
    if isinstance(spec, VariableSpec):
        proto.type_spec_class, state = proto.VARIABLE_SPEC, (spec.trainable, spec.alias_id)
    elif isinstance(spec, SparseTensorSpec):
        proto.type_spec_class, state = proto.SPARSE_TENSOR_SPEC, ()
    else:
        proto.type_spec_class, state = proto.RAGGED_TENSOR_SPEC, (spec.ragged_rank, spec.row_splits_dtype)
    proto.type_spec_class_name = type(spec).__name__
    proto.num_flat_components = 1 if isinstance(spec, VariableSpec) else len(nest.tensor_specs(spec))
    encode_structure((spec.shape, spec.dtype, *state), proto.type_state)


def _encode_named_spec(spec: TypeSpec, proto: Any) -> None:
    try:
        proto.type_spec_class_name = type_specs.get_name(type(spec))
    except ValueError as error:
        raise TypeError(f"{error} To be saved, an extension type must set `__name__`.") from None
    other = proto.INDEXED_SLICES_SPEC if isinstance(spec, IndexedSlicesSpec) else proto.REGISTERED_TYPE_SPEC
    proto.type_spec_class = proto.EXTENSION_TYPE_SPEC if isinstance(spec, ExtensionTypeSpec) else other
    proto.num_flat_components = len(nest.tensor_specs(spec))
    encode_structure(serialization_of(spec), proto.type_state)
