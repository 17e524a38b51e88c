"""The sweep's command line."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.prepare import QUIET, ROOT
from sweep.check import check

MODES = {"compiled": True, "numpy": False}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m sweep", description="Checks Tensorlet on what Keras exports.")
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/sweep"), help="where exports are kept")
    add("--only", nargs="+", default=[], metavar="TEXT", help="cases whose group/library/name holds one of these")
    add("--mode", choices=MODES, help="check only with the compiler on, or only with it off")
    add("--keras", action="store_true", help="have Keras build, run and train each case, instead of checking exports")
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--export-only", action="store_true", help="do not check")
    steps.add_argument("--check-only", action="store_true", help="use the exports as they are, without TensorFlow")
    steps.add_argument("--failed", action="store_true", help="check only the cases that failed when last checked")
    return parser.parse_args()


def export(work: Path, only: list[str], module: str = "sweep.export") -> None:
    command = [sys.executable, "-m", module, str(work), *only]
    environment = os.environ | QUIET | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    with (work / "export.log").open("w") as log:
        if subprocess.run(command, cwd=ROOT, env=environment, stderr=log).returncode:
            sys.exit(f"The exporter stopped; see {log.name}")


def check_keras(work: Path, only: list[str]) -> int:
    export(work, only, "sweep.training")
    command = [sys.executable, "-m", "tensorlet.dropin", "-m", "sweep.training", str(work), *only]
    return subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONWARNINGS": "ignore"}).returncode


def cause(fault: str) -> str:
    """A fault without the names and figures that differ between cases with the same cause."""
    return "wrong answer" if fault.startswith("wrong answer") else re.sub(r"'[^' ]*/[^' ]*'|\b\d+\b", "_", fault)


def summarise(faults: dict[str, dict[str, str]], index: dict) -> None:
    causes = defaultdict(list)
    for name, by_mode in faults.items():
        for shared in dict.fromkeys(map(cause, by_mode.values())):
            modes = [mode for mode, fault in by_mode.items() if cause(fault) == shared]
            causes[shared].append(f"{name} ({', '.join(modes)})")
    for shared, names in sorted(causes.items(), key=lambda item: -len(item[1])):
        print(f"\n{shared}", *names, sep="\n    ")
    print()
    for name, reason in index["not_exported"].items():
        print(f"not exported: {name}: {reason}")
    for name in index["uncovered"]:
        print(f"NO RECIPE and no reason: {name}")
    for group in dict.fromkeys(name.split("/")[0] for name in faults):
        passed = [not by_mode for name, by_mode in faults.items() if name.startswith(f"{group}/")]
        print(f"{group}: {sum(passed)} of {len(passed)} pass ({sum(passed) / len(passed):.1%})")


def main() -> int:
    options = parse_arguments()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    if options.keras:
        return check_keras(work, options.only)
    if not (options.check_only or options.failed):
        export(work, options.only)
    if not (work / "index.json").exists():
        sys.exit(f"Nothing has been exported to {work}")
    index = json.loads((work / "index.json").read_text())
    names = [name for name in index["cases"] if not options.only or any(text in name for text in options.only)]
    if not names:
        sys.exit(f"No case's name holds {' or '.join(options.only)}; {work / 'index.json'} lists them")
    if options.export_only:
        missing = index["uncovered"] + [name for name in names if not (work / name / "case.json").exists()]
        sys.exit(f"Not exported: {', '.join(missing)}" if missing else 0)

    record = work / "results.json"
    earlier = json.loads(record.read_text()) if record.exists() else {}
    faults = {}
    with tempfile.TemporaryDirectory(prefix="tensorlet-sweep-") as cache:
        os.environ["TENSORLET_CACHE_DIR"] = cache
        for name in names:
            if options.failed and not earlier.get(name):
                continue
            outcomes = {mode: check(work / name, on) for mode, on in MODES.items() if options.mode in (None, mode)}
            faults[name] = {mode: fault for mode, fault in outcomes.items() if fault}
            for mode, fault in faults[name].items():
                print(f"FAIL {name} ({mode}): {fault}", flush=True)
    record.write_text(json.dumps(earlier | faults, indent=1))
    summarise(faults, index)
    return int(any(faults.values()) or bool(index["uncovered"]))


if __name__ == "__main__":
    sys.exit(main())
