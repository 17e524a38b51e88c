"""Times every op that has a record and every model in `../shared`, beside TensorFlow. The worst ratios come first."""

import argparse
import fnmatch
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import prepare
from benchmarks.breadth import models
from benchmarks.breadth.jobs import SIZES, WAYS, Job, Result
from benchmarks.breadth.report import Comparison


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


def derived_jobs(work: Path, reuse: bool) -> tuple[list[Job], dict[str, str]]:
    """Those of the ops' records, and why each other op has none."""
    derived, log = work / "derived.jobs", work / "deriving.log"
    if not (reuse and derived.exists()) and not prepare.run_module("benchmarks.breadth.deriving", derived, log=log):
        sys.exit(prepare.last_error(log))
    return pickle.loads(derived.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="ops or models, with wildcards")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES[:-1])
    add("--ways", nargs="+", choices=WAYS, default=WAYS)
    add("--rows", type=int, default=30, help="of each table")
    add("--work", type=Path, default=Path("build/benchmarks/breadth"), help="where the inputs and results are kept")
    add("--reuse", nargs="*", choices=("tensorflow", "tensorlet"), help="keep the inputs and these libraries' results")
    options = parser.parse_args()
    (work := options.work.resolve()).mkdir(parents=True, exist_ok=True)
    jobs, untimed = derived_jobs(work, options.reuse is not None)

    def is_wanted(name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in options.names)

    jobs = [job for job in (*jobs, *models.jobs()) if is_wanted(job.name)]
    jobs = [job for job in jobs if job.size in options.sizes and job.way in options.ways]
    theirs = measure("tensorflow", jobs, work, "tensorflow" in (options.reuse or ()))
    possible = [job for job in jobs if not theirs[job.key].failure]
    ours = measure("tensorlet", possible, work, "tensorlet" in (options.reuse or ()))
    comparison = Comparison(jobs, ours, theirs)
    comparison.print_worst(options.rows)
    comparison.print_gaps({name: reason for name, reason in untimed.items() if is_wanted(name)})
    comparison.print_summary()
    sys.exit(bool(comparison.faults))


if __name__ == "__main__":
    main()
