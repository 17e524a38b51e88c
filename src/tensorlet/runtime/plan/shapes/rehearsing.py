"""Takes several made-up calls through a procedure's stages side by side, to compile for all shapes like theirs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from tensorlet.base import cancellation, errors
from tensorlet.core import dtypes
from tensorlet.core.signatures import signature
from tensorlet.ops.control.functional import FUNCTIONAL
from tensorlet.runtime.plan import folding
from tensorlet.runtime.plan.instructions import Instruction, run
from tensorlet.runtime.plan.procedures import Procedure
from tensorlet.runtime.plan.regions import FAULT, Region, flat, form_of
from tensorlet.runtime.plan.shapes import opening
from tensorlet.runtime.plan.stages import Stage

Slots = list[Any]

_PATIENCE = 30.0
"""Seconds for all the calls to take one step, since a loop may never end on made-up values."""
_DEEPEST = 12
_HARMLESS = frozenset({*folding.READERS, "Assert", "VarIsInitializedOp", "LookupTableFindV2", "LookupTableSizeV2"})


def rehearse(procedure: Procedure, calls: Iterable[Sequence[Any]]) -> int:
    """Gives how many of the calls got to the end. A call is left where it fails, or where it would change anything.

    Extents that differ between the calls become symbols. A lone call, and a batch of one, get code of their own too.
    """
    waiting: dict[Stage | None, list[Slots]] = {procedure.first_stage: [*map(procedure.slots, calls)]}
    while stage := max(filter(None, waiting), key=lambda stage: len(stage.remaining), default=None):
        arrived = waiting.pop(stage)
        if change_nothing(stage.on_host):
            arrived = _surviving(partial(run, stage.turns), arrived)
        elif stage.candidates or any(each.functions for each in stage.on_host):
            continue
        if not stage.candidates:
            waiting.setdefault(None, []).extend(arrived)
            continue
        sharing: dict[Region, list[Slots]] = {}
        for slots in _compile(stage, arrived):
            sharing.setdefault(stage.find(slots)[0], []).append(slots)
        for region, group in sharing.items():
            if region.following:
                group = _surviving(stage.run_region, group) if change_nothing(region.instructions) else []
            waiting.setdefault(region.following, []).extend(group)
    return len(waiting.get(None, ()))


def _compile(stage: Stage, arrived: list[Slots]) -> list[Slots]:
    """Gives the calls that now have a region. None is made for shapes that an op refuses."""
    backend, samples = stage.procedure.backend, [stage.given(slots) for slots in arrived]
    if backend.has_symbols:
        shapes: dict[Any, list[Any]] = {}
        for given in samples:
            arrays = flat(given)
            for number, first in enumerate(shapes.setdefault(tuple(map(form_of, given)), arrays)):
                pairs = enumerate(zip(first.shape, arrays[number].shape))
                stage.varying.update((number, axis) for axis, (a, b) in pairs if a != b)

    def fits(given: list[Any]) -> bool:
        if stage.fitting(given) is None and not stage.recall(given):
            declined = stage.trace(stage.named(given), stage.varying)[0].declined
            return not any(reason.startswith(FAULT) for reason in declined.values())
        return True

    def is_made(slots: Slots, given: list[Any]) -> bool:
        try:
            if len(samples) == 1:
                stage.specialise(given, ())
            return bool(stage.find(slots))
        except errors.ResourceExhaustedError:  # the made-up sizes are too large for it
            return False

    ready = [slots for slots, given in zip(arrived, samples) if fits(given) and is_made(slots, given)]
    for given in map(stage.given, ready):
        arrays = flat(given)
        if any(axis == 0 and arrays[n].shape[:1] == (1,) for n, axis in stage.varying if n < len(arrays)):
            stage.specialise(given, opening.without_ones(stage.varying, arrays))
            break
    return ready


def _surviving(step: Callable[[Slots], Any], calls: Iterable[Slots]) -> list[Slots]:
    token, left = cancellation.CancelToken(_PATIENCE, cancellation.current.get()), []
    for slots in calls:
        with suppress(errors.OpError, MemoryError), token.entered():
            step(slots)
            left.append(slots)
        cancellation.poll()
    return left


def change_nothing(instructions: Iterable[Instruction]) -> bool:
    return all(map(_changes_nothing, instructions))


def _changes_nothing(instruction: Instruction) -> bool:
    op, facts = instruction.op, signature(instruction.op)
    if instruction.functions:
        return op in FUNCTIONAL and all(
            each.depth < _DEEPEST and each.prepared().dead_tokens is None and change_nothing(each.instructions)
            for each in instruction.procedures
        )
    if op in _HARMLESS or facts is None:
        return op in _HARMLESS
    by_reference = any(arg.is_ref or arg.type == dtypes.resource for arg in facts.inputs)
    return not (facts.stateful or by_reference or op in folding.READ_FILES or "PyFunc" in op)
