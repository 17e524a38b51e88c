"""Holds signals back during work that must not be abandoned halfway, since a signal's handler may raise anywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from itertools import compress
from threading import get_ident, main_thread
from types import FrameType
from typing import Any, TypeVar

from tensorlet.base.internals import signals

T = TypeVar("T")
_NAMES = "SIGINT SIGBREAK SIGTERM SIGHUP SIGQUIT SIGALRM SIGVTALRM SIGPROF SIGXCPU SIGUSR1 SIGUSR2"
_SIGNALS = [getattr(signals, name) for name in _NAMES.split() if hasattr(signals, name)]
"""Those by which programs are stopped or timed."""


class _Hold:
    """Stands in for Python's signal handlers, and calls them later. An `impatient` one obeys a second Ctrl-C."""

    def __init__(self, impatient: bool) -> None:
        self.impatient, self.over = impatient, False
        self.handlers: dict[int, Any] = {}
        self.arrived: dict[int, FrameType | None] = {}

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.over or (self.impatient and number == signals.SIGINT and number in self.arrived):
            self.arrived.pop(number, None)
            self.handlers[number](number, frame)
        else:
            self.arrived[number] = frame

    def begin(self) -> None:
        try:
            for number in compress(_SIGNALS, map(callable, map(signals.getsignal, _SIGNALS))):
                self.handlers[number] = signals.getsignal(number)
                signals.signal(number, self)
        except ValueError:
            pass  # only the main thread may set handlers, and only it runs them

    def end(self) -> None:
        try:
            for number, handler in self.handlers.items():
                if signals.getsignal(number) is self:
                    signals.signal(number, handler)
        finally:
            self.over = True
        if self.arrived:
            with ExitStack() as calls:
                for number, frame in self.arrived.items():
                    calls.callback(self.handlers[number], number, frame)


@contextmanager
def deferred() -> Iterator[None]:
    """The handlers of signals that arrive inside the block run when it ends."""
    hold = _Hold(impatient=False)
    try:
        hold.begin()
        yield
    finally:
        hold.end()


class _Outermost:
    """The outermost call of `all_or_nothing` on the main thread."""

    thread: int | None = None
    hold: _Hold | None = None


def all_or_nothing(work: Callable[..., T], *arguments: Any) -> T:
    """Calls `work`. A signal stops it only up to its first `before_change`; later ones wait for it to return."""
    if _Outermost.thread == (thread := get_ident()) or thread != main_thread().ident:
        return work(*arguments)
    try:
        _Outermost.thread, _Outermost.hold = thread, None
        return work(*arguments)
    finally:
        hold, _Outermost.thread, _Outermost.hold = _Outermost.hold, None, None
        if hold is not None:
            hold.end()


def before_change() -> None:
    """Call before changing state that outlives the call, such as a variable."""
    if _Outermost.hold is None and _Outermost.thread == get_ident():
        _Outermost.hold = hold = _Hold(impatient=True)
        hold.begin()


def one_change(function: Callable[..., T]) -> Callable[..., T]:
    """For a function that changes state in several steps, which signals must not come between."""

    def changing(*arguments: Any) -> T:
        before_change()
        return function(*arguments)

    return wraps(function)(lambda *arguments: all_or_nothing(changing, *arguments))
