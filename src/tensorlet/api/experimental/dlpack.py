"""`tf.experimental.dlpack`: tensors to and from other libraries."""

from __future__ import annotations

from typing import Any

import tensorlet.runtime.devices.context  # noqa: F401  (takes tensors that are on a GPU)
from tensorlet.api import not_implemented
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dlpack import from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
__getattr__ = not_implemented(__name__)


def to_dlpack(tf_tensor: Any) -> Any:
    """A capsule on the tensor's memory. No variable or model shares that."""
    return as_tensor(tf_tensor).__dlpack__()
