"""Slices, strided slices with their inverses, and reversals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.arrays import BOOL, INT64, Array, Arrays, NotKnown, invalid, normal_axis
from tensorlet.core.gradients import Applied, Gradients, gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import ShapeContext, op
from tensorlet.core.shapes import TensorShape, unknown_shape
from tensorlet.core.sizes import is_empty, is_measured, larger, smaller
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.shaping import constant_ints, sizes_of, vector
from tensorlet.ops.calculus import converted, ints, placed, relay, shape_vector, unbroadcast
from tensorlet.ops.rules import UNKNOWN, dims, from_value, like_input


def _known_ints(xp: Arrays, x: Array) -> list[Any]:
    """A vector's elements, with None for any that is only known at run time, such as a loop's counter."""
    try:
        return xp.ints(x, measure=False)
    except NotKnown:
        if x.shape[0] == 1:
            return [None]
        return [_known_ints(xp, x[index : index + 1])[0] for index in range(x.shape[0])]


def _slice_shape(c: ShapeContext) -> TensorShape:
    starts, given, sizes = c.as_shape(1), constant_ints(c, 2), c.as_shape(2)
    if sizes.rank is None:
        return unknown_shape(c.shapes[0].rank)
    if starts.rank != sizes.rank or given is None:
        return sizes
    spans = zip(starts, given, dims(c.shapes[0], sizes.rank))
    return TensorShape([size if size >= 0 else None if n is None or at is None else n - at for at, size, n in spans])


@op("Slice", shape=_slice_shape)
def slice_(xp: Arrays, x: Array, begin: Array, size: Array) -> Array:
    sizes = vector(xp, size, "size", x.ndim)
    if begin.shape != size.shape:
        raise invalid(f"begin must be a vector of length {x.ndim}, got shape {list(begin.shape)}")
    starts = _known_ints(xp, begin)
    for axis, (start, extent) in enumerate(zip(starts, x.shape)):
        if start is None and (sizes[axis] < 0 or is_measured(sizes[axis])):
            start = starts[axis] = xp.one_int(begin[axis])
        if start is None:
            x, starts[axis] = _narrow_at_run_time(xp, x, axis, xp.cast(begin[axis], INT64), sizes[axis]), 0
        elif start < 0 or extent - start < 0:
            raise invalid(f"Expected begin[{axis}] in [0, {extent}], but got {start}")
        elif sizes[axis] == -1:
            sizes[axis] = extent - start
    return xp.slice(x, starts, sizes)


@gradient("Slice")
def _slice_gradient(op: Applied, g: Tensor) -> Gradients:
    return placed(g, shape_vector(op.inputs[0]), ints(op.inputs[1]))


def _narrow_at_run_time(xp: Arrays, x: Array, axis: int, start: Array, size: Any) -> Array:
    last = x.shape[axis] - size
    fits = (start >= 0) & (start <= xp.scalar(last, INT64))
    xp.check(fits, lambda: invalid(f"Expected begin[{axis}] in [0, {last}], but got {start}"))
    return x if is_empty(last) else xp.gather(x, xp.iota(size) + start, axis)


class Masks(NamedTuple):
    """The attrs of a strided slice. Bit `i` of each speaks of entry `i` of begin, end and strides."""

    begin_mask: int
    end_mask: int
    ellipsis_mask: int
    new_axis_mask: int
    shrink_axis_mask: int

    def expand(self, entries: int, rank: int) -> list[tuple[str, int]]:
        """The index expression as (kind, entry) pairs, with "whole" for each axis that the ellipsis stands for."""
        if self.ellipsis_mask & (self.ellipsis_mask - 1):
            raise invalid("Multiple ellipses in slice spec not allowed")
        masks = {"ellipsis": self.ellipsis_mask, "new": self.new_axis_mask, "shrink": self.shrink_axis_mask}
        kinds = [next((kind for kind, mask in masks.items() if mask >> i & 1), "range") for i in range(entries)]
        spare = rank - kinds.count("shrink") - kinds.count("range")
        if spare < 0:
            raise invalid(f"Index out of range: {rank - spare} indices for a tensor of rank {rank}")
        place = kinds.index("ellipsis") if "ellipsis" in kinds else entries
        items = [(kind, entry) for entry, kind in enumerate(kinds)]
        return items[:place] + [("whole", place)] * spare + items[place + 1 :]

    def span(self, entry: int, begin: Any, end: Any, step: Any, extent: Any) -> tuple[Any, Any]:
        """The first position and the size of a range, clamped as Python's slices are."""
        if step == 0:
            raise invalid(f"strides[{entry}] must be non-zero")
        low, high = (0, extent) if step > 0 else (-1, extent - 1)

        def bound(value: Any, mask: int, default: Any) -> Any:
            if mask >> entry & 1:
                return default
            if value is None:
                raise NotKnown("the size of its slice depends on a value that is only known at run time")
            return larger(value + extent, low) if value < 0 else smaller(value, high)

        start = bound(begin, self.begin_mask, low if step > 0 else high)
        stop = bound(end, self.end_mask, high if step > 0 else low)
        distance, stride = (stop - start, step) if step > 0 else (start - stop, -step)
        return start, larger(distance if stride == 1 else (distance + stride - 1) // stride, 0)


class Strided(NamedTuple):
    """A strided slice resolved against a shape: a start, size and step for each axis, and the result's shape."""

    starts: list[Any]
    sizes: list[Any]
    steps: list[Any]
    shape: list[Any]
    late: list[tuple[int, int]]
    """The (axis, entry) of each single index that is only known at run time."""


def _resolve(xp: Arrays, shape: Sequence[Any], begin: Array, end: Array, strides: Array, masks: Masks) -> Strided:
    steps = vector(xp, strides, "strides")
    if not begin.shape == end.shape == strides.shape or len(steps) > 31:
        given = ", ".join(str(list(x.shape)) for x in (begin, end, strides))
        raise invalid(f"begin, end and strides must be vectors of one length, below 32, got shapes {given}")
    begins, ends = _known_ints(xp, begin), _known_ints(xp, end)
    region = Strided([], [], [], [], [])
    for kind, entry in masks.expand(len(steps), len(shape)):
        if kind == "new":
            region.shape.append(1)
            continue
        axis = len(region.starts)
        start, size, step = 0, shape[axis], 1
        if kind == "range":
            step = steps[entry]
            for found, given, mask in ((begins, begin, masks.begin_mask), (ends, end, masks.end_mask)):
                if found[entry] is None and not mask >> entry & 1:
                    found[entry] = xp.one_int(given[entry])
            start, size = masks.span(entry, begins[entry], ends[entry], step, shape[axis])
        if kind != "shrink":
            region.shape.append(size)
        elif steps[entry] <= 0:
            raise invalid(f"a single index needs a positive stride, got strides[{entry}] = {steps[entry]}")
        elif (index := begins[entry]) is None:
            region.late.append((axis, entry))
        elif (size + index if index < 0 else size - 1 - index) >= 0:
            start, size = index + size if index < 0 else index, 1
        else:
            raise invalid(f"slice index {index} of dimension {axis} out of bounds.")
        region.starts.append(start)
        region.sizes.append(size)
        region.steps.append(step)
    return region


def _strided_slice_shape(c: ShapeContext) -> TensorShape:
    shape = c.shapes[0]
    entries = TensorShape(dims(c.shapes[1], 1)).merge_with(c.shapes[2]).merge_with(c.shapes[3])[0]
    if shape.rank is None or entries is None:
        return UNKNOWN
    masks = Masks(*(c.attrs[name] for name in Masks._fields))
    unknown: list[Any] = [None] * entries
    begins, ends, steps = (constant_ints(c, index) or unknown for index in (1, 2, 3))
    extents = iter(shape)
    result: list[int | None] = []
    for kind, entry in masks.expand(entries, shape.rank):
        extent = 1 if kind == "new" else next(extents)
        if kind == "range":
            try:
                known = extent is not None and steps[entry] is not None
                extent = masks.span(entry, begins[entry], ends[entry], steps[entry], extent)[1] if known else None
            except NotKnown:
                extent = None
        if kind != "shrink":
            result.append(extent)
    return TensorShape(result)


@op("StridedSlice", shape=_strided_slice_shape)
def strided_slice(
    xp: Arrays, x: Array, begin: Array, end: Array, strides: Array, *,
    begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int,
) -> Array:  # fmt: skip
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    region = _resolve(xp, x.shape, begin, end, strides, masks)
    x = xp.slice(x, region.starts, region.sizes, region.steps)
    for axis, entry in reversed(region.late):
        x = _index_at_run_time(xp, x, axis, xp.cast(begin[entry], INT64))
    return xp.reshape(x, region.shape)


def _index_at_run_time(xp: Arrays, x: Array, axis: int, index: Array) -> Array:
    extent = xp.scalar(x.shape[axis], INT64)
    position = xp.where(index < 0, index + extent, index)
    inside = (position >= 0) & (position < extent)
    xp.check(inside, lambda: invalid(f"slice index {index} of dimension {axis} out of bounds."))
    return xp.gather(x, position, axis)


def _embed(xp: Arrays, values: Array, region: Strided, shape: Sequence[Any]) -> Array:
    """The inverse of slicing: zeros of `shape`, with `values` in the region."""
    if region.late:
        raise NotKnown("it writes at an index that is only known at run time")
    if values.size == 0:
        return xp.zeros(shape, values.dtype)
    values, widths = xp.reshape(values, region.sizes), []
    for axis, (start, size, step) in enumerate(zip(region.starts, region.sizes, region.steps)):
        if step < 0:
            values, start, step = xp.flip(values, axis), start + (size - 1) * step, -step
        if step > 1 and size > 1:
            before, after = values.shape[:axis], values.shape[axis + 1 :]
            gaps = [(0, step - 1 if other == axis + 1 else 0) for other in range(values.ndim + 1)]
            spaced = xp.pad(xp.reshape(values, (*before, size, 1, *after)), gaps)
            values = xp.narrow(xp.reshape(spaced, (*before, size * step, *after)), axis, 0, (size - 1) * step + 1)
        widths.append((start, shape[axis] - start - values.shape[axis]))
    return xp.pad(values, widths)


@op("StridedSliceGrad", shape=from_value(0))
def strided_slice_grad(
    xp: Arrays, shape: Array, begin: Array, end: Array, strides: Array, dy: Array, *,
    begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int,
) -> Array:  # fmt: skip
    masks, sizes = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask), sizes_of(xp, shape)
    region = _resolve(xp, sizes, begin, end, strides, masks)
    if list(dy.shape) != region.shape:
        raise invalid(f"shape of dy was {list(dy.shape)} instead of {region.shape}")
    return _embed(xp, dy, region, sizes)


