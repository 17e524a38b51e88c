"""The formats of shards. Each turns a stream of results into a stream of bytes."""

from __future__ import annotations

import base64
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.cli import files
from tensorlet.cli.batch.job import JobError, parquet_module
from tensorlet.cli.batch.readers.base import Column
from tensorlet.cli.batch.scoring import Results

ROW_GROUP_BYTES = 8 << 20
_NOT_FINITE = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")
_quote_json = json.JSONEncoder(ensure_ascii=False).encode


class Field(NamedTuple):
    """A column of the output, as far as it is declared. `str` is for keys, and `object` for the model's strings."""

    dtype: Any
    shape: Sequence[int | None] | None = ()


Fields = Mapping[str, Field]


def _standard(array: np.ndarray) -> np.ndarray:
    """Complex numbers become pairs, and types that only ml_dtypes has are widened."""
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], axis=-1)
    return array.astype(np.float32) if array.dtype == np.float16 else files.standard(array)


def _encoded(item: bytes) -> str:
    return f'{{"b64":"{base64.b64encode(item).decode()}"}}'


def _json_string(item: str | bytes) -> str:
    try:
        return _quote_json(item if isinstance(item, str) else item.decode())
    except UnicodeDecodeError:
        assert isinstance(item, bytes)
        return _encoded(item)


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
    texts = list(map(_json_string, array.flat)) if array.dtype == object else _number_texts(array)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        texts = [_NOT_FINITE.get(text, text) for text in texts]
    for axis in range(array.ndim - 1, 0, -1):
        size, count = array.shape[axis], int(np.prod(array.shape[:axis]))
        texts = [f"[{','.join(texts[index * size : (index + 1) * size])}]" for index in range(count)]
    return texts


def json_lines(fields: Fields, stream: Iterable[Results]) -> Iterator[bytes]:
    template = "{" + ",".join(_quote_json(name).replace("%", "%%") + ":%s" for name in fields) + "}\n"
    for results in stream:
        yield "".join([template % row for row in zip(*(json_texts(results[name]) for name in fields))]).encode()


def _csv_text(item: str | bytes) -> str:
    """Quoted, and with an apostrophe before what a spreadsheet would run as a formula."""
    text = _text(item)
    if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"'


def _csv_names(name: str, field: Field) -> list[str] | None:
    """A column for each element of a row of known shape. Other rows take one cell, as JSON."""
    if field.shape is None or None in field.shape or 0 in field.shape or np.dtype(field.dtype).kind == "c":
        return None
    sizes: Any = field.shape
    return ["_".join([name, *map(str, index)]) for index in np.ndindex(*sizes)]


def _csv_cells(column: Column, spread: bool) -> list[str]:
    if isinstance(column, list) or (not spread and (column.ndim > 1 or column.dtype.kind == "c")):
        return list(map(_csv_text, json_texts(column)))
    array = _standard(column)
    texts = list(map(_csv_text, array.flat)) if array.dtype == object else _number_texts(array)
    size = len(texts) // len(array)
    return texts if size == 1 else [",".join(texts[start : start + size]) for start in range(0, len(texts), size)]


def delimited(fields: Fields, stream: Iterable[Results]) -> Iterator[bytes]:
    names = {name: _csv_names(name, field) for name, field in fields.items()}
    header = [each for name in fields for each in names[name] or [name]]
    if len(set(header)) < len(header):
        raise JobError(f"The columns of {', '.join(fields)} would share a name in CSV. Choose another --format.")
    yield (",".join(map(_csv_text, header)) + "\n").encode()
    for results in stream:
        columns = [_csv_cells(results[name], names[name] is not None) for name in fields]
        yield "".join([",".join(row) + "\n" for row in zip(*columns)]).encode()


def _arrow_array(column: Column, field: Field) -> Any:
    import pyarrow

    if isinstance(column, list):
        return pyarrow.concat_arrays([_arrow_array(row[np.newaxis], field) for row in column])
    array = _standard(column)
    kind = pyarrow.string() if field.dtype is str else pyarrow.binary() if array.dtype == object else None
    values = pyarrow.array([*map(_text, array)] if field.dtype is str else array.ravel(), kind)
    for axis in range(array.ndim - 1, 0, -1):
        offsets = np.arange(int(np.prod(array.shape[:axis])) + 1, dtype=np.int32) * array.shape[axis]
        values = pyarrow.ListArray.from_arrays(offsets, values)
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

    def batch(results: Mapping[str, Column]) -> Any:
        return pyarrow.record_batch({name: _arrow_array(results[name], field) for name, field in fields.items()})

    batches: list[Any] = []
    size = 0
    for results in stream:
        if size >= ROW_GROUP_BYTES:
            yield pyarrow.Table.from_batches(batches)
            batches, size = [], 0
        batches.append(batch(results))
        size += batches[-1].nbytes + 4096
    nothing = {
        name: np.empty((0, *[1] * len(shape or ())), object if dtype is str else dtype)
        for name, (dtype, shape) in fields.items()
    }
    yield pyarrow.Table.from_batches(batches or [batch(nothing)])


def parquet(fields: Fields, stream: Iterable[Results]) -> Iterator[bytes]:
    module, sink, writer = parquet_module(), io.BytesIO(), None
    try:
        for table in _row_groups(fields, stream):
            writer = writer or module.ParquetWriter(sink, table.schema)
            writer.write_table(table)
            yield _taken(sink)
    finally:
        if writer is not None:
            writer.close()
    yield _taken(sink)


WRITERS: dict[str, Callable[[Fields, Iterable[Results]], Iterator[bytes]]] = {
    "csv": delimited,
    "jsonl": json_lines,
    "parquet": parquet,
}
