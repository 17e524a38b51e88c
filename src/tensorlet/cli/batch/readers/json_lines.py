"""JSON Lines: an object on each line, or for a model with one input a bare value."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from tensorlet.cli.batch.job import JobError, RowError, RowSpan
from tensorlet.cli.batch.readers.base import WHOLE_ROW, Matcher, Record, Wanted
from tensorlet.cli.batch.readers.text import TextReader

MAX_KEPT_DEPTH = 32


def _object(pairs: list[tuple[str, Any]]) -> Any:
    """As in TensorFlow Serving, `{"b64": "..."}` stands for a string of any bytes."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice")
    return base64.b64decode(found["b64"], validate=True) if len(found) == 1 and "b64" in found else found


_decode = json.JSONDecoder(object_pairs_hook=_object).decode


def _parse(line: str) -> dict[str, Any]:
    try:
        value = _decode(line)
    except json.JSONDecodeError as error:
        raise RowError(f"it is not valid JSON: {error.msg} at character {error.pos + 1}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise RowError(f"it is not valid JSON: {error}") from None
    return value if isinstance(value, dict) else {WHOLE_ROW: value}


class JsonLinesReader(TextReader):
    format = "jsonl"

    def _inspect(self, head: bytes, matcher: Matcher) -> None:
        self._note_compression(head)
        if not (lines := self._sample()):
            return
        rows = []
        for line in lines:
            with suppress(RowError):
                rows.append(_parse(line))
        if lines[0].strip() in ("[", "{"):
            raise JobError(f"{self.path} is one JSON document. JSON Lines has a whole value on each line.")
        if not rows:
            raise JobError(f"{self.path} is not JSON Lines: neither row 1 nor the rows after it are valid JSON.")
        names = list(dict.fromkeys(name for row in rows for name in row))
        self.selection = matcher([name for name in names if name != WHOLE_ROW] or names)
        self._note_keys(rows)

    def _scan(self, span: RowSpan) -> Iterator[tuple[Record, Callable[[], Any]]]:
        with self._lines(span.position) as lines:
            for line in lines:
                if not line.isspace():
                    yield Record(line, len(line), lines.number), lines.tell

    def _values(self, content: Any, names: Sequence[str]) -> Sequence[Any]:
        return list(map(_parse(content).get, names))

    def _typed(self, content: Any, wanted: Wanted) -> dict[str, Any]:
        row = _parse(content)
        level: list[Any] = [row] if content.count("[") + content.count("{") > MAX_KEPT_DEPTH else []
        for _ in range(MAX_KEPT_DEPTH + 1):
            if not level:
                return {name: value for name, value in row.items() if wanted(name)}
            inside = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
            level = [item for item in inside if isinstance(item, dict | list)]
        raise RowError(f"it is nested more than {MAX_KEPT_DEPTH} deep, which is the limit of --keep")
