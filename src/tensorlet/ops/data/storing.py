"""Datasets that are written to files, and read back: `save`, `load` and `snapshot`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import saved_datasets, tensor_proto
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.records import RecordWriter
from tensorlet.formats.saved_datasets import Check, DatasetRun
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.data.caching import recording
from tensorlet.ops.data.fingerprints import fingerprint
from tensorlet.ops.data.iterators import one_pass
from tensorlet.ops.data.readers import compression_of
from tensorlet.ops.data.recipes import UNKNOWN, Element, Pull, Recipe, bound, kept, listed, only, pull_of, recipe, stage
from tensorlet.ops.io.tensor_messages import tensor_from_bytes, tensor_message

Types = Sequence[DType]
Shapes = Sequence[TensorShape]


def _compression(name: str) -> str:
    return "" if name.upper() in ("AUTO", "NONE") else name


class _InShards:
    """For `recording`."""

    def __init__(self, folder: str, types: Types, compression: str, shard_of: Callable[..., Element] | None) -> None:
        self._run = DatasetRun(folder, types, _compression(compression))
        self._types, self._shard_of, self.finish, self.discard = types, shard_of, self._run.finish, self._run.discard

    def append(self, element: Element) -> None:
        shard = only(self._shard_of(element), np.int64, "The result of `shard_func`") if self._shard_of else 0
        self._run.add(shard, [tensor_message(*pair).SerializeToString() for pair in zip(element, self._types)])


def _argument_types(function: Callee, captured: Element) -> Types:
    inputs = function.function.inputs
    return [source.dtype for source in inputs[: len(inputs) - len(captured)]]


@stage("SaveDataset")
def save(
    context: Context, source: Any, path: np.ndarray, captured: Element, *, compression: str, shard_func: Callee,
    use_shard_func: bool,
) -> None:  # fmt: skip
    folder, types = context.files.check(scalar_item(path, "path"), write=True), _argument_types(shard_func, captured)
    shards = _InShards(folder, types, compression, bound(shard_func, captured) if use_shard_func else None)
    try:
        one_pass(source, shards.append)
        shards.finish()
    finally:
        shards.discard()


@stage("SaveDatasetV2")
def saving(
    context: Context, source: Any, path: np.ndarray, captured: Element, *, compression: str, shard_func: Callee,
    use_shard_func: bool, output_types: Types,
) -> Recipe:  # fmt: skip
    source, folder = recipe(source), context.files.check(scalar_item(path, "path"), write=True)
    shard_of = bound(shard_func, kept(context, captured)) if use_shard_func else None
    shards = partial(_InShards, folder, output_types, compression, shard_of)
    return Recipe(lambda: recording(source, shards()), source.count, source, shard_func)


def _elements(shard: str, compression: str, types: Types, shapes: Shapes, check: Check) -> Iterator[Element]:
    records = saved_datasets.read_shard(shard, _compression(compression), check)
    while group := list(islice(records, len(types))):
        path = group[0][0]
        if len(group) < len(types):
            raise corrupt(path, "it ends inside an element")
        try:
            element = [tensor_from_bytes(record, dtype) for (_, record), dtype in zip(group, types)]
        except errors.InvalidArgumentError as error:
            raise corrupt(path, error.message) from None
        for x, dtype, shape in zip(element, types, shapes):
            if dtype.is_numpy_compatible and not shape.is_compatible_with(x.shape):
                raise invalid(f"{path} holds a tensor of shape {list(x.shape)}, but `element_spec` says {shape}")
        yield element


def _stored(
    folder: str, compression: str, read: Callable[[Element], Element], types: Types, shapes: Shapes, check: Check
) -> Recipe:
    """`read` makes one dataset of a dataset of the shards."""
    metadata = saved_datasets.read_metadata(folder, check)
    if (found := [*map(tensor_proto.read_dtype, metadata.dtype)]) != list(types):
        names = [[dtype.name for dtype in each] for each in (found, types)]
        raise invalid(f"{folder} holds elements of the types {names[0]}, but `element_spec` has {names[1]}")

    def shard(path: str) -> Element:
        return [Recipe(lambda: pull_of(_elements(path, compression, types, shapes, check)), UNKNOWN)]

    shards = listed([*map(shard, saved_datasets.list_shards(folder, metadata, check))])
    whole = recipe(read([shards])[0])
    made = Recipe(whole.start, max(metadata.num_elements, 0), whole)
    made.origin = metadata.run_id, compression
    return made


@stage("LoadDataset")
def loaded(
    context: Context, path: np.ndarray, captured: Element, *, compression: str, reader_func: Callee,
    output_types: Types, output_shapes: Shapes,
) -> Recipe:  # fmt: skip
    folder, read = context.files.check(scalar_item(path, "path")), bound(reader_func, kept(context, captured))
    made = _stored(folder, compression, read, output_types, output_shapes, context.files.check)
    made.origin = made.origin, reader_func, captured
    return made


@stage("SnapshotDatasetV2", lacks="Tensorlet and TensorFlow each keep their own snapshot in the folder.")
def snapshot(
    context: Context, source: Any, path: np.ndarray, for_reader: Element, for_shards: Element, *, compression: str,
    reader_func: Callee, shard_func: Callee, output_types: Types, output_shapes: Shapes, hash_valid: bool, hash: int,
) -> Recipe:  # fmt: skip
    source, name, files = recipe(source), scalar_item(path, "path"), context.files
    read, shard_of = bound(reader_func, kept(context, for_reader)), bound(shard_func, kept(context, for_shards))
    key = f"tensorlet-{fingerprint(source, compression, shard_func, for_shards):016x}"

    def start() -> Pull:
        if saved_datasets.is_saved(folder := filesystem.join(files.check(name), key)):
            return _stored(folder, compression, read, output_types, output_shapes, files.check).start()
        folder = filesystem.join(files.check(name, write=True), key)
        return recording(source, _InShards(folder, output_types, compression, shard_of))

    return Recipe(start, source.count, source, reader_func, shard_func)


@stage("DatasetToTFRecord", "ExperimentalDatasetToTFRecord")
def write_records(context: Context, source: Any, filename: np.ndarray, compression_type: np.ndarray) -> None:
    path = context.files.check(scalar_item(filename, "filename"), write=True)
    with RecordWriter(path, compression_of(compression_type)) as writer:
        one_pass(source, lambda element: writer.write(only(element, object, "An element")))
