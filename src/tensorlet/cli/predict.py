"""`tensorlet predict`."""

from __future__ import annotations

import codecs
import csv
import hashlib
import math
import re
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import settings
from tensorlet.cli import inputs, targets
from tensorlet.cli.batch import digests, driver, single_file, sources
from tensorlet.cli.batch.cluster import Scheduler
from tensorlet.cli.batch.folder import REJECTS
from tensorlet.cli.batch.job import BatchJob, JobError, Model, Options
from tensorlet.cli.batch.readers import READERS
from tensorlet.cli.batch.writers import FORMATS
from tensorlet.cli.terminal import CommandError, Report, line, listing, time_text
from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.filesystem.access import allowing


@dataclass(frozen=True)
class ModelOptions:
    """Loads the model, here and on each worker."""

    path: str
    signature: str | None
    fetches: Sequence[str]
    tags: str | None
    allowed: Sequence[str]
    unsafe: bool
    threads: int
    selected: Sequence[str]
    precision: str | None = None
    constants: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False)
    constants_digest: str | None = None

    def open(self) -> tuple[targets.Model, targets.Target]:
        with allowing(self.allowed):
            opened = targets.open_model(
                self.path, self.tags, None, self.unsafe, False, self.threads, None, self.precision
            )
        return opened, targets.choose(opened, self.signature, self.fetches)

    def with_constants(self, target: targets.Target, options: Sequence[str]) -> ModelOptions:
        """Workers get the values, as they may not have the files that hold them."""
        constants = inputs.read(target, options)
        text = repr([(name, array.shape, array.tolist()) for name, array in sorted(constants.items())])
        digest = hashlib.sha256(text.encode()).hexdigest()[:16] if constants else None
        return replace(self, constants=constants, constants_digest=digest)

    def model(self, opened: targets.Model, target: targets.Target) -> Model:
        outputs = _outputs(target, self.selected)

        def call(values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            with allowing(self.allowed):
                results = target.caller({**self.constants, **values})()
            return {name: _array(results[name], spec) for name, spec in outputs.items()}

        examined = digests.examine(targets.runnable(opened, self.signature, self.fetches))
        return Model(target.needed_inputs(self.constants), outputs, call, *examined)

    def __call__(self) -> Model:
        if self.precision not in (None, settings.precision):  # It holds for a process, which may have other jobs.
            advice = f"Start the workers with TENSORLET_PRECISION={self.precision}, or give the job their --precision."
            raise JobError(f"The job is in {self.precision}, but a worker computes in {settings.precision}. {advice}")
        return self.model(*self.open())


def _array(value: Any, spec: TensorSpec) -> np.ndarray:
    return np.asarray(value.numpy() if isinstance(value, Tensor) else value, spec.dtype.storage)


def _outputs(target: targets.Target, selected: Sequence[str]) -> dict[str, TensorSpec]:
    offered: dict[str, Any]
    if isinstance(target, targets.SignatureTarget):
        offered = dict(sorted(target.signature.structured_outputs.items()))
    else:
        offered = {name: (target.find_input(name) or (None, None))[1] for name in target.fetches}
    if unknown := [name for name in selected if name not in offered]:
        raise CommandError(f"There is no output {unknown[0]!r}. The outputs are: {listing(list(offered))}.")
    outputs = {name: offered[name] for name in selected or offered}
    for name, spec in outputs.items():
        if not isinstance(spec, TensorSpec) or not spec.dtype.is_numpy_compatible:
            raise CommandError(f"The output {name!r} is not a dense tensor. Choose the other outputs with --select.")
    return outputs


def _choice(flag: str, value: str | None, choices: Collection[str]) -> str | None:
    if value is not None and value.lower() not in choices:
        raise CommandError(f"{flag} takes one of {' '.join(choices)}, not {value!r}.")
    return value and value.lower()


def _columns(options: Sequence[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for option in options:
        name, _, names = option.partition("=")
        if not name.strip() or not names.strip() or "\n" in names:
            raise CommandError(f"--column takes an input and its columns, as in x=width,height, not {option!r}.")
        columns.setdefault(name.strip(), []).extend(_names(names))
    return columns


def _names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])]


def _pair(flag: str, text: str | None, kind: type, example: str) -> list[Any]:
    if text is None:
        return []
    with suppress(ValueError):
        first, second = map(kind, re.split("[,x]", text))
        if min(first, second) > 0 if kind is int else first != second and math.isfinite(first - second):
            return [first, second]
    raise CommandError(f"{flag} takes two numbers, as in {example}, not {text!r}.")


