"""Picks the extents that a new region takes as symbols, and traces it so that it fits as many calls as it can."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from tensorlet.compiler.ir.extents import Extent, Sym, Symbols
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.runtime.plan.regions import Position, Region, may_vary, number_at


def seen_to_vary(regions: Sequence[Region], forms: Any, arrays: Sequence[np.ndarray]) -> set[Position]:
    """Where these inputs differ from what the regions were compiled for, or a region has a symbol already."""
    return {
        position
        for region in regions
        if region.forms == forms
        for position, n in region.expected.items()
        if ~position[1] < arrays[position[0]].size
        and (isinstance(n, Sym) or (isinstance(n, int) and number_at(arrays, position) != n))
    }


def bound_to_vary(declared: Collection[Position], varying: set[Position], arrays: Sequence[Any]) -> set[Position]:
    """Once one of the extents that a signature leaves open has varied, the others are taken to.

    A batch that has always been 1 stays so if an input has no other symbol, as code for one row is much quicker.
    """
    if varying.isdisjoint(declared):
        return set()
    found = {position for position in declared if position in varying or number_at(arrays, position) != 1}
    return set(declared) if {number for number, _ in found} == {number for number, _ in declared} else found


def without_ones(varying: Collection[Position], arrays: Sequence[np.ndarray]) -> set[Position]:
    return {p for p in varying if p[0] < len(arrays) and _has(arrays[p[0]], p[1]) and number_at(arrays, p) != 1}


def _has(array: np.ndarray, index: int) -> bool:
    return -array.size <= index < array.ndim


class SymbolChoice:
    """What stands for each number that a trace reads from its inputs.

    A varying position has a symbol of its own, unless it is `joined` to another. A 1 would be traced as what
    broadcasts, so the symbol has a `stand_in` for its value, and the guards then tell whether the trace holds for 1.
    """

    def __init__(self, varying: Collection[Position], stand_in: int, joined: Mapping[Position, Position]) -> None:
        self._varying, self._stand_in, self._joined = varying, stand_in, joined
        self.symbols: dict[Position, Sym] = {}

    def __call__(self, symbols: Symbols, position: Position, number: Any) -> Extent:
        if position not in self._varying or not may_vary(number) or number == self._stand_in == 1:
            return number
        first = self._joined.get(position, position)
        if first not in self.symbols:
            self.symbols[first] = symbols.new(self._stand_in if number == 1 else number)
        return self.symbols[first]


def traced_widely(
    trace: Callable[[SymbolChoice], tuple[Region, Tracer]], varying: Collection[Position], arrays: Sequence[np.ndarray]
) -> tuple[Region, Tracer]:
    """Lengths that are only equal by chance stay apart. Those that must be equal share a symbol, for the algebra."""
    taken = {extent for array in arrays for extent in array.shape}
    for stand_in in (next(n for n in count(2) if n not in taken), 1):
        region, tracer = trace(choice := SymbolChoice(varying, stand_in, {}))
        positions = list(choice.symbols)
        if joined := {positions[n]: positions[first] for n, first in region.symbols.found_equal().items()}:
            region, tracer = trace(SymbolChoice(varying, stand_in, joined))
        if not positions or region.match(region.forms, arrays) is not None:
            break
    return region, tracer
