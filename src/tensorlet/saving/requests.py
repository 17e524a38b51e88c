"""One computation of a loaded model, for the tools that look inside it: freezing, drawing and verifying."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tensorlet.core.context import Environment
from tensorlet.core.tensors import TensorSpec
from tensorlet.graph.exporting import Names
from tensorlet.graph.form import Function, Node, callees
from tensorlet.graph.pruning import in_order, prune
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.runtime.plan.inlining import Body, Inliner, Made, functions_of

_DEAD_TOKENS = ("Switch", "RefSwitch", "Enter", "RefEnter", "Merge", "RefMerge")
_CALL_NAME = re.compile(r"(?:^|/)(?:Stateful)?PartitionedCall(?:_\d+)?$")


@dataclass
class Computation:
    """`function` takes the distinct tensors of `inputs`, and then those that `bound` has the values of."""

    function: Function
    bound: list[Any]
    environment: Environment
    inputs: dict[str, tuple[int, TensorSpec]]
    """Each input's position among the function's, and its spec."""
    outputs: list[str]
    """A name for each of the function's outputs."""


def called(node: Node, library: Mapping[str, Function]) -> list[Function]:
    """Every function that a node's attrs name or hold."""
    return callees(functions_of(node, library))


def nodes_within(node: Node, library: Mapping[str, Function]) -> list[Node]:
    """The nodes of the functions that a node calls, directly or not."""
    functions, found = called(node, library), []
    for function in functions:
        for inner in function.graph.nodes.values():
            found.append(inner)
            functions += [other for other in called(inner, function.graph.library) if other not in functions]
    return found


def has_dead_tokens(function: Function) -> bool:
    return any(node.op in _DEAD_TOKENS for node in function.graph.nodes.values())


class _Flattener(Inliner):
    """A tensor is an `Output` of the new graph. A call's node stays, as an identity of its results."""

    calls = PLAIN_CALLS

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._names = Names()

    def body(self, function: Function) -> Body | None:
        pruned = prune(function)
        return None if has_dead_tokens(pruned) or function.graph.jit else (pruned, in_order(pruned))

    def waits(self, node: Node, gate: list[Any], own: list[Any]) -> list[Any]:
        """Only a function's first nodes get control inputs from its call, as the rest come after those anyway."""
        return [*own, *gate] if all(source.node.op == "_Arg" for source in node.inputs) else own

    def entered(self, name: str, call: Node) -> str:
        self.add(name, call, [], [], {})  # before a node inside it can take its name
        return (scope := _CALL_NAME.sub("", call.name)) and f"{scope}/"

    def add(self, name: str, node: Node, inputs: list[Any], waits: list[Any], functions: Any) -> Made:
        node.name, node.inputs, node.control = self._names.unique(name), inputs, waits
        node.attrs |= functions
        self.nodes[node.name] = node
        return node.outputs, [node]

    def returned(self, name: str, call: Node, results: list[Any], effects: list[Any]) -> Made:
        call.op, call.attrs = ("IdentityN", {"T": call.dtypes}) if results else ("NoOp", {})
        call.inputs, call.control = results, effects
        return call.outputs, [call]


def inlined(function: Function) -> Function:
    """A pruned copy with the nodes of calls in place of the calls. Unlike a listing, it can still be exported.

    A call stays if it is recursive, if its function has `jit_compile=True`, or if version 1 control flow is on
    either side of it.
    """
    top, flat = prune(function), _Flattener()
    if has_dead_tokens(top) or not any(node.op in PLAIN_CALLS for node in top.graph.nodes.values()):
        return top
    for source in top.inputs:
        flat.add(source.node.name, source.node, [], [], {})
    outputs, targets = flat.inline((top, in_order(top)), "", top.inputs, [], [function])
    return Function(top.name, replace(top.graph, nodes=flat.nodes), top.inputs, outputs, targets)
