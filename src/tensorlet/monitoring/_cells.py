"""Cells: what a metric holds for one combination of labels."""

from __future__ import annotations

import sys
import threading
from bisect import bisect_right
from collections.abc import Callable
from itertools import repeat
from operator import length_hint
from types import SimpleNamespace
from typing import Any

from tensorlet.base import locks
from tensorlet.monitoring._buckets import LARGEST, Histogram
from tensorlet.monitoring._checks import as_int64, as_number, as_text

_lock = threading.RLock()
_NO_SAMPLES = SimpleNamespace(buckets=repeat(0), min=LARGEST, max=-LARGEST, sum=0.0, squares=0.0)


def _renew_lock() -> None:
    """Holding the lock across a fork instead could deadlock with the compiler's, under which metrics are updated."""
    global _lock
    _lock = threading.RLock()


locks.after_fork(_renew_lock)


class CounterCell:
    """An integer that is added to."""

    __slots__ = ("_added", "_outside", "_ticks")

    def __init__(self) -> None:
        self._added = 0
        self._ticks = repeat(True, sys.maxsize)
        """`next` of this adds one: a single step under the GIL, which needs no lock and allocates nothing."""
        self._outside: Callable[[], int] = int
        """Gives what C has counted."""

    def increase_by(self, value: int) -> None:
        """As in TensorFlow, a negative value is applied too."""
        value = as_int64(value, "A counter's increment")
        with _lock:
            self._added += value

    def value(self) -> int:
        return self._added + sys.maxsize - length_hint(self._ticks) + self._outside()


class IntGaugeCell:
    """An integer that is set; 0 at first."""

    _value = 0

    def set(self, value: int) -> None:
        self._value = as_int64(value, "An IntGauge's value")

    def value(self) -> int:
        return self._value


class StringGaugeCell:
    """A string that is set; empty at first."""

    _value = ""

    def set(self, value: str | bytes) -> None:
        self._value = as_text(value, "A StringGauge's value")

    def value(self) -> str:
        return self._value


class BoolGaugeCell:
    """A bool that is set; False at first."""

    _value = False

    def set(self, value: Any) -> None:
        if value not in (False, True):
            raise TypeError(f"A BoolGauge's value must be True or False, not {value!r}")
        self._value = bool(value)

    def value(self) -> bool:
        return self._value


class SamplerCell:
    """A histogram that samples are added to."""

    def __init__(self, limits: tuple[float, ...]) -> None:
        self._limits, self._counts = limits, [0] * len(limits)
        self._min, self._max, self._sum, self._squares = LARGEST, -LARGEST, 0.0, 0.0
        self._outside: Callable[[], Any] = lambda: _NO_SAMPLES
        """Gives the samples that C has taken."""

    def add(self, value: float) -> None:
        """A sample equal to a limit goes in the next bucket."""
        self._add(as_number(value, "A sample"), 1)

    def _add(self, value: float, weight: int) -> None:
        bucket = bisect_right(self._limits, value, 0, len(self._limits) - 1)
        with _lock:
            self._counts[bucket] += weight
            self._sum += weight * value
            self._squares += weight * value * value
            if value < self._min:
                self._min = value
            if value > self._max:
                self._max = value

    def value(self) -> Histogram:
        more = self._outside()
        with _lock:
            counts = [float(own + other) for own, other in zip(self._counts, more.buckets)]
            ends = min(self._min, more.min), max(self._max, more.max)
            sums = self._sum + more.sum, self._squares + more.squares
            return Histogram(*ends, sum(counts), *sums, list(self._limits), counts)
