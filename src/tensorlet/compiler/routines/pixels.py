"""The routine for PNG files."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Bytes, unlocked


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
