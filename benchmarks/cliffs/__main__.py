"""`python -m benchmarks.cliffs [--work FOLDER] [first] [shapes] [callers]`, on the main benchmark's models."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import prepare, report, timing
from benchmarks.cases import BASIC_PITCH, CASES, TOLERANCE
from benchmarks.cliffs.worker import CALLERS
from benchmarks.cpu import cpu_name

STARTS, ENGINES = 3, ("tensorlet", "tensorflow")
CALLED_AT_ONCE = ("mlp", "mlp_b32", "lstm", "example")


def run(module: str, *arguments: object, cache: str) -> str:
    environment = timing.ENVIRONMENT | {"TENSORLET_CACHE_DIR": cache}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=prepare.ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def measure(what: str, engine: str, folder: Path, cache: str | None = None) -> dict[str, Any]:
    timing.read_through(folder / "saved_model")
    with tempfile.TemporaryDirectory() as empty:
        found = json.loads(run("benchmarks.cliffs.worker", what, engine, folder, cache=cache or empty))
    if not found["error"] < TOLERANCE:
        sys.exit(f"{engine} gave a wrong answer for {folder.name}")
    return found


def first(work: Path, names: list[str]) -> str:
    rows = []
    for case in (CASES[name] for name in names if CASES[name].group != "open"):
        turns = [[measure("first_call", each, work / case.name)["seconds"] for each in ENGINES] for _ in range(STARTS)]
        ours, theirs = map(statistics.median, zip(*turns))
        rows.append([case.title, report.duration(ours), report.duration(theirs), f"{ours / theirs:.2f}"])
    return report.table(["Load and first call", "Tensorlet, empty cache", "TensorFlow", "Ratio"], rows)


def shapes(work: Path, names: list[str]) -> str:
    folder = work / "encoder_open"
    with tempfile.TemporaryDirectory() as cache:
        run("tensorlet", "compile", folder / "saved_model", cache=cache)
        found = {
            "Tensorlet, after `tensorlet compile`": measure("random_shapes", "tensorlet", folder, cache),
            "Tensorlet, empty cache": measure("random_shapes", "tensorlet", folder),
            "TensorFlow": measure("random_shapes", "tensorflow", folder),
        }
    rows = [
        [name, str(each["compiled"] if each["compiled"] is not None else "-")]
        + [report.duration(each[key]) for key in ("first", "slowest", "seconds")]
        for name, each in found.items()
    ]
    return report.table(["Random shapes", "Compiles", "First request", "Slowest other", "Total"], rows)


def callers(work: Path, names: list[str]) -> str:
    rows = []
    for name in (name for name in CALLED_AT_ONCE if name in names):
        turns = measure("callers", "tensorlet", work / name)["turns"]
        rows.append([CASES[name].title, *(f"{rate:,.0f} ({report.duration(slow)})" for rate, slow in turns)])
    return report.table(["Calls a second (99th percentile)", *(f"{n} caller{'s' * (n > 1)}" for n in CALLERS)], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (first, shapes, callers)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliffs")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)}; by default all")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="where built models are kept")
    usual = [name for name, case in CASES.items() if not case.is_trained]
    parser.add_argument("--models", default=",".join(usual), help="names, with commas between them")
    options = parser.parse_args()
    work, names = options.work.resolve(), options.models.split(",")
    work.mkdir(parents=True, exist_ok=True)
    names = [name for name in names if name != "basic_pitch" or BASIC_PITCH.exists() or (work / name).exists()]
    for name in {*names, "encoder_open"}:
        prepare.build(CASES[name], work)
    timing.warm_imports(["tensorlet"])
    print(f"{cpu_name()}, {len(os.sched_getaffinity(0))} cores")
    for name in options.tables or tables:
        print(f"\n{tables[name](work, names)}", flush=True)
