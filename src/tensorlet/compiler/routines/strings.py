"""Routines that measure, cut, split, join and parse strings."""

import numpy as np

from tensorlet.compiler.routines import NativeRoutine, Result
from tensorlet.compiler.routines.dialect import (
    Addresses,
    Bytes,
    Flags,
    Ints,
    Raw,
    Strings,
    Words,
    little_endian,
    put_word,
)
from tensorlet.compiler.routines.lookups import are_equal

_MINUS, _POINT, _ZERO, _EQUALS = b"-.0="
_QUOTE, _RETURN, _NEWLINE, _SPACE, _TAB = b'"\r\n \t'
_MOST_DIGITS = 18
ONES, HIGH_BITS = 0x0101010101010101, 0x8080808080808080
"""For working on the eight bytes of a word at once."""
SCRATCH = Result([1 << 20], np.uint8, is_cleared=False)
"""Room for a routine to build one string in. It declines a batch that has a longer one."""


@NativeRoutine
def sizes(texts: Strings, lengths: Words) -> int:
    total = 0
    for row in range(len(texts)):
        lengths[row], total = len(texts[row]), total + len(texts[row])
    return total


@NativeRoutine
def check(texts: Strings) -> None:
    """Declines unless all are `bytes`."""
    for row in range(len(texts)):
        assert len(texts[row]) >= 0


@NativeRoutine
def copy_out(addresses: Addresses, texts: Strings) -> None:
    for row in range(len(texts)):
        texts[row] = addresses[row]


@NativeRoutine
def equal(a: Strings, b: Strings, result: Flags) -> None:
    """Either may be one string for all rows."""
    for row in range(len(result)):
        result[row] = are_equal(a[row * (len(a) > 1)], b[row * (len(b) > 1)])


@NativeRoutine
def cut(data: bytes, starts: Words, lengths: Words, pieces: Strings) -> None:
    for row in range(len(pieces)):
        pieces[row] = data[starts[row] : starts[row] + lengths[row]]


@NativeRoutine
def substrings(texts: Strings, position: int, length: int, pieces: Strings) -> None:
    """A negative position counts from the end, and a negative length takes all that is left."""
    for row in range(len(texts)):
        rest = texts[row][position + len(texts[row]) if position < 0 else position :]
        pieces[row] = rest[: len(rest) if length < 0 else min(length, len(rest))]


def _is_space(byte: int) -> int:
    return (byte == _SPACE) | (_TAB <= byte <= _RETURN)


@NativeRoutine
def strip(texts: Strings, stripped: Strings) -> None:
    for row in range(len(texts)):
        text, start, stop = texts[row], 0, len(texts[row])
        while start < stop and _is_space(text[start]):
            start += 1
        while start < stop and _is_space(text[stop - 1]):
            stop -= 1
        stripped[row] = text[start:stop]


@NativeRoutine
def end_to_end(texts: Strings, data: Raw) -> None:
    at = 0
    for row in range(len(texts)):
        at = append(data, at, texts[row])


@NativeRoutine
def cut_like(texts: Strings, data: Raw, pieces: Strings) -> None:
    """Undoes `end_to_end`."""
    at = 0
    for row in range(len(texts)):
        pieces[row], at = data[at : at + len(texts[row])], at + len(texts[row])


@NativeRoutine
def pad_bytes(texts: Strings, width: int, rows: Bytes) -> None:
    for row in range(len(texts)):
        size = min(len(texts[row]), width)
        rows[row * width : row * width + size] = texts[row][:size]


def append(scratch: Bytes, size: int, text: bytes) -> int:
    scratch[size : size + len(text)] = text
    return size + len(text)


@NativeRoutine
def join(texts: Strings, firsts: Words, count: int, step: int, glue: bytes, scratch: Bytes, joined: Strings) -> None:
    """Each result is `count` texts, `step` apart, from one of `firsts` on."""
    for row in range(len(joined)):
        size = 0
        for part in range(count):
            if part and len(glue):
                size = append(scratch, size, glue)
            size = append(scratch, size, texts[firsts[row] + part * step])
        joined[row] = scratch[:size]


@NativeRoutine
def read_decimals(texts: Strings, fractions: int, digits: Words, scales: Words) -> None:
    """Reads a number such as -12.5 as -125 and 10, and -0.0 as 0 and -10. With `fractions`, both are exact doubles."""
    for row in range(len(texts)):
        text, number, scale = texts[row], 0, 0
        negative = text[0] == _MINUS
        assert negative < len(text) <= negative + _MOST_DIGITS
        for at in range(negative, len(text)):
            if text[at] == _POINT:
                assert fractions and not scale and at > negative
                scale = 1
            else:
                assert _ZERO <= text[at] <= _ZERO + 9
                number, scale = number * 10 + text[at] - _ZERO, scale * 10
        assert (number or fractions or not negative) and (number < 1 << 53 or not fractions)
        digits[row], scale = -number if negative else number, max(scale, 1)
        scales[row] = -scale if negative and not number else scale


