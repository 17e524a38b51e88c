"""Finding where sentences may end: at terminal punctuation, and the closing brackets after it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial

import numpy as np

from tensorlet.compiler.routines.tokenizing.characters import character
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.ops.checks import require_shape
from tensorlet.ops.rules import fixed
from tensorlet.ops.sparse.partitions import splits_of
from tensorlet.ops.text.bytestrings import items
from tensorlet.ops.text.regexes import Regex
from tensorlet.ops.tokenizing.batches import rows_of
from tensorlet.ops.tokenizing.properties import NEWER, SPACES, kinds_of, ranges_of

_TERMINAL = r"\p{Sentence_Break=ATerm}\p{Sentence_Break=STerm}\u055c\u055e\u17d4\u037e\u2026"
_OPENING = r"\p{Line_Break=OP}<\ufd3e"
_CLOSING = r"\p{Line_Break=CL}\p{Line_Break=CP}>\ufd3f"
_PUNCTUATION = r"\p{P}\p{Dash}\p{Hyphen}`<>~\u166d"
_ELLIPSES = (b"...", "\u2026".encode())
_EMOTICONS = r"""
:(:) :) :( :o) :] :3 :> =] =) :} :^) :-D :-))))) :-)))) :-))) :-)) :-) >:[ :-( :-c :c :-< :< :-[ :[ :{ ;( :-|| :@ >:(
:'-( :'( :'-) :') D:< >:O :-O :-o :* :-* :^* ;-) ;) *-) *) ;-] ;] ;^) :-, >:P :-P :p =p :-p :P =P ;p ;-p ;P ;-P >:\ >:/
:-/ :-. :/ :\ =/ =\ :| :-| :$ :-# :# O:-) 0:-) 0:) 0;^) >:) >;) >:-) }:-) }:) 3:-) >_>^ ^<_< |;-) |-O :-J :-& :& #-) <3
8-) ^_^ :D =D O=) }=) B) B-) =| -_- o_o; u_u :-\ :s :S :-s :-S ;* ;-*=( >.< >:-( >=( ;_; T_T ='( >_< D: :o =o o.o :O =O
O.O x_x X-( X( X-o X-O :X) (=^.^=) (=^..^=) =^_^= -<@% (]:{ <\3 ~@~ 8'( XD DX
"""
"""Those that TensorFlow Text finds in a document. The first that fits counts."""
_PAUSES = "|".join(map(re.escape, [*_EMOTICONS.split(), "...", "\u2026"]))
_PAUSE = re.compile(_PAUSES.encode())
_IS_EMOTICON, _IS_ACRONYM = 0x80, 0x100
"""Properties of a token."""
_HAS_TERMINAL, _HAS_SEVERAL, _HAS_CLOSING, _IS_BRACKETED = 1, 2, 4, 8
"""Properties of a fragment."""

Fragment = tuple[int, int, int, int]
"""Its start, end, properties and terminal mark."""


def _columns(rows: list[list[Fragment]]) -> tuple[np.ndarray, ...]:
    fragments = np.array([fragment for row in rows for fragment in row], np.int64).reshape(-1, 4)
    return *fragments.T, np.array([len(row) for row in rows], np.int64)


@cache
def _ending() -> Regex:
    """Its groups are the terminal marks, and the closing ones."""

    def spelled(members: str) -> str:
        return "[" + "".join(rf"\x{{{start:x}}}-\x{{{stop - 1:x}}}" for start, stop in ranges_of(members)) + "]"

    terminal, closing = f"{_PAUSES}|{spelled(_TERMINAL)}", spelled(_CLOSING)
    first = rf"{terminal}|(?:[A-Z]\.){{2,}}"
    return Regex(f"((?:{first})(?:{terminal})*)((?:{closing}(?:{_PAUSES}|{closing})*)?)".encode())


def _is_at(members: str, text: bytes, at: int) -> bool:
    return bool(kinds_of(members)[character(text, at)[0]])


def _has_several(text: bytes, mark: int, stop: int) -> bool:
    at = pause.end() if (pause := _PAUSE.match(text, mark)) else mark + 1
    while at < stop:
        if pause := _PAUSE.match(text, at):
            at = pause.end()
        elif _is_at(_PUNCTUATION, text, at):
            return True
        else:
            at += 1
    return False


def _in_document(text: bytes) -> Iterator[Fragment]:
    start, view = 0, memoryview(text)
    while start < len(text):
        if _is_at(SPACES, text, start):
            start += 1  # as in TensorFlow, even if it has more bytes
            continue
        _, marks, closers = _ending().search(view[start:])
        if marks[0] < 0:
            yield start, len(text), 0, -1
            return
        mark, middle, end = start + marks[0], start + marks[1], start + closers[1]
        pause = next((at for at in range(middle, mark, -1) if _PAUSE.match(text, at)), middle)
        properties = _HAS_TERMINAL | _HAS_SEVERAL * _has_several(text, mark, middle) | _HAS_CLOSING * (end > middle)
        yield start, end, properties, mark if pause == middle else pause
        start = end


@host_op("SentenceFragmentsV2", shape=fixed([None]), lacks=NEWER)
def fragments_of_documents(context: Context, x: np.ndarray) -> tuple[np.ndarray, ...]:
    return _columns([list(_in_document(text)) for text in items(x)])


def _is_one(word: bytes, members: str) -> bool:
    return bool(word) and character(word, 0)[1] == len(word) and _is_at(members, word, 0)


@lru_cache(1 << 12)
def _letter(word: bytes, properties: int) -> str:
    """A token's part in `_TOKEN_ENDING`."""
    is_one = partial(_is_one, word)
    if properties & _IS_EMOTICON or word in _ELLIPSES:
        return "E" if is_one(_CLOSING) else "e"
    if is_one(_TERMINAL):
        return "B" if is_one(_CLOSING) else "t" if is_one(_PUNCTUATION) else "s"
    if properties & _IS_ACRONYM and word.endswith(b"."):
        return "a"
    return "C" if is_one(_CLOSING) else "w"


_TOKEN_ENDING = re.compile(r"([aeEtsB][eEtsB]*)((?:C[CBeE]*)?)|\Z")
"""An acronym, a pause (an ellipsis or emoticon), a terminal mark or symbol, a closing mark, or both of the last two.

Capitals close a bracket.
"""


def _in_tokens(tokens: list[tuple[bytes, int]]) -> Iterator[Fragment]:
    letters, start, is_bracketed = "".join(_letter(*token) for token in tokens), 0, False
    for found in _TOKEN_ENDING.finditer(letters):
        if openings := [at for at in range(start, found.end()) if _is_one(tokens[at][0], _OPENING)]:
            is_bracketed = openings[-1] == start
        if marks := found[1]:
            closes = bool(found[2]) * (_HAS_CLOSING | _IS_BRACKETED * is_bracketed)
            skipped = (marks.lower().rfind("e") + 1) % len(marks)
            has_several = "t" in marks[1:] or "B" in marks[1:]
            yield start, found.end(), _HAS_TERMINAL | _HAS_SEVERAL * has_several | closes, found.start() + skipped
        elif start < len(letters):
            yield start, len(letters), 0, -1
        start = found.end()


@host_op(
    "SentenceFragments",
    shape=fixed([None]),
    limits={"input_encoding": ("UTF-8", "utf-8")},
    ignores=("errors", "replacement_char", "replace_control_characters"),
    lacks=NEWER,
)
def fragments_of_tokens(
    context: Context, lengths: np.ndarray, starts: np.ndarray, ends: np.ndarray, words: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, ...]:
    if lengths.ndim != 1 or (lengths < 0).any():
        raise invalid(f"row_lengths must be a vector of counts, got {lengths}")
    for part in (starts, ends, words, kinds):
        require_shape(part, [lengths.sum()], "each list of the tokens")
    rows = rows_of(list(zip(items(words), kinds.tolist())), splits_of(lengths))
    return _columns([list(_in_tokens(row)) for row in rows])
