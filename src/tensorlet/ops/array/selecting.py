"""Ops that select elements by their values, so that the size of the result depends on the data."""

from __future__ import annotations

import math

import numpy as np

from tensorlet.compiler.routines import Result
from tensorlet.compiler.routines.lookups import number_keys, unique_integers, unique_strings
from tensorlet.compiler.routines.sparse import nonzero_in_matrix
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, invalid, normal_axis
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.gathering import checked_indices
from tensorlet.ops.array.shaping import constant_ints
from tensorlet.ops.calculus import numbered, relay, shape_vector, shaped_like
from tensorlet.ops.rules import UNKNOWN, dims, fixed
from tensorlet.ops.sparse import traced_rows
from tensorlet.ops.sparse.rearranging import unravel
from tensorlet.ops.state.key_index import key_index
from tensorlet.ops.text.bytestrings import strings

_MOST_TRACED_PARTITIONS = 8
"""Each takes a pass over the labels."""


@host_op("Where", shape=lambda c: TensorShape([None, c.shapes[0].rank]))
def where(context: Context, x: np.ndarray) -> np.ndarray:
    return unravel(x.astype(bool, copy=False).ravel().nonzero()[0], x.shape)


@traced("Where")
def _(xp: Arrays, x: Array) -> Array:
    flags = x if x.dtype == bool else x != 0
    if x.ndim != 2:
        return traced_rows.unravel(xp, traced_rows.nonzero(xp, flags), x.shape)
    count = xp.one_int(xp.reduce("sum", xp.cast(flags, INT64)))
    return xp.narrow(nonzero_in_matrix(xp, flags, x.shape[1], Result([count + 1, 2], INT64, False))[0], 0, 0, count)


