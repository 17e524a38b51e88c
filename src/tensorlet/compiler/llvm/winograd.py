"""The Winograd kernel: a task transforms a block of tiles, multiplies, and transforms back, all in its own cache."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlet.compiler import layout, winograd
from tensorlet.compiler.extents import ceil_div
from tensorlet.compiler.layout import View
from tensorlet.compiler.llvm import vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import Kernel, KernelBuilder, describe
from tensorlet.compiler.llvm.matmul import multiply, prefetch_share
from tensorlet.compiler.llvm.vectors import Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.terms import Winograd, loads, view_of
from tensorlet.core.arrays import FLOAT32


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
    """Scratch holds transformed inputs [points, block, channels], then a panel's products [points, block, width]."""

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
        shapes = dict.fromkeys((spec.out, *map(view_of, loads(spec.term))), spec.shape)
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
        scratch = 4 * (self.products + self.side**2 * self.product_plane)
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

    def _transform_input(self, tile: Int, slot: Int) -> None:
        b, source, matrix = self.b, self.spec.source, winograd.matrices(self.size)[0]
        (image, top, left), _ = self._corner(tile)

        def part(channel: Int, count: Int | None) -> None:
            def element(y: int, x: int) -> Vector:
                address = b.at(source, self._offset(source, [image, top + y, left + x, channel]))
                return vectors.load(b, address, FLOAT32, self.lanes, self.strides[source][3], count)

            columns = [_transform(matrix, [element(y, x) for y in range(self.side)]) for x in range(self.side)]
            for y, row in enumerate(zip(*columns)):
                for x, value in enumerate(_transform(matrix, row)):
                    vectors.store(value, self.scratch((y * self.side + x) * self.plane + slot * self.row + channel))

        b.in_vectors(0, self.spec.channels, self.lanes, part)

    def _multiply(self, panel: Int, point: Int, count: Int) -> None:
        b, channels, lanes = self.b, self.spec.channels, self.lanes
        size, turns = channels * self.width, self.block // self.height
        filters = b.at(self.spec.filters, (panel * self.side**2 + point) * size)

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
        stack = b.at_entry(f"alloca <{lanes} x float>, i32 {self.size**2}, align 64")

        def part(position: Int, count: Int | None) -> None:
            def element(y: int, x: int) -> Vector:
                offset = self.products + (y * self.side + x) * self.product_plane + slot * self.width + position
                return vectors.load(b, self.scratch(offset), FLOAT32, lanes, fresh=True)

            columns = [_transform(matrix, [element(y, x) for y in range(self.side)]) for x in range(self.side)]
            values = [value for row in zip(*columns) for value in _transform(matrix, row)]
            for number, value in enumerate(values):
                vectors.store(value, b.address(stack, number * lanes, 4))
            # The transforms would spread a NaN or an infinity over its tile. Between them the corners see every input.
            b.fail_unless_finite((values[0] + values[self.size - 1]) + (values[-self.size] + values[-1]))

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
