"""The gradient of If and Case: the same choice among backward branches."""

from __future__ import annotations

from functools import partial
from typing import Any

from tensorlet.base.locks import planning
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.gradients import Applied
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.shapes import unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.graph.facts import Fact
from tensorlet.objects import nest
from tensorlet.objects.gradients.backward import Backward, Rewrite, has_zeros, zeros_for
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tracing.control_flow import emit_branches
from tensorlet.objects.tracing.func_graph import fact_of
from tensorlet.objects.tracing.views import TraceView, differentiated_through, position


def _residual(rewrite: Rewrite, view: TraceView, graph: Backward, tensor: SymbolicTensor) -> SymbolicTensor:
    """The other branches give a stand-in for it, which their backward branches ignore."""
    if (port := position(tensor, view.inputs)) is not None:
        return graph._take(rewrite.inputs[1 + port], tensor._fact)
    if (value := rewrite.read_before(tensor, view)) is not None:
        return graph._take(value, tensor._fact)
    if (port := position(tensor, view.outputs)) is None:
        shape = tensor.shape if tensor.shape.is_fully_defined() else unknown_shape(tensor.shape.rank)
        stand_in = ("FakeParam", {"dtype": tensor.dtype, "shape": shape})
        op, attrs = stand_in if tensor.dtype.is_numpy_compatible else ("OptionalNone", {})
        for other in rewrite.views:
            other.outputs.append(tensor if other is view else other.graph._create_op(op, (), attrs, None).outputs[0])
        port = rewrite.add_output(tensor.dtype, Fact(shape))
    return graph._take(rewrite.output(port), tensor._fact)


def _settled(g: Any, x: Any, sparse: bool) -> Any:
    if sparse and g is None:
        shape = ops.VariableShape(x) if x.dtype is dtypes.resource else ops.Shape(x)
        none = ops.Fill(
            ops.ConcatV2([[0], shape[1:]], 0), as_tensor(0, x._held_dtype if x.dtype is dtypes.resource else x.dtype)
        )
        g = IndexedSlices(none, as_tensor([], dtypes.int64), shape)
    if sparse:
        return IndexedSlices(g.values, *(ops.Cast(part, DstT=dtypes.int64) for part in (g.indices, g.dense_shape)))
    return zeros_for(x) if g is None else g._as_tensor()


def _reached(view: TraceView) -> set[int]:
    """The inputs that a gradient of any result might reach. As in TensorFlow, those get zeros rather than None."""
    found = differentiated_through(view.graph.outputs).union(view.graph.idle)
    return {port for port, x in enumerate(view.inputs) if x in found and has_zeros(x)}


def branch_gradient(op: Applied, *given: Any) -> list[Any]:
    with planning, Rewrite(op, lambda operation: [*map(fact_of, operation.inputs[1:])]) as rewrite:
        graphs = [Backward(view, partial(_residual, rewrite, view)) for view in rewrite.views]
        found = []
        for graph in graphs:
            with graph.tracing():
                seeds = {port: _seed(graph, port, g) for port, g in rewrite.seeds(given).items()}
                found.append(graph.differentiate(seeds, rewrite.needs[1:]))
        ports = [port for port, column in enumerate(zip(*found)) if any(g is not None for g in column)]
        reached = sorted(set(ports).union(*map(_reached, rewrite.views)))
        sparse = {port: all(isinstance(row[port], IndexedSlices | None) for row in found) for port in ports}
        for graph, row in zip(graphs, found):
            with graph.tracing():
                model = [_settled(row[port], graph.forward.inputs[port], sparse[port]) for port in ports]
                graph.outputs = graph.results(nest.flatten(model, True))
                graph.tie(graph.forward.inputs[port] for port in reached)
    results = {
        port: zeros_for(op.inputs[1 + port]) for port in reached if port not in ports and rewrite.needs[1 + port]
    }
    if ports:
        outputs = emit_branches(op.inputs[0], graphs, "branch_gradient", "branches" in rewrite.functions)
        results |= dict(zip(ports, nest.pack_sequence_as(model, list(outputs), True)))
    return [None, *map(results.get, range(len(op.inputs) - 1))]


def _seed(graph: Backward, port: int, g: Tensor) -> Tensor:
    """Within its branch, an output's shape may be better known."""
    output = graph.forward.outputs[port]
    if not output.dtype.is_numpy_compatible or not output.shape.is_compatible_with(g.shape):
        return g
    seed = ops.Identity(g)
    seed.set_shape(output.shape)
    return seed
