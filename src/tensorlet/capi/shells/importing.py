"""Importing GraphDefs."""

from __future__ import annotations

from typing import Any

from tensorlet.capi import endpoints, handles, values
from tensorlet.capi.binding import deleters, forward, shell, unimplemented
from tensorlet.capi.bridge import Pointer, Reporting, ffi, invalid
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.graphs.symbolic import Operation
from tensorlet.objects.v1.importing import CONTROL, ImportOptions, ImportResults, import_into, parse_graph_def

deleters("TF_DeleteImportGraphDefOptions", "TF_DeleteImportGraphDefResults")
unimplemented(
    "TF_GraphImportGraphDefWithResultsNoSerialization",
    "It takes an object of TensorFlow's C++ library. `TF_GraphImportGraphDefWithResults` takes its bytes.",
)


class ImportDraft(ImportOptions, Reporting):
    """The import reports the first mistake in setting them."""


forward("TF_NewImportGraphDefOptions", ImportDraft)


@shell
def TF_ImportGraphDefOptionsSetPrefix(options: ImportDraft, prefix: str) -> None:
    options.prefix = prefix


@shell
def TF_ImportGraphDefOptionsSetDefaultDevice(options: ImportDraft, device: str) -> None:
    options.default_device = device


@shell
def TF_ImportGraphDefOptionsSetUniquifyNames(options: ImportDraft, enable: bool) -> None:
    options.uniquify_names = enable


@shell
def TF_ImportGraphDefOptionsSetUniquifyPrefix(options: ImportDraft, enable: bool) -> None:
    options.uniquify_prefix = enable


@shell
def TF_ImportGraphDefOptionsSetValidateColocationConstraints(options: ImportDraft, enable: bool) -> None:
    options.validate_colocation = enable


@shell
def TF_ImportGraphDefOptionsAddInputMapping(options: ImportDraft, name: str, index: int, output: Pointer) -> None:
    is_control = index == output.index == CONTROL
    if index < 0 and not is_control:
        raise invalid(f"The input mapping of {name!r} is between a control edge and a tensor")
    options.input_map[name, index] = endpoints.operation(output.oper) if is_control else endpoints.tensor(output)


@shell
def TF_ImportGraphDefOptionsRemapControlDependency(options: ImportDraft, name: str, operation: Operation) -> None:
    options.input_map[name, CONTROL] = operation


@shell
def TF_ImportGraphDefOptionsAddControlDependency(options: ImportDraft, operation: Operation) -> None:
    options.control_dependencies.append(operation)


@shell
def TF_ImportGraphDefOptionsAddReturnOutput(options: ImportDraft, name: str, index: int) -> None:
    options.return_tensors.append((name, index))


@shell
def TF_ImportGraphDefOptionsNumReturnOutputs(options: ImportDraft) -> int:
    return len(options.return_tensors)


@shell
def TF_ImportGraphDefOptionsAddReturnOperation(options: ImportDraft, name: str) -> None:
    options.return_operations.append(name)


@shell
def TF_ImportGraphDefOptionsNumReturnOperations(options: ImportDraft) -> int:
    return len(options.return_operations)


@shell
@shell(name="TF_GraphImportGraphDef")
def TF_GraphImportGraphDefWithResults(graph: Graph, graph_def: Pointer, options: ImportDraft | None) -> ImportResults:
    options = options or ImportDraft()
    if options.error:
        raise options.error
    return import_into(graph, parse_graph_def(values.read_buffer(graph_def)), options)


@shell
def TF_GraphImportGraphDefWithReturnOutputs(
    graph: Graph, graph_def: Pointer, options: ImportDraft, outputs: Pointer, count: int
) -> None:
    if count != len(options.return_tensors) or (count and not outputs):
        raise invalid(f"Expected room for {len(options.return_tensors)} return outputs, not {count if outputs else 0}")
    results = TF_GraphImportGraphDefWithResults(graph, graph_def, options)
    values.fill(outputs, count, [*map(endpoints.output_of, results.tensors)])


def _give(results: ImportResults, kind: str, items: list[Any], count: Pointer, output: Pointer) -> None:
    values.fill(count, 1, [len(items)])
    values.fill(output, 1, [handles.keep(results, kind, ffi.new(f"{kind}[]", items))])


@shell
def TF_ImportGraphDefResultsReturnOutputs(results: ImportResults, count: Pointer, output: Pointer) -> None:
    _give(results, "TF_Output", [*map(endpoints.output_of, results.tensors)], count, output)


@shell
def TF_ImportGraphDefResultsReturnOperations(results: ImportResults, count: Pointer, output: Pointer) -> None:
    _give(results, "TF_Operation*", [*map(endpoints.pointer_to, results.operations)], count, output)


@shell
def TF_ImportGraphDefResultsMissingUnusedInputMappings(
    results: ImportResults, count: Pointer, names: Pointer, indexes: Pointer
) -> None:
    _give(results, "char*", [handles.text(results, name) for name, _ in results.missing_unused], count, names)
    _give(results, "int", [index for _, index in results.missing_unused], count, indexes)
