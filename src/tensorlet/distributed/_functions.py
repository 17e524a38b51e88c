"""Functions on their way to a task, as flat lists of nodes. Pickling the linked nodes would overflow the stack."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensorlet.base.walking import post_order
from tensorlet.core.context import Environment
from tensorlet.graph.form import Function, Graph, Node, Output, callees
from tensorlet.graph.pruning import prune
from tensorlet.runtime.plan.inlining import functions_of


class _Sent(NamedTuple):
    """Stands in an attr for a function that the task holds."""

    number: int


def _mapped(attrs: Mapping[str, Any], kind: type, change: Callable[[Any], Any]) -> dict[str, Any]:
    mapped = dict(attrs)
    for key, value in attrs.items():
        if type(value) is kind:
            mapped[key] = change(value)
        elif type(value) is tuple and value and type(value[0]) is kind:
            mapped[key] = tuple(map(change, value))
    return mapped


def sent_attrs(attrs: Mapping[str, Any], number_of: Callable[[Function], int]) -> dict[str, Any]:
    return _mapped(attrs, Function, lambda function: _Sent(number_of(function)))


def received_attrs(attrs: Mapping[str, Any], function_of: Callable[[int], Function]) -> dict[str, Any]:
    return _mapped(attrs, _Sent, lambda sent: function_of(sent.number))


def _needed(function: Function) -> tuple[Function, list[Node]]:
    """A pruned copy whose attrs hold their functions themselves, and its nodes."""
    pruned = prune(function)
    ends = [*(end.node for end in (*pruned.inputs, *pruned.outputs)), *pruned.targets]
    nodes = post_order(ends, lambda node: [*(source.node for source in node.inputs), *node.control])
    for node in nodes:
        node.attrs.update(functions_of(node, function.graph.library))
    return pruned, nodes


def _callees(function: Function) -> list[Function]:
    return [callee for node in _needed(function)[1] for callee in callees(node.attrs)]


def family(function: Function) -> list[Function]:
    """The function and all that it may call."""
    return post_order([function], _callees)


def environments(function: Function) -> list[Environment]:
    """Those of the loaded models that the function is, or calls."""
    if (found := function.derived.get("environments")) is None:
        used = [node.environment for member in family(function) for node in member.graph.nodes.values()]
        found = function.derived["environments"] = [each for each in dict.fromkeys(used) if each is not None]
    return found


def describe(
    function: Function, number_of: Callable[[Function], int], environment_number: Callable[[Environment], int]
) -> bytes:
    pruned, nodes = _needed(function)
    position = {node: n for n, node in enumerate(nodes)}

    def places(outputs: list[Output]) -> list[tuple[int, int]]:
        return [(position[node], port) for node, port in outputs]

    rows = [
        (
            (node.name, node.op, node.dtypes, node.origin),
            sent_attrs(node.attrs, number_of),
            places(node.inputs),
            [position[other] for other in node.control],
            node.environment and environment_number(node.environment),
        )
        for node in nodes
    ]
    ends = places(pruned.inputs), places(pruned.outputs), [position[node] for node in pruned.targets]
    return pickle.dumps((function.name, function.graph.producer, rows, ends), 5)


def fill(
    function: Function,
    description: bytes,
    function_of: Callable[[int], Function],
    environment_of: Callable[[int], Environment],
) -> None:
    """Makes an empty function the one described."""
    function.name, producer, rows, (inputs, outputs, targets) = pickle.loads(description)
    nodes = [Node(name, op, [], {}, dtypes, origin=origin) for (name, op, dtypes, origin), *_ in rows]

    def at(places: list[tuple[int, int]]) -> list[Output]:
        return [Output(nodes[position], port) for position, port in places]

    for node, (_, attrs, sources, control, environment) in zip(nodes, rows):
        node.attrs, node.inputs = received_attrs(attrs, function_of), at(sources)
        node.control, node.environment = [nodes[n] for n in control], environment and environment_of(environment)
    function.graph = Graph({node.name: node for node in nodes}, {}, producer)
    function.inputs, function.outputs, function.targets = at(inputs), at(outputs), [nodes[n] for n in targets]
