"""`tf.compat.v1.graph_util`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlet.api import not_implemented as _not_implemented
from tensorlet.base.hints import suggestion
from tensorlet.graph.v1.editing import reachable
from tensorlet.objects.v1.importing import port_of

from . import import_graph_def

__all__ = ["extract_sub_graph", "import_graph_def"]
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
