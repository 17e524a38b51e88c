"""Running Python code on placeholders, to get a `ConcreteFunction`."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects import nest
from tensorlet.objects.composite import SparseTensorSpec
from tensorlet.objects.concrete import ConcreteFunction, fact_for
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor
from tensorlet.objects.tracing.arguments import is_spec
from tensorlet.objects.tracing.func_graph import FuncGraph, IdentityMatters
from tensorlet.objects.tracing.views import TraceView
from tensorlet.objects.variables import Variable, VariableSpec


def returned(graph: FuncGraph, result: Any) -> Any:
    """What traced code gave, with tensors of `graph` and None for leaves. An operation is made to run, and is None."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Operation):
            graph._targets.append(leaf._node)
        if leaf is None or isinstance(leaf, Operation):
            return None
        if nest.kind_of(leaf) == "composite":
            return leaf
        try:
            return graph.own(as_tensor(leaf))
        except (TypeError, ValueError):
            raise TypeError(
                "A traced function must return tensors, values that convert to tensors, None, or structures of those. "
                f"{graph.name} returned a {type(leaf).__name__}."
            ) from None

    return nest.map_structure(convert, result)


def tensors_of(graph: FuncGraph, result: Any) -> list[Any]:
    return [graph.own(leaf) for leaf in nest.flatten(result, True) if leaf is not None]


def specs_of(result: Any) -> Any:
    return nest.map_structure(lambda leaf: None if leaf is None else nest.spec_of(leaf), result)


class _Variables:
    """What traced code is given for the variables that were `passed`, which are listed by their `alias_id`s.

    Stand-ins let one trace serve any variables. With `pinned`, the code gets the very ones, and the trace is theirs.
    """

    def __init__(self, graph: FuncGraph, passed: Mapping[int, Variable], pinned: bool) -> None:
        self._graph, self._passed, self._pinned = graph, passed, pinned
        self._given: dict[int, Variable] = {}
        graph._stood_in_for = set() if pinned else {id(variable.handle) for variable in passed.values()}

    def argument(self, spec: VariableSpec, name: str) -> Variable:
        graph = self._graph
        graph.inputs.append(handle := graph.placeholder(dtypes.resource, fact_for(spec), name))
        alias = -len(graph.inputs) if spec.alias_id is None else spec.alias_id
        if alias not in self._given and self._pinned and alias in self._passed:
            self._given[alias] = self._passed[alias]
            graph._bind(self._passed[alias].handle, handle)
        elif alias not in self._given:
            self._given[alias] = stand_in = Variable._from_handle(handle, f"{name}:0", spec, spec.trainable)
            graph._owners.append(stand_in)
            vars(stand_in)["ref"] = partial(_reference, weakref.ref(stand_in))
        return self._given[alias]


def _reference(stand_in: Callable[[], Any]) -> Any:
    """A stand-in's `ref`. Code that asks for one keeps something for that very variable, as an optimizer does."""
    variable = stand_in()
    if variable.handle.graph._stood_in_for:
        raise IdentityMatters(variable.handle.graph)
    return Variable.ref(variable)


def declare_extents(dense_shape: Tensor, spec: SparseTensorSpec) -> None:
    """Tells a graph what the spec knows of a sparse tensor's `dense_shape`."""
    if isinstance(dense_shape, SymbolicTensor) and spec.shape.rank is not None:
        known = np.array([extent is not None for extent in spec.shape], bool)
        value = np.array([extent or 0 for extent in spec.shape], np.int64)
        dense_shape._fact = replace(dense_shape._fact, value=value, known=None if known.all() else known)


def _argument(graph: FuncGraph, spec: Any, name: str, variables: _Variables) -> Any:
    if not is_spec(spec):
        return spec
    if isinstance(spec, VariableSpec):
        return variables.argument(spec, name)
    name = getattr(spec, "name", None) or name
    parts = [graph.placeholder(part.dtype, fact_for(part), name) for part in nest.tensor_specs(spec)]
    if isinstance(spec, SparseTensorSpec):
        declare_extents(parts[2], spec)
    graph.inputs += parts
    return nest.fill_specs(spec, parts)


def _positional_names(parameters: inspect.Signature, count: int) -> list[str]:
    listed = parameters.parameters.values()
    names = [p.name for p in listed if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in listed if p.kind is p.VAR_POSITIONAL), "args")
    return [*names, *(f"{rest}_{n}" for n in range(count - len(names)))][:count]


def _named(spec: Any, name: str) -> Any:
    return TensorSpec.from_spec(spec, spec.name or name) if type(spec) is TensorSpec else spec


def trace(
    function: Callable[..., Any],
    name: str,
    signature: Any,
    parameters: inspect.Signature,
    passed: Mapping[int, Variable] | None = None,
) -> ConcreteFunction:
    """`signature` has the types of the positional and the keyword arguments, and `passed` its variables.

    If the code also reaches one of those by another way, tapes must see the two as one, so it is traced again for them.
    """
    run, passed = partial(_trace, function, signature, parameters), passed or {}
    graph = FuncGraph(f"__inference_{name}")
    try:
        return run(graph, _Variables(graph, passed, pinned=False))
    except IdentityMatters as found:
        if found.args[0] is not graph:
            raise
    finally:
        graph._stood_in_for = set()
    graph = FuncGraph(f"__inference_{name}")
    concrete = run(graph, _Variables(graph, passed, pinned=True))
    concrete._pinned = [variable.handle for variable in passed.values()]
    return concrete


def _layout(value: Any) -> Any:
    """Changes if something is put into, or taken out of, a list or dict of tensors."""
    if isinstance(value, dict):
        return [(key, _layout(item)) for key, item in value.items()]
    return [*map(_layout, value)] if isinstance(value, list | tuple) else id(value)


def _trace(
    function: Callable[..., Any],
    signature: Any,
    parameters: inspect.Signature,
    graph: FuncGraph,
    variables: _Variables,
) -> ConcreteFunction:
    types, keyword_types = signature
    names = _positional_names(parameters, len(types))

    def stand_in(structure: Any, name: str) -> Any:
        if not any(map(is_spec, nest.flatten(structure))):
            return structure
        return nest.map_structure(lambda spec: _argument(graph, spec, name, variables), structure)

    graph.see_collections()
    with graph.tracing():
        args = [*map(stand_in, types, names)]
        kwargs = {key: stand_in(keyword_types[key], key) for key in sorted(keyword_types)}
        copied = [
            x
            for x, given in zip([*args, *kwargs.values()], [*types, *map(keyword_types.get, kwargs)])
            if x is not given
        ]
        before = _layout(copied)
        result = returned(graph, function(*args, **kwargs))
        if _layout(copied) != before:
            raise ValueError(
                f"{graph.name} changes a list or dict that it was passed, but the caller's own would stay "
                "as it was. Change a copy, and return that."
            )
        graph.outputs = tensors_of(graph, result)
    graph.finish()
    arguments = set(graph.inputs)
    captures = [(outer, inner) for outer, inner in graph.captures if inner not in arguments]
    graph.inputs += [inner for _, inner in captures]
    graph.around = None
    view = TraceView(graph, graph.inputs.copy(), graph.outputs.copy())
    signature = [*map(_named, types, names)], {key: _named(spec, key) for key, spec in keyword_types.items()}
    captured: list[Tensor] = [outer for outer, _ in captures]
    return ConcreteFunction(view.function, captured, signature, specs_of(result), parameters=parameters)
