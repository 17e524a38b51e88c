"""Parsing `tf.SequenceExample` records: a context like a `tf.Example`, and lists of features with one per step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core.context import Context
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import require_rank, scalar_item
from tensorlet.ops.io.example_features import request
from tensorlet.ops.io.example_wire import Steps
from tensorlet.ops.io.examples import (
    Shapes,
    Types,
    batch_shape,
    check_batch,
    feature_shapes,
    features,
    ragged_shapes,
    reader_of,
)
from tensorlet.ops.text.bytestrings import items


def _as_ragged(reader: Any, steps: Steps, batched: bool) -> tuple[np.ndarray, ...]:
    counts, _, column = steps
    return column.values, reader.row_splits(counts) if batched else counts[:0], reader.row_splits(column.lengths)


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


@traced("ParseSequenceExampleV2", "ParseSequenceExample", "ParseSingleSequenceExample")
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
        sparse_keys, dense_keys, ragged_keys, sparse_lists, dense_lists, ragged_lists = (
            items(np.asarray(x)) for x in key_inputs
        )
        optional = np.ravel(np.asarray(flags)).tolist()
    elif op_name == "ParseSequenceExample":
        require_rank(serialized, 1, "serialized")
        names, defaults = inputs
        listed = context_sparse_keys, context_dense_keys, feature_list_sparse_keys, feature_list_dense_keys
        sparse_keys, dense_keys, sparse_lists, dense_lists = (list(map(as_bytes, group)) for group in listed)
        optional = [key in feature_list_dense_missing_assumed_empty for key in feature_list_dense_keys]
    else:
        require_rank(serialized, 0, "serialized")
        assumed_empty, *key_inputs, defaults, names = inputs
        sparse_keys, dense_keys, sparse_lists, dense_lists = (
            [scalar_item(np.asarray(key), "a key") for key in group] for group in key_inputs
        )
        optional = [key in items(np.asarray(assumed_empty)) for key in dense_lists]
    check_batch(serialized, names)
    groups: tuple[Any, ...] = (
        (sparse_keys, context_sparse_types),
        (dense_keys, Tcontext_dense, context_dense_shapes, defaults),
        (ragged_keys, context_ragged_value_types),
    )
    wanted_lists = request(
        (sparse_lists, feature_list_sparse_types),
        (dense_lists, feature_list_dense_types, feature_list_dense_shapes, optional),
        (ragged_lists, feature_list_ragged_value_types),
    )
    reader = reader_of(serialized)
    columns, found = reader.read_sequence_examples(serialized, request(*groups), wanted_lists)
    batched, lists = serialized.ndim == 1, iter(found)
    contexts = features(reader, columns, batched, *groups)
    sparse = _by_part([reader.steps_as_sparse(next(lists), batched) for _ in sparse_lists], 3)
    dense_facts = zip(dense_lists, feature_list_dense_shapes, optional)
    dense = _by_part([reader.steps_as_dense(next(lists), batched, *facts) for facts in dense_facts], 2)
    if op_name != "ParseSequenceExampleV2":
        return contexts[:4] + sparse + (dense if batched else dense[:1])
    return contexts + sparse + dense + _by_part([_as_ragged(reader, steps, batched) for steps in lists], 3)
