"""Routines that search the double-array tries in which the "fast" models hold their strings.

A node is a place in an array of 32-bit units. A unit has the byte that leads to it in bits 0 to 7, whether a string
ends there in bit 8, and above that a number which, with the next byte, gives the child's place. In place of the child
for byte 0 is the string's value. The array comes from a model, so nothing about it is trusted.
"""

from tensorlet.compiler.routines.dialect import Bytes, Flags, Ints, Reals, Words, unlocked
from tensorlet.compiler.routines.tokenizing import TextRoutine
from tensorlet.compiler.routines.tokenizing.characters import character, note

NONE = -1
_SPACE = 0x20
_CHANGES = 1 << 30


def _base(trie: Ints, node: int) -> int:
    unit = trie[node] & 0xFFFFFFFF
    return node ^ unit >> 10 << (unit >> 6 & 8)


def child(trie: Ints, node: int, byte: int) -> int:
    place = _base(trie, node) ^ byte
    return place if place < len(trie) and trie[place] & 0x800000FF == byte else NONE


def descend(trie: Ints, node: int, text: bytes, start: int, stop: int) -> int:
    for at in range(start, stop):
        node = child(trie, node, text[at])
        if node == NONE:
            break
    return node


def value(trie: Ints, node: int) -> int:
    return trie[_base(trie, node)] & 0x7FFFFFFF if node != NONE and trie[node] & 0x100 else NONE


def _next_match(trie: Ints, node: int, text: bytes, at: int) -> tuple[int, int]:
    """Goes on to the next node at which a string ends, and says where in the text that is."""
    while at < len(text):
        node, at = child(trie, node, text[at]), at + 1
        if node == NONE or trie[node] & 0x100:
            return node, at
    return NONE, at


@TextRoutine
@unlocked
def rewrite_characters(
    data: bytes, bounds: Words, trie: Ints, of_zero: int, pool: Bytes, out: Bytes, sources: Words, splits: Words
) -> int:
    """A character's value says whether it changes, and to which part of `pool`. Nothing is written past `out`.

    `sources`, unless it is empty, gets the offset that each byte came from, and after each string that string's length.
    """
    size = 0
    for row in range(len(bounds) - 1):
        text, at = data[bounds[row] : bounds[row + 1]], 0
        while at < len(text):
            code, after = character(text, at)
            found = value(trie, descend(trie, 0, text, at, after)) if code else of_zero & 0x7FFFFFFF
            changes = (found != NONE) & (found & _CHANGES != 0)
            for index in range(found & 63 if changes else after - at):
                if size < len(out):
                    out[size] = pool[(found >> 6 & 0xFFFFFF) + index] if changes else text[at + index]
                    if len(sources):
                        sources[size + row] = at if changes else at + index
                size += 1
            at = after
        if len(sources) and size <= len(out):
            sources[size + row] = len(text)
        splits[row + 1] = size
    return size


@TextRoutine
@unlocked
def rewrite_longest(data: bytes, bounds: Words, trie: Ints, pool: Bytes, out: Bytes, splits: Words) -> int:
    """Replaces the longest match at each place by what is in `pool` from its value up to a zero byte.

    It gives up, with -1, once `out` is full.
    """
    size = 0
    for row in range(len(bounds) - 1):
        text, at = data[bounds[row] : bounds[row + 1]], 0
        while at < len(text):
            node, end, source, after = 0, at, NONE, at + 1
            while node != NONE:
                node, end = _next_match(trie, node, text, end)
                if node != NONE:
                    source, after = value(trie, node), end
            while source == NONE or pool[source]:
                if size == len(out):
                    return -1
                out[size], size = text[at] if source == NONE else pool[source], size + 1
                if source == NONE:
                    break
                source += 1
            at = after
        splits[row + 1] = size
    return size


def _offer(best: Reals, paths: Words, end: int, start: int, piece: int) -> None:
    """Takes the path whose score is in the last place of `best`, if it is the first or the best way to `end`."""
    if paths[2 * end] == NONE or best[end] < best[len(best) - 1]:
        best[end], paths[2 * end], paths[2 * end + 1] = best[len(best) - 1], start, piece


@TextRoutine
@unlocked
def likeliest_pieces(
    data: bytes,
    bounds: Words,
    trie: Ints,
    scores: Reals,
    unknown: int,
    penalty: Reals,
    best: Reals,
    paths: Words,
    pieces: Words,
    splits: Words,
) -> int:
    """The pieces of each string, last first, whose scores have the highest sum. A run of unknown bytes is one piece.

    `best` and `paths` are room for each offset's score, and for the offset and piece that lead to it.
    """
    count = 0
    for row in range(len(bounds) - 1):
        text = data[bounds[row] : bounds[row + 1]]
        for at in range(2 * len(text) + 2):
            paths[at] = NONE
        for at in range(len(text)):
            if at and paths[2 * at] == NONE:
                continue
            if unknown >= 0:
                best[len(best) - 1] = best[at] + penalty[0]
                _offer(best, paths, at + 1, paths[2 * at] if paths[2 * at + 1] == unknown else at, unknown)
            node, end = 0, at
            while node != NONE:
                node, end = _next_match(trie, node, text, end)
                if node != NONE:
                    best[len(best) - 1] = best[at] + scores[value(trie, node)]
                    _offer(best, paths, end, at, value(trie, node))
        at = len(text)
        while paths[2 * at] != NONE:
            pieces[count], count, at = paths[2 * at + 1], count + 1, paths[2 * at]
        splits[row + 1] = count
    return count


@TextRoutine
@unlocked
def longest_phrases(
    data: bytes, bounds: Words, trie: Ints, stops: Flags, phrases: Words, starts: Words, ends: Words, splits: Words
) -> int:
    """Matches whole words, which have one space between them. A match that ends at one of `stops` is not extended."""
    count = 0
    for row in range(len(bounds) - 1):
        text, at = data[bounds[row] : bounds[row + 1]], 0
        while at < len(text):
            node, end, phrase, after = 0, at, NONE, at
            while node != NONE and (phrase == NONE or not stops[bounds[row] + after - 1]):
                node, end = _next_match(trie, node, text, end)
                if node != NONE and (end == len(text) or text[end] == _SPACE):
                    phrase, after = value(trie, node), end
            while after < len(text) and text[after] != _SPACE:
                after += 1
            phrases[count] = phrase
            count, at = note(starts, ends, count, at, after), after + 1
        splits[row + 1] = count
    return count
