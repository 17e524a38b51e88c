"""Parsing `tf.Example` records."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.signatures import as_bytes
from tensorlet.formats import messages
from tensorlet.formats.varints import varint
from tensorlet.ops.checks import require_rank, scalar_item
from tensorlet.ops.io import example_features, traced_features
from tensorlet.ops.io.example_features import request
from tensorlet.ops.io.example_wire import Column
from tensorlet.ops.rules import SCALAR, UNKNOWN, like_input
from tensorlet.ops.sparse.partitions import sparse_shapes
from tensorlet.ops.text.bytestrings import items, strings

Types = tuple[DType, ...]
Shapes = tuple[TensorShape, ...]


def check_batch(serialized: np.ndarray, names: np.ndarray) -> None:
    if serialized.ndim > 1:
        raise invalid(f"serialized must be a scalar or a vector, got shape {list(serialized.shape)}")
    if names.size != 0 and names.size != serialized.size:
        raise invalid(f"Expected as many names as serialized examples, got {names.size} and {serialized.size}")


def reader_of(serialized: Array) -> Any:
    """The module that reads such records and makes tensors of their features."""
    return example_features if isinstance(serialized, np.ndarray) else traced_features


def features(
    reader: Any,
    read: list[Column],
    batched: bool,
    sparse: tuple[Sequence[bytes], Types],
    dense: tuple[Sequence[bytes], Types, Shapes, list[np.ndarray]],
    ragged: tuple[Sequence[bytes], Types],
) -> list[list[np.ndarray]]:
    """Sparse indices, values and shapes, dense values, and ragged values and splits; each a list over the keys."""
    columns = iter(read)
    triples = [reader.as_sparse(next(columns), batched) for _ in sparse[0]]
    arrays = [reader.as_dense(next(columns), key, shape, default) for key, _, shape, default in zip(*dense)]
    rest = list(columns)
    return [
        *([triple[part] for triple in triples] for part in range(3)),
        arrays if batched else [array[0, ...] for array in arrays],
        [column.values for column in rest],
        [reader.row_splits(column.lengths) if batched else np.zeros(0, np.int64) for column in rest],
    ]


def batch_shape(c: ShapeContext) -> TensorShape:
    """The shape of `serialized`, whose rank some of the ops fix."""
    if c.op.endswith("V2"):
        return c.shapes[0]
    return SCALAR if "Single" in c.op else c.shapes[0].with_rank(1)


def feature_shapes(outer: TensorShape, sparse: int, dense: Shapes) -> list[TensorShape]:
    """The shapes of the sparse and the dense outputs, for features that come after the axes `outer`."""
    parts = sparse_shapes(None if outer.rank is None else outer.rank + 1)
    return [part for part in parts for _ in range(sparse)] + [outer + shape for shape in dense]


def ragged_shapes(batch: TensorShape, count: int) -> list[TensorShape]:
    rows = batch.num_elements() if batch.rank else None
    splits = TensorShape([None if rows is None else rows + 1]) if batch.rank else UNKNOWN
    return [TensorShape([None])] * count + [splits] * count


def _shape(c: ShapeContext) -> list[TensorShape]:
    batch = batch_shape(c)
    shapes = feature_shapes(batch, len(c.attrs["sparse_types"]), c.attrs["dense_shapes"])
    return shapes + ragged_shapes(batch, len(c.attrs.get("ragged_value_types", ())))


@traced("ParseExampleV2", "ParseExample", "ParseSingleExample")
@host_op("ParseExampleV2", "ParseExample", "ParseSingleExample", shape=_shape)
def parse_example(
    context: Context,
    serialized: np.ndarray,
    *inputs: Any,
    op_name: str,
    Tdense: Types,
    sparse_types: Types,
    dense_shapes: Shapes,
    ragged_value_types: Types = (),
    sparse_keys: Sequence[str] = (),
    dense_keys: Sequence[str] = (),
) -> list[list[np.ndarray]]:
    """The three ops differ in where they take their keys from, and the older two have no ragged features."""
    ragged: list[bytes] = []
    if op_name == "ParseExampleV2":
        check_batch(serialized, inputs[0])
        sparse, dense, ragged = (items(np.asarray(keys)) for keys in inputs[1:4])
    elif op_name == "ParseExample":
        require_rank(serialized, 1, "serialized")
        check_batch(serialized, inputs[0])
        sparse, dense = ([scalar_item(np.asarray(key), "a key") for key in group] for group in inputs[1:3])
    else:
        require_rank(serialized, 0, "serialized")
        sparse, dense = (list(map(as_bytes, group)) for group in (sparse_keys, dense_keys))
    groups = (sparse, sparse_types), (dense, Tdense, dense_shapes, inputs[-1]), (ragged, ragged_value_types)
    reader = reader_of(serialized)
    results = features(reader, reader.read_examples(serialized, request(*groups)), serialized.ndim == 1, *groups)
    return results if op_name == "ParseExampleV2" else results[:4]


def _as_transcoded(example: Any, names: Iterable[str]) -> bytes:
    """The bytes that TensorFlow makes of JSON: features in the order of `names`, and each number a field of its own."""

    def nested(number: int, data: bytes) -> bytes:
        return varint(number << 3 | 2) + varint(len(data)) + data

    def entry(name: str) -> bytes:
        feature = example.features.feature[name]
        if feature.HasField("float_list"):
            data = nested(2, b"".join(struct.pack("<Bf", 13, value) for value in feature.float_list.value))
        elif feature.HasField("int64_list"):
            data = nested(3, b"".join(b"\x08" + varint(value % 2**64) for value in feature.int64_list.value))
        else:
            data = feature.SerializeToString()
        return nested(1, nested(1, name.encode()) + nested(2, data))

    return nested(1, b"".join(map(entry, names))) if example.HasField("features") else b""


@host_op("DecodeJSONExample", shape=like_input)
def decode_json_example(context: Context, x: np.ndarray) -> np.ndarray:
    from google.protobuf import json_format

    def convert(text: bytes) -> bytes:
        try:
            parsed = json.loads(text)
            if not isinstance(parsed, dict):
                raise TypeError("expected an object")
            example = json_format.ParseDict(parsed, messages.Example())
            return _as_transcoded(example, (parsed.get("features") or {}).get("feature") or ())
        except (json_format.ParseError, ValueError, TypeError, RecursionError) as error:
            raise invalid(f"Error while parsing JSON {text[:100]!r}: {error}") from None

    return strings(map(convert, items(x)), x.shape)
