"""An entry is one function of an exported library: a signature, which is traced as a single region."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler.ir.extents import same
from tensorlet.compiler.ir.routine_tracer import RoutineTracer
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Variable
from tensorlet.runtime.plan.draws import StreamVariable
from tensorlet.runtime.plan.procedures import Procedure
from tensorlet.runtime.plan.regions import FAULT, Position, Region, arrays_of
from tensorlet.runtime.plan.stages import Stage
from tensorlet.saving.requests import Computation

Shapes = tuple[tuple[int, ...], ...]
"""One for each input that an entry's programs read."""
Obstacles = dict[tuple[str, str], list[str]]
"""For an op and the reason that it needs Python, its nodes."""

_DEEPEST = 12
_ON_HOST = "it has no native form"
_REFUSALS = FAULT, "the sizes that were assumed", "its result is too large"


class WholeTracer(RoutineTracer):
    is_whole = True


class NotWhole(Exception):
    """Some ops were not traced. If `is_refusal`, that is because they do not take inputs of such shapes."""

    def __init__(self, obstacles: Obstacles, is_refusal: bool) -> None:
        self.obstacles, self.is_refusal = obstacles, is_refusal


def _procedure(computation: Computation, never_folded: Collection[Variable]) -> Procedure:
    function, bound = computation.function, computation.bound
    procedure = Procedure(function, dict(enumerate(bound, len(function.inputs) - len(bound))), computation.environment)
    if missing := procedure.shortfalls():
        lacks = "; ".join(f"{lack} (node {nodes[0]!r})" for lack, nodes in missing.items())
        raise errors.UnimplementedError(None, None, f"Tensorlet does not implement {lacks}")
    procedure.never_folded = never_folded
    return procedure.prepared()


def _unfolded(procedure: Procedure) -> set[Variable]:
    return {x for x in procedure.constants.values() if isinstance(x, Variable) and x not in procedure.frozen}


def entries_of(computations: Mapping[str, Computation]) -> list[EntryPoint]:
    """A variable that one of them assigns is a constant of none."""
    procedures = {name: _procedure(each, ()) for name, each in computations.items()}
    assigned = {variable for procedure in procedures.values() for variable in _unfolded(procedure)}
    for name, procedure in procedures.items():
        if not assigned.isdisjoint(procedure.frozen):
            procedures[name] = _procedure(computations[name], assigned)
    return [EntryPoint(name, computations[name], procedure) for name, procedure in procedures.items()]


class EntryPoint:
    def __init__(self, name: str, computation: Computation, procedure: Procedure) -> None:
        self.name, self.procedure = name, procedure
        self.inputs = dict(sorted(computation.inputs.items()))
        """By name: the slot, which several may share, and the spec."""
        self.stage: Any = None if procedure.dead_tokens else Stage.first(procedure, WholeTracer)
        slots = procedure.listing.outputs if self.stage else ()
        self.outputs = dict(sorted(zip(computation.outputs, slots)))
        names = {slot: name for name, (slot, _) in reversed(self.inputs.items())}
        self.read = [names[slot] for slot in (self.stage.inputs if self.stage else ()) if slot in names]
        """The inputs that the programs take. The stage's variables follow them."""
        self.ops = {each.name: each.op for inner in _within(procedure) for each in inner.instructions}
        """By the nodes' names."""

    def dtype_of(self, owner: int | Variable) -> DType:
        """Of a slot or a variable."""
        return owner.dtype if isinstance(owner, Variable) else self.procedure.listing.dtypes[owner]

    @staticmethod
    def keeps(variable: Variable) -> bool:
        """Whether it lasts from call to call, as all do but the place of a random op that has no seed."""
        return not isinstance(variable, StreamVariable) or variable.is_seeded

    def host_ops(self) -> Obstacles:
        """What needs Python, whatever the inputs' shapes."""
        found: Obstacles = {}
        for each, reason in self.stage.declined.items() if self.stage else ():
            if each.has_traced_form or not each.host:
                found.setdefault((each.op, reason.replace("host op", _ON_HOST)), []).append(each.name)
        for inner in _within(self.procedure):
            if inner.dead_tokens:
                found.setdefault(("Switch and Merge", "they make no If or While"), []).append(inner.function.name)
            for each in inner.instructions:
                if each.host and not each.has_traced_form:
                    found.setdefault((each.op, _ON_HOST), []).append(each.name)
        return found

    def arrays(self, shapes: Shapes) -> list[Any]:
        """What stands for the inputs in a trace, and the variables' contents."""
        types = [self.inputs[name][1].dtype.storage for name in self.read]
        inputs = [np.broadcast_to(np.array(b"" if t.hasobject else 0, t), shape) for t, shape in zip(types, shapes)]
        return [*inputs, *(variable.value for variable in self.stage.variables)]

    def trace(self, shapes: Shapes, varying: Collection[Position]) -> tuple[Region, Tracer]:
        """Raises `NotWhole` unless the region has every op."""
        stage, given = self.stage, self.arrays(shapes)
        if unfit := [each.name for each, x in zip(stage.variables, given[len(shapes) :]) if not _is_numbers(x)]:
            raise NotWhole({("a variable", "it is not initialised, or holds more than numbers"): unfit}, False)
        ends = {name: slot for name, (slot, _) in self.inputs.items()} | self.outputs
        if unfit := [name for name, slot in ends.items() if self.dtype_of(slot) in (dtypes.resource, dtypes.variant)]:
            raise NotWhole({("an input or output", "it is a resource or a variant"): unfit}, False)
        owners = [*(self.inputs[name][0] for name in self.read), *stage.variables]
        with np.errstate(all="ignore"):
            region, tracer = stage.trace(dict(zip(owners, given)), varying)
        if len(region.instructions) == len(self.procedure.instructions):
            if unfit := [x.name for x in tracer.written if not same(tracer.variables[x].shape, x.value.shape)]:
                raise NotWhole({("a variable", "its shape changes"): unfit}, False)
            return region, tracer
        obstacles: Obstacles = {}
        for each, reason in region.declined.items():
            if "the host op" not in reason and not (stage.declined and "cannot enter" in reason):  # it is not the cause
                obstacles.setdefault((each.op, reason), []).append(each.name)
        if tracer.is_full:
            obstacles["the model", "it is too large for one program"] = []
        raise NotWhole(obstacles, any(words in reason for _, reason in obstacles for words in _REFUSALS))


def _is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and arrays_of(value) is not None and not value.dtype.hasobject


def _within(procedure: Procedure) -> Iterator[Procedure]:
    """It, and its branches and loops' bodies."""
    yield procedure.prepared()
    for each in procedure.instructions if procedure.depth < _DEEPEST else ():
        for inner in () if each.host else each.procedures:
            yield from _within(inner)
