"""Ops that read and write files and checkpoints. Each path passes the model's file access policy first."""

from __future__ import annotations

import glob
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.caches import Bounded
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType, float32
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_text
from tensorlet.filesystem.access import FileAccess
from tensorlet.filesystem.paths import with_folder
from tensorlet.formats import slices
from tensorlet.formats.bundle import Bundle, index_path
from tensorlet.formats.checkpoint import OpenCheckpoint
from tensorlet.formats.checkpoints import open_checkpoint
from tensorlet.formats.tensor_proto import from_bytes, object_array
from tensorlet.ops.checks import require_rank, require_shape, scalar_item
from tensorlet.ops.rules import UNKNOWN, fixed, scalar, unknown


def _single(value: np.ndarray, name: str) -> bytes:
    if value.size != 1:
        raise invalid(f"{name} must have a single element, but has shape {list(value.shape)}")
    return value.item()


def _vector(value: np.ndarray, name: str, length: int) -> list[str]:
    if value.shape != (length,):
        raise invalid(f"{name} must be a vector of {length} strings, but has shape {list(value.shape)}")
    return [as_text(item) for item in value]


@host_op("ReadFile", shape=scalar)
def read_file(context: Context, filename: np.ndarray) -> bytes:
    path = context.files.check(scalar_item(filename, "filename"))
    return filesystem.for_path(path).read(path)


@host_op("ImmutableConst", shape=lambda c: c.attrs["shape"], constant=True)
def constant_in_file(context: Context, *, dtype: DType, shape: TensorShape, memory_region_name: str) -> np.ndarray:
    """The file holds the bare bytes. It is read once."""
    path = context.files.check(memory_region_name)
    if not dtype.size or not shape.is_fully_defined():
        raise errors.UnimplementedError(None, None, f"a file cannot hold a {dtype.name} constant of shape {shape}")
    extents: list[Any] = shape.as_list()
    files, size = filesystem.for_path(path), math.prod(extents) * dtype.size
    if files.size(path) < size:
        raise invalid(f"{path} has {files.size(path)} bytes, and a {dtype.name} tensor of shape {shape} takes {size}")
    return from_bytes(files.read(path, size)[:size], dtype).reshape(extents)


@host_op("WriteFile", shape=scalar)
def write_file(context: Context, filename: np.ndarray, contents: np.ndarray) -> None:
    path, data = context.files.check(scalar_item(filename, "filename"), write=True), scalar_item(contents, "contents")
    files = filesystem.for_path(path)
    files.makedirs(os.path.dirname(path))
    files.write(path, [data])


@host_op("MatchingFiles", shape=fixed([None]))
def matching_files(context: Context, pattern: np.ndarray) -> np.ndarray:
    if pattern.ndim > 1:
        raise invalid(f"pattern must be a scalar or a vector, but has shape {list(pattern.shape)}")
    found = [path for item in pattern.flat for path in _matching(context.files, item)]
    return object_array(sorted(map(os.fsencode, found)))


def _matching(access: FileAccess, pattern: str | bytes) -> list[str]:
    """A wildcard may match a link. It is refused before anything behind it is listed, so no error tells what is."""
    text = with_folder(access.check(pattern))
    files, wildcard = filesystem.for_path(text), re.search(r"[*?[\\]", text)
    for slash in re.compile("/").finditer(text, wildcard.end()) if wildcard and not access.unrestricted else ():
        for folder in filter(files.isdir, files.glob(text[: slash.start()])):
            access.check(folder)
    return [*map(access.check, files.glob(text))]


@host_op("ShardedFilename", shape=scalar)
def sharded_filename(context: Context, basename: np.ndarray, shard: np.ndarray, num_shards: np.ndarray) -> bytes:
    numbers = scalar_item(shard, "shard"), scalar_item(num_shards, "num_shards")
    return scalar_item(basename, "basename") + b"-%05d-of-%05d" % numbers


@host_op("ShardedFilespec", shape=scalar)
def sharded_filespec(context: Context, basename: np.ndarray, num_shards: np.ndarray) -> bytes:
    return scalar_item(basename, "basename") + b"-?????-of-%05d" % scalar_item(num_shards, "num_shards")


def _checked_prefix(context: Context, prefix: bytes, write: bool = True) -> str:
    """A bundle's files lie beside its prefix, so a prefix that is an allowed folder itself points outside it."""
    access = context.files
    if access.covers_checkpoint(prefix, write):
        return os.fsdecode(prefix)
    path = access.check(prefix, write)
    access.check(index_path(path), write)
    for shard in glob.glob(f"{glob.escape(path.removeprefix('file://'))}.data-*"):  # a local one may be a link
        access.check(shard, write)
    return path


def _open(context: Context, prefix: bytes) -> OpenCheckpoint:
    """Old graphs have a restore op for each variable, so the last bundle stays open until its index changes."""
    access = context.files
    path = _checked_prefix(context, prefix, write=False)
    files = filesystem.for_path(path)
    if not files.exists(index_path(path)):
        if access.covers_checkpoint(path, write=False):
            return open_checkpoint(path)
        _matching(access, path)
        return open_checkpoint(path, access.check)
    last: Bounded[bytes, Bundle] = context.resources.get("last bundle", lambda: Bounded(1))
    # File times are too coarse to tell two quick saves apart; the index holds every tensor's checksum.
    key = prefix + b"\0" + files.read(index_path(path))
    return last.get(key) or last.add(key, Bundle(path))


def _restore(checkpoint: OpenCheckpoint, name: str, spec: str, dtype: DType) -> np.ndarray:
    stored = checkpoint.describe(name).dtype
    if stored is not dtype:
        raise invalid(f"{name} is expected to be {dtype.name}, but is {stored.name} in {checkpoint.path}")
    return checkpoint.read(name, spec)


