"""Parquet, through pyarrow. Only the columns that the job uses are read."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorlet import filesystem
from tensorlet.cli.batch.job import JobError, RowSpan, parquet_module
from tensorlet.cli.batch.kinds import Kind
from tensorlet.cli.batch.readers.base import PART_BYTES, Chunk, Matcher, Reader, Wanted

MAX_PARTS_OF_A_GROUP = 16
"""A part that starts inside a row group has to decode the rows before it."""


class ParquetReader(Reader):
    format = "parquet"

    @contextmanager
    def _open(self) -> Iterator[Any]:
        parquet = parquet_module()
        import pyarrow

        with filesystem.for_path(self.path).open(self.path) as file:
            try:
                yield parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            except (pyarrow.ArrowException, OSError) as error:
                raise JobError(f"{self.path} is not a Parquet file, or is damaged: {error}") from None

    def _inspect(self, head: bytes, matcher: Matcher) -> None:
        with self._open() as table:
            schema = table.schema_arrow
        from pyarrow import types

        from tensorlet.cli.batch.readers import arrow

        self.selection = matcher(schema.names)
        self._kept = [name for name in self.options.kept if name in schema.names]
        for name in self.selection.names + (self._kept if self.options.format != "parquet" else []):
            if reason := arrow.unfit(schema.field(name).type, name in self.selection.numeric):
                raise JobError(f"{self.path}: the column {name!r} {reason}.")
        kinds = {name: schema.field(name).type for name in self.selection.names}
        self.integers = [name for name, kind in kinds.items() if types.is_integer(kind) and not types.is_uint64(kind)]

    def _survey(self, wanted: Wanted) -> dict[str, Kind]:
        with self._open() as table:
            fields = [field for field in table.schema_arrow if wanted(field.name)]
        if len(found := {field.name: field.type for field in fields}) < len(fields):
            raise JobError(f"{self.path} has two columns of one name, so --keep cannot copy both.")
        return found

    def divide(self) -> list[RowSpan]:
        """Small row groups are joined and large ones cut. A position is a group, and the rows to skip in it."""
        with self._open() as table:
            groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
        spans: list[RowSpan] = []
        first, room_rows, room_bytes = 1, 0, 0
        for index, group in enumerate(groups):
            rows, size = group.num_rows, group.total_byte_size
            if not rows:
                continue
            if rows <= room_rows and size <= room_bytes:
                last = spans.pop()
                spans.append(RowSpan(last.first, first + rows - last.first, last.position))
                room_rows, room_bytes = room_rows - rows, room_bytes - size
            else:
                step = max(self._part_rows(size / rows), math.ceil(rows / MAX_PARTS_OF_A_GROUP))
                spans += [RowSpan(first + skip, min(step, rows - skip), (index, skip)) for skip in range(0, rows, step)]
                room_rows, room_bytes = self.options.shard_rows - rows, PART_BYTES - size
            first += rows
        return spans

    def _chunks(self, span: RowSpan, rows: int) -> Iterator[Chunk]:
        (start, skip), names = span.position, self.selection.names
        first, end = span.first, span.first + (span.count or 0)
        from tensorlet.cli.batch.readers import arrow

        with self._open() as table:
            for group in range(start, table.num_row_groups):
                for batch in table.iter_batches(rows, [group], [*dict.fromkeys(names + self._kept)], use_threads=False):
                    batch, skip = batch.slice(min(skip, len(batch)), end - first), max(skip - len(batch), 0)
                    if len(batch):
                        faults: dict[int, str] = {}
                        columns = {name: arrow.column(name, batch.column(name), faults) for name in names}
                        kept = {name: batch.column(name) for name in self._kept}
                        if self.options.format != "parquet":
                            kept = {name: arrow.for_text(name, array, faults) for name, array in kept.items()}
                        yield Chunk(first, len(batch), columns, faults, kept=kept)
                    if (first := first + len(batch)) == end:
                        return
