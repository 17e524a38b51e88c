"""What a task needs from elsewhere to run a function: the function itself, sent once, and copies of resources.

A copy of a client's resource is sent again only when that has changed. One of another task's is taken from there for
each call. What the call changes goes back.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorlet.core.context import Environment
from tensorlet.core.resources import Resource
from tensorlet.distributed import _copies, _functions
from tensorlet.distributed._link import Handle, Link
from tensorlet.distributed._shapes import fact_of
from tensorlet.filesystem import access
from tensorlet.graph.form import Function

_UNSENT = object()


def moved(source: Handle, target: Link) -> Handle:
    """Has one task fetch a value from another, not by way of the client."""
    source.link.check()
    handle = Handle(target, source.fact)
    target.submit("pull", source.link.place, source.number, results=[handle], keeps=source)
    return handle


def named_resources(function: Function) -> list[tuple[Environment, Hashable, Resource]]:
    """The resources that a version 1 model's nodes find by name."""
    return [
        (environment, key, resource)
        for environment in _functions.environments(function)
        for key, resource in environment.resources.items()
        if isinstance(resource, _copies.KINDS)
    ]


@dataclass
class _Copy:
    handle: Handle
    version: object = _UNSENT
    named: bool = False


class Lender:
    """Remembers what one task has been sent. Each thing is freed there when the original goes."""

    def __init__(self, link: Link) -> None:
        self._link, self._lock = link, threading.RLock()
        self._functions: WeakKeyDictionary[Function, Handle] = WeakKeyDictionary()
        self._environments: WeakKeyDictionary[Environment, Handle] = WeakKeyDictionary()
        self._allowed: WeakKeyDictionary[Environment, list[str]] = WeakKeyDictionary()
        self._copies: WeakKeyDictionary[Resource | Handle, _Copy] = WeakKeyDictionary()

    def function(self, function: Function) -> int:
        """Its number on the task. A family counts as sent only when all of it is."""
        with self._lock:
            if function not in self._functions:
                new = {f: Handle(self._link) for f in _functions.family(function) if f not in self._functions}
                for member, handle in new.items():
                    text = _functions.describe(
                        member, lambda f: (new.get(f) or self._functions[f]).number, self._environment
                    )
                    self._link.submit("define", handle.number, text, size=len(text))
                self._functions.update(new)
            return self._functions[function].number

    def _environment(self, environment: Environment) -> int:
        if environment not in self._environments:
            handle = Handle(self._link)
            self._link.submit("environment", environment.files, environment.jit, results=[handle])
            self._environments[environment] = handle
        return self._environments[environment].number

    def allow_paths(self, function: Function) -> None:
        """Tells the task what this process now allows the function's models."""
        for environment in _functions.environments(function):
            with self._lock:
                if (paths := access.all_allowed()) != self._allowed.get(environment, []):
                    self._link.submit("allow", self._environment(environment), paths)
                    self._allowed[environment] = paths

    def lend_named(self, function: Function) -> None:
        for environment, key, resource in named_resources(function):
            with self._lock:
                number = self.lend(resource).number
                if not self._copies[resource].named:
                    self._link.submit("name", self._environment(environment), key, number)
                    self._copies[resource].named = True

    def lend(self, original: Resource | Handle) -> Handle:
        """An up-to-date copy of a resource of the client's, or of another task's."""
        with self._lock:
            if (copy := self._copies.get(original)) is None:
                fact = original.fact if isinstance(original, Handle) else fact_of(original)
                copy = self._copies[original] = _Copy(Handle(self._link, fact))
            if isinstance(original, Handle):
                snapshot = Handle(original.link)
                original.link.submit("snapshot", original.number, results=[snapshot])
                state = moved(snapshot, self._link)
                self._link.submit("adopt", copy.handle.number, state.number)
            elif (version := _copies.version(original)) is not copy.version:
                given, state = _copies.state(original), Handle(self._link)
                size = given.content.nbytes if isinstance(given.content, np.ndarray) else 0
                self._link.submit("put", given, results=[state], size=size)
                self._link.submit("adopt", copy.handle.number, state.number)
                copy.version = version
            return copy.handle

    def forget(self, originals: Sequence[Resource | Handle]) -> None:
        """A call is about to change these copies. If it fails they will be sent afresh."""
        for original in originals:
            self._copies[original].version = _UNSENT

    def take_back(self, originals: Sequence[Resource | Handle]) -> None:
        """Gives the originals what a call has done to their copies. For the client's own, this waits."""
        local: list[Any] = []
        for original in originals:
            if isinstance(original, Handle):
                changes = Handle(self._link)
                self._link.submit("changes", self._copies[original].handle.number, results=[changes])
                state = moved(changes, original.link)
                original.link.submit("adopt", original.number, state.number)
            else:
                local.append(original)
        if local:
            states = self._link.ask("changes", *[self._copies[original].handle.number for original in local])
            for original, given in zip(local, states):
                if given is not None:
                    _copies.adopt(original, given)
                self._copies[original].version = _copies.version(original)
