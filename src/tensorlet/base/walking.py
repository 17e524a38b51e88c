"""Walks any graph, without recursion."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from tensorlet.base import cancellation

T = TypeVar("T", bound=Hashable)


def post_order(
    roots: Iterable[T], needs: Callable[[T], Iterable[T]], cyclic: Callable[[T], None] | None = None
) -> list[T]:
    """Everything reachable from `roots`, each after what it needs. `cyclic` hears of an item that needs itself."""
    order: list[T] = []
    finished: dict[T, bool] = {}
    stack: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        item, pending = stack[-1]
        for need in pending:
            if need not in finished:
                cancellation.poll()
                finished[need] = False
                stack.append((need, iter(needs(need))))
                break
            if cyclic is not None and not finished[need]:
                cyclic(need)
        else:
            stack.pop()
            if item is not None:
                finished[item] = True
                order.append(item)
    return order
