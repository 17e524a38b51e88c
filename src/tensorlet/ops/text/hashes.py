"""Hash buckets, fingerprints and feature crosses, bit for bit as in TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines import hashes as native
from tensorlet.core import dtypes
from tensorlet.core.arrays import Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import require_rank, scalar_item
from tensorlet.ops.rules import fixed, like_input
from tensorlet.ops.sparse.partitions import check_sparse, extent, largest, lengths_of, ranges, splits_of
from tensorlet.ops.sparse.rearranging import sparse_rows
from tensorlet.ops.text.bytestrings import items, strings
from tensorlet.ops.text.hash_functions import (
    U64,
    concatenate_fingerprints,
    fingerprint64,
    murmur64,
    sip_hash,
    sip_start,
)

_sparse_matrix = fixed([None, 2], [None], [2])


def _buckets(hashes: np.ndarray, count: int) -> np.ndarray:
    divisor = U64(count if count > 0 else 2**63 - 1)
    return (hashes - hashes // divisor * divisor).view(np.int64)  # NumPy vectorises division by a scalar, but not %


@host_op("StringToHashBucket", "StringToHashBucketFast", shape=like_input)
def string_to_hash_bucket(context: Context, x: np.ndarray, *, num_buckets: int, op_name: str) -> np.ndarray:
    function = fingerprint64 if op_name == "StringToHashBucketFast" else murmur64
    return _buckets(function(x), num_buckets).reshape(x.shape)


@traced("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")
def _(xp: Arrays, x: Array, *, num_buckets: int, op_name: str, key: tuple[int, ...] = (0, 0)) -> Array:
    if len(key) != 2 or num_buckets < 1:
        raise NotKnown("its key or its number of buckets is unusual")
    routine = {"Fast": native.fingerprint64, "Strong": native.sip_hash}.get(
        op_name.partition("Bucket")[2], native.murmur64
    )
    hashes, _ = routine(xp, x, Result(x.shape, np.int64, False), *(sip_start(key) if "Strong" in op_name else ()))
    return xp.bitcast(hashes, U64) % num_buckets


@host_op("StringToHashBucketStrong", shape=like_input)
def string_to_hash_bucket_strong(
    context: Context, x: np.ndarray, *, num_buckets: int, key: tuple[int, ...]
) -> np.ndarray:
    if len(key) != 2:
        raise invalid(f"Key must have 2 elements, got {len(key)}")
    return _buckets(sip_hash(x, key), num_buckets).reshape(x.shape)


def _row_bytes(x: np.ndarray) -> np.ndarray:
    if not x.size:
        return strings([b""] * len(x))
    rows = np.ascontiguousarray(x).reshape(len(x), -1).view(np.uint8)
    return strings(items(rows.view(f"V{rows.shape[1]}")))


@host_op("Fingerprint", shape=lambda c: TensorShape([extent(c.shapes[0]), 8]))
def fingerprint(context: Context, x: np.ndarray, method: np.ndarray) -> np.ndarray:
    if scalar_item(method, "method") != b"farmhash64":
        raise invalid(f"Unsupported method: {method.item()!r}")
    if not x.ndim:
        raise invalid("data must have at least one dimension")
    if x.dtype.kind != "O":
        hashes = fingerprint64(_row_bytes(x))
    else:
        hashes = fingerprint64(x)
        if x.size != len(x):
            hashes = fingerprint64(_row_bytes(hashes.reshape(x.shape)))
    return hashes.astype("<u8").view(np.uint8).reshape(len(x), 8)


class CrossInput(NamedTuple):
    """One input of a cross: the number of values in each row, and the values."""

    lengths: np.ndarray
    values: np.ndarray


def _sparse_column(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> CrossInput:
    check_sparse(indices, values, shape)
    if len(shape) != 2 or shape[0] < 0:
        raise invalid(f"a crossed sparse tensor must be a matrix, got shape {shape.tolist()}")
    rows = indices[:, 0]
    if np.count_nonzero(stops := rows < np.append(0, rows[:-1])):  # TensorFlow reads only as far as the rows rise
        rows = rows[: stops.argmax()]
    limits.check_shape(shape[:1])
    splits = rows.searchsorted(np.arange(shape[0] + 1))
    return CrossInput(splits[1:] - splits[:-1], values[: splits[-1]])


def _dense_column(x: np.ndarray) -> CrossInput:
    require_rank(x, 2, "a dense input")
    return CrossInput(np.full(len(x), x.shape[1]), x.ravel())


def _columns(
    indices: list[np.ndarray], values: list[np.ndarray], shapes: list[np.ndarray], dense: list[np.ndarray]
) -> list[CrossInput]:
    if len(values) != len(indices):
        raise invalid(f"Expected {len(indices)} input values, got {len(values)}")
    return [*map(_sparse_column, indices, values, shapes), *map(_dense_column, dense)]


def _combine(columns: Sequence[CrossInput], converted: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The size of each row's Cartesian product, and what each column puts in each product; the last varies fastest."""
    if len({len(column.lengths) for column in columns}) > 1:
        raise invalid(f"the inputs' batch sizes differ: {[len(column.lengths) for column in columns]}")
    if not columns:
        return np.zeros(0, np.int64), []
    if all(len(x) == len(lengths) == np.count_nonzero(lengths) for lengths, x in columns):  # one value in each row
        return columns[0].lengths, list(converted)
    if (total := np.prod([column.lengths for column in columns], 0, float).sum()) >= 2**31:
        raise invalid("the cross has more than 2**31 values")
    counts = reduce(np.multiply, [column.lengths for column in columns])
    limits.check_shape([total])
    rest = ranges(0, counts)
    chosen = []
    for column, values in zip(reversed(columns), reversed(converted)):
        at = (column.lengths.cumsum() - column.lengths).repeat(counts)
        if largest(column.lengths) > 1:
            rest, choice = np.divmod(rest, column.lengths.repeat(counts))
            at += choice
        chosen.append(values.take(at))
    return counts, chosen[::-1]


