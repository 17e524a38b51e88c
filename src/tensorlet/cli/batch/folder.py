"""The output folder: its record of the job, the names of its shards, and what a rerun may keep.

A shard's name says which part of which file it holds and how many parts that file has, and it appears whole or not at
all. So the listing is the job's whole state, and a part that is scored twice replaces itself.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.base.redaction import distinct
from tensorlet.cli.batch.job import VERSION, BatchJob, JobError, Source, brief

RECORD, SUCCESS, REJECTS = "_job.json", "_SUCCESS", "_rejects"
_SHARD = re.compile(r"(part-(\d+)-(\d+)-of-(\d+))\.(csv|jsonl|parquet)")
_START_OVER = "Choose another --output, or give --overwrite to start over."


def shard_stem(source: Source, index: int, count: int) -> str:
    return f"part-{source.number:05}-{index:05}-of-{count:05}"


def check_claim(job: BatchJob) -> None:
    """A worker must see the folder that the client prepared, and a task may outlive the client that sent it."""
    path = filesystem.join(job.output, RECORD)
    with suppress(errors.NotFoundError):
        if job.token.encode() in filesystem.for_path(path).read(path, 200):
            return
    raise JobError(
        f"{job.output} is not this job's folder: another job has taken it, or a worker does not share it. "
        "On a cluster, the model, the inputs and the output must be at the same paths on every machine."
    )


class Folder:
    def __init__(self, path: str) -> None:
        self.path, self._files = path, filesystem.for_path(path)
        if self._files.exists(path) and not self._files.isdir(path):
            raise JobError(
                f"--output must name a folder or a .csv, .jsonl or .parquet file, and {path} is another file."
            )
        self._look()

    def _look(self) -> None:
        self._names = self._listing()
        self._shards = [found for name in self._names if (found := _SHARD.fullmatch(name))]
        self.finished: dict[int, set[int]] = {}
        """The parts that have a shard, by the number of their file."""
        for shard in self._shards:
            self.finished.setdefault(int(shard[2]), set()).add(int(shard[3]))
        self.complete = {int(shard[2]) for shard in self._shards if len(self.finished[int(shard[2])]) == int(shard[4])}
        self.version = self._recorded_version()
        """The one whose rules new shards must follow."""

    def _listing(self, *within: str) -> list[str]:
        path = filesystem.join(self.path, *within)
        return self._files.listdir(path) if self._files.isdir(path) else []

    def _remove(self, *names: str) -> None:
        with suppress(errors.NotFoundError):
            self._files.remove(filesystem.join(self.path, *names))

    def shard_paths(self, *within: str) -> list[str]:
        """In the order of the inputs."""
        shards = [found for name in self._listing(*within) if (found := _SHARD.fullmatch(name))]
        shards.sort(key=lambda shard: (int(shard[2]), int(shard[3])))
        return [filesystem.join(self.path, *within, shard[0]) for shard in shards]

    def _recorded_version(self) -> int:
        with suppress(errors.NotFoundError, ValueError, LookupError, TypeError):  # `_check_same` says what is wrong.
            if self._shards and json.loads(self._files.read(filesystem.join(self.path, RECORD)))["version"] == 1:
                return 1
        return VERSION

    def claim(self, model: str, options: Mapping[str, Any], sources: Sequence[Source], overwrite: bool) -> str:
        """Records the job, unless the folder has results of another. Returns the token for `check_claim`."""
        inputs = [
            {"path": distinct(source.path), "size": source.size, "modified": source.modified} for source in sources
        ]
        job = json.loads(json.dumps({"model": model, "options": options, "inputs": inputs}))
        if RECORD not in self._names and (others := [name for name in self._names if not name.startswith(".")]):
            raise JobError(f"{self.path} already holds other files, such as {others[0]}. Choose a new or empty folder.")
        try:
            if self._shards:
                self._check_same({"version": self.version, **job}, sources)
        except JobError:
            if not overwrite:
                raise
            for name in (SUCCESS, *[shard[0] for shard in self._shards]):
                self._remove(name)
            self._look()
        job = {"version": self.version, **job}
        token = hashlib.sha256(json.dumps(job).encode()).hexdigest()
        self._files.makedirs(self.path)
        self._remove(SUCCESS)
        record = json.dumps({"token": token, **job}, indent=1)
        self._files.write(filesystem.join(self.path, RECORD), [record.encode()])
        stems = {shard[1] for shard in self._shards}
        for name in self._listing(REJECTS):
            if (rejects := _SHARD.fullmatch(name)) and rejects[1] not in stems:
                self._remove(REJECTS, name)
        return token

    def _check_same(self, now: Mapping[str, Any], sources: Sequence[Source]) -> None:
        path = filesystem.join(self.path, RECORD)
        try:
            difference = self._difference(json.loads(self._files.read(path)), now, sources)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise JobError(f"{path} is damaged, so the job cannot be resumed. {_START_OVER}") from None
        if difference:
            raise JobError(f"{self.path} holds the results of a different job: {difference}. {_START_OVER}")

    def _difference(self, then: Mapping[str, Any], now: Mapping[str, Any], sources: Sequence[Source]) -> str | None:
        if then["version"] != now["version"]:
            return "a later version of Tensorlet began it"
        if then["model"] != now["model"]:
            return "its model had another graph, other weights or other assets"
        paths = [[distinct(entry["path"]) for entry in job["inputs"]] for job in (then, now)]
        if paths[0] != paths[1]:
            odd = min(set(paths[0]) ^ set(paths[1]), default=None)
            if odd is None:
                return "its inputs were in another order"
            return f"{odd} was {'one' if odd in paths[0] else 'not one'} of its inputs"
        for name, value in now["options"].items():
            if ((old := then["options"].get(name)) or None) != (value or None):
                if name == "kept":
                    return "the columns that --keep finds, or their types, were others"
                old_text, text = ("not given" if not each else brief(each, 200) for each in (old, value))
                return f"--{name.replace('_', '-')} was {old_text}, and is now {text}"
        for number, (old, new) in enumerate(zip(then["inputs"], now["inputs"])):
            if {
                **old,
                "path": new["path"],
            } != new and number in self.finished:  # A file that was mended before it gave any shard is welcome.
                what = f"{new['path']}, or an image after it," if sources[number].images else new["path"]
                return f"{what} has changed (to score only that file again, delete part-{number:05}-*)"
        return None

    def finish(self) -> int:
        """Clears away what killed writers left, and marks the job done. Returns the rejected rows of all its runs."""
        rejected = 0
        for within in ((), (REJECTS,)):
            for name in self._listing(*within):
                if name.startswith(".tmp-"):
                    self._remove(*within, name)
                elif within and _SHARD.fullmatch(name):
                    chunks = self._files.chunks(filesystem.join(self.path, REJECTS, name))
                    rejected += sum(chunk.count(b"\n") for chunk in chunks)
        self._files.write(filesystem.join(self.path, SUCCESS), [])
        return rejected
