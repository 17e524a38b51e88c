"""The calls that add many nodes at once: while loops and gradients."""

from __future__ import annotations

from typing import Any

from tensorlet.base import errors
from tensorlet.capi import endpoints, handles, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, ffi, invalid
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.v1.gradients import add_gradients
from tensorlet.objects.v1.loops import WhileLoop

_unfinished: dict[Graph, WhileLoop] = {}
"""By their condition graphs."""


@shell
def TF_NewWhile(graph: Graph, inputs: Pointer, count: int) -> dict[str, Any]:
    loop = WhileLoop(graph, endpoints.tensors(inputs, count, graph))
    _unfinished[loop.cond_graph] = loop
    fields = {"cond_graph": handles.new(loop.cond_graph), "body_graph": handles.new(loop.body_graph)}
    for key in ("cond_inputs", "body_inputs", "body_outputs"):
        outputs = ffi.new("TF_Output[]", [*map(endpoints.output_of, getattr(loop, key))])
        fields[key] = handles.keep(loop.cond_graph, key, outputs)
    return {"ninputs": count, "cond_output": endpoints.output_of(None), **fields}


def _take(params: Pointer) -> WhileLoop:
    loop = _unfinished.pop(handles.get(params.cond_graph), None)
    if loop is None:
        raise invalid("The TF_WhileParams must come from a successful call of TF_NewWhile")
    return loop


def _release(loop: WhileLoop) -> None:
    endpoints.release_graph(loop.cond_graph)
    endpoints.release_graph(loop.body_graph)


@shell
def TF_FinishWhile(params: Pointer, outputs: Pointer) -> None:
    loop = _take(params)
    try:
        given = [params.cond_output, *values.items(params.body_outputs, len(loop.inputs))]
        loop.cond_output, *loop.body_outputs = [endpoints.tensor(item) if item.oper else None for item in given]
        loop.name = values.string(params.name) if params.name else None
        values.clear(outputs, len(loop.inputs))
        values.fill(outputs, len(loop.inputs), [*map(endpoints.output_of, loop.finish())])
    except errors.OutOfRangeError as error:  # of a result's index
        raise invalid(error.message) from None
    finally:
        _release(loop)


@shell
def TF_AbortWhile(params: Pointer) -> None:
    if params.cond_graph:
        _release(_take(params))


@shell
def TF_AddGradientsWithPrefix(
    graph: Graph, prefix: str | None, y: Pointer, ny: int, x: Pointer, nx: int, dx: Pointer, dy: Pointer
) -> None:
    ys, xs = endpoints.tensors(y, ny, graph), endpoints.tensors(x, nx, graph)
    found = add_gradients(graph, ys, xs, endpoints.tensors(dx, ny, graph) if dx else None, prefix)
    values.fill(dy, nx, [*map(endpoints.output_of, found)])


@shell
def TF_AddGradients(graph: Graph, y: Pointer, ny: int, x: Pointer, nx: int, dx: Pointer, dy: Pointer) -> None:
    TF_AddGradientsWithPrefix(graph, None, y, ny, x, nx, dx, dy)
