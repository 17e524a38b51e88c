"""Ops that ask for a tensor's shape or change it, keeping the elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base import limits
from tensorlet.core.arrays import Array, Arrays, Shape, broadcast_shapes, invalid, normal_axis
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import ints, rank_value, relay, shape_vector, shaped_like, unbroadcast
from tensorlet.ops.rules import UNKNOWN, dims, fixed, like_input, scalar

INT32_MAX = 2**31 - 1


def vector(xp: Arrays, x: Array, name: str, length: int | None = None) -> list[Any]:
    """The elements of an integer operand that must be a vector, of `length` if that is given."""
    if x.ndim != 1 or (length is not None and x.shape[0] != length):
        wanted = "a vector" if length is None else f"a vector of length {length}"
        raise invalid(f"{name} must be {wanted}, got shape {list(x.shape)}")
    return xp.ints(x)


def sizes_of(xp: Arrays, x: Array, name: str = "shape") -> list[Any]:
    """The extents in an operand that holds a shape."""
    sizes = vector(xp, x, name)
    limits.check_rank(sizes)
    if any(size < 0 for size in sizes):
        raise invalid(f"{name} must not be negative, got {sizes}")
    return sizes


def constant_ints(c: ShapeContext, index: int) -> list[int] | None:
    """For shape rules: the elements of an input, if it is a constant."""
    value = c.value(index)
    return None if value is None else value.reshape(-1).tolist()


def counted(c: ShapeContext, index: int) -> TensorShape:
    """For shape rules: one axis, whose extent is the value of an input."""
    given = constant_ints(c, index)
    return TensorShape([given[0] if given else None])


def constant_axis(c: ShapeContext, index: int, rank: int) -> int | None:
    values = constant_ints(c, index)
    return normal_axis(values[0], rank) if values is not None and len(values) == 1 else None


def product(*extents: int | None) -> int | None:
    """For shape rules: the product of extents that may be unknown."""
    known = [extent for extent in extents if extent is not None]
    return math.prod(known) if len(known) == len(extents) or 0 in known else None


def _shape_of(x: Array) -> Shape:
    return x.shape if hasattr(x, "ndim") else ()  # a resource or a variant is a scalar


@op("Shape", shape=lambda c: TensorShape([c.shapes[0].rank]))
def shape_of(xp: Arrays, x: Array, *, out_type: DType) -> Array:
    return xp.extents(_shape_of(x), out_type.storage)


@op("ShapeN", shape=lambda c: [TensorShape([shape.rank]) for shape in c.shapes])
def shapes_of(xp: Arrays, values: list[Array], *, out_type: DType) -> list[Array]:
    return [shape_of(xp, x, out_type=out_type) for x in values]


@op("Size", shape=scalar)
def size_of(xp: Arrays, x: Array, *, out_type: DType) -> Array:
    size = math.prod(_shape_of(x))
    if out_type.size == 4 and size > INT32_MAX:
        raise invalid(f"the size of a tensor of shape {list(x.shape)} does not fit in {out_type.name}")
    return xp.extents(size, out_type.storage)


@op("Rank", shape=scalar)
def rank_of(xp: Arrays, x: Array) -> int:
    return len(_shape_of(x))


def _reshape_shape(c: ShapeContext) -> TensorShape:
    shape, size = c.as_shape(1), c.shapes[0].num_elements()
    if shape.rank is None or size is None or shape.as_list().count(None) != 1:
        return shape
    rest = math.prod(extent for extent in shape if extent is not None)
    return TensorShape([size // rest if extent is None else extent for extent in shape]) if rest else shape


@op("Reshape", shape=_reshape_shape)
def reshape(xp: Arrays, x: Array, shape: Array) -> Array:
    sizes = xp.ints(shape) if shape.ndim == 0 else vector(xp, shape, "shape")
    if any(size == -1 for size in sizes) and any(size == 0 for size in sizes):
        # The open extent is then whatever balances the extents that are not zero.
        missing = math.prod(n for n in x.shape if n != 0) // math.prod(n for n in sizes if n > 0)
        sizes[sizes.index(-1)] = missing
    return xp.reshape(x, sizes)


def _expand_dims_shape(c: ShapeContext) -> TensorShape:
    shape = c.shapes[0]
    if c.shapes[1].num_elements() not in (1, None):
        raise invalid(f"the axis must be a tensor with a single value, not one of shape {c.shapes[1]}")
    if shape.rank is None:
        return UNKNOWN
    axis = constant_axis(c, 1, shape.rank + 1)
    return unknown_shape(shape.rank + 1) if axis is None else TensorShape([*shape[:axis], 1, *shape[axis:]])


@op("ExpandDims", shape=_expand_dims_shape)
def expand_dims(xp: Arrays, x: Array, dim: Array) -> Array:
    axis = normal_axis(xp.one_int(dim), x.ndim + 1)
    return xp.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def _squeezed(shape: Sequence[Any], squeeze_dims: Sequence[int]) -> list[Any]:
    if not squeeze_dims:
        return [extent for extent in shape if extent != 1]
    axes = {normal_axis(axis, len(shape)) for axis in squeeze_dims}
    for axis in axes:
        if shape[axis] is not None and shape[axis] != 1:
            raise invalid(f"Can not squeeze dim[{axis}], expected a dimension of 1, got {shape[axis]}")
    return [extent for axis, extent in enumerate(shape) if axis not in axes]


def _squeeze_shape(c: ShapeContext) -> TensorShape:
    shape, axes = c.shapes[0], c.attrs["squeeze_dims"]
    if shape.rank is None or not (axes or shape.is_fully_defined()):
        return UNKNOWN
    return TensorShape(_squeezed(shape.as_list(), axes))


@op("Squeeze", shape=_squeeze_shape)
def squeeze(xp: Arrays, x: Array, *, squeeze_dims: Sequence[int]) -> Array:
    return xp.reshape(x, _squeezed(x.shape, squeeze_dims))


@op("EnsureShape", shape=lambda c: c.shapes[0].merge_with(c.attrs["shape"]))
def ensure_shape(xp: Arrays, x: Array, *, shape: TensorShape) -> Array:
    given = _shape_of(x)
    if shape.rank is not None and (
        shape.rank != len(given) or any(wanted is not None and wanted != n for wanted, n in zip(shape, given))
    ):
        raise invalid(f"Shape of tensor {list(given)} is not compatible with expected shape {shape.as_list()}")
    return x


gradient("Reshape", "ExpandDims", "Squeeze")(lambda op, g: shaped_like(g, op.inputs[0]))
gradient("EnsureShape", sparse=True)(lambda op, g: g)


def _transpose_shape(c: ShapeContext) -> TensorShape:
    shape, order = c.shapes[0], constant_ints(c, 1)
    if order is None:
        return unknown_shape(dims(c.shapes[1], 1)[0] if shape.rank is None else shape.rank)
    extents = dims(shape, len(order))
    return TensorShape([extents[normal_axis(axis, len(order))] for axis in order])


@op("Transpose", "ConjugateTranspose", shape=_transpose_shape)
def transpose(xp: Arrays, x: Array, perm: Array, *, op_name: str) -> Array:
    moved = xp.transpose(x, [normal_axis(axis, x.ndim) for axis in vector(xp, perm, "perm", x.ndim)])
    return xp.conj(moved) if op_name == "ConjugateTranspose" and x.dtype.kind == "c" else moved


@gradient("Transpose", "ConjugateTranspose")
def _transpose_gradient(op: Applied, g: Tensor) -> Gradients:
    order = ints(op.inputs[1])
    if isinstance(order, Tensor):
        return relay(op, op.type, g, ops.InvertPermutation(order % ops.Size(order)))
    return relay(op, op.type, g, np.argsort(order % max(order.size, 1)).astype(np.int32))


@op("InvertPermutation", shape=lambda c: TensorShape(dims(c.shapes[0], 1)))
def invert_permutation(xp: Arrays, x: Array) -> Array:
    if x.ndim != 1:
        raise invalid(f"a permutation must be a vector, got shape {list(x.shape)}")
    inverse = xp.scatter("set", xp.full(x.shape, -1, x.dtype), x, xp.iota(x.shape[0], x.dtype))
    xp.check(inverse >= 0, lambda: invalid(f"{x} is not a permutation of the numbers below {x.size}"))
    return inverse


def _broadcast_to_shape(c: ShapeContext) -> TensorShape:
    given, asked = c.shapes[0], c.as_shape(1)
    if given.rank is None or asked.rank is None or given.rank > asked.rank:
        return asked
    kept = [None] * (asked.rank - given.rank) + [None if n == 1 else n for n in given]
    return TensorShape([old if new is None else new for old, new in zip(kept, asked)])


@op("BroadcastTo", shape=_broadcast_to_shape)
def broadcast_to(xp: Arrays, x: Array, shape: Array) -> Array:
    return xp.broadcast(x, sizes_of(xp, shape))


gradient("BroadcastTo")(lambda op, g: unbroadcast(g, op.inputs[0]))


def _broadcast_args_shape(c: ShapeContext) -> TensorShape:
    first, second = (dims(shape, 1)[0] for shape in c.shapes)
    return TensorShape([None if first is None or second is None else max(first, second)])


@op("BroadcastArgs", shape=_broadcast_args_shape)
def broadcast_args(xp: Arrays, first: Array, second: Array) -> Array:
    return xp.extents(broadcast_shapes(vector(xp, first, "s0"), vector(xp, second, "s1")), first.dtype)


@op("BroadcastGradientArgs", shape=fixed([None]))
def broadcast_gradient_args(xp: Arrays, first: Array, second: Array) -> list[Array]:
    """For each shape, the axes of the broadcast result along which its gradient is summed."""
    shapes = vector(xp, first, "s0"), vector(xp, second, "s1")
    if shapes[0] == shapes[1]:
        return [xp.extents([], first.dtype)] * 2
    rank = len(broadcast_shapes(*shapes))
    padded = [[1] * (rank - len(shape)) + shape for shape in shapes]
    return [xp.extents([axis for axis, n in enumerate(shape) if n == 1], first.dtype) for shape in padded]


def _tile_shape(c: ShapeContext) -> TensorShape:
    multiples = c.as_shape(1)
    rank = c.shapes[0].rank if multiples.rank is None else multiples.rank
    if rank is None:
        return UNKNOWN
    return TensorShape([product(*pair) for pair in zip(dims(c.shapes[0], rank), dims(multiples, rank))])


@op("Tile", shape=_tile_shape)
def tile(xp: Arrays, x: Array, multiples: Array) -> Array:
    counts = vector(xp, multiples, "multiples", x.ndim)
    if any(count < 0 for count in counts):
        raise invalid(f"multiples must not be negative, got {counts}")
    spaced = xp.reshape(x, [n for extent in x.shape for n in (1, extent)])
    copies = xp.broadcast(spaced, [n for pair in zip(counts, x.shape) for n in pair])
    return xp.reshape(copies, [count * extent for count, extent in zip(counts, x.shape)])


@gradient("Tile")
def _sum_of_tiles(op: Applied, g: Tensor) -> Gradients:
    x, multiples = op.inputs
    pairs = ops.Reshape(ops.Pack([ints(multiples), shape_vector(x)], axis=1), [-1])
    return shaped_like(ops.Sum(ops.Reshape(g, pairs), ops.Range(0, 2 * rank_value(x), 2)), x)


@op("TileGrad", shape=lambda c: UNKNOWN if c.shapes[0].rank is None else TensorShape([None] * c.shapes[0].rank))
def tile_gradient(xp: Arrays, x: Array, multiples: Array) -> Array:
    counts = vector(xp, multiples, "multiples", x.ndim)
    if any(count < 1 or extent % count != 0 for count, extent in zip(counts, x.shape)):
        raise invalid(f"shape {list(x.shape)} is not made of {counts} tiles")
    tiles = xp.reshape(x, [n for count, extent in zip(counts, x.shape) for n in (count, extent // count)])
    return xp.reduce("sum", tiles, range(0, tiles.ndim, 2))


def _format_order(src_format: str, dst_format: str) -> list[int]:
    """Where each axis of `src_format` is in `dst_format`."""
    if len(src_format) not in (4, 5) or sorted(dst_format) != sorted(set(src_format)):
        raise invalid(f"formats {src_format!r} and {dst_format!r} must be permutations of the same 4 or 5 letters")
    return [dst_format.index(letter) for letter in src_format]


@op("DataFormatDimMap", shape=like_input)
def data_format_dim_map(xp: Arrays, x: Array, *, src_format: str, dst_format: str) -> Array:
    order = _format_order(src_format, dst_format)
    return xp.gather(xp.extents(order, x.dtype), x % len(order))


@op("DataFormatVecPermute", shape=like_input)
def data_format_vec_permute(xp: Arrays, x: Array, *, src_format: str, dst_format: str) -> Array:
    rank = len(_format_order(src_format, dst_format))
    if x.ndim not in (1, 2) or x.shape[0] not in (rank, rank - 2) or x.shape[1:] not in ((), (2,)):
        raise invalid(f"expected {rank} or {rank - 2} values or pairs, got shape {list(x.shape)}")
    if x.shape[0] != rank:
        src_format, dst_format = (text.replace("N", "").replace("C", "") for text in (src_format, dst_format))
    return xp.concat([xp.narrow(x, 0, src_format.index(letter), 1) for letter in dst_format], 0)


not_differentiable("BroadcastGradientArgs", "InvertPermutation", "Rank", "Shape", "ShapeN", "Size")
