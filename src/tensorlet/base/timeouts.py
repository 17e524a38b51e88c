"""`tensorlet.timeout`, and the watcher that interrupts work which does not poll its deadline.

Kernels and parsers have many loops over elements, and a poll in each would slow every call. Instead a function that
changes no state is declared `interruptible`, and once it is late it gets an exception from outside, as on Ctrl-C.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from numbers import Real
from time import sleep
from types import CodeType, FrameType
from typing import Any, TypeVar

from tensorlet.base import cancellation, errors, internals, locks

Function = TypeVar("Function", bound=Callable[..., Any])
_TICK = 0.1
_DELICATE = ("importlib", "threading", "llvmlite", "logging", "tensorlet.compiler.llvm.code", "tensorlet.monitoring")
"""Modules that hold locks or shared state, and are left to finish even when an interruptible function calls them."""

_interruptible: set[CodeType] = set()


def interruptible(function: Function) -> Function:
    """Declares that the function may be abandoned at any point. It is returned as it is, so calls cost no more."""
    inner: Any = function
    while isinstance(inner, partial):
        inner = inner.func
    _interruptible.add(inner.__code__)
    return function


class _Interrupted(errors.DeadlineExceededError):
    """Python makes the instance itself, with no arguments."""

    def __init__(self, *_: Any) -> None:
        super().__init__(None, None, cancellation.TIMED_OUT)


def _may_interrupt(frame: FrameType | None) -> bool:
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(_DELICATE):
        if frame.f_code in _interruptible:
            return True
        frame = frame.f_back
    return False


class _Watcher:
    """Its thread exists only while some thread has a timeout."""

    def __init__(self) -> None:
        self.deadlines: dict[object, tuple[int, float]] = {}
        self.reset()

    def reset(self) -> None:
        self._lock, self._running = threading.Lock(), False
        self.deadlines.clear()

    @contextmanager
    def watching(self, deadline: float) -> Iterator[None]:
        key = object()
        try:
            with self._lock:
                self.deadlines[key] = threading.get_ident(), deadline
                if not self._running:
                    with suppress(RuntimeError):  # if no thread can be had, the polls remain
                        threading.Thread(target=self._watch, name="tensorlet-timeouts", daemon=True).start()
                        self._running = True
            yield
        finally:
            self.deadlines.pop(key, None)

    def _watch(self) -> None:
        while True:
            sleep(_TICK)
            with self._lock:
                self._running = bool(self.deadlines)
                if not self._running:
                    return
            for key in list(self.deadlines):
                self._look_at(key)

    def _look_at(self, key: object) -> None:
        thread, deadline = self.deadlines.get(key, (0, math.inf))
        if cancellation.monotonic() > deadline:
            frame = internals.frame_of(thread)
            if key in self.deadlines and _may_interrupt(frame):
                internals.raise_in(thread, frame, _Interrupted)


_watcher = _Watcher()
locks.after_fork(_watcher.reset)


@contextmanager
def timeout(seconds: float | None) -> Iterator[None]:
    """Inside, this thread's loads and calls raise `DeadlineExceededError` after `seconds`, unless that is None."""
    if seconds is not None and (isinstance(seconds, bool) or not isinstance(seconds, Real)):
        raise TypeError(f"A timeout is a number of seconds or None, not {seconds!r}")
    if seconds is None or seconds == math.inf:
        yield
        return
    if not seconds >= 0:
        raise ValueError(f"A timeout cannot be {seconds} seconds")
    token = cancellation.CancelToken(float(seconds), cancellation.current.get())
    assert token.deadline is not None
    try:
        with token.entered(), _watcher.watching(token.deadline):
            yield
    except _Interrupted as error:
        raise errors.reworded(error, error.message).with_traceback(error.__traceback__) from None
