"""Times every op that has a record and every model in `../shared`, beside TensorFlow. The worst ratios come first."""

import argparse
import fnmatch
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import prepare
from benchmarks.breadth import models
from benchmarks.breadth.jobs import Job, agree
from benchmarks.breadth.worker import Result
from benchmarks.cpu import cpu_name
from benchmarks.report import duration, ratio, table
from tests.test_shared_models import SHARED

SIZES = ("small", "large", "model", "scenario", "tenfold")
WAYS = ("eager", "function", "session", "signature", "C", "predict")


def read(path: Path) -> dict[str, Result]:
    results = {}
    with path.open("rb") as file:
        while file.peek(1):
            key, result = pickle.load(file)
            results[key] = Result(*result)
    return results


def measure(library: str, jobs: list[Job], work: Path, keep: bool) -> dict[str, Result]:
    """Runs the jobs that have no result yet, in a new process whenever one dies."""
    path, pending = work / f"{library}.results", work / "pending.jobs"
    path.open("ab" if keep else "wb").close()
    with (
        tempfile.TemporaryDirectory(prefix="tensorlet-benchmark-") as cache,
        (work / f"{library}.log").open("w") as log,
    ):
        environment = {"TENSORLET_CACHE_DIR": cache} | os.environ | prepare.QUIET
        while True:
            results = read(path)
            if not (left := [job for job in jobs if job.key not in results]):
                return results
            pending.write_bytes(pickle.dumps(left))
            command = [sys.executable, "-m", "benchmarks.breadth.worker", library, pending, path]
            subprocess.run(command, cwd=prepare.ROOT, env=environment, stdout=log, stderr=log)
            if left[0].key not in read(path):
                sys.exit(f"{library} does not start: {prepare.last_error(Path(log.name))}")


def common_ops() -> set[str]:
    """Those that a call of one of the shared models needs."""
    path = SHARED / "models/ops.tsv"
    rows = [line.split() for line in path.read_text().splitlines()[1:]] if path.exists() else []
    return {op for op, _, needing in rows if int(needing)}


def report(
    jobs: list[Job], ours: dict[str, Result], theirs: dict[str, Result], untimed: dict[str, str], rows: int
) -> bool:
    """Prints the tables, and says whether Tensorlet gave every answer that TensorFlow did."""
    ratios, faults, reasons, common = defaultdict(dict), [], defaultdict(list), common_ops()
    for job in jobs:
        own, other = ours.get(job.key), theirs[job.key]
        if other.failure:
            reasons[f"on TensorFlow, {other.failure.partition(':')[0]}"].append(job.key)
        elif own.failure or not agree(own.answers, other.answers):
            faults.append(f"- {job.key}: {own.failure or 'the answers differ'}")
        else:
            ratios[job.size, job.way][job.name] = other.seconds / own.seconds
    for name, reason in untimed.items():
        reasons[reason].append(name)
    sized = {(job.name, job.size) for job in jobs}
    if any(size == "large" for _, size in sized):
        reasons["at the large size, as no input can grow"] = sorted(
            name for name, size in sized if size == "small" and (name, "large") not in sized
        )
    means = []
    for (size, way), found in sorted(
        ratios.items(), key=lambda item: (SIZES.index(item[0][0]), WAYS.index(item[0][1]))
    ):
        worst = sorted(found, key=found.get)
        times = {name: [duration(each[f"{name} {size} {way}"].seconds) for each in (ours, theirs)] for name in worst}
        lines = [[name + " *" * (name in common), *times[name], ratio(found[name])] for name in worst[:rows]]
        print(f"\n## {size}, {way}\n\n{table(['Name', 'Tensorlet', 'TensorFlow', 'Speed-up'], lines)}")
        slower = [name for name in worst if found[name] < 1]
        counts = len(found), len(slower), len(common.intersection(slower))
        means.append([f"{size}, {way}", ratio(statistics.geometric_mean(found.values())), *map(str, counts)])
    print("\n* One of the shared models needs this op.\n\n## Not timed\n")
    print(*(f"- {reason}: {', '.join(names)}" for reason, names in reasons.items() if names), sep="\n")
    print("\n## Failed\n", *faults or ["Nothing."], sep="\n")
    print(f"\n## {cpu_name()}\n\n{table(['Size and way', 'Geometric mean', 'Timed', 'Slower', 'Of those, *'], means)}")
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="ops or models, with wildcards")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES[:3])
    add("--ways", nargs="+", choices=WAYS, default=WAYS)
    add("--rows", type=int, default=30, help="of each table")
    add("--work", type=Path, default=Path("build/benchmarks/breadth"), help="where the inputs and results are kept")
    add("--reuse", nargs="*", choices=("tensorflow", "tensorlet"), help="keep the inputs and these libraries' results")
    options = parser.parse_args()
    (work := options.work.resolve()).mkdir(parents=True, exist_ok=True)
    derived, log = work / "derived.jobs", work / "deriving.log"
    if (options.reuse is None or not derived.exists()) and not prepare.run_module(
        "benchmarks.breadth.deriving", derived, log=log
    ):
        sys.exit(prepare.last_error(log))

    def is_wanted(name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in options.names)

    jobs, untimed = pickle.loads(derived.read_bytes())
    jobs = [job for job in (*jobs, *models.jobs()) if is_wanted(job.name)]
    jobs = [job for job in jobs if job.size in options.sizes and job.way in options.ways]
    theirs = measure("tensorflow", jobs, work, "tensorflow" in (options.reuse or ()))
    possible = [job for job in jobs if not theirs[job.key].failure]
    ours = measure("tensorlet", possible, work, "tensorlet" in (options.reuse or ()))
    untimed = {name: reason for name, reason in untimed.items() if is_wanted(name)}
    sys.exit(not report(jobs, ours, theirs, untimed, options.rows))


if __name__ == "__main__":
    main()
