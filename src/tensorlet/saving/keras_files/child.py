"""The program that has Keras load a file, and saves the model. It runs on the stand-in, and so imports by name."""

from __future__ import annotations

import json
import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tensorlet.base import TENSORFLOW_VERSION, errors, extras, limits
from tensorlet.runtime.plan import blas
from tensorlet.saving.keras_files import contents as keras_contents
from tensorlet.saving.keras_files.contents import Contents, dicts_in
from tensorlet.saving.keras_files.screening import Confinement, refusal, screen

_TF_KERAS = f"tf-keras=={TENSORFLOW_VERSION.rpartition('.')[0]}.*"
_INSTALL_TF_KERAS = f'pip install requests six wrapt && pip install --no-deps "{_TF_KERAS}"'
"""It imports those three without requiring them. What it does require is TensorFlow."""
_UNKNOWN = re.compile(
    r"(?:Unknown [\w ]+:|Could not locate \w+|Cannot deserialize object of type|Could not deserialize \w+|"
    r"Could not interpret [\w ]+:) ['`]?([\w>.]+)"
)
"""How the two libraries say that a name is none of theirs."""
_ONLY_IN_TF_KERAS = re.compile(
    r"\w*(OpLambda|OpLayer|Method|Property|Features|Wrapper|Model|V[12])|(CuDNN|LocallyConnected|Peephole)\w+|"
    r"Random(Height|Width)|SyncBatchNormalization|ThresholdedReLU"
)
_MERGING = {"Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract"}


def _changed_meaning(config: Any) -> str | None:
    """What in a model of Keras 2 would load in Keras 3, and then compute something else."""
    parts = list(dicts_in(config))
    kinds = {str(part.get("class_name")) for part in parts}
    if any(value == "hard_sigmoid" for part in parts for value in part.values()):
        return "has another hard_sigmoid"
    if any(isinstance(part.get("axis"), list) and len(part["axis"]) != 1 for part in parts):
        return "ignores a list of axes"
    if kinds & _MERGING and ("Masking" in kinds or any(part.get("mask_zero") for part in parts)):
        return "merges masks in another way"
    return None


def _needs_tf_keras(contents: Contents, reason: str) -> ImportError:
    written = f"{contents.name} was written by Keras {contents.version or '2'}"
    return ImportError(f"{written}, and needs tf-keras. Install it with: {_INSTALL_TF_KERAS}\nKeras 3 {reason}")


def _import_keras(contents: Contents) -> Any:
    """The Keras of the file's own generation, if that is there."""
    if not contents.is_from_keras_3 and find_spec("tf_keras"):
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
        try:
            return import_module("tf_keras")
        except ImportError as error:
            message = f"{contents.name} is for tf-keras, which cannot be imported ({error})."
            raise ImportError(f"{message} {extras.advice('keras')}\nThen run: {_INSTALL_TF_KERAS}") from None
    keras = extras.require("keras", f"Reading {contents.name}", "keras")
    if not contents.is_from_keras_3 and (change := _changed_meaning(contents.config)):
        raise _needs_tf_keras(contents, f"{change}, and would give other answers.")
    return keras


def _named_objects(contents: Contents) -> dict[str, Any]:
    """Imports the modules that a trusted file names. Keras 3 leaves that to its caller."""
    found = {}
    for part in dicts_in(contents.config | {"compile_config": None}):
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


def _explained(error: BaseException, contents: Contents, keras: Any) -> Exception:
    """Keras wraps an error in others, each of which quotes the whole description of a layer or of the model."""
    while (inner := error.__cause__ or error.__context__) and "config=" in str(error):
        error = inner
    text = re.sub(r"\x1b\[\d+m", "", str(getattr(error, "message", error)))
    if isinstance(error, MemoryError) or "set_limits(tensor_bytes" in text:
        return errors.ResourceExhaustedError(None, None, f"{contents.name} describes a layer that is too large.")
    reason = f"{type(error).__name__}: {text.partition('Full object config')[0].strip()[:600]}"
    unknown = _UNKNOWN.search(text)
    is_own_layer = unknown and unknown[0].startswith("Unknown layer") and not _ONLY_IN_TF_KERAS.fullmatch(unknown[1])
    if not contents.is_from_keras_3 and keras.__name__ == "keras" and not is_own_layer:
        return _needs_tf_keras(contents, f"cannot read it: {reason}")
    if unknown:
        message = (
            f"{contents.name} uses {unknown[1]!r}, which is not part of Keras, so it needs its model's code. In a "
            "program that has the code, call keras.models.load_model(path, custom_objects).export('exported'), and "
            "then load the folder 'exported'. `python -m tensorlet.dropin PROGRAM` runs such a program without "
            "TensorFlow."
        )
        return errors.InvalidArgumentError(None, None, message)
    written = f"{contents.name}, which Keras {contents.version or '2'} wrote"
    return errors.InvalidArgumentError(None, None, f"Keras {keras.__version__} cannot load {written}. {reason}")


def convert(name: str, work: str, destination: str, safe_mode: bool) -> str:
    contents, confinement = keras_contents.read(name, Path(work, "given")), None
    if safe_mode:
        screen(contents)  # before the wait for Keras
    keras = _import_keras(contents)
    path = contents.path_for(keras.__name__)
    if safe_mode:
        homes = [getattr(keras, home, None) for home in ("activations", "losses", "metrics", "ops")]
        screen(contents, {name for home in homes for name in dir(home) if not name.startswith("_")})
        # Keras makes each layer's weights before it looks whether the file has them.
        limits.tensor_bytes = min(limits.tensor_bytes, max(1 << 28, 16 * contents.weight_bytes))
        blas.fit()  # which looks around the machine
        os.chdir(work)
        confinement = Confinement(work, destination)
    try:
        named = {} if safe_mode else _named_objects(contents)
        model = keras.models.load_model(str(path), custom_objects=named, compile=False, safe_mode=safe_mode)
        _save(keras, model, contents.config, destination)
    except Exception as error:
        if confinement and confinement.breach:
            raise refusal(name, confinement.breach) from None
        raise _explained(error, contents, keras) from None
    return contents.version


def main(name: str, work: str, destination: str, mode: str) -> None:
    try:
        answer = "done", convert(name, work, destination, mode == "safe")
    except errors.OpError as error:
        answer = type(error).__name__, re.sub(re.escape(os.path.join(work, "given")), lambda _: name, error.message)
    except ImportError as error:
        answer = "ImportError", str(error)
    Path(work, "answer").write_text(json.dumps(answer))
    os._exit(0)  # Taking Keras apart would take a while.


if __name__ == "__main__":
    main(*sys.argv[1:])
