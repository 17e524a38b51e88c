"""What a job consists of. All of it is small, and travels to the workers with each task."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.base import extras
from tensorlet.base.redaction import RedactedError
from tensorlet.core.tensors import TensorSpec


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


@dataclass(frozen=True)
class BatchJob:
    opener: Callable[[], Model]
    """Loads the model. It pickles, and equal ones load the same thing."""
    model_digest: str
    options: Options
    output: str
    batch_size: int | None
    rejects: bool
    token: str = ""
    """Tells this job's output folder from any other, once it has claimed that."""


@dataclass(frozen=True)
class Source:
    """An input file, as it was when the job started."""

    number: int
    path: str
    size: int
    modified: int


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
