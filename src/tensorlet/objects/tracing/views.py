"""Between a trace and the graph form. A view chooses a trace's inputs and outputs; its `function` is a snapshot."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorlet.autodiff.reverse import TapeStep, differentiable
from tensorlet.base import errors
from tensorlet.base.internals import cached_property
from tensorlet.base.walking import post_order
from tensorlet.core import gradients
from tensorlet.core.context import Environment
from tensorlet.core.gradients import Gradient
from tensorlet.core.signatures import as_text
from tensorlet.graph.facts import NOTHING, Fact
from tensorlet.graph.form import GRADIENT_ATTR, Function, Node, callees
from tensorlet.graph.pruning import copy_of
from tensorlet.graph.v1.editing import predecessors
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tracing.func_graph import FuncGraph
from tensorlet.runtime.plan.inlining import functions_of
from tensorlet.runtime.plan.listing import structured


@dataclass(eq=False)
class TraceView:
    """Differentiating may add to the trace and to its nodes' outputs, which leaves earlier snapshots as they are."""

    graph: FuncGraph
    inputs: list[SymbolicTensor]
    outputs: list[SymbolicTensor]
    suffix: str = ""

    @cached_property
    def function(self) -> Function:
        inputs, outputs = [x._output for x in self.inputs], [y._output for y in self.outputs]
        graph = replace(self.graph._form, nodes={}, library=self.graph._form.library or {})
        live = Function(self.graph.name + self.suffix, graph, inputs, outputs, self.graph._targets)
        function = copy_of(live, post_order([*(source.node for source in inputs), *live.ends()], predecessors), {})
        function.derived["view"] = self
        return function

    def extended(self, outputs: Iterable[SymbolicTensor] = ()) -> TraceView:
        """A new view that also gives those of `outputs` that this one neither takes nor gives."""
        known = {*self.inputs, *self.outputs}
        added = [tensor for tensor in dict.fromkeys(outputs) if tensor not in known]
        return TraceView(self.graph, self.inputs.copy(), [*self.outputs, *added], "_forward")


def position(tensor: SymbolicTensor | None, tensors: Sequence[SymbolicTensor]) -> int | None:
    """`list.index` will not do, since `==` compares elements."""
    return next((n for n, other in enumerate(tensors) if other is tensor), None)


def own_gradient(node: Node) -> Gradient | None:
    """What replaces the gradient of the node's op. A name that is not registered matters only if a gradient arrives."""
    if node.gradient or not node.hints or GRADIENT_ATTR not in node.hints:
        return node.gradient
    name = as_text(getattr(node.hints[GRADIENT_ATTR], "s", node.hints[GRADIENT_ATTR]))

    def missing(*_: Any) -> Any:
        raise LookupError(f"Node {node.name!r} has the gradient {name!r}, which was neither saved nor registered.")

    return gradients.find(name) or Gradient(missing)


def steps_to(outputs: Sequence[SymbolicTensor]) -> list[TapeStep]:
    """The ops that some tensors depend on, as the reverse pass takes them."""
    operations = post_order([y.op for y in outputs], lambda operation: [x.op for x in operation.inputs])
    return [TapeStep(o._node.op, o.inputs, o._node.attrs, o.outputs, own_gradient(o._node)) for o in operations]


def differentiated_through(outputs: Sequence[SymbolicTensor]) -> set[SymbolicTensor]:
    """The tensors that a gradient of `outputs` might reach."""

    def sources(tensor: SymbolicTensor) -> list[SymbolicTensor]:
        entry = own_gradient(tensor.op._node) or gradients.find(tensor.op._node.op)
        return [] if entry and entry.rule is None else [x for x in tensor.op.inputs if differentiable(x.dtype)]

    return set(post_order([y for y in outputs if differentiable(y.dtype)], sources))


def view_of(function: Function, facts: Callable[[], Sequence[Fact]]) -> TraceView:
    """A traced function's own view. Any other is copied into a trace whose inputs have the given facts."""
    if "view" in function.derived:
        return function.derived["view"]
    given = facts()
    key = "view", *(fact.key() for fact in given)
    return function.derived.get(key) or function.derived.setdefault(key, _retraced(function, given))


def _retraced(function: Function, facts: Sequence[Fact]) -> TraceView:
    """The nodes keep their names, and so can be found by them."""
    plain = structured(function)
    if plain is None:
        message = f"Tensorlet cannot differentiate {function.name!r}, whose version 1 control flow has no structure"
        raise errors.UnimplementedError(None, None, message)
    graph = FuncGraph(function.name)
    graph.around, graph._form.jit = None, function.graph.jit
    graph._names_in_use.update(dict.fromkeys(map(str.lower, plain.graph.nodes), 1))
    for source, fact in zip(function.inputs, facts, strict=True):
        graph.inputs.append(graph.placeholder(source.dtype, fact, source.node.name))
    copies = {source.node: x.op for source, x in zip(plain.inputs, graph.inputs)}
    for node in post_order(plain.ends(), predecessors):
        if node not in copies:
            inputs = [copies[source.node]._tensors[source.port] for source in node.inputs]
            control = [copies[other]._node for other in node.control]
            attrs = node.attrs | functions_of(node, plain.graph.library)
            copy = replace(node, inputs=[x._output for x in inputs], attrs=attrs, control=control)
            try:
                copies[node] = graph._adopt(copy, [x._fact for x in inputs])
            except ValueError:  # shapes that do not fit are an error only if the node runs
                copies[node] = graph._adopt(copy, [NOTHING] * len(inputs))
    graph.outputs = [copies[source.node]._tensors[source.port] for source in plain.outputs]
    graph._targets = [copies[node]._node for node in plain.targets]
    return TraceView(graph, graph.inputs.copy(), graph.outputs.copy())


def confined(function: Function, environment: Environment) -> Function:
    """A copy of a loaded function that keeps to its model's resources and files, whichever plan it becomes part of."""
    key = "confined", environment
    if key not in function.derived:
        source = structured(function) or function
        result = copy_of(source, source.graph.nodes.values(), {})
        result.name, result.graph.library = function.name, {}
        function.derived[key] = result  # before its callees, which may call it
        for copy in result.graph.nodes.values():
            confine(copy, source.graph.library, environment)
    return function.derived[key]


def confine(node: Node, library: Mapping[str, Function], environment: Environment) -> None:
    """Keeps a node, and the functions that it calls, to a model's resources and files."""
    node.environment = environment
    for key, f in functions_of(node, library).items():
        each = tuple(confined(function, environment) for function in callees({key: f}))
        node.attrs[key] = each if isinstance(f, tuple) else each[0]
