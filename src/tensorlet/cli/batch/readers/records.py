"""TFRecord files. The columns are the whole record and, where records are `tf.Example`s, their features."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from tensorlet.base import errors
from tensorlet.cli.batch.job import JobError, RowError, RowSpan
from tensorlet.cli.batch.readers.base import WHOLE_ROW, Matcher, Record, SequentialReader, Wanted
from tensorlet.formats import messages
from tensorlet.formats.checksums import masked_crc
from tensorlet.formats.records import FRAMING_BYTES, read_records


def starts_as_record(head: bytes) -> bool:
    return len(head) >= 12 and masked_crc(head[:8]) == int.from_bytes(head[8:12], "little")


def _features(record: bytes, names: Iterable[str] | None = None) -> dict[str, Any]:
    """A feature of one value is that value, and any other is a list."""
    try:
        features = messages.Example.FromString(record).features.feature
    except DecodeError:
        raise RowError("it is not a serialized tf.Example") from None
    found = {}
    for name in sorted(features) if names is None else names:
        if name in features:
            kind = features[name].WhichOneof("kind")
            values = getattr(features[name], kind).value if kind else []
            found[name] = values[0] if len(values) == 1 else values[:]
    return found


class RecordReader(SequentialReader):
    format = "tfrecord"

    def _inspect(self, head: bytes, matcher: Matcher) -> None:
        if not starts_as_record(head):
            self.compression = "GZIP" if head.startswith(b"\x1f\x8b") else "ZLIB" if head.startswith(b"x") else ""
        if not (records := self._sample()):
            return
        rows = []
        for record in records:
            with suppress(RowError):
                rows.append(_features(record))
        self.selection = matcher([*dict.fromkeys(name for row in rows for name in row), WHOLE_ROW])
        self._note_keys(rows)

    def _scan(self, span: RowSpan) -> Iterator[tuple[Record, Callable[[], Any]]]:
        offset, row = span.position or 0, span.first

        def tell() -> int:
            return offset

        try:
            for record in read_records(self.path, self.compression, offset):
                offset, row = offset + len(record) + FRAMING_BYTES, row + 1
                yield Record(record, len(record), 0), tell
        except errors.DataLossError as error:
            reason = error.message.removeprefix(f"{self.path}: ")
            raise JobError(f"{self.path}, row {row}: {reason}. The rows after it cannot be found.") from None

    def _values(self, content: Any, names: Sequence[str]) -> Sequence[Any]:
        if names == [WHOLE_ROW]:
            return [content]
        features = _features(content, names)
        return [content if name == WHOLE_ROW else features.get(name) for name in names]

    def _typed(self, content: Any, wanted: Wanted) -> dict[str, Any]:
        return {name: value for name, value in _features(content).items() if wanted(name)}
