"""Native routines for host ops. Importing one loads neither LLVM nor the translator; using it does.

A routine only ever saves time. It fills arrays that its caller made, and may decline any input, so each caller also has
a plain way to the same answer, which is the one that raises errors.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tensorlet.base import limits, settings
from tensorlet.core.arrays import NotKnown

SMALLEST_BATCH = 64
"""Fewer elements than this do not pay for loading a routine, though they use one that is there."""
_SMALL_CALLS = 2000
"""So many smaller batches do: each saves about 15 µs, and loading takes about 30 ms."""

left_unloaded = settings.ScopedFlag("routines left unloaded")
"""Has each op that has a plain way take it."""


def are_wanted() -> bool:
    return settings.compile and not left_unloaded.is_on()


class Result(NamedTuple):
    """In a call of a routine, an array for it to fill."""

    shape: Sequence[Any]
    dtype: Any
    is_cleared: bool = True
    """Whether it starts as zeros. Strings must, and what is divided into tasks cannot."""

    @property
    def is_text(self) -> bool:
        return np.dtype(self.dtype).hasobject


class NativeRoutine:
    """Decorates a function that is written in the subset of Python which `dialect` describes."""

    def __init__(self, source: Callable[..., int | None], reals: str = "Reals") -> None:
        self.source, self.reals, self._tried = source, reals, False
        self._native: Callable[..., int | None] | None = None
        self._calls = itertools.count()

    @cached_property
    def on_doubles(self) -> NativeRoutine:
        """The same routine, whose `Reals` are `Doubles`."""
        return NativeRoutine(self.source, "Doubles")

    def ready(self, size: int) -> Callable[..., int | None] | None:
        """The native function, if it is to be used on a batch of `size` elements."""
        return self._loaded(size) if are_wanted() else None

    def _loaded(self, size: int) -> Callable[..., int | None] | None:
        if not self._tried and (size >= SMALLEST_BATCH or next(self._calls) >= _SMALL_CALLS):
            from tensorlet.compiler.routines.loading import native

            self._native, self._tried = native(self.source, self.reals), True
        return self._native

    @cached_property
    def has_source(self) -> bool:
        """False in an application that was bundled without it."""
        from tensorlet.compiler.routines.translation import parameter_kinds

        try:
            return parameter_kinds(self.source, self.reals) is not None
        except OSError:
            return False

    def __call__(self, xp: Any, *arguments: Any, tasks: Any = None, cycles: Any = None, size: Any = None) -> list[Any]:
        """Gives each `Result` among the arguments, filled, and last the returned number as an int64 scalar.

        Traced, it is a row of the program, which is redone on NumPy if it declines. On NumPy it raises `NotKnown`.
        Arrays may have any shape. While tracing, an `int` may be a scalar array. A routine whose first parameters are a
        `Begin` and an `End` does that range of its `tasks`, which threads share if they take enough `cycles` in all.
        A routine that is the only statement of its op is given the batch's `size`, and on NumPy can then run as Python.
        """
        if hasattr(xp, "routine"):
            assert tasks is None or not any(isinstance(x, Result) and x.is_cleared for x in arguments)
            sizes = (math.prod(x.shape) for x in arguments if hasattr(x, "shape") and getattr(x, "is_cleared", True))
            return xp.routine(self, arguments, 1 if tasks is None else tasks, sum(sizes) if cycles is None else cycles)
        results = {n: _made(x) for n, x in enumerate(arguments) if isinstance(x, Result)}
        given: list[Any] = [
            x.ravel() if isinstance(x, np.ndarray) else x for x in map(results.get, range(len(arguments)), arguments)
        ]
        given = given if tasks is None else [0, tasks, *given]
        native = self._loaded(SMALLEST_BATCH if size is None else size) if settings.compile else None
        if native is None or (returned := native(*given)) is None:
            if size is None:
                raise NotKnown("its routine declines")
            returned = self.in_python(*given) or 0
        return [*results.values(), np.array(returned, np.int64)]

    def in_python(self, *arguments: Any) -> int | None:
        return self.source(*arguments)

    def run(self, size: int, *arguments: Any) -> int | None:
        """Gives a count, or None if the routine is not to be used on a batch of `size` elements, or declines."""
        native = self.ready(size)
        return None if native is None else native(*arguments)


def _made(result: Result) -> np.ndarray:
    limits.check_shape(result.shape, np.dtype(result.dtype).itemsize)
    return (np.zeros if result.is_cleared and not result.is_text else np.empty)(result.shape, result.dtype)
