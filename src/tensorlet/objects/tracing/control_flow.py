"""Branches and loops. Eagerly they are Python's; in a graph, If, Case and While nodes with traced functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import dispatch, state
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.graph.form import callees
from tensorlet.objects import nest
from tensorlet.objects.graphs.graph import building
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.tensor_array import TensorArray
from tensorlet.objects.tracing import effects
from tensorlet.objects.tracing.func_graph import FuncGraph, fact_of
from tensorlet.objects.tracing.traces import returned, specs_of, tensors_of
from tensorlet.objects.tracing.views import TraceView


def runs_eagerly(*values: Any) -> bool:
    return state.graph is None and not any(isinstance(x, SymbolicTensor) for x in nest.flatten(values, True))


def _views(graphs: Sequence[FuncGraph]) -> tuple[list[TraceView], list[Tensor]]:
    """Functions that all take their own inputs and then everything that any of them captures; and those captures."""
    for graph in graphs:
        graph.finish()
    shared = list({id(x): x for graph in graphs for x in graph.external_captures}.values())
    for graph in graphs:
        graph.inputs += [graph._take(x, fact_of(x)) for x in shared]
    return [TraceView(graph, graph.inputs.copy(), graph.outputs.copy()) for graph in graphs], shared


def _emit(op: str, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None) -> Sequence[Any]:
    stateful = any(effects.of_function(function).stateful for function in callees(attrs))
    return dispatch(op if stateful else f"Stateless{op}", inputs, attrs, name)


def emit_branches(selector: Tensor, graphs: Sequence[FuncGraph], name: str | None, is_case: bool) -> Sequence[Any]:
    """The node for traced branches whose `outputs` are alike. An If's first graph is that for true."""
    views, captures = _views(graphs)
    functions = tuple(view.function for view in views)
    facts = [fact_of(y) for y in graphs[0].outputs]
    for graph in graphs[1:]:
        facts = [fact.either(fact_of(y)) for fact, y in zip(facts, graph.outputs)]
    attrs: dict[str, Any] = {"branches": functions} if is_case else dict(zip(("then_branch", "else_branch"), functions))
    attrs |= {"Tout": tuple(y.dtype for y in graphs[0].outputs), "output_shapes": tuple(f.shape for f in facts)}
    outputs = _emit("Case" if is_case else "If", [selector, *captures], attrs, name)
    for output, fact in zip(outputs, facts):
        output._fact = fact
    return outputs


def emit_loop(test: FuncGraph, body: FuncGraph, initial: Sequence[Tensor], name: str | None) -> Sequence[Any]:
    """The node for a traced condition and body, whose `inputs` are the state. Captures go round unchanged."""
    (test_view, view), captures = _views([test, body])
    view.outputs += view.inputs[len(initial) :]
    attrs = {"cond": test_view.function, "body": view.function, "output_shapes": tuple(x.shape for x in view.inputs)}
    outputs = _emit("While", [*initial, *captures], attrs, name)
    for output, before, after in zip(outputs, view.inputs, view.outputs):
        output._fact = replace(fact_of(before), held=fact_of(after).held)
    return outputs[: len(initial)]


def _require_callable(**functions: Any) -> None:
    for key, function in functions.items():
        if not callable(function):
            raise TypeError(f"`{key}` must be callable, but is {function!r}.")


def packed(models: Sequence[Any], tensors: Sequence[Any]) -> Any:
    """`tensors` in the structure that the models have. A composite takes the type that is common to them."""
    remaining = iter(tensors)

    def fill(first: Any, *others: Any) -> Any:
        if first is None or isinstance(first, Tensor):
            return first if first is None else next(remaining)
        spec = nest.spec_of(first)
        for other in map(nest.spec_of, others):
            if isinstance(first, TensorArray):
                spec = spec.either(other)
            elif other != spec:
                spec = spec.most_specific_common_supertype([other]) or spec
        return nest.fill_specs(spec, remaining)

    return nest.map_structure(fill, *models, check_types=False)


def _with_operations_as(value: Any, branch: Callable[[], Any]) -> Any:
    """Calls a branch. As in TensorFlow, an operation among its results is made to run, and gives `value`."""
    result = branch()
    if not (operations := [leaf for leaf in nest.flatten(result) if isinstance(leaf, Operation)]):
        return result
    if state.graph._orders_updates:
        returned(state.graph, operations)

    def after(leaf: Any) -> Any:
        if not isinstance(leaf, Operation):
            return leaf
        with state.graph.control_dependencies([leaf] if leaf.graph is state.graph else []):
            return ops.Identity(value)

    return nest.map_structure(after, result)


