"""Checks on a kernel's operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from tensorlet.core.arrays import Array, Arrays, invalid

T = TypeVar("T")
_KINDS = {0: "a scalar", 1: "a vector", 2: "a matrix"}


def require_rank(x: Array, rank: int, name: str = "input") -> None:
    if x.ndim != rank:
        raise invalid(f"{name} must be {_KINDS.get(rank, f'{rank}-dimensional')}, got shape {list(x.shape)}")


def require_scalar(x: Array, name: str) -> None:
    if x.ndim != 0:
        require_rank(x, 0, name)


def require_shape(x: Array, shape: Sequence[Any], name: str) -> None:
    if tuple(x.shape) != tuple(shape):
        raise invalid(f"{name} must have shape {list(shape)}, got {list(x.shape)}")


def scalar_item(x: Array, name: str) -> Any:
    """For a host kernel: the Python value of an operand that must be a scalar."""
    if x.ndim != 0:
        require_rank(x, 0, name)
    return x.item()


def scalar_int(xp: Arrays, x: Array, name: str) -> Any:
    """The value of an integer operand that must be a scalar. It may be a symbol."""
    require_scalar(x, name)
    return xp.one_int(x)


def scalar_count(xp: Arrays, x: Array, name: str) -> Any:
    if (count := scalar_int(xp, x, name)) < 0:
        raise invalid(f"{name} must not be negative, got {count}")
    return count


def of_kind(value: Any, kind: type[T], what: str) -> T:
    """A resource or variant operand, which must be of one class."""
    if not isinstance(value, kind):
        raise invalid(f"expected {what}, got {type(value).__name__}")
    return value
