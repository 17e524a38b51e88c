"""Routines that read UTF-8 character by character."""

from tensorlet.compiler.routines.dialect import Bytes, Flags, Words, unlocked
from tensorlet.compiler.routines.tokenizing import TextRoutine

BAD = 0x110000
"""Stands for bytes that are no character. A table of characters has one more entry, for this."""
DELIMITS, OPENS_RUN, IN_RUN, KEPT, KEPT_IN_RUN = 1, 2, 4, 8, 16
"""What the patterns of `split_at_classes` make of a character."""


def character(text: bytes, at: int) -> tuple[int, int]:
    """The code point at `at`, and where it ends. A `BAD` one takes as many bytes as could have begun a character."""
    code, at = text[at], at + 1
    if code < 0x80:
        return code, at
    if code < 0xC2 or code > 0xF4:
        return BAD, at
    more = 1 + (code >= 0xE0) + (code >= 0xF0)
    low, high = 0x80 + 0x20 * (code == 0xE0) + 0x10 * (code == 0xF0), 0xBF - 0x20 * (code == 0xED)
    high, code = high - 0x30 * (code == 0xF4), code & 0x3F >> more
    for _ in range(more):
        if at == len(text) or not low <= text[at] <= high:
            return BAD, at
        code, at, low, high = code << 6 | text[at] & 0x3F, at + 1, 0x80, 0xBF
    return code, at


def character_for_re2(text: bytes, at: int) -> tuple[int, int]:
    """Declines bad bytes that RE2 may take for a character, such as a surrogate."""
    code, after = character(text, at)
    assert code != BAD or (text[at] != 0xE0 and text[at] != 0xED and text[at] != 0xF0 and text[at] != 0xF4)
    return code, after


def note(starts: Words, ends: Words, count: int, start: int, end: int) -> int:
    starts[count], ends[count] = start, end
    return count + 1


@TextRoutine
@unlocked
def first_characters(data: bytes, bounds: Words, width: int, replacement: int, codes: Words) -> int:
    """Fills the start of each row of `width` codes."""
    for row in range(len(bounds) - 1):
        text, at, count = data[bounds[row] : bounds[row + 1]], 0, 0
        while at < len(text) and count < width:
            code, at = character(text, at)
            codes[row * width + count], count = replacement if code == BAD else code, count + 1
    return 0


@TextRoutine
@unlocked
def split_at_spaces(data: bytes, bounds: Words, spaces: bytes, starts: Words, ends: Words, splits: Words) -> int:
    """`spaces` has a bit for each code point. As in TensorFlow, a token keeps all but the last byte of a wide space."""
    count = 0
    for row in range(len(bounds) - 1):
        text, at, start = data[bounds[row] : bounds[row + 1]], 0, 0
        while at < len(text):
            code, after = character(text, at)
            if code < min(BAD, 8 * len(spaces)) and spaces[code >> 3] >> (code & 7) & 1:
                if at > start:
                    count = note(starts, ends, count, start, after - 1)
                start = after
            at = after
        if at > start:
            count = note(starts, ends, count, start, at)
        splits[row + 1] = count
    return count


@TextRoutine
@unlocked
def require_absent(data: bytes, bounds: Words, part: bytes) -> None:
    for at in range(len(data) - len(part) + 1):
        same = 0
        while data[at + same] == part[same]:
            same += 1
            assert same < len(part)


@TextRoutine
@unlocked
def split_at_classes(data: bytes, bounds: Words, kinds: Bytes, starts: Words, ends: Words, splits: Words) -> int:
    """Splits at single characters and at runs. It declines a zero byte, where TensorFlow stops reading."""
    count = 0
    for row in range(len(bounds) - 1):
        text, at, start = data[bounds[row] : bounds[row + 1]], 0, 0
        while at < len(text):
            code, after = character_for_re2(text, at)
            kind = kinds[code]
            assert code
            if kind & DELIMITS:
                kept, shared = kind & KEPT, kind
                while kind & OPENS_RUN and after < len(text):
                    code, further = character(text, after)
                    if not kinds[code] & IN_RUN:
                        break
                    shared, after = shared & kinds[code], further
                    kept = shared & KEPT_IN_RUN
                if at > start:
                    count = note(starts, ends, count, start, at)
                if kept:
                    count = note(starts, ends, count, at, after)
                start = after
            at = after
        if at > start:
            count = note(starts, ends, count, start, at)
        splits[row + 1] = count
    return count


@TextRoutine
@unlocked
def split_by_labels(
    data: bytes,
    bounds: Words,
    opens: Flags,
    label_bounds: Words,
    is_space: bytes,
    spaces_split: int,
    kept: Bytes,
    cuts: Words,
    starts: Words,
    ends: Words,
    splits: Words,
) -> int:
    """`opens` says which characters begin a token. Tokens have no spaces, so they are copied to `kept`, at `cuts`.

    A character is as long as its first byte says. A string with too few labels gives -1, less its row.
    """
    count, size = 0, 0
    for row in range(len(bounds) - 1):
        text, at, label, is_due = data[bounds[row] : bounds[row + 1]], 0, label_bounds[row], 1
        while at < len(text):
            if label == label_bounds[row + 1]:
                return -1 - row
            after = min(at + 1 + (text[at] >= 0xC0) + (text[at] >= 0xE0) + (text[at] >= 0xF0), len(text))
            code, _ = character(text, at)
            if is_space[code]:
                is_due |= spaces_split
            else:
                if is_due or opens[label]:
                    starts[count], count, is_due = at, count + 1, 0
                kept[size : size + after - at], size = text[at:after], size + after - at
                ends[count - 1], cuts[count] = after, size
            at, label = after, label + 1
        splits[row + 1] = count
    return count
