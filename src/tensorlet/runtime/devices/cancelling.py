"""Cancelling eager ops from another thread."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensorlet.base.cancellation import CancelToken, current


class CancellationManager:
    """Cancels, once and for good, the ops started under `watching()`, and calls those who asked to be told."""

    def __init__(self) -> None:
        self._token, self._keys = CancelToken(), itertools.count()
        self._canceller: dict[str, int] = {}
        self._finished = threading.Event()

    @property
    def is_cancelled(self) -> bool:
        return self._token.cancelled

    def cancel(self) -> None:
        first = self._canceller.setdefault("thread", threading.get_ident()) == threading.get_ident()
        first = first and not self._token.cancelled
        if first:
            try:
                self._token.cancel()
            finally:
                self._finished.set()
        elif not self._token.cancelled:  # the other thread is about to
            self._finished.wait()

    def register(self, callback: Callable[[], object]) -> int | None:
        """Gives a key for `deregister`; or None, without calling back, if it is too late."""
        key = next(self._keys)
        return key if self._token.register(key, callback) else None

    def deregister(self, key: int | None) -> bool:
        """Withdraws a callback. False if it has been called, or is about to be."""
        return self._token.deregister(key)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Once cancelled, this raises CancelledError, and so do the block's queued ops, loops and waits."""
        with CancelToken(None, current.get(), self._token).entered() as token:
            token.check()
            yield


def is_calling_back(manager: CancellationManager) -> bool:
    return manager._token.cancelled and not manager._finished.is_set()


def wait_for_callbacks(manager: CancellationManager) -> None:
    """Returns when no callback is running, or at once inside one."""
    if manager._token.cancelled and manager._canceller["thread"] != threading.get_ident():
        manager._finished.wait()
