"""From a file's columns to the arrays that the model takes, and to keys. Any misfit is a RowError."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from tensorlet.cli.batch import cells
from tensorlet.cli.batch.job import RowError, brief
from tensorlet.cli.batch.readers.base import ENCODING_ADVICE, Column, Reader
from tensorlet.cli.terminal import shape_text
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.tensors import TensorSpec, to_array

_NOT_LIKE_TEXT = re.compile(r"-?(\d+(\.\d+)?(e[-+]\d+)?|inf)|nan|True|False|\[.*\]|\{.*\}|b'.*'", re.DOTALL)
"""How a key that is not text may be spelled."""


def row_shape(spec: TensorSpec) -> list[int | None] | None:
    return None if spec.shape.rank is None else spec.shape.as_list()[1:]


def to_input(reader: Reader, name: str, spec: TensorSpec, columns: Mapping[str, Column]) -> np.ndarray:
    """The rows of one input, along the first axis."""
    names, shape, parts = reader.selection.inputs[name], row_shape(spec), []
    for column in names:
        try:
            values = columns[column]
            if column in reader.selection.partitions and spec.dtype is dtypes.string:
                values = [value if value is None else str(value) for value in values]
            parts.append(_array(reader, values, spec.dtype, listed=bool(shape) and shape != [1]))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            reason = f"it has bytes that are not text. {ENCODING_ADVICE}" if isinstance(error, UnicodeError) else error
            raise RowError(f"column {column!r}, for the {spec.dtype.name} input {name!r}: {reason}") from None
    array = parts[0] if len(parts) == 1 else np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
    if shape is None:
        return array
    if (fitted := _fitted(array.shape[1:], shape)) is None:
        wanted, given = shape_text(shape), shape_text(array.shape[1:])
        raise RowError(f"the input {name!r} takes rows of shape {wanted}, and this one has {given}")
    return array.reshape(len(array), *fitted)


def _fitted(given: Sequence[int], wanted: Sequence[int | None]) -> list[int] | None:
    """Axes of size 1 may come and go, and a flat list may be folded. Nothing else is reshaped."""
    if len(given) == len(wanted) and all(size in (None, have) for have, size in zip(given, wanted)):
        return list(given)
    long = [size for size in given if size != 1]
    needed = [size for size in wanted if size != 1]
    if len(long) == len(needed) and all(size in (None, have) for have, size in zip(long, needed)):
        return [1 if size == 1 else long.pop(0) for size in wanted]
    total, known = math.prod(given), math.prod(size for size in wanted if size is not None)
    if (
        len(given) > 1
        or wanted.count(None) > 1
        or not known
        or total % known
        or (None not in wanted and total != known)
    ):
        return None
    return [total // known if size is None else size for size in wanted]


def _array(reader: Reader, column: Column, dtype: DType, listed: bool) -> np.ndarray:
    if isinstance(column, list) and None in column:
        raise RowError("it has no value; see --fill")
    if dtype is dtypes.string:
        if reader.cells_are_text and listed:
            column = [json.loads(cell) if cell.startswith('["') else cell for cell in column]
        return _strings(column)
    if reader.cells_are_text and isinstance(column, list):
        column = cells.numbers(column, reader.decimal, bool(reader.options.decimal), not dtype.is_floating)
    return _numbers(column, dtype, reader.options.decimal)


def _strings(column: Column) -> np.ndarray:
    array = np.array(column, object)
    items = array.ravel().tolist()
    if strange := [item for item in items if not isinstance(item, str | bytes)]:
        raise RowError(f"{brief(strange[0])} is not text")
    return np.array([item.encode() if isinstance(item, str) else item for item in items], object).reshape(array.shape)


def _numbers(column: Column, dtype: DType, mark: str | None) -> np.ndarray:
    try:
        array = np.asarray(column)
    except ValueError:
        raise RowError("its lists are of unequal lengths") from None
    if array.dtype.kind in "mM":
        raise RowError("a time is not a number")
    if array.dtype.kind not in "biufc":
        items = cells.numbers(np.array(column, object).ravel().tolist(), mark or ".", bool(mark), not dtype.is_floating)
        if strange := [item for item in items if not isinstance(item, int | float | Decimal)]:
            raise RowError(f"{brief(strange[0])} is not a number")
        if not (dtype.is_floating or dtype.is_complex):  # A decimal has more digits than a float.
            return _whole(items, dtype).reshape(array.shape)
        array = np.array(items, np.float64).reshape(array.shape)
    if array.dtype == dtype.storage:
        return array
    if (dtype.is_floating or dtype.is_complex) and array.dtype.kind != "c":
        with np.errstate(over="ignore"):
            rounded = array.astype(dtype.storage)
        if np.isinf(rounded).any() and (lost := np.isinf(rounded) & np.isfinite(array)).any():
            raise RowError(f"{array[lost][0]} is too large")
        return rounded
    if dtype.is_complex:
        return to_array(array, dtype)
    with np.errstate(invalid="ignore"):
        exact = array.real.astype(dtype.storage)
    wrong = exact != array
    if array.dtype.kind == "f":
        wrong |= np.abs(array, dtype=np.float64) >= 2.0**53  # It may have been rounded on its way here.
    if wrong.any():
        raise RowError(f"{array[wrong][0]} does not fit that type")
    return exact


def _whole(items: Sequence[Any], dtype: DType) -> np.ndarray:
    low, high = (0, 1) if dtype.is_bool else (dtype.min, dtype.max)
    for item in items:
        if not low <= item <= high or item != int(item) or (isinstance(item, float) and abs(item) >= 2**53):
            raise RowError(f"{item} does not fit that type")
    return np.array([*map(int, items)], dtype.storage)


def to_key(reader: Reader, name: str, column: Column) -> np.ndarray:
    """Keys are int64 where the file has integers, and otherwise text. Bytes stay bytes, as they may not be UTF-8."""
    items = column.tolist() if isinstance(column, np.ndarray) else column
    if None in items:
        raise RowError(f"the key {name!r} has no value")
    if name not in reader.integers:
        return np.fromiter(_keys_as_text(reader, name, items), object, len(items))
    if strange := [item for item in items if type(item) is not int or not -(2**63) <= item < 2**63]:
        raise RowError(f"the key {name!r} is {brief(strange[0])}, but in the file's first rows it is an int64")
    return np.array(items, np.int64)


def _keys_as_text(reader: Reader, name: str, items: Sequence[Any]) -> Iterator[Any]:
    """In a column that mixes types, 1 and "1" must not come out alike. Only JSON Lines can hold both."""
    classes = reader.key_classes.get(name) if reader.options.version > 1 else None
    for item in items:
        text = _key_text(name, item)
        if classes is not None:
            is_text, had_others = isinstance(item, str | bytes), any(kind not in (str, bytes) for kind in classes)
            if reader.options.format == "jsonl" and (str in classes or bytes in classes):
                text = text if is_text else item
            elif _NOT_LIKE_TEXT.fullmatch(os.fsdecode(text)) if is_text and had_others else not (is_text or had_others):
                raise RowError(
                    f"the key {name!r} is {brief(item)}, but the file's first rows have "
                    f"{'numbers' if is_text else 'only text'} there, and 1 and '1' would be written alike. "
                    "If that does no harm, copy it with --keep"
                )
        yield text


def _key_text(name: str, item: Any) -> str | bytes:
    if isinstance(item, bytes):
        return item
    try:
        (text := str(item)).encode()
    except UnicodeEncodeError:
        raise RowError(f"the key {name!r} has bytes that are not text. {ENCODING_ADVICE}") from None
    return text
