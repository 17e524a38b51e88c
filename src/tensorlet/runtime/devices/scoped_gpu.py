"""Ties a model or session to the GPU in whose scope it is made. Without a scope, nothing more is imported."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tensorlet.core.device_names import DeviceSpec
from tensorlet.core.dispatch import state


def scoped_backend() -> Any:
    """The `GpuBackend` of the GPU that the thread's scope names, or None."""
    if state.eager is None:
        return None
    from tensorlet.runtime.devices.scopes import entered

    found = entered.context._table.matching(DeviceSpec.from_string(entered.device))
    return getattr(found[0], "backend", None) if found else None


def returning_to(backend: Any) -> AbstractContextManager[None]:
    """The scope of that back end's GPU, for a call that has no scope of its own."""
    if backend is None or state.graph is not None:
        return nullcontext()
    from tensorlet.runtime.devices.scopes import enter, entered

    gpus = [] if entered.device else entered.context._table.listed("GPU")
    return next(
        (enter(gpu.context, gpu.name) for gpu in gpus if getattr(gpu, "backend", None) is backend), nullcontext()
    )
