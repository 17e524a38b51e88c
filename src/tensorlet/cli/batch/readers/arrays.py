""".npy files, whose first axis is the rows. The fields of a structured array are columns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from tensorlet import filesystem
from tensorlet.cli.batch import kinds
from tensorlet.cli.batch.job import JobError, RowSpan
from tensorlet.cli.batch.readers.base import CHUNK_BYTES, WHOLE_ROW, Chunk, Matcher, Reader, Wanted


class NpyReader(Reader):
    format = "npy"

    def _inspect(self, head: bytes, matcher: Matcher) -> None:
        files = filesystem.for_path(self.path)
        with files.open(self.path) as file:
            try:
                old = np.lib.format.read_magic(file) == (1, 0)
                read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                shape, self._by_column, self._dtype = read_header(file)
            except Exception as error:  # The header is parsed as Python, which can fail in many ways.
                raise JobError(f"{self.path} is not a .npy file, or is damaged: {error}") from None
            self._offset = file.tell()
        if self._dtype.hasobject:
            raise JobError(f"{self.path} holds pickled objects, which could run code. Save array.astype(bytes).")
        if not shape or min(shape) < 0 or not self._dtype.itemsize * math.prod(shape[1:]):
            raise JobError(f"{self.path} has shape {list(shape)}, which gives no rows of values.")
        self._rows, self._row_shape = shape[0], shape[1:]
        self._row_bytes = self._dtype.itemsize * math.prod(self._row_shape)
        if (whole := (files.size(self.path) - self._offset) // self._row_bytes) < self._rows:
            raise JobError(
                f"{self.path} is truncated: it should have {self._rows:,} rows, and ends in row {whole + 1}."
            )
        names = self._dtype.names
        self.selection = matcher(names or [WHOLE_ROW])
        types = self._types = {name: self._dtype[name] for name in names} if names else {WHOLE_ROW: self._dtype}
        self.integers = [name for name, dtype in types.items() if dtype.kind in "iu" and np.can_cast(dtype, np.int64)]

    def _survey(self, wanted: Wanted) -> dict[str, kinds.Kind]:
        found = {}
        for name in filter(wanted, self._types):
            dtype = self._types[name].base
            kind: kinds.Kind = {"S": kinds.BYTES, "b": kinds.BOOL, "f": kinds.FLOAT, "i": kinds.LONG}.get(
                dtype.kind, kinds.TEXT
            )
            if self.options.format == "parquet" and dtype.kind in "fiuM":
                import pyarrow

                kind = pyarrow.from_numpy_dtype(dtype)
            for _ in (*self._row_shape, *self._types[name].shape):
                kind = (kind,)
            found[name] = kind
        return found

    def divide(self) -> list[RowSpan]:
        step = self._part_rows(self._row_bytes)
        return [RowSpan(start + 1, min(step, self._rows - start)) for start in range(0, self._rows, step)]

    def _chunks(self, span: RowSpan, rows: int) -> Iterator[Chunk]:
        end = span.first - 1 + (span.count or 0)
        step = rows * max(1, CHUNK_BYTES // (rows * self._row_bytes)) if self._by_column else rows
        with closing(filesystem.for_path(self.path).new_random_access_file(self.path)) as file:
            for start in range(span.first - 1, end, step):
                block = self._read(file, start, min(step, end - start))
                for skip in range(0, len(block), rows):
                    array = block[skip : skip + rows]
                    every = {name: array[name] if array.dtype.names else array for name in self._types}
                    columns = {name: every[name] for name in self.selection.names}
                    yield Chunk(start + skip + 1, len(array), columns, kept=every)

    def _read(self, file: filesystem.RandomAccessFile, start: int, count: int) -> np.ndarray:
        shape, size = (count, *self._row_shape), self._dtype.itemsize
        if not self._by_column:
            data = file.read_exactly(self._offset + start * self._row_bytes, count * self._row_bytes)
            return np.frombuffer(data, self._dtype).reshape(shape)
        # In Fortran order, as pandas often gives, each element of a row is in a stretch of its own.
        places = (self._offset + (element * self._rows + start) * size for element in range(self._row_bytes // size))
        data = b"".join(file.read_exactly(place, count * size) for place in places)
        return np.frombuffer(data, self._dtype).reshape(shape, order="F")
