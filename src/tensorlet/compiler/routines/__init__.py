"""Native routines for host ops. Importing one loads neither LLVM nor the translator; using it does.

A routine only ever saves time. It fills arrays that its caller made, and may decline any input, so each caller also has
a plain way to the same answer, which is the one that raises errors.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from tensorlet.base import settings

SMALLEST_BATCH = 64
"""Fewer elements than this do not pay for loading a routine, though they use one that is there."""


class NativeRoutine:
    """Decorates a function that is written in the subset of Python which `dialect` describes."""

    def __init__(self, source: Callable[..., int | None], reals: str = "Reals") -> None:
        self.source, self.reals, self._tried = source, reals, False
        self._native: Callable[..., int | None] | None = None

    @cached_property
    def on_doubles(self) -> NativeRoutine:
        """The same routine, whose `Reals` are `Doubles`."""
        return NativeRoutine(self.source, "Doubles")

    def ready(self, size: int) -> Callable[..., int | None] | None:
        """The native function, if it is to be used on a batch of `size` elements."""
        if not settings.compile:
            return None
        if not self._tried and size >= SMALLEST_BATCH:
            from tensorlet.compiler.routines.loading import native

            self._native, self._tried = native(self.source, self.reals), True
        return self._native

    def run(self, size: int, *arguments: Any) -> int | None:
        """Gives a count, or None if the routine is not to be used on a batch of `size` elements, or declines."""
        native = self.ready(size)
        return None if native is None else native(*arguments)
