"""Routines for the sparse tensors that features become. Their indices are flattened matrices."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Flags, Words, little_endian, unlocked


@NativeRoutine
def row_indices(lengths: Words, indices: Words) -> int:
    """For a matrix whose rows are filled from the left. Returns its width."""
    at, width = 0, 0
    for row in range(len(lengths)):
        for column in range(lengths[row]):
            indices[at], indices[at + 1], at = row, column, at + 2
        width = max(width, lengths[row])
    return width


@NativeRoutine
def positions(indices: Words, shape: Words, increasing: int, flat: Words) -> None:
    """The row-major position of each index, all of which must lie inside `shape`, whose size must fit a word."""
    last = -1
    for row in range(len(flat)):
        position = 0
        for axis in range(len(shape)):
            index = indices[row * len(shape) + axis]
            assert 0 <= index < shape[axis]
            position = position * shape[axis] + index
        assert position > last or not increasing
        flat[row], last = position, position


@NativeRoutine
def unravel(flat: Words, shape: Words, indices: Words) -> None:
    """A position in the same line as the one before needs no division."""
    rank, line, width = len(shape), 0, 0
    for row in range(len(flat)):
        position, axis, at = flat[row], rank - 1, row * rank
        assert position >= 0
        if 0 <= position - line < width:
            indices[at] = indices[at - rank]
            for outer in range(at + 1, at + axis):
                indices[outer] = indices[outer - rank]
            indices[at + axis] = position - line
            continue
        while axis > 0:
            outer = position if shape[axis] == 1 else position // shape[axis]
            indices[at + axis], position, axis = position - outer * shape[axis], outer, axis - 1
        indices[at] = position
        line, width = flat[row] - indices[at + rank - 1], shape[rank - 1]


@NativeRoutine
def fill_empty_rows(indices: Words, rank: int, empty: Flags, filled: Words, places: Words) -> int:
    """For rows in order, and `filled` all 0. Notes where each given index goes, and returns the new count."""
    given, count = 0, 0
    for row in range(len(empty)):
        before = given
        while given < len(places) and indices[given * rank] == row:
            for axis in range(rank):
                filled[count * rank + axis] = indices[given * rank + axis]
            places[given], given, count = count, given + 1, count + 1
        empty[row] = given == before
        if given == before:
            filled[count * rank], count = row, count + 1
    assert given == len(places)
    return count


@NativeRoutine
def row_lengths(splits: Words, total: int, lengths: Words) -> None:
    assert splits[0] == 0 and splits[len(lengths)] == total
    for row in range(len(lengths)):
        assert splits[row] <= splits[row + 1]
        lengths[row] = splits[row + 1] - splits[row]


@NativeRoutine
def ranges(starts: Words, lengths: Words, places: Words) -> None:
    count = 0
    for row in range(len(lengths)):
        for step in range(lengths[row]):
            places[count], count = starts[row] + step, count + 1


@NativeRoutine
def count_rows(ids: Words, lengths: Words) -> None:
    """From the row of each value, which must not fall."""
    for at in range(len(ids)):
        assert not at or ids[at - 1] <= ids[at]
        lengths[ids[at]] += 1


@NativeRoutine
def padded_places(lengths: Words, width: int, places: Words) -> None:
    """For a matrix that is filled from the left: each element's place among the values, counted from 1."""
    start = 1
    for row in range(min(len(lengths), len(places) // max(width, 1))):
        for column in range(min(lengths[row], width)):
            places[row * width + column] = start + column
        start += lengths[row]


@NativeRoutine
def nonzero(flags: Flags, found: Words) -> int:
    count = 0
    for start in range(0, len(flags), 8):
        if start + 8 > len(flags) or little_endian(flags, start, 8):
            for at in range(start, min(start + 8, len(flags))):
                found[count] = at
                count += flags[at] != 0
    return count


@NativeRoutine
def nonzero_in_matrix(flags: Flags, width: int, indices: Words) -> None:
    """`indices` has room for one pair more than there are."""
    at = 0
    for row in range(len(flags) // max(width, 1)):
        line = flags[row * width : (row + 1) * width]
        for start in range(0, width, 8):
            if start + 8 > width or little_endian(line, start, 8):
                for column in range(start, min(start + 8, width)):
                    indices[at + 1], indices[at] = column, row
                    at += 2 * (line[column] != 0)


@NativeRoutine
@unlocked
def edit_distances(a_splits: Words, a: Words, b_splits: Words, b: Words, costs: Words, distances: Words) -> None:
    """Levenshtein's, between each row of `a` and that of `b`. `costs` holds one line of a pair's table."""
    for row in range(len(distances)):
        symbols = b[b_splits[row] : b_splits[row + 1]]
        for at in range(len(symbols) + 1):
            costs[at] = at
        for place in range(a_splits[row], a_splits[row + 1]):
            corner, left = costs[0], costs[0] + 1
            costs[0] = left
            for at in range(len(symbols)):
                above = costs[at + 1]
                left = min(min(above, left) + 1, corner + (symbols[at] != a[place]))
                costs[at + 1], corner = left, above
        distances[row] = costs[len(symbols)]
