"""`tf.compat.v1.get_variable`: variables that are found again by name."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.shapes import TensorShape
from tensorlet.objects.graphs.graph import building
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.v1.basics import add_to_collection, executing_eagerly_outside_functions
from tensorlet.objects.v1.variable_scopes import make_variable, scoped_name, variable_store
from tensorlet.objects.variables import Variable
from tensorlet.tf_functions.random.initializers import refuse_partitions
from tensorlet.tf_functions.random.version1_initializers import glorot_uniform, zeros


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Sequence[str] | None = None,
    *,
    use_resource: Any = None,
    constraint: Any = None,
    partitioner: None = None,
    **options: Any,
) -> Variable:
    """Makes a variable, or under a scope with `reuse` finds it. The default initializer is Glorot's, or zeros.

    The `options`, such as `synchronization`, are `tf.Variable`'s.
    """
    refuse_partitions({"partitioner": partitioner})
    store = variable_store()
    scope = store.current.scope
    name, shape = scoped_name(name), TensorShape(shape)
    if name in store.variables:
        found = store.variables[name]
        if not scope.reuse:
            raise ValueError(f"Variable {name} already exists, disallowed. Did you mean to set reuse in the scope?")
        if not shape.is_compatible_with(found.shape) or (dtype is not None and found.dtype != dtype):
            raise ValueError(
                f"Trying to share variable {name} with shape {shape} and dtype {dtype}, but it is {found!r}."
            )
        return found
    if scope.reuse is True:
        raise ValueError(f"Variable {name} does not exist, or was not created with tf.get_variable().")
    initializer = scope.initializer if initializer is None else initializer
    if initializer is None or callable(initializer):
        if not shape.is_fully_defined():
            raise ValueError(f"Shape of a new variable ({name}) must be fully defined, but instead was {shape}.")
        dtype = dtypes.as_dtype(dtype or scope.dtype)
        make = initializer or (glorot_uniform() if dtype.is_floating else zeros())
        make = make() if isinstance(make, type) else make
        initializer = lambda: make(shape.as_list(), dtype=dtype)  # noqa: E731
    with building() as graph, graph.name_scope(None):
        options |= {"name": name, "dtype": dtype, "constraint": constraint}
        variable = make_variable(initializer, trainable, collections, **options)
        with nullcontext() if executing_eagerly_outside_functions() else init_scope():
            if (regularizer := regularizer or scope.regularizer) and (loss := regularizer(variable)) is not None:
                add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return store.variables.setdefault(name, variable)
