"""`tf.keras`, which is the real Keras 3, or the real tf-keras if `TF_USE_LEGACY_KERAS` says so."""

from __future__ import annotations

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_SHORT_NAMES = ("initializers", "losses", "metrics", "optimizers")
"""`tf.losses` is `tf.keras.losses`, and so on."""


def package() -> str:
    return "tf_keras" if os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True") else "keras"


def _is_old_layers(path: str) -> bool:
    return f"{path}.".startswith("compat.v1.layers.")


def belongs_to_keras(path: str) -> bool:
    """Whether a path under `tf` leads into a Keras that is installed."""
    if _is_old_layers(path):
        return package() == "tf_keras" and find_spec("tf_keras") is not None
    first = path.removeprefix("compat.v1.").partition(".")[0]
    return (first == "keras" or path.partition(".")[0] in _SHORT_NAMES) and find_spec(package()) is not None


def keras_module(path: str) -> ModuleType | None:
    path = path.replace("layers", "keras.__internal__.legacy.layers", 1) if _is_old_layers(path) else path
    version = 1 if path.startswith("compat.v1.") else 2
    module = import_module("keras._tf_keras.keras" if package() == "keras" else f"tf_keras.api._v{version}.keras")
    for name in filter(None, path.removeprefix("compat.v1.").removeprefix("keras").split(".")):
        if not isinstance(module := getattr(module, name, None), ModuleType):  # type: ignore[assignment]
            return None
    return module
