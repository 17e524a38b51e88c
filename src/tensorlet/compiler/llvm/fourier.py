"""The kernel for Fourier transforms. Each lane of a vector has a row of its own, so no lane meets another.

A task turns its rows into columns in scratch memory, takes Stockham's passes between two such buffers, and turns the
result back. A real row is transformed as a complex one of half the length.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tensorlet.compiler.ir.complexes import radices
from tensorlet.compiler.ir.extents import ceil_div
from tensorlet.compiler.llvm import vectors
from tensorlet.compiler.llvm.builder import Int
from tensorlet.compiler.llvm.kernel import Kernel, KernelBuilder
from tensorlet.compiler.llvm.vectors import Vector
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.schedule.layout import View, must
from tensorlet.compiler.schedule.terms import Fourier


@dataclass
class _Pair:
    real: Vector
    imag: Vector

    def __add__(self, other: _Pair) -> _Pair:
        return _Pair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: _Pair) -> _Pair:
        return _Pair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: _Pair) -> _Pair:
        real = self.real.times_plus(other.real, -(self.imag * other.imag))
        return _Pair(real, self.real.times_plus(other.imag, self.imag * other.real))

    def scaled(self, factor: float) -> _Pair:
        return _Pair(self.real * factor, self.imag * factor)

    def turned(self, sign: int) -> _Pair:
        """Times i or -i."""
        return _Pair(-self.imag, self.real) if sign > 0 else _Pair(self.imag, -self.real)


def _butterfly(x: list[_Pair], sign: int) -> list[_Pair]:
    """The transform of 2, 4 or an odd number of values. Frequencies that mirror each other share sums."""
    count = len(x)
    if count == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if count == 4:
        (a, b), (c, d) = _butterfly(x[::2], sign), _butterfly(x[1::2], sign)
        return [a + c, b + d.turned(sign), a - c, b - d.turned(sign)]
    half = range(1, count // 2 + 1)
    result = [sum((x[j] + x[-j] for j in half), x[0])] * count
    for k in half:
        roots = {j: cmath.rect(1, math.tau * j * k / count) for j in half}
        even = sum(((x[j] + x[-j]).scaled(roots[j].real) for j in half), x[0])
        first, *rest = ((x[j] - x[-j]).scaled(roots[j].imag) for j in half)
        odd = sum(rest, first).turned(sign)
        result[k], result[-k] = even + odd, even - odd
    return result


class _Transform:
    def __init__(self, spec: Fourier, machine: Machine) -> None:
        self.spec, self.b, self.dtype = spec, KernelBuilder(machine), must(spec.roots.buffer).dtype
        self.lanes = machine.lanes(self.dtype.itemsize)
        self.sign = 1 if spec.kind.startswith("i") else -1
        self.points = spec.length // 2 if "r" in spec.kind else spec.length
        self.room = (2 * self.points + 2) // self.lanes * self.lanes + self.lanes
        """The vectors in each of the two buffers."""
        self.current, self.spare = 0, self.room

    def _place(self, number: Int) -> str:
        return self.b.address("%scratch", number * self.lanes, self.dtype.itemsize)

    def _vector(self, number: Int) -> Vector:
        return vectors.load(self.b, self._place(self.current + number), self.dtype, self.lanes, fresh=True)

    def _get(self, index: Int) -> _Pair:
        return _Pair(self._vector(2 * index), self._vector(2 * index + 1))

    def _put(self, index: Int, value: _Pair) -> None:
        for part, vector in enumerate((value.real, value.imag)):
            vectors.store(vector, self._place(self.spare + 2 * index + part))

    def _swap(self) -> None:
        self.current, self.spare = self.spare, self.current

    def _root(self, index: Int) -> _Pair:
        places = (self.b.at(self.spec.roots, 2 * index + part) for part in (0, 1))
        return _Pair(*(vectors.load(self.b, place, self.dtype, self.lanes, 0) for place in places))

    def _squares(self, view: View, floats: int, group: Int, move: Callable[[list[str], Int, Int | None], None]) -> None:
        """Calls `move` with the rows' addresses for each square. Past the last row, lanes repeat it."""
        b = self.b
        rows = [b.smaller(group * self.lanes + lane, b.number(self.spec.rows) - 1) for lane in range(self.lanes)]
        starts = [b.address(b.pointer(view), row * floats, self.dtype.itemsize) for row in rows]
        b.in_vectors(
            0,
            floats,
            self.lanes,
            lambda at, count: move([b.address(s, at, self.dtype.itemsize) for s in starts], at, count),
        )

    def _take(self, rows: list[str], at: Int, count: Int | None) -> None:
        square = [vectors.load(self.b, row, self.dtype, self.lanes, 1, count) for row in rows]
        for number, column in enumerate(vectors.transposed(square)):
            vectors.store(column, self._place(self.current + at + number))

    def _give(self, rows: list[str], at: Int, count: Int | None) -> None:
        scale = 1 / self.spec.length if self.sign > 0 else 0.5 if self.spec.kind == "rfft" else 1.0
        square = [self._vector(at + min(number, (count or self.lanes) - 1)) * scale for number in range(self.lanes)]
        for row, vector in zip(rows, vectors.transposed(square)):
            vectors.store(vector, row, 1, count)

    def _pass(self, radix: int, done: int) -> None:
        """`done` is the product of the earlier passes' radices."""
        left, spacing = self.points // done // radix, self.spec.length // self.points * done

        def group(p: Int) -> None:
            roots = [self._root(p * k * spacing) for k in range(1, radix)] if left > 1 else []

            def one(q: Int) -> None:
                found = _butterfly([self._get(q + (p + j * left) * done) for j in range(radix)], self.sign)
                for k, value in enumerate(found):
                    self._put(q + (p * radix + k) * done, value * roots[k - 1] if k and roots else value)

            self.b.each(0, done, one)

        self.b.each(0, left, group)
        self._swap()

    def _mirror(self) -> None:
        """Between the spectrum of a real row, and that of its even and odd elements taken as complex numbers."""

        def one(k: Int) -> None:
            z, other = self._get(k), self._get(self.points - k)
            other = _Pair(other.real, -other.imag)
            total, twist = z + other, ((z - other) * self._root(k)).turned(self.sign)
            self._put(k, total + twist)
            self._put(self.points - k, _Pair(total.real - twist.real, twist.imag - total.imag))

        first = self._get(0)
        a, c = first.real, first.imag if self.sign < 0 else self._get(self.points).real
        if self.sign < 0:
            self._put(0, _Pair((a + c) * 2.0, a.like(0.0)))
            self._put(self.points, _Pair((a - c) * 2.0, a.like(0.0)))
        else:
            self._put(0, _Pair(a + c, a - c))
        self.b.each(1, self.points // 2 + 1, one)
        self._swap()

    def task(self, group: Int) -> None:
        spec, factors = self.spec, radices(self.points)
        passes: list[Callable[[], None]] = [
            partial(self._pass, radix, math.prod(factors[:number])) for number, radix in enumerate(factors)
        ]
        self._squares(spec.source, 2 * (self.points + (spec.kind == "irfft")), group, self._take)
        if spec.kind in ("rfft", "irfft"):
            passes.insert(len(passes) if spec.kind == "rfft" else 0, self._mirror)
        for step in passes:
            step()
        self._squares(spec.out, 2 * (self.points + (spec.kind == "rfft")), group, self._give)


def generate(spec: Fourier, machine: Machine) -> Kernel:
    transform = _Transform(spec, machine)
    b, tasks = transform.b, ceil_div(spec.rows, transform.lanes)
    b.each(b.begin, b.end, transform.task)
    cycles = tasks * transform.points * (4 + sum(radices(transform.points)))
    return b.finish(
        f"{spec.kind} of {spec.rows} rows of {spec.length}", tasks, cycles, 0, 2 * transform.room * machine.vector_bytes
    )
