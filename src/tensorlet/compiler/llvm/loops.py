"""The kernel for everything elementwise, and for reductions, pools and depthwise convolutions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorlet.compiler.ir.extents import Extent, ceil_div, is_static, key, nominal, nominal_size, same
from tensorlet.compiler.ir.values import COMBINERS
from tensorlet.compiler.llvm import elementwise, vectors
from tensorlet.compiler.llvm.builder import Int, constant_part
from tensorlet.compiler.llvm.kernel import (
    Kernel,
    KernelBuilder,
    Locate,
    chains_at_once,
    cycles_per_vector,
    describe,
    lanes_for,
)
from tensorlet.compiler.llvm.summing import Box, Terms, in_runs
from tensorlet.compiler.llvm.vectors import Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule import layout
from tensorlet.compiler.schedule.layout import View
from tensorlet.compiler.schedule.terms import Loops, Term, loads, view_of
from tensorlet.core.arrays import identity_of

_TASK_CYCLES = 600
"""A task is at least about this long, so that finding its place costs little."""
_UNROLLED_STEPS = 9
_RUN = 128
"""The most terms that a sum adds in a row."""


class Nest:
    """Axes are numbered through the output's and then the reduced ones. A point is an index for each."""

    def __init__(self, loops: Loops, machine: Machine) -> None:
        self.loops, self.b = loops, KernelBuilder(machine)
        self.shape, self.reduced = list(loops.shape) or [1], list(loops.inner_shape) or [1]
        self.inner_views = [view_of(leaf) for leaf in loads(loops.inner)] if loops.inner else []
        self.strides: dict[View, list[Extent]] = {}
        for view in (loops.out, *loops.reads()):
            found = layout.strides(view.levels, self.shape + self.reduced if view in self.inner_views else self.shape)
            self.strides[view] = layout.must(found)
        self.across = self._vectorises_reduction()
        extent = (self.reduced if self.across else self.shape)[-1]
        self.lanes = lanes_for(machine, [loops.inner] if self.across else [loops.term, loops.inner], extent)
        self.numbers = [self.b.argument(n) if loops.generic else self.b.number(n) for n in self.shape]
        is_long = loops.inner is None and not loops.generic and nominal(extent) >= 4 * self.lanes
        self.chains = min(4, chains_at_once(loops.term)) if is_long and len(loads(loops.term)) <= 4 else 1
        if loops.generic:
            self.lanes = lanes_for(machine, [loops.term], 64)
        self.steps = {
            view: [self.b.argument(n) if loops.generic and key(n) not in (0, 1) else self.b.number(n) for n in strides]
            for view, strides in self.strides.items()
        }

    def _vectorises_reduction(self) -> bool:
        """Whether lanes run along the last reduced axis, rather than along the output's last."""

        def slowness(axis: int, extent: Extent) -> float:
            gathers = sum(
                not (same(s[axis], 0) or same(s[axis], 1)) for s in map(self.strides.get, self.inner_views) if s
            )
            return (1 + 8 * gathers) / min(nominal(extent), 16)

        last = len(self.shape) - 1
        return self.loops.inner is not None and slowness(-1, self.reduced[-1]) < slowness(last, self.shape[-1])

    def locator(self, point: Sequence[Int], axis: int | None) -> Locate:
        def locate(view: View) -> tuple[Int, Int]:
            steps = self.steps[view]
            return sum(index * step for index, step in zip(point, steps)), 0 if axis is None else steps[axis]

        return locate

    def generate(self) -> Kernel:
        b, loops, shape, (tasks, task) = self.b, self.loops, self.shape, self._tasks()
        if loops.unless_same:
            with b.when(b.op(f"icmp ne ptr {b.pointer(loops.out)}, {b.pointer(view_of(loops.term))}")):
                b.each(b.begin, b.end, task)
        else:
            b.each(b.begin, b.end, task)
        points, depth = math.prod(shape), math.prod(self.reduced)
        cycles = (
            points * (depth * cycles_per_vector(loops.inner) // 2 + cycles_per_vector(loops.term) + 1) // self.lanes
        )
        is_product = loops.kind == "sum" and loops.inner is not None and loops.inner.primitive == "mul"
        name = f"{loops.kind} over {self.reduced} for" if loops.inner else "map over"
        description = f"{name} {shape}: {describe(loops.term) or 'copy'}"
        return b.finish(description, tasks, cycles, points * depth if is_product else 0)

    def _tasks(self) -> tuple[Extent, Callable[[Int], None]]:
        b, loops, shape = self.b, self.loops, self.shape
        last = len(shape) - 1
        self.unrolled, self.unroll = self._choose_unrolling()
        steps = [1] * len(shape)
        steps[last] = 1 if self.across else self.lanes * self.chains
        steps[self.unrolled] *= self.unroll
        per_vector = cycles_per_vector(loops.term) + nominal_size(self.reduced) * cycles_per_vector(loops.inner) // 2
        per_step = per_vector // self.lanes + 20 if self.across else per_vector * self.unroll * self.chains

        # The axes before `cut`, and blocks of that axis, number the tasks. The rest are loops inside a task.
        cut, work = last, per_step
        while cut > 0 and work * -(-nominal(shape[cut]) // steps[cut]) < _TASK_CYCLES and not loops.generic:
            work *= -(-nominal(shape[cut]) // steps[cut])
            cut -= 1
        block = steps[cut] * max(1, 4 * _TASK_CYCLES // work)
        whole = is_static(shape[cut]) and block >= shape[cut] and not loops.generic
        counts = [ceil_div(n, step) for n, step in zip(shape[:cut], steps)] + [
            1 if whole else ceil_div(shape[cut], block)
        ]
        radices = [b.argument(count) if loops.generic else b.number(count) for count in counts]

        def task(number: Int) -> None:
            *outer, part = b.digits(number, radices)
            outer = [self._start(axis, digit * steps[axis]) for axis, digit in enumerate(outer)]
            start = 0 if whole else part * block
            divides = is_static(shape[cut]) and shape[cut] % block == 0 and not loops.generic
            stop = (
                self.numbers[cut]
                if whole
                else start + block
                if divides
                else b.smaller(start + block, self.numbers[cut])
            )
            self._walk(outer, start, stop, steps)

        return math.prod(counts), task

    def _choose_unrolling(self) -> tuple[int, int]:
        """An axis, and how many of its points are reduced side by side, sharing loads and hiding latency."""
        last = len(self.shape) - 1
        if self.loops.inner is None and (axis := next(filter(self._transposed, range(last)), None)) is not None:
            return axis, self.lanes
        if self.loops.inner is None or self.across:
            return last, 1
        if last and is_static(extent := self.shape[last - 1]):
            return last - 1, self._side_by_side(extent)
        if is_static(extent := self.shape[last]) and extent % self.lanes == 0:
            return last, max(n for n in range(1, min(self._most_points(), 4) + 1) if extent // self.lanes % n == 0)
        return last, 1

    def _most_points(self) -> int:
        return min(8, max(1, 32 // cycles_per_vector(self.loops.inner)))

    def _side_by_side(self, extent: int) -> int:
        return min(range(1, min(self._most_points(), extent) + 1), key=lambda n: -(-extent // n) * (n + 2))

    def _transposed(self, axis: int) -> list[Term]:
        """The loads that are adjacent along `axis` but not along the last, if squares of them can be taken."""
        loops, sides = self.loops, (self.shape[axis], self.shape[-1])
        if loops.generic or self.lanes not in (4, 8, 16) or cycles_per_vector(loops.term) > _UNROLLED_STEPS:
            return []
        if not is_static(*sides) or min(sides) < self.lanes or self.strides[loops.out][-1] != 1:
            return []
        if loops.in_place and any(side % self.lanes for side in sides):  # the last squares step back
            return []
        leaves = [leaf for leaf in loads(loops.term) if leaf.primitive == "load" and view_of(leaf).buffer is not None]
        steps = [self.strides[view_of(leaf)] for leaf in leaves]
        return [x for x, s in zip(leaves, steps) if same(s[axis], 1) and not (same(s[-1], 0) or same(s[-1], 1))]

    def _square(self, first: list[Int]) -> None:
        """Loads along the unrolled axis and transposes in registers, which is quicker than gathering."""

        def moved(axis: int, distance: int) -> list[Int]:
            return [index + distance * (number == axis) for number, index in enumerate(first)]

        b, lanes, last = self.b, self.lanes, len(first) - 1
        lines = [self.locator(moved(last, n), self.unrolled) for n in range(lanes)]
        squares = {
            leaf: vectors.transposed([b.evaluate(leaf, locate, lanes, None) for locate in lines])
            for leaf in self._transposed(self.unrolled)
        }
        for n in range(lanes):
            locate = self.locator(moved(self.unrolled, n), last)
            value = b.evaluate(self.loops.term, locate, lanes, None, None, {x: rows[n] for x, rows in squares.items()})
            vectors.store(value, b.at(self.loops.out, locate(self.loops.out)[0]))

    def _start(self, axis: int, position: Int) -> Int:
        """The last group of an unrolled axis steps back to stay inside it, and does a few points twice."""
        if (
            axis != self.unrolled
            or self.unroll == 1
            or axis == len(self.shape) - 1
            or self.shape[axis] % self.unroll == 0
        ):
            return position
        return self.b.smaller(position, self.shape[axis] - self.unroll)

    def _walk(self, outer: list[Int], start: Int, stop: Int, steps: list[int]) -> None:
        b, axis = self.b, len(outer)
        if axis < len(self.shape) - 1:
            following = self.numbers[axis + 1]
            b.each(start, stop, lambda i: self._walk([*outer, self._start(axis, i)], 0, following, steps), steps[axis])
        elif self.across:
            b.each(start, stop, lambda i: self._finish([*outer, i], 1, None, self._reduce_across([*outer, i])))
        elif self.loops.inner is None and self.unroll > 1:
            b.each(
                start, stop, lambda i: self._square([*outer, b.smaller(i, self.shape[axis] - self.lanes)]), self.lanes
            )
        elif is_static(self.shape[axis]) and self.shape[axis] % steps[axis] == 0 and not self.loops.generic:
            b.each(start, stop, lambda i: self._points([*outer, i], None, self.chains), steps[axis])
        else:
            if self.chains > 1:
                first, start = start, stop - (stop - start) % steps[axis]
                b.each(first, start, lambda i: self._points([*outer, i], None, self.chains), steps[axis])
            b.in_vectors(start, stop, self.lanes, lambda i, count: self._points([*outer, i], count))

    def _finish(self, point: list[Int], lanes: int, count: Int | None, anchor: Vector | None) -> None:
        locate = self.locator(point, None if self.across else len(point) - 1)
        value = self.b.evaluate(self.loops.term, locate, lanes, count, anchor)
        offset, stride = locate(self.loops.out)
        vectors.store(value, self.b.at(self.loops.out, offset), stride, count)

    def _points(self, first: list[Int], count: Int | None, chains: int = 1) -> None:
        if self.loops.inner is None:
            points = [[*first[:-1], first[-1] + n * self.lanes] for n in range(chains)]
            finishes = [partial(self._finish, point, self.lanes, count, None) for point in points]
            self.b.side_by_side(finishes)
            return
        spacing = self.lanes if self.unrolled == len(first) - 1 else 1
        points = [
            [i + n * spacing * (axis == self.unrolled) for axis, i in enumerate(first)] for n in range(self.unroll)
        ]

        def steps(inners: Sequence[list[Int]], totals: list[Vector]) -> list[Vector]:
            """In the order of memory, so that what overlapping windows share is in a register only briefly."""
            turns = [
                (n, self.locator(point + inner, len(first) - 1)) for inner in inners for n, point in enumerate(points)
            ]
            if sliding:
                turns.sort(key=lambda turn: constant_part(turn[1](sliding[0])[0]))
            totals = list(totals)
            for n, locate in turns:
                totals[n] = self._accumulate(totals[n], locate, count, bool(sliding))
            return totals

        sliding = [view for view in self.inner_views if self._slides(view)]
        totals = self._reduce(self.unroll, lambda box, totals: self._over(box, [], totals, steps))
        finishes = [partial(self._finish, point, self.lanes, count, total) for point, total in zip(points, totals)]
        groups = ceil_div(len(finishes), chains_at_once(self.loops.term))
        for number in range(groups):
            self.b.side_by_side(finishes[number::groups])

    def _slides(self, view: View) -> bool:
        """Whether the points that go side by side read windows of it that overlap."""
        apart, within = self.strides[view][self.unrolled], self.strides[view][-1]
        if self.unroll == 1 or self.unrolled == len(self.shape) - 1 or not is_static(apart, within, self.reduced[-1]):
            return False
        return 0 < apart < within * self.reduced[-1] and apart % within == 0

    def _reduce(self, count: int, terms: Terms, unit: int = 1) -> list[Vector]:
        assert self.loops.inner is not None
        b, dtype = self.b, self.loops.inner.dtype
        starts = [vectors.literal(b, identity_of(self.loops.kind, dtype), dtype, self.lanes)] * count
        if self.loops.kind == "sum" and vectors.is_real(dtype):
            return in_runs(b, self.reduced, starts, terms, _RUN, 8, unit)
        return terms([(0, b.number(extent)) for extent in self.reduced], starts)

    def _combine(self, a: Vector, b: Vector) -> Vector:
        return elementwise.apply(COMBINERS[self.loops.kind], [a, b], a.dtype)

    def _accumulate(self, total: Vector, locate: Locate, count: Int | None, in_order: bool = False) -> Vector:
        inner = self.loops.inner
        assert inner is not None
        if self.loops.kind == "sum" and inner.primitive == "mul" and vectors.is_real(inner.dtype):
            left, right = (self.b.evaluate(arg, locate, self.lanes, count) for arg in inner.args)
            is_whole = self.lanes * inner.dtype.itemsize == self.b.machine.vector_bytes
            return (self.b.accumulate if in_order and is_whole else Vector.times_plus)(left, right, total)
        return self._combine(total, self.b.evaluate(inner, locate, self.lanes, count))

    def _over(self, box: Box, inner: list[Int], totals: list[Vector], step: Callable[..., Any]) -> Any:
        """Folds `step` over a box. It takes a list of points: all those of the last few axes, which are unrolled."""
        lengths = [length for _, length in box]
        cheap = not self.across and cycles_per_vector(self.loops.inner) < 12
        if not box or (cheap and all(isinstance(n, int) for n in lengths) and math.prod(lengths) <= _UNROLLED_STEPS):
            places = itertools.product(*([start + index for index in range(length)] for start, length in box))
            return step([[*inner, *place] for place in places], totals)
        start, length = box[0]
        return self.b.fold(0, length, 1, totals, lambda i, state: self._over(box[1:], [*inner, start + i], state, step))

    def _reduce_across(self, point: list[Int]) -> Vector:
        b, lanes = self.b, self.lanes
        ways = 4 if nominal(self.reduced[-1]) >= 8 * lanes and cycles_per_vector(self.loops.inner) < 12 else 1

        def line(start: Int, length: Int, inner: list[Int], totals: list[Vector]) -> list[Vector]:
            def add(position: Int, totals: list[Vector], count: Int | None = None) -> list[Vector]:
                places = [self.locator([*point, *inner, start + position + n * lanes], -1) for n in range(len(totals))]
                return [self._accumulate(total, locate, count) for total, locate in zip(totals, places)]

            grouped, whole = length // (ways * lanes) * (ways * lanes), length // lanes * lanes
            first, *others = b.fold(0, grouped, ways * lanes, totals, add)
            (first,) = b.fold(grouped, whole, lanes, [first], add)
            left = length - whole
            masked = lambda position, state: [  # noqa: E731
                vectors.first_lanes(b, left, lanes).choose(add(position, state, left)[0], state[0])
            ]
            return [*b.fold(whole, length, lanes, [first], masked), *others]

        def lines(box: Box, totals: list[Vector]) -> list[Vector]:
            return self._over(box[:-1], [], totals, lambda inners, totals: line(*box[-1], inners[0], totals))

        total, *others = self._reduce(ways, lines, ways * lanes)
        for other in others:
            total = self._combine(total, other)
        return total.folded(self._combine)
