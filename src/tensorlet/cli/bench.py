"""`tensorlet bench`."""

from __future__ import annotations

import array
import math
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from tensorlet.base import settings
from tensorlet.cli import inputs
from tensorlet.cli.terminal import CommandError, Report, line, table, time_text
from tensorlet.saving.targets import Target

WARM_UP_SECONDS = 0.1


def time_calls(call: Callable[[], object], seconds: float, runs: float) -> Sequence[float]:
    """Times at least one call, and stops at whichever limit comes first."""
    times = array.array("d")
    deadline = perf_counter() + seconds
    while True:
        start = perf_counter()
        call()
        end = perf_counter()
        times.append(end - start)
        if end >= deadline or len(times) >= runs:
            return times


def report(
    load: Callable[[], Target], options: Sequence[str], shapes: Sequence[str], seconds: float, runs: int | None
) -> Report:
    if not math.isfinite(seconds):
        raise CommandError(f"--seconds must be a finite number, not {seconds}.")
    start = perf_counter()
    target = load()
    load_seconds = perf_counter() - start
    values, described = inputs.read_or_make_up(target, options, shapes)
    call = target.caller(values)
    with inputs.doubting_made_up(described):
        (first,) = time_calls(call, 0, 1)
        time_calls(call, WARM_UP_SECONDS, math.inf)
        times = time_calls(call, math.inf, runs) if runs else time_calls(call, seconds, math.inf)
    percentiles = zip(("min", "median", "p90", "p99", "max"), np.percentile(times, (0, 50, 90, 99, 100)).tolist())
    return {
        "inputs": described,
        "compiled": settings.compile,
        "load_seconds": load_seconds,
        "first_call_seconds": first,
        "runs": len(times),
        **{f"{name}_seconds": value for name, value in percentiles},
        "calls_per_second": len(times) / sum(times),
    }


def render(report: Report) -> None:
    inputs.render(report["inputs"])
    how = "compiled" if report["compiled"] else "on NumPy"
    line(f"{report['runs']:,} calls, {how}: {report['calls_per_second']:,.1f} a second")
    titles = {
        "load": "loading",
        "first_call": "first call",
        "min": "fastest",
        "median": "median",
        "p90": "90th percentile",
        "p99": "99th percentile",
    }
    table(["", ""], [(title, time_text(report[f"{key}_seconds"])) for key, title in titles.items()])
