"""A node built from an explicit description, with its exact name and status errors, as in TensorFlow's C API."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.signatures import Arg, Attr, OpSignature, signature
from tensorlet.formats import messages
from tensorlet.graph import attr_values, versions
from tensorlet.graph.exporting import spelled
from tensorlet.graph.facts import UNKNOWN, Fact
from tensorlet.graph.form import no_such_op
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.runtime.plugins import extensions

if TYPE_CHECKING:
    from tensorlet.objects.graphs.graph import Graph

_KINDS = {"s": "string", "i": "int", "f": "float", "b": "bool"}
_STAND_INS = {"string": "", "int": 1, "float": 0.0, "bool": False, "shape": UNKNOWN}


class Description:
    """Collects a node's parts. Nothing is refused before `finish`."""

    def __init__(self, graph: Graph, op: str, name: str) -> None:
        self.graph, self.op, self.name, self.device = graph, op, name, ""
        self.inputs: list[SymbolicTensor | Sequence[SymbolicTensor]] = []
        """For each of the op's arguments, a tensor or a list of them."""
        self.control_inputs: list[Operation] = []
        self._attrs: dict[str, Any] = {}
        self._colocated: set[str] = set()
        self._conflicts: list[str] = []

    def defer(self, error: BaseException) -> None:
        """Notes a mistake for `finish` to report."""
        self._conflicts.append(getattr(error, "message", str(error)))

    def set_attr(self, name: str, value: Any) -> None:
        """Takes a canonical value (see `core.signatures`) or an AttrValue, which may be a `$placeholder`."""
        proto = messages.AttrValue()
        attr_values.encode(value, proto)
        if name == "_class":
            self._colocated = {group.decode(errors="surrogateescape") for group in proto.list.s}
        elif self._attrs.setdefault(name, proto) != proto:
            self._conflicts.append(f"Inconsistent values for attr {name!r}")

    def colocate_with(self, operation: Operation) -> None:
        self._colocated.add(f"loc:@{operation.name}")

    def finish(self) -> Operation:
        """Adds the node, or raises InvalidArgumentError and adds nothing."""
        graph, facts = self.graph, op_signature(self.graph, self.op)
        if facts is None:
            raise invalid(no_such_op(self.op, self.name).message)
        if graph._requires_shape_rules and self.op in extensions.shapeless:
            self._refuse(f"No shape inference function exists for op {self.op!r}")
        if len(self.inputs) != len(facts.inputs) and not self._conflicts:
            self._refuse(f"{len(self.inputs)} inputs specified of {len(facts.inputs)} inputs in the op")
        flat = [tensor for arg, given in zip(facts.inputs, self.inputs) for tensor in self._argument(arg, given)]
        if any(op.graph is not graph for op in (*(x.op for x in flat), *self.control_inputs)):
            self._refuse("an input belongs to another graph")
        self._check_attrs(facts)
        graph_def = messages.GraphDef(versions={"producer": versions.CURRENT})
        node_def = graph_def.node.add(name=self.name, op=self.op, device=self.device, attr=self._attrs)
        node_def.input.extend([*(spelled(x._output) for x in flat), *(f"^{op.name}" for op in self.control_inputs)])
        if self._colocated:
            attr_values.encode(sorted(self._colocated), node_def.attr["_class"])
        for key, default in facts.defaults.items():
            if key not in self._attrs:
                attr_values.encode(default, node_def.attr[key])
        # Attrs that the op does not declare are kept, but no kernel sees them.
        extra = {key: value for key, value in self._attrs.items() if key not in facts.attrs and key[:1] != "_"}
        unbound = {key: value for key, value in self._attrs.items() if key in facts.attrs and value.placeholder}
        for key in (*extra, *unbound):
            del node_def.attr[key]
        for key in unbound:
            attr_values.encode(self._stand_in(facts.attrs[key]), node_def.attr[key])
        with graph._lock:
            if self.name in graph._operations or not self.name:
                raise invalid(f"Duplicate or empty node name in graph: {self.name!r}")
            graph._add(graph_def, lambda: graph._check_nodes(graph_def, strict=not unbound))
            graph._described.add(self.name)
            for key, value in (extra | unbound).items():
                node_def.attr[key].CopyFrom(value)
            if unbound:
                graph._templates.add(self.name)
                graph._facts.update(dict.fromkeys(graph._importer.node(self.name).outputs, Fact(UNKNOWN)))
        return graph._operation(self.name)

    def _stand_in(self, attr: Attr) -> Any:
        """A value for a `$placeholder`, which serves only to give the node its outputs."""
        if attr.type not in _STAND_INS and (not attr.type.startswith("list(") or attr.type == "list(type)"):
            self._refuse(f"Attr {attr.name!r}, of type {attr.type}, cannot be a placeholder")
        return _STAND_INS.get(attr.type, ())

    def _refuse(self, reason: str) -> None:
        raise invalid(f"{reason}, while building {self.op} node {self.name!r}")

    def _argument(self, arg: Arg, given: Any) -> Sequence[SymbolicTensor]:
        """Sets the attrs that an input implies."""
        single = isinstance(given, SymbolicTensor)
        if single == bool(arg.number_attr or arg.type_list_attr):
            self._refuse(f"Input {arg.name!r} must be {'a list' if single else 'a single tensor'}")
        tensors = [given] if single else given
        if arg.number_attr:
            self.set_attr(arg.number_attr, len(tensors))
        if arg.type_list_attr:
            self.set_attr(arg.type_list_attr, [tensor.dtype for tensor in tensors])
        if arg.type_attr and tensors:
            self.set_attr(arg.type_attr, tensors[0].dtype)
        if arg.is_ref and not all(tensor.op._node.is_ref(tensor.value_index) for tensor in tensors):
            self._refuse(f"Input {arg.name!r} must be a reference")
        return tensors

    def _check_attrs(self, facts: OpSignature) -> None:
        for conflict in self._conflicts:
            self._refuse(conflict)
        for key, attr in facts.attrs.items():
            if (
                key in self._attrs
                and not self._attrs[key].placeholder
                and (attr.allowed is not None or attr.minimum is not None)
            ):
                try:
                    facts.coerce_attr(key, attr_values.decode(self._attrs[key], attr.type, {}))
                except (errors.InvalidArgumentError, TypeError) as error:
                    self._refuse(f"Bad attr {key!r}: {error}")


