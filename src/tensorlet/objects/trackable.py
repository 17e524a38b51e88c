"""`Trackable`: TensorFlow's protocol for the named edges between objects, which checkpoints and SavedModels follow."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from tensorlet.base import pickles
from tensorlet.core import dtypes

CHECKPOINT, SAVED_MODEL = "checkpoint", "savedmodel"
"""The values of `save_type`."""
VARIABLE_VALUE = "VARIABLE_VALUE"
EDGES = "_self_unconditional_dependency_names"
"""The attribute that holds an object's children. Keras knows it by this name."""

Watcher = Callable[[Any, str, Any], None]
"""Is told of an object, and of the name and value of its new child."""


@pickles.stable
class Trackable:
    """An object that can be saved. Subclasses need not call `__init__`.

    Its children are those given to `_track_trackable`, unless it overrides `_trackable_children`. If it has state of
    its own, it overrides `_serialize_to_tensors` and `_restore_from_tensors`. Fields start with `_self_`, as
    TensorFlow's do, which leaves all other names to subclasses.
    """

    _self_watchers: Mapping[Hashable, Watcher] = {}
    _self_setattr_tracking = True

    @property
    def _setattr_tracking(self) -> bool:
        return self._self_setattr_tracking

    @_setattr_tracking.setter
    def _setattr_tracking(self, value: bool) -> None:
        vars(self)["_self_setattr_tracking"] = value

    @property
    def _object_identifier(self) -> str:
        """What a SavedModel calls this kind of object."""
        return "_generic_user_object"

    def _maybe_initialize_trackable(self) -> None:
        vars(self).setdefault(EDGES, {})

    def _self_tracked(self) -> dict[str, Any]:
        self._maybe_initialize_trackable()
        return vars(self)[EDGES]

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        """By name: trackables and containers of them, and for a SavedModel also functions and tensors."""
        return dict(self._self_tracked())

    def _lookup_dependency(self, name: str, cached_dependencies: Mapping[str, Any] | None = None) -> Any:
        return (cached_dependencies or self._self_tracked()).get(name)

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """Adds a child, which gets its values if a checkpoint is waiting for it."""
        if not isinstance(trackable, Trackable):
            raise TypeError(f"Only a Trackable can be tracked, but {name!r} is a {type(trackable).__name__}.")
        if not getattr(self, "_manual_tracking", True):  # tf-keras switches it off while it makes a column's weights
            return trackable
        if not overwrite and self._self_tracked().get(name, trackable) is not trackable:
            raise ValueError(f"Another object is already tracked as {name!r}. To replace it, pass overwrite=True.")
        self._self_tracked()[name] = trackable
        self._handle_deferred_dependencies(name, trackable)
        return trackable

    def _handle_deferred_dependencies(self, name: str, trackable: Any) -> None:
        for watcher in self._self_watchers.values():
            watcher(self, name, trackable)

    def _add_trackable_child(self, name: str, value: Any) -> None:
        self._track_trackable(value, name, overwrite=True)

    def _add_variable_with_custom_getter(
        self,
        name: str,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        initializer: Any = None,
        getter: Any = None,
        overwrite: bool = False,
        **kwargs_for_getter: Any,
    ) -> Any:
        variable = getter(name=name, shape=shape, dtype=dtype, initializer=initializer, **kwargs_for_getter)
        if overwrite and not isinstance(variable, Trackable):
            return variable
        return self._track_trackable(variable, name, overwrite)

    def _no_dependency(self, value: Any) -> Any:
        """What to assign to an attribute so that it is not tracked."""
        return value

    def _serialize_to_tensors(self) -> Mapping[str, Any]:
        """The object's own state, as {name: tensor} or {name: {slice: tensor}}."""
        raise NotImplementedError

    def _restore_from_tensors(self, restored_tensors: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def _gather_saveables_for_checkpoint(self) -> Mapping[str, Any]:
        """The older way to give state: by name, a variable, or a function from a key to a `SaveableObject`."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy has edges of its own, and no checkpoint waits for it."""
        fields = {name: value for name, value in vars(self).items() if name != "_self_watchers"}
        return fields | ({EDGES: dict(fields[EDGES])} if EDGES in fields else {})


class DelegatingTrackableMixin:
    """Makes a wrapper's checkpoints those of the object that it wraps."""

    def __init__(self, trackable_obj: Trackable) -> None:
        self._trackable = trackable_obj


def _delegate(name: str) -> property:
    return property(lambda self: getattr(self._trackable, name), lambda self, to: setattr(self._trackable, name, to))


for _name in vars(Trackable):
    if _name == "_self_tracked" or not _name.startswith(("__", "_self_")):
        setattr(DelegatingTrackableMixin, _name, _delegate(_name))


def undelegated(item: Any) -> Any:
    """The object whose edges and state `item` stands for."""
    return undelegated(item._trackable) if isinstance(item, DelegatingTrackableMixin) else item


def watch(item: Trackable, key: Hashable, watcher: Watcher | None) -> None:
    """Replaces or removes the watcher under `key`. The latest one is told last."""
    item = undelegated(item)
    others = {known: found for known, found in item._self_watchers.items() if known != key}
    if watcher is not None:
        vars(item)["_self_watchers"] = others | {key: watcher}
    elif item._self_watchers:
        vars(item)["_self_watchers"] = others


def no_automatic_dependency_tracking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a method so that the attributes which it sets are not tracked."""

    @functools.wraps(method)
    def untracked(self: Any, *args: Any, **kwargs: Any) -> Any:
        fields = vars(self)
        before, fields["_self_setattr_tracking"] = fields.get("_self_setattr_tracking", True), False
        try:
            return method(self, *args, **kwargs)
        finally:
            vars(self)["_self_setattr_tracking"] = before

    return untracked


def is_function(value: Any) -> bool:
    """Whether this is a traced function, or a loaded one."""
    return hasattr(type(value), "get_concrete_function") or hasattr(type(value), "structured_outputs")
