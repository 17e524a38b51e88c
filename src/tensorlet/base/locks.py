"""Locks that survive `fork`.

A child has only the thread that forked, so it would wait for ever for a lock that another thread held, and find what
the lock guards half changed. A fork therefore waits until it holds all these locks itself, and until no other thread is
importing a part of Tensorlet.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from operator import methodcaller
from typing import Any, TypeVar

from tensorlet.base import internals

T = TypeVar("T")

PATIENCE = 5.0
"""Seconds that a fork waits. A lock's holder may be running the user's code, which may be waiting for the fork."""

planning = threading.RLock()
"""Plans are prepared and graphs are rewritten under it. A fork waits for it without limit."""

_locks: set[weakref.ref[Any]] = set()
_for_libraries: list[Any] = []
_forking = threading.local()
_ACQUIRE, _RELEASE = methodcaller("acquire"), methodcaller("release")


def new() -> threading.RLock:
    lock = threading.RLock()
    _locks.add(weakref.ref(lock, _locks.discard))
    return lock


def for_library() -> threading.RLock:
    """For calls into a library whose own locks a child cannot repair, so a fork waits for it without limit.

    Its holder waits for no lock but later ones of this kind. It lasts as long as the process.
    """
    _for_libraries.append(lock := threading.RLock())
    return lock


def after_fork(repair: Callable[[], object]) -> None:
    """Has each child call `repair`, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


def holding(locks: Iterable[Any], work: Callable[..., T], *arguments: Any) -> T:
    """Calls `work` with the locks taken."""
    held: list[Any] = []
    releases = map(_RELEASE, held)  # Ctrl-C could cut a loop in Python short, but not one call of a built-in
    try:
        held.extend(filter(_ACQUIRE, locks))
        return work(*arguments)
    finally:
        any(releases)


@contextmanager
def turn(lock: Any) -> Iterator[None]:
    """Holds a lock whose holder may need `planning`. So a thread that has `planning` goes ahead without its turn."""
    with nullcontext() if internals.is_held(planning) else lock:
        yield


def _existing() -> list[Any]:
    return [lock for reference in _locks.copy() if (lock := reference()) is not None]


def _gather() -> None:
    """Threads take locks in any order, so a try that meets a busy one gives all back, and the next starts with it."""
    held = _forking.held = []
    deadline, wait = time.monotonic() + PATIENCE, 0.05
    busy: list[Any] = []
    while True:
        last = time.monotonic() >= deadline
        planning.acquire()
        held.append(planning)
        for lock in busy + _existing():
            if lock.acquire(timeout=0 if last else wait):
                held.append(lock)
            elif not last:
                busy.insert(0, lock)
                break
        else:
            if last or not internals.imports_of_other_threads("tensorlet."):
                held.extend(filter(_ACQUIRE, _for_libraries))
                return
        _release()
        time.sleep(0.005)
        wait = min(2 * wait, PATIENCE / 8)


def _release() -> None:
    held = getattr(_forking, "held", [])
    while held:
        held.pop().release()


def _repair() -> None:
    """Frees, in the child, whatever the fork could not wait for."""
    _release()
    for lock in _existing():
        if lock.acquire(blocking=False):
            lock.release()
        else:
            internals.free_lock(lock)
    for name in internals.imports_of_other_threads("tensorlet."):
        internals.abandon_import(name)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_gather, after_in_parent=_release, after_in_child=_repair)
