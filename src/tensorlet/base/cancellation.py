"""Deadlines and cancellation. A caller enters a `CancelToken`; loops `poll` it, and blocking ops `wait` under it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from time import monotonic

from tensorlet.base import errors, locks

TIMED_OUT = "Timed out before the run had finished"

_LONGEST_WAIT = 0.2 if sys.platform == "win32" else 3600.0
"""On Windows, Ctrl-C is noticed only between waits."""


class CancelToken:
    """Stops the work done under it when it, or a parent, is cancelled or runs out of `seconds`."""

    def __init__(self, seconds: float | None = None, *parents: CancelToken | None) -> None:
        self.deadline = None if seconds is None else monotonic() + seconds
        self._line: tuple[CancelToken, ...] = tuple(
            each for parent in parents if parent for each in (parent, *parent._line)
        )
        self.reason: str | None = None
        self._callbacks: dict[Hashable, Callable[[], object]] = {}
        self._lock = locks.new()

    @property
    def cancelled(self) -> bool:
        return self.reason is not None

    def cancel(self, reason: str = "Operation was cancelled") -> None:
        with self._lock:
            self.reason = self.reason or reason
            callbacks, self._callbacks = self._callbacks, {}
        for callback in callbacks.values():
            callback()

    def register(self, key: Hashable, callback: Callable[[], object]) -> bool:
        """Has `cancel` call `callback`. False, with no call, if it is too late for that."""
        with self._lock:
            if not self.cancelled:
                self._callbacks[key] = callback
            return not self.cancelled

    def deregister(self, key: Hashable) -> bool:
        """False if the callback has been called, or is about to be."""
        with self._lock:
            self._callbacks.pop(key, None)
            return not self.cancelled

    def check(self) -> None:
        for token in (self, *self._line):
            if token.reason is not None:
                raise errors.CancelledError(None, None, token.reason)
            if token.deadline is not None and monotonic() >= token.deadline:
                raise errors.DeadlineExceededError(None, None, TIMED_OUT)

    @contextmanager
    def entered(self) -> Iterator[CancelToken]:
        before = current.set(self)
        try:
            yield self
        finally:
            current.reset(before)


current: ContextVar[CancelToken | None] = ContextVar("cancellation", default=None)


def poll() -> None:
    """Raises CancelledError or DeadlineExceededError if the current work should stop."""
    if (token := current.get()) is not None:
        token.check()


def require_time(seconds: float) -> None:
    """Refuses to begin a step that cannot be stopped, and is expected to end more than a second after the deadline."""
    if seconds > 1 and (deadline := _earliest(_tokens())) is not None and monotonic() + seconds > deadline + 1:
        message = f"This step cannot be interrupted, and would take about {seconds:.0f} s, which is past the timeout"
        raise errors.DeadlineExceededError(None, None, message)


def _tokens() -> tuple[CancelToken, ...]:
    token = current.get()
    return (token, *token._line) if token else ()


def _earliest(tokens: tuple[CancelToken, ...]) -> float | None:
    return min((token.deadline for token in tokens if token.deadline is not None), default=None)


def wait(condition: threading.Condition, ready: Callable[[], object]) -> None:
    """`condition.wait_for(ready)`, unless the current work is stopped first. The caller holds the condition's lock."""
    if ready():
        return
    tokens = _tokens()
    deadline = _earliest(tokens)

    def wake() -> None:
        with condition:
            condition.notify_all()

    with ExitStack() as stack:
        for each in tokens:
            each.register(wake, wake)
            stack.callback(each.deregister, wake)
        while not ready():
            poll()
            condition.wait(_LONGEST_WAIT if deadline is None else min(deadline - monotonic(), _LONGEST_WAIT))
