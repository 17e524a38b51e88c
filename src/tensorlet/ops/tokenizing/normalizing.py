"""Unicode's normal forms and case folding, with offsets. Bytes that are not UTF-8 pass through."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import unicodedata2 as unicode

from tensorlet.base.caches import Bounded
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.core.signatures import as_bytes, as_text
from tensorlet.ops.checks import of_kind
from tensorlet.ops.rules import fixed, like_input
from tensorlet.ops.text.bytestrings import items, strings
from tensorlet.ops.tokenizing.batches import rows_of
from tensorlet.ops.tokenizing.properties import NEWER, ranges_of

_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_LEADING_JAMO, _VOWEL_JAMO, _TRAILING_JAMO = range(0x1100, 0x1113), range(0x1161, 0x1176), range(0x11A8, 0x11C3)
_SYLLABLES, _OPEN_SYLLABLES = range(0xAC00, 0xD7A4), range(0xAC00, 0xD7A4, 28)


def _form(name: str) -> str:
    if name.upper() not in _FORMS:
        raise invalid(f"normalization_form must be one of {', '.join(_FORMS)}, got {name!r}")
    return name.upper()


@host_op("NormalizeUTF8", shape=like_input, lacks=NEWER)
def normalize(context: Context, x: np.ndarray, *, normalization_form: str) -> np.ndarray:
    form = _form(normalization_form)
    texts = [text if text.isascii() else as_bytes(unicode.normalize(form, as_text(text))) for text in items(x)]
    return strings(texts, x.shape)


@cache
def _members(members: str) -> str:
    return "".join(chr(code) for run in ranges_of(members) for code in range(*run))


def _lowered(character: str) -> str:
    import regex

    if regex.match(r"\p{Default_Ignorable_Code_Point}", character):
        return ""
    if (folded := character.casefold()) != character or not regex.match(r"\p{Changes_When_Casefolded}", character):
        return folded
    small = regex.search(f"(?i){character}", _members(r"\p{Lowercase}"))  # it is newer than this Python
    return small[0] if small else character


class _CaseFolding(Bounded[int, str]):
    """Unicode's NFKC_Casefold of single characters, as a table for `str.translate`."""

    def __missing__(self, code: int) -> str:
        before, text = "", chr(code)
        while text != before:
            before, text = text, unicode.normalize("NFKC", "".join(map(_lowered, unicode.normalize("NFKD", text))))
        return self.add(code, text)


_FOLDING = _CaseFolding(1 << 16)


def _folded(text: bytes) -> bytes:
    return as_bytes(unicode.normalize("NFC", as_text(text).translate(_FOLDING)))


@host_op("CaseFoldUTF8", shape=like_input, lacks=NEWER)
def case_fold(context: Context, x: np.ndarray) -> np.ndarray:
    return strings([text.lower() if text.isascii() else _folded(text) for text in items(x)], x.shape)


@cache
def _composing() -> tuple[set[int], set[int]]:
    """The characters that compose with a later one, and those that compose with an earlier one."""
    firsts, seconds = {*_LEADING_JAMO, *_OPEN_SYLLABLES}, {*_VOWEL_JAMO, *_TRAILING_JAMO}
    for character in _members(r"\p{Decomposition_Type=Canonical}"):
        parts = unicode.decomposition(character).split()
        if len(parts) == 2 and unicode.normalize("NFC", character) == character:
            firsts.add(int(parts[0], 16))
            seconds.add(int(parts[1], 16))
    return firsts, seconds


class _Edges(NamedTuple):
    """Whether normalizing leaves what is before a character, and what is after it, independent of it."""

    starts: bool
    ends: bool
    last_class: int


@lru_cache(1 << 12)
def _edges(character: str, form: str) -> _Edges:
    parts = unicode.normalize(form.replace("C", "D"), character)
    starts, last_class = not unicode.combining(parts[0]), unicode.combining(parts[-1])
    if form.endswith("D"):
        return _Edges(starts, last_class <= 1, last_class)
    firsts, seconds = _composing()
    starts &= ord(parts[0]) not in seconds
    if len(parts) == 1:
        return _Edges(starts, starts and ord(parts) not in firsts, last_class)
    own = unicode.normalize(form, character)
    is_settled = not all(map(unicode.combining, parts)) and (own == character or last_class <= 1)
    is_closed = all(unicode.normalize(form, own + chr(second)) == own + chr(second) for second in seconds)
    return _Edges(starts, is_settled and is_closed, last_class)


def _stretches(text: str, form: str) -> Iterator[str]:
    """The parts of a text that ICU normalizes one by one, and so reports as one change each."""
    start, has_ended, highest = 0, False, 0
    for at, character in enumerate(text):
        edges = _edges(character, form)
        if at and (edges.starts or has_ended):
            yield text[start:at]
            start, highest = at, 0
        highest = max(highest, edges.last_class) if edges.last_class else 0
        has_ended = edges.ends and (highest <= 1 or form.endswith("C"))
        if ord(character) in _TRAILING_JAMO and at - start <= 2 and form.endswith("C"):
            composed = unicode.normalize("NFC", text[start : at + 1])
            has_ended = len(composed) == 1 and ord(composed) in _SYLLABLES
    yield text[start:]


class OffsetMap(NamedTuple):
    """The start and end of each change, in the result and in the source. The first is an empty one at 0."""

    starts: list[int]
    changes: list[tuple[int, int, int]]
    """The end in the result, and the start and end in the source."""
    source_size: int

    def source_of(self, offset: int) -> int:
        """An offset inside a change goes to that change's end."""
        index = bisect_right(self.starts, offset := max(offset, 0)) - 1
        end, source_start, source_end = self.changes[index]
        if offset == self.starts[index]:
            return source_start
        return min(source_end + max(offset - end, 0), self.source_size)


def _with_map(text: bytes, form: str) -> tuple[bytes, OffsetMap]:
    found, result = OffsetMap([0], [(0, 0, 0)], len(text)), as_bytes(unicode.normalize(form, as_text(text)))
    at, source = 0, 0
    for stretch in _stretches(as_text(text), form) if result != text else ():
        old, new = as_bytes(stretch), as_bytes(unicode.normalize(form, stretch))
        if new != old:
            found.starts.append(at)
            found.changes.append((at + len(new), source, source + len(old)))
        at, source = at + len(new), source + len(old)
    return result, found


@host_op("NormalizeUTF8WithOffsetsMap", shape=like_input, lacks=NEWER)
def normalize_with_map(context: Context, x: np.ndarray, *, normalization_form: str) -> tuple[np.ndarray, np.ndarray]:
    form = _form(normalization_form)
    pairs = [_with_map(text, form) for text in items(x)]
    return strings((text for text, _ in pairs), x.shape), np.fromiter((m for _, m in pairs), object).reshape(x.shape)


@host_op("FindSourceOffsets", shape=fixed([None]))
def find_source_offsets(context: Context, maps: np.ndarray, offsets: np.ndarray, splits: np.ndarray) -> np.ndarray:
    rows = [row for row in rows_of(offsets.ravel().tolist(), splits) if row]
    if len(rows) != maps.size:
        raise invalid(f"There are {maps.size} maps of offsets, but {len(rows)} rows that have offsets")
    sources = [map(of_kind(one, OffsetMap, "a map of offsets").source_of, row) for one, row in zip(maps.flat, rows)]
    return np.array([source for row in sources for source in row], np.int64)
