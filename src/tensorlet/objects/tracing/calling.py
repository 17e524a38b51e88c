"""Calling a function through the dispatch point, and the gradient of such a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tensorlet.autodiff.reverse import backpropagate, differentiable
from tensorlet.autodiff.tape import record
from tensorlet.base.locks import planning
from tensorlet.core import dtypes
from tensorlet.core.dispatch import dispatch, scoped, state
from tensorlet.core.gradients import Applied, Gradient
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.signatures import FuncRef
from tensorlet.core.tensors import Tensor
from tensorlet.graph.facts import Fact
from tensorlet.graph.form import Function
from tensorlet.objects import nest
from tensorlet.objects.gradients.backward import Backward, Rewrite, zeros_for
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tracing import effects
from tensorlet.objects.tracing.func_graph import FuncGraph, fact_of
from tensorlet.objects.tracing.views import TraceView, differentiated_through, steps_to, view_of

_MAX_ROUNDS = 8
_NO_GRADIENT = (LookupError, NotImplementedError)


def call(function: Function, inputs: Sequence[Tensor], facts: Callable[[], Sequence[Fact]] | None = None) -> list[Any]:
    """One op, for whatever stands behind the dispatch point. `facts` gives what holds of the inputs of every call."""
    if state.tapes and state.graph is None and not any(isinstance(x, SymbolicTensor) for x in inputs):
        needs = tuple(map(any, zip(*(tape.wants(inputs) for tape in state.tapes))))
        if any(needs):
            return _recorded_call(function, inputs, needs, facts or (lambda: [*map(fact_of, inputs)]))
    stateful = state.graph is None or effects.of_function(function).stateful
    attrs = {"f": function, "Tout": tuple([y.dtype for y in function.outputs])}
    results = dispatch("StatefulPartitionedCall" if stateful else "PartitionedCall", inputs, attrs)
    return list(results[: len(function.outputs)])


class _Derivative:
    """A backward function, which takes the gradients of the outputs at `ports`, and then `captures`."""

    def __init__(
        self,
        view: TraceView,
        ports: Sequence[int],
        needs: Sequence[bool],
        seed_types: Sequence[Any] = (),
        tied: bool = False,
    ) -> None:
        graph, outputs = Backward(view), [view.outputs[port] for port in ports]
        self.ports = ports
        with graph.tracing():
            seeds = [_seed(graph, y, dtype) for y, dtype in zip(outputs, seed_types or [y.dtype for y in outputs])]
            found = graph.differentiate(dict(zip(ports, seeds)), needs)
            if missing := [n for n, (need, g) in enumerate(zip(needs, found)) if need and g is None]:
                # As in TensorFlow, an input that only unused results depend on gets zeros.
                reached = differentiated_through([y for y in view.graph.outputs if y not in set(outputs)])
                reached.update(view.graph.idle)
                for n in missing:
                    found[n] = zeros_for(view.inputs[n]) if view.inputs[n] in reached else None
            if tied:
                graph.tie(x for x, g in zip(view.inputs, found) if g is not None)
            found = [g if g is None or isinstance(g, IndexedSlices) else g._as_tensor() for g in found]
            self._results = [g if g is None else nest.spec_of(g) for g in found]
            graph.outputs = graph.results([g for g in nest.flatten(found, True) if g is not None])
        graph.finish()
        self.function = TraceView(graph, [*seeds, *graph.internal_captures], graph.outputs).function
        self.captures = graph.external_captures
        self.residuals = [x for x in self.captures if isinstance(x, SymbolicTensor) and x.graph is view.graph]

    def __call__(self, seeds: Sequence[Tensor], values: dict[int, Tensor]) -> list[Any]:
        """`values` has those of the residuals, by their identities."""
        inputs = [*seeds, *[values.get(id(x), x) for x in self.captures]]
        return nest.fill_specs(self._results, call(self.function, inputs))


def _seed(graph: FuncGraph, output: SymbolicTensor, dtype: dtypes.DType) -> SymbolicTensor:
    fact = fact_of(output)
    return graph.placeholder(dtype, Fact(fact.held) if output.dtype is dtypes.resource else fact, "gradient")


def _seedable(view: TraceView) -> tuple[int, ...]:
    return tuple(n for n, y in enumerate(view.outputs) if differentiable(y.dtype) and y.dtype is not dtypes.resource)


class _Recorded:
    """A function that is called under eager tapes: a forward function with its residuals, and the backward ones."""

    def __init__(self, view: TraceView, needs: tuple[bool, ...], higher_orders: bool) -> None:
        self._whole: _Derivative | None = None
        """Takes gradients for all outputs, and is the fallback for any set of them that wants other residuals."""
        self._derivatives: dict[Any, _Derivative] = {}
        self.exposed = len(view.outputs)
        """How many outputs the tapes are told of."""
        for _ in range(_MAX_ROUNDS if higher_orders else 1):
            before, ports = view, _seedable(view)
            try:
                self._whole = self._derivatives[ports, needs] = _Derivative(view, ports, needs)
                view = view.extended(self._whole.residuals)
            except _NO_GRADIENT:  # an error only if it is asked for
                for port in ports:
                    with suppress(*_NO_GRADIENT):
                        view = view.extended(_Derivative(view, [port], needs).residuals)
            if len(view.outputs) == len(before.outputs):
                break
        self.view, self.function = view, view.function
        self.exposed = len(view.outputs) if higher_orders else self.exposed
        self.kept = [*map(id, view.inputs), *map(id, view.outputs)]

    def _derivative(self, ports: tuple[int, ...], needs: tuple[bool, ...]) -> _Derivative:
        with planning:
            found: _Derivative | None = (own := _Derivative(self.view, ports, needs))
            if not set(self.kept) >= set(map(id, own.residuals)):
                found = self._whole
            if found is None or not set(found.ports) >= set(ports):
                raise LookupError(f"{self.function.name} did not keep the values that this gradient needs.")
            return self._derivatives.setdefault((ports, needs), found)

    def backward(self, op: Applied, outputs: Sequence[Tensor], given: Sequence[Any]) -> list[Any]:
        ports = tuple([n for n, g in enumerate(given) if g is not None and outputs[n].dtype is not dtypes.resource])
        found = self._derivatives.get((ports, tuple(op.needs))) or self._derivative(ports, tuple(op.needs))
        seeds = [zeros_for(outputs[n]) if given[n] is None else given[n] for n in found.ports]
        return found(seeds, dict(zip(self.kept[::-1], [*op.inputs, *outputs][::-1])))


def _recorded_call(
    function: Function, inputs: Sequence[Tensor], needs: tuple[bool, ...], facts: Callable[[], Sequence[Fact]]
) -> list[Any]:
    key = "recorded", needs, len(state.tapes) > 1 or state.tapes[0].persistent
    with planning:
        view = view_of(function, facts)
        derived = view.function.derived
        recorded = derived.get(key) or derived.setdefault(key, _Recorded(view, *key[1:]))
    with scoped(tapes=()):
        outputs = call(recorded.function, inputs)
    gradient = Gradient(lambda op, *given: recorded.backward(op, outputs, given), zeros=False)
    record(function.name, inputs, outputs[: recorded.exposed], gradient)
    return outputs[: len(function.outputs)]


def call_gradient(op: Applied, *given: Any) -> list[Any]:
    """For a call in a graph."""
    library, reference = op.outputs[0].graph._importer.library, op.attrs["f"]  # type: ignore[attr-defined]
    if isinstance(reference, FuncRef) and reference.name in library.gradients:
        seeds = [zeros_for(y) if g is None else g for y, g in zip(op.outputs, given)]
        return call(library[library.gradients[reference.name]], [*op.inputs, *seeds])
    with planning, Rewrite(op, lambda operation: [*map(fact_of, operation.inputs)]) as rewrite:
        (view,), seeds_at = rewrite.views, rewrite.seeds(given)
        derivative = _Derivative(view, list(seeds_at), rewrite.needs, [g.dtype for g in seeds_at.values()], tied=True)
        ports = {y: port for port, y in enumerate(view.outputs)}
        values = dict(zip(map(id, view.inputs), rewrite.inputs))
        for tensor in derivative.residuals:
            if id(tensor) not in values and (value := rewrite.read_before(tensor, view)) is not None:
                values[id(tensor)] = value
            if id(tensor) not in values:
                if tensor not in ports:
                    view.outputs.append(tensor)
                    ports[tensor] = rewrite.add_output(tensor.dtype, fact_of(tensor))
                values[id(tensor)] = rewrite.output(ports[tensor])
    return derivative(list(seeds_at.values()), values)


def raw_gradient(op: Applied, *given: Any) -> list[Any]:
    """For a functional op that ran eagerly as a raw op, and so kept nothing. Only a pure one can be run again."""
    graph = FuncGraph("recomputed")
    with graph.tracing():
        inputs = [graph.placeholder(x.dtype, fact_of(x)) for x in op.inputs]
        outputs = dispatch(op.type, inputs, dict(op.attrs))
        if effects.of_node(outputs[0].op._node, {}).stateful:
            raise LookupError(f"A raw {op.type} with state has no eager gradient. Call it inside a tf.function.")
        targets, seeds = zip(*[(y, g) for y, g in zip(outputs, given) if g is not None])
        found = backpropagate(steps_to(targets), targets, seeds, inputs)
        results = [graph.own(g._as_tensor()) for g in found if g is not None]
    graph.finish()
    function = TraceView(graph, [*inputs, *graph.internal_captures], results).function
    values = iter(call(function, [*op.inputs, *graph.external_captures]))
    return [g if g is None else next(values) for g in found]