def op_signature(graph: Graph, op: str) -> OpSignature | None:
    """That of a built-in op, or of one of the graph's functions."""
    library = graph._importer.library
    return signature(op) or (library.signature(op) if op in library else None)


def create_op(
    graph: Graph, op: str, inputs: Sequence[Any], name: str | None, attrs: Mapping[str, Any], place: bool
) -> Operation:
    """`Graph.create_op`, which takes flat inputs, follows the graph's scopes and raises ValueError."""
    facts = op_signature(graph, op)
    if facts is None:
        raise no_such_op(op, name or op)
    description = Description(graph, op, graph._claim(name or op))
    description.control_inputs = [graph._operation(node.name) for node in graph._entered.control]
    try:
        for key, value in attrs.items():
            description.set_attr(key, value)
        sizes = {arg.number_attr or arg.type_list_attr for arg in facts.inputs} & attrs.keys()
        known = {key: attr_values.decode(description._attrs[key], None, {}) for key in sizes}
        remaining = list(inputs)
        for count in facts.input_counts(facts.complete_attrs(known, [x.dtype for x in inputs])):
            description.inputs += remaining[:1] if count is None else [remaining[:count]]
            del remaining[: 1 if count is None else count]
        description.inputs += remaining
        operation = description.finish()
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None
    if place:
        graph._place(operation)
    return operation


def list_length(operation: Operation, name: str, side: str) -> int:
    """How many tensors an `input` or `output` argument of the op stands for."""
    facts = op_signature(operation.graph, operation.type)
    args = () if facts is None else facts.inputs if side == "input" else facts.outputs
    for arg in args:
        if arg.name == name and arg.number_attr:
            return typed_attr(operation, arg.number_attr, "int")
        if arg.name == name:
            return len(typed_attr(operation, arg.type_list_attr, "list(type)")) if arg.type_list_attr else 1
    raise invalid(f"Node {operation.name!r} has no {side} {name!r}; it has {[arg.name for arg in args]}")


def attr_names(operation: Operation) -> list[str]:
    """With those that have only their defaults."""
    facts = signature(operation.type)
    return sorted({*(operation._def or operation.node_def).attr, *(facts.defaults if facts else ())})


class AttrMetadata(NamedTuple):
    is_list: bool
    list_size: int
    type: str
    """`string`, `int`, `float`, `bool`, `type`, `shape`, `tensor`, `func` or `placeholder`."""
    total_size: int
    """The bytes of strings, or the known ranks of shapes, summed; otherwise -1."""


def attr_proto(operation: Operation, name: str) -> Any:
    proto = operation._attr_value(name)
    if proto is None:
        raise invalid(f"Operation {operation.name!r} has no attr named {name!r}.")
    return proto


def attr_metadata(operation: Operation, name: str) -> AttrMetadata:
    proto = attr_proto(operation, name)
    field = proto.WhichOneof("value")
    if is_list := field in ("list", None):
        field, items = next(((found.name, items) for found, items in proto.list.ListFields()), (None, []))
    else:
        items = [getattr(proto, field)]
    if field is None:  # an empty list takes its type from the op
        facts = op_signature(operation.graph, operation.type)
        if facts is None or name not in facts.attrs:
            raise invalid(f"Attribute {name!r} of {operation.name!r} is an empty list of no declared type")
        field = facts.attrs[name].type.removeprefix("list(").removesuffix(")")
    kind, size = _KINDS.get(field, field), -1
    if kind == "string":
        size = sum(map(len, items))
    elif kind == "shape" and (is_list or not items[0].unknown_rank):
        size = sum(len(shape.dim) for shape in items)
    return AttrMetadata(is_list, len(items) if is_list else -1, kind, size)


def typed_attr(operation: Operation, name: str, kind: str) -> Any:
    """The canonical value of an attr that must be of `kind`, such as `float` or `list(int)`."""
    proto = operation._attr_value(name)
    if proto is None:
        raise errors.NotFoundError(None, None, f"No attr named {name!r} in node {operation.name!r}")
    try:
        return attr_values.decode(proto, kind, {})
    except errors.InvalidArgumentError as error:
        raise invalid(f"Attr {name!r} of node {operation.name!r}: {error.message}") from None
