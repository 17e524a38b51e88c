"""Runs cases in forked children, a batch to each. A child that dies or hangs costs only the case that it was on."""

import faulthandler
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import tempfile
import time
import traceback
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import tensorlet as tf
from tensorlet.base import cancellation
from tensorlet.compiler import machine
from tensorlet.compiler.running import pool
from tests.fuzz.confinement import cap_memory, confine
from tests.fuzz.trial import Trial, Verdict

BATCH = 1000
MEMORY = 1 << 30
PROCESSOR_SECONDS, SILENT_SECONDS = 30, 900
"""A case is killed after so much work, or so long without any word."""


def _warm_up():
    """Does once what every child would otherwise do for itself."""
    for package in ("ops", "graph", "formats", "saving", "compiler", "runtime.plan", "objects.sessions"):
        path = importlib.import_module(f"tensorlet.{package}").__path__
        for found in pkgutil.walk_packages(path, f"tensorlet.{package}."):
            if ".stablehlo." not in found.name:  # which would load JAX
                importlib.import_module(found.name)
    for library in ("regex", "sentencepiece", "ydf"):
        importlib.import_module(library)
    tf.config.threading.set_intra_op_parallelism_threads(2)
    pool.get(machine.current())
    gc.freeze()


@contextmanager
def serving():
    """Makes this process one that only forks children, which share a compile cache of their own."""
    with tempfile.TemporaryDirectory(prefix="tensorlet-fuzz-") as scratch:
        os.environ["TENSORLET_CACHE_DIR"] = os.path.realpath(scratch)
        os.environ.pop("TENSORLET_ALLOW_PATHS", None)
        _warm_up()
        yield


def _use_processor_time():
    """Timeouts count work, so that a busy machine gets the same verdicts. A wait ends at once, as nobody would come."""
    wait = cancellation.wait

    def wait_alone(condition, ready):
        with cancellation.CancelToken(0).entered():
            wait(condition, ready)

    cancellation.monotonic, cancellation.wait = time.process_time, wait_alone


def _child(cases, numbers, scratch, pipe, verbose):
    if not verbose:  # models may print
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    with open(scratch / "last words", "w") as last_words:
        faulthandler.enable(last_words, all_threads=False)
        faulthandler.register(signal.SIGPROF, last_words, all_threads=True, chain=True)
        cap_memory(MEMORY)
        _use_processor_time()
        tempfile.tempdir = str(scratch)
        confine(scratch, scratch.parent)
        for number in numbers:
            signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
            try:
                verdict = Trial(cases[number], scratch / "model", verbose).judge()
            except BaseException:
                verdict = Verdict(faults=[f"uncaught: {traceback.format_exc()[-600:]}"])
            os.write(pipe, json.dumps(asdict(verdict)).encode() + b"\n")


def _lines(pipe):
    pending = b""
    while select.select([pipe], [], [], SILENT_SECONDS)[0] and (data := os.read(pipe, 1 << 16)):
        *lines, pending = (pending + data).split(b"\n")
        yield from lines


def verdicts(cases, numbers, verbose=False):
    """Yields each number with its verdict."""
    numbers = list(numbers)
    while numbers:
        batch, done = numbers[:BATCH], 0
        with tempfile.TemporaryDirectory(dir=os.environ["TENSORLET_CACHE_DIR"]) as folder:
            reading, writing = os.pipe()
            if not (child := os.fork()):
                try:
                    _child(cases, batch, Path(folder), writing, verbose)
                finally:
                    os._exit(0)
            os.close(writing)
            try:
                for done, line in enumerate(_lines(reading), 1):
                    yield batch[done - 1], Verdict(**json.loads(line))
            finally:
                os.close(reading)
                os.kill(child, signal.SIGKILL)
                status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if done < len(batch):
                kind = "overrun" if -status in (signal.SIGPROF, signal.SIGKILL) else "crash"
                frames = [line.split("/")[-1] for line in Path(folder, "last words").read_text().splitlines()]
                place = " < ".join([frame for frame in frames if ", line " in frame][:12])
                yield batch[done], Verdict(outcome="died", faults=[f"{kind}: status {status} at {place}"])
                done += 1
        del numbers[:done]
