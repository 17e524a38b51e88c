"""Reading and changing the operations of a graph. A TF_Operation is an `Operation`, which its graph lends."""

from __future__ import annotations

from tensorlet.capi import endpoints, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer
from tensorlet.core.signatures import signature
from tensorlet.formats import messages
from tensorlet.objects.graphs.graph import Graph, find_operation
from tensorlet.objects.graphs.symbolic import (
    Operation,
    SymbolicTensor,
    add_control_input,
    node_of,
    remove_control_inputs,
    set_device,
    users,
)
from tensorlet.objects.v1 import editing
from tensorlet.objects.v1.descriptions import list_length

_REFERENCE = 100
"""What TensorFlow adds to the number of a type for a reference to it."""


@shell
def TF_OperationName(operation: Operation) -> str:
    return operation.name


@shell
def TF_OperationOpType(operation: Operation) -> str:
    return operation.type


@shell
def TF_OperationDevice(operation: Operation) -> str:
    return operation.device


@shell
def TF_OperationToNodeDef(operation: Operation, output: Pointer) -> None:
    values.write_buffer(output, operation.node_def)


@shell
def TF_OperationNumOutputs(operation: Operation) -> int:
    return len(node_of(operation).dtypes)


@shell
def TF_OperationOutputType(output: Pointer) -> int:
    tensor = endpoints.tensor(output)
    return tensor.dtype.as_datatype_enum + _REFERENCE * node_of(tensor.op).is_ref(output.index)


@shell
def TF_OperationOutputListLength(operation: Operation, name: str) -> int:
    return list_length(operation, name, "output")


@shell
def TF_OperationNumInputs(operation: Operation) -> int:
    return len(node_of(operation).inputs)


def _source(place: Pointer) -> SymbolicTensor:
    operation = endpoints.operation(place.oper)
    node, port = values.at(node_of(operation).inputs, place.index, f"inputs of node {operation.name!r}")
    return find_operation(operation.graph, node.name).outputs[port]


@shell
def TF_OperationInputType(place: Pointer) -> int:
    dtype, facts = _source(place).dtype, signature(endpoints.operation(place.oper).type)
    args = facts.inputs if facts else ()
    return dtype.as_datatype_enum + _REFERENCE * bool(args and args[min(place.index, len(args) - 1)].is_ref)


@shell
def TF_OperationInputListLength(operation: Operation, name: str) -> int:
    return list_length(operation, name, "input")


@shell(fails={"index": -1})
def TF_OperationInput(place: Pointer) -> tuple[Pointer, int]:
    return endpoints.output_of(_source(place))


@shell
def TF_OperationAllInputs(operation: Operation, inputs: Pointer, room: int) -> None:
    values.fill(inputs, room, [*map(endpoints.output_of, operation.inputs)])


@shell
def TF_OperationOutputNumConsumers(output: Pointer) -> int:
    return len(endpoints.tensor(output).consumers())


@shell
def TF_OperationOutputConsumers(output: Pointer, consumers: Pointer, room: int) -> int:
    found = [(endpoints.pointer_to(user), index) for user, index in users(endpoints.tensor(output))]
    values.fill(consumers, room, found)
    return len(found)


def _list(operations: list[Operation], output: Pointer, room: int) -> int:
    values.fill(output, room, [*map(endpoints.pointer_to, operations)])
    return len(operations)


@shell
def TF_OperationNumControlInputs(operation: Operation) -> int:
    return len(node_of(operation).control)


@shell
def TF_OperationGetControlInputs(operation: Operation, output: Pointer, room: int) -> int:
    return _list(operation.control_inputs, output, room)


@shell
def TF_OperationNumControlOutputs(operation: Operation) -> int:
    return len(users(operation))


@shell
def TF_OperationGetControlOutputs(operation: Operation, output: Pointer, room: int) -> int:
    return _list([user for user, _ in users(operation)], output, room)


@shell
def TF_UpdateEdge(graph: Graph, source: Pointer, place: Pointer) -> None:
    editing.update_input(endpoints.operation(place.oper, graph), place.index, endpoints.tensor(source, graph))


@shell
def TF_AddWhileInputHack(graph: Graph, source: Pointer, loop: Operation) -> None:
    editing.add_loop_input(endpoints.own(loop, graph), endpoints.tensor(source, graph))


@shell
def TF_AddOperationControlInput(graph: Graph, operation: Operation, earlier: Operation) -> None:
    add_control_input(endpoints.own(operation, graph), earlier)


@shell
def TF_RemoveAllControlInputs(graph: Graph, operation: Operation) -> None:
    remove_control_inputs(endpoints.own(operation, graph))


@shell
def TF_SetRequestedDevice(graph: Graph, operation: Operation, device: str) -> None:
    set_device(endpoints.own(operation, graph), device)


@shell
def TF_SetAttr(graph: Graph, operation: Operation, name: str, value: Pointer) -> None:
    editing.set_attr(endpoints.own(operation, graph), name, values.read_buffer(value, messages.AttrValue))


@shell
def TF_ClearAttr(graph: Graph, operation: Operation, name: str) -> None:
    editing.clear_attr(endpoints.own(operation, graph), name)


@shell
def TF_SetFullType(graph: Graph, operation: Operation, full_type: Pointer) -> None:
    editing.set_full_type(endpoints.own(operation, graph), values.read_buffer(full_type, messages.FullTypeDef))
