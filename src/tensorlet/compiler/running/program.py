"""A program is data: rows that name kernels and places. An executable is a program with its symbols given values."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy import empty

from tensorlet.base import cancellation, errors, limits
from tensorlet.compiler.ir.extents import Extent, evaluate
from tensorlet.compiler.ir.tracer import CheckFailed
from tensorlet.compiler.llvm import code, driver
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.running import arena, pool
from tensorlet.compiler.running.arena import idle
from tensorlet.compiler.schedule.weights import aligned
from tensorlet.core.sizes import larger, smaller

_CYCLES_PER_THREAD = 3000
"""A kernel gets a further thread for each this much work: a few times what it costs to hand work over."""
_CHUNKS_PER_THREAD = 16
_CYCLES_PER_CHUNK = 4000
_SPLIT_CYCLES = driver.SLICE_CYCLES
"""A kernel that keeps each thread busy for longer than this runs in parts, with pauses between them."""
_CYCLES_PER_BYTE = 16
"""One task cannot be split, so it may take no longer than a slow pass over the largest tensor allowed."""
_SHORT_CYCLES = 150_000
"""Less work than this is not worth a switch of threads, to give other callers their turn."""
_BRIEF_CYCLES = 50_000
"""Less work than this takes less time than handing the interpreter's lock to another thread would."""


class Place(NamedTuple):
    """`kind` is arena, input, output or const, with a buffer's `number` and an offset in bytes.

    Or it is scratch (an offset in a thread's own memory), row (the row `number`) or number (the offset itself).
    One in the heap, which is the rest of the arena, is only known once its buffer's size has been measured.
    """

    kind: str
    number: int
    offset: Extent


@dataclass
class Row:
    kind: int
    code: str = ""
    places: Sequence[Place] = ()
    tasks: Extent = 0
    cycles: Extent = 0
    target: int = 0
    description: str = ""
    origin: str = ""
    multiply_adds: Extent = 0
    touched: Sequence[Sequence[Extent]] = ()
    """For each buffer: the elements that the kernel indexes, the elements that it has, and their size."""


@dataclass
class Sizing:
    """What a program with measured extents or strings needs besides."""

    registers: int
    presets: list[tuple[int, str]] = field(default_factory=list)
    """The registers that hold constants and the inputs' extents, with a formula for each."""
    outputs: dict[int, tuple[int, list[int]]] = field(default_factory=dict)
    """For each output in the heap, the registers of its place and its extents."""


@dataclass
class Program:
    rows: list[Row] = field(default_factory=list)
    inputs: list[tuple[Sequence[Extent], np.dtype]] = field(default_factory=list)
    outputs: list[tuple[Sequence[Extent], np.dtype]] = field(default_factory=list)
    constants: list[np.ndarray] = field(default_factory=list)
    sizes: list[Extent] = field(default_factory=list)
    """The bytes of each buffer in the arena, in order of first use."""
    lifetimes: list[list[int]] = field(default_factory=list)
    scratch: int = 0
    band_scratch: int = 0
    """The bytes that each thread needs for a kernel's own use, and after them for the buffers of a band."""
    updates: list[tuple[int, int]] = field(default_factory=list)
    """Pairs of an output and an input that may be one array. Either all of a call's updates are made, or none."""
    sizing: Sizing | None = None


def _first_update(program: Program) -> int:
    """The row from which a program must not pause, as a timeout would leave only some of its variables updated."""
    updated = {new for new, _ in program.updates}

    def touches(row: Row) -> bool:
        return any(
            (place.kind == "output" and place.number in updated) or (place.kind == "row" and in_band(place.number))
            for place in row.places
        )

    def in_band(start: int) -> bool:
        return any(map(touches, takewhile(lambda row: row.kind == driver.RUN, program.rows[start:])))

    return next((n for n, row in enumerate(program.rows) if updated and touches(row)), len(program.rows))


