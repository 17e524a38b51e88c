"""Maps from tensors to tensors. A map is a value: an op gives a new one, and leaves its input as it is."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core.arrays import Summable, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import host_op
from tensorlet.ops.checks import of_kind
from tensorlet.ops.rules import scalar, unknown


class TensorMap(Summable):
    def __init__(self, entries: dict[Any, tuple[np.ndarray, Any]]) -> None:
        self.entries = entries
        """Each key and its value, by the key's `_identity`."""

    def __add__(self, other: Any) -> TensorMap:
        """A key that a map lacks counts as zero."""
        merged = self.entries | _entries(other)
        for identity in self.entries.keys() & other.entries.keys():
            (key, first), (_, second) = self.entries[identity], other.entries[identity]
            if first.shape != second.shape:
                raise invalid(f"cannot add values of shapes {list(first.shape)} and {list(second.shape)} for key {key}")
            merged[identity] = key, np.asarray(first + second)
        return TensorMap(merged)

    def zeroed(self) -> TensorMap:
        return TensorMap({})


def _identity(key: np.ndarray) -> Any:
    return key.dtype, key.shape, tuple(key.flat) if key.dtype.hasobject else key.tobytes()


def _entries(handle: Any, needed: np.ndarray | None = None) -> dict[Any, tuple[np.ndarray, Any]]:
    entries = of_kind(handle, TensorMap, "a tensor map").entries
    if needed is not None and _identity(needed) not in entries:
        raise invalid(f"the map has no key {needed}")
    return entries


@host_op("EmptyTensorMap", shape=scalar)
def empty(context: Context) -> TensorMap:
    return TensorMap({})


@host_op("TensorMapSize", shape=scalar)
def size(context: Context, handle: Any) -> int:
    return len(_entries(handle))


@host_op("TensorMapInsert", shape=scalar)
def insert(context: Context, handle: Any, key: np.ndarray, value: Any) -> TensorMap:
    entry = key.copy(), value.copy() if isinstance(value, np.ndarray) else value  # the caller may change what it fed
    return TensorMap(_entries(handle) | {_identity(key): entry})


@host_op("TensorMapLookup", shape=unknown)
def look_up(context: Context, handle: Any, key: np.ndarray, *, value_dtype: DType) -> Any:
    value = _entries(handle, key)[_identity(key)][1]
    if getattr(value, "dtype", np.dtype(object)) != value_dtype.storage:
        raise invalid(f"the value of the key {key} is not of type {value_dtype.name}")
    return value


@host_op("TensorMapErase", shape=scalar)
def erase(context: Context, handle: Any, key: np.ndarray) -> TensorMap:
    entries = _entries(handle, key).copy()
    del entries[_identity(key)]
    return TensorMap(entries)


@host_op("TensorMapHasKey", shape=scalar)
def has_key(context: Context, handle: Any, key: np.ndarray) -> bool:
    return _identity(key) in _entries(handle)


@host_op("TensorMapStackKeys", shape=unknown, lacks="The keys are in the order of insertion; TensorFlow's have none.")
def stack_keys(context: Context, handle: Any, *, key_dtype: DType) -> np.ndarray:
    keys = [key for key, _ in _entries(handle).values()]
    if {(key.dtype, key.shape) for key in keys} != {(key_dtype.storage, keys[0].shape) if keys else None}:
        raise invalid(f"the map must have keys, all of one shape and of type {key_dtype.name}")
    return np.stack(keys)


not_differentiable("EmptyTensorMap")
