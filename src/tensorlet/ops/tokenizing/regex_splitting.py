"""Splitting at the matches of a regular expression.

Most patterns are a choice of character classes. For those, RE2 is asked once which characters they have, and a
routine does the splitting.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tensorlet.compiler.routines.tokenizing import characters as native
from tensorlet.core.arrays import Array, Arrays, NotKnown, invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op, traced
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.text.bytestrings import items, strings
from tensorlet.ops.text.regex_automata import CHARACTER, PLAIN
from tensorlet.ops.text.regexes import Regex, code_points_of
from tensorlet.ops.tokenizing.batches import TextRun, vectors

_CLASS = rf"(?:{CHARACTER}|\\x\{{[0-9a-fA-F]+\}})"
_OPTION = re.compile(
    rf"(?:(?P<classes>{_CLASS}(?P<run>\+)?)|(?P<start>{PLAIN}{{2,}})(?![*?{{])(?:{_CLASS}\+?)*)(?:\||$)"
)
_LONGEST_PATTERN, _LONGEST_START = 2000, 16


class _PatternOptions(NamedTuple):
    before: list[str]
    run: list[str]
    """The one that is a run of a class, if any. Those `before` and `after` it are a class each."""
    after: list[str]
    starts: list[bytes]
    """The literal beginnings of all others."""


def _options_of(pattern: bytes) -> _PatternOptions | None:
    source = pattern.decode(errors="replace")
    if not re.fullmatch(r"\(.*[^|]\)|\(\)", source) or len(source) > _LONGEST_PATTERN:
        return None
    options, at = [], 1
    while at < len(source) - 1:
        if not (option := _OPTION.match(source, at, len(source) - 1)):
            return None
        options.append(option)
        at = option.end()
    classes = [option for option in options if option["classes"]]
    if len(runs := [place for place, option in enumerate(classes) if option["run"]]) > 1:
        return None
    at, texts = (runs or [len(classes)])[0], [option["classes"] for option in classes]
    starts = [re.sub(r"\\(.)", r"\1", option["start"]).encode() for option in options if option["start"]]
    return _PatternOptions(
        texts[:at], texts[at : at + 1], texts[at + 1 :], [start[:_LONGEST_START] for start in starts]
    )


def _members(classes: list[str]) -> np.ndarray:
    return code_points_of("|".join(classes).encode()) if classes else np.zeros(native.BAD + 1, bool)


class _Splitter:
    def __init__(self, delimiters: bytes, kept: bytes) -> None:
        self._delimiters, self._kept = Regex(delimiters), Regex(kept) if kept else None
        self._patterns = delimiters, kept or b"()"

    @cached_property
    def _classes(self) -> tuple[np.ndarray, list[bytes]] | None:
        """What each code point is to the patterns, and the text at which they are more than classes."""
        delimiters, kept = map(_options_of, self._patterns)
        if not delimiters or not kept:
            return None
        before, run, after, kept_before, kept_run, kept_after = map(_members, (*delimiters[:3], *kept[:3]))
        flags = {
            native.DELIMITS: before | run | after,
            native.OPENS_RUN: run & ~before,
            native.IN_RUN: run,
            native.KEPT: kept_before | kept_run | kept_after,
            native.KEPT_IN_RUN: kept_run,
        }
        kinds = np.stack([members * np.uint8(bit) for bit, members in flags.items()]).sum(0, np.uint8)
        return kinds, sorted({*delimiters.starts, *kept.starts})

    def by_classes(self, batch: TextRun) -> list[Array]:
        if not self._classes:
            raise NotKnown("its patterns need RE2")
        kinds, starts = self._classes
        for start in starts:
            batch.call(native.require_absent, start)
        return batch.find(native.split_at_classes, kinds)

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
    found = None
    if native.split_at_classes.ready(batch.weight):
        with suppress(NotKnown, AssertionError):
            found = splitter.by_classes(batch)
    found = found or splitter.by_search(items(x))
    return batch.tokens(*found), *found


@traced("RegexSplitWithOffsets")
def _(xp: Arrays, x: Array, delimiters: Array, kept: Array) -> tuple[Array, ...]:
    splitter = _splitter(*(scalar_item(xp.known(pattern), "a pattern") for pattern in (delimiters, kept)))
    found = splitter.by_classes(batch := TextRun.of(x, xp))
    return batch.tokens(*found), *found