def _sliced_shapes(c: ShapeContext) -> TensorShape | list[TensorShape]:
    specs = c.value(2)
    if specs is None or specs.size != c.num_outputs:
        return UNKNOWN
    parsed = [slices.parse_spec(as_text(spec)) if spec else None for spec in specs.flat]
    return [TensorShape(found and slices.extents(found[1], found[0])) for found in parsed]


@host_op("RestoreV2", shape=_sliced_shapes, lacks="The only variants that it takes are iterators' places.")
def restore_v2(
    context: Context, prefix: np.ndarray, names: np.ndarray, specs: np.ndarray, *, dtypes: Sequence[DType]
) -> list[np.ndarray]:
    wanted = zip(_vector(names, "tensor_names", len(dtypes)), _vector(specs, "shape_and_slices", len(dtypes)), dtypes)
    checkpoint = _open(context, _single(prefix, "prefix"))
    return [_restore(checkpoint, name, spec, dtype) for name, spec, dtype in wanted]


@host_op("Restore", shape=unknown, ignores=["preferred_shard"])
@host_op("RestoreSlice", shape=_sliced_shapes, ignores=["preferred_shard"])
def restore(context: Context, pattern: np.ndarray, name: np.ndarray, *spec: np.ndarray, dt: DType) -> np.ndarray:
    checkpoint = _open(context, _single(pattern, "file_pattern"))
    part = as_text(_single(spec[0], "shape_and_slice")) if spec else ""
    return _restore(checkpoint, as_text(_single(name, "tensor_name")), part, dt)


@host_op(
    "LoadAndRemapMatrix",
    shape=lambda c: TensorShape([c.attrs["num_rows"], c.attrs["num_cols"]]),
    ignores=["max_rows_in_memory"],
)
def load_and_remap(
    context: Context, prefix: np.ndarray, name: np.ndarray, rows: np.ndarray, columns: np.ndarray, fill: np.ndarray, *,
    num_rows: int, num_cols: int,
) -> np.ndarray:  # fmt: skip
    """`rows` and `columns` say where each was in the checkpoint. What is new, as -1 marks it, takes `fill` in order."""
    old = _restore(_open(context, _single(prefix, "ckpt_path")), as_text(_single(name, "old_tensor_name")), "", float32)
    require_rank(old, 2, "the stored tensor")
    require_shape(rows, [num_rows], "row_remapping")
    columns = columns if columns.size else np.arange(old.shape[1])
    require_shape(columns, [num_cols], "col_remapping, or without it a stored row,")
    places = rows[rows >= 0], columns[columns >= 0]
    if any(len(np.unique(kept)) != len(kept) for kept in places):
        raise errors.UnimplementedError(None, None, "an old row or column is mapped to several new ones")
    is_new = (rows < 0)[:, None] | (columns < 0)
    if fill.size != is_new.sum():
        raise invalid(f"initializing_values has {fill.size} elements, but {is_new.sum()} are missing")
    matrix = np.empty(is_new.shape, np.float32)
    matrix[~is_new], matrix[is_new] = old[np.ix_(*places)].ravel(), fill.ravel()
    return matrix


not_differentiable("LoadAndRemapMatrix")


@host_op("SaveV2", shape=scalar, lacks="The only variants that it takes are iterators' places.")
def save_v2(
    context: Context,
    prefix: np.ndarray,
    names: np.ndarray,
    specs: np.ndarray,
    tensors: list[np.ndarray],
    *,
    dtypes: Sequence[DType],
) -> None:
    from tensorlet.formats.bundle_writer import write_bundle

    path = _checked_prefix(context, _single(prefix, "prefix"))
    count = len(tensors)
    write_bundle(
        path, zip(_vector(names, "tensor_names", count), _vector(specs, "shape_and_slices", count), tensors, dtypes)
    )


@host_op("Save", "SaveSlices", shape=scalar)
def save(context: Context, filename: np.ndarray, names: np.ndarray, *rest: Any, T: Sequence[DType]) -> None:
    from tensorlet.formats.legacy_checkpoint import write_legacy_checkpoint

    access, name, (*sliced, tensors) = context.files, _single(filename, "filename"), rest
    path = os.fsdecode(name) if access.covers_checkpoint(name, write=True) else access.check(name, write=True)
    specs = _vector(sliced[0].reshape(-1), "shapes_and_slices", len(T)) if sliced else [""] * len(T)
    write_legacy_checkpoint(path, zip(_vector(names.reshape(-1), "tensor_names", len(T)), specs, tensors, T))


@host_op("MergeV2Checkpoints", shape=scalar)
def merge_v2_checkpoints(
    context: Context, prefixes: np.ndarray, destination: np.ndarray, *, delete_old_dirs: bool, allow_missing_files: bool
) -> None:
    from tensorlet.formats.bundle_writer import merge_bundles

    require_rank(prefixes, 1, "checkpoint_prefixes")
    target = _checked_prefix(context, scalar_item(destination, "destination_prefix"))
    sources = [_checked_prefix(context, prefix) for prefix in prefixes]
    files = filesystem.for_path(target)
    missing = [source for source in sources if not files.exists(index_path(source))]
    if len(missing) == len(sources) or (missing and not allow_missing_files):
        raise invalid(f"cannot merge checkpoints that do not exist: {missing}")
    merge_bundles([source for source in sources if source not in missing], target)
    if delete_old_dirs:
        for folder in {os.path.dirname(source) for source in sources} - {os.path.dirname(target)}:
            with suppress(errors.OpError):  # a folder that holds anything else stays
                files.rmdir(folder)
