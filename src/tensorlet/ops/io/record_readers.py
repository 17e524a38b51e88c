"""Version 1's readers. Each takes the names of files from a queue, and gives their records with a key for each."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import cancellation, errors
from tensorlet.core import dtypes
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import host_op
from tensorlet.core.resources import Resource
from tensorlet.formats import messages
from tensorlet.formats.records import FRAMING_BYTES, read_records
from tensorlet.formats.tensor_proto import object_array
from tensorlet.ops.checks import of_kind, scalar_item
from tensorlet.ops.data.readers import chunks_of, lines_of
from tensorlet.ops.rules import fixed, handle_shape, scalar
from tensorlet.ops.state.queues import queue_of

Records = Iterator[tuple[bytes, bytes]]
"""The end of each record's key, and the record."""


class QueuedReader(Resource):
    """`read` takes a path. Without it, the record of each name is that name. `is_single` if a file is one record."""

    def __init__(self, name: str, read: Callable[[str], Records] | None, is_single: bool) -> None:
        self.name, self._read, self.is_single = name, read, is_single
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.state = messages.ReaderBaseState()
        self._records: Records = iter(())

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Its holder may wait for a queue for any time, so the others must be able to give up."""
        while not self._lock.acquire(timeout=0.05):
            cancellation.poll()
        try:
            yield
        finally:
            self._lock.release()

    def take(self, context: Context, queue: Any, count: int) -> list[tuple[bytes, bytes]]:
        """Up to `count` keys and records, all from one file."""
        taken: list[tuple[bytes, bytes]] = []
        while len(taken) < count:
            if self.state.work_finished == self.state.work_started:
                if taken:
                    break
                self._start(context, queue)
            if (record := next(self._records, None)) is not None:
                taken.append((self.state.current_work + record[0], record[1]))
                self.state.num_records_produced += 1
            if record is None or self.is_single:
                self.state.work_finished = self.state.work_started
        return taken

    def _start(self, context: Context, queue: Any) -> None:
        [(names,)] = queue_of(queue, [dtypes.string]).take(1)
        if names.size != 1:
            raise invalid(f"the queue must hold single names, but has an element of shape {list(names.shape)}")
        name = self.state.current_work = names.item()
        self._records = iter([(b"", name)]) if self._read is None else self._read(context.files.check(name))
        self.state.work_started += 1


def _whole(path: str) -> Records:
    return iter([(b"", filesystem.for_path(path).read(path))])


def _lines(skipped: int, path: str) -> Records:
    return ((b":%d" % number, line) for number, line in enumerate(lines_of(path, ""), 1) if number > skipped)


def _framed(compression: str, path: str) -> Records:
    offset = 0
    for record in read_records(path, compression):
        yield b":%d" % offset, record
        offset += len(record) + FRAMING_BYTES


def _fixed(header: int, size: int, footer: int, hop: int, compression: str, path: str) -> Records:
    buffer, position, number = bytearray(), header, 0
    for chunk in chunks_of(path, compression):
        buffer += chunk
        while position + size + footer <= len(buffer):
            yield b":%d" % number, bytes(buffer[position : position + size])
            position, number = position + hop, number + 1
        spent = min(position, len(buffer))
        del buffer[:spent]
        position -= spent


def _both(*names: str, **options: Any) -> Callable[..., Any]:
    """The first version's handle is a reference to two strings. Here it too carries the reader itself."""
    return host_op(*names, *(f"{name}V2" for name in names), **options)


_KINDS = ("IdentityReader", "WholeFileReader", "TextLineReader", "TFRecordReader", "FixedLengthRecordReader")


@_both(*_KINDS, shape=handle_shape, constant=True)
def reader(
    context: Context, *, op_name: str, container: str, shared_name: str, skip_header_lines: int = 0,
    compression_type: str = "", header_bytes: int = 0, record_bytes: int = 1, footer_bytes: int = 0,
    hop_bytes: int = 0, encoding: str = "",
) -> QueuedReader:  # fmt: skip
    if min(skip_header_lines, header_bytes, record_bytes - 1, footer_bytes, hop_bytes) < 0:
        raise invalid("record_bytes must be positive, and the numbers of bytes and lines to skip must not be negative")
    sizes = header_bytes, record_bytes, footer_bytes, hop_bytes or record_bytes
    ways = None, _whole, partial(_lines, skip_header_lines), partial(_framed, compression_type)
    read = (*ways, partial(_fixed, *sizes, encoding))[_KINDS.index(op_name.removesuffix("V2"))]
    return context.shared(
        "reader", container, shared_name, lambda name: QueuedReader(name, read, read in (None, _whole))
    )


def _reader(handle: Any) -> QueuedReader:
    return of_kind(handle, QueuedReader, "a reader")


@_both("ReaderRead", shape=scalar)
def read_one(context: Context, handle: Any, queue: Any) -> tuple[bytes, bytes]:
    with _reader(handle).turn():
        return handle.take(context, queue, 1)[0]


@_both("ReaderReadUpTo", shape=fixed([None]))
def read_several(context: Context, handle: Any, queue: Any, num_records: np.ndarray) -> list[np.ndarray]:
    with _reader(handle).turn():
        taken = handle.take(context, queue, scalar_item(num_records, "num_records"))
    return [object_array([pair[side] for pair in taken]) for side in (0, 1)]


@_both("ReaderNumRecordsProduced", "ReaderNumWorkUnitsCompleted", shape=scalar)
def progress(context: Context, handle: Any, *, op_name: str) -> int:
    state = _reader(handle).state
    return state.num_records_produced if "Records" in op_name else state.work_finished


@_both("ReaderReset", shape=scalar)
def reset(context: Context, handle: Any) -> None:
    with _reader(handle).turn():
        handle.reset()


def _with_state(handle: Any) -> QueuedReader:
    if not _reader(handle).is_single:
        raise errors.UnimplementedError(None, None, "as in TensorFlow, a reader cannot save its place within a file")
    return handle


@_both("ReaderSerializeState", shape=scalar)
def serialize_state(context: Context, handle: Any) -> bytes:
    with _with_state(handle).turn():
        return handle.state.SerializeToString()


@_both("ReaderRestoreState", shape=scalar)
def restore_state(context: Context, handle: Any, serialized: np.ndarray) -> None:
    with _with_state(handle).turn():
        handle.reset()
        try:
            state = messages.ReaderBaseState.FromString(scalar_item(serialized, "state"))
        except messages.DecodeError:
            raise invalid(f"Could not parse the state for the reader {handle.name!r}") from None
        if not 0 <= state.work_finished <= state.work_started or state.num_records_produced < 0:
            raise invalid(f"the state for the reader {handle.name!r} has counts that cannot be")
        handle.state = state


not_differentiable(
    *_KINDS, "ReaderNumRecordsProduced", "ReaderNumWorkUnitsCompleted", "ReaderRead", "ReaderReadUpTo", "ReaderReset",
    "ReaderRestoreState", "ReaderSerializeState",
)  # fmt: skip
