"""`tf.profiler.experimental`. Nothing is recorded: programs that mark their steps run, and starting a profile warns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tensorlet.api import not_implemented
from tensorlet.api._logs import get_logger
from tensorlet.base import errors

__all__ = ["Profile", "ProfilerOptions", "Trace", "start", "stop"]
__getattr__ = not_implemented(__name__)
_started = False


class ProfilerOptions(NamedTuple):
    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


class Trace:
    """Names a stretch of code for a profile."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> Trace:
        return self

    def __exit__(self, *raised: object) -> None:
        pass

    def set_metadata(self, **kwargs: Any) -> None:
        pass


def start(logdir: Any, options: ProfilerOptions | None = None) -> None:
    global _started
    if _started:
        raise errors.AlreadyExistsError(None, None, "Another profiler is running.")
    _started = True
    if logdir:
        get_logger().warning(
            "Tensorlet has no profiler for TensorBoard, and writes no profile to %s. `tensorlet explain MODEL` shows "
            "where a saved model's time goes.",
            logdir,
        )


def stop(save: bool = True) -> None:
    global _started
    if not _started:
        raise errors.UnavailableError(None, None, "Cannot export profiling results. No profiler is running.")
    _started = False


@contextmanager
def Profile(logdir: Any, options: ProfilerOptions | None = None) -> Iterator[None]:
    start(logdir, options)
    try:
        yield
    finally:
        stop()
