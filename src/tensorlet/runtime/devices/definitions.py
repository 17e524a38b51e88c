"""The FunctionDefs that have been added to an eager context, to be run by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

from tensorlet.base import errors, locks
from tensorlet.core.arrays import invalid
from tensorlet.core.signatures import FuncRef, OpSignature, signature
from tensorlet.formats import messages
from tensorlet.graph import versions
from tensorlet.graph.form import Function
from tensorlet.graph.library import Library
from tensorlet.runtime.eager.calls import ON_XLA


class Definitions:
    """A function may be added again, and then stays until it has been removed as often. Callees may come later."""

    def __init__(self) -> None:
        self._library = Library(messages.FunctionDefLibrary(), versions.CURRENT)
        self._additions: Counter[str] = Counter()
        self._lock = locks.new()

    def __contains__(self, name: str) -> bool:
        return name in self._library

    def add(self, function_def: Any) -> None:
        """Keeps a copy."""
        name = function_def.signature.name
        if not name or signature(name) is not None:
            raise invalid(f"Cannot add function {name!r}: it needs a name, and one that no op has")
        with self._lock, self._library.extended(messages.FunctionDefLibrary(function=[function_def])):
            self._library.signature(name)  # refuses arguments without a type
            self._additions[name] += 1

    def remove(self, name: str) -> None:
        with self._lock:
            if name not in self._additions:
                raise invalid(f"Tried to remove non-existent function {name!r}.")
            self._additions[name] -= 1
            if not self._additions[name]:
                del self._additions[name]
                self._library = self._library.without(name)

    def forget_plans(self) -> None:
        with self._lock:
            functions = self._library.defs.values()
            self._library = Library(messages.FunctionDefLibrary(function=functions), versions.CURRENT)

    def definition(self, name: str) -> Any:
        if (found := self._library.defs.get(name)) is None:
            raise errors.NotFoundError(None, None, f"Unable to find FunctionDef with name: {name}")
        return found

    def signature(self, name: str) -> OpSignature:
        return self._library.signature(name)

    def attrs_of(self, name: str) -> dict[str, Any]:
        """Those that a function's name stands for, if it is one instance of a function that has attrs."""
        return dict(self._library.attrs_of(name))

    def function(self, reference: FuncRef) -> Function:
        library = self._library
        if reference.name not in library:
            raise errors.NotFoundError(None, None, f"The context has no function named {reference.name!r}")
        return library[library.instance(reference).name]

    def call_attrs(self, name: str, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The attrs of the StatefulPartitionedCall that runs a function with its own `attrs`."""
        function = self.function(FuncRef(name, attrs))
        call: dict[str, Any] = {"f": function, "Tin": tuple([x.dtype for x in function.inputs])}
        call["Tout"] = tuple([y.dtype for y in function.outputs])
        written = self._library.defs.get(name)
        if written is not None and ON_XLA in written.attr and written.attr[ON_XLA].b and has_xla():
            call[ON_XLA] = True
        return call


@cache
def has_xla() -> bool:
    return find_spec("jax") is not None
