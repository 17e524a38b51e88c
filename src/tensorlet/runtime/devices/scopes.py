"""What a thread has entered: a context, a device, an executor. The handler at the dispatch point follows from those."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tensorlet.base import locks
from tensorlet.core import conversion
from tensorlet.core.device_names import LOCAL_CPU
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import Tensor

if TYPE_CHECKING:
    from tensorlet.runtime.devices.context import Context


class EnteredDevice(threading.local):
    context: Context
    """The class's own is the default context, which the module that defines `Context` sets."""
    device = ""


entered = EnteredDevice()
_placing, _placing_lock = 0, locks.new()


def refresh() -> None:
    """Installs the context's handler, unless the default handler would do the same."""
    context = entered.context
    plain = context is EnteredDevice.context and entered.device in ("", LOCAL_CPU) and not context.executor.is_async
    if plain:
        vars(state).pop("eager", None)  # calls take their quickest way while the thread has no state of its own
    else:
        state.eager = context._handle
    if state.graph is None:
        vars(state).pop("handler", None)
        if state.eager is not None:
            state.handler = state.eager


def _placed_literal(value: Any, dtype: DType) -> Tensor:
    tensor = Tensor(value, dtype)
    if entered.device in ("", LOCAL_CPU) or state.graph is not None:
        return tensor
    return entered.context._constant(tensor, entered.device)


def _count_placing(change: int) -> None:
    """Conversions look for a scope only while some thread has one, so otherwise it costs them nothing."""
    global _placing
    with _placing_lock:
        _placing += change
        conversion.literal = _placed_literal if _placing else Tensor


@contextmanager
def enter(context: Context, device_name: str) -> Iterator[None]:
    before, placing = (entered.context, entered.device), int(device_name not in ("", LOCAL_CPU))
    entered.context, entered.device = context, device_name
    _count_placing(placing)
    refresh()
    try:
        yield
    finally:
        entered.context, entered.device = before
        _count_placing(-placing)
        refresh()
