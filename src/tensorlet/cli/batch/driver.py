"""A job from start to end: checks it, finds what is left to do, and has that done."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from tensorlet.cli.batch import matching, sources, tasks
from tensorlet.cli.batch.cluster import DaskPool, Scheduler
from tensorlet.cli.batch.folder import Folder, shard_stem
from tensorlet.cli.batch.job import BatchJob, Model, Options, RowSpan, Source, parquet_module
from tensorlet.cli.batch.readers.base import Reader
from tensorlet.cli.batch.scoring import Batching
from tensorlet.cli.batch.tasks import Divide, Score, Task
from tensorlet.cli.batch.writers import WRITERS


@dataclass
class Tally:
    files: int
    columns: Mapping[str, Sequence[str]]
    """Those of the first file that went to each input."""
    rows: int = 0
    """Written by this run."""
    shards: int = 0
    kept_shards: int = 0
    rejected: int = 0


Watcher = Callable[[float, int], None]
"""Hears the share of the inputs' bytes that is done, and the rows of this run."""


def predict(
    job: BatchJob,
    model: Model,
    model_options: Mapping[str, Any],
    inputs: Sequence[str],
    scheduler: Scheduler | None,
    watch: Watcher,
) -> Tally:
    """`model` is what the job's opener gives. A rerun must repeat the `model_options` behind it, named as flags are."""
    found, folder = sources.find(inputs, job.output), Folder(job.output)
    options, first = _settled(job.options, model, Batching(model, job.batch_size), found)
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(DaskPool(scheduler))) if scheduler else None
        token = folder.claim(model.digest, {**model_options, **asdict(options)}, found)
        job = replace(job, options=options, token=token)
        tally = Tally(len(found), first.selection.inputs, kept_shards=sum(map(len, folder.finished.values())))
        _JobRun(job, folder, found, tally, watch).finish(model, cluster)
    tally.rejected = folder.finish()
    return tally


def _settled(options: Options, model: Model, batching: Batching, found: Sequence[Source]) -> tuple[Options, Reader]:
    """Tries the options on the first file that has columns, which decides the format and what patterns stand for."""
    options = replace(options, column={matching.input_named(model, name): at for name, at in options.column.items()})
    for source in found:
        if (reader := tasks.inspect(source, model, options)).selection.inputs:
            # Another file may have the same columns in another order.
            options = replace(options, column={name: reader.selection.inputs[name] for name in options.column})
            break
    options = replace(options, format=options.format or (reader.format if reader.format in WRITERS else "jsonl"))
    if options.format == "parquet":
        parquet_module()
    tasks.output_fields(model, batching, reader)
    return options, reader


class _JobRun:
    def __init__(self, job: BatchJob, folder: Folder, found: Sequence[Source], tally: Tally, watch: Watcher) -> None:
        self._folder, self._tally, self._watch = folder, tally, watch
        self._pending: deque[Task] = deque(Divide(job, each) for each in found if each.number not in folder.complete)
        self._total_bytes = max(sum(source.size for source in found), 1)
        self._done_bytes: float = sum(source.size for source in found if source.number in folder.complete)
        self._part_bytes: dict[int, float] = {}
        self._rows_underway = 0

    def finish(self, model: Model, cluster: DaskPool | None) -> None:
        self._report()
        for task, result in cluster.run(self._pending) if cluster else self._run_here(model):
            if isinstance(task, Divide):
                self._add_parts(task, *result)
            else:
                self._tally.rows += result
                self._tally.shards += 1
                self._done_bytes += self._part_bytes[task.source.number]
            self._rows_underway = 0
            self._report()

    def _run_here(self, model: Model) -> Iterator[tuple[Task, Any]]:
        while self._pending:
            task = self._pending.popleft()
            yield task, task(model) if isinstance(task, Divide) else task(model, partial(self._advance, task))

    def _add_parts(self, task: Divide, reader: Reader, spans: Sequence[RowSpan]) -> None:
        source, finished = task.source, self._folder.finished.get(task.source.number, set())
        self._part_bytes[source.number] = source.size / max(len(spans), 1)
        self._done_bytes += self._part_bytes[source.number] * (len(finished) if spans else 1)
        for index in reversed(range(len(spans))):
            if index not in finished:
                stem = shard_stem(source, index, len(spans))
                self._pending.appendleft(Score(task.job, source, reader, spans[index], stem))

    def _advance(self, task: Score, rows: int) -> None:
        self._rows_underway += rows
        share = self._rows_underway / task.span.count if task.span.count else 0
        self._report(share * self._part_bytes[task.source.number])

    def _report(self, bytes_underway: float = 0) -> None:
        self._watch((self._done_bytes + bytes_underway) / self._total_bytes, self._tally.rows + self._rows_underway)
