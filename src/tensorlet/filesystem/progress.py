"""A progress bar for long transfers, shown only if standard error is a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from tensorlet.base.printable import printable

QUIET_SECONDS = 0.5
"""Quicker transfers show nothing."""


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of bytes done so far."""
    due = time.monotonic() + QUIET_SECONDS
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    show: Callable[[int], None] | None = None

    def report(done: int) -> None:
        nonlocal due, show
        if on_terminal and time.monotonic() >= due:
            show = show or stack.enter_context(_bar(label, total))
            show(done)
            due = time.monotonic() + 0.1

    with ExitStack() as stack:
        yield report


@contextmanager
def _bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.DownloadColumn()
    with bars.Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    ) as display:
        task = display.add_task(printable(label)[:60], total=total)
        yield lambda done: display.update(task, completed=done, refresh=True)
