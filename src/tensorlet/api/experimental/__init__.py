"""`tf.experimental`: async eager execution and DLPack."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tensorlet.api import not_implemented
from tensorlet.base import errors
from tensorlet.capi.plugins.libraries import register_filesystem_plugin
from tensorlet.runtime.devices.context import current_context
from tensorlet.runtime.devices.executor import Executor

from . import dlpack

__all__ = ["async_clear_error", "async_scope", "dlpack", "register_filesystem_plugin"]
__getattr__ = not_implemented(__name__)


@contextmanager
def async_scope() -> Iterator[None]:
    """Inside, this thread's ops return at once and run in order. Leaving waits for them, and raises if one failed."""
    context = current_context()
    with context.using(context.executor if context.executor.is_async else Executor()):
        try:
            yield
        except Exception:
            with suppress(errors.OpError):
                context.wait()
            raise
        context.wait()


def async_clear_error() -> None:
    """Lets this thread's ops run again after an async one has failed."""
    current_context().executor.clear_error()
