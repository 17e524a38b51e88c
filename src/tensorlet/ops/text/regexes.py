"""Regular expressions, in RE2's syntax and with its guarantee of linear time.

RE2's binding costs a call per match. So a literal or a character class is replaced over the whole batch at once, and
other patterns run natively as automata where they can. RE2 takes the rest, such as rewrites that name a group.
"""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import compress, repeat
from typing import Any

import numpy as np

from tensorlet.compiler import routines
from tensorlet.compiler.routines import NativeRoutine, Result, regexes
from tensorlet.compiler.routines.strings import SCRATCH
from tensorlet.compiler.routines.tokenizing.characters import BAD
from tensorlet.core.arrays import Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import host_op, traced
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.rules import like_input
from tensorlet.ops.text.bytestrings import items, scratch, strings
from tensorlet.ops.text.regex_automata import CHARACTER, PLAIN, Automaton, automaton

_LITERAL = re.compile(rf"{PLAIN}+")
_ONE_CLASS = re.compile(rf"(?P<group>\()?{CHARACTER}(?:\|{CHARACTER})*(?(group)\))")
_RUN_OF_CLASS = re.compile(rf"(?P<group>\()?{CHARACTER}\+(?(group)\))")
_ASCII = bytes(range(128))
_NO_MATCH = (-1, -1)


