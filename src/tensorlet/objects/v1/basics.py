"""The small everyday functions of version 1, which work on the default graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tensorlet.base.moved import moved_names
from tensorlet.core.conversion import as_indices, as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest, values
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
    known = TensorShape(None if shape is None else [None if size == -1 else size for size in shape])
    if known.is_fully_defined():
        extents = placeholder_with_default(as_tensor(known, "int64"), [rank], scope + "shape")
    else:
        extents = placeholder("int64", [rank], scope + "shape")
    result = SparseTensor(indices, placeholder(dtype, [None], scope + "values"), extents)
    result.set_shape(known)
    return result


def graph_of(values: Any) -> AbstractContextManager[Any]:
    """Makes the graph of some values current, if any has one."""
    symbolic = [value for value in values or () if hasattr(value, "graph")]
    return building(symbolic) if symbolic else nullcontext()


@contextmanager
def name_scope(name: str | None, default_name: str | None = None, values: Any = None) -> Iterator[str]:
    """Outside graphs it prefixes both eager variables and the nodes of the default graph."""
    if not isinstance(default_name, str | None):
        raise TypeError(f"`default_name` must be a string, not {default_name!r}. Pass tensors as `values=`.")
    if name is None and default_name is None and values is not None:
        raise ValueError("With `values`, give `name` or `default_name`.")
    name = default_name if name is None else name
    with (
        graph_of(values),
        get_default_graph().name_scope(name) as scope,
        ordering.name_scope(name or "") if state.graph is None else nullcontext(),
    ):
        yield scope


def resource_variables_enabled() -> bool:
    """New variables are always resource variables."""
    return True


def enable_resource_variables() -> None:
    """They cannot be disabled, so this is never needed."""


def op_scope(values: Any, name: str | None, default_name: str | None = None) -> AbstractContextManager[str]:
    return name_scope(name, default_name, values)


def add_check_numerics_ops() -> Any:
    """An operation that checks every float tensor of the default graph for NaN and infinity."""
    if state.graph is None:
        raise RuntimeError("Only the tensors of a graph can be checked in this way.")
    checks: list[Tensor] = []
    for tensor in [x for op in state.graph.get_operations() for x in op.outputs if x.dtype.is_floating]:
        with ordering.control_dependencies(checks[-1:]):  # so that the first bad tensor is the one named
            checks.append(ops.CheckNumerics(tensor, message=tensor.name))
    return group(checks)


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    return get_default_graph().colocate_with(op, ignore_existing)


def assign(ref: Any, value: Any, validate_shape: Any = None, use_locking: Any = None, name: str | None = None) -> Any:
    if type(ref) is SymbolicTensor:
        return ops.Assign(ref, value, validate_shape=validate_shape, name=name)
    return ref.assign(value, name=name)


def assign_add(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
    return ops.AssignAdd(ref, value, name=name) if type(ref) is SymbolicTensor else ref.assign_add(value, name=name)


def assign_sub(ref: Any, value: Any, use_locking: Any = None, name: str | None = None) -> Any:
    return ops.AssignSub(ref, value, name=name) if type(ref) is SymbolicTensor else ref.assign_sub(value, name=name)


def _scatter(kind: str) -> Callable[..., Any]:
    locks = kind.endswith("update")

    def scatter(ref: Any, indices: Any, updates: Any, use_locking: bool = locks, name: str | None = None) -> Any:
        """Changes the rows of a variable at `indices`, or for the `nd` forms the parts that they lead to."""
        if type(ref) is SymbolicTensor:
            return getattr(ops, kind.title().replace("_", ""))(ref, indices, updates, name=name)
        if "_nd_" in kind:
            return getattr(ref, kind)(indices, updates, name=name)
        return getattr(ref, kind)(IndexedSlices(as_tensor(updates, ref.dtype), as_indices(indices)), name=name)

    scatter.__name__ = scatter.__qualname__ = kind
    return scatter


scatter_update, scatter_add, scatter_sub, scatter_mul, scatter_div, scatter_min, scatter_max = (
    _scatter(f"scatter_{kind}") for kind in ("update", "add", "sub", "mul", "div", "min", "max")
)
scatter_nd_update, scatter_nd_add, scatter_nd_sub = (_scatter(f"scatter_nd_{k}") for k in ("update", "add", "sub"))
batch_scatter_update = _scatter("batch_scatter_update")


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    return ops.CountUpTo(ref, limit=limit, name=name) if type(ref) is SymbolicTensor else ref.count_up_to(limit)


def container(container_name: str) -> AbstractContextManager[None]:
    return get_default_graph().container(container_name)


def Print(
    input_: Any, data: Any, message: Any = None, first_n: Any = None, summarize: Any = None, name: str | None = None
) -> Tensor:
    """Gives `input_`, and whenever it does, prints `data` to standard error."""
    return ops.Print(input_, list(data), message=message, first_n=first_n, summarize=summarize, name=name)


def convert_to_tensor_or_indexed_slices(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    """A composite tensor of any kind is given back as it is."""
    if nest.kind_of(value) != "composite":
        return convert_to_tensor(value, dtype, name)
    if dtype is not None and value.dtype != dtype:
        raise ValueError(f"Conversion requested dtype {dtype} for a {type(value).__name__} of {value.dtype.name}.")
    return value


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


def model_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def report_uninitialized_variables(var_list: Any = None, name: str = "report_uninitialized_variables") -> Tensor:
    """A vector of their names; by default among the global and local variables."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    with name_scope(name):
        names = values.constant([v.name.removesuffix(":0") for v in variables], "string")
        return names[~ops.Pack([v.is_initialized() for v in variables])] if variables else names


def assert_variables_initialized(var_list: Any = None) -> Tensor | None:
    """A tensor whose computation fails if one of them has no value."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    return ops.Pack([ops.Size(variable.read_value()) for variable in variables]) if variables else None


def variables_initializer(var_list: Sequence[Any], name: str = "init") -> Operation | None:
    return group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation | None:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation | None:
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation | None:
    return group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


__getattr__ = moved_names("tf_functions.version1", "where")
