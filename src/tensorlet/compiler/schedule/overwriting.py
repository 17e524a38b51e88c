"""Lets a kernel write over what it reads, when nothing needs that afterwards. Buffers that share memory are aliases."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.compiler.ir.extents import nominal, same
from tensorlet.compiler.schedule.layout import Buffer, View, is_dense
from tensorlet.compiler.schedule.steps import Step, walk
from tensorlet.compiler.schedule.terms import Loops, Product, Winograd, loads, view_of

_WORTH_SAVING = 1 << 15


def root(buffer: Buffer | None, aliases: dict[Buffer, Buffer]) -> Buffer | None:
    while buffer in aliases:
        buffer = aliases[buffer]
    return buffer


def _reads_only_in_step(kernel: Any, views: Sequence[View]) -> bool:
    """Whether the kernel reads each element of these views just to compute the one that would replace it."""
    if not isinstance(kernel, Product | Winograd) and not (isinstance(kernel, Loops) and kernel.inner is None):
        return False
    plain = [view_of(leaf) for leaf in loads(kernel.term) if leaf.primitive == "load"]
    return all(view in plain and view.in_step(kernel.out) for view in views)


def _overwriting(kernel: Any) -> Any:
    return replace(kernel, in_place=True) if isinstance(kernel, Product | Loops) else kernel


def update_in_place(block: list[Step], new: Buffer, old: Buffer, aliases: dict[Buffer, Buffer]) -> bool:
    """Gives a loop's `new` state the memory of the `old`, if once `new` is first written `old` is no longer needed."""
    steps = list(walk(block))
    writer = next((step for step in steps if any(root(view.buffer, aliases) is new for view in step.writes())), None)
    if writer is None or writer not in block:
        return False
    later = steps[steps.index(writer) + 1 :]
    if any(step.kind == "while" for step in block[block.index(writer) :]):  # the loop may yet end on `old`
        return False
    if any(root(view.buffer, aliases) is old for step in later for view in step.reads()):
        return False
    if overlapping := [view for view in writer.reads() if root(view.buffer, aliases) is old]:
        if not _reads_only_in_step(writer.kernel, overlapping):
            return False
        if writer.kernel.term.primitive == "load":  # a copy onto itself
            block.remove(writer)
        writer.kernel = _overwriting(writer.kernel)
    aliases[new] = old
    return True


def buffers(step: Step, aliases: dict[Buffer, Buffer], views: Callable[[Step], list[View]]) -> set[Buffer | None]:
    return {root(view.buffer, aliases) for inner in walk([step]) for view in views(inner)} - {None}


def updates_last(steps: Sequence[Step], updates: Collection[Buffer], aliases: dict[Buffer, Buffer]) -> list[Step]:
    """Moves the steps that write variables' new values, and all that must follow them, to the end.

    A product stays, since its operands would have to be kept.
    """
    early, late, is_unmeasured = [], [], False
    read: set[Buffer | None] = set()
    written: set[Buffer | None] = set()
    for step in steps:
        reads, writes = buffers(step, aliases, Step.reads), buffers(step, aliases, Step.writes)
        updating = isinstance(step.kernel, Loops) and step.kernel.out.buffer in updates
        if updating or is_unmeasured or not (written.isdisjoint(reads | writes) and read.isdisjoint(writes)):
            late.append(step)
            read |= reads
            written |= writes
            is_unmeasured |= step.kind == "measure"  # any later step may need its extents
        else:
            early.append(step)
    return early + late


def allow_updates(
    steps: Sequence[Step], updates: Mapping[Buffer, int], aliases: dict[Buffer, Buffer]
) -> dict[int, int]:
    """Of the outputs that replace inputs, those that a call may give the input's own memory, by their numbers.

    A call that stops early must have had no effect, so no step that can fail or pause may come after the first write.
    """
    first_write: dict[Any, int] = {}
    last_read: dict[int, int] = {}
    safe = 0
    for position, step in enumerate(steps):
        if step.kind not in ("kernel", "bands"):
            safe = position + 1
        for buffer in buffers(step, aliases, Step.writes):
            first_write.setdefault(buffer, position)
        last_read |= {x.index: position for x in buffers(step, aliases, Step.reads) if x and x.kind == "input"}
    allowed = {}
    for new, old in updates.items():
        position = first_write.get(new, -1)
        if position < safe or last_read.get(old, -1) > position:
            continue
        if last_read.get(old) == position:
            step = steps[position]
            views = [v for v in step.reads() if v.buffer and (v.buffer.kind, v.buffer.index) == ("input", old)]
            if not _reads_only_in_step(step.kernel, views):
                continue
            copies = isinstance(step.kernel, Loops) and step.kernel.term.primitive == "load"
            step.kernel = replace(step.kernel, unless_same=True) if copies else _overwriting(step.kernel)
        allowed[new.index] = old
    return allowed


def overwrite_spent_operands(steps: Sequence[Step], aliases: dict[Buffer, Buffer]) -> None:
    """A residual sum, for one, then writes to lines that it has just fetched, and the arena shrinks."""
    first: dict[Any, int] = {}
    last: dict[Any, int] = {}
    for position, step in enumerate(steps):
        for view in (view for inner in walk([step]) for view in inner.views()):
            first.setdefault(view.buffer, position)
            last[view.buffer] = position
    for position, step in enumerate(steps):
        new = step.kernel.out.buffer if step.kernel else None
        if new is None or new.kind != "arena" or first[new] != position or nominal(new.size) < _WORTH_SAVING:
            continue
        for old in (view.buffer for view in step.reads() if is_dense(view.levels)):
            if old is None or old.kind != "arena" or last[old] != position or old.dtype != new.dtype:
                continue
            views = [view for view in step.reads() if root(view.buffer, aliases) is root(old, aliases)]
            if same(old.size, new.size) and _reads_only_in_step(step.kernel, views):
                aliases[new], step.kernel = old, _overwriting(step.kernel)
                break
