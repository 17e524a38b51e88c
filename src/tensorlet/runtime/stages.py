"""Runs a listing as compiled regions with host ops between them.

The split is found while running, since shapes after a host op depend on data. A stage is what is left to do: it runs
the host ops that are ready, then a region made of all that can now be traced, which leads to the next stage.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.compiler import machine
from tensorlet.compiler.locking import planning
from tensorlet.compiler.tracer import compilable
from tensorlet.core import dtypes
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.ops.functional import LOOPS
from tensorlet.runtime.listing import Listing
from tensorlet.runtime.operations import Interpreter, Operation
from tensorlet.runtime.regions import Position, Region, RegionTracer, arrays_of, form_of, number_at

if TYPE_CHECKING:
    from tensorlet.compiler.program import Executable

MAX_REGIONS = 24
"""For each stage. Past it, the oldest makes way, but only for inputs that keep coming back; others run on NumPy."""
_RETURNS = 4
MAX_LAUNCHES = 1024


class Stages:
    def __init__(
        self,
        listing: Listing,
        operations: Sequence[Operation],
        constants: Mapping[int, Any],
        frozen: Collection[Variable],
    ) -> None:
        self.constants, self.frozen, self.outputs = constants, frozen, listing.outputs
        self.dtypes = listing.dtypes
        producers = {slot: operation for operation in operations for slot in operation.outputs}
        owners = {operation.instruction: operation for operation in operations}
        self.needs = {
            operation: {
                *(producers[slot] for slot in operation.inputs if slot in producers),
                *(owners[other] for other in operation.instruction.after),
            }
            for operation in operations
        }
        self._has_loop = any(operation.op in LOOPS for operation in operations)
        self._stages: dict[Any, Stage] = {}
        self.first = self.stage(operations, {o: reason for o in operations if (reason := self._host_reason(o))})

    def _host_reason(self, operation: Operation) -> str:
        if operation.host:
            return "host op"
        for slot in (*operation.inputs, *operation.outputs):
            dtype = self.dtypes[slot]
            if dtype == dtypes.variant and not self._has_loop:  # on NumPy, setting an item copies nothing
                return "lists are compiled only along with a loop"
            opaque = dtype in (dtypes.variant, dtypes.resource)
            if slot not in self.constants and not opaque and not compilable(dtype.storage):
                return f"{dtype.name} tensors are not compiled"
        return ""

    def stage(self, remaining: Sequence[Operation], declined: Mapping[Operation, str]) -> Stage | None:
        if not remaining:
            return None
        declined = {operation: declined[operation] for operation in remaining if operation in declined}
        key = frozenset(remaining), frozenset(declined)
        if key not in self._stages:
            self._stages[key] = Stage(self, remaining, declined)
        return self._stages[key]

    def live_after(self, remaining: Sequence[Operation]) -> set[int]:
        return {*self.outputs, *(slot for operation in remaining for slot in operation.inputs)}

    def run(self, slots: list[Any]) -> None:
        stage = self.first
        while stage is not None:
            stage.prelude.run(slots)
            stage = stage.launch(slots).run(slots) if stage.candidates else None

    def shortcut(self, values: Sequence[Any]) -> Callable[[Sequence[Any]], Any] | None:
        """If a call like this one is a single region from the feeds to the fetches, its `Executable.attempt`."""
        stage = self.first
        if stage is None or stage.prelude.operations or stage.variables or stage.pinned or not stage.candidates:
            return None
        if not all(type(value) is np.ndarray for value in values) or any(slot >= len(values) for slot in stage.inputs):
            return None
        launch = stage.launches.get(stage.key([values[slot] for slot in stage.inputs]))
        if launch is None or launch.following is not None or (executable := launch.executable) is None:
            return None
        sources = {owner: parts[0] for owner, model, parts in launch.results if model is None}
        order = [sources.get(slot) for slot in self.outputs]
        if not all(type(source) is int for source in order) or not all(
            compilable(values[s].dtype) for s in stage.inputs
        ):
            return None
        picks = stage.inputs

        def rearranged(values: Sequence[Any]) -> Any:
            outputs = executable.attempt([values[slot] for slot in picks])
            return outputs and [outputs[number] for number in order]

        direct = picks == list(range(len(values))) and order == list(range(len(executable.program.outputs)))
        return executable.attempt if direct else rearranged


class Stage:
    def __init__(self, stages: Stages, remaining: Sequence[Operation], declined: dict[Operation, str]) -> None:
        self.stages, self.declined = stages, declined
        waiting, prelude = set(remaining), []
        for operation in remaining:
            if operation in declined and waiting.isdisjoint(stages.needs[operation]):
                prelude.append(operation)
                waiting.remove(operation)
        self.remaining = [operation for operation in remaining if operation in waiting]
        self.prelude = Interpreter(prelude, stages.live_after(self.remaining))
        self.needs: dict[Operation, set[Operation]] = {}
        for operation in self.remaining:
            needs = stages.needs[operation] & waiting
            if operation not in declined and all(other in self.needs for other in needs):
                self.needs[operation] = needs
        self.candidates = list(self.needs)
        made = {slot for operation in self.candidates for slot in operation.outputs}
        read = sorted({slot for operation in self.candidates for slot in operation.inputs} - made)
        self.inputs = [slot for slot in read if slot not in stages.constants]
        held = dict.fromkeys(
            stages.constants[slot] for slot in read if isinstance(stages.constants.get(slot), Variable)
        )
        self.variables = [variable for variable in held if variable not in stages.frozen]
        self.regions: list[Region] = []
        self.launches: dict[Any, Launch] = {}
        self.pinned: list[int] = []
        """The input arrays whose elements some region depends on."""
        self.varying: set[Position] = set()
        self._strangers: Counter = Counter()
        self._on_numpy: Launch | None = None

    def key(self, given: Sequence[Any]) -> Any:
        key: list[Any] = [
            (x.shape, x.dtype) if type(x) is np.ndarray else (form_of(x), *map(np.shape, arrays_of(x) or ()))
            for x in given
        ]
        if self.pinned:
            arrays = flat(given)
            key += [arrays[n].tobytes() for n in self.pinned if n < len(arrays) and arrays[n].size <= 256]
        return tuple(key)

    def given(self, slots: Sequence[Any]) -> list[Any]:
        return [slots[slot] for slot in self.inputs] + [variable.value for variable in self.variables]

    def launch(self, slots: Sequence[Any]) -> Launch:
        given = self.given(slots)
        found = self.launches.get(self.key(given))
        if found is None:
            with planning:
                found = self._find_launch(given)
        return found

    def _find_launch(self, given: list[Any]) -> Launch:
        forms, arrays = tuple(map(form_of, given)), flat(given)
        matches = ((region, region.match(forms, arrays)) for region in self.regions)
        region, symbols = next(((r, s) for r, s in matches if s is not None), (None, []))
        if region is None:
            if len(self.regions) >= MAX_REGIONS:
                if len(self._strangers) >= MAX_LAUNCHES:
                    self._strangers.clear()
                self._strangers[self.key(given)] += 1
                if self._strangers[self.key(given)] < _RETURNS:
                    self._on_numpy = self._on_numpy or self._uncompiled()
                    return self._on_numpy
                del self.regions[0]
                self.launches.clear()
            region = self._compile(given, forms, arrays)
            symbols = region.symbols.values
        if len(self.launches) >= MAX_LAUNCHES:
            del self.launches[next(iter(self.launches))]
        launch = self.launches[self.key(given)] = Launch(self, region, symbols, given)
        return launch

    def _uncompiled(self) -> Launch:
        return Launch(self, Region(declined=dict.fromkeys(self.candidates, "its shapes vary too much")), [], [])

    def _compile(self, given: list[Any], forms: Any, arrays: list[np.ndarray]) -> Region:
        from tensorlet.runtime.region_cache import build_region

        for other in self.regions:
            if other.forms == forms:
                fixed = {p: n for p, n in other.expected.items() if isinstance(n, int) and ~p[1] < arrays[p[0]].size}
                self.varying.update(position for position, n in fixed.items() if number_at(arrays, position) != n)
        region = build_region(self, dict(zip([*self.inputs, *self.variables], given)))
        self.regions.append(region)
        pinned = sorted({*self.pinned, *(number for number, index in region.expected if index < 0)})
        if pinned != self.pinned:
            self.launches, self.pinned = {}, pinned
        return region

    def trace(self, given: Mapping[Any, Any]) -> RegionTracer:
        tracing = RegionTracer(given, self.varying, self.stages.constants, self.stages.frozen)
        tracing.trace(self.candidates, self.needs)
        traced = set(tracing.region.operations)
        live = self.stages.live_after([operation for operation in self.remaining if operation not in traced])
        made = dict.fromkeys(slot for operation in tracing.region.operations for slot in operation.outputs)
        tracing.export([slot for slot in dict.fromkeys([*self.stages.outputs, *made]) if slot in live and slot in made])
        return tracing


def flat(given: Sequence[Any]) -> list[np.ndarray]:
    return [array for value in given for array in arrays_of(value) or ()]


class Launch:
    """A region made ready for inputs of given shapes."""

    def __init__(self, stage: Stage, region: Region, symbols: Sequence[int], given: Sequence[Any]) -> None:
        self.stage, self.region, self.results = stage, region, region.results
        self.executable: Executable | None = None
        if region.program is not None:
            from tensorlet.compiler.program import Executable

            self.executable = Executable(region.program, symbols, machine.current())
        traced = set(region.operations)
        remaining = [operation for operation in stage.remaining if operation not in traced]
        self.following = stage.stages.stage(remaining, {**stage.declined, **region.declined})
        self._live = stage.stages.live_after(remaining)
        self._spent = [slot for slot in stage.inputs if slot not in self._live]
        self._plain = all(type(value) is np.ndarray and compilable(value.dtype) for value in given)
        self._key = stage.key(given)
        self._written = sorted((owner for owner, _, _ in region.results if isinstance(owner, Variable)), key=id)

    def run(self, slots: list[Any]) -> Stage | None:
        if not self._written:
            return self._run(slots)
        with ExitStack() as locks:
            for variable in self._written:
                locks.enter_context(variable.lock)
            return self._run(slots)

    def _run(self, slots: list[Any]) -> Stage | None:
        given = self.stage.given(slots)
        arrays = given if self._plain else flat(given)
        outputs: list[Any] | None = []
        if self.stage.variables and self.stage.key(given)[: len(given)] != self._key[: len(given)]:
            outputs = None  # another thread has just changed a variable's shape
        elif self.executable is not None:
            outputs = self.executable(arrays)
        if outputs is None:
            # Compiled code has no side effects, so NumPy can redo it: to raise the error, or to do what it could not.
            Interpreter(self.region.operations, self._live).run(slots, NUMPY)
            return self.following
        for owner, model, sources in self.results:
            parts = [outputs[s] if type(s) is int else arrays[s.start] if type(s) is slice else s for s in sources]
            value = parts[0] if model is None else model.with_parts(parts)
            if not isinstance(owner, Variable):
                slots[owner] = value
            elif type(sources[0]) is int:
                owner.write(value)
            else:
                NUMPY.write(owner, value)
        for slot in self._spent:
            slots[slot] = None
        return self.following
