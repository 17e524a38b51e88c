"""Describing the tensors of a graph as the `SignatureDef`s of a version 1 SavedModel."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import state
from tensorlet.core.tensors import to_array
from tensorlet.formats import messages, tensor_proto
from tensorlet.objects import nest
from tensorlet.objects.composite import SparseTensor
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.structures import decode_type_spec, encode_type_spec
from tensorlet.saving import constants

_SPARSE_PARTS = ("indices", "values", "dense_shape")


def build_tensor_info(tensor: Any) -> Any:
    if state.graph is None and not all(hasattr(part, "graph") for part in nest.flatten(tensor, True)):
        raise RuntimeError("Only the tensors of a graph have a TensorInfo.")
    if nest.kind_of(tensor) == "composite" and not isinstance(tensor, SparseTensor):
        info = messages.TensorInfo(composite_tensor={"components": map(build_tensor_info, nest.flatten(tensor, True))})
        encode_type_spec(nest.spec_of(tensor), info.composite_tensor.type_spec)
        return info
    info = messages.TensorInfo(dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.shape.as_proto())
    if not isinstance(tensor, SparseTensor):
        info.name = get_default_graph().as_graph_element(tensor).name if hasattr(tensor, "handle") else tensor.name
    for part in _SPARSE_PARTS if isinstance(tensor, SparseTensor) else ():
        setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    return info


def get_tensor_from_tensor_info(tensor_info: Any, graph: Any = None, import_scope: str | None = None) -> Any:
    def find(name: str) -> SymbolicTensor:
        return (graph or get_default_graph()).get_tensor_by_name(f"{import_scope}/{name}" if import_scope else name)

    match tensor_info.WhichOneof("encoding"):
        case "name":
            return find(tensor_info.name)
        case "coo_sparse":
            return SparseTensor(*(find(getattr(tensor_info.coo_sparse, f"{x}_tensor_name")) for x in _SPARSE_PARTS))
        case "composite_tensor":
            whole = tensor_info.composite_tensor
            return nest.fill_specs(decode_type_spec(whole.type_spec), [find(part.name) for part in whole.components])
    raise ValueError("The TensorInfo has no name, coo_sparse or composite_tensor.")


def build_signature_def(
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    method_name: str | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Any:
    """From `TensorInfo`s by key. `defaults` are constants for inputs."""
    found = messages.SignatureDef(method_name=method_name)
    for given, field in (inputs, found.inputs), (outputs, found.outputs):
        for key, info in (given or {}).items():
            field[key].MergeFromString(info.SerializeToString())
    for key, value in (defaults or {}).items():
        found.defaults[key].CopyFrom(tensor_proto.from_array(to_array(value), value.dtype))
    return found


def _signature(method: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    takes, gives = (
        {key: build_tensor_info(x) for key, x in side.items() if x is not None} for side in (inputs, outputs)
    )
    found = build_signature_def(takes, gives, method)
    if not is_valid_signature(found):
        raise ValueError(f"A signature for {method} cannot take {dict(inputs)} and give {dict(outputs)}.")
    return found


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    return _signature(constants.PREDICT_METHOD_NAME, inputs or {}, outputs or {})


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    """From a string tensor of `tf.Example`s to floats."""
    return _signature(constants.REGRESS_METHOD_NAME, {"inputs": examples}, {"outputs": predictions})


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    """From a string tensor of `tf.Example`s to string classes, float scores, or both."""
    return _signature(constants.CLASSIFY_METHOD_NAME, {"inputs": examples}, {"classes": classes, "scores": scores})


def is_valid_signature(signature_def: Any) -> bool:
    """Whether TensorFlow Serving can serve it."""
    if signature_def is None or not signature_def.inputs or not signature_def.outputs:
        return False
    if signature_def.method_name == constants.PREDICT_METHOD_NAME:
        return True
    text, real = dtypes.string.as_datatype_enum, dtypes.float32.as_datatype_enum
    allowed = {
        constants.REGRESS_METHOD_NAME: {("outputs", real)},
        constants.CLASSIFY_METHOD_NAME: {("classes", text), ("scores", real)},
    }.get(signature_def.method_name, set())
    takes, gives = (
        {(key, x.dtype) for key, x in side.items()} for side in (signature_def.inputs, signature_def.outputs)
    )
    return takes == {("inputs", text)} and gives <= allowed
