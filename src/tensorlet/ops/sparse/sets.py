"""Ops that treat the last axis of a tensor as a set or a sequence: set operations and edit distance."""

from __future__ import annotations

import math

import numpy as np

from tensorlet.base import cancellation, limits
from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.sparse import edit_distances
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.ops.rules import UNKNOWN
from tensorlet.ops.sparse import traced_rows
from tensorlet.ops.sparse.partitions import (
    check_ordered,
    check_sparse,
    extent,
    flat_indices,
    largest,
    ranges,
    sparse_shapes,
    splits_of,
)
from tensorlet.ops.state.key_index import key_index

_SELECT = {"a-b": (1,), "b-a": (2,), "intersection": (3,), "union": (1, 2, 3)}
"""Which members each operation keeps: 1 is in the first set only, 2 in the second only, 3 in both."""
_FEW_MEMBERS = 16

Members = tuple[list[int], np.ndarray, np.ndarray]
"""The shape of the tensor of sets, the flat position in it of each value's set, and the values."""


def _dense_members(x: np.ndarray) -> Members:
    if x.ndim < 2:
        raise invalid(f"a tensor of sets must have rank 2 or more, got shape {list(x.shape)}")
    return list(x.shape[:-1]), np.arange(math.prod(x.shape[:-1])).repeat(x.shape[-1]), x.ravel()


def _sparse_members(indices: np.ndarray, values: np.ndarray, shape: np.ndarray, validate: bool) -> Members:
    check_sparse(indices, values, shape)
    if len(shape) < 2 or shape.min() < 0:
        raise invalid(f"a tensor of sets must have rank 2 or more, got shape {shape.tolist()}")
    if validate:
        check_ordered(indices, flat_indices(indices, shape.tolist()))
    return shape[:-1].tolist(), flat_indices(indices[:, :-1], shape[:-1].tolist()), values


