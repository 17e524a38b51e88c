"""`tf.CriticalSection`."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects import nest
from tensorlet.objects.graphs.ordering import control_dependencies, group
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.ops.state.variables import ANONYMOUS

_entered: ContextVar[tuple[CriticalSection, ...]] = ContextVar("critical_sections", default=())


class CriticalSection:
    """Runs functions one at a time, whichever threads call them."""

    def __init__(
        self,
        name: str | None = None,
        shared_name: str | None = None,
        critical_section_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if critical_section_def is not None:
            raise ValueError("Argument `critical_section_def` is not supported.")
        with init_scope():
            shared_name = shared_name or (ANONYMOUS if state.graph is None else "")
            self._handle = ops.MutexV2(shared_name=shared_name, name=name or "CriticalSection")
        self.name = getattr(self._handle, "name", name or "CriticalSection").removesuffix(":0")

    def execute(self, fn: Callable[[], Any], exclusive_resource_access: bool = True, name: str | None = None) -> Any:
        """What `fn` gives. It is not checked that no other section uses the same resources."""
        if self in _entered.get():
            raise ValueError(f"Attempting to lock a CriticalSection ({self.name}) in which we are already running.")
        lock, entry = ops.MutexLock(self._handle, name=name), _entered.set((*_entered.get(), self))
        try:
            with control_dependencies([lock]):
                results = nest.map_structure(_passed_on, fn(), expand_composites=True)
        finally:
            _entered.reset(entry)
            if state.graph is None:
                ops.ConsumeMutexLock(lock)
        if state.graph is None:
            return results
        with control_dependencies([x for x in nest.flatten(results, True) if hasattr(x, "graph")]):
            released = ops.ConsumeMutexLock(lock)
        with control_dependencies([released]):
            return nest.map_structure(_passed_on, results, expand_composites=True)


def _passed_on(result: Any) -> Any:
    """A result that waits for the present control dependencies. A variable is read."""
    if isinstance(result, Tensor) or hasattr(result, "read_value"):
        return ops.Identity(result)
    return group(result) if hasattr(result, "graph") else result
