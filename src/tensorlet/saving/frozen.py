"""A GraphDef file, run by tensor names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tensorlet.base import errors, limits, pickles
from tensorlet.base.internals import cached_property
from tensorlet.base.redaction import redacted
from tensorlet.core.context import FromDisk
from tensorlet.core.tensors import TensorSpec
from tensorlet.filesystem.paths import is_local
from tensorlet.formats import messages
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.reading import read_message
from tensorlet.graph.form import PLACEHOLDERS
from tensorlet.objects import nest
from tensorlet.objects.graphs.graph import Graph, add_graph_def, importer_of
from tensorlet.objects.sessions.saver_runs import is_save_tensor
from tensorlet.objects.sessions.session import Request, Session, request_of, runner_of

_NOT_OUTPUTS = (*PLACEHOLDERS, "Const", "NoOp", "Assert", "Assign", "AssignVariableOp", "SaveV2", "Save")


@pickles.stable
class FrozenGraph:
    """A graph with a session of its own. In names, `x` is short for `x:0`."""

    def __init__(self, path: str, graph_def: Any = None) -> None:
        is_on_disk = graph_def is None and is_local(path)
        graph_def = read_message(path, messages.GraphDef) if graph_def is None else graph_def
        limits.check_nodes(len(graph_def.node), path)
        names = {node.name for node in graph_def.node}
        if not names or "" in names:
            raise corrupt(path, "it does not hold a GraphDef with named nodes")
        if odd := [name for name in names if ":" in name or name[0] == "^"]:
            raise corrupt(path, f"{min(odd)!r} cannot be the name of a node")
        if len(names) != len(graph_def.node):
            raise corrupt(path, "some of its nodes have the same name")
        self._used = {text.lstrip("^").partition(":")[0] for node in graph_def.node for text in node.input}
        if absent := self._used - names:
            raise corrupt(path, f"it lacks the node {min(absent)!r}, which others use")
        self._path, self.graph = path, Graph()
        add_graph_def(self.graph, graph_def)
        self._session = Session(graph=self.graph)
        self._environment = runner_of(self._session).environment
        self._environment.from_disk = FromDisk(frozenset(), frozenset(names)) if is_on_disk else None
        self._full_names: dict[str, str] = {}

    @cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        """The placeholders, by tensor name."""
        nodes = importer_of(self.graph).node_defs
        return self._specs([name for name in nodes if nodes[name].op in PLACEHOLDERS])

    @cached_property
    def outputs(self) -> dict[str, TensorSpec]:
        """The likely outputs: the tensors of nodes that no other node uses. Any tensor can be fetched."""
        nodes = importer_of(self.graph).node_defs
        return self._specs([name for name in nodes if name not in self._used and nodes[name].op not in _NOT_OUTPUTS])

    def _specs(self, names: Sequence[str]) -> dict[str, TensorSpec]:
        tensors = [tensor for name in names for tensor in self.graph.get_operation_by_name(name).outputs]
        return {x.name: TensorSpec(x.shape, x.dtype, x.name) for x in tensors if not is_save_tensor(x)}

    def run(self, fetches: Any, feed_dict: Mapping[str, Any] | None = None) -> Any:
        """As `Session.run`: NumPy values for the names in `fetches`, which may be nested in lists and dicts."""
        feeds = feed_dict or {}
        results = iter(self._request(nest.flatten(fetches), list(feeds)).run(list(feeds.values())))
        return nest.map_structure(lambda _: next(results), fetches)

    def _request(self, fetches: Sequence[str], feeds: Sequence[str]) -> Request:
        fetched = tuple([self._full_names.get(name) or self._full_name(name, "outputs") for name in fetches])
        fed = tuple([self._full_names.get(name) or self._full_name(name, "inputs") for name in feeds])
        return request_of(self._session, fetched, fed)

    def _full_name(self, name: str, role: str) -> str:
        try:
            element = self.graph.as_graph_element(name)
        except KeyError as error:
            offered = list(getattr(self, role))
            listing = ", ".join(offered[:20]) + (", ..." if len(offered) > 20 else "")
            raise errors.NotFoundError(None, None, f"{error.args[0]} The graph's {role} are: {listing}") from None
        return self._full_names.setdefault(name, (getattr(element, "outputs", None) or [element])[0].name)

    def __reduce__(self) -> tuple[Any, ...]:
        graph_def = self.graph.as_graph_def().SerializeToString()
        return _unpickled, (redacted(self._path), graph_def, self._environment.resources)

    def __repr__(self) -> str:
        return f"<FrozenGraph {redacted(self._path)!r}>"


def _unpickled(path: str, graph_def: bytes, resources: Any) -> FrozenGraph:
    graph = FrozenGraph(path, messages.GraphDef.FromString(graph_def))
    graph._environment.resources = resources
    return graph
