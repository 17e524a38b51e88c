"""The graph form to GraphDefs and FunctionDefs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tensorlet.core import errors
from tensorlet.core.signatures import FuncRef, signature
from tensorlet.formats import messages
from tensorlet.graph import attr_values
from tensorlet.graph.form import Function, Graph, Node, Output


def export_graph(graph: Graph) -> Any:
    """A GraphDef of all the nodes, and of the functions that they call, directly or not."""
    graph_def = messages.GraphDef(versions={"producer": graph.producer})
    for node in graph.nodes.values():
        _write_node(node, graph_def.node.add(), lambda source: source.name if source.port else source.node.name)
    pending, seen = _called(graph.nodes.values()), set()
    while pending:
        name = pending.pop()
        if name not in seen and name in graph.library:
            seen.add(name)
            graph_def.library.function.append(export_function(graph.library[name]))
            pending += _called(graph.library[name].graph.nodes.values())
    return graph_def


def export_function(function: Function) -> Any:
    """A FunctionDef for a function whose inputs are nodes of their own (`_Arg`s or placeholders)."""
    function_def = messages.FunctionDef(signature={"name": function.name})
    arguments = {source.node for source in function.inputs}

    def spell(source: Output) -> str:
        return source.node.name if source.node in arguments else _name_in_function(source)

    for source in function.inputs:
        function_def.signature.input_arg.add(name=source.node.name, type=source.dtype.as_datatype_enum)
    for index, source in enumerate(function.outputs):
        function_def.signature.output_arg.add(name=f"result_{index}", type=source.dtype.as_datatype_enum)
        function_def.ret[f"result_{index}"] = spell(source)
    for index, node in enumerate(function.targets):
        function_def.signature.control_output.append(f"effect_{index}")
        function_def.control_ret[f"effect_{index}"] = node.name
    for node in function.graph.nodes.values():
        if node not in arguments:
            _write_node(node, function_def.node_def.add(), spell)
            function_def.signature.is_stateful |= getattr(signature(node.op), "stateful", True)
    return function_def


def _write_node(node: Node, node_def: Any, spell: Callable[[Output], str]) -> None:
    if signature(node.op) is None:
        message = f"Cannot export node {node.name!r}: the attrs of its unknown op {node.op} were not kept"
        raise errors.UnimplementedError(None, None, message)
    node_def.name, node_def.op, node_def.device = node.name, node.op, node.device
    node_def.input.extend([*map(spell, node.inputs), *(f"^{source.name}" for source in node.control)])
    for key, value in node.attrs.items():
        attr_values.encode(value, node_def.attr[key])
    if node.op in ("Const", "HostConst"):  # an array does not know that it is quantized
        node_def.attr["value"].tensor.dtype = node.dtypes[0].as_datatype_enum


def _name_in_function(source: Output) -> str:
    facts, index = signature(source.node.op), source.port
    for arg, count in zip(facts.outputs, facts.output_counts(source.node.attrs)) if facts else ():
        length = 1 if count is None else count
        if index < length:
            return f"{source.node.name}:{arg.name}:{index}"
        index -= length
    raise errors.UnimplementedError(None, None, f"Cannot export {source.name}, an output of {source.node.op}")


def _called(nodes: Iterable[Node]) -> list[str]:
    values = [value for node in nodes for value in node.attrs.values()]
    items = [item for value in values for item in (value if isinstance(value, tuple) else [value])]
    return [item.name for item in items if isinstance(item, FuncRef)]
