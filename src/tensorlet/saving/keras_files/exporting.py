"""Has Keras load a file, and saves the model as a SavedModel.

`tensorlet verify` also runs this on real TensorFlow, maybe in another Python. So it imports nothing of Tensorlet's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any


def dicts_in(config: Any) -> Iterator[dict[str, Any]]:
    pending = [config]
    while pending:
        if isinstance(value := pending.pop(), dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _named_objects(config: Any) -> dict[str, Any]:
    """Imports the modules that a trusted file names. Keras 3 leaves that to its caller."""
    found = {}
    for part in dicts_in(config | {"compile_config": None}):
        module = str(part.get("module") or "builtins")
        if "class_name" in part and module.partition(".")[0] not in ("builtins", "keras", "tf_keras", "tensorflow"):
            name = str(part.get("config") if part["class_name"] == "function" else part["class_name"])
            with suppress(AttributeError):
                found[name] = getattr(import_module(module), name)
    return found


def _input_specs(tf: Any, keras: Any, model: Any, config: Any) -> Any:
    """In the structure that the model takes. Any batch size will do, unless a layer keeps a state for each row."""
    is_stateful = any(part.get("stateful") for part in dicts_in(config))

    def spec(given: Any) -> Any:
        shape = given.shape if is_stateful or not tf.TensorShape(given.shape).rank else [None, *given.shape[1:]]
        dtype, kind = tf.as_dtype(given.dtype), type(getattr(given, "type_spec", None))
        if kind is tf.RaggedTensorSpec:
            return given.type_spec
        if getattr(given, "ragged", False):
            return tf.RaggedTensorSpec(shape, dtype, max(1, max(i for i, n in enumerate(shape) if n is None)))
        if getattr(given, "sparse", False) or kind is tf.SparseTensorSpec:
            return tf.SparseTensorSpec(shape, dtype)
        history = getattr(given, "_keras_history", None)
        return tf.TensorSpec(shape, dtype, re.sub(r"\W", "_", history[0].name) if history else "inputs")

    if inputs := getattr(model, "inputs", None):
        return tf.nest.map_structure(spec, inputs[0] if isinstance(model, keras.Sequential) else model.input)
    shape = (config.get("build_config") or {}).get("input_shape")
    if not shape or not all(extent is None or isinstance(extent, int) for extent in shape):
        raise ValueError("it does not record its inputs, as the model was not built when it was saved")
    return spec(tf.TensorSpec(shape, model.compute_dtype))


def _output_names(tf: Any, model: Any, outputs: Any) -> list[str]:
    count = len(tf.nest.flatten(outputs))
    if isinstance(outputs, dict) and len(outputs) == count:
        return sorted(outputs)
    layers = [output._keras_history[0].name for output in getattr(model, "outputs", None) or ()]
    names = list(getattr(model, "output_names", None) or layers)
    return names if len(set(names)) == len(names) == count else [f"output_{index}" for index in range(count)]


def _save(keras: Any, model: Any, config: Any, destination: str) -> None:
    tf = import_module("tensorflow")
    specs = _input_specs(tf, keras, model, config)
    call = tf.function(lambda inputs: model(inputs, training=False), input_signature=[specs])

    @tf.function(input_signature=tf.nest.flatten(specs), autograph=False)
    def serve(*inputs: Any) -> dict[str, Any]:
        outputs = call(tf.nest.pack_sequence_as(specs, inputs))
        return dict(zip(_output_names(tf, model, outputs), tf.nest.flatten(outputs)))

    root, resource = tf.__internal__.tracking.AutoTrackable(), tf.saved_model.experimental.TrackableResource
    root.__call__, root.variables = call, list(serve.get_concrete_function().variables)
    root.trainable_variables = [variable for variable in root.variables if variable.trainable]
    root.resources = [part for part in tf.train.TrackableView(model).descendants() if isinstance(part, resource)]
    tf.saved_model.save(root, destination, serve)


def export(keras: Any, path: str, config: Any, destination: str, safe_mode: bool) -> None:
    named = {} if safe_mode else _named_objects(config)
    model = keras.models.load_model(path, custom_objects=named, compile=False, safe_mode=safe_mode)
    _save(keras, model, config, destination)
