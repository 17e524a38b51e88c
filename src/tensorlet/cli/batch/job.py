"""What a job consists of. All of it is small, and travels to the workers with each task."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorlet.base import extras
from tensorlet.base.redaction import RedactedError
from tensorlet.cli.batch.kinds import Kind
from tensorlet.core.tensors import TensorSpec
from tensorlet.filesystem.paths import split_name

VERSION = 2
"""Of the output folder. Version 1 left most text that starts with an apostrophe unmarked in CSV, and wrote the keys 1
and "1" alike. A job that it began goes on in that way, so that one rule holds for all its shards."""


class JobError(RedactedError, ValueError):
    """A fault in the options or in a whole file, which no choice about bad rows gets around."""


class AmbiguousColumnError(JobError):
    """Several columns answer to one name."""


class RowError(RedactedError, ValueError):
    """A fault in one of the rows at hand."""


@dataclass(frozen=True)
class Model:
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    call: Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]
    digest: str
    """Changes when the graph, the weights or an asset does."""
    parses_records: bool
    decodes_images: bool


@dataclass(frozen=True)
class Options:
    """The choices that decide what the shards hold, so that a rerun must repeat them. Each is named as its flag is."""

    column: Mapping[str, Sequence[str]]
    key: Sequence[str]
    format: str | None
    input_format: str | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    shard_rows: int
    keep: Sequence[str] = ()
    fill: Mapping[str, str] = field(default_factory=dict)
    """By the name or pattern that it is for. The empty name is for all other numbers."""
    no_header: bool = False
    names: Sequence[str] = ()
    pixel_range: Sequence[float] = ()
    image_size: Sequence[int] = ()

    # The job itself finds these two.
    version: int = VERSION
    kept: Mapping[str, Kind] = field(default_factory=dict)


@dataclass(frozen=True)
class BatchJob:
    opener: Callable[[], Model]
    """Loads the model. It pickles, and equal ones load the same thing."""
    model_digest: str
    options: Options
    output: str
    batch_size: int | None
    rejects: bool
    overwrite: bool
    token: str = ""
    """Tells this job's output folder from any other, once it has claimed that."""


@dataclass(frozen=True)
class Source:
    """An input file, or some images of one folder, as it was when the job started."""

    number: int
    path: str
    size: int
    modified: int
    """For images, a digest of their names, sizes and times."""
    partitions: Mapping[str, Any] = field(default_factory=dict)
    """The columns that folders such as `year=2024` give to all its rows."""
    images: bytes = b""
    """Their names, compressed, as a job may have millions. `path` is the first image."""

    @property
    def files(self) -> list[str]:
        if not self.images:
            return [self.path]
        folder = self.path.removesuffix(split_name(self.path)[1])
        return [folder + os.fsdecode(name) for name in zlib.decompress(self.images).split(b"\0")]


@dataclass(frozen=True)
class RowSpan:
    """Consecutive rows of a file. Rows count from 1."""

    first: int = 1
    count: int | None = None
    """None stands for all the rest."""
    position: Any = None
    """Where the file's reader finds the first."""


def parquet_module() -> Any:
    return extras.require("pyarrow.parquet", "Parquet", "tables")


def brief(value: Any, limit: int = 60) -> str:
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
