"""The C library's speed and memory: `python -m benchmarks.c_library`.

One C program, c_library.c, times `TF_SessionRun` on this library and on the one in TensorFlow's wheel, in turns with
Tensorlet's Python call. It times eager ops on both, and small sessions from one thread and from two. Then it repeats
cycles that create, run and delete, and reports how its memory grew.
"""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import tensorlet as tl
from benchmarks import prepare
from benchmarks.cases import CASES, TOLERANCE, read_arrays, relative_error
from benchmarks.cpu import cpu_name
from tensorlet.capi import build
from tensorlet.formats import messages

ENVIRONMENT = os.environ | prepare.QUIET
PARTS = ["models", "ops", "threads", "memory"]
OPS = {
    "AddV2": np.add,
    "Mul": np.multiply,
    "Relu": lambda x, _: np.maximum(x, 0),
    "Tanh": lambda x, _: np.tanh(x),
    "Cast": lambda x, _: x.astype(np.int32),
    "MatMul": lambda x, y: x @ y.T,
    "Sum": lambda x, _: x.sum(1),
    "Softmax": lambda x, _: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    "Transpose": lambda x, _: x.T,
}
"""What each gives, with the attrs and integers that c_library.c gives it."""
OP_SHAPES = [(2, 2), (7, 19), (32, 48), (200, 300)]
WIDTHS = [4, 24, 64]
"""Of small models with two dense layers."""


def compile_program(scratch: Path) -> tuple[Path, dict[str, Path]]:
    """The program, and the folder in which it finds each library."""
    build.install(scratch / "prefix")
    wheel, theirs, program = Path(find_spec("tensorflow").origin).parent, scratch / "wheel", scratch / "program"
    theirs.mkdir()
    (theirs / build.SONAME).symlink_to(wheel / "libtensorflow_cc.so.2")
    (theirs / "libtensorflow_framework.so.2").symlink_to(wheel / "libtensorflow_framework.so.2")
    # Linking to a stand-in leaves the symbols without versions, so either real library can supply them.
    source, stand_in = Path(__file__).with_suffix(".c"), scratch / "stand_in.so"
    empty = "".join(f"void {name}(void) {{}}" for name in set(re.findall(r"\b(TFE?_\w+)\(", source.read_text())))
    shared = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{build.SONAME}", "-xc", "-", "-o", stand_in]
    subprocess.run(shared, input=empty, text=True, check=True)
    subprocess.run(
        ["cc", "-O2", "-pthread", f"-I{scratch}/prefix/include", source, stand_in, "-o", program], check=True
    )
    return program, {"c": scratch / "prefix/lib", "tensorflow": theirs}


class Process:
    """A child that answers each line with a line, and is stopped whenever it is not its turn."""

    def __init__(self, child: subprocess.Popen) -> None:
        self.child = child

    def ask(self, line: str | None) -> str:
        self.child.send_signal(signal.SIGCONT)
        if line is not None:
            print(line, file=self.child.stdin, flush=True)
        if not (answer := self.child.stdout.readline()):
            sys.exit(f"{self.child.args[0]} ended with {self.child.wait()}")
        self.child.send_signal(signal.SIGSTOP)
        return answer


@contextmanager
def started(command: list[object], folder: Path, **variables: str) -> Iterator[Process]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*map(str, command)], cwd=folder, env=ENVIRONMENT | variables, **pipes) as child:
        try:
            yield Process(child)
        finally:
            child.kill()


def arguments_for(folder: Path, scratch: Path) -> list[object]:
    saved = messages.SavedModel.FromString((folder / "saved_model/saved_model.pb").read_bytes())
    signature = saved.meta_graphs[0].signature_def["serving_default"]
    x = read_arrays(folder / "inputs.npz")["x"]
    x.tofile(scratch / "input")
    nodes = [info.name.removesuffix(":0") for info in (signature.inputs["x"], signature.outputs["y"])]
    return [folder / "saved_model", *nodes, scratch / "input", *x.shape]


