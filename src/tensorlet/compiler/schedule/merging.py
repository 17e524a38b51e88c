"""Hands out products of equal sizes as one job, if none needs another, as with attention's queries, keys and values.

The threads then wait for each other once. The weights stay apart, so nothing is copied.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tensorlet.compiler.ir.extents import key
from tensorlet.compiler.schedule.layout import Buffer
from tensorlet.compiler.schedule.overwriting import buffers
from tensorlet.compiler.schedule.steps import Step, walk
from tensorlet.compiler.schedule.terms import Product

_REACH = 16
"""By how many steps a product may be brought forward."""


def merge(steps: Sequence[Step], aliases: dict[Buffer, Buffer]) -> list[Step]:
    if any(step.kind == "measure" for step in walk(steps)):
        return list(steps)

    def sizes(step: Step) -> Hashable:
        if not isinstance(p := step.kernel, Product):
            return None
        is_inner = all(x and x.kind == "arena" for x in buffers(step, aliases, Step.writes))  # outputs may be inputs
        return key((p.batch, p.rows, p.depth, p.columns)) if is_inner else None

    def clash(one: Step, other: Step) -> bool:
        return not buffers(one, aliases, Step.writes).isdisjoint(buffers(other, aliases, Step.views))

    groups: list[list[Step]] = []
    for step in steps:
        home = None
        for group in reversed(groups[-_REACH:] if (own := sizes(step)) else []):
            if any(x.kind not in ("kernel", "bands") or clash(x, step) or clash(step, x) for x in group):
                break
            home = group if sizes(group[0]) == own else home
        if home is None:
            groups.append(home := [])
        home.append(step)
    return [Step("merged", x[-1].origin, blocks=[[step] for step in x]) if x[1:] else x[0] for x in groups]
