"""Ragged tensors: flat values, and for each ragged axis the splits that divide them into rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorlet.base import limits
from tensorlet.compiler.routines import Result, sparse
from tensorlet.core.arrays import INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.indexed_slices import IndexedSlices
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import (
    element_count,
    masked,
    numbered,
    relay,
    reshaped,
    shape_vector,
    shaped_like,
    unbroadcast,
)
from tensorlet.ops.checks import scalar_count
from tensorlet.ops.rules import SCALAR, UNKNOWN, from_value
from tensorlet.ops.sparse import packed_ragged, traced_rows
from tensorlet.ops.sparse.partitions import extent, filled, largest, lengths_of, padded, ranges, splits_of

VECTOR = TensorShape([None])


def _nested_lengths(nested_splits: Sequence[np.ndarray], values: np.ndarray) -> list[np.ndarray]:
    """The row lengths of each ragged axis, after checking that each divides exactly the rows of the next."""
    if not values.ndim:
        raise invalid("the values of a ragged tensor must have rank 1 or more")
    totals = [*(splits.size - 1 for splits in nested_splits[1:]), len(values)]
    return list(map(lengths_of, nested_splits, totals))


def _partition_lengths(partitions: list[np.ndarray], kinds: tuple[str, ...]) -> list[np.ndarray]:
    if len(kinds) != len(partitions) or kinds == ("FIRST_DIM_SIZE",):
        raise invalid(f"row_partition_types {list(kinds)} do not describe {len(partitions)} partition(s)")
    rows, result = None, []
    for axis, (kind, partition) in enumerate(zip(kinds, partitions)):
        if kind == "FIRST_DIM_SIZE" and axis == 0 and partition.size == 1 and partition.item() >= 0:
            rows = partition.item()
            continue
        if kind == "ROW_SPLITS":
            lengths = lengths_of(partition)
        elif kind == "VALUE_ROWIDS" and rows is not None:
            ids = partition.ravel()
            if ids.size and (ids[0] < 0 or np.count_nonzero(ids[1:] < ids[:-1])):
                raise invalid(f"value_rowids must not be negative and must never decrease, got {ids}")
            limits.check_shape([rows])
            splits = ids.searchsorted(np.arange(rows + 1))
            if splits[-1] != len(ids):
                raise invalid(f"value_rowids must be less than the number of rows, {rows}, got {ids[-1]}")
            lengths = splits[1:] - splits[:-1]
        else:
            raise invalid(f"cannot use {partition} as partition {axis}, of type {kind}")
        if rows not in (None, len(lengths)):
            raise invalid(f"partition {axis} does not fit the {rows} row(s) before it")
        result.append(lengths)
        rows = int(lengths.sum())
    return result


def _to_tensor_shape(c: ShapeContext) -> TensorShape:
    asked, values = UNKNOWN if not c.shapes[0].rank else c.as_shape(0), c.shapes[1]
    if not values.rank:
        return asked
    ragged_rank = sum(kind != "FIRST_DIM_SIZE" for kind in c.attrs["row_partition_types"])
    return asked.merge_with(unknown_shape(ragged_rank + 1) + values[1:])


@host_op("RaggedTensorToTensor", shape=_to_tensor_shape)
def ragged_to_tensor(
    context: Context,
    shape: np.ndarray,
    values: np.ndarray,
    default: np.ndarray,
    partitions: list[np.ndarray],
    *,
    row_partition_types: tuple[str, ...],
) -> np.ndarray:
    nested = _partition_lengths(partitions, row_partition_types)
    if not values.ndim or nested[-1].sum() > len(values):
        raise invalid(f"the rows hold {nested[-1].sum()} values, but the values have shape {list(values.shape)}")
    inner, values = values.shape[1:], values[: nested[-1].sum()]
    natural = [len(nested[0]), *map(largest, nested), *inner]
    asked = shape.tolist() if shape.ndim else [int(shape)] * len(natural)
    extents = [have if want == -1 else want for want, have in zip(asked, natural)]
    if len(asked) != len(natural) or min(extents) < 0 or tuple(extents[len(nested) + 1 :]) != inner:
        raise invalid(f"the shape {asked} does not fit a ragged tensor whose bounding shape is {natural}")
    if default.ndim > len(inner) or any(n not in (1, m) for n, m in zip(default.shape[::-1], inner[::-1])):
        raise invalid(f"default_value of shape {list(default.shape)} does not fit values of shape {list(values.shape)}")
    limits.check_rank(extents)
    if not math.prod(extents):
        return filled(extents, values.dtype)
    if len(nested) == 1 and extents[0] == natural[0] and extents[1] >= natural[1]:
        return padded(nested[0], values, extents[1], default)
    # Follow the rows that are kept inwards: `source` numbers them in the input, and `target` in the result.
    source = target = np.arange(min(extents[0], natural[0]))
    for lengths, width in zip(nested, extents[1:]):
        kept = np.minimum(lengths[source], width)
        source, target = ranges(splits_of(lengths)[source], kept), ranges(target * width, kept)
    result = filled((math.prod(extents[: len(nested) + 1]), *inner), values.dtype, default)
    result[target] = values.take(source, 0)
    return result.reshape(extents)


@traced("RaggedTensorToTensor")
def _(
    xp: Arrays, shape: Array, values: Array, default: Array, partitions: list[Array], *, row_partition_types: tuple
) -> Array:
    asked = xp.ints(shape) * (1 if shape.ndim else values.ndim + 1)
    if not values.ndim or len(asked) != values.ndim + 1 or default.ndim >= values.ndim:
        raise NotKnown("only one ragged axis has a routine")
    if row_partition_types == ("ROW_SPLITS",) and len(partitions) == 1:
        lengths = traced_rows.lengths_of(xp, partitions[0], values.shape[0])
    elif row_partition_types == ("FIRST_DIM_SIZE", "VALUE_ROWIDS") and partitions[-1].shape == values.shape[:1]:
        rows, ids = partitions
        lengths, _ = sparse.count_rows(xp, xp.cast(ids, INT64), Result([scalar_count(xp, rows, "nrows")], INT64))
    else:
        raise NotKnown("only one ragged axis has a routine")
    natural = [lengths.shape[0], traced_rows.largest(xp, lengths) if asked[1] == -1 else 0, *values.shape[1:]]
    extents = [have if want == -1 else want for want, have in zip(asked, natural)]
    if any(n < 0 for n in extents) or tuple(extents[2:]) != values.shape[1:]:
        raise invalid(f"the shape {asked} does not fit values of shape {list(values.shape)}")
    return traced_rows.padded(xp, lengths, values, extents[:2], default)


@gradient("RaggedTensorToTensor")
def _to_tensor_gradient(op: Applied, g: Tensor) -> Gradients:
    shape, values, default, *partitions = op.inputs
    extents = shape_vector(values)
    places = relay(op, op.type, shape, numbered(extents), -1, partitions)
    sums = reshaped(ops.UnsortedSegmentSum(g, places, element_count(extents)), extents)
    return None, IndexedSlices(sums, numbered(extents[:1]), extents), unbroadcast(masked(places < 0, g), default)


def _to_sparse_shape(c: ShapeContext) -> list[TensorShape]:
    values = c.shapes[-1]
    rank, count = values.rank and values.rank + c.attrs["RAGGED_RANK"], values.num_elements()
    return [TensorShape([count, rank]), TensorShape([count]), TensorShape([rank])]


@host_op("RaggedTensorToSparse", shape=_to_sparse_shape)
def ragged_to_sparse(context: Context, nested_splits: list[np.ndarray], values: np.ndarray) -> tuple:
    nested = _nested_lengths(nested_splits, values)
    shape = [len(nested[0]), *map(largest, nested), *values.shape[1:]]
    nested += [np.full(math.prod(values.shape[:axis]), values.shape[axis]) for axis in range(1, values.ndim)]
    columns = [np.arange(shape[0])]
    for lengths in nested:
        columns = [*(column.repeat(lengths) for column in columns), ranges(0, lengths)]
    return np.column_stack(columns), values.ravel(), shape


@traced("RaggedTensorToSparse")
def _(xp: Arrays, nested_splits: list[Array], values: Array) -> tuple:
    if len(nested_splits) != 1 or values.ndim != 1:
        raise NotKnown("only a ragged matrix has a routine")
    return traced_rows.sparse_rows(xp, traced_rows.lengths_of(xp, nested_splits[0], values.shape[0]), values)


@gradient("RaggedTensorToSparse")
def _to_sparse_gradient(op: Applied, _: None, g: Tensor, __: None) -> Gradients:
    return [*[None] * (len(op.inputs) - 1), shaped_like(g, op.inputs[-1])]


def _range_shape(c: ShapeContext) -> list[TensorShape]:
    rows = 1 if all(shape.rank == 0 for shape in c.shapes) else next(filter(None, map(extent, c.shapes)), None)
    return [TensorShape([rows and rows + 1]), VECTOR]


@host_op("RaggedRange", shape=_range_shape)
def ragged_range(context: Context, *bounds: np.ndarray, Tsplits: DType) -> tuple:
    if len({x.shape for x in bounds} - {()}) > 1 or any(x.ndim > 1 for x in bounds):
        raise invalid(f"starts, limits and deltas must be scalars or vectors of one size: {[x.shape for x in bounds]}")
    start, limit, delta = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    if not delta.all():
        raise invalid("Requires delta != 0")
    if integer := start.dtype.kind == "i":
        span = np.where(delta > 0, limit.astype(np.int64) - start, start.astype(np.int64) - limit).view(np.uint64)
        counts = (span + (step := np.abs(delta.astype(np.int64)).view(np.uint64)) - 1) // step
    else:
        counts = np.ceil(np.abs((limit - start) / delta))
    counts = np.where(np.where(delta > 0, limit < start, limit > start), 0, counts)
    if not counts.sum(dtype=np.float64) < Tsplits.max:
        raise invalid(f"the ranges must hold fewer than {Tsplits.max} values")
    counts = counts.astype(np.int64)
    splits = splits_of(counts)
    limits.check_shape(splits[-1:], start.itemsize)
    if integer:
        return splits, start.repeat(counts) + ranges(0, counts) * delta.repeat(counts)
    values = delta.repeat(counts)
    for count in np.unique(counts[counts > 0]):  # TensorFlow adds delta again and again, rounding each time
        rows = np.flatnonzero(counts == count)
        values[splits[rows]] = start[rows]
        places = splits[rows, None] + np.arange(count)
        values[places] = values[places].cumsum(1, values.dtype)
    return splits, values


def _gather(nested_splits: Sequence[np.ndarray], values: np.ndarray, rows: np.ndarray) -> tuple[list, np.ndarray]:
    result = []
    for splits in nested_splits:
        starts = splits.take(rows).astype(np.int64)
        lengths = splits[1:].take(rows) - starts
        result.append(splits_of(lengths))
        rows = ranges(starts, lengths)
    return result, values.take(rows, 0)


def _gather_shape(c: ShapeContext) -> list[TensorShape]:
    rows = c.shapes[-1][0] if c.shapes[-1].rank else None
    splits = [VECTOR if rows is None or level else TensorShape([rows + 1]) for level in range(c.num_outputs - 1)]
    return [*splits, VECTOR + c.shapes[-2][1:]]


@host_op("RaggedGather", shape=_gather_shape)
def ragged_gather(context: Context, nested_splits: list[np.ndarray], values: np.ndarray, indices: np.ndarray) -> tuple:
    count = len(_nested_lengths(nested_splits, values)[0])
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise invalid(f"index {indices[(indices < 0) | (indices >= count)][0]} is not in [0, {count})")
    uniform = [np.arange(math.prod(indices.shape[:axis]) + 1) * indices.shape[axis] for axis in range(1, indices.ndim)]
    splits, values = _gather(nested_splits, values, indices.ravel())
    return (uniform + splits if indices.ndim else splits[1:]), values


@traced("RaggedGather")
def _(xp: Arrays, nested_splits: list[Array], values: Array, rows: Array) -> tuple:
    if rows.ndim != 1 or not values.ndim:
        raise NotKnown("only a vector of rows has a routine")
    totals, result = [*(splits.size - 1 for splits in nested_splits[1:]), values.shape[0]], []
    xp.check((rows >= 0) & (rows < xp.extents(nested_splits[0].size - 1, rows.dtype)), ValueError)
    for splits, total in zip(nested_splits, totals):
        lengths = xp.gather(traced_rows.lengths_of(xp, splits, total), rows)
        gathered, rows = traced_rows.ranges(xp, xp.gather(splits, rows), lengths)
        result.append(gathered)
    return result, xp.gather(values, rows)


@gradient("RaggedGather")
def _ragged_gather_gradient(op: Applied, *given: Tensor) -> Gradients:
    *splits, values, indices = op.inputs
    rows = relay(op, op.type, splits, numbered(shape_vector(values)[:1]), indices)[1]
    return [*[None] * len(splits), IndexedSlices(given[-1], rows, shape_vector(values))]


@dataclass(frozen=True, eq=False)
class RaggedValue:
    """What a variant holds. With no splits, it is an ordinary tensor."""

    nested_splits: list[np.ndarray]
    values: np.ndarray
    shape: ClassVar[tuple[int, ...]] = ()
    ndim, size, dtype = 0, 1, np.dtype(object)

    @property
    def rows(self) -> int:
        return len(self.nested_splits[0]) - 1 if self.nested_splits else len(self.values)

    def row(self, index: int) -> RaggedValue:
        start, stop, inner = index, index + 1, []
        for splits in self.nested_splits:
            inner.append(splits[start : stop + 1] - splits[start])
            start, stop = splits[start], splits[stop]
        return RaggedValue(inner[1:], self.values[start:stop] if inner else self.values[index, ...])


def _to_variant_shape(c: ShapeContext) -> TensorShape:
    rows = extent(c.shapes[0])
    return TensorShape([rows and rows - (c.attrs["RAGGED_RANK"] > 0)]) if c.attrs["batched_input"] else SCALAR


@host_op("RaggedTensorToVariant", shape=_to_variant_shape)
def ragged_to_variant(
    context: Context, nested_splits: list[np.ndarray], values: np.ndarray, *, batched_input: bool
) -> Any:
    whole = RaggedValue(nested_splits, values)
    if nested_splits or batched_input:
        _nested_lengths(nested_splits, values)
    return np.fromiter(map(whole.row, range(whole.rows)), object, whole.rows) if batched_input else whole


@traced("RaggedTensorToVariant")
def _(xp: Arrays, nested_splits: list[Array], values: Array, *, batched_input: bool, Tvalues: DType) -> Array:
    return packed_ragged.pack(xp, nested_splits, values, batched_input, Tvalues)


@traced("RaggedTensorFromVariant")
def _(xp: Arrays, encoded: Any, *, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType) -> tuple:
    return packed_ragged.unpack(xp, encoded, input_ragged_rank, output_ragged_rank, Tvalues)


def _components(encoded: Any) -> tuple[tuple[int, ...], list[Any]]:
    return (encoded.shape, encoded.ravel().tolist()) if isinstance(encoded, np.ndarray) else ((), [encoded])


def _from_variant_shape(c: ShapeContext) -> list[TensorShape]:
    return [VECTOR] * (c.num_outputs - 1) + [UNKNOWN]


@host_op("RaggedTensorFromVariant", shape=_from_variant_shape)
def ragged_from_variant(
    context: Context, encoded: Any, *, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType
) -> tuple:
    shape, parts = _components(encoded)
    rank = max(output_ragged_rank - len(shape), 0) if input_ragged_rank == -1 else input_ragged_rank
    stacks_dense = output_ragged_rank == rank == 0 and len(shape) == 1
    if output_ragged_rank != rank + len(shape) and not stacks_dense:
        raise invalid(f"output_ragged_rank must be {rank} plus the encoded rank {len(shape)}, got {output_ragged_rank}")
    for part in parts:
        if not isinstance(part, RaggedValue) or len(part.nested_splits) != rank or part.values.dtype != Tvalues.storage:
            raise invalid(f"expected ragged tensors of type {Tvalues.name} and ragged rank {rank}, got {part!r:.200}")
    if not shape:
        return parts[0].nested_splits, parts[0].values
    values = [part.values for part in parts] or [np.zeros(0, Tvalues.storage)]
    if len({x.shape if stacks_dense else x.shape[1:] if x.ndim else None for x in values}) > 1:
        raise invalid(f"cannot stack values of shapes {sorted({x.shape for x in values})}")
    if stacks_dense:
        return [], np.stack(values) if parts else values[0]
    splits = [np.arange(math.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, len(shape))]
    splits.append(splits_of(np.array([part.rows for part in parts], np.int64)))
    for axis in range(rank):
        lengths = [np.diff(part.nested_splits[axis]) for part in parts]
        splits.append(splits_of(np.concatenate([np.zeros(0, np.int64), *lengths])))
    return splits, np.concatenate(values)


@host_op("RaggedTensorToVariantGradient", shape=from_value(2))
def ragged_to_variant_gradient(
    context: Context, encoded: Any, splits: np.ndarray, shape: np.ndarray, *, Tvalues: DType
) -> np.ndarray:
    """A component that is not a ragged tensor stands for zeros."""
    outer, parts = _components(encoded)
    result = filled(shape.tolist(), Tvalues.storage)
    bounds = splits.tolist() if outer else [0, len(result)]
    for part, start, stop in zip(parts, bounds[:-1], bounds[1:], strict=True):
        if isinstance(part, RaggedValue):
            result[start:stop] = part.values.reshape(result[start:stop].shape)
    return result


@gradient("RaggedTensorToVariant")
def _to_variant_backward(op: Applied, g: Tensor) -> Gradients:
    *splits, values = op.inputs
    rows = splits[0] if splits else 0
    return [*[None] * len(splits), relay(op, op.type + "Gradient", g, rows, shape_vector(values), Tvalues=values.dtype)]


@gradient("RaggedTensorFromVariant")
def _from_variant_backward(op: Applied, *given: Tensor) -> Gradients:
    rank, splits = op.inputs[0].shape.rank, list(op.outputs[:-1])
    if rank not in (None, 0, 1):
        raise ValueError(f"Only a scalar or a vector of ragged tensors has a gradient, not a tensor of rank {rank}.")
    batched = bool(splits) if rank is None else rank == 1
    return ops.RaggedTensorToVariant(splits, given[-1], batched_input=batched, Tsplits=op.attrs["Tsplits"])


not_differentiable("RaggedRange")