class KernelWords(NamedTuple):
    """Of a row of the table. Here and below, a number may also be a formula that an exported library works out."""

    function: Any
    tasks: Any
    grain: Any
    threads: Any
    cost: Any
    span: Any


def _grain(span: Any, cycles: Any, threads: Any) -> Any:
    each = larger(1, smaller(_CHUNKS_PER_THREAD, cycles // (threads * _CYCLES_PER_CHUNK)))
    return larger(1, span // (threads * each))


def shared_out(function: Any, tasks: Any, cycles: Any, most: Any) -> KernelWords:
    """For a kernel that runs in one go, on at `most` so many threads."""
    threads = larger(1, smaller(most, smaller(tasks, cycles // _CYCLES_PER_THREAD)))
    cost = smaller(cycles // threads + 20, driver.SLICE_CYCLES + 1)
    return KernelWords(function, tasks, _grain(tasks, cycles, threads), threads, cost, tasks)


def rows_and_arguments(
    program: Program,
    value: Callable[[Extent], Any],
    offsets: Sequence[Any],
    addresses: Sequence[Any],
    kernel_words: Callable[[int, Row], KernelWords],
) -> list[Any]:
    """The table after its header, given each buffer's offset in the arena and each constant's address."""
    rows: list[Any] = []
    arguments: list[Any] = []
    first_argument = driver.HEADER + driver.ROW * len(program.rows)

    def resolve(place: Place) -> tuple[int, Any]:
        offset = value(place.offset)
        if place.kind == "arena":
            return 1, offsets[place.number] + offset
        if place.kind == "heap":
            return 1, 0
        if place.kind == "scratch":
            return 0, arena.round_up(program.scratch) + offset
        if place.kind == "row":
            return first_argument + len(arguments), driver.HEADER + driver.ROW * place.number
        if place.kind in ("input", "output"):
            return 2 + place.number + (len(program.inputs) if place.kind == "output" else 0), offset
        return 0, addresses[place.number] + offset if place.kind == "const" else offset

    for number, row in enumerate(program.rows):
        words = [word for place in row.places for word in resolve(place)]
        if row.kind == driver.RUN:
            *front, span = kernel_words(number, row)
            rows += [row.kind, *front, first_argument + len(arguments), span]
            arguments += words
        else:
            rows += [row.kind, row.target, *(words or (0, 0)), 0, 10, 0, 0]
    return rows + arguments


class Executable:
    """Holds no state of a call, so any number of threads may use it at once."""

    _registers: Any = None

    def __init__(self, program: Program, symbols: Sequence[int], machine: Machine) -> None:
        self.program, self.symbols = program, symbols
        self._pool = pool.get(machine)
        self._outputs = [(tuple(evaluate(n, symbols) for n in shape), dtype) for shape, dtype in program.outputs]
        bases = 1 + len(program.inputs) + len(program.outputs)
        scratch = arena.round_up(8 * (driver.FIRST_BASE + 1 + bases))
        sizes = [evaluate(size, symbols) for size in program.sizes]
        limits.check_bytes(max(sizes, default=0), "An intermediate tensor")
        for shape, dtype in self._outputs:
            limits.check_shape(shape, dtype.itemsize)
        self._new = arena.result_maker(self, self._outputs)
        each_thread = arena.round_up(program.scratch) + arena.round_up(program.band_scratch)
        start = scratch + machine.threads * each_thread
        offsets, self.arena_bytes = arena.place(sizes, program.lifetimes, start)
        arena.free_with(self, self.arena_bytes)
        self._threads, final, total = 1, _first_update(program), 10 * len(program.rows)

        def kernel_words(number: int, row: Row) -> KernelWords:
            nonlocal total
            tasks, cycles = evaluate(row.tasks, symbols), evaluate(row.cycles, symbols)
            if cycles > _CYCLES_PER_BYTE * limits.tensor_bytes * max(tasks, 1):  # as symbols can make it
                raise limits.exceeded("tensor_bytes", f"{row.origin!r} would work through too large a tensor")
            words, total = shared_out(code.address(row.code), tasks, cycles, machine.threads), total + cycles + 10
            if (threads := words.threads) > 1:  # the whole pool starts, so that simultaneous callers get a team each
                self._threads = machine.threads
            if number >= final:
                return words._replace(cost=0)
            if cycles > _SPLIT_CYCLES * threads:
                span = max(threads, tasks * _SPLIT_CYCLES * threads // cycles // threads * threads)
                return words._replace(span=span, grain=_grain(span, cycles, threads))
            return words

        addresses = [array.ctypes.data for array in program.constants]
        body = rows_and_arguments(program, lambda extent: evaluate(extent, symbols), offsets, addresses, kernel_words)
        self._dtypes = [dtype for _, dtype in program.inputs]
        checks = [
            n
            for shape, dtype in program.inputs
            for n in (id(dtype), len(shape), *(evaluate(e, symbols) for e in shape))
        ]
        straight = all(row.kind != driver.JUMP for row in program.rows)
        brief = driver.TAKES_TURNS + straight * ((total < _SHORT_CYCLES) + (total < _BRIEF_CYCLES))
        header = [bases, self._pool.address, self._threads, scratch, each_thread, 0]
        header += [self.arena_bytes, len(program.inputs), driver.HEADER + len(body), brief]
        self._table = np.array([*header, *body, *checks], np.int64)
        self._call = self._pool.call

    def attempt(self, inputs: Sequence[Any], table: np.ndarray | None = None, outputs: Any = None) -> list | None:
        """The outputs, or None unless the inputs are dense, with the right shapes and types."""
        if outputs is None:
            outputs = []
            for shape, dtype in self._outputs:  # quicker than a comprehension
                outputs.append(self._new(shape, dtype))
        try:
            memory = idle.pop()
        except IndexError:
            memory = arena.new(self.arena_bytes)
        table = self._table if table is None else table
        while status := self._call(table, memory, *inputs, *outputs):
            if status == driver.NEEDS_WORKERS:
                self._pool.grow(self._threads)
            elif status == driver.NEEDS_ARENA:
                del memory
                memory = arena.new(self.arena_bytes)
            elif status == driver.PAUSED:
                cancellation.poll()
            else:
                idle.append(memory)
                if status == driver.FAILED:
                    raise CheckFailed
                return None
        idle.append(memory)
        return outputs

    def attempt_in_place(self, inputs: Sequence[Any], spare: Collection[int]) -> list | None:
        """Like `attempt`, but the inputs at the positions `spare` are overwritten with their updates."""
        updates = dict(self.program.updates)
        outputs = [
            inputs[updates[n]] if updates.get(n) in spare else aligned(*form) if n in updates else empty(*form)
            for n, form in enumerate(self._outputs)
        ]
        return self.attempt(inputs, None, outputs)

    def run(self, inputs: Sequence[np.ndarray], table: np.ndarray | None = None) -> list[Any]:
        """Like `attempt`, for inputs of any layout."""
        outputs = self.attempt(inputs, table)
        if outputs is None:
            outputs = self.attempt([np.asarray(x, d, order="C").view(d) for x, d in zip(inputs, self._dtypes)], table)
        if outputs is None:
            raise errors.InternalError(None, None, "Compiled code was given inputs of other shapes than its own")
        return outputs

    def for_c(self) -> tuple[int, np.ndarray, np.ndarray | None, list[Sequence[int]]]:
        """The address of the driver's `enter`, the table, any registers, and the outputs' shapes, unless measured."""
        self._pool.grow(self._threads)
        return self._pool.enter, self._table, self._registers, [shape for shape, _ in self._outputs]

    def profile(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Runs once, and gives each row's clock ticks and number of runs."""
        counts = np.zeros((len(self.program.rows), 2), np.int64)
        table = self._table.copy()
        table[driver.PROFILE] = counts.ctypes.data
        with suppress(CheckFailed):
            self.run(inputs, table)
        return counts
