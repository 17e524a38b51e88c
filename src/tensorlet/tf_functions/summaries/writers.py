"""Summary writers, and the thread's choice of whether, where and at which step to write."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tensorlet.base import errors
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, static_value
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.ordering import control_dependencies, get_current_name_scope, name_scope, no_op
from tensorlet.objects.tracing.control_flow import cond
from tensorlet.objects.values import constant
from tensorlet.objects.variables import handle_of
from tensorlet.ops.io.summary_files import EventFile

_COLLECTION = "_SUMMARY_V2"


class _SummaryState(threading.local):
    writer: FileSummaryWriter | None = None
    step: Any = None
    condition: Any = True


_thread = _SummaryState()


def _as_step(step: Any) -> Tensor:
    tensor = as_tensor(step, dtype_hint=dtypes.int64)
    if not tensor.dtype.is_integer:
        raise TypeError(f"Argument `step` must be an integer, but is {tensor.dtype.name}.")
    if tensor.shape.num_elements() not in (1, None):
        raise ValueError(f"Argument `step` must be a scalar. Received step with shape {tensor.shape}.")
    return ops.Cast(ops.Reshape(tensor, as_tensor([], dtypes.int32)), DstT=dtypes.int64)


def get_step() -> Any:
    """The step that this thread's summaries have by default, or None."""
    return _thread.step


def set_step(step: Any) -> None:
    """Sets this thread's default step. A variable is read each time that a summary is written."""
    if step is not None:
        _as_step(step)
    _thread.step = step


class SummaryWriter:
    """This base class writes nothing, and leaves the default writer as it is."""

    def as_default(self, step: Any = None) -> AbstractContextManager[Any]:
        return nullcontext()

    def set_as_default(self, step: Any = None) -> None:
        pass

    def init(self) -> Any:
        pass

    def flush(self) -> Any:
        pass

    def close(self) -> Any:
        pass


class FileSummaryWriter(SummaryWriter):
    def __init__(self, folder: str, suffix: str) -> None:
        self.file = EventFile(folder)
        self.file.open(folder, suffix)
        self._resource = handle_of(self.file)

    def _require_open(self) -> None:
        if not self.file.is_open:
            raise RuntimeError(f"The SummaryWriter for {self.file.name} is already closed")

    def set_as_default(self, step: Any = None) -> None:
        self._require_open()
        if step is not None:
            set_step(step)
        _thread.writer = self

    @contextmanager
    def as_default(self, step: Any = None) -> Iterator[SummaryWriter]:
        """Makes this the thread's writer, and `step` its default step if that is given."""
        writer, step_before = _thread.writer, _thread.step
        self.set_as_default(step)
        try:
            yield self
        finally:
            _thread.writer, _thread.step = writer, _thread.step if step is None else step_before

    def init(self) -> Any:
        """The file is open from the start."""
        self._require_open()
        return no_op()

    def flush(self) -> Any:
        """Each event is flushed as it is written."""
        return no_op()

    def close(self) -> Any:
        return ops.CloseSummaryWriter(self._resource) if self.file.is_open else None


def _text(value: Any, name: str) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if (known := static_value(as_tensor(value, dtypes.string))) is None:
        raise ValueError(f"The `{name}` of create_file_writer cannot be a graph's tensor: the file is made at once.")
    return os.fsdecode(known.item())


def create_file_writer(
    logdir: Any,
    max_queue: Any = None,
    flush_millis: Any = None,
    filename_suffix: Any = None,
    name: str | None = None,
    experimental_trackable: bool = False,
    experimental_mesh: Any = None,
) -> SummaryWriter:
    """A writer to a new event file in a folder. Each event is flushed at once, whatever the queue's settings."""
    if logdir is None:
        raise ValueError("Argument `logdir` cannot be None")
    if experimental_trackable or experimental_mesh is not None:
        message = "Tensorlet does not implement create_file_writer's experimental_trackable or experimental_mesh"
        raise errors.UnimplementedError(None, None, message)
    suffix = ".v2" if filename_suffix is None else _text(filename_suffix, "filename_suffix")
    return FileSummaryWriter(_text(logdir, "logdir") or ".", suffix)


def create_noop_writer() -> SummaryWriter:
    """A writer that drops what it is given."""
    return SummaryWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> Any:
    """Only checks its argument, as every summary is written at once."""
    if not isinstance(writer, SummaryWriter | None):
        raise ValueError(f"Invalid argument to flush(): {writer!r}")
    return no_op()


@contextmanager
def record_if(condition: Any) -> Iterator[None]:
    """Summaries are written only if a bool, a tensor, or a function that gives one of those is true."""
    before, _thread.condition = _thread.condition, condition
    try:
        yield
    finally:
        _thread.condition = before


def _records() -> Any:
    condition = _thread.writer is not None and _thread.condition
    condition = condition() if callable(condition) else condition
    return True if condition is None else condition


def should_record_summaries() -> Tensor:
    """Whether there is a default writer, and `record_if` allows writing."""
    return as_tensor(_records(), dtypes.bool)


def recording_file() -> EventFile | None:
    """Where eager code is to write now, if anywhere."""
    return _thread.writer.file if _thread.writer is not None and _records() else None


@contextmanager
def summary_scope(name: str, default_name: str = "summary", values: Any = None) -> Iterator[tuple[str, str]]:
    """Gives a summary's tag, which starts with the current name scope, and a name scope for its ops."""
    name, outer = name or default_name, get_current_name_scope()
    with name_scope(re.sub(r"[^-_/.A-Za-z0-9]", "", name).lstrip("-_/") or default_name) as scope:
        yield f"{outer}/{name}" if outer else name, scope


def _record(emit: Callable[[Tensor, Tensor], Any], step: Any) -> Tensor:
    """Calls `emit(writer, step)` if summaries are being recorded, and says whether they are."""
    writer, step, records = _thread.writer, _thread.step if step is None else step, _records()

    def record() -> Tensor:
        if step is None:
            raise ValueError("No step set. Pass `step`, or call tf.summary.experimental.set_step().")
        with control_dependencies([emit(writer._resource, _as_step(step))]):  # type: ignore[union-attr]
            return constant(True)

    known = records if isinstance(records, bool) else static_value(records)
    result = cond(records, record, lambda: False, "summary_cond") if known is None else known and record()
    result = result if isinstance(result, Tensor) else constant(False)
    if state.graph is not None and writer is not None:
        state.graph.add_to_collection(_COLLECTION, result)
    return result


def all_v2_summary_ops() -> list[Tensor] | None:
    """What a session has to run for the graph's summaries to be written."""
    return None if state.graph is None else state.graph.get_collection(_COLLECTION)


def write(tag: Any, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None) -> Tensor:
    """Writes any tensor. `tensor` may be a function, which is called only if the summary is recorded."""
    described = metadata.SerializeToString() if hasattr(metadata, "SerializeToString") else metadata

    def emit(writer: Tensor, at: Tensor) -> Any:
        value = tensor() if callable(tensor) else tensor
        return ops.WriteSummary(writer, at, as_tensor(value), tag, b"" if described is None else described, name=name)

    return _record(emit, step)


def write_raw_pb(tensor: Any, step: Any = None, name: str | None = None) -> Tensor:
    """Writes serialized `Summary` messages, as one event."""
    return _record(lambda writer, at: ops.WriteRawProtoSummary(writer, at, tensor, name=name), step)