def _numbered(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the distinct values in a vector in order of first appearance.

    Returns where each first appears, and each element's number. No NaN equals another.
    """
    if (index := key_index(x, x.size)) is not None:
        starts, numbers = np.empty(index.distinct, np.int64), np.empty(x.size, np.int64)
        if number_keys.run(x.size, index.firsts, starts, numbers) is not None:
            return starts, numbers
    if x.dtype.kind == "O":
        seen: dict[bytes, int] = {}
        origin = np.fromiter(map(seen.setdefault, x.tolist(), range(x.size)), np.intp, x.size)
    else:
        _, first, inverse = np.unique(NUMPY.widen(x), True, True, equal_nan=False)
        origin = first[inverse.reshape(-1)]
    is_first = origin == np.arange(len(x))
    return is_first.nonzero()[0], is_first.cumsum().take(origin) - 1


def _row_keys(rows: np.ndarray) -> np.ndarray:
    """For each row of a matrix, a string that only equal rows share."""
    if rows.dtype.kind == "O":
        rows = _numbered(rows.ravel())[1].reshape(rows.shape)
    keys = strings(map(np.ndarray.tobytes, np.ascontiguousarray(rows) + rows.dtype.type(0)))  # the sum is never -0
    for number in np.flatnonzero((rows != rows).any(1)):
        keys[number] += b"%d" % number
    return keys


def _unique_shape(c: ShapeContext) -> list[TensorShape]:
    shape, axes = c.shapes[0], constant_ints(c, 1) if len(c.shapes) > 1 else []
    result, numbers = unknown_shape(shape.rank), TensorShape([None])
    if axes == []:
        result, numbers = TensorShape([None]), TensorShape(dims(shape, 1))
    elif axes is not None and shape.rank is not None:
        axis = normal_axis(axes[0], shape.rank)
        result, numbers = TensorShape([*shape[:axis], None, *shape[axis + 1 :]]), shape[axis : axis + 1]
    return [result, numbers, TensorShape([None])][: c.num_outputs]


@host_op("Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2", shape=_unique_shape)
def unique(context: Context, x: np.ndarray, axes: np.ndarray | None = None, *, op_name: str) -> list[np.ndarray]:
    if axes is not None and axes.shape not in ((0,), (1,)):
        raise invalid(f"axis must be a vector of at most one element, got shape {list(axes.shape)}")
    if (axes is None or not axes.size) and x.ndim != 1:
        raise invalid(f"unique expects a 1D vector, got shape {list(x.shape)}")
    axis = normal_axis(axes.item(), x.ndim) if axes is not None and axes.size else 0
    keys = x
    if x.ndim > 1:
        moved = np.moveaxis(x, axis, 0)
        keys = _row_keys(moved.reshape(len(moved), math.prod(moved.shape[1:])))
    first, numbers = _numbered(keys)
    results = [x.take(first, axis), numbers]
    return [*results, np.bincount(numbers)] if "Counts" in op_name else results


@traced("Unique", "UniqueWithCounts")
def _(xp: Arrays, x: Array, *, op_name: str) -> list[Array]:
    if x.ndim != 1 or x.dtype.kind not in "Oiu":
        raise NotKnown("only vectors of integers and strings have a routine")
    routine, keys = (unique_strings, x) if x.dtype.hasobject else (unique_integers, xp.cast(x, INT64))
    each = Result(x.shape, INT64, False)
    _, _, starts, numbers, distinct = routine(xp, keys, Result([4 * x.size + 1], INT64), each, each, each)
    count = xp.one_int(distinct)
    results = [xp.gather(x, xp.narrow(starts, 0, 0, count)), numbers]
    if "Counts" in op_name:
        results.append(xp.scatter("sum", xp.zeros([count], INT64), numbers, xp.full(x.shape, 1, INT64)))
    return results


@host_op("ListDiff", shape=fixed([None]))
def list_diff(context: Context, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if x.ndim != 1 or y.ndim != 1:
        raise invalid(f"x and y must be vectors, got shapes {list(x.shape)} and {list(y.shape)}")
    if x.dtype.kind == "O":
        found = np.fromiter(map(set(y.tolist()).__contains__, x.tolist()), bool, x.size)
    else:
        found = np.isin(NUMPY.widen(x), NUMPY.widen(y))
    kept = np.flatnonzero(~found)
    return x[kept], kept


def _partition_shape(c: ShapeContext) -> TensorShape:
    data, partitions = c.shapes
    return UNKNOWN if partitions.rank is None else TensorShape([None]) + data[partitions.rank :]


@host_op("DynamicPartition", shape=_partition_shape)
def dynamic_partition(
    context: Context, data: np.ndarray, partitions: np.ndarray, *, num_partitions: int
) -> list[np.ndarray]:
    if data.shape[: partitions.ndim] != partitions.shape:
        raise invalid(f"the shape {list(data.shape)} of data must start with that of partitions, {partitions.shape}")
    labels = checked_indices(NUMPY, partitions, num_partitions).reshape(-1)
    rows = data.reshape(labels.size, *data.shape[partitions.ndim :])[np.argsort(labels, kind="stable")]
    return np.split(rows, np.cumsum(np.bincount(labels, minlength=num_partitions))[:-1])


@traced("DynamicPartition")
def _(xp: Arrays, data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    if data.shape[: partitions.ndim] != partitions.shape or num_partitions > _MOST_TRACED_PARTITIONS:
        raise NotKnown("it has many partitions, or they do not fit its data")
    labels = checked_indices(xp, partitions, num_partitions)
    rows = xp.reshape(data, (labels.size, *data.shape[partitions.ndim :]))
    return [xp.gather(rows, traced_rows.nonzero(xp, labels == label)) for label in range(num_partitions)]


@gradient("DynamicPartition")
def _dynamic_partition_gradient(op: Applied, *given: Tensor) -> Gradients:
    data, partitions = op.inputs
    places = numbered(shape_vector(partitions))
    return shaped_like(ops.DynamicStitch(relay(op, op.type, places, partitions), given), data)
