"""A procedure: a function made ready to run, given the arguments that never change."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.base import errors, settings
from tensorlet.base.locks import planning
from tensorlet.base.walking import post_order
from tensorlet.compiler.ir.tracer import STEPS_PER_FUNCTION, CheckFailed, Tracer
from tensorlet.core import kernels, registry
from tensorlet.core.arrays import NotKnown
from tensorlet.core.context import Environment
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.graph.form import Function, Node, callees
from tensorlet.graph.pruning import prune
from tensorlet.ops.control.functional import LOOPS
from tensorlet.runtime.plan import folding
from tensorlet.runtime.plan.backends import Backend
from tensorlet.runtime.plan.inlining import MAX_CALL_DEPTH, check_call, first_argument, functions_of
from tensorlet.runtime.plan.instructions import RESERVE, Instruction, in_turn, run
from tensorlet.runtime.plan.listing import Listing, flatten, forwards_inputs
from tensorlet.runtime.plan.stages import Stage

_MAX_TRACE_DEPTH = 12

uncompiled = settings.ScopedFlag("uncompiled")
"""Has procedures run op by op, for work that is done only once."""


class Procedure:
    """A plan has one at the `top`, and each branch and loop body has its own. Only the top folds variables.

    It is prepared on first use, so that a branch which is never taken costs nothing.
    """

    instructions: list[Instruction]
    """What is left after folding. There are none with version 1 control flow, which `dead_tokens` runs."""
    constants: dict[int, Any]
    listing: Listing
    first_stage: Stage | None = None

    def __init__(
        self,
        function: Function,
        bound: Mapping[int, Any],
        environment: Environment,
        backend: Backend | None = None,
        depth: int = 0,
    ) -> None:
        self.function, self.bound, self.environment, self.depth = function, bound, environment, depth
        self.backend = backend or Backend()
        self.frozen: dict[Variable, int] = {}
        """The variables that the plan holds as constants, each with its `thaws` then."""
        self.never_folded: Collection[Variable] = ()
        self.open_axes: Mapping[int, Sequence[int]] = {}
        """For each argument, the axes whose extents its signature leaves open."""
        self.assigns = False
        self.is_from_disk = False
        """Whether all its constants are from a model's local files, so that the compile cache may hold them."""
        self.fetches = not (self.backend.shares_memory or environment.keeps_results)
        """Whether results must be brought to the host."""
        self.invariant: Collection[int] = ()
        self.avoids_routines = False
        """Whether they have declined too many of its calls."""
        self.dead_tokens: Any = None
        self.shortcut: Callable[[Sequence[Any]], Any] | None = None
        """Makes the last call again with nothing in between, if it was one compiled region."""
        self._listings: dict[Function, Listing | None] = {}
        self._is_prepared = False

    def listing_of(self, function: Function) -> Listing | None:
        if function not in self._listings:
            is_top = function is self.function and not self.depth
            self._listings[function] = flatten(function, "" if is_top else function.name + "/")
        return self._listings[function]

    def shortfalls(self) -> dict[str, list[str]]:
        """Everything that the function needs and Tensorlet lacks, with the nodes that need it."""
        missing: dict[str, list[str]] = {}
        pending, seen = [self.function], {self.function}
        while pending:
            listing = self.listing_of(current := pending.pop())
            for instruction in listing.instructions if listing else [_loose(n, current) for n in _needed(current)]:
                for lack in kernels.shortfalls(instruction.op, instruction.node.attrs):
                    missing.setdefault(lack, []).append(instruction.name)
                pending += [callee for callee in callees(instruction.functions) if callee not in seen]
                seen.update(callees(instruction.functions))
        return missing

    def nested(self, functions: Iterable[Function]) -> list[Instruction]:
        """All that these functions hold, with those that they call. None is prepared for this."""

        def inside(function: Function) -> list[Instruction]:
            return listing.instructions if (listing := self.listing_of(function)) else []

        def called(function: Function) -> list[Function]:
            return [callee for each in inside(function) for callee in callees(each.functions)]

        return [each for function in post_order(list(functions), called) for each in inside(function)]

    def needs_routines(self) -> bool:
        """Whether it has a host op that a program can do itself, or a loop that draws numbers or grows a list."""
        inner = self.nested(one.function for each in self.instructions for one in each.procedures if not each.host)
        traced = {each.op for each in inner if registry.find(each.op) and each.op in registry.TRACED}
        traced |= {i.op for i in self.instructions if (i.has_traced_form if i.host else i.op in registry.TRACED)}
        bodies = [each.functions["body"].function for each in self.instructions if each.op in LOOPS]
        return bool(traced - {RESERVE}) or any(
            each.op in (RESERVE, "TensorListPushBack") or each.node.attrs.get("resize_if_index_out_of_bounds")
            for each in self.nested([*bodies, *(each.functions["body"] for each in inner if each.op in LOOPS)])
        )

    def prepared(self) -> Procedure:
        if not self._is_prepared:
            with planning, np.errstate(all="ignore"):
                if not self._is_prepared:
                    self._prepare()
                    self._is_prepared = True
        return self

    def _prepare(self) -> None:
        if self.depth > MAX_CALL_DEPTH:
            message = f"Calls nest more than {MAX_CALL_DEPTH} deep, at function {self.function.name!r}"
            raise errors.ResourceExhaustedError(None, None, message)
        listing = self.listing_of(self.function)
        if listing is None:
            from tensorlet.runtime.plan.dead_tokens import DeadTokenRunner

            self.instructions, self.constants = [], {}
            self.dead_tokens = DeadTokenRunner(prune(self.function), self._host_kernel)
            return
        for instruction in listing.instructions:
            instruction.check_types([listing.dtypes[slot] for slot in instruction.inputs])
        if not self.depth:
            read, self.assigns = folding.only_read(listing, self.bound, self.listing_of, self._evaluate)
            wanted = filter(self.backend.may_fold, read.difference(self.never_folded))
            self.frozen = {variable: thaws for variable in wanted if (thaws := variable.freeze()) is not None}
            self.is_from_disk = self._has_only_files_constants()
        self.listing, self.constants = folding.fold(listing, self.bound, self.frozen, self._evaluate)
        self.instructions = self.listing.instructions  # folding has made them this procedure's own
        for instruction in self.instructions:
            self._bind(instruction, [self.constants.get(slot) for slot in instruction.inputs])
        self._blank = [self.constants.get(slot) for slot in range(len(listing.dtypes))]
        self._turns = in_turn(self.instructions, set(listing.outputs))
        self.first_stage = Stage.first(self) if self.backend.compiles else None

    def spoilt_by(self) -> list[Variable]:
        """The variables that have changed since it folded them."""
        return [variable for variable, thaws in self.frozen.items() if variable.thaws != thaws or not variable.frozen]

    def _has_only_files_constants(self) -> bool:
        loaded = self.environment.from_disk
        if loaded is None or not self.frozen.keys() <= loaded.resources:
            return False
        return loaded.nodes is None or loaded.nodes >= {node.name for node in _needed(self.function)}

    def _evaluate(self, instruction: Instruction, inputs: list[Any]) -> list[Any]:
        if instruction.op == "Const":
            return [instruction.node.attrs["value"]]
        if instruction.op == "ReadVariableOp" and getattr(inputs[0], "dtype", None) in instruction.node.dtypes:
            return [NUMPY.read(inputs[0])]  # most of a model's nodes, so worth sparing the binding
        self.backend.adapt(instruction.bind(self.environment, {}))
        return instruction(inputs)

    def _bind(self, instruction: Instruction, constants: Sequence[Any]) -> Instruction:
        node, start, forwards = instruction.node, first_argument(instruction.op), forwards_inputs(instruction)
        bound = {position: value for position, value in enumerate(constants[start:]) if value is not None and forwards}
        invariant: Collection[int] = ()
        if node.op in LOOPS:
            body = self.listing_of(instruction.functions["body"])
            returned = body.outputs[: len(instruction.functions["body"].inputs)] if body else ()
            invariant = {position for position, slot in enumerate(returned) if slot == position}
            bound = {position: value for position, value in bound.items() if position in invariant}

        def procedure(function: Function, attr: str) -> Procedure:
            if forwards:
                given = [source.dtype for source in node.inputs[start:]]
                check_call(instruction.name, function, given, None if attr == "cond" else node.dtypes)
            inner = Procedure(function, bound, self.environment, self.backend, self.depth + 1)
            inner.frozen, inner.is_from_disk, inner._listings = self.frozen, self.is_from_disk, self._listings
            inner.invariant = invariant
            inner.fetches = not self.backend.shares_memory and (not forwards or attr == "cond")
            return inner

        procedures = {
            attr: tuple(procedure(f, attr) for f in value) if isinstance(value, tuple) else procedure(value, attr)
            for attr, value in instruction.functions.items()
        }
        self.backend.adapt(instruction.bind(self.environment, procedures))
        return instruction

    def _host_kernel(self, node: Node) -> Callable[[list[Any]], list[Any]]:
        instruction = self._bind(_loose(node, self.function), [])
        return lambda inputs: self.backend.on_host(instruction(inputs))

    def slots(self, arguments: Sequence[Any]) -> list[Any]:
        """As a run starts."""
        slots = self._blank.copy()
        slots[: len(arguments)] = arguments
        return slots

    def __call__(self, xp: Any, arguments: Sequence[Any]) -> list[Any]:
        """Runs on the back end if `xp` is NumPy, and is otherwise traced."""
        if not self._is_prepared:
            self.prepared()
        if xp is not NUMPY:
            return self._trace(xp, arguments)
        if (stage := self.first_stage) is None or uncompiled.is_on():
            return self.op_by_op(arguments)
        if self.depth and (shortcut := self.shortcut):  # a plan has tried its own procedure's already
            try:
                if results := shortcut(arguments):
                    return results
            except CheckFailed:
                pass
        slots = self.slots(arguments)
        while stage is not None:
            stage = stage.run(slots)
        if self.depth and self.first_stage is not None and self.backend.shares_memory:
            self.shortcut = self.first_stage.shortcut(arguments)
        results = [slots[slot] for slot in self.listing.outputs]
        return self.backend.on_host(results) if self.fetches else results

    def op_by_op(self, arguments: Sequence[Any], call: Any = None) -> list[Any]:
        """Without regions. `call` is as for `instructions.run`."""
        if self.prepared().dead_tokens is not None:
            return self.dead_tokens.run(self.backend.on_host(list(arguments)))
        run(self._turns, slots := self.slots(arguments), call)
        results = [slots[slot] for slot in self.listing.outputs]
        return self.backend.on_host(results) if self.fetches else results

    def _trace(self, tracer: Tracer, arguments: Sequence[Any]) -> list[Any]:
        if self.dead_tokens is not None:
            raise NotKnown("its function has version 1 control flow")
        if self.depth > _MAX_TRACE_DEPTH:
            raise NotKnown("its functions nest deeply")
        tracer.count_steps(STEPS_PER_FUNCTION)

        def record(instruction: Instruction, inputs: list[Any]) -> list[Any]:
            if instruction.host and not (instruction.has_traced_form and tracer.takes_routines):
                raise NotKnown(f"its function has the host op {instruction.op}")
            return tracer.run(instruction, instruction.name, inputs)

        run(self._turns, slots := self.slots(arguments), record)
        return [slots[slot] for slot in self.listing.outputs]


def _needed(function: Function) -> list[Node]:
    return [node for node in prune(function).graph.nodes.values() if node.op != "_Arg"]


def _loose(node: Node, function: Function) -> Instruction:
    return Instruction(node.name, node, [], range(0), [], functions_of(node, function.graph.library))
