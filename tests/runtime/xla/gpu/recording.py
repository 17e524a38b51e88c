"""Stores TensorFlow's answers to the numeric ops' records: `python -m tests.runtime.xla.gpu.recording FILE CASES`."""

import gzip
import importlib
import os
import pickle
import sys
from pathlib import Path

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # as in the tests

import tensorflow as tf

from tensorlet.base import errors
from tensorlet.core import registry
from tests.ops import harness, scenarios
from tests.ops.compiled import worth_running
from tests.ops.records import RECORDS


def portable(want):
    if isinstance(want, tf.errors.OpError):
        return getattr(errors, type(want).__name__)(None, None, want.message)
    return want


def answers(op, count):
    """For each case: a call or a scenario, its tolerance, and what it gives. None has its own comparison."""
    found = []
    for case in RECORDS[op].cases():
        if case.check or case.compare:
            continue
        if case.build:
            scenario, wanted = scenarios.ask_tensorflow(case)
            found.append((scenario, case, [*map(portable, wanted)]))
        else:
            call, arguments = harness.as_call(op, case)
            want = portable(harness.answer_to(op, case, arguments))
            if case.fails or not isinstance(want, Exception):  # TensorFlow runs some fused ops only with oneDNN.
                found.append((call, case, want))
    graphs = [entry for entry in found if entry[1].build]
    calls = worth_running([entry for entry in found if not entry[1].build], count or None)
    return [(job, case.tolerance, want) for job, case, want in [*graphs[: count or None], *calls]]


if __name__ == "__main__":
    root, target = Path(__file__).parents[4], Path(sys.argv[1])
    for file in sorted(root.glob("tests/ops/*/test_*.py")):
        importlib.import_module(".".join(file.relative_to(root).with_suffix("").parts))
    numeric = [op for op in sorted(RECORDS) if not registry.find(op).host]
    recorded = {op: found for op in numeric if (found := answers(op, int(sys.argv[2])))}
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(gzip.compress(pickle.dumps(recorded)))
    print(f"Recorded {sum(map(len, recorded.values()))} cases of {len(recorded)} of the {len(numeric)} numeric ops.")
