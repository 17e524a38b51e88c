"""Version 2 summaries: event files, and the ops that append to one."""

from __future__ import annotations

import itertools
import os
import socket
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors, locks
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import host_op
from tensorlet.core.resources import Resource
from tensorlet.formats import messages
from tensorlet.formats.records import RecordWriter
from tensorlet.ops.checks import of_kind, require_scalar, scalar_item
from tensorlet.ops.io.summaries import parsed, scalar_summary, tagged_tensor_summary
from tensorlet.ops.rules import scalar

_numbers = itertools.count()


def _event(**fields: Any) -> bytes:
    return messages.Event(wall_time=time.time(), **fields).SerializeToString()


class EventFile(Resource):
    """Each event is flushed as it is written, so a host that exits without closing loses none."""

    def __init__(self, name: str) -> None:
        self.name, self._lock = name, locks.new()
        self._writer: RecordWriter | None = None

    def open(self, folder: str, suffix: str, check: Callable[[str], str] = str) -> None:
        """Does nothing to one that is open. `check` gives the path to use, or refuses it."""
        with self._lock:
            if self._writer is None:
                name = f"events.out.tfevents.{int(time.time()):010}.{socket.gethostname()}"
                path = check(f"{folder.removesuffix('/')}/{name}.{os.getpid()}.{next(_numbers)}{suffix}")
                filesystem.for_path(path).makedirs(os.path.dirname(path))
                self._writer = RecordWriter(path)
                self._append(_event(file_version="brain.Event:2"))

    @property
    def is_open(self) -> bool:
        return self._writer is not None

    def _opened(self) -> RecordWriter:
        if self._writer is None:
            raise errors.NotFoundError(None, None, f"The summary writer {self.name!r} is not open")
        return self._writer

    def _append(self, event: bytes) -> None:
        self._opened().write(event)
        self._opened().flush()

    def append_serialized(self, event: bytes) -> None:
        with self._lock:
            self._append(event)

    def append(self, **fields: Any) -> None:
        self.append_serialized(_event(**fields))

    def write(self, step: np.ndarray, summary: bytes) -> None:
        require_scalar(step, "step")
        self.append(step=int(step), summary=parsed(messages.Summary, summary))

    def close(self) -> None:
        with self._lock:
            writer, self._writer = self._opened(), None
            writer.close()


def _event_file(resource: Any) -> EventFile:
    return of_kind(resource, EventFile, "a summary writer")


@host_op("SummaryWriter", shape=scalar, constant=True)
def summary_writer(context: Context, *, shared_name: str, container: str) -> EventFile:
    return context.shared("summary writer", container, shared_name, EventFile)


@host_op("CreateSummaryFileWriter", shape=scalar, lacks="Each event is flushed at once.")
def create_file_writer(
    context: Context, writer: Any, logdir: np.ndarray, max_queue: np.ndarray, flush_millis: np.ndarray,
    suffix: np.ndarray,
) -> None:  # fmt: skip
    folder, ending = scalar_item(logdir, "logdir"), scalar_item(suffix, "filename_suffix")
    _event_file(writer).open(
        os.fsdecode(folder), os.fsdecode(ending), lambda path: context.files.check(path, write=True)
    )


@host_op("WriteScalarSummary", shape=scalar)
def write_scalar(context: Context, writer: Any, step: np.ndarray, tag: np.ndarray, value: np.ndarray) -> None:
    require_scalar(tag, "tag")
    if value.dtype.kind not in "fiu":
        raise errors.UnimplementedError(None, None, f"a scalar summary of {value.dtype.name} is not supported")
    _event_file(writer).write(step, scalar_summary(context, tag, value))


@host_op("WriteSummary", shape=scalar)
def write_tensor(
    context: Context, writer: Any, step: np.ndarray, tensor: np.ndarray, tag: np.ndarray, metadata: np.ndarray,
    *, T: DType,
) -> None:  # fmt: skip
    _event_file(writer).write(step, tagged_tensor_summary(context, tag, tensor, metadata, T=T))


@host_op("WriteRawProtoSummary", shape=scalar)
def write_serialized(context: Context, writer: Any, step: np.ndarray, tensor: np.ndarray) -> None:
    _event_file(writer).write(step, b"".join(tensor.flat))  # messages merge when they are joined


@host_op("FlushSummaryWriter", shape=scalar)
def flush_writer(context: Context, writer: Any) -> None:
    _event_file(writer)._opened()


@host_op("CloseSummaryWriter", shape=scalar)
def close_writer(context: Context, writer: Any) -> None:
    _event_file(writer).close()


not_differentiable(
    "CloseSummaryWriter", "CreateSummaryFileWriter", "FlushSummaryWriter", "SummaryWriter", "WriteScalarSummary",
    "WriteRawProtoSummary", "WriteSummary",
)  # fmt: skip
