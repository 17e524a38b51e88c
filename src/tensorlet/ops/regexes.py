"""Regular expressions, in RE2's syntax and with its guarantee of linear time.

RE2's binding costs a call per match. So the patterns that text clean-up mostly uses, a literal or a character class,
are replaced over the whole batch at once; RE2 still decides which characters are in the class.
"""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.core.signatures import as_bytes
from tensorlet.ops.bytestrings import items, one_string, strings
from tensorlet.ops.rules import like_input

_PLAIN = r"(?:[^\\.+*?()|\[\]{}^$]|\\[!-/:-@\[-`{-~])"
_CLASS = r"\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|(?!\[:)[^\\\]])*+\]"
_CHARACTER = rf"(?:{_PLAIN}|{_CLASS}|\\[dDsSwWnrt]|\\[pP](?:[A-Z]|\{{\^?\w+\}}))"
_LITERAL = re.compile(rf"{_PLAIN}+")
_ONE_CLASS = re.compile(rf"(?P<group>\()?{_CHARACTER}(?:\|{_CHARACTER})*(?(group)\))")
_RUN_OF_CLASS = re.compile(rf"(?P<group>\()?{_CHARACTER}\+(?(group)\))")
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
            self.members = bytes(np.flatnonzero(self.full_match([bytes([code]) for code in _ASCII])).tolist())

    def _match_all(self, anchor: Any, texts: list[bytes]) -> list[list[tuple[int, int]]]:
        return list(map(self._match, repeat(anchor), texts, repeat(0), map(len, texts)))

    def full_match(self, texts: list[bytes]) -> list[bool]:
        return [spans[0] != _NO_MATCH for spans in self._match_all(self._anchors.ANCHOR_BOTH, texts)]

    def replace(self, texts: list[bytes], rewrite: bytes, everywhere: bool) -> list[bytes]:
        parts, whole = _rewrite_parts(rewrite)
        highest = max(map(int, filter(bytes.isdigit, re.findall(rb"\\(.)", rewrite, re.DOTALL))), default=0)
        if highest > self.groups or not (whole or everywhere):
            return texts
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
            wide = [other for other, hit in zip(others, self.full_match(others)) if hit and not other.isascii()]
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


_compile = lru_cache(128)(Regex)


@host_op("StaticRegexFullMatch", shape=like_input)
def static_regex_full_match(context: Context, x: np.ndarray, *, pattern: str | bytes) -> np.ndarray:
    return np.array(_compile(as_bytes(pattern)).full_match(items(x)), bool).reshape(x.shape)


@host_op("RegexFullMatch", shape=like_input)
def regex_full_match(context: Context, x: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return static_regex_full_match(context, x, pattern=one_string(pattern, "pattern"))


@host_op("StaticRegexReplace", shape=like_input)
def static_regex_replace(
    context: Context, x: np.ndarray, *, pattern: str | bytes, rewrite: str | bytes, replace_global: bool
) -> np.ndarray:
    return strings(_compile(as_bytes(pattern)).replace(items(x), as_bytes(rewrite), replace_global), x.shape)


@host_op("RegexReplace", shape=like_input)
def regex_replace(
    context: Context, x: np.ndarray, pattern: np.ndarray, rewrite: np.ndarray, *, replace_global: bool
) -> np.ndarray:
    old, new = one_string(pattern, "pattern"), one_string(rewrite, "rewrite")
    return static_regex_replace(context, x, pattern=old, rewrite=new, replace_global=replace_global)
