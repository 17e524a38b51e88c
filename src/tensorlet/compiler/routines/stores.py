"""Routines that keep a tensor whose shape changes in a loop. A store is a matrix of rows, each with room to grow.

Its place is six words: its address in two halves, as an extent has only 31 bits; the elements from one row to the next;
its bytes; and the address and bytes of a spare store. `width` is the bytes of an element.
"""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Raw, Words, memory_at, reserve

HIGH, LOW, ROOM, BYTES, SPARE, SPARE_BYTES, WORDS = range(7)
LOW_BITS = 28


def _address(place: Words) -> int:
    return place[HIGH] << LOW_BITS | place[LOW]


def _move(place: Words, address: int, size: int, room: int) -> None:
    place[HIGH], place[LOW] = address >> LOW_BITS, address & (1 << LOW_BITS) - 1
    place[BYTES], place[ROOM] = size, room


def _copy_rows(source: Raw, step: int, rows: int, size: int, place: Words, start: int, width: int) -> None:
    target = memory_at(_address(place), place[BYTES])
    for row in range(rows):
        at = row * place[ROOM] * width + start
        target[at : at + size] = source[row * step : row * step + size]


@NativeRoutine
def put(place: Words, values: Raw, rows: int, width: int, owner: int, made: Words) -> None:
    """Fills the spare store, so the other can still be read. `owner` keeps equal calls from being taken for one."""
    address, size, row = place[SPARE], place[SPARE_BYTES], len(values) // max(rows, 1)
    if len(values) > size:
        size = 2 * len(values)
        address = reserve(size)
    _move(made, address, size, size // (max(rows, 1) * width))
    made[SPARE], made[SPARE_BYTES] = _address(place), place[BYTES]
    _copy_rows(values, row, rows, row, made, 0, width)


@NativeRoutine
def extend(place: Words, values: Raw, rows: int, width: int, kept: int, made: Words) -> None:
    """Writes after the `kept` elements of each row, which stay as they are."""
    row = len(values) // max(rows, 1)
    made[:WORDS] = place
    if kept * width + row > place[ROOM] * width:
        room = 2 * (kept + row // width)
        _move(made, reserve(rows * room * width), rows * room * width, room)
        _copy_rows(memory_at(_address(place), place[BYTES]), place[ROOM] * width, rows, kept * width, made, 0, width)
    _copy_rows(values, row, rows, row, made, kept * width, width)
