"""A BERT tokenizer and MiniLM as one SavedModel, on Tensorlet and on TensorFlow: `python -m benchmarks.text FOLDER`.

The folder has sentence-transformers/all-MiniLM-L6-v2. Each engine has a process of its own, and they take turns.
"""

import os
import sys
from pathlib import Path

import numpy as np

from benchmarks import prepare, report
from benchmarks.cpu import cpu_name
from benchmarks.text.worker import BATCHES, CASES, ENGINES, serve
from benchmarks.training.turns import medians, started

MODEL = prepare.ROOT / "build/benchmarks/sentence_encoder"
ROUNDS = 3
TOLERANCE = 1e-5
"""Of an embedding's numbers. Ids must be equal."""


def build(checkpoint: Path) -> None:
    MODEL.parent.mkdir(parents=True, exist_ok=True)
    if not prepare.run_module("benchmarks.text.build", checkpoint, MODEL, log=(log := MODEL.with_suffix(".log"))):
        sys.exit(f"Could not build the model: {prepare.last_error(log)} (see {log})")


def main(checkpoint: str | None = None) -> None:
    if checkpoint:
        build(Path(checkpoint).resolve())
    elif not (MODEL / "saved_model.pb").exists():
        sys.exit("The first run needs the folder of sentence-transformers/all-MiniLM-L6-v2, to build the model from.")
    os.environ.update(prepare.QUIET)
    connections, _ = started(serve, ENGINES, str(MODEL))
    rows = []
    for name, case in CASES.items():
        answers = []
        for connection in connections.values():
            connection.send(case)
            answers.append(connection.recv())
        for got, want in zip(*answers, strict=True):
            for key in want:
                np.testing.assert_allclose(got[key], want[key], 0, TOLERANCE, err_msg=name, strict=True)
        ours, theirs = (seconds / BATCHES for seconds in medians(connections, ROUNDS).values())
        rows.append([name, report.duration(ours), report.duration(theirs), report.ratio(theirs / ours)])
    for connection in connections.values():
        connection.send(None)
    print(f"{cpu_name()}, {len(os.sched_getaffinity(0))} cores\n")
    print(report.table(["Signature and sentences", *ENGINES, "Speed-up"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
