"""Running a stage's region: on which executable, and where its results go."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import locks
from tensorlet.compiler import machine
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.residents import Resident
from tensorlet.core.resources import Variable, locks_of
from tensorlet.runtime.plan.operations import Interpreter
from tensorlet.runtime.plan.regions import ARRAYS, Region, flat

if TYPE_CHECKING:
    from tensorlet.compiler.running.program import Executable
    from tensorlet.runtime.plan.stages import Stage
    from tensorlet.runtime.xla.backend import XlaExecutable


class Route:
    """A region, and what follows it."""

    def __init__(self, stage: Stage, region: Region) -> None:
        self.stage, self.region = stage, region
        traced = set(region.operations)
        remaining = [operation for operation in stage.remaining if operation not in traced]
        self.following = stage.stages.stage(remaining, {**stage.declined, **region.declined})
        live = stage.stages.live_after(remaining)
        self.on_numpy = Interpreter(region.operations, live)
        self.spent = [slot for slot in stage.inputs if slot not in live]
        self.locks = locks_of(owner for owner, _, _ in region.results if isinstance(owner, Variable))
        self.machine = machine.current() if region.program else None

    def deliver(self, slots: list[Any], inputs: Sequence[np.ndarray], outputs: Sequence[Any] | None) -> Stage | None:
        """Stores the results. With none, NumPy redoes the region, which has had no effect so far.

        That raises the error behind a failed check, or does what the compiled code could not.
        """
        if outputs is None:
            self.on_numpy.run(slots, NUMPY)
            return self.following
        for owner, model, sources in self.region.results:
            if model is None and type(owner) is type(sources[0]) is int:
                slots[owner] = outputs[sources[0]]
                continue
            parts = [outputs[s] if type(s) is int else inputs[s.start] if type(s) is slice else s for s in sources]
            value = parts[0] if model is None else model.with_parts(parts)
            if not isinstance(owner, Variable):
                slots[owner] = value
            elif type(sources[0]) is int or type(value) is Resident:
                owner.write(value)
            else:
                NUMPY.write(owner, value)
        for slot in self.spent:
            slots[slot] = None
        return self.following


class Launch:
    """A route made ready for inputs of given shapes."""

    def __init__(self, route: Route, symbols: Sequence[int], given: Sequence[Any]) -> None:
        self.route = route
        self.executable: Executable | XlaExecutable | None = route.region.on_xla
        if route.region.program is not None and route.machine is not None:
            from tensorlet.compiler.running.program import Executable

            self.executable = Executable(route.region.program, symbols, route.machine)
        self.plain = len(flat(given)) == len(given) and all(type(value) in ARRAYS for value in given)
        self._key = route.stage.key(given) if route.stage.variables else None
        self._in_place: list[tuple[int, Variable]] = []
        """The variables that may be updated in their own memory, with their positions among the inputs."""
        if route.region.program is not None and self.plain:
            variables, first = route.stage.variables, len(route.stage.inputs)
            self._in_place = [(old, variables[old - first]) for _, old in route.region.program.updates]

    def run(self, slots: list[Any], on_trial: bool = False) -> Any:
        """Gives the next stage. On trial, it gives False instead unless the executable itself accepts the inputs."""
        return locks.holding(self.route.locks, self._run, slots, on_trial)

    def _run(self, slots: list[Any], on_trial: bool) -> Any:
        stage, executable = self.route.stage, self.executable
        given = stage.given(slots)
        if executable is not None and self.plain and (on_trial or self._in_place):
            outputs = self._attempt_in_place(executable, given) if self._in_place else executable.attempt(given)
            if outputs is not False:
                return self.route.deliver(slots, given, outputs)
        if on_trial:
            return False
        arrays = given if self.plain else flat(given)
        if self._key is not None and stage.key(given) != self._key:  # another thread has just assigned a variable
            return self.route.deliver(slots, arrays, None)
        return self.route.deliver(slots, arrays, executable(arrays) if executable else ())

    def _attempt_in_place(self, executable: Any, given: list[Any]) -> Any:
        """An array that owns its memory is replaced once, by an aligned one, which is a view."""
        taken: list[int] = []
        owners: list[Variable] = []
        arrays: list[np.ndarray] = []
        returns = map(setattr, owners, repeat("value"), arrays)  # as in `locks.holding`
        try:
            for position, variable in self._in_place:
                if getattr(given[position], "base", None) is not None:
                    given[position] = None
                    given[position] = array = variable.take()
                    if array is None:
                        given[position] = variable.value
                    else:
                        owners += (variable,)  # not `append`, after which Python looks for signals
                        arrays += (array,)
                        taken += (position,)
            return executable.attempt_in_place(given, set(taken))
        finally:
            any(returns)
