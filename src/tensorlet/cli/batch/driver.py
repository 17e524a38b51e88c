"""A job from start to end: checks it, finds what is left to do, and has that done."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tensorlet.base.redaction import distinct
from tensorlet.cli.batch import kinds, matching, sources, tasks
from tensorlet.cli.batch.cluster import DaskPool, Scheduler
from tensorlet.cli.batch.folder import Folder, shard_stem
from tensorlet.cli.batch.job import BatchJob, JobError, Model, Options, RowSpan, Source, parquet_module
from tensorlet.cli.batch.readers.base import Reader
from tensorlet.cli.batch.scoring import Batching
from tensorlet.cli.batch.single_file import SingleFile
from tensorlet.cli.batch.tasks import Divide, Score, Survey, Task
from tensorlet.cli.batch.writers import FORMATS


@dataclass
class Tally:
    files: int
    columns: Mapping[str, Sequence[str]]
    """Those of the first file that went to each input."""
    rows: int = 0
    """Written by this run, which is also what `shards`, `filled` and `marked` count."""
    shards: int = 0
    kept_shards: int = 0
    rejected: int = 0
    filled: int = 0
    marked: int = 0
    """The cells of CSV that got an apostrophe."""
    totals: list[dict[str, Any]] = field(default_factory=list)
    """The file and line of each row of totals that was left out."""
    left_out: Sequence[str] = ()
    """The files among images that are not images."""


Watcher = Callable[[float, int], None]
"""Hears the share of the inputs' bytes that is done, and the rows of this run."""


def predict(
    job: BatchJob,
    model: Model,
    model_options: Mapping[str, Any],
    inputs: Sequence[str],
    single: SingleFile | None,
    scheduler: Scheduler | None,
    watch: Watcher,
) -> Tally:
    """`model` is what the job's opener gives. A rerun must repeat the `model_options` behind it, named as flags are."""
    outputs = [job.output, *([single.path, single.rejects] if single else [])]
    (found, left_out), folder = sources.find(inputs, outputs, job.options), Folder(job.output)
    batching = Batching(model, job.batch_size)
    options, first = _settled(job.options, model, found)
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(DaskPool(scheduler))) if scheduler else None
        if options.keep and first.selection.inputs:
            options = replace(options, kept=_kept(replace(job, options=options), model, found, cluster))
        fields = tasks.output_fields(model, batching, first, options)
        recorded = {**model_options, **vars(options), "kept": [*map(str, options.kept.items())]}
        del recorded["version"]
        token = folder.claim(model.digest, recorded, found, job.overwrite)
        if single:
            stack.callback(single.remove_empty_folder)
        job = replace(job, options=replace(options, version=folder.version), token=token)
        tally = Tally(sum(len(source.files) for source in found), first.selection.inputs)
        tally.kept_shards, tally.left_out = sum(map(len, folder.finished.values())), [*map(distinct, left_out)]
        _JobRun(job, folder, found, tally, watch).finish(model, cluster)
        tally.rejected = folder.finish()
        if single:
            assert options.format is not None
            single.join(options.format, fields)
    return tally


def _kept(job: BatchJob, model: Model, found: Sequence[Source], cluster: DaskPool | None) -> dict[str, kinds.Kind]:
    """The columns that any file has, in the order in which they appear."""
    surveys = deque[Task](Survey(job, source) for source in found)
    done = cluster.run(surveys) if cluster else ((task, task(model)) for task in surveys)
    kept: dict[str, kinds.Kind] = {}
    waiting: dict[int, Any] = {}
    due = 0
    for task, result in done:
        waiting[task.source.number] = result
        while due in waiting:
            for name, kind in waiting.pop(due).items():
                kept[name] = kinds.common(kept.get(name), kind)
            due += 1
    for pattern in job.options.keep:
        if not any(matching.fits(name, pattern) for name in (*kept, *job.options.key)):
            raise JobError(f"--keep asks for {pattern!r}, but no input has such a column.")
    return kept


def _settled(options: Options, model: Model, found: Sequence[Source]) -> tuple[Options, Reader]:
    """Tries the options on the first file that has columns, which decides the format and what patterns stand for."""
    options = replace(options, column={matching.input_named(model, name): at for name, at in options.column.items()})
    for source in found:
        if (reader := tasks.inspect(source, model, options)).selection.inputs:
            # Another file may have the same columns in another order.
            options = replace(options, column={name: reader.selection.inputs[name] for name in options.column})
            break
    options = replace(options, format=options.format or (reader.format if reader.format in FORMATS else "jsonl"))
    if options.format == "parquet":
        parquet_module()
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
                for name, count in result.items():
                    vars(self._tally)[name] += count
                self._done_bytes += self._part_bytes[task.source.number]
            self._rows_underway = 0
            self._report()

    def _run_here(self, model: Model) -> Iterator[tuple[Task, Any]]:
        while self._pending:
            task = self._pending.popleft()
            yield task, task(model, partial(self._advance, task)) if isinstance(task, Score) else task(model)

    def _add_parts(self, task: Divide, reader: Reader, spans: Sequence[RowSpan]) -> None:
        source, finished = task.source, self._folder.finished.get(task.source.number, set())
        if reader.totals_line:
            self._tally.totals.append({"file": distinct(source.path), "line": reader.totals_line})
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
