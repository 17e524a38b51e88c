"""The routine that runs a "fast" WordPiece model, which reads each byte once.

Where a node of the trie has no child for a character, `links` has the node to go on from, and the part of `pool` that
lists the pieces which are then finished. A piece is packed as its length less 1, its id from bit 8, and in bit 30
whether it begins with the marker of a word's later pieces.
"""

from tensorlet.compiler.routines.dialect import Flags, Ints, Words, unlocked
from tensorlet.compiler.routines.tokenizing import TextRoutine
from tensorlet.compiler.routines.tokenizing.characters import character, note
from tensorlet.compiler.routines.tokenizing.tries import NONE, descend, value

SPACE, ALONE = 1, 2
"""Kinds of character. Punctuation and Chinese characters are words by themselves."""
MARKED_ROOT, END_OF_PUNCTUATION, MOST_BYTES, MARKER_SIZE, UNKNOWN_ID = range(5)
"""The places of the model's `numbers`."""
_ID_BITS = 0x3FFFFF


def _add(out: tuple, count: int, word: tuple, piece: int) -> int:
    (ids, starts, ends, is_later), (start, first, marker_size) = out, word
    size = (piece & 0xFF) + 1
    if count > first:
        start = ends[count - 1]
    elif piece & 1 << 30:
        size += marker_size
    ids[count], is_later[count] = (piece & 0x7FFFFFFF) >> 8 & _ID_BITS, count > first
    return note(starts, ends, count, start, start + size)


def _fall_back(out: tuple, count: int, word: tuple, model: tuple, node: int) -> tuple[int, int]:
    """Adds the pieces that are finished at a node, and gives the next node. That is `NONE` if no pieces fit."""
    trie, links, pool = model
    piece, link, listed = value(trie, node), links[2 * node], links[2 * node + 1] & 0xFFFFFFFF
    if piece != NONE:
        assert link >= 0
        return link, _add(out, count, word, piece)
    if link < 0:
        return NONE, count
    for at in range(listed >> 8, (listed >> 8) + (listed & 0xFF) + 1):
        count = _add(out, count, word, pool[at])
    return link, count


def _finish(
    out: tuple, count: int, word: tuple, model: tuple, node: int, numbers: Words, of_marker: Ints, settled: int
) -> int:
    """Adds the rest of a word's pieces, or gives `NONE`. A word that is only the marker has `of_marker`."""
    if node == numbers[MARKED_ROOT] and count == settled:
        if len(of_marker) == 1 and (of_marker[0] & 0x7FFFFFFF) >> 8 & _ID_BITS == numbers[UNKNOWN_ID]:
            return NONE
        for at in range(len(of_marker)):
            count = _add(out, count, word, of_marker[at])
    while node != numbers[MARKED_ROOT] and node != numbers[END_OF_PUNCTUATION]:
        node, count = _fall_back(out, count, word, model, node)
        if node == NONE:
            return NONE
    return count


def _word_end(text: bytes, at: int, kinds: bytes) -> tuple[int, int]:
    """Where the word ends, and where to go on."""
    while at < len(text):
        code, after = character(text, at)
        if kinds[code]:
            return at, after if kinds[code] == SPACE else at
        at = after
    return at, at


@TextRoutine
@unlocked
def cut_texts(
    data: bytes,
    bounds: Words,
    trie: Ints,
    links: Ints,
    pool: Ints,
    of_marker: Ints,
    numbers: Words,
    kinds: bytes,
    is_later: Flags,
    ids: Words,
    starts: Words,
    ends: Words,
    splits: Words,
) -> int:
    """With no `kinds` of character, each string is one word."""
    out, model, count = (ids, starts, ends, is_later), (trie, links, pool), 0
    for row in range(len(bounds) - 1):
        text, at, settled, kind, previous = data[bounds[row] : bounds[row + 1]], 0, count, 0, 0
        while at < len(text):
            start, node, after = at, 0, at
            word = start, count, numbers[MARKER_SIZE]
            while at < len(text):
                after = at + 1
                if len(kinds):
                    code, after = character(text, at)
                    previous, kind = kind, kinds[code]
                if after - start > numbers[MOST_BYTES]:
                    break
                found, link = descend(trie, node, text, at, after), node
                while found == NONE:
                    link, count = _fall_back(out, count, word, model, node)
                    if link == NONE:
                        break
                    node, found = link, descend(trie, link, text, at, after)
                if found == NONE:
                    break
                node, at = found, after
            end, total = at, count
            if at < len(text) and not kind and (previous != ALONE or not at):
                end, at, total = len(text), len(text), NONE
                if len(kinds):
                    end, at = _word_end(text, after, kinds)
            elif at == start and kind != SPACE:
                end, at, total = after, after, NONE
            else:
                if node:
                    total = _finish(out, count, word, model, node, numbers, of_marker, settled)
                if at < len(text) and kind == SPACE:
                    at = after
            if total == NONE:
                ids[settled], is_later[settled] = numbers[UNKNOWN_ID], 0
                count, settled = note(starts, ends, settled, start, end), settled + 1
            elif node:
                count, settled = total, total
        splits[row + 1] = count
    return count
