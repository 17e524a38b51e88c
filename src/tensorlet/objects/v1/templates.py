"""`tf.compat.v1.make_template`: a function whose first call makes its variables, which later calls find again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.trackable import Trackable
from tensorlet.objects.v1.basics import get_collection
from tensorlet.objects.v1.variable_scopes import VariableScope, variable_scope, variable_store
from tensorlet.objects.variables import variable_creator_scope


class Template(Trackable):
    """A checkpoint knows its variables, and the templates inside it, by their names within its scope."""

    def __init__(
        self, name: str, func: Callable[..., Any], create_scope_now: bool, unique_name: str | None, custom_getter: Any
    ) -> None:
        self.name, self.func, self._unique_name, self._getter = name, func, unique_name, custom_getter
        self.variable_scope: VariableScope | None = None
        self._called = False
        self._kept: dict[str, Any] | None = {} if state.graph is None else None
        """For a template that was made eagerly, the variables that no graph keeps for it."""
        if create_scope_now:
            with variable_scope(unique_name, name, custom_getter=custom_getter, auxiliary_name_scope=False) as scope:
                self.variable_scope = scope

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.variable_scope is None:
            entered = variable_scope(self._unique_name, self.name, custom_getter=self._getter)
        else:
            entered = variable_scope(self.variable_scope, reuse=self._called)
        first = not self._called
        with entered as scope, self._keeping(), variable_creator_scope(partial(self._create, first)):
            self.variable_scope, self._called = self.variable_scope or scope, True
            try:
                return self.func(*args, **kwargs)
            except BaseException:
                self._called = not first
                raise

    @contextmanager
    def _keeping(self) -> Iterator[None]:
        """A template that is called inside another keeps its variables with the outer one's, to be found again."""
        current = variable_store().current
        outer, current.templates = current.kept, (*current.templates, self)
        if self._kept is not None:
            self._kept = current.kept = self._kept if outer is None or self._called else outer
        try:
            yield
        finally:
            current.kept, current.templates = outer, current.templates[:-1]

    def _create(self, first: bool, create: Callable[..., Any], **arguments: Any) -> Any:
        variable, active = create(**arguments), variable_store().current.templates
        inner = next(iter(active[active.index(self) + 1 :]), None)
        if variable.trainable and not first:
            raise ValueError(
                f"A later call of a template made the trainable variable {variable.name}. To share it between "
                "calls, make it with get_variable."
            )
        prefix = self.variable_scope_name or ""
        child, name = (variable, arguments.get("name") or "") if inner is None else (inner, inner.variable_scope_name)
        if first and name.startswith(prefix):
            self._track_trackable(child, name.removeprefix(prefix).rstrip("/"), overwrite=True)
        return variable

    @property
    def variable_scope_name(self) -> str | None:
        return self.variable_scope and (self.variable_scope.name + "/").lstrip("/")  # type: ignore[return-value]

    def _listed(self, key: str) -> list[Any]:
        if not self._called:
            return []
        if self._kept is None:
            return get_collection(key, self.variable_scope_name)
        own = [self._kept[name] for name in sorted(self._kept) if name.startswith(self.variable_scope_name or "")]
        return [
            v for v in own if key == GraphKeys.GLOBAL_VARIABLES or (v.trainable and key != GraphKeys.LOCAL_VARIABLES)
        ]

    global_variables = property(lambda self: self._listed(GraphKeys.GLOBAL_VARIABLES))
    local_variables = property(lambda self: self._listed(GraphKeys.LOCAL_VARIABLES))
    trainable_variables = trainable_weights = property(lambda self: self._listed(GraphKeys.TRAINABLE_VARIABLES))
    variables = weights = property(lambda self: self.global_variables + self.local_variables)
    non_trainable_variables = property(lambda self: [v for v in self.global_variables if not v.trainable])
    non_trainable_weights, var_scope = non_trainable_variables, property(lambda self: self.variable_scope)


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """`func_` makes its variables with `get_variable`, and is always given `kwargs`."""
    if name_ is None:
        raise ValueError("A template needs a name.")
    if unique_name_ is not None and state.graph is None:
        raise ValueError("Only a template in a graph can have a `unique_name_`.")
    return Template(
        name_, partial(func_, **kwargs) if kwargs else func_, create_scope_now_, unique_name_, custom_getter_
    )
