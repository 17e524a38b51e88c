"""The folder that `Dataset.save` writes: metadata that names a run, whose shards are files of serialized tensors."""

from __future__ import annotations

import secrets
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.core.dtypes import DType
from tensorlet.formats import messages
from tensorlet.formats.diagnosis import corrupt
from tensorlet.formats.records import RecordWriter, read_records

SPEC_FILE = "dataset_spec.pb"
_METADATA, _VERSION = "snapshot.metadata", 2
Check = Callable[[str], str]
"""Raises unless a path may be read."""


def is_saved(folder: str) -> bool:
    return filesystem.for_path(folder).exists(filesystem.join(folder, _METADATA))


def read_metadata(folder: str, check: Check) -> Any:
    files, path = filesystem.for_path(folder), check(filesystem.join(folder, _METADATA))
    if files.exists(filesystem.join(folder, "chunks")):
        raise errors.UnimplementedError(None, None, f"Tensorlet does not read {folder}, a snapshot of the data service")
    try:
        metadata = messages.SnapshotMetadataRecord.FromString(files.read(path))
    except messages.DecodeError:
        raise corrupt(path, "it does not describe a saved dataset") from None
    if not metadata.run_id.isalnum():
        raise corrupt(path, "it does not name the folder of the elements")
    if not metadata.finalized:
        raise corrupt(path, "the dataset was not saved to its end")
    if metadata.version != _VERSION:
        raise errors.UnimplementedError(None, None, f"{folder} is in format {metadata.version}, and not {_VERSION}")
    return metadata


def list_shards(folder: str, metadata: Any, check: Check) -> list[str]:
    files, run = filesystem.for_path(folder), check(filesystem.join(folder, metadata.run_id))
    if not metadata.num_elements and not files.exists(run):  # An object store keeps no empty folder.
        return []
    return [filesystem.join(run, name) for name in sorted(files.listdir(run)) if name.rstrip("/").endswith(".shard")]


def read_shard(shard: str, compression: str, check: Check) -> Iterator[tuple[str, bytes]]:
    """Each serialized tensor, after the path of its file."""
    for number in count():
        path = check(filesystem.join(shard, f"{number:08}.snapshot"))
        if number and not filesystem.for_path(path).exists(path):
            return
        yield from ((path, record) for record in read_records(path, compression))


def _discard(run: str, writers: dict[int, RecordWriter]) -> None:
    for writer in writers.values():
        with suppress(errors.OpError):
            writer.close()
    with suppress(errors.OpError):
        filesystem.for_path(run).delete_recursively(run)


class DatasetRun:
    """Writes a dataset beside what the folder holds, which it replaces only in `finish`. Dropped, it leaves nothing."""

    def __init__(self, folder: str, types: Sequence[DType], compression: str) -> None:
        self._folder, self._compression, self._files = folder, compression, filesystem.for_path(folder)
        self._metadata = messages.SnapshotMetadataRecord(
            run_id=str(secrets.randbits(64)), version=_VERSION, dtype=[dtype.as_datatype_enum for dtype in types]
        )
        self._run = filesystem.join(folder, self._metadata.run_id)
        self._writers: dict[int, RecordWriter] = {}
        self._files.makedirs(self._run)
        self.discard = weakref.finalize(self, _discard, self._run, self._writers)

    def add(self, shard: int, tensors: Sequence[bytes]) -> None:
        if shard not in self._writers:
            self._files.makedirs(folder := filesystem.join(self._run, f"{shard % 2**64:08}.shard"))
            self._writers[shard] = RecordWriter(filesystem.join(folder, f"{0:08}.snapshot"), self._compression)
        for tensor in tensors:
            self._writers[shard].write(tensor)
        self._metadata.num_elements += 1

    def finish(self) -> None:
        for writer in self._writers.values():
            writer.close()
        self._metadata.finalized, self._metadata.creation_timestamp = True, time.time_ns() // 1000
        self._files.write(filesystem.join(self._folder, _METADATA), [self._metadata.SerializeToString()])
        self.discard.detach()
