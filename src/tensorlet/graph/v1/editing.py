"""Small tools for passes that change a private graph in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tensorlet.graph.form import Graph, Node, Output, new_node

T = TypeVar("T")


def predecessors(node: Node) -> list[Node]:
    return [*(source.node for source in node.inputs), *node.control]


def consumers(nodes: Iterable[Node]) -> defaultdict[Output, list[tuple[Node, int]]]:
    """For each output, the nodes that take it and at which input."""
    found: defaultdict[Output, list[tuple[Node, int]]] = defaultdict(list)
    for node in nodes:
        for slot, source in enumerate(node.inputs):
            found[source].append((node, slot))
    return found


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> dict[T, None]:
    """The starts and all that follows from them, as a set with a repeatable order."""
    found = dict.fromkeys(starts)
    pending = list(found)
    while pending:
        for item in neighbours(pending.pop()):
            if item not in found:
                found[item] = None
                pending.append(item)
    return found


def add_node(
    graph: Graph, name: str, op: str, inputs: Sequence[Output] = (), control: Iterable[Node] = (), **attrs: Any
) -> Node:
    """Adds a node, under another name if `name` is taken."""
    while name in graph.nodes:
        name = f"{name}_{len(graph.nodes)}"
    node = graph.nodes[name] = new_node(name, op, inputs, dict.fromkeys(control), **attrs)
    return node


def become(node: Node, op: str, inputs: Sequence[Output] = (), **attrs: Any) -> None:
    """Turns a node into another op. It keeps its name, its control inputs and its consumers."""
    other = new_node(node.name, op, inputs, **attrs)
    node.op, node.inputs, node.attrs, node.dtypes = op, other.inputs, other.attrs, other.dtypes
