"""The runtime's own metrics. None belongs to a model, so reloading models neither loses counts nor takes memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import compress, cycle, repeat
from time import perf_counter
from typing import Any

from tensorlet.monitoring._buckets import ExponentialBuckets
from tensorlet.monitoring._metrics import Counter, Sampler

MAX_FUNCTIONS = 256
"""Functions with further names share the label "(other)"."""
STRIDE = 251
"""One quick call in so many is timed. It is a prime, so as not to fall in step with a caller's loop."""
QUICK_SECONDS = 250e-6

_LONG = ExponentialBuckets(1e-3, 2, 20)
LOADS = Counter("/tensorlet/loads", "Attempts to load a model.", "kind", "outcome")
LOAD_SECONDS = Sampler("/tensorlet/load_seconds", _LONG, "Time taken by loads that succeeded.", "kind")
CALLS = Counter("/tensorlet/calls", "Calls of signatures, sessions and functions.", "function")
CALL_SECONDS = Sampler(
    "/tensorlet/call_seconds",
    ExponentialBuckets(1e-6, 2, 27),
    f"Time taken by calls. Of quick calls, one in {STRIDE} is timed and counts for {STRIDE}.",
    "function",
)
COMPILATIONS = Counter("/tensorlet/compilations", "Regions and kernels compiled.", "unit")
COMPILE_SECONDS = Sampler("/tensorlet/compile_seconds", _LONG, "Time taken to compile; regions hold kernels.", "unit")
CACHE_HITS = Counter("/tensorlet/cache_hits", "Regions and kernels found already compiled.", "unit", "cache")
NUMPY_OPS = Counter("/tensorlet/numpy_ops", "Runs of graph ops that were left on NumPy.", "op")


@contextmanager
def loading(kind: str) -> Iterator[None]:
    """Reports a load. It also serves as a decorator."""
    start = perf_counter()
    try:
        yield
    except Exception:
        LOADS.get_cell(kind, "error").increase_by(1)
        raise
    LOADS.get_cell(kind, "ok").increase_by(1)
    LOAD_SECONDS.get_cell(kind).add(perf_counter() - start)


@contextmanager
def compiling(unit: str) -> Iterator[None]:
    """Reports a compilation, if it succeeds."""
    start = perf_counter()
    yield
    COMPILATIONS.get_cell(unit).increase_by(1)
    COMPILE_SECONDS.get_cell(unit).add(perf_counter() - start)


def cache_hit(unit: str, cache: str) -> None:
    CACHE_HITS.get_cell(unit, cache).increase_by(1)


def numpy_runs(op: str) -> Iterator[bool]:
    """Each `next` of the result counts a run of the op."""
    return NUMPY_OPS.get_cell(op)._ticks


class CallMeter:
    """Counts and times the calls of all functions of one name.

    A call takes `next` of `always` or of `seldom`. That counts it, without running any Python, and gives the number of
    calls that its time is to stand for: 0 if it is not to be timed. The weight is settled before the call runs, so
    the histogram leans neither to slow calls nor to quick ones.
    """

    def __init__(self, label: str) -> None:
        self._calls = CALLS.get_cell(label)
        ticks = self._calls._ticks
        self.always: Iterator[int] = compress(repeat(1), ticks)
        self.seldom: Iterator[int] = compress(cycle([0] * (STRIDE - 1) + [STRIDE]), ticks)
        self._seconds = CALL_SECONDS.get_cell(label)
        self.limits = self._seconds._limits

    def include(self, tally: Callable[[], Any]) -> None:
        """Has readers also see the calls that the C library makes by itself. `tally` gives its TL_Tally of them."""
        self._calls._outside, self._seconds._outside = lambda: tally().calls, tally

    def record(self, seconds: float, weight: int) -> Iterator[int]:
        """Adds a call's time, and returns the iterator for the calls that follow."""
        self._seconds._add(seconds, weight)
        return self.seldom if seconds < QUICK_SECONDS else self.always


_meters: dict[str, CallMeter] = {}


def call_meter(function: str) -> CallMeter:
    label = function[:200]
    if label not in _meters and len(_meters) >= MAX_FUNCTIONS:
        label = "(other)"
    return _meters.get(label) or _meters.setdefault(label, CallMeter(label))
