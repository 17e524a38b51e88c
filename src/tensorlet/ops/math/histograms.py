"""Counting values into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlet.core.arrays import INT64, Array, Arrays, invalid, summing_type
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.array.gathering import checked_indices
from tensorlet.ops.array.shaping import counted, sizes_of
from tensorlet.ops.checks import scalar_count, scalar_int
from tensorlet.ops.rules import UNKNOWN, dims


def _tally(
    xp: Arrays, values: Array, size: Array, weights: Array, binary: bool, batch: tuple[Array, Any] | None = None
) -> Array:
    """Adds each value's weight to its bin; `batch` is each value's row and how many there are. No bin, no count."""
    bins = scalar_count(xp, size, "size")
    if weights.size != 0 and weights.shape != values.shape:
        raise invalid(f"weights must be empty or of the values' shape {list(values.shape)}, got {list(weights.shape)}")
    xp.check(values >= 0, lambda: invalid(f"the values to count must not be negative, got {values.min()}"))
    if binary or weights.size == 0:
        weights = xp.full(values.shape, 1, weights.dtype)
    kind, dtype = ("set", weights.dtype) if binary else ("sum", summing_type(weights.dtype))
    if batch is None:
        return xp.scatter(kind, xp.zeros((bins,), dtype), values, weights)
    (rows, height), width, wide = batch, xp.scalar(bins, INT64), xp.cast(values, INT64)
    places = xp.where(wide < width, rows * width + wide, -1)
    return xp.reshape(xp.scatter(kind, xp.zeros((height * bins,), dtype), places, weights), (height, bins))


@op("Bincount", shape=lambda c: counted(c, 1))
def bincount(xp: Arrays, values: Array, size: Array, weights: Array) -> Array:
    return _tally(xp, values, size, weights, False)


@op("DenseBincount", shape=lambda c: c.shapes[0][:-1] + counted(c, 1))
def dense_bincount(xp: Arrays, values: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    if values.ndim > 2:
        raise invalid(f"input must have at most 2 dimensions, got shape {list(values.shape)}")
    batch = (xp.iota(values.shape[0])[:, None], values.shape[0]) if values.ndim == 2 else None
    return _tally(xp, values, size, weights, binary_output, batch)


def _sparse_shape(c: ShapeContext) -> TensorShape:
    (rank,) = dims(c.shapes[2], 1)
    return UNKNOWN if rank is None else counted(c, 3) if rank == 1 else counted(c, 2) + counted(c, 3)


@op("SparseBincount", shape=_sparse_shape)
def sparse_bincount(
    xp: Arrays, indices: Array, values: Array, dense_shape: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    shape = sizes_of(xp, dense_shape, "dense_shape")
    if not shape or values.ndim != 1 or indices.shape != (values.shape[0], len(shape)):
        raise invalid(f"indices {list(indices.shape)} and values {list(values.shape)} do not fit dense_shape {shape}")
    columns = [checked_indices(xp, indices[:, axis], extent) for axis, extent in enumerate(shape)]
    return _tally(xp, values, size, weights, binary_output, (columns[0], shape[0]) if len(shape) > 1 else None)


def _ragged_shape(c: ShapeContext) -> TensorShape:
    (splits,) = dims(c.shapes[0], 1)
    return TensorShape([splits - 1 if splits else None]) + counted(c, 2)


@op("RaggedBincount", shape=_ragged_shape)
def ragged_bincount(
    xp: Arrays, splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    if splits.ndim != 1 or splits.size == 0:
        raise invalid(f"splits must be a vector that is not empty, got shape {list(splits.shape)}")
    whole = (splits[0] == 0) & (splits[-1] == xp.scalar(values.size, INT64))
    ordered = xp.reduce("min", splits[:-1] <= splits[1:])
    xp.check(whole & ordered, lambda: invalid(f"splits must rise from 0 to {values.size}, the number of values"))
    ends = splits[1:]
    steps = xp.scatter("sum", xp.zeros((values.size,), INT64), ends, xp.full(ends.shape, 1, INT64))
    rows = xp.reshape(xp.scan("sum", steps, 0), values.shape)
    weights = xp.reshape(weights, values.shape) if weights.size == values.size else weights
    return _tally(xp, values, size, weights, binary_output, (rows, ends.shape[0]))


@op("HistogramFixedWidth", shape=lambda c: counted(c, 2))
def histogram_fixed_width(xp: Arrays, values: Array, value_range: Array, nbins: Array, *, dtype: DType) -> Array:
    """Values beyond the range fall into the outermost bins."""
    bins = scalar_int(xp, nbins, "nbins")
    if value_range.shape != (2,) or bins < 1:
        raise invalid(f"expected a range of 2 values and at least 1 bin, got {list(value_range.shape)} and {bins}")
    low, high = value_range[0], value_range[1]
    xp.check(low < high, lambda: invalid(f"value_range must rise, got {value_range.tolist()}"))
    xp.check(values == values, lambda: invalid("Histogram values must not contain NaN"))
    count = xp.scalar(bins, np.float64)
    wide, start, stop = (xp.cast(x, np.float64) for x in (values, low, high))
    step = stop / count - start / count
    places = xp.cast(xp.minimum((xp.maximum(wide, start) - start) / step, count - 1), INT64)
    return xp.scatter("sum", xp.zeros((bins,), dtype.storage), places, xp.full(values.shape, 1, dtype.storage))
