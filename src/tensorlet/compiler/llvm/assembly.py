"""Generates the code of a region's steps, and lays the steps out as a program."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.compiler.ir.extents import Extent
from tensorlet.compiler.llvm import (
    attention,
    code,
    driver,
    fourier,
    matmul,
    philox,
    sequential,
    sizing,
    skipping,
    windows,
    winograd,
)
from tensorlet.compiler.llvm.kernel import Kernel
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.routines import NativeRoutine, Result, dialect, registers
from tensorlet.compiler.running.program import Place, Program, Row
from tensorlet.compiler.schedule import layout, terms
from tensorlet.compiler.schedule.layout import Buffer, View, must
from tensorlet.compiler.schedule.overwriting import root
from tensorlet.compiler.schedule.steps import Step
from tensorlet.core.arrays import INT64
from tensorlet.core.sizes import is_measured, smaller

GENERATORS: dict[type, Callable[[Any, Machine], Kernel]] = {
    terms.Loops: windows.generate,
    terms.Product: matmul.generate,
    terms.SkippingProduct: skipping.generate,
    terms.Winograd: winograd.generate,
    terms.Attention: attention.generate,
    terms.Scatter: sequential.scatter,
    terms.Scan: sequential.scan,
    terms.Fourier: fourier.generate,
    terms.Philox: philox.generate,
}


def _touched(steps: Sequence[Step]) -> list[tuple[Extent, Extent, int]]:
    views = {view.buffer: view for step in steps for view in step.views() if view.buffer}
    return [(layout.footprint(view.levels), buffer.size, buffer.dtype.itemsize) for buffer, view in views.items()]


class Assembler:
    def __init__(self, aliases: dict[Buffer, Buffer], machine: Machine) -> None:
        self.aliases, self.machine = aliases, machine
        self.program = Program()
        self.texts: dict[str, str] = {}
        """The LLVM text of each kernel, and its description."""
        self._checks: list[Row] = []
        self._exits: list[Row] = []
        self._bands: list[tuple[Row, list[list[Row]]]] = []
        self._numbers: dict[Any, int] = {}
        self._generated: dict[Any, Kernel] = {}
        self._forms: dict[Any, tuple[Kernel, list[View]]] = {}
        self.measurements: list[sizing.Measurement] = []
        self.heap: list[sizing.HeapBuffer] = []
        self._measured: sizing.Measurement | None = None
        """The last measurement that has certainly run."""

    def generate(self, spec: Any) -> Kernel:
        if spec not in self._generated:
            self._generated[spec] = self._generate_once(spec, self.machine)
        return self._generated[spec]

    def _generate_once(self, spec: Any, machine: Machine) -> Kernel:
        """A model's layers repeat, and kernels that differ only in their buffers have the same text."""
        form, views = terms.form_of(spec)
        if (form := (form, machine.threads)) not in self._forms:
            self._forms[form] = GENERATORS[type(spec)](spec, machine), views
        kernel, moved = self._forms[form][0], dict(zip(self._forms[form][1], views))
        return replace(kernel, arguments=[moved[x] if isinstance(x, View) else x for x in kernel.arguments])

    def finish(self) -> Program:
        """Adds the rows that are only reached by number."""
        rows = self.program.rows
        rows.append(Row(driver.RETURN, target=driver.DONE))
        for row in self._checks:
            row.target = len(rows)
        rows.append(Row(driver.RETURN, target=driver.FAILED))
        for row, blocks in self._bands:
            for block in blocks:
                row.places = [*row.places, Place("row", len(rows), 0)]
                rows += [*block, Row(driver.RETURN)]
        return self.program

    def place(self, argument: View | Extent) -> Place:
        if not isinstance(argument, View):
            return Place("number", 0, argument)
        buffer, program = root(argument.buffer, self.aliases), self.program
        if buffer is None:
            return Place("number", 0, argument.offset)
        number, now, itemsize = buffer.index, len(program.rows), buffer.dtype.itemsize
        if buffer.kind == "scratch":
            program.band_scratch = max(program.band_scratch, buffer.index + buffer.size * itemsize)
            return Place("scratch", 0, buffer.index + argument.offset * itemsize)
        if buffer.kind == "held":
            return Place("number", 0, buffer.index + argument.offset * itemsize)
        if is_measured(buffer.size):
            if (number := self._numbers.setdefault(buffer, len(self.heap))) == len(self.heap):
                output = buffer.index if buffer.kind == "output" else None
                self.heap.append(sizing.HeapBuffer(buffer.size * itemsize, [now, now], output))
            self.heap[number].lifetime[1] = now
            return Place("heap", number, argument.offset * itemsize)
        if buffer.kind == "const":
            number = self._numbers.setdefault(id(buffer.array), len(program.constants))
            if number == len(program.constants):
                program.constants.append(buffer.array)
        elif buffer.kind == "arena":
            number = self._numbers.setdefault(buffer, len(program.sizes))
            if number == len(program.sizes):
                program.sizes.append(buffer.size * itemsize)
                program.lifetimes.append([now, now])
            program.lifetimes[number][1] = now
        return Place(buffer.kind, number, argument.offset * itemsize)

    def jump(self, flags: Sequence[View] = ()) -> Row:
        places = [self.place(flag) for flag in flags]
        self.program.rows.append(Row(driver.JUMP_UNLESS if places else driver.JUMP, places=places))
        return self.program.rows[-1]

    def block(self, steps: Sequence[Step]) -> None:
        outer = self._measured
        for step in steps:
            if step.kind in ("check", "while"):
                (self._checks if step.kind == "check" else self._exits).append(row := self.jump(step.flags))
                row.origin = step.origin
            else:
                getattr(self, step.kind)(step)
        self._measured = outer

    def _row(self, kernel: Kernel, name: str, arguments: Sequence[View | Extent]) -> Row:
        self.texts[kernel.text] = kernel.description
        self.program.scratch = max(self.program.scratch, kernel.scratch)
        return Row(driver.RUN, name, [*map(self.place, arguments)], kernel.tasks, kernel.cycles)

    def kernel(self, step: Step) -> None:
        kernel = self.generate(step.kernel)
        row = self._row(kernel, code.load(kernel.text, self.machine), kernel.arguments)
        row.description, row.origin = kernel.description, step.origin
        row.multiply_adds, row.touched = kernel.multiply_adds, _touched([step])
        if is_measured(size := step.kernel.out.size):
            row.tasks *= smaller(size, 1)  # so it is skipped if there is nothing to write
        self.program.rows.append(row)

    def _own(self, number: int) -> Place:
        """One of the arrays that `running.measuring` passes after the outputs."""
        return Place("output", len(self.program.outputs) + number, 0)

    def _call(self, routine: NativeRoutine, modes: Sequence[str], places: list[Place], allocates: bool) -> Row:
        from tensorlet.compiler.routines.rows import kernel_text

        text = kernel_text(routine, tuple(modes), allocates)
        self.texts[text] = name = f"routine {routine.source.__name__}"
        places += [self._own(0)] * allocates
        self.program.rows.append(row := Row(driver.RUN, code.load(text, self.machine), places, 1, 100, 0, name))
        return row

    def routine(self, step: Step) -> None:
        from tensorlet.compiler.routines.translation import parameter_kinds
        from tensorlet.compiler.routines.views import ARRAYS

        facts, arrays, results = step.call.params, zip(step.call.operands, step.flags), iter(step.results)
        routine = facts["routine"]
        modes: list[Any] = []
        arguments: list[Any] = []
        kinds = [kind for kind in parameter_kinds(routine.source, routine.reals) if kind not in ("Begin", "End")]
        for kind, given in zip(kinds, facts["arguments"], strict=True):
            if isinstance(given, Result):
                mode, view, size = "clear" if given.is_cleared else "fill", next(results), math.prod(given.shape)
            elif given is None:
                mode, (operand, view) = "scalar" if kind == "int" else "read", next(arrays)
                size = operand.size
            else:
                modes, arguments = [*modes, "number"], [*arguments, given]
                continue
            dtype, wanted = (
                must(view.buffer).dtype,
                {"int": "Words", "Strings": "Words", "bytes": "Bytes"}.get(kind, kind),
            )
            assert kind == "Raw" or dtype == ARRAYS[wanted], f"{routine.source.__name__} takes {kind}, not {dtype}"
            size *= dtype.itemsize if kind == "Raw" else 1
            modes, arguments = [*modes, mode], [*arguments, view, *[size] * (mode != "scalar")]
        allocates = any(isinstance(given, Result) and given.is_text for given in facts["arguments"])
        allocates |= dialect.reserve.__name__ in routine.source.__code__.co_names
        row = self._call(routine, modes, [*map(self.place, [*arguments, next(results)])], allocates)
        row.tasks, row.cycles, row.origin, row.touched = facts["tasks"], facts["cycles"], step.origin, _touched([step])

    def measure(self, step: Step) -> None:
        unbounded = Place("number", 0, 1 << 40)
        places = [self.place(step.flags[0]), self.place(len(step.call)), unbounded, unbounded]
        places += [place for number in range(3) for place in (self._own(number), unbounded)]
        places.append(self.place(layout.whole(Buffer("arena", INT64, 1))))
        row = self._call(registers.calculate, ["read", "read", "fill", "fill", "read"], places, False)
        row.origin, self._measured = step.origin, sizing.Measurement(row, step.call, self._measured)
        self.measurements.append(self._measured)

    def bands(self, step: Step) -> None:
        alone, made = replace(self.machine, threads=1), {}

        def piece(part: Step) -> Row:
            """Pieces that differ only in where their views start are generated once."""
            form = part.whole, *(view.levels for view in part.views())
            if form not in made:
                kernel = self._generate_once(part.kernel, alone)
                made[form] = kernel, code.load(kernel.text, alone), part.views()
            kernel, name, views = made[form]
            moved = dict(zip(views, part.views()))
            return self._row(kernel, name, [moved[x] if isinstance(x, View) else x for x in kernel.arguments])

        blocks = [[*map(piece, block)] for block in step.blocks]
        chain = list(dict.fromkeys(part.whole for block in step.blocks for part in block if part.whole))
        self._over(blocks, chain, driver.bands(self.machine), len(blocks), f"{len(blocks)} bands of")

    def merged(self, step: Step) -> None:
        parts = [part for (part,) in step.blocks]
        kernels = [self.generate(part.kernel) for part in parts]
        blocks = [[self._row(x, code.load(x.text, self.machine), x.arguments)] for x in kernels]
        self._over(blocks, parts, driver.merged(self.machine, len(parts)), sum(x.tasks for x in kernels), "merged")

    def _over(self, blocks: list[list[Row]], wholes: Sequence[Step], text: str, tasks: Extent, title: str) -> None:
        """A row whose kernel runs blocks of other rows."""
        kernels = [self.generate(whole.kernel) for whole in wholes]
        row = Row(driver.RUN, code.load(text, self.machine), [], tasks, sum(kernel.cycles for kernel in kernels))
        row.description, row.origin = f"{title} " + "; ".join(x.description for x in kernels), wholes[-1].origin
        row.multiply_adds, row.touched = sum(kernel.multiply_adds for kernel in kernels), _touched(wholes)
        self.program.rows.append(row)
        self._bands.append((row, blocks))

    def loop(self, step: Step) -> None:
        rows = self.program.rows
        head = len(rows)
        self.block(step.blocks[0])
        self.jump().target = head
        self._exits.pop().target = len(rows)
        for lifetime in (*self.program.lifetimes, *(buffer.lifetime for buffer in self.heap)):
            if lifetime[0] < head <= lifetime[1]:  # what the loop takes from outside must last through every iteration
                lifetime[1] = len(rows)

    def case(self, step: Step) -> None:
        ends = []
        for flag, block in zip(step.flags, step.blocks):
            skip = self.jump([flag])
            self.block(block)
            ends.append(self.jump())
            skip.target = len(self.program.rows)
        self.block(step.blocks[-1])
        for end in ends:
            end.target = len(self.program.rows)
