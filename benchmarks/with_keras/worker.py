"""What runs in the processes that import Keras."""

from importlib import import_module
from pathlib import Path
from typing import Any


def choose(engine: str) -> None:
    if engine == "Tensorlet":
        import_module("tensorlet.dropin").install(force=True)


def start(engine: str) -> Any:
    """Imports Keras on the engine, and gives the module of workloads."""
    choose(engine)
    import_module("keras").utils.set_random_seed(0)
    return import_module("benchmarks.with_keras.workloads")


def names() -> list[str]:
    return list(start("TensorFlow").WORKLOADS)


def save_model(name: str, folder: Path) -> tuple[Path, Path]:
    return start("TensorFlow").save(name, folder)


def serve(connection: Any, engine: str, workload: str) -> None:
    from benchmarks.training.turns import take_turns

    work = start(engine).WORKLOADS[workload]()
    answer = work()
    work()
    connection.send(answer)
    take_turns(connection, work)
