"""Features of `tf.Example`s and `tf.SequenceExample`s, as columns and then as dense, sparse or ragged tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from tensorlet.compiler.routines.examples import dense_places
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.formats import messages
from tensorlet.ops.io.example_wire import Column, Irregular, Request, Steps, scan_examples, scan_sequence_examples
from tensorlet.ops.sparse.partitions import largest, padded, ranges, row_indices, splits_of
from tensorlet.ops.sparse.rearranging import sparse_rows
from tensorlet.ops.text.bytestrings import items, sizes

_LISTS = {dtypes.string: "bytes_list", dtypes.float32: "float_list", dtypes.int64: "int64_list"}


def shown(key: bytes) -> str:
    return key.decode(errors="replace")


def parse(message_type: Any, records: list[bytes]) -> list[Any]:
    parsed = []
    for index, record in enumerate(records):
        try:
            parsed.append(message_type.FromString(record))
        except messages.DecodeError:
            raise invalid(f"Could not parse example input {index}, value: {record[:100]!r}") from None
    return parsed


def column_of(features: Sequence[Any], key: bytes, dtype: DType) -> Column:
    """Gathers `Feature` messages; None is an absent one."""
    wanted, lists, missing = _LISTS[dtype], [], []
    for index, feature in enumerate(features):
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind not in (wanted, None):
            raise invalid(f"Key: {shown(key)}, Index: {index}. Data types don't match: expected {wanted}, got {kind}")
        lists.append(getattr(feature, kind).value[:] if kind else ())
        missing.append(kind is None)
    return Column(sizes(lists), np.array(missing, bool), np.fromiter(chain.from_iterable(lists), dtype.storage))


def columns_of(maps: Sequence[Any], keys: Sequence[bytes], types: Sequence[DType]) -> list[Column]:
    names = map(shown, keys)
    return [column_of([one.get(name) for one in maps], key, dtype) for name, key, dtype in zip(names, keys, types)]


def steps_of(maps: Sequence[Any], key: bytes, dtype: DType) -> Steps:
    found = [lists.get(shown(key)) for lists in maps]
    steps = [() if one is None else one.feature for one in found]
    missing = np.array([one is None for one in found], bool)
    return Steps(sizes(steps), missing, column_of(list(chain.from_iterable(steps)), key, dtype))


def request(*groups: tuple) -> Request:
    """Joins groups of features, each of which has keys, their types, and perhaps more lists of the same length."""
    keys: list[bytes] = []
    types: list[DType] = []
    for group in groups:
        if len(set(map(len, group))) > 1:
            raise invalid(f"the numbers of keys, types, shapes and defaults differ: {list(map(len, group))}")
        keys += group[0]
        types += group[1]
    return tuple(keys), tuple(types)


def read_examples(records: np.ndarray, wanted: Request) -> list[Column]:
    with suppress(Irregular):
        return scan_examples(records.ravel(), wanted)
    return columns_of([example.features.feature for example in parse(messages.Example, items(records))], *wanted)


def read_sequence_examples(records: np.ndarray, context: Request, lists: Request) -> tuple[list[Column], list[Steps]]:
    with suppress(Irregular):
        return scan_sequence_examples(records.ravel(), context, lists)
    examples = parse(messages.SequenceExample, items(records))
    maps = [example.feature_lists.feature_list for example in examples]
    columns = columns_of([example.context.feature for example in examples], *context)
    return columns, [steps_of(maps, key, dtype) for key, dtype in zip(*lists)]


def as_sparse(column: Column, batched: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indices, _, extents = sparse_rows(column.lengths, column.values)
    shape = np.array(extents, np.int64)
    return (indices, column.values, shape) if batched else (indices[:, 1:], column.values, shape[1:])


def as_dense(column: Column, key: bytes, shape: TensorShape, default: np.ndarray) -> np.ndarray:
    """The result has a batch axis. If the first extent of `shape` is open, `default` pads the shorter rows."""
    lengths, missing, values = column
    extents: list[Any] = shape.as_list()
    if None in extents[1:]:
        raise invalid(f"Key: {shown(key)}. Only the first extent of a dense shape may be unknown, got {shape}")
    if extents[:1] == [None]:
        stride = math.prod(extents[1:])
        if default.size != 1:
            raise invalid(f"Key: {shown(key)}. The padding must have one element, got shape {list(default.shape)}")
        if stride != 1:
            refuse_lengths(lengths % stride if stride else lengths, lengths, key, shape)
        width = largest(lengths)
        result = padded(lengths, values, width, default.reshape(()))
        return result.reshape(len(lengths), width // max(stride, 1), *extents[1:])
    if default.size and list(default.shape) != extents:
        raise invalid(f"Key: {shown(key)}. The default has shape {list(default.shape)}, but the feature has {shape}")
    size = math.prod(extents)
    other = lengths != size
    if not np.count_nonzero(other):
        return values.reshape(len(lengths), *extents)
    if default.size:
        places = np.empty(len(lengths) * size, np.int64)
        if dense_places.run(len(lengths), lengths, missing, size, places) is not None:
            return np.concatenate((default.ravel(), values)).take(places).reshape(len(lengths), *extents)
    if other.tobytes() != missing.tobytes():
        refuse_lengths(other & ~missing, lengths, key, shape)
    if not default.size:
        kind = dtypes.as_dtype(values.dtype).name
        raise invalid(f"Feature: {shown(key)} (data type: {kind}) is required but example {missing.argmax()} lacks it")
    result = default.reshape(1, size).repeat(len(lengths), 0)
    result.ravel()[~missing if size == 1 else ~missing.repeat(size)] = values
    return result.reshape(len(lengths), *extents)


def refuse_lengths(wrong: np.ndarray, lengths: np.ndarray, key: bytes, shape: TensorShape) -> None:
    if np.count_nonzero(wrong):
        at = wrong.nonzero()[0][0]
        raise invalid(f"Key: {shown(key)}, Index: {at}. Its {lengths[at]} value(s) do not fit the shape {shape}")


row_splits = splits_of


def steps_as_sparse(steps: Steps, batched: bool) -> tuple[np.ndarray, ...]:
    counts, _, (lengths, _, values) = steps
    indices = np.column_stack([row_indices(counts).repeat(lengths, 0), ranges(0, lengths)])
    shape = np.array([len(counts), largest(counts), largest(lengths)])
    return (indices, values, shape) if batched else (indices[:, 1:], values, shape[1:])


def steps_as_dense(steps: Steps, batched: bool, key: bytes, shape: Any, optional: bool) -> tuple[np.ndarray, ...]:
    counts, missing, (lengths, _, values) = steps
    if not shape.is_fully_defined():
        raise invalid(f"Key: {shown(key)}. The shape of a step must be known, got {shape}")
    if not optional and missing.any():
        raise invalid(
            f"Feature list '{shown(key)}' is required but example {missing.argmax()} lacks it. Did you mean to include "
            "it in feature_list_dense_missing_assumed_empty or feature_list_dense_defaults?"
        )
    refuse_lengths(lengths != math.prod(shape), lengths, key, shape)
    result = padded(counts, values.reshape(len(lengths), *shape), largest(counts))
    return (result, counts) if batched else (result[0], counts[0])
