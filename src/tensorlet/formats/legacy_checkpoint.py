"""Checkpoints in the format before bundles: one table per shard, holding the values as TensorProtos."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import as_bytes
from tensorlet.formats import messages, slices, tensor_proto
from tensorlet.formats.checkpoint import OpenCheckpoint, Stored
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.reading import parse_binary
from tensorlet.formats.slices import Slice
from tensorlet.formats.table import read_table, write_table


class LegacyCheckpoint(OpenCheckpoint):
    def __init__(self, paths: Sequence[str]) -> None:
        self.path = paths[0]
        self._table: dict[bytes, bytes] = {}
        self._tensors: dict[str, Stored] = {}
        for path in paths:
            table = read_table(path)
            if b"" not in table:
                raise corrupt(path, "it has no list of tensors")
            for meta in parse_binary(path, table[b""], messages.SavedTensorSlices).meta.tensor:
                stored = self._stored(meta.name, meta.type, meta.shape, meta.slice)
                known = self._tensors.setdefault(meta.name, stored._replace(parts=[]))
                if (known.dtype, known.shape) != (stored.dtype, stored.shape):
                    raise corrupt(path, f"it disagrees with another shard about {meta.name}")
                known.parts.extend(stored.parts)
            self._table |= table

    def names(self) -> Collection[str]:
        return self._tensors.keys()

    def _describe(self, name: str) -> Stored:
        return self._tensors[name]

    def _read_stored(self, name: str, stored: Stored, part: Slice | None) -> np.ndarray:
        record = None if part is None else self._table.get(slices.table_key(as_bytes(name), part))
        if part is None or record is None:
            raise corrupt(self.path, f"{name} is listed but not stored")
        shape = slices.extents(part, stored.shape)
        values = tensor_proto.listed_values(
            parse_binary(self.path, record, messages.SavedTensorSlices).data.data, stored.dtype
        )
        if len(values) != math.prod(shape):
            raise corrupt(self.path, f"{name}, of shape {list(shape)}, has {len(values)} values")
        return values.reshape(shape)


def write_legacy_checkpoint(path: str, tensors: Iterable[tuple[str, str, np.ndarray, DType]]) -> None:
    """Saves (name, slice spec, array, dtype) items. An empty spec means that the array is the whole tensor."""
    table: dict[bytes, bytes] = {}
    contents = messages.SavedTensorSlices(meta={"versions": {"producer": 1}})
    listed: dict[str, Any] = {}
    for name, spec, array, dtype in tensors:
        shape, part = slices.parse_spec(spec) if spec else (array.shape, (slices.WHOLE,) * array.ndim)
        key = slices.table_key(as_bytes(name), part)
        if slices.extents(part, shape) != array.shape or key in table:
            message = f"{name}, of shape {list(array.shape)}, is saved twice or does not match its slice {spec!r}"
            raise errors.InvalidArgumentError(None, None, message)
        if name not in listed:
            listed[name] = contents.meta.tensor.add(name=name, type=dtype.as_datatype_enum)
            tensor_proto.write_shape(shape, listed[name].shape)
        slices.to_proto(part, listed[name].slice.add())
        record = messages.SavedTensorSlices(data={"name": name})
        slices.to_proto(part, record.data.slice)
        tensor_proto.list_values(array, dtype, record.data.data)
        table[key] = record.SerializeToString()
    write_table(path, {b"": contents.SerializeToString(), **table})
