"""The graph form to GraphDefs and FunctionDefs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.signatures import FuncRef, OpSignature, signature
from tensorlet.formats import messages
from tensorlet.graph import attr_values
from tensorlet.graph.form import JIT_ATTR, Function, Graph, Node, Output
from tensorlet.graph.pruning import needed_nodes


def export_signature(facts: OpSignature, **fields: Any) -> Any:
    """An OpDef, without descriptions."""
    result = messages.OpDef(name=facts.name, is_stateful=facts.stateful, **fields)
    for args, target in ((facts.inputs, result.input_arg), (facts.outputs, result.output_arg)):
        for arg in args:
            target.add(
                name=arg.name,
                type=arg.type.as_datatype_enum if arg.type else 0,
                type_attr=arg.type_attr,
                number_attr=arg.number_attr,
                type_list_attr=arg.type_list_attr,
                is_ref=arg.is_ref,
            )
    for attr in facts.attrs.values():
        added = result.attr.add(
            name=attr.name, type=attr.type, has_minimum=attr.minimum is not None, minimum=attr.minimum
        )
        if attr.has_default:
            attr_values.encode(attr.default, added.default_value)
        if attr.allowed is not None:
            attr_values.encode(attr.allowed, added.allowed_values)
    return result


def export_graph(graph: Graph) -> Any:
    """A GraphDef of all the nodes, and of the functions that they call, directly or not."""
    graph_def, exporter = messages.GraphDef(versions={"producer": graph.producer}), Exporter()
    for node in graph.nodes.values():
        exporter.write_node(node, graph_def.node.add(), graph.library)
    graph_def.library.function.extend(exporter.called())
    return graph_def


def export_function(function: Function) -> Any:
    """The FunctionDef of what a function needs, without those of the functions that it calls."""
    return Exporter().function_def(function, function.name)


def spelled(source: Output) -> str:
    """An input as a GraphDef has it."""
    return source.name if source.port else source.node.name


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._counts = dict.fromkeys(taken, 0)

    def unique(self, name: str) -> str:
        found = name
        while found in self._counts:
            found = f"{name}_{self._counts[name]}"
            self._counts[name] += 1
        self._counts[found] = 0
        return found

    def argument(self, name: str) -> str:
        """A function's arguments and results start with a letter, and have only lower case, digits and underscores."""
        return self.unique(re.sub("[^a-z0-9]", "_", name.lower()).lstrip("_0123456789") or "unknown")


