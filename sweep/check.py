"""Runs exported cases in Tensorlet, each in a process of its own, so that a crash or a hang is one failure."""

import json
import multiprocessing
import signal
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import read_arrays

PATIENCE_SECONDS = 300

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["sweep.check", "tensorlet.saving", "tensorlet.runtime.plan.plans", "llvmlite.binding"]
)


def difference(got: np.ndarray, want: np.ndarray, tolerance: float) -> str | None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype} {list(got.shape)} and not {want.dtype} {list(want.shape)}"
    if want.dtype.kind not in "fc":
        return None if np.array_equal(got, want) else "has other values"
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    if np.allclose(got, want, rtol=0, atol=tolerance * largest, equal_nan=True):
        return None
    return f"is off by {np.abs(got - want).max():.3g} where the largest value is {largest:.3g}"


def first_fault(folder: Path, compile: bool) -> str | None:
    import tensorlet
    from tensorlet.base import settings

    settings.compile = compile
    case = json.loads((folder / "case.json").read_text())
    signature = tensorlet.saved_model.load(str(folder / "saved_model")).signatures["serving_default"]
    for call in range(case["calls"]):
        expected = read_arrays(folder / f"outputs{call}.npz")
        outputs = signature(**read_arrays(folder / f"inputs{call}.npz"))
        if outputs.keys() != expected.keys():
            return f"wrong answer: the outputs are {sorted(outputs)} and not {sorted(expected)}"
        for name, want in expected.items():
            if fault := difference(outputs[name].numpy(), want, case["tolerance"]):
                return f"wrong answer: in call {call}, {name} {fault}"
    return None


def report_fault(job: Callable[[], str | None], trace: Path, connection: Connection) -> None:
    trace.unlink(missing_ok=True)
    try:
        connection.send(job())
    except Exception as error:
        trace.write_text(traceback.format_exc())
        connection.send(f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")


def check(folder: Path, compile: bool) -> str | None:
    """What went wrong with the case, or None if it gave TensorFlow's answers."""
    if not (folder / "case.json").exists():
        return "not exported: see export-error.txt in its folder"
    trace = folder / f"traceback-{'compiled' if compile else 'numpy'}.txt"
    return in_process(partial(first_fault, folder, compile), trace, processes)


def in_process(job: Callable[[], str | None], trace: Path, context: Any) -> str | None:
    """The fault that `job` finds or has. A traceback is written to `trace`."""
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=report_fault, args=(job, trace, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(PATIENCE_SECONDS) else f"no answer in {PATIENCE_SECONDS} s"
    except EOFError:
        process.join()
        return f"crash: {signal.Signals(-process.exitcode).name if process.exitcode < 0 else process.exitcode}"
    finally:
        process.kill()
        process.join()
        receiver.close()
