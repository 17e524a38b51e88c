"""Where sparse tensors wait while a version 1 queue batches their numbers."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import host_op
from tensorlet.core.resources import Resource
from tensorlet.ops.checks import require_rank
from tensorlet.ops.rules import fixed, scalar
from tensorlet.ops.sparse.partitions import sparse_shapes
from tensorlet.ops.sparse.serialization import deserialize_sparse, serialize_many_sparse, serialize_sparse


class SparseTensorsMap(Resource):
    def __init__(self, name: str) -> None:
        self.name, self._numbers = name, itertools.count()
        self._held: dict[int, np.ndarray] = {}

    def add(self, parts: np.ndarray) -> int:
        self._held[number := next(self._numbers)] = parts
        return number

    def take(self, number: int) -> np.ndarray:
        if (parts := self._held.pop(number, None)) is None:
            raise invalid(f"Unable to find SparseTensor: {number} in map: {self.name}")
        return parts


def _map(context: Context, container: str, shared_name: str) -> SparseTensorsMap:
    return context.shared("sparse tensors", container, shared_name, SparseTensorsMap)


def _copies(parts: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    """They outlive the call that may have fed them."""
    return [np.array(part) for part in parts]


@host_op("AddSparseToTensorsMap", shape=scalar)
def add_one(context: Context, *parts: np.ndarray, T: DType, container: str, shared_name: str) -> int:
    stored = serialize_sparse(context, *_copies(parts), T=T, out_type=dtypes.variant)
    return _map(context, container, shared_name).add(stored)


@host_op("AddManySparseToTensorsMap", shape=fixed([None]))
def add_rows(context: Context, *parts: np.ndarray, T: DType, container: str, shared_name: str) -> np.ndarray:
    rows = serialize_many_sparse(context, *_copies(parts), T=T, out_type=dtypes.variant)
    return np.fromiter(map(_map(context, container, shared_name).add, rows), np.int64)


@host_op("TakeManySparseFromTensorsMap", shape=lambda c: sparse_shapes(None))
def take_rows(context: Context, numbers: np.ndarray, *, dtype: DType, container: str, shared_name: str) -> Any:
    require_rank(numbers, 1, "sparse_handles")
    rows = np.array([*map(_map(context, container, shared_name).take, numbers.tolist())], object)
    return deserialize_sparse(context, rows, dtype=dtype, op_name="DeserializeSparse")
