"""The kernel for wide windows that slide over many channels, as in a 5x5 or 7x7 depthwise convolution.

A window's pixels lie far apart, and often in a few sets of the cache, so each would be fetched again for each window.
A task therefore copies one cache line of channels from some rows of pixels to its stack, and reduces that.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial

from tensorlet.compiler.ir.extents import Extent, ceil_div, is_static, same
from tensorlet.compiler.llvm import vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import Kernel
from tensorlet.compiler.llvm.loops import Nest
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule.layout import View, must
from tensorlet.compiler.schedule.terms import Loops, loads, view_of

_LINE = 16
"""How many channels a task takes."""
_MOST_PIXELS = 768
_LEAST_USES, _FEWEST_TAPS = 7, 10
"""How often a copied pixel must be used, on average, and the least that a window takes in."""


def generate(loops: Loops, machine: Machine) -> Kernel:
    return _Windows(loops, machine).generate()


class _Windows(Nest):
    """The last axis is the channels. Those before it go with the reduced ones, if there are as many."""

    def _suits(self) -> bool:
        inner, last = self.loops.inner, len(self.shape) - 1
        if inner is None or self.across or self.loops.generic or not last or len(self.reduced) > 2:
            return False
        if any(x.primitive != "load" or x.dtype.itemsize != 4 or not view_of(x).buffer for x in loads(inner)):
            return False
        strides = [self.strides[view] for view in self.inner_views]
        self.sides = range(max(0, last - len(self.reduced)), last)
        numbers = [*self.shape[self.sides[0] :], *self.reduced, *(n for each in strides for n in each[self.sides[0] :])]
        if not strides or not is_static(*numbers) or min(numbers) < 0 or self.shape[-1] < _LINE:
            return False
        if math.prod(self.reduced) < _FEWEST_TAPS or not all(same(each[last], 1) for each in strides):
            return False
        if not (most := bisect_right(range(1, _MOST_PIXELS + 1), _MOST_PIXELS, key=self._pixels)):
            return False
        self.block = ceil_div(extent := self.shape[self.sides[0]], ceil_div(extent, most))
        uses = self.block * math.prod(self.shape[self.sides[0] + 1 : -1]) * math.prod(self.reduced)
        return uses >= _LEAST_USES * self._pixels(self.block)

    def _box(self, view: View, block: int) -> list[tuple[int, int, int, int]]:
        """For each reduced axis: the pixels to copy, their stride, and the steps of the result and of the window."""
        strides, found = self.strides[view], []
        for axis, taps in enumerate(self.reduced, -len(self.reduced)):
            side = len(self.shape) - 1 + axis
            extent = 1 if side < 0 else block if side == self.sides[0] else self.shape[side]
            apart = 0 if side < 0 else strides[side]
            unit = math.gcd(apart, strides[axis]) or 1
            steps = apart // unit, strides[axis] // unit
            found.append(((extent - 1) * steps[0] + (taps - 1) * steps[1] + 1, unit, *steps))
        return found

    def _pixels(self, block: int) -> int:
        return sum(math.prod(axis[0] for axis in self._box(view, block)) for view in self.inner_views)

    def _tasks(self) -> tuple[Extent, Callable[[Int], None]]:
        if not self._suits():
            return super()._tasks()
        b, first = self.b, self.sides[0]
        counts = [*self.shape[:first], ceil_div(self.shape[first], self.block), ceil_div(self.shape[-1], _LINE)]
        self.unrolled, self.unroll = self.sides[-1], self._side_by_side(self._extent(self.sides[-1]))

        def task(number: Int) -> None:
            *outer, part, line = b.digits(number, [b.number(count) for count in counts])
            top = b.smaller(part * self.block, self.shape[first] - self.block)
            corner = [*outer, top, *[0] * (len(self.sides) - 1), b.smaller(line * _LINE, self.shape[-1] - _LINE)]
            corner = [b.settled(index) for index in corner]
            for view in dict.fromkeys(self.inner_views):
                self._copy(view, corner)
            self._cover(corner, [])

        return math.prod(counts), task

    def _extent(self, axis: int) -> int:
        return self.block if axis == self.sides[0] else self.shape[axis]

    def _copy(self, view: View, corner: Sequence[Int]) -> None:
        """Afterwards the view is read from the copy."""
        b, box, dtype = self.b, self._box(view, self.block), must(view.buffer).dtype
        source = b.at(view, self.locator(corner, None)(view)[0])
        copy = b.at_entry(f"alloca i32, i32 {math.prod(axis[0] for axis in box) * _LINE}, align 64")
        pitches = [math.prod(axis[0] for axis in box[after:]) * _LINE for after in range(1, len(box) + 1)]

        def move(axis: int, old: Int, new: Int, index: Int) -> None:
            old, new = old + index * box[axis][1], new + index * pitches[axis]
            if axis + 1 < len(box):
                b.each(0, box[axis + 1][0], partial(move, axis + 1, old, new))
                return
            vectors.prefetch(b, b.address(source, old + _LINE, 4), 2)
            for at in range(0, _LINE, self.lanes):
                line = vectors.load(b, b.address(source, old + at, 4), dtype, self.lanes)
                vectors.store(line, b.address(copy, new + at, 4))

        b.each(0, box[0][0], partial(move, 0, 0, 0))
        along, within = ([axis[which] * pitch for axis, pitch in zip(box, pitches)] for which in (2, 3))
        self.steps[view] = [*[0] * self.sides[0], *along[-len(self.sides) :], 1, *within]
        b.redirect(view, b.address(copy, -1 * self.locator(corner, None)(view)[0], 4))

    def _cover(self, corner: list[Int], inside: list[Int]) -> None:
        b, first = self.b, self.sides[0]
        if len(inside) == len(self.sides):
            point = [*corner[:first], *(a + b for a, b in zip(corner[first:], inside))]
            b.each(0, _LINE, lambda at: self._points([*point, corner[-1] + at], None), self.lanes)
            return
        extent = self._extent(axis := first + len(inside))
        step = self.unroll if axis == self.unrolled else 1
        b.each(0, extent, lambda at: self._cover(corner, [*inside, b.smaller(at, extent - step)]), step)
