"""Measures what the processor can do at best: multiply-adds a second, and bytes a second from memory."""

from __future__ import annotations

import time
import timeit
from functools import cache

import numpy as np

from tensorlet.compiler.llvm import code, driver, vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import KernelBuilder
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.running.program import Executable, Place, Program, Row
from tensorlet.compiler.schedule.layout import Buffer, whole
from tensorlet.core.arrays import FLOAT32

_STEPS, _CHAINS = 4096, 12
_MEMORY_BYTES = 256 << 20


def _probe(machine: Machine, tasks: int, from_memory: bool) -> Executable:
    """Each task runs independent chains of multiply-adds, on registers or on its part of the input."""
    b, lanes = KernelBuilder(machine), machine.lanes(4)
    data, out = whole(Buffer("input", FLOAT32, 1)), whole(Buffer("output", FLOAT32, 1))

    def task(number: Int) -> None:
        def term(position: Int) -> vectors.Vector:
            return vectors.load(b, b.at(data, position * lanes), FLOAT32, lanes)

        def step(index: Int, totals: list[vectors.Vector]) -> list[vectors.Vector]:
            first = (number * _STEPS + index) * _CHAINS
            return [
                total.times_plus(factor, term(first + n) if from_memory else factor) for n, total in enumerate(totals)
            ]

        factor = term(0)
        totals = b.fold(0, _STEPS, 1, [term(n) for n in range(_CHAINS)], step)
        vectors.store(sum(totals[1:], totals[0]), b.at(out, number * lanes))

    b.each(b.begin, b.end, task)
    kernel = b.finish("", tasks, 1 << 30)
    places = [Place(view.buffer.kind, 0, 0) for view in kernel.arguments if view.buffer]
    rows = [Row(driver.RUN, code.load(kernel.text, machine), places, tasks, kernel.cycles), Row(driver.RETURN)]
    return Executable(Program(rows, [((_MEMORY_BYTES // 4,), FLOAT32)], [((tasks * lanes,), FLOAT32)]), [], machine)


def _best_time(executable: Executable, data: np.ndarray) -> float:
    return min(timeit.repeat(lambda: executable.run([data]), number=1, repeat=7))


@cache
def measure(machine: Machine) -> tuple[float, float]:
    per_task = _STEPS * _CHAINS * machine.lanes(4)
    data = np.full(_MEMORY_BYTES // 4, 0.5, FLOAT32)
    tasks, reads = 512 * machine.threads, data.size // per_task
    peak = tasks * per_task / _best_time(_probe(machine, tasks, False), data)
    return peak, 4 * reads * per_task / _best_time(_probe(machine, reads, True), data)


@cache
def seconds_per_tick(machine: Machine) -> float:
    """Calibrates the clock that profiles are taken with."""
    executable, data = _probe(machine, 512 * machine.threads, False), np.zeros(_MEMORY_BYTES // 4, FLOAT32)
    ratios = []
    for _ in range(3):
        start = time.perf_counter()
        ticks = executable.profile([data])[0, 0]
        ratios.append((time.perf_counter() - start) / max(ticks, 1))
    return min(ratios)
