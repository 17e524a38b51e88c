"""`tf.import_graph_def`, and beneath it an import with all the options of TensorFlow's C API."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tensorlet.base import errors
from tensorlet.base.hints import suggestion
from tensorlet.base.walking import post_order
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Environment
from tensorlet.core.conversion import as_tensor
from tensorlet.core.signatures import as_bytes, as_text
from tensorlet.filesystem.access import FileAccess
from tensorlet.formats import messages
from tensorlet.graph import versions
from tensorlet.graph.conversion import parse_index
from tensorlet.objects.graphs.graph import Graph, building
from tensorlet.objects.graphs.graph_scopes import VALID_NAME
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor

CONTROL = -1
Port = tuple[str, int]
"""A node of the GraphDef, and one of its outputs or `CONTROL`."""


@dataclass
class ImportOptions:
    prefix: str = ""
    uniquify_names: bool = False
    uniquify_prefix: bool = False
    default_device: str = ""
    input_map: dict[Port, Any] = field(default_factory=dict)
    """The tensor, or for `CONTROL` the operation, that imported nodes use instead."""
    control_dependencies: list[Operation] = field(default_factory=list)
    return_tensors: list[Port] = field(default_factory=list)
    return_operations: list[str] = field(default_factory=list)
    validate_colocation: bool = True
    strict: bool = True
    """Whether unknown ops and shapes that do not fit are refused now, rather than by a run that needs them."""


@dataclass
class ImportResults:
    tensors: list[SymbolicTensor]
    operations: list[Operation]
    missing_unused: list[Port]
    """The keys of `input_map` that the GraphDef neither has nor uses."""
    names: Mapping[str, str]
    """What each node is called in the graph."""


def parse_graph_def(data: bytes) -> Any:
    try:
        return messages.GraphDef.FromString(data)
    except messages.DecodeError:
        raise invalid("Invalid GraphDef") from None


def port_of(text: str) -> Port:
    """Reads `x`, `x:1` or `^x`."""
    if text[:1] == "^":
        return text[1:], CONTROL
    name, colon, index = text.partition(":")
    if colon and parse_index(index) < 0:
        raise invalid(f"{text!r} is not the name of a tensor")
    return name, int(index or 0)


def import_into(graph: Graph, graph_def: Any, options: ImportOptions) -> ImportResults:
    """Adopts `graph_def`, which it changes. Raises an `OpError` and leaves the graph as it was, or adds every node."""
    versions.check(graph_def.versions)
    nodes = {node.name: node for node in graph_def.node}
    if len(nodes) != len(graph_def.node):
        raise invalid(f"Node {next(n.name for n in graph_def.node if nodes.pop(n.name, None) is None)!r} is not unique")
    with graph._lock:
        prefix = _prefix(graph, options)
        names = _new_names(nodes, prefix, graph._operations, options.uniquify_names)
        mapped = {port: graph.as_graph_element(element) for port, element in options.input_map.items()}
        for operation in options.control_dependencies:
            graph.as_graph_element(operation)
        used = _rewrite(nodes, names, mapped, options, graph._names_in_use)

        def check() -> None:
            graph._check_nodes(graph_def, options.strict)
            for name in options.return_operations:
                if name not in nodes:
                    raise invalid(f"Requested return node {name!r} not found in graph def")
            for name, index in options.return_tensors:
                if (name, index) not in mapped and not exists(name, index):
                    hint = "" if name in nodes else suggestion(name, nodes)
                    raise invalid(f"Requested return tensor '{name}:{index}' not found in graph def.{hint}")

        def exists(name: str, index: int) -> bool:
            if name in nodes and index != CONTROL:
                with suppress(errors.NotFoundError):
                    return bool(graph._importer.output(f"{names[name]}:{index}"))
            return name in nodes and index == CONTROL

        graph._add(graph_def, check)
        graph._names_in_use.setdefault(prefix[:-1].lower(), 1)
    tensors = [
        mapped[port] if port in mapped else graph.get_tensor_by_name(f"{names[port[0]]}:{port[1]}")
        for port in options.return_tensors
    ]
    operations = [graph._operation(names[name]) for name in options.return_operations]
    return ImportResults(
        tensors, operations, [port for port in mapped if port not in used and not exists(*port)], names
    )


def extend_graph(graph: Graph, graph_def: Any) -> None:
    """Adopts nodes as they are, so their inputs may name those that the graph has."""
    versions.check(graph_def.versions)
    with graph._lock:
        names = _new_names([node.name for node in graph_def.node], "", graph._operations, uniquify=False)
        if len(names) != len(graph_def.node):
            raise invalid("The names of the GraphDef's nodes are not unique")
        graph._add(graph_def, lambda: graph._check_nodes(graph_def, strict=True))


def _prefix(graph: Graph, options: ImportOptions) -> str:
    stem = prefix = options.prefix.removesuffix("/")
    if not stem:
        return ""
    if not VALID_NAME.fullmatch(stem):
        raise invalid(f"Imported node name prefix {stem!r} would lead to invalid node names")
    number = 0
    while options.uniquify_prefix and has_scope(graph, prefix):
        number += 1
        prefix = f"{stem}_{number}"
    return prefix + "/"


def has_scope(graph: Graph, name: str) -> bool:
    """Whether a node has this name, or one under it."""
    scope = name + "/"
    return name in graph._operations or any(other.startswith(scope) for other in graph._operations)


def _new_names(names: Collection[str], prefix: str, taken: Collection[str], uniquify: bool) -> dict[str, str]:
    new_names = {name: prefix + name for name in names}
    if "" in new_names:
        raise invalid("The GraphDef has a node without a name")
    own = set(new_names.values())
    for name, wanted in new_names.items():
        if wanted in taken:
            if not uniquify:
                raise invalid(f"Node name {wanted!r} already exists in the Graph")
            number = 1
            while (found := f"{wanted}_{number}") in taken or found in own:
                number += 1
            new_names[name] = found
            own.add(found)
    return new_names


def _refuse_cycles(sources: Mapping[str, list[str]], nodes: Mapping[str, Any]) -> None:
    """The back edges of version 1 loops do not count."""

    def needs(name: str) -> list[str]:
        return [source for source in sources[name] if not nodes[source].op.endswith("NextIteration")]

    def refuse(name: str) -> None:
        raise invalid(f"The graph has a cycle through {nodes[name].op} node {name!r}")

    seen: set[str] = set()
    for name, earlier in sources.items():  # most files are in order already
        if not seen.issuperset(earlier):
            post_order(sources, needs, refuse)
            return
        seen.add(name)


def _rewrite(
    nodes: Mapping[str, Any], names: Mapping[str, str], mapped: Mapping[Port, Any], options: ImportOptions, frames: Any
) -> set[Port]:
    """Renames and reconnects the NodeDefs in place. Gives the keys of `mapped` that were used."""
    used: set[Port] = set()
    sources: dict[str, list[str]] = {}
    renaming = any(old != new for old, new in names.items())
    for name, node in nodes.items():
        inputs, sources[name] = [], []
        for text in node.input:
            source, index = port = port_of(text)
            if port in mapped:
                used.add(port)
                inputs.append(f"^{mapped[port].name}" if index == CONTROL else mapped[port].name.removesuffix(":0"))
            elif source in names:
                sources[name].append(source)
                inputs.append(f"^{names[source]}" if index == CONTROL else names[source] + text[len(source) :])
            else:
                raise invalid(f"Node {name!r}: Unknown input node {text!r}.{suggestion(source, names)}")
        if renaming or mapped:
            node.name, node.input[:] = names[name], inputs
        if options.default_device and not node.device:
            node.device = options.default_device
        if "_class" in node.attr:
            _rename_colocation(name, node.attr["_class"].list.s, names, options.validate_colocation)
    _refuse_cycles(sources, nodes)
    _rename_frames(nodes, names, frames)
    for name in sources if options.control_dependencies else ():
        if not sources[name]:  # any other node inherits them
            waits = [f"^{operation.name}" for operation in options.control_dependencies]
            nodes[name].input.extend([text for text in dict.fromkeys(waits) if text not in nodes[name].input])
    return used


def _rename_colocation(name: str, groups: Any, names: Mapping[str, str], validate: bool) -> None:
    for index, group in enumerate(map(as_text, groups)):
        if group.startswith("loc:@") and group[5:] in names:
            groups[index] = as_bytes(f"loc:@{names[group[5:]]}")
        elif group.startswith("loc:@") and validate:
            raise invalid(f"Node {name!r} expects to be colocated with unknown node {group[5:]!r}")


def _rename_frames(nodes: Mapping[str, Any], names: Mapping[str, str], in_use: Collection[str]) -> None:
    """Two copies of a version 1 loop are two frames."""
    frames: dict[bytes, bytes] = {}
    for name, node in nodes.items():
        if node.op in ("Enter", "RefEnter") and names[name] != name:
            frame = node.attr["frame_name"].s
            renamed = as_bytes(names[name].removesuffix(name)) + frame
            frames.setdefault(frame, renamed if names[name].endswith(name) else b"%s_%d" % (frame, len(in_use)))
    for node in nodes.values() if frames else ():
        if node.op in ("Enter", "RefEnter") and node.attr["frame_name"].s in frames:
            node.attr["frame_name"].s = frames[node.attr["frame_name"].s]


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Adds the nodes of `graph_def` to the default graph, under the prefix `name` ("import" if None).

    `input_map` replaces tensors of `graph_def` with tensors of the graph. A failed import changes nothing.
    """
    if getattr(getattr(graph_def, "DESCRIPTOR", None), "full_name", None) != "tensorflow.GraphDef":
        raise TypeError(f"Argument `graph_def` must be a GraphDef proto, not {type(graph_def).__name__}.")
    if return_elements is not None and not all(isinstance(text, str | bytes) for text in return_elements):
        raise TypeError(f"Argument `return_elements` must be a list of strings, not {return_elements!r}.")
    wanted = [*map(as_text, return_elements or ())]
    copy = messages.GraphDef.FromString(graph_def.SerializeToString())
    with building((input_map or {}).values()) as graph:
        try:
            results = _import_in_scopes(graph, copy, input_map or {}, wanted, "import" if name is None else name)
        except errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None
    tensors, operations = iter(results.tensors), iter(results.operations)
    return None if return_elements is None else [next(tensors if ":" in text else operations) for text in wanted]


