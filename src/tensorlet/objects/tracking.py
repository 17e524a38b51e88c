"""The named edges between objects, which checkpoints and SavedModels follow.

Attributes are tracked, and through them lists, tuples and dicts. Containers stay the user's own plain objects, and are
looked into when the edges are needed. Only one that a checkpoint is waiting to fill is replaced, by a watched copy.
"""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from tensorlet.base import pickles
from tensorlet.core import dtypes
from tensorlet.core.signatures import as_bytes
from tensorlet.core.tensors import Tensor
from tensorlet.objects.variables import Variable

SHARED = ("_create_resource", "_initialize", "_restore_from_tensors", "_self_handle_if_made", "_self_slot_variables")
"""The private methods that `saving` calls. Subclasses implement them, and all plain names are left to attributes."""

Watcher = Callable[[Any, str | None], None]
"""Is told of an object that has changed, and of the attribute, if it was one."""


class Watchable:
    _self_watchers: Mapping[Hashable, Watcher] = {}

    def _self_changed(self, name: str | None) -> None:
        for watcher in self._self_watchers.values():
            watcher(self, name)


def watch(item: Watchable, key: Hashable, watcher: Watcher | None) -> None:
    """Replaces or removes the watcher under `key`. The latest one is told last."""
    others = {known: found for known, found in item._self_watchers.items() if known != key}
    if watcher is not None:
        vars(item)["_self_watchers"] = others | {key: watcher}
    elif item._self_watchers:
        vars(item)["_self_watchers"] = others


@pickles.stable
class Trackable(Watchable):
    """An object whose attributes are saved with it.

    Its own members start with `_self_`, as TensorFlow's do, which leaves all other names to those attributes.

    State other than variables is saved by TensorFlow's pair of methods: `_serialize_to_tensors()`, which gives a dict
    of tensors, and `_restore_from_tensors(tensors)`.
    """

    _self_holds_constants = False
    """Whether a SavedModel keeps the tensors among its attributes too."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self._self_watchers:
            self._self_changed(name)

    def _self_attributes(self) -> dict[str, Any]:
        """The candidates for children, in the order in which they were set."""
        return {name: value for name, value in vars(self).items() if name != "_self_watchers"}

    def _self_slot_variables(self) -> Iterable[tuple[Variable, str, Variable]]:
        """An older optimizer's slots, each after the variable that it belongs to and its name."""
        return ()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_self_watchers"}


class TrackableResource(Trackable):
    """The owner of a `resource_handle`, which a subclass fills in `_initialize`."""

    resource_handle: Tensor

    def _self_handle_if_made(self) -> Tensor | None:
        return self.resource_handle

    def _initialize(self) -> Any:
        """Runs ops on the handle. A SavedModel runs them again whenever it is loaded."""


class AssetPath(Tensor):
    """The path of an asset. Functions take it as an input, since it changes when a model is saved or moved."""

    __slots__ = ("access",)
    access: Any
    """For a loaded model's asset, the model's `FileAccess`. That also keeps a temporary folder in existence."""

    def __reduce__(self) -> tuple[Any, ...]:
        return AssetPath, (self._value, self._dtype)


class Asset(Trackable):
    """A file that is copied into a SavedModel. `asset_path` is where it is now."""

    def __init__(self, path: Any) -> None:
        path = path.numpy() if isinstance(path, Tensor) else os.fspath(path)
        self._path: Tensor = AssetPath(np.array(as_bytes(path), object), dtypes.string)

    @property
    def asset_path(self) -> Tensor:
        return self._path

    def _self_attributes(self) -> dict[str, Any]:
        return {}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._path.__array__(dtype, copy)

    def __repr__(self) -> str:
        return f"<Asset {os.fsdecode(self._path.numpy())!r}>"


def is_function(value: Any) -> bool:
    """Whether this is a traced function, or a loaded one."""
    return hasattr(type(value), "get_concrete_function") or hasattr(type(value), "structured_outputs")


