"""`tf.experimental`: async eager execution, DLPack, and the few other names that Keras uses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tensorlet.api import not_implemented
from tensorlet.base import errors
from tensorlet.capi.plugins.libraries import register_filesystem_plugin
from tensorlet.objects.data.optionals import Optional
from tensorlet.runtime.devices.context import current_context
from tensorlet.runtime.devices.executor import Executor
from tensorlet.tf_functions.row_partition import DynamicRaggedShape, RowPartition

from . import dlpack, numpy

__all__ = [
    "DynamicRaggedShape",
    "Optional",
    "RowPartition",
    "async_clear_error",
    "async_scope",
    "dlpack",
    "numpy",
    "register_filesystem_plugin",
]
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
