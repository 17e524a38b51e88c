"""The kernel for attention. A task takes a few vectors of queries through the keys, a block at a time.

Each lane is a query, so a row's largest score and its sum need no steps across lanes, and keys and values are read
where they lie. What earlier blocks have summed is scaled down when a later one has a larger score, as in Milakov and
Gimelshein's online softmax (2018).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import numpy as np

from tensorlet.compiler.ir.extents import ceil_div, is_static, nominal, same
from tensorlet.compiler.llvm import transcendental, vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import Kernel, KernelBuilder, cycles_per_vector, describe
from tensorlet.compiler.llvm.matmul import multiply
from tensorlet.compiler.llvm.summing import add_run
from tensorlet.compiler.llvm.vectors import Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule import tiling
from tensorlet.compiler.schedule.layout import View, footprint, must, split
from tensorlet.compiler.schedule.terms import Attention, Term, idling, loads, view_of
from tensorlet.core.arrays import FLOAT32

_BLOCK = 128
"""About how many keys' scores are kept at a time."""
_CHAINS = 6
_WIDTHS = {1: 1.2, 2: 1, 3: 1.02, 4: 1.02}
"""A factor on the cost of so many vectors of queries. More of them leave less of the cache to keys and values."""


def generate(attention: Attention, machine: Machine) -> Kernel:
    return _Queries(attention, machine).generate()


