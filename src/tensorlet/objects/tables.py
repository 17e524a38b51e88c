"""`tf.lookup`: tables, and what fills them."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.core import arithmetic, dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.tracing.func_graph import init_scope
from tensorlet.objects.tracking import Asset, AutoTrackable, TrackableResource
from tensorlet.objects.values import convert_to_tensor


def _mapped(keys: Any, function: Callable[[Any], Tensor]) -> Any:
    return keys._map(function) if getattr(keys, "_composite", False) else function(keys)


class KeyValueTensorInitializer(AutoTrackable):
    """Fills a table from a vector of keys and one of values."""

    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None, name: str | None = None
    ) -> None:
        with init_scope():
            self._keys, self._values = as_tensor(keys, key_dtype), as_tensor(values, value_dtype)
        self.key_dtype, self.value_dtype = self._keys.dtype, self._values.dtype

    def initialize(self, table: Any) -> Any:
        return ops.LookupTableImportV2(table.resource_handle, self._keys, self._values)


class TextFileIndex:
    """The parts of a line that are not numbered columns."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer(AutoTrackable):
    """Fills a table with an entry for each line of a file."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: Any = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        self.key_dtype, self.value_dtype = as_dtype(key_dtype), as_dtype(value_dtype)
        for what, index, dtype in ("key", key_index, self.key_dtype), ("value", value_index, self.value_dtype):
            if index < TextFileIndex.WHOLE_LINE or (index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64):
                raise ValueError(f"`{what}_index` = {index} does not give {what}s of {dtype.name}.")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"`vocab_size` must be positive, not {vocab_size}.")
        if isinstance(filename, Tensor) and filename.dtype is not dtypes.string:
            raise TypeError(f"`filename` must be a string, not {filename.dtype.name}.")
        if not isinstance(filename, Tensor) and not filename:
            raise ValueError("`filename` must not be empty.")
        fixed = isinstance(filename, str | bytes | os.PathLike) and state.graph is None
        self._filename = Asset(filename) if fixed else filename
        self._attrs = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": vocab_size,
            "delimiter": delimiter,
            "offset": value_index_offset,
        }

    def initialize(self, table: Any) -> Any:
        path: Any = getattr(self._filename, "asset_path", self._filename)
        if state.graph is not None and not state.graph.building_function:
            path = convert_to_tensor(path, dtypes.string, name="asset_filepath")
            if state.graph.as_graph_element(path).op.type == "Const":
                state.graph.add_to_collection(GraphKeys.ASSET_FILEPATHS, path)
        return ops.InitializeTableFromTextFileV2(table.resource_handle, path, **self._attrs)


class LookupTable(TrackableResource):
    """A resource that `_create_resource` makes and `_initialize` fills, at once or in a graph."""

    _key_rank: Any = 0

    def __init__(self, key_dtype: Any, value_dtype: Any, default_value: Any, name: str | None) -> None:
        self.key_dtype, self.value_dtype, self.name = as_dtype(key_dtype), as_dtype(value_dtype), name
        self._shared_name = f"hash_table_{uuid.uuid4()}"
        with init_scope():
            self.default_value = as_tensor(default_value, self.value_dtype)
            self.resource_handle = self._create_resource()
            self.initializer = self._initialize()
            if state.graph is not None and self.initializer is not None:
                state.graph.add_to_collection(GraphKeys.TABLE_INITIALIZERS, self.initializer)

    def _create_resource(self) -> Tensor:
        raise NotImplementedError

    def _new_handle(self, op: str, *inputs: Tensor, **attrs: Any) -> Tensor:
        """An eager table has no name, so that it goes when its handle does."""
        shared_name = None if state.graph is None else self._shared_name
        return getattr(ops, op)(
            *inputs,
            key_dtype=self.key_dtype,
            value_dtype=self.value_dtype,
            shared_name=shared_name,
            name=self.name,
            **attrs,
        )

    def _keys(self, keys: Any) -> Tensor:
        if isinstance(keys, AnyTensor) and self.key_dtype != keys.dtype:
            raise TypeError(f"The table's keys are {self.key_dtype.name}, not {keys.dtype.name}.")
        return as_tensor(keys, self.key_dtype)

    def _find(self, keys: Any, default: Tensor, name: str | None) -> Tensor:
        keys = self._keys(keys)
        values = ops.LookupTableFindV2(self.resource_handle, keys, default, name=name)
        values.set_shape(keys.shape[: -self._key_rank or None] + self.default_value.shape)
        return values

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key, or the default. Keys may be sparse or ragged."""
        return _mapped(keys, lambda flat: self._find(flat, self.default_value, name))

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    def size(self, name: str | None = None) -> Tensor:
        """The number of entries."""
        return ops.LookupTableSizeV2(self.resource_handle, name=name)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All keys and values, in no particular order."""
        return tuple(
            ops.LookupTableExportV2(self.resource_handle, Tkeys=self.key_dtype, Tvalues=self.value_dtype, name=name)
        )


class StaticHashTable(LookupTable):
    """A table that is filled once."""

    def __init__(
        self, initializer: Any, default_value: Any, name: str | None = None, experimental_is_anonymous: bool = False
    ) -> None:
        self._initializer = initializer
        as_tensor(default_value).shape.assert_has_rank(0)
        super().__init__(initializer.key_dtype, initializer.value_dtype, default_value, name or "hash_table")

    def _create_resource(self) -> Tensor:
        return self._new_handle("HashTableV2")

    def _initialize(self) -> Any:
        return self._initializer.initialize(self)


class MutableHashTable(LookupTable):
    """A table whose entries can change. Its values have the shape of the default."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str | None = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self._checkpoint = checkpoint
        super().__init__(key_dtype, value_dtype, default_value, name)
        if checkpoint and (graph := getattr(self.resource_handle, "graph", None)) is not None:
            graph.add_to_collection(GraphKeys.SAVEABLE_OBJECTS, SaveableTable(self, name or "MutableHashTable"))

    def _create_resource(self) -> Tensor:
        shape = self.default_value.shape
        return (
            self._new_handle("MutableHashTableOfTensorsV2", value_shape=shape)
            if shape.rank
            else self._new_handle("MutableHashTableV2")
        )

    def _keys(self, keys: Any) -> Tensor:
        return as_tensor(keys, self.key_dtype)

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: str | None = None) -> Any:  # type: ignore[override]
        """The value of each key, or else of `dynamic_default_values`, or else the default."""
        default = self.default_value if dynamic_default_values is None else dynamic_default_values
        return self._find(keys, as_tensor(default, self.value_dtype), name)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Any:
        """Adds or replaces entries."""
        return ops.LookupTableInsertV2(
            self.resource_handle, self._keys(keys), as_tensor(values, self.value_dtype), name=name
        )

    def remove(self, keys: Any, name: str | None = None) -> Any:
        """Removes those of the keys that are present."""
        return ops.LookupTableRemoveV2(self.resource_handle, self._keys(keys), name=name)


