"""Copies of variables and tables, for a function that runs where they are not."""

from __future__ import annotations

import pickle
from typing import Any, NamedTuple

from tensorlet.core.arrays import invalid
from tensorlet.core.resources import Resource, Variable
from tensorlet.ops.state.table_storage import Table

KINDS = (Variable, Table)


class Snapshot(NamedTuple):
    """A variable's name, dtype and shape, with its array; or no `declaration`, and a pickled table."""

    declaration: tuple[Any, ...] | None
    content: Any


def state(resource: Resource) -> Snapshot:
    if isinstance(resource, Variable):
        return Snapshot((resource.name, resource.dtype, resource.shape), resource.value)
    if isinstance(resource, Table):
        return Snapshot(None, pickle.dumps(resource, 5))
    kind = type(resource).__name__
    raise invalid(f"A function can use another task's variables and tables, but not its {kind} {resource.name!r}")


def version(resource: Any) -> object:
    """The same object for as long as the content is the same. An array that is held is never updated in place."""
    return resource.value if isinstance(resource, Variable) else getattr(resource, "version", None)


def adopt(resource: Any, given: Snapshot) -> Resource:
    """Gives a resource a state. With None for the resource, makes one."""
    if given.declaration is not None:
        if resource is None:
            resource = Variable(*given.declaration)
        resource.write(given.content)
        return resource
    table = pickle.loads(given.content)
    if resource is not None:
        resource.take_over(table)
    return resource or table
