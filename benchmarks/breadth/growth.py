"""How each op's time and memory grow from the large size to ten times that, in a `tf.function` on one thread.

Time is the thread's own, so other work on the machine matters little. Each call starts with the caches emptied, or the
smaller size alone would fit in them.
"""

import argparse
import fnmatch
import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import tensorlet as tf
from benchmarks.breadth.__main__ import derived_jobs
from benchmarks.report import duration, megabytes, ratio, table
from tensorlet.compiler.running import arena

LEAST_SECONDS, LEAST_BYTES = 2e-4, 1e6
"""Less is the cost of a cold call, whatever its size."""
_FILLER = np.ones(96 << 20, np.uint8)


def cost(call: Callable[[], Any]) -> tuple[float, float]:
    """The least of up to three times, and the most bytes that one call takes."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1:
        _FILLER.max()
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    arena.release()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(min(times), LEAST_SECONDS), max(peak, LEAST_BYTES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="ops, with wildcards")
    parser.add_argument("--rows", type=int, default=30, help="of each table")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks/breadth"), help="where the inputs are kept")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    jobs = {job.key: job for job in derived_jobs(options.work.resolve(), reuse=True)[0] if job.way == "function"}
    costs, failed = {}, []
    for job in jobs.values():
        if job.size == "tenfold" and any(fnmatch.fnmatchcase(job.name, pattern) for pattern in options.names):
            try:
                costs[job.name] = [each.run(tf, cost)[0] for each in (jobs[replace(job, size="large").key], job)]
            except tf.errors.OpError as error:
                failed.append(f"- {job.name}: {error.message[:120]}")
            gc.collect()
            gc.freeze()
    for column, (title, shown) in enumerate([("time", duration), ("memory", megabytes)]):
        growth = {name: tenfold[column] / large[column] for name, (large, tenfold) in costs.items()}
        worst = sorted(growth, key=growth.__getitem__, reverse=True)[: options.rows]
        rows = [[name, *(shown(each[column]) for each in costs[name]), ratio(growth[name])] for name in worst]
        median = ratio(statistics.median(growth.values()))
        print(f"\n## The median growth of {title} over {len(growth)} ops is {median}")
        print(f"\n{table(['Op', 'Large', 'Tenfold', 'Growth'], rows)}")
    print("\n## Failed\n", *failed or ["Nothing."], sep="\n")


if __name__ == "__main__":
    main()
