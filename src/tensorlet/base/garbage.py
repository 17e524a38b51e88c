"""Has Python collect dropped models before their weights pile up.

Graphs and plans are full of cycles, so only a full collection frees them. Python starts one by counting objects, blind
to the arrays behind them, and would let dozens of dead models wait.
"""

from __future__ import annotations

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SELDOM = 200_000
"""New objects between collections."""
_LEAST = 16 << 20
_BYTES_PER_SECOND = 500e6
"""About the speed of loading. The longer a collection takes, the more bytes must be at stake."""


class Ledger:
    """Counts the bytes taken on since the last collection, any of which may be dead by now."""

    def __init__(self) -> None:
        self.bytes, self._limit = 0, float(_LEAST)

    def settle(self) -> None:
        """Call after letting go, or before taking on more, so that a process's first model waits for no collection."""
        if self.bytes > self._limit and gc.isenabled():
            self.bytes, start = 0, time.thread_time()
            gc.collect()
            self._limit = max(_LEAST, (time.thread_time() - start) * _BYTES_PER_SECOND)


loads, plans, released = Ledger(), Ledger(), Ledger()


@contextmanager
def seldom_collected() -> Iterator[None]:
    """For work that makes many objects and keeps them, which Python would otherwise look through again and again."""
    before = gc.get_threshold()
    raised = _SELDOM, *before[1:]
    is_first = 0 < before[0] < _SELDOM
    try:
        if is_first:
            gc.set_threshold(*raised)
        yield
    finally:
        if is_first and gc.get_threshold() == raised:
            gc.set_threshold(*before)
