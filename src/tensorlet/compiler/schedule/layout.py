"""Views of memory. Reshapes, transposes, slices, broadcasts and windows all become arithmetic on these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tensorlet.compiler.ir.extents import Extent, is_static, key, nominal, quotient, same
from tensorlet.compiler.ir.values import Value

T = TypeVar("T")
Levels: TypeAlias = tuple[tuple[Extent, Extent], ...]
"""(extent, stride) pairs, outermost first: where each element lies, in row-major order and whatever the shape."""


@dataclass(eq=False)
class Buffer:
    """`kind` is arena, input, output, const, scratch or held.

    `index` numbers an input or output, or is the offset in a thread's scratch memory or a held buffer's address.
    `array` is a constant.
    """

    kind: str
    dtype: np.dtype
    size: Extent
    index: int = 0
    array: Any = None


@dataclass(frozen=True, eq=False)
class View:
    """Offsets and strides count elements. With no buffer, an element's value is its own offset."""

    buffer: Buffer | None
    offset: Extent
    levels: Levels

    @property
    def size(self) -> Extent:
        return math.prod(extent for extent, _ in self.levels)

    def in_step(self, other: View) -> bool:
        """Whether each element has the same place in both, whatever their buffers."""
        return same((self.offset, self.levels), (other.offset, other.levels))


def must(found: T | None) -> T:
    """For a layout or a buffer that is known to exist."""
    assert found is not None
    return found


def whole(buffer: Buffer) -> View:
    return View(buffer, 0, merged([(buffer.size, 1)]))


def is_dense(levels: Levels) -> bool:
    return not levels or (len(levels) == 1 and same(levels[0][1], 1))


def footprint(levels: Sequence[tuple[Extent, Extent]]) -> Extent:
    """How many elements are touched, counting overlapping windows more than once."""
    return math.prod(extent for extent, stride in levels if not same(stride, 0))


def merged(levels: Sequence[tuple[Extent, Extent]]) -> Levels:
    """Drops levels of one element, and joins neighbours that continue each other."""
    result: list[tuple[Extent, Extent]] = []
    for extent, stride in levels:
        if same(extent, 1):
            continue
        if result and same(result[-1][1], extent * stride):
            result[-1] = result[-1][0] * extent, stride
        else:
            result.append((extent, stride))
    return tuple(result)


def split(levels: Levels, shape: Sequence[Extent]) -> list[Levels] | None:
    """The levels of each axis of `shape`, or None if the axes cut across them."""
    rest, axes = list(levels), []
    outermost = next((axis for axis, extent in enumerate(shape) if not same(extent, 1)), 0)
    for axis in reversed(range(len(shape))):
        wanted, taken = shape[axis], []
        if axis == outermost and len(rest) > 1:
            wanted, taken, rest = 1, rest, []
        while not same(wanted, 1) and rest:
            extent, stride = rest.pop()
            if not rest:  # the outermost level is as long as it has to be
                taken.insert(0, (wanted, stride))
                rest, wanted = [(None, stride * wanted)], 1
            elif (left := quotient(wanted, extent)) is not None:
                taken.insert(0, (extent, stride))
                wanted = left
            elif (left := quotient(extent, wanted)) is not None:
                taken.insert(0, (wanted, stride))
                rest.append((left, stride * wanted))
                wanted = 1
            else:
                return None
        axes.append(tuple(taken) if same(wanted, 1) else ((wanted, 0),))
    return axes[::-1]


def strides(levels: Levels, shape: Sequence[Extent]) -> list[Extent] | None:
    """One stride for each axis, if that describes the levels."""
    axes = split(levels, shape)
    if axes is None or any(len(axis) > 1 for axis in axes):
        return None
    return [axis[0][1] if axis else 0 for axis in axes]


def permuted(view: View, shape: Sequence[Extent], order: Sequence[int]) -> View | None:
    axes = split(view.levels, shape)
    return None if axes is None else replace(view, levels=merged([level for axis in order for level in axes[axis]]))


def sliced(
    view: View, shape: Sequence[Extent], starts: Sequence[Extent], sizes: Sequence[Extent], steps: Sequence[int] = ()
) -> View | None:
    axes = split(view.levels, shape)
    if axes is None:
        return None
    offset = view.offset
    levels: list[tuple[Extent, Extent]] = []
    for axis, extent, start, size, step in zip(axes, shape, starts, sizes, steps or [1] * len(shape)):
        if same((start, size, step), (0, extent, 1)):
            levels += axis
        elif not axis:  # of one element, of which a symbol may take none
            levels.append((size, 0))
        elif len(axis) == 1:
            offset += start * axis[0][1]
            levels.append((size, axis[0][1] * step))
        else:
            return None
    return View(view.buffer, offset, merged(levels))


def spread(view: View, shape: Sequence[Extent], target: Sequence[Extent]) -> View | None:
    """Broadcasts."""
    shape = (1,) * (len(target) - len(shape)) + tuple(shape)
    axes = split(view.levels, shape)
    if axes is None:
        return None
    parts = [axis if same(old, n) or old != 1 else ((n, 0),) for axis, old, n in zip(axes, shape, target)]
    return replace(view, levels=merged([level for part in parts for level in part]))


def windowed(view: View, shape: Sequence[Extent], target: Sequence[Extent], params: dict) -> View | None:
    found = strides(view.levels, shape)
    if found is None:
        return None
    batch, *space, channel = found
    steps = [step * factor for name in ("strides", "dilations") for step, factor in zip(space, params[name])]
    return replace(view, levels=merged(list(zip(target, (batch, *steps, channel)))))


def moved(view: View, move: Value) -> View | None:
    """The view of `move`, given that of its operand. It is never None for a dense view."""
    shape, params = move.operands[0].shape, move.params
    if move.primitive == "transpose":
        return permuted(view, shape, params["order"])
    if move.primitive == "slice":
        return sliced(view, shape, params["starts"], move.shape, params["steps"])
    if move.primitive == "broadcast":
        return spread(view, shape, move.shape)
    return windowed(view, shape, move.shape, params) if move.primitive == "windows" else view


def common_shape(layouts: Sequence[Levels], size: Extent) -> list[Extent] | None:
    """The coarsest shape on which each layout has one stride for each axis."""
    pending = [[extent for extent, _ in levels[1:]] for levels in layouts]
    shape: list[Extent] = []
    while heads := [extents[-1] for extents in pending if extents]:
        candidates = sorted({key(head): head for head in heads}.values(), key=nominal)
        extent = next((c for c in candidates if all(quotient(head, c) is not None for head in heads)), None)
        if extent is None:
            return None
        for extents in filter(None, pending):
            left = quotient(extents.pop(), extent)
            extents += [] if same(left, 1) else [left]
        shape.insert(0, extent)
    if (outer := quotient(size, math.prod(shape))) is None:
        outer = size // math.prod(shape)
    return shape if is_static(outer) and outer == 1 else [outer, *shape]
