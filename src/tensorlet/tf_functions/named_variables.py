"""`tf.compat.v1.get_variable`: variables that are found again by name."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.v1.basics import add_to_collection, executing_eagerly_outside_functions, name_scope
from tensorlet.objects.v1.partitions import PartitionedVariable, cuts
from tensorlet.objects.v1.variable_scopes import AUTO_REUSE, make_variable, scoped_name, variable_scope, variable_store
from tensorlet.objects.v1.variables import mark_as_part
from tensorlet.objects.variables import SaveSliceInfo, VariableAggregation, VariableSynchronization
from tensorlet.tf_functions.random.version1_initializers import glorot_uniform, zeros


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Sequence[str] | None = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: Any = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
    **others: Any,
) -> Any:
    """Makes a variable, or under a scope with `reuse` finds it. The default initializer is Glorot's, or zeros.

    Eagerly, outside templates, it always makes one. The `others` are `tf.Variable`'s.
    """
    scope = variable_store().current.scope
    if initializer is not None and not callable(initializer):
        given = (initializer := as_tensor(initializer, dtype_hint=dtype)).dtype
        if dtype is not None and given != dtype:
            raise ValueError(f"The first value of {name} is of {given.name}, not of {dtype!r}.")
        dtype = given
    own = {"dtype": dtype, "initializer": initializer, "regularizer": regularizer, "caching_device": caching_device}
    own |= {"partitioner": partitioner, "use_resource": use_resource, "constraint": constraint}
    options = {key: getattr(scope, key) if value is None else value for key, value in own.items()}
    options |= {"name": scoped_name(name), "shape": shape, "reuse": state.graph is not None and scope.reuse}
    options |= {"trainable": synchronization is not VariableSynchronization.ON_READ if trainable is None else trainable}
    options |= {"collections": collections, "validate_shape": validate_shape}
    options |= {"synchronization": synchronization, "aggregation": aggregation, **others}
    if (custom_getter := custom_getter or scope.custom_getter) is None:
        return _get(**options)
    if not callable(custom_getter):
        raise ValueError(f"A custom getter is a function, not {custom_getter!r}.")
    if options["constraint"] is None and not _takes(custom_getter, "constraint"):
        del options["constraint"]
    with name_scope(None):
        return custom_getter(getter=_get, **options)


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = False,
    collections: Sequence[str] | None = None,
    **options: Any,
) -> Any:
    """One that is neither trained nor saved."""
    keys = [*(collections or ()), GraphKeys.LOCAL_VARIABLES]
    return get_variable(name, shape, dtype, initializer, regularizer, False, keys, **options)


def no_regularizer(_: Any) -> None:
    """Keeps a variable from its scope's regularizer."""


def create_partitioned_variables(
    shape: Any,
    slicing: Sequence[int],
    initializer: Any,
    dtype: Any = dtypes.float32,
    trainable: bool = True,
    collections: Sequence[str] | None = None,
    name: str | None = None,
    reuse: Any = None,
) -> list[Any]:
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as scope:
        options = {"trainable": trainable, "collections": collections, "reuse": scope.reuse}
        return list(_get(scope.name, shape, dtype, initializer, partitioner=lambda **_: slicing, **options))


def _takes(function: Any, keyword: str) -> bool:
    return any(p.name == keyword or p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def _get(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: bool | None = None,
    collections: Sequence[str] | None = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: Any = None,
    part: SaveSliceInfo | None = None,
    **options: Any,
) -> Any:
    """The getter that a custom one is given. `name` is the full name."""
    store, shape, dtype = variable_store(), TensorShape(shape), dtypes.as_dtype(dtype or dtypes.float32)
    known = store.variables if store.current.kept is None else store.current.kept
    if state.graph is None or store.current.kept is not None:
        known, reuse = {} if store.current.kept is None else known, AUTO_REUSE
    if name in known:
        found = known[name]
        if not reuse:
            raise ValueError(f"Variable {name} already exists, disallowed. Did you mean to set reuse in the scope?")
        if not shape.is_compatible_with(found.shape) or found.dtype != dtype:
            raise ValueError(
                f"Trying to share variable {name} with shape {shape} and dtype {dtype.name}, but it is {found!r}."
            )
        return found
    if reuse is True:
        raise ValueError(f"Variable {name} does not exist, or was not created with tf.get_variable().")
    if initializer is not None and not callable(initializer):
        if shape and partitioner is None:
            raise ValueError("A variable whose initializer is a value takes its shape from that.")
        shape = shape.merge_with((initializer := as_tensor(initializer, dtype_hint=dtype)).shape)
    if partitioner is not None and shape.rank != 0:
        if not callable(partitioner) or not shape.is_fully_defined():
            raise ValueError(f"To partition {name}, the partitioner must be callable and the shape fully defined.")
        axis, places = cuts(shape, partitioner(shape=shape, dtype=dtype))
        get: Any = partial(_get, dtype=dtype, regularizer=regularizer, reuse=reuse, collections=collections, **options)
        parts = []
        for n, (offset, size) in enumerate(places):
            first = ops.Slice(initializer, offset, size) if isinstance(initializer, Tensor) else initializer
            info = SaveSliceInfo(name, shape.as_list(), offset, size)
            size = None if isinstance(first, Tensor) else size  # type: ignore[assignment]
            parts.append(get(f"{name}/part_{n}", shape=size, initializer=first, trainable=trainable, part=info))
        return known.setdefault(name, PartitionedVariable(name, shape, dtype, parts, axis))
    first = initializer if isinstance(initializer, Tensor) else _first_value(name, initializer, shape, dtype, part)
    with name_scope(None):
        options |= {"name": name, "validate_shape": validate_shape, "caching_device": caching_device}
        variable = make_variable(first, trainable, collections, **options)
        if part is not None:
            mark_as_part(variable, part)
        if regularizer and state.graph is not None:
            with nullcontext() if executing_eagerly_outside_functions() else init_scope():
                with name_scope(f"{name}/Regularizer/"):
                    loss = regularizer(variable)
                if loss is not None:
                    add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return known.setdefault(name, variable)


def _first_value(name: str, initializer: Any, shape: TensorShape, dtype: dtypes.DType, part: Any) -> Any:
    if initializer is None and not (dtype.is_floating or dtype.is_integer or dtype.is_bool or dtype is dtypes.string):
        raise ValueError(f"There is no default initializer for {name}, of {dtype.name}.")
    make: Any = initializer or (glorot_uniform() if dtype.is_floating else zeros())
    make = make() if isinstance(make, type) else make
    if not shape.is_fully_defined():
        parameters = inspect.signature(make).parameters.values()
        if any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters):
            raise ValueError(f"Shape of a new variable ({name}) must be fully defined, but instead was {shape}.")
        return lambda: as_tensor(make(), dtype_hint=dtype)
    options: dict[str, Any] = {"dtype": dtype}
    if "partition_info" in inspect.signature(make).parameters:
        options["partition_info"] = part and SimpleNamespace(full_shape=part.full_shape, var_offset=part.var_offset)
    return lambda: as_tensor(make(shape.as_list(), **options), dtype_hint=dtype)
