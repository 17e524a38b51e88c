"""A model's signatures, compiled for some instruction sets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.capi.exporting import processors
from tensorlet.capi.exporting.covering import Cover, Example
from tensorlet.capi.exporting.entries import EntryPoint, Obstacles, entries_of
from tensorlet.capi.exporting.interface import End, Interface, function_names
from tensorlet.compiler import machine
from tensorlet.compiler.ir.extents import Extent, key
from tensorlet.compiler.machine import Machine
from tensorlet.runtime.plan.regions import Region
from tensorlet.saving.requests import Computation


class NeedsPython(Exception):
    def __init__(self, obstacles: Mapping[str, Obstacles]) -> None:
        self.obstacles = obstacles
        """By signature."""


class NoShapes(Exception):
    """The model refused every shape that was tried for a signature's inputs."""

    def __init__(self, signature: str, reason: str) -> None:
        self.signature, self.reason = signature, reason


class CompiledModel:
    def __init__(
        self, computations: Mapping[str, Computation], examples: Sequence[Example], wanted: Sequence[str]
    ) -> None:
        """By default it is for all the instruction sets, apart from those whose narrow products it has no use for."""
        self.entries, self._examples = entries_of(computations), examples
        self.texts: dict[str, tuple[str, Machine]] = {}
        """For each kernel's name, its LLVM text and what that is for."""
        sets, here = processors.offered(), machine.current()
        names = processors.checked(wanted) or [name for name in sets if not sets[name].narrow]
        self.nearest = next((name for name in reversed(names) if sets[name].isa == here.isa), names[0])
        """The instruction set that is most like this machine's."""
        first = self._covered(self.nearest)
        if not wanted:
            narrow = {"", here.precision, *["int8"] * any(map(_multiplies_bytes, first))}
            names = [name for name in sets if sets[name].narrow in narrow]
        self.covers = {name: first if name == self.nearest else self._covered(name) for name in names}
        """For each instruction set, best first, the regions of each entry."""

    def _covered(self, name: str) -> list[Cover]:
        covers = [Cover(entry, processors.machine_for(name), self.texts) for entry in self.entries]
        if obstacles := {cover.entry.name: found for cover in covers if (found := self._obstacles(cover))}:
            raise NeedsPython(obstacles)
        for cover in covers:
            if cover.failure and not cover.regions:
                raise NoShapes(cover.entry.name, "; ".join(reason for _, reason in [*cover.failure.obstacles][:3]))
        return covers

    def _obstacles(self, cover: Cover) -> Obstacles:
        """A host op is none if it lies in a branch that the shapes rule out."""
        if cover.entry.stage and cover.build(self._examples).regions:
            return {}
        failure = cover.failure
        return cover.entry.host_ops() | (failure.obstacles if failure and not failure.is_refusal else {})

    def left_out(self, number: int) -> list[dict[str, tuple[int, ...]]]:
        """Some shapes that an entry may take, and has no code for."""
        missed = dict.fromkeys(shapes for covers in self.covers.values() for shapes in covers[number].missed)
        return [dict(zip(self.entries[number].read, shapes)) for shapes in missed][:3]

    def interfaces(self, name: str, default: str | None) -> list[Interface]:
        functions = function_names(name, [entry.name for entry in self.entries], default)
        return [
            Interface(cover.entry.name, function, [*_inputs(cover.entry)], [*_outputs(cover)])
            for cover, function in zip(self.covers[self.nearest], functions)
        ]


def _multiplies_bytes(cover: Cover) -> bool:
    programs = [region.program for region in cover.regions]
    return any(x.dtype.kind in "iu" and x.itemsize <= 2 and x.ndim == 4 for each in programs for x in each.constants)


def _inputs(entry: EntryPoint) -> Iterator[End]:
    for name, (_, spec) in entry.inputs.items():
        yield End(name, spec.dtype, None if spec.shape.rank is None else spec.shape.as_list())


def _outputs(cover: Cover) -> Iterator[End]:
    """An extent is known if all the regions agree on it."""
    entry = cover.entry
    fed = {slot: end.shape for (slot, _), end in zip(entry.inputs.values(), _inputs(entry))}
    for name, slot in entry.outputs.items():
        if slot in fed:
            yield End(name, entry.dtype_of(slot), fed[slot])
            continue
        shapes = [key(_shape_in(entry, region, slot)) for region in cover.regions]
        agreed = [column[0] if type(column[0]) is int and len({*column}) == 1 else None for column in zip(*shapes)]
        yield End(name, entry.dtype_of(slot), agreed if len({*map(len, shapes)}) == 1 else None)


def _shape_in(entry: EntryPoint, region: Region, slot: int) -> Sequence[Extent]:
    part: Any = next(
        (parts[0] for owner, _, parts in region.results if owner == slot), entry.procedure.constants.get(slot)
    )
    if isinstance(part, slice):
        return region.program.inputs[part.start][0]
    return region.program.outputs[part][0] if type(part) is int else np.shape(part)
