"""Sparse tensors as triples of strings or variants, which can be batched like dense values."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from tensorlet.base import limits
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import host_op
from tensorlet.formats import tensor_proto
from tensorlet.formats.varints import varint
from tensorlet.ops.checks import require_rank
from tensorlet.ops.io.tensor_messages import tensor_from_bytes
from tensorlet.ops.rules import fixed
from tensorlet.ops.sparse.partitions import check_ordered, check_sparse, flat_indices, row_ids, sparse_shapes


def _to_bytes(x: np.ndarray, dtype: DType) -> bytes:
    """A TensorProto in which strings, too, are packed into the content."""
    proto = tensor_proto.from_array(x, dtype)
    if dtype is dtypes.string:
        proto.tensor_content = b"".join([*map(varint, map(len, x)), *x])
        proto.ClearField("string_val")
    return proto.SerializeToString()


@host_op("SerializeSparse", shape=fixed([3]))
def serialize_sparse(
    context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, *, T: DType, out_type: DType
) -> np.ndarray:
    check_sparse(indices, values, shape)
    parts = indices, values, shape
    if out_type is dtypes.variant:
        return np.fromiter(parts, object, 3)
    return np.fromiter(map(_to_bytes, parts, (dtypes.int64, T, dtypes.int64)), object, 3)


@host_op("SerializeManySparse", shape=fixed([None, 3]))
def serialize_many_sparse(
    context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, *, T: DType, out_type: DType
) -> np.ndarray:
    check_sparse(indices, values, shape)
    if len(shape) < 2 or shape[0] < 0:
        raise invalid(f"Rank of input SparseTensor should be > 1, but saw shape {shape.tolist()}")
    check_ordered(indices, flat_indices(indices, shape.tolist()))
    limits.check_shape([shape[0], 3])
    splits = indices[:, 0].searchsorted(np.arange(shape[0] + 1)).tolist()
    result = np.empty((shape[0], 3), object)
    for row, (start, stop) in enumerate(pairwise(splits)):
        parts = indices[start:stop, 1:], values[start:stop], shape[1:]
        result[row] = serialize_sparse(context, *parts, T=T, out_type=out_type)
    return result


def _part(item: object, dtype: DType) -> np.ndarray:
    if isinstance(item, bytes):
        return tensor_from_bytes(item, dtype)
    if not isinstance(item, np.ndarray) or item.dtype != dtype.storage:
        raise invalid(f"expected a part of a sparse tensor, of type {dtype.name}, got {item!r:.100}")
    return item


@host_op("DeserializeSparse", "DeserializeManySparse", shape=lambda c: sparse_shapes(None))
def deserialize_sparse(context: Context, serialized: np.ndarray, *, dtype: DType, op_name: str) -> tuple:
    if op_name == "DeserializeManySparse":
        require_rank(serialized, 2, "serialized_sparse")
    if np.shape(serialized)[-1:] != (3,) or not serialized.size:
        raise invalid(f"expected one or more triples along the last axis, got shape {list(np.shape(serialized))}")
    tensors = [list(map(_part, row, (dtypes.int64, dtype, dtypes.int64))) for row in serialized.reshape(-1, 3).tolist()]
    for tensor in tensors:
        check_sparse(*tensor)
    indices, values, shapes = zip(*tensors)
    if len(ranks := set(map(len, shapes))) > 1:
        raise invalid(f"Inconsistent rank across SparseTensors: {sorted(ranks)}")
    outer = serialized.shape[:-1]
    rows = np.indices(outer).reshape(len(outer), len(tensors)).T[row_ids(np.array(list(map(len, values))))]
    return np.hstack([rows, np.concatenate(indices)]), np.concatenate(values), [*outer, *np.max(shapes, 0)]
