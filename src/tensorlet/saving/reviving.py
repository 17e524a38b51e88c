"""Loads a SavedModel into objects that a library has already made for some of its nodes, as tf-keras does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.objects.containers import TrackableDataStructure
from tensorlet.saving.checkpoints.object_graph import ObjectGraph, is_variable
from tensorlet.saving.revived_types import Setter, registration_for
from tensorlet.saving.saved_model import open_model
from tensorlet.saving.signature import SignatureMap
from tensorlet.saving.version2 import ObjectLoader


class RevivingLoader(ObjectLoader):
    """`given` has an object, or one with its setter, for paths such as "root.layer-0.kernel"."""

    def __init__(self, given: Mapping[str, Any], path: str, folder: str, meta_graph: Any, restore: bool) -> None:
        self._given = given
        self._setters: dict[int, Setter] = {}
        super().__init__(path, folder, meta_graph, restore=restore)

    def number_at(self, path: str) -> int:
        first, *names = path.split(".")
        number: int | None = 0 if first == "root" else None
        for name in names:
            number = None if number is None else self.children(number).get(name)
        if number is None:
            raise ValueError(f"The model has no object at {path!r}. A path is 'root' and then names, joined by dots.")
        return number

    def object(self, number: int) -> Any:
        return self._made[number] if number in self._made else super().object(number)

    def _connect(self) -> None:
        for path, entry in self._given.items():
            if entry is not None:
                item, setter = entry if type(entry) is tuple else (entry, setattr)
                self._adopt(self.number_at(path), item, setter)
        self._adopt_containers(list(self._setters))
        for number, saved in enumerate(self._objects):
            if number not in self._made and (found := registration_for(saved.user_object)):
                self._adopt(number, found.object_factory(saved.user_object), found.setter)
        for number in list(self._setters):
            for slot in self._objects[number].slot_variables:
                made = self._made[number].add_slot(
                    var=self.object(slot.original_variable_node_id), slot_name=slot.slot_name
                )
                self._adopt(slot.slot_variable_node_id, made, setattr)
        for number in sorted(self._setters, reverse=True):  # children mostly before their parents
            for name, child in self.children(number).items():
                self._setters[number](self._made[number], name, self._child(number, name, child))

    def _child(self, parent: int, name: str, number: int) -> Any:
        """A function that Tensorlet cannot restore matters only if it is called."""
        if (parent, name) == (0, "signatures"):
            return SignatureMap(self.signature_names(), self.open_signature)
        try:
            return self.object(number)
        except errors.UnimplementedError:
            if not self.is_function(number):
                raise
            return lambda *args, **kwargs: self.object(number)

    def _adopt(self, number: int, item: Any, setter: Setter) -> None:
        """The model's functions then use the object's own variable, table or file."""
        self._made[number], self._setters[number] = item, setter
        if self._kinds[number] == "variable":
            handle = item.handle
        elif self._kinds[number] == "resource":
            handle = item.resource_handle
        elif self._kinds[number] == "asset":
            handle = item.asset_path
        else:
            return
        self._captures[number], self._values[number] = handle, handle._value

    def _adopt_containers(self, queue: list[int]) -> None:
        """An object's own lists and dicts stay as they are."""
        for number in queue:
            for name, child in self.children(number).items():
                own = None if child in self._made else self._made[number]._lookup_dependency(name)
                if isinstance(own, TrackableDataStructure):
                    self._adopt(child, own, lambda *_: None)
                    queue.append(child)

    def require_restored(self) -> None:
        """A variable that the library has made, and the model lacks, would keep its random first value."""
        if self._failures:
            self.require(number for number in self._setters if self._kinds[number] == "variable")
        graph = ObjectGraph(self.object(0))
        loaded = {id(value) for value in self._values.values()}
        pairs = zip(graph.objects, graph.paths)
        if left := [path for item, path in pairs if is_variable(item) and id(item.handle._value) not in loaded]:
            raise AssertionError(f"Found {len(left)} Python objects not bound to checkpointed values, as {left[:10]}")


def load_partial(
    export_dir: Any, filters: Mapping[str, Any] | Iterable[str] | None, tags: Any = None, options: Any = None
) -> dict[str, Any]:
    """The objects at the paths in `filters`."""
    paths = list(filters or ["root"])
    restore = not getattr(options, "experimental_skip_checkpoint", False)
    make = partial(RevivingLoader, filters if isinstance(filters, Mapping) else {}, restore=restore)
    loader = open_model(filesystem.as_path(export_dir), tags, make)._self_loader
    if restore and not getattr(options, "allow_partial_checkpoint", False):
        loader.require_restored()
    return {path: loader.object(loader.number_at(path)) for path in paths}
