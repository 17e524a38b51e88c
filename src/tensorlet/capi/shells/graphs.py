"""Graphs: their nodes, what is known of their tensors, and their serialized forms. A TF_Graph is a `Graph`."""

from __future__ import annotations

from typing import Any

from tensorlet.capi import endpoints, tensors, values
from tensorlet.capi.binding import forward, shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.capi.shells.op_lists import known_signature, op_def
from tensorlet.formats import messages
from tensorlet.objects.graphs.graph import (
    Graph,
    find_operation,
    importer_of,
    operation_at,
    operation_names,
    require_shape_rules,
)
from tensorlet.objects.v1 import editing
from tensorlet.objects.v1.constants import evaluate

forward("TF_NewGraph", Graph)
forward("TF_DeleteGraph", endpoints.release_graph)
forward("TF_SetRequireShapeInferenceFns", require_shape_rules)


@shell
def TF_GraphOperationByName(graph: Graph, name: str) -> Pointer:
    return endpoints.pointer_to(find_operation(graph, name)) if name in operation_names(graph) else None


@shell
def TF_GraphNextOperation(graph: Graph, position: Pointer) -> Pointer:
    (index,) = values.items(position, 1)
    if index >= graph.version:
        return None
    position[0] += 1
    return endpoints.pointer_to(operation_at(graph, index))


@shell
def TF_GraphSetTensorShape(graph: Graph, output: Pointer, dims: Pointer, rank: int) -> None:
    extents = None if rank == -1 else [None if extent == -1 else extent for extent in values.items(dims, rank)]
    endpoints.tensor(output, graph).set_shape(extents)


@shell
def TF_GraphGetTensorNumDims(graph: Graph, output: Pointer) -> int:
    rank = endpoints.tensor(output, graph).shape.rank
    return -1 if rank is None else rank


@shell
def TF_GraphGetTensorShape(graph: Graph, output: Pointer, dims: Pointer, rank: int) -> None:
    tensor = endpoints.tensor(output, graph)
    actual = -1 if tensor.shape.rank is None else tensor.shape.rank
    if rank != actual:
        raise invalid(f"Expected rank is {rank} but actual rank is {actual}, for {tensor.name}")
    if rank > 0:
        values.fill(dims, rank, values.extents(tensor.shape))


@shell
def TF_GetHandleShapeAndType(graph: Graph, output: Pointer) -> Any:
    return editing.handle_data(endpoints.tensor(output, graph))


@shell
def TF_SetHandleShapeAndType(graph: Graph, output: Pointer, proto: Pointer, length: int) -> None:
    data = values.parse(messages.CppShapeInferenceResult.HandleData, values.data(proto, length))
    editing.set_handle_data(endpoints.tensor(output, graph), data)


@shell
def TF_TryEvaluateConstant(graph: Graph, output: Pointer, result: Pointer) -> bool:
    values.clear(result, 1)
    tensor = endpoints.tensor(output, graph)
    value = evaluate(tensor)
    if value is not None:
        tensors.store(result, [value], tensors.type_codes([tensor.dtype]))
    return value is not None


@shell
def TF_GraphToGraphDef(graph: Graph, output: Pointer) -> None:
    values.write_buffer(output, graph.as_graph_def())


@shell
def TF_GraphVersions(graph: Graph, output: Pointer) -> None:
    values.write_buffer(output, graph.graph_def_versions)


@shell
def TF_GraphGetOpDef(graph: Graph, op: str, output: Pointer) -> None:
    functions = importer_of(graph).library.defs
    values.write_buffer(output, functions[op].signature if op in functions else op_def(known_signature(op)))


@shell
def TF_GraphDebugString(graph: Graph, length: Pointer) -> Pointer:
    return values.described(graph.as_graph_def(), length)
