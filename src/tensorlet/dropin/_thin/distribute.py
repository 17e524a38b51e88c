"""TensorFlow's private helpers for distribution strategies, for one replica."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

cache_variable_reads = variable_sync_on_read_context = nullcontext


def strategy_supports_no_merge_call() -> bool:
    return True


def maybe_merge_call(fn: Callable[..., Any], strategy: Any, *args: Any, **kwargs: Any) -> Any:
    return fn(strategy, *args, **kwargs)
