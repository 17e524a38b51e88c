"""The classes that a library has registered, so that its objects come back from a SavedModel as its own."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tensorlet.objects.tracking import Trackable

Setter = Callable[[Any, str, Any], None]
"""Gives an object one of its saved children."""


@dataclass(frozen=True)
class VersionedTypeRegistration:
    object_factory: Callable[[Any], Any]
    version: int
    min_producer_version: int
    min_consumer_version: int
    bad_consumers: Sequence[int] | None = None
    setter: Setter = setattr

    def reads(self, version: Any) -> bool:
        fits = version.min_consumer <= self.version and self.min_producer_version <= version.producer
        return fits and self.version not in version.bad_consumers


_types: dict[str, tuple[Callable[[Any], bool], list[VersionedTypeRegistration]]] = {}
_CONTAINERS = {list: "trackable_list_wrapper", dict: "trackable_dict_wrapper", tuple: "trackable_tuple_wrapper"}


def register_revived_type(
    identifier: str, predicate: Callable[[Any], bool], versions: Sequence[VersionedTypeRegistration]
) -> None:
    _types[identifier] = predicate, sorted(versions, key=lambda entry: -entry.version)


def registered_identifiers() -> Collection[str]:
    return _types.keys()


def registration_for(user_object: Any) -> VersionedTypeRegistration | None:
    versions = _types[user_object.identifier][1] if user_object.identifier in _types else ()
    return next((entry for entry in versions if entry.reads(user_object.version)), None)


def get_setter(proto: Any) -> Setter | None:
    return found.setter if (found := registration_for(proto)) else None


def describe(item: Trackable, user_object: Any) -> None:
    """Writes what kind of object this is."""
    version = user_object.version
    for identifier, (predicate, (latest, *_)) in _types.items():
        if predicate(item):
            user_object.identifier, version.producer = identifier, latest.version
            version.min_consumer, version.bad_consumers[:] = latest.min_consumer_version, latest.bad_consumers or ()
            return
    container = next((name for cls, name in _CONTAINERS.items() if isinstance(item, cls)), None)
    user_object.identifier = container or item._object_identifier
    version.producer = version.min_consumer = 1
