"""Routines that join a batch's strings, and take parts of them."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Bytes, Flags, Strings, Words, unlocked
from tensorlet.compiler.routines.strings import append
from tensorlet.compiler.routines.tokenizing import TextRoutine


@NativeRoutine
def join_all(texts: Strings, data: Bytes, bounds: Words) -> None:
    for row in range(len(texts)):
        bounds[row + 1] = append(data, bounds[row], texts[row])


@NativeRoutine
def cut_parts(data: bytes, bounds: Words, starts: Words, ends: Words, splits: Words, parts: Strings) -> None:
    for row in range(len(splits) - 1):
        text = data[bounds[row] :]
        for at in range(splits[row], splits[row + 1]):
            parts[at] = text[starts[at] : ends[at]]


@TextRoutine
@unlocked
def spell_pieces(
    data: bytes,
    bounds: Words,
    starts: Words,
    ends: Words,
    splits: Words,
    is_later: Flags,
    marker: bytes,
    is_unknown: Flags,
    unknown: bytes,
    out: Bytes,
    cuts: Words,
) -> int:
    """Writes pieces of words as a vocabulary has them."""
    size = 0
    for row in range(len(splits) - 1):
        text = data[bounds[row] : bounds[row + 1]]
        for at in range(splits[row], splits[row + 1]):
            if is_later[at]:
                size = append(out, size, marker)
            size = append(out, size, unknown) if is_unknown[at] else append(out, size, text[starts[at] : ends[at]])
            cuts[at + 1] = size
    return size


@TextRoutine
def share_out(budget: Words, lengths: Words, rows: int, kept: Words) -> None:
    """`lengths` has `rows` for each segment. In a row, the segments take one value each in turn, up to the budget."""
    for row in range(rows):
        rounds, left = 0, max(budget[0], 0)
        for at in range(row, len(lengths), rows):
            kept[at] = 0
        while left:
            longer = 0
            for at in range(row, len(lengths), rows):
                longer += lengths[at] > rounds
            if not longer:
                break
            rounds += max(left // longer, 1)
            for at in range(row, len(lengths), rows):
                more = min(min(lengths[at], rounds) - kept[at], left)
                kept[at], left = kept[at] + more, left - more
