"""`tf.compat.v1.summary`: ops that give serialized summaries, and the writer to which a program passes those."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.dispatch import state
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.filesystem import as_path
from tensorlet.formats import messages
from tensorlet.formats.records import RecordIterator
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import name_scope
from tensorlet.objects.v1.basics import add_to_collections, get_collection
from tensorlet.ops.io.summary_files import EventFile
from tensorlet.tf_functions.debugging import assert_type
from tensorlet.tf_functions.operands import TensorLike
from tensorlet.tf_functions.summaries.graphs import serialized_graph

Keys = Sequence[str] | None


def _summary(make: Callable[[str, str], Tensor], name: str, collections: Keys, family: str | None = None) -> Tensor:
    """`make` takes the tag, which is the node's name, and that name as a scope."""
    name = re.sub(r"[^-/\w.]", "_", f"{family}/{name}" if family else name, flags=re.ASCII).lstrip("/")
    with name_scope(name) as scope:
        result = make(f"{family}/{scope[:-1]}" if family else scope[:-1], scope)
    if state.graph is not None:
        add_to_collections([GraphKeys.SUMMARIES] if collections is None else collections, result)
    return result


def scalar(name: str, tensor: TensorLike, collections: Keys = None, family: str | None = None) -> Tensor:
    return _summary(lambda tag, node: ops.ScalarSummary(tag, tensor, name=node), name, collections, family)


def histogram(name: str, values: TensorLike, collections: Keys = None, family: str | None = None) -> Tensor:
    return _summary(lambda tag, node: ops.HistogramSummary(tag, values, name=node), name, collections, family)


def image(
    name: str, tensor: TensorLike, max_outputs: int = 3, collections: Keys = None, family: str | None = None
) -> Tensor:
    def make(tag: str, node: str) -> Tensor:
        return ops.ImageSummary(tag, tensor, max_images=max_outputs, name=node)

    return _summary(make, name, collections, family)


def audio(
    name: str,
    tensor: TensorLike,
    sample_rate: TensorLike,
    max_outputs: int = 3,
    collections: Keys = None,
    family: str | None = None,
) -> Tensor:
    def make(tag: str, node: str) -> Tensor:
        rate = as_tensor(sample_rate, dtypes.float32)
        return ops.AudioSummaryV2(tag, tensor, rate, max_outputs=max_outputs, name=node)

    return _summary(make, name, collections, family)


def text(name: str, tensor: TensorLike, collections: Keys = None) -> Tensor:
    assert_type(tensor, dtypes.string)
    return tensor_summary(
        name, tensor, None, collections, messages.SummaryMetadata(plugin_data={"plugin_name": "text"})
    )


def tensor_summary(
    name: str,
    tensor: TensorLike,
    summary_description: str | None = None,
    collections: Keys = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    metadata = messages.SummaryMetadata.FromString(_serialized(summary_metadata or b""))
    metadata.MergeFrom(messages.SummaryMetadata(summary_description=summary_description, display_name=display_name))
    data = metadata.SerializeToString()
    return _summary(lambda tag, node: ops.TensorSummaryV2(tag, tensor, data, name=node), name, collections, family)


def merge(inputs: Sequence[TensorLike], collections: Keys = None, name: str | None = None) -> Tensor:
    return _summary(lambda _, node: ops.MergeSummary(inputs, name=node), name or "Merge", collections or ())


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None) -> Tensor | None:
    """One summary with all those of a collection, or None if it has none."""
    found = get_collection(key, scope)
    return merge(found, name=name) if found else None


def _serialized(message: Any) -> bytes:
    """It may be of another copy of the class, such as TensorBoard's."""
    return message if isinstance(message, bytes) else message.SerializeToString()


class FileWriter:
    """Writes to a new event file in a folder. Each event is flushed at once."""

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        self._folder, self._suffix = os.fsdecode(logdir), filename_suffix or ""
        self._file = EventFile(self._folder)
        self._described: set[str] = set()
        self.reopen()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._folder

    def reopen(self) -> None:
        self._file.open(self._folder, self._suffix)

    def _add(self, step: Any, **fields: Any) -> None:
        if self._accepts():
            self._file.append(step=0 if step is None else int(step), **fields)

    def _accepts(self) -> bool:
        if not self._file.is_open:
            warnings.warn("The FileWriter is closed, so the event is dropped. Call reopen() first.", stacklevel=4)
        return self._file.is_open

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """A tag's metadata is written only with its first value."""
        summary = messages.Summary.FromString(_serialized(summary))
        for value in summary.value:
            if value.tag in self._described:
                value.ClearField("metadata")
            self._described.add(value.tag)
        self._add(global_step, summary=summary)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        if graph is not None and graph_def is not None:
            raise ValueError("Give `graph` or `graph_def`, but not both.")
        try:
            self._add(global_step, graph_def=serialized_graph(graph_def if graph is None else graph))
        except ValueError as error:
            raise TypeError(*error.args) from None

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        self._add(global_step, tagged_run_metadata={"tag": tag, "run_metadata": _serialized(run_metadata)})

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self._add(global_step, session_log=messages.SessionLog.FromString(_serialized(session_log)))

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        self._add(global_step, meta_graph_def=_serialized(meta_graph_def))

    def add_event(self, event: Any) -> None:
        if self._accepts():
            self._file.append_serialized(_serialized(event))

    def flush(self) -> None:
        pass

    def close(self) -> None:
        if self._file.is_open:
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


class FileWriterCache:
    """One writer for each folder."""

    _writers: ClassVar[dict[str, FileWriter]] = {}

    @classmethod
    def get(cls, logdir: Any) -> FileWriter:
        folder = os.fsdecode(logdir)
        return cls._writers.get(folder) or cls._writers.setdefault(folder, FileWriter(folder, get_default_graph()))

    @classmethod
    def clear(cls) -> None:
        while cls._writers:
            cls._writers.popitem()[1].close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """The `Event` messages of a file."""
    return map(messages.Event.FromString, RecordIterator(as_path(path), ""))
