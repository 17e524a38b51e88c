"""NodeDefs to nodes: what the import of a graph and of a function body have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import cancellation, errors, limits, locks
from tensorlet.base.internals import cached_property
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import FuncRef, OpSignature, as_text, signature
from tensorlet.graph import attr_values
from tensorlet.graph.form import GRADIENT_ATTR, Graph, Node, Output, new_node

if TYPE_CHECKING:
    from tensorlet.graph.library import Library

LAST_PRODUCER_OF_LOOSE_PLACEHOLDERS = 21
"""Up to this graph version, a placeholder's shape `[]` meant unknown."""

_MAX_UNKNOWN_OUTPUTS = 1 << 16
_OPAQUE = dtypes.variant.as_datatype_enum, dtypes.resource.as_datatype_enum


def parse_index(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else -1


def _opaque_constant(node_def: Any) -> Node | None:
    """A constant that is not an array, as the ops that make it. A dataset that a model keeps has such constants."""
    value = node_def.attr.get("value")
    if value is None or (tensor := value.tensor).dtype not in _OPAQUE:
        return None
    if tensor.dtype == dtypes.variant.as_datatype_enum:
        stored = np.array(tensor.SerializeToString(), object)
        source = new_node(f"{node_def.name}/serialized", "Const", value=stored, dtype=dtypes.string)
        return new_node(node_def.name, "ParseTensor", source.outputs, out_type=dtypes.variant)
    kinds = [handle.maybe_type_name for handle in tensor.resource_handle_val]
    is_unused = len(kinds) == 1 and ("SeedGenerator" in kinds[0] or "MemoryCache" in kinds[0])
    return new_node(node_def.name, "DummySeedGenerator") if is_unused else None


class Converter:
    """Grows `graph` with nodes and all that they depend on. A subclass says how inputs are spelled."""

    def __init__(self, node_defs: Any, library: Library, bindings: Mapping[str, Any], place: str) -> None:
        self.graph = Graph({}, library, library.producer)
        self.library = library
        self._listed, self._bindings, self._place = node_defs, bindings, place
        self._lock = locks.new()

    @cached_property
    def node_defs(self) -> dict[str, Any]:
        """Every NodeDef by name, converted or not."""
        limits.check_nodes(len(self._listed), f"The graph{self._place}")
        found = {node_def.name: node_def for node_def in self._listed}
        if len(found) != len(self._listed):
            repeated = next(node.name for node in self._listed if found.pop(node.name, None) is None)
            raise invalid(f"Node {repeated!r}{self._place} is not unique")
        return found

    def convert(self, names: Iterable[str]) -> None:
        """Adds the named nodes and their ancestors to the graph; or, on an error, nothing."""
        with self._lock:
            done, node_defs = self.graph.nodes, self.node_defs
            fresh: dict[str, Node] = {}
            unlinked, tensors = [], 0
            stack = list(names)[::-1]
            while stack:
                name = stack.pop()
                if name in fresh or name in done:
                    continue
                cancellation.poll()
                node_def = node_defs[name]
                fresh[name], expected = self._make_node(node_def)
                for own in fresh[name].inputs:
                    if own.node.name in node_defs:
                        raise invalid(f"Node {own.node.name!r}{self._place} is not unique")
                    fresh[own.node.name] = own.node
                tensors += max(len(fresh[name].dtypes), 1)
                limits.check_nodes(tensors, f"With each output counted as one, the graph{self._place}")
                sources = [source for text in node_def.input for source in self._expand(text)]
                for source, _ in sources:
                    if source not in node_defs and source not in done:
                        raise invalid(f"Node {name!r}{self._place} has the unknown input {source!r}")
                    stack.append(source)
                unlinked.append((fresh[name], sources, expected))
            for node, sources, expected in unlinked:
                self._link(node, [(fresh.get(name) or done[name], port) for name, port in sources], expected)
            done.update(fresh)

    def _expand(self, text: str) -> list[tuple[str, str | None]]:
        """What an input stands for: nodes, each with the text that picks its output, or None for a control input."""
        if text[:1] == "^":
            return [(text[1:], None)]
        name, _, port = text.partition(":")
        return [(name, port)]

    def _port(self, node: Node, text: str) -> int:
        """The number of the output that `text` picks, or -1."""
        raise NotImplementedError

    def _make_node(self, node_def: Any) -> tuple[Node, tuple[DType, ...] | None]:
        """A node without inputs, and the types that they must have if its op is known."""
        op = node_def.op
        if op == "Const" and (opaque := _opaque_constant(node_def)):
            return opaque, ()
        is_call = signature(op) is None and op in self.library
        facts = self.library.signature(op) if is_call else signature(op)
        if facts is None:
            return Node(node_def.name, op, [], {}, (), [], node_def.device), None
        try:
            attrs = self._attrs(node_def.attr, facts)
            inputs, outputs = facts.input_dtypes(attrs), facts.output_dtypes(attrs)
            if not (all(inputs) and all(outputs)):
                raise invalid("one of its types is unset")
        except errors.OpError as error:
            raise errors.reworded(error, f"{op} node {node_def.name!r}{self._place}: {error.message}") from None
        if is_call:
            call = signature("StatefulPartitionedCall" if facts.stateful else "PartitionedCall")
            assert call is not None
            function = self.library.instance(FuncRef(op, attrs))
            op, attrs = call.name, call.complete_attrs({"f": function, "Tin": inputs, "Tout": outputs})
        elif (
            op == "Placeholder" and attrs["shape"] == [] and self.graph.producer <= LAST_PRODUCER_OF_LOOSE_PLACEHOLDERS
        ):
            attrs["shape"] = TensorShape(None)
        elif op == "Const" and attrs["value"].dtype != outputs[0].storage:
            raise invalid(f"Const node {node_def.name!r}{self._place} does not hold a {outputs[0].name} value")
        node = Node(node_def.name, op, [], attrs, outputs, [], node_def.device)
        if GRADIENT_ATTR in node_def.attr and not op.endswith("PartitionedCall"):  # a call's names only its own
            node.hints = {GRADIENT_ATTR: as_text(node_def.attr[GRADIENT_ATTR].s)}
        return node, inputs

    def _attrs(self, given: Any, facts: OpSignature) -> dict[str, Any]:
        """Attrs that start with an underscore are hints to TensorFlow's own passes, and are left out."""
        attrs, declared = dict(facts.defaults), facts.attrs
        for key in given:
            if key[:1] == "_" and key not in declared and key != "_kernel":  # which picks a plugin's kernel by label
                continue
            kind = declared[key].type if key in declared else None
            try:
                value = attr_values.decode(given[key], kind, self._bindings)
                if kind is not None and value is not None:
                    facts.checked_attr(key, value)
            except errors.OpError as error:
                raise errors.reworded(error, f"bad attr {key!r}: {error.message}") from None
            if kind == "func":
                value = self.library.instance(value)
            elif kind == "list(func)":
                value = tuple(map(self.library.instance, value))
            attrs[key] = value
        if not attrs.keys() >= declared.keys():
            raise invalid(f"it is missing the attr {', '.join(map(repr, sorted(declared.keys() - attrs.keys())))}")
        return attrs

    def _link(self, node: Node, sources: list[tuple[Node, str | None]], expected: tuple[DType, ...] | None) -> None:
        data = [(source, port) for source, port in sources if port is not None]
        if expected is not None and len(data) != len(expected):
            message = f"has {len(data)} input(s) where it needs {len(expected)}"
            raise invalid(f"{node.op} node {node.name!r}{self._place} {message}")
        node.control = [source for source, port in sources if port is None]
        for index, (source, port) in enumerate(data):
            try:
                node.inputs.append(self._output(source, port, expected[index] if expected else None))
            except errors.InvalidArgumentError as error:
                raise invalid(f"Input {index} of {node.op} node {node.name!r}{self._place}: {error.message}") from None

    def _output(self, node: Node, text: str, wanted: DType | None) -> Output:
        port = self._port(node, text)
        if signature(node.op) is None and 0 <= port < _MAX_UNKNOWN_OUTPUTS:
            # All that is known of an unknown op's outputs is what their users expect, which matters if one is fed.
            types = [*node.dtypes, *[dtypes.variant] * (port + 1 - len(node.dtypes))]
            types[port] = wanted or types[port]
            node.dtypes = tuple(types)
        if not 0 <= port < len(node.dtypes):
            raise invalid(f"{node.op} node {node.name!r} has no output {text or '0'!r}; it has {len(node.dtypes)}")
        if wanted is not None and node.dtypes[port] is not wanted:
            raise invalid(f"'{node.name}:{port}' is {node.dtypes[port].name}, where {wanted.name} is expected")
        return Output(node, port)
