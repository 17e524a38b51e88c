"""Times one call step by step, for `Plan.explain`."""

from __future__ import annotations

import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.compiler import machine
from tensorlet.compiler.ir.extents import evaluate
from tensorlet.runtime.plan.launches import Launch
from tensorlet.runtime.plan.operations import Operation
from tensorlet.runtime.plan.regions import flat
from tensorlet.runtime.plan.report import KernelReport, Report, StepReport
from tensorlet.runtime.plan.routine import Routine
from tensorlet.runtime.xla.backend import XlaExecutable

_SECONDS = 0.3


def _repeat(action: Callable[[], Any]) -> list[tuple[float, Any]]:
    """The time and result of each of at least three runs."""
    runs: list[tuple[float, Any]] = []
    while len(runs) < 3 or (len(runs) < 200 and sum(seconds for seconds, _ in runs) < _SECONDS):
        start = time.perf_counter()
        result = action()
        runs.append((time.perf_counter() - start, result))
    return runs


def explain(call: Callable[[], Any], routine: Routine, arguments: Sequence[Any]) -> Report:
    call()
    seconds = statistics.median(seconds for seconds, _ in _repeat(lambda: call() and None))
    report = Report(machine.cpu_name(), "", 1, 0.0, 0.0, seconds, [])
    body = routine.body
    if body is None:
        report.steps.append(StepReport("numpy", routine.function.name, {}, seconds, "version 1 control flow"))
        return report
    slots = body.start(arguments)
    with np.errstate(all="ignore"):
        if body.stages is None:
            report.steps += [_on_numpy(operation, slots, "the compiler is off") for operation in body.operations]
            return report
        from tensorlet.compiler.running.roofline import measure

        target = machine.current()
        report.isa, report.threads = target.isa, target.threads
        report.peak_multiply_adds, report.bandwidth = measure(target)
        stage = body.stages.first
        while stage is not None:
            report.steps += [_on_numpy(o, slots, stage.declined[o]) for o in stage.prelude.operations]
            if not stage.candidates:
                break
            launch = stage.launch(slots)
            if launch.route.region.operations:
                report.steps.append(_compiled(launch, flat(stage.given(slots)), report))
            stage = launch.run(slots)
    return report


def _on_numpy(operation: Operation, slots: list[Any], reason: str) -> StepReport:
    start = time.perf_counter()
    slots[operation.outputs.start : operation.outputs.stop] = operation([slots[slot] for slot in operation.inputs])
    return StepReport("numpy", operation.name, {operation.op: 1}, time.perf_counter() - start, reason)


def _compiled(launch: Launch, arrays: list[np.ndarray], report: Report) -> StepReport:
    operations, executable = launch.route.region.operations, launch.executable
    step = StepReport("region", operations[-1].name, dict(Counter(operation.op for operation in operations)), 0.0)
    if executable is None:
        return step
    run = executable.finish if isinstance(executable, XlaExecutable) else executable
    step.seconds = statistics.median(seconds for seconds, _ in _repeat(lambda: run(arrays) and None))
    if isinstance(executable, XlaExecutable):
        step.xla = executable.device.platform
        return step
    from tensorlet.compiler.running.roofline import seconds_per_tick

    runs = _repeat(lambda: executable.profile(arrays))
    counts = np.median([counts for _, counts in runs], axis=0)
    step.arena_bytes, step.symbols = executable.arena_bytes, len(executable.symbols)
    tick = seconds_per_tick(machine.current())
    for row, (ticks, times) in zip(executable.program.rows, counts):
        if row.code and times:
            seconds, products = max(ticks, 1) * tick, int(times) * evaluate(row.multiply_adds, executable.symbols)
            touched = [[evaluate(n, executable.symbols) for n in entry] for entry in row.touched]
            size = int(times) * sum(min(indexed, held) * itemsize for indexed, held, itemsize in touched)
            shares = products / seconds / report.peak_multiply_adds, size / seconds / report.bandwidth
            step.kernels.append(KernelReport(row.description, row.origin, int(times), seconds, products, size, *shares))
    return step
