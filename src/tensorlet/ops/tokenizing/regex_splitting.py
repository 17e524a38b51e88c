"""Splitting at the matches of a regular expression.

Most patterns are a choice of character classes. For those, RE2 is asked once about each character, and a routine does
the splitting.
"""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from tensorlet.compiler.routines.tokenizing import characters as native
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.text.bytestrings import items, strings
from tensorlet.ops.text.regex_automata import CHARACTER, PLAIN
from tensorlet.ops.text.regexes import Regex
from tensorlet.ops.tokenizing.batches import TextRun, natively, vectors

_CLASS = rf"(?:{CHARACTER}|\\x\{{[0-9a-fA-F]+\}})"
_OPTION = re.compile(
    rf"(?:(?P<classes>{_CLASS}(?P<run>\+)?)|(?P<start>{PLAIN}{{2,}})(?![*?{{])(?:{_CLASS}\+?)*)(?:\||$)"
)
_LONGEST_PATTERN = 2000


def _as_classes(pattern: bytes) -> tuple[Regex, list[bytes]] | None:
    """The options that are a class, or for one of them a run of a class; and the literal beginnings of the others."""
    source = pattern.decode(errors="replace")
    if not re.fullmatch(r"\(.*[^|]\)|\(\)", source) or len(source) > _LONGEST_PATTERN:
        return None
    options, at = [], 1
    while at < len(source) - 1:
        if not (option := _OPTION.match(source, at, len(source) - 1)):
            return None
        options.append(option)
        at = option.end()
    if sum(bool(option["run"]) for option in options) > 1:
        return None
    classes = "|".join(option["classes"] for option in options if option["classes"]) or r"[^\s\S]"
    return Regex(classes.encode()), [re.sub(r"\\(.)", r"\1", one["start"]).encode() for one in options if one["start"]]


class _Splitter:
    def __init__(self, delimiters: bytes, kept: bytes) -> None:
        self._delimiters, self._kept = Regex(delimiters), Regex(kept) if kept else None
        self._classes = _as_classes(delimiters), _as_classes(kept or b"()")
        self._kinds = np.zeros(native.BAD + 1, np.uint8)
        self._kinds[native.BAD] = native.KNOWN

    def _learn(self, data: bytes, delimiters: Regex, kept: Regex) -> None:
        for code in map(ord, set(data.decode(errors="ignore"))):
            if not self._kinds[code]:
                one = chr(code).encode()
                self._kinds[code] = (
                    native.KNOWN
                    | native.DELIMITS * delimiters.matches(one)
                    | native.OPENS_RUN * (delimiters.search(2 * one)[0] == (0, 2 * len(one)))
                    | native.IN_RUN * delimiters.matches(2 * one)
                    | native.KEPT * kept.matches(one)
                    | native.KEPT_IN_RUN * kept.matches(2 * one)
                )

    def by_classes(self, batch: TextRun) -> list[np.ndarray] | None:
        delimiters, kept = self._classes
        if not delimiters or not kept or any(start in batch.data for start in {*delimiters[1], *kept[1]}):
            return None
        spans, splits = np.empty((2, batch.size), np.int64), batch.new_splits()
        arguments = *batch, self._kinds, *spans, splits
        count = natively(native.split_at_classes, batch.size, *arguments)
        if count is None and native.split_at_classes.ready(0):
            self._learn(batch.data, delimiters[0], kept[0])
            count = native.split_at_classes.run(0, *arguments)
        return None if count is None else [*spans[:, :count], splits]

    def by_search(self, texts: list[bytes]) -> list[np.ndarray]:
        """Each search sees only the rest of the text, and the first group of its match is the delimiter."""
        spans, splits = [], [0]
        for text in texts:
            view, at = memoryview(text), 0
            while self._delimiters.groups and (found := self._delimiters.search(view[at:]))[0][0] >= 0:
                (_, used), (start, end) = found[:2]
                if not used or start < 0:
                    raise invalid("delim_regex_pattern must not match an empty string, or without its first group")
                if start:
                    spans.append((at, at + start))
                if self._kept and self._kept.matches(view[at + start : at + end]):
                    spans.append((at + start, at + end))
                at += used
            if at < len(text):
                spans.append((at, len(text)))
            splits.append(len(spans))
        return [*np.array(spans, np.int64).reshape(-1, 2).T.copy(), np.array(splits, np.int64)]


_splitter = lru_cache(16)(_Splitter)


@host_op("RegexSplitWithOffsets", shape=vectors(3), lacks="An empty match is an error, where TensorFlow never returns")
def regex_split(context: Context, x: np.ndarray, delimiters: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, ...]:
    splitter = _splitter(scalar_item(delimiters, "delim_regex_pattern"), scalar_item(kept, "keep_delim_regex_pattern"))
    if b"\0" in (batch := TextRun.of(x)).data:  # TensorFlow reads no further
        batch = TextRun.of(x := strings([text.partition(b"\0")[0] for text in items(x)]))
    found = splitter.by_classes(batch) or splitter.by_search(items(x))
    return batch.tokens(*found), *found
