"""One computation of a loaded model, for the tools that look inside it: freezing, drawing and verifying."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorlet.base import errors, limits
from tensorlet.core.context import Environment
from tensorlet.core.tensors import TensorSpec
from tensorlet.graph.exporting import Names
from tensorlet.graph.form import Function, Graph, Node, Output
from tensorlet.graph.pruning import in_order, prune
from tensorlet.objects import nest
from tensorlet.objects.composite import RaggedTensorSpec, SparseTensorSpec
from tensorlet.runtime.plan.listing import MAX_CALL_DEPTH, check_call, functions_of
from tensorlet.saving.frozen import FrozenGraph
from tensorlet.saving.signature import Signature

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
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


def of_signature(signature: Signature) -> Computation:
    if signature._failure is not None:
        raise errors.reworded(signature._failure, f"The model could not be initialised. {signature._failure.message}")
    plan, pairs = signature._plan, zip(signature._parameters.items(), signature._function.inputs)
    inputs = {key: (signature._plan_inputs.index(tensor), spec) for (key, spec), tensor in pairs}
    outputs = [name for key, spec in sorted(signature._results.items()) for name in _part_names(key, spec)]
    return Computation(plan._function, plan._bound, plan._environment, inputs, outputs)


def of_graph(graph: FrozenGraph, feeds: Mapping[str, TensorSpec], fetches: Sequence[str]) -> Computation:
    importer = graph.graph._importer
    ends = [[importer.output(name) for name in names] for names in (feeds, fetches)]
    inputs = {name: (position, spec) for position, (name, spec) in enumerate(feeds.items())}
    function = Function("graph", importer.graph, *ends)  # type: ignore[arg-type]
    return Computation(function, [], graph._session._runner.environment, inputs, list(fetches))


def _part_names(key: str, spec: Any) -> list[str]:
    count = len(nest.tensor_specs(spec))
    if isinstance(spec, TensorSpec):
        return [key]
    if isinstance(spec, SparseTensorSpec):
        return [f"{key}.{part}" for part in ("indices", "values", "dense_shape")]
    if isinstance(spec, RaggedTensorSpec):
        return [f"{key}.flat_values", *(f"{key}.row_splits_{index}" for index in range(count - 1))]
    return [f"{key}.{index}" for index in range(count)]


def called(node: Node, library: Mapping[str, Function]) -> list[Function]:
    """Every function that a node's attrs name or hold."""
    values = functions_of(node, library).values()
    return [function for value in values for function in (value if isinstance(value, tuple) else [value])]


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
    if has_dead_tokens(top) or not any(node.op in _CALLS for node in top.graph.nodes.values()):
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
            callee = node.attrs["f"] if node.op in _CALLS and len(callers) < MAX_CALL_DEPTH else None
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
