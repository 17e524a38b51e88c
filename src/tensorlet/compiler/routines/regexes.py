"""Routines that run the automata of `ops.text.regex_automata`. They leave some rows undone, for RE2."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Bytes, Flags, Strings, Words
from tensorlet.compiler.routines.strings import append
from tensorlet.compiler.routines.tokenizing.characters import character_for_re2

_EDGE = 256
_NO_MATCH, _UNKNOWN = -1, -2
_STEPS_PER_BYTE = 32
"""Trying each start in turn can take quadratic time, so a text that needs more than this is given up."""


def _match_end(moves: Words, text: bytes, start: int) -> tuple[int, int]:
    """Where the match that begins at `start` ends, and how far the text was read."""
    state, end, at = moves[text[start - 1] if start else _EDGE], _NO_MATCH, start
    while state:
        move = moves[state + (text[at] if at < len(text) else _EDGE)]
        if move < 0:
            return _UNKNOWN, at
        if move & 1:
            end = at
        state, at = move >> 1, at + 1
    return end, at


@NativeRoutine
def full_match(texts: Strings, moves: Words, matched: Flags, left: Flags) -> int:
    """Returns how many rows are `left`."""
    count = 0
    for row in range(len(texts)):
        end, _ = _match_end(moves, texts[row], 0)
        matched[row], left[row] = end >= 0, end == _UNKNOWN
        count += left[row]
    return count


def _append_rewrite(scratch: Bytes, size: int, match: bytes, pieces: Strings) -> int:
    for piece in range(len(pieces)):
        if piece:
            size = append(scratch, size, match)
        size = append(scratch, size, pieces[piece])
    return size


def _rewritten(text: bytes, moves: Words, opens: bytes, pieces: Strings, everywhere: int, scratch: Bytes) -> int:
    """Writes the new text, and returns its size."""
    size, copied, last_end, at, steps = 0, 0, -1, 0, _STEPS_PER_BYTE * (len(text) + 1)
    while at <= len(text):
        while 0 < at < len(text) and not opens[text[at]]:
            at += 1
        end, read = _match_end(moves, text, at)
        steps -= read - at
        if end == _UNKNOWN or steps < 0:
            return _UNKNOWN
        if end < 0 or end == last_end:  # an empty match may not touch the one before it
            at += 1
            continue
        size = _append_rewrite(scratch, append(scratch, size, text[copied:at]), text[at:end], pieces)
        copied, last_end, at = end, end, end
        if not everywhere:
            break
    return _NO_MATCH if last_end < 0 else append(scratch, size, text[copied:])


@NativeRoutine
def replace(
    texts: Strings, moves: Words, opens: bytes, pieces: Strings, everywhere: int, scratch: Bytes, results: Strings
) -> int:
    """Replaces a match by `pieces` with the match between them. Returns how many results are left as None."""
    count = 0
    for row in range(len(texts)):
        size = _rewritten(texts[row], moves, opens, pieces, everywhere, scratch)
        if size == _UNKNOWN:
            count += 1
        elif size == _NO_MATCH:
            results[row] = texts[row]
        else:
            results[row] = scratch[:size]
    return count


@NativeRoutine
def replace_class(
    texts: Strings, members: Flags, repeats: int, pieces: Strings, scratch: Bytes, results: Strings
) -> None:
    """`replace` everywhere, for one character or a run of them. `members` has a flag for each code point."""
    for row in range(len(texts)):
        text, at, size, copied = texts[row], 0, 0, 0
        while at < len(text):
            code, end = character_for_re2(text, at)
            if members[code]:
                while repeats and end < len(text):
                    code, after = character_for_re2(text, end)
                    if not members[code]:
                        break
                    end = after
                size, copied = (
                    _append_rewrite(scratch, append(scratch, size, text[copied:at]), text[at:end], pieces),
                    end,
                )
            at = end
        if copied:
            results[row] = scratch[: append(scratch, size, text[copied:])]
        else:
            results[row] = text
