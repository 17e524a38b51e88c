"""CSV, as programs and spreadsheets write it."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from tensorlet.cli.batch import cells
from tensorlet.cli.batch.job import AmbiguousColumnError, JobError, RowError, RowSpan
from tensorlet.cli.batch.readers.base import Matcher, Record, Selection
from tensorlet.cli.batch.readers.text import MAX_ROW_CHARACTERS, TextReader

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 20


class _HeaderLine(NamedTuple):
    line: int
    delimiter: str
    spaced: bool
    """Whether a space follows each delimiter, and so is no part of the cells."""
    names: list[str]
    end: Any


class CsvReader(TextReader):
    format, cells_are_text = "csv", True
    _start: Any = None
    """The position after the header."""
    _spaced = False

    def _inspect(self, head: bytes, matcher: Matcher) -> None:
        self._note_compression(head)
        with self._lines(None) as lines:
            declared = re.fullmatch(r'"?sep=(.)"?\s*', next(iter(lines), ""), re.IGNORECASE)  # as Excel knows it
            start = lines.tell() if declared else None
        delimiters = self.options.delimiter or (declared[1] if declared else DELIMITERS)
        if (found := self._find_header(delimiters, start, matcher)) is None:
            return
        (_, self._delimiter, self._spaced, names, self._start), self.selection = found
        self._width, self._places = len(names), [names.index(name) for name in self.selection.names]
        self.decimal = self.options.decimal or self._evident_decimal()

    def _evident_decimal(self) -> str | None:
        """The mark that the first rows' numbers agree on. Semicolons are a reason not to assume a point."""
        places = [place for place, name in zip(self._places, self.selection.names) if name in self.selection.numeric]
        rows = [row for row in self._sample() if isinstance(row, list) and len(row) >= self._width]
        marks = cells.decimal_marks(row[place] for row in rows for place in places)
        return marks.pop() if len(marks) == 1 else None if marks or self._delimiter == ";" else "."

    def _candidates(self, delimiter: str, start: Any) -> Iterator[_HeaderLine]:
        """The first rows that are fuller than all above them, which could be titles but not a table's own rows."""
        self._delimiter, fullest = delimiter, 0
        with suppress(_QuoteError):  # If this is the file's delimiter, reading its rows raises it again.
            for record, tell in islice(self._scan(RowSpan(position=start)), MAX_TITLE_ROWS + 1):
                row = record.content
                if isinstance(row, list) and (filled := sum(bool(cell.strip()) for cell in row)) > fullest:
                    fullest, spaced = filled, len(row) > 1 and all(cell.startswith(" ") for cell in row[1:])
                    yield _HeaderLine(record.line, delimiter, spaced, _names(row, spaced), tell())

    def _find_header(self, delimiters: str, start: Any, matcher: Matcher) -> tuple[_HeaderLine, Selection] | None:
        """The first row that has the columns, under the delimiter that gives it most. An empty file has none."""
        candidates = [header for delimiter in delimiters for header in self._candidates(delimiter, start)]
        failure = None
        for header in sorted(candidates, key=lambda header: (header.line, -len(header.names))):
            try:
                return header, matcher(header.names)
            except AmbiguousColumnError:
                raise
            except JobError as error:
                failure = failure or JobError(f"{error} (That is line {header.line}, divided at {header.delimiter!r}.)")
        with self._lines(start) as lines:
            if failure or any(line.strip(f'{delimiters} "\r\n') for line in lines):
                raise failure or JobError(f"{self.path}: a quotation mark in the header is out of place.")
        return None

    def _scan(self, span: RowSpan) -> Iterator[tuple[Record, Callable[[], Any]]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        with self._lines(span.position or self._start) as lines:
            rows = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=self._spaced, strict=True)
            tell = lines.tell
            while True:
                line = lines.number + 1
                try:
                    row = next(rows)
                except StopIteration:
                    return
                except csv.Error as error:
                    if lines.number > line:  # Nobody can tell how many rows it has swallowed.
                        message = f"a quotation mark opens a cell that is not closed properly ({error})"
                        raise _QuoteError(f"{self.path}, line {line}: {message}.") from None
                    yield Record(RowError(f"a quotation mark is out of place ({error})"), 0, line), tell
                else:
                    if size := len("".join(row).strip()):
                        yield Record(row, size + len(row), line), tell

    def _values(self, content: Any, names: Sequence[str]) -> Sequence[Any]:
        if isinstance(content, RowError):
            raise content
        if len(content) != self._width and (len(content) < self._width or "".join(content[self._width :]).strip()):
            commas = len(content) > self._width and self._delimiter == ","
            advice = "; quote cells that hold commas, or give --delimiter" if commas else ""
            raise RowError(f"it has {len(content)} cells, and the header has {self._width}{advice}")
        return [content[place] for place in self._places]


class _QuoteError(JobError):
    pass


def _names(row: list[str], spaced: bool) -> list[str]:
    """Spreadsheets save empty columns to the right of a table. Quotation marks after a space are still there."""
    names = [cell.strip().strip('"' if spaced else "") for cell in row]
    while names and not names[-1]:
        names.pop()
    return names
