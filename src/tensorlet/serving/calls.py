"""What each kind of request means: which signatures to run on which arrays, and how to answer with their outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.formats import tensor_proto
from tensorlet.serving import protocol
from tensorlet.serving.engine import Named
from tensorlet.serving.faults import invalid
from tensorlet.serving.options import ServerOptions
from tensorlet.serving.servables import Servable, ServedSignature

PREDICT, CLASSIFY, REGRESS = (f"tensorflow/serving/{name}" for name in ("predict", "classify", "regress"))


class Work(NamedTuple):
    runs: list[tuple[ServedSignature, Named]]
    answer: Callable[..., Any]
    """Takes the outputs of each run."""
    size: int
    """The bytes of the inputs."""


Translator = Callable[[Servable, Any, ServerOptions], Work]


def check_size(size: int, options: ServerOptions) -> int:
    if size > options.max_request_bytes:
        message = f"The request's tensors have {size} bytes, and --max_request_bytes is {options.max_request_bytes}"
        raise errors.ResourceExhaustedError(None, None, message)
    return size


def check_method(signature: ServedSignature, options: ServerOptions, *methods: str) -> None:
    if options.enable_signature_method_name_check and signature.method_name not in methods:
        raise invalid(f"Signature {signature.name} has the method {signature.method_name}, not {' or '.join(methods)}")


def check_names(signature: ServedSignature, given: Collection[str]) -> None:
    extra, missing = set(given) - signature.inputs.keys(), signature.inputs.keys() - {*given, *signature.defaults}
    if extra or missing:
        raise invalid(
            f"The inputs do not match signature {signature.name}. Missing but required: "
            f"{{{','.join(sorted(missing))}}}. Sent extra: {{{','.join(sorted(extra))}}}."
        )


def dense_output(outputs: Named, name: str) -> np.ndarray:
    if name not in outputs:
        message = f"Output {name} is a sparse or ragged tensor, which the protocol cannot carry"
        raise errors.UnimplementedError(None, None, message)
    return outputs[name]


def predict(servable: Servable, request: Any, options: ServerOptions) -> Work:
    signature = servable.signature(request.model_spec.signature_name, errors.FailedPreconditionError)
    check_method(signature, options, PREDICT, CLASSIFY, REGRESS)
    check_names(signature, request.inputs)
    wanted = list(request.output_filter) or signature.outputs
    if len(set(wanted).intersection(signature.outputs)) != len(wanted):
        raise invalid(f"output_filter may name each of {signature.outputs} once, but is {wanted}")
    inputs, size = dict(signature.defaults), 0
    for name, tensor in request.inputs.items():
        dtype, expected = tensor_proto.read_dtype(tensor.dtype), signature.inputs[name]
        if dtype is not expected:
            raise invalid(f"Input {name} must be {expected.name}, but {dtype.name} is provided")
        # A few bytes can stand for any number of equal values, or of empty rows.
        count = math.prod(filter(None, tensor_proto.read_extents(tensor.tensor_shape)))
        size += count * dtype.storage.itemsize
        if listed := tensor.string_val:
            size += max(0, count - len(listed)) * len(listed[-1])
        check_size(size, options)
        inputs[name] = tensor_proto.to_array(tensor)

    def answer(outputs: Named) -> Any:
        response = protocol.PredictResponse()
        servable.describe(response.model_spec, signature.name)
        for name in wanted:
            _write(dense_output(outputs, name), response.outputs[name], options.enable_serialization_as_tensor_content)
        return response

    return Work([(signature, inputs)], answer, size)


def _write(array: np.ndarray, tensor: Any, as_content: bool) -> None:
    dtype = dtypes.as_dtype(array.dtype)
    tensor.dtype = dtype.as_datatype_enum
    tensor_proto.write_shape(array.shape, tensor.tensor_shape)
    if as_content and dtype is not dtypes.string:
        tensor.tensor_content = array.tobytes()
    else:
        tensor_proto.list_values(array, dtype, tensor)


def _examples(given: Any, options: ServerOptions) -> tuple[np.ndarray, int]:
    """Each serialized Example after the context, which is how protobuf merges them, and their bytes."""
    listed = getattr(given, given.WhichOneof("kind") or "example_list")
    examples, context = listed.examples, listed.context
    if not examples:
        raise invalid("Input is empty.")
    size = check_size(sum(map(len, examples)) + len(examples) * (len(context) + 8), options)
    return tensor_proto.object_array([context + example for example in examples]), size


def _classes(outputs: Named, count: int, result: Any) -> None:
    labels, scores = outputs.get("classes"), outputs.get("scores")
    for name, array, dtype in (("classes", labels, dtypes.string), ("scores", scores, dtypes.float32)):
        if array is not None and (array.ndim != 2 or len(array) != count or array.dtype != dtype.storage):
            raise _misfit(name, f"{dtype.name} of shape [{count}, classes]", array)
    labels = np.full(dense_output(outputs, "scores").shape, b"", object) if labels is None else labels
    scores = np.zeros(labels.shape) if scores is None else scores
    if labels.shape != scores.shape:
        raise _misfit("scores", f"of the shape of classes, {list(labels.shape)}", scores)
    for row in range(count):
        classes = result.classifications.add().classes
        for label, score in zip(labels[row].tolist(), scores[row].tolist()):
            classes.add(label=label, score=score)


def _regressions(outputs: Named, count: int, result: Any) -> None:
    values = dense_output(outputs, "outputs")
    if values.shape not in ((count,), (count, 1)) or values.dtype != np.float32:
        raise _misfit("outputs", f"float32 of shape [{count}] or [{count}, 1]", values)
    for value in values.ravel().tolist():
        result.regressions.add(value=value)


def _misfit(name: str, expected: str, array: np.ndarray) -> errors.OpError:
    given = f"{dtypes.as_dtype(array.dtype).name} of shape {list(array.shape)}"
    return invalid(f"The signature's output {name!r} must be {expected}, but is {given}")


class _ExampleMethod(NamedTuple):
    outputs: Sequence[str]
    """A signature has one or more of these, and no more outputs than there are here."""
    fill: Callable[[Named, int, Any], None]
    field: str


_METHODS: Mapping[str, _ExampleMethod] = {
    CLASSIFY: _ExampleMethod(("classes", "scores"), _classes, "classification_result"),
    REGRESS: _ExampleMethod(("outputs",), _regressions, "regression_result"),
}


def _example_signature(servable: Servable, name: str, method: str, options: ServerOptions) -> ServedSignature:
    signature, outputs = servable.signature(name), _METHODS[method].outputs
    check_method(signature, options, method)
    fits = len(signature.outputs) <= len(outputs) and set(signature.outputs).intersection(outputs)
    if signature.inputs != {"inputs": dtypes.string} or not fits:
        inputs = ", ".join(f"{key} ({dtype.name})" for key, dtype in signature.inputs.items())
        raise invalid(
            f"{method} needs a signature from inputs (string) to {' or '.join(outputs)}, "
            f"but {signature.name} is from {inputs or 'nothing'} to {', '.join(signature.outputs)}"
        )
    return signature


def _on_examples(method: str, response_type: Any) -> Translator:
    def translate(servable: Servable, request: Any, options: ServerOptions) -> Work:
        signature = _example_signature(servable, request.model_spec.signature_name, method, options)
        examples, size = _examples(request.input, options)

        def answer(outputs: Named) -> Any:
            response = response_type()
            servable.describe(response.model_spec, signature.name)
            _METHODS[method].fill(outputs, len(examples), response.result)
            return response

        return Work([(signature, {"inputs": examples})], answer, size)

    return translate


classify = _on_examples(CLASSIFY, protocol.ClassificationResponse)
regress = _on_examples(REGRESS, protocol.RegressionResponse)


def multi_inference(servable: Servable, request: Any, options: ServerOptions) -> Work:
    tasks: dict[ServedSignature, _ExampleMethod] = {}
    for task in request.tasks:
        if task.model_spec.name != request.tasks[0].model_spec.name:
            raise invalid("All the tasks of a MultiInferenceRequest must name the same model")
        if task.method_name not in _METHODS:
            raise errors.UnimplementedError(None, None, f"Unsupported signature method_name: {task.method_name}")
        signature = _example_signature(servable, task.model_spec.signature_name, task.method_name, options)
        if signature in tasks:
            raise invalid(f"Duplicate evaluation of signature: {signature.name}")
        tasks[signature] = _METHODS[task.method_name]
    examples, size = _examples(request.input, options)

    def answer(*each: Named) -> Any:
        response = protocol.MultiInferenceResponse()
        for (signature, method), outputs in zip(tasks.items(), each):
            result = response.results.add()
            servable.describe(result.model_spec, signature.name)
            method.fill(outputs, len(examples), getattr(result, method.field))
        return response

    return Work([(signature, {"inputs": examples}) for signature in tasks], answer, size)


def metadata(servable: Servable, request: Any, options: ServerOptions) -> Work:
    if set(request.metadata_field) != {"signature_def"}:
        raise invalid(f"metadata_field must be signature_def, but is {list(request.metadata_field)}")
    response = protocol.GetModelMetadataResponse()
    servable.describe(response.model_spec)
    response.metadata["signature_def"].Pack(servable.definitions)
    return Work([], lambda: response, 0)