@gradient("StridedSlice")
def _strided_slice_gradient(op: Applied, g: Tensor) -> Gradients:
    x, *bounds = op.inputs
    bounds = [converted(bound, dtypes.int32) if bound.dtype.size < 4 else bound for bound in bounds]
    return relay(op, "StridedSliceGrad", shape_vector(x, bounds[0].dtype), *bounds, g)


gradient("StridedSliceGrad")(lambda op, g: [*[None] * 4, relay(op, "StridedSlice", g, *op.inputs[1:4])])


@op("TensorStridedSliceUpdate", "StridedSliceAssign", "ResourceStridedSliceAssign", shape=like_input)
def strided_slice_update(
    xp: Arrays, target: Any, begin: Array, end: Array, strides: Array, value: Array, *, op_name: str,
    begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int,
) -> Any:  # fmt: skip
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)

    def updated(x: Array) -> Array:
        region = _resolve(xp, x.shape, begin, end, strides, masks)
        inside = _embed(xp, xp.full(region.shape, True, BOOL), region, x.shape)
        extra = max(value.ndim - len(region.shape), 0)  # leading axes of extent 1 are dropped
        values = xp.broadcast(value, [1] * extra + region.shape)
        return xp.where(inside, _embed(xp, values, region, x.shape), x)

    return change(xp, op_name, target, updated)