def _hash_values(values: np.ndarray, function: Callable[[np.ndarray], np.ndarray] = fingerprint64) -> np.ndarray:
    return function(values) if values.dtype.kind == "O" else values.astype(U64)


def _cross(
    columns: Sequence[CrossInput], out_type: dtypes.DType, hash_key: int, num_buckets: int
) -> tuple[np.ndarray, np.ndarray]:
    if out_type is dtypes.string:
        return _cross_joined(columns, b"_X_")
    counts, chosen = _combine(columns, [_hash_values(column.values) for column in columns])
    start = np.full(counts.sum(), hash_key % 2**64, U64)
    return counts, _buckets(reduce(concatenate_fingerprints, chosen, start), num_buckets)


def _cross_joined(columns: Sequence[CrossInput], separator: bytes) -> tuple[np.ndarray, np.ndarray]:
    texts = [x if x.dtype.kind == "O" else strings(map(b"%d".__mod__, x.tolist())) for _, x in columns]
    counts, chosen = _combine(columns, texts)
    return counts, strings(map(separator.join, zip(*map(items, chosen))), [counts.sum()])


@host_op("SparseCross", shape=_sparse_matrix, ignores=["hashed_output"])
def sparse_cross(
    context: Context, *inputs: list[np.ndarray], num_buckets: int, hash_key: int, out_type: dtypes.DType
) -> tuple:
    return sparse_rows(*_cross(_columns(*inputs), out_type, hash_key, num_buckets))


@host_op("SparseCrossV2", shape=_sparse_matrix)
def sparse_cross_v2(context: Context, indices: list, values: list, shapes: list, dense: list, sep: np.ndarray) -> tuple:
    return sparse_rows(*_cross_joined(_columns(indices, values, shapes, dense), scalar_item(sep, "sep")))


@host_op("SparseCrossHashed", shape=_sparse_matrix)
def sparse_cross_hashed(
    context: Context,
    indices: list[np.ndarray],
    values: list[np.ndarray],
    shapes: list[np.ndarray],
    dense: list[np.ndarray],
    num_buckets: np.ndarray,
    strong_hash: np.ndarray,
    salt: np.ndarray,
) -> tuple:
    require_rank(num_buckets, 0, "num_buckets")
    require_rank(strong_hash, 0, "strong_hash")
    if salt.size != 2:
        raise invalid(f"salt must have 2 elements, got {salt.size}")
    columns = _columns(indices, values, shapes, dense)
    function = partial(sip_hash, key=salt.ravel().tolist()) if strong_hash else fingerprint64
    hashes = []
    for index, (_, x) in enumerate(columns):
        if x.dtype.kind != "O" and (strong_hash or index < len(indices)):
            hashes.append(function(_row_bytes(x.astype("<u4"))))  # TensorFlow hashes only an integer's low four bytes
        else:
            hashes.append(_hash_values(x, function))
    counts, chosen = _combine(columns, hashes)
    return sparse_rows(
        counts, _buckets(reduce(concatenate_fingerprints, chosen or [np.zeros(0, U64)]), int(num_buckets))
    )


def _ragged_cross_shape(c: ShapeContext) -> list[TensorShape]:
    ragged, dense = len(c.attrs["ragged_values_types"]), len(c.attrs["dense_types"])
    known = [extent(shape) for shape in c.shapes[ragged : 2 * ragged]]
    known += [n + 1 for shape in c.shapes[len(c.shapes) - dense :] if (n := extent(shape)) is not None]
    return [TensorShape([None]), TensorShape([next(filter(None, known), None)])]


@host_op("RaggedCross", shape=_ragged_cross_shape, ignores=["hashed_output"])
def ragged_cross(
    context: Context,
    ragged_values: list[np.ndarray],
    ragged_splits: list[np.ndarray],
    indices: list[np.ndarray],
    values: list[np.ndarray],
    shapes: list[np.ndarray],
    dense: list[np.ndarray],
    *,
    input_order: str,
    num_buckets: int,
    hash_key: int,
    out_values_type: dtypes.DType,
) -> tuple[np.ndarray, np.ndarray]:
    for x in ragged_values:
        require_rank(x, 1, "ragged_values")
    by_kind = {
        "R": [
            CrossInput(lengths_of(splits, len(x)), x) for x, splits in zip(ragged_values, ragged_splits, strict=True)
        ],
        "S": _columns(indices, values, shapes, []),
        "D": _columns([], [], [], dense),
    }
    if sorted(input_order) != sorted("".join(kind * len(group) for kind, group in by_kind.items())):
        raise invalid(f"input_order {input_order!r} does not match the inputs")
    counts, result = _cross([by_kind[kind].pop(0) for kind in input_order], out_values_type, hash_key, num_buckets)
    return result, splits_of(counts)


not_differentiable("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")
