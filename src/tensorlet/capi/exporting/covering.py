"""Compiles an entry for enough patterns of shapes that its open extents stay open.

A region holds for the shapes on which its guards do, and an exported library cannot compile another later. So many
shapes are tried against the guards here, and one that fits no region yet gets its own.
"""

from __future__ import annotations

import itertools
import math
import random
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from tensorlet.base import errors
from tensorlet.capi.exporting.entries import EntryPoint, NotWhole, Shapes
from tensorlet.compiler import pipeline
from tensorlet.compiler.ir.extents import Sym
from tensorlet.compiler.llvm import code
from tensorlet.compiler.machine import Machine
from tensorlet.runtime.plan.regions import Position, Region, form_of

Example = Mapping[str, tuple[int, ...]]
"""The shapes of some inputs, by their names."""

_USUAL = ((3, 64, 32), (3, 64, 0), (2, 320, 32), (260, 260, 0), (5, 6, 0), (6, 6, 0), (1, 64, 0), (1, 1, 0))
"""To find any shapes that the model takes: the first axis, the second, and how much longer each further one is."""
_EXTENTS = (*range(1, 520), 1000, 1024, 1025, 4096)
_RANKS = range(5)
_MOST_RANK_PATTERNS = 125
_MIXTURES = 100
_REFUSALS = 3
"""After so many in a row, no further sizes of an axis are tried in that direction."""
MOST_REGIONS = 400
MOST_ROWS = 6000
"""No more regions are made once an entry has so many, or they have so many rows of kernels between them."""


