"""The public modules, which users import without the `api`: `tensorlet.errors`, `tensorlet.compat.v1`.

They only name or translate what the layers below provide.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import FunctionType
from typing import Any


def not_implemented(module: str) -> Callable[[str], Any]:
    """A module `__getattr__` that says that a name of TensorFlow's is missing on purpose."""
    prefix = module.replace("tensorlet.api", "tensorlet").replace("tensorlet", "tf", 1)

    def fail(name: str) -> Any:
        raise AttributeError(f"Tensorlet does not implement {prefix}.{name}", name=name)

    return fail


def lazy_names(
    module: str, sources: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A module's `__getattr__`, `__dir__` and `__all__`, from the names to take from each of some modules.

    Names taken from the module itself are its submodules.
    """
    homes = {name: source for source, names in sources.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            return not_implemented(module)(name)
        home = homes[name]
        value = import_module(f"{module}.{name}") if home == module else getattr(import_module(home), name)
        if isinstance(value, FunctionType) and homes.get(value.__qualname__) == home == value.__module__:
            value.__module__ = module  # so pickles name it as users do, wherever it is written
        setattr(sys.modules[module], name, value)
        return value

    find.homes = homes  # type: ignore[attr-defined]
    public = sorted(name for name in homes if not name.startswith("_"))
    return find, public.copy, public


class _LastFinder:
    """Python asks it only for a module that nothing else finds, as when an old pickle names one that has moved."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name.startswith("tensorlet.") and not name.startswith("tensorlet.base"):
            return import_module("tensorlet.base.moved").FormerModules().find_spec(name)
        return None


sys.meta_path.append(_LastFinder())
