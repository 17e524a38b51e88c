"""What the readers share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tensorlet.cli.batch.job import Options, RowError, RowSpan

WHOLE_ROW = "@row"
"""The column that stands for a whole record, or for a row that has no named parts."""
PART_BYTES = 64 << 20
CHUNK_BYTES = 16 << 20
SAMPLE_ROWS = 1000

Column = np.ndarray | list[Any]
Matcher = Callable[[Sequence[str]], "Selection"]
"""Finds what the job needs among a file's columns, or raises a JobError."""


@dataclass(frozen=True)
class Selection:
    """The columns of one file that make each input of the model, and each key, as that file spells them."""

    inputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)
    numeric: Collection[str] = ()
    """The columns that the model takes as numbers."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(name for names in self.inputs.values() for name in names), *self.keys.values()]))


@dataclass
class Chunk:
    """Consecutive rows, by column. A row that could not be read has a fault, and its values mean nothing."""

    first: int
    count: int
    columns: Mapping[str, Column]
    faults: dict[int, str] = field(default_factory=dict)
    lines: Sequence[int] = ()


class Reader:
    """Made once for a file, from a look at its start. It holds nothing open, and pickles."""

    format: ClassVar[str]
    cells_are_text: ClassVar[bool] = False
    decimal: str | None = None
    """The decimal mark of cells that are text, if it is known."""
    integers: Collection[str] = ()
    """The columns that hold integers, which stay integers as keys."""
    selection = Selection()
    """Empty if the file is."""

    def __init__(self, path: str, head: bytes, options: Options, matcher: Matcher) -> None:
        self.path, self.options = path, options
        self._inspect(head, matcher)

    def _inspect(self, head: bytes, matcher: Matcher) -> None:
        raise NotImplementedError

    def divide(self) -> list[RowSpan]:
        """The parts of the file. The same file and options always give the same ones."""
        raise NotImplementedError

    def chunks(self, span: RowSpan, rows: int) -> Iterator[Chunk]:
        """The selected columns, at most `rows` rows at a time."""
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

    def _sample(self) -> list[Any]:
        return [record.content for record in next(_groups(self._records(RowSpan()), SAMPLE_ROWS, 1 << 20), [])]

    def _records(self, span: RowSpan) -> Iterator[Record]:
        return (record for record, _ in islice(self._scan(span), span.count))

    def _note_integers(self, rows: Sequence[Mapping[str, Any]]) -> None:
        def holds_integers(name: str) -> bool:
            values = [row[name] for row in rows if row.get(name) is not None]
            return all(type(value) is int and -(2**63) <= value < 2**63 for value in values)

        self.integers = list(filter(holds_integers, self.selection.keys.values()))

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

    def chunks(self, span: RowSpan, rows: int) -> Iterator[Chunk]:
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
            yield Chunk(first, len(table), columns, faults, [record.line for record in records])
            first += len(table)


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
