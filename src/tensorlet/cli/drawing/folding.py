"""Folds steps into boxes by their names: by scopes, as in `block/conv`, and by stems, as in `block1_conv`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tensorlet.base.hints import suggestion
from tensorlet.base.walking import post_order
from tensorlet.cli.drawing.flow import FlowStep

BUDGET = 100
"""Levels are opened while the picture has no more boxes than this."""
MAX_BOXES = 2000
_TOO_FEW, _TOLERABLE, _CAREFUL_ROUNDS = 10, 400, 12
_BOUNDARY = re.compile("[/_]")


@dataclass(eq=False)
class Box:
    steps: list[FlowStep]
    name: str
    kind: str
    """`step`, `scope`, `stem`, or `run` for neighbours that have no name in common."""

    @cached_property
    def parts(self) -> list[Box]:
        """The boxes one level down. A stem that holds unconnected steps, as `dense` may, is no box."""
        found, pending = [], [self]
        while pending:
            box = pending.pop()
            if box.kind == "step":
                found.append(box)
            elif box is self or (box.kind == "stem" and not _is_connected(box.steps)):
                pending += _split(box)
            else:
                found.append(box)
        return found


def common_start(names: Sequence[str]) -> str:
    low, high = min(names, default=""), max(names, default="")
    return low[: next((index for index, (a, b) in enumerate(zip(low, high)) if a != b), len(low))]


def _box(steps: list[FlowStep]) -> Box:
    """Named by the longest scope or stem that the steps share."""
    shared = common_start([f"{step.name}_" for step in steps])
    if len(steps) == 1:
        return Box(steps, steps[0].name, "step")
    loose = common_start([f"{step.name}_".replace("/", "_") for step in steps])
    end = loose[: len(shared) + 1].rfind("_")
    is_scope = end >= 0 and all(step.name[end : end + 1] in ("/", "") for step in steps)
    return Box(steps, shared[: max(end, 0)], "scope" if is_scope else "stem")


def _split(box: Box) -> list[Box]:
    groups, start = defaultdict(list), len(box.name)
    for step in box.steps:
        if box.kind == "stem" and start and step.name[start : start + 1] == "/":
            key = box.name + "/"
        else:
            boundary = _BOUNDARY.search(step.name, start + 1)
            key = step.name[: boundary.start() if boundary else None]
        groups[key].append(step)
    return [*map(_box, groups.values() if len(groups) > 1 else ([step] for step in box.steps))]


def _is_connected(steps: list[FlowStep]) -> bool:
    near: dict[FlowStep, list[FlowStep]] = {step: [] for step in steps}
    for step in steps:
        for source, _ in step.sources:
            if source in near:
                near[step].append(source)
                near[source].append(step)
    return len(post_order(steps[:1], near.__getitem__)) == len(steps)


def links(boxes: Iterable[Box]) -> dict[Box, dict[Box, list[str]]]:
    """For each box, those that it takes results from, with the shapes of the results."""
    owner = {step: box for box in boxes for step in box.steps}
    found: dict[Box, dict[Box, list[str]]] = {box: {} for box in boxes}
    for step, box in owner.items():
        for source, shape in step.sources:
            if owner[source] is not box:
                found[box].setdefault(owner[source], []).append(shape)
    return found


def _cycles(boxes: list[Box]) -> list[list[Box]]:
    """The strongly connected components of more than one box, by Kosaraju's method."""
    sources, users = links(boxes), defaultdict(list)
    for box, taken in sources.items():
        for source in taken:
            users[source].append(box)
    seen: set[Box] = set()
    found = []
    for box in reversed(post_order(boxes, sources.__getitem__)):
        if box not in seen:
            found.append(post_order([box], lambda one: [user for user in users[one] if user not in seen]))
            seen.update(found[-1])
    return [component for component in found if len(component) > 1]


class _Folding:
    def __init__(self, steps: Sequence[FlowStep]) -> None:
        self.place = {step: index for index, step in enumerate(steps)}

    def opened(self, boxes: list[Box], chosen: Callable[[Box], bool]) -> list[Box]:
        """Opens some boxes, and then any that data leaves and comes back to, so that all arrows can point down."""
        rounds = 0
        while True:
            boxes = [part for box in boxes for part in (box.parts if chosen(box) else [box])]
            cycles, rounds = _cycles(boxes), rounds + 1
            if not cycles:
                return boxes
            if rounds < _CAREFUL_ROUNDS:
                cycles = [[max(cycle, key=self._span)] for cycle in cycles]
            chosen = {box for cycle in cycles for box in cycle}.__contains__

    def _span(self, box: Box) -> int:
        return self.place[box.steps[-1]] - self.place[box.steps[0]]

    def runs(self, boxes: list[Box]) -> list[Box]:
        """Joins neighbours, where names give too little to fold by."""
        order = post_order(sorted(boxes, key=lambda box: self.place[box.steps[0]]), links(boxes).__getitem__)
        inner = [box for box in order if box.steps[0].role == "op"]
        size = -(-len(inner) // (BUDGET // 2))
        parts = [inner[start : start + size] for start in range(0, len(inner), size or 1)]
        joined = [Box([step for box in part for step in box.steps], part[0].name, "run") for part in parts]
        return [box for box in order if box.steps[0].role != "op"] + joined


def _largest(boxes: list[Box]) -> set[Box]:
    """Those that the next level opens. A lone layer stays shut while whole blocks open, so that detail is even."""
    most = max(len(box.steps) for box in boxes)
    return {box for box in boxes if 4 * len(box.steps) >= most}


def fold(steps: Sequence[FlowStep], depth: int | None = None, scopes: Sequence[str] = ()) -> tuple[list[Box], int]:
    """The boxes to draw, and how many levels were opened. Each of `scopes` is opened a level further."""
    folder, ops = _Folding(steps), [step for step in steps if step.role == "op"]
    boxes = [_box([step]) for step in steps if step.role != "op"] + ([_box(ops)] if ops else [])
    level, ends = 0, len(steps) - len(ops)
    while level != depth and any(box.kind != "step" for box in boxes):
        deeper = folder.opened(boxes, _largest(boxes).__contains__)
        if depth is None and len(deeper) - ends > BUDGET and len(boxes) - ends >= _TOO_FEW:
            break
        boxes, level = deeper, level + 1
    for scope in scopes:
        boxes = _open_scope(folder, boxes, scope)
    if depth is None and not scopes and len(boxes) - ends > _TOLERABLE:
        boxes = folder.runs(boxes)
    if len(boxes) > MAX_BOXES:
        raise ValueError(f"The picture would have {len(boxes):,} boxes, and the limit is {MAX_BOXES:,}. Open less.")
    return boxes, level


def _open_scope(folder: _Folding, boxes: list[Box], scope: str) -> list[Box]:
    """Opens the boxes around a scope or stem, and then those that are within it. Outer scopes need not be named."""
    pattern = re.compile(rf"(^|/){re.escape(scope.rstrip('/_*'))}($|[/_])")
    inside = {step for step in folder.place if step.role == "op" and pattern.search(step.name)}
    if not inside:
        known = {part for box in boxes for part in box.name.split("/")}
        raise ValueError(f"No scope or node in the picture is named {scope!r}.{suggestion(scope, known)}")
    while around := {box for box in boxes if len({step in inside for step in box.steps}) == 2}:
        boxes = folder.opened(boxes, around.__contains__)
    return folder.opened(boxes, lambda box: box.steps[0] in inside)
