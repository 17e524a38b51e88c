"""Objects whose attributes are tracked, resources and assets, and the walk over what an object leads to.

A module's containers stay the user's own plain objects, and are looked into when the edges are needed. Only one that a
checkpoint is waiting to fill is replaced, by a view of it.
"""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.signatures import as_bytes
from tensorlet.core.tensors import Tensor
from tensorlet.objects.containers import NoDependency, is_tracked, items_of, wrap
from tensorlet.objects.trackable import CHECKPOINT, EDGES, SAVED_MODEL, Trackable, is_function

SHARED = (
    "_create_or_restore_slot_variable",
    "_create_resource",
    "_destroy_resource",
    "_gather_saveables_for_checkpoint",
    "_initialize",
    "_lookup_dependency",
    "_no_dependency",
    "_object_identifier",
    "_restore_from_tensors",
    "_self_handle_if_made",
    "_serialize_to_tensors",
    "_track_trackable",
    "_trackable_children",
)
"""The private methods that `saving` calls. Subclasses implement them, and all plain names are left to attributes."""


class AutoTrackable(Trackable):
    """An object whose attributes are saved with it."""

    _self_keeps_containers = False
    """Whether lists and dicts stay the user's own objects. If not, they are wrapped, as Keras expects."""
    _self_untracked: frozenset[str] = frozenset()

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, NoDependency):
            super().__setattr__(name, value.value)
            return self._delete_tracking(name)
        if not self._self_setattr_tracking:
            return super().__setattr__(name, value)
        edges, value = self._self_tracked(), value if self._self_keeps_containers else wrap(value)
        super().__setattr__(name, value)
        if not self._self_is_child(value):
            edges.pop(name, None)
        elif isinstance(value, Trackable) or vars(self).get(name) is value:
            edges[name] = value
            self._handle_deferred_dependencies(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._delete_tracking(name)

    def _self_is_child(self, value: Any) -> bool:
        return is_tracked(value) if self._self_keeps_containers else isinstance(value, Trackable)

    def _delete_tracking(self, name: str) -> None:
        self._self_tracked().pop(name, None)
        if name in vars(self):
            vars(self)["_self_untracked"] = self._self_untracked | {name}

    def _no_dependency(self, value: Any) -> NoDependency:
        return NoDependency(value)

    def _add_trackable_child(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def _lookup_dependency(self, name: str, cached_dependencies: Mapping[str, Any] | None = None) -> Any:
        return watchable(self, name, super()._lookup_dependency(name, cached_dependencies))

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        functions = self._self_functions() if save_type == SAVED_MODEL else {}
        return super()._trackable_children(save_type, **kwargs) | self._self_unannounced() | functions

    def _self_unannounced(self) -> dict[str, Any]:
        """Attributes may bypass `__setattr__`, as from a cached property or an old pickle. Keras means its own to."""
        if "_self_setattr_tracking" in vars(self):
            return {}
        skipped = self._self_untracked | {EDGES, "_self_watchers"}
        return {name: value for name, value in vars(self).items() if name not in skipped and self._self_is_child(value)}

    def _self_functions(self) -> dict[str, Any]:
        """The attributes that are traced functions, or tuples of them. Its class or a property may give one."""
        found = {}
        with warnings.catch_warnings(action="ignore"):
            for name in dir(self):
                with suppress(Exception):
                    if is_function(value := getattr(self, name)):
                        if isinstance(getattr(type(self), name, None), property):
                            _require_full_signature(value)
                        found[name] = value
        tuples = {name: value for name, value in vars(self).items() if isinstance(value, tuple)}
        return found | {name: value for name, value in tuples.items() if any(map(is_function, value))}


def _require_full_signature(function: Any) -> None:
    """TensorFlow would have refused to make the function, and so leaves out the property that tried."""
    if getattr(function, "input_signature", None) is not None:
        inspect.signature(function).bind(*function.input_signature)


class TrackableResource(AutoTrackable):
    """The owner of a `resource_handle`, which a subclass makes in `_create_resource` and fills in `_initialize`."""

    def __init__(self, device: str = "") -> None:
        self._resource_device = device

    @cached_property
    def resource_handle(self) -> Tensor:
        from tensorlet.objects.tracing.func_graph import init_scope

        with init_scope():
            return self._create_resource()

    @property
    def _resource_handle(self) -> Tensor | None:
        return vars(self).get("resource_handle")

    @_resource_handle.setter
    def _resource_handle(self, handle: Tensor | None) -> None:
        vars(self).pop("resource_handle", None)
        if handle is not None:
            self.resource_handle = handle

    def _self_handle_if_made(self) -> Tensor | None:
        return self._resource_handle

    def _create_resource(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must implement `_create_resource`.")

    def _initialize(self) -> Any:
        """Runs ops on the handle. A SavedModel runs them again whenever it is loaded."""

    def _destroy_resource(self) -> Any:
        """Runs the ops that release the resource, for a SavedModel that TensorFlow unloads."""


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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._path.__array__(dtype, copy)

    def __repr__(self) -> str:
        return f"<Asset {os.fsdecode(self._path.numpy())!r}>"


def children(value: Any, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
    """What a trackable or a plain container leads to."""
    if isinstance(value, Trackable):
        return value._trackable_children(save_type, **kwargs)
    return items_of(value, save_type == SAVED_MODEL) if isinstance(value, list | tuple | dict) else {}


def watchable(parent: Any, name: str, child: Any) -> Any:
    """`child`, or if it is a plain container, a view that tells of additions and has taken its place where it can."""
    if (view := wrap(child)) is child or isinstance(parent, tuple):
        return view
    if isinstance(parent, list | dict):
        parent[int(name) if isinstance(parent, list) else name] = view  # type: ignore[index]
        return view
    for holder in vars(parent), vars(parent).get(EDGES, {}):
        if holder.get(name) is child:
            holder[name] = view
    return view


class TrackableView:
    """Lists the objects that `root` leads to. A subclass may override `children`."""

    def __init__(self, root: Trackable) -> None:
        self.root = root

    @classmethod
    def children(cls, obj: Any, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        return children(obj, save_type, **kwargs)

    def descendants(self) -> list[Any]:
        """The root and all that it leads to, breadth first."""
        found, seen = [self.root], {id(self.root)}
        for item in found:
            for child in self.children(item).values():
                if id(child) not in seen:
                    seen.add(id(child))
                    found.append(child)
        return found
