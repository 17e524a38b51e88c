"""`tf_export`: the public names of functions and classes, by which tf-keras's files refer to them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from tensorlet.dropin import _op_names
from tensorlet.dropin._dispatching import offered
from tensorlet.dropin._thin.decorators import unwrap

T = TypeVar("T")
KERAS_API_NAME, TENSORFLOW_API_NAME = "keras", "tensorflow"
_MARKS = {KERAS_API_NAME: "_keras_api_names", TENSORFLOW_API_NAME: "_tf_api_names"}
_exported: dict[str, Any] = {}


class api_export:
    """A decorator that gives its target names in version 2, and by default the same in version 1."""

    def __init__(
        self, *names: str, api_name: str, v1: Sequence[str] | None = None, allow_multiple_exports: bool = True
    ) -> None:
        self._names, self._old_names, self._mark = names, names if v1 is None else v1, _MARKS[api_name]

    def __call__(self, symbol: T) -> T:
        target = unwrap(symbol)[1]
        setattr(target, self._mark, self._names)
        setattr(target, f"{self._mark}_v1", self._old_names)
        _exported.update(dict.fromkeys([*self._names, *(f"compat.v1.{name}" for name in self._old_names)], symbol))
        return symbol

    def export_constant(self, module_name: str, name: str) -> None:
        """Only the scripts that generate a package's public modules would read this."""


tf_export = partial(api_export, api_name=TENSORFLOW_API_NAME)
keras_export = partial(api_export, api_name=KERAS_API_NAME)


def get_symbol_from_name(name: str) -> Any:
    """Of Tensorlet's own names, only those that can be a layer are found. None for any other."""
    if name in _exported:
        return _exported[name]
    found = _op_names.find(name)
    return found if name == "RaggedTensor" else offered(found, name) if _op_names.works_on_tensors(found) else None


def get_canonical_name_for_symbol(
    symbol: Any, api_name: str = TENSORFLOW_API_NAME, add_prefix_to_v1_names: bool = False
) -> str | None:
    marks = getattr(unwrap(symbol)[1], "__dict__", {})
    name: str | None
    if names := marks.get(_MARKS[api_name]):
        return names[0]
    if names := marks.get(f"{_MARKS[api_name]}_v1"):
        name = f"compat.v1.{names[0]}"
    elif api_name == TENSORFLOW_API_NAME:
        name = "RaggedTensor" if symbol is _op_names.find("RaggedTensor") else marks.get("_tf_name")
    else:
        return None
    return name and (name if add_prefix_to_v1_names else name.removeprefix("compat.v1."))
