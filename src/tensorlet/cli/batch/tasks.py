"""The kinds of task. Each reads and writes the files itself, and is safe to run twice."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import IO

from tensorlet import filesystem
from tensorlet.base import locks
from tensorlet.base.redaction import distinct
from tensorlet.cli.batch import conversion, folder, kinds, matching, sources, writers
from tensorlet.cli.batch.job import BatchJob, JobError, Model, Options, RowError, RowSpan, Source
from tensorlet.cli.batch.readers import open_reader
from tensorlet.cli.batch.readers.base import Chunk, Reader
from tensorlet.cli.batch.scoring import Batching, Results, Scorer, kept_names
from tensorlet.cli.batch.writers import Field, Fields, Kept, json_texts
from tensorlet.filesystem.handles import CHUNK_SIZE

KEPT_MODELS = 2
_loaded: list[tuple[BatchJob, Model]] = []
_loading = locks.new()


def model_of(job: BatchJob) -> Model:
    """Loads the model once in a worker, for all its threads and tasks."""
    with _loading:
        for earlier, model in _loaded:
            if (earlier.opener, earlier.model_digest) == (job.opener, job.model_digest):
                return model
        model = job.opener()
        if model.digest != job.model_digest:
            raise JobError("The model has changed since the job started, or a worker has another one at its path.")
        _loaded[:] = [(job, model), *_loaded][:KEPT_MODELS]
        return model


def inspect(source: Source, model: Model, options: Options) -> Reader:
    return open_reader(source, options, partial(matching.match, model, options, source))


def output_fields(model: Model, batching: Batching, reader: Reader, options: Options) -> Fields:
    keys = {key: Field("int64" if name in reader.integers else str) for key, name in reader.selection.keys.items()}
    if not keys and not options.kept:
        keys = {"file": Field(str), "row": Field("int64")}
    if shared := sorted(keys.keys() & model.outputs.keys()):
        raise JobError(f"{shared[0]!r} names both a key and an output. Choose another --key, or outputs with --select.")
    kept = {name: Kept(options.kept[column]) for column, name in kept_names(model, options).items()}
    outputs = {name: Field(spec.dtype.storage, batching.shapes[name]) for name, spec in model.outputs.items()}
    return {**keys, **kept, **outputs}


@dataclass(frozen=True)
class Survey:
    """Finds the columns of a file that `--keep` asks for, and their kinds."""

    job: BatchJob
    source: Source

    def __call__(self, model: Model) -> dict[str, kinds.Kind]:
        options = self.job.options
        reader = inspect(self.source, model, options)

        @cache
        def wanted(name: str) -> bool:
            return name not in reader.selection.keys.values() and any(matching.fits(name, at) for at in options.keep)

        return reader.survey(wanted) if reader.selection.inputs else {}

    def __str__(self) -> str:
        return self.source.path


@dataclass(frozen=True)
class Divide:
    job: BatchJob
    source: Source

    def __call__(self, model: Model) -> tuple[Reader, Sequence[RowSpan]]:
        folder.check_claim(self.job)
        reader = inspect(self.source, model, self.job.options)
        return reader, reader.divide() if reader.selection.inputs else []

    def __str__(self) -> str:
        return self.source.path


@dataclass(frozen=True)
class Score:
    job: BatchJob
    source: Source
    reader: Reader
    span: RowSpan
    stem: str

    def __call__(self, model: Model, advance: Callable[[int], None] = lambda rows: None) -> Counter[str]:
        """Writes the shard, and returns its counts for the summary. `advance` hears of the rows as they are read."""
        job, written = self.job, 0
        batching = Batching(model, job.batch_size)
        scorer = Scorer(model, batching, self.reader)

        def results(rejects: IO[bytes]) -> Iterator[Results]:
            nonlocal written
            for chunk in self.reader.chunks(self.span, batching.size):
                scored = scorer.score(chunk)
                rejects.writelines(self._reject(chunk, place) for place in sorted(chunk.faults))
                written += chunk.count - len(chunk.faults)
                advance(chunk.count)
                if scored is not None:
                    yield scored
            # The shard appears only after this, so that its presence vouches for all of it.
            sources.check_unchanged(self.source)
            folder.check_claim(job)
            self._write_rejects(rejects)

        assert job.options.format is not None
        path = filesystem.join(job.output, f"{self.stem}.{job.options.format}")
        fields, marker = output_fields(model, batching, self.reader, job.options), writers.Marker(job.options.version)
        with tempfile.SpooledTemporaryFile(CHUNK_SIZE) as rejects:
            filesystem.for_path(path).write(path, writers.encode(job.options.format, fields, results(rejects), marker))
        return Counter(rows=written, shards=1, filled=scorer.filled, marked=marker.count)

    def _reject(self, chunk: Chunk, place: int) -> bytes:
        """A line of the rejects file, unless bad rows are to stop the job."""
        row, line = chunk.first + place, chunk.lines[place] if chunk.lines else 0
        file, where = self.source.path, f", row {row}{f' (line {line})' if line else ''}"
        if chunk.files:
            file, row, where = chunk.files[place], 1, ""
        if not self.job.rejects:
            raise RowError(
                f"{file}{where}: {chunk.faults[place]}\n"
                "To set bad rows aside and go on, run the command again with --on-error reject."
            )
        keys = {key: self._key(name, chunk, place) for key, name in self.reader.selection.keys.items()}
        entry = {
            "file": distinct(file),
            "row": row,
            "line": line or None,
            "key": keys,
            "error": chunk.faults[place],
        }
        return json.dumps(entry).encode() + b"\n"

    def _key(self, name: str, chunk: Chunk, place: int) -> object:
        """As a shard of JSON Lines would have it, unless the key is what is wrong."""
        column = chunk.columns[name][place : place + 1]
        try:
            return json.loads(json_texts(conversion.to_key(self.reader, name, column))[0])
        except RowError:
            return None if column[0] is None else str(column[0])

    def _write_rejects(self, rejects: IO[bytes]) -> None:
        if rejects.tell():
            rejects.seek(0)
            place = filesystem.join(self.job.output, folder.REJECTS)
            files = filesystem.for_path(place)
            files.makedirs(place)
            files.write(filesystem.join(place, f"{self.stem}.jsonl"), iter(lambda: rejects.read(CHUNK_SIZE), b""))

    def __str__(self) -> str:
        return f"{self.source.path}, from row {self.span.first}"


Task = Survey | Divide | Score


def run_on_worker(task: Task) -> object:
    return task(model_of(task.job))
