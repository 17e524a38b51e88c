"""One engine's process: it reports its first losses, then times a turn whenever it is asked to."""

from importlib import import_module
from typing import Any

from benchmarks.training.models import training_step
from benchmarks.training.turns import take_turns

ENGINES = {
    "Tensorlet": ("tensorlet", {}),
    "TensorFlow": ("tensorflow", {}),
    "TensorFlow, XLA": ("tensorflow", {"jit_compile": True}),
}
CHECKED_STEPS = 10


def serve(connection: Any, engine: str, model: str) -> None:
    package, options = ENGINES[engine]
    step, data = training_step(import_module(package), model, **options)
    connection.send([float(step(*data)) for _ in range(CHECKED_STEPS)])
    take_turns(connection, lambda: float(step(*data)))
