"""The one function that every op call from Python goes through."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Handler = Callable[[str, list[Any], dict[str, Any]], list[Any]]

_default: list[Handler] = []
_current: ContextVar[Handler | None] = ContextVar("handler", default=None)


def dispatch(op: str, inputs: list[Any], attrs: dict[str, Any]) -> list[Any]:
    """Applies `op` to a flat list of tensors, under the innermost handler."""
    return (_current.get() or _default[0])(op, inputs, attrs)


def set_default_handler(handler: Handler) -> None:
    _default[:] = [handler]


@contextmanager
def handled_by(handler: Handler) -> Iterator[None]:
    """Sends this thread's ops to `handler`, which may record them instead of running them."""
    token = _current.set(handler)
    try:
        yield
    finally:
        _current.reset(token)
