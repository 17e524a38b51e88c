"""`tf.experimental`: async eager execution, DLPack, and the few other names that Keras uses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from tensorlet.api import not_implemented
from tensorlet.base import errors
from tensorlet.capi.plugins.libraries import register_filesystem_plugin
from tensorlet.objects.data.optionals import Optional
from tensorlet.objects.extension import extension_types as _types
from tensorlet.objects.extension.extension_types import BatchableExtensionType, ExtensionType, ExtensionTypeSpec
from tensorlet.runtime.devices.context import current_context
from tensorlet.runtime.devices.executor import Executor
from tensorlet.tf_functions.row_partition import DynamicRaggedShape, RowPartition

from . import dlpack, numpy

extension_type = SimpleNamespace(as_dict=_types.as_dict)

__all__ = [
    "BatchableExtensionType",
    "DynamicRaggedShape",
    "ExtensionType",
    "ExtensionTypeSpec",
    "Optional",
    "RowPartition",
    "async_clear_error",
    "async_scope",
    "dlpack",
    "extension_type",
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
