"""One engine's process: it gives its first answer, then times a turn whenever it is asked to."""

import statistics
import time
from typing import Any

TURN_SECONDS = 1.0


def start(engine: str) -> Any:
    """Imports Keras on the engine, and gives the workloads."""
    if engine == "Tensorlet":
        import tensorlet.dropin

        tensorlet.dropin.install(force=True)
    import keras

    from benchmarks.with_keras.workloads import WORKLOADS

    keras.utils.set_random_seed(0)
    return WORKLOADS


def serve(connection: Any, engine: str, workload: str) -> None:
    work = start(engine)[workload]()
    connection.send(work())
    work()
    connection.send(None)
    while connection.recv():
        times: list[float] = []
        while sum(times) < TURN_SECONDS:
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
        connection.send(statistics.median(times))
