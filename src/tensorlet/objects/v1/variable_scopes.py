"""`get_variable` and `variable_scope`: variables that are found again by name."""

from __future__ import annotations

import enum
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.objects.graphs.graph import building, get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.v1.basics import add_to_collection, executing_eagerly_outside_functions, graph_of, name_scope
from tensorlet.objects.variables import Variable

Initializer = Callable[..., Any]


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


@dataclass
class VariableScope:
    reuse: Any = False
    name: str = ""
    initializer: Any = None
    regularizer: Any = None
    dtype: Any = dtypes.float32

    def reuse_variables(self) -> None:
        self.reuse = True


class _Current(threading.local):
    def __init__(self) -> None:
        self.scope = VariableScope()
        self.opened: set[str] = set()
        """The names that a `default_name` avoids. Those inside a scope are free again once it is left."""


@dataclass
class _Store:
    variables: dict[str, Variable] = field(default_factory=dict)
    current: _Current = field(default_factory=_Current)


def _store() -> _Store:
    return get_default_graph()._home._collections.setdefault((_Store,), [_Store()])[0]


def get_variable_scope() -> VariableScope:
    return _store().current.scope


@contextmanager
def variable_scope(
    name_or_scope: Any,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    *,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Prefixes the names of `get_variable`, and sets its defaults. Reuse is inherited."""
    if name_or_scope is None and default_name is None:
        raise TypeError("If default_name is None then name_or_scope is required")
    if name_or_scope is None and reuse:
        raise ValueError("reuse=True cannot be used without a name_or_scope")
    again = isinstance(name_or_scope, VariableScope)
    last: Any = (
        name_or_scope.name.rpartition("/")[2] if again else default_name if name_or_scope is None else name_or_scope
    )
    with graph_of(values), name_scope(last) if auxiliary_name_scope and last else nullcontext():
        current = _store().current
        outer = current.scope
        prefix, name, number = outer.name + "/" if outer.name else "", last, 0
        while name_or_scope is None and prefix + name in current.opened:
            name = f"{default_name}_{(number := number + 1)}"
        scope = replace(name_or_scope) if again else replace(outer, name=prefix + name)
        given = {"reuse": reuse or None, "initializer": initializer, "regularizer": regularizer, "dtype": dtype}
        scope = current.scope = replace(scope, **{key: value for key, value in given.items() if value is not None})
        current.opened.add(scope.name)
        before = current.opened.copy() if again else None
        try:
            yield scope
        finally:
            current.scope = outer
            current.opened = before or {known for known in current.opened if not known.startswith(scope.name + "/")}


def scoped_name(name: str) -> str:
    return f"{scope}/{name}" if (scope := get_variable_scope().name) else name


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
) -> Variable:
    """Makes a variable, or under a scope with `reuse` finds it. The default initializer is Glorot's, or zeros."""
    store = _store()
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
        make = initializer or (glorot_uniform_initializer() if dtype.is_floating else zeros_initializer())
        make = make() if isinstance(make, type) or make in (zeros_initializer, ones_initializer) else make
        initializer = lambda: make(shape.as_list(), dtype=dtype)  # noqa: E731
    with building() as graph, graph.name_scope(None):
        variable = make_variable(initializer, trainable, collections, name=name, dtype=dtype, constraint=constraint)
        with nullcontext() if executing_eagerly_outside_functions() else init_scope():
            if (regularizer := regularizer or scope.regularizer) and (loss := regularizer(variable)) is not None:
                add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return store.variables.setdefault(name, variable)


def make_variable(
    initial_value: Any, trainable: bool | None, collections: Sequence[str] | None, **options: Any
) -> Variable:
    """A variable in `collections` rather than among the global ones."""
    variable = Variable(initial_value, trainable, **options)
    graph = getattr(variable.handle, "graph", None) or get_default_graph()._home
    if collections is not None and (graph.building_function or hasattr(variable.handle, "graph")):
        wanted = [*collections, *[GraphKeys.TRAINABLE_VARIABLES] * variable.trainable]
        for key in {GraphKeys.GLOBAL_VARIABLES, *wanted}:
            listed = graph.get_collection_ref(key)
            listed[:] = [other for other in listed if other is not variable] + [variable] * (key in wanted)
    return variable


class _VariableType(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Variable)


class VariableV1(metaclass=_VariableType):
    """`tf.Variable` with the arguments of version 1. It is always a resource variable."""

    def __new__(
        cls,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Sequence[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        *,
        use_resource: Any = None,
        **options: Any,
    ) -> Any:
        return make_variable(initial_value, trainable, collections, name=name, validate_shape=validate_shape, **options)


def constant_initializer(value: Any = 0, dtype: Any = dtypes.float32) -> Initializer:
    def make(shape: Sequence[int], dtype: Any = dtype) -> Any:
        array = np.asarray(value, dtypes.as_dtype(dtype).storage)
        return ops.Fill(np.array(shape, np.int32), array.reshape(())) if array.size == 1 else array.reshape(shape)

    return make


def zeros_initializer(dtype: Any = dtypes.float32) -> Initializer:
    return constant_initializer(0, dtype)


def ones_initializer(dtype: Any = dtypes.float32) -> Initializer:
    return constant_initializer(1, dtype)


def _drawn(op: str, scale: Any, shift: Any, seed: int | None, default_dtype: Any) -> Initializer:
    def make(shape: Sequence[int], dtype: Any = default_dtype) -> Any:
        graph = get_default_graph()
        seeds = {}
        if seed is not None or graph.seed is not None:
            seeds = {
                "seed": 87654321 if graph.seed is None else graph.seed,
                "seed2": graph.version if seed is None else seed,
            }
        draws = getattr(ops, op)(np.array(shape, np.int32), dtype=dtype, **seeds)
        return draws * as_tensor(scale, dtype) + as_tensor(shift, dtype)

    return make


def random_normal_initializer(
    mean: float = 0.0, stddev: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
) -> Initializer:
    return _drawn("RandomStandardNormal", stddev, mean, seed, dtype)


def truncated_normal_initializer(
    mean: float = 0.0, stddev: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
) -> Initializer:
    return _drawn("TruncatedNormal", stddev, mean, seed, dtype)


def random_uniform_initializer(
    minval: float = 0.0, maxval: float | None = None, seed: int | None = None, dtype: Any = dtypes.float32
) -> Initializer:
    return _drawn("RandomUniform", (1.0 if maxval is None else maxval) - minval, minval, seed, dtype)


def glorot_uniform_initializer(seed: int | None = None, dtype: Any = dtypes.float32) -> Initializer:
    def make(shape: Sequence[int], dtype: Any = dtype) -> Any:
        fans = (shape[-2] + shape[-1]) * math.prod(shape[:-2]) if len(shape) > 1 else 2 * math.prod(shape)
        limit = math.sqrt(3 / max(1.0, fans / 2))
        return random_uniform_initializer(-limit, limit, seed)(shape, dtype)

    return make
