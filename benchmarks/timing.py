"""Times the engines on one case, in turns. A worker is stopped by a signal whenever it is not its turn."""

import contextlib
import json
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import prepare
from benchmarks.cases import TOLERANCE, Case
from benchmarks.engines import AT_PRECISION

PATIENCE_SECONDS = 900
USELESS_ERROR = 1.0
"""A narrow model with this error on the test rows does no better than a constant."""
ENVIRONMENT = os.environ | prepare.QUIET | {"PYTHONDONTWRITEBYTECODE": ""}


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    turn_seconds: float
    precision: str


@dataclass
class Result:
    """One engine on one of a case's files. With a `failure`, its other figures do not count."""

    engine: str
    file: str
    failure: str | None = None
    detail: str | None = None
    error: float | None = None
    quality: dict[str, float] | None = None
    seconds: float | None = None
    rounds: list[float] = field(default_factory=list)
    first_answer_seconds: float | None = None
    peak_bytes: int | None = None
    empty_cache_first_answer_seconds: float | None = None
    empty_cache_peak_bytes: int | None = None
    bytes_every_100_calls: list[int] | None = None


class Worker:
    """A worker process, whose replies go into a `Result`."""

    def __init__(self, result: Result, folder: Path, settings: Settings, cache: str) -> None:
        self.result, threads = result, settings.threads
        self.is_exact = AT_PRECISION[settings.precision][result.engine].is_exact
        self.log = folder / f"{result.engine}.{result.file}.log"
        arguments = result.engine, settings.precision, folder, prepare.path_of(folder, result.file), threads
        command = [sys.executable, "-m", "benchmarks.worker", *map(str, arguments)]
        environment = ENVIRONMENT | {"TENSORLET_CACHE_DIR": cache, "OMP_NUM_THREADS": str(threads)}
        # Pinning is the only limit that every engine's helper threads obey.
        cores = sorted(os.sched_getaffinity(0))[:threads]
        with self.log.open("w") as log:
            self.started = time.monotonic()
            self.process = subprocess.Popen(
                command,
                cwd=prepare.ROOT,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
            )

    def reply(self) -> dict[str, Any] | None:
        """Waits for the worker's next report and then stops it. Returns None if the engine failed."""
        result = self.result
        if not select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]:
            result.failure, result.detail = "fails", f"no answer in {PATIENCE_SECONDS} s"
        elif line := self.process.stdout.readline():
            self.process.send_signal(signal.SIGSTOP)
            reply = json.loads(line)
            result.error = max(result.error or 0.0, min(reply["error"], sys.float_info.max))
            result.peak_bytes = reply["peak_bytes"]
            if result.error < (TOLERANCE if self.is_exact else sys.float_info.max):
                return reply
            result.failure, result.detail = "wrong", f"its error is {reply['error']:.2g} of the largest output"
        else:
            result.failure, result.detail = "fails", f"{prepare.last_error(self.log)} (status {self.process.wait()})"
        self.kill()
        return None

    def first_answer(self) -> float | None:
        reply = self.reply()
        return reply and reply["answered"] - self.started

    def ask(self, line: object) -> dict[str, Any] | None:
        self.process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{line}\n".encode())
        return self.reply()

    def test(self) -> None:
        if reply := self.ask("test"):
            self.result.quality = reply["quality"]
            if (error := reply["quality"].get("error", 0)) >= USELESS_ERROR:
                self.result.failure, self.result.detail = "wrong", f"its error on the test rows is {error:.0%}"

    def turn(self, seconds: float) -> None:
        if reply := self.ask(seconds):
            self.result.rounds.append(reply["seconds"])
            self.result.seconds = statistics.median(self.result.rounds)

    def finish(self) -> None:
        """Lets the worker exit by itself, so that it completes what it is writing to its cache."""
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate(timeout=PATIENCE_SECONDS)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def read_through(path: Path) -> None:
    """Brings a model's files into the page cache, so that no engine's start pays for the disk."""
    for file in path.glob("**/*") if path.is_dir() else path.parent.glob(f"{path.stem}.*"):
        if file.is_file():
            file.read_bytes()


def warm_imports(engines: list[str], precision: str = "float32") -> None:
    """Has Python write each engine's bytecode, which some installers leave to the first start."""
    packages = dict.fromkeys(AT_PRECISION[precision][engine].package.replace("-", "_") for engine in engines)
    for package in packages:
        code = f"import numpy, {package}"
        if package != "tensorflow":  # The others import their modules as they need them.
            code += f", compileall; compileall.compile_dir({package}.__path__[0], quiet=2)"
        subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True)


def contenders(case: Case, folder: Path, engines: list[str], precision: str) -> list[Result]:
    """An empty result for each engine and route that takes part, converting the model where that is needed."""
    if precision != "float32" and (reason := prepare.convert(folder, "calibration.npz")):
        sys.exit(f"Could not make the samples of {case.name}: {reason}")
    results = []
    for engine in engines:
        if case.converts or engine.startswith("tensor"):
            for file in AT_PRECISION[precision][engine].files:
                if "dynamic" not in file or case.has_attention:  # as the peers' manuals advise
                    reason = prepare.convert(folder, file)
                    results.append(Result(engine, file, reason and "no conversion", reason))
    return results


def measure(case: Case, folder: Path, results: list[Result], settings: Settings) -> None:
    """Fills in `results`."""
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="tensorlet-benchmark-"))

        def start(result: Result) -> Worker:
            read_through(prepare.path_of(folder, result.file))
            worker = Worker(result, folder, settings, cache)
            stack.callback(worker.kill)
            return worker

        workers = []
        for result in results:
            if result.failure:
                continue
            worker = start(result)
            if case.group == "open":
                if reply := worker.reply():
                    result.seconds, result.bytes_every_100_calls = reply["seconds"], reply["bytes_every_100_calls"]
                continue
            result.first_answer_seconds = worker.first_answer()
            if (result.engine, settings.precision) == ("tensorlet", "float32") and not result.failure:
                result.empty_cache_first_answer_seconds = result.first_answer_seconds
                result.empty_cache_peak_bytes = result.peak_bytes
                worker.finish()
                worker = start(result)
                result.first_answer_seconds = worker.first_answer()
            workers.append(worker)

        for _ in range(settings.rounds):
            for worker in workers:
                if not worker.result.failure:
                    worker.turn(settings.turn_seconds)
            workers = workers[1:] + workers[:1]
        for worker in workers:
            if settings.precision != "float32" and not worker.is_exact and not worker.result.failure:
                worker.test()
