"""Writes a region as the three streams that `native/calls.c` reads.

The pattern has the inputs' ranks and extents. The formulas test the guards and work out whatever depends on the symbols
and on the number of threads. The body is the table, with what a call needs besides.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partialmethod, reduce
from typing import Any

import numpy as np

from tensorlet.capi.exporting.constants import Constants
from tensorlet.capi.exporting.entries import EntryPoint
from tensorlet.capi.exporting.streams import KERNEL, REGISTER, Word, counted
from tensorlet.compiler.ir.extents import Extent, Sym, evaluate, evaluate_text, key
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.llvm.sizing import FormulaWriter, Measurement
from tensorlet.compiler.routines import registers as r
from tensorlet.compiler.running import arena
from tensorlet.compiler.running.measuring import OWN_ARRAYS
from tensorlet.compiler.running.program import KernelWords, Program, Row, rows_and_arguments, shared_out
from tensorlet.compiler.schedule.weights import ALIGNMENT
from tensorlet.core.dtypes import DType
from tensorlet.core.sizes import larger, smaller
from tensorlet.runtime.plan.regions import Region

MOVED, COPIED, CONSTANT = range(3)
"""How a result is made: from one of the call's values, or from the library's data."""

_CHECK = "{} was given a value that it does not take, such as an index out of range"
_ROUTINE = "{} was given data that is malformed, or that only Tensorlet in Python can handle"


class Formula:
    """A number that the library works out for each set of shapes. It stands in for an int while a table is laid out."""

    is_measured = True

    def __init__(self, writer: FormulaWriter, found: tuple[int, Measurement | None]) -> None:
        self._writer, self._found, self.word = writer, found, Word(REGISTER, found[0])

    def _with(self, operation: int, neutral: int | None, other: Any) -> Formula:
        if isinstance(other, int) and other == neutral:
            return self
        operand = other._found if isinstance(other, Formula) else self._writer.extent(other)
        return Formula(self._writer, self._writer.operation(operation, self._found, operand))

    __add__ = __radd__ = partialmethod(_with, r.ADD, 0)
    __mul__ = __rmul__ = partialmethod(_with, r.MULTIPLY, 1)
    __floordiv__ = partialmethod(_with, r.DIVIDE, 1)

    def __rfloordiv__(self, other: int) -> Formula:
        return Formula(self._writer, self._writer.extent(other)) // self

    def extreme(self, name: str, other: Any) -> Formula:
        return self._with(r.MIN if name == "min" else r.MAX, None, other)


class _Formulas:
    """To the routine that works them out, the symbols are measured extents. The number of threads is the last."""

    def __init__(self, region: Region) -> None:
        count = len(region.symbols.values)
        self._measurement = Measurement(Row(driver.RUN), [f"r[{n}]" for n in range(count + 1)], None)
        self._writer = FormulaWriter([self._measurement])
        for guard in region.symbols.guards:
            self._writer.check(guard.replace("s[", "r["))
        self.threads = self.of(f"s[{count}]")

    def of(self, extent: Extent | str) -> Any:
        if "s[" not in (text := str(key(extent))):
            return evaluate_text(text, ()) if isinstance(extent, str | Sym) else int(extent)
        return Formula(self._writer, self._writer.extent(text.replace("s[", "r[")))

    def words(self) -> list[int]:
        registers = [0] * self._writer.sizing.registers
        for register, text in self._writer.sizing.presets:
            registers[register] = evaluate_text(text, ())
        return [*counted(registers), *counted(self._measurement.code)]


def _placed(program: Program, symbols: Sequence[int], formulas: _Formulas, start: int) -> tuple[list[Any], Any]:
    """The buffers' offsets and their end. Each lies just above those that were below it for the traced shapes."""
    usual, end = arena.place([evaluate(size, symbols) for size in program.sizes], program.lifetimes, start)
    if not any(isinstance(size, Sym) for size in program.sizes):
        return usual, end

    def highest(ends: Iterator[Any]) -> Any:
        return reduce(larger, {getattr(end, "word", end): end for end in ends}.values(), start)

    order = np.argsort(usual, kind="stable")
    first, last = np.array(program.lifetimes)[order].T
    offsets: list[Any] = [0] * len(order)
    ends: list[Any] = []
    for count, number in enumerate(order):
        (below,) = ((first[:count] <= last[count]) & (last[:count] >= first[count])).nonzero()
        offsets[number], size = highest(ends[n] for n in below), program.sizes[number]
        is_round = isinstance(size, Sym) and not any(factor % ALIGNMENT for factor in size.terms.values())
        size = formulas.of(size)
        ends.append(offsets[number] + (size if is_round else (size + (ALIGNMENT - 1)) // ALIGNMENT * ALIGNMENT))
    return offsets, highest(iter(ends))


class Encoder:
    """For all the regions of a library."""

    def __init__(self, constants: Constants, variables: Mapping[Any, int]) -> None:
        self._constants, self._variables = constants, variables
        self.kernels: dict[str, int] = {}
        """The number of each that a table names."""

    def region(self, entry: EntryPoint, region: Region) -> list[int]:
        """Where its streams start."""
        program, formulas = region.program, _Formulas(region)
        table = self._table(program, region.symbols.values, formulas)
        body = [*counted(table), *counted(_registers(program, formulas, table[driver.ARENA_SIZE]))]
        body += [*counted(_forms(entry, region, formulas.of)), *counted(self._results(entry, region))]
        body += self._messages(entry, program)
        symbols: dict[str, int] = {}
        pattern: list[Any] = [
            Word(REGISTER, symbols.setdefault(n.text, len(symbols))) if isinstance(n, Sym) else n
            for shape, _ in program.inputs[: len(entry.read)]
            for n in counted(shape)
        ]
        assert list(symbols) == [f"(s[{n}])" for n in range(len(region.symbols.values))]
        return [self._constants.stream(words) for words in (pattern, formulas.words(), body)]

    def _table(self, program: Program, symbols: Sequence[int], formulas: _Formulas) -> list[Any]:
        most = formulas.threads if program.sizing else 1

        def kernel_words(_: int, row: Row) -> KernelWords:
            nonlocal most
            function = Word(KERNEL, self.kernels.setdefault(row.code, len(self.kernels)))
            tasks, cycles = formulas.of(row.tasks), formulas.of(row.cycles)
            words = shared_out(
                function, tasks, cycles, formulas.threads if row.description else 1
            )  # or it is in a band
            most = larger(most, words.threads)
            return words

        bases = 1 + len(program.inputs) + len(program.outputs) + OWN_ARRAYS
        offsets, end = _placed(program, symbols, formulas, arena.round_up(8 * (driver.FIRST_BASE + 1 + bases)))
        addresses = [*map(self._constants.address, program.constants)]
        body = rows_and_arguments(program, formulas.of, offsets, addresses, kernel_words)
        each_thread = arena.round_up(program.scratch) + arena.round_up(program.band_scratch)
        header: dict[int, Any] = {driver.BASES: bases, driver.INPUTS: len(program.inputs)}
        header |= {driver.SCRATCH: end, driver.SCRATCH_SIZE: each_thread}
        header[driver.ARENA_SIZE] = formulas.threads * each_thread + end
        is_shared = smaller(most + -1, 1)
        header[driver.THREADS] = is_shared * (formulas.threads + -1) + 1
        header[driver.BRIEF] = is_shared * (driver.TAKES_TURNS - driver.KEEPS_LOCK) + driver.KEEPS_LOCK
        return [*(header.get(word, 0) for word in range(driver.HEADER)), *body]

    def form(self, value: Any, dtype: DType) -> list[Any]:
        """A constant tensor."""
        array = np.asarray(value, object if isinstance(value, bytes) else None)
        return [dtype.as_datatype_enum, array.ndim, self._constants.address(array), *array.shape]

    def _results(self, entry: EntryPoint, region: Region) -> list[Any]:
        """The call's values are the signature's inputs, the variables, and the program's outputs."""
        names, variables, constants = list(entry.inputs), entry.stage.variables, entry.procedure.constants
        taken = [*map(names.index, entry.read), *range(len(names), first_made := len(names) + len(variables))]
        sources: dict[Any, Any] = {slot: number for number, (slot, _) in enumerate(entry.inputs.values())}
        for owner, _, (part,) in region.results:
            is_input = isinstance(part, slice)
            sources[owner] = taken[part.start] if is_input else first_made + part if type(part) is int else part
        written = [variable for variable in variables if variable in sources and entry.keeps(variable)]
        owners = [*entry.outputs.values(), *written]
        wanted = [sources[owner] if owner in sources else constants[owner] for owner in owners]
        last_uses = {source: place for place, source in enumerate(wanted) if type(source) is int}
        words: list[Any] = [len(wanted)]
        for place, source in enumerate(wanted):
            if type(source) is int:
                words += [MOVED if source >= first_made and last_uses[source] == place else COPIED, source]
            else:
                words += [CONSTANT, *self.form(source, entry.dtype_of(owners[place]))]
        return [*words, *map(self._variables.__getitem__, written)]

    def _messages(self, entry: EntryPoint, program: Program) -> list[Any]:
        """Each row that can fail, and what to say then."""
        words: list[Any] = []
        for number, row in enumerate(program.rows):
            is_check = row.kind == driver.JUMP_UNLESS and program.rows[row.target].target == driver.FAILED
            if row.origin and (is_check or row.description.startswith("routine ")):
                node = f"{entry.ops.get(row.origin, 'The')} node {row.origin!r}"
                words += [number, self._constants.text((_CHECK if is_check else _ROUTINE).format(node))]
        return [*words, -1, self._constants.text(_CHECK.format(f"Signature {entry.name!r}"))]


def _registers(program: Program, formulas: _Formulas, arena_bytes: Any) -> list[Any]:
    if program.sizing is None:
        return []
    known = {r.HEAP: arena_bytes, r.THREADS: formulas.threads}
    known |= {register: formulas.of(text) for register, text in program.sizing.presets}
    return [known.get(register, 0) for register in range(program.sizing.registers)]


def _forms(entry: EntryPoint, region: Region, value: Callable[[Extent], Any]) -> list[Any]:
    """As `native/running.h` has them, after their count."""
    program = region.program
    types = {part: entry.dtype_of(owner) for owner, _, (part,) in region.results if type(part) is int}
    words, held = [len(program.outputs)], program.sizing.outputs if program.sizing else {}
    for number, (shape, _) in enumerate(program.outputs):
        start, extents = held.get(number) or (-1, [*map(value, shape)])
        words += [types[number].as_datatype_enum, len(shape), start, *extents]
    return words
