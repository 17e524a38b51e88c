"""Index arithmetic that the string, sparse and ragged families share: rows of varying length, and lists of indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorlet.base import limits
from tensorlet.core.arrays import invalid
from tensorlet.core.registry import ShapeContext, ShapeRule
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import require_rank


def largest(x: np.ndarray) -> int:
    """The largest element, or 0 if there is none."""
    return int(x.flat[x.argmax()]) if x.size else 0


def splits_of(lengths: np.ndarray) -> np.ndarray:
    """Where each row starts, and where the last one ends."""
    splits = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=splits[1:])
    return splits


def lengths_of(splits: np.ndarray, total: int | None = None, name: str = "row splits") -> np.ndarray:
    """The lengths of the rows, after checking that `splits` rises from 0, and to `total` if that is given."""
    require_rank(splits, 1, name)
    lengths = (splits[1:] - splits[:-1]).astype(np.int64, copy=False)
    if not splits.size or splits[0] != 0 or np.count_nonzero((lengths | splits[1:]) < 0):
        raise invalid(f"{name} must start with 0 and never decrease, got {splits}")
    if total is not None and splits[-1] != total:
        raise invalid(f"{name} must end with the number of values, {total}, got {splits[-1]}")
    return lengths


def row_ids(lengths: np.ndarray) -> np.ndarray:
    """The row of each value: [2, 0, 1] gives [0, 0, 2]."""
    return np.arange(len(lengths)).repeat(lengths)


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each row, joined."""
    result = (starts + lengths - lengths.cumsum()).repeat(lengths)
    result += np.arange(len(result))
    return result


def row_indices(lengths: np.ndarray) -> np.ndarray:
    """The indices of a sparse matrix whose rows are filled from the left."""
    rows = row_ids(lengths)
    indices = np.zeros((len(rows), 2), np.int64)
    indices[:, 0] = rows
    if largest(lengths) > 1:
        indices[:, 1] = ranges(0, lengths)
    return indices


def filled(shape: Sequence[int], dtype: np.dtype, value: np.ndarray | None = None) -> np.ndarray:
    """A new array of `value`, by default zero or the empty string."""
    limits.check_shape(shape, dtype.itemsize)
    if value is None and dtype.kind != "O":
        return np.zeros(shape, dtype)
    result = np.empty(shape, dtype)
    result[...] = b"" if value is None else value
    return result


def padded(lengths: np.ndarray, values: np.ndarray, width: int, value: np.ndarray | None = None) -> np.ndarray:
    """Rows of at most `width` values, as an array of shape [rows, width, ...]."""
    shape = (len(lengths), width, *values.shape[1:])
    if len(values) == len(lengths) * width:
        return values.reshape(shape)
    result = filled((len(lengths) * width, *values.shape[1:]), values.dtype, value)
    result[ranges(np.arange(len(lengths)) * width, lengths)] = values
    return result.reshape(shape)


def check_sparse(indices: np.ndarray, values: np.ndarray | None, shape: np.ndarray) -> None:
    """Checks that the three parts of a sparse tensor fit each other."""
    if shape.ndim != 1 or indices.ndim != 2 or indices.shape[1] != len(shape):
        raise invalid(f"sparse indices of shape {list(indices.shape)} do not fit the dense shape {shape.tolist()}")
    limits.check_rank(shape)
    if values is not None and values.shape != indices.shape[:1]:
        raise invalid(f"sparse values of shape {list(values.shape)} do not fit indices of shape {list(indices.shape)}")


def flat_indices(indices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The row-major position of each index, which must lie inside `shape`."""
    if not len(indices) or not len(shape):
        return np.zeros(len(indices), np.int64)
    try:
        return np.ravel_multi_index(tuple(indices.T), shape)
    except ValueError:
        check_bounds(indices, shape)
        raise invalid(f"the shape {list(shape)} has too many elements") from None


def check_bounds(indices: np.ndarray, shape: Sequence[int]) -> None:
    outside = (indices < 0) | (indices >= np.asarray(shape))
    if outside.any():
        at = outside.any(1).argmax()
        raise invalid(f"indices[{at}] = {indices[at].tolist()} is out of bounds: need 0 <= index < {list(shape)}")


def check_ordered(indices: np.ndarray, keys: np.ndarray) -> None:
    """Checks that `indices`, which sort as `keys` do, are in row-major order without repeats."""
    wrong = keys[1:] <= keys[:-1]
    if np.count_nonzero(wrong):
        at = wrong.argmax() + 1
        fault = "repeated" if keys[at] == keys[at - 1] else "out of order; tf.sparse.reorder sorts a sparse tensor"
        raise invalid(f"indices[{at}] = {indices[at].tolist()} is {fault}")


def sort_keys(indices: np.ndarray) -> np.ndarray:
    """An integer for each index, which compares as the index does in row-major order."""
    extents = [largest(column) + 1 for column in indices.T]
    if indices.size and (indices.min() < 0 or math.prod(extents) >= 2**63):
        return np.unique(indices, axis=0, return_inverse=True)[1].reshape(-1)
    keys = np.zeros(len(indices), np.int64)
    for column, size in zip(indices.T, extents):
        keys *= size
        keys += column
    return keys


def groups_of(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct indices in row-major order, and the place of each given index among them."""
    keys = sort_keys(indices)
    has_few_runs = np.count_nonzero(keys[1:] < keys[:-1]) < 16
    order = keys.argsort(kind="stable" if has_few_runs else None)  # the stable sort merges runs
    keys, starts, group = keys.take(order), np.ones(len(keys), bool), np.empty(len(keys), np.intp)
    np.not_equal(keys[1:], keys[:-1], starts[1:])
    group[order] = starts.cumsum() - 1
    return indices.take(order.compress(starts), 0), group


def extent(shape: TensorShape, axis: int = 0) -> int | None:
    """For shape rules: one extent, if it is known."""
    return shape[axis] if shape.rank is not None and axis < shape.rank else None


def sparse_shapes(rank: int | None, count: int | None = None) -> list[TensorShape]:
    """For shape rules: the shapes of a sparse tensor's indices, values and dense shape."""
    return [TensorShape([count, rank]), TensorShape([count]), TensorShape([rank])]


def sparse_like(index: int) -> ShapeRule:
    """The output is a sparse tensor whose rank is the length of an input."""

    def rule(c: ShapeContext) -> list[TensorShape]:
        return sparse_shapes(extent(c.shapes[index]))[: c.num_outputs]

    return rule
