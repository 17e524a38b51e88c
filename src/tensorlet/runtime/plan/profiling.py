"""Times one call step by step, for `Plan.explain`."""

from __future__ import annotations

import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tensorlet.compiler import machine
from tensorlet.compiler.ir.extents import evaluate
from tensorlet.compiler.ir.tracer import CheckFailed
from tensorlet.compiler.running import roofline
from tensorlet.compiler.running.program import Executable
from tensorlet.runtime.plan.instructions import Instruction, run
from tensorlet.runtime.plan.procedures import Procedure
from tensorlet.runtime.plan.regions import Region, flat
from tensorlet.runtime.plan.report import KernelReport, Report, StepReport

_SECONDS = 0.3


def _repeat(action: Callable[[], Any]) -> list[tuple[float, Any]]:
    """The time and result of each of at least three runs."""
    runs: list[tuple[float, Any]] = []
    while len(runs) < 3 or (len(runs) < 200 and sum(seconds for seconds, _ in runs) < _SECONDS):
        start = time.perf_counter()
        result = action()
        runs.append((time.perf_counter() - start, result))
    return runs


def explain(call: Callable[[], Any], top: Procedure, arguments: Sequence[Any]) -> Report:
    call()
    seconds = statistics.median(seconds for seconds, _ in _repeat(lambda: call() and None))
    report = Report(machine.cpu_name(), "", 1, 0.0, 0.0, seconds, [])
    if top.dead_tokens is not None:
        report.steps.append(StepReport("numpy", top.function.name, {}, seconds, "version 1 control flow"))
        return report
    stage, slots = top.first_stage, top.slots(arguments)

    def on_numpy(instruction: Instruction, inputs: list[Any]) -> list[Any]:
        reason, start = stage.declined[instruction] if stage else "the compiler is off", time.perf_counter()
        results = instruction(inputs)
        report.steps.append(
            StepReport("numpy", instruction.name, {instruction.op: 1}, time.perf_counter() - start, reason)
        )
        return results

    with np.errstate(all="ignore"):
        if not top.backend.compiles:
            top.op_by_op(arguments, on_numpy)
            return report
        target = machine.current()
        report.isa, report.threads = target.isa, target.threads
        report.peak_multiply_adds, report.bandwidth = roofline.measure(target)
        while stage is not None:
            run(stage.turns, slots, on_numpy)
            if not stage.candidates:
                break
            region, code, _ = stage.find(slots)
            if region.instructions:
                report.steps.append(_compiled(region, code, flat(stage.given(slots)), report))
            stage = stage.run_region(slots)
    return report


def _compiled(region: Region, executable: Any, arrays: list[np.ndarray], report: Report) -> StepReport:
    step = StepReport("region", region.instructions[-1].name, dict(Counter(i.op for i in region.instructions)), 0.0)
    if executable is None:
        return step
    is_native = isinstance(executable, Executable)

    def once() -> None:
        with suppress(CheckFailed):
            (executable.run if is_native else executable.finish)(arrays)

    step.seconds = statistics.median(seconds for seconds, _ in _repeat(once))
    if not is_native:
        step.xla = executable.device.platform
        return step
    runs = _repeat(lambda: executable.profile(arrays))
    counts = np.median([counts for _, counts in runs], axis=0)
    step.arena_bytes, step.symbols = executable.arena_bytes, len(executable.symbols)
    tick = roofline.seconds_per_tick(machine.current())
    for row, (ticks, times) in zip(executable.program.rows, counts):
        if row.code and times:
            seconds, products = max(ticks, 1) * tick, int(times) * evaluate(row.multiply_adds, executable.symbols)
            touched = [[evaluate(n, executable.symbols) for n in entry] for entry in row.touched]
            size = int(times) * sum(min(indexed, held) * itemsize for indexed, held, itemsize in touched)
            shares = products / seconds / report.peak_multiply_adds, size / seconds / report.bandwidth
            step.kernels.append(KernelReport(row.description, row.origin, int(times), seconds, products, size, *shares))
    return step
