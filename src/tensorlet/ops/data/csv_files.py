"""The dataset of the records in CSV files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import as_text
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.data.readers import chunks_of, compression_of, of_files
from tensorlet.ops.data.recipes import Element, Recipe, kept, stage
from tensorlet.ops.data.sources import rows
from tensorlet.ops.io.decoding import decode_csv

_AT_ONCE = 512

_NO_COLUMNS = np.zeros(0, np.int64)


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """With their ends."""
    last = b""
    for chunk in chunks:
        *whole, last = (last + chunk).splitlines(keepends=True)
        yield from whole
    yield from [last] if last else ()


def _records(lines: Iterator[bytes], delimiter: bytes, quotes: bool) -> Iterator[bytes]:
    """A line that ends within a quoted field goes on in the next."""
    mark, inside = re.escape(delimiter), rb'"(?:[^"]|"")*+'
    is_open = re.compile(rb'(?:(?:%s"|[^"%s][^%s]*+|)%s)*+%s' % (inside, mark, mark, mark, inside)).fullmatch
    for line in lines:
        if quotes and b'"' in line and is_open(line):
            parts = [line]
            for part in lines:
                parts.append(part)
                if not is_open(b'"' + part):
                    break
            line = b"".join(parts)
        yield line.rstrip(b"\r\n") or (b'""' if quotes else b"")


@stage("CSVDataset", "CSVDatasetV2", "ExperimentalCSVDataset")
def from_csv(
    context: Context,
    filenames: np.ndarray,
    compression_type: Any,
    buffer_size: Any,
    header: np.ndarray,
    field_delim: np.ndarray,
    use_quote_delim: np.ndarray,
    na_value: np.ndarray,
    select_cols: np.ndarray,
    defaults: Element,
    exclude_cols: np.ndarray = _NO_COLUMNS,
    *,
    output_types: Sequence[DType],
) -> Recipe:
    compression, skipped = compression_of(compression_type), int(scalar_item(header, "header"))
    delimiter, quotes = scalar_item(field_delim, "field_delim"), scalar_item(use_quote_delim, "use_quote_delim")
    chosen, left_out = select_cols.ravel().tolist(), set(exclude_cols.ravel().tolist())
    if chosen and left_out:
        raise invalid("Either select_cols or exclude_cols should be empty")
    defaults = list(kept(context, defaults))
    places = [n for n in range(len(defaults) + len(left_out)) if n not in left_out][: len(defaults)]
    for place in sorted(left_out):  # They are read as strings, so that a record with other fields is still refused.
        if 0 <= place <= len(defaults):
            defaults.insert(place, np.array(b"", object))
    form = {"field_delim": as_text(delimiter), "use_quote_delim": quotes, "select_cols": tuple(chosen)}
    form["na_value"] = as_text(scalar_item(na_value, "na_value"))

    def parsed(records: list[bytes]) -> Iterator[Element]:
        columns = decode_csv(context, np.array(records, object), defaults, **form)
        return rows([columns[place] for place in places], output_types)

    def alone(path: str, record: bytes) -> Element:
        try:
            return next(parsed([record]))
        except errors.InvalidArgumentError as error:
            raise invalid(f"{path} has the record {record!r:.200}. {error.message}") from None

    def groups(path: str) -> Iterator[Iterator[Element]]:
        """Where some record is bad, each is parsed in its turn, so that only that one is lost."""
        records = islice(_records(_lines(chunks_of(path, compression)), delimiter, quotes), skipped, None)
        while group := list(islice(records, _AT_ONCE)):
            try:
                elements = parsed(group)
            except errors.InvalidArgumentError:
                elements = map(partial(alone, path), group)
            yield elements

    parsed([])  # which checks the settings
    return of_files(context, filenames, lambda _, path: chain.from_iterable(groups(path)))
