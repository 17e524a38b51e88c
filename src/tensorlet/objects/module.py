"""`tf.Module`: a named container of variables, functions and other modules."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorlet.objects import nest
from tensorlet.objects.graphs.ordering import name_scope
from tensorlet.objects.trackable import EDGES
from tensorlet.objects.tracking import AutoTrackable
from tensorlet.objects.variables import Variable

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")


class Module(AutoTrackable):
    """The base of a model or layer. Whatever is among its attributes is found by `variables`, and saved with it."""

    _TF_MODULE_IGNORED_PROPERTIES = frozenset((EDGES, "_self_watchers"))
    _self_keeps_containers = True

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = _WORD_START.sub("_", type(self).__name__).lower()
        elif not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} is not a valid module name. Module names must be valid Python identifiers.")
        self._name = name
        with name_scope(name) as scope:
            self._scope_name = scope

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> Any:
        return name_scope(self._scope_name)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Decorates a method to run in its module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    @property
    def variables(self) -> Sequence[Variable]:
        """This module's own, sorted by attribute name, then those of its submodules."""
        return tuple(self._flatten(predicate=lambda leaf: isinstance(leaf, Variable)))

    @property
    def trainable_variables(self) -> Sequence[Variable]:
        return tuple(self._flatten(predicate=lambda leaf: isinstance(leaf, Variable) and leaf.trainable))

    @property
    def non_trainable_variables(self) -> Sequence[Variable]:
        return tuple(self._flatten(predicate=lambda leaf: isinstance(leaf, Variable) and not leaf.trainable))

    @property
    def submodules(self) -> Sequence[Module]:
        return tuple(self._flatten(predicate=lambda leaf: isinstance(leaf, Module)))

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
        expand_composites: bool = False,
    ) -> Iterator[Any]:
        """Each leaf of the attributes that `predicate` accepts: once, or `with_path`, after each path to it."""
        seen: set[int] = {id(self)}
        stack: list[tuple[Module, tuple[Any, ...], set[int]]] = [(self, (), set())]
        while stack:
            (module, stem, outer), inner = stack.pop(), []
            for name in sorted(vars(module).keys() - module._TF_MODULE_IGNORED_PROPERTIES, key=attribute_traversal_key):
                try:
                    leaves = list(_leaves(vars(module)[name], (*stem, name), expand_composites))
                except (TypeError, RecursionError) as error:
                    raise ValueError(f"Error processing property {name!r} of a module: {error}") from error
                for path, leaf in leaves:
                    if with_path or id(leaf) not in seen:
                        seen.add(id(leaf))
                        if predicate is None or predicate(leaf):
                            yield (path, leaf) if with_path else leaf
                        if recursive and isinstance(leaf, Module) and id(module) not in outer:
                            inner.append((leaf, path, outer | {id(module)}))
            stack += reversed(inner)


def _leaves(value: Any, path: tuple[Any, ...], expand: bool) -> Iterator[tuple[tuple[Any, ...], Any]]:
    items = nest.children(value, expand and nest.kind_of(value) == "composite")
    if items is None:
        yield path, value
        return
    keys = nest.sorted_keys(value) if nest.kind_of(value) == "mapping" else getattr(value, "_fields", range(len(items)))
    for key, item in zip(keys, items):
        yield from _leaves(item, (*path, key), expand)
