"""A training step on Tensorlet and on TensorFlow: `python -m benchmarks.training`.

Each engine has a process of its own, and they take turns. The first ten losses of all must agree.
"""

import os

import numpy as np

from benchmarks import prepare, report
from benchmarks.cpu import cpu_name
from benchmarks.training.models import MODELS
from benchmarks.training.turns import medians, started
from benchmarks.training.worker import ENGINES, serve

TOLERANCE = 1e-3


def measure(model: str) -> dict[str, float]:
    """The seconds that a step takes on each engine."""
    connections, losses = started(serve, ENGINES, model)
    for engine in ENGINES:
        scale = max(losses["TensorFlow"])
        np.testing.assert_allclose(losses[engine], losses["TensorFlow"], atol=TOLERANCE * scale, err_msg=engine)
    return medians(connections)


def main() -> None:
    os.environ.update(prepare.QUIET)
    rows = []
    for model in MODELS:
        ours, *theirs = measure(model).values()
        rows.append([model, report.duration(ours), *(f"{report.duration(t)} ({t / ours:.2f}x)" for t in theirs)])
    print(f"{cpu_name()}, {len(os.sched_getaffinity(0))} cores\n")
    print(report.table(["model", *ENGINES], rows))


if __name__ == "__main__":
    main()
