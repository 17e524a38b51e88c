"""The kernel for matrix products and convolutions: a tile of the result stays in registers over the whole depth."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.compiler.ir.extents import ceil_div, is_static, nominal, same
from tensorlet.compiler.llvm import dots, elementwise, vectors
from tensorlet.compiler.llvm.builder import Int, constant_part
from tensorlet.compiler.llvm.kernel import Kernel, KernelBuilder, chains_at_once, cycles_per_vector, describe
from tensorlet.compiler.llvm.summing import Box, add_run, in_runs
from tensorlet.compiler.llvm.vectors import Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule import tiling
from tensorlet.compiler.schedule.layout import Levels, View, footprint, must, split
from tensorlet.compiler.schedule.terms import Product, Term, idling, loads, view_of
from tensorlet.core.arrays import LONG_SUM

PLAIN_RUNS = 256
"""How many runs of the depth may be added without compensation."""
_UNROLLED_PRODUCTS = 64
_UNROLLED_EPILOGUE = 10
"""A costlier epilogue runs in a loop over the tile's rows, from the stack."""


def multiply(
    b: KernelBuilder,
    depth: Levels,
    left: Callable[[Int], Iterable[Any]],
    right: Callable[[Int], Sequence[Any]],
    zeros: list[Vector],
    ahead: Callable[[Int, int], None],
    unrolled: int = 8,
    narrow: np.dtype | None = None,
) -> list[Vector]:
    """The sum of the outer products of `left(offset)` and `right(step)`, over the levels of `depth`.

    `ahead(step, count)` is called before each group of `count` steps, to prefetch. About `unrolled` steps make one.
    With `narrow`, each operand is a list of one or two words of that type.
    """

    def step(offset: Int, position: Int, totals: list[Vector]) -> list[Vector]:
        columns, rest = right(position), iter(totals)
        add: Any = b.accumulate if len(totals) > len(columns) else Vector.times_plus  # one row cannot spill
        add = add if narrow is None else partial(dots.accumulate, b, narrow)
        return [add(row, column, next(rest)) for row in left(offset) for column in columns]

    levels = depth or ((1, 0),)

    def nest(box: Box, offset: Int, position: Int, totals: list[Vector]) -> list[Vector]:
        (start, length), (extent, stride) = box[0], map(b.number, levels[-len(box)])
        offset, position = offset + start * stride, position * extent + start
        if len(box) > 1:
            return b.fold(0, length, 1, totals, lambda i, t: nest(box[1:], offset + i * stride, position + i, t))

        def several(first: Int, totals: list[Vector], count: int) -> list[Vector]:
            ahead(position + first, count)
            for index in range(count):
                totals = step(offset + (first + index) * stride, position + first + index, totals)
            return totals

        if not isinstance(length, int):
            return b.fold(0, length, 1, totals, lambda i, t: several(i, t, 1))
        most = min(unrolled, max(1, _UNROLLED_PRODUCTS // len(totals)))
        unroll = length if length <= most + 1 else max(n for n in range(1, most + 1) if length % n == 0)
        return b.fold(0, length, unroll, totals, lambda i, t: several(i, t, unroll))

    shape = [extent for extent, _ in levels]
    if zeros[0].dtype.kind != "f":
        return nest([(0, b.number(extent)) for extent in shape], 0, 0, zeros)
    return in_runs(b, shape, zeros, lambda box, totals: nest(box, 0, 0, totals), LONG_SUM, PLAIN_RUNS)


def _in_strands(
    b: KernelBuilder,
    count: int,
    depth: Levels,
    left: Callable[[Int], Iterable[Any]],
    right: Callable[[Int], Sequence[Any]],
    zeros: list[Vector],
) -> list[Vector]:
    """As `multiply` over one level, with every `count`th step in the same partial sum."""
    ((extent, stride),) = depth
    length, longer = divmod(nominal(extent), count)

    def strand(steps: int, first: Int, totals: list[Vector]) -> list[Vector]:
        operands = lambda at: left(at + first * b.number(stride)), lambda step: right(step * count + first)
        return add_run(totals, multiply(b, ((steps, stride * count),), *operands, zeros, lambda *_: None))

    totals = b.fold(0, longer, 1, zeros, partial(strand, length + 1))
    return b.fold(longer, count, 1, totals, partial(strand, length))


def prefetch_share(b: KernelBuilder, start: str, size: int, steps: int, step: Int, count: int) -> None:
    """Fetches into the second-level cache the part of `size` bytes that falls to `count` of `steps` steps."""
    share = -(-size // steps)
    if share <= 128:  # any faster and the processor's own prefetcher does as well
        for line in range(0, share * count, 64):
            vectors.prefetch(b, b.address(start, step * share + line), 2)


def generate(product: Product, machine: Machine) -> Kernel:
    return _Tiles(product, machine).generate()


class _Tiles:
    def __init__(self, product: Product, machine: Machine) -> None:
        self.product, self.b = product, KernelBuilder(machine)
        self.height, self.vectors = product.tile
        self.lanes = machine.lanes(product.dtype.itemsize)
        self.width = self.vectors * self.lanes
        shape = product.batch, product.rows, product.columns
        views = product.out, *map(view_of, loads(product.term))
        self.axes = {view: must(split(view.levels, shape)) for view in views}
        self.axes[product.a] = must(split(product.a.levels, (*shape[:2], product.depth)))
        self.left, self.right = (must(view.buffer).dtype for view in (product.a, product.b))
        self.all_steps, self.walk = product.depth // product.together, self.axes[product.a][2]
        if product.together > 1:
            self.walk = must(split(self.walk, (self.all_steps, product.together)))[0]
        self.cell = product.together * self.right.itemsize
        """The bytes that one step takes of one column."""
        self.words = product.together * self.left.itemsize // 4 if product.together > 1 else 0
        self.tiles, self.panels = ceil_div(product.rows, self.height), ceil_div(product.columns, self.width)
        self.ragged = not is_static(product.columns) or product.columns % self.width != 0
        found = idling(product.term)
        self.idling = found if found and same(footprint(self.axes[found.flags][2]), 1) else None

    def generate(self) -> Kernel:
        b, p = self.b, self.product
        itemsize, rows, depth, total = p.dtype.itemsize, self.axes[p.a][1], self.walk, self.all_steps
        panel_bytes = nominal(total) * self.width * self.cell
        row_bytes = self.left.itemsize * max(1, min(nominal(p.depth), 2 * abs(nominal(rows[-1][1])) if rows else 1))
        counts = self.tiles, nominal(self.panels), nominal(p.batch)
        self.block = tiling.tiles_per_block(b.machine, row_bytes * self.height, panel_bytes, *counts)
        self.steps = total
        self.shallow = p.together == 1 and tiling.shallow_steps(b.machine, depth, self.width * itemsize)
        if self.shallow:
            self.steps, sums = self.shallow, self.height * self.width * itemsize
            self.block = tiling.tiles_per_deep_block(b.machine, sums, nominal(self.tiles), math.prod(counts[1:]))
        elif p.packed and self.block > 1 and depth and is_static(*(extent for extent, _ in depth)):
            self.steps = total // tiling.depth_chunks(b.machine, panel_bytes, depth[0][0])
        self.chunked = not same(self.steps, total)
        self.chunks = b.number(total // self.steps) if self.chunked else 1
        few = not self.chunked or p.dtype.kind != "f" or (isinstance(self.chunks, int) and self.chunks <= PLAIN_RUNS)
        self.kept = self.height * self.vectors * (1 if few else 2)
        """The vectors that a tile keeps between chunks, for `add_run`."""
        self.depth = must(split(depth, (total // self.steps, self.steps)))[1] if self.chunked else depth
        blocks, batches = ceil_div(self.tiles, self.block), self.axes[p.a][0]
        are_interleaved = batches and rows and 0 < nominal(batches[-1][1]) < nominal(rows[-1][1])
        are_interleaved = are_interleaved and panel_bytes * math.prod(counts[1:]) <= b.machine.l2_bytes // 2

        def task(number: Int) -> None:
            if are_interleaved:  # as a convolution's groups are, which share cache lines
                block, batch, panel = b.digits(number, [0, b.number(p.batch), b.number(self.panels)])
            else:
                batch, block, panel = b.digits(number, [0, b.number(blocks), b.number(self.panels)])
            batch = 0 if same(p.batch, 1) else batch
            first = block * self.block
            count = 1 if self.block == 1 else b.smaller(b.number(self.tiles) - first, self.block)
            if self.chunked:
                zero = vectors.literal(b, 0, p.dtype, self.lanes)
                b.each(0, count * self.kept * self.lanes, lambda at: vectors.store(zero, self._partial(at)), self.lanes)
            b.each(
                0,
                self.chunks,
                lambda chunk: b.each(0, count, lambda turn: self._unless_idle(batch, first + turn, panel, turn, chunk)),
            )

        b.each(b.begin, b.end, task)
        points = p.batch * p.rows * p.columns
        cycles = points * (total + 2 * cycles_per_vector(p.term)) // (self.lanes * (2 if self.height > 2 else 1))
        batch = "" if same(p.batch, 1) else f"{p.batch} of "
        sizes = f"{batch}{p.rows}x{p.depth}x{p.columns} in {self.height}x{self.width} tiles"
        sizes += "" if self.right == p.dtype else f" of {self.left.name} and {self.right.name}"
        description = f"product {sizes}: {describe(p.term)}".rstrip(": ")
        scratch = self.block * self.kept * self.lanes * itemsize if self.chunked else 0
        return b.finish(description, p.batch * blocks * self.panels, cycles, points * p.depth, scratch)

    def _partial(self, offset: Int) -> str:
        """Where sums wait between chunks of the depth."""
        return self.b.address("%scratch", offset, self.product.dtype.itemsize)

    def _next_rows(self, batch: Int, tile: Int) -> list[tuple[str, int]]:
        """The start and length of each large, compact stretch of memory that the next tile of rows will touch."""
        b, found = self.b, []
        for view, (batches, rows, inner) in self.axes.items():
            if (
                view.buffer is None
                or not rows
                or not inner
                or not is_static(rows[-1][1], *(n for pair in inner for n in pair))
            ):
                continue
            stride, itemsize = rows[-1][1], view.buffer.dtype.itemsize
            size = 0 if view.buffer.kind == "scratch" else nominal(view.buffer.size) * itemsize
            large = size > b.machine.l2_bytes * b.machine.threads // 4
            if large and inner[-1][1] == 1 and 2 * stride <= 3 * inner[-1][0]:
                newest = sum(
                    (extent - 1) * step for extent, step in inner[:-1]
                )  # a window's other lines were just used
                start = b.offset(batch, batches) + b.offset((tile + 1) * self.height, rows) + newest
                found.append((b.at(view, b.settled(start)), self.height * stride * itemsize))
        return found

    def _row(self, view: View, batch: Int, tile: Int, row: Int) -> Int:
        """Where a tile's row starts. The last tile steps back, or repeats the last row, to stay inside."""
        b, rows = self.b, self.product.rows
        batches, levels, _ = self.axes[view]
        start = tile * self.height
        if not is_static(rows):
            within = b.offset(b.smaller(start + row, b.number(rows) - 1), levels)
        elif rows % self.height:
            within = b.offset(b.smaller(start, rows - self.height) + row, levels)
        elif levels and tiling.in_line(levels, self.height):
            within = b.offset(start, levels) + row * b.number(levels[-1][1])
        else:
            within = b.offset(start + row, levels)
        return b.offset(batch, batches) + within

    def _unless_idle(self, batch: Int, tile: Int, panel: Int, turn: Int, chunk: Int) -> None:
        """Where the term takes the product in none of a tile's rows, the product is left out."""
        b, p = self.b, self.product
        if self.idling is None:
            self._tile(batch, tile, panel, turn, chunk)
            return
        flags, rest, _ = self.idling
        is_idle = b.all_true(flags, [self._row(flags, batch, tile, row) for row in range(self.height)])
        with b.when(b.op(f"xor i1 {is_idle}, true")):
            self._tile(batch, tile, panel, turn, chunk)
        with b.when(b.op(f"and i1 {is_idle}, {b.compare('eq', chunk, self.chunks - 1)}")):
            zeros = [vectors.literal(b, 0, p.dtype, self.lanes)] * (self.height * self.vectors)
            column = 0 if same(self.panels, 1) else panel * self.width
            self._epilogue(zeros, batch, tile, column, b.number(p.columns) - column, rest)

    def _tile(self, batch: Int, tile: Int, panel: Int, turn: Int, chunk: Int) -> None:
        b, p, lanes = self.b, self.product, self.lanes
        itemsize, cell, steps = self.left.itemsize, self.cell, self.steps
        panel = 0 if same(self.panels, 1) else panel
        column = panel * self.width
        left_over = b.number(p.columns) - column
        skipped = b.offset(chunk * steps, self.walk) if self.chunked else 0
        starts = [b.settled(self._row(p.a, batch, tile, row) + skipped) for row in range(self.height)]
        rows = [(b.at(p.a, start - constant_part(start)), constant_part(start)) for start in starts]
        if p.packed:
            batches = must(split(p.b.levels, (p.batch, self.panels * p.depth * self.width)))[0]
            stride = self.width
            within = (panel * b.number(self.all_steps) + chunk * steps) * (stride * p.together)
        else:
            batches, depth, _ = must(split(p.b.levels, (p.batch, p.depth, p.columns)))
            stride = b.number(depth[0][1]) if depth else 0
            within = column + (chunk * steps * stride if self.chunked else 0)
        weights = b.at(p.b, b.settled(b.offset(batch, batches) + within))
        stretches = (
            self._next_rows(batch, tile)
            if self.block == 1 and not self.chunked and is_static(p.depth, self.panels)
            else []
        )
        further, spacing = 192 // itemsize, self.depth[-1][1] if self.depth else 0
        far_apart = is_static(spacing) and spacing * itemsize >= 128

        def left(offset: Int) -> Iterator[Any]:  # lazily, so that each is loaded just before its use
            if self.shallow:
                vectors.prefetch(b, b.address(rows[0][0], offset + rows[0][1] + further, itemsize), 2)
                if far_apart:
                    vectors.prefetch(b, b.address(rows[-1][0], offset + rows[-1][1] + 8 * spacing, itemsize), 3)
            for row, at in rows:
                start = b.address(row, offset + at, itemsize)
                words = [vectors.load(b, b.address(start, n, 4), vectors.INT32, lanes, 0) for n in range(self.words)]
                yield words or vectors.load(b, start, p.dtype, lanes, 0)

        def columns(step: Int, n: int) -> Any:
            parts = self.words or 1
            count = _lanes_left(left_over - n * lanes, lanes) if self.ragged and not p.packed else None
            places = [b.address(weights, (step * parts + k) * stride + n * lanes, cell // parts) for k in range(parts)]
            found = [vectors.load(b, at, self.right, lanes * p.together // parts, 1, count) for at in places]
            found = [elementwise.cast(x, self.left) if self.right.itemsize < itemsize else x for x in found]
            return [*map(dots.words, found)] if self.words else found[0]

        def right(step: Int) -> list[Any]:
            return [columns(step, n) for n in range(self.vectors)]

        def ahead(step: Int, count: int) -> None:
            """Whatever streams from memory is fetched during the work on the part before it."""
            if p.packed and self.block > 1:
                size, turns = steps * stride * cell, min(self.block, nominal(self.tiles))
                prefetch_share(b, b.address(weights, size), size, turns * steps, turn * steps + step, count)
            elif self.shallow:
                line = b.smaller(turn, self.vectors - 1) * lanes
                for index in range(count):
                    vectors.prefetch(b, b.address(weights, (steps + step + index) * stride + line, cell), 2)
            for start, size in stretches:
                prefetch_share(b, start, size, self.panels * steps, panel * steps + step, count)

        if self.block > 1 and not self.chunked:
            self._fetch_for_epilogue(batch, tile, column)
        zeros = [vectors.literal(b, 0, p.dtype, lanes)] * (self.height * self.vectors)
        if p.strands > 1 and len(self.depth) == 1 and not self.chunked:
            totals = _in_strands(b, p.strands, self.depth, left, right, zeros)
        else:
            totals = multiply(b, self.depth, left, right, zeros, ahead, narrow=self.left if self.words else None)
        if not self.chunked:
            self._epilogue(totals, batch, tile, column, left_over)
            return
        places = [self._partial((turn * self.kept + number) * lanes) for number in range(self.kept)]
        state = add_run([vectors.load(b, place, p.dtype, lanes, fresh=True) for place in places], totals)
        for value, place in zip(state, places):
            vectors.store(value, place)
        with b.when(b.compare("eq", chunk, self.chunks - 1)):
            self._epilogue(state[: len(totals)], batch, tile, column, left_over)

    def _fetch_for_epilogue(self, batch: Int, tile: Int, column: Int) -> None:
        """A tile's part of a large operand is too scattered for the processor to see it coming."""
        b = self.b
        for view in map(view_of, loads(self.product.term)):
            buffer, (_, rows, columns) = view.buffer, self.axes[view]
            if buffer is None or buffer.kind == "scratch" or not rows or same(rows[-1][1], 0):
                continue
            if columns and same(columns[0][1], 1) and nominal(buffer.size) * buffer.dtype.itemsize > b.machine.l2_bytes:

                def fetch(row: Int, view: View = view, step: int = 64 // buffer.dtype.itemsize) -> None:
                    start = self._row(view, batch, tile, row) + column
                    for offset in range(0, self.width, step):
                        vectors.prefetch(b, b.at(view, start + offset), 2)

                b.each(0, self.height, fetch)

    def _epilogue(
        self, totals: list[Vector], batch: Int, tile: Int, column: Int, left_over: Int, given: Term | None = None
    ) -> None:
        b, p, lanes = self.b, self.product, self.lanes
        term = given or (self.idling.busy if self.idling else p.term)

        def finish(row: Int, n: Int, total: Vector, count: Int | None) -> None:
            def locate(view: View) -> tuple[Int, Int]:
                levels = self.axes[view][2]
                stride = b.number(levels[0][1]) if levels else 0
                return self._row(view, batch, tile, row) + (column + n * lanes) * stride, stride

            offset, stride = locate(p.out)
            vectors.store(b.evaluate(term, locate, lanes, count, total), b.at(p.out, offset), stride, count)

        def from_stack(stop: Int, first: Int = 0, last: Int | None = None) -> None:
            stack = b.at_entry(f"alloca {totals[0].type}, i32 {len(totals)}, align 64")
            for number, total in enumerate(totals):
                vectors.store(total, b.address(stack, number * lanes, p.dtype.itemsize))

            def one(row: Int, position: Int, count: Int | None) -> None:
                address = b.address(stack, row * self.width + position, p.dtype.itemsize)
                finish(row, position // lanes, vectors.load(b, address, p.dtype, lanes, fresh=True), count)

            def row_by_row(row: Int) -> None:
                b.in_vectors(0, stop, lanes, partial(one, row))

            def group(number: Int) -> None:
                row, column = b.digits(number, [0, self.vectors // across])
                places = [(row * down + i, (column * across + j) * lanes) for i in range(down) for j in range(across)]
                b.side_by_side([partial(one, *place, None) for place in places])

            if last is not None or not isinstance(stop, int) or stop != self.width:
                b.each(first, self.height if last is None else last, row_by_row)
                return
            down, across = _group(self.height, self.vectors, chains_at_once(term))
            b.each(0, len(totals) // (down * across), group)

        def from_registers(stop: int) -> None:
            for number, total in enumerate(totals):
                row, n = divmod(number, self.vectors)
                finish(row, n, total, _lanes_left(stop - n * lanes, lanes))

        def whole(stop: int) -> None:
            (from_registers if cycles_per_vector(term) <= _UNROLLED_EPILOGUE else from_stack)(stop)

        rows_left = b.number(p.rows) - tile * self.height
        overlaps = p.in_place and not (is_static(p.rows) and p.rows % self.height == 0)
        columns = left_over if isinstance(left_over, int) else self.width
        short = [b.compare("slt", rows_left, self.height)] if overlaps else []
        short += [b.compare("slt", left_over, self.width)] if self.ragged and not isinstance(left_over, int) else []
        if not short:
            whole(columns)
            return
        at_edge = b.op(f"or i1 {short[0]}, {short[-1]}")
        with b.when(b.op(f"xor i1 {at_edge}, true")):
            whole(columns)
        with b.when(at_edge):
            if not overlaps:
                from_stack(p.columns % self.width if is_static(p.columns) else left_over)
                return
            new = b.smaller(rows_left, self.height)
            rows = (self.height - new, self.height) if is_static(p.rows) else (0, new)
            from_stack(b.smaller(left_over, self.width) if self.ragged else self.width, *rows)


def _group(height: int, width: int, most: int) -> tuple[int, int]:
    """The largest equal parts of a tile that have at most so many vectors."""
    sizes = [(i, j) for j in range(1, width + 1) for i in range(1, height + 1) if height % i == width % j == 0]
    return max((size for size in sizes if math.prod(size) <= most), key=math.prod)


def _lanes_left(count: Int, lanes: int) -> Int | None:
    return None if isinstance(count, int) and count >= lanes else count
