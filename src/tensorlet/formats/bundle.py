"""Reads tensor bundles, the checkpoint format since TensorFlow 1.0: `PREFIX.index` and `PREFIX.data-N-of-M`."""

from __future__ import annotations

import math
import struct
from collections.abc import Collection
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import cancellation, errors, garbage, settings
from tensorlet.core import dtypes
from tensorlet.core.signatures import as_bytes, as_text
from tensorlet.filesystem import mapped
from tensorlet.filesystem.handles import Sliceable
from tensorlet.formats import messages, slices, tensor_proto, variants
from tensorlet.formats.checkpoint import OpenCheckpoint, Stored
from tensorlet.formats.checksums import masked_crc
from tensorlet.formats.diagnosis import HEAD_SIZE, corrupt, refuse_foreign
from tensorlet.formats.reading import parse_binary
from tensorlet.formats.slices import Slice
from tensorlet.formats.table import read_table

VERSION = 1


def index_path(prefix: str) -> str:
    return f"{prefix}.index"


def shard_path(prefix: str, shard: int, count: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{count:05d}"


class Bundle(OpenCheckpoint):
    """Tensors come back read-only, each checked against its checksum."""

    def __init__(self, prefix: str) -> None:
        self.prefix, self.path = prefix, index_path(prefix)
        self.table = read_table(self.path)
        if b"" not in self.table:
            raise corrupt(self.path, "it has no header")
        self.header = parse_binary(self.path, self.table.pop(b""), messages.BundleHeaderProto)
        if self.header.version.min_consumer > VERSION:
            message = f"{self.path} needs a reader of bundle version {self.header.version.min_consumer}, not {VERSION}"
            raise errors.UnimplementedError(None, None, message)
        self._names = dict.fromkeys(as_text(key) for key in self.table if key[0])  # a slice's key starts with a zero
        self._shards: dict[int, Sliceable] = {}

    def names(self) -> Collection[str]:
        return self._names.keys()

    def entry(self, key: bytes) -> Any:
        return parse_binary(self.path, self.table[key], messages.BundleEntryProto)

    def _describe(self, name: str) -> Stored:
        entry = self.entry(as_bytes(name))
        return self._stored(name, entry.dtype, entry.shape, entry.slices)

    def _read_stored(self, name: str, stored: Stored, part: Slice | None) -> np.ndarray:
        cancellation.poll()
        key = as_bytes(name) if part is None else slices.table_key(as_bytes(name), part)
        if key not in self.table:
            raise corrupt(self.path, f"a slice of {name} is listed but not stored")
        entry, dtype = self.entry(key), stored.dtype
        shape = stored.shape if part is None else slices.extents(part, stored.shape)
        if dtype is dtypes.resource:
            raise errors.UnimplementedError(None, None, f"Reading {name}, of dtype {dtype.name}, is not implemented")
        if entry.size < 0 or entry.offset < 0 or not 0 <= entry.shard_id < self.header.num_shards:
            raise corrupt(self.path, f"the entry of {name} points nowhere")
        if dtype not in (dtypes.string, dtypes.variant) and entry.size != math.prod(shape) * dtype.size:
            raise corrupt(self.path, f"{name}, of shape {list(shape)}, cannot take {entry.size} bytes")
        path = shard_path(self.prefix, entry.shard_id, self.header.num_shards)
        if entry.shard_id not in self._shards:
            files = filesystem.for_path(path)
            try:
                self._shards[entry.shard_id] = files.map(path) if settings.map_weights else files.in_slices(path)
            except errors.NotFoundError:
                self._check_unchanged()
                raise
        shard = self._shards[entry.shard_id]
        try:
            if entry.offset + entry.size > len(shard):
                raise ValueError(f"it ends at byte {entry.offset + entry.size}, the file at {len(shard)}")
            values = self._decode(
                shard[entry.offset : entry.offset + entry.size], dtype, math.prod(shape), entry.crc32c
            )
        except ValueError as error:
            refuse_foreign(path, bytes(shard[:HEAD_SIZE]))
            self._check_unchanged()
            raise corrupt(path, f"cannot read {name} ({error})") from None
        garbage.loads.bytes += entry.size
        values.flags.writeable = False
        return values.reshape(shape)

    def _check_unchanged(self) -> None:
        """Data that does not fit the index is not damaged if a save has replaced both."""
        if not filesystem.for_path(self.path).exists(self.path) or self.table.items() - read_table(self.path).items():
            raise errors.AbortedError(None, None, f"{self.path} was replaced while it was being read") from None

    def _decode(self, data: memoryview, dtype: dtypes.DType, count: int, checksum: int) -> np.ndarray:
        big_endian = self.header.endianness == 1
        if dtype is dtypes.variant:
            return variants.decode(bytes(data), count, checksum)
        if dtype is dtypes.string:  # the lengths as varints, a checksum of them, then the bytes
            lengths, start = tensor_proto.read_lengths(data, count)
            _verify(checksum, lengths.astype(">u4" if big_endian else "<u4"), data[start:])
            return tensor_proto.split_strings(bytes(data[start + struct.calcsize("<I") :]), lengths)
        _verify(checksum, data)
        mapped.release(data)
        if big_endian:
            data = np.frombuffer(data, f"u{dtype.real_dtype.size}").byteswap().data
        return tensor_proto.from_bytes(data, dtype)


def _verify(checksum: int, *chunks: Any) -> None:
    if masked_crc(*chunks) != checksum:
        raise ValueError("its checksum does not match")