class Regex:
    def __init__(self, pattern: bytes) -> None:
        import re2

        options = re2.Options()
        options.log_errors = False
        # The public wrapper is several times slower per match, and steps over empty matches unlike RE2's own replace.
        compiled = re2._re2.RE2(pattern, options)
        if not compiled.ok():
            raise invalid(f"Invalid pattern: {pattern!r}, error: {compiled.error().decode(errors='replace')}")
        self._match, self._anchors = compiled.Match, re2._re2.RE2.Anchor
        self.groups = compiled.NumberOfCapturingGroups()
        source = pattern.decode(errors="replace")
        self.literal = re.sub(rb"\\(.)", rb"\1", pattern) if _LITERAL.fullmatch(source) else None
        self.repeats = bool(_RUN_OF_CLASS.fullmatch(source))
        self.members: bytes | None = None
        """For a pattern that is one character class, or a run of one: its ASCII characters."""
        if self.repeats or _ONE_CLASS.fullmatch(source):
            self.members = self.ascii_matches()
        self._pattern = pattern
        self._automata: dict[bool, Automaton | None] = {}

    def search(self, text: bytes | memoryview) -> list[tuple[int, int]]:
        """The spans of the first match and of its groups. One that is absent is (-1, -1)."""
        return self._match(self._anchors.UNANCHORED, text, 0, len(text))

    def matches(self, text: bytes | memoryview) -> bool:
        return self._match(self._anchors.ANCHOR_BOTH, text, 0, len(text))[0] != _NO_MATCH

    def ascii_matches(self) -> bytes:
        return bytes(compress(_ASCII, self._full_match([bytes([code]) for code in _ASCII])))

    def _automaton(self, routine: NativeRoutine, size: int, whole: bool) -> Automaton | None:
        if not routine.ready(size):
            return None
        if whole not in self._automata and size >= routines.SMALLEST_BATCH:
            self._automata[whole] = automaton(self._pattern, _members, whole)
        return self._automata.get(whole)

    def _match_all(self, anchor: Any, texts: list[bytes]) -> list[list[tuple[int, int]]]:
        match = self._match
        return [match(anchor, text, 0, len(text)) for text in texts]  # a timeout could not interrupt a `map`

    def _full_match(self, texts: list[bytes]) -> list[bool]:
        return [spans[0] != _NO_MATCH for spans in self._match_all(self._anchors.ANCHOR_BOTH, texts)]

    def full_match(self, x: np.ndarray) -> np.ndarray:
        table, (matched, left) = self._automaton(regexes.full_match, len(x), True), np.empty((2, len(x)), bool)
        count = table and regexes.full_match.run(len(x), x, table.moves, matched, left)
        if count is None:
            return np.array(self._full_match(items(x)), bool)
        if count:
            matched[left] = self._full_match(items(x[left]))
        return matched

    def replace(self, x: np.ndarray, rewrite: bytes, everywhere: bool) -> np.ndarray:
        (parts, whole), highest = _rewrite_parts(rewrite), _highest_group(rewrite)
        if highest > self.groups or not (whole or everywhere):
            return x
        count, results = None, np.empty(len(x), object)
        whole_matches = not highest or self.members is not None  # a class's only group is all of it
        if whole_matches and (table := self._automaton(regexes.replace, len(x), False)):
            pieces = _around_match(parts)
            count = regexes.replace.run(len(x), x, *table, pieces, everywhere, scratch(), results)
        if count is None:
            return strings(self._replace(items(x), parts, everywhere))
        if count:
            left = np.equal(results, None)  # type: ignore[call-overload]
            results[left] = strings(self._replace(items(x[left]), parts, everywhere))
        return results

    def traced_full_match(self, xp: Arrays, x: Array) -> Array:
        flags = Result(x.shape, bool)
        matched, _, left = regexes.full_match(xp, x, self._traced_automaton(True).moves, flags, flags)
        xp.check(left == 0, ValueError)
        return matched

    def traced_replace(self, xp: Arrays, x: Array, rewrite: bytes, everywhere: bool) -> Array:
        (parts, whole), highest = _rewrite_parts(rewrite), _highest_group(rewrite)
        if not whole or highest > self.groups or (highest and self.members is None):
            raise NotKnown("its rewrite needs RE2")
        if everywhere and self.members is not None and (self._traced_automaton(False).moves < 0).any():
            rules = (
                code_points_of(self._pattern[1:-1] if self.groups else self._pattern),
                self.repeats,
                _around_match(parts),
            )
            return regexes.replace_class(xp, x, *rules, SCRATCH, Result(x.shape, object))[1]
        given = *self._traced_automaton(False), _around_match(parts), everywhere
        _, results, left = regexes.replace(xp, x, *given, SCRATCH, Result(x.shape, object))
        xp.check(left == 0, ValueError)
        return results

    def _traced_automaton(self, whole: bool) -> Automaton:
        if whole not in self._automata:
            self._automata[whole] = automaton(self._pattern, _members, whole)
        if (found := self._automata[whole]) is None:
            raise NotKnown("its pattern needs RE2")
        return found

    def _replace(self, texts: list[bytes], parts: tuple[bytes | int, ...], everywhere: bool) -> list[bytes]:
        if self.literal is not None:
            new = b"".join(self.literal if isinstance(part, int) else part for part in parts)
            return list(map(bytes.replace, texts, repeat(self.literal), repeat(new), repeat(-1 if everywhere else 1)))
        if self.members is not None and everywhere and (result := self._replace_class(texts, parts)) is not None:
            return result
        firsts = self._match_all(self._anchors.UNANCHORED, texts)
        return [
            text if spans[0] == _NO_MATCH else self._replace_one(text, spans, parts, everywhere)
            for text, spans in zip(texts, firsts)
        ]

    def _replace_one(self, text: bytes, spans: list, parts: tuple[bytes | int, ...], everywhere: bool) -> bytes:
        match, anchor, size = self._match, self._anchors.UNANCHORED, len(text)
        pieces, done, last_end = [], 0, -1
        while spans[0] != _NO_MATCH:
            start, end = spans[0]
            if start == end == last_end:  # an empty match may not touch the one before it
                position = end + _character_size(text[end : end + 4])
            else:
                pieces.append(text[done:start])
                for part in parts:
                    pieces.append(text[spans[part][0] : spans[part][1]] if isinstance(part, int) else part)
                position = done = last_end = end
            if not everywhere or position > size:
                break
            spans = match(anchor, text, position, size)
        pieces.append(text[done:])
        return b"".join(pieces)

    def _replace_class(self, texts: list[bytes], parts: tuple[bytes | int, ...]) -> list[bytes] | None:
        """Works on all the texts at once, joined by a byte that UTF-8 never uses. None if they are not UTF-8."""
        assert self.members is not None
        joined = b"\xff".join(texts)
        if joined.count(0xFF) != len(texts) - 1 or any(b"\xff" in part for part in parts if isinstance(part, bytes)):
            return None
        wide = []
        if len(joined.translate(None, _ASCII)) >= len(texts):
            try:
                others = [character.encode() for character in set(joined.replace(b"\xff", b" ").decode())]
            except UnicodeDecodeError:
                return None
            wide = [other for other, hit in zip(others, self._full_match(others)) if hit and not other.isascii()]
        new = parts[0] if len(parts) == 1 else None if parts else b""
        if not wide and new == b"":
            return joined.translate(None, self.members).split(b"\xff")
        if not wide and isinstance(new, bytes) and len(new) == 1 and not self.repeats:
            return joined.translate(bytes.maketrans(self.members, new * len(self.members))).split(b"\xff")
        if not wide and not self.members:
            return texts
        template = b"".join(rb"\g<0>" if isinstance(part, int) else part.replace(b"\\", rb"\\") for part in parts)
        form = b"[%s]%s" % (re.escape(self.members) + b"".join(sorted(wide)), b"+" * self.repeats)
        if not wide:
            return re.sub(form, template, joined).split(b"\xff")
        form_text, template_text, text = (data.decode(errors="surrogateescape") for data in (form, template, joined))
        return re.sub(form_text, template_text, text).encode(errors="surrogateescape").split(b"\xff")


