"""What the library's C code asks of Python for its own use. native/shared.h declares these."""

from __future__ import annotations

from tensorlet.base import cancellation
from tensorlet.capi import handles, shortcuts
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer


@shell
def shell_poll(shortcut: Pointer) -> None:
    cancellation.CancelToken(None, shortcuts.published(shortcut).token, cancellation.current.get()).check()


@shell
def shell_count_runs(shortcut: Pointer, runs: int) -> None:
    """A plan gives up routines that fail in many of their runs, so it must know of those that it did not see."""
    shortcuts.published(shortcut).code.calls += runs


@shell
def shell_release(held: Pointer) -> None:
    handles.release(handles.get(held))
