"""What a dataset's tensor holds: a recipe that starts any number of passes over the elements.

A pass is a function, called its pull, that gives the next element, and None from the end on. It is not a generator,
because a pass goes on after an error in one element.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.base.cancellation import poll
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op
from tensorlet.graph.form import Function, callees
from tensorlet.ops.checks import of_kind, scalar_item
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.rules import scalar

Element = Sequence[Any]
Pull = Callable[[], Element | None]
INFINITE, UNKNOWN = -1, -2
AUTOTUNE = -1

HINTS = (
    "algorithm", "buffer_size_min", "cpu_budget", "deterministic", "force_synchronous", "has_captured_ref", "is_files",
    "legacy_autotune", "metadata", "optimization_configs", "parallel_copy", "ram_budget", "replicate_on_split",
    "slack_period", "sloppy", "use_default_device", "use_inter_op_parallelism", "use_unbounded_threadpool",
)  # fmt: skip
"""Attrs that only tune a pipeline. Elements always come in order."""


class Recipe:
    """`uses` are the recipes, functions and other values that its passes need."""

    shape, ndim = (), 0
    origin: Sequence[Any] | None = None
    """All that it was made from, for its fingerprint."""

    def __init__(self, start: Callable[[], Pull], count: int, *uses: Any) -> None:
        self.start, self.count = start, count
        self.calls_python: bool = any(map(_calls_python, uses))
        """Whether a pass runs the user's Python code, which may block for any time."""
        self.seeds: tuple[Any, ...] = tuple({found: 0 for part in uses for found in getattr(part, "seeds", ())})
        """The `shuffling.Seeds` of its random stages."""

    def __iter__(self) -> Iterator[Element]:
        return iter(self.start(), None)


def _calls_python(part: Any) -> bool:
    if isinstance(part, Recipe):
        return part.calls_python
    if isinstance(function := getattr(part, "function", part), Function):
        if "calls Python" not in function.derived:
            function.derived["calls Python"] = False  # in case it is recursive
            nodes = function.graph.nodes.values()
            found = any("token" in node.attrs or any(map(_calls_python, callees(node.attrs))) for node in nodes)
            function.derived["calls Python"] = found
        return function.derived["calls Python"]
    return False


class _NotingOrigin(partial[Any]):
    def __call__(self, context: Context, /, *inputs: Any, **attrs: Any) -> Any:
        made = self.func(context, *inputs, **attrs)
        if isinstance(made, Recipe) and made.origin is None:
            made.origin = self.func.__name__, inputs, attrs
        return made


def stage(*names: str, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    def register(kernel: Callable[..., Any]) -> Any:
        host_op(*names, shape=scalar, ignores=HINTS, **options)(_NotingOrigin(kernel))
        return kernel

    return register


def recipe(value: Any) -> Recipe:
    return of_kind(value, Recipe, "a dataset")


def pull_of(elements: Iterable[Element]) -> Pull:
    return partial(next, iter(elements), None)


def listed(elements: Sequence[Element], *uses: Any) -> Recipe:
    return Recipe(partial(pull_of, elements), len(elements), *uses)


def ended() -> None:
    """The pull of a pass with nothing left."""


def bound(function: Callee, captured: Element) -> Callable[[Element], Element]:
    """A dataset's function, given what it captured."""
    wanted = len(function.function.inputs) - len(captured)

    def call(arguments: Element) -> Element:
        if len(arguments) != wanted:
            raise invalid(f"a dataset's function takes {wanted} argument(s), but is given {len(arguments)}")
        poll()
        with np.errstate(all="ignore"):  # A pass may be read outside any op, or on a thread of its own.
            return function(NUMPY, [*arguments, *captured])

    return call


def only(results: Element, dtype: type, what: str) -> Any:
    """The value of a function's one result."""
    if len(results) != 1 or getattr(results[0], "dtype", None) != dtype or results[0].ndim:
        raise invalid(f"{what} must be one scalar {np.dtype(dtype).name}")
    return results[0].item()


def kept(context: Context, values: Element) -> Element:
    """A dataset may outlive the call that made it, so it copies what a graph's caller might have fed."""
    return values if context.node is None else [x.copy() if isinstance(x, np.ndarray) else x for x in values]


def positive(value: np.ndarray, name: str, or_else: int | None = None) -> int:
    if (number := scalar_item(value, name)) < 1 and number != or_else:
        raise invalid(f"{name} must be greater than zero, got {number}")
    return number
