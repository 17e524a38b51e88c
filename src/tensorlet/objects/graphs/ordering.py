"""`tf.name_scope`, `tf.control_dependencies` and `tf.group`, which matter only while a graph is built."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FunctionType
from typing import Any

from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import scoped, state
from tensorlet.core.raw import ops
from tensorlet.core.type_specs import CompositeTensor
from tensorlet.objects import nest
from tensorlet.objects.graphs.graph import building
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor


def name_scope(name: str) -> AbstractContextManager[str]:
    """Prefixes the names of the nodes and variables that are made in the block."""
    if not isinstance(name, str):
        raise ValueError("name for name_scope must be a string.")
    return _eager_name_scope(name) if state.graph is None else state.graph.name_scope(name)


@contextmanager
def _eager_name_scope(name: str) -> Iterator[str]:
    prefix = name if name[-1:] in ("", "/") else f"{state.name_prefix}{name}/"
    with scoped(name_prefix=prefix):
        yield prefix


def get_current_name_scope() -> str:
    """The enclosing name scopes, joined by slashes."""
    graph = state.graph
    return (state.name_prefix if graph is None else graph._scope_outside + graph._entered.prefix).removesuffix("/")


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Nodes that are made in the block run after `control_inputs`."""
    if state.graph is not None:
        return state.graph.control_dependencies(control_inputs)
    for item in control_inputs or ():
        if isinstance(item, FunctionType):  # as in TensorFlow, code for both modes may pass what it would have run
            item()
    return nullcontext()


def group(*inputs: Any, name: str | None = None) -> Operation | None:
    """An operation that runs all of `inputs`; None if they have run already, eagerly."""
    flat = nest.flatten(inputs, True)
    if state.graph is None and not any(isinstance(x, Operation | SymbolicTensor) for x in flat):
        return None
    with building(flat) as graph, graph.control_dependencies(flat):
        return ops.NoOp(name=name or "group_deps")


def no_op(name: str | None = None) -> Operation | None:
    return group(name=name or "NoOp")


def tuple(tensors: Sequence[Any], control_inputs: Iterable[Any] | None = None, name: str | None = None) -> list[Any]:
    """The same values, of which none is given before all are computed and `control_inputs` have run."""
    if state.graph is None:
        return list(tensors)
    values = [x if x is None or isinstance(x, Operation | CompositeTensor) else as_tensor(x) for x in tensors]
    awaited = [x for x in nest.flatten([values, list(control_inputs or ())], True) if x is not None]
    if not awaited:
        raise ValueError(f"There is nothing to wait for in {tensors!r}.")

    def after(x: Any) -> Any:
        return x if x is None else group(x) if isinstance(x, Operation) else ops.Identity(x)

    with name_scope(name or "tuple"), control_dependencies([group(awaited)]):
        return nest.map_structure(after, values, expand_composites=True)
