"""The formats of shards. Each turns a stream of results into a stream of bytes."""

from __future__ import annotations

import base64
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from tensorlet.cli import files
from tensorlet.cli.batch import kinds
from tensorlet.cli.batch.job import VERSION, JobError, parquet_module
from tensorlet.cli.batch.readers.base import Column
from tensorlet.cli.batch.scoring import Results

FORMATS = "csv", "jsonl", "parquet"
ROW_GROUP_BYTES = 8 << 20
_NOT_FINITE = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}
_FORMULA = r"\s*[=+\-@]|[\t\r]"
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")
_quote_json = json.JSONEncoder(ensure_ascii=False).encode


class Field(NamedTuple):
    """A column of the output, as far as it is declared. `str` is for keys, and `object` for the model's strings."""

    dtype: Any
    shape: Sequence[int | None] | None = ()


class Kept(NamedTuple):
    """A column of the input, which is copied."""

    kind: kinds.Kind


Fields = Mapping[str, Field | Kept]


class Marker:
    """Quotes text for CSV. What a spreadsheet would run as a formula gets an apostrophe in front.

    So does what starts with an apostrophe, which makes taking one off the way back.
    """

    def __init__(self, version: int = VERSION) -> None:
        self._needs_mark = re.compile(f"'|{_FORMULA}" if version > 1 else f"'*({_FORMULA})").match
        self.count = 0

    def __call__(self, item: str | bytes) -> str:
        text = _text(item)
        if self._needs_mark(text) and not _SIGNED_NUMBER.fullmatch(text):
            text, self.count = f"'{text}", self.count + 1
        return '"' + text.replace('"', '""') + '"'


def _standard(array: np.ndarray) -> np.ndarray:
    """Complex numbers become pairs, and types that only ml_dtypes has are widened."""
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    return array.astype(np.float32) if array.dtype == np.float16 else files.standard(array)


def _encoded(item: bytes) -> str:
    return f'{{"b64":"{base64.b64encode(item).decode()}"}}'


def _json_value(item: Any) -> str:
    """What JSON has no type for, such as a date, is text."""
    if isinstance(item, str):
        return _quote_json(item)
    if isinstance(item, bytes):
        try:
            return _quote_json(item.decode())
        except UnicodeDecodeError:
            return _encoded(item)
    if item is None or isinstance(item, bool):
        return json.dumps(item)
    if isinstance(item, int | float | Decimal):
        return _NOT_FINITE.get(text := str(item), text)
    if isinstance(item, dict):
        return "{" + ",".join(f"{_quote_json(key)}:{_json_value(value)}" for key, value in item.items()) + "}"
    return f"[{','.join(map(_json_value, item))}]" if isinstance(item, list | tuple) else _quote_json(str(item))


def _objects(column: Any) -> list[Any]:
    """The values of a kept column. Python has no float32, and would show more digits than that has."""
    if isinstance(column, list):
        return column
    if not isinstance(column, np.ndarray):
        return column.to_pylist()
    if column.dtype.kind in "mM":
        return column.astype(str).tolist()
    return (column.astype(str).astype(float) if column.dtype.kind == "f" else column).tolist()


def _plain_text(item: Any) -> str:
    if isinstance(item, str | bytes):
        return _text(item)
    return _json_value(item) if isinstance(item, bool | dict | list | tuple) else str(item)


def _text(item: str | bytes) -> str:
    """For where only text can stand. Text that looks like encoded bytes is encoded too, so that no two are confused."""
    try:
        text = item if isinstance(item, str) else item.decode()
    except UnicodeDecodeError:
        assert isinstance(item, bytes)
        return _encoded(item)
    return _encoded(text.encode()) if text.startswith('{"b64":"') else text


def _number_texts(array: np.ndarray) -> list[str]:
    """The fewest digits that give the same number back in its own type."""
    if array.dtype.kind == "b":
        return np.where(array, "true", "false").ravel().tolist()
    return array.astype(str).ravel().tolist() if array.dtype.kind == "f" else list(map(str, array.ravel().tolist()))


def json_texts(column: Column) -> list[str]:
    if isinstance(column, list):
        return [json_texts(row[np.newaxis])[0] for row in column]
    array = _standard(column)
    texts = list(map(_json_value, array.flat)) if array.dtype == object else _number_texts(array)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        texts = [_NOT_FINITE.get(text, text) for text in texts]
    for axis in range(array.ndim - 1, 0, -1):
        size, count = array.shape[axis], int(np.prod(array.shape[:axis]))
        texts = [f"[{','.join(texts[index * size : (index + 1) * size])}]" for index in range(count)]
    return texts


def _json_lines(fields: Fields, stream: Iterable[Results]) -> Iterator[bytes]:
    template = "{" + ",".join(_quote_json(name).replace("%", "%%") + ":%s" for name in fields) + "}\n"
    for results in stream:
        columns = [
            map(_json_value, _objects(results[name])) if isinstance(field, Kept) else json_texts(results[name])
            for name, field in fields.items()
        ]
        yield "".join([template % row for row in zip(*columns)]).encode()


def _csv_names(name: str, field: Field) -> list[str] | None:
    """A column for each element of a row of known shape. Other rows take one cell, as JSON."""
    if field.shape is None or None in field.shape or 0 in field.shape or np.dtype(field.dtype).kind == "c":
        return None
    sizes: Any = field.shape
    return ["_".join([name, *map(str, index)]) for index in np.ndindex(*sizes)]


