"""Threads that work ahead of a pass's consumer. They start only when elements are slow enough to repay them."""

from __future__ import annotations

import atexit
import contextvars
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors, locks
from tensorlet.compiler import machine
from tensorlet.ops.data.recipes import AUTOTUNE, Element, Pull

MAX_THREADS = 64
"""For one stage, whatever it asks for."""
_SLOW = 2.5e-4
"""Seconds. A quicker element gains less on another thread than it costs to hand over."""
_EVIDENCE = 3e-3
"""How much time beyond that must add up. No one element counts for all, since the first ones prepare functions."""
_PYTHON_PATIENCE = 0.2
"""How long a fork or an exit waits for the user's code, which may itself be waiting for them."""


def thread_count(wanted: int) -> int:
    return machine.thread_count() if wanted == AUTOTUNE else min(wanted, MAX_THREADS)


class Pace:
    """Tells from the times of some steps whether they are slow."""

    def __init__(self, is_slow: bool) -> None:
        self.is_slow, self._excess = is_slow, 0.0

    def note(self, seconds: float) -> None:
        self._excess = max(self._excess + min(seconds - _SLOW, 0.6 * _EVIDENCE), 0.0)
        self.is_slow = self._excess > _EVIDENCE


class _Pending:
    """An element's place in the order. Once done, it has the element, an error, or None for the end."""

    __slots__ = ("is_done", "is_stuck", "outcome")

    def __init__(self) -> None:
        self.outcome: Any = None
        self.is_done = self.is_stuck = False


