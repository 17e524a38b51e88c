"""The Winograd kernel: a task transforms a block of tiles, multiplies, and transforms back, all in its own cache."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from tensorlet.compiler.ir.extents import ceil_div
from tensorlet.compiler.llvm import vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import Kernel, KernelBuilder, describe
from tensorlet.compiler.llvm.matmul import multiply, prefetch_share
from tensorlet.compiler.llvm.vectors import INT32, Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule import layout, winograd
from tensorlet.compiler.schedule.layout import View
from tensorlet.compiler.schedule.terms import Winograd, loads, view_of
from tensorlet.core.arrays import FLOAT32

_UNEVENNESS = 1024
"""How many times the energy of its weakest window a tile may have. Equal inputs count as 4 to 9."""
_LEAST_ENERGY = 1e-30
"""Below this, squares that were flushed to zero could matter."""
_DIRECT = 1 << 30


def _is_even(energy: Vector, weakest: Vector) -> Vector:
    return (energy <= weakest * _UNEVENNESS) & (energy < math.inf) & (weakest > _LEAST_ENERGY)


def _weighted(pairs: Sequence[tuple[float, Vector]]) -> Vector:
    (factor, first), *rest = sorted((pair for pair in pairs if pair[0]), key=lambda pair: pair[0] != 1)
    total = first if factor == 1 else first * factor
    for factor, value in rest:
        total = total + value if factor == 1 else total - value if factor == -1 else value.times_plus(factor, total)
    return total


def _transform(matrix: np.ndarray, values: Sequence[Vector]) -> list[Vector]:
    """The matrix times the values. Points come in pairs of opposite sign, which share their even and odd parts."""
    rows, values, results = matrix.tolist(), list(values), []
    for column in range(len(values) - 1):
        if (abs(matrix[:, column]) == abs(matrix[:, column + 1])).all():
            a, b = values[column : column + 2]
            values[column : column + 2] = a + b, a - b
            for row in rows:
                row[column : column + 2] = (row[column], 0) if row[column] == row[column + 1] else (0, row[column])
    for number, row in enumerate(rows):
        pairs = list(zip(row, values))
        twin = next(
            (other for n, other in enumerate(rows) if n != number and np.array_equal(np.abs(other), np.abs(row))), None
        )
        if twin is None:
            results.append(_weighted(pairs))
            continue
        even = _weighted([pair for pair, other in zip(pairs, twin) if pair[0] == other])
        odd = [pair for pair, other in zip(pairs, twin) if pair[0] != other]
        scale = odd[-1][0]
        results.append(_weighted([(1, even), (scale, _weighted([(factor / scale, value) for factor, value in odd]))]))
    return results


def generate(spec: Winograd, machine: Machine) -> Kernel:
    return _Blocks(spec, machine).generate()


class _Blocks:
    """Scratch holds transformed inputs [points, block, channels], then a panel's products [points, block, width].

    After them comes a flag for each tile of the block. It has `_DIRECT` if the tile is too uneven for the algorithm,
    and otherwise a bit for each output that must be exactly 0, as its window is.
    """

    def __init__(self, spec: Winograd, machine: Machine) -> None:
        self.spec, self.b, self.lanes = spec, KernelBuilder(machine), machine.lanes(4)
        self.size, (self.height, self.vectors), self.block, self.groups = spec.choice
        self.side, self.width = self.size + 2, self.vectors * self.lanes
        batch, height, width, self.outputs = spec.shape
        self.grid = batch, ceil_div(height, self.size), ceil_div(width, self.size)
        self.tiles = self.grid[0] * self.grid[1] * self.grid[2]
        # Odd multiples of a cache line, so that rows and planes do not fall into the same cache sets.
        self.row = 16 * (ceil_div(spec.channels, 16) | 1)
        self.plane, self.product_plane = (16 * (ceil_div(self.block * n, 16) | 1) for n in (self.row, self.width))
        self.products = self.side**2 * self.plane
        self.flags = self.products + self.side**2 * self.product_plane
        self.shapes = shapes = dict.fromkeys((spec.out, *map(view_of, loads(spec.term))), spec.shape)
        shapes[spec.source] = batch, height + 2, width + 2, spec.channels
        self.strides = {
            v: [self.b.number(n) for n in layout.strides(v.levels, shape) or ()] for v, shape in shapes.items()
        }

    def scratch(self, offset: Int) -> str:
        return self.b.address("%scratch", offset, 4)

    def generate(self) -> Kernel:
        b, spec = self.b, self.spec
        panels = ceil_div(self.outputs, self.width)
        each = ceil_div(panels, self.groups)
        groups = ceil_div(panels, each)

        def task(number: Int) -> None:
            block, group = b.digits(number, [0, groups])
            first = block * self.block
            count = b.smaller(b.number(self.tiles) - first, self.block)
            b.each(0, self.block, lambda slot: self._transform_input(first + b.smaller(slot, count - 1), slot))

            def panel(number: Int) -> None:
                b.each(0, self.side**2, lambda point: self._multiply(number, point, count))
                b.each(0, count, lambda slot: self._transform_output(first + slot, slot, number * self.width))

            b.each(group * each, b.smaller((group + 1) * each, panels), panel)

        b.each(b.begin, b.end, task)
        batch, height, width, _ = spec.shape
        sizes = f"{batch}x{height}x{width}x{spec.channels}x{self.outputs}"
        form = f"F({self.size}, 3), {self.block} at a time in {self.height}x{self.width} tiles"
        products = self.tiles * (self.side**2 * spec.channels * self.outputs)
        scratch = 4 * (self.flags + self.block)
        description = f"Winograd {sizes} by {form}: {describe(spec.term)}".rstrip(": ")
        return b.finish(
            description, ceil_div(self.tiles, self.block) * groups, products // self.lanes, products, scratch
        )

    def _corner(self, tile: Int) -> tuple[list[Int], list[Int]]:
        """A tile's first output, and how far it stepped back on each axis to stay inside the result."""
        b = self.b
        image, *places = b.digits(tile, [b.number(n) for n in self.grid])
        starts = [
            b.smaller(place * self.size, b.number(n) - self.size) for place, n in zip(places, self.spec.shape[1:3])
        ]
        return [image, *starts], [place * self.size - start for place, start in zip(places, starts)]

    def _offset(self, view: View, point: Sequence[Int]) -> Int:
        return sum(index * stride for index, stride in zip(point, self.strides[view]))

    def _input(self, corner: Sequence[Int], y: Int, x: Int, channel: Int, count: Int | None) -> Vector:
        (image, top, left), source = corner, self.spec.source
        address = self.b.at(source, self._offset(source, [image, top + y, left + x, channel]))
        return vectors.load(self.b, address, FLOAT32, self.lanes, self.strides[source][3], count)

    def _transform_input(self, tile: Int, slot: Int) -> None:
        b, side, lanes, matrix = self.b, self.side, self.lanes, winograd.matrices(self.size)[0]
        corner, _ = self._corner(tile)
        # Every window holds one of the inner squares of 2x2 inputs. The last group is the inputs outside those.
        pairs = [(n, n + 1) for n in range(1, self.size + 1, 2)]
        groups = [[(y, x) for x in xs for y in ys] for ys in pairs for xs in pairs]
        groups.append([(y, x) for x in range(side) for y in range(side) if not any((y, x) in g for g in groups)])
        energies = [b.at_entry(f"alloca <{lanes} x float>") for _ in groups]
        for place in energies:
            vectors.store(vectors.literal(b, 0, FLOAT32, lanes), place)

        def part(channel: Int, count: Int | None) -> None:
            squares: list[Vector] = [vectors.literal(b, -0.0, FLOAT32, lanes)] * len(groups)

            def element(y: int, x: int) -> Vector:
                value, group = self._input(corner, y, x, channel, count), [(y, x) in g for g in groups].index(True)
                squares[group] = value.times_plus(value, squares[group])
                return value

            columns = [_transform(matrix, [element(y, x) for y in range(side)]) for x in range(side)]
            weights = vectors.load(b, b.at(self.spec.channel_weights, channel), FLOAT32, lanes, 1, count)
            for place, total in zip(energies, squares):
                vectors.store(total.times_plus(weights, vectors.load(b, place, FLOAT32, lanes, fresh=True)), place)
            for y, row in enumerate(zip(*columns)):
                for x, value in enumerate(_transform(matrix, row)):
                    vectors.store(value, self.scratch((y * side + x) * self.plane + slot * self.row + channel))

        b.in_vectors(0, self.spec.channels, lanes, part)
        totals = [vectors.load(b, place, FLOAT32, lanes, fresh=True).folded(add) for place in energies]
        self._flag_if_uneven(corner, self.scratch(self.flags + slot), reduce(add, totals), totals[:-1])

    def _flag_if_uneven(self, corner: Sequence[Int], flag: str, energy: Vector, squares: Sequence[Vector]) -> None:
        """A NaN anywhere makes the energy NaN, which fails each test. A tile that fails is looked at closely."""
        b = self.b
        vectors.store(vectors.literal(b, 0, INT32, 1), flag)
        with b.when((~_is_even(energy, reduce(Vector.at_most, squares))).lane(0)):
            places = b.at_entry(f"alloca float, i32 {self.side**2}")
            b.each(0, self.side**2, lambda n: vectors.store(self._energy(corner, n), b.address(places, n, 4)))
            vectors.store(self._verdict(places, energy), flag)

    def _energy(self, corner: Sequence[Int], number: Int) -> Vector:
        """Of one place of a tile. It is 0 only if all its inputs are, and minus infinity if one is NaN."""
        b, lanes = self.b, self.lanes
        cells = [(b.at_entry(f"alloca <{lanes} x float>"), dtype) for dtype in (FLOAT32, INT32)]
        for cell, dtype in cells:
            vectors.store(vectors.literal(b, 0, dtype, lanes), cell)

        def so_far() -> list[Vector]:
            return [vectors.load(b, cell, dtype, lanes, fresh=True) for cell, dtype in cells]

        def part(channel: Int, count: Int | None) -> None:
            value, (total, largest) = (
                self._input(corner, number // self.side, number % self.side, channel, count),
                so_far(),
            )
            weights = vectors.load(b, b.at(self.spec.channel_weights, channel), FLOAT32, lanes, 1, count)
            vectors.store((value * value).times_plus(weights, total), cells[0][0])
            vectors.store(largest.at_least(abs(value).bits(INT32)), cells[1][0])

        b.in_vectors(0, self.spec.channels, lanes, part)
        total, largest = so_far()
        total, largest = total.folded(add).at_least(_LEAST_ENERGY / 1024), largest.folded(Vector.at_least).bits(FLOAT32)
        return largest.differs(largest).choose(-math.inf, largest.differs(0).choose(total, 0))

    def _verdict(self, places: str, energy: Vector) -> Vector:
        """A tile's flag. Each window must be even, or hold a NaN as its output then does, or hold only zeros."""
        b, size = self.b, self.size

        def total(start: Int, side: int) -> Vector:
            def term(n: Int, state: list[Vector]) -> list[Vector]:
                place = b.address(places, start + n // side * self.side + n % side, 4)
                return [state[0] + vectors.load(b, place, FLOAT32, 1, fresh=True)]

            return b.fold(0, side**2, 1, [vectors.literal(b, 0, FLOAT32, 1)], term)[0]

        def window(number: Int, state: list[Vector]) -> list[Vector]:
            (flag, bit), own = state, total(number // size * self.side + number % size, 3)
            is_zero = own.equals(0) & (energy < math.inf)
            is_right = _is_even(energy, own * 0.25) | own.equals(-math.inf) | is_empty  # as strict as for a square
            return [flag | is_right.choose(bit.like(0), is_zero.choose(bit, _DIRECT)), bit << 1]

        is_empty = total(0, self.side).equals(0)
        return b.fold(0, size**2, 1, [vectors.literal(b, n, INT32, 1) for n in (0, 1)], window)[0]

    def _convolve_directly(self, corner: Sequence[Int], column: Int, count: Int | None, stack: str) -> None:
        """One vector of a tile's output channels, a few rows at a time."""
        b, spec, size, lanes = self.b, self.spec, self.size, self.lanes
        (image, top, left), rows = corner, 2 if size == 4 else size
        _, down, across, deeper = layout.strides(spec.source.levels, self.shapes[spec.source]) or []

        def some_rows(first: Int) -> None:
            places = [[image, top + first + y, left + x, 0] for y in range(rows) for x in range(size)]
            totals = multiply(
                b,
                layout.merged([(3, down), (3, across), (spec.channels, deeper)]),
                lambda offset: (
                    vectors.load(b, b.at(spec.source, self._offset(spec.source, place) + offset), FLOAT32, lanes, 0)
                    for place in places
                ),
                lambda step: [
                    vectors.load(b, b.at(spec.filters, step * self.outputs + column), FLOAT32, lanes, 1, count)
                ],
                [vectors.literal(b, 0, FLOAT32, lanes)] * len(places),
                lambda *_: None,
                unrolled=1,
            )
            for number, total in enumerate(totals):
                vectors.store(total, b.address(stack, (first * size + number) * lanes, 4))

        b.each(0, size, some_rows, rows)

    def _multiply(self, panel: Int, point: Int, count: Int) -> None:
        b, channels, lanes = self.b, self.spec.channels, self.lanes
        size, turns = channels * self.width, self.block // self.height
        filters = b.at(self.spec.transformed, (panel * self.side**2 + point) * size)

        def tile(turn: Int) -> None:
            inputs = self.scratch(point * self.plane + turn * (self.height * self.row))
            totals = multiply(
                b,
                ((channels, 1),),
                lambda k: (
                    vectors.load(b, b.address(inputs, n * self.row + k, 4), FLOAT32, lanes, 0, fresh=True)
                    for n in range(self.height)
                ),
                lambda k: [
                    vectors.load(b, b.address(filters, k * self.width + n * lanes, 4), FLOAT32, lanes)
                    for n in range(self.vectors)
                ],
                [vectors.literal(b, 0, FLOAT32, lanes)] * (self.height * self.vectors),
                lambda k, steps: prefetch_share(
                    b, b.address(filters, size, 4), 4 * size, turns * channels, turn * channels + k, steps
                ),
            )
            start = self.products + point * self.product_plane + turn * (self.height * self.width)
            for number, total in enumerate(totals):
                vectors.store(total, self.scratch(start + number * lanes))

        b.each(0, ceil_div(count, self.height) if turns > 1 else 1, tile)

    def _transform_output(self, tile: Int, slot: Int, column: Int) -> None:
        b, spec, lanes, matrix = self.b, self.spec, self.lanes, winograd.matrices(self.size)[2]
        (image, top, left), (skip_y, skip_x) = self._corner(tile)
        flag = vectors.load(b, self.scratch(self.flags + slot), INT32, 1, fresh=True)
        stack = b.at_entry(f"alloca <{lanes} x float>, i32 {self.size**2}, align 64")

        def clear(number: Int, state: list[Vector]) -> list[Vector]:
            with b.when((state[0] & 1).differs(0).lane(0)):
                vectors.store(vectors.literal(b, 0, FLOAT32, lanes), b.address(stack, number * lanes, 4))
            return [state[0] >> 1]

        def part(position: Int, count: Int | None) -> None:
            def element(y: int, x: int) -> Vector:
                offset = self.products + (y * self.side + x) * self.product_plane + slot * self.width + position
                return vectors.load(b, self.scratch(offset), FLOAT32, lanes, fresh=True)

            columns = [_transform(matrix, [element(y, x) for y in range(self.side)]) for x in range(self.side)]
            values = [value for row in zip(*columns) for value in _transform(matrix, row)]
            for number, value in enumerate(values):
                vectors.store(value, b.address(stack, number * lanes, 4))
            with b.when(flag.differs(0).lane(0)):
                b.fold(0, self.size**2, 1, [flag], clear)
                with b.when((flag >= _DIRECT).lane(0)):
                    self._convolve_directly((image, top, left), column + position, count, stack)

            def finish(y: Int, x: Int) -> None:
                def locate(view: View) -> tuple[Int, Int]:
                    return self._offset(view, [image, top + y, left + x, column + position]), self.strides[view][3]

                total = vectors.load(b, b.address(stack, (y * self.size + x) * lanes, 4), FLOAT32, lanes, fresh=True)
                offset, stride = locate(spec.out)
                vectors.store(b.evaluate(spec.term, locate, lanes, count, total), b.at(spec.out, offset), stride, count)

            whole_y, whole_x = (isinstance(n, int) and n % self.size == 0 for n in spec.shape[1:3])
            b.each(
                0 if whole_y else skip_y,
                self.size,
                lambda y: b.each(0 if whole_x else skip_x, self.size, lambda x: finish(y, x)),
            )

        b.in_vectors(
            0, b.smaller(self.outputs - column, self.width) if self.outputs % self.width else self.width, lanes, part
        )
