"""Private ways to ask and to choose how ops run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorlet as tf
from tensorlet.core.dispatch import scoped, state
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.symbolic import SymbolicTensor
from tensorlet.objects.tracing.func_graph import FuncGraph
from tensorlet.objects.v1.control_flow import Behavior
from tensorlet.runtime.eager.executor import execute


class _NotSymbolic(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and not isinstance(value, SymbolicTensor)


class EagerTensor(metaclass=_NotSymbolic):
    """For `isinstance`."""


class _AnyTrace(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, FuncGraph)


class NamedGraph(FuncGraph, metaclass=_AnyTrace):
    """`FuncGraph`. It gets no number, as tf-keras knows its own graph by the name."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class _OnlyContext:
    executing_eagerly = staticmethod(tf.executing_eagerly)

    def clear_kernel_cache(self) -> None:
        """Tensorlet's caches are bounded, and keep no variable alive."""


context = _OnlyContext


def async_wait() -> None:
    if state.eager is not None:
        with tf.experimental.async_scope():
            pass


def version2_enabled() -> bool:
    return Behavior.version2


def eager_mode() -> scoped:
    return scoped(graph=None, handler=state.eager or execute)


def smart_constant_value(pred: Any) -> bool | None:
    value = tf.get_static_value(pred)
    if not tf.is_tensor(pred) and pred not in (0, 1):
        raise TypeError(f"Argument `pred` must be a Tensor, a Python bool, or 1 or 0. Received: {pred!r}")
    return None if value is None else bool(value)


def smart_cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """Traces only the branch that is taken, where that is known."""
    if (value := smart_constant_value(pred)) is None:
        return tf.cond(pred, true_fn, false_fn, name)
    chosen: Callable[[], Any] = true_fn if value else false_fn
    return chosen()