class Cover:
    def __init__(self, entry: EntryPoint, machine: Machine, texts: dict[str, tuple[str, Machine]]) -> None:
        """`texts` gets the source of each kernel."""
        self.entry, self.machine, self._texts = entry, machine, texts
        self.regions: list[Region] = []
        self.missed: list[Shapes] = []
        """Shapes that the model may take, and that no region could be made for."""
        self.failure: NotWhole | None = None
        """The first, or the first that was not the fault of the shapes."""
        self._declared = [entry.inputs[name][1].shape for name in entry.read]
        self._refused: set[Shapes] = set()

    def build(self, examples: Sequence[Example]) -> Cover:
        """An example gives an input's rank, if none is declared. Its shapes get code of their own."""
        seeds: list[Shapes] = []
        for example in examples or [{}]:
            known = [example.get(name) for name in self.entry.read]
            found = [shapes for ranks in self._ranks(known) if (shapes := self._seed(ranks, known)) is not None]
            for shapes in found:
                self._specialise(shapes, [position for position in self._open(shapes) if known[position[0]] is None])
            seeds += found
        for shapes in seeds:
            firsts = [position for position in self._open(shapes) if position[1] == 0]
            self._specialise(_with(shapes, firsts, 1), {*self._open(shapes)} - {*firsts})
        deque(itertools.zip_longest(*map(self._probes, seeds)), 0)  # in turns, so that each seed gets its share
        self.missed = [shapes for shapes in self.missed if self._fitting(shapes) is None]
        self.regions.sort(key=lambda region: len(region.symbols.values))
        return self

    def _open(self, shapes: Shapes) -> list[Position]:
        return [
            (number, axis)
            for number, (shape, declared) in enumerate(zip(shapes, self._declared))
            for axis in range(len(shape))
            if declared.rank is None or declared[axis] is None
        ]

    # Finding any shapes that the model takes.

    def _ranks(self, known: Sequence[tuple[int, ...] | None]) -> list[tuple[int, ...]]:
        choices = [
            [len(given)] if given is not None else _RANKS if declared.rank is None else [declared.rank]
            for given, declared in zip(known, self._declared)
        ]
        if math.prod(map(len, choices)) <= _MOST_RANK_PATTERNS:
            return sorted(itertools.product(*choices), key=lambda ranks: len(set(ranks)))
        return [tuple(each[min(rank, len(each) - 1)] for each in choices) for rank in _RANKS]

    def _seed(self, ranks: Sequence[int], known: Sequence[tuple[int, ...] | None]) -> Shapes | None:
        """If nothing is declared of an input, its last extent is guessed from the first weights."""
        constants, instructions = self.entry.procedure.constants, self.entry.procedure.instructions
        arrays = (constants.get(slot) for each in instructions for slot in each.inputs)
        depths = [x.shape[-2] for x in arrays if isinstance(x, np.ndarray) and x.ndim > 1]
        for last, (batch, length, step) in itertools.product([None, *dict.fromkeys([*depths[:2], 1, 3])], _USUAL):
            shapes = []
            for rank, given, declared in zip(ranks, known, self._declared):
                extents = declared.as_list() if declared.rank is not None else [*[None] * rank, last][1:]
                made_up = (
                    (length + step * (axis - 1) if axis else batch) if n is None else n
                    for axis, n in enumerate(extents)
                )
                shapes.append(tuple(made_up) if given is None else given)
            if self._covers(tuple(shapes)):
                return tuple(shapes)
        return None

    # Finding those that no region fits yet.

    def _probes(self, seed: Shapes) -> Iterator[bool]:
        """Varies each extent with those that must equal it, then several at once."""
        found = max(self._all_fitting(seed), key=lambda region: len(region.symbols.values))
        groups: dict[object, list[Position]] = {}
        for position in self._open(seed):
            wanted = found.expected[position]
            groups.setdefault(wanted.text if isinstance(wanted, Sym) else position, []).append(position)
        taken = []
        for group in groups.values():
            sizes = [start := seed[group[0][0]][group[0][1]]]
            for way in ([n for n in _EXTENTS if n > start], [n for n in reversed(_EXTENTS) if n < start]):
                refusals = 0
                for size in way:
                    is_taken = self._covers(_with(seed, group, size))
                    refusals, sizes = 0 if is_taken else refusals + 1, sizes + [size] * is_taken
                    if refusals == _REFUSALS:
                        break
                    yield is_taken
            taken.append(sizes)
        for group in [[position for position in self._open(seed) if position[1] == 0], *groups.values()]:
            yield self._covers(_with(seed, group, 0))
        for position in (position for group in groups.values() if 1 < len(group) < 4 for position in group):
            yield self._covers(_with(seed, [position], 1))  # which broadcasts
        choices = random.Random(0)
        for _ in range(_MIXTURES * (len(groups) > 1)):
            shapes = seed
            for group, sizes in zip(groups.values(), taken):
                shapes = _with(shapes, group, choices.choice(choices.choice([sizes, sizes, sizes[:1], [min(sizes)]])))
            yield self._covers(shapes)

    def _all_fitting(self, shapes: Shapes) -> Iterator[Region]:
        arrays = self.entry.arrays(shapes)
        forms = tuple(map(form_of, arrays))
        return (region for region in self.regions if region.match(forms, arrays) is not None)

    def _fitting(self, shapes: Shapes) -> Region | None:
        return next(self._all_fitting(shapes), None)

    def _covers(self, shapes: Shapes) -> bool:
        """Whether a region fits them, once one has been made if need be."""
        if self._fitting(shapes) is None and shapes not in self._refused:
            varying = self._open(shapes)
            if self._is_full():
                self.missed += [shapes] * (len(self.missed) < _REFUSALS and self._traced(shapes, varying) is not None)
            elif self._add(shapes, varying) and self._fitting(shapes) is None:
                self.regions.pop()  # its kernels do not hold for an extent of 1, though its trace did
                self._add(shapes, [(number, axis) for number, axis in varying if shapes[number][axis] != 1])
        return self._fitting(shapes) is not None

    def _specialise(self, shapes: Shapes, varying: Collection[Position]) -> None:
        if not any(region.varies_only_at(varying) for region in self._all_fitting(shapes)) and not self._is_full():
            self._add(shapes, varying)

    def _is_full(self) -> bool:
        rows = sum(bool(row.description) for region in self.regions for row in region.program.rows)
        return len(self.regions) >= MOST_REGIONS or (len(self.regions) > 3 and rows > MOST_ROWS)

    def _traced(self, shapes: Shapes, varying: Collection[Position]) -> tuple | None:
        try:
            return self.entry.trace(shapes, varying)
        except NotWhole as failure:
            self._refused.add(shapes)
            self.missed += [shapes] * (not failure.is_refusal)
            if self.failure is None or self.failure.is_refusal > failure.is_refusal:
                self.failure = failure
            return None

    def _add(self, shapes: Shapes, varying: Collection[Position]) -> bool:
        if (traced := self._traced(shapes, varying)) is None:
            return False
        region, tracer = traced
        try:
            with code.collecting(self._texts):
                region.program = pipeline.compile_trace(tracer, self.machine)
        except errors.ResourceExhaustedError:
            if not self.regions:
                raise
            return False
        self.regions.append(region)
        return True


def _with(shapes: Shapes, positions: Collection[Position], size: int) -> Shapes:
    return tuple(
        tuple(size if (number, axis) in positions else n for axis, n in enumerate(shape))
        for number, shape in enumerate(shapes)
    )
