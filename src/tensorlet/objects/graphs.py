"""`tf.Graph` and what it holds, as far as running an imported graph needs them."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from tensorlet.core import errors
from tensorlet.core.dtypes import DType, as_dtype
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import messages
from tensorlet.graph import attr_values
from tensorlet.graph.conversion import LAST_PRODUCER_OF_LOOSE_PLACEHOLDERS
from tensorlet.graph.form import Node, Output
from tensorlet.graph.importing import Importer

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")


def declared_shape(tensor: Output) -> TensorShape:
    """The shape that a value fed for `tensor` must have."""
    return tensor.node.attrs["shape"] if tensor.node.op in PLACEHOLDERS else TensorShape(None)


class Operation:
    """A node of a `Graph`."""

    def __init__(self, graph: Graph, node_def: Any) -> None:
        self.graph, self._def = graph, node_def
        self.name: str = node_def.name
        self.type: str = node_def.op
        self.device: str = node_def.device

    @property
    def _node(self) -> Node:
        return self.graph._importer.node(self.name)

    @property
    def node_def(self) -> Any:
        return messages.NodeDef.FromString(self._def.SerializeToString())

    @property
    def inputs(self) -> tuple[SymbolicTensor, ...]:
        return tuple(self.graph.get_tensor_by_name(source.name) for source in self._node.inputs)

    @property
    def control_inputs(self) -> list[Operation]:
        return [self.graph.get_operation_by_name(source.name) for source in self._node.control]

    @property
    def outputs(self) -> list[SymbolicTensor]:
        return [self.graph.get_tensor_by_name(output.name) for output in self._node.outputs]

    def values(self) -> tuple[SymbolicTensor, ...]:
        return tuple(self.outputs)

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


class SymbolicTensor:
    """An output of an `Operation`. It has no value until a session runs it."""

    def __init__(self, op: Operation, output: Output) -> None:
        self.op, self.graph, self._output = op, op.graph, output
        self.name, self.value_index = output.name, output.port

    @property
    def dtype(self) -> DType:
        return self._output.dtype

    @cached_property
    def shape(self) -> TensorShape:
        """What the graph records: the shapes of placeholders and constants, and any saved with `add_shapes`."""
        node, attrs = self._output.node, self.op._def.attr
        if node.op == "Const":
            return TensorShape(node.attrs["value"].shape)
        recorded = attrs["_output_shapes"].list.shape if "_output_shapes" in attrs else ()
        if node.op not in PLACEHOLDERS and self.value_index < len(recorded):
            return TensorShape(recorded[self.value_index])
        return declared_shape(self._output)

    def get_shape(self) -> TensorShape:
        return self.shape

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"


class Graph:
    """A graph that grows by `import_graph_def` and `placeholder`, and is run by a `Session`."""

    def __init__(self) -> None:
        self._importer = Importer(messages.GraphDef())
        self._parts: list[Any] = []
        """The GraphDefs that were added, which nobody else holds."""
        self._functions: dict[str, Any] = {}
        self._elements: dict[str, Any] = {}
        self._lock = threading.RLock()

    @contextmanager
    def as_default(self) -> Iterator[Graph]:
        token = _default_graph.set(self)
        try:
            yield self
        finally:
            _default_graph.reset(token)

    def as_graph_def(self) -> Any:
        graph_def = messages.GraphDef(versions={"producer": self._importer.graph.producer})
        for part in self._parts:
            graph_def.node.extend(part.node)
        graph_def.library.function.extend(self._functions.values())
        return graph_def

    def get_operations(self) -> list[Operation]:
        return [self.get_operation_by_name(name) for name in self._importer.node_defs]

    def get_operation_by_name(self, name: str) -> Operation:
        if ":" in name:
            raise ValueError(f"Name {name!r} appears to refer to a Tensor, not an Operation.")
        return self.as_graph_element(name)

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        if ":" not in name:
            raise ValueError(f"The name {name!r} refers to an Operation, not a Tensor. Try '{name}:0'.")
        return self.as_graph_element(name)

    def as_graph_element(self, obj: Any) -> Any:
        """The tensor (`x:0`) or operation (`x`) of this graph that `obj` is or names."""
        if isinstance(obj, Operation | SymbolicTensor):
            if obj.graph is not self:
                raise ValueError(f"{obj!r} is not an element of this graph.")
            return obj
        name = obj.decode() if isinstance(obj, bytes) else obj
        if not isinstance(name, str):
            raise TypeError(f"Can not convert a {type(obj).__name__} into a Tensor or Operation.")
        if name not in self._elements:
            try:
                self._elements.setdefault(name, self._find(name))
            except errors.NotFoundError as error:
                raise KeyError(error.message) from None
        return self._elements[name]

    def _find(self, name: str) -> Operation | SymbolicTensor:
        if ":" not in name:
            return Operation(self, self._importer.node_def(name))
        output = self._importer.output(name)
        return SymbolicTensor(self.get_operation_by_name(output.node.name), output)

    def _unique_name(self, name: str) -> str:
        """`name`, with a number after it if a node or a name scope has it already."""
        taken = self._importer.node_defs
        unique, number = name, 0
        while unique in taken or any(other.startswith(unique + "/") for other in taken):
            number += 1
            unique = f"{name}_{number}"
        return unique

    def _add(self, graph_def: Any) -> None:
        """Adopts a GraphDef whose node names are new to the graph."""
        functions = {function.signature.name: function for function in graph_def.library.function}
        for name in functions.keys() & self._functions.keys():
            if functions[name] != self._functions[name]:
                raise ValueError(f"Cannot add function {name!r}: the graph has a different one of that name.")
        if not self._parts:
            self._importer.graph.producer = self._importer.library.producer = graph_def.versions.producer
        self._importer.extend(graph_def.node, functions.values())
        self._functions |= functions
        self._parts.append(graph_def)


_default_graph: ContextVar[Graph | None] = ContextVar("default graph", default=None)
_global_graph: list[Graph] = [Graph()]


def get_default_graph() -> Graph:
    return _default_graph.get() or _global_graph[0]


def reset_default_graph() -> None:
    _global_graph[0] = Graph()


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SymbolicTensor:
    """Adds a tensor that must be fed to the default graph."""
    graph, graph_def = get_default_graph(), messages.GraphDef()
    graph_def.versions.producer = LAST_PRODUCER_OF_LOOSE_PLACEHOLDERS + 1
    with graph._lock:
        node = graph_def.node.add(name=graph._unique_name(name or "Placeholder"), op="Placeholder")
        attr_values.encode(as_dtype(dtype), node.attr["dtype"])
        attr_values.encode(TensorShape(shape), node.attr["shape"])
        graph._add(graph_def)
    return graph.get_tensor_by_name(f"{node.name}:0")


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, SymbolicTensor] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Adds the nodes of `graph_def` to the default graph, under the prefix `name` ("import" if None).

    `input_map` replaces tensors of `graph_def` with tensors of the graph. A failed import changes nothing.
    """
    if getattr(getattr(graph_def, "DESCRIPTOR", None), "full_name", None) != "tensorflow.GraphDef":
        raise TypeError(f"Argument `graph_def` must be a GraphDef proto, not {type(graph_def).__name__}.")
    graph, copy = get_default_graph(), messages.GraphDef.FromString(graph_def.SerializeToString())
    old_names = [node.name for node in copy.node]
    replaced = {_with_port(key): graph.as_graph_element(value).name for key, value in (input_map or {}).items()}
    with graph._lock:
        scope = "import" if name is None else name.rstrip("/")
        if scope:
            scope = graph._unique_name(scope) + "/"
        new_names = _new_names(old_names, scope, graph._importer.node_defs)
        for text in (*replaced, *(return_elements or ())):
            if text.partition(":")[0] not in new_names:
                raise ValueError(f"{text!r}, named in input_map or return_elements, is not in graph_def.")
        for node in copy.node:
            _rewrite(node, new_names, replaced, copy.versions.producer)
        graph._add(copy)
    if return_elements is None:
        return None
    return [
        graph.as_graph_element(_renamed(text, new_names, replaced if ":" in text else {})) for text in return_elements
    ]


