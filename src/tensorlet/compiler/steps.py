"""A lowered region: kernels and control steps in the order that they run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorlet.compiler.layout import Buffer, View, is_dense
from tensorlet.compiler.terms import Loops, loads


@dataclass(eq=False)
class Step:
    """`kind` is kernel; check (stop unless `flag`); while (leave the loop unless `flag`); loop; case; or bands.

    A loop has one block. A case runs the first block whose flag is set, or else its last. The blocks of
    bands are independent, and each of their kernels is a piece of a `whole` step.
    """

    kind: str
    origin: str = ""
    kernel: Any = None
    flags: Sequence[View] = ()
    blocks: Sequence[list[Step]] = field(default_factory=list)
    whole: Step | None = None

    def reads(self) -> list[View]:
        return self.kernel.reads() if self.kernel else list(self.flags)

    def writes(self) -> list[View]:
        return [self.kernel.out] if self.kernel else []


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for block in step.blocks:
            yield from walk(block)


def root(buffer: Buffer | None, aliases: dict[Buffer, Buffer]) -> Buffer | None:
    while buffer in aliases:
        buffer = aliases[buffer]
    return buffer


def is_copy(kernel: Any, source: Buffer, aliases: dict[Buffer, Buffer]) -> bool:
    """Whether the kernel copies the whole of `source`, as it is."""
    if not isinstance(kernel, Loops) or kernel.term.primitive != "load":
        return False
    view = kernel.term.view
    assert view is not None
    return root(view.buffer, aliases) is source and is_dense(view.levels) and _in_step(view, kernel.out)


def _in_step(read: View, written: View) -> bool:
    return View(None, read.offset, read.levels).same_as(View(None, written.offset, written.levels))


def update_in_place(block: list[Step], new: Buffer, old: Buffer, aliases: dict[Buffer, Buffer]) -> bool:
    """Gives `new` the memory of `old` if, once `new` is first written, the block no longer needs `old`."""
    steps = list(walk(block))
    first = next(
        (i for i, step in enumerate(steps) if any(root(v.buffer, aliases) is new for v in step.writes())), None
    )
    if first is None or steps[first] not in block:
        return False
    if any(step.kind == "while" for step in block[block.index(steps[first]) :]):  # the loop may yet end on `old`
        return False
    if any(root(view.buffer, aliases) is old for step in steps[first + 1 :] for view in step.reads()):
        return False
    kernel = steps[first].kernel
    overlapping = [view for view in kernel.reads() if root(view.buffer, aliases) is old]
    if overlapping:
        pointwise = isinstance(kernel, Loops) and kernel.inner is None
        if not pointwise or not all(_in_step(view, kernel.out) for view in overlapping):
            return False
        if any(load.primitive == "lookup" and load.view in overlapping for load in loads(kernel.term)):
            return False
    if is_copy(kernel, old, aliases):
        block.remove(steps[first])
    aliases[new] = old
    return True
