"""Compiles a region again in the background, without the symbols that turn out to have one value in most calls."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import settings
from tensorlet.compiler.ir.extents import Sym, evaluate
from tensorlet.compiler.machine import Machine, is_crowded
from tensorlet.compiler.running.program import Executable
from tensorlet.runtime.plan.regions import Position, Region, number_at
from tensorlet.runtime.plan.shapes import background

if TYPE_CHECKING:
    from tensorlet.runtime.plan.stages import Stage

CYCLES_PER_KERNEL = 200_000_000
"""How much a region must have run, for each kernel that it has: about three times the cost of compiling one."""
MOST_TIMES = 3
"""For one region."""
_FEWEST_CALLS = 16
_CALL_CYCLES = 10_000
_CYCLES_PER_REPORT = 500_000


class Watch:
    """Finds the value that each of a region's symbols has for most of its work. Threads may lose counts, harmlessly."""

    def __init__(self, stage: Stage, region: Region) -> None:
        self._stage, self.times_left = stage, MOST_TIMES
        self._symbols = {position: n for position, n in region.expected.items() if isinstance(n, Sym)}
        self._worth = CYCLES_PER_KERNEL * len({row.code for row in region.program.rows if row.code})
        self._restart()

    def _restart(self) -> None:
        self._leaders = dict.fromkeys(self._symbols, (0, 0))
        """A value for each, and its lead over all other values, as in Boyer and Moore's majority vote."""
        self._calls = self._total = 0

    def executable(self, region: Region, symbols: Sequence[int], machine: Machine) -> Executable:
        return _Watched(region, symbols, machine, self)

    def report(self, inputs: Sequence[np.ndarray], calls: int, cycles: int) -> None:
        now = {position: number_at(inputs, position) for position in self._symbols}
        leaders = self._leaders
        for position, (leader, lead) in leaders.items():
            lead += cycles if now[position] == leader else -cycles
            leaders[position] = (leader, lead) if lead > 0 else (now[position], -lead)
        self._calls += calls
        self._total += cycles
        if self._total < self._worth or self._calls < _FEWEST_CALLS:
            return
        steady = {position: leader for position, (leader, lead) in leaders.items() if 2 * lead > self._total}
        if steady.items() <= now.items():  # or else wait for a call that is typical
            self._restart()
            if steady and self.times_left and not (background.running or settings.deterministic):
                self.times_left -= 1
                background.start(partial(_specialise, self._stage, list(inputs), now.keys() - steady.keys()))


class _Watched(Executable):
    def __init__(self, region: Region, symbols: Sequence[int], machine: Machine, watch: Watch) -> None:
        super().__init__(region.program, symbols, machine)
        self._watch = watch
        self._cycles = _CALL_CYCLES + sum(evaluate(row.cycles, symbols) for row in region.program.rows)
        self._left = self._stride = max(1, _CYCLES_PER_REPORT // self._cycles)

    def attempt(self, inputs: Sequence[Any], table: np.ndarray | None = None, outputs: Any = None) -> list | None:
        if (outputs := Executable.attempt(self, inputs, table, outputs)) is not None:
            self._left -= 1
            if self._left <= 0:
                self._left = self._stride
                self._watch.report(inputs, self._stride, self._stride * self._cycles)
        return outputs


def _specialise(stage: Stage, given: list[Any], varying: set[Position]) -> None:
    is_crowded.set(True)  # the other cores are the callers'
    stage.specialise(given, varying)
