"""XLA's general convolution and matrix product, and its decompositions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import gradient
from tensorlet.core.registry import host_op, op
from tensorlet.core.shapes import unknown_shape
from tensorlet.ops.checks import scalar_int
from tensorlet.ops.linalg import decompositions, einsum
from tensorlet.ops.nn.convolution import spread
from tensorlet.ops.nn.windows import Window
from tensorlet.ops.rules import unknown
from tensorlet.ops.xla.dimensions import edges_of, others, parsed, per_axis, placed, spaced


def _for_result(xp: Arrays, a: Array, b: Array, wanted: DType | None) -> list[Array]:
    """The operands in a type that is as wide as they and the result are."""
    kinds = [xp.widen(x).dtype for x in (a, b, xp.zeros((), wanted.storage) if wanted else a)]
    dtype = max(kinds, key=lambda kind: ({"c": 2, "f": 1}.get(kind.kind, 0), kind.itemsize))
    return [xp.cast(a, dtype), xp.cast(b, dtype)]


@op("XlaConv", "XlaConvV2", shape=lambda c: unknown_shape(c.shapes[0].rank))
def convolution(
    xp: Arrays, x: Array, filters: Array, window_strides: Array, padding: Array, lhs_dilation: Array,
    rhs_dilation: Array, feature_group_count: Array, *, dimension_numbers: str, batch_group_count: int = 1,
    preferred_element_type: DType | None = None,
) -> Array:  # fmt: skip
    axes = parsed("ConvolutionDimensionNumbers", dimension_numbers)
    x, filters = _for_result(xp, x, filters, preferred_element_type)
    rank = len(axes.input_spatial_dimensions)
    strides, edges = per_axis(xp, window_strides, rank, "window_strides"), edges_of(xp, padding, rank)
    steps, gaps = per_axis(xp, lhs_dilation, rank, "lhs_dilation"), per_axis(xp, rhs_dilation, rank, "rhs_dilation")
    groups = scalar_int(xp, feature_group_count, "feature_group_count")
    return convolve_along(xp, x, filters, axes, strides, edges, steps, gaps, groups, batch_group_count)


def convolve_along(
    xp: Arrays, x: Array, filters: Array, axes: Any, strides: Sequence[int], edges: Sequence[tuple[int, int]],
    steps: Sequence[int], gaps: Sequence[int], groups: int, batch_group_count: int,
) -> Array:  # fmt: skip
    """`axes` are dimension numbers. `steps` dilate the input, and `gaps` the filters."""
    x = xp.transpose(x, [axes.input_batch_dimension, *axes.input_spatial_dimensions, axes.input_feature_dimension])
    features = axes.kernel_input_feature_dimension, axes.kernel_output_feature_dimension
    filters = xp.transpose(filters, [*axes.kernel_spatial_dimensions, *features])
    if x.shape[-1] != groups * filters.shape[-2] or batch_group_count < 1 or min(groups, batch_group_count) != 1:
        counts = f"{groups} feature group(s) and {batch_group_count} batch group(s)"
        raise invalid(f"filters of shape {list(filters.shape)} do not fit {x.shape[-1]} channels, in {counts}")
    if batch_group_count > 1:  # each part of the batch becomes a group of channels
        x = xp.moveaxis(xp.reshape(x, (batch_group_count, -1, *x.shape[1:])), 0, -2)
        x = xp.reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1]))
    y = _transposed(xp, x, filters, steps, edges, gaps) if all(n == 1 for n in (groups, *strides)) else None
    if y is None:
        y = xp.conv(spaced(xp, x, [1, *steps, 1], [(0, 0), *edges, (0, 0)]), filters, strides, gaps)
    return placed(xp, y, [axes.output_batch_dimension, *axes.output_spatial_dimensions, axes.output_feature_dimension])


def _transposed(
    xp: Arrays, x: Array, filters: Array, steps: Sequence[int], edges: Sequence[tuple[int, int]], gaps: Sequence[int]
) -> Array | None:
    """The convolution of a dilated input without the products of its zeros, if it is the transpose of a strided one."""
    spans = [(size - 1) * gap for size, gap in zip(filters.shape, gaps)]
    margins = tuple((span - low, span - high) for span, (low, high) in zip(spans, edges))
    space = [(n - 1) * step + 1 + sum(edge) - span for n, step, edge, span in zip(x.shape[1:], steps, edges, spans)]
    is_plain = filters.ndim == x.ndim and x.shape[-1] == filters.shape[-2] and filters.size != 0
    if not is_plain or all(step == 1 for step in steps) or min(*steps, *gaps, *space) < 1 or min(map(min, margins)) < 0:
        return None
    for axis in range(len(steps)):
        filters = xp.flip(filters, axis)
    return spread(xp, x, filters, Window(filters.shape[:-2], tuple(steps), tuple(gaps), margins), space)


@op("XlaDot", "XlaDotV2", shape=unknown)
def dot(
    xp: Arrays, a: Array, b: Array, *, dimension_numbers: str, preferred_element_type: DType | None = None
) -> Array:
    axes = parsed("DotDimensionNumbers", dimension_numbers)
    a, b = _for_result(xp, a, b, preferred_element_type)
    left_batch, left_summed = axes.lhs_batch_dimensions, axes.lhs_contracting_dimensions
    right_batch, right_summed = axes.rhs_batch_dimensions, axes.rhs_contracting_dimensions
    left = left_batch, others([*left_batch, *left_summed], a.ndim, "lhs dimensions"), left_summed
    right = right_batch, right_summed, others([*right_batch, *right_summed], b.ndim, "rhs dimensions")
    batch, rows, depth = ([a.shape[axis] for axis in group] for group in left)
    *shared, columns = ([b.shape[axis] for axis in group] for group in right)
    if shared != [batch, depth]:
        raise invalid(f"the batch and contracting dimensions of {list(a.shape)} and {list(b.shape)} do not match")
    a = xp.reshape(xp.transpose(a, [*left[0], *left[1], *left[2]]), (*batch, math.prod(rows), math.prod(depth)))
    b = xp.reshape(xp.transpose(b, [*right[0], *right[1], *right[2]]), (*batch, math.prod(depth), math.prod(columns)))
    return xp.reshape(xp.dot(a, b), (*batch, *rows, *columns))


@op("XlaEinsum", shape=einsum.einsum_shape)
def einsum_of_two(xp: Arrays, a: Array, b: Array, *, equation: str) -> Array:
    return einsum.einsum(xp, [a, b], equation=equation)


gradient("XlaEinsum")(einsum.einsum_gradient)


@host_op("XlaSelfAdjointEig", shape=lambda c: [c.shapes[0][:-1], c.shapes[0]])
def self_adjoint_eig(context: Context, x: np.ndarray, *, lower: bool) -> list[np.ndarray]:
    return decompositions.self_adjoint_eig(context, x if lower else x.conj().mT, compute_v=True)


@host_op("XlaSvd", shape=unknown)
def svd(context: Context, x: np.ndarray) -> tuple[np.ndarray, ...]:
    return decompositions.svd(context, x, compute_uv=True, full_matrices=True)
