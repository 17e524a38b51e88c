"""`tensorlet compile`."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter

from tensorlet.base import settings
from tensorlet.cli import inputs, targets
from tensorlet.cli.terminal import CommandError, Report, line, time_text
from tensorlet.compiler import disk_cache, machine
from tensorlet.saving.model import SavedModel
from tensorlet.saving.readying import ready
from tensorlet.saving.targets import Model, SignatureTarget


def report(
    model: Model, signature: str | None, fetches: Sequence[str] | None, options: Sequence[str], shapes: Sequence[str]
) -> Report:
    if not settings.compile or settings.jit:
        raise CommandError("Only Tensorlet's own code is cached. Unset TENSORLET_COMPILE and TENSORLET_XLA.")
    if (folder := disk_cache.folder()) is None or not disk_cache.is_writable():
        raise CommandError(
            "There is no compile cache to fill. Set TENSORLET_CACHE_DIR to a folder that only this user may write to."
        )
    names: list[str | None] = [signature]
    if isinstance(model, SavedModel) and model.signatures and not (signature or options or shapes):
        names = list(model.signatures)
    done = []
    for name in names:
        start, target = perf_counter(), targets.choose(model, name, fetches)
        example = inputs.read_or_make_up(target, options, shapes)[0] if options or shapes else None
        is_whole = ready(target, example)
        title = target.signature.name if isinstance(target, SignatureTarget) else ", ".join(target.fetches)
        done.append({"name": title, "whole": is_whole, "seconds": perf_counter() - start})
    return {"cache": str(folder), "cpu": machine.cpu_name(), "threads": machine.thread_count(), "compiled": done}


def render(report: Report) -> None:
    for each in report["compiled"]:
        if each["whole"]:
            line(f"Compiled {each['name']} in {time_text(each['seconds'])}")
        else:
            line(f"Compiled {each['name']} only in part: it changes state midway, or needs real inputs (--input)")
    line(f"The code is in {report['cache']}, for {report['threads']} thread(s) of {report['cpu']}")