def _branches(selector: Any, functions: Sequence[Callable[[], Any]], name: str, is_case: bool) -> Any:
    with building([selector]) as outer, outer.name_scope(name) as scope:
        graphs, results = [FuncGraph(f"{name}_branch", inline=True) for _ in functions], []
        for graph, function in zip(graphs, functions):
            with graph.tracing():
                results.append(returned(graph, _with_operations_as(selector, function)))
                graph.outputs = tensors_of(graph, results[-1])
            if strays := [x for x in graph.external_captures if getattr(x, "graph", None) in graphs]:
                raise ValueError(f"{strays[0]!r} was made in one branch of {name}, and is accessed from another.")
        for result in results[1:]:
            try:
                nest.assert_same_structure(results[0], result, expand_composites=True)
            except (TypeError, ValueError) as error:
                raise TypeError(f"The branches of {name} must return the same structure. {error}") from None
            first, other = ([getattr(y, "dtype", None) for y in nest.flatten(r, True)] for r in (results[0], result))
            if first != other:
                raise TypeError(f"The branches of {name} must return the same dtypes, but gave {first} and {other}.")
        return packed(results, emit_branches(selector, graphs, scope, is_case))


def branch_results(pred: Tensor, graphs: Sequence[FuncGraph], results: Sequence[Any], scope: str) -> Any:
    """Chooses between the like results of two branches that have been traced."""
    for graph, result in zip(graphs, results):
        graph.outputs = tensors_of(graph, result)
    return packed(results, emit_branches(pred, graphs, scope, False))


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """The result of `true_fn()` or of `false_fn()`. Only the chosen one has effects."""
    _require_callable(true_fn=true_fn, false_fn=false_fn)
    if runs_eagerly(pred):
        return true_fn() if pred else false_fn()
    pred = as_tensor(pred)
    return _branches(pred if pred.shape.rank == 0 else ops.Squeeze(pred), [true_fn, false_fn], name or "cond", False)


def switch_case(branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case") -> Any:
    """Calls the function with that index, or for any other index `default`, which is by default the last function."""
    pairs = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    pairs = list(enumerate(pairs)) if all(map(callable, pairs)) else sorted(pairs, key=lambda pair: pair[0])
    if not pairs or [key for key, _ in pairs] != list(range(len(pairs))):
        raise ValueError(f"Branch indices must be 0, 1, 2 and so on, but are {[key for key, _ in pairs]}.")
    functions = [function for _, function in pairs] + ([] if default is None else [default])
    _require_callable(**{f"branch {n}": function for n, function in enumerate(functions)})
    index = as_tensor(branch_index)
    if not index.dtype.is_integer:
        raise TypeError(f"`branch_index` must be an integer tensor, not {index.dtype.name}.")
    if runs_eagerly(index):
        return functions[int(index) if 0 <= int(index) < len(functions) else -1]()
    if index.dtype is not dtypes.int32:
        index = ops.Cast(ops.Maximum(ops.Minimum(ops.Cast(index, DstT=dtypes.int64), 2**30), -1), DstT=dtypes.int32)
    return _branches(index, functions, name, True)


def case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, strict: bool = False, name: str = "case"
) -> Any:
    """Calls the function of the first true predicate, or else `default`. With `exclusive`, two true are an error."""
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    if not all(isinstance(pair, tuple) and len(pair) == 2 and callable(pair[1]) for pair in pairs):
        raise TypeError("Each entry in `pred_fn_pairs` must be a tuple of a predicate and a callable.")
    flags = ops.Cast(ops.Pack([as_tensor(pred, dtypes.bool) for pred, _ in pairs]), DstT=dtypes.int32)
    count, checks = ops.Sum(flags, 0), []
    if exclusive:
        checks.append(
            ops.Assert(count <= 1, ["Input error: exclusive=True, but more than one condition holds:", flags])
        )
    if default is None:
        checks.append(ops.Assert(count >= 1, ["Input error: there is no default, and no condition holds:", flags]))
    index = ops.Sum(ops.Cast(ops.Equal(ops.Cumsum(flags, 0), 0), DstT=dtypes.int32), 0)
    if isinstance(index, SymbolicTensor):
        with index.graph.control_dependencies(checks):
            index = ops.Identity(index)
    functions = [partial(_with_operations_as, True, function) for _, function in pairs]
    result = switch_case(index, functions, default and partial(_with_operations_as, False, default), name)
    single = not strict and type(result) in (list, tuple) and len(result) == 1
    return result[0] if single else result


def _converted(value: Any, like: Any = None) -> Any:
    if value is None or nest.kind_of(value) == "composite":
        return value
    return as_tensor(value, dtype_hint=getattr(like, "dtype", None))


