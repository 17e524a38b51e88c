"""Simulates the pool on more cores than this machine has: `python -m benchmarks.cores`.

A model is compiled for that many threads, and each kernel of that program is timed here on one. The simulation then
hands out the kernel's chunks as the pool does. The constants below are assumptions, not measurements.
"""

import argparse
import heapq
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import engines, prepare, report
from benchmarks.cases import CASES, TOLERANCE, read_arrays, relative_error
from benchmarks.cpu import cpu_name
from benchmarks.worker import turn
from tensorlet.compiler.ir.extents import evaluate
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.running.program import Executable

MODELS = ["mobilenet_v2", "resnet50", "encoder", "convnext_tiny", "resnet50_b32"]
LINE_SECONDS = 100e-9
"""For a cache line to go from one core to another."""
READER_SECONDS = 10e-9
"""How much later each further reader of one line gets it."""
SHARED_BYTES_PER_SECOND = 200e9
"""For all cores together, from memory or each other's caches."""


@dataclass
class Kernel:
    seconds: float
    tasks: int
    grain: int
    threads: int
    bytes: int


def measure(folder: Path, threads: int, repeats: int) -> list[Kernel]:
    """The kernels of the model's program for so many threads, with the least time that each takes on one."""
    runs, attempt = [], Executable.attempt

    def rows_of(executable: Executable, table: np.ndarray) -> np.ndarray:
        return table[driver.HEADER :][: len(executable.program.rows) * driver.ROW].reshape(-1, driver.ROW)

    def alone(executable: Executable, inputs: Any, table: Any = None, outputs: Any = None) -> Any:
        table = (executable._table if table is None else table).copy()
        table[driver.THREADS] = rows_of(executable, table)[:, driver.WANTED] = 1
        runs.append((executable, inputs))
        return attempt(executable, inputs, table, outputs)

    with mock.patch.object(Executable, "attempt", alone):
        call, inputs = engines.tensorlet(folder / "saved_model", threads), read_arrays(folder / "inputs.npz")
        while not runs:  # It may be compiled in the background.
            outputs = call(inputs)
        assert relative_error(outputs, read_arrays(folder / "expected.npz")) < TOLERANCE
        (executable, arrays), ticks, rates = runs[-1], [], []
        for _ in range(repeats):
            start = time.perf_counter()
            ticks.append(executable.profile(arrays)[:, 0])
            rates.append((time.perf_counter() - start) / ticks[-1].sum())
    kernels = []
    for row, words, least in zip(executable.program.rows, rows_of(executable, executable._table), np.min(ticks, 0)):
        if least:
            buffers = [[evaluate(n, executable.symbols) for n in buffer] for buffer in row.touched]
            size = sum(min(indexed, held) * itemsize for indexed, held, itemsize in buffers)
            sharing = words[[driver.TASKS, driver.GRAIN, driver.WANTED]].tolist()
            kernels.append(Kernel(least * min(rates), *sharing, size))
    return kernels


def shared_seconds(kernel: Kernel) -> float:
    """Tasks are taken to be equal. A thread that has done its own chunks takes from the longest range left."""
    size, chunks = kernel.threads, math.ceil(kernel.tasks / kernel.grain)
    if size == 1:
        return kernel.seconds
    ranges = [list(range(chunks * member // size, chunks * (member + 1) // size)) for member in range(size)]
    free = [(LINE_SECONDS * (1 + bool(member)) + member * READER_SECONDS, member) for member in range(size)]
    finishes: dict[int, float] = {}
    for _ in range(chunks):
        now, member = heapq.heappop(free)
        own = ranges[member] or max(ranges, key=len)
        now += 0 if own is ranges[member] else 3 * LINE_SECONDS  # to find, claim and count another's chunk
        tasks = min(kernel.grain, kernel.tasks - own.pop(0) * kernel.grain)
        finishes[member] = now + kernel.seconds * tasks / kernel.tasks
        heapq.heappush(free, (finishes[member], member))

    def counted(times: list[float]) -> float:
        """When the last of some additions to one word is done. They take turns."""
        end = 0.0
        for start in sorted(times):
            end = max(end, start) + LINE_SECONDS
        return end

    groups: dict[int, list[float]] = {}
    for member, finish in finishes.items():
        groups.setdefault(member // driver.GROUP, []).append(finish)
    return counted([*map(counted, groups.values())] if len(groups) > 1 else groups[0]) + LINE_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"of fixed shapes (default: {' '.join(MODELS)})")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="where built models are kept")
    parser.add_argument("--cores", type=int, nargs="+", default=[2, 16, 64], help="(default: 2 16 64)")
    parser.add_argument("--repeats", type=int, default=7, help="how often each program is timed (default: 7)")
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in CASES]:
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(CASES)}")
    work, rows = options.work.resolve(), []
    work.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        prepare.build(CASES[name], work)
        one = sum(kernel.seconds for kernel in measure(work / name, 1, options.repeats))
        two = turn(engines.tensorlet(work / name / "saved_model", 2), read_arrays(work / name / "inputs.npz"), 0.3)[0]
        rows.append([CASES[name].title, report.duration(one), report.duration(two)])
        for cores in options.cores:
            kernels = measure(work / name, cores, options.repeats)
            seconds = sum(max(shared_seconds(each), each.bytes / SHARED_BYTES_PER_SECOND) for each in kernels)
            rows[-1].append(f"{report.duration(seconds)} ({one / seconds:.1f}x)")
    print(f"{cpu_name()}\n")
    print(report.table(["Model", "1 core", "2 cores", *(f"{n}, simulated" for n in options.cores)], rows))


if __name__ == "__main__":
    main()
