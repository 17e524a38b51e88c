"""`tensorflow.compiler.tf2xla.python.xla`."""

from __future__ import annotations

from typing import Any

from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor


def dynamic_slice(input: Any, start_indices: Any, size_indices: Any, name: str | None = None) -> Tensor:
    return ops.XlaDynamicSlice(input, start_indices, size_indices, name=name)


def dynamic_update_slice(input: Any, update: Any, indices: Any, name: str | None = None) -> Tensor:
    return ops.XlaDynamicUpdateSlice(input, update, indices, name=name)
