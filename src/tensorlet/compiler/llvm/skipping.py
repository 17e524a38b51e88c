"""The kernel for a product whose left operand has many zeros, as after a ReLU, and whose weights are all finite.

A block of rows takes the depth a chunk at a time. Each row's chunk gets a word with a bit for each value that is not
zero, and only those values meet a wide panel of weights, which stays in the first-level cache. A chunk with few zeros
is done in register tiles instead. Both ways add in the same order, so a row's result does not depend on the others.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from tensorlet.compiler.ir.extents import ceil_div, nominal, same
from tensorlet.compiler.llvm import vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import Kernel, KernelBuilder, cycles_per_vector, describe
from tensorlet.compiler.llvm.matmul import PLAIN_RUNS
from tensorlet.compiler.llvm.summing import add_run
from tensorlet.compiler.llvm.vectors import INT64, Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule import zeros
from tensorlet.compiler.schedule.layout import Levels, View, must, split
from tensorlet.compiler.schedule.terms import SkippingProduct, loads, view_of

_DENSE_PERCENT = 78
"""With more values than this that are not zero, register tiles are faster."""
_START, _BITS = range(2)
"""The words that are noted for each row."""


class _PanelPart(NamedTuple):
    """Where one chunk of one panel has its operands and its sums."""

    left: str
    weights: str
    sums: str
    next_weights: str
    share: Int
    """How many cache lines of the next weights each row fetches."""
    done: Int
    """How many of the chunk's steps the one before it took."""


def generate(product: SkippingProduct, machine: Machine) -> Kernel:
    return _SkippingTasks(product, machine).generate()