def _next_state(before: Sequence[Any], result: Any) -> list[Any]:
    """A body may give its one variable bare."""
    bare = not isinstance(result, list | tuple) or (len(before) == 1 and len(result) != 1)
    after = [result] if bare else list(result)
    nest.assert_same_structure(list(before), after, check_types=False, expand_composites=True)
    return after


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds, at most `maximum_iterations` times."""
    _require_callable(cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise (ValueError if isinstance(loop_vars, list | tuple) else TypeError)(
            "`loop_vars` must be a list of values."
        )
    limit = None if maximum_iterations is None else as_tensor(maximum_iterations)
    if limit is not None and limit.shape.rank not in (0, None):
        raise ValueError(f"`maximum_iterations` must be a scalar. Received shape: {limit.shape}")
    if runs_eagerly(loop_vars, limit):
        return _python_loop(cond, body, loop_vars, None if limit is None else int(limit))
    with building(nest.flatten([loop_vars, limit], True)) as outer, outer.name_scope(name or "while") as scope:
        initial = nest.map_structure(_converted, list(loop_vars))
        results = _traced_loop(cond, body, initial, invariant_shapes(initial, shape_invariants), limit, scope)
        if not back_prop:
            results = nest.map_structure(
                lambda y: y if y is None else ops.StopGradient(y), results, expand_composites=True
            )
    return nest.rebuilt(loop_vars, results)


def _python_loop(cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Any, limit: int | None) -> Any:
    values, result, count = list(loop_vars), loop_vars, 0
    while (limit is None or count < limit) and cond(*values):
        result = body(*values)
        values, count = _next_state(values, result), count + 1
    return nest.map_structure(_converted, result if isinstance(result, list | tuple) else values)


def invariant_shapes(initial: Any, given: Any) -> list[TensorShape]:
    """The shape that each flat tensor of the state keeps."""
    if given is None:
        return [spec.shape for spec in nest.tensor_specs(specs_of(initial))]
    if (items := nest.children(initial)) is not None:
        shapes = nest.children(given)
        if shapes is None or len(shapes) != len(items):
            raise ValueError(f"`shape_invariants` must have the structure of `loop_vars`, but has {given!r}.")
        return [shape for pair in zip(items, shapes) for shape in invariant_shapes(*pair)]
    if nest.kind_of(given) == "spec" or isinstance(given, TensorSpec):
        return [spec.shape for spec in nest.tensor_specs(given)]
    if not isinstance(initial, Tensor):
        return invariant_shapes(initial, None)
    if not initial.shape.is_subtype_of(TensorShape(given)):
        raise ValueError(f"The shape invariant {given} does not fit the initial shape {initial.shape} of its variable.")
    return [TensorShape(given)]


def _traced_loop(
    cond: Any, body: Any, initial: list[Any], shapes: list[TensorShape], limit: Tensor | None, scope: str
) -> list[Any]:
    flat = [x for x in nest.flatten(initial, True) if x is not None]
    facts = [replace(fact_of(x), shape=shape) for x, shape in zip(flat, shapes, strict=True)]
    if limit is not None:
        flat.append(as_tensor(0, limit.dtype))
        facts.append(fact_of(flat[-1]))
    test, step = FuncGraph(f"{scope}cond", inline=True), FuncGraph(f"{scope}body", inline=True)
    for graph in (test, step):
        graph.inputs = [graph.placeholder(x.dtype, fact) for x, fact in zip(flat, facts)]
    with test.tracing():
        proceed = as_tensor(cond(*packed([initial], test.inputs)))
        proceed = proceed if proceed.shape.rank == 0 else ops.Squeeze(proceed)
        if proceed.dtype is not dtypes.bool or proceed.shape.rank:
            message = f"The condition of a loop must be one bool, not {proceed.dtype.name} of shape {proceed.shape}"
            raise errors.InvalidArgumentError(None, None, message)
        test.outputs = [test.own(proceed if limit is None else ops.LogicalAnd(test.inputs[-1] < limit, proceed))]
    with step.tracing():
        after = _next_state(initial, body(*packed([initial], step.inputs)))
        after = nest.map_structure(lambda x, y: _converted(y, x), initial, after, check_types=False)
        step.outputs = tensors_of(step, [after, [] if limit is None else step.inputs[-1] + 1])
    for position, (x, y) in enumerate(zip(step.inputs, step.outputs, strict=True)):
        if x.dtype is not y.dtype:
            raise TypeError(f"Loop variable {position} enters as {x.dtype.name}, but the body makes it {y.dtype.name}.")
        if not y.shape.is_subtype_of(x.shape):
            raise ValueError(
                f"Loop variable {position} enters the loop with shape {x.shape}, but has shape {y.shape} after one "
                "iteration. To allow the shape to vary, use the `shape_invariants` argument of tf.while_loop."
            )
    outputs = emit_loop(test, step, flat, scope)
    return packed([after, initial], outputs)
