"""A reader for each format of input file."""

from __future__ import annotations

import re

from tensorlet import filesystem
from tensorlet.cli.batch.job import JobError, Options, Source
from tensorlet.cli.batch.readers.arrays import NpyReader
from tensorlet.cli.batch.readers.base import Matcher, Reader
from tensorlet.cli.batch.readers.delimited import CsvReader
from tensorlet.cli.batch.readers.images import ImageReader
from tensorlet.cli.batch.readers.json_lines import JsonLinesReader
from tensorlet.cli.batch.readers.parquet import ParquetReader
from tensorlet.cli.batch.readers.records import RecordReader, starts_as_record
from tensorlet.filesystem.paths import file_name

READERS: dict[str, type[Reader]] = {
    "csv": CsvReader,
    "image": ImageReader,
    "jsonl": JsonLinesReader,
    "npy": NpyReader,
    "parquet": ParquetReader,
    "tfrecord": RecordReader,
}
_SUFFIXES = {"tsv": "csv", "txt": "csv", "json": "jsonl", "ndjson": "jsonl", "tfrecords": "tfrecord", "tfr": "tfrecord"}


def _format_of(path: str, head: bytes) -> str:
    if head.startswith(b"\x93NUMPY"):
        return "npy"
    if starts_as_record(head):
        return "tfrecord"
    if suffix := re.search(r"\.([a-z]+)(-\d+-of-\d+)?(\.gz|\.zlib)?$", file_name(path).lower()):
        name = _SUFFIXES.get(suffix[1], suffix[1])
        if name in READERS and name != "image":
            return name
    if head.startswith(b"PAR1"):
        return "parquet"
    if not head or head.startswith(b"\x1f\x8b"):
        return "tfrecord"
    raise JobError(f"Cannot tell the format of {path}. Leave it out, or give --input-format: {', '.join(READERS)}.")


def open_reader(source: Source, options: Options, matcher: Matcher) -> Reader:
    if source.images:
        return ImageReader(source, b"", options, matcher)
    head = filesystem.for_path(source.path).read(source.path, 12)
    return READERS[options.input_format or _format_of(source.path, head)](source, head, options, matcher)
