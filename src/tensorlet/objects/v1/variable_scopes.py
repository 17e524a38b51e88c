"""`variable_scope`, and variables with version 1's collections."""

from __future__ import annotations

import enum
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ContextDecorator, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial, partialmethod
from typing import Any

from tensorlet.base.moved import moved_names
from tensorlet.core import dtypes
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import get_current_name_scope
from tensorlet.objects.v1.basics import graph_of, name_scope
from tensorlet.objects.variables import Variable

__getattr__ = moved_names(
    "compat.v1",
    "constant_initializer get_variable glorot_uniform_initializer ones_initializer random_normal_initializer "
    "random_uniform_initializer truncated_normal_initializer zeros_initializer",
)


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
    original_name_scope: str = ""
    caching_device: Any = None
    partitioner: Any = None
    custom_getter: Any = None
    use_resource: Any = None
    constraint: Any = None

    def reuse_variables(self) -> None:
        self.reuse = True

    def get_collection(self, name: Any) -> list[Any]:
        return get_default_graph().get_collection(name, self.name + "/")

    trainable_variables = partialmethod(get_collection, GraphKeys.TRAINABLE_VARIABLES)
    global_variables = partialmethod(get_collection, GraphKeys.GLOBAL_VARIABLES)
    local_variables = partialmethod(get_collection, GraphKeys.LOCAL_VARIABLES)

    def _set(self, key: str, value: Any) -> None:
        setattr(self, key, value)

    set_initializer, set_regularizer = partialmethod(_set, "initializer"), partialmethod(_set, "regularizer")
    set_dtype, set_use_resource = partialmethod(_set, "dtype"), partialmethod(_set, "use_resource")
    set_caching_device, set_custom_getter = partialmethod(_set, "caching_device"), partialmethod(_set, "custom_getter")

    def set_partitioner(self, partitioner: Any) -> None:
        self.partitioner = partitioner


class _Current(threading.local):
    def __init__(self) -> None:
        self.scope = VariableScope()
        self.opened: set[str] = set()
        """The names that a `default_name` avoids. Those inside a scope are free again once it is left."""
        self.kept: dict[str, Any] | None = None
        """Inside a template that is called eagerly, its variables by name. Other eager ones are not found again."""
        self.templates: tuple[Any, ...] = ()
        """Those that are being called, outermost first."""


@dataclass
class _Store:
    variables: dict[str, Any] = field(default_factory=dict)
    current: _Current = field(default_factory=_Current)


def variable_store() -> _Store:
    return get_default_graph()._home._collections.setdefault((_Store,), [_Store()])[0]


def get_variable_scope() -> VariableScope:
    return variable_store().current.scope


class variable_scope(ContextDecorator):
    """Prefixes the names of `get_variable`, and sets its defaults. Reuse is inherited. It can be entered many times."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._scope = partial(_variable_scope, *args, **kwargs)
        self._entered: list[AbstractContextManager[VariableScope]] = []

    def __enter__(self) -> VariableScope:
        scope = (block := self._scope()).__enter__()
        self._entered.append(block)
        return scope

    def __exit__(self, *exception: Any) -> None:
        self._entered.pop().__exit__(*exception)


@contextmanager
def _variable_scope(
    name_or_scope: Any,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: Any = None,
    constraint: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    if not isinstance(name_or_scope, str | VariableScope | None):
        raise TypeError(f"Expected a name or a VariableScope, not {name_or_scope!r}.")
    if not isinstance(auxiliary_name_scope, bool):
        raise TypeError(f"Expected a bool for `auxiliary_name_scope`, not {auxiliary_name_scope!r}.")
    if name_or_scope is None and default_name is None:
        raise TypeError("If default_name is None then name_or_scope is required")
    if name_or_scope is None and reuse:
        raise ValueError("reuse=True cannot be used without a name_or_scope")
    again = isinstance(name_or_scope, VariableScope)
    last: Any = default_name if name_or_scope is None else name_or_scope
    last = last.name.rpartition("/")[2] if again else last
    with graph_of(values), name_scope(last) if auxiliary_name_scope and last else nullcontext():
        named = (get_current_name_scope() + "/").lstrip("/")
        current = variable_store().current
        outer = current.scope
        prefix, name, number = outer.name + "/" if outer.name else "", last, 0
        while name_or_scope is None and prefix + name in current.opened:
            name = f"{default_name}_{(number := number + 1)}"
        scope = replace(name_or_scope) if again else replace(outer, name=prefix + name, original_name_scope=named)
        given = {"reuse": reuse or None, "initializer": initializer, "regularizer": regularizer, "dtype": dtype}
        given |= {"caching_device": caching_device, "partitioner": partitioner, "constraint": constraint}
        given |= {"use_resource": use_resource, "custom_getter": _around(custom_getter, scope.custom_getter)}
        scope = current.scope = replace(scope, **{key: value for key, value in given.items() if value is not None})
        current.opened.add(scope.name)
        before = current.opened.copy() if again else None
        try:
            yield scope
        finally:
            current.scope = outer
            current.opened = before or {known for known in current.opened if not known.startswith(scope.name + "/")}


def _around(inner: Any, outer: Any) -> Any:
    """The custom getter of a scope is given that of the enclosing scope as the one to call."""
    if inner is None or outer is None:
        return inner
    return lambda getter, *args, **kwargs: inner(partial(outer, getter), *args, **kwargs)


def scoped_name(name: str) -> str:
    return f"{scope}/{name}" if (scope := get_variable_scope().name) else name


def make_variable(
    initial_value: Any, trainable: bool | None, collections: Sequence[str] | None, **options: Any
) -> Variable:
    """A variable in `collections` rather than among the global ones."""
    variable = Variable(initial_value, trainable, **options)
    if collections is None or not isinstance(variable, Variable):  # a creator may give anything
        return variable
    if not isinstance(collections, list | tuple | set):
        raise ValueError(f"Expected several keys for `collections`, not {collections!r}.")
    graph = getattr(variable.handle, "graph", None) or get_default_graph()._home
    if graph.building_function or hasattr(variable.handle, "graph"):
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

    SaveSliceInfo, from_proto = Variable.SaveSliceInfo, staticmethod(Variable.from_proto)

    def __new__(
        cls,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Sequence[str] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Any = None,
        use_resource: Any = None,
        **options: Any,
    ) -> Any:
        options |= {"validate_shape": validate_shape, "caching_device": caching_device, "constraint": constraint}
        options |= {"variable_def": variable_def, "import_scope": import_scope, "dtype": dtype}
        return make_variable(initial_value, trainable, collections, name=name, **options)