class _Crew:
    """Threads that take turns to pull an element, and each transform their own. They do not refer to the consumer."""

    def __init__(self, pull: Pull, transform: Any, threads: int, room: int, calls_python: bool, gate: Any) -> None:
        self.pull, self.transform, self.room, self.calls_python = pull, transform, room, calls_python
        self.count, self.gate = threads, gate
        self.slots: deque[_Pending] = deque()
        self.begun = 0
        self.is_over = False
        self.context = contextvars.copy_context()
        """Which has what the consumer was allowed to read."""
        self.context.run(machine.is_crowded.set, not calls_python and threads >= machine.thread_count() > 1)
        self.reset()
        _crews.add(weakref.ref(self, _crews.discard))

    def reset(self) -> None:
        self.token, self.turn, self.changed = cancellation.CancelToken(), threading.Lock(), threading.Condition()
        self.threads: list[threading.Thread] = []

    def hire(self) -> None:
        while len(self.threads) < self.count and not self.is_over:
            thread = threading.Thread(target=self.context.copy().run, args=[self._work], name="tf.data", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # the system has no more threads
                if not self.threads:
                    raise
                self.count = len(self.threads)
            else:
                self.threads.append(thread)

    def is_full(self) -> bool:
        return len(self.slots) >= (1 if _Forking.count else self.room)

    def _work(self) -> None:
        cancellation.current.set(self.token)
        np.seterr(all="ignore")
        while True:
            with self.turn:
                with self.changed:
                    while self.is_full() and not self.is_over:
                        self.changed.wait()
                    if self.is_over:
                        return
                    self.slots.append(slot := _Pending())
                    self.begun += 1
                with self.gate:
                    outcome = _attempt(self.pull)
                if outcome is None:
                    self.is_over = True
            if self.transform and not (outcome is None or isinstance(outcome, BaseException)):
                outcome = _attempt(self.transform, outcome)
            with self.changed:
                slot.outcome, slot.is_done = outcome, True
                self.changed.notify_all()
            del slot, outcome

    def take(self) -> Element | None:
        slots = self.slots
        if not self.threads:
            self.hire()
        with self.changed:
            cancellation.wait(self.changed, lambda: (slots and slots[0].is_done) or self.token.cancelled)
            self.token.check()
            if slots[0].outcome is None:
                return None
            self.changed.notify_all()
            if isinstance(slots[0].outcome, BaseException):
                raise slots.popleft().outcome
            return slots.popleft().outcome

    def dismiss(self) -> None:
        self.is_over = True
        self.token.cancel("The iterator was deleted")
        with self.changed:
            self.changed.notify_all()


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except BaseException as error:
        return error


class Ahead:
    """A pull of `transform`ed elements. Once they are slow, `threads` each keep up to `room` of them ready.

    The user's Python code gets threads at once, since it may count on them. `gate` is held while pulling.
    """

    def __init__(
        self,
        pull: Pull,
        transform: Callable[[Element], Element] | None,
        threads: int,
        room: int,
        calls_python: bool,
        gate: Any = None,
    ) -> None:
        self._pull, self._transform, self._pace = pull, transform, Pace(calls_python)
        self._threads, self._room, self._calls_python, self._gate = threads, room, calls_python, gate or nullcontext()
        self._crew: _Crew | None = None

    def begin(self) -> Ahead:
        count = self._threads = thread_count(self._threads)
        if self._transform is not None and count == 1:
            return self
        self._crew = _Crew(self._pull, self._transform, count, count * self._room, self._calls_python, self._gate)
        weakref.finalize(self, self._crew.dismiss)
        self._crew.hire()
        return self

    def __call__(self) -> Element | None:
        if self._crew is None and self._pace.is_slow:
            self.begin()
        if self._crew is not None:
            return self._crew.take()
        start = time.perf_counter()
        if (element := self._pull()) is None:
            return None
        if self._transform is not None:
            start = time.perf_counter()
            element = self._transform(element)
        self._pace.note(time.perf_counter() - start)
        return element


# Forks and exits.

_crews: set[weakref.ref[_Crew]] = set()


def _existing() -> list[_Crew]:
    return [crew for reference in _crews.copy() if (crew := reference()) is not None]


class _Forking:
    count = 0
    """While any thread forks, a crew begins an element only if it has none."""


def _before_fork() -> None:
    """Waits until no crew is within an element, so that a child can go on with every pass."""
    _Forking.count += 1
    began, before = time.monotonic(), None
    while crews := [crew for crew in _existing() if crew.threads and not crew.token.cancelled]:
        waited = time.monotonic() - began
        busy = []
        for crew in crews:
            working = [slot for slot in crew.slots.copy() if not (slot.is_done or slot.is_stuck)]
            if waited > (_PYTHON_PATIENCE if crew.calls_python else locks.PATIENCE):
                for slot in working:
                    slot.is_stuck = True
            elif working or not (crew.slots or crew.is_over):
                busy.append(crew)
        now = None if busy else sum(crew.begun for crew in crews)
        if waited > locks.PATIENCE or (now is not None and now == before):
            return
        before = now
        time.sleep(0.001 if busy else 0)


def _in_parent() -> None:
    _Forking.count -= 1
    for crew in _existing():
        with crew.changed:
            crew.changed.notify_all()


def refuse_after_fork() -> None:
    message = "Another thread was reading from this iterator when the process forked. Make a new iterator."
    error = errors.FailedPreconditionError(None, None, message)
    vars(error).update(_blamed=True, is_lasting=True)  # so that `ignore_errors` does not try for ever
    raise error


def _in_child() -> None:
    _Forking.count = 0
    for crew in _existing():
        crew.reset()
        crew.gate = nullcontext()
        if not all(slot.is_done for slot in crew.slots):
            while not all(slot.is_done for slot in crew.slots):
                crew.slots.pop()
            crew.pull, crew.is_over = refuse_after_fork, False


@atexit.register
def _at_exit() -> None:
    """A thread that is in a library's native code when Python ends can crash it, so each gets a moment to stop."""
    crews, deadline = _existing(), time.monotonic() + _PYTHON_PATIENCE
    for crew in crews:
        crew.dismiss()
    for crew in crews:
        for thread in crew.threads:
            thread.join(max(deadline - time.monotonic(), 0))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