@NativeRoutine
def write_integers(numbers: Words, scratch: Bytes, texts: Strings) -> None:
    for row in range(len(numbers)):
        rest, at = -numbers[row] if numbers[row] < 0 else numbers[row], len(scratch)
        while rest or at == len(scratch):
            scratch[at - 1], rest, at = _ZERO + rest % 10, rest // 10, at - 1
        if numbers[row] < 0:
            scratch[at - 1], at = _MINUS, at - 1
        texts[row] = scratch[at:]


@NativeRoutine
def write_fixed(numbers: Words, negative: Flags, places: int, scratch: Bytes, texts: Strings) -> None:
    """The last `places` digits of each number, which is not negative, go after the point."""
    for row in range(len(numbers)):
        rest, at, digits = numbers[row], len(scratch), 0
        while rest or digits <= places:
            if digits == places > 0:
                scratch[at - 1], at = _POINT, at - 1
            scratch[at - 1], rest, at, digits = _ZERO + rest % 10, rest // 10, at - 1, digits + 1
        scratch[at - 1] = _MINUS
        texts[row] = scratch[at - negative[row] :]


@NativeRoutine
def read_base64(texts: Strings, values: Ints, scratch: Bytes, results: Strings) -> None:
    """For each of a group's four places, `values` has every character's bits in the group's three bytes, or -1."""
    for row in range(len(texts)):
        text, size, wrong = texts[row], 0, 0
        length = len(text)
        while length and text[length - 1] == _EQUALS:
            length -= 1
        assert length & 3 != 1 and (length == len(text) or len(text) == length + 3 & -4)
        places = values[:1024]
        for at in range(0, length - 3, 4):
            word = little_endian(text, at, 4)
            group = places[word & 255] | places[256 | word >> 8 & 255]
            group |= places[512 | word >> 16 & 255] | places[768 | word >> 24]
            put_word(scratch, size, group)
            size, wrong = size + 3, wrong | group
        group = 0
        for at in range(length & -4, length):
            group |= places[(at & 3) << 8 | text[at]]
        assert wrong | group >= 0
        put_word(scratch, size, group)
        results[row] = scratch[: size + max((length & 3) - 1, 0)]


@NativeRoutine
def write_base64(texts: Strings, pairs: Ints, pad: int, scratch: Bytes, results: Strings) -> None:
    """`pairs` has the two characters for each twelve bits."""
    for row in range(len(texts)):
        text, size = texts[row], 0
        for at in range(0, len(text), 3):
            group = text[at] << 16
            if at + 2 < len(text):
                group |= text[at + 1] << 8 | text[at + 2]
            elif at + 1 < len(text):
                group |= text[at + 1] << 8
            put_word(scratch, size, pairs[group >> 12] | pairs[group & 4095] << 16)
            size += 4
        used = (4 * len(text) + 2) // 3
        put_word(scratch, used, _EQUALS * ONES)
        results[row] = scratch[: size if pad else used]


@NativeRoutine
def decode_utf8(texts: Strings, mark: int, splits: Words, codes: Ints, starts: Words) -> int:
    """Bad bytes that could begin one character become one code: `mark` plus their number. `starts` may be empty."""
    count = 0
    for row in range(len(texts)):
        text, at, splits[row] = texts[row], 0, count
        while at < len(text):
            code, start, at = text[at], at, at + 1
            if code >= 0x80:
                more = 1 + (code >= 0xE0) + (code >= 0xF0)
                low = 0xA0 if code == 0xE0 else 0x90 if code == 0xF0 else 0x80
                high = 0x9F if code == 0xED else 0x8F if code == 0xF4 else 0xBF if 0xC2 <= code < 0xF4 else 0
                code &= 0x3F >> more
                while more and at < len(text) and low <= text[at] <= high:
                    code, more, at, low, high = code << 6 | text[at] & 0x3F, more - 1, at + 1, 0x80, 0xBF
                code = mark + at - start if more else code
            if len(starts):
                starts[count] = start
            codes[count], count = code, count + 1
    splits[len(texts)] = count
    return count


@NativeRoutine
def split_csv(records: Strings, delimiter: int, count: int, scratch: Bytes, fields: Strings) -> None:
    """Each record must have `count` fields, which may be quoted. `fields` has a row for each column."""
    for row in range(len(records)):
        record, at = records[row], 0
        assert len(record)
        for column in range(count):
            start = at
            if at < len(record) and record[at] == _QUOTE:
                size, at = 0, at + 1
                while record[at] != _QUOTE or (at + 1 < len(record) and record[at + 1] == _QUOTE):
                    scratch[size], size, at = record[at], size + 1, at + 1 + (record[at] == _QUOTE)
                fields[column * len(records) + row], at = scratch[:size], at + 1
            else:
                while at < len(record) and record[at] != delimiter:
                    assert record[at] != _QUOTE
                    assert record[at] != _RETURN
                    assert record[at] != _NEWLINE
                    at += 1
                fields[column * len(records) + row] = record[start:at]
            assert at == len(record) if column == count - 1 else record[at] == delimiter
            at += 1
