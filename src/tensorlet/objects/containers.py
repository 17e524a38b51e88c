"""Lists, dicts and tuples as trackables.

Saving looks into plain containers, so a wrapper is needed only to hear of additions, or where a library asks for one.
A wrapper is a view: it and the container that it wraps always have the same items.
"""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from tensorlet.base import pickles
from tensorlet.objects.trackable import CHECKPOINT, SAVED_MODEL, Trackable, is_function
from tensorlet.objects.variables import Variable

PLAIN = (list, dict, OrderedDict)


@dataclass(frozen=True, eq=False)
class NoDependency:
    """Marks a value that is stored without being tracked."""

    value: Any


def is_tracked(value: Any, functions: bool = False) -> bool:
    if isinstance(value, Trackable | list | dict):
        return True
    if isinstance(value, tuple):
        return any(is_tracked(item, functions) for item in value)
    return functions and is_function(value)


def items_of(container: Any, functions: bool) -> dict[str, Any]:
    """A container's children, under TensorFlow's names for the edges."""
    if not isinstance(container, dict):
        found = [*zip(getattr(container, "_fields", ()), container), *enumerate(container)]
        return {str(name): item for name, item in found if is_tracked(item, functions)}
    found = [(key, item) for key, item in container.items() if is_tracked(item, functions)]
    if strangers := [key for key, item in found if not isinstance(key, str) and _holds_state(item, set())]:
        raise ValueError(f"A dict that holds variables can be saved only if its keys are strings: {strangers[0]!r}")
    return {key: item for key, item in found if isinstance(key, str)}


def _holds_state(value: Any, seen: set[int]) -> bool:
    if not isinstance(value, list | tuple | dict):
        return isinstance(value, Trackable)
    if id(value) in seen:
        return False
    seen.add(id(value))
    return any(_holds_state(item, seen) for item in (value.values() if isinstance(value, dict) else value))


class TrackableDataStructure(Trackable):
    """The base of the wrappers. It lists the weights of its items, which is how tf-keras finds layers in them."""

    trainable = True
    _self_skipped: tuple[Any, ...] = ()
    """The items that came as `NoDependency`."""

    @property
    def _values(self) -> Any:
        return self

    def _self_tracked(self) -> dict[str, Any]:
        return TrackableDataStructure._trackable_children(self)

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        found = items_of(self, save_type == SAVED_MODEL)
        return {name: item for name, item in found.items() if not any(item is other for other in self._self_skipped)}

    def _self_adopt(self, value: Any) -> Any:
        """What is stored for a new item."""
        if isinstance(value, NoDependency):
            self._self_skipped += (value.value,)
        return wrap(value)

    def _self_gathered(self, attribute: str) -> list[Any]:
        holders = [item for item in self._values if isinstance(item, Trackable) and not isinstance(item, Variable)]
        return [found for item in holders for found in getattr(item, attribute, ())]

    def _self_variables(self, trainable: bool) -> list[Any]:
        own = [item for item in self._values if isinstance(item, Variable) and item.trainable == trainable]
        return self._self_gathered("trainable_variables" if trainable else "non_trainable_variables") + own

    @property
    def trainable_weights(self) -> list[Any]:
        return self._self_variables(True) if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Any]:
        return ([] if self.trainable else self._self_variables(True)) + self._self_variables(False)

    @property
    def weights(self) -> list[Any]:
        return self._self_variables(True) + self._self_variables(False)

    trainable_variables, non_trainable_variables, variables = trainable_weights, non_trainable_weights, weights

    @property
    def layers(self) -> list[Any]:
        inner = [item.layers if isinstance(item, TrackableDataStructure) else [item] for item in self._values]
        return [item for items in inner for item in items if hasattr(type(item), "trainable_weights")]

    @property
    def losses(self) -> list[Any]:
        return self._self_gathered("losses")

    @property
    def updates(self) -> list[Any]:
        return self._self_gathered("updates")


class _Sharing(TrackableDataStructure):
    """Its methods act on `_storage`. It also keeps a copy of the items, for C code that looks past methods."""

    _storage: Any

    def _self_changed(self) -> None:
        """Wraps what has been added, and tells a waiting checkpoint of it."""
        storage: Any = self._storage
        for key, item in list(storage.items() if isinstance(storage, dict) else enumerate(storage)):
            if isinstance(item, list | dict | tuple | NoDependency) and not any(item is x for x in self._self_skipped):
                storage[key] = self._self_adopt(item)
        base: Any = dict if isinstance(storage, dict) else list
        base.clear(self)
        base.__init__(self, storage)
        for name, item in self._self_tracked().items() if self._self_watchers else ():
            self._handle_deferred_dependencies(name, item)

    def _trackable_children(self, save_type: str = CHECKPOINT, **kwargs: Any) -> dict[str, Any]:
        found = super()._trackable_children(save_type, **kwargs)
        known = dict.values(self) if isinstance(self, dict) else list.__iter__(self)  # type: ignore[arg-type]
        if self._self_watchers and not {*map(id, found.values())} <= {*map(id, known)}:
            raise ValueError(
                "A container that was waiting for a checkpoint's values has been added to through an earlier "
                "reference, so the additions were not restored. After restoring, reach it through its owner."
            )
        return found

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return pickles.by_kind(wrap), (self._storage,)

    def __copy__(self) -> Any:
        return wrap(copy.copy(self._storage))

    def copy(self) -> Any:
        return self.__copy__()


