"""Runs a listing as compiled regions with host ops between them.

The split is found while running, since shapes after a host op depend on data. A stage is what is left to do: it runs
the host ops that are ready, then a region made of all that can now be traced, which leads to the next stage.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import errors
from tensorlet.base.locks import planning
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.core import dtypes
from tensorlet.core.resources import Variable
from tensorlet.ops.control.functional import LOOPS
from tensorlet.runtime.plan.launches import Launch, Route
from tensorlet.runtime.plan.listing import Listing
from tensorlet.runtime.plan.operations import Interpreter, Operation
from tensorlet.runtime.plan.regions import (
    ARRAYS,
    FAULT,
    Position,
    Region,
    RegionTracer,
    arrays_of,
    flat,
    form_of,
    number_at,
)

if TYPE_CHECKING:
    from tensorlet.runtime.xla.backend import XlaBackend

MAX_REGIONS = 24
"""For each stage. Past it, the oldest makes way, but only for inputs that keep coming back; others run on NumPy."""
MAX_CARD_REGIONS = 256
"""On a card the oldest always makes way, since NumPy would need the operands fetched."""
_RETURNS = 4
MAX_LAUNCHES = 1024


def _not_compiled(operation: Operation, reason: str) -> errors.OpError:
    origin = operation.instruction.node.origin
    node = repr(operation.name) + (", made at {}:{}".format(*origin) if origin else "")
    message = f"With jit_compile=True, {operation.op} (node {node}) cannot be used: {reason}"
    return errors.InvalidArgumentError(None, None, message)


class Stages:
    def __init__(
        self,
        listing: Listing,
        operations: Sequence[Operation],
        constants: Mapping[int, Any],
        frozen: Collection[Variable],
        xla: XlaBackend | None,
        is_from_disk: bool,
    ) -> None:
        self.xla, self.tracer = xla, xla.tracer if xla else Tracer
        self.card = xla if xla and xla.resident else None
        self.content = xla.content if xla else attrgetter("value")
        self.constants, self.frozen, self.outputs = constants, frozen, listing.outputs
        self.dtypes, self.is_from_disk = listing.dtypes, is_from_disk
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
        self.strict = {o for o in operations if o.instruction.must_compile and self._computes(o)}
        """Those that may not be left to NumPy."""
        self._stages: dict[Any, Stage] = {}
        self.first = self.stage(operations, {o: reason for o in operations if (reason := self._host_reason(o))})

    def _computes(self, operation: Operation) -> bool:
        """False if it only hands values on. The ops of a branch or a loop answer for themselves."""
        lists = any(self.dtypes[slot] is dtypes.variant for slot in (*operation.inputs, *operation.outputs))
        return not (lists or operation.functions or operation.op in ("ReadVariableOp", "AssignVariableOp"))

    def _host_reason(self, operation: Operation) -> str:
        if operation.host:
            return "host op"
        for slot in (*operation.inputs, *operation.outputs):
            dtype = self.dtypes[slot]
            if dtype == dtypes.variant and not self._has_loop:  # on NumPy, setting an item copies nothing
                return "lists are compiled only along with a loop"
            opaque = dtype in (dtypes.variant, dtypes.resource)
            if slot not in self.constants and not opaque and not self.tracer.accepts(dtype.storage):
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
            stage = stage.run(slots) if stage.candidates else None

    def shortcut(self, values: Sequence[Any]) -> Callable[[Sequence[Any]], Any] | None:
        """If a call like this one is a single region from the feeds to the fetches, its `Executable.attempt`."""
        stage = self.first
        if stage is None or stage.prelude.operations or any(slot >= len(values) for slot in stage.inputs):
            return None
        launch = None if stage.variables else stage.recent
        if launch is None or launch.route.following is not None or (executable := launch.executable) is None:
            return None
        sources = {owner: parts[0] for owner, model, parts in launch.route.region.results if model is None}
        order = [sources.get(slot) for slot in self.outputs]
        if not all(type(source) is int for source in order):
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
        self.routes: list[Route] = []
        self.recent: Launch | None = None
        """The last launch, if its executable's own look at the inputs is all that it takes to use it again."""
        self.launches: dict[Any, Launch] = {}
        self.pinned: list[int] = []
        """The input arrays whose elements some region depends on."""
        self.varying: set[Position] = set()
        self._strangers: Counter = Counter()
        self._on_numpy: Route | None = None

    def key(self, given: Sequence[Any]) -> Any:
        key: list[Any] = [
            (x.shape, x.dtype) if type(x) in ARRAYS else (form_of(x), *map(np.shape, arrays_of(x) or ())) for x in given
        ]
        if self.pinned:
            arrays = flat(given)
            key += [arrays[n].tobytes() for n in self.pinned if n < len(arrays) and arrays[n].size <= 256]
        return tuple(key)

    def given(self, slots: Sequence[Any]) -> list[Any]:
        return [slots[slot] for slot in self.inputs] + [*map(self.stages.content, self.variables)]

    def run(self, slots: list[Any]) -> Stage | None:
        """Runs the region that suits what the slots hold, and returns the next stage."""
        launch = self.recent
        if launch is not None and self.variables:
            if (following := launch.run(slots, on_trial=True)) is not False:
                return following
        elif launch is not None and launch.executable is not None:
            given = [slots[slot] for slot in self.inputs]
            if (outputs := launch.executable.attempt(given)) is not False:
                return launch.route.deliver(slots, given, outputs)
        launch = self.launch(slots)
        self.recent = launch if launch.plain and not self.pinned else None
        return launch.run(slots)

    def launch(self, slots: Sequence[Any]) -> Launch:
        given = self.given(slots)
        found = self.launches.get(self.key(given))
        if found is None:
            with planning:
                found = self._find_launch(given)
        return found

    def _find_launch(self, given: list[Any]) -> Launch:
        forms, arrays = tuple(map(form_of, given)), flat(given)
        matches = ((route, route.region.match(forms, arrays)) for route in self.routes)
        route, symbols = next(((route, found) for route, found in matches if found is not None), (None, []))
        if route is None:
            if len(self.routes) >= (MAX_CARD_REGIONS if self.stages.card else MAX_REGIONS):
                if not (self.stages.card or self.stages.strict) and not self._keeps_coming(self.key(given)):
                    declined = dict.fromkeys(self.candidates, "its shapes vary too much")
                    self._on_numpy = self._on_numpy or Route(self, Region(declined=declined))
                    return Launch(self._on_numpy, [], given)
                del self.routes[0]
                self.launches.clear()
            route = self._compile(given, forms, arrays)
            symbols = route.region.symbols.values
        if len(self.launches) >= MAX_LAUNCHES:
            del self.launches[next(iter(self.launches))]
        launch = self.launches[self.key(given)] = Launch(route, symbols, given)
        return launch

    def _keeps_coming(self, key: Any) -> bool:
        if len(self._strangers) >= MAX_LAUNCHES:
            self._strangers.clear()
        self._strangers[key] += 1
        return self._strangers[key] >= _RETURNS

    def _compile(self, given: list[Any], forms: Any, arrays: list[np.ndarray]) -> Route:
        from tensorlet.runtime.plan.region_cache import build_region

        for other in (route.region for route in self.routes):
            if other.forms == forms and not self.stages.xla:  # XLA has no symbolic extents
                fixed = {p: n for p, n in other.expected.items() if isinstance(n, int) and ~p[1] < arrays[p[0]].size}
                self.varying.update(position for position, n in fixed.items() if number_at(arrays, position) != n)
        build = self.stages.xla.build_region if self.stages.xla else build_region
        region = build(self, dict(zip([*self.inputs, *self.variables], given)))
        for operation, reason in region.declined.items():
            if operation in self.stages.strict and not reason.startswith(FAULT):  # NumPy will raise the op's own error
                raise _not_compiled(operation, reason)
        self.routes.append(Route(self, region))
        pinned = sorted({*self.pinned, *(number for number, index in region.expected if index < 0)})
        if pinned != self.pinned:
            self.launches, self.pinned = {}, pinned
        return self.routes[-1]

    def trace(self, given: Mapping[Any, Any]) -> RegionTracer:
        tracing = RegionTracer(given, self.varying, self.stages.constants, self.stages.tracer(self.stages.frozen))
        tracing.trace(self.candidates, self.needs)
        traced = set(tracing.region.operations)
        live = self.stages.live_after([operation for operation in self.remaining if operation not in traced])
        made = dict.fromkeys(slot for operation in tracing.region.operations for slot in operation.outputs)
        tracing.export([slot for slot in dict.fromkeys([*self.stages.outputs, *made]) if slot in live and slot in made])
        return tracing
