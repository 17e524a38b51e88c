"""Graphs for TensorBoard: a given one, or those of the functions that run for a while."""

from __future__ import annotations

import logging
from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.core.tensors import Tensor
from tensorlet.formats import messages
from tensorlet.objects import functions
from tensorlet.objects.graphs.graph import Graph
from tensorlet.objects.values import constant
from tensorlet.tf_functions.summaries.kinds import write_for
from tensorlet.tf_functions.summaries.writers import recording_file

_warn = logging.getLogger("tensorflow").warning


def serialized_graph(graph_data: Any) -> bytes:
    if isinstance(graph_data, Graph):
        return graph_data.as_graph_def(add_shapes=True).SerializeToString()
    if type(graph_data).__name__ != "GraphDef":
        raise ValueError(f"Expected a tf.Graph or a GraphDef, but got a {type(graph_data).__name__}.")
    return graph_data.SerializeToString()


def graph(graph_data: Any) -> Tensor:
    """Writes a `tf.Graph` or a `GraphDef`, and says whether it did."""
    if state.graph is not None:
        raise ValueError("graph() cannot be invoked inside a graph context.")
    if file := recording_file():
        file.append(graph_def=serialized_graph(graph_data))
    return constant(file is not None)


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """Starts to note which `tf.function`s run."""
    if profiler:
        _warn("Tensorlet has no profiler for TensorBoard, and exports only graphs.")
    if state.graph is not None:
        _warn("Must enable trace in eager mode.")
    elif functions.noted_calls() is not None:
        _warn("Trace already enabled")
    else:
        functions.note_calls(True)


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """Writes the graphs of the functions that have run since `trace_on`, and stops."""
    if state.graph is not None:
        _warn("Can only export trace while executing eagerly.")
        return
    if (called := functions.noted_calls()) is None:
        raise ValueError("Must enable trace before export through tf.summary.trace_on.")
    graphs = [{"pre_optimization_graph": concrete.graph.as_graph_def(add_shapes=True)} for concrete in called]
    write_for(
        "graph_run_metadata_graph",
        name,
        messages.RunMetadata(function_graphs=graphs).SerializeToString,
        step,
        content=b"1",
    )
    trace_off()


def trace_off() -> None:
    """Stops noting the functions that are called, and forgets them."""
    functions.note_calls(False)
