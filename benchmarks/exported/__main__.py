"""Exports each model with open shapes, and compares a C program's calls with Python's and LiteRT's."""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import engines, prepare
from benchmarks.cases import CASES, TOLERANCE, Case, read_arrays, relative_error
from benchmarks.cpu import cpu_name
from benchmarks.exported.caller import Caller, compile_caller
from benchmarks.worker import WARM_UP_SHARE, turn
from tensorlet.compiler.machine import thread_count

TURN_SECONDS = 0.2
OPEN_LENGTH = 100
COLUMNS = (
    *("Model", "C call", "Python call", "C / Python", "Library less weights"),
    *("First answer", "LiteRT's", "Peak memory", "LiteRT's"),
)


def make(cases: list[Case], work: Path, reuse: bool) -> None:
    for case in cases:
        prepare.build(case, work)
        if case.converts and (reason := prepare.convert(work / case.name, "model.tflite")):
            print(f"{case.name}: no LiteRT: {reason}", file=sys.stderr)
    for folder in dict.fromkeys(work / case.model for case in cases):
        if not (reuse and (folder / "caller").exists()):
            export = [sys.executable, "-m", "tensorlet", "export", folder / "saved_model", "-s", "serving_default"]
            subprocess.run([*export, "--name", "model", "-o", folder / "exported"], check=True, capture_output=True)
            compile_caller(folder / "exported", folder / "caller")


def weight_bytes(folder: Path) -> int:
    """Of the variables that the signature reads, which is less than the model's files."""
    import tensorlet as tf

    model = tf.saved_model.load(str(folder / "saved_model"))
    return sum(variable.numpy().nbytes for variable in model.signatures["serving_default"].variables)


def measure(case: Case, folder: Path, rounds: int) -> list[str]:
    inputs, expected = read_arrays(folder / "inputs.npz"), read_arrays(folder / "expected.npz")
    python, is_open = engines.tensorlet(folder / "saved_model", 0), case.group == "open"
    if is_open or case.has_open_shapes:  # Python then has code for other shapes too
        python({name: x[:, :-1].copy() for name, x in inputs.items()})
    if is_open:
        inputs, expected = {"x": inputs["x"][:, :OPEN_LENGTH].copy()}, {"y": expected["y"][OPEN_LENGTH - 1]}

    def check(outputs: dict[str, np.ndarray]) -> None:
        if relative_error({"y": outputs["y"][0, -1]} if is_open else outputs, expected) >= TOLERANCE:
            sys.exit(f"An answer for {case.name} is wrong")

    python(inputs)
    built = folder.with_name(case.model)
    found: dict[str, list[float]] = {name: [] for name in ("c", "python", "first", "peak", "its first", "its peak")}
    for _ in range(rounds):
        with Caller(built / "caller", built / "exported") as caller:
            outputs = caller(inputs)
            found["first"].append(caller.seconds)
            status = Path(f"/proc/{caller.child.pid}/status").read_text()
            found["peak"].append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024)
            check(outputs)
            caller(inputs, seconds=TURN_SECONDS * WARM_UP_SHARE)
            check(caller(inputs, seconds=TURN_SECONDS))
            found["c"].append(caller.seconds)
        seconds, outputs = turn(python, inputs, TURN_SECONDS)
        check(outputs)
        found["python"].append(seconds)
        if (folder / "model.tflite.done").exists() and len(found["its first"]) < 3:
            command = [sys.executable, "-m", "benchmarks.exported.litert_start", folder, str(thread_count())]
            done = subprocess.run(command, cwd=prepare.ROOT, check=True, capture_output=True)
            for name, number in zip(("its first", "its peak"), done.stdout.split()):
                found[name].append(float(number))

    def cell(name: str, scale: float, unit: str) -> str:
        return (
            f"{median(found[name]) * scale:,.{1 if median(found[name]) * scale < 100 else 0}f} {unit}"
            if found[name]
            else "-"
        )

    call = (1e6, "us") if median(found["python"]) < 1e-3 else (1e3, "ms")
    extra = (built / "exported/lib/libmodel.so").stat().st_size - weight_bytes(folder)
    ratio = median(ours / theirs for ours, theirs in zip(found["c"], found["python"]))
    starts = [cell(name, 1e3, "ms") for name in ("first", "its first")]
    peaks = [cell(name, 1e-6, "MB") for name in ("peak", "its peak")]
    return [
        case.title,
        cell("c", *call),
        cell("python", *call),
        f"{ratio:.2f}",
        f"{extra / 1e6:.2f} MB",
        *starts,
        *peaks,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="where built models are kept")
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=list(CASES))
    parser.add_argument("--rounds", type=int, default=5, help="0 only builds, exports and converts")
    parser.add_argument("--reuse", action="store_true", help="keep the libraries of an earlier run")
    options = parser.parse_args()
    work, cases = options.work.resolve(), [CASES[name] for name in options.cases]
    work.mkdir(parents=True, exist_ok=True)
    make(cases, work, options.reuse)
    if options.rounds:
        print(f"{cpu_name()}, {thread_count()} threads\n\n| {' | '.join(COLUMNS)} |")
        print("| --- |" + " ---: |" * (len(COLUMNS) - 1))
        for case in cases:
            print(f"| {' | '.join(measure(case, work / case.name, options.rounds))} |", flush=True)


if __name__ == "__main__":
    main()
