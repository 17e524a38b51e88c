"""Version 1's readers, which take the names of files from a queue."""

from __future__ import annotations

from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor


class ReaderBase:
    def __init__(self, reader_ref: Tensor, supports_serialize: bool = False) -> None:
        if state.graph is None:
            raise RuntimeError("Readers are not supported when eager execution is enabled. Use tf.data instead.")
        self.reader_ref, self.supports_serialize = reader_ref, supports_serialize

    def read(self, queue: Any, name: str | None = None) -> Any:
        """The next key and record."""
        return ops.ReaderReadV2(self.reader_ref, getattr(queue, "queue_ref", queue), name=name)

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        """Keys and records, which end early with their file."""
        return ops.ReaderReadUpToV2(self.reader_ref, getattr(queue, "queue_ref", queue), num_records, name=name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return ops.ReaderNumRecordsProducedV2(self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return ops.ReaderNumWorkUnitsCompletedV2(self.reader_ref, name=name)

    def serialize_state(self, name: str | None = None) -> Tensor:
        return ops.ReaderSerializeStateV2(self.reader_ref, name=name)

    def restore_state(self, state: Any, name: str | None = None) -> Any:
        return ops.ReaderRestoreStateV2(self.reader_ref, state, name=name)

    def reset(self, name: str | None = None) -> Any:
        return ops.ReaderResetV2(self.reader_ref, name=name)


class IdentityReader(ReaderBase):
    """Each name is a record."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(ops.IdentityReaderV2(name=name), True)


class WholeFileReader(ReaderBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(ops.WholeFileReaderV2(name=name), True)


class TextLineReader(ReaderBase):
    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(ops.TextLineReaderV2(skip_header_lines=skip_header_lines or 0, name=name))


class FixedLengthRecordReader(ReaderBase):
    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        sizes = {"header_bytes": header_bytes or 0, "footer_bytes": footer_bytes or 0, "hop_bytes": hop_bytes or 0}
        super().__init__(
            ops.FixedLengthRecordReaderV2(record_bytes=record_bytes, encoding=encoding or "", name=name, **sizes)
        )


class TFRecordReader(ReaderBase):
    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = options.get_compression_type_string(options) if hasattr(options, "compression_type") else options
        super().__init__(ops.TFRecordReaderV2(compression_type=compression or "", name=name))
