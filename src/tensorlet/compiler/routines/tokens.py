"""Routines that split strings into tokens, and join tokens into n-grams."""

from tensorlet.compiler.routines import NativeRoutine
from tensorlet.compiler.routines.dialect import Bytes, Strings, Words, little_endian
from tensorlet.compiler.routines.strings import HIGH_BITS, ONES, append


def _next_mark(text: bytes, at: int, is_mark: bytes) -> int:
    """Or the text's end. A lone mark is sought in eight bytes at a time."""
    while len(is_mark) > 256 and at + 8 <= len(text):
        word = little_endian(text, at, 8) ^ is_mark[256] * ONES
        zeros = word - ONES & (word ^ -1) & HIGH_BITS
        if zeros:
            return at + (((zeros & -zeros) >> 7) * 0x0001020304050607 >> 56)
        at += 8
    while at < len(text) and not is_mark[text[at]]:
        at += 1
    return at


@NativeRoutine
def count_tokens(texts: Strings, is_mark: bytes, keep_empty: int, counts: Words) -> int:
    """`is_mark` is 1 for each byte that separates tokens, and 0 for the others. Then comes the mark, if it is lone."""
    total = 0
    for row in range(len(texts)):
        text, count, in_token = texts[row], 0, keep_empty
        start = 0
        while len(is_mark) > 256 and keep_empty and start + 8 <= len(text):
            word = little_endian(text, start, 8) ^ is_mark[256] * ONES
            others = ((word & 0x7F * ONES) + 0x7F * ONES | word) & HIGH_BITS
            count, start = count + 8 - ((others >> 7) * ONES >> 56), start + 8
        for at in range(start, len(text)):
            mark = is_mark[text[at]]
            count, in_token = count + (mark & in_token), mark ^ 1 | keep_empty
        counts[row] = count + in_token
        total += counts[row]
    return total


@NativeRoutine
def split(texts: Strings, is_mark: bytes, keep_empty: int, tokens: Strings) -> None:
    count = 0
    for row in range(len(texts)):
        text, start = texts[row], 0
        while start <= len(text):
            stop = _next_mark(text, start, is_mark)
            if stop > start or keep_empty:
                tokens[count] = text[start:stop]
                count += 1
            start = stop + 1


@NativeRoutine
def split_bytes(texts: Strings, single_bytes: Strings, tokens: Strings) -> None:
    count = 0
    for row in range(len(texts)):
        text = texts[row]
        for at in range(len(text)):
            tokens[count], count = single_bytes[text[at]], count + 1


@NativeRoutine
def ngrams(
    data: Strings, lengths: Words, forms: Words, marks: Strings, scratch: Bytes, splits: Words, grams: Strings
) -> int:
    """Counts them, and makes them unless `grams` is empty. `marks` are the separator and the left and right padding.

    `forms` has the width and the padding of each kind, and last the padding of a row that is too short for any, or -1.
    """
    count, start = 0, 0
    for row in range(len(lengths) if len(data) else 0):  # TensorFlow pads no row if all are empty
        tokens = data[start : start + lengths[row]]
        for form in range(0, len(forms), 2):
            pad, width = forms[len(forms) - 1], forms[form]
            if form < len(forms) - 1:
                pad = forms[form + 1]
            elif pad >= 0 and count == splits[row] and len(tokens):
                width = len(tokens) + 2 * pad
            else:
                break
            many = max(len(tokens) + 2 * pad - width + 1, 0)
            for gram in range(many if len(grams) else 0):
                size = 0
                for at in range(gram - pad, gram - pad + width):
                    if at > gram - pad:
                        size = append(scratch, size, marks[0])
                    if 0 <= at < len(tokens):
                        size = append(scratch, size, tokens[at])
                    else:
                        size = append(scratch, size, marks[1 if at < 0 else 2])
                grams[count + gram] = scratch[:size]
            count += many
        splits[row + 1], start = count, start + len(tokens)
    return count
