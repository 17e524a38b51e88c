"""What the runtime's metrics cost a call of the MLP: `python -m benchmarks.monitoring`.

One signature is timed in many short turns, as it is and with its reporting taken out. The second is timed twice, which
shows the noise.
"""

import argparse
import inspect
import random
import statistics
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tensorlet
from benchmarks import prepare
from benchmarks.cases import CASES, TOLERANCE, read_arrays
from benchmarks.cpu import cpu_name
from tensorlet.runtime.plan import plans

CALLS = 2000
ROUNDS = 150
REPORTING = "    if weight := next(self._turns):\n        return self._run_timed(values, weight)\n"


def run_without_reporting() -> Callable[..., Any]:
    """`Plan.run`, compiled from its own source less the lines that report."""
    source = textwrap.dedent(inspect.getsource(plans.Plan.run))
    assert REPORTING in source, "Plan.run no longer reports in the way that this benchmark takes out"
    made: dict[str, Any] = {}
    exec(source.replace(REPORTING, ""), vars(plans), made)
    return made["run"]


def measure(signature: Any, inputs: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> dict[str, list[float]]:
    """The seconds that a call took in each round, for each variant."""
    reporting = plans.Plan.run
    variants = {"without": run_without_reporting(), "without, again": run_without_reporting(), "with": reporting}
    rounds: dict[str, list[float]] = {name: [] for name in variants}
    order = random.Random(0)
    try:
        for _ in range(ROUNDS):
            for name in order.sample(list(variants), len(variants)):
                plans.Plan.run = variants[name]
                start = time.perf_counter()
                for _ in range(CALLS):
                    results = signature(**inputs)
                rounds[name].append((time.perf_counter() - start) / CALLS)
                for key, want in expected.items():
                    assert np.abs(results[key].numpy() - want).max() <= TOLERANCE * np.abs(want).max(), "wrong answer"
    finally:
        plans.Plan.run = reporting
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="a folder in which to keep the model between runs")
    with tempfile.TemporaryDirectory(prefix="tensorlet-benchmark-") as scratch:
        work = (parser.parse_args().work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        prepare.build(CASES["mlp"], work)
        signature = tensorlet.load(work / "mlp/saved_model").signatures["serving_default"]
        rounds = measure(signature, read_arrays(work / "mlp/inputs.npz"), read_arrays(work / "mlp/expected.npz"))
    counted = tensorlet.monitoring.CounterReader("/tensorlet/calls").read("serving_default")
    assert counted == CALLS * ROUNDS, f"{counted} calls were counted"
    print(f"{cpu_name()}; medians of {ROUNDS} rounds of {CALLS} calls\n")
    print("| Metrics | Call | Ratio | Middle half of the ratios |\n|---|--:|--:|--:|")
    for name, seconds in rounds.items():
        low, ratio, high = statistics.quantiles(a / b for a, b in zip(seconds, rounds["without"]))
        print(f"| {name} | {statistics.median(seconds) * 1e6:.2f} µs | {ratio:.3f} | {low:.3f} to {high:.3f} |")


if __name__ == "__main__":
    main()