@gradient("TensorStridedSliceUpdate")
def _strided_slice_update_gradient(op: Applied, g: Tensor) -> Gradients:
    _, *bounds, value = op.inputs
    part = relay(op, "StridedSlice", g, *bounds)
    rest = relay(op, op.type, g, *bounds, ops.ZerosLike(part))
    return rest, None, None, None, unbroadcast(part + ops.ZerosLike(value), value)


def change(xp: Arrays, op_name: str, target: Any, updated: Callable[[Array], Array]) -> Any:
    """Serves an update's three ops: on a tensor, on a reference variable, and on a resource, which has no output."""
    if hasattr(target, "ndim"):
        return updated(target)
    xp.update(target, updated)
    return None if op_name.startswith("Resource") else target


@op("ReverseV2", shape=like_input)
def reverse(xp: Arrays, x: Array, axis: Array) -> Array:
    if x.ndim == 0 or x.size == 0:
        return x
    axes = [normal_axis(index, x.ndim) for index in vector(xp, axis, "axis")]
    if len(set(axes)) != len(axes):
        raise invalid(f"an axis is given more than once in {axes}")
    for index in axes:
        x = xp.flip(x, index)
    return x


@op("Reverse", shape=like_input)
def reverse_by_flags(xp: Arrays, x: Array, flags: Array) -> Array:
    if x.ndim != 0 and flags.shape != (x.ndim,):
        raise invalid(f"dims must be a vector of length {x.ndim}, got shape {list(flags.shape)}")
    for axis in range(x.ndim):
        if xp.known(flags)[axis]:
            x = xp.flip(x, axis)
    return x


