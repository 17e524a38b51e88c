"""Whether AutoGraph is on in this thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that AutoGraph is to leave as it is, with all that it calls."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    return wrapper


def convert_if_enabled(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def control_status_ctx() -> None:
    return None


def tf_convert(f: Any, ctx: Any, convert_by_default: bool = True, user_requested: bool = False) -> Any:
    return f