def _with_port(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def _new_names(names: list[str], scope: str, taken: Iterable[str]) -> dict[str, str]:
    new_names = {name: scope + name for name in names}
    if len(new_names) != len(names):
        raise ValueError(f"Node {next(name for name in names if new_names.pop(name, None) is None)!r} is not unique")
    used = {*taken, *new_names.values()}
    for name in sorted(new_names.keys() & set(taken)) if not scope else ():
        number = 1
        while f"{name}_{number}" in used:
            number += 1
        new_names[name] = f"{name}_{number}"
        used.add(new_names[name])
    return new_names


def _renamed(text: str, new_names: Mapping[str, str], replaced: Mapping[str, str]) -> str:
    if text[:1] == "^":
        return "^" + new_names[text[1:]]
    if replaced and _with_port(text) in replaced:
        return replaced[_with_port(text)]
    name, colon, port = text.partition(":")
    return new_names[name] + colon + port


def _rewrite(node: Any, new_names: Mapping[str, str], replaced: Mapping[str, str], producer: int) -> None:
    try:
        node.input[:] = [_renamed(text, new_names, replaced) for text in node.input]
    except KeyError as error:
        raise ValueError(f"Node {node.name!r}: Unknown input node {error}") from None
    old_name, node.name = node.name, new_names[node.name]
    if node.op in ("Enter", "RefEnter") and node.name.endswith(old_name):  # two copies of a loop are two frames
        node.attr["frame_name"].s = node.name.removesuffix(old_name).encode() + node.attr["frame_name"].s
    if (
        node.op == "Placeholder"
        and producer <= LAST_PRODUCER_OF_LOOSE_PLACEHOLDERS
        and not node.attr["shape"].shape.dim
    ):
        node.attr["shape"].shape.unknown_rank = True  # the graph may also hold newer nodes, whose [] means a scalar
