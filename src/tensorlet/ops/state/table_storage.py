"""The lookup tables that the table ops create and use."""

from __future__ import annotations

import math
import struct
from itertools import count, repeat
from typing import Any

import numpy as np

from tensorlet.base import errors, locks
from tensorlet.base.interrupts import one_change
from tensorlet.compiler import routines
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Resource
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.sparse.partitions import filled
from tensorlet.ops.state.key_index import KeyIndex, key_index
from tensorlet.ops.text.hash_functions import U64, murmur64

_MAX_DIRECT_SPAN = 1 << 16
"""Integer keys that span no more than this, or a few times their number, index an array directly."""


class Table(Resource):
    """Maps each key to a row of `_values`. Row 0 is no key's, and stands for a miss."""

    pickles = True

    version: object = None
    """A new object after each change, by which a copy elsewhere is known to be out of date."""

    def __init__(self, name: str, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...] = ()) -> None:
        self.name, self.key_dtype, self.value_dtype, self.value_shape = name, key_dtype, value_dtype, value_shape
        self.key_shape: tuple[int, ...] = ()
        self.lock = locks.new()
        self._clear()

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            return {key: value for key, value in vars(self).items() if key != "lock"}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, lock=locks.new())

    def take_over(self, copy: Table) -> None:
        """Takes the content of a copy that nothing else will use."""
        with self.lock:
            vars(self).update(vars(copy), lock=self.lock)

    def _clear(self) -> None:
        self.version = object()
        self._rows: dict[Any, int] = {}
        self._values = filled((1, *self.value_shape), self.value_dtype.storage)

    def __len__(self) -> int:
        return len(self._rows)

    def __bool__(self) -> bool:
        return True

    def _hashable(self, keys: np.ndarray) -> list[Any]:
        if self.key_shape:
            return list(map(tuple, keys.reshape(-1, *self.key_shape).tolist()))
        return keys.ravel().tolist()

    def _locate(self, keys: np.ndarray) -> np.ndarray:
        wanted = self._hashable(keys)
        return np.frombuffer(struct.pack(f"{len(wanted)}n", *map(self._rows.get, wanted, repeat(0))), np.intp)

    def _batch_shape(self, keys: np.ndarray) -> tuple[int, ...]:
        if not self.key_shape:
            return keys.shape
        rank = keys.ndim - len(self.key_shape)
        if rank < 0 or keys.shape[rank:] != self.key_shape:
            raise invalid(f"Input key shape {list(keys.shape)} must end with the table's, {list(self.key_shape)}")
        return keys.shape[:rank]

    def _check_pairs(self, keys: np.ndarray, values: np.ndarray) -> None:
        expected = self._batch_shape(keys) + self.value_shape
        if values.shape != expected:
            raise invalid(f"Expected shape {list(expected)} for value, got {list(values.shape)}")

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        shape = self._batch_shape(keys) + self.value_shape
        if default.shape not in (self.value_shape, shape):
            expected = f"{list(self.value_shape)} or {list(shape)}"
            raise invalid(f"Expected shape {expected} for default value, got {list(default.shape)}")
        with self.lock:
            rows = self._locate(keys)
            self._values[:1] = self._shared_default(default)
            result = self._values.take(rows, 0)
        if default.shape != self.value_shape:
            self._own_defaults(result, rows, default)
        return result.reshape(shape)

    def _shared_default(self, default: np.ndarray) -> np.ndarray:
        if default.shape == self.value_shape:
            return default
        return default.reshape(-1, *self.value_shape)[:1] if default.size else self._values[:1]

    def _own_defaults(self, result: np.ndarray, rows: np.ndarray, default: np.ndarray) -> None:
        """Gives each missing key its own default, in the kinds of table that TensorFlow does that for."""

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        with self.lock:
            keys = np.array(list(self._rows), self.key_dtype.storage).reshape(len(self), *self.key_shape)
            return keys, self._values.take(np.fromiter(self._rows.values(), np.intp, len(self)), 0)

    def restore(self, keys: np.ndarray, values: np.ndarray) -> None:
        raise NotImplementedError

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        raise errors.UnimplementedError(None, None, f"The table {self.name!r} is immutable")

    def remove(self, keys: np.ndarray) -> None:
        raise errors.UnimplementedError(None, None, f"The table {self.name!r} is immutable")


