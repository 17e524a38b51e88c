"""The one function that every op call from Python goes through, and the thread's state that decides where it leads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

Handler = Callable[[str, Sequence[Any], dict[str, Any], str | None], Sequence[Any]]
"""Takes an op, its flat input tensors, its attrs and a name for it, and gives the flat outputs.

The attrs are in canonical form, but defaults and what the inputs imply may be left out. Neither they nor the inputs may
be changed. While a graph is built, an op without outputs gives its `Operation` instead.
"""


def _start(op: str, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> Sequence[Any]:
    """The handler until the eager runtime, whose import replaces it, is first needed."""
    return import_module("tensorlet.runtime.eager.executor").execute(op, inputs, attrs, name)


class State(threading.local):
    """What a thread has entered. The class's attributes are the defaults of all threads."""

    handler: Handler = staticmethod(_start)
    eager: Handler | None = None
    """What `handler` is whenever no graph is being built, if a device, context or executor makes it special."""
    graph: Any = None
    """The `Graph` that `handler` adds to, or None when ops run at once."""
    name_prefix = ""
    """What `tf.name_scope` puts before the names of new variables, outside graphs."""
    tapes: tuple[Any, ...] = ()
    """The `autodiff.tape.Tape`s that are recording."""


state = State()


def dispatch(op: str, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None = None) -> Sequence[Any]:
    """Applies `op` to a flat sequence of tensors."""
    outputs = state.handler(op, inputs, attrs, name)
    for tape in state.tapes:
        tape.record(op, inputs, attrs, outputs)
    return outputs


def set_default_handler(handler: Handler) -> None:
    State.handler = staticmethod(handler)


class scoped:
    """Sets fields of this thread's state for the length of a `with` block."""

    def __init__(self, **fields: Any) -> None:
        self._fields = fields

    def __enter__(self) -> None:
        own = vars(state)
        self._before = {key: own[key] for key in self._fields if key in own}
        own.update(self._fields)

    def __exit__(self, *_: object) -> None:
        own = vars(state)
        for key in self._fields:
            own.pop(key, None)
        own.update(self._before)
