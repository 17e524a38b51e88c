"""How host ops reach the native routines of `compiler.routines`, which is a layer above them.

A routine only ever saves time. It fills arrays that its caller made, and may decline any input, so each caller also has
a plain way to the same answer, which is the one that raises errors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorlet.base import settings

Routine = Callable[..., int | None]
"""Returns a count, or None to decline."""

SMALLEST_BATCH = 64
"""Fewer elements than this do not pay for loading a routine, though they use one that is there."""

_loaders: list[Callable[[str], Routine | None]] = []
_routines: dict[str, Routine | None] = {}


def set_loader(loader: Callable[[str], Routine | None]) -> None:
    _loaders[:] = [loader]


def ready(name: str, size: int) -> Routine | None:
    """The routine, if it is to be used on a batch of `size` elements."""
    if not settings.compile:
        return None
    if size >= SMALLEST_BATCH and name not in _routines and _loaders:
        _routines[name] = _loaders[0](name)
    return _routines.get(name)


def run(name: str, size: int, *arguments: Any) -> int | None:
    """Calls a routine on a batch of `size` elements. None if it is not to be used, or declines."""
    routine = ready(name, size)
    return routine and routine(*arguments)
