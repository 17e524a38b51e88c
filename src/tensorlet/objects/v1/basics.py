"""The small everyday functions of version 1, which work on the default graph."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tensorlet.base.moved import moved_names
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects import values
from tensorlet.objects.composite import SparseTensor
from tensorlet.objects.graphs import ordering
from tensorlet.objects.graphs.graph import building, get_default_graph, placeholder
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import group
from tensorlet.objects.graphs.symbolic import Operation, SymbolicTensor


def executing_eagerly_outside_functions() -> bool:
    return getattr(state.graph, "_outside", {"graph": state.graph})["graph"] is None


def convert_to_tensor(
    value: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None, dtype_hint: Any = None
) -> Tensor:
    return values.convert_to_tensor(value, dtype, dtype_hint or preferred_dtype, name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    with building([input]):
        return ops.PlaceholderWithDefault(input, shape=TensorShape(shape), name=name)


def sparse_placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> SparseTensor:
    """Feed it a `SparseTensorValue`."""
    rank, scope = None if shape is None else len(shape), f"{name}/" if name else ""
    indices = placeholder("int64", [None, rank], scope + "indices")
    result = SparseTensor(
        indices, placeholder(dtype, [None], scope + "values"), placeholder("int64", [rank], scope + "shape")
    )
    result.set_shape(None if shape is None else [None if size == -1 else size for size in shape])
    return result


def graph_of(values: Any) -> AbstractContextManager[Any]:
    """Makes the graph of some values current, if any has one."""
    symbolic = [value for value in values or () if hasattr(value, "graph")]
    return building(symbolic) if symbolic else nullcontext()


@contextmanager
def name_scope(name: str | None, default_name: str | None = None, values: Any = None) -> Iterator[str]:
    """Outside graphs it prefixes both eager variables and the nodes of the default graph."""
    name = default_name if name is None else name
    with (
        graph_of(values),
        get_default_graph().name_scope(name) as scope,
        ordering.name_scope(name or "") if state.graph is None else nullcontext(),
    ):
        yield scope


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    return get_default_graph().colocate_with(op, ignore_existing)


def assign(ref: Any, value: Any, validate_shape: Any = None, use_locking: Any = None, name: str | None = None) -> Any:
    if isinstance(ref, SymbolicTensor):
        return ops.Assign(ref, value, validate_shape=validate_shape, name=name)
    return ref.assign(value, name=name)


def assign_add(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
    return ops.AssignAdd(ref, value, name=name) if isinstance(ref, SymbolicTensor) else ref.assign_add(value, name=name)


def assign_sub(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
    return ops.AssignSub(ref, value, name=name) if isinstance(ref, SymbolicTensor) else ref.assign_sub(value, name=name)


def is_variable_initialized(variable: Any) -> Tensor:
    return as_tensor(variable.is_initialized())


def add_to_collection(name: Any, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)


def global_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def variables_initializer(var_list: Sequence[Any], name: str = "init") -> Operation | None:
    return group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation | None:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation | None:
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation | None:
    return group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


__getattr__ = moved_names("tf_functions.version1", "where")
