"""The program that has Keras load a file, and saves the model. It runs on the stand-in, and so imports by name."""

from __future__ import annotations

import json
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from tensorlet.base import TENSORFLOW_VERSION, errors, extras, limits
from tensorlet.runtime.plan import blas
from tensorlet.saving.keras_files import contents as keras_contents
from tensorlet.saving.keras_files.contents import Contents
from tensorlet.saving.keras_files.exporting import dicts_in, export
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
    if contents.is_for_tf_keras:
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
        export(keras, str(path), contents.config, destination, safe_mode)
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
