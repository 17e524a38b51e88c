"""Ops that order or search the values along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from tensorlet.compiler.routines import Result, sorting
from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, INT64, Array, Arrays, NotKnown, invalid, is_float, normal_axis
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, op, traced
from tensorlet.core.shapes import TensorShape
from tensorlet.core.sizes import is_empty, may_exceed, smaller
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import constant_ints
from tensorlet.ops.calculus import (
    between,
    converted,
    element_count,
    extent_at,
    joined,
    numbered,
    rank_value,
    reshaped,
    shape_vector,
    shaped_like,
)
from tensorlet.ops.checks import require_scalar, scalar_int
from tensorlet.ops.math.reductions import place_of_extreme
from tensorlet.ops.rules import UNKNOWN, dims, like, like_input, with_ranks

_WORTH_A_ROUTINE = 1 << 13
_LINEAR_SEARCH = 16
"""Up to this many entries, comparing with all of them beats a binary search."""


def _take(xp: Arrays, x: Array, places: Array) -> Array:
    """From each row of `x`, along its last axis, the elements at that row's `places`."""
    rows = x.shape[:-1]
    starts = xp.reshape(xp.iota(math.prod(rows)) * xp.scalar(x.shape[-1], INT64), (*rows, 1))
    return xp.gather(xp.reshape(x, (x.size,)), starts + xp.cast(places, INT64))


def _ordered_integers(xp: Arrays, x: Array) -> Array:
    """Signed integers of 32 or 64 bits that are in the order of `x`. NaN is last, and the two zeros are equal."""
    signed = np.dtype(np.int64 if x.dtype.itemsize == 8 else np.int32)
    if x.dtype.itemsize < 4:
        return xp.cast(x, signed)
    bits, highest = xp.bitcast(x, signed), (1 << 8 * signed.itemsize - 1) - 1
    if x.dtype.kind != "f":
        return bits ^ ~highest if x.dtype.kind == "u" else bits
    return xp.where(x != x, highest, xp.where(bits < 0, -(bits & highest), bits))


def _smallest(xp: Arrays, keys: Array, k: Any) -> Array:
    """The places of each row's `k` smallest keys, in order."""
    *batch, length = keys.shape
    if k == 1:
        return place_of_extreme(xp, "min", keys, keys.ndim - 1)[..., None]
    if not (is_empty(k) or is_empty(keys.size)) and (
        keys.size >= _WORTH_A_ROUTINE if xp is NUMPY else hasattr(xp, "routine")
    ):
        rows, room = math.prod(batch), smaller(length, 2 * k + 32)
        work = Result([rows, 4 * room + sorting.DIGITS * may_exceed(room, sorting.FEW)], INT64, False)
        routine = sorting.smallest_words if keys.dtype.itemsize == 8 else sorting.smallest_ints
        arguments = _ordered_integers(xp, keys), rows, room, work, Result([*batch, k], INT64, False)
        with suppress(NotKnown):
            return routine(xp, *arguments, tasks=rows, cycles=rows * (length + 40 * room))[1]
    return xp.narrow(xp.argsort(keys), -1, 0, k)


def _best(xp: Arrays, x: Array, k: Any, largest: bool = True) -> tuple[Array, Array]:
    """The first `k` values of each row in sorted order, and their places. Of equal values the earlier comes first."""
    if x.ndim == 0 or not 0 <= k <= x.shape[-1]:
        raise invalid(f"cannot take {k} values from the last axis of shape {list(x.shape)}")
    keys = (-xp.widen(x) if is_float(x.dtype) else ~x) if largest else xp.widen(x)
    places = _smallest(xp, keys, k)
    return _take(xp, x, places), places


def _top_k_shape(c: ShapeContext) -> TensorShape:
    if c.shapes[0].rank is None:
        return UNKNOWN
    given = [c.attrs["k"]] if "k" in c.attrs else constant_ints(c, 1)
    extents = c.shapes[0].as_list()
    extents[normal_axis(c.attrs.get("reduction_dimension", -1), len(extents))] = given[0] if given else None
    return TensorShape(extents)


@traced("TopK", "TopKV2")
@op("TopK", "TopKV2", shape=_top_k_shape, ignores=["sorted"], lacks="The result is always sorted, and NaN ranks last.")
def top_k(xp: Arrays, x: Array, count: Array = None, *, k: int = 0) -> tuple[Array, Array]:
    return _best(xp, x, k if count is None else scalar_int(xp, count, "k"))


@traced("ApproxTopK")
@op(
    "ApproxTopK",
    shape=_top_k_shape,
    ignores=["recall_target", "reduction_input_size_override", "aggregate_to_topk"],
    lacks="It gives exactly `k` results, where without `aggregate_to_topk` TensorFlow may give more candidates.",
)
def approximate_top_k(xp: Arrays, x: Array, *, k: int, reduction_dimension: int, is_max_k: bool) -> list[Array]:
    """Exact, as it is in TensorFlow on a CPU."""
    found = _best(xp, xp.moveaxis(x, reduction_dimension, -1), k, is_max_k)
    return [xp.moveaxis(part, -1, reduction_dimension) for part in found]


@gradient("TopK", "TopKV2", "ApproxTopK")
def _top_k_gradient(op: Applied, g: Tensor, _: None) -> Gradients:
    x = op.inputs[0]
    shape, axis = shape_vector(x), op.attrs.get("reduction_dimension", -1) % rank_value(x)
    outer, inner = element_count(between(shape, 0, axis)), element_count(between(shape, axis + 1, None))
    chosen = reshaped(converted(op.outputs[1], dtypes.int32), [outer, extent_at(g, axis), inner])
    places = (numbered([outer, 1, 1]) * extent_at(x, axis) + chosen) * inner + numbered([inner])
    return reshaped(ops.UnsortedSegmentSum(shaped_like(g, places), places, element_count(shape)), shape)


