"""Builds and converts whatever a run needs and the work folder lacks, each step in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.cases import CASES, Case

ROOT = Path(__file__).resolve().parents[1]
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "ORT_DISABLE_TELEMETRY": "1", "KERAS_BACKEND": "tensorflow"}
SOURCES = {
    "model.onnx": ["fixed"],
    "model.tflite": ["fixed"],
    "direct.xml": ["fixed"],
    "from_onnx.xml": ["model.onnx"],
    "int8_saved_model": ["calibration.npz"],
    "int8.xml": ["calibration.npz"],
    "int8_static.onnx": ["calibration.npz", "model.onnx"],
    "int8_dynamic.onnx": ["calibration.npz", "model.onnx"],
    "int8_static.tflite": ["calibration.npz", "fixed"],
    "int8_dynamic.tflite": ["fixed"],
}


def last_error(log: Path) -> str:
    """The line of a failed process's output that best says why it failed."""
    lines = [line.strip() for line in log.read_text(errors="replace").splitlines() if line.strip()]
    named = [line for line in lines if line.split(":")[0].endswith(("Error", "Exception", "Failure"))]
    return (named or lines or ["the process died"])[-1][:300]


def run_module(module: str, *arguments: object, log: Path) -> bool:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | QUIET | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    with log.open("w") as output:
        return subprocess.run(command, cwd=ROOT, env=environment, stdout=output, stderr=output).returncode == 0


def build(case: Case, work: Path) -> None:
    if case.same_model_as:
        build(CASES[case.same_model_as], work)
    if (work / case.name / "expected.npz").exists():
        return
    print(f"{case.name}: building", file=sys.stderr)
    if not run_module("benchmarks.build", work, case.name, log=work / "build.log"):
        sys.exit(f"Could not build {case.name}: {last_error(work / 'build.log')} (see {work / 'build.log'})")


def path_of(folder: Path, file: str) -> Path:
    """Cases with one model share those files of it that do not depend on the batch size."""
    case = CASES[folder.name]
    is_shared = file == "int8_saved_model" or (case.has_open_shapes and file != "multiply_adds.txt")
    return folder.with_name(case.model) / file if is_shared else folder / file


def forget(folder: Path, file: str) -> None:
    for suffix in ("done", "failed"):
        Path(f"{path_of(folder, file)}.{suffix}").unlink(missing_ok=True)


def convert(folder: Path, file: str) -> str | None:
    """Makes one of a case's files, unless that was tried before. Returns why it cannot be made, or None."""
    folder = path_of(folder, file).parent
    done, failed, log = (folder / f"{file}.{suffix}" for suffix in ("done", "failed", "log"))
    if file == "saved_model" or done.exists():
        return None
    if not failed.exists():
        for source in SOURCES.get(file, []):
            if reason := convert(folder, source):
                return reason
        if file == "int8.xml" and all(reasons := [convert(folder, each) for each in ("direct.xml", "from_onnx.xml")]):
            return reasons[0]
        print(f"{folder.name}: making {file}", file=sys.stderr)
        target = folder / file
        if target.is_symlink():
            target.unlink()
        elif target.is_dir():
            shutil.rmtree(target)
        if run_module("benchmarks.convert", folder, file, log=log):
            log.replace(done)
            return None
        if (reason := last_error(log)).startswith("ModuleNotFoundError"):
            return reason  # Not remembered, since installing the package mends it.
        log.replace(failed)
    return last_error(failed)
