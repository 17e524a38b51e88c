"""Routines that find equal strings or integers, in open-addressed hash tables.

`slots` has a power of two of elements. Each is 0 if free, or has a key's place, counted from 1, in its low half; for a
string, the high half is that of its hash. Keys that crowd together are declined, so no search is long.
"""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Strings, Words, little_endian
from tensorlet.compiler.routines.hashes import murmur, tail

_LONGEST_SEARCH = 100
_LOW_HALF = 0xFFFFFFFF
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def are_equal(a: bytes, b: bytes) -> int:
    if len(a) != len(b):
        return 0
    for at in range(0, len(a) - 7, 8):
        if little_endian(a, at, 8) != little_endian(b, at, 8):
            return 0
    return tail(a) == tail(b)


def _string_slot(keys: Strings, slots: Words, text: bytes, hashed: int) -> int:
    """The slot that has `text`, or else the free one where it belongs."""
    at, step = hashed & len(slots) - 1, 0
    while slots[at] and ((slots[at] ^ hashed) >> 32 or not are_equal(keys[(slots[at] & _LOW_HALF) - 1], text)):
        step += 1
        assert step < _LONGEST_SEARCH
        at = at + step & len(slots) - 1
    return at


def place_of(keys: Strings, slots: Words, text: bytes) -> int:
    """Counted from 1; 0 if `text` is not a key."""
    return slots[_string_slot(keys, slots, text, murmur(text))] & _LOW_HALF


@NativeRoutine
def index_strings(keys: Strings, slots: Words, firsts: Words) -> int:
    """Fills free `slots`. Notes where each key first occurs, and returns how many differ."""
    assert len(keys) < _LOW_HALF
    distinct = 0
    for row in range(len(keys)):
        hashed = murmur(keys[row])
        at = _string_slot(keys, slots, keys[row], hashed)
        if not slots[at]:
            slots[at] = hashed >> 32 << 32 | row + 1
            distinct += 1
        firsts[row] = (slots[at] & _LOW_HALF) - 1
    return distinct


@NativeRoutine
def find_strings(keys: Strings, slots: Words, texts: Strings, places: Words) -> None:
    for row in range(len(texts)):
        places[row] = place_of(keys, slots, texts[row])


def _integer_slot(keys: Words, slots: Words, number: int) -> int:
    at, step = (number ^ number >> 32) * _GOLDEN_RATIO >> 32 & len(slots) - 1, 0
    while slots[at] and keys[slots[at] - 1] != number:
        step += 1
        assert step < _LONGEST_SEARCH
        at = at + step & len(slots) - 1
    return at


@NativeRoutine
def index_integers(keys: Words, slots: Words, firsts: Words) -> int:
    distinct = 0
    for row in range(len(keys)):
        at = _integer_slot(keys, slots, keys[row])
        if not slots[at]:
            slots[at] = row + 1
            distinct += 1
        firsts[row] = slots[at] - 1
    return distinct


@NativeRoutine
def number_keys(firsts: Words, starts: Words, numbers: Words) -> None:
    """Numbers distinct keys in order of first appearance, and notes where each `starts`."""
    count = 0
    for row in range(len(firsts)):
        if firsts[row] == row:
            starts[count], numbers[row], count = row, count, count + 1
        else:
            numbers[row] = numbers[firsts[row]]


def _slots(room: Words) -> Words:
    """The longest power of two."""
    size = 1
    while 2 * size <= len(room):
        size *= 2
    return room[:size]


@NativeRoutine
def unique_integers(keys: Words, room: Words, firsts: Words, starts: Words, numbers: Words) -> int:
    """`number_keys`, given `room` for the slots."""
    distinct = index_integers(keys, _slots(room), firsts)
    number_keys(firsts, starts, numbers)
    return distinct  # type: ignore[return-value]  # inside a routine, a call gives the source's result


@NativeRoutine
def unique_strings(keys: Strings, room: Words, firsts: Words, starts: Words, numbers: Words) -> int:
    distinct = index_strings(keys, _slots(room), firsts)
    number_keys(firsts, starts, numbers)
    return distinct  # type: ignore[return-value]  # inside a routine, a call gives the source's result


@NativeRoutine
def find_integers(keys: Words, slots: Words, numbers: Words, places: Words) -> None:
    for row in range(len(numbers)):
        places[row] = slots[_integer_slot(keys, slots, numbers[row])]
