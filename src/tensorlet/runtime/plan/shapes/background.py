"""Threads that compile while callers go on."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from tensorlet.base import cancellation, errors, locks, settings

running: dict[threading.Thread, cancellation.CancelToken] = {}


def start(work: Callable[[], object]) -> None:
    """The work only saves time, so it may fail, and is left undone if no thread can be had or stopped at exit."""
    if settings.embedded:
        return
    token = cancellation.CancelToken()

    def run() -> None:
        try:
            with suppress(errors.OpError, MemoryError), token.entered(), np.errstate(all="ignore"):
                work()
        finally:
            del running[thread]

    thread = threading.Thread(target=run, name="tensorlet-compiler", daemon=True)
    running[thread] = token
    try:
        thread.start()
    except RuntimeError:
        del running[thread]


@atexit.register
def _stop() -> None:
    """LLVM must not be at work while the process takes it apart."""
    for thread, token in list(running.items()):
        token.cancel()
        with suppress(RuntimeError):  # it has not started yet
            thread.join()


locks.after_fork(running.clear)
