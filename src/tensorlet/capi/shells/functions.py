"""Functions. A TF_Function is a FunctionDef message that nothing else refers to."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, TypeAlias

from tensorlet.capi import endpoints, handles, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, ffi
from tensorlet.formats import messages
from tensorlet.objects.graphs.graph import Graph, importer_of
from tensorlet.objects.v1 import function_defs

FunctionDef: TypeAlias = Any

deleters("TF_DeleteFunction")
forward("TF_FunctionDebugString", values.described)


def _names(pointer: Pointer, count: int) -> list[str] | None:
    return values.strings(pointer, count) if pointer else None


@shell
def TF_GraphToFunctionWithControlOutputs(
    graph: Graph,
    name: str,
    append_hash: bool,
    nopers: int,
    opers: Pointer,
    ninputs: int,
    inputs: Pointer,
    noutputs: int,
    outputs: Pointer,
    output_names: Pointer,
    ncontrols: int,
    controls: Pointer,
    control_names: Pointer,
    options: object | None,
    description: str | None,
) -> FunctionDef:
    return function_defs.graph_to_function(
        graph,
        name,
        endpoints.tensors(inputs, ninputs),
        endpoints.tensors(outputs, noutputs),
        None if nopers == -1 else endpoints.operations(opers, nopers, graph),
        _names(output_names, noutputs),
        endpoints.operations(controls, ncontrols, graph),
        _names(control_names, ncontrols),
        append_hash,
        description or "",
    )


@shell
def TF_GraphToFunction(
    graph: Graph,
    name: str,
    append_hash: bool,
    nopers: int,
    opers: Pointer,
    ninputs: int,
    inputs: Pointer,
    noutputs: int,
    outputs: Pointer,
    output_names: Pointer,
    options: object | None,
    description: str | None,
) -> FunctionDef:
    body = nopers, opers, ninputs, inputs, noutputs, outputs, output_names
    return TF_GraphToFunctionWithControlOutputs(
        graph, name, append_hash, *body, 0, ffi.NULL, ffi.NULL, options, description
    )


@shell
def TF_FunctionImportFunctionDef(proto: Pointer, length: int) -> FunctionDef:
    return values.parse(messages.FunctionDef, values.data(proto, length))


@shell
def TF_FunctionName(function: FunctionDef) -> str:
    return function.signature.name


@shell
def TF_FunctionToFunctionDef(function: FunctionDef, output: Pointer) -> None:
    values.write_buffer(output, function)


@shell
def TF_FunctionSetAttrValueProto(function: FunctionDef, name: str, proto: Pointer, length: int) -> None:
    value = values.parse(messages.AttrValue, values.data(proto, length))
    function.attr[name].CopyFrom(value)


@shell
def TF_FunctionGetAttrValueProto(function: FunctionDef, name: str, output: Pointer) -> None:
    values.write_buffer(output, function_defs.function_attr(function, name))


@shell
def TF_GraphCopyFunction(graph: Graph, function: FunctionDef | None, gradient: FunctionDef | None) -> None:
    function_defs.copy_function(graph, function, gradient)


@shell
def TF_GraphRemoveFunction(graph: Graph, name: str) -> None:
    importer_of(graph).library.remove(name)


@shell
def TF_GraphNumFunctions(graph: Graph) -> int:
    return len(function_defs.functions_in(graph))


@shell(fails=0)
def TF_GraphGetFunctions(graph: Graph, output: Pointer, room: int) -> int:
    found = function_defs.functions_in(graph)[: max(room, 0)]
    values.clear(output, len(found))
    return values.fill(output, room, [handles.new(deepcopy(function)) for function in found])
