"""Runs a procedure as compiled regions with host ops between them.

The split is found while running, since shapes after a host op depend on data. A stage is what is left to do: it runs
the host ops that are ready, then a region made of all that can now be traced, which leads to the next stage.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import accumulate, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.base import locks
from tensorlet.base.caches import Bounded
from tensorlet.compiler.ir.planning_values import NEEDS_A_VALUE
from tensorlet.compiler.ir.tracer import CheckFailed, Tracer
from tensorlet.core import dtypes
from tensorlet.core.resources import Variable, locks_of
from tensorlet.ops.control.functional import LOOPS
from tensorlet.runtime.plan import region_tracing
from tensorlet.runtime.plan.backends import Runnable
from tensorlet.runtime.plan.instructions import RESERVE, Instruction, in_turn, run
from tensorlet.runtime.plan.regions import ARRAYS, Position, Region, arrays_of, flat, form_of
from tensorlet.runtime.plan.shapes import opening

if TYPE_CHECKING:
    from tensorlet.runtime.plan.procedures import Procedure

MAX_SHAPES = 1024
"""How many sets of input shapes a stage remembers."""
_RETURNS = 4
"""How often shapes come before they may take the place of a region."""
_MISSES, _CALLS_PER_MISS = 4, 8
_LIST_WITHOUT_LOOP = "lists are compiled only along with a loop, or with all their uses"
_UNEVEN = (str(Tracer.differs("iterations")), NEEDS_A_VALUE)
"""Why a loop may compile with routines and not without."""
_DATASET_READERS = ("DatasetToSingleElement", "ReduceDataset")

Needs = Mapping[Instruction, set[Instruction]]
"""What must run before each."""


def _host_reason(instruction: Instruction, procedure: Procedure, tracer: type[Tracer], takes_lists: bool) -> str:
    is_traced = instruction.has_traced_form and tracer.takes_routines and (instruction.op != RESERVE or tracer.is_whole)
    if instruction.host and not is_traced:
        return "host op"
    for slot in (*instruction.inputs, *instruction.outputs):
        dtype = procedure.listing.dtypes[slot]
        if dtype == dtypes.variant and not takes_lists:  # on NumPy, setting an item copies nothing
            return _LIST_WITHOUT_LOOP
        opaque = dtype in (dtypes.variant, dtypes.resource)
        if slot not in procedure.constants and not opaque and not tracer.accepts(dtype.storage):
            return f"{dtype.name} tensors are not compiled"
    return ""


def _keeps_lists(procedure: Procedure) -> bool:
    """Whether no variant enters or leaves it, or a host op or a function in it."""
    listing = procedure.listing
    others = [each for each in procedure.instructions if each.host or each.functions]
    ends = [slot for each in others for slot in (*each.inputs, *each.outputs)]
    slots = *range(len(procedure.function.inputs)), *listing.outputs, *ends
    return all(listing.dtypes[slot] != dtypes.variant for slot in slots)


def _pipelines_on_host(instructions: Sequence[Instruction]) -> list[Instruction]:
    """A dataset is only compiled along with what reads it."""
    stages = [each for each in instructions if "Dataset" in each.op]
    is_whole = any(each.op in _DATASET_READERS for each in stages) and all(each.has_traced_form for each in stages)
    return [] if is_whole else stages


class Stage:
    @classmethod
    def first(cls, procedure: Procedure, tracer: type[Tracer] | None = None) -> Stage | None:
        every, tracer = procedure.instructions, tracer or procedure.backend.tracer_for(procedure)
        producers = {slot: each for each in every for slot in each.outputs}
        needs = {each: {*(producers[slot] for slot in each.inputs if slot in producers), *each.after} for each in every}
        has_loop = any(each.op in LOOPS or each.op in _DATASET_READERS for each in every)
        takes_lists = tracer.is_whole or has_loop or _keeps_lists(procedure)
        declined = {each: reason for each in every if (reason := _host_reason(each, procedure, tracer, takes_lists))}
        declined |= dict.fromkeys(_pipelines_on_host(every), "host op")
        return cls(procedure, tracer, needs, declined, {}) if every or tracer.is_whole else None

    def __init__(
        self,
        procedure: Procedure,
        tracer: type[Tracer],
        needs: Needs,
        declined: dict[Instruction, str],
        stages: dict[Any, Stage],
    ) -> None:
        """The keys of `needs` are what is left to do. `declined` says why some of it cannot be compiled."""
        self.procedure, self.tracer, self.declined, self._stages = procedure, tracer, declined, stages
        self.remaining, self.on_host = dict(needs), []
        for instruction in needs:
            if instruction in declined and self.remaining.keys().isdisjoint(needs[instruction]):
                self.on_host.append(instruction)
                del self.remaining[instruction]
        self.turns = in_turn(self.on_host, self.live_after(()))
        self.candidates: dict[Instruction, set[Instruction]] = {}
        """What could be in the region, each with the others that it waits for."""
        for instruction, others in self.remaining.items():
            others = {other for other in others if other in self.remaining}
            if instruction not in declined and others <= self.candidates.keys():
                self.candidates[instruction] = others
        made, constants = {slot for each in self.candidates for slot in each.outputs}, procedure.constants
        read = sorted({slot for each in self.candidates for slot in each.inputs} - made)
        self.inputs = [slot for slot in read if slot not in constants]
        held = dict.fromkeys(constants[slot] for slot in read if isinstance(constants.get(slot), Variable))
        self.variables = [variable for variable in held if variable not in procedure.frozen]
        if tracer.is_whole or (tracer.takes_routines and any(each.functions for each in self.candidates)):
            from tensorlet.runtime.plan.draws import streams_in_loops

            self.variables += streams_in_loops(self.candidates, tracer.is_whole)
        self.regions: list[Region] = []
        self.pinned: list[int] = []
        """The input arrays whose elements some region depends on."""
        self.varying: set[Position] = set()
        self._by_key: Bounded[Any, tuple[Region, Runnable | None]] = Bounded(MAX_SHAPES)
        self._recent: tuple[Region, Any] | None = None
        """The last of those, if its code's own look at the inputs is all that it takes to use it again."""
        self._strangers: Bounded[Any, list[None]] = Bounded(MAX_SHAPES)
        self._on_numpy: Region | None = None
        self._building = procedure.backend.new_lock()
        self.kept: Any = None
        """The back end's notes on it."""

    def live_after(self, done: Any) -> set[int]:
        """The slots that are still needed once these instructions have run."""
        later = (slot for each in self.remaining if each not in done for slot in each.inputs)
        return {*self.procedure.listing.outputs, *later}

    def given(self, slots: Sequence[Any]) -> list[Any]:
        given = [slots[slot] for slot in self.inputs]
        return [*given, *map(self.procedure.backend.content, self.variables)] if self.variables else given

    def _key(self, given: Sequence[Any]) -> Any:
        key: list[Any] = [
            (x.shape, x.dtype) if type(x) in ARRAYS else (form_of(x), *map(np.shape, arrays_of(x) or ())) for x in given
        ]
        if self.pinned:
            arrays = flat(given)
            key += [arrays[n].tobytes() for n in self.pinned if n < len(arrays) and arrays[n].size <= 256]
        return tuple(key)

    # Running.

    def run(self, slots: list[Any]) -> Stage | None:
        """Runs the host ops and then the region, and gives the next stage."""
        run(self.turns, slots)
        if (recent := self._recent) is not None:
            region, code = recent
            held, attempt = region.locks, self._attempt
            if locks.holding(held, attempt, region, code, slots) if held else attempt(region, code, slots):
                return region.following
        return self.run_region(slots) if self.candidates else None

    def run_region(self, slots: list[Any]) -> Stage | None:
        region, code, key = self.find(slots)
        self._recent = (region, code) if code and region.is_plain and not self.pinned else None
        locks.holding(region.locks, self._run_in_any_layout, region, code, key, slots)
        return region.following

    def _attempt(self, region: Region, code: Any, slots: list[Any]) -> bool:
        """False, with nothing done, unless the code takes the inputs as they are."""
        given = self.given(slots)
        try:
            outputs = _in_place(region, code, given) if region.updates else code.attempt(given)
            if outputs is None:
                return False
        except CheckFailed:
            outputs = None
        region.deliver(slots, given, outputs)
        if outputs is None:
            self._missed(code)
        return True

    def _run_in_any_layout(self, region: Region, code: Runnable | None, key: Any, slots: list[Any]) -> None:
        if region.updates and self._attempt(region, code, slots):
            return
        given = self.given(slots)
        arrays = given if region.is_plain else flat(given)
        try:
            changed = self.variables and self._key(given) != key  # another thread has just assigned a variable
            outputs = None if changed else code.run(arrays) if code else []
        except CheckFailed:
            outputs = None
        region.deliver(slots, arrays, outputs)
        if outputs is None:
            self._missed(code)

    def _missed(self, code: Any) -> None:
        """NumPy has done what the code could not. If that is common, its host ops are better left to NumPy."""
        if hasattr(code, "misses"):
            code.misses += 1
            if code.misses >= _MISSES and code.misses * _CALLS_PER_MISS > code.calls:
                procedure = self.procedure
                procedure.avoids_routines = True
                procedure.first_stage, procedure.shortcut = Stage.first(procedure, procedure.backend.tracer), None

    def shortcut(self, values: Sequence[Any]) -> Callable[[Sequence[Any]], Any] | None:
        """If a call like this one is a single region from the feeds to the fetches, its code's `attempt`."""
        picks, recent = self.inputs, self._recent
        if recent is None or self.on_host or self.variables or any(slot >= len(values) for slot in picks):
            return None
        region, code = recent
        sources = {owner: parts[0] for owner, model, parts in region.results if model is None}
        order = [sources.get(slot) for slot in self.procedure.listing.outputs]
        if region.following is not None or not all(type(source) is int for source in order):
            return None

        def rearranged(values: Sequence[Any]) -> Any:
            outputs = code.attempt([values[slot] for slot in picks])
            return outputs and [outputs[number] for number in order]

        direct = picks == list(range(len(values))) and order == list(range(len(code.program.outputs)))
        return code.attempt if direct else rearranged

    # Finding and making regions.

    def find(self, slots: Sequence[Any]) -> tuple[Region, Runnable | None, Any]:
        """The region for what the slots hold, its code for their shapes, and the key that those have."""
        given = self.given(slots)
        if (found := self._by_key.get(key := self._key(given))) is None:
            found, key = self._find_region(given), self._key(given)
        return *found, key

    def named(self, given: Sequence[Any]) -> dict[Any, Any]:
        return dict(zip([*self.inputs, *self.variables], given))

    def fitting(self, given: Sequence[Any]) -> tuple[Region, list[int]] | None:
        """The region with the fewest symbols that is right for these inputs, and the symbols' values."""
        forms, arrays = tuple(map(form_of, given)), flat(given)
        for region in sorted(self.regions, key=lambda region: len(region.symbols.values)):
            if (symbols := region.match(forms, arrays)) is not None:
                return region, symbols
        return None

    def _find_region(self, given: list[Any]) -> tuple[Region, Runnable | None]:
        """Only a call that needs a new region waits, and only for this stage's compiling."""
        backend = self.procedure.backend
        if (found := self.fitting(given)) is None:
            with locks.turn(self._building):
                if (found := self.fitting(given)) is None and not self._make_room(given):
                    declined = dict.fromkeys(self.candidates, "its shapes vary too much")
                    self._on_numpy = self._on_numpy or self._linked(Region(declined=declined))
                    return self._on_numpy, None
                found = found or self._build(given)
        region, symbols = found
        return self._by_key.add(self._key(given), (region, region.program and backend.runnable(region, symbols)))

    def _make_room(self, given: list[Any]) -> bool:
        if len(self.regions) >= self.procedure.backend.max_regions:
            (visits := self._strangers.add(self._key(given), [])).append(None)
            if self.procedure.backend.shares_memory and len(visits) < _RETURNS:
                return False
            del self.regions[0]
            self._by_key.clear()
        return True

    def _build(self, given: list[Any]) -> tuple[Region, list[int]]:
        backend, forms, arrays = self.procedure.backend, tuple(map(form_of, given)), flat(given)
        if not self.tracer.takes_routines and (texts := self._readers_of_strings(given)):
            return self._add(Region(forms, declined=dict.fromkeys(texts, "string tensors are not compiled"))), []
        if backend.has_symbols:
            self.varying |= opening.seen_to_vary(self.regions, forms, arrays)
            self.varying |= opening.bound_to_vary(self._declared(given), self.varying, arrays)
        region = self.recall(given) or self._add(backend.build(self, self.named(given), self.varying))
        if region.symbols.values and (symbols := region.match(forms, arrays)) is not None:
            return region, symbols
        if region.symbols.values:  # its kernels do not hold for an extent of 1, though its trace did
            region = self._add(backend.build(self, self.named(given), opening.without_ones(self.varying, arrays)))
        return region, region.symbols.values

    def _readers_of_strings(self, given: Sequence[Any]) -> list[Instruction]:
        """A list or a variable may turn out to hold some."""
        texts = {owner for owner, x in self.named(given).items() if any(a.dtype.hasobject for a in arrays_of(x) or ())}
        held = {slot for slot, x in self.procedure.constants.items() if isinstance(x, Variable) and x in texts}
        return [each for each in self.candidates if not (texts | held).isdisjoint(each.inputs)]

    def _declared(self, given: Sequence[Any]) -> set[Position]:
        """The extents that the signature leaves open."""
        numbers, axes = accumulate((len(arrays_of(x) or ()) for x in given), initial=0), self.procedure.open_axes
        plain = ((n, slot, x) for n, slot, x in zip(numbers, self.inputs, given) if type(x) in ARRAYS and arrays_of(x))
        return {(number, axis) for number, slot, x in plain for axis in axes.get(slot, ()) if axis < x.ndim}

    def recall(self, given: Sequence[Any], at_most: Collection[Position] | None = None) -> Region | None:
        """Adds a region that the back end has kept for such inputs. It has symbols `at_most` at those positions."""
        with locks.turn(self._building):
            region = self.procedure.backend.recall(self, given, at_most)
            return region and self._add(region)

    def specialise(self, given: Sequence[Any], varying: Collection[Position]) -> None:
        """Adds a region for these inputs with no other symbols than `varying`. Later calls prefer it."""
        with locks.turn(self._building):
            found, backend = self.fitting(given), self.procedure.backend
            is_wanted = not (found and found[0].varies_only_at(varying)) and len(self.regions) < backend.max_regions
            if is_wanted and not self.recall(given, varying):
                region = backend.build(self, self.named(given), varying)
                if not found or len(region.instructions) >= len(found[0].instructions):
                    self._add(region)
        self._by_key.clear()
        self._recent = self.procedure.shortcut = None

    def _add(self, region: Region) -> Region:
        """Other threads may be looking, so keys tell its inputs apart before it can be found."""
        pinned = sorted({*self.pinned, *(number for number, index in region.expected if index < 0)})
        if pinned != self.pinned:
            self._by_key, self.pinned = Bounded(MAX_SHAPES), pinned
        self.procedure.backend.adopt(self, self._linked(region))
        self.regions.append(region)
        return region

    def trace(self, given: Mapping[Any, Any], varying: Collection[Position] = ()) -> tuple[Region, Tracer]:
        """A new region for these values of its slots and variables, and the tracer that holds its IR."""
        arrays, procedure = flat(list(given.values())), self.procedure
        region, tracer = opening.traced_widely(partial(self._trace, self.tracer, given), varying, arrays)
        growing = {each for each, reason in region.declined.items() if reason in _UNEVEN and each.functions}
        if growing and not procedure.avoids_routines and (kind := procedure.backend.with_routines()) is not self.tracer:
            other = opening.traced_widely(partial(self._trace, kind, given), varying, arrays)
            if growing.isdisjoint(other[0].declined):
                return other
        return region, tracer

    def _trace(
        self, kind: type[Tracer], given: Mapping[Any, Any], choice: opening.SymbolChoice, may_pack: bool = True
    ) -> tuple[Region, Tracer]:
        procedure, region = self.procedure, Region()
        tracer = kind(procedure.frozen)
        tracer.may_pack, choice.symbols = may_pack, {}
        values = {**procedure.constants, **region_tracing.declare(tracer, region, given, choice)}
        before = dict(tracer.variables)
        region_tracing.record(tracer, region, values, self.candidates)
        tracer.pin = None  # which held the caller's arrays
        made = dict.fromkeys(slot for each in region.instructions for slot in each.outputs)
        live = self.live_after(set(region.instructions)) & made.keys()
        wanted = {slot: values[slot] for slot in (*procedure.listing.outputs, *made) if slot in live}
        if tracer.has_packed and region_tracing.has_packed_results(tracer, wanted, procedure.listing.dtypes):
            return self._trace(kind, given, choice, may_pack=False)
        region_tracing.export(tracer, region, wanted, before)
        return region, tracer

    def _linked(self, region: Region) -> Region:
        """Tells a region its place among the stages."""
        done = set(region.instructions)
        left, live = {each: needs for each, needs in self.remaining.items() if each not in done}, self.live_after(done)
        reasons = {**self.declined, **region.declined}
        declined = {each: reasons[each] for each in left if each in reasons}
        loops = [each for each in self.procedure.instructions if each.op in LOOPS]
        if loops and all(each in declined for each in loops if each in left):  # A list's length cannot be a symbol.
            declined = {each: _LIST_WITHOUT_LOOP for each in left if each.op == "TensorListStack"} | declined
        key = frozenset(left), frozenset(declined)
        if left and key not in self._stages:
            self._stages[key] = Stage(self.procedure, self.tracer, left, declined, self._stages)
        region.following = self._stages.get(key)
        region.turns = in_turn(region.instructions, live)
        region.spent = [slot for slot in self.inputs if slot not in live]
        region.locks = locks_of(owner for owner, _, _ in region.results if isinstance(owner, Variable))
        region.is_plain = region.forms is not None and all(form and form[0] is None for form in region.forms)
        pairs = getattr(region.program, "updates", ()) if region.is_plain else ()
        region.updates = [(old, self.variables[old - len(self.inputs)]) for _, old in pairs]
        return region


def _in_place(region: Region, code: Any, given: list[Any]) -> Any:
    """Lends the code the arrays that nothing shares. One that owns its memory is replaced once, by an aligned view."""
    taken: list[int] = []
    owners: list[Variable] = []
    arrays: list[np.ndarray] = []
    returns = map(setattr, owners, repeat("value"), arrays)  # as in `locks.holding`
    try:
        for position, variable in region.updates:
            if getattr(given[position], "base", None) is not None:
                given[position] = None
                given[position] = array = variable.take()
                if array is None:
                    given[position] = variable.value
                else:
                    owners += (variable,)  # not `append`, after which Python looks for signals
                    arrays += (array,)
                    taken += (position,)
        return code.attempt_in_place(given, set(taken))
    finally:
        any(returns)