def time_calls(folder: Path, scratch: Path, program: Path, libraries: dict[str, Path], rounds: int) -> dict[str, float]:
    """The median seconds of a call, for each library and for Python."""
    expected, command = read_arrays(folder / "expected.npz"), [program, *arguments_for(folder, scratch)]
    times: dict[str, list[float]] = {name: [] for name in (*libraries, "python")}
    with ExitStack() as stack:
        worker = [sys.executable, "-m", "benchmarks.worker", "tensorlet", "float32", folder, folder / "saved_model", 0]
        python = stack.enter_context(started(worker, prepare.ROOT))
        python.ask(None)
        programs = {
            name: stack.enter_context(started(command, scratch, LD_LIBRARY_PATH=str(path)))
            for name, path in libraries.items()
        }
        for process in programs.values():
            process.ask("time 0")
        for _ in range(rounds):
            reply = json.loads(python.ask("0.5"))
            times["python"].append(reply["seconds"])
            errors = {"python": reply["error"]}
            for name, process in programs.items():
                times[name].append(float(process.ask("time 0.5")))
                output = np.fromfile(scratch / "output", np.float32).reshape(expected["y"].shape)
                errors[name] = relative_error({"y": output}, expected)
            if not all(error < TOLERANCE for error in errors.values()):
                sys.exit(f"An answer for {folder.name} is wrong. The errors are {errors}")
    return {name: statistics.median(found) for name, found in times.items()}


def check_output(scratch: Path, expected: np.ndarray, what: str) -> None:
    output = np.fromfile(scratch / "output", expected.dtype).reshape(expected.shape)
    if not relative_error({"y": output}, {"y": expected}) < TOLERANCE:
        sys.exit(f"The answer for {what} is wrong")


def report_ops(command: list[object], scratch: Path, libraries: dict[str, Path], rounds: int) -> None:
    print("\n| eager op, here and on TensorFlow |", *(f"{rows}x{columns} |" for rows, columns in OP_SHAPES))
    print("|---" * (1 + len(OP_SHAPES)) + "|")
    random = np.random.default_rng(0)
    with ExitStack() as stack:
        programs = [
            stack.enter_context(started(command, scratch, LD_LIBRARY_PATH=str(path))) for path in libraries.values()
        ]

        def cell(name: str, shape: tuple[int, int]) -> str:
            operands = 2 * random.standard_normal((2, *shape), np.float32)
            (scratch / "operands").write_bytes(operands.tobytes() + np.int32([1, 0]).tobytes())
            times = np.zeros((rounds, len(programs)))
            for turn, number in np.ndindex(times.shape):
                times[turn, number] = float(programs[number].ask(f"op 0.03 {name} {shape[0]} {shape[1]}"))
                check_output(scratch, OPS[name](*operands), name)
            ours, theirs = np.median(times, 0) * 1e6
            return f"{ours:.2f}, {theirs:.2f} us: {theirs / ours:.1f}x |"

        for name in OPS:
            print(f"| {name} |", *(cell(name, shape) for shape in OP_SHAPES), flush=True)


def save_dense_model(folder: Path, width: int) -> Path:
    """In the layout of the benchmarks' own models."""
    random = np.random.default_rng(width)
    x, first, second = (random.standard_normal((n, width), np.float32) / width**0.5 for n in (1, width, width))
    model = tl.Module()
    model.weights = [tl.Variable(first), tl.Variable(second)]

    @tl.function(input_signature=[tl.TensorSpec([None, width], name="x")])
    def serve(x):
        return {"y": tl.tanh(tl.nn.relu(x @ model.weights[0]) @ model.weights[1])}

    tl.saved_model.save(model, str(folder / "saved_model"), serve)
    np.savez(folder / "inputs.npz", x=x)
    np.savez(folder / "expected.npz", y=np.tanh(np.maximum(x @ first, 0) @ second))
    return folder


