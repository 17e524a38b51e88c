"""`tensorlet show --graph`."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tensorlet import filesystem
from tensorlet.cli.drawing.flow import steps_of
from tensorlet.cli.drawing.folding import fold
from tensorlet.cli.drawing.svg import picture
from tensorlet.cli.terminal import CommandError, Report, line
from tensorlet.filesystem.paths import file_name
from tensorlet.saving.targets import SignatureTarget, Target, path_of


def report(target: Target, path: str, depth: int | None, scopes: Sequence[str]) -> Report:
    if not path.lower().endswith(".svg"):
        raise CommandError(f"--graph writes SVG, so the file's name must end in .svg, and {path} does not.")
    title = target.signature.name if isinstance(target, SignatureTarget) else file_name(path_of(target.graph))
    boxes, level = fold(steps_of(target.computation(target.inputs)), depth, scopes)
    filesystem.write_file(os.path.expanduser(path), picture(boxes, title))
    return {"file": path, "boxes": len(boxes), "depth": level, "folded": sum(box.kind != "step" for box in boxes)}


def render(report: Report) -> None:
    line(f"Wrote {report['file']}: {report['boxes']:,} boxes, at depth {report['depth']}")
    if report["folded"]:
        line(f"{report['folded']:,} of them are folded. --open SCOPE or a greater --depth shows what is inside.")