def is_tracked(value: Any, functions: bool) -> bool:
    if isinstance(value, Variable | Trackable | list | dict):
        return True
    if isinstance(value, tuple):
        return any(is_tracked(item, functions) for item in value)
    return functions and is_function(value)


def children(value: Any, functions: bool = False) -> dict[str, Any]:
    """What an object leads to, under TensorFlow's names for the edges. Only SavedModels hold `functions`."""
    found: Iterable[tuple[Any, Any]] = ()
    if isinstance(value, Trackable):
        found = ((_methods(value) if functions else {}) | value._self_attributes()).items()
    elif isinstance(value, dict):
        found = [(key, item) for key, item in value.items() if is_tracked(item, functions)]
        if strangers := [key for key, item in found if not isinstance(key, str) and _holds_state(item, set())]:
            raise ValueError(f"A dict that holds variables can be saved only if its keys are strings: {strangers[0]!r}")
        found = [(key, item) for key, item in found if isinstance(key, str)]
        found = found if isinstance(value, OrderedDict) else sorted(found, key=lambda pair: pair[0])
    elif isinstance(value, list | tuple):
        found = [*zip(getattr(value, "_fields", ()), value), *enumerate(value)]
    constants = Tensor if functions and isinstance(value, Trackable) and value._self_holds_constants else ()
    return {str(name): item for name, item in found if is_tracked(item, functions) or isinstance(item, constants)}


def _contents(container: Any) -> list[int]:
    return [*map(id, container.values() if isinstance(container, dict) else container)]


def require_whole(value: Any) -> None:
    """Raises if this is a watched copy that lacks what has since been put into the container that it replaced."""
    original, before = vars(value).get("_self_original", ((), [])) if isinstance(value, Watchable) else ((), [])
    if original and not set(_contents(original)) <= {*before, *_contents(value)}:
        raise ValueError(
            f"A {type(value).__name__} that was waiting for a checkpoint's values has been added to through an earlier "
            "reference, so its owner lacks the additions. After restoring, reach it through the owner's attribute."
        )


def _methods(value: Trackable) -> dict[str, Any]:
    """The traced functions that an object has from its class."""
    members = {name: member for cls in reversed(type(value).__mro__) for name, member in vars(cls).items()}
    return {name: getattr(value, name) for name in sorted(members) if is_function(members[name])}


def _holds_state(value: Any, seen: set[int]) -> bool:
    if not isinstance(value, list | tuple | dict) or id(value) in seen:
        return isinstance(value, Variable | Trackable)
    seen.add(id(value))
    return any(_holds_state(item, seen) for item in (value.values() if isinstance(value, dict) else value))


@cache
def _watched_class(base: type) -> type:
    def telling(name: str) -> Callable[..., Any]:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            result = getattr(base, name)(self, *args, **kwargs)
            self._self_changed(None)
            return result

        return method

    names = ("__setitem__", "__iadd__", "__ior__", "append", "extend", "insert", "setdefault", "update")
    methods: dict[str, Any] = {name: telling(name) for name in names if hasattr(base, name)}
    methods["__reduce_ex__"] = lambda self, _: (base, (base(self),))
    return type(base.__name__, (Watchable, base), methods)


def watchable(parent: Any, name: str, child: Any) -> Any:
    """`child`, or if it is a plain container, a copy that has taken its place and tells of additions."""
    if type(child) not in (list, dict, OrderedDict) or isinstance(parent, tuple):
        return child
    if isinstance(parent, Trackable) and vars(parent).get(name) is not child:
        return child
    base: Any = type(child)
    copy = _watched_class(base)(child)
    copy._self_original = child, _contents(child)
    if isinstance(parent, list):
        list.__setitem__(parent, int(name), copy)
    else:
        dict.__setitem__(parent if isinstance(parent, dict) else vars(parent), name, copy)
    return copy
