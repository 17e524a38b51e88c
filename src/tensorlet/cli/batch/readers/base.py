"""What the readers share."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from tensorlet.cli.batch import kinds
from tensorlet.cli.batch.job import Options, RowError, RowSpan, Source
from tensorlet.core.tensors import TensorSpec

WHOLE_ROW = "@row"
"""The column that stands for a whole record, or for a row that has no named parts."""
PART_BYTES = 64 << 20
CHUNK_BYTES = 16 << 20
SAMPLE_ROWS = 1000
ENCODING_ADVICE = "Name the file's encoding with --encoding, such as cp1252 or utf-16-le."

Column = np.ndarray | list[Any]
Wanted = Callable[[str], bool]
"""Says whether `--keep` asks for a column."""


class Matcher(Protocol):
    def __call__(self, names: Sequence[str], beside: Sequence[str] = ()) -> Selection:
        """Finds what the job needs among a file's columns, or raises a JobError.

        The columns `beside` them say something about the file. They are used only where they are named.
        """


class Fill(NamedTuple):
    value: int | float | str
    fixed: bool
    """Whether the input's rows have one size, so that an empty list is a gap too."""
    length: int | None
    """How many values the column has in a row, if that is known and more than one."""


@dataclass(frozen=True)
class Selection:
    """The columns of one file that make each input of the model, and each key, as that file spells them."""

    inputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)
    numeric: Collection[str] = ()
    """The columns that the model takes as numbers."""
    specs: Mapping[str, TensorSpec] = field(default_factory=dict)
    """For each column that the model takes, the input that it goes to."""
    fills: Mapping[str, Fill] = field(default_factory=dict)
    partitions: Collection[str] = ()
    """Those that come from the names of the file's folders."""

    @property
    def names(self) -> list[str]:
        """Those that are to be read from the file."""
        return [name for name in dict.fromkeys([*self.specs, *self.keys.values()]) if name not in self.partitions]


@dataclass
class Chunk:
    """Consecutive rows, by column. A row that could not be read has a fault, and its values mean nothing."""

    first: int
    count: int
    columns: Mapping[str, Column]
    faults: dict[int, str] = field(default_factory=dict)
    lines: Sequence[int] = ()
    kept: Mapping[str, Any] = field(default_factory=dict)
    """What `--keep` copies: columns of values with their own types, or for Parquet's writer, Arrow's arrays."""
    files: Sequence[str] = ()
    """Where each row is a file, their names."""


class Reader:
    """Made once for a file, from a look at its start. It holds nothing open, and pickles."""

    format: ClassVar[str]
    cells_are_text: ClassVar[bool] = False
    decimal: str | None = None
    """The decimal mark of cells that are text, if it is known."""
    integers: Collection[str] = ()
    """The columns that hold integers, which stay integers as keys."""
    key_classes: Mapping[str, Collection[type]] = {}
    """Where a column may mix types, those of each key in the first rows."""
    totals_line: int | None = None
    """The line of a row of totals that `divide` has left out."""
    selection = Selection()
    """Empty if the file is."""

    def __init__(self, source: Source, head: bytes, options: Options, matcher: Matcher) -> None:
        self.source, self.path, self.options = source, source.path, options
        self._inspect(head, matcher)
        whole = [name for name in self.selection.partitions if not isinstance(source.partitions[name], str)]
        self.integers = [*self.integers, *whole]

    def _inspect(self, head: bytes, matcher: Matcher) -> None:
        raise NotImplementedError

    def divide(self) -> list[RowSpan]:
        """The parts of the file. The same file and options always give the same ones."""
        raise NotImplementedError

    def chunks(self, span: RowSpan, rows: int) -> Iterator[Chunk]:
        """The selected and the kept columns, at most `rows` rows at a time."""
        partitions = self.source.partitions
        for chunk in self._chunks(span, rows):
            outer = {name: [partitions[name]] * chunk.count for name in self.selection.partitions}
            chunk.columns = {**chunk.columns, **outer}
            chunk.kept = {
                name: chunk.kept[name] if name in chunk.kept else [partitions.get(name)] * chunk.count
                for name in self.options.kept
            }
            yield chunk

    def _chunks(self, span: RowSpan, rows: int) -> Iterator[Chunk]:
        """With the columns that the file itself has."""
        raise NotImplementedError

    def survey(self, wanted: Wanted) -> dict[str, kinds.Kind]:
        """The kind of each wanted column, which may take a pass over the whole file."""
        own = self._survey(wanted)
        outer = {name: kinds.of_value(value) for name, value in self.source.partitions.items() if wanted(name)}
        return own | {name: kind for name, kind in outer.items() if name not in own}

    def _survey(self, wanted: Wanted) -> dict[str, kinds.Kind]:
        raise NotImplementedError

    def _part_rows(self, row_bytes: float) -> int:
        return max(1, min(self.options.shard_rows, int(PART_BYTES / max(row_bytes, 1))))