class StaticTable(Table):
    """Filled once. As in TensorFlow, filling it again with as many entries does nothing, so initialisers can rerun."""

    initialized = False
    _direct: tuple[int, np.ndarray] | None = None
    _unindexed: np.ndarray | None = None
    """The keys, until a batch is large enough to pay for `_index`."""
    _index: KeyIndex | None = None

    def restore(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._check_pairs(keys, values)
        keys, values = keys.ravel(), values.ravel()
        if not keys.size:
            raise invalid("keys and values cannot be empty tensors")
        with self.lock:
            if self.initialized:
                if len(keys) != len(self):
                    message = f"The table {self.name!r} was already initialized with different data"
                    raise errors.FailedPreconditionError(None, None, message)
                return
            self._rows = dict(zip(keys.tolist(), count(1)))
            self._values = np.concatenate([self._values, values])
            if len(self) < len(keys):
                self._check_repeats(keys, values)
            if keys.dtype.kind == "i":
                self._index_directly(keys.astype(np.int64))
            self._unindexed = keys.copy() if self._direct is None else None
            self.initialized, self.version = True, object()

    def _check_repeats(self, keys: np.ndarray, values: np.ndarray) -> None:
        rows = self._locate(keys)
        kept = self._values[rows]
        differs = (kept != values) & (rows != np.arange(1, len(keys) + 1))
        if differs.any():
            at = differs.argmax()
            self._clear()
            message = f"HashTable has different value for same key. Key {keys[at]} has {values[at]} and {kept[at]}"
            raise errors.FailedPreconditionError(None, None, message)

    def _index_directly(self, keys: np.ndarray) -> None:
        below, above = int(keys.min()) - 1, int(keys.max()) + 1
        if above - below <= max(_MAX_DIRECT_SPAN, 4 * len(keys)) and max(-below, above) < 2**62:
            rows = np.zeros(above - below + 1, np.int32)  # a miss at both ends, where other keys are clipped to
            rows[keys - below] = np.arange(1, len(keys) + 1)
            self._direct = below, rows

    def _locate(self, keys: np.ndarray) -> np.ndarray:
        if self._direct is not None:
            below, rows = self._direct
            return rows.take(keys.ravel() - np.int64(below), mode="clip")
        found = None if (index := self._indexed(keys.size)) is None else index.find(keys)
        return super()._locate(keys) if found is None else found

    def _indexed(self, size: int) -> KeyIndex | None:
        if self._unindexed is not None and routines.are_wanted() and size >= routines.SMALLEST_BATCH:
            self._index, self._unindexed = key_index(self._unindexed, size), None
        return self._index

    def lasting_content(self) -> tuple[np.ndarray, ...] | None:
        return self.export() if self.initialized else None

    def traced_find(self, xp: Arrays, keys: Array, default: Array) -> Array:
        """A table that has been filled never changes, so its content is a constant of the program."""
        with self.lock:
            index = self._indexed(routines.SMALLEST_BATCH)
        if self._direct is not None:
            rows = xp.gather(self._direct[1], xp.cast(keys, INT64) - self._direct[0])
        elif index is not None:
            rows = index.traced_find(xp, keys)
        else:
            raise NotKnown("its keys have no native index")
        return xp.where(rows == 0, default, xp.gather(self._values[1:], rows - 1))

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        if not self.initialized:
            raise errors.FailedPreconditionError(None, None, f"Table not initialized: {self.name!r}")
        return super().find(keys, default)

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.initialized:
            raise errors.AbortedError(None, None, f"Table not initialized: {self.name!r}")
        return super().export()


class MutableTable(Table):
    def lasting_content(self) -> tuple[np.ndarray, ...]:
        return ()

    def _clear(self) -> None:
        super()._clear()
        self._free: list[int] = []

    def _own_defaults(self, result: np.ndarray, rows: np.ndarray, default: np.ndarray) -> None:
        result[rows == 0] = default.reshape(result.shape)[rows == 0]

    @one_change
    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._check_pairs(keys, values)
        with self.lock:
            new = [key for key in dict.fromkeys(self._hashable(keys)) if key not in self._rows]
            if (lacking := len(new) - len(self._free)) > 0:
                size = len(self._values)
                extra = filled((max(lacking, size), *self.value_shape), self._values.dtype)
                self._values = np.concatenate([self._values, extra])
                self._free += range(len(self._values) - 1, size - 1, -1)
            self._rows.update(zip(new, iter(self._free.pop, None)))
            rows = self._locate(keys)
            self._values[rows] = values.reshape(len(rows), *self.value_shape)
            self.version = object()

    @one_change
    def remove(self, keys: np.ndarray) -> None:
        self._batch_shape(keys)
        with self.lock:
            self._free += filter(None, map(self._rows.pop, self._hashable(keys), repeat(0)))
            self.version = object()

    @one_change
    def restore(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._check_pairs(keys, values)
        with self.lock:
            self._clear()
            self.insert(keys, values)


class DenseTable(MutableTable):
    """TensorFlow's open-addressing table. Its checkpoints hold the buckets, so `export` lays them out as it would."""

    def _clear(self) -> None:
        super()._clear()
        self._removed: dict[Any, np.ndarray] = {}
        """The entries whose buckets still hold the deleted key."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        super().__setstate__({"_removed": {}} | fields)

    def __init__(
        self,
        name: str,
        key_dtype: DType,
        value_dtype: DType,
        value_shape: tuple[int, ...],
        reserved: list[np.ndarray],
        buckets: int,
        load: float,
    ) -> None:
        """`reserved` is the empty key, then the deleted key, which version 1 does not have."""
        super().__init__(name, key_dtype, value_dtype, value_shape)
        self.key_shape, self._reserved, self._buckets, self._load = reserved[0].shape, reserved, buckets, load
        if len(self.key_shape) > 1 or len(value_shape) > 1 or reserved[-1].shape != self.key_shape:
            raise invalid("keys and values must be scalars or vectors, and the empty and deleted keys of one shape")
        if len(reserved) == 2 and np.array_equal(reserved[0], reserved[1]):
            raise invalid("Empty and deleted keys cannot be equal")
        if not 0 < load < 1:
            raise invalid(f"max_load_factor must be between 0 and 1, got {load}")
        if buckets < 4 or buckets & (buckets - 1):
            raise invalid(f"Number of buckets must be at least 4 and a power of 2, got {buckets}")

    def _is_reserved(self, keys: np.ndarray) -> np.ndarray:
        matrix = keys.reshape(-1, math.prod(self.key_shape))
        return np.any([(matrix == key.ravel()).all(1) for key in self._reserved], 0)

    def _batch_shape(self, keys: np.ndarray) -> tuple[int, ...]:
        shape = super()._batch_shape(keys)
        if self._is_reserved(keys).any():
            raise invalid("Using the empty_key or the deleted_key as a table key is not allowed")
        return shape

    def _own_defaults(self, result: np.ndarray, rows: np.ndarray, default: np.ndarray) -> None:
        pass

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        with self.lock:
            pending = len(self) + math.prod(self._batch_shape(keys))
            super().insert(keys, values)
            while pending > self._buckets * self._load:
                self._buckets *= 2
                self._removed.clear()

    def remove(self, keys: np.ndarray) -> None:
        with self.lock:
            self._batch_shape(keys)
            present = [key for key in self._hashable(keys) if key in self._rows] if len(self._reserved) == 2 else []
            values = self._values[[self._rows[key] for key in present]]
            super().remove(keys)
            if len(self._removed) > self._buckets:
                self._removed.clear()
            self._removed.update(zip(present, values))

    def restore(self, keys: np.ndarray, values: np.ndarray) -> None:
        if keys.shape[1:] != (self.key_shape or (1,)) or values.shape != (len(keys), *(self.value_shape or (1,))):
            raise invalid(f"buckets of shapes {list(keys.shape)} and {list(values.shape)} do not fit this table")
        used = ~self._is_reserved(keys)
        with self.lock:
            self._clear()
            self._buckets = 1 << max(len(keys) - 1, 3).bit_length()
            self.insert(keys[used].reshape(-1, *self.key_shape), values[used].reshape(-1, *self.value_shape))

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        with self.lock:
            (keys, values), size = super().export(), self._buckets
            gone = [key for key in self._removed if key not in self._rows][: int(size * self._load) - len(self)]
            values = np.concatenate(
                [values, np.array([*map(self._removed.get, gone)], values.dtype).reshape(len(gone), *self.value_shape)]
            )
        count, keys = len(keys), np.concatenate([keys, np.array(gone, keys.dtype).reshape(len(gone), *self.key_shape)])
        keys = keys.reshape(len(keys), math.prod(self.key_shape))
        slots: dict[int, None] = {}
        for slot in (_bucket_hashes(keys) % U64(size)).tolist():
            step = 0
            while slot in slots:
                step += 1
                slot = (slot + step) % size
            slots[slot] = None
        key_buckets = filled((size, keys.shape[1]), keys.dtype, self._reserved[0])
        value_buckets = filled((size, math.prod(self.value_shape)), values.dtype)
        keys[count:] = self._reserved[-1]
        key_buckets[list(slots)] = keys
        value_buckets[list(slots)] = values.reshape(len(keys), value_buckets.shape[1])
        return key_buckets, value_buckets


def _bucket_hashes(keys: np.ndarray) -> np.ndarray:
    hashes = murmur64(keys).reshape(keys.shape) if keys.dtype.kind == "O" else keys.astype(U64)
    if keys.shape[1] == 1:
        return hashes[:, 0]
    result = np.zeros(len(keys), U64)
    for part in hashes.T:
        result ^= part + U64(0x9E3779B97F4A7800) + (result << 10) + (result >> 4)
    return result


def table_op(table: Table, name: str) -> tuple[str, list[np.ndarray], dict[str, Any]]:
    """The op, constant inputs and attrs that make an empty table like this one."""
    attrs: dict[str, Any] = {"key_dtype": table.key_dtype, "value_dtype": table.value_dtype, "shared_name": name}
    shaped = attrs | {"value_shape": TensorShape(table.value_shape)}
    if isinstance(table, DenseTable):
        sizes = {"initial_num_buckets": table._buckets, "max_load_factor": table._load}
        return "MutableDenseHashTable" + "V2" * (len(table._reserved) == 2), table._reserved, shaped | sizes
    if table.value_shape:
        return "MutableHashTableOfTensorsV2", [], shaped
    return "MutableHashTableV2" if isinstance(table, MutableTable) else "HashTableV2", [], attrs
