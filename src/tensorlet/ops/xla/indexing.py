"""XLA's general gather and scatter. A gathered block that would stick out is moved in, and a scattered one dropped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.arrays import BOOL, INT64, Array, Arrays, NotKnown, invalid
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import op
from tensorlet.ops.array.scattering import rounds
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.nn.windows import along
from tensorlet.ops.rules import like_input, unknown
from tensorlet.ops.xla.combining import combined, kind_of
from tensorlet.ops.xla.dimensions import others, parsed, per_axis, placed


class _BlockRows(NamedTuple):
    """Blocks of a tensor, as rows of that tensor with the axes that they do not fill merged into its first."""

    order: list[int]
    """The axes that are merged, and then the others."""
    table: tuple[Any, ...]
    """The tensor's shape after merging."""
    rows: Array
    """Has the axes that count the blocks, and then the merged ones. Each block has been moved into the tensor."""
    fits: Array
    """Whether each block was inside. It broadcasts against `rows`."""


def _starts(
    xp: Arrays, indices: Array, vector_axis: int, targets: Sequence[int], batching: Sequence[tuple[int, int]]
) -> tuple[tuple[Any, ...], dict[int, Array]]:
    """The shape that counts the blocks, and where they start on each axis that is indexed."""
    indices = indices[..., None] if vector_axis == indices.ndim else xp.moveaxis(indices, vector_axis, -1)
    *counts, depth = indices.shape
    if depth != len(targets):
        raise invalid(f"an index has {depth} coordinate(s), but they are for the dimensions {list(targets)}")
    starts = {axis: xp.cast(indices[..., place], INT64) for place, axis in enumerate(targets)}
    for axis, counted in batching:
        counted -= counted > vector_axis
        starts[axis] = along(xp.iota(counts[counted]), counted, len(counts))
    return tuple(counts), starts


def _blocks(
    xp: Arrays, shape: Sequence[Any], sizes: Sequence[Any], counts: tuple[Any, ...], starts: dict[int, Array]
) -> _BlockRows:
    others(list(starts), len(shape), "the indexed dimensions")
    if any(not 0 <= size <= extent for size, extent in zip(sizes, shape)):
        raise invalid(f"a block of size {list(sizes)} does not fit in shape {list(shape)}")
    merged = [axis for axis, extent in enumerate(shape) if sizes[axis] != extent]
    whole, rank = others(merged, len(shape), ""), len(counts) + len(merged)
    rows, fits, within = xp.zeros((), INT64), xp.full((), True, BOOL), {}
    for axis, start in starts.items():
        start = start[(..., *[None] * len(merged))]
        within[axis] = xp.clip(start, 0, xp.scalar(shape[axis] - sizes[axis], INT64))
        fits = fits & (within[axis] == start)
    for place, axis in enumerate(merged, len(counts)):
        rows = rows * xp.scalar(shape[axis], INT64) + within.get(axis, 0) + along(xp.iota(sizes[axis]), place, rank)
    rows = xp.broadcast(rows, (*counts, *(sizes[axis] for axis in merged)))
    table = math.prod(shape[axis] for axis in merged), *(shape[axis] for axis in whole)
    return _BlockRows(merged + whole, table, rows, fits)


def _destinations(order: Sequence[int], kept: Sequence[int], offsets: Sequence[int], rank: int) -> list[int]:
    """Where the axes that count blocks, and then those of a block that are `kept`, are in the gathered tensor."""
    if len(kept) != len(offsets):
        raise invalid(f"a block has {len(kept)} dimension(s), but the window dimensions are {list(offsets)}")
    found = dict(zip(kept, offsets))
    return [*others(offsets, rank, "the window dimensions"), *(found[axis] for axis in order if axis in found)]


@op("XlaGather", shape=unknown)
def gather(xp: Arrays, x: Array, indices: Array, slice_sizes: Array, *, dimension_numbers: str) -> Array:
    axes, sizes = parsed("GatherDimensionNumbers", dimension_numbers), per_axis(xp, slice_sizes, x.ndim, "slice_sizes")
    batching = list(zip(axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True))
    counts, starts = _starts(xp, indices, axes.index_vector_dim, axes.start_index_map, batching)
    kept = others([*axes.collapsed_slice_dims, *axes.operand_batching_dims], x.ndim, "the collapsed dimensions")
    blocks = _blocks(xp, x.shape, sizes, counts, starts)
    found = xp.gather(xp.reshape(xp.transpose(x, blocks.order), blocks.table), blocks.rows)
    found = xp.reshape(found, (*counts, *(sizes[axis] for axis in blocks.order if axis in kept)))
    return placed(xp, found, _destinations(blocks.order, kept, axes.offset_dims, found.ndim))


@op("XlaScatter", shape=like_input)
def scatter(
    xp: Arrays, x: Array, indices: Array, updates: Array, *, update_computation: Callee, dimension_numbers: str
) -> Array:
    axes = parsed("ScatterDimensionNumbers", dimension_numbers)
    batching = list(zip(axes.input_batching_dims, axes.scatter_indices_batching_dims, strict=True))
    counts, starts = _starts(xp, indices, axes.index_vector_dim, axes.scatter_dims_to_operand_dims, batching)
    kept = others([*axes.inserted_window_dims, *axes.input_batching_dims], x.ndim, "the inserted dimensions")
    given = tuple(updates.shape[axis] for axis in others(axes.update_window_dims, updates.ndim, "update_window_dims"))
    if given != counts:
        raise invalid(f"updates of shape {list(updates.shape)} do not fit indices of shape {list(indices.shape)}")
    if x.size == 0:
        return x
    extents = {axis: updates.shape[place] for axis, place in zip(kept, axes.update_window_dims)}
    blocks = _blocks(xp, x.shape, [extents.get(axis, 1) for axis in range(x.ndim)], counts, starts)
    updates = xp.transpose(updates, _destinations(blocks.order, kept, axes.update_window_dims, updates.ndim))
    table = xp.reshape(xp.transpose(x, blocks.order), blocks.table)
    updates = xp.reshape(updates, (*blocks.rows.shape, *blocks.table[1:]))
    table = scatter_with(xp, update_computation, table, xp.where(blocks.fits, blocks.rows, -1), updates)
    return placed(xp, xp.reshape(table, [x.shape[axis] for axis in blocks.order]), blocks.order)


def scatter_with(xp: Arrays, combine: Callee, x: Array, rows: Array, updates: Array) -> Array:
    """`xp.scatter` with any function. A row of -1 is dropped."""
    if kind := kind_of(combine):
        return xp.scatter(kind, x, rows, updates)
    if xp is not NUMPY:
        raise NotKnown("it scatters with a function of its own")
    result, updates, rows = x.copy(), updates[rows >= 0], np.asarray(rows)[rows >= 0]
    for group, _ in rounds(rows)[1]:
        (result[rows[group]],) = combined(xp, combine, [result[rows[group]]], [updates[group]])
    return result
