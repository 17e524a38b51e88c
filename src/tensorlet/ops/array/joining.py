"""Ops that join tensors along an axis, or cut one apart."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

from tensorlet.core.arrays import Array, Arrays, invalid, normal_axis
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import constant_axis, constant_ints, vector
from tensorlet.ops.calculus import concatenated, extent_at, joined, one_int
from tensorlet.ops.checks import scalar_int
from tensorlet.ops.rules import UNKNOWN, dims


def _concat_shape(c: ShapeContext) -> TensorShape:
    shapes, position = (c.shapes[1:], 0) if c.op == "Concat" else (c.shapes[:-1], len(c.shapes) - 1)
    rank = next((shape.rank for shape in shapes if shape.rank is not None), None)
    if rank is None or (axis := constant_axis(c, position, rank)) is None:
        return unknown_shape(rank)
    parts = [dims(shape, rank) for shape in shapes]
    lengths = [length for part in parts if (length := part.pop(axis)) is not None]
    result = reduce(TensorShape.merge_with, map(TensorShape, parts)).as_list()
    result.insert(axis, sum(lengths) if len(lengths) == len(parts) else None)
    return TensorShape(result)


@op("ConcatV2", shape=_concat_shape)
def concat(xp: Arrays, values: list[Array], axis: Array) -> Array:
    return xp.concat(values, xp.one_int(axis))


@op("Concat", shape=_concat_shape)
def concat_axis_first(xp: Arrays, axis: Array, values: list[Array]) -> Array:
    return concat(xp, values, axis)


@gradient("Concat", "ConcatV2")
def _concat_gradient(op: Applied, g: Tensor) -> Gradients:
    first = op.type == "Concat"
    axis, values = (one_int(op.inputs[0]), op.inputs[1:]) if first else (one_int(op.inputs[-1]), op.inputs[:-1])
    parts = ops.SplitV(g, joined([extent_at(x, axis) for x in values]), axis, num_split=len(values))
    return [None, *parts] if first else parts


@op("ConcatOffset", shape=lambda c: c.shapes[1:])
def concat_offset(xp: Arrays, concat_dim: Array, shapes: list[Array]) -> list[Array]:
    rank = len(vector(xp, shapes[0], "shape"))
    axis = normal_axis(scalar_int(xp, concat_dim, "concat_dim"), rank)
    parts = [vector(xp, shape, "shape", rank) for shape in shapes]
    if any(part[other] != parts[0][other] for part in parts for other in range(rank) if other != axis):
        raise invalid(f"cannot join shapes {parts} along axis {axis}")
    starts = accumulate((part[axis] for part in parts[:-1]), initial=0)
    return [xp.extents([0] * axis + [start] + [0] * (rank - axis - 1), shapes[0].dtype) for start in starts]


def _pack_shape(c: ShapeContext) -> TensorShape:
    shape = reduce(TensorShape.merge_with, c.shapes)
    if shape.rank is None:
        return UNKNOWN
    axis = normal_axis(c.attrs["axis"], shape.rank + 1)
    return TensorShape([*shape[:axis], len(c.shapes), *shape[axis:]])


@op("Pack", shape=_pack_shape)
def pack(xp: Arrays, values: list[Array], *, axis: int) -> Array:
    for x in values:
        if x.shape != values[0].shape:
            raise invalid(f"Shapes of all inputs must match, got {list(values[0].shape)} and {list(x.shape)}")
    if len(values) == 1:
        shape, axis = values[0].shape, normal_axis(axis, values[0].ndim + 1)
        return xp.reshape(values[0], (*shape[:axis], 1, *shape[axis:]))
    return xp.stack(values, axis)


@op("ParallelConcat", shape=lambda c: c.attrs["shape"], ignores=["shape"])
def parallel_concat(xp: Arrays, values: list[Array]) -> Array:
    return xp.concat(values, 0)


def _unpack_shape(c: ShapeContext) -> TensorShape:
    shape = c.shapes[0]
    if shape.rank is None:
        return UNKNOWN
    axis = normal_axis(c.attrs["axis"], shape.rank)
    return shape[:axis] + shape[axis + 1 :]


@op("Unpack", shape=_unpack_shape)
def unpack(xp: Arrays, x: Array, *, num: int, axis: int) -> list[Array]:
    axis = normal_axis(axis, x.ndim)
    if x.shape[axis] != num:
        raise invalid(f"Input shape axis {axis} must equal {num}, got shape {list(x.shape)}")
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    return [xp.reshape(xp.narrow(x, axis, index, 1), shape) for index in range(num)]


gradient("Pack")(lambda op, g: ops.Unpack(g, num=len(op.inputs), axis=op.attrs["axis"]))
gradient("Unpack")(lambda op, *given: ops.Pack(given, axis=op.attrs["axis"]))


def _cut(xp: Arrays, x: Array, axis: int, sizes: Sequence[Any]) -> list[Array]:
    return [xp.narrow(x, axis, start, size) for start, size in zip(accumulate(sizes, initial=0), sizes)]


def _split_shape(c: ShapeContext) -> TensorShape:
    shape = c.shapes[1]
    if shape.rank is None or (axis := constant_axis(c, 0, shape.rank)) is None:
        return unknown_shape(shape.rank)
    if (extent := shape[axis]) is not None and extent % c.num_outputs:
        raise invalid(f"cannot split an extent of {extent} evenly into {c.num_outputs} parts")
    return TensorShape([*shape[:axis], None if extent is None else extent // c.num_outputs, *shape[axis + 1 :]])


@op("Split", shape=_split_shape)
def split(xp: Arrays, split_dim: Array, x: Array, *, num_split: int) -> list[Array]:
    axis = normal_axis(scalar_int(xp, split_dim, "split_dim"), x.ndim)
    if num_split < 1 or x.shape[axis] % num_split != 0:
        raise invalid(f"cannot split axis {axis} of shape {list(x.shape)} evenly into {num_split} parts")
    return _cut(xp, x, axis, [x.shape[axis] // num_split] * num_split)


def _split_v_shape(c: ShapeContext) -> TensorShape | list[TensorShape]:
    shape = c.shapes[0]
    if shape.rank is None or (axis := constant_axis(c, 2, shape.rank)) is None:
        return unknown_shape(shape.rank)
    extent, given = shape[axis], constant_ints(c, 1)
    if given is None:
        sizes = dims(c.as_shape(1), c.num_outputs)
    else:
        rest = None if extent is None else extent - sum(size for size in given if size >= 0)
        sizes = [size if size >= 0 else rest for size in given]
    return [TensorShape([*shape[:axis], size, *shape[axis + 1 :]]) for size in sizes]


@op("SplitV", shape=_split_v_shape)
def split_v(xp: Arrays, x: Array, size_splits: Array, split_dim: Array, *, num_split: int) -> list[Array]:
    axis = normal_axis(xp.one_int(split_dim), x.ndim)
    given = vector(xp, size_splits, "size_splits", num_split)
    sizes = list(given)
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.shape[axis] - (sum(sizes) + 1)
    if any(size < 0 for size in sizes) or sum(sizes) != x.shape[axis]:
        raise invalid(f"cannot split axis {axis} of shape {list(x.shape)} into sizes {given}")
    return _cut(xp, x, axis, sizes)


gradient("Split")(lambda op, *given: (None, concatenated(given, op.inputs[0])))
gradient("SplitV")(lambda op, *given: concatenated(given, one_int(op.inputs[2])))


not_differentiable("ConcatOffset")
