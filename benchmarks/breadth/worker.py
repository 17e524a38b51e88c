"""Runs jobs on one library: `python -m benchmarks.breadth.worker LIBRARY JOBS RESULTS`.

It appends each result as it goes, and first one that says that the process died, for the case that it does.
"""

import faulthandler
import gc
import importlib
import pickle
import signal
import sys
from pathlib import Path

from benchmarks.breadth.jobs import Result, Untimed


def _give_up(*_: object) -> None:
    raise TimeoutError("it takes too long")


def main(library: str, jobs: str, results: str) -> None:
    tf = importlib.import_module(library)
    tf.function(lambda x: x + x, autograph=False)(tf.constant(1.0) + 1)  # what a process does once is no op's cost
    signal.signal(signal.SIGALRM, _give_up)
    with open(results, "ab", buffering=0) as file:
        for job in pickle.loads(Path(jobs).read_bytes()):
            file.write(pickle.dumps((job.key, (None, None, "the process died"))))
            gc.freeze()
            signal.alarm(seconds := 60 if job.size in ("model", "tenfold") else 5)
            faulthandler.dump_traceback_later(2 * seconds, exit=True)  # native code does not see the alarm
            try:
                result = Result(*job.run(tf))
            except Exception as error:
                reason = str(error).strip().partition("\n")[0][:120]
                result = Result(failure=reason if isinstance(error, Untimed) else f"{type(error).__name__}: {reason}")
            signal.alarm(0)
            file.write(pickle.dumps((job.key, tuple(result))))


if __name__ == "__main__":
    main(*sys.argv[1:])
