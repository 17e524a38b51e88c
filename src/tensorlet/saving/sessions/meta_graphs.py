"""MetaGraphDefs into and out of a `Graph`."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import redacted
from tensorlet.core.signatures import as_bytes, signature
from tensorlet.formats import messages
from tensorlet.formats.checkpoints import beside_bundle
from tensorlet.formats.reading import parse_binary, read_message
from tensorlet.graph import attr_values, versions
from tensorlet.objects.graphs.graph import Graph, building, get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.sessions.coordinator import QueueRunner
from tensorlet.objects.sessions.runner import parse
from tensorlet.objects.sessions.saver_runs import note_meta_graph
from tensorlet.objects.v1.importing import import_graph_def
from tensorlet.objects.v1.variables import GraphVariable, from_proto

_OF_VARIABLES = (
    GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES, GraphKeys.TRAINABLE_VARIABLES, GraphKeys.MODEL_VARIABLES,
    GraphKeys.METRIC_VARIABLES, GraphKeys.MOVING_AVERAGE_VARIABLES, GraphKeys.GLOBAL_STEP,
)  # fmt: skip
_FIELDS: dict[Any, str] = {str: "bytes_list", bytes: "bytes_list", int: "int64_list", float: "float_list"}


def read_meta_graph(source: Any) -> Any:
    """A private copy of a message, or the content of a file."""
    if hasattr(source, "SerializeToString"):
        return parse(messages.MetaGraphDef, source)
    path = beside_bundle(filesystem.as_path(source))
    if not filesystem.for_path(path).exists(path):
        raise OSError(f"File does not exist. Received: {redacted(path)}.")
    return read_message(path, messages.MetaGraphDef)


def import_scoped(meta_graph: Any, scope: str | None, clear_devices: bool, input_map: Any = None) -> str:
    """Adds the nodes and collections to the default graph, and gives the prefix that their names got."""
    for node in meta_graph.graph_def.node if clear_devices else ():
        node.device = ""
    with building() as graph:
        prefix = (graph.unique_name(scope, mark_as_used=False) if scope else graph.get_name_scope()) + "/"
        prefix = prefix.lstrip("/")
        import_graph_def(meta_graph.graph_def, input_map, name=scope or prefix)
        note_meta_graph(graph, meta_graph, prefix)
        for key in sorted(meta_graph.collection_def):
            kind = meta_graph.collection_def[key].WhichOneof("kind")
            if kind is None or (
                prefix and key.endswith("_context")
            ):  # those name nodes, and only TensorFlow reads them
                continue
            for item in getattr(meta_graph.collection_def[key], kind).value:
                with suppress(KeyError):  # tools that freeze or prune a graph leave its collections as they were
                    graph.add_to_collection(key, _collected(graph, key, kind, item, prefix))
    return prefix


def _collected(graph: Graph, key: str, kind: str, item: Any, prefix: str) -> Any:
    if kind == "node_list":
        return graph.as_graph_element(prefix + item)
    if kind == "bytes_list" and key == GraphKeys.QUEUE_RUNNERS:
        return QueueRunner.from_proto(parse_binary(f"collection {key!r}", item, messages.QueueRunnerDef), prefix[:-1])
    if kind != "bytes_list" or key not in _OF_VARIABLES:
        return item
    variable = from_proto(graph, parse_binary(f"collection {key!r}", item, messages.VariableDef), prefix)
    variable.trainable |= key == GraphKeys.TRAINABLE_VARIABLES
    return variable


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Collection[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> Any:
    """The graph with its collections, which is also written to `filename`. Other savers' nodes stay in it."""
    if export_scope:
        raise errors.UnimplementedError(None, None, "Tensorlet does not implement export_meta_graph's export_scope")
    graph, meta_graph = graph or get_default_graph(), messages.MetaGraphDef()
    if meta_info_def is not None:
        meta_graph.meta_info_def.MergeFromString(meta_info_def.SerializeToString())
    meta_graph.meta_info_def.tensorflow_version, meta_graph.meta_info_def.tensorflow_git_version = versions.WRITER
    meta_graph.graph_def.MergeFromString((graph_def or graph.as_graph_def(add_shapes=True)).SerializeToString())
    for node in meta_graph.graph_def.node if clear_devices else ():
        node.device = ""
    if strip_default_attrs:
        _strip_default_attrs(meta_graph)
    if saver_def is not None:
        meta_graph.saver_def.MergeFromString(saver_def.SerializeToString())
    for key in graph.get_all_collection_keys() if collection_list is None else collection_list:
        for item in graph.get_collection(key):
            if key in (*_OF_VARIABLES, GraphKeys.QUEUE_RUNNERS, GraphKeys.SAVERS) and hasattr(item, "to_proto"):
                meta_graph.collection_def[key].bytes_list.value.append(item.to_proto().SerializeToString())
            elif isinstance(item, GraphVariable | Operation | SymbolicTensor):
                meta_graph.collection_def[key].node_list.value.append(item.name)
            elif kind := _FIELDS.get(type(item), "any_list" if hasattr(item, "type_url") else None):
                getattr(meta_graph.collection_def[key], kind).value.append(as_bytes(item))
    if filename is not None:
        data = str(meta_graph).encode() if as_text else meta_graph.SerializeToString()
        filesystem.write_file(filesystem.as_path(filename), data)
    return meta_graph


def _strip_default_attrs(meta_graph: Any) -> None:
    graph_def, meta_graph.meta_info_def.stripped_default_attrs = meta_graph.graph_def, True
    for node in [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]:
        for name, attr in getattr(signature(node.op), "attrs", {}).items():
            if attr.has_default and name in node.attr:
                attr_values.encode(attr.default, default := messages.AttrValue())
                if default == node.attr[name]:
                    del node.attr[name]


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    """Writes a graph, or any message, to a file in a folder. Gives its path."""
    message = graph_or_graph_def.as_graph_def() if isinstance(graph_or_graph_def, Graph) else graph_or_graph_def
    folder = filesystem.as_path(logdir)
    if folder:
        filesystem.for_path(folder).makedirs(folder)
    path = filesystem.join(folder, name)
    filesystem.write_file(path, str(message).encode() if as_text else message.SerializeToString(deterministic=True))
    return path