def _import_in_scopes(graph: Graph, graph_def: Any, given: Mapping, wanted: list[str], name: str) -> ImportResults:
    options = ImportOptions(uniquify_names=True, uniquify_prefix=True, validate_colocation=False, strict=False)
    if name:
        options.prefix = name[:-1] if name.endswith("/") else graph.unique_name(name, mark_as_used=False)
    options.control_dependencies = [graph._operation(node.name) for node in graph._entered.control]
    options.return_tensors = [port_of(text) for text in wanted if ":" in text]
    options.return_operations = [text for text in wanted if ":" not in text]
    present = {node.name for node in graph_def.node} if given else ()
    if missing := [key for key in given if port_of(as_text(key))[0] not in present]:
        raise ValueError(f"Attempted to map inputs that were not found in graph_def: {missing}")
    for key, value in given.items():
        port = port_of(as_text(key))
        if not isinstance(value, Operation | str) and getattr(value := as_tensor(value), "graph", None) is not graph:
            value = graph._capture(value)
        value = graph.as_graph_element(value)
        options.input_map[port] = getattr(value, "op", value) if port[1] == CONTROL else value
    results = import_into(graph, graph_def, options)
    for new_name in results.names.values() if graph._entered.devices or graph._entered.colocated else ():
        graph._place(graph._operation(new_name))
    if graph.building_function:
        _confine(graph, results.names.values())
    return results


def _confine(graph: Graph, names: Iterable[str]) -> None:
    """A traced function may use any file, but the nodes that it imports are a model's, and may not."""
    from tensorlet.objects.tracing.views import confine

    environment = graph._collections.setdefault((Environment,), [Environment(files=FileAccess())])[0]
    for name in names:
        with suppress(errors.OpError):  # a run that needs the node meets the same error
            confine(graph._importer.node(name), graph._form.library, environment)
