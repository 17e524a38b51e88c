"""Writes the code that a program runs each time that it has measured extents. `routines.registers` interprets it.

Whatever depends on several measurements is worked out at the last of them.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tensorlet.compiler.ir.extents import Extent, key, measured_in
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.routines import registers as r
from tensorlet.compiler.running.program import Place, Program, Row, Sizing
from tensorlet.core.sizes import is_measured

_OPERATIONS = {ast.Add: r.ADD, ast.Mult: r.MULTIPLY, ast.FloorDiv: r.DIVIDE, "min": r.MIN, "max": r.MAX}
_CHECKS = {ast.Eq: r.EQUAL, ast.NotEq: r.UNEQUAL, ast.LtE: r.AT_MOST, ast.Lt: r.BELOW}
_CHECKS |= {ast.GtE: r.AT_MOST, ast.Gt: r.BELOW}
CODE = 2
"""Which of the places of a measurement's row is its code. Its length follows."""


@dataclass(eq=False)
class Measurement:
    row: Row
    symbols: Sequence[Extent]
    before: Measurement | None
    """The last that has certainly run, after whose buffers its own come."""
    code: list[int] = field(default_factory=list)
    end: int = r.HEAP
    """The register that says where its buffers end."""


@dataclass(eq=False)
class HeapBuffer:
    size: Extent
    """In bytes."""
    lifetime: list[int]
    output: int | None


class FormulaWriter:
    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self.sizing = Sizing(r.FIRST_FREE)
        self.owners: dict[int, Measurement] = {}
        self._order = {measurement: number for number, measurement in enumerate(measurements)}
        self._known: dict[Any, tuple[int, Measurement | None]] = {}
        for measurement in measurements:
            for position, symbol in enumerate(measurement.symbols):
                (number,) = measured_in(symbol)
                self.owners[number], register = measurement, self.new()
                self._known[f"r[{number}]"] = register, measurement
                measurement.code += [r.LOAD, register, position, 0]

    def new(self) -> int:
        self.sizing.registers += 1
        return self.sizing.registers - 1

    def last(self, *owners: Measurement | None) -> Any:
        return max(filter(None, owners), key=self._order.__getitem__, default=None)

    def operation(self, kind: int, *operands: tuple[int, Measurement | None]) -> tuple[int, Measurement | None]:
        (a, one), (b, other) = operands
        if (kind, a, b) not in self._known:
            self._known[kind, a, b] = register, owner = self.new(), self.last(one, other)
            owner.code += [kind, register, a, b]
        return self._known[kind, a, b]

    def extent(self, x: Extent) -> tuple[int, Measurement | None]:
        """Its register, and the measurement that sets it, if any does."""
        if (text := str(key(x))) not in self._known:
            self._known[text] = self.expression(text, ast.parse(text, mode="eval").body)
        return self._known[text]

    def expression(self, source: str, node: ast.expr) -> tuple[int, Measurement | None]:
        if (text := source[node.col_offset : node.end_col_offset]) not in self._known:
            if not measured_in(text):
                self._known[text] = self.new(), None
                self.sizing.presets.append((self.sizing.registers - 1, text))
            else:
                self._known[text] = self._compound(source, node)
        return self._known[text]

    def _compound(self, source: str, node: Any) -> tuple[int, Measurement | None]:
        inner = partial(self.expression, source)
        if isinstance(node, ast.BinOp):
            return self.operation(_OPERATIONS[type(node.op)], *map(inner, (node.left, node.right)))
        return self.operation(_OPERATIONS[node.func.id], *map(inner, node.args))

    def check(self, text: str) -> None:
        test: Any = ast.parse(text, mode="eval").body
        (a, one), (b, other) = self.expression(text, test.left), self.expression(text, test.comparators[0])
        kind = type(test.ops[0])
        self.last(one, other).code += [_CHECKS[kind], 0, *((b, a) if kind in (ast.Gt, ast.GtE) else (a, b))]

    def allocate(self, measurement: Measurement, buffers: Sequence[HeapBuffer]) -> dict[HeapBuffer, Any]:
        """Where each starts. One takes the place of another of its size that is no longer needed."""
        end = measurement.before.end if measurement.before else r.HEAP
        places: dict[Any, list[list[int]]] = {}
        starts = {}
        for buffer in buffers:
            (size, _), (born, dead) = self.extent(buffer.size), buffer.lifetime
            dead = dead if buffer.output is None else sys.maxsize
            place = next((place for place in places.setdefault(size, []) if place[1] < born), None)
            if place is None:
                places[size].append(place := [end, dead])
                measurement.code += [r.ALLOCATE, end := self.new(), place[0], size]
            starts[buffer], place[1] = (place[0], measurement), dead
        measurement.end = end
        return starts


def write(
    program: Program, measurements: Sequence[Measurement], heap: Sequence[HeapBuffer], checks: Collection[str]
) -> Sizing:
    """Takes all that is measured out of the program's rows. Their places of the kind `heap` number that list."""
    writer = FormulaWriter(measurements)
    for text in checks:
        if measured_in(text) <= writer.owners.keys():  # others are about parts of the trace that were dropped
            writer.check(text)
    owned: dict[Any, list[HeapBuffer]] = {}
    for buffer in heap:
        owned.setdefault(writer.extent(buffer.size)[1], []).append(buffer)
    starts = {b: start for each in measurements for b, start in writer.allocate(each, owned.get(each, ())).items()}
    for number, row in enumerate(program.rows):
        word, places = driver.HEADER + driver.ROW * number, list(row.places)
        for position, place in enumerate(places):
            if place.kind == "heap" or is_measured(place.offset):
                found = writer.extent(place.offset)
                if place.kind == "heap":
                    start = starts[heap[place.number]]
                    found = start if key(place.offset) == 0 else writer.operation(r.ADD, start, found)
                writer.last(found[1]).code += [r.SET, word, 2 * position + 1, found[0]]
                places[position] = place._replace(offset=0)
        if is_measured(row.tasks, row.cycles):
            (tasks, one), (cycles, other) = writer.extent(row.tasks), writer.extent(row.cycles)
            writer.last(one, other).code += [r.SHARE, word, tasks, cycles]
            row.tasks = row.cycles = 1
        row.places = places
    outputs = {buffer.output: buffer for buffer in heap}
    for number, (shape, _) in enumerate(program.outputs):
        if is_measured(*shape):
            start = starts[outputs[number]][0] if number in outputs else r.HEAP
            writer.sizing.outputs[number] = start, [writer.extent(n)[0] for n in shape]
    for each in measurements:
        places = [Place("const", len(program.constants), 0), Place("number", 0, len(each.code))]
        each.row.places = [*each.row.places[:CODE], *places, *each.row.places[CODE + len(places) :]]
        program.constants.append(np.array(each.code, np.int64))
    return writer.sizing
