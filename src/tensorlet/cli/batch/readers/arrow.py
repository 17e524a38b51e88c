"""From Arrow's arrays to columns. Importing this needs pyarrow."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow
from pyarrow import types

from tensorlet.cli.batch.readers.base import Column


def _within(kind: Any) -> Iterator[Any]:
    """A type, and all that it is made of."""
    yield kind
    if isinstance(kind, pyarrow.BaseExtensionType):
        yield from _within(kind.storage_type)
    else:
        for index in range(kind.num_fields):
            yield from _within(kind.field(index).type)


def _has_nanoseconds(kind: Any) -> bool:
    return types.is_temporal(kind) and getattr(kind, "unit", None) == "ns"


def unfit(kind: Any, as_numbers: bool) -> str | None:
    """Why a column's values would be taken for something else, if they would."""
    _, *parts = every = list(_within(kind))
    if as_numbers and any(map(types.is_map, every)):
        return f"is a {kind}, and the model takes numbers"
    if any(map(_has_nanoseconds, parts)):
        return f"is a {kind}, and times in nanoseconds can be read only as a column of their own"
    return None


def column(name: str, array: Any, faults: dict[int, str]) -> Column:
    """Adds to `faults` the rows that Python cannot hold, such as a date after the year 9999."""
    if (dense := _dense(array)) is not None:
        return dense
    with suppress(ValueError, OverflowError):
        return _objects(array)
    values: list[Any] = [None] * len(array)
    for place in range(len(array)):
        try:
            (values[place],) = _objects(array.slice(place, 1))
        except (ValueError, OverflowError) as error:
            reason = "it has text that is not UTF-8" if isinstance(error, UnicodeError) else error
            faults.setdefault(place, f"column {name!r} cannot be read: {reason}")
    return values


def for_text(name: str, array: Any, faults: dict[int, str]) -> Column:
    """As `column`. Beside nulls a float32 becomes a Python float, which must not show more digits than it has."""
    if types.is_float32(array.type) and array.null_count:
        array = array.cast(pyarrow.string()).cast(pyarrow.float64())
    return column(name, array, faults)


def _dense(array: Any) -> np.ndarray | None:
    """Numbers, or lists of them that are all of one length, without going through Python objects."""
    kind = array.type
    if array.null_count:
        return None
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return array.to_numpy(zero_copy_only=False)
    if isinstance(kind, pyarrow.FixedShapeTensorType):
        flat = _dense(array.storage)
        return None if flat is None or flat.ndim != 2 else _tensors(flat, kind)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = array.value_lengths().to_numpy()
        if len(lengths) and (lengths == lengths[0]).all() and (inner := _dense(array.flatten())) is not None:
            return inner.reshape(len(array), lengths[0], *inner.shape[1:])
    return None


def _tensors(flat: np.ndarray, kind: Any) -> np.ndarray:
    """`shape` is that of the storage, and axis n of a tensor is the storage's axis `permutation[n]`."""
    order = kind.permutation or range(len(kind.shape))
    return flat.reshape(len(flat), *kind.shape).transpose(0, *[axis + 1 for axis in order])


def _objects(array: Any) -> list[Any]:
    kind = array.type
    if _has_nanoseconds(kind):
        return _nanosecond_times(array)
    values = array.to_pylist()
    if any(isinstance(part, pyarrow.FixedShapeTensorType) for part in _within(kind)):
        return [_shaped(value, kind) for value in values]
    return values


def _shaped(value: Any, kind: Any) -> Any:
    """pyarrow gives a tensor as the flat list that stores it."""
    if not isinstance(value, list) or types.is_map(kind):
        return value
    if isinstance(kind, pyarrow.FixedShapeTensorType):
        return _tensors(np.fromiter(value, object)[np.newaxis], kind)[0].tolist()
    if isinstance(kind, pyarrow.BaseExtensionType):
        return _shaped(value, kind.storage_type)
    return [_shaped(item, kind.value_type) for item in value]


def _nanosecond_times(array: Any) -> list[Any]:
    """Python's times end at microseconds. pyarrow would drop the rest, refuse it, or turn to pandas."""
    kind, counts = array.type, array.view(pyarrow.int64()).to_pylist()
    if types.is_timestamp(kind):
        coarse = pyarrow.timestamp("us", kind.tz)
    else:
        coarse = pyarrow.duration("us") if types.is_duration(kind) else pyarrow.time64("us")
    times = pyarrow.array([count and count // 1000 for count in counts], pyarrow.int64()).view(coarse).to_pylist()
    return [_Finer(time, count % 1000) if count and count % 1000 else time for time, count in zip(times, counts)]


class _Finer:
    """A time whose text has nine decimals."""

    def __init__(self, time: Any, nanoseconds: int) -> None:
        self._text = re.sub(
            r"(:\d\d:\d\d)\.?(\d*)", lambda found: f"{found[1]}.{found[2]:0<6}{nanoseconds:03}", str(time), count=1
        )

    def __repr__(self) -> str:
        return self._text