@op("ReverseSequence", shape=like_input)
def reverse_sequence(xp: Arrays, x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    if seq_dim == batch_dim or not (0 <= seq_dim < x.ndim and 0 <= batch_dim < x.ndim):
        raise invalid(f"seq_dim {seq_dim} and batch_dim {batch_dim} must be two axes of shape {list(x.shape)}")
    batch, steps = x.shape[batch_dim], x.shape[seq_dim]
    if lengths.shape != (batch,):
        raise invalid(f"seq_lengths must be a vector of length {batch}, got shape {list(lengths.shape)}")
    ends, limit, time = xp.cast(lengths, INT64)[:, None], xp.scalar(steps, INT64), xp.iota(steps)
    xp.check((ends >= 0) & (ends <= limit), lambda: invalid(f"seq_lengths must be in [0, {steps}], got {lengths}"))
    sources = xp.where(time < ends, ends - 1 - time, time) + xp.iota(batch)[:, None] * limit
    order = [batch_dim, seq_dim, *(axis for axis in range(x.ndim) if axis not in (batch_dim, seq_dim))]
    moved = xp.transpose(x, order)
    reversed_ = xp.gather(xp.reshape(moved, (batch * steps, *moved.shape[2:])), sources)
    return xp.transpose(reversed_, [order.index(axis) for axis in range(x.ndim)])


@op("Roll", shape=like_input)
def roll(xp: Arrays, x: Array, shift: Array, axis: Array) -> Array:
    if x.ndim == 0 or shift.ndim > 1 or shift.shape != axis.shape:
        raise invalid(f"cannot roll shape {list(x.shape)} with shift {list(shift.shape)} and axis {list(axis.shape)}")
    for amount, given in zip(xp.ints(shift), xp.ints(axis)):
        index = normal_axis(given, x.ndim)
        extent = x.shape[index]
        if extent != 0 and (tail := amount % extent) != 0:
            x = xp.concat([xp.narrow(x, index, extent - tail, tail), xp.narrow(x, index, 0, extent - tail)], index)
    return x


gradient("Reverse", "ReverseV2", "ReverseSequence")(lambda op, g: relay(op, op.type, g, op.inputs[1]))
gradient("Roll")(lambda op, g: ops.Roll(g, -op.inputs[1], op.inputs[2]))
