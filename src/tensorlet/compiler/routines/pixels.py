"""The routines for PNG files, and for drawing."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Bytes, Ints, Words, unlocked


def _paeth(left: int, above: int, corner: int) -> int:
    """Whichever is nearest to `left + above - corner`. Branches would be mispredicted."""
    low, high, pivot = min(left, above), max(left, above), 3 * corner - above - left
    nearer = corner ^ ((low ^ corner) & -(high <= pivot))
    return nearer ^ ((high ^ nearer) & -(pivot <= low))


@NativeRoutine
@unlocked
def unfilter(lines: bytes, size: int, step: int, rows: Bytes) -> None:
    """Each line is a filter's number and `size` bytes, `step` for a pixel. `rows` starts with a row of zeros."""
    for number in range(len(rows) // size - 1):
        start = number * (size + 1) + 1
        kind, line = lines[start - 1], lines[start : start + size]
        above, row = rows[number * size : (number + 1) * size], rows[(number + 1) * size : (number + 2) * size]
        if kind == 0:
            row[:] = line
        elif kind == 2:
            for at in range(size):
                row[at] = line[at] + above[at]
        elif kind == 4:
            for at in range(step):
                row[at] = line[at] + above[at]
            for at in range(step, size):
                row[at] = line[at] + _paeth(row[at - step], above[at], above[at - step])
        else:
            assert kind < 4
            for first in range(step):
                left = 0
                for at in range(first, size, step):
                    left = (line[at] + (left if kind == 1 else (left + above[at]) >> 1)) & 255
                    row[at] = left


@NativeRoutine
@unlocked
def outline_boxes(edges: Words, count: int, height: int, width: int, marks: Ints) -> None:
    """Each image has `count` boxes. A pixel gets the number, from 1, of the last box whose outline it is on."""
    for box in range(len(edges) // 4):
        top, left, bottom, right = edges[4 * box], edges[4 * box + 1], edges[4 * box + 2], edges[4 * box + 3]
        image, mark = box // count * height, box % count + 1
        if max(top, 0) <= min(bottom, height - 1) and max(left, 0) <= min(right, width - 1):
            for column in range(max(left, 0), min(right, width - 1) + 1):
                if top >= 0:
                    marks[(image + top) * width + column] = mark
                if bottom < height:
                    marks[(image + bottom) * width + column] = mark
            for row in range(max(top, 0), min(bottom, height - 1) + 1):
                if left >= 0:
                    marks[(image + row) * width + left] = mark
                if right < width:
                    marks[(image + row) * width + right] = mark