class _SkippingTasks:
    """A task is a block of rows and a group of panels. Most sizes are arguments, so that layers share their code."""

    def __init__(self, product: SkippingProduct, machine: Machine) -> None:
        p, b = self.product, self.b = product, KernelBuilder(machine)
        shape, self.lanes = (p.batch, p.rows, p.columns), machine.lanes(4)
        self.axes = {view: must(split(view.levels, shape)) for view in (p.out, *map(view_of, loads(p.term)))}
        self.left = must(split(p.a.levels, (p.batch, p.rows, p.depth)))
        self.run = nominal(self.left[2][-1][0])
        """How many places of the depth are adjacent."""
        self.steps, self.width = min(self.run, zeros.STEPS), p.tile[1] * self.lanes
        self.chunks = nominal(p.depth) // self.run * ceil_div(self.run, self.steps)
        self.panels = ceil_div(nominal(p.columns), self.width)
        self.block, self.group = zeros.task_size(machine, p.batch, p.rows, self.panels, self.width)
        self.height = min((6, 5, 4), key=lambda n: ceil_div(self.block, n) * (n + 0.5))
        self.room = ceil_div(self.block, self.height) * self.height
        self.pitch = self.width * (1 if self.chunks <= PLAIN_RUNS else 2)
        """What one row keeps for one panel: its sums, and in a long depth their errors too, for `add_run`."""
        self.note_bytes = ceil_div(self.room, 4) * 64
        self.sums, self.panel_sums = (
            b.address("%scratch", b.argument(self.note_bytes)),
            b.argument(self.room * self.pitch),
        )
        self.panel_weights = b.argument(p.depth * self.width)
        self.zero = vectors.literal(b, 0, p.dtype, self.lanes)

    def generate(self) -> Kernel:
        b, p, given = self.b, self.product, self.b.argument
        blocks, groups = ceil_div(p.rows, self.block), ceil_div(self.panels, self.group)
        batches = must(split(p.b.levels, (p.batch, self.panels * p.depth * self.width)))[0]

        def task(number: Int) -> None:
            count, all_rows = given(blocks), given(p.rows)
            batch, block, group = b.digits(number, [0, count, given(groups)])
            top, first = block * all_rows // count, group * given(self.group)
            rows = (block + 1) * all_rows // count - top
            panels = b.smaller(given(self.panels) - first, given(self.group))

            def note_start(row: Int) -> None:  # the last row is repeated, to fill a tile
                start = self._start(self.left, batch, top + b.smaller(row, rows - 1))
                b.void(f"store i64 {start}, ptr {self._note(row, _START)}")

            def clear(at: Int) -> None:
                for half in (0, self.lanes):
                    vectors.store(self.zero, b.address(self.sums, at + half, 4))

            def prepare(panel: Int) -> None:
                b.each(panel * self.panel_sums, panel * self.panel_sums + filled * self.pitch, clear, 2 * self.lanes)

            filled = (rows + self.height - 1) // self.height * self.height
            b.each(0, filled, note_start)
            b.each(0, panels, prepare)
            weights = b.at(p.b, b.settled(b.offset(batch, batches) + first * self.panel_weights))
            b.each(0, given(self.chunks), partial(self._chunk, weights, rows, filled, panels))
            b.each(0, rows, lambda row: b.each(0, panels, partial(self._finish, batch, top, first, row)))

        b.each(b.begin, b.end, task)
        points = p.batch * p.rows * p.columns
        cycles = points * (p.depth * 3 // 4 + 2 * cycles_per_vector(p.term)) // (self.lanes * min(2, self.block))
        sizes = ("" if same(p.batch, 1) else f"{p.batch} of ") + f"{p.rows}x{p.depth}x{p.columns}"
        sizes += f" without zeros in {self.block}x{self.group * self.width} blocks"
        description = f"product {sizes}: {describe(p.term)}".rstrip(": ")
        scratch = self.note_bytes + 4 * self.group * self.room * self.pitch
        return b.finish(description, p.batch * blocks * groups, cycles, points * p.depth, scratch)

    def _offset(self, position: Int, levels: Levels) -> Int:
        digits = self.b.digits(position, [0, *(self.b.number(extent) for extent, _ in levels[1:])])
        return sum(digit * self.b.argument(step) for digit, (_, step) in zip(digits, levels) if not same(step, 0))

    def _start(self, axes: list[Levels], batch: Int, row: Int) -> Int:
        return self.b.settled(self._offset(batch, axes[0]) + self._offset(row, axes[1]))

    def _note(self, row: Int, which: int) -> str:
        return self.b.address("%scratch", 2 * row + which, 8)

    def _noted(self, row: Int, which: int) -> Int:
        return self.b.index(self.b.do(f"load i64, ptr {self._note(row, which)}"))

    def _load(self, start: str, offset: Int, stride: int = 1, fresh: bool = False) -> Vector:
        address = self.b.address(start, offset, 4)
        return vectors.load(self.b, address, self.product.dtype, self.lanes, stride, fresh=fresh)

    def _add(self, total: Vector, sums: str, offset: Int) -> None:
        places = [offset + half for half in range(0, self.pitch, self.width)]
        for value, at in zip(add_run([self._load(sums, at, fresh=True) for at in places], [total]), places):
            vectors.store(value, self.b.address(sums, at, 4))

    def _chunk(self, weights: str, rows: Int, filled: Int, panels: Int, chunk: Int) -> None:
        """The last chunk of a run steps back, to stay inside it."""
        b, lanes, steps, run = self.b, self.lanes, self.steps, self.b.argument(self.run)
        outer, inner = b.digits(chunk, [0, b.argument(ceil_div(self.run, steps))])
        start = b.smaller(inner * steps, run - steps)
        done, size = b.settled(inner * steps - start), steps * self.width
        left = b.at(self.product.a, b.settled(self._offset(outer, self.left[2][:-1]) + start))
        first = b.address(weights, b.settled((outer * run + start) * self.width), 4)
        word = partial(vectors.splat, b, dtype=INT64, lanes=1)

        def mark(row: Int, count: list[Vector]) -> list[Vector]:
            values, bits = b.address(left, self._noted(row, _START), 4), word(0)
            for at in (*range(0, steps - lanes, lanes), steps - lanes):
                flags = self._load(values, at).differs(0)
                bits |= word(b.op(f"zext i{lanes} {b.op(f'bitcast {flags.type} {flags} to i{lanes}')} to i64")) << at
            bits &= word(-1) << word(done)
            vectors.store(bits, self._note(row, _BITS))
            return [count[0] + bits.intrinsic("ctpop")]

        count = b.index(b.fold(0, rows, 1, [word(0)], mark)[0].lane(0))
        is_dense = b.compare("sgt", count * 100, filled * (steps - done) * _DENSE_PERCENT)
        share = (rows + size // 16 - 1) // rows

        def panel(number: Int) -> None:
            here = b.address(first, number * self.panel_weights, 4)
            beside, below = b.address(here, self.panel_weights, 4), b.address(first, size, 4)
            following = b.op(f"select i1 {b.compare('slt', number + 1, panels)}, ptr {beside}, ptr {below}")
            part = _PanelPart(left, here, b.address(self.sums, number * self.panel_sums, 4), following, share, done)

            def tiles(top: Int) -> None:
                b.each(0, self.width, partial(self._tile, part, top), 2 * lanes)

            if self.block > 1:
                with b.when(is_dense):
                    b.each(0, rows, tiles, self.height)
            with b.when(b.op(f"xor i1 {is_dense}, true")):
                b.each(0, rows, partial(self._row, part))

        b.each(0, panels, panel)

    def _row(self, part: _PanelPart, row: Int) -> None:
        b, columns = self.b, range(0, self.width, self.lanes)
        values = b.address(part.left, self._noted(row, _START), 4)
        bits = vectors.splat(b, self._noted(row, _BITS), INT64, 1)
        if self.block > 1:
            ahead = b.address(part.next_weights, row * part.share, 64)
            b.each(0, part.share, lambda line: vectors.prefetch(b, b.address(ahead, line, 64), 2))

        def step(_: Int, state: list[Vector]) -> list[Vector]:
            bits, *totals = state
            place = b.index(b.call("i64", "llvm.cttz.i64", ("i64", bits.lane(0)), ("i1", "true")))
            value = self._load(values, place, 0)
            line = b.address(part.weights, place * self.width, 4)
            line = b.op(f'call ptr asm "", "=r,0"(ptr {line})')  # or LLVM gives each load an index, which is slower
            if self.block == 1:  # a lone row needs the same lines of the next panel, and no others
                for column in range(0, self.width, 16):
                    vectors.prefetch(b, b.address(part.next_weights, place * self.width + column, 4), 2)
            return [bits & (bits - 1), *(value.times_plus(self._load(line, at), t) for at, t in zip(columns, totals))]

        _, *totals = b.fold(0, b.index(bits.intrinsic("ctpop").lane(0)), 1, [bits, *[self.zero] * len(columns)], step)
        for column, total in zip(columns, totals):
            self._add(total, part.sums, row * self.pitch + column)

    def _tile(self, part: _PanelPart, top: Int, column: Int) -> None:
        b, halves = self.b, (column, column + self.lanes)
        rows = [b.address(part.left, self._noted(top + row, _START), 4) for row in range(self.height)]
        places = [(top + row) * self.pitch + at for row in range(self.height) for at in halves]
        start = (top * self.width + self.height * column) * part.share // self.width
        ahead = b.address(part.next_weights, start, 64)
        pace = b.smaller(part.share * (64 * self.height * 2 * self.lanes) // (self.width * self.steps), 64)

        def step(place: Int, totals: list[Vector]) -> list[Vector]:
            vectors.prefetch(b, b.address(ahead, place * pace), 2)
            weights, rest = [self._load(part.weights, place * self.width + at) for at in halves], iter(totals)
            return [b.accumulate(self._load(row, place, 0), x, next(rest)) for row in rows for x in weights]

        for at, total in zip(places, b.fold(part.done, self.steps, 1, [self.zero] * len(places), step)):
            self._add(total, part.sums, at)

    def _finish(self, batch: Int, top: Int, first: Int, row: Int, panel: Int) -> None:
        b, p, column = self.b, self.product, (first + panel) * self.width
        starts = {view: self._start(axes, batch, top + row) for view, axes in self.axes.items()}
        sums = b.address(self.sums, b.settled(panel * self.panel_sums + row * self.pitch), 4)

        def one(position: Int, count: Int | None) -> None:
            def locate(view: View) -> tuple[Int, Int]:
                stride = b.number(self.axes[view][2][0][1])
                return starts[view] + (column + position) * stride, stride

            value = b.evaluate(p.term, locate, self.lanes, count, self._load(sums, position, fresh=True))
            offset, stride = locate(p.out)
            vectors.store(value, b.at(p.out, offset), stride, count)

        stop = b.smaller(p.columns - column, self.width) if p.columns % self.width else self.width
        b.in_vectors(0, stop, self.lanes, one)
