"""Questions about extents that suit a measured one too, which only the running program knows.

Comparing a measured extent ties the code to the answer. These functions do not.
"""

from __future__ import annotations

from typing import Any


def is_measured(*extents: Any) -> bool:
    return any(type(n) is not int and getattr(n, "is_measured", False) for n in extents)


def is_empty(size: Any) -> bool:
    """For a shortcut. A measured size takes the long way, which must be right for 0 too."""
    return size == 0 if type(size) is int else not is_measured(size) and size == 0


def may_exceed(size: Any, limit: Any) -> bool:
    return is_measured(size, limit) or size > limit


def smaller(a: Any, b: Any) -> Any:
    return a.extreme("min", b) if is_measured(a) else b.extreme("min", a) if is_measured(b) else min(a, b)


def larger(a: Any, b: Any) -> Any:
    return a.extreme("max", b) if is_measured(a) else b.extreme("max", a) if is_measured(b) else max(a, b)
