"""Padding, and the moves between space, batch and depth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorlet.core.arrays import Array, Arrays, invalid
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import constant_ints, product, vector
from tensorlet.ops.calculus import ints, relay, shape_vector
from tensorlet.ops.checks import require_scalar
from tensorlet.ops.rules import dims

_LAYOUTS = {"data_format": ("NHWC", "NCHW")}


def _widths(xp: Arrays, x: Array, name: str, count: int) -> list[tuple[Any, Any]]:
    if x.shape != (count, 2):
        raise invalid(f"{name} must have shape [{count}, 2], got {list(x.shape)}")
    flat = xp.ints(x)
    if any(width < 0 for width in flat):
        raise invalid(f"{name} must not be negative, got {flat}")
    return list(zip(flat[::2], flat[1::2]))


def _pad_shape(c: ShapeContext) -> TensorShape:
    shape, widths = c.shapes[0], c.value(1)
    if widths is None:
        return unknown_shape(dims(c.shapes[1], 2)[0] if shape.rank is None else shape.rank)
    sign = -1 if c.op == "MirrorPadGrad" else 1
    totals = widths.reshape(-1, 2).sum(axis=1).tolist()
    return TensorShape([None if n is None else n + sign * more for n, more in zip(dims(shape, len(totals)), totals)])


@op("Pad", "PadV2", shape=_pad_shape)
def pad(xp: Arrays, x: Array, paddings: Array, value: Array = None) -> Array:
    if value is not None:
        require_scalar(value, "constant_values")
    return xp.pad(x, _widths(xp, paddings, "paddings", x.ndim), value)


@gradient("Pad", "PadV2")
def _pad_gradient(op: Applied, g: Tensor) -> Gradients:
    return ops.Slice(g, ints(op.inputs[1])[:, 0], shape_vector(op.inputs[0]))


def _mirror_offset(mode: str, before: Any, after: Any, extent: Any) -> int:
    """How many elements at the edge are not mirrored."""
    offset = int(mode == "REFLECT")
    if max(before, after) > extent - offset:
        raise invalid(f"paddings {before} and {after} are too wide for an axis of {extent} in mode {mode}")
    return offset


@op("MirrorPad", shape=_pad_shape)
def mirror_pad(xp: Arrays, x: Array, paddings: Array, *, mode: str) -> Array:
    for axis, (before, after) in enumerate(_widths(xp, paddings, "paddings", x.ndim)):
        extent = x.shape[axis]
        offset = _mirror_offset(mode, before, after, extent)
        head = [xp.narrow(x, axis, before - 1 + offset, before, -1)] if before > 0 else []
        tail = [xp.narrow(x, axis, extent - 1 - offset, after, -1)] if after > 0 else []
        if head or tail:
            x = xp.concat([*head, x, *tail], axis)
    return x


@op("MirrorPadGrad", shape=_pad_shape)
def mirror_pad_grad(xp: Arrays, x: Array, paddings: Array, *, mode: str) -> Array:
    for axis, (before, after) in enumerate(_widths(xp, paddings, "paddings", x.ndim)):
        extent = x.shape[axis] - before - after
        offset = _mirror_offset(mode, before, after, extent)
        total = xp.narrow(x, axis, before, extent)
        for last, size, place in ((before - 1, before, offset), (x.shape[axis] - 1, after, extent - offset - after)):
            if size > 0:
                widths = [(place, extent - place - size) if other == axis else (0, 0) for other in range(x.ndim)]
                total = total + xp.pad(xp.narrow(x, axis, last, size, -1), widths)
        x = total
    return x


def _blocks(xp: Arrays, x: Array, block_shape: Sequence[Array], block_size: int) -> list[Any]:
    """The ND ops have an operand for the block shape. The older ones have an attr, and take only images."""
    if not block_shape:
        return _square(x, block_size)
    blocks = vector(xp, block_shape[0], "block_shape")
    if x.ndim <= len(blocks) or any(block < 1 for block in blocks):
        raise invalid(f"block_shape {blocks} must be positive and fit the spatial axes of shape {list(x.shape)}")
    return blocks


def _square(x: Array, block_size: int) -> list[int]:
    if x.ndim != 4 or block_size < 1:
        raise invalid(f"expected a tensor of rank 4 and a positive block size, got {list(x.shape)} and {block_size}")
    return [block_size] * 2


def _batch_move_shape(c: ShapeContext) -> TensorShape:
    general = c.op.endswith("ND")
    shape = c.shapes[0] if general else TensorShape(dims(c.shapes[0], 4))
    blocks = constant_ints(c, 1) if general else [c.attrs["block_size"]] * 2
    if blocks is None:
        count = dims(c.shapes[1], 1)[0]
        return unknown_shape(shape.rank) if count is None else unknown_shape(count + 1) + shape[count + 1 :]
    if min(blocks, default=1) < 1:
        raise invalid(f"the block shape must be positive, got {blocks}")
    c.shapes[-1].assert_is_compatible_with([len(blocks), 2])
    if shape.with_rank_at_least(len(blocks) + 1).rank is None:
        return shape
    widths, result, to_batch = constant_ints(c, len(c.shapes) - 1), shape.as_list(), c.op.startswith("Space")
    if min(widths or [0]) < 0:
        raise invalid(f"paddings and crops must not be negative, got {widths}")
    if result[0] is not None and not to_batch and result[0] % math.prod(blocks):
        raise invalid(f"the batch of {result[0]} is not divisible by the product of the block shape {blocks}")
    if result[0] is not None:
        result[0] = result[0] * math.prod(blocks) if to_batch else result[0] // math.prod(blocks)
    for axis, block in enumerate(blocks, 1):
        if widths is None or (extent := result[axis]) is None:
            result[axis] = None
        else:
            margin = sum(widths[2 * axis - 2 : 2 * axis])
            if to_batch and (extent + margin) % block:
                raise invalid(f"the padded extent {extent + margin} is not divisible by its block, {block}")
            result[axis] = (extent + margin) // block if to_batch else extent * block - margin
    return TensorShape(result)


@op("SpaceToBatch", "SpaceToBatchND", shape=_batch_move_shape)
def space_to_batch(xp: Arrays, x: Array, *operands: Array, block_size: int = 0) -> Array:
    blocks, paddings = _blocks(xp, x, operands[:-1], block_size), operands[-1]
    count = len(blocks)
    x = xp.pad(x, [(0, 0), *_widths(xp, paddings, "paddings", count), *[(0, 0)] * (x.ndim - count - 1)])
    batch, space, rest = x.shape[0], x.shape[1 : count + 1], x.shape[count + 1 :]
    if any(extent % block != 0 for extent, block in zip(space, blocks)):
        raise invalid(f"the padded spatial shape {list(space)} is not divisible by the block shape {blocks}")
    grid = [extent // block for extent, block in zip(space, blocks)]
    x = xp.reshape(x, [batch, *(n for pair in zip(grid, blocks) for n in pair), *rest])
    end = 2 * count + 1
    x = xp.transpose(x, [*range(2, end, 2), 0, *range(1, end, 2), *range(end, x.ndim)])
    return xp.reshape(x, [batch * math.prod(blocks), *grid, *rest])


@op("BatchToSpace", "BatchToSpaceND", shape=_batch_move_shape)
def batch_to_space(xp: Arrays, x: Array, *operands: Array, block_size: int = 0) -> Array:
    blocks, crops = _blocks(xp, x, operands[:-1], block_size), operands[-1]
    count = len(blocks)
    if x.shape[0] % math.prod(blocks) != 0:
        raise invalid(f"the batch size {x.shape[0]} is not divisible by the product of the block shape {blocks}")
    batch, grid, rest = x.shape[0] // math.prod(blocks), x.shape[1 : count + 1], x.shape[count + 1 :]
    x = xp.reshape(x, [*blocks, batch, *grid, *rest])
    pairs = [n for axis in range(count) for n in (count + 1 + axis, axis)]
    x = xp.transpose(x, [count, *pairs, *range(2 * count + 1, x.ndim)])
    x = xp.reshape(x, [batch, *(extent * block for extent, block in zip(grid, blocks)), *rest])
    widths = [(0, 0), *_widths(xp, crops, "crops", count), *[(0, 0)] * len(rest)]
    sizes = [extent - before - after for extent, (before, after) in zip(x.shape, widths)]
    return xp.slice(x, [before for before, _ in widths], sizes)


def _depth_move_shape(c: ShapeContext) -> TensorShape:
    layout, block = c.attrs["data_format"], c.attrs["block_size"]
    if layout not in _LAYOUTS["data_format"]:
        return unknown_shape(5)
    factors, growing = {"N": 1, "H": block, "W": block, "C": block**2}, "C" if c.op == "SpaceToDepth" else "HW"
    return TensorShape(
        [
            product(extent, factors[letter]) if letter in growing or extent is None else extent // factors[letter]
            for letter, extent in zip(layout, dims(c.shapes[0], 4))
        ]
    )


@op("SpaceToDepth", "DepthToSpace", shape=_depth_move_shape, limits=_LAYOUTS)
def move_depth(xp: Arrays, x: Array, *, op_name: str, block_size: int, data_format: str) -> Array:
    block = _square(x, block_size)[0]
    x = x if data_format == "NHWC" else xp.moveaxis(x, 1, 3)
    batch, height, width, depth = x.shape
    if op_name == "SpaceToDepth":
        if height % block != 0 or width % block != 0:
            raise invalid(f"the height {height} and width {width} must be divisible by the block size {block}")
        x = xp.reshape(x, (batch, height // block, block, width // block, block, depth))
        shape = batch, height // block, width // block, depth * block**2
    else:
        if depth % block**2 != 0:
            raise invalid(f"the depth {depth} must be divisible by the square of the block size {block}")
        x = xp.reshape(x, (batch, height, width, block, block, depth // block**2))
        shape = batch, height * block, width * block, depth // block**2
    x = xp.reshape(xp.transpose(x, (0, 1, 3, 2, 4, 5)), shape)
    return x if data_format == "NHWC" else xp.moveaxis(x, 3, 1)


_TRANSPOSES = {
    "MirrorPad": "MirrorPadGrad",
    "SpaceToBatch": "BatchToSpace",
    "SpaceToBatchND": "BatchToSpaceND",
    "SpaceToDepth": "DepthToSpace",
}
_TRANSPOSES |= {second: first for first, second in _TRANSPOSES.items()}
gradient(*_TRANSPOSES)(lambda op, g: relay(op, _TRANSPOSES[op.type], g, *op.inputs[1:]))
