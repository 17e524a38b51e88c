"""Ops that write into a tensor or a variable at indices that are data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.core.arrays import BOOL, INT64, Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, op
from tensorlet.core.resources import Variable
from tensorlet.core.shapes import TensorShape
from tensorlet.core.sizes import may_exceed
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.gathering import checked_indices, flat_indices
from tensorlet.ops.array.shaping import constant_ints, sizes_of
from tensorlet.ops.array.slicing import change
from tensorlet.ops.calculus import (
    converted,
    element_count,
    joined,
    masked,
    numbered,
    padded_to_rank,
    relay,
    shape_vector,
)
from tensorlet.ops.rules import UNKNOWN, from_value, like_input

_KINDS = {"Update": "set", "Add": "sum", "Sub": "sum", "Min": "min", "Max": "max", "Mul": "prod"}
"""How an update is combined with the old value, by the ending of the op's name."""
_ND_ENDINGS = ("Update", "Add", "Sub", "Min", "Max")
_ALL_OR_NOTHING = "After the error for a bad index the variable is unchanged; TensorFlow has applied some updates."


def _scatter(xp: Arrays, op_name: str, x: Array, rows: Array, updates: Array) -> Array:
    if x.dtype == BOOL and op_name.endswith("Sub"):  # each true flips the old value
        return (xp.scatter("sum", xp.cast(x, np.uint8), rows, updates) & 1) == 1
    kind = next(kind for ending, kind in _KINDS.items() if op_name.endswith(ending))
    return xp.scatter(kind, x, rows, -updates if op_name.endswith("Sub") else updates)


@op(
    *(family + ending for family in ("ScatterNd", "ResourceScatterNd") for ending in _ND_ENDINGS),
    shape=like_input,
    ignores=["use_locking"],
    lacks=_ALL_OR_NOTHING,
)
@op(*("TensorScatter" + ending for ending in _ND_ENDINGS), "ScatterNdNonAliasingAdd", shape=like_input)
def scatter_nd_into(
    xp: Arrays, target: Any, indices: Array, updates: Array, *, op_name: str, bad_indices_policy: str
) -> Any:
    points = indices[:, None] if indices.ndim == 1 else indices

    def updated(x: Array) -> Array:
        if x.ndim > 0 and indices.size == 0 and updates.size == 0:
            return x
        depth = int(points.shape[-1]) if points.ndim else 0
        if not 1 <= depth <= x.ndim or updates.shape != (*points.shape[:-1], *x.shape[depth:]):
            shapes = f"updates {list(updates.shape)} at indices {list(indices.shape)}"
            raise invalid(f"cannot scatter {shapes} into shape {list(x.shape)}")
        rows = flat_indices(xp, points, x.shape, bad_indices_policy)
        flat = xp.reshape(x, (math.prod(x.shape[:depth]), *x.shape[depth:]))
        return xp.reshape(_scatter(xp, op_name, flat, rows, updates), x.shape)

    return change(xp, op_name, target, updated)


@op("ScatterNd", shape=from_value(2))
def scatter_nd(xp: Arrays, indices: Array, updates: Array, shape: Array, *, bad_indices_policy: str) -> Array:
    zeros = xp.zeros(sizes_of(xp, shape), updates.dtype)
    return scatter_nd_into(xp, zeros, indices, updates, op_name="Add", bad_indices_policy=bad_indices_policy)


def _points(indices: Tensor) -> Tensor:
    """A vector of indices stands for rows here, but for one point in a gather."""
    if indices.shape.rank is None:
        return ops.Reshape(indices, joined(ops.Shape(indices), [1])[: ops.Maximum(ops.Rank(indices), 2)])
    return indices[:, None] if indices.shape.rank == 1 else indices


@gradient("ScatterNd")
def _scatter_nd_gradient(op: Applied, g: Tensor) -> Gradients:
    return None, relay(op, "GatherNd", g, _points(op.inputs[0]))


@gradient(*("TensorScatter" + ending for ending in _ND_ENDINGS), "ScatterNdNonAliasingAdd")
def _scatter_into_gradient(op: Applied, g: Tensor) -> Gradients:
    x, indices, updates = op.inputs

    def at_indices(y: Tensor) -> Tensor:
        return relay(op, "GatherNd", y, _points(indices))

    if op.type.endswith(("Min", "Max")):  # ties share it equally
        kept = converted(ops.Equal(x, op.outputs[0]), g.dtype)
        taken = converted(ops.Equal(updates, at_indices(op.outputs[0])), g.dtype)
        share = g / relay(op, "TensorScatterAdd", kept, indices, taken)
        return share * kept, None, at_indices(share) * taken
    rest = relay(op, op.type, g, indices, ops.ZerosLike(updates)) if op.type.endswith("Update") else g
    return rest, None, -at_indices(g) if op.type.endswith("Sub") else at_indices(g)


def _rows_and_updates(xp: Arrays, x: Array, indices: Array, updates: Array) -> tuple[Array, Array]:
    shape = (*indices.shape, *x.shape[1:])
    if x.ndim == 0 or (updates.ndim != 0 and updates.shape != shape):
        shapes = f"updates {list(updates.shape)} at indices {list(indices.shape)}"
        raise invalid(f"cannot scatter {shapes} into shape {list(x.shape)}")
    return checked_indices(xp, indices, x.shape[0]), xp.broadcast(updates, shape)


