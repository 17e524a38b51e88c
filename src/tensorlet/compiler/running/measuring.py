"""Runs a program that has strings or measured extents. Each call needs registers and a table of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import empty

from tensorlet.base import cancellation, limits
from tensorlet.compiler.ir.extents import evaluate_text
from tensorlet.compiler.ir.tracer import CheckFailed
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.routines import SMALLEST_BATCH, strings
from tensorlet.compiler.routines import registers as r
from tensorlet.compiler.running import arena
from tensorlet.compiler.running.arena import idle
from tensorlet.compiler.running.program import Executable, Program
from tensorlet.core.arrays import INT64

OWN_ARRAYS = 3
"""After its outputs the program takes its registers, its table and the table as it was made."""
_FIRST_HEAP = 1 << 18
_MOST_SPARE = 1 << 30
"""A long loop should seldom start again, and pages that are never touched cost nothing."""
_MOST_TENSORS = 4
"""The arena may grow to this many tensors of the largest size allowed."""


class MeasuringExecutable(Executable):
    def __init__(self, program: Program, symbols: Sequence[int], machine: Machine) -> None:
        sizing = program.sizing
        assert sizing is not None
        forms = [
            ((), INT64) if number in sizing.outputs else (shape, INT64 if dtype.hasobject else dtype)
            for number, (shape, dtype) in enumerate(program.outputs)
        ]
        super().__init__(replace(program, outputs=[*forms, *[((), INT64)] * OWN_ARRAYS]), symbols, machine)
        del self._outputs[-OWN_ARRAYS:]
        self.program, self._held = program, [(n, *place, program.outputs[n][1]) for n, place in sizing.outputs.items()]
        self._texts_in = [number for number, (_, dtype) in enumerate(program.inputs) if dtype.hasobject]
        self._texts_out = [number for number, (_, dtype) in enumerate(program.outputs) if dtype.hasobject]
        self._table[driver.THREADS] = self._threads = machine.threads
        self._table[driver.BRIEF] = min(self._table[driver.BRIEF], driver.FREES_LOCK)
        self._registers = np.zeros(sizing.registers, np.int64)
        self._registers[[r.HEAP, r.MOST_BYTES, r.THREADS]] = self.arena_bytes, limits.tensor_bytes, machine.threads
        for register, text in sizing.presets:
            self._registers[register] = evaluate_text(text, symbols)
        self.calls = self.misses = 0
        self._idle: list[tuple[np.ndarray, np.ndarray]] = []
        self._are_strings = strings.check.ready(SMALLEST_BATCH) if self._texts_in else None
        self._make_strings = strings.copy_out.ready(SMALLEST_BATCH) if self._texts_out else None

    def attempt(self, inputs: Sequence[Any], table: np.ndarray | None = None, outputs: Any = None) -> list | None:
        self.calls += 1
        if self._texts_in and (inputs := self._with_own_strings(inputs)) is None:
            return None
        if outputs is None:
            outputs = [empty(shape, dtype) for shape, dtype in self._outputs]
        try:
            own = self._idle.pop()
        except IndexError:
            own = self._registers.copy(), self._table.copy()
        if table is not None:
            own = own[0], table
        try:
            memory = idle.pop()
        except IndexError:
            memory = arena.new(self.arena_bytes + _FIRST_HEAP)
        registers, status = own[0], driver.DONE
        while True:
            if status != driver.PAUSED:
                registers[r.TOP], registers[r.LOWEST_TEXT], registers[r.MISSING] = self.arena_bytes, len(memory), 0
            if not (status := self._call(own[1], memory, *inputs, *outputs, *own, self._table)):
                break
            if status == driver.NEEDS_WORKERS:
                self._pool.grow(self._threads)
            elif status == driver.PAUSED:
                cancellation.poll()
            elif status == driver.NEEDS_ARENA or (status == driver.FAILED and registers[r.MISSING]):
                size = self._larger(len(memory), registers)
                del memory
                memory = arena.new(size)
            else:
                break
        try:
            if status == driver.FAILED:
                raise CheckFailed
            return None if status else self._finished(outputs, registers, memory)
        finally:
            idle.append(memory)
            if table is None:
                self._idle.append(own)

    def _with_own_strings(self, inputs: Sequence[Any]) -> Any:
        """Copies the arrays of strings, so that no other thread can free a string while the program reads it."""
        inputs = list(inputs)
        for number in self._texts_in:
            if number >= len(inputs) or type(texts := inputs[number]) is not np.ndarray or not texts.dtype.hasobject:
                return None
            inputs[number] = texts = texts.copy()
            if self._are_strings is None or self._are_strings(texts.reshape(-1)) is None:
                raise CheckFailed
        return inputs

    def _larger(self, size: int, registers: np.ndarray) -> int:
        """A size for the arena. The program stopped before it had any effect, and starts again."""
        needed = int(registers[r.TOP] + size - registers[r.LOWEST_TEXT] + registers[r.MISSING])
        if needed > self.arena_bytes + _MOST_TENSORS * limits.tensor_bytes:
            raise CheckFailed
        size = arena.round_up(needed + min(max(7 * (needed - self.arena_bytes), _FIRST_HEAP), max(needed, _MOST_SPARE)))
        arena.free_with(self, size)
        return size

    def _finished(self, outputs: list[Any], registers: np.ndarray, memory: np.ndarray) -> list[Any]:
        """Takes out of the arena the outputs whose sizes were measured, and the strings."""
        for number, start, extents, dtype in self._held:
            shape = [registers.item(register) for register in extents]
            found = np.ndarray(shape, INT64 if dtype.hasobject else dtype, memory, registers.item(start))
            outputs[number] = found if dtype.hasobject else found.copy()
        for number in self._texts_out:
            texts = empty(outputs[number].shape, object)
            if self._make_strings is None or self._make_strings(outputs[number].reshape(-1), texts.reshape(-1)) is None:
                raise CheckFailed
            outputs[number] = texts
        return outputs