def _forwarding(reads: str, changes: str) -> Callable[[Any], Any]:
    def forward(name: str, changing: bool) -> Callable[..., Any]:
        def method(self: _Sharing, *args: Any, **kwargs: Any) -> Any:
            if not changing:
                args = tuple(arg._storage if isinstance(arg, _Sharing) else arg for arg in args)
            result = getattr(self._storage, name)(*args, **kwargs)
            if changing:
                self._self_changed()
            return self if result is self._storage else result

        return method

    def decorate(cls: Any) -> Any:
        for name in f"__contains__ __eq__ __getitem__ __iter__ __len__ __ne__ __repr__ __reversed__ {reads}".split():
            setattr(cls, name, forward(name, False))
        for name in f"__delitem__ clear pop {changes}".split():
            setattr(cls, name, forward(name, True))
        return cls

    return decorate


@_forwarding(
    "__add__ __ge__ __gt__ __le__ __lt__ count index",
    "__iadd__ __imul__ __setitem__ extend insert remove reverse sort",
)
class ListWrapper(_Sharing, list):
    def __init__(self, wrapped_list: Iterable[Any] = ()) -> None:
        self._storage = wrapped_list if type(wrapped_list) is list else list(wrapped_list)
        self._self_changed()

    def append(self, value: Any) -> None:
        self._storage.append(value := self._self_adopt(value))
        list.append(self, value)
        if self._self_watchers and is_tracked(value):
            self._handle_deferred_dependencies(str(len(self) - 1), value)

    def __radd__(self, other: Any) -> Any:
        return other + self._storage

    def __mul__(self, other: Any) -> Any:
        return self._storage * other

    __rmul__ = __mul__


@_forwarding("__or__ __ror__ get items keys values", "__ior__ popitem update")
class DictWrapper(_Sharing, dict):
    def __init__(self, wrapped_dict: Any = ()) -> None:
        self._storage = wrapped_dict if type(wrapped_dict) in (dict, OrderedDict) else dict(wrapped_dict)
        self._self_changed()

    @property
    def _values(self) -> list[Any]:
        try:
            return [self[key] for key in sorted(self)]
        except TypeError:
            return list(self.values())

    def __setitem__(self, key: Any, value: Any) -> None:
        self._storage[key] = value = self._self_adopt(value)
        dict.__setitem__(self, key, value)
        if self._self_watchers and is_tracked(value):
            self._handle_deferred_dependencies(key, value)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def move_to_end(self, key: Any, last: bool = True) -> None:
        self._storage.move_to_end(key, last)
        self._self_changed()


@cache
def _tuple_wrapper(base: Any) -> Any:
    """A named tuple keeps its class's name and methods."""

    def plain(self: Any, protocol: int) -> tuple[Any, ...]:
        return pickles.by_kind(wrap), (tuple.__new__(base, self),)

    return type(base.__name__, (base, TrackableDataStructure), {"__reduce_ex__": plain})


def wrap(value: Any) -> Any:
    """The trackable for a plain container, whose own containers are wrapped in turn. Other values are left alone."""
    if isinstance(value, NoDependency):
        return value.value
    if type(value) in PLAIN:
        return DictWrapper(value) if isinstance(value, Mapping) else ListWrapper(value)
    if isinstance(value, tuple) and not isinstance(value, Trackable) and _needs_wrapper(value):
        wrapper: Any = tuple.__new__(_tuple_wrapper(type(value)), map(wrap, value))
        wrapper._self_skipped = tuple(item.value for item in value if isinstance(item, NoDependency))
        return wrapper
    return value


def _needs_wrapper(items: tuple[Any, ...]) -> bool:
    return any(
        type(item) in PLAIN
        or isinstance(item, Trackable | NoDependency)
        or (isinstance(item, tuple) and _needs_wrapper(item))
        for item in items
    )


def sticky_attribute_assignment(trackable: Trackable, name: str, value: Any) -> Any:
    """Tracks the value of an attribute, and gives what should be stored in it."""
    stored = wrap(value)
    if isinstance(stored, Trackable) and not isinstance(value, NoDependency):
        trackable._track_trackable(stored, name=name, overwrite=True)
    return stored
