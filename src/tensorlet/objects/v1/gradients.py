"""`tf.gradients`: the reverse pass over the nodes of a graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.autodiff.reverse import TapeStep, backpropagate, filled_like, integers
from tensorlet.base import errors
from tensorlet.base.walking import post_order
from tensorlet.core.arrays import invalid
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.gradients import Applied, Gradient
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.signatures import signature
from tensorlet.graph import form
from tensorlet.graph.form import Function, Node, Output
from tensorlet.graph.v1.editing import predecessors, reachable
from tensorlet.graph.v1.raising import CONTROL_FLOW
from tensorlet.graph.v1.references import takes_references
from tensorlet.objects import nest
from tensorlet.objects.gradients.gradient_tape import UnconnectedGradients
from tensorlet.objects.graphs.graph import Graph, building
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tracing.calling import call
from tensorlet.objects.tracing.func_graph import fact_of
from tensorlet.objects.tracing.views import own_gradient
from tensorlet.objects.v1.importing import has_scope

_REPEATABLE = ("TensorArray", "ReadVariableOp", "ResourceGather", "Assert", "Ref")
_PASS_ON = Gradient(lambda op, g: g, sparse=True)


class AggregationMethod:
    """Ways to add up a tensor's gradients. They differ only in the memory that TensorFlow needs."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE, EXPERIMENTAL_ACCUMULATE_N = 1, 2


def _step(graph: Graph, node: Node) -> TapeStep:
    operation = graph._operation(node.name)
    return TapeStep(node.op, operation.inputs, node.attrs, operation.outputs, own_gradient(node))


def _steps(
    graph: Graph, ys: Sequence[SymbolicTensor], xs: Sequence[SymbolicTensor], stops: Collection[Node]
) -> list[TapeStep]:
    """All version 1 control flow, with what lies between its parts, is one step."""
    nodes = post_order([y.op._node for y in ys], lambda node: () if node in stops else predecessors(node))
    users = defaultdict(list)
    for node in nodes:
        for earlier in () if node in stops else predecessors(node):
            users[earlier].append(node)
    flow = [n for n in nodes if n.op.removeprefix("Ref") in CONTROL_FLOW or n.op.startswith("TensorArray")]
    later = reachable(flow, users.__getitem__)
    inside = reachable(flow, lambda node: [earlier for earlier in predecessors(node) if earlier in later])
    steps = [_step(graph, node) for node in nodes if node not in later and node not in stops]
    after = [_step(graph, node) for node in nodes if node in later and node not in inside and node not in stops]
    if inside:
        taken: list[Any] = [*ys, *(x for step in after for x in step.inputs)]
        results = [y for y in dict.fromkeys(taken) if y.op._node in inside]
        if hidden := [x for x in xs if x.op._node in inside and any(n in inside for n in users[x.op._node])]:
            raise _unimplemented(f"with respect to {hidden[0].name!r}, which is inside it")
        steps.append(_control_flow_step(graph, inside, results, stops, {x._output for x in xs}))
    return steps + after


def _steps_outwards(graph: Graph, ys: Sequence[Any], xs: Sequence[Any], stops: Collection[Node]) -> list[TapeStep]:
    """The same, followed through what each trace captures into the graphs around it."""
    steps: list[TapeStep] = []
    ends = list(ys)
    current: Any = graph
    while current is not None:
        own_ys, own_xs = ([x for x in given if getattr(x, "graph", None) is current] for given in (ends, xs))
        found, outer = _steps(current, own_ys, own_xs, stops), current._links()
        used: list[Any] = [y for step in found for y in step.outputs if y in outer]
        ends += [outer[y] for y in used]
        steps = [*(TapeStep("capture", [outer[y]], {}, [y], _PASS_ON) for y in used), *found, *steps]
        current = getattr(current, "around", None)
    return steps


def _unimplemented(case: str) -> errors.OpError:
    return errors.UnimplementedError(None, None, f"Tensorlet does not differentiate version 1 control flow {case}")