def _character_size(data: bytes) -> int:
    """The bytes in the first character, or 1 if there is no valid one."""
    return len(data.decode(errors="surrogateescape")[:1].encode(errors="surrogateescape")) or 1


@lru_cache(256)
def _rewrite_parts(rewrite: bytes) -> tuple[tuple[bytes | int, ...], bool]:
    """Literal text and group numbers, up to any escape that RE2 does not know, and whether there was none."""
    parts: list[bytes | int] = []
    for piece in re.findall(rb"\\.?|[^\\]+", rewrite, re.DOTALL):
        if piece[:1] != b"\\" or piece == rb"\\":
            parts.append(piece.removeprefix(b"\\"))
        elif piece[1:].isdigit():
            parts.append(int(piece[1:]))
        else:
            return tuple(parts), False
    return tuple(parts), True


def _highest_group(rewrite: bytes) -> int:
    return max(map(int, filter(bytes.isdigit, re.findall(rb"\\(.)", rewrite, re.DOTALL))), default=0)


def _around_match(parts: tuple[bytes | int, ...]) -> np.ndarray:
    """The literal text before, between and after the places where a rewrite has the whole match."""
    pieces = [b""]
    for part in parts:
        pieces[-1:] = [pieces[-1], b""] if isinstance(part, int) else [pieces[-1] + part]
    return strings(pieces)


@lru_cache(256)
def _members(pattern: str) -> bytes:
    return Regex(pattern.encode()).ascii_matches()


@lru_cache(16)
def code_points_of(classes: bytes) -> np.ndarray:
    """For each code point and for `BAD`, whether it matches a choice of character classes."""
    everything = np.arange(BAD, dtype="<u4").tobytes().decode("utf-32-le", "ignore").encode()
    runs, view, found = Regex(b"(?:%s)+" % classes), memoryview(everything), np.zeros(BAD + 1, bool)
    while (span := runs.search(view)[0]) != _NO_MATCH:
        run, view = str(view[slice(*span)], "utf-8"), view[span[1] :]
        found[ord(run[0]) : ord(run[-1]) + 1] = True
    return found


_compile = lru_cache(128)(Regex)


@host_op("RegexFullMatch", "StaticRegexFullMatch", shape=like_input)
def regex_full_match(context: Context, x: np.ndarray, *given: np.ndarray, pattern: str = "") -> np.ndarray:
    source = scalar_item(given[0], "pattern") if given else as_bytes(pattern)
    return _compile(source).full_match(x.ravel()).reshape(x.shape)


@host_op("RegexReplace", "StaticRegexReplace", shape=like_input)
def regex_replace(
    context: Context, x: np.ndarray, *given: np.ndarray, replace_global: bool, pattern: str = "", rewrite: str = ""
) -> np.ndarray:
    old, new = map(scalar_item, given, ("pattern", "rewrite")) if given else (as_bytes(pattern), as_bytes(rewrite))
    return _compile(old).replace(x.ravel(), new, replace_global).reshape(x.shape)


@traced("StaticRegexFullMatch")
def _(xp: Arrays, x: Array, *, pattern: str) -> Array:
    return _compile(as_bytes(pattern)).traced_full_match(xp, x)


@traced("StaticRegexReplace")
def _(xp: Arrays, x: Array, *, replace_global: bool, pattern: str, rewrite: str) -> Array:
    return _compile(as_bytes(pattern)).traced_replace(xp, x, as_bytes(rewrite), replace_global)


not_differentiable("RegexReplace")
