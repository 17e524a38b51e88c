"""The routine that works out what follows from newly measured extents: sizes, places in the arena, and tasks.

Its code is rows of four words: an operation and three operands, most of which number registers.
"""

from tensorlet.compiler.llvm.driver import ARGUMENTS, COST, GRAIN, KIND, RUN, SKIP, SLICE_CYCLES, SPAN, TASKS, WANTED
from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Words

TOP, LOWEST_TEXT, MISSING, HEAP, MOST_BYTES, THREADS, FIRST_FREE = range(7)
"""The registers that every program has. The arena is free from TOP to LOWEST_TEXT, and was MISSING some bytes."""
SET, LOAD, ADD, MULTIPLY, DIVIDE, MIN, MAX, ALLOCATE, SHARE, EQUAL, UNEQUAL, AT_MOST, BELOW = range(13)

_MOST_EXTENT = (1 << 31) - 1
_MOST_CYCLES = 1 << 34
"""For one row, which cannot be stopped."""
_CYCLES_PER_THREAD = 20_000
_CHUNKS_PER_THREAD = 8
_ALIGNMENT = 64


def _product(a: int, b: int) -> int:
    if (a | b) >> 31 and a:
        assert max(b, -b) < (1 << 60) // max(a, -a)
    return a * b


def _quotient(a: int, b: int) -> int:
    """Rounded down, as in Python."""
    if b < 0:
        a, b = -a, -b
    return a // b if a >= 0 else -((b - 1 - a) // b)


def _allocate(registers: Words, start: int, size: int) -> int:
    """Gives the end of a buffer."""
    assert 0 <= size <= registers[MOST_BYTES]
    end = start + size + _ALIGNMENT - 1 & -_ALIGNMENT
    registers[TOP] = max(registers[TOP], end)
    if end > registers[LOWEST_TEXT]:
        registers[MISSING] = size + _ALIGNMENT
    assert not registers[MISSING]
    return end


def _share(table: Words, row: int, tasks: int, cycles: int, most: int) -> None:
    assert tasks >= 0 and cycles < _MOST_CYCLES
    threads = 1
    if cycles >= 2 * _CYCLES_PER_THREAD:
        threads = max(1, min(min(most, tasks), cycles // _CYCLES_PER_THREAD))
        table[row + GRAIN] = max(1, tasks // (threads * _CHUNKS_PER_THREAD))
    table[row + KIND] = RUN if tasks else SKIP
    table[row + TASKS], table[row + SPAN], table[row + WANTED] = tasks, tasks, threads
    if table[row + COST]:
        table[row + COST] = min(max(cycles, 20), SLICE_CYCLES + 1)


@NativeRoutine
def calculate(measured: Words, code: Words, registers: Words, table: Words, original: Words) -> None:
    """SET moves an argument of a row on from its `original` value, in the `table` that this call has to itself."""
    for at in range(0, len(code), 4):
        operation, target, first, b = code[at], code[at + 1], code[at + 2], registers[code[at + 3]]
        if operation == SET:
            place = table[target + ARGUMENTS] + first
            table[place] = original[place] + b
        elif operation == LOAD:
            assert 0 <= measured[first] <= _MOST_EXTENT
            registers[target] = measured[first]
        elif operation == ADD:
            registers[target] = registers[first] + b
        elif operation == MULTIPLY:
            registers[target] = _product(registers[first], b)
        elif operation == SHARE:
            _share(table, target, registers[first], b, registers[THREADS])
        elif operation == ALLOCATE:
            registers[target] = _allocate(registers, registers[first], b)
        elif operation == DIVIDE:
            registers[target] = _quotient(registers[first], b)
        elif operation <= MAX:
            registers[target] = min(registers[first], b) if operation == MIN else max(registers[first], b)
        elif operation <= UNEQUAL:
            assert (registers[first] == b) == (operation == EQUAL)
        else:
            assert registers[first] + (operation == BELOW) <= b