class Exporter:
    """Writes nodes and functions, and gives each function that they call a name of its own.

    `written` is a library whose FunctionDefs the caller exports itself, so references into it keep their names.
    """

    def __init__(self, written: Any = None) -> None:
        self._written: Any = written
        self._taken = Names(written.defs if written is not None else ())
        self._names: dict[Function, str] = {}
        self._pending: list[Function] = []

    def name_of(self, function: Function) -> str:
        """The name under which `called` will give the function."""
        if function not in self._names:
            name = re.sub(r"[^\w.]", "_", function.name, flags=re.ASCII) or "function"
            self._names[function] = self._taken.unique(f"{name}_function" if signature(name) else name)
            self._pending.append(function)
        return self._names[function]

    def called(self) -> list[Any]:
        """The FunctionDefs of all that was named since the last call, and of what those call."""
        found = []
        while self._pending:
            function = self._pending.pop()
            found.append(self.function_def(function, self._names[function]))
        return found

    def attr(self, value: Any, library: Mapping[str, Function]) -> Any:
        """An attr's value, with references in place of functions."""
        if isinstance(value, tuple):
            return tuple([self.attr(item, library) for item in value])
        if isinstance(value, FuncRef) and value.name in library:
            if value.name in getattr(library, "defs", ()) and library is self._written:
                return value
            value = library[value.name]
        return FuncRef(self.name_of(value)) if isinstance(value, Function) else value

    def write_node(self, node: Node, node_def: Any, library: Mapping[str, Function]) -> None:
        node_def.name = node.name
        node_def.input.extend([*map(spelled, node.inputs), *(f"^{source.name}" for source in node.control)])
        self._write_op(node, node_def, library)

    def _write_op(self, node: Node, node_def: Any, library: Mapping[str, Function]) -> None:
        if signature(node.op) is None:
            message = f"Cannot export node {node.name!r}: the attrs of its unknown op {node.op} were not kept"
            raise errors.UnimplementedError(None, None, message)
        node_def.op, node_def.device = node.op, node.device
        for key, value in (node.attrs | (node.hints or {})).items():
            attr_values.encode(self.attr(value, library), node_def.attr[key])
        if node.op.endswith("PartitionedCall") and _is_jit(node.attrs["f"], library):  # TensorFlow asks the call
            node_def.attr[JIT_ATTR].b = True
        if node.op in ("Const", "HostConst"):  # an array does not know that it is quantized
            node_def.attr["value"].tensor.dtype = node.dtypes[0].as_datatype_enum

    def function_def(
        self,
        function: Function,
        name: str,
        body: Sequence[Node] | None = None,
        output_names: Sequence[str] | None = None,
        target_names: Sequence[str] | None = None,
        original: Callable[[Node], Any] = lambda node: None,
    ) -> Any:
        """`body` defaults to what the function needs. `original` gives the NodeDef of a node that has one."""
        result = messages.FunctionDef(signature={"name": name})
        if function.graph.jit:
            result.attr[JIT_ATTR].b = result.attr["_noinline"].b = True
        body = needed_nodes(function) if body is None else body
        names = Names(output_names or ())
        output_names = output_names or [names.argument(source.node.name) for source in function.outputs]
        arguments = {source: names.argument(source.node.name) for source in function.inputs}
        inside = {node: names.unique(node.name) for node in body}
        waited = {source.node: argument for source, argument in arguments.items()} | inside

        def spell(source: Output, user: str) -> str:
            if source in arguments:
                return arguments[source]
            if source.node not in inside:
                raise invalid(f"{user} of function {name!r} needs {source.name}, which is neither an input nor inside")
            return f"{inside[source.node]}:{_port_name(source, original(source.node), function.graph.library)}"

        def wait(node: Node, user: str) -> str:
            if node not in waited:
                raise invalid(f"{user} of function {name!r} waits for {node.name!r}, which is not in the function")
            return waited[node]

        for index, source in enumerate(function.inputs):
            result.signature.input_arg.add(name=arguments[source], type=source.dtype.as_datatype_enum)
            if source.node.op == "Placeholder" and source.node.attrs["shape"]:
                attr_values.encode([source.node.attrs["shape"]], result.arg_attr[index].attr["_output_shapes"])
        for key, source in zip(output_names, function.outputs, strict=True):
            result.signature.output_arg.add(name=key, type=source.dtype.as_datatype_enum)
            result.ret[key] = spell(source, "A result")
        for key, node in zip(target_names or [wait(node, "The end") for node in function.targets], function.targets):
            if key not in result.control_ret:
                result.signature.control_output.append(key)
                result.control_ret[key] = wait(node, "The end")
        for node in body:
            node_def, user = result.node_def.add(), f"Node {node.name!r}"
            if (given := original(node)) is None:
                self._write_op(node, node_def, function.graph.library)
            else:
                node_def.CopyFrom(given)
            node_def.name = inside[node]
            node_def.input[:] = [*(spell(s, user) for s in node.inputs), *(f"^{wait(n, user)}" for n in node.control)]
            result.signature.is_stateful |= getattr(signature(node.op), "stateful", True)
        return result


def _is_jit(callee: Function | FuncRef, library: Mapping[str, Function]) -> bool:
    found = callee if isinstance(callee, Function) else library.get(callee.name)
    return found is not None and found.graph.jit


def _port_name(source: Output, node_def: Any, library: Any) -> str:
    """An output as a FunctionDef has it: the name of the op's result, and the place in that."""
    facts, attrs, index = signature(source.node.op), source.node.attrs, source.port
    if node_def is not None and node_def.op != source.node.op:  # a function that is called by its name
        facts, attrs = library.signature(node_def.op), library.attrs_of(attrs["f"].name)
    for arg, count in zip(facts.outputs, facts.output_counts(attrs)) if facts else ():
        length = 1 if count is None else count
        if index < length:
            return f"{arg.name}:{index}"
        index -= length
    raise errors.UnimplementedError(None, None, f"Cannot export {source.name}, an output of {source.node.op}")
