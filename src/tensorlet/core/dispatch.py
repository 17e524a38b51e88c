"""The one function that every op call from Python goes through."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Handler = Callable[[str, list[Any], dict[str, Any]], list[Any]]

_handlers: list[Handler] = []


def dispatch(op: str, inputs: list[Any], attrs: dict[str, Any]) -> list[Any]:
    """Applies `op` to a flat list of tensors."""
    return _handlers[-1](op, inputs, attrs)


def set_default_handler(handler: Handler) -> None:
    _handlers[:] = [handler]
