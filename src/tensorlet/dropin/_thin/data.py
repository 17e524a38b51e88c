"""TensorFlow's private helpers for datasets."""

from __future__ import annotations

from typing import Any

from tensorlet.objects.data.batching import batch_size_of
from tensorlet.objects.values import constant


def compute_batch_size(dataset: Any) -> Any:
    return constant(batch_size_of(dataset) or -1, "int64")