def report_threads(folders: list[Path], scratch: Path, program: Path, libraries: dict[str, Path], rounds: int) -> None:
    print("\n| calls a second | one thread | two | two / one | TensorFlow's one | two |\n|---|---|---|---|---|---|")
    for folder in folders:
        command, expected = [program, *arguments_for(folder, scratch)], read_arrays(folder / "expected.npz")["y"]
        rates = np.zeros((len(libraries), rounds, 2))
        for number, path in enumerate(libraries.values()):
            with started(command, scratch, LD_LIBRARY_PATH=str(path)) as process:
                process.ask("time 0.1")
                for turn, threads in np.ndindex(rounds, 2):
                    rates[number, turn, threads] = float(process.ask(f"threads {threads + 1}"))
                    check_output(scratch, expected, folder.name)
        (one, two), theirs = np.median(rates, 1)
        cells = f"{one:,.0f} | {two:,.0f} | {two / one:.2f} | {theirs[0]:,.0f} | {theirs[1]:,.0f}"
        print(f"| {folder.name} | {cells} |", flush=True)


def report_models(folders: list[Path], scratch: Path, program: Path, libraries: dict[str, Path], rounds: int) -> None:
    print("\n| model | `TF_SessionRun` | TensorFlow's | speed-up | Python call | C / Python |")
    print("|---|---|---|---|---|---|", flush=True)
    for folder in folders:
        seconds = time_calls(folder, scratch, program, libraries, rounds)
        ours, theirs, python = (seconds[key] * 1e6 for key in ("c", "tensorflow", "python"))
        cells = f"{ours:,.1f} us | {theirs:,.1f} us | {theirs / ours:.1f}x | {python:,.1f} us | {ours / python:.3f}"
        print(f"| {folder.name} | {cells} |", flush=True)


def report_memory(command: list[object], scratch: Path, library: Path, cycles: int) -> None:
    print("\n| created, run and deleted | cycles | memory after a tenth | at the end |\n|---|---|---|---|")
    for kind, label, count in [
        ("runs", "tensors, on the MLP", cycles),
        ("graphs", "a graph of two nodes and its session", cycles),
        ("models", "the MLP's graph and session", cycles // 100),
    ]:
        with started(command, scratch, LD_LIBRARY_PATH=str(library)) as process:
            early, late = (int(process.ask(f"{kind} {part}")) / 2**20 for part in (count // 10, count - count // 10))
        print(f"| {label} | {count:,} | {early:.1f} MB | {late:.1f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/benchmarks"), help="where built models are kept")
    add("--cases", nargs="*", default=["mlp", "resnet50"], help="models with one float input and one output")
    add("--parts", nargs="*", choices=PARTS, default=PARTS)
    add("--rounds", type=int, default=9)
    add("--cycles", type=int, default=100_000, help="of tensors and of graphs; a hundredth as many of whole models")
    options = parser.parse_args()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    for name in {"mlp", *options.cases}:
        prepare.build(CASES[name], work)
    with tempfile.TemporaryDirectory(prefix="tensorlet-benchmark-") as name:
        scratch = Path(name)
        program, libraries = compile_program(scratch)
        print(cpu_name())
        if "models" in options.parts:
            report_models([work / case for case in options.cases], scratch, program, libraries, options.rounds)
        if "ops" in options.parts:
            report_ops([program, *arguments_for(work / "mlp", scratch)], scratch, libraries, options.rounds)
        if "threads" in options.parts:
            folders = [save_dense_model(scratch / f"dense_{width}", width) for width in WIDTHS]
            report_threads([*folders, work / "mlp"], scratch, program, libraries, options.rounds)
        if "memory" in options.parts:
            report_memory([program, *arguments_for(work / "mlp", scratch)], scratch, libraries["c"], options.cycles)


if __name__ == "__main__":
    main()
