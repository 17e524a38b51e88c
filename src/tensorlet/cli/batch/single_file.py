"""An output that is one file. The job fills a folder beside it as usual, and its shards are joined at the end."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.cli.batch import kinds, writers
from tensorlet.cli.batch.folder import REJECTS, Folder
from tensorlet.cli.batch.job import JobError, parquet_module
from tensorlet.filesystem.paths import split_name

_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_NOT_WRITTEN = (".gz", ".json", ".npy", ".npz", ".tfrecord", ".tsv", ".txt", ".xls", ".xlsx")
_AS_FOLDER = "For a folder of that name, put / after it."


def format_of(output: str, chosen: str | None) -> str | None:
    """The format that the output's name asks for, or None if it names a folder."""
    suffix = os.path.splitext(output)[1].lower()
    if suffix not in (*_FORMATS, *_NOT_WRITTEN) or filesystem.for_path(output).isdir(os.path.expanduser(output)):
        return None
    if suffix in _NOT_WRITTEN:
        raise JobError(f"--output can be a .csv, .jsonl or .parquet file, but not {output}. {_AS_FOLDER}")
    if chosen not in (None, _FORMATS[suffix]):
        raise JobError(f"--format is {chosen}, but --output is a {suffix} file. {_AS_FOLDER}")
    return _FORMATS[suffix]


class SingleFile:
    def __init__(self, path: str, overwrite: bool) -> None:
        self.path, self._files = path, filesystem.for_path(path)
        place, name = split_name(path)
        self.parts, self.rejects = filesystem.join(place, f"_{name}.parts"), f"{path}.rejects.jsonl"
        if not overwrite and self._files.exists(path):
            raise JobError(f"{path} exists. Choose another --output, or give --overwrite to replace it.")

    def join(self, output_format: str, fields: writers.Fields) -> None:
        """The file appears whole, and only then do its parts go."""
        folder = Folder(self.parts)
        if rejects := folder.shard_paths(REJECTS):
            self._files.write(self.rejects, self._joined(rejects))
        else:
            with suppress(errors.NotFoundError):
                self._files.remove(self.rejects)
        empty, shards = b"".join(writers.encode(output_format, fields, [], writers.Marker())), folder.shard_paths()
        if output_format != "parquet":
            self._files.write(self.path, self._joined(shards, empty))
        elif schema := self._common_schema(shards):
            self._files.write(self.path, writers.parquet_bytes(self._row_groups(shards, schema)))
        else:
            self._files.write(self.path, [empty])
        self._files.delete_recursively(self.parts)

    def remove_empty_folder(self) -> None:
        """A job that fails before its first shard leaves nothing behind."""
        if self._files.isdir(self.parts) and not Folder(self.parts).finished:
            self._files.delete_recursively(self.parts)

    def _joined(self, shards: Sequence[str], header: bytes = b"") -> Iterator[bytes]:
        yield header
        for shard in shards:
            skipped = len(header)
            for chunk in self._files.chunks(shard):
                yield chunk[skipped:]
                skipped = max(skipped - len(chunk), 0)

    def _opened(self, shards: Sequence[str]) -> Iterator[Any]:
        """Those with rows. The types in another are only a guess."""
        for shard in shards:
            with self._files.open(shard) as file:
                if (table := parquet_module().ParquetFile(file, pre_buffer=False)).metadata.num_rows:
                    yield table

    def _common_schema(self, shards: Sequence[str]) -> Any:
        """A key may be an integer in one input file and text in another."""
        import pyarrow

        found: dict[str, Any] = {}
        for table in self._opened(shards):
            for field in table.schema_arrow:
                found[field.name] = kinds.common(found.get(field.name), field.type)
        return pyarrow.schema({name: kinds.as_arrow(kind) for name, kind in found.items()})

    def _row_groups(self, shards: Sequence[str], schema: Any) -> Iterator[Any]:
        for table in self._opened(shards):
            for group in range(table.num_row_groups):
                yield table.read_row_group(group, use_threads=False).cast(schema)
