"""The REST API's JSON: tensors in row and column form, examples, and results."""

from __future__ import annotations

import base64
import codecs
import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import orjson

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.formats import messages, tensor_proto
from tensorlet.serving import calls, protocol
from tensorlet.serving.engine import Named
from tensorlet.serving.faults import invalid
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.servables import Servable, ServedSignature

MAX_RANK = 64

_KINDS = {type(None): "null", bool: "a boolean", int: "an integer", float: "a decimal", str: "a string"}
_KINDS |= {list: "a list", dict: "an object"}
_FEATURE_LISTS = {bool: "int64_list", int: "int64_list", float: "float_list", str: "bytes_list", dict: "bytes_list"}


def parse(body: bytes) -> dict[str, Any]:
    """NaN and Infinity, which JSON lacks, are read by Python's slower parser."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        document = json.loads(body) if b"NaN" in body or b"Infinity" in body else orjson.loads(body)
    except (ValueError, RecursionError) as error:
        raise invalid(f"JSON Parse error: {error}") from None
    if type(document) is not dict:
        raise invalid(f"The request must be a JSON object, but is {_KINDS[type(document)]}")
    if type(document.setdefault("signature_name", "")) is not str:
        raise invalid("'signature_name' must be a string")
    return document


def write(document: object) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


def predict(servable: Servable, document: dict[str, Any], options: ServerOptions) -> calls.Work:
    signature, by_row = servable.signature(document["signature_name"]), "instances" in document
    calls.check_method(signature, options, calls.PREDICT, calls.CLASSIFY, calls.REGRESS)
    if by_row == ("inputs" in document):
        raise invalid("Give only one of 'inputs' and 'instances'" if by_row else "Missing 'inputs' or 'instances' key")
    given = _from_rows(document["instances"], signature) if by_row else _from_columns(document["inputs"], signature)
    calls.check_names(signature, given)
    inputs = {name: _to_array(value, signature.inputs[name], name) for name, value in given.items()}
    size = calls.check_size(sum(array.nbytes for array in inputs.values()), options)

    def answer(outputs: Named) -> Any:
        arrays = {name: calls.dense_output(outputs, name) for name in signature.outputs}
        values = {name: _from_array(array, name) for name, array in arrays.items()}
        if by_row and (
            len({array.shape[:1] for array in arrays.values()} | {()}) != 2 or not all(a.ndim for a in arrays.values())
        ):
            shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
            raise invalid(f"The outputs ({shapes}) do not share a first axis, so use 'inputs' in place of 'instances'")
        if len(values) == 1:
            return {"predictions" if by_row else "outputs": values.popitem()[1]}
        return (
            {"predictions": [dict(zip(values, row)) for row in zip(*values.values())]}
            if by_row
            else {"outputs": values}
        )

    return calls.Work([(signature, signature.defaults | inputs)], answer, size)


def _is_named(value: Any) -> bool:
    return type(value) is dict and not (len(value) == 1 and type(value.get("b64")) is str)


def _only_input(signature: ServedSignature) -> str:
    if len(signature.inputs) != 1:
        raise invalid(f"Signature {signature.name} has the inputs {list(signature.inputs)}, so give them by name")
    return next(iter(signature.inputs))


def _from_rows(rows: Any, signature: ServedSignature) -> Mapping[str, Any]:
    if type(rows) is not list or not rows:
        raise invalid("'instances' must be a list of one or more values")
    if not _is_named(rows[0]):
        return {_only_input(signature): rows}
    for number, row in enumerate(rows):
        if type(row) is not dict or row.keys() != rows[0].keys():
            raise invalid(f"Item {number} of 'instances' must be an object with the keys of the first, {list(rows[0])}")
    return {name: [row[name] for row in rows] for name in rows[0]}


def _from_columns(columns: Any, signature: ServedSignature) -> Mapping[str, Any]:
    """Other keys are ignored, as in TensorFlow Serving, unless one could be the misspelt name of a missing input."""
    if not _is_named(columns):
        return {_only_input(signature): columns}
    return {name: columns[name] for name in signature.inputs} if signature.inputs.keys() <= columns.keys() else columns


def _to_array(value: Any, dtype: DType, name: str) -> np.ndarray:
    shape: list[int] = []
    items = [value]
    while (kinds := set(map(type, items))) == {list}:
        if len(lengths := set(map(len, items))) > 1:
            raise invalid(f"Input {name} has lists of {min(lengths)} and of {max(lengths)} items on axis {len(shape)}")
        if len(shape) == MAX_RANK:
            raise invalid(f"Input {name} has lists nested more than {MAX_RANK} deep")
        shape += lengths
        items = list(chain.from_iterable(items))
    if wrong := kinds - _json_types(dtype):
        raise invalid(
            f"Input {name} must be {dtype.name}, but has {min(map(_KINDS.__getitem__, wrong))} among its values"
        )
    if dtype is dtypes.string:
        return tensor_proto.object_array([_to_bytes(item, name) for item in items]).reshape(shape)
    try:
        with np.errstate(over="ignore"):
            return np.fromiter(items, dtype.storage, len(items)).reshape(shape)
    except OverflowError:
        raise invalid(f"Input {name} has a number that {dtype.name} cannot hold") from None


def _json_types(dtype: DType) -> set[type]:
    if dtype is dtypes.string or dtype is dtypes.bool:
        return {bool} if dtype is dtypes.bool else {str, dict}
    if dtype.is_floating or dtype.is_integer:
        return {int, float} if dtype.is_floating else {int}
    raise errors.UnimplementedError(None, None, f"JSON has no form for {dtype.name}. Use gRPC")


def _to_bytes(item: Any, name: str) -> bytes:
    try:
        if type(item) is str:
            return item.encode()
        if not _is_named(item):
            text = item["b64"].translate(dict.fromkeys(b" \t\r\n"))
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError as error:
        raise invalid(f"{name} has a string that cannot be decoded: {error}") from None
    raise invalid(f'{name} has an object that is not of the form {{"b64": "..."}}')


def _from_bytes(item: bytes, as_bytes: bool = False) -> Any:
    if not as_bytes:
        try:
            return item.decode()
        except UnicodeDecodeError:
            pass  # No JSON string could hold it.
    return {"b64": base64.b64encode(item).decode()}


def _from_array(array: np.ndarray, name: str = "") -> Any:
    """What `write` turns into nested lists, with each float32 in its own shortest form."""
    dtype = dtypes.as_dtype(array.dtype)
    _json_types(dtype)
    if dtype is dtypes.string:
        items = [_from_bytes(item, name.endswith("_bytes")) for item in array.flat]
    elif dtype.is_floating and dtype.size < 4:
        return _from_array(array.astype(np.float32))
    elif dtype.is_floating and not np.isfinite(array).all():
        items = [item if np.isfinite(item) else orjson.Fragment(json.dumps(float(item))) for item in array.flat]
    else:
        return np.ascontiguousarray(array) if array.ndim and array.size else array.tolist() if array.ndim else array[()]
    return np.fromiter(items, object, len(items)).reshape(array.shape).tolist()


def _example(features: Any) -> bytes:
    if type(features) is not dict:
        raise invalid(f"An example must be a JSON object, but is {_KINDS[type(features)]}")
    example = messages.Example()
    for name, given in features.items():
        values = given if type(given) is list else [given]
        fields = {_FEATURE_LISTS.get(type(value), "") for value in values}
        if len(fields) > 1 or "" in fields:
            raise invalid(f"Feature {name} must hold only integers, only decimals such as 1.0, or only strings")
        try:
            feature = example.features.feature[name]
            for field in fields:
                items = [_to_bytes(value, name) if type(value) in (str, dict) else +value for value in values]
                getattr(feature, field).value.extend(items)
        except ValueError as error:
            raise invalid(f"Feature {name} cannot be put in an Example: {error}") from None
    return example.SerializeToString()


def _on_examples(translate: calls.Translator, results: Any) -> calls.Translator:
    def from_json(servable: Servable, document: dict[str, Any], options: ServerOptions) -> calls.Work:
        if type(examples := document.get("examples")) is not list or not examples:
            raise invalid("'examples' must be a list of one or more objects")
        request = protocol.ExamplesRequest()
        request.model_spec.signature_name = servable.signature(document["signature_name"]).name
        request.input.example_list_with_context.context = _example(document.get("context", {}))
        request.input.example_list_with_context.examples.extend(map(_example, examples))
        work = translate(servable, request, options)
        return work._replace(answer=lambda outputs: {"results": results(work.answer(outputs).result)})

    return from_json


def _floats(values: list[float]) -> Any:
    return _from_array(np.array(values, np.float32))


def _classifications(result: Any) -> list[Any]:
    rows = [row.classes for row in result.classifications]
    return [list(zip([_from_bytes(c.label) for c in row], _floats([c.score for c in row]))) for row in rows]


classify = _on_examples(calls.classify, _classifications)
regress = _on_examples(calls.regress, lambda result: _floats([each.value for each in result.regressions]))
