"""What the gradients of calls, branches and loops share.

A forward pass is never run again. The backward function is traced first; each forward tensor that it uses (a residual)
then becomes a further output of the forward node, which is changed in place. So the changed node is an ordinary one,
and can be differentiated in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from tensorlet.autodiff.reverse import backpropagate, differentiable, filled_like
from tensorlet.core import dtypes, registry
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied
from tensorlet.core.raw import ops
from tensorlet.core.signatures import signature
from tensorlet.core.tensors import Tensor
from tensorlet.graph.facts import Fact
from tensorlet.graph.form import Function, Node, Output, callees, new_node
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.tracing import effects
from tensorlet.objects.tracing.func_graph import FuncGraph, fact_of, resource_key
from tensorlet.objects.tracing.views import TraceView, own_gradient, position, steps_to, view_of
from tensorlet.runtime.plan.inlining import first_argument, functions_of

_MEASURES = ("Shape", "ShapeN", "Size", "Rank")


def is_pure(node: Node) -> bool:
    """Whether a copy of the node gives the same results and gradients."""
    facts, found = signature(node.op), registry.find(node.op)
    plain = facts is not None and found is not None and not (facts.stateful or found.host or own_gradient(node))
    return plain and not callees(node.attrs) and all(x.dtype.is_numpy_compatible for x in node.inputs)


def source_of(tensor: SymbolicTensor) -> SymbolicTensor:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def zeros_for(tensor: Tensor) -> Tensor:
    """The gradient of a tensor, list or variable that nothing flows to."""
    if tensor.dtype is not dtypes.resource:
        return filled_like(tensor, 0)
    fact = fact_of(tensor)
    if fact.held_dtype is None:
        raise LookupError(f"It is not known what the resource {tensor!r} holds, so it has no gradient.")
    shape = np.array(fact.held.as_list(), np.int32) if fact.held.is_fully_defined() else ops.VariableShape(tensor)
    return ops.Fill(shape, np.zeros((), fact.held_dtype.storage))


def has_zeros(tensor: Tensor) -> bool:
    """Whether it is, or is known to hold, inexact numbers."""
    dtype = tensor.dtype if tensor.dtype.is_numpy_compatible else fact_of(tensor).held_dtype
    return dtype is not None and dtype.is_numpy_compatible and differentiable(dtype)


class Backward(FuncGraph):
    """A trace that may use the tensors of `forward`. By default they are captured like any others."""

    def __init__(
        self, forward: TraceView, residual: Callable[[Backward, SymbolicTensor], SymbolicTensor] | None = None
    ):
        super().__init__(f"{forward.graph.name}_backward")
        self.forward, self._residual, self._form.jit = forward, residual, forward.graph._form.jit
        self._seen: dict[SymbolicTensor, SymbolicTensor] = {}

    def differentiate(self, seeds: dict[int, Any], needs: Sequence[bool]) -> list[Any]:
        """The gradient of each input that `needs` one, given those of some outputs, by position."""
        targets = [self.forward.outputs[port] for port in seeds]
        sources = [x for x, need in zip(self.forward.inputs, needs) if need]
        results = backpropagate(steps_to(targets), targets, list(seeds.values()), sources, lazy=True)
        found = dict(zip(sources, results))
        return [found.get(x) for x in self.forward.inputs]

    def tie(self, inputs: Iterable[Tensor]) -> None:
        """If the gradients depend on any forward value, then as in TensorFlow they count as depending on `inputs`."""
        if any(map(has_zeros, [x for x in self._seen if x.op.type != "Const"])):
            self.idle += [self.own(x) for x in inputs if has_zeros(x) and x.dtype is not dtypes.variant]

    def recomputes(self, tensor: SymbolicTensor) -> bool:
        """Sizes are worked out again, not kept: the compiler must know them when it plans."""
        node = tensor.op._node
        small = tensor.dtype.is_integer and (tensor.shape.rank or 0) <= 1
        sizes = small and (node.op in _MEASURES or all(source.dtype.is_integer for source in node.inputs))
        return node.op == "Const" or (sizes and is_pure(node))

    def _capture(self, tensor: Tensor) -> SymbolicTensor:
        forward = self.forward.graph
        if id(tensor) in forward._captures:
            tensor = forward._captures[id(tensor)][1]
        if not isinstance(tensor, SymbolicTensor) or tensor.graph is not forward:
            return super()._capture(tensor)
        if tensor not in self._seen:
            with self.as_default(), self.control_dependencies(None):
                self._seen[tensor] = self._stand_in(tensor)
        return self._seen[tensor]

    def _stand_in(self, tensor: SymbolicTensor) -> SymbolicTensor:
        if tensor.dtype.is_integer and (value := tensor._static_value()) is not None:
            return self.own(Tensor(value, tensor.dtype))
        if self.recomputes(tensor):
            node = tensor.op._node
            copy = self._create_op(node.op, tensor.op.inputs, node.attrs, None).outputs[tensor.value_index]
            copy.set_shape(tensor.shape)
            return copy
        return self._take(tensor, tensor._fact) if self._residual is None else self._residual(self, tensor)

    def _create_op(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> Operation:
        """Spares a residual of which only the shape or length is wanted."""
        x = inputs[0] if len(inputs) == 1 else None
        if isinstance(x, SymbolicTensor) and x.graph is self.forward.graph:
            if op in ("Shape", "Size", "Rank", "ZerosLike", "OnesLike") and x.dtype.is_numeric:
                if x.shape.is_fully_defined() and x not in self._seen:
                    inputs = [ops.Fill(np.array(x.shape.as_list(), np.int32), np.zeros((), x.dtype.storage))]
            elif op == "TensorListLength" and position(x, self.forward.inputs) is None:
                known = next((user for user in x.consumers() if user.type == op), None)
                length = (known or x.graph._create_op(op, inputs, attrs, None)).outputs[0]
                op, inputs, attrs = "Identity", [length], {}
        return super()._create_op(op, inputs, attrs, name)

    def results(self, gradients: Sequence[Any]) -> list[SymbolicTensor]:
        return [self.own(as_tensor(g)) for g in gradients]


class Rewrite:
    """Gives a functional node more outputs. `views` are private copies, to add the functions' new results to."""

    def __init__(self, op: Applied, facts: Callable[[Operation], Sequence[Fact]]) -> None:
        first: Any = op.outputs[0]
        self.op, self.operation, self.node = op, first.op, first.op._node
        self.inputs: list[Tensor] = [*op.inputs, *self.operation.inputs[len(op.inputs) :]]
        """As the tapes know them: not the placeholders that captured them."""
        self.needs = [*op.needs, *[False] * (len(self.inputs) - len(op.needs))]
        self.functions: dict[str, Any] = functions_of(self.node, self.operation.graph._form.library)
        self.views = [view_of(f, lambda: facts(self.operation)).extended() for f in callees(self.functions)]
        self._count = len(self.node.dtypes)
        self._used: dict[SymbolicTensor, None] = {}
        graphs = state.graph.enclosing() if isinstance(state.graph, FuncGraph) else ()
        tapes = [*state.tapes, *(tape for graph in graphs for tape in graph._outer_tapes)]
        self.tapes = [tape for tape in tapes if any(map(tape.knows, op.outputs))]

    def seeds(self, given: Sequence[Any]) -> dict[int, Any]:
        outputs: Sequence[Any] = self.op.outputs
        return {y.value_index: g for y, g in zip(outputs, given) if g is not None}

    def add_output(self, dtype: DType, fact: Fact) -> int:
        port = len(self.node.dtypes)
        self.node.dtypes += (dtype,)
        self.operation.graph._facts[Output(self.node, port)] = fact
        return port

    def output(self, port: int) -> SymbolicTensor:
        tensor = self.operation.outputs[port]
        self._used[tensor] = None
        return tensor

    def unchanged_variable(self, tensor: SymbolicTensor, view: TraceView) -> int | None:
        """If the tensor reads a variable, and the node writes none that could be it: that input of the node."""
        port = position(source_of(tensor.op.inputs[0]), view.inputs) if tensor.op.type == "ReadVariableOp" else None
        if port is None or (found := effects.of_node(self.node, self.operation.graph._form.library)).anything:
            return None
        port += first_argument(self.node.op)
        handles = self.operation.inputs
        own, written = resource_key(handles[port]), {resource_key(handles[n]) for n in found.writes}
        return None if written and (own is None or own in written or None in written) else port

    def read_before(self, tensor: SymbolicTensor, view: TraceView) -> Tensor | None:
        """For such a read, one that is made just before the node, so that no loop keeps a copy for each iteration."""
        if (port := self.unchanged_variable(tensor, view)) is None:
            return None
        reads = vars(self.operation).setdefault("_reads_before", {})
        if port not in reads:
            graph, handle = self.operation.graph, self.operation.inputs[port]
            name = graph.unique_name("read_for_gradient")
            node = new_node(name, "ReadVariableOp", [handle._output], self.node.control, dtype=tensor.dtype)
            reads[port] = graph._adopt(node, [handle._fact]).outputs[0]
            self.node.control.append(node)
        for tape in self.tapes:
            if not tape.knows(reads[port]):
                tape.record("ReadVariableOp", [self.inputs[port]], {"dtype": tensor.dtype}, [reads[port]])
        return reads[port]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Makes the node whole again, even after an error, and tells the tapes that saw it of its new outputs."""
        node, operation = self.node, self.operation
        if len(node.dtypes) > self._count:
            remaining = iter([view.function for view in self.views])
            node.attrs = node.attrs | {
                key: next(remaining) if isinstance(old, Function) else tuple(next(remaining) for _ in old)
                for key, old in self.functions.items()
            }
            node.attrs["T" if "T" in node.attrs else "Tout"] = node.dtypes
            if "output_shapes" in node.attrs:
                node.attrs["output_shapes"] = tuple(y.shape for y in operation.outputs)
            operation._def, operation.type, node.hints = None, node.op, None
            operation.graph._forget_users()
        for tape in self.tapes:
            tape.record(self.op.type, self.op.inputs, self.op.attrs, [y for y in self._used if not tape.knows(y)])
