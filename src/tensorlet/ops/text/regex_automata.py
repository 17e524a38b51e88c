"""Turns a pattern that RE2 has accepted into a table of moves that finds the same matches.

RE2 says which characters each class has. Syntax that is not known here, and a table that grows large, give None.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

PLAIN = r"(?:[^\\.+*?()|\[\]{}^$]|\\[!-/:-@\[-`{-~])"
_CLASS = r"\[\^?+\]?+(?:(?<!-)\[:\^?[a-z]+:\]|\\.|(?!\[:)[^\\\]])*+\]"
CHARACTER = rf"(?:{PLAIN}|{_CLASS}|\\[dDsSwWnrt]|\\[pP](?:[A-Z]|\{{\^?\w+\}}))"
_TOKEN = re.compile(
    rf"(?P<character>{CHARACTER}|\.|\\[fv]|\\x[0-9a-fA-F]{{2}})|(?P<edge>[$^]|\\[AzbB])"
    r"|(?P<open>\((?:\?:|\?P?<\w+>|(?!\?)))|(?P<close>\))|(?P<bar>\|)"
    r"|(?P<repeat>(?:[*+?]|\{(?:0|[1-9][0-9]{0,2})(?:,(?:0|[1-9][0-9]{0,2})?)?\})\??)|(?P<other>.)",
    re.DOTALL | re.ASCII,
)
_BEYOND_ASCII = re.compile(r"^\.|^\[\^|:\^|\\[DSWpPx0-9]|[^\0-\x7f]")
"""Is found in any class that has other characters too."""
_FLAGS = re.compile(r"\(\?[ims]+\)|")
_COUNTS = {"*": "{0,}", "+": "{1,}", "?": "{0,1}"}
_EDGE, _COLUMNS, _NEWLINE = 256, 257, ord("\n")
_WORD = frozenset(re.sub(rb"\W", b"", bytes(range(128))))
_MAX_PATTERN, _MAX_STATES, _MAX_WORK = 2000, 500, 200_000
_ACCEPT = 0


class Automaton(NamedTuple):
    moves: np.ndarray
    """Rows with a column for each byte and one for the text's edge. A state is where its row starts; 0 is failure.

    Row 0 has the first state, by the byte before the match. The others have twice the next state, plus 1 if a match
    ends before this byte; or -1 for a byte that is not ASCII and might be part of a match.
    """
    opens: bytes
    """For each byte, 0 if no match can start there, unless it is the first of the text."""


class _Unsupported(Exception):
    pass


class _Threads:
    """A nondeterministic automaton. A step is (kind, detail, following steps in order of preference)."""

    def __init__(self, pattern: str, members: Callable[[str], bytes], whole: bool) -> None:
        flags = _FLAGS.findall(pattern)[0]
        self._tokens = [(token.lastgroup, token[0]) for token in _TOKEN.finditer(pattern, len(flags))][::-1]
        self._members, self._flags, self._work = members, flags, 0
        self.classes: dict[str, bytes] = {}
        self._steps: list[tuple[str, Any, list[int]]] = [("accept", None, [])]
        tree = self._choice()
        self.start = self._link(tree, self._step("edge", r"\z", _ACCEPT) if whole else _ACCEPT)
        self.only_ascii = not (tree[1] or "i" in flags or any(map(_BEYOND_ASCII.search, self.classes)))
        """Whether every match is one or more ASCII characters, so that other bytes need no decoding."""

    def _choice(self) -> tuple:
        """Parses up to the end of a group. A node is its kind, whether it can match nothing, and its parts."""
        options: list[list[tuple]] = [[]]
        while self._tokens and (token := self._tokens.pop())[0] != "close":
            (kind, text), nodes = token, options[-1]
            if kind == "bar":
                options.append([])
            elif kind == "open":
                nodes.append(self._choice())
            elif kind == "edge":
                nodes.append((kind, True, text if "m" in self._flags else {"^": r"\A", "$": r"\z"}.get(text, text)))
            elif kind == "character":
                if text not in self.classes:
                    self.classes[text] = self._members(self._flags + text)
                nodes.append((kind, False, self.classes[text]))
            elif kind == "repeat" and not nodes[-1][1]:  # RE2 has its own way with repeats of nothing
                bounds = _COUNTS.get(text[0], text).strip("{}?").split(",")
                least, most = int(bounds[0]), int(bounds[-1]) if bounds[-1] else None
                nodes[-1] = kind, least == 0, nodes[-1], least, most, len(text) > 1 and text[-1] == "?"
            else:
                raise _Unsupported
        return "choice", any(all(node[1] for node in nodes) for nodes in options), *options

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise _Unsupported

    def _step(self, kind: str, detail: Any, *following: int) -> int:
        self._spend(20)
        self._steps.append((kind, detail, list(following)))
        return len(self._steps) - 1

    def _link(self, node: tuple, after: int) -> int:
        """Adds steps that match `node` and go on to `after`, and returns the first."""
        kind, _, *parts = node
        if kind == "choice":
            return self._step("fork", None, *(self._link_all(nodes, after) for nodes in parts))
        if kind != "repeat":
            return self._step(kind, parts[0], after)
        (body, least, most, lazy), first = parts, after
        for _ in range(1 if most is None else most - least):
            fork = self._step("fork", None)
            again = self._link(body, fork if most is None else first)
            self._steps[fork][2].extend([after, again] if lazy else [again, after])
            first = fork
        return self._link_all([body] * least, first)

    def _link_all(self, nodes: list[tuple], after: int) -> int:
        for node in reversed(nodes):
            after = self._link(node, after)
        return after

    def advance(self, threads: tuple[int, ...], before: int, byte: int) -> tuple[tuple[int, ...], bool]:
        """The threads after `byte`, and whether one matched before it, which ends those that it is preferred to."""
        boundary = (before in _WORD) != (byte in _WORD)
        holds = {r"\A": before == _EDGE, r"\z": byte == _EDGE, r"\b": boundary, r"\B": not boundary}
        holds |= {"^": before in (_EDGE, _NEWLINE), "$": byte in (_EDGE, _NEWLINE)}
        waiting, seen, alive = list(reversed(threads)), set(), []
        while waiting and _ACCEPT not in seen:
            if (number := waiting.pop()) not in seen:
                seen.add(number)
                kind, detail, following = self._steps[number]
                if kind == "character":
                    alive += following if byte != _EDGE and byte in detail else []
                elif kind == "fork" or holds.get(detail):
                    waiting += reversed(following)
        self._spend(len(seen) + 4)
        return tuple(dict.fromkeys(alive)), _ACCEPT in seen


def _context(byte: int) -> int:
    """A byte that `^` and `\\b` cannot tell from this one."""
    return byte if byte in (_EDGE, _NEWLINE) else ord("a" if byte in _WORD else " ")


def _tabulate(threads: _Threads) -> Automaton:
    alike: dict[tuple, list[int]] = {(): [_EDGE]}
    for byte in range(256 if threads.only_ascii else 128):
        alike.setdefault((_context(byte), *(byte in members for members in threads.classes.values())), []).append(byte)
    states: list[tuple] = []
    offsets: dict[tuple, int] = {}

    def offset(*state: Any) -> int:
        if state not in offsets:
            states.append(state)
            offsets[state] = len(states) * _COLUMNS
        return offsets[state]

    rows = [np.array([offset((threads.start,), _context(byte)) for byte in range(_COLUMNS)], np.int64)]
    for current, before in states:  # which grows meanwhile
        if len(states) > _MAX_STATES:
            raise _Unsupported
        rows.append(np.full(_COLUMNS, -1, np.int64))
        for group in alike.values():
            alive, matched = threads.advance(current, before, group[0])
            rows[-1][group] = 2 * (offset(alive, _context(group[0])) if alive else 0) + matched
    inner_starts = [rows[start // _COLUMNS] for start in set(rows[0][:_EDGE].tolist())]
    return Automaton(np.concatenate(rows), np.any(inner_starts, 0)[:_EDGE].tobytes())


def automaton(pattern: bytes, members: Callable[[str], bytes], whole: bool) -> Automaton | None:
    """`members` gives the ASCII characters that a pattern matches. With `whole`, a match must reach the text's end."""
    try:
        return _tabulate(_Threads(pattern.decode(), members, whole)) if len(pattern) <= _MAX_PATTERN else None
    except (_Unsupported, RecursionError, UnicodeDecodeError):
        return None
