"""Operations and tensors of a graph, to and from TF_Operation pointers and TF_Output structs; and a graph's end."""

from __future__ import annotations

from typing import Any

from tensorlet.base import errors, garbage
from tensorlet.capi import handles, values
from tensorlet.capi.bridge import Pointer, ffi, invalid
from tensorlet.objects.graphs.graph import Graph, dismantle, importer_of
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor

_NODE_BYTES = 2048


def operation(pointer: Pointer, graph: Graph | None = None) -> Operation:
    return own(handles.get(pointer), graph)


def own(found: Any, graph: Graph | None) -> Operation:
    """Checks that a handle's object is an operation, and of `graph` if there is one."""
    if not isinstance(found, Operation):
        raise invalid("A pointer that should be a TF_Operation is something else")
    if graph is not None and found.graph is not graph:
        raise invalid(f"Node {found.name!r} belongs to another graph")
    return found


def operations(pointer: Pointer, count: int, graph: Graph | None = None) -> list[Operation]:
    return [operation(item, graph) for item in values.items(pointer, count)]


def tensor(output: Pointer, graph: Graph | None = None) -> SymbolicTensor:
    found = operation(output.oper, graph)
    outputs = found.outputs
    if not 0 <= output.index < len(outputs):
        message = f"Node {found.name!r} ({found.type}) has no output {output.index}; it has {len(outputs)}"
        raise errors.OutOfRangeError(None, None, message)
    return outputs[output.index]


def tensors(pointer: Pointer, count: int, graph: Graph | None = None) -> list[SymbolicTensor]:
    given = values.items(pointer, count)
    if absent := [index for index, item in enumerate(given) if not item.oper]:
        raise invalid(f"The operation of item {absent[0]} in an array of {count} TF_Outputs is NULL")
    return [tensor(item, graph) for item in given]


def pointer_to(found: Operation) -> Pointer:
    return handles.lend(found, found.graph)


def output_of(found: SymbolicTensor | None) -> tuple[Pointer, int]:
    """The fields of a TF_Output."""
    return (ffi.NULL, -1) if found is None else (pointer_to(found.op), found.value_index)


def release_graph(graph: Graph, held: int = 0) -> None:
    """Drops a reference to a graph. `held` is the bytes of whatever else the caller has just let go."""
    if handles.release(graph):
        constants = [node.attrs.get("value") for node in importer_of(graph).graph.nodes.values() if node.op == "Const"]
        held += graph.version * _NODE_BYTES + sum(getattr(value, "nbytes", 0) for value in constants)
        dismantle(graph)
    garbage.released.bytes += held
    garbage.released.settle()
