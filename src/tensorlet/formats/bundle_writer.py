"""Writes and merges tensor bundles."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import as_bytes, as_text
from tensorlet.filesystem import layouts
from tensorlet.filesystem.access import resolve
from tensorlet.filesystem.paths import split_name
from tensorlet.filesystem.publishing import delete, publishing
from tensorlet.formats import messages, slices, tensor_proto, variants
from tensorlet.formats.bundle import VERSION, Bundle, index_path, shard_path
from tensorlet.formats.checksums import masked_crc
from tensorlet.formats.table import write_table
from tensorlet.formats.varints import varint

_ALIGNMENT = 16
"""Tensors start at a multiple of this, so that they can be used where they are mapped."""


def write_bundle(prefix: str, tensors: Iterable[tuple[str, str, np.ndarray, DType]]) -> None:
    """Saves (name, slice spec, array, dtype) items. An empty spec means that the array is the whole tensor."""
    entries: dict[bytes, Any] = {}
    chunks: list[Any] = []
    offset = 0
    for name, spec, array, dtype in tensors:
        key = as_bytes(name)
        if not key or not key[0]:
            raise invalid(f"{name!r} cannot be the name of a saved tensor")
        if not dtype.is_numpy_compatible and not variants.are_stored(array):
            raise errors.UnimplementedError(None, None, f"Saving {name}, of dtype {dtype.name}, is not implemented")
        if spec:
            shape, part = slices.parse_spec(spec)
            if slices.extents(part, shape) != array.shape:
                raise invalid(f"The slice {spec!r} of {name} does not match its value, of shape {list(array.shape)}")
            if array.shape != shape:
                whole = _new_entry(dtype, shape)
                slices.to_proto(part, whole.slices.add())
                _add(entries, key, whole)
                key = slices.table_key(key, part)
        entry = _new_entry(dtype, array.shape)
        data, entry.crc32c = _encode(array, dtype)
        entry.offset, entry.size = offset, len(data)
        _add(entries, key, entry)
        chunks += [data, bytes(-len(data) % _ALIGNMENT)]
        offset += len(data) + len(chunks[-1])
    with publishing_checkpoint(prefix) as staged:
        filesystem.for_path(staged).write(shard_path(staged, 0, 1), chunks)
        _write_index(staged, entries, 1)


@contextmanager
def publishing_checkpoint(prefix: str, index_last: bool = True) -> Iterator[str]:
    """Yields the prefix to write under. The files then replace those of `prefix`, all or none."""
    folder, stem = split_name(prefix)
    with publishing(folder, layouts.checkpoint(stem), index_last) as staging:
        yield filesystem.join(staging, stem)


def delete_checkpoint(prefix: str, *suffixes: str) -> None:
    """Deletes a bundle, and the files whose names are its prefix and one of the `suffixes`."""
    folder, stem = split_name(prefix)
    delete(folder, layouts.checkpoint(stem), [stem + suffix for suffix in suffixes])


def merge_bundles(prefixes: Sequence[str], target: str) -> None:
    """Makes one bundle of several, which are then deleted."""
    entries: dict[bytes, Any] = {}
    shards: dict[str, int] = {}
    files = filesystem.for_path(target)
    watched = [files.watch(index_path(prefix)) for prefix in prefixes]
    for prefix in prefixes:
        bundle = Bundle(prefix)
        if bundle.header.endianness:
            raise errors.UnimplementedError(None, None, f"Merging the big-endian bundle {prefix} is not implemented")
        for key in bundle.table:
            entry = bundle.entry(key)
            path = shard_path(prefix, entry.shard_id, bundle.header.num_shards)
            entry.shard_id = shards.setdefault(path, len(shards))
            _add(entries, key, entry)
    merged = [prefix for prefix in prefixes if resolve(index_path(prefix)) != resolve(index_path(target))]
    with publishing_checkpoint(target) as staged:
        for path, shard in shards.items():
            files.duplicate(path, shard_path(staged, shard, len(shards)))
        if not all(is_same() for is_same in watched):
            raise errors.AbortedError(None, None, f"Another save replaced the parts of {target} while they were merged")
        _write_index(staged, entries, len(shards))
    for prefix in merged:
        delete_checkpoint(prefix)


def _new_entry(dtype: DType, shape: tuple[int, ...]) -> Any:
    entry = messages.BundleEntryProto(dtype=dtype.as_datatype_enum)
    tensor_proto.write_shape(shape, entry.shape)
    return entry


def _add(entries: dict[bytes, Any], key: bytes, entry: Any) -> None:
    """Adds an entry. Only the lists of slices of one tensor may meet under a key, and they are joined."""
    known = entries.setdefault(key, entry)
    if known is entry:
        return
    if not (known.slices and entry.slices and (known.dtype, known.shape) == (entry.dtype, entry.shape)):
        raise invalid(f"Duplicate or conflicting tensors are saved under the key {as_text(key)!r}")
    known.slices.extend(entry.slices)


def _encode(array: np.ndarray, dtype: DType) -> tuple[bytes | memoryview, int]:
    if dtype is dtypes.variant:
        return variants.encode(array.flat)
    if dtype is not dtypes.string:
        data = np.ascontiguousarray(array, dtype.storage).reshape(-1).view(np.uint8).data
        return data, masked_crc(data)
    items = array.ravel().tolist()
    lengths = list(map(len, items))
    fixed = np.array(lengths, "<u4")
    body = struct.pack("<I", masked_crc(fixed)) + b"".join(items)
    return b"".join(map(varint, lengths)) + body, masked_crc(fixed, body)


def _write_index(prefix: str, entries: dict[bytes, Any], shards: int) -> None:
    header = messages.BundleHeaderProto(num_shards=shards, version={"producer": VERSION})
    write_table(index_path(prefix), {key: value.SerializeToString() for key, value in {b"": header, **entries}.items()})
