"""Generates the code of a region's steps, and lays the steps out as a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.compiler import canonical, layout, subsampling, terms  # noqa: F401  (two of them register rules)
from tensorlet.compiler.extents import Extent
from tensorlet.compiler.layout import Buffer
from tensorlet.compiler.llvm import code, driver, loops, matmul, sequential, winograd
from tensorlet.compiler.llvm.kernel import Kernel
from tensorlet.compiler.lowering import Lowering
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.program import Place, Program, Row
from tensorlet.compiler.rewrites import rewrite
from tensorlet.compiler.steps import Step, root
from tensorlet.compiler.tracer import Tracer

GENERATORS: dict[type, Callable[[Any, Machine], Kernel]] = {
    terms.Loops: loops.generate,
    terms.Product: matmul.generate,
    terms.Winograd: winograd.generate,
    terms.Scatter: sequential.scatter,
    terms.Scan: sequential.scan,
}


def compile_trace(tracer: Tracer, machine: Machine, load: Callable[[str, Machine], str] = code.load) -> Program:
    """The program that computes `tracer.top.results`. `load` compiles a kernel's text and names it."""
    rewrite(tracer, machine)
    lowering = Lowering(tracer.top, machine)
    assembler = _Assembler(lowering, load)
    assembler.block(lowering.steps)
    program = assembler.program
    program.rows.append(Row(driver.RETURN, target=driver.DONE))
    for row in assembler.checks:
        row.target = len(program.rows)
    program.rows.append(Row(driver.RETURN, target=driver.FAILED))
    program.inputs = [(value.shape, value.dtype) for value in tracer.inputs]
    program.outputs = [(value.shape, value.dtype) for value in tracer.top.results]
    return program


class _Assembler:
    def __init__(self, lowering: Lowering, load: Callable[[str, Machine], str]) -> None:
        self.aliases, self.machine, self.load = lowering.aliases, lowering.machine, load
        self.program = Program()
        self.checks: list[Row] = []
        self._exits: list[Row] = []
        self._numbers: dict[Any, int] = {}

    def place(self, buffer: Buffer | None, offset: Extent) -> Place:
        buffer, program = root(buffer, self.aliases), self.program
        if buffer is None:
            return Place("number", 0, offset)
        number, now = buffer.index, len(program.rows)
        if buffer.kind == "const":
            number = self._numbers.setdefault(id(buffer.array), len(program.constants))
            if number == len(program.constants):
                program.constants.append(buffer.array)
        elif buffer.kind == "arena":
            number = self._numbers.setdefault(buffer, len(program.sizes))
            if number == len(program.sizes):
                program.sizes.append(buffer.size * buffer.dtype.itemsize)
                program.lifetimes.append([now, now])
            program.lifetimes[number][1] = now
        return Place(buffer.kind, number, offset * buffer.dtype.itemsize)

    def jump(self, flags: Sequence[layout.View] = ()) -> Row:
        places = [self.place(flag.buffer, flag.offset) for flag in flags]
        self.program.rows.append(Row(driver.JUMP_UNLESS if places else driver.JUMP, places=places))
        return self.program.rows[-1]

    def block(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.kind == "kernel":
                self.kernel(step)
            elif step.kind in ("check", "while"):
                (self.checks if step.kind == "check" else self._exits).append(self.jump(step.flags))
            else:
                (self.loop if step.kind == "loop" else self.case)(step)

    def kernel(self, step: Step) -> None:
        kernel = GENERATORS[type(step.kernel)](step.kernel, self.machine)
        places = [self.place(buffer, offset) for buffer, offset in kernel.arguments]
        views = {view.buffer: view for view in (*step.reads(), *step.writes()) if view.buffer}
        touched = [(layout.footprint(view.levels), b.size, b.dtype.itemsize) for b, view in views.items()]
        row = Row(driver.RUN, self.load(kernel.text, self.machine), places, kernel.tasks, kernel.cycles)
        row.description, row.origin, row.multiply_adds, row.touched = (
            kernel.description,
            step.origin,
            kernel.multiply_adds,
            touched,
        )
        self.program.rows.append(row)
        self.program.scratch = max(self.program.scratch, kernel.scratch)

    def loop(self, step: Step) -> None:
        rows = self.program.rows
        head = len(rows)
        self.block(step.blocks[0])
        self.jump().target = head
        self._exits.pop().target = len(rows)
        for lifetime in self.program.lifetimes:  # what the loop takes from outside must last through every iteration
            if lifetime[0] < head <= lifetime[1]:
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
