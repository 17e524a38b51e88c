"""GraphDefs to the graph form.

Conversion is on demand: a model's files hold training ops, savers and many traces of each layer, and only the nodes
and functions that a request reaches are ever decoded. So nothing wrong or unknown elsewhere can matter.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorlet.base import errors
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import signature
from tensorlet.graph.conversion import Converter, parse_index
from tensorlet.graph.form import Graph, Node, Output, no_such_node
from tensorlet.graph.library import Library


def import_graph(graph_def: Any) -> Graph:
    """Converts every node of a GraphDef."""
    importer = Importer(graph_def)
    importer.convert(importer.node_defs)
    return importer.graph


class Importer(Converter):
    """A GraphDef whose nodes enter `graph` as `node` and `output` ask for them."""

    def __init__(self, graph_def: Any) -> None:
        super().__init__(graph_def.node, Library(graph_def.library, graph_def.versions.producer), {}, "")

    @contextmanager
    def extended(self, graph_def: Any) -> Iterator[None]:
        """Offers further nodes, whose names must be new, and functions. An error in the block takes them back."""
        with self._lock, self.library.extended(graph_def.library):
            added = {node_def.name: node_def for node_def in graph_def.node}
            self.node_defs.update(added)
            try:
                yield
            except BaseException:
                for name in added:
                    del self.node_defs[name]
                    self.graph.nodes.pop(name, None)
                raise

    def node_def(self, name: str) -> Any:
        if name not in self.node_defs:
            raise no_such_node(name, self.node_defs)
        return self.node_defs[name]

    def node(self, name: str) -> Node:
        if name not in self.graph.nodes:
            self.convert([self.node_def(name).name])
        return self.graph.nodes[name]

    def output(self, name: str, dtype: DType | None = None) -> Output:
        """Finds a tensor such as `x:0`, or `x` for the first. `dtype` types the output of an unknown op."""
        stem, _, port = name.partition(":")
        node = self.node(stem)
        try:
            return self._output(node, port, dtype if signature(node.op) is None else None)
        except errors.InvalidArgumentError as error:
            raise errors.NotFoundError(None, None, f"There is no tensor {name!r}: {error.message}.") from None

    def _port(self, node: Node, text: str) -> int:
        return parse_index(text or "0")
