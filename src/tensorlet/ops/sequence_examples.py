"""Parsing `tf.SequenceExample` records: a context like a `tf.Example`, and lists of features with one per step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.formats import messages
from tensorlet.ops.bytestrings import items, one_string, sizes
from tensorlet.ops.example_features import column_of, columns_of, parse, refuse_lengths, shown
from tensorlet.ops.example_wire import Column
from tensorlet.ops.examples import (
    Shapes,
    Types,
    batch_shape,
    check_batch,
    check_counts,
    feature_shapes,
    features,
    ragged_shapes,
)
from tensorlet.ops.partitions import largest, padded, ranges, require_rank, row_indices, splits_of


class _Lists:
    """The feature lists of a batch."""

    def __init__(self, examples: list[Any], batched: bool) -> None:
        self._maps = [example.feature_lists.feature_list for example in examples]
        self._batched = batched

    def _read(self, key: bytes, dtype: DType, optional: bool = True) -> tuple[np.ndarray, Column]:
        """The number of steps in each example, and a column with a row for each step."""
        name = shown(key)
        found = [lists.get(name) for lists in self._maps]
        if not optional and None in found:
            raise invalid(
                f"Feature list '{name}' is required but example {found.index(None)} lacks it. Did you mean to include "
                "it in feature_list_dense_missing_assumed_empty or feature_list_dense_defaults?"
            )
        steps = [() if one is None else one.feature for one in found]
        return sizes(steps), column_of(list(chain.from_iterable(steps)), key, dtype)

    def sparse(self, key: bytes, dtype: DType) -> tuple[np.ndarray, ...]:
        steps, (lengths, _, values) = self._read(key, dtype)
        indices = np.column_stack([row_indices(steps).repeat(lengths, 0), ranges(0, lengths)])
        shape = np.array([len(steps), largest(steps), largest(lengths)])
        return (indices, values, shape) if self._batched else (indices[:, 1:], values, shape[1:])

    def dense(self, key: bytes, dtype: DType, shape: Any, optional: bool) -> tuple[np.ndarray, ...]:
        if not shape.is_fully_defined():
            raise invalid(f"Key: {shown(key)}. The shape of a step must be known, got {shape}")
        steps, (lengths, _, values) = self._read(key, dtype, optional)
        refuse_lengths(lengths != math.prod(shape), lengths, key, shape)
        result = padded(steps, values.reshape(len(lengths), *shape), largest(steps))
        return (result, steps) if self._batched else (result[0], steps[0])

    def ragged(self, key: bytes, dtype: DType) -> tuple[np.ndarray, ...]:
        steps, column = self._read(key, dtype)
        return column.values, splits_of(steps) if self._batched else steps[:0], splits_of(column.lengths)


def _by_part(results: list[tuple[np.ndarray, ...]], parts: int) -> list[list[np.ndarray]]:
    return [[result[part] for result in results] for part in range(parts)]


def _shape(c: ShapeContext) -> list[TensorShape]:
    batch, attrs = batch_shape(c), c.attrs
    shapes = feature_shapes(batch, attrs["Ncontext_sparse"], attrs["context_dense_shapes"])
    shapes += ragged_shapes(batch, len(attrs.get("context_ragged_value_types", ())))
    shapes += feature_shapes(
        batch.concatenate([None]), attrs["Nfeature_list_sparse"], attrs["feature_list_dense_shapes"]
    )
    if c.op != "ParseSingleSequenceExample":
        shapes += [batch] * attrs["Nfeature_list_dense"]
    ragged = len(attrs.get("feature_list_ragged_value_types", ()))
    return shapes + ragged_shapes(batch, ragged) + [TensorShape([None])] * ragged


@host_op(
    "ParseSequenceExampleV2",
    "ParseSequenceExample",
    "ParseSingleSequenceExample",
    shape=_shape,
    ignores=["Ncontext_dense"],
)
def parse_sequence_example(
    context: Context,
    serialized: np.ndarray,
    *inputs: Any,
    op_name: str,
    context_sparse_types: Types,
    Tcontext_dense: Types,
    context_dense_shapes: Shapes,
    feature_list_sparse_types: Types,
    feature_list_dense_types: Types,
    feature_list_dense_shapes: Shapes,
    context_ragged_value_types: Types = (),
    feature_list_ragged_value_types: Types = (),
    context_sparse_keys: Sequence[str] = (),
    context_dense_keys: Sequence[str] = (),
    feature_list_sparse_keys: Sequence[str] = (),
    feature_list_dense_keys: Sequence[str] = (),
    feature_list_dense_missing_assumed_empty: Sequence[str] = (),
) -> list[list[np.ndarray]]:
    """The three ops differ in where they take their keys from, and the older two have no ragged features."""
    ragged_keys: list[bytes] = []
    ragged_lists: list[bytes] = []
    if op_name == "ParseSequenceExampleV2":
        names, *key_inputs, flags, defaults = inputs
        sparse_keys, dense_keys, ragged_keys, sparse_lists, dense_lists, ragged_lists = map(items, key_inputs)
        optional = flags.ravel().tolist()
    elif op_name == "ParseSequenceExample":
        require_rank(serialized, 1, "serialized")
        names, defaults = inputs
        groups = context_sparse_keys, context_dense_keys, feature_list_sparse_keys, feature_list_dense_keys
        sparse_keys, dense_keys, sparse_lists, dense_lists = (list(map(as_bytes, group)) for group in groups)
        optional = [key in feature_list_dense_missing_assumed_empty for key in feature_list_dense_keys]
    else:
        require_rank(serialized, 0, "serialized")
        assumed_empty, *key_inputs, defaults, names = inputs
        sparse_keys, dense_keys, sparse_lists, dense_lists = (
            [one_string(key, "a key") for key in group] for group in key_inputs
        )
        optional = [key in items(assumed_empty) for key in dense_lists]
    check_batch(serialized, names)
    check_counts(sparse_lists, feature_list_sparse_types)
    check_counts(dense_lists, feature_list_dense_types, feature_list_dense_shapes, optional)
    check_counts(ragged_lists, feature_list_ragged_value_types)

    examples, batched = parse(messages.SequenceExample, items(serialized)), serialized.ndim == 1
    contexts = features(
        partial(columns_of, [example.context.feature for example in examples]),
        batched,
        (sparse_keys, context_sparse_types),
        (dense_keys, Tcontext_dense, context_dense_shapes, defaults),
        (ragged_keys, context_ragged_value_types),
    )
    lists = _Lists(examples, batched)
    sparse = _by_part(list(map(lists.sparse, sparse_lists, feature_list_sparse_types)), 3)
    dense = _by_part(
        list(map(lists.dense, dense_lists, feature_list_dense_types, feature_list_dense_shapes, optional)), 2
    )
    if op_name != "ParseSequenceExampleV2":
        return contexts[:4] + sparse + (dense if batched else dense[:1])
    return (
        contexts + sparse + dense + _by_part(list(map(lists.ragged, ragged_lists, feature_list_ragged_value_types)), 3)
    )
