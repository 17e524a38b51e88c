"""The objects of a loaded SavedModel. Each is made when an attribute that leads to it is first used."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from tensorlet.base import errors
from tensorlet.core.conversion import as_tensor
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest, tracking
from tensorlet.objects.containers import is_tracked
from tensorlet.objects.structures import named_tuple
from tensorlet.objects.trackable import CHECKPOINT, SAVED_MODEL
from tensorlet.objects.variables import Variable

if TYPE_CHECKING:
    from tensorlet.saving.version2 import ObjectLoader

ALL_TENSORS = ".TENSORS"
"""The name of the saveable of an object that saves a dict of tensors, rather than one saveable for each."""
_MAX_GAPS = 1 << 24
_OWN_FIELDS = ("_self_loader", "_self_number", "_self_deleted")


class NotCallableError(errors.UnimplementedError, TypeError):
    """The object was saved without a `__call__`."""


class RestoredObject(tracking.AutoTrackable):
    """Has the saved object's tracked attributes, and nothing of its class."""

    _self_loader: Any
    _self_number: int
    _self_keeps_containers = True
    _self_deleted: frozenset[str] = frozenset()

    def __init__(self, loader: Any, number: int) -> None:
        self._self_loader, self._self_number = loader, number

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """In the first release's pickles, its own fields lack their prefix."""
        old = {} if "_self_loader" in fields else {name.removeprefix("_self"): name for name in _OWN_FIELDS}
        vars(self).update({old.get(name, name): value for name, value in fields.items()})

    def _self_edges(self) -> dict[str, int]:
        edges = self._self_loader.children(self._self_number) if "_self_loader" in vars(self) else {}
        return {name: number for name, number in edges.items() if name not in self._self_deleted}

    def __getattr__(self, name: str) -> Any:
        number = None if name in _OWN_FIELDS or name.startswith("__") else self._self_edges().get(name)
        if number is None:
            public = sorted(known for known in self._self_edges() if not known.startswith("_"))
            raise AttributeError(f"The loaded object has no attribute {name!r}. It was saved with: {public[:30]}")
        return vars(self).setdefault(name, self._self_loader.object(number))

    def __delattr__(self, name: str) -> None:
        getattr(self, name)
        vars(self).pop(name, None)
        self._delete_tracking(name)
        self._self_deleted |= {name}

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *self._self_edges()}

    def _self_child(self, name: str) -> Any:
        """What was saved or has been set under a name, even one that the class has too."""
        return (
            vars(self)[name]
            if name in vars(self)
            else self._self_loader.object(self._self_loader.children(self._self_number)[name])
        )

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        """A SavedModel keeps the tensors among its attributes too."""
        edges = self._self_edges().items()
        names = [name for name, n in edges if save_type == SAVED_MODEL or not self._self_loader.is_function(n)]
        found = {name: self._self_child(name) for name in names} | super()._trackable_children()
        if save_type != SAVED_MODEL:
            return {name: value for name, value in found.items() if is_tracked(value)}
        found |= {name: x for name, x in vars(self).items() if isinstance(x, Tensor) or tracking.is_function(x)}
        return {name: value for name, value in found.items() if is_tracked(value, True) or isinstance(value, Tensor)}

    def _lookup_dependency(self, name: str, cached_dependencies: Mapping[str, Any] | None = None) -> Any:
        return getattr(self, name) if name in self._self_edges() else super()._lookup_dependency(name)

    def _self_no_call(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotCallableError(None, None, "The object has no traced `__call__`.")

    def _self_saved(self) -> Any:
        """The object's node in the model's object graph."""
        return self._self_loader.saved_object(self._self_number)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        tensors: dict[str, Any] = {}
        for name, saveable in self._self_saved().saveable_objects.items():
            save = partial(self._self_loader.call_trace, saveable.save_function)
            if name == ALL_TENSORS:
                return save([])
            listed = save([as_tensor(name)])
            for (key, part), item in zip(self._self_loader.listed_tensors(saveable.save_function, name), listed):
                tensors[key] = {**tensors.get(key, {}), part: item["tensor"]} if part else item["tensor"]
        return tensors

    def _restore_from_tensors(self, tensors: Mapping[str, Any]) -> None:
        for name, saveable in self._self_saved().saveable_objects.items():
            if name == ALL_TENSORS:
                flat = nest.flatten(tensors)
            else:
                listed = self._self_loader.listed_tensors(saveable.save_function, name)
                flat = [tensors[key][part] if part else tensors[key] for key, part in listed]
            self._self_loader.call_trace(saveable.restore_function, flat)

    def __repr__(self) -> str:
        return f"<Loaded object with {list(self._self_edges())[:30]}>"


class SavedCall:
    """An object's `__call__` is the saved function itself, so that its parameters can be inspected."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        has_call = "__call__" in vars(instance) or "__call__" in instance._self_edges()
        return instance._self_child("__call__") if has_call else instance._self_no_call


class CallableObject(RestoredObject):
    __call__ = SavedCall()


class RestoredOptimizer(RestoredObject):
    """One that kept its slots apart from its attributes, as Keras did before 2.11."""

    def _self_slot_variables(self) -> list[tuple[Variable, str, Variable]]:
        loader = self._self_loader
        return [
            (loader.object(slot.original_variable_node_id), slot.slot_name, loader.object(slot.slot_variable_node_id))
            for slot in self._self_saved().slot_variables
        ]

    def get_slot_names(self) -> list[str]:
        return list(dict.fromkeys(name for _, name, _ in self._self_slot_variables()))

    def get_slot(self, var: Variable, slot_name: str) -> Variable:
        for variable, name, slot in self._self_slot_variables():
            if variable is var and name == slot_name:
                return slot
        raise KeyError(f"The optimizer has no slot {slot_name!r} for {var.name}")


class RestoredResource(RestoredObject, tracking.TrackableResource):
    """A table or another resource. The model's functions use it; it has no methods of its own."""

    @property
    def resource_handle(self) -> Tensor:
        return self._self_loader.captured(self._self_number)

    def _self_handle_if_made(self) -> Tensor | None:
        return None if self._self_loader.value_if_made(self._self_number) is None else self.resource_handle


class RestoredAsset(tracking.Asset):
    def __init__(self, loader: ObjectLoader, number: int) -> None:
        self._self_loader, self._self_number, self._path = loader, number, loader.captured(number)

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("object", self._self_number), (self._self_loader,)


def restore_object(loader: ObjectLoader, number: int, made: dict[int, Any]) -> Any:
    """Not for variables, functions or the root. A container enters `made` first, as it may hold itself."""
    saved = loader.saved_object(number)
    kind, edges = saved.WhichOneof("kind"), loader.children(number)
    if kind == "constant":
        return loader.captured(number)
    if kind in ("asset", "resource"):
        return (RestoredAsset if kind == "asset" else RestoredResource)(loader, number)
    identifier = saved.user_object.identifier
    if identifier in ("trackable_dict_wrapper", "signature_map"):
        mapping = made[number] = {}
        mapping.update({name: loader.object(child) for name, child in edges.items()})
        return mapping
    if identifier in ("trackable_list_wrapper", "trackable_tuple_wrapper"):
        return _sequence(loader, edges, made.setdefault(number, []), identifier == "trackable_tuple_wrapper")
    if saved.slot_variables:
        return RestoredOptimizer(loader, number)
    return (CallableObject if "__call__" in edges else RestoredObject)(loader, number)


def _sequence(loader: ObjectLoader, edges: Mapping[str, int], items: list[Any], is_tuple: bool) -> Any:
    """What was not tracked leaves None in its place."""
    places = {int(name): child for name, child in edges.items() if name.isdecimal()}
    if max(places, default=0) > len(places) + _MAX_GAPS:
        raise ValueError(f"a list of {len(places)} objects has one at place {max(places)}")
    items += [None] * (max(places, default=-1) + 1)
    for place, child in places.items():
        items[place] = loader.object(child)
    if not is_tuple:
        return items
    names = {child: name for name, child in edges.items() if not name.isdecimal()}
    if not names:
        return tuple(items)
    return named_tuple("Fields", [names.get(places.get(place, -1), "_") for place in range(len(items))], items)
