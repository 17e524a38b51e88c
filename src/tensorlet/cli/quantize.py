"""`tensorlet quantize`."""

from __future__ import annotations

import os
import statistics
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.cli import calibration, inputs
from tensorlet.cli.batch.job import Options
from tensorlet.cli.bench import time_calls
from tensorlet.cli.predict import ModelOptions
from tensorlet.cli.terminal import CommandError, Report, line, listing, size_text, table, time_text
from tensorlet.filesystem.access import allowing
from tensorlet.filesystem.paths import parent
from tensorlet.runtime.plan.plans import Plan
from tensorlet.saving.model import SavedModel
from tensorlet.saving.quantizing import choosing, models
from tensorlet.saving.quantizing.models import QuantizedSignature
from tensorlet.saving.quantizing.weights import ByteStore
from tensorlet.saving.targets import SignatureTarget, path_of
from tensorlet.saving.writing.folders import files_under

TIMED_SECONDS = 0.5
WAYS = {
    "fixed": "int8 inputs with a fixed scale",
    "per_call": "int8 inputs with a scale for each row",
    "int16": "int16 inputs",
    "weights_only": "float inputs",
}


def _bytes_under(path: str) -> int:
    return sum(filesystem.for_path(file).size(file) for _, file in files_under(path, ""))


def _plan(signature: QuantizedSignature) -> Plan:
    return Plan(signature.function, signature.computation.environment)


def _errors(plan: Plan, original: Plan, batches: choosing.Batches) -> list[float]:
    got, wanted = (choosing.joined([*map(each.run, batches)]) for each in (plan, original))
    return [*map(choosing.error_of, got, wanted)]


def _seconds(plan: Plan, batch: Sequence[Any]) -> float:
    time_calls(partial(plan.run, batch), 0, 1)
    return statistics.median(time_calls(partial(plan.run, batch), TIMED_SECONDS, 1000))


def _others(model: SavedModel, chosen: str, store: ByteStore) -> tuple[dict[str, QuantizedSignature], Report]:
    """The other signatures, with weights only, and why any is left out."""
    kept, left_out = {}, {}
    for name in (name for name in model.signatures if name != chosen):
        try:
            kept[name] = QuantizedSignature(SignatureTarget(model.signatures[name])).apply({}, store)
        except errors.OpError as error:
            left_out[name] = error.message
    return kept, left_out


def report(
    chosen: ModelOptions, sources: Sequence[str], options: Options, output: str, max_error: float | None
) -> Report:
    if max_error is not None and not max_error >= 0:
        raise CommandError(f"--max-error must be a percentage from 0 up, not {max_error}.")
    folder = os.path.expanduser(output)
    files = filesystem.for_path(folder)
    if files.exists(folder) and (not files.isdir(folder) or files.listdir(folder)):
        raise CommandError(f"--output must name a new or empty folder, and {output} is neither.")
    model, target = chosen.open()
    if not isinstance(model, SavedModel) or not isinstance(target, SignatureTarget):
        raise CommandError(f"{path_of(model)} is a GraphDef. `tensorlet quantize` takes a SavedModel or a Keras file.")
    size = _bytes_under(parent(path_of(model)))
    with allowing(chosen.allowed):
        data = calibration.read(target, chosen, sources, options) if sources else []
        found = _quantize(model, target, data, folder, max_error and max_error / 100)
    return {"output": output, "bytes": [size, _bytes_under(folder)], **found}


def _quantize(
    model: SavedModel, target: SignatureTarget, data: Sequence[calibration.Values], folder: str, most: float | None
) -> Report:
    floats = QuantizedSignature(target)
    if not floats.weights:
        raise CommandError(f"The signature {target.signature.name} has no large float32 weights to quantise.")
    original, environment = _plan(floats), floats.computation.environment
    batches = [target.plan(values)[1] for values in data]
    held_back = len(batches) // 4
    fitted, tried = batches[held_back:], batches[:held_back] or batches

    def error(choices: choosing.Choices, store: ByteStore) -> float:
        return max(_errors(_plan(QuantizedSignature(target).apply(choices, store)), original, fitted[:8]))

    seen = choosing.watch(floats.function, floats.layers, fitted, environment)
    found = choosing.candidates(floats.function, seen, fitted, environment)
    store_for = choosing.stores(floats.weights, seen, found)
    choices, store = choosing.choose(found, floats.weights, store_for, error, most) if data else ({}, store_for({}))
    spared = [*filter(store.is_spared, floats.weights)]
    result, name = QuantizedSignature(target).apply(choices, store), target.signature.name
    measured: Report = {}
    with suppress(*() if data else (CommandError, errors.InvalidArgumentError)):  # made-up inputs may not suit it
        tried, plan = tried or [target.plan(inputs.read_or_make_up(target, [], [])[0])[1]], _plan(result)
        measured["errors"] = dict(zip(floats.computation.outputs, _errors(plan, original, tried)))
        measured["seconds"] = [_seconds(each, tried[0]) for each in (original, plan)]
    others, left_out = _others(model, name, store)
    models.write({name: result, **others}, folder)
    ways = ["int16" if x.widest else "per_call" if x.by_rows else "fixed" for x in choices.values()]
    consumers = sum(len(each.consumers) for each in floats.weights if each not in spared)
    return {
        "signature": name,
        "layers": {way: ways.count(way) for way in WAYS} | {"weights_only": consumers - len(ways)},
        "float_weights": len(spared),
        "measured_on": "made-up inputs" if not data else "held-back rows" if held_back else "the calibration rows",
        "other_signatures": list(others),
        "left_out": left_out,
        **measured,
    }


def render(report: Report) -> None:
    line(f"Wrote {report['output']}. In {report['signature']}, the layers with int8 weights take:")
    table(["layers", ""], [(str(count), WAYS[way]) for way, count in report["layers"].items() if count], ["layers"])
    if report["float_weights"]:
        line(f"Weight tensors left in float32, as they are small or bytes would spoil them: {report['float_weights']}")
    if report["other_signatures"]:
        line(f"With int8 weights only: {listing(report['other_signatures'])}")
    for name, reason in report["left_out"].items():
        line(f"Left out {name}. {reason}")
    rows = [("size", *map(size_text, report["bytes"]))]
    if "seconds" in report:
        rows.append(("time of a call", *map(time_text, report["seconds"])))
        rows += [(f"error of {key}", "", f"{error:.2%}") for key, error in report["errors"].items()]
    table(["", "before", "after"], rows, ["before", "after"])
    line(f"Measured on {report['measured_on']}" if "seconds" in report else "Give --calibration to have it measured")
