"""Whether AutoGraph is on in this thread, and with which features."""

from __future__ import annotations

import enum
import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple


class Feature(enum.Enum):
    """Only BUILTIN_FUNCTIONS changes anything: with it, `print` of a tensor prints on every run."""

    ALL = "ALL"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"


class Conversion(NamedTuple):
    """What becomes of the functions that traced code calls. `enabled` is None where nothing has said."""

    enabled: bool | None = None
    prints: bool = False


DISABLED = Conversion(False)


def enabled_with(features: Any) -> Conversion:
    """`features` is None, one `Feature`, or several."""
    given = {*map(Feature, [features] if isinstance(features, Feature) else features or ())}
    return Conversion(True, bool(given & {Feature.ALL, Feature.BUILTIN_FUNCTIONS}))


class _ConversionState(threading.local):
    conversion = Conversion()


thread = _ConversionState()


def control_status_ctx() -> Conversion:
    return thread.conversion


def under(conversion: Conversion, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return _call_under(conversion, function, args, kwargs)

    return call


def _call_under(conversion: Conversion, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Not part of `under`, whose results cloudpickle copies with the globals that they use."""
    before, thread.conversion = thread.conversion, conversion
    try:
        return function(*args, **kwargs)
    finally:
        thread.conversion = before


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that AutoGraph is to leave as it is, with all that it calls."""
    return do_not_convert if func is None else functools.wraps(func)(under(DISABLED, func))


def set_loop_options(
    parallel_iterations: Any = None, swap_memory: Any = None, maximum_iterations: Any = None, shape_invariants: Any = ()
) -> None:
    """As the first statement of a loop, gives its `while_loop` these arguments. A Python loop ignores them.

    `shape_invariants` has pairs of a variable and the shape that it keeps.
    """
