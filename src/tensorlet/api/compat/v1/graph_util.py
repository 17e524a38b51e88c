"""`tf.compat.v1.graph_util`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.base.hints import suggestion
from tensorlet.formats import messages
from tensorlet.graph.form import Function
from tensorlet.graph.importing import import_graph
from tensorlet.graph.v1.editing import reachable
from tensorlet.objects.sessions.runner import parse
from tensorlet.objects.sessions.session import runner_of
from tensorlet.objects.v1.importing import port_of
from tensorlet.saving.writing.freezing import freeze_nodes

from . import import_graph_def

__all__ = [
    "convert_variables_to_constants", "extract_sub_graph", "import_graph_def", "remove_training_nodes",
    "tensor_shape_from_node_def_name",
]  # fmt: skip
__getattr__ = _not_implemented(__name__)


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """A GraphDef of the named nodes, and of those that they need or are colocated with."""
    if isinstance(dest_nodes, str):
        raise TypeError(f"dest_nodes must be an iterable of strings, but got the string {dest_nodes!r}.")
    nodes = {node.name: node for node in graph_def.node}

    def needs(name: str) -> list[str]:
        if name not in nodes:
            raise AssertionError(f"{name} is not in graph.{suggestion(name, nodes)}")
        groups = nodes[name].attr["_class"].list.s if "_class" in nodes[name].attr else ()
        colocated = [other for group in groups if (other := group.decode().removeprefix("loc:@")) in nodes]
        return [*(port_of(text)[0] for text in nodes[name].input), *colocated]

    kept, result = reachable(dest_nodes, needs), type(graph_def)()
    result.node.extend(node for name, node in nodes.items() if name in kept)
    result.library.CopyFrom(graph_def.library)
    result.versions.CopyFrom(graph_def.versions)
    return result


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Sequence[str] | None = None,
    variable_names_blacklist: Sequence[str] | None = None,
) -> Any:
    """What the named nodes need, with the values that the variables have in the session."""
    graph = import_graph(parse(messages.GraphDef, extract_sub_graph(input_graph_def, output_node_names)))
    function = Function("frozen", graph, [], [], [*map(graph.node, output_node_names)])

    def chosen(name: str) -> bool:
        allowed = variable_names_whitelist is None or name in variable_names_whitelist
        return allowed and name not in (variable_names_blacklist or ())

    return freeze_nodes(function, runner_of(sess).environment, chosen)


def remove_training_nodes(input_graph: Any, protected_nodes: Sequence[str] | None = None) -> Any:
    """Without the checks of numbers, and the identities that take no part in ordering or colocation."""
    nodes, kept = {node.name: node for node in input_graph.node}, set(protected_nodes or ())
    for node in nodes.values():
        if awaited := [text[1:] for text in node.input if text.startswith("^")]:
            kept.update([node.name, *(name for name in awaited if nodes[name].op != "CheckNumerics")])
        groups = node.attr["_class"].list.s if "_class" in node.attr else ()
        kept.update(group.decode().removeprefix("loc:@") for group in groups)
    gone = {name for name, node in nodes.items() if node.op in ("Identity", "CheckNumerics") and name not in kept}
    result = type(input_graph)()
    for node in (node for name, node in nodes.items() if name not in gone):
        (copy := result.node.add()).CopyFrom(node)
        copy.input[:] = [text for text in node.input if text[0] != "^" or text[1:] not in gone]
        for place in range(len(copy.input)):
            while (source := port_of(copy.input[place])[0]) in gone:
                copy.input[place] = nodes[source].input[0]
    if input_graph.library.function:
        result.library.CopyFrom(input_graph.library)
    return result


def tensor_shape_from_node_def_name(graph: Any, input_name: str) -> Any:
    return graph.get_tensor_by_name(input_name if ":" in input_name else f"{input_name}:0").shape