def _encode(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each value's place among them."""
    if (index := key_index(values, values.size)) is not None:
        starts = np.flatnonzero(index.firsts == np.arange(values.size))
        starts, places = starts[values[starts].argsort()], np.empty(values.size, np.int64)
        places[starts] = np.arange(len(starts))
        return values[starts], places[index.firsts]
    return np.unique(values, return_inverse=True, equal_nan=False)


def _run_starts(keys: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(keys, prepend=-1))


def _distinct_members(
    shape: list[int], sets: np.ndarray, values: np.ndarray, flags: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorts by set and value, and merges repeats, or-ing their flags."""
    distinct, codes = _encode(values)
    if math.prod(shape) * len(distinct) >= 2**61:
        raise invalid(f"the shape {shape} holds too many sets")
    tagged = np.sort((sets * len(distinct) + codes) << 2 | flags)
    starts = _run_starts(tagged >> 2)
    sets, codes = np.divmod(tagged[starts] >> 2, max(len(distinct), 1))
    return sets, distinct[codes], np.bitwise_or.reduceat(tagged & 3, starts)


def _operation_shape(c: ShapeContext) -> list[TensorShape]:
    first = extent(c.shapes[2]) if c.op.startswith("Sparse") else c.shapes[0].rank
    second = extent(c.shapes[-1]) if "ToSparse" in c.op else c.shapes[1].rank
    return sparse_shapes(first or second)


@host_op("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation", shape=_operation_shape)
def set_operation(context: Context, *inputs: np.ndarray, set_operation: str, validate_indices: bool) -> tuple:
    if set_operation.lower() not in _SELECT:
        raise invalid(f"Invalid set_operation {set_operation!r}: expected one of {', '.join(_SELECT)}")
    middle = 3 if len(inputs) == 6 else 1
    (shape, a_sets, a), (b_shape, b_sets, b) = (
        _dense_members(parts[0]) if len(parts) == 1 else _sparse_members(parts[0], parts[1], parts[2], validate_indices)
        for parts in (inputs[:middle], inputs[middle:])
    )
    if shape != b_shape:
        raise invalid(f"Mismatched shapes {shape} vs {b_shape}, leaving out the last axis")
    flags = np.repeat([1, 2], [len(a), len(b)])
    sets, values, flags = _distinct_members(shape, np.concatenate([a_sets, b_sets]), np.concatenate([a, b]), flags)
    keep = np.array([flag in _SELECT[set_operation.lower()] for flag in range(4)])[flags]
    sets, values = sets[keep], values[keep]
    lengths = np.diff(_run_starts(sets), append=len(sets))
    return np.column_stack([*np.unravel_index(sets, shape), ranges(0, lengths)]), values, [*shape, largest(lengths)]


@traced("DenseToDenseSetOperation")
def _(xp: Arrays, a: Array, b: Array, *, set_operation: str) -> tuple:
    """For the few integers that a check of shapes compares. Each value is compared with each other of its row."""
    fits = a.ndim == b.ndim == 2 and a.shape[0] == b.shape[0] and set_operation.lower() in _SELECT
    if not fits or a.dtype.kind not in "iu" or not 0 < int(a.shape[1] + b.shape[1]) <= _FEW_MEMBERS:
        raise NotKnown("only small sets of integers are compiled")
    both = xp.concat([a, b], 1)
    equal, order = both[..., None] == both[:, None], np.arange(both.shape[1])
    in_a, in_b, before = order < a.shape[1], order >= a.shape[1], order < order[:, None]
    flags, seen = (
        sum(xp.cast(xp.reduce("max", equal & x, [2]), INT64) * n for n, x in ((1, in_a), (2, in_b))),
        equal & before,
    )
    keep = xp.gather(np.isin(range(4), _SELECT[set_operation.lower()]), flags) & ~xp.reduce("max", seen, [2])
    lengths = xp.reduce("sum", xp.cast(keep, INT64), [1])
    ranks = xp.reduce("sum", xp.cast(keep[:, None] & (both[:, None] < both[..., None]), INT64), [2])
    splits = traced_rows.splits_of(xp, lengths)
    values = xp.zeros([xp.one_int(splits[-1])], a.dtype)
    return traced_rows.sparse_rows(
        xp, lengths, xp.scatter("set", values, xp.where(keep, splits[:-1, None] + ranks, -1), both)
    )


def _without_last_axis(c: ShapeContext) -> TensorShape:
    rank = extent(c.shapes[2])
    return unknown_shape(rank - 1) if rank else UNKNOWN


@host_op("SetSize", shape=_without_last_axis)
def set_size(
    context: Context, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, *, validate_indices: bool
) -> np.ndarray:
    extents, sets, values = _sparse_members(indices, values, shape, validate_indices)
    sets, _, _ = _distinct_members(extents, sets, values, np.zeros_like(sets))
    limits.check_shape(extents)
    return np.bincount(sets, minlength=math.prod(extents)).reshape(extents)


@host_op("EditDistance", shape=_without_last_axis)
def edit_distance(context: Context, *inputs: np.ndarray, normalize: bool) -> np.ndarray:
    check_sparse(*inputs[:3])
    check_sparse(*inputs[3:])
    guess_indices, guess, guess_shape, truth_indices, truth, truth_shape = inputs
    if len(guess_shape) != len(truth_shape) or len(truth_shape) < 2:
        raise invalid(f"the shapes must have one rank, 2 or more, got {guess_shape.tolist()}, {truth_shape.tolist()}")
    shape = np.maximum(guess_shape, truth_shape)[:-1].tolist()
    if min(shape) <= 0:
        raise invalid(f"the result, of shape {shape}, has no elements")
    limits.check_shape(shape)
    _, codes = _encode(np.concatenate([guess, truth]))
    sequences = []
    for indices, part in ((guess_indices, codes[: len(guess)]), (truth_indices, codes[len(guess) :])):
        rows = flat_indices(indices[:, :-1], shape)
        lengths = np.bincount(rows, minlength=math.prod(shape))
        sequences += [splits_of(lengths), part.take(rows.argsort(kind="stable")).astype(np.int64)]
    cells = float((np.diff(sequences[0]) * lengths.astype(float)).sum())
    cancellation.require_time(cells * 1e-9)
    costs, found = Result([largest(lengths) + 1], np.int64), Result(lengths.shape, np.int64)
    distances = edit_distances(NUMPY, *sequences, costs, found, size=cells + len(lengths))[1].astype(np.float32)
    if normalize:
        with np.errstate(all="ignore"):
            distances = np.where(distances == 0, 0, distances / lengths.astype(np.float32))
    return distances.reshape(shape)


not_differentiable(
    "DenseToDenseSetOperation", "DenseToSparseSetOperation", "EditDistance", "SetSize", "SparseToSparseSetOperation"
)
