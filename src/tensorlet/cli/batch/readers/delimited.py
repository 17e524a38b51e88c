"""CSV, as programs and spreadsheets write it."""

from __future__ import annotations

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from tensorlet.cli.batch import cells, kinds
from tensorlet.cli.batch.job import AmbiguousColumnError, JobError, RowError, RowSpan
from tensorlet.cli.batch.readers.base import Matcher, Record, Selection, Wanted
from tensorlet.cli.batch.readers.text import MAX_ROW_CHARACTERS, TextReader

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 20
_TOTAL = re.compile(r"\b((grand )?tota(l|ls|le|al)|sum|summe|somme|gesamt\w*)\b", re.IGNORECASE)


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
        find = self._without_header if self.options.no_header else self._find_header
        if (found := find(delimiters, start, matcher)) is None:
            return
        (_, self._delimiter, self._spaced, names, self._start), self.selection = found
        self._width, self._places = len(names), [names.index(name) for name in self.selection.names]
        self._names = [name or f"@{place}" for place, name in enumerate(names, 1)]
        self.decimal = self.options.decimal or self._evident_decimal()

    def _without_header(self, delimiters: str, start: Any, matcher: Matcher) -> tuple[_HeaderLine, Selection] | None:
        """The delimiter divides most of the first rows alike. A comma is the last choice, as numbers have them too."""
        choices = []
        for self._delimiter in delimiters:
            rows = []
            with suppress(_QuoteError):
                for record, _ in islice(self._scan(RowSpan(position=start)), 100):
                    rows += [record.content] if isinstance(record.content, list) else []
            for width, count in Counter(map(len, rows)).most_common(1):
                used = max(len(_names(row, False)) for row in rows if len(row) == width)
                spaced = width > 1 and all(cell.startswith(" ") for row in rows for cell in row[1:])
                merit = width > 1, count, self._delimiter != ("," if width > 1 else ";")
                choices.append((merit, self._delimiter, spaced, used, width))
        if not choices:
            return self._find_header(delimiters, start, matcher)  # which tells an empty file from a damaged one
        _, delimiter, spaced, used, width = max(choices, key=lambda choice: choice[0])
        names = list(self.options.names) or [str(place + 1) for place in range(used)]
        if not used <= len(names) <= width:
            raise JobError(f"--names has {len(names)} names, but the rows of {self.path} have {used} cells.")
        return _HeaderLine(0, delimiter, spaced, names, start), matcher(names)

    def divide(self) -> list[RowSpan]:
        spans = super().divide()
        if spans and self.selection.numeric and (rows := self._rows_above_totals(spans[-1])) is not None:
            spans[-1] = replace(spans[-1], count=rows + 1 - spans[-1].first)
        return spans

    def _rows_above_totals(self, last: RowSpan) -> int | None:
        """The last row has totals if a cell says so, and a number that the model takes is the sum of those above it."""
        with self._lines(last.position or self._start) as lines:
            ending = deque((line for line in lines if line.strip(f'{self._delimiter} "\r\n')), 1)
        if not ending or not _TOTAL.search(ending[0]):
            return None
        places = [place for place, name in zip(self._places, self.selection.names) if name in self.selection.numeric]
        sums, latest, record, rows = [0.0] * len(places), [0.0] * len(places), Record([], 0, 0), -1
        terms = [0] * len(places)  # To equal the one number above that is not 0, as a flag may, proves nothing.
        for record in self._records(RowSpan()):
            sums, rows = [total + number for total, number in zip(sums, latest)], rows + 1
            terms = [count + bool(number) for count, number in zip(terms, latest)]
            row = record.content if isinstance(record.content, list) else []
            latest = [self._amount(row[place]) if place < len(row) else 0.0 for place in places]
        added = [(total, given) for total, given, count in zip(sums, latest, terms) if total and count > 1]
        is_labelled = any(_TOTAL.match(cell.strip()) for cell in row)
        if is_labelled and any(math.isclose(total, given, rel_tol=1e-3) for total, given in added):
            self.totals_line = record.line
            return rows
        return None

    def _amount(self, cell: str) -> float:
        number = self._number(cell)
        return number if isinstance(number, float) and math.isfinite(number) else 0.0

    def _number(self, cell: str) -> Any:
        """As the model would get it, or None."""
        with suppress(RowError):
            return cells.numbers([cell], self.decimal, bool(self.options.decimal), False)[0]
        return None

    def _survey(self, wanted: Wanted) -> dict[str, kinds.Kind]:
        names = list(filter(wanted, self._names))
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise JobError(f"{self.path} has two columns called {twice[0]!r}, so --keep cannot copy both.")
        return dict.fromkeys(names) | super()._survey(wanted)

    def _typed(self, content: Any, wanted: Wanted) -> dict[str, Any]:
        self._values(content, ())
        row = {}
        for name, cell in zip(self._names, content):
            if not wanted(name):
                continue
            if self.options.kept.get(name) == kinds.TEXT:
                row[name] = cell
            elif isinstance(value := cells.typed(cell, self.decimal), str) and name in self.selection.numeric:
                row[name] = self._number(cell)  # If it is none, it is filled or its row is bad.
            else:
                row[name] = value
        return row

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
            model = "most rows have" if self.options.no_header else "the header has"
            raise RowError(f"it has {len(content)} cells, and {model} {self._width}{advice}")
        return [content[place] for place in self._places]


class _QuoteError(JobError):
    pass


def _names(row: list[str], spaced: bool) -> list[str]:
    """Spreadsheets save empty columns to the right of a table. Quotation marks after a space are still there."""
    names = [cell.strip().strip('"' if spaced else "") for cell in row]
    while names and not names[-1]:
        names.pop()
    return names
