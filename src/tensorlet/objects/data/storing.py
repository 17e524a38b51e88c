"""The methods of a dataset that keep its elements in files."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tensorlet import filesystem
from tensorlet.base import cancellation, errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.formats import messages, saved_datasets
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.reading import parse_binary
from tensorlet.objects.data.dataset_base import AUTOTUNE, INDEX, DatasetSpec, Name, as_int64
from tensorlet.objects.data.elements import ElementLayout
from tensorlet.objects.data.stage_functions import StageFunction
from tensorlet.objects.structures import decode_structure, encode_structure

if TYPE_CHECKING:
    from tensorlet.objects.data.datasets import DatasetV2

Rule = Callable[..., Any] | None


def _as_path(path: Any) -> Tensor:
    return as_tensor(path if isinstance(path, Tensor) else os.fspath(path), dtypes.string)


def _folder(path: Any) -> str:
    return os.fsdecode(path.numpy() if isinstance(path, Tensor) else path)


def _reader(reader_func: Rule, layout: ElementLayout) -> StageFunction:
    """By default the shards take turns, as many at a time as there are cores, which is TensorFlow's order."""

    def in_turns(shards: DatasetV2) -> DatasetV2:
        return shards.interleave(lambda shard: shard, os.cpu_count() or 1, num_parallel_calls=AUTOTUNE)

    shards = ElementLayout(DatasetSpec(DatasetSpec(layout.spec)))
    f = StageFunction(reader_func or in_turns, shards, "reader_func", convert=reader_func is not None)
    if not isinstance(f.result.spec, DatasetSpec):
        raise TypeError(f"`reader_func` must return a dataset, not {f.result.spec}.")
    return f


def save(
    self: DatasetV2, path: Any, compression: str | None = None, shard_func: Rule = None, checkpoint_args: Any = None
) -> Any:
    """Writes every element. `shard_func` gives the int64 number of each one's file; without it there is one."""
    if checkpoint_args:
        raise errors.UnimplementedError(None, None, "Tensorlet does not implement `checkpoint_args` of Dataset.save")
    f = StageFunction(shard_func or (lambda *_: as_int64(0)), self._layout, "save").require(INDEX, "shard_func")
    encode_structure(self.element_spec, spec := messages.StructuredValue())
    settings = {"compression": compression or "", "shard_func": f.form, "use_shard_func": shard_func is not None}
    written = ops.SaveDataset(self._variant_tensor, _as_path(folder := _folder(path)), f.captured, **settings)
    (files := filesystem.for_path(folder)).makedirs(folder)
    files.write(filesystem.join(folder, saved_datasets.SPEC_FILE), [spec.SerializeToString()])
    return written


def _saved_layout(file: str) -> ElementLayout:
    stored = parse_binary(file, filesystem.for_path(file).read(file), messages.StructuredValue)
    try:
        return ElementLayout(decode_structure(stored))
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise corrupt(file, f"it does not describe a dataset's elements ({error})") from None


def load(
    cls: type[DatasetV2],
    path: Any,
    element_spec: Any = None,
    compression: str | None = None,
    reader_func: Rule = None,
    wait: bool = False,
) -> DatasetV2:
    """What `save` wrote. `reader_func` makes one dataset of a dataset of the shards."""
    if wait or element_spec is None:
        files, file = filesystem.for_path(folder := _folder(path)), filesystem.join(folder, saved_datasets.SPEC_FILE)
        while wait and not (saved_datasets.is_saved(folder) and files.exists(file)):
            cancellation.poll()
            time.sleep(0.25)
    f = _reader(reader_func, layout := _saved_layout(file) if element_spec is None else ElementLayout(element_spec))
    return cls._make(
        "LoadDataset", layout, _as_path(path), f.captured, compression=compression or "", reader_func=f.form
    )


def snapshot(
    self: DatasetV2,
    path: Any,
    compression: str | None = "AUTO",
    reader_func: Rule = None,
    shard_func: Rule = None,
    name: Name = None,
) -> DatasetV2:
    """The first whole pass is written to a folder for this pipeline, which later passes and programs read."""
    if shard_func is None and reader_func is not None:
        numbered = self.enumerate().snapshot(path, compression, reader_func, lambda n, _: n % (os.cpu_count() or 1))
        return numbered._mapped(lambda _, element: element)
    read = _reader(reader_func, self._layout)
    place = StageFunction(shard_func or (lambda *_: as_int64(0)), self._layout, "snapshot").require(INDEX, "shard_func")
    settings = {"compression": compression or "", "reader_func": read.form, "shard_func": place.form}
    return self._then("SnapshotDatasetV2", _as_path(path), read.captured, place.captured, **settings)


class DatasetRecordWriter:
    """`tf.data.experimental.TFRecordWriter`, which writes a whole dataset of strings."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._settings = _as_path(filename), as_tensor("" if compression_type is None else compression_type)

    def write(self, dataset: DatasetV2) -> Any:
        if not TensorSpec([], dtypes.string).is_compatible_with(getattr(dataset, "element_spec", INDEX)):
            raise TypeError(f"Expected a dataset of scalar strings, but got {dataset!r}.")
        return ops.DatasetToTFRecord(dataset._variant_tensor, *self._settings)


TFRecordWriter = DatasetRecordWriter