class Record(NamedTuple):
    content: Any
    size: int
    line: int


class SequentialReader(Reader):
    """For formats whose rows can only be found by reading from the start, which `divide` does once."""

    compression = ""

    def _scan(self, span: RowSpan) -> Iterator[tuple[Record, Callable[[], Any]]]:
        """Each row from the span's start on, with a function that gives the position after it."""
        raise NotImplementedError

    def _values(self, content: Any, names: Sequence[str]) -> Sequence[Any]:
        """The named columns of a row, or a RowError."""
        raise NotImplementedError

    def _typed(self, content: Any, wanted: Wanted) -> dict[str, Any]:
        """The wanted columns that a row has, each with its own type, or a RowError."""
        raise NotImplementedError

    def _survey(self, wanted: Wanted) -> dict[str, kinds.Kind]:
        found: dict[str, kinds.Kind] = {}
        seen: set[tuple[str, kinds.Kind]] = set()
        for span in self.divide():
            for record in self._records(span):
                with suppress(RowError):
                    for name, value in self._typed(record.content, wanted).items():
                        if (pair := (name, kinds.of_value(value))) not in seen:
                            seen.add(pair)
                            found[name] = kinds.common(found.get(name), pair[1])
        return found

    def _sample(self) -> list[Any]:
        return [record.content for record in next(_groups(self._records(RowSpan()), SAMPLE_ROWS, 1 << 20), [])]

    def _records(self, span: RowSpan) -> Iterator[Record]:
        return (record for record, _ in islice(self._scan(span), span.count))

    def _note_keys(self, rows: Sequence[Mapping[str, Any]]) -> None:
        keys = [name for name in self.selection.keys.values() if name not in self.selection.partitions]
        values = {name: [row[name] for row in rows if row.get(name) is not None] for name in keys}
        self.integers = [name for name in keys if kinds.of_values(values[name]) in (None, kinds.INT, kinds.LONG)]
        self.key_classes = {name: set(map(type, values[name])) for name in keys}

    def divide(self) -> list[RowSpan]:
        if self.compression:  # Each part would have to inflate all that comes before it.
            return [RowSpan()]
        spans, first, count, size, position = [], 1, 0, 0, None
        for record, tell in self._scan(RowSpan()):
            count, size = count + 1, size + record.size
            if count == self.options.shard_rows or size >= PART_BYTES:
                spans.append(RowSpan(first, count, position))
                first, count, size, position = first + count, 0, 0, tell()
        return [*spans, RowSpan(first, count, position)] if count else spans

    def _chunks(self, span: RowSpan, rows: int) -> Iterator[Chunk]:
        first, names = span.first, self.selection.names
        for records in _groups(self._records(span), rows, CHUNK_BYTES):
            table: list[Sequence[Any]] = []
            faults = {}
            for record in records:
                try:
                    table.append(self._values(record.content, names))
                except RowError as error:
                    faults[len(table)] = str(error)
                    table.append([None] * len(names))
            columns = dict(zip(names, map(list, zip(*table))))
            kept = self._kept(records, faults) if self.options.kept else {}
            yield Chunk(first, len(table), columns, faults, [record.line for record in records], kept)
            first += len(table)

    def _kept(self, records: Sequence[Record], faults: dict[int, str]) -> dict[str, list[Any]]:
        rows: list[dict[str, Any]] = [{}] * len(records)
        for place, record in enumerate(records):
            try:
                rows[place] = self._typed(record.content, self.options.kept.__contains__)
            except RowError as error:
                faults.setdefault(place, str(error))
        outer = self.source.partitions
        kept = {name: [row.get(name, outer.get(name)) for row in rows] for name in self.options.kept}
        for name, values in kept.items():
            for place in () if _encodes(values) else range(len(values)):
                if not _encodes(values[place]):
                    faults.setdefault(place, f"column {name!r} has bytes that are not text. {ENCODING_ADVICE}")
        return kept


def _encodes(value: Any) -> bool:
    try:
        json.dumps(value, ensure_ascii=False, default=lambda _: None).encode()
    except UnicodeEncodeError:
        return False
    return True


def _groups(records: Iterable[Record], rows: int, most_bytes: int) -> Iterator[list[Record]]:
    group, size = [], 0
    for record in records:
        group.append(record)
        size += record.size
        if len(group) == rows or size >= most_bytes:
            yield group
            group, size = [], 0
    if group:
        yield group