class _Queries:
    """The scratch memory has lines, each with a number for every query: the queries, the sums, a block's scores,
    and the factor by which that block shrinks the sums.
    """

    def __init__(self, spec: Attention, machine: Machine) -> None:
        self.spec, self.b, self.lanes = spec, KernelBuilder(machine), machine.lanes(4)
        shape = spec.batch, min(nominal(spec.length), _BLOCK), spec.rows
        self.height, self.vectors = tiling.choose_tile(machine, 4, (), shape, spec.depth or 32, _WIDTHS)
        self.height = min(self.height, tiling.ROW_POINTERS)
        self.width, self.block = self.vectors * self.lanes, _BLOCK // self.height * self.height
        self.sums = self._whole(spec.depth)
        self.scores = self.sums + self._whole(spec.width)
        self.shrinkage = self.scores + self.block + _CHAINS
        """The first line of each."""
        sides = {spec.queries: (spec.rows, spec.depth), spec.keys: (spec.depth, spec.length)}
        sides |= {
            spec.values: (spec.length, spec.width),
            spec.out: (spec.rows, spec.width),
            spec.counts: (spec.rows, 1),
        }
        for term, columns in ((spec.term, spec.width), (spec.score, spec.length), (spec.factor, spec.length)):
            sides |= {view_of(leaf): (spec.rows, columns) for leaf in (loads(term) if term else ())}
        self.axes = {view: must(split(view.levels, (spec.batch, *side))) for view, side in sides.items() if view}

    def _whole(self, count: int) -> int:
        return ceil_div(count, self.lanes) * self.lanes

    def _place(self, line: Int, vector: Int) -> str:
        return self.b.address("%scratch", line * self.width + vector * self.lanes, 4)

    def _get(self, line: Int, vector: Int) -> Vector:
        return vectors.load(self.b, self._place(line, vector), FLOAT32, self.lanes, fresh=True)

    def _line(self, line: Int) -> list[Vector]:
        return [self._get(line, vector) for vector in range(self.vectors)]

    def _put(self, line: Int, values: Sequence[Vector]) -> None:
        for vector, value in enumerate(values):
            vectors.store(value, self._place(line, vector))

    def _filled(self, number: float, lines: int = 1) -> list[Vector]:
        return [vectors.literal(self.b, number, FLOAT32, self.lanes)] * (lines * self.vectors)

    def _stride(self, view: View, axis: int) -> Int:
        return self.b.number(levels[0][1]) if (levels := self.axes[view][axis]) else 0

    def _offset(self, view: View, row: Int, column: Int) -> Int:
        return self.starts[view] + row * self._stride(view, 1) + column * self._stride(view, 2)

    def generate(self) -> Kernel:
        b, p = self.b, self.spec
        groups = ceil_div(p.rows, self.width)

        def task(number: Int) -> None:
            batch, group = b.digits(number, [0, b.number(groups)])
            self.starts = {view: b.settled(b.offset(batch, axes[0])) for view, axes in self.axes.items()}
            self.first, self.length = group * self.width, b.number(p.length)
            rows = [b.smaller(self.first + n, b.number(p.rows) - 1) for n in range(self.width)]
            if p.counts:
                places = (b.at(p.counts, self._offset(p.counts, row, 0)) for row in rows)
                counts = (vectors.load(b, place, vectors.INT32, 1) for place in places)
                self.length = b.index(reduce(Vector.at_least, counts).resized(vectors.INT64).lane(0))
            flags, rest, _ = idling(p.term) or (None, p.term, p.term)
            if flags is None or not same(footprint(self.axes[flags][2]), 1):
                self._attend()
                return
            is_idle = b.all_true(flags, [self._offset(flags, row, 0) for row in rows])
            with b.when(b.op(f"xor i1 {is_idle}, true")):
                self._attend()
            with b.when(is_idle):
                self._in_squares(p.width, partial(self._store, rest, None))

        b.each(b.begin, b.end, task)
        pairs, each = p.batch * p.rows * p.length, p.depth + p.width
        cycles = pairs * (each // 2 + cycles_per_vector(p.score) + 8) // self.lanes
        sizes = f"{p.batch} of {p.rows}x{p.length}x{p.depth}x{p.width} in {self.height}x{self.width} tiles"
        scratch = 4 * self.width * (self.shrinkage + 1)
        return b.finish(
            f"attention {sizes}: {describe(p.score)}".rstrip(": "), p.batch * groups, cycles, pairs * each, scratch
        )

    def _attend(self) -> None:
        b, p = self.b, self.spec
        if p.queries:
            self._in_squares(p.depth, self._take_queries)
        b.each(self.sums, self.scores, lambda line: self._put(line, self._filled(0)))
        state = [*self._filled(float(np.finfo(FLOAT32).min)), *self._filled(0, 2)]
        totals = b.fold(0, self.length, self.block, state, self._take_block)[self.vectors : -self.vectors]
        self._put(self.scores, [1.0 / total for total in totals])
        self._in_squares(p.width, self._finish)

    def _in_squares(self, columns: int, square: Callable[[Int, Int, Int | None], None]) -> None:
        b = self.b
        b.each(0, self.vectors, lambda vector: b.in_vectors(0, columns, self.lanes, partial(square, vector)))

    def _take_queries(self, vector: Int, column: Int, count: Int | None) -> None:
        """Lanes past the last query repeat it."""
        b, view = self.b, must(self.spec.queries)
        rows = [self.first + vector * self.lanes + n for n in range(self.lanes)]
        rows = rows if self._is_filled() else [b.smaller(row, b.number(self.spec.rows) - 1) for row in rows]
        places = [b.at(view, self._offset(view, row, column)) for row in rows]
        found = [vectors.load(b, place, FLOAT32, self.lanes, self._stride(view, 2), count) for place in places]
        for n, value in enumerate(vectors.transposed(found)):
            vectors.store(value, self._place(column + n, vector))

    def _is_filled(self) -> bool:
        return is_static(self.spec.rows) and self.spec.rows % self.width == 0

    def _finish(self, vector: Int, column: Int, count: Int | None) -> None:
        b = self.b
        share, stack = self._get(self.scores, vector), b.at_entry(f"alloca float, i32 {self.lanes**2}, align 64")
        for n, value in enumerate(
            vectors.transposed([self._get(self.sums + column + n, vector) * share for n in range(self.lanes)])
        ):
            vectors.store(value, b.address(stack, n * self.lanes, 4))
        self._store(self.spec.term, stack, vector, column, count)

    def _store(self, term: Term, totals: str | None, vector: Int, column: Int, count: Int | None) -> None:
        b, p, top = self.b, self.spec, self.first + vector * self.lanes

        def row(n: Int) -> None:
            def locate(view: View) -> tuple[Int, Int]:
                return self._offset(view, top + n, column), self._stride(view, 2)

            place = totals and b.address(totals, n * self.lanes, 4)
            total = vectors.load(b, place, FLOAT32, self.lanes, fresh=True) if place else None
            offset, stride = locate(p.out)
            vectors.store(b.evaluate(term, locate, self.lanes, count, total), b.at(p.out, offset), stride, count)

        b.each(0, self.lanes if self._is_filled() else b.smaller(b.number(p.rows) - top, self.lanes), row)

    def _evaluate(self, term: Term, key: Int, vector: int, anchor: Vector | None = None) -> Vector:
        top = self.first + vector * self.lanes
        return self.b.evaluate(
            term, lambda v: (self._offset(v, top, key), self._stride(v, 1)), self.lanes, None, anchor
        )

    def _key(self, key: Int, together: int) -> Int:
        """Past the last key it is repeated."""
        is_inside = isinstance(self.length, int) and self.length % together == 0 and self.block % together == 0
        return key if is_inside else self.b.smaller(key, self.length - 1)

    def _take_block(self, start: Int, state: list[Vector]) -> list[Vector]:
        """The state is each query's largest score, its sum of exponentials, and what rounding has added to that."""
        b, p, old = self.b, self.spec, state[: self.vectors]
        count, together = b.smaller(self.length - start, self.block), max(1, _CHAINS // self.vectors)
        largest = b.fold(0, count, self.height, old, partial(self._score, start))
        for line in range(together - 1):
            self._put(self.scores + count + line, self._filled(-math.inf))

        def weigh(line: Int, totals: list[Vector]) -> list[Vector]:
            def one(line: Int, vector: int) -> None:
                weights.append(
                    weight := transcendental.exp_of_negative(self._get(self.scores + line, vector) - largest[vector])
                )
                if p.factor:
                    weight = weight * self._evaluate(p.factor, self._key(start + line, together), vector)
                vectors.store(weight, self._place(self.scores + line, vector))

            weights: list[Vector] = []
            b.side_by_side([partial(one, line + n, v) for n in range(together) for v in range(self.vectors)])
            return [
                total + sum(weights[v + self.vectors :: self.vectors], weights[v]) for v, total in enumerate(totals)
            ]

        totals = b.fold(0, count, together, self._filled(0), weigh)
        shrink = [transcendental.exp_of_negative(before - now) for before, now in zip(old, largest)]
        kept = [part * factor for part, factor in zip(state[self.vectors :], shrink * 2)]
        self._put(self.shrinkage, shrink)
        tiles = ceil_div(
            p.width, max(h for h, w in tiling.register_tiles(b.machine, p.width, self.vectors) if w == self.vectors)
        )
        height, taller = divmod(p.width, tiles)
        b.each(0, taller * (height + 1), partial(self._add_values, start, count, height + 1), height + 1)
        b.each(taller * (height + 1), p.width, partial(self._add_values, start, count, height), height)
        return [*largest, *add_run(kept, totals)]

    def _score(self, start: Int, line: Int, largest: list[Vector]) -> list[Vector]:
        b, p = self.b, self.spec
        keys = [self._key(start + line + n, self.height) for n in range(self.height)]
        products = self._filled(0, self.height)
        if view := p.keys:
            rows = [b.at(view, b.settled(self._offset(view, 0, key))) for key in keys]

            def left(offset: Int) -> Iterator[Vector]:
                return (vectors.load(b, b.address(row, offset, 4), FLOAT32, self.lanes, 0) for row in rows)

            products = multiply(b, self.axes[view][1], left, self._line, products, lambda *_: None, 4)
        for n, key in enumerate(keys):
            scores = [self._evaluate(p.score, key, v, products[n * self.vectors + v]) for v in range(self.vectors)]
            self._put(self.scores + line + n, scores)
            largest = [most.at_least(score) for most, score in zip(largest, scores)]
        return largest

    def _add_values(self, start: Int, count: Int, height: int, column: Int) -> None:
        b, view = self.b, self.spec.values
        corner = b.at(view, b.settled(self._offset(view, start, column)))

        def step(line: Int, totals: list[Vector]) -> list[Vector]:
            weights, rest = self._line(self.scores + line), iter(totals)
            places = (line * self._stride(view, 1) + n * self._stride(view, 2) for n in range(height))
            values = (vectors.load(b, b.address(corner, place, 4), FLOAT32, self.lanes, 0) for place in places)
            return [b.accumulate(value, weight, next(rest)) for value in values for weight in weights]

        pairs = count // 2 * 2
        totals = b.fold(0, pairs, 2, self._filled(0, height), lambda line, totals: step(line + 1, step(line, totals)))
        totals, shrink = b.fold(pairs, count, 1, totals, step), self._line(self.shrinkage)
        for n in range(height):
            line, parts = self.sums + column + n, totals[n * self.vectors :]
            self._put(
                line, [old.times_plus(factor, part) for old, factor, part in zip(self._line(line), shrink, parts)]
            )
