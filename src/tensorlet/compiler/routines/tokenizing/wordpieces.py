"""Routines that cut words into the longest pieces of a vocabulary.

The vocabulary is a tree with a node for each beginning of a piece, in an open-addressed table. A node is its place
there, and has two numbers: its parent and byte, and the piece that ends at it, counted from 1. Node 0 is the root.
"""

from tensorlet.compiler.routines.dialect import Words, unlocked
from tensorlet.compiler.routines.tokenizing import TextRoutine
from tensorlet.compiler.routines.tokenizing.characters import character, note

UNKNOWN_WORD, LONG_WORD, UNKNOWN_CHARACTER = -1, -2, -3
_NO_NODE = -1
_MULTIPLIER = 0x5BD1E995
_LONGEST_SEARCH = 1000


def _place(nodes: Words, edge: int) -> int:
    """The place of the node that `edge` leads to, or else the free one where it belongs."""
    at, step = ((edge ^ edge >> 31) & 0x7FFFFFFF) * _MULTIPLIER >> 15 & len(nodes) - 2, 0
    while not at or (nodes[at] and nodes[at] != edge):
        step += 2
        assert step < _LONGEST_SEARCH
        at = at + step & len(nodes) - 2
    return at


def _descend(nodes: Words, node: int, text: bytes, start: int, stop: int) -> int:
    for at in range(start, stop):
        node = _place(nodes, (node + 1) << 8 | text[at])
        if not nodes[node]:
            return _NO_NODE
    return node


@TextRoutine
@unlocked
def grow_tree(data: bytes, bounds: Words, nodes: Words) -> int:
    """`nodes` is a power of two of zeros. Returns whether that was enough to leave half of them free."""
    room = len(nodes) // 4
    for row in range(len(bounds) - 1):
        node = 0
        for at in range(bounds[row], bounds[row + 1]):
            edge = (node + 1) << 8 | data[at]
            node = _place(nodes, edge)
            nodes[node], room = edge, room - (nodes[node] == 0)
            if not room:
                return 0
        nodes[node + 1] = row + 1
    return 1


def _longest_piece(nodes: Words, node: int, text: bytes, at: int, most_characters: int) -> tuple[int, int]:
    """The piece, and where it ends. If there is none, that is after one character."""
    piece, end, count = UNKNOWN_CHARACTER, 0, 0
    while at < len(text):
        _, after = character(text, at)
        if node != _NO_NODE:
            node = _descend(nodes, node, text, at, after)
        at, count = after, count + 1
        if count == 1:
            end = at
        if node != _NO_NODE and nodes[node + 1]:
            piece, end = nodes[node + 1] - 1, at
        if node == _NO_NODE or count == most_characters:
            break
    return piece, end


@TextRoutine
@unlocked
def cut_words(
    data: bytes,
    bounds: Words,
    nodes: Words,
    marker: bytes,
    most_bytes: int,
    most_characters: int,
    keeps_characters: int,
    pieces: Words,
    starts: Words,
    ends: Words,
    splits: Words,
) -> int:
    """All but a word's first piece begin with `marker` in the vocabulary."""
    count, marked = 0, _descend(nodes, 0, marker, 0, len(marker))
    for row in range(len(bounds) - 1):
        text, at, first = data[bounds[row] : bounds[row + 1]], 0, count
        if len(text) > most_bytes:
            pieces[count], at = LONG_WORD, len(text)
            count = note(starts, ends, count, 0, at)
        while at < len(text):
            piece, end = _longest_piece(nodes, marked if at else 0, text, at, most_characters)
            if piece == UNKNOWN_CHARACTER and not keeps_characters:
                piece, count, at, end = UNKNOWN_WORD, first, 0, len(text)
            pieces[count] = piece
            count, at = note(starts, ends, count, at, end), end
        splits[row + 1] = count
    return count
