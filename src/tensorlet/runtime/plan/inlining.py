"""Finds the functions that nodes call, and walks a function as if its calls were inlined."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from tensorlet.base import cancellation, errors, limits
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import FuncRef, signature
from tensorlet.graph.form import Function, Node, Output
from tensorlet.ops.control.functional import CALLS, LOOPS

MAX_CALL_DEPTH = 100
INLINED = "With its calls inlined, the graph"
Body = tuple[Function, list[Node]]
"""A pruned function, and its nodes in order."""
Made = tuple[list[Any], list[Any]]
"""What stands for some outputs, and what must have run for their node or function to count as done."""


def functions_of(node: Node, library: Mapping[str, Function]) -> dict[str, Any]:
    """Looks up the functions that a node's attrs name."""

    def resolve(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(resolve, value))
        if not isinstance(value, FuncRef):
            return value
        if value.name not in library:
            raise errors.NotFoundError(None, None, f"Node {node.name!r} calls {value.name!r}, which is not defined")
        return library[value.name]

    return {name: resolve(node.attrs[name]) for name in _function_attrs(node.op) if name in node.attrs}


@cache
def _function_attrs(op: str) -> list[str]:
    facts = signature(op)
    return [name for name, attr in facts.attrs.items() if "func" in attr.type] if facts else []


def first_argument(op: str) -> int:
    """Which of a functional op's inputs is its functions' first argument."""
    return 0 if op in CALLS or op in LOOPS else 1


def check_call(name: str, function: Function, given: Sequence[DType], returned: Sequence[DType] | None) -> None:
    takes, gives = [source.dtype for source in function.inputs], [source.dtype for source in function.outputs]
    if takes != list(given) or (returned is not None and gives != list(returned)):
        expected = f"{[d.name for d in given]} -> {[d.name for d in returned or gives]}"
        found = f"{[d.name for d in takes]} -> {[d.name for d in gives]}"
        message = f"Node {name!r} calls {function.name!r} as {expected}, but it is {found}"
        raise errors.InvalidArgumentError(None, None, message)


class Inliner(ABC):
    """A subclass says what to make of each node: instructions for a plan, or the nodes of a flat graph."""

    calls: Collection[str] = CALLS
    _visited = 0

    @abstractmethod
    def body(self, function: Function) -> Body | None:
        """None leaves calls of the function as they are."""

    @abstractmethod
    def add(self, name: str, node: Node, inputs: list[Any], waits: list[Any], functions: Any) -> Made:
        """Takes a node that is not inlined."""

    @abstractmethod
    def returned(self, name: str, call: Node, results: list[Any], effects: list[Any]) -> Made:
        """Takes a call whose function has been inlined."""

    def pending(self, tensor: Any) -> list[Any]:
        """What must run before a tensor is read, besides its producer."""
        return []

    def join(self, name: str, waits: Iterable[Any]) -> list[Any]:
        return list(dict.fromkeys(waits))

    def waits(self, node: Node, gate: list[Any], own: list[Any]) -> list[Any]:
        """What a node waits for, out of what its call does and its own control inputs."""
        return [*gate, *own]

    def entered(self, name: str, call: Node) -> str:
        """Takes a call whose function is about to be inlined, and gives the prefix for the names in it."""
        return name + "/"

    def inline(
        self,
        body: Body,
        prefix: str,
        arguments: Sequence[Any],
        gate: Any,
        callers: list[Function],
    ) -> Made:
        """`gate` is what the call waits for. A call stays if it is recursive, or nested too deeply."""
        function, order = body
        self._visited += len(order) + 1
        limits.check_nodes(self._visited, INLINED)
        values: dict[Output, Any] = dict(zip(function.inputs, arguments))
        done = {source.node: self.pending(value) for source, value in values.items()}
        for node in order:
            if node in done:
                continue
            cancellation.poll()
            name, inputs = prefix + node.name, [values[source] for source in node.inputs]
            waits = self.waits(node, gate, [wait for other in node.control for wait in done[other]])
            functions = functions_of(node, function.graph.library)
            callee = functions.get("f") if node.op in self.calls and len(callers) < MAX_CALL_DEPTH else None
            if callee is not None and callee not in callers and (inner := self.body(callee)) is not None:
                check_call(name, callee, [source.dtype for source in node.inputs], node.dtypes)
                entry, scope = self.join(name, waits), self.entered(name, node)
                results, effects = self.inline(inner, scope, inputs, entry, [*callers, callee])
                results, done[node] = self.returned(name, node, results, self.join(name, [*waits, *effects]))
            else:
                results, done[node] = self.add(name, node, inputs, waits, functions)
            values.update(zip(node.outputs, results))
        return [values[output] for output in function.outputs], [i for node in function.targets for i in done[node]]