class DenseHashTable(MutableHashTable):
    """A mutable table with open addressing. Its keys may be vectors, and two of them are reserved."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        empty_key: Any,
        deleted_key: Any,
        initial_num_buckets: int | None = None,
        name: str | None = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self._empty_key, self._deleted_key = as_tensor(empty_key, key_dtype), as_tensor(deleted_key, key_dtype)
        self._key_rank, self._buckets = self._empty_key.shape.rank, initial_num_buckets
        super().__init__(key_dtype, value_dtype, default_value, name or "MutableDenseHashTable", checkpoint)

    def _create_resource(self) -> Tensor:
        attrs = {"value_shape": self.default_value.shape, "initial_num_buckets": self._buckets}
        return self._new_handle("MutableDenseHashTableV2", self._empty_key, self._deleted_key, **attrs)

    def lookup(self, keys: Any, name: str | None = None) -> Any:  # type: ignore[override]
        return self._find(keys, self.default_value, name)

    insert_or_assign, erase = MutableHashTable.insert, MutableHashTable.remove


@dataclass(frozen=True)
class SaveableTable:
    """For a version 1 Saver: a table, and what its keys in a checkpoint start with."""

    table: MutableHashTable
    name: str


class StaticVocabularyTable(AutoTrackable):
    """Numbers the keys of a vocabulary, and hashes all others into buckets after it."""

    value_dtype = dtypes.int64

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"`num_oov_buckets` must be positive, not {num_oov_buckets}.")
        if initializer is not None and (
            initializer.key_dtype not in (dtypes.string, dtypes.int64) or initializer.value_dtype is not dtypes.int64
        ):
            raise TypeError("A vocabulary must map strings or int64 to int64.")
        self.key_dtype = as_dtype(lookup_key_dtype or getattr(initializer, "key_dtype", dtypes.string))
        self.name, self._num_oov_buckets = name or "string_to_id", num_oov_buckets
        self._table = None if initializer is None else StaticHashTable(initializer, -1, name)

    @property
    def resource_handle(self) -> Any:
        return self._table and self._table.resource_handle

    @property
    def initializer(self) -> Any:
        return self._table and self._table.initializer

    def size(self, name: str | None = None) -> Tensor:
        """The number of ids, those of the buckets included."""
        return ops.AddV2(self._table.size() if self._table else np.int64(0), self._num_oov_buckets, name=name)

    def _find(self, keys: Any, name: str | None) -> Tensor:
        keys = as_tensor(keys, dtype_hint=self.key_dtype)
        if self.key_dtype != keys.dtype:
            raise TypeError(f"The table's keys are {self.key_dtype.name}, not {keys.dtype.name}.")
        keys = arithmetic.cast(keys, dtypes.int64) if keys.dtype.is_integer else keys
        text = ops.AsString(keys) if keys.dtype.is_integer else keys
        buckets = ops.StringToHashBucketFast(text, num_buckets=self._num_oov_buckets)
        if self._table is None:
            return buckets
        ids = self._table.lookup(keys)
        return ops.SelectV2(ops.NotEqual(ids, -1), ids, buckets + self._table.size(), name=name)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The id of each key. Keys may be sparse or ragged."""
        return _mapped(keys, lambda flat: self._find(flat, name))

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)