def _control_flow_step(
    graph: Graph, inside: Collection[Node], results: list[SymbolicTensor], stops: Collection[Node], xs: set[Output]
) -> TapeStep:
    """Its gradient runs the nodes again as a function, in which they are raised to If and While."""
    sources = dict.fromkeys(source for node in inside for source in node.inputs if source.node not in inside)
    given = [source for source in sources if source.node.op != "Const" or source.dtype.is_floating or source in xs]

    def rule(op: Applied, *seeds: Any) -> list[Any]:
        copies = {node: replace(node, control=[]) for node in (*inside, *(s.node for s in sources if s not in given))}
        arguments = {s: Output(form.new_node(f"{s.node.name}/_{s.port}", "_Arg", T=s.dtype, index=0), 0) for s in given}
        for node in inside:
            stateful = getattr(signature(node.op), "stateful", True) or takes_references(node.op)
            if node in stops or (stateful and not node.op.startswith(_REPEATABLE)):
                raise _unimplemented(f"that holds the {'stop' if node in stops else 'stateful node'} {node.name!r}")
            copies[node].inputs = [arguments.get(s) or Output(copies[s.node], s.port) for s in node.inputs]
            copies[node].control = [copies[earlier] for earlier in node.control if earlier in inside]
        seeded = {y._output: seed for y, seed in zip(results, seeds) if seed is not None}
        body = form.Graph({node.name: node for node in copies.values()}, graph._form.library, graph._form.producer)
        outputs = [Output(copies[node], port) for node, port in seeded]
        again = call(Function("control_flow", body, list(arguments.values()), outputs), op.inputs)
        wanted = [x for x, need in zip(op.inputs, op.needs) if need]
        found = iter(backpropagate([_step(graph, again[0].op._node)], again, list(seeded.values()), wanted))
        return [next(found) if need else None for need in op.needs]

    return TapeStep("control_flow", [*map(graph._tensor, given)], {}, results, Gradient(rule, zeros=False))


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def _source(graph: Graph, value: Any) -> Any:
    """The tensor or handle, in whichever graph it is."""
    tensor: Any = value.handle if hasattr(value, "handle") else as_tensor(value)
    return tensor if graph.building_function or not hasattr(tensor, "graph") else _own(graph, tensor)


def _own(graph: Graph, tensor: Any) -> SymbolicTensor:
    return tensor if getattr(tensor, "graph", None) is graph else graph._capture(tensor)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """Adds the nodes that give the gradient of the sum of `ys` for each of `xs`."""
    zero = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    ys, xs = _listed(ys), _listed(xs)
    given = [None] * len(ys) if grad_ys is None else _listed(grad_ys)
    if len(given) != len(ys):
        raise ValueError(f"Length mismatch. Passed {len(given)} grad_ys for {len(ys)} ys")
    if state.graph is None and not any(isinstance(y, SymbolicTensor) for y in ys):
        raise RuntimeError(
            "tf.gradients is not supported when eager execution is enabled. Use tf.GradientTape instead."
        )
    with building(ys) as graph, graph.name_scope(name or "gradients"):
        targets, sources = [_own(graph, as_tensor(y)) for y in ys], [_source(graph, x) for x in xs]
        stopped = [_source(graph, x) for x in ([] if stop_gradients is None else _listed(stop_gradients))]
        stops = {(x if hasattr(x, "op") else _own(graph, x)).op._node for x in stopped}
        seeds = [
            g if g is None or isinstance(g, IndexedSlices) else as_tensor(g, dtype_hint=y.dtype)
            for g, y in zip(given, targets)
        ]
        for seed, y in zip(seeds, targets):
            if seed is not None and seed.dtype is not y.dtype:
                raise TypeError(f"Gradient type {seed.dtype.name} generated for {y!r} must match its type.")

        def scope(step: TapeStep) -> Any:
            first: Any = step.outputs[0]
            return graph.name_scope(f"{first.op.name}_grad")

        found = backpropagate(_steps_outwards(graph, targets, sources, stops), targets, seeds, sources, scope)
        results = [filled_like(x, 0) if g is None and zero else g for x, g in zip(sources, found)]
        results = nest.map_structure(lambda g: g if g is None else _own(graph, g), results, expand_composites=True)
    return _shaped(sources, results)


