"""`tf.__operators__`: the operators that no other public function does exactly, so that a saved layer can name them."""

from __future__ import annotations

from typing import Any

from tensorlet.core.conversion import as_tensor


def add(x: Any, y: Any, name: str | None = None) -> Any:
    return x + y


def eq(x: Any, other: Any) -> Any:
    return x == other


def ne(x: Any, other: Any) -> Any:
    return x != other


def getitem(tensor: Any, slice_spec: Any, var: Any = None) -> Any:
    return as_tensor(tensor)[slice_spec]


def ragged_getitem(rt_input: Any, key: Any) -> Any:
    return rt_input[tuple(key) if isinstance(key, list) else key]
