"""One computation of a loaded model, for the tools that look inside it: freezing, drawing and verifying."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorlet.base import limits
from tensorlet.core.context import Environment
from tensorlet.core.tensors import TensorSpec
from tensorlet.graph.exporting import Names
from tensorlet.graph.form import Function, Graph, Node, Output, callees
from tensorlet.graph.pruning import in_order, prune
from tensorlet.ops.control.functional import PLAIN_CALLS
from tensorlet.runtime.plan.listing import MAX_CALL_DEPTH, check_call, functions_of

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


def inlined(function: Function) -> Function:
    """A pruned copy with the nodes of calls in place of the calls. Unlike a listing, it can still be exported.

    A call stays if it is recursive, or if version 1 control flow is on either side of it.
    """
    top = prune(function)
    if has_dead_tokens(top) or not any(node.op in PLAIN_CALLS for node in top.graph.nodes.values()):
        return top
    graph, names = Graph({}, top.graph.library, top.graph.producer), Names()

    def add(node: Node, name: str) -> Node:
        node.name = names.unique(name)
        graph.nodes[node.name] = node
        limits.check_nodes(len(graph.nodes), "With its calls inlined, the graph")
        return node

    def expand(
        body: Function, prefix: str, arguments: Sequence[Output], gate: list[Node], callers: list[Function]
    ) -> tuple[list[Output], list[Node]]:
        moved = dict(zip(body.inputs, arguments))
        for node in in_order(body):
            if node.op == "_Arg":
                continue
            is_first = all(source.node.op == "_Arg" for source in node.inputs)
            node.inputs = [moved.get(source, source) for source in node.inputs]
            node.control += gate if is_first else []
            node.attrs |= functions_of(node, body.graph.library)
            add(node, prefix + node.name)
            callee = node.attrs["f"] if node.op in PLAIN_CALLS and len(callers) < MAX_CALL_DEPTH else None
            if callee is None or callee in callers or has_dead_tokens(inner := prune(callee)):
                continue
            check_call(node.name, callee, [source.dtype for source in node.inputs], node.dtypes)
            scope = _CALL_NAME.sub("", node.name) if _CALL_NAME.search(node.name) else node.name
            results, effects = expand(inner, scope and f"{scope}/", node.inputs, node.control, [*callers, callee])
            node.inputs, node.control = results, [*node.control, *effects]
            node.op, node.attrs = ("IdentityN", {"T": node.dtypes}) if results else ("NoOp", {})
        return [moved.get(output, output) for output in body.outputs], body.targets

    for source in top.inputs:
        add(source.node, source.node.name)
    outputs, targets = expand(top, "", top.inputs, [], [function])
    return Function(top.name, graph, top.inputs, outputs, targets)
