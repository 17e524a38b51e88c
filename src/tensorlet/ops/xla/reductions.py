"""XLA's reductions, over axes or over windows, by any function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorlet.core.arrays import Array, Arrays, identity_of, invalid
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.ops.checks import require_scalar, require_shape
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.rules import UNKNOWN, like_input
from tensorlet.ops.xla.combining import combined, holds, kind_of
from tensorlet.ops.xla.dimensions import edges_of, others, per_axis, spaced
from tensorlet.ops.xla.indexing import scatter_with

_ELEMENTWISE = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}


def _reduce(xp: Arrays, combine: Callee, inputs: list[Array], starts: list[Array], axes: Sequence[int]) -> list[Array]:
    """A function that is not a primitive joins neighbours, round after round. XLA too takes it to be associative."""
    shape = inputs[0].shape
    for x, start in zip(inputs, starts, strict=True):
        require_shape(x, shape, "each input")
        require_scalar(start, "init_value")
    rest = others(axes, len(shape), "dimensions_to_reduce")
    if (kind := kind_of(combine)) in _ELEMENTWISE:
        return [xp.map(_ELEMENTWISE[kind], xp.reduce(kind, inputs[0], axes), starts[0])]
    kept, count = [shape[axis] for axis in rest], int(math.prod(shape[axis] for axis in axes))
    parts = [
        xp.concat([xp.broadcast(start, (1, *kept)), xp.reshape(xp.transpose(x, [*axes, *rest]), (count, *kept))], 0)
        for x, start in zip(inputs, starts)
    ]
    while (count := parts[0].shape[0]) > 1:
        joined = combined(xp, combine, [x[: count - 1 : 2] for x in parts], [x[1::2] for x in parts])
        parts = [xp.concat([y, x[-1:]], 0) for x, y in zip(parts, joined)] if count % 2 else joined
    return [xp.reshape(x, kept) for x in parts]


def _reduced_shape(c: ShapeContext) -> TensorShape:
    if c.shapes[0].rank is None:
        return UNKNOWN
    return TensorShape([n for axis, n in enumerate(c.shapes[0]) if axis not in c.attrs["dimensions_to_reduce"]])


@op("XlaReduce", shape=_reduced_shape)
def reduce(xp: Arrays, x: Array, start: Array, *, dimensions_to_reduce: Sequence[int], reducer: Callee) -> Array:
    return _reduce(xp, reducer, [x], [start], dimensions_to_reduce)[0]


@op("XlaVariadicReduce", "XlaVariadicReduceV2", shape=_reduced_shape)
def reduce_several(
    xp: Arrays, inputs: list[Array], starts: list[Array], *, dimensions_to_reduce: Sequence[int], reducer: Callee
) -> list[Array]:
    return _reduce(xp, reducer, inputs, starts, dimensions_to_reduce)


def _windows(
    xp: Arrays, x: Array, sizes: list[Any], strides: list[Any], gaps: list[Any]
) -> tuple[Array, range, list[Any]]:
    """Every window, the axes that run over one, and how many there are along each axis of `x`.

    A first or last axis that the window does not move over is left as a pool's batch or channels, which is quicker.
    """
    still = [size == 1 and stride == 1 for size, stride in zip(sizes, strides)]
    first, last = int(x.ndim > 2 and still[0]), x.ndim - (x.ndim > 2 and still[-1])
    image = xp.reshape(x, (math.prod(x.shape[:first]), *x.shape[first:last], math.prod(x.shape[last:])))
    found, rank = xp.windows(image, sizes[first:last], strides[first:last], gaps[first:last]), last - first
    return found, range(1 + rank, 1 + 2 * rank), [*x.shape[:first], *found.shape[1 : 1 + rank], *x.shape[last:]]


@op("XlaReduceWindow", shape=lambda c: unknown_shape(c.shapes[0].rank))
def reduce_window(
    xp: Arrays, x: Array, start: Array, window_dimensions: Array, window_strides: Array, base_dilations: Array,
    window_dilations: Array, padding: Array, *, computation: Callee,
) -> Array:  # fmt: skip
    given = window_dimensions, window_strides, base_dilations, window_dilations
    sizes, strides, steps, gaps = (per_axis(xp, values, x.ndim, "each vector of the window") for values in given)
    fill = identity_of(kind, x.dtype) if (kind := kind_of(computation)) in _ELEMENTWISE else start
    found, taps, shape = _windows(xp, spaced(xp, x, steps, edges_of(xp, padding, x.ndim), fill), sizes, strides, gaps)
    return xp.reshape(_reduce(xp, computation, [found], [start], taps)[0], shape)


@op("XlaSelectAndScatter", shape=like_input)
def select_and_scatter(
    xp: Arrays, x: Array, window_dimensions: Array, window_strides: Array, padding: Array, source: Array, start: Array,
    *, select: Callee, scatter: Callee,
) -> Array:  # fmt: skip
    """Picks one element of each window, and sends that window's element of `source` to its place."""
    require_scalar(start, "init_value")
    sizes, ones = per_axis(xp, window_dimensions, x.ndim, "window_dimensions"), [1] * x.ndim
    strides, edges = per_axis(xp, window_strides, x.ndim, "window_strides"), edges_of(xp, padding, x.ndim)

    def by_tap(values: Array, fill: Any) -> Array:
        found, taps, shape = _windows(xp, spaced(xp, values, ones, edges, fill), sizes, strides, ones)
        if shape != list(source.shape):
            raise invalid(f"source must have shape {shape}, got {list(source.shape)}")
        return xp.reshape(xp.transpose(found, [*taps, *others(taps, found.ndim, "")]), (math.prod(sizes), *shape))

    values, places = by_tap(x, None), by_tap(xp.reshape(xp.iota(x.size), x.shape), -1)
    best, chosen = values[0], places[0]
    for tap in range(1, values.shape[0]):
        keeps = (places[tap] < 0) | ((chosen >= 0) & holds(xp, select, [best, values[tap]]))
        best, chosen = xp.where(keeps, best, values[tap]), xp.where(keeps, chosen, places[tap])
    return xp.reshape(scatter_with(xp, scatter, xp.broadcast(start, (x.size,)), chosen, source), x.shape)


not_differentiable("XlaVariadicReduce")
