"""`tensorlet run`."""

from __future__ import annotations

import base64
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.cli import files, inputs
from tensorlet.cli.terminal import CommandError, Report, line, shape_text
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.tensors import Tensor
from tensorlet.objects.composite import RaggedTensor, SparseTensor
from tensorlet.saving.targets import Target

SHOWN_WHOLE = 60
"""Outputs with more elements are shortened, and their range is shown."""
SHOWN_OF_A_STRING = 100


def check_destination(path: str | None) -> None:
    """Finds a bad `--output` before the work is done."""
    if path is None:
        return
    folder, storage = os.path.dirname(path) or ".", filesystem.for_path(path)
    if not path.lower().endswith(".npz") or storage.isdir(path):
        raise CommandError(f"--output must name a file that ends in .npz, not {path!r}. For JSON, use --json.")
    if storage is filesystem.for_path("") and not storage.isdir(folder):  # Object stores need no folders.
        raise CommandError(f"Cannot write {path}: there is no folder {folder}.")


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    """An output as dense tensors. An op that was fetched only to be run has none."""
    if isinstance(value, SparseTensor):
        return [(f"{name}.{part}", getattr(value, part)) for part in ("indices", "values", "dense_shape")]
    if isinstance(value, RaggedTensor):
        splits = [(f"{name}.row_splits_{level}", part) for level, part in enumerate(value.nested_row_splits)]
        return [(f"{name}.flat_values", value.flat_values), *splits]
    return [] if value is None else [(name, value)]


def compute(target: Target, options: Sequence[str], destination: str | None) -> dict[str, np.ndarray]:
    outputs = {}
    for output in target.caller(inputs.read(target, options))().items():
        for name, part in _parts(*output):
            if name in outputs:
                raise CommandError(f"Two of the outputs, or their parts, are both named {name!r}.")
            value = part.numpy() if isinstance(part, Tensor) else part
            outputs[name] = np.asarray(value, object if isinstance(value, bytes) else None)
    if destination is not None:
        files.write_npz(destination, outputs)
    return outputs


def _json_item(item: Any) -> Any:
    if isinstance(item, list):
        return [_json_item(each) for each in item]
    if isinstance(item, complex):
        return _json_item([item.real, item.imag])
    if isinstance(item, bytes):
        try:
            return item.decode()
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(item).decode()}
    if isinstance(item, float) and not math.isfinite(item):
        return "NaN" if math.isnan(item) else "Infinity" if item > 0 else "-Infinity"
    return item


def _string_text(item: Any) -> str:
    try:
        whole: str | bytes = item.decode()
    except UnicodeDecodeError:
        whole = item
    return repr(whole[:SHOWN_OF_A_STRING]) + ("..." if len(whole) > SHOWN_OF_A_STRING else "")


def _summary(array: np.ndarray) -> list[str]:
    all_tiny = array.dtype.kind == "f" and np.abs(array).max(initial=0) < 1e-3  # They would all show as zeros.
    with np.printoptions(precision=4, threshold=SHOWN_WHOLE, linewidth=116, suppress=not all_tiny):
        text = np.array2string(array, formatter={"all": _string_text} if array.dtype == object else None)
    lines = [row for row in text.split("\n") if row]
    if len(lines) > 12:
        lines = [*lines[:5], " ...", *lines[-5:]]
    if array.size > SHOWN_WHOLE and array.dtype.kind in "fiu":
        finite = array[np.isfinite(array)]
        facts = [f"{array.size - finite.size} not finite"] if finite.size < array.size else []
        if finite.size:
            facts[:0] = f"min {finite.min():.6g}", f"mean {finite.mean(dtype=float):.6g}", f"max {finite.max():.6g}"
        lines.append(", ".join(facts))
    return lines


def report(outputs: Mapping[str, np.ndarray], destination: str | None, whole: bool) -> Report:
    described: Report = {}
    for name, array in outputs.items():
        facts = described[name] = {"dtype": as_dtype(array.dtype).name, "shape": list(array.shape)}
        if destination is None and whole:
            facts["values"] = _json_item(files.standard(array).tolist())
        elif destination is None:
            facts["summary"] = _summary(files.standard(array))
    return {"outputs": described, "file": destination}


def render(report: Report) -> None:
    for name, facts in report["outputs"].items():
        line(f"{name}: {facts['dtype']} {shape_text(facts['shape'])}")
        for row in facts.get("summary", ()):
            line(f"  {row}")
    if report["file"]:
        line(f"Wrote {report['file']}")