def checked_options(
    given: Options,
    columns: Sequence[str],
    fills: Sequence[str],
    names: str | None,
    pixel_range: str | None,
    image_size: str | None,
) -> Options:
    """`given` has the options that need no parsing."""
    delimiter = "\t" if given.delimiter in ("tab", r"\t") else given.delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise CommandError(f"--delimiter takes one character, or the word tab, not {delimiter!r}.")
    try:
        encoding = given.encoding and codecs.lookup(given.encoding).name
        "".encode(encoding or "utf-8")
    except LookupError:
        raise CommandError(f"--encoding takes a name such as cp1252, not {given.encoding!r}.") from None
    return replace(
        given,
        column=_columns(columns),
        format=_choice("--format", given.format, FORMATS),
        input_format=_choice("--input-format", given.input_format, READERS),
        decimal=_choice("--decimal", given.decimal, (".", ",")),
        delimiter=delimiter,
        encoding=encoding,
        fill={
            name.strip(): value for name, value in (fill.split("=", 1) if "=" in fill else ("", fill) for fill in fills)
        },
        no_header=given.no_header or bool(names),
        names=_names(names or ""),
        pixel_range=_pair("--pixel-range", pixel_range, float, "0,1"),
        image_size=_pair("--image-size", image_size, int, "224,224"),
    )


@contextmanager
def _progress_bar() -> Iterator[driver.Watcher]:
    if not sys.stderr.isatty():
        yield lambda share, rows: None
        return
    from rich import progress as bars
    from rich.console import Console

    rows_column = bars.TextColumn("{task.fields[rows]:,} rows")
    columns = bars.BarColumn(), bars.TaskProgressColumn(), rows_column, bars.TimeRemainingColumn()
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1, rows=0)
        yield lambda share, rows: bar.update(task, completed=share, rows=rows)


def report(
    chosen: ModelOptions,
    constants: Sequence[str],
    files: Sequence[str],
    output: str,
    options: Options,
    batch_size: int | None,
    on_error: str,
    overwrite: bool,
    scheduler: Scheduler | None,
) -> Report:
    started = time.perf_counter()
    rejects = _choice("--on-error", on_error, ("stop", "reject")) == "reject"
    folder, single, rejects_path = sources.absolute(output), None, filesystem.join(output, REJECTS)
    if file_format := single_file.format_of(output, options.format):
        single = single_file.SingleFile(folder, overwrite)
        folder, options, rejects_path = single.parts, replace(options, format=file_format), single.rejects
    threads = chosen.threads or (1 if scheduler else 0)  # Dask already runs a task on each core.
    allowed = [sources.absolute(path) for path in chosen.allowed]
    chosen = replace(chosen, path=sources.absolute(chosen.path), allowed=allowed, threads=threads)
    opened, target = chosen.open()
    chosen = replace(chosen.with_constants(target, constants), precision=settings.precision)
    repeated = {
        "signature": target.signature.name if isinstance(target, targets.SignatureTarget) else None,
        "fetch": chosen.fetches,
        "tags": chosen.tags,
        "select": chosen.selected,
        "input": chosen.constants_digest,
        "precision": None if settings.precision == "float32" else settings.precision,
    }
    model = chosen.model(opened, target)
    job = BatchJob(chosen, model.digest, options, folder, batch_size, rejects, overwrite)
    with _progress_bar() as watch:
        tally = driver.predict(job, model, repeated, files, single, scheduler, watch)
    places = {"output": output, "one_file": single is not None, "rejects": rejects_path if tally.rejected else None}
    return {**places, **vars(tally), "seconds": time.perf_counter() - started}


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def render(report: Report) -> None:
    for name, columns in report["columns"].items():
        line(f"Input {name}: {listing(columns, 8)}")
    shards = "" if report["one_file"] else f" in {_counted(report['shards'], 'shard')}"
    line(f"Wrote {_counted(report['rows'], 'row')}{shards} to {report['output']} in {time_text(report['seconds'])}")
    if report["kept_shards"]:
        line(f"Kept {_counted(report['kept_shards'], 'shard')} from an earlier run")
    if report["filled"]:
        line(f"Filled {_counted(report['filled'], 'empty value')}")
    if report["marked"]:
        cells = _counted(report["marked"], "cell")
        line(f"Put ' in front of {cells}, for spreadsheets. To undo it, take one ' off each cell that starts with one")
    if totals := [f"{each['file']} line {each['line']}" for each in report["totals"]]:
        line(f"Left out {_counted(len(totals), 'row')} of totals: {listing(totals, 3)}")
    if others := report["left_out"]:
        line(f"Left out {_counted(len(others), 'file')} other than images: {listing(others, 3)}")
    if report["rejected"]:
        line(f"Rejected {_counted(report['rejected'], 'row')}: see {report['rejects']}")
