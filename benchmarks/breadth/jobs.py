"""What is timed, and how. The same job runs on both libraries."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

SIZES = ("small", "large", "long", "scenario", "model", "tenfold")
WAYS = ("eager", "repeated", "function", "session", "signature", "C", "predict")
TURN_SECONDS = 0.009
_KEPT = 256


class Untimed(Exception):
    """Says why something cannot be timed."""


class Result(NamedTuple):
    seconds: float | None = None
    answers: Any = None
    failure: str = ""


@dataclass
class Job:
    name: str
    size: str
    way: str

    @property
    def key(self) -> str:
        return f"{self.name} {self.size} {self.way}"

    def run(self, tf: Any) -> tuple[float, list[Any]]:
        """The seconds of a call, and the `excerpt` of each result that the libraries must agree on."""
        raise NotImplementedError


def median_seconds(call: Callable[[], Any], turn: float = TURN_SECONDS) -> float:
    """Of a turn of calls, after a shorter one to warm up."""
    for seconds, least in ((turn / 3, 1), (turn, 3)):
        times, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or (len(times) < least and sum(times) < 10 * turn):
            call()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def excerpt(result: Any, values: bool = True) -> tuple[str, tuple[int, ...], np.ndarray]:
    """A result's type and shape, and elements from all over it unless those are free to differ."""
    result = result.numpy() if hasattr(result, "numpy") else result
    array = np.asarray(result, object if isinstance(result, bytes) else None)
    array = array.view(array.dtype[0]) if array.dtype.names else array
    places = np.random.default_rng(0).integers(array.size or 1, size=_KEPT if values and array.size else 0)
    return array.dtype.name, array.shape, array.reshape(-1)[places]


def agree(ours: list[Any], theirs: list[Any]) -> bool:
    """Floats may differ by a thousandth of the largest, or by a few roundings for halves. All else must be equal."""
    if [part[:2] for part in ours] != [part[:2] for part in theirs]:
        return False
    for (dtype, _, got), (_, _, want) in zip(ours, theirs):
        if "float" in dtype or "complex" in dtype:
            got, want, share = got.astype(complex), want.astype(complex), 3e-2 if dtype.endswith("float16") else 1e-3
            if not np.allclose(got, want, 0, share * np.abs(want[np.isfinite(want)]).max(initial=1e-3), True):
                return False
        elif not np.array_equal(got, want):
            return False
    return True
