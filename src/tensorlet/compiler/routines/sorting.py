"""Routines that put rows in order. Those that find the smallest keys give the earlier of equal ones first."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Begin, Doubles, End, Ints, Words, unlocked

FEW = 48
"""Up to so many are sorted by insertion, which needs no more room."""
DIGITS = 256


def _insert(pairs: Words, count: int) -> None:
    for last in range(1, count):
        key, place, at = pairs[2 * last], pairs[2 * last + 1], 2 * last
        while at and pairs[at - 2] > key:
            pairs[at], pairs[at + 1], at = pairs[at - 2], pairs[at - 1], at - 2
        pairs[at], pairs[at + 1] = key, place


def _distribute(source: Words, target: Words, starts: Words, shift: int, flip: int) -> None:
    """One pass of a radix sort."""
    for digit in range(DIGITS):
        starts[digit] = 0
    for at in range(0, len(source), 2):
        starts[source[at] >> shift & 255 ^ flip] += 2
    total = 0
    for digit in range(DIGITS):
        starts[digit], total = total, total + starts[digit]
    for at in range(0, len(source), 2):
        digit = source[at] >> shift & 255 ^ flip
        to = starts[digit]
        target[to], target[to + 1], starts[digit] = source[at], source[at + 1], to + 2


def _sort(work: Words, count: int, bits: int) -> None:
    """`work` starts with pairs of a key and its place."""
    if count <= FEW:
        _insert(work, count)
        return
    pairs, spare, starts = work[: 2 * count], work[2 * count : 4 * count], work[4 * count : 4 * count + DIGITS]
    for shift in range(0, bits, 16):
        _distribute(pairs, spare, starts, shift, 0)
        _distribute(spare, pairs, starts, shift + 8, (shift + 16 == bits) << 7)


def _smallest(keys: Words, bits: int, room: int, work: Words, places: Words) -> None:
    """Whenever `room` candidates have gathered, all but the best are dropped, and a later key must beat those."""
    count, at, bound = 0, 0, 0
    while at < len(keys):
        if at >= room:
            while at < len(keys) and keys[at] >= bound:
                at += 1
        if at < len(keys):
            work[2 * count], work[2 * count + 1], count, at = keys[at], at, count + 1, at + 1
        if count == room or at == len(keys):
            _sort(work, count, bits)
            count, bound = len(places), work[2 * len(places) - 2]
    for number in range(len(places)):
        places[number] = work[2 * number + 1]


def _rows(begin: int, end: int, keys: Words, bits: int, rows: int, room: int, work: Words, places: Words) -> None:
    for row in range(begin, end if len(places) else begin):
        length, size, k = len(keys) // rows, len(work) // rows, len(places) // rows
        own = work[row * size : (row + 1) * size]
        _smallest(keys[row * length : (row + 1) * length], bits, room, own, places[row * k : (row + 1) * k])


@NativeRoutine
@unlocked
def smallest_ints(begin: Begin, end: End, keys: Ints, rows: int, room: int, work: Words, places: Words) -> None:
    _rows(begin, end, keys, 32, rows, room, work, places)


@NativeRoutine
@unlocked
def smallest_words(begin: Begin, end: End, keys: Words, rows: int, room: int, work: Words, places: Words) -> None:
    _rows(begin, end, keys, 64, rows, room, work, places)


@NativeRoutine
@unlocked
def pool_rises(values: Doubles, means: Doubles, numbers: Ints, sizes: Words) -> None:
    """Pools neighbours until no row rises. `sizes` is as long as a row, and `means` first holds the pools' sums."""
    for row in range(len(values) // max(len(sizes), 1)):
        first, pools, at = row * len(sizes), 0, (row + 1) * len(sizes)
        for place in range(first, at):
            total, size = values[place], 1
            while pools and means[first + pools - 1] / float(sizes[pools - 1]) < total / float(size):
                pools -= 1
                total, size = total + means[first + pools], size + sizes[pools]
            means[first + pools], sizes[pools], pools = total, size, pools + 1
        while pools:
            pools -= 1
            mean = means[first + pools] / float(sizes[pools])
            for place in range(at - sizes[pools], at):
                means[place], numbers[place] = mean, pools
            at -= sizes[pools]
