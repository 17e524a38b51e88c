"""Checked changes to nodes that are already in a graph. A request that a session has planned keeps the old nodes."""

from __future__ import annotations

from typing import Any

from tensorlet.core.arrays import invalid
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import signature
from tensorlet.formats import messages, tensor_proto
from tensorlet.graph import attr_values
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.ops.control.functional import LOOPS


def _forget_values(graph: Graph) -> None:
    """Constants that were worked out from the old nodes may no longer hold."""
    with graph._lock:
        graph._facts.update({key: fact.without_value() for key, fact in graph._facts.items() if fact.value is not None})


def update_input(operation: Operation, index: int, tensor: SymbolicTensor) -> None:
    operation._update_input(index, tensor)
    if operation._def is not None:
        operation._def.input[index] = tensor.name  # with its port, even if that is 0
    _forget_values(operation.graph)


def set_full_type(operation: Operation, full_type: Any) -> None:
    operation._full_type = full_type


def add_loop_input(loop: Operation, tensor: SymbolicTensor) -> None:
    """Gives a While node an input for which its attr `T` already has a place."""
    node = loop._node
    if node.op not in LOOPS:
        raise invalid(f"Node {loop.name!r} is a {loop.type}, not a While")
    if node.attrs["T"][len(node.inputs) : len(node.inputs) + 1] != (tensor.dtype,):
        raise invalid(f"Attr 'T' of node {loop.name!r} has no place for a further {tensor.dtype.name} input")
    node.inputs.append(tensor._output)
    loop._edited()


def set_attr(operation: Operation, name: str, proto: Any) -> None:
    """The node may gain outputs, but those that it has keep their types."""
    node, graph, facts = operation._node, operation.graph, signature(operation.type)
    if facts is None or name not in facts.attrs:
        operation._set_attr(name, proto)
        return
    attrs = node.attrs | {name: facts.coerce_attr(name, attr_values.decode(proto, facts.attrs[name].type, {}))}
    dtypes = facts.output_dtypes(attrs)
    if dtypes[: len(node.dtypes)] != node.dtypes or (node.op == "Const" and attrs["value"].dtype != dtypes[0].storage):
        raise invalid(f"Setting attr {name!r} would change the type of an output of node {node.name!r}")
    operation._set_attr(name, proto)
    with graph._lock:
        node.attrs, node.dtypes = attrs, dtypes
        for output in node.outputs:
            graph._facts.pop(output, None)
    _forget_values(graph)


def clear_attr(operation: Operation, name: str) -> None:
    """An attr that the op declares goes back to its default."""
    node, facts = operation._node, signature(operation.type)
    if facts is not None and name in facts.attrs:
        if name not in facts.defaults:
            raise invalid(f"Node {node.name!r} cannot do without its attr {name!r}")
        attr_values.encode(facts.defaults[name], default := messages.AttrValue())
        set_attr(operation, name, default)
    elif facts is not None:
        node.attrs = {key: value for key, value in node.attrs.items() if key != name}
    node.hints = {key: value for key, value in (node.hints or {}).items() if key != name}
    if operation._def is not None and name in operation._def.attr:
        del operation._def.attr[name]


def handle_data(tensor: SymbolicTensor) -> Any:
    """The HandleData message of what a resource or list is known to hold, or None."""
    if tensor._output in tensor.graph._handle_data or tensor._held_dtype is None:
        return tensor.graph._handle_data.get(tensor._output)
    data = messages.CppShapeInferenceResult.HandleData(is_set=True)
    item = data.shape_and_type.add(dtype=tensor._held_dtype.as_datatype_enum)
    tensor_proto.write_shape(tensor._held_shape, item.shape)
    return data


def set_handle_data(tensor: SymbolicTensor, data: Any) -> None:
    held = [
        (item.dtype and tensor_proto.read_dtype(item.dtype), TensorShape(item.shape)) for item in data.shape_and_type
    ]
    dtype, shape = held[0] if held else (None, None)
    tensor._hold(dtype or None, shape)
    tensor.graph._handle_data[tensor._output] = data
