"""`tensorlet verify`."""

from __future__ import annotations

import math
import platform
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, redirect_stdout
from importlib.metadata import version
from typing import Any

import numpy as np

import tensorlet
from tensorlet.base import settings
from tensorlet.cli import inputs
from tensorlet.cli.terminal import CommandError, Report, line, listing, shape_text, table
from tensorlet.cli.verifying import diagnosis
from tensorlet.cli.verifying.differences import Tolerance, compare
from tensorlet.cli.verifying.reference import TensorFlow
from tensorlet.cli.verifying.replay import Departure
from tensorlet.compiler import machine
from tensorlet.saving.targets import SignatureTarget, Target

_CAUSES = {
    "kernel": "The fault is in an op's kernel: given the same inputs, it differs from TensorFlow's.",
    "compiled": "The fault is only in compiled code: it differs from NumPy's result. --no-compile avoids it.",
    "rounding": "The cause is accumulated rounding: each op that was compared agrees when given the same inputs.",
    "conversion": "The fault is in reading the Keras file: TensorFlow too differs from Keras on what Tensorlet read.",
    "unknown": "No op that TensorFlow can run alone departs. The cause is in loading, or in an op with state.",
}


def _attr_text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attr_text, value))}]"
    return str(getattr(value, "name", value))[:200]


def _described(departure: Departure) -> Report:
    attrs = sorted(departure.node.attrs.items())
    return {
        "name": departure.name,
        "op": departure.node.op,
        "attrs": {key: _attr_text(value) for key, value in attrs if not key.startswith("_")},
        "input_shapes": [list(np.shape(value)) for value in departure.inputs],
        "compared_with": departure.compared_with,
        **departure.difference.facts,
    }


def _environment(theirs: dict[str, str]) -> Report:
    return {
        "tensorlet": tensorlet.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "llvmlite": version("llvmlite"),
        "tensorflow": f"{theirs['tensorflow']} (Python {theirs['python']})",
        "system": platform.platform(),
        "cpu": machine.cpu_name(),
        "code": f"{machine.current().isa}, {machine.thread_count()} thread(s)" if settings.compile else "NumPy",
    }


def report(
    load: Callable[[], Target], options: Sequence[str], shapes: Sequence[str], python: str | None,
    rtol: float | None, atol: float | None, safe_mode: bool,
) -> Report:  # fmt: skip
    if not all(math.isfinite(number or 0) for number in (rtol, atol)):
        raise CommandError("--rtol and --atol must be finite numbers.")
    tolerance = Tolerance(rtol, atol)
    with closing(TensorFlow(python)) as tensorflow, redirect_stdout(sys.stderr):
        target = load()
        given, described = inputs.read_or_make_up(target, options, shapes)
        computation, values = target.computation(given), target.plan(given)[1]
        # Tensorlet goes first, so that a model which reaches outside its folder is stopped before TensorFlow has it.
        with inputs.doubting_made_up(described):
            got = diagnosis.run(computation, values)
        environment = _environment(tensorflow.versions())
        model = target.signature if isinstance(target, SignatureTarget) else target.graph
        exported = tensorflow.export_keras(model, safe_mode)
        want = tensorflow.run(model, computation.function, values, exported)
        pairs = zip(got, want, computation.function.outputs, strict=True)
        differences = [compare(ours, theirs, output.dtype, tolerance) for ours, theirs, output in pairs]
        found = diagnosis.Diagnosis(None)
        if any(difference.departs for difference in differences):
            found = diagnosis.diagnose(lambda: load().computation(given), values, got, want, tensorflow, tolerance)
        if exported and found.cause not in (None, "kernel"):
            converted = zip(tensorflow.run(model, computation.function, values), want, computation.function.outputs)
            departs = [compare(ours, theirs, output.dtype, tolerance).departs for ours, theirs, output in converted]
            if any(wrong and index not in found.random for index, wrong in enumerate(departs)):
                found = diagnosis.Diagnosis("conversion", None, found.random)
    outputs = {}
    for index, (name, difference) in enumerate(zip(computation.outputs, differences)):
        random = found.random.get(index, []) if difference.departs else []
        verdict = "random" if random else "differs" if difference.departs else "agrees"
        outputs[name] = {"verdict": verdict, **difference.facts, "unseeded": random}
    return {
        "ok": found.cause is None,
        "inputs": described,
        "outputs": outputs,
        "cause": found.cause,
        "node": found.departure and _described(found.departure),
        "unchecked_ops": list(found.unchecked),
        "environment": environment,
    }


def _largest(facts: Report) -> str:
    if facts["largest_difference"] is None:
        return f"the shape should be {shape_text(facts['expected_shape'])}"
    return f"{float(facts['largest_difference']):.3g}"


def _render_node(node: Report) -> None:
    rows = [
        ("first node", node["name"]),
        ("op", node["op"]),
        ("attrs", ", ".join(f"{key}={value}" for key, value in node["attrs"].items()) or "none"),
        ("input shapes", ", ".join(map(shape_text, node["input_shapes"])) or "none"),
        ("result", f"{node['dtype']} {shape_text(node['shape'])}, {node['departing']:,} elements out of tolerance"),
        ("difference", _largest(node)),
    ]
    if worst := node["worst"]:
        rows.append((f"at {worst['index']}", f"{worst['got']}, where {node['compared_with']} has {worst['expected']}"))
    table(["", ""], rows)


def render(report: Report) -> None:
    inputs.render(report["inputs"])
    outputs = report["outputs"]
    rows = [
        (name, f"{facts['dtype']} {shape_text(facts['shape'])}", _largest(facts), facts["verdict"])
        for name, facts in outputs.items()
    ]
    table(["output", "", "largest difference", ""], rows)
    if unseeded := list(dict.fromkeys(node for facts in outputs.values() for node in facts["unseeded"])):
        why = "They depend on ops that have no seed, or that are known to draw other numbers for one"
        line(f"Random outputs cannot be compared. {why}: {listing(unseeded, 5)}.")
    agreed = "Each op that was compared by itself agrees." if unseeded else "Tensorlet agrees with TensorFlow."
    line(_CAUSES.get(report["cause"], agreed))
    if report["node"]:
        _render_node(report["node"])
    if report["unchecked_ops"]:
        line(f"Not compared: {listing(report['unchecked_ops'])}.")
    line("For a report:")
    table(["", ""], report["environment"].items())
