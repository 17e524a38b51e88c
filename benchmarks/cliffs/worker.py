"""One measurement of one engine, in a process of its own: `python -m benchmarks.cliffs.worker WHAT ENGINE FOLDER`."""

import importlib
import json
import os
import sys
import threading
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.cases import LONGEST, read_arrays, relative_error
from benchmarks.engines import ENGINES, Call

CALLERS = (1, 2, 4, 16)
REQUESTS, LARGEST_BATCH = 60, 8
ROUNDS, TURN_SECONDS = 5, 0.25


def load(engine: str, folder: Path) -> Call:
    return ENGINES[engine].load(folder / "saved_model", len(os.sched_getaffinity(0)))


def first_call(engine: str, folder: Path) -> dict[str, Any]:
    inputs = read_arrays(folder / "inputs.npz")
    start = perf_counter()
    outputs = load(engine, folder)(inputs)
    return {"seconds": perf_counter() - start, "error": relative_error(outputs, read_arrays(folder / "expected.npz"))}


def random_shapes(engine: str, folder: Path) -> dict[str, Any]:
    """The first request has one token, and the second a batch of one."""
    tokens, expected = read_arrays(folder / "inputs.npz")["x"], read_arrays(folder / "expected.npz")["y"]
    shapes = [
        (1, 1),
        (1, 77),
        *np.random.default_rng(0).integers(1, (LARGEST_BATCH + 1, LONGEST + 1), (REQUESTS - 2, 2)),
    ]
    call, times, error = load(engine, folder), [], 0.0
    for batch, length in shapes:
        inputs = {"x": tokens[:, :length].repeat(batch, 0)}
        start = perf_counter()
        outputs = call(inputs)
        times.append(perf_counter() - start)
        error = max(error, relative_error({"y": outputs["y"][-1, -1]}, {"y": expected[length - 1]}))
    compiled = None
    if engine == "tensorlet":
        from tensorlet.monitoring import reports

        compiled = reports.COMPILATIONS.get_cell("region").value()
    return {"seconds": sum(times), "first": times[0], "slowest": max(times[1:]), "compiled": compiled, "error": error}


def callers(engine: str, folder: Path) -> dict[str, Any]:
    """For each number of threads: the median turn's calls a second, and its 99th percentile."""
    inputs, call = read_arrays(folder / "inputs.npz"), load(engine, folder)
    error = relative_error(call(inputs), read_arrays(folder / "expected.npz"))

    def keep_calling(times: list[float], end: float) -> None:
        while (start := perf_counter()) < end:
            call(inputs)
            times.append(perf_counter() - start)

    def turn(count: int) -> tuple[float, float]:
        times: list[float] = []
        start = perf_counter()
        go = threading.Barrier(count)
        threads = [
            threading.Thread(target=lambda: (go.wait(), keep_calling(times, start + TURN_SECONDS)))
            for _ in range(count)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return len(times) / (perf_counter() - start), float(np.percentile(times, 99))

    turns = np.array([[turn(count) for count in CALLERS] for _ in range(ROUNDS)])
    return {"turns": np.median(turns, 0).tolist(), "error": error}


if __name__ == "__main__":
    what, engine, folder = sys.argv[1:]
    importlib.import_module(ENGINES[engine].package)
    measure = {each.__name__: each for each in (first_call, random_shapes, callers)}[what]
    print(json.dumps(measure(engine, Path(folder))))
