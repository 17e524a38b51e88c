"""The ops with which old serving graphs join concurrent requests. Here each request is a batch of its own."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.rules import SCALAR

_NAMING = ["container", "shared_name"]
_ALONE = "Each request runs at once, as a batch of its own."
_numbers = itertools.count(1)


def _any_rows(shape: TensorShape) -> TensorShape:
    return TensorShape([None]) + shape[1:]


def _batch_shapes(c: ShapeContext) -> list[TensorShape]:
    return [*map(_any_rows, c.shapes), TensorShape([None, 3]), SCALAR]


@host_op("Batch", shape=_batch_shapes, ignores=[*_NAMING, "batching_queue", "max_enqueued_batches"], lacks=_ALONE)
def batch(
    context: Context, tensors: list[np.ndarray], *, max_batch_size: int, allowed_batch_sizes: Sequence[int]
) -> tuple[Any, ...]:
    """Copies of the first row fill it up to an allowed size. The index has the request's number, start and end."""
    if len({x.shape[:1] for x in tensors}) != 1 or not tensors[0].ndim or not 0 < len(tensors[0]) <= max_batch_size:
        shapes = [list(x.shape) for x in tensors]
        raise invalid(f"the tensors must have the same number of rows, from 1 to {max_batch_size}, got shapes {shapes}")
    count, number = len(tensors[0]), next(_numbers)
    size = min((n for n in allowed_batch_sizes if n >= count), default=count)
    for x in tensors:
        limits.check_shape([size, *x.shape[1:]], x.itemsize)
    return [np.concatenate([x, x[:1].repeat(size - count, 0)]) for x in tensors], [[number, 0, count]], number


def _rows(index: np.ndarray, number: np.ndarray, count: int) -> slice:
    if (
        index.shape != (1, 3)
        or index[0, 0] != scalar_item(number, "id")
        or not 0 <= index[0, 1] <= index[0, 2] <= count
    ):
        raise invalid(f"batch_index {index.tolist()} is not what Batch gave for the request {number}, of {count} rows")
    return slice(*index[0, 1:].tolist())


@host_op("Unbatch", shape=lambda c: _any_rows(c.shapes[0]), ignores=_NAMING, lacks=_ALONE)
def unbatch(context: Context, x: np.ndarray, index: np.ndarray, number: np.ndarray) -> np.ndarray:
    return x[_rows(index, number, len(x))]


@host_op("UnbatchGrad", shape=lambda c: _any_rows(c.shapes[2]), ignores=_NAMING, lacks=_ALONE)
def unbatch_grad(context: Context, x: np.ndarray, index: np.ndarray, g: np.ndarray, number: np.ndarray) -> np.ndarray:
    _rows(index, number, len(x))
    return g