def _shaped(sources: Sequence[Any], results: list[Any]) -> list[Any]:
    """Each gradient is known to have the shape of its source."""
    for x, g in zip(sources, results):
        shape = x.shape if x.dtype.is_numpy_compatible else fact_of(x).held
        if isinstance(g, SymbolicTensor) and g.dtype.is_numpy_compatible and g.shape.is_compatible_with(shape):
            g.set_shape(shape)
    return results


def hessians(
    ys: Any, xs: Any, gate_gradients: bool = False, aggregation_method: Any = None, name: str = "hessians"
) -> list[Any]:
    """For each of `xs`, the second derivatives of the sum of `ys`, in a tensor of its shape twice over."""
    from tensorlet.objects.tracing.mapping import map_fn

    def hessian(x: Any, slope: Any) -> Any:
        source = _source(slope.graph, x)
        steps, shape, count = _steps_outwards(slope.graph, [slope], [source], ()), ops.Shape(slope), ops.Size(slope)

        def row(position: Any) -> Any:
            seed = ops.Reshape(ops.Cast(ops.Equal(ops.Range(0, count, 1), position), DstT=slope.dtype), shape)
            (found,) = backpropagate(steps, [slope], [seed], [source])
            return ops.ZerosLike(slope) if found is None else found._as_tensor()

        rows = map_fn(row, ops.Range(0, count, 1), fn_output_signature=slope.dtype)
        return ops.Reshape(rows, ops.ConcatV2([shape, shape], 0))

    slopes = gradients(ys, xs, name=name, unconnected_gradients=UnconnectedGradients.ZERO)
    return [hessian(x, slope._as_tensor()) for x, slope in zip(_listed(xs), slopes)]


def gradients_v1(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """`tf.gradients` with the arguments of version 1."""
    return gradients(ys, xs, grad_ys, name, gate_gradients, aggregation_method, stop_gradients, unconnected_gradients)


def add_gradients(
    graph: Graph,
    ys: Sequence[SymbolicTensor],
    xs: Sequence[SymbolicTensor],
    seeds: Sequence[SymbolicTensor] | None = None,
    prefix: str | None = None,
) -> list[SymbolicTensor | None]:
    """`TF_AddGradientsWithPrefix`: dense gradients, None where they are stopped, and status errors."""
    if prefix is not None and has_scope(graph, prefix):
        raise invalid(f"prefix [{prefix}] conflicts with existing node in the graph named [{prefix}]")
    ancestors = reachable([y._output for y in ys], lambda source: source.node.inputs)
    if apart := [x.name for x in xs if x._output not in ancestors]:
        raise invalid(f"Cannot compute the partial derivative for {apart[0]!r}: it is unreachable from the outputs.")
    for seed, y in zip(seeds or (), ys):
        if seed.dtype is not y.dtype:
            raise invalid(f"The gradient given for {y.name!r} is of type {seed.dtype.name}, not {y.dtype.name}")
    with graph.as_default(), graph.name_scope(None):
        while prefix is None or has_scope(graph, prefix):
            prefix = graph.unique_name("gradients")
        before = integers.set(frozenset(x.dtype for x in xs if x.dtype.is_integer))
        try:
            with graph.name_scope(prefix + "/"):  # with no scope for each step, unlike in Python
                found = backpropagate(_steps(graph, ys, xs, ()), ys, seeds or [None] * len(ys), xs)
                return _shaped(xs, [None if g is None else _own(graph, as_tensor(g)) for g in found])
        except LookupError as error:
            raise errors.NotFoundError(None, None, f"No gradient defined: {error}") from None
        except (TypeError, ValueError) as error:
            raise invalid(str(error)) from None
        finally:
            integers.reset(before)
