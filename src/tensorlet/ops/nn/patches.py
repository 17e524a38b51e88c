"""Ops that take every window of an image: patch extraction and greyscale dilation."""

from __future__ import annotations

import math

from tensorlet.core.arrays import Array, Arrays, identity_of, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import (
    element_count,
    extent_at,
    joined,
    numbered,
    relay,
    reshaped,
    shape_vector,
    shaped_like,
)
from tensorlet.ops.checks import require_rank, require_shape
from tensorlet.ops.nn.pooling import add_at, lowest_finite
from tensorlet.ops.nn.windows import Ints, Window, input_rank, spatial
from tensorlet.ops.rules import dims, like


def _patches_shape(c: ShapeContext) -> TensorShape:
    batch, *space, channels = dims(c.shapes[0], input_rank(c.op))
    window = Window.from_attrs(spatial(c.attrs["ksizes"], "ksizes", input_rank(c.op)), c.attrs)
    return TensorShape([batch, *window.positions(space), channels and channels * math.prod(window.sizes)])


@op("ExtractImagePatches", "ExtractVolumePatches", shape=_patches_shape)
def extract_patches(
    xp: Arrays, x: Array, *, op_name: str, ksizes: Ints, strides: Ints, padding: str, rates: Ints = ()
) -> Array:
    require_rank(x, input_rank(op_name))
    patches = Window.of(spatial(ksizes, "ksizes", x.ndim), strides, padding, dilations=rates).patches(xp, x)
    return xp.reshape(patches, (*patches.shape[: x.ndim - 1], math.prod(patches.shape[x.ndim - 1 :])))


@gradient("ExtractImagePatches", "ExtractVolumePatches")
def _patches_gradient(op: Applied, g: Tensor) -> Gradients:
    """The patches of one image of place numbers, from 1, tell where each element came from; padding is 0."""
    x = op.inputs[0]
    batch, space, channels = extent_at(x, 0), shape_vector(x)[1:-1], extent_at(x, -1)
    places = ops.Reshape(relay(op, op.type, numbered(joined([1], space, [1])) + 1), [-1]) - 1
    rows = ops.Transpose(reshaped(g, [batch, extent_at(places, 0), channels]), [1, 0, 2])
    return shaped_like(ops.Transpose(ops.UnsortedSegmentSum(rows, places, element_count(space)), [1, 0, 2]), x)


def _dilation_shape(c: ShapeContext) -> TensorShape:
    batch, *space, channels = dims(c.shapes[0], 4)
    *sizes, channels = dims(c.shapes[1].merge_with([None, None, channels]), 3)
    return TensorShape([batch, *Window.from_attrs(sizes, c.attrs).positions(space), channels])


def _candidates(xp: Arrays, x: Array, filters: Array, strides: Ints, rates: Ints, padding: str) -> tuple[Array, Array]:
    """Each window plus the filter, and the flat index in `x` of each term: -1 for padding and for what cannot win."""
    require_rank(x, 4)
    require_rank(filters, 3, "filter")
    if filters.shape[-1] != x.shape[-1]:
        raise invalid(f"input and filter must have the same depth: {x.shape[-1]} vs {filters.shape[-1]}")
    window = Window.of(filters.shape[:2], strides, padding, dilations=rates)
    places = window.patches(xp, xp.reshape(xp.iota(x.size), x.shape), -1)
    sums, lowest = window.patches(xp, x) + filters, lowest_finite(xp, x.dtype)
    counts = (places >= 0) & (sums > lowest)
    return xp.where(counts, sums, lowest), xp.where(counts, places, -1)


@op("Dilation2D", shape=_dilation_shape)
def dilation(xp: Arrays, x: Array, filters: Array, *, strides: Ints, rates: Ints, padding: str) -> Array:
    return xp.reduce("max", _candidates(xp, x, filters, strides, rates, padding)[0], (3, 4))


_NO_WINNER = "A window that holds only the type's lowest value, or NaN, is constant, and so passes on no gradient."


@op("Dilation2DBackpropInput", shape=like(0), lacks=_NO_WINNER)
@op("Dilation2DBackpropFilter", shape=like(1), lacks=_NO_WINNER)
def dilation_gradient(
    xp: Arrays, x: Array, filters: Array, grad: Array, *, op_name: str, strides: Ints, rates: Ints, padding: str
) -> Array:
    sums, places = _candidates(xp, x, filters, strides, rates, padding)
    require_shape(grad, (*sums.shape[:3], x.shape[-1]), "out_backprop")
    wins = (sums == xp.reduce("max", sums, (3, 4), keepdims=True)) & (places >= 0)
    if op_name == "Dilation2DBackpropFilter":
        x, places = filters, xp.reshape(xp.iota(filters.size), filters.shape)
    first = xp.reduce("min", xp.where(wins, places, identity_of("min", places.dtype)), (3, 4))
    return add_at(xp, x.shape, first, grad)


@gradient("Dilation2D")
def _dilation_backward(op: Applied, g: Tensor) -> Gradients:
    names = "Dilation2DBackpropInput", "Dilation2DBackpropFilter"
    return [relay(op, name, *op.inputs, g) if need else None for name, need in zip(names, op.needs)]
