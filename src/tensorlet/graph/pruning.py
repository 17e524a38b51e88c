"""Finding and ordering the nodes that a request needs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tensorlet.base import errors
from tensorlet.base.timeouts import interruptible
from tensorlet.base.walking import post_order
from tensorlet.graph.form import Function, Node, Output, callees


def in_order(function: Function) -> list[Node]:
    """The nodes that a pruned function needs, each after its inputs."""

    def refuse(node: Node) -> None:
        raise errors.InvalidArgumentError(None, None, f"The graph has a cycle through {node.op} node {node.name!r}")

    return post_order(function.ends(), lambda node: [*(source.node for source in node.inputs), *node.control], refuse)


def _fed_nodes(function: Function) -> set[Node]:
    return {source.node for source in function.inputs if source.node.op.startswith(("Placeholder", "_Arg"))}


def needed_nodes(function: Function) -> list[Node]:
    """What the outputs and targets depend on, up to the inputs."""
    given, fed = set(function.inputs), _fed_nodes(function)

    def needs(node: Node) -> list[Node]:
        data = [source.node for source in node.inputs if source not in given]
        return data + [other for other in node.control if other not in fed]

    targets = [node for node in function.targets if node not in fed]
    return post_order([*(source.node for source in function.outputs if source not in given), *targets], needs)


@interruptible
def prune(function: Function) -> Function:
    """A private copy with only the needed nodes, in which an `_Arg` node stands for each input."""
    arguments = {
        source: Node(
            f"{source.node.name}/_fed_{index}", "_Arg", [], {"T": source.dtype, "index": index}, (source.dtype,)
        )
        for index, source in enumerate(function.inputs)
    }
    return copy_of(function, needed_nodes(function), arguments)


def drop_unused_results(function: Function) -> None:
    """Has each stateful branch of a pruned function give only what is used, so that nothing else of it runs."""
    nodes = function.graph.nodes.values()
    branches = [node for node in nodes if node.op in ("If", "Case") and list(callees(node.attrs))]
    if not branches:
        return
    used = {*function.outputs, *(source for node in nodes for source in node.inputs)}
    awaited = {*function.targets, *(other for node in nodes for other in node.control)}
    moved: dict[Output, Output] = {}
    for node in branches:
        ports = tuple(output.port for output in node.outputs if output in used)
        if node in awaited or len(ports) == len(node.dtypes):
            continue
        for key, value in node.attrs.items():
            if key in ("Tout", "output_shapes"):
                node.attrs[key] = value and tuple(value[port] for port in ports)
            elif key.endswith(("_branch", "branches")):
                several = isinstance(value, tuple)
                node.attrs[key] = tuple(_giving(f, ports) for f in value) if several else _giving(value, ports)
        node.dtypes = node.attrs["Tout"]
        moved |= {Output(node, port): Output(node, place) for place, port in enumerate(ports)}
    for holder in (function.outputs, *(node.inputs for node in nodes)) if moved else ():
        holder[:] = [moved.get(source, source) for source in holder]


def _giving(function: Function, ports: tuple[int, ...]) -> Function:
    outputs = [function.outputs[port] for port in ports]
    narrowed = Function(function.name, function.graph, function.inputs, outputs, function.targets)
    return function.derived.setdefault(("giving", ports), narrowed)


def copy_of(function: Function, nodes: Iterable[Node], arguments: Mapping[Output, Node]) -> Function:
    """A function of copies of `nodes`, with `arguments` in place of some tensors. It waits for no other node."""

    def copied(source: Output) -> Output:
        return Output(arguments[source], 0) if source in arguments else Output(copies[source.node], source.port)

    copies = {
        n: Node(n.name, n.op, [], dict(n.attrs), n.dtypes, [], n.device, n.gradient, n.origin, n.hints, n.environment)
        for n in nodes
    }
    for node, copy in copies.items():
        copy.inputs = [copied(source) for source in node.inputs]
        copy.control = [copies[other] for other in node.control if other in copies]
    named = {node.name: node for node in (*arguments.values(), *copies.values())}
    graph = replace(function.graph, nodes=named)
    targets = [copies[node] for node in function.targets if node in copies]
    return Function(function.name, graph, [*map(copied, function.inputs)], [*map(copied, function.outputs)], targets)
