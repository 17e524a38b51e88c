"""Times engines that each have a process of their own, in turns."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

ROUNDS = 7
TURN_SECONDS = 1.0


def started(serve: Callable[..., None], engines: Iterable[str], what: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """For each engine, the connection to `serve(connection, engine, what)`, and the answer that it first sends."""
    context = multiprocessing.get_context("spawn")
    connections, answers = {}, {}
    for engine in engines:
        connections[engine], theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, engine, what), daemon=True).start()
        theirs.close()
        answers[engine] = connections[engine].recv()
    return connections, answers


def medians(connections: dict[str, Any], count: int = ROUNDS) -> dict[str, float]:
    """The seconds that the work takes on each engine. They then stop taking turns."""
    rounds: dict[str, list[float]] = {engine: [] for engine in connections}
    for _ in range(count):
        for engine, connection in connections.items():
            connection.send(True)
            rounds[engine].append(connection.recv())
            time.sleep(0.1)  # until its threads have stopped spinning
    for connection in connections.values():
        connection.send(False)
    return {engine: statistics.median(times) for engine, times in rounds.items()}


def take_turns(connection: Any, work: Callable[[], Any]) -> None:
    """The engine's side of `medians`."""
    while connection.recv():
        times: list[float] = []
        while sum(times) < TURN_SECONDS:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        connection.send(statistics.median(times))
