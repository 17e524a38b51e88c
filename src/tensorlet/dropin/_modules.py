"""The modules named `tensorflow...`. Each is a view of Tensorlet's, so what a program sets on one stays there.

A path is a dotted name without the `tensorflow.`, such as "compat.v1.nn".
"""

from __future__ import annotations

import re
import sys
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from tensorlet.dropin._additions import ADDITIONS
from tensorlet.dropin._class_names import name_classes
from tensorlet.dropin._keras import belongs_to_keras, keras_module
from tensorlet.dropin._op_names import works_on_tensors
from tensorlet.dropin._placeholders import OUT_OF_SCOPE, is_absent, placeholder
from tensorlet.dropin._private_paths import PRIVATE_MODULES, PRIVATE_NAMES, READ_DIRECTLY

_MISSING = object()


def _path_of(name: str) -> str:
    """`compat.v2` is `tf` itself, and the last `compat.vN` in a name is the one that counts."""
    path = name.removeprefix("tensorflow").replace(".experimental.dtensor", ".dtensor")
    return re.sub(r"^(\.compat\.v[12])*\.compat\.v2\b|^(\.compat\.v[12])+(?=\.compat\b)", "", path).lstrip(".")


def _unversioned(path: str) -> str:
    return re.sub(r"^compat\.v1(\.|$)", "", path)


def _is_out_of_scope(path: str) -> bool:
    """Version 1's losses and metrics are its own, where version 2's are Keras's."""
    first = _unversioned(path).partition(".")[0]
    return first in OUT_OF_SCOPE and not (first in ("losses", "metrics") and path.startswith("compat.v1."))


def _imported(reference: str) -> Any:
    """What "module" or "module:attribute.attribute" names."""
    module, _, attributes = reference.partition(":")
    return reduce(getattr, filter(None, attributes.split(".")), import_module(module))


def _source(path: str) -> Any:
    """What Tensorlet has at a path, or None."""
    if path in PRIVATE_MODULES:
        return _imported(PRIVATE_MODULES[path])
    if _is_out_of_scope(path):  # Tensorlet's own `core` and `compiler` are not TensorFlow's
        return None
    try:
        return _imported(f"tensorlet:{path}")
    except AttributeError:
        return None


def _is_namespace(value: Any) -> bool:
    return isinstance(value, ModuleType | SimpleNamespace)


def is_module(name: str) -> bool:
    path = _path_of(name)
    if belongs_to_keras(path):
        return keras_module(path) is not None
    if _unversioned(path) in ADDITIONS or _is_out_of_scope(path):
        return True
    return _is_namespace(source := _source(path)) or (source is None and is_absent(path))


def foreign_module(name: str) -> ModuleType | None:
    """The module of Keras that has this name too."""
    return keras_module(path) if belongs_to_keras(path := _path_of(name)) else None


def _wrapped(module: str, name: str, value: Any) -> Any:
    if type(value) is not FunctionType or _is_out_of_scope(path := _path_of(f"{module}.{name}")):
        return value
    from tensorlet.dropin._dispatching import offered

    return offered(value, path)


def offer_wrappers() -> None:
    """From now on, functions on tensors are given out in wrappers that ask the dispatchers."""
    StandIn._wraps = True
    for module in [module for module in list(sys.modules.values()) if type(module) is StandIn]:
        vars(module).update({name: _wrapped(module.__name__, name, x) for name, x in list(vars(module).items())})
        fill(module)


def fill(module: ModuleType) -> None:
    if StandIn._wraps and module.__name__.removeprefix("tensorflow.") in READ_DIRECTLY:
        for name in dir(module):
            getattr(module, name)


class StandIn(ModuleType):
    _wraps = False

    def __getattr__(self, name: str) -> Any:
        value = self.__find(name)
        name_classes()
        # What `from tensorflow import concat` gives cannot be replaced later, when tf-keras is imported.
        importing = not self._wraps and sys._getframe(1).f_code.co_name == "_handle_fromlist"
        if importing and works_on_tensors(value) and find_spec("tf_keras"):
            offer_wrappers()
        if self._wraps:
            value = _wrapped(self.__name__, name, value)
        setattr(self, name, value)
        return value

    def __find(self, name: str) -> Any:
        path, full_name = _path_of(self.__name__), f"{self.__name__}.{name}"
        if name == "__all__":
            return [known for known in dir(self) if not known.startswith("_")]
        if name in (additions := ADDITIONS.get(_unversioned(path), {})):
            return additions[name]
        if name.startswith("__") and name not in OUT_OF_SCOPE:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}", name=name)
        if belongs_to_keras(_path_of(full_name)):
            return import_module(full_name)
        if name in PRIVATE_NAMES.get(path, ()):
            return _imported(PRIVATE_NAMES[path][name])
        value = getattr(_source(path), name, _MISSING)
        if value is not _MISSING and not _is_namespace(value):
            return value
        below = _unversioned(_path_of(full_name))
        if _is_out_of_scope(path) and not _leads_to_real_names(below):
            return placeholder(below)
        if value is _MISSING and is_absent(_path_of(full_name)):
            return placeholder(_path_of(full_name))
        if is_module(full_name):
            return import_module(full_name)
        if value is _MISSING:
            raise AttributeError(f"Tensorlet does not implement tf.{_path_of(full_name)}", name=name)
        return value

    def __dir__(self) -> list[str]:
        path = _path_of(self.__name__)
        source, plain = _source(path), _unversioned(path)
        own = getattr(source, "__all__", None) or [name for name in dir(source) if not name.startswith("_")]
        modules = [other.rpartition(".")[2] for other in ADDITIONS if other and other.rpartition(".")[0] == plain]
        return sorted({*own, *modules, *ADDITIONS.get(plain, ()), *PRIVATE_NAMES.get(path, ())})

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle sends a function's modules by name, but only those whose class is exactly `ModuleType`."""
        return import_module, (self.__name__,)

    def __repr__(self) -> str:
        return f"<module {self.__name__!r}, Tensorlet's stand-in>"


def _leads_to_real_names(path: str) -> bool:
    return any(f"{known}.".startswith(f"{path}.") for known in (*ADDITIONS, *PRIVATE_MODULES, *PRIVATE_NAMES))
