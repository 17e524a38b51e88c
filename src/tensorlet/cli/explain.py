"""`tensorlet explain`."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence

from tensorlet.cli import inputs
from tensorlet.cli.terminal import Report, line, listing, paragraph, shape_text, size_text, table, time_text, width
from tensorlet.compiler import machine
from tensorlet.saving.targets import Target

SHOWN = 10
KINDS = {"product": "matrix products", "Winograd": "Winograd convolutions", "map": "elementwise and copies"}
KINDS |= {"scatter": "scatters", "running": "scans", "routine": "routines"}
"""By the first word of a kernel's description. That of a chain is a number, and any other is a reduction's."""


def report(target: Target, options: Sequence[str], shapes: Sequence[str]) -> Report:
    values, described = inputs.read_or_make_up(target, options, shapes)
    with inputs.doubting_made_up(described):
        target.caller(values)()  # An ordinary call says if the model could not be initialised.
        plan, arguments = target.plan(values)
        here, found = machine.current(), plan.explain(arguments)
        is_on_gpu = any(step.xla not in ("", "cpu") for step in found.steps)
        is_ignored = here.precision != "float32" and not here.multiplies_bfloat16 and not is_on_gpu
        return {"inputs": described, "precision_ignored": is_ignored, **dataclasses.asdict(found)}


def _share(part: float, whole: float = 1.0) -> str:
    return f"{part / whole:.0%}" if part and whole else "-"


def _ops(step: Report, limit: int) -> str:
    commonest = sorted(step["ops"].items(), key=lambda item: -item[1])
    return listing([op if count == 1 else f"{op} x{count}" for op, count in commonest] or ["all ops"], limit)


def _runs_as(step: Report) -> str:
    return "XLA" if step["xla"] else "compiled" if step["kind"] == "region" else f"NumPy: {step['reason']}"


def _costs(step: Report) -> Iterator[Report]:
    """What takes a step's time: each of its kernels, or else the step as a whole."""
    for kernel in step["kernels"]:
        word = kernel["description"].partition(" ")[0]
        yield kernel | {"kind": (KINDS.get(word, "chains in bands" if word.isdigit() else "reductions"), "compiled")}
    if not step["kernels"]:
        kind = "whole regions" if step["kind"] == "region" else _ops(step, 1), _runs_as(step)
        yield step | {"kind": kind, "description": _ops(step, 3), "node": step["name"], "share_of_peak": 0}


def _render_summary(costs: list[Report]) -> None:
    total, costliest = sum(cost["seconds"] for cost in costs), sorted(costs, key=lambda cost: -cost["seconds"])[:SHOWN]
    room = max(width() - 30, 20)  # for the two columns of text
    brief = [re.sub(r" in \w+ tiles", "", cost["description"]) for cost in costliest]
    left, rows = min(max(map(len, ["kernel or op", *brief])), room // 2), []
    for cost, what in zip(costliest, brief):
        node, seconds = cost["node"].removeprefix("StatefulPartitionedCall/"), cost["seconds"]
        what = what if len(what) <= left else what[: left - 3] + "..."
        node = node if len(node) <= room - left else "..." + node[left + 3 - room :]
        rows.append((time_text(seconds), _share(seconds, total), _share(cost["share_of_peak"]), what, node))
    line()
    paragraph(f"The costliest {len(rows)} of {len(costs)} kernels and ops:")
    table(["time", "share", "of peak", "kernel or op", "node"], rows, ["time", "share", "of peak"], fit=True)
    kinds: dict[tuple[str, str], list[float]] = {}
    for cost in costs:
        kinds.setdefault(cost["kind"], []).append(cost["seconds"])
    ranked = sorted(kinds.items(), key=lambda item: -sum(item[1]))
    if len(rest := ranked[SHOWN:]) > 1:
        ranked[SHOWN:] = [((f"{len(rest)} other kinds", ""), [seconds for _, times in rest for seconds in times])]
    line()
    line("By kind:")
    groups = [(time_text(sum(times)), _share(sum(times), total), str(len(times)), *kind) for kind, times in ranked]
    table(["time", "share", "count", "kind", "runs as"], groups, ["time", "share", "count"], fit=True)


def _render_step(number: int, step: Report) -> None:
    paragraph(f"Step {number}, {time_text(step['seconds'])}, {_runs_as(step)}. {_ops(step, 20)} at {step['name']}")
    if step["kernels"]:
        paragraph(f"  Working memory: {size_text(step['arena_bytes'])}. Sizes taken at run time: {step['symbols']}.")
        header, rows = ["time", "runs", "of peak", "of bandwidth", "kernel, then its node"], []
        for kernel in step["kernels"]:
            shares = _share(kernel["share_of_peak"]), _share(kernel["share_of_bandwidth"])
            rows.append([time_text(kernel["seconds"]), str(kernel["runs"]), *shares, kernel["description"]])
            rows.append(["", "", "", "", kernel["node"]])
        table(header, rows, header[:4], fit=True)


def render(report: Report, everything: bool = False) -> None:
    steps, regions = report["steps"], sum(step["kind"] == "region" for step in report["steps"])
    paragraph(", ".join(filter(None, [report["cpu"], report["isa"], f"{report['threads']} threads"])))
    if report.get("precision_ignored"):
        line("This CPU has no bfloat16 products, so that precision changes nothing")
    if report["peak_multiply_adds"]:
        peak, bandwidth = report["peak_multiply_adds"] / 1e9, report["bandwidth"] / 1e9
        paragraph(f"Measured peak: {peak:.1f} G multiply-adds/s; memory bandwidth: {bandwidth:.1f} GB/s")
    for made_up, title in (False, "Inputs"), (True, "Made-up inputs"):
        chosen = {name: facts for name, facts in report["inputs"].items() if facts["made_up"] == made_up}
        if named := [f"{name} {facts['dtype']} {shape_text(facts['shape'])}" for name, facts in chosen.items()]:
            paragraph(f"{title}: {listing(named, len(named) if everything else 3)}")
    counts = f"Compiled regions: {regions}. Ops on NumPy: {len(steps) - regions}."
    paragraph(f"One call: {time_text(report['seconds'])}. {counts}")
    if steps:
        _render_summary([cost for step in steps for cost in _costs(step)])
        line()
        paragraph("Every step, in order:" if everything else "--all lists every step and kernel, with full names.")
        for number, step in enumerate(steps if everything else [], 1):
            _render_step(number, step)
