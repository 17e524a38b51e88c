"""One engine with one model: `python -m benchmarks.worker ENGINE PRECISION FOLDER FILE THREADS`.

It answers once, reports, and then takes one timed turn for each number of seconds on its standard input. For the line
"test" it answers the test rows.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import CALLS_PER_LENGTH, CASES, LONGEST, Arrays, answers_to, quality, read_arrays, relative_error
from benchmarks.engines import AT_PRECISION, Call

WARM_UP_SHARE = 0.25


def memory() -> dict[str, int]:
    """This process's peak and present resident bytes. Unlike ru_maxrss, VmHWM inherits nothing from the parent."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {"peak_bytes": int(fields["VmHWM"].split()[0]) * 1024, "bytes": int(fields["VmRSS"].split()[0]) * 1024}


def turn(call: Call, inputs: Arrays, seconds: float) -> tuple[float, Arrays]:
    """The median time of the calls that fit in `seconds`, after a warm-up, and the last call's outputs."""
    clock = time.perf_counter
    for span in (seconds * WARM_UP_SHARE, seconds):
        times = []
        end = clock() + span
        while not times or clock() < end:
            start = clock()
            outputs = call(inputs)
            times.append(clock() - start)
    return float(np.median(times)), outputs


def open_length_run(call: Call, tokens: np.ndarray, expected: np.ndarray) -> dict[str, Any]:
    """Calls the model at every length in shuffled order. Whatever it compiles on the way is in the total."""
    lengths = np.random.default_rng(0).permutation(np.repeat(np.arange(1, LONGEST + 1), CALLS_PER_LENGTH))
    total, error, resident = 0.0, 0.0, []
    for count, length in enumerate(lengths, 1):
        inputs = {"x": tokens[:, :length].copy()}
        start = time.perf_counter()
        outputs = call(inputs)
        total += time.perf_counter() - start
        error = max(error, relative_error({"y": outputs["y"][0, -1]}, {"y": expected[length - 1]}))
        if count % 100 == 0:
            resident.append(memory()["bytes"])
    return {"seconds": total, "error": error, "bytes_every_100_calls": resident}


def main(engine: str, precision: str, folder: Path, path: Path, threads: int) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What the engine prints goes to the log.

    def reply(**fields: Any) -> None:
        print(json.dumps(fields | memory()), file=replies)

    case, inputs = CASES[folder.name], read_arrays(folder / "inputs.npz")
    call = AT_PRECISION[precision][engine].load(path, threads)
    if case.group == "open":
        reply(**open_length_run(call, inputs["x"], read_arrays(folder / "expected.npz")["y"]))
        return
    # Other shapes come first, so that no engine is timed on code that it made for the one shape that it had seen.
    others = [(2, 9), (3, 11)] if case.has_open_shapes else []
    calls = [*({name: np.ones(shape, np.int32) for name in inputs} for shape in others), inputs]
    outputs = call(calls[0])
    answered = time.monotonic()
    for later in calls[1:]:
        outputs = call(later)
    expected = read_arrays(folder / "expected.npz")
    reply(answered=answered, error=relative_error(outputs, expected))
    for line in sys.stdin:
        if line == "test\n":
            rows, answers = inputs, expected  # If another case has the same model, it has the test rows too.
            if not case.same_model_as:
                rows, answers = read_arrays(folder / "test.npz"), read_arrays(folder / "test_answers.npz")
            reply(quality=quality(case, answers_to(call, case, rows), answers), error=0.0)
        else:
            seconds, outputs = turn(call, inputs, float(line))
            reply(seconds=seconds, error=relative_error(outputs, expected))


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(Path, sys.argv[3:5]), int(sys.argv[5]))