@traced("NthElement")
@op("NthElement", shape=lambda c: c.shapes[0].with_rank_at_least(1)[:-1])
def nth_element(xp: Arrays, x: Array, n: Array, *, reverse: bool) -> Array:
    rank = scalar_int(xp, n, "n")
    if x.ndim == 0 or not 0 <= rank < x.shape[-1]:
        raise invalid(f"the last axis of shape {list(x.shape)} has no element {rank}")
    count = x.shape[-1] - rank if reverse else rank + 1
    return _take(xp, x, xp.narrow(_smallest(xp, xp.widen(x), count), -1, count - 1, 1))[..., 0]


@gradient("NthElement")
def _nth_element_gradient(op: Applied, g: Tensor) -> Gradients:
    """Ties share it equally."""
    chosen = converted(ops.Equal(op.inputs[0], op.outputs[0][..., None]), g.dtype)
    return chosen / ops.Sum(chosen, -1, keep_dims=True) * g[..., None]


@op("InTopK", "InTopKV2", shape=lambda c: c.shapes[1].merge_with(dims(c.shapes[0], 2)[:1]))
def in_top_k(xp: Arrays, predictions: Array, targets: Array, count: Array = None, *, k: int = 0) -> Array:
    """Ties count in the target's favour. A row with a value that is not finite, or no such class, gives false."""
    if predictions.ndim != 2 or targets.shape != predictions.shape[:1]:
        shapes = f"{list(predictions.shape)} and {list(targets.shape)}"
        raise invalid(f"predictions must be [batch, classes] and targets [batch], got {shapes}")
    if count is not None:
        require_scalar(count, "k")
    rows, classes = predictions.shape
    if is_empty(predictions.size):
        return xp.zeros((rows,), bool)
    targets = xp.cast(targets, INT64)
    score = xp.gather(xp.reshape(predictions, (predictions.size,)), xp.iota(rows) * xp.scalar(classes, INT64) + targets)
    better = xp.reduce("sum", xp.cast(predictions > score[:, None], np.int32), [1])
    sound = (targets >= 0) & (targets < xp.scalar(classes, INT64)) & xp.reduce("min", abs(predictions) < math.inf, [1])
    return sound & (xp.cast(better, INT64) < xp.scalar(k if count is None else count, INT64))


def _search(xp: Arrays, table: Array, values: Array, passes: Callable[[Array, Array], Array]) -> Array:
    """How many entries of a sorted row of `table` each value of that row `passes(value, entry)`."""
    length = table.shape[1]
    if length <= _LINEAR_SEARCH:
        return xp.reduce("sum", xp.cast(passes(values[:, None, :], table[:, :, None]), np.int32), [1])
    passed = xp.zeros(values.shape, INT64)
    for bit in reversed(range(int(length).bit_length())):
        further = xp.minimum(passed + (1 << bit), int(length))
        passed = xp.where(passes(values, _take(xp, table, further - 1)), further, passed)
    return passed


def _not_below(value: Array, entry: Array) -> Array:
    return ~(value < entry)


@op("LowerBound", "UpperBound", shape=with_ranks(like(1), 2, 2))
def bound(xp: Arrays, table: Array, values: Array, *, op_name: str) -> Array:
    if table.ndim != 2 or values.ndim != 2 or table.shape[0] != values.shape[0]:
        raise invalid(f"expected two matrices with as many rows, got {list(table.shape)} and {list(values.shape)}")
    passes = _not_below if op_name == "UpperBound" else lambda value, entry: entry < value
    return _search(xp, xp.widen(table), xp.widen(values), passes)


@op("Bucketize", shape=like_input)
def bucketize(xp: Arrays, x: Array, *, boundaries: Sequence[float]) -> Array:
    if any(later < earlier for earlier, later in pairwise(boundaries)):
        raise invalid("Expected sorted boundaries")
    values = xp.reshape(x if is_float(x.dtype) else xp.cast(x, FLOAT32), (1, x.size))
    table = np.array([boundaries], FLOAT32).astype(values.dtype)
    return xp.reshape(_search(xp, table, values, _not_below), x.shape)


@host_op("IsotonicRegression", shape=like_input)
def isotonic_regression(context: Context, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest rows that never rise, found by pooling neighbours that do, and the number of each element's pool."""
    if x.ndim == 0:
        raise invalid("input must have at least 1 dimension")
    results = Result(x.shape, np.float64), Result(x.shape, np.int32), Result(x.shape[-1:], INT64)
    fitted, numbers, *_ = sorting.pool_rises(NUMPY, x.astype(np.float64), *results, size=x.size)
    return fitted, numbers


@gradient("IsotonicRegression")
def _isotonic_gradient(op: Applied, g: Tensor, _: None) -> Gradients:
    """Each pool is the mean of its elements."""
    shape = shape_vector(g)
    pools = op.outputs[1] + numbered(joined(shape[:-1], [1])) * extent_at(g, -1)
    sums, sizes = (
        ops.GatherV2(ops.UnsortedSegmentSum(x, pools, element_count(shape)), pools, 0) for x in (g, ops.OnesLike(g))
    )
    return converted(sums / sizes, op.inputs[0].dtype)
