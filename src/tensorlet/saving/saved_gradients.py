"""Custom gradients in SavedModels.

A node's `_gradient_op_type` names a function of the gradients of its outputs, which may capture tensors of the
function that the node is in.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.gradients import Applied, Gradient
from tensorlet.core.tensors import TensorSpec
from tensorlet.graph.conversion import Converter
from tensorlet.graph.form import GRADIENT_ATTR, Node, Output
from tensorlet.objects import nest
from tensorlet.objects.graphs.symbolic import node_of
from tensorlet.objects.structures import decode_structure

if TYPE_CHECKING:
    from tensorlet.objects.concrete import ConcreteFunction
    from tensorlet.objects.graphs.symbolic import Operation
    from tensorlet.saving.version2 import ObjectLoader


def attach_gradients(loader: ObjectLoader, name: str, body: Converter) -> None:
    """Gives the nodes of a function that has just been decoded their saved gradients.

    The tensors that a gradient captures become further inputs of its node, and so last as long as that does.
    """
    for node in [node for node in body.graph.nodes.values() if node.op == "IdentityN"]:
        attrs = body.node_defs[node.name].attr
        gradient = loader.registered_gradients.get(attrs[GRADIENT_ATTR].s.decode()) if GRADIENT_ATTR in attrs else None
        if gradient is not None:
            node.gradient = _saved_gradient(loader, gradient, name, node, body)


def _saved_gradient(loader: ObjectLoader, name: str, owner: str, node: Node, body: Converter) -> Gradient:
    count, saved = len(node.inputs), loader.saved_trace(name)
    places: dict[int, int] = {}
    for number in saved.bound_inputs:
        captured = loader.saved_object(number).captured_tensor
        stem, _, port = captured.name.partition(":")
        if captured.concrete_function == owner and (stem in body.node_defs or stem in body.graph.nodes):
            body.convert([stem])
            source = Output(body.graph.nodes[stem], int(port or 0))
            node.inputs += [] if source in node.inputs else [source]
            places[number] = node.inputs.index(source)
    node.dtypes = node.attrs["T"] = tuple(source.dtype for source in node.inputs)

    def rule(op: Applied, *given: Any) -> list[Any]:
        from tensorlet.objects.gradients.backward import zeros_for
        from tensorlet.objects.tracing.calling import call
        from tensorlet.objects.tracing.views import confined

        if any(n not in places and loader.saved_object(n).HasField("captured_tensor") for n in saved.bound_inputs):
            raise LookupError(f"The saved gradient of {node.name!r} in {owner} needs a tensor of another function.")
        function = confined(loader.importer.library[name], loader.environment)
        seeds = [
            (zeros_for(y) if g is None else as_tensor(g)) if y.dtype is x.dtype else as_tensor(0, x.dtype)
            for x, y, g in zip(function.inputs, op.outputs, given[:count])
        ]
        captures = [op.inputs[places[n]] if n in places else loader.captured(n) for n in saved.bound_inputs]
        return nest.flatten(nest.fill_specs(decode_structure(saved.output_signature), call(function, seeds + captures)))

    return Gradient(rule, zeros=False)


def trace_gradient(operation: Operation) -> ConcreteFunction:
    """The custom gradient of an operation in a trace, as a function that captures what it needs of that trace."""
    from tensorlet.objects.tracing.traces import trace

    node = node_of(operation)
    applied = Applied(node.op, operation.inputs, node.attrs, operation.outputs, [True] * len(node.inputs))

    def backward(unused_op: None, *given: Any) -> Sequence[Any]:
        found = list(node.gradient.rule(applied, *given))
        return [g if g is None else as_tensor(g) for g in found] + [None] * (len(given) - len(found))

    specs = [TensorSpec([]) if y.dtype is dtypes.resource else TensorSpec(y.shape, y.dtype) for y in operation.outputs]
    return trace(backward, "internal_grad_fn", ((None, *specs), {}), inspect.signature(backward))