def _csv_cells(column: Column, spread: bool, quoted: Marker) -> list[str]:
    if isinstance(column, list) or (not spread and (column.ndim > 1 or column.dtype.kind == "c")):
        return list(map(quoted, json_texts(column)))
    array = _standard(column)
    texts = list(map(quoted, array.flat)) if array.dtype == object else _number_texts(array)
    size = len(texts) // len(array)
    return texts if size == 1 else [",".join(texts[start : start + size]) for start in range(0, len(texts), size)]


def _kept_cell(item: Any, quoted: Marker) -> str:
    if item is None or isinstance(item, int | float | Decimal):
        return "" if item is None else _plain_text(item)
    return quoted(item if isinstance(item, str | bytes) else _plain_text(item))


def _delimited(fields: Fields, stream: Iterable[Results], quoted: Marker) -> Iterator[bytes]:
    names = {name: None if isinstance(field, Kept) else _csv_names(name, field) for name, field in fields.items()}
    header = [each for name in fields for each in names[name] or [name]]
    if len(set(header)) < len(header):
        raise JobError(f"The columns of {', '.join(fields)} would share a name in CSV. Choose another --format.")
    yield (",".join(map(quoted, header)) + "\n").encode()
    quoted.count = 0  # The header is the same in every shard.
    for results in stream:
        columns = [
            [_kept_cell(item, quoted) for item in _objects(results[name])]
            if isinstance(field, Kept)
            else _csv_cells(results[name], names[name] is not None, quoted)
            for name, field in fields.items()
        ]
        yield "".join([",".join(row) + "\n" for row in zip(*columns)]).encode()


def _as_kind(item: Any, kind: kinds.Kind) -> Any:
    """A value of a narrower kind, as pyarrow wants it."""
    if item is None:
        return None
    if isinstance(kind, tuple):
        return [_as_kind(each, kind[0]) for each in (item if isinstance(item, list) else [item])]
    if kind == kinds.TEXT:
        return item if isinstance(item, str) else _plain_text(item)
    return float(item) if kind == kinds.FLOAT else item


def _kept_array(name: str, column: Any, kind: kinds.Kind) -> Any:
    import pyarrow

    wanted = kinds.as_arrow(kind)
    try:
        if isinstance(column, np.ndarray) and column.dtype.kind in "biufM" and kind != kinds.TEXT:
            column = _nested(pyarrow.array(column.astype(column.dtype.newbyteorder("=")).ravel()), column.shape)
        if isinstance(column, pyarrow.Array) and kind != kinds.TEXT:
            return column if column.type == wanted else column.cast(wanted)
        own = kind if isinstance(kind, str | tuple) else kinds.of_values(_objects(column))
        if own is None:
            return pyarrow.nulls(len(column), wanted)
        return pyarrow.array([_as_kind(item, own) for item in _objects(column)], kinds.as_arrow(own)).cast(wanted)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise JobError(
            f"The column {name!r} has other types in other files, and not all its values fit {wanted}: {error}. "
            "Leave it out of --keep, or choose another --format."
        ) from None


def _arrow_array(column: Column, field: Field) -> Any:
    import pyarrow

    if isinstance(column, list):
        return pyarrow.concat_arrays([_arrow_array(row[np.newaxis], field) for row in column])
    array = _standard(column)
    kind = pyarrow.string() if field.dtype is str else pyarrow.binary() if array.dtype == object else None
    values = pyarrow.array([*map(_text, array)] if field.dtype is str else array.ravel(), kind)
    return _nested(values, array.shape)


def _nested(values: Any, shape: Sequence[int]) -> Any:
    import pyarrow

    for axis in range(len(shape) - 1, 0, -1):
        values = pyarrow.ListArray.from_arrays(
            np.arange(math.prod(shape[:axis]) + 1, dtype=np.int32) * shape[axis], values
        )
    return values


def _taken(sink: io.BytesIO) -> bytes:
    """Empties it. pyarrow counts its position by itself."""
    data = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return data


def _row_groups(fields: Fields, stream: Iterable[Results]) -> Iterator[Any]:
    """At least one table, so that a shard without rows has a schema too."""
    import pyarrow

    def batch(results: Results) -> Any:
        arrays = {
            name: _kept_array(name, results[name], field.kind)
            if isinstance(field, Kept)
            else _arrow_array(results[name], field)
            for name, field in fields.items()
        }
        return pyarrow.record_batch(arrays)

    batches: list[Any] = []
    size = 0
    for results in stream:
        if size >= ROW_GROUP_BYTES:
            yield pyarrow.Table.from_batches(batches)
            batches, size = [], 0
        batches.append(batch(results))
        size += batches[-1].nbytes + 4096
    nothing = {
        name: pyarrow.nulls(0, kinds.as_arrow(field.kind))
        if isinstance(field, Kept)
        else np.empty((0, *[1] * len(field.shape or ())), object if field.dtype is str else field.dtype)
        for name, field in fields.items()
    }
    yield pyarrow.Table.from_batches(batches or [batch(nothing)])


def parquet_bytes(tables: Iterable[Any]) -> Iterator[bytes]:
    module, sink, writer = parquet_module(), io.BytesIO(), None
    try:
        for table in tables:
            writer = writer or module.ParquetWriter(sink, table.schema)
            writer.write_table(table)
            yield _taken(sink)
    finally:
        if writer is not None:
            writer.close()
    yield _taken(sink)


def encode(output_format: str, fields: Fields, stream: Iterable[Results], marker: Marker) -> Iterator[bytes]:
    if output_format == "parquet":
        return parquet_bytes(_row_groups(fields, stream))
    return _delimited(fields, stream, marker) if output_format == "csv" else _json_lines(fields, stream)