@op(
    *(family + ending for family in ("Scatter", "ResourceScatter") for ending in _KINDS),
    shape=like_input,
    ignores=["use_locking"],
    lacks=_ALL_OR_NOTHING,
)
def scatter_rows(xp: Arrays, variable: Variable, indices: Array, updates: Array, *, op_name: str) -> Any:
    return change(
        xp, op_name, variable, lambda x: _scatter(xp, op_name, x, *_rows_and_updates(xp, x, indices, updates))
    )


def rounds(rows: np.ndarray) -> tuple[np.ndarray, list[tuple[Any, Any]]]:
    """The distinct `rows`, and groups without a repeated one, in which each row keeps its order.

    A group is its positions in the vector `rows`, and its rows' places among the distinct ones.
    """
    order = rows.argsort(kind="stable")
    ordered, starts = rows.take(order), np.ones(rows.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], starts[1:-1])
    if starts.all():
        return rows, [(slice(None), slice(None))]
    (bounds,) = starts.nonzero()
    firsts, counts, places = bounds[:-1], bounds[1:] - bounds[:-1], np.arange(len(bounds) - 1)
    groups: list[tuple[Any, Any]] = [(order.take(firsts), slice(None))]
    while (places := places.compress(counts.take(places) > len(groups))).size:
        groups.append((order.take(firsts.take(places) + len(groups)), places))
    return ordered.take(firsts), groups


@host_op("ScatterDiv", "ResourceScatterDiv", shape=like_input, ignores=["use_locking"], lacks=_ALL_OR_NOTHING)
def scatter_div(context: Context, variable: Variable, indices: np.ndarray, updates: np.ndarray, *, op_name: str) -> Any:
    def divided(x: np.ndarray) -> np.ndarray:
        rows, divisors = _rows_and_updates(NUMPY, x, indices, updates)
        rows, divisors = rows.reshape(-1), divisors.reshape(rows.size, *x.shape[1:])
        integral = x.dtype.kind in "iu"
        if integral and not divisors.all():
            raise invalid("updates must not contain 0")
        named, groups = rounds(rows)
        part = x.take(named, 0)
        for group, places in groups:
            old, by = part[places], divisors[group]
            part[places] = (old - np.fmod(old, by)) // by if integral else old / by
        return NUMPY.scatter("set", x, named, part)

    return change(NUMPY, op_name, variable, divided)


@op("InplaceUpdate", "InplaceAdd", "InplaceSub", shape=like_input, lacks="The input is left as it is.")
def update_rows(xp: Arrays, x: Array, rows: Array, values: Array, *, op_name: str) -> Array:
    if rows.ndim != 1 or x.ndim == 0:
        raise invalid(f"i must be a vector and x must have rows, got shapes {list(rows.shape)} and {list(x.shape)}")
    return _scatter(xp, op_name, x, xp.cast(rows, INT64) % xp.scalar(max(x.shape[0], 1), INT64), values)


_LONGEST_SHAPE = 64


def _stitch_shape(c: ShapeContext) -> TensorShape:
    count, row = len(c.shapes) // 2, UNKNOWN
    for indices, data in zip(c.shapes[:count], c.shapes[count:]):
        if indices.rank is not None:
            row = row.merge_with(data[indices.rank :])
    values = [constant_ints(c, index) for index in range(count)]
    size = None if None in values else max((n + 1 for part in values for n in part or ()), default=0)
    return TensorShape([size]) + row


@op("DynamicStitch", "ParallelDynamicStitch", shape=_stitch_shape)
def dynamic_stitch(xp: Arrays, indices: list[Array], data: list[Array]) -> Array:
    row = data[0].shape[indices[0].ndim :]
    for where, part in zip(indices, data):
        if part.shape != (*where.shape, *row):
            shapes = f"data of shape {list(part.shape)} at indices of shape {list(where.shape)}"
            raise invalid(f"{shapes} does not consist of rows of shape {list(row)}")
    rows = xp.concat([xp.reshape(where, (where.size,)) for where in indices], 0)
    parts = [xp.reshape(part, (where.size, *row)) for where, part in zip(indices, data)]
    values = xp.concat([*parts, xp.zeros((1, *row), data[0].dtype)], 0)  # the last row fills any gaps
    size = max(xp.one_int(xp.reduce("max", rows)) + 1, 0)
    if not row and may_exceed(rows.size, _LONGEST_SHAPE):
        return xp.scatter("set", xp.zeros((size,), values.dtype), checked_indices(xp, rows, size), values[:-1])
    # Gradients stitch shapes together. With constant indices only a gather is left, which keeps extents symbolic.
    sources = xp.scatter("set", xp.full((size,), rows.size, INT64), checked_indices(xp, rows, size), xp.iota(rows.size))
    return xp.gather(values, sources)


@gradient("DynamicStitch", "ParallelDynamicStitch")
def _stitch_gradient(op: Applied, g: Tensor) -> Gradients:
    """Of the rows that go to one place, only the last is seen."""
    indices, numbers, start = op.inputs[: op.attrs["N"]], [], 0
    for where in indices:
        numbers.append(numbered(shape_vector(where)) + start)
        start = start + element_count(shape_vector(where))
    seen = ops.DynamicStitch(list(indices), numbers)
    parts = [
        masked(padded_to_rank(ops.Equal(ops.GatherV2(seen, where, 0), number), data), ops.GatherV2(g, where, 0))
        for where, number, data in zip(indices, numbers, op.inputs[len(indices) :])
    ]
    return [None] * len(indices) + parts


not_differentiable(
    "ScatterAdd", "ScatterDiv", "ScatterMul", "ScatterNdAdd", "ScatterNdSub", "ScatterNdUpdate", "ScatterSub"
)
