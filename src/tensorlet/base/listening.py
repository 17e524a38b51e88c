"""Lets a host program take the text that would otherwise be printed."""

from __future__ import annotations

from collections.abc import Callable

listeners: list[Callable[[str], bool]] = []
"""Each says whether it took the text. The C library adds one for `TF_RegisterLogListener`."""


def tell(text: str) -> bool:
    """Whether any listener took the text."""
    return True in [listener(text) for listener in listeners]
