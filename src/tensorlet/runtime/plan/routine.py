"""A routine: a function made ready to run, given the arguments that never change."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from tensorlet.base import errors
from tensorlet.base.locks import planning
from tensorlet.compiler.ir.tracer import STEPS_PER_FUNCTION
from tensorlet.core import kernels
from tensorlet.core.arrays import Arrays, NotKnown
from tensorlet.core.context import Environment
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.graph.form import Function, Node
from tensorlet.graph.pruning import prune
from tensorlet.ops.control.functional import LOOPS
from tensorlet.runtime.plan import folding
from tensorlet.runtime.plan.listing import (
    MAX_CALL_DEPTH,
    Instruction,
    Listing,
    callees,
    check_call,
    first_argument,
    flatten,
    forwards_inputs,
    functions_of,
)
from tensorlet.runtime.plan.operations import Interpreter, Operation, check_types
from tensorlet.runtime.plan.stages import Stages

if TYPE_CHECKING:
    from tensorlet.runtime.xla.backend import XlaBackend

T = TypeVar("T")
_MAX_TRACE_DEPTH = 12


class _prepared(Generic[T]):
    """A cached property that is computed under the planning lock, which, unlike that of functools, survives a fork."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, owner: Any, _: Any) -> T:
        with planning, np.errstate(all="ignore"):
            if self.compute.__name__ not in vars(owner):
                vars(owner)[self.compute.__name__] = self.compute(owner)
        return vars(owner)[self.compute.__name__]


class Workshop:
    """What the routines of one plan share."""

    def __init__(self, environment: Environment, compiled: bool, xla: XlaBackend | None = None) -> None:
        self.environment, self.compiled, self.xla = environment, compiled, xla
        self.card = environment.card
        self.operation: Callable[..., Operation] = Operation
        """Makes the operations that run on the host. `tensorlet verify` puts in ones that it can watch."""
        self.frozen: set[Variable] = set()
        """The variables that the plan holds as constants."""
        self.is_from_disk = False
        """Whether all its constants are from a model's local files, so that the compile cache may hold them."""
        self._listings: dict[Function, Listing | None] = {}

    def listing(self, function: Function, top: bool = False) -> Listing | None:
        if function not in self._listings:
            self._listings[function] = flatten(function, "" if top else function.name + "/")
        return self._listings[function]

    def evaluate(self, instruction: Instruction, inputs: list[Any]) -> list[Any]:
        if instruction.node.op == "Const":
            return [instruction.node.attrs["value"]]
        if instruction.node.op == "ReadVariableOp" and getattr(inputs[0], "dtype", None) in instruction.node.dtypes:
            return [NUMPY.read(inputs[0])]  # most of a model's nodes, so worth sparing the binding
        return self.operation(instruction, self.environment, {})(inputs)


def shortfalls(function: Function, workshop: Workshop) -> dict[str, list[str]]:
    """Everything that the function needs and Tensorlet lacks, with the nodes that need it."""
    missing: dict[str, list[str]] = {}
    pending, seen = [function], {function}
    while pending:
        current = pending.pop()
        listing = workshop.listing(current, current is function)
        if listing is None:
            nodes = [node for node in prune(current).graph.nodes.values() if node.op != "_Arg"]
            instructions = [_loose(node, current) for node in nodes]
        else:
            instructions = listing.instructions
        for instruction in instructions:
            for lack in kernels.shortfalls(instruction.node.op, instruction.node.attrs):
                missing.setdefault(lack, []).append(instruction.name)
            pending += [callee for callee in callees(instruction) if callee not in seen]
            seen.update(callees(instruction))
    return missing


def _is_from_disk(function: Function, workshop: Workshop) -> bool:
    loaded = workshop.environment.from_disk
    if loaded is None or not workshop.frozen <= loaded.variables:
        return False
    needed = () if loaded.nodes is None else prune(function).graph.nodes.values()
    return all(node.name in loaded.nodes for node in needed if node.op != "_Arg")  # type: ignore[operator]


def _loose(node: Node, function: Function) -> Instruction:
    return Instruction(node.name, node, [], range(0), [], functions_of(node, function.graph.library))


class Routine:
    """Prepared on first use, so that a branch which is never taken costs nothing."""

    def __init__(
        self, function: Function, bound: Mapping[int, Any], workshop: Workshop, depth: int = 0, keeps: bool = False
    ) -> None:
        self.fetches = workshop.card is not None and not keeps
        """Whether results must be brought from a card, as the caller takes only host arrays."""
        self.function, self.bound, self.workshop, self.depth = function, bound, workshop, depth
        self.must_compile = False
        """Whether it is a branch or loop body of an instruction that must be."""
        self.shortcut: Callable[[Sequence[Any]], Any] | None = None
        """Makes the last call again with nothing in between, if it was one compiled region."""

    @_prepared
    def invariant(self) -> Collection[int]:
        listing = self.workshop.listing(self.function)
        outputs = listing.outputs[: len(self.function.inputs)] if listing else ()
        return {position for position, slot in enumerate(outputs) if slot == position}

    @_prepared
    def body(self) -> Body | None:
        """None if only the dead-token interpreter can run the function."""
        if self.depth > MAX_CALL_DEPTH:
            message = f"Calls nest more than {MAX_CALL_DEPTH} deep, at function {self.function.name!r}"
            raise errors.ResourceExhaustedError(None, None, message)
        listing = self.workshop.listing(self.function, not self.depth)
        if listing is None:
            return None
        for instruction in listing.instructions:
            check_types(instruction, [listing.dtypes[slot] for slot in instruction.inputs])
        constants = dict(self.bound)
        if not self.depth:
            self.workshop.frozen = folding.frozen_variables(
                listing, constants, self.workshop.listing, self.workshop.evaluate
            )
            if self.workshop.card:  # folding is done on the host
                self.workshop.frozen = {variable for variable in self.workshop.frozen if variable.resident is None}
            self.workshop.is_from_disk = _is_from_disk(self.function, self.workshop)
        listing, constants = folding.fold(listing, constants, self.workshop.frozen, self.workshop.evaluate)
        for instruction in listing.instructions:  # folding has made them this routine's own
            instruction.must_compile |= self.must_compile
        operations = [self._bind(i, [constants.get(slot) for slot in i.inputs]) for i in listing.instructions]
        return Body(listing, operations, constants, self.workshop)

    def _bind(self, instruction: Instruction, constants: Sequence[Any]) -> Operation:
        node, start = instruction.node, first_argument(instruction.node.op)
        bound = {position: value for position, value in enumerate(constants[start:]) if value is not None}
        if node.op in LOOPS:
            invariant = Routine(instruction.functions["body"], {}, self.workshop).invariant
            bound = {position: value for position, value in bound.items() if position in invariant}

        def routine(function: Function, attr: str) -> Routine:
            if not forwards_inputs(instruction):
                return Routine(function, {}, self.workshop, self.depth + 1)
            given = [source.dtype for source in node.inputs[start:]]
            check_call(instruction.name, function, given, None if attr == "cond" else node.dtypes)
            inner = Routine(function, bound, self.workshop, self.depth + 1, keeps=attr != "cond")
            inner.must_compile = instruction.must_compile
            return inner

        functions = {
            attr: tuple(routine(f, attr) for f in value) if isinstance(value, tuple) else routine(value, attr)
            for attr, value in instruction.functions.items()
        }
        kind = self.workshop.card.operation if self.workshop.card else self.workshop.operation
        return kind(instruction, self.workshop.environment, functions)

    @_prepared
    def _dead_tokens(self) -> Any:
        from tensorlet.runtime.plan.dead_tokens import DeadTokenRunner

        def prepare(node: Node) -> Any:
            operation = self._bind(_loose(node, self.function), [])
            return lambda inputs, call: self._on_host(operation(inputs))

        return DeadTokenRunner(prune(self.function), prepare)

    def _on_host(self, values: Sequence[Any]) -> list[Any]:
        return [*map(self.workshop.card.on_host, values)] if self.workshop.card else list(values)

    def __call__(self, xp: Arrays, arguments: Sequence[Any]) -> list[Any]:
        body = self.body
        if xp is NUMPY:
            if body is None:
                return self._dead_tokens.run(self._on_host(arguments), None)
            return self._on_host(body.run(arguments)) if self.fetches else body.run(arguments)
        if body is None or self.depth > _MAX_TRACE_DEPTH:
            raise NotKnown("its function has version 1 control flow" if body is None else "its functions nest deeply")
        return body.trace(xp, arguments)


class Body:
    """A routine's operations, and the slots that a run starts from."""

    def __init__(
        self, listing: Listing, operations: list[Operation], constants: dict[int, Any], shop: Workshop
    ) -> None:
        self.operations, self.outputs, self.constants = operations, listing.outputs, constants
        self.blank: list[Any] = [constants.get(slot) for slot in range(len(listing.dtypes))]
        self.interpreter = Interpreter(operations, set(listing.outputs))
        facts = shop.frozen, shop.xla, shop.is_from_disk
        self.stages = Stages(listing, operations, constants, *facts) if shop.compiled else None

    def start(self, arguments: Sequence[Any]) -> list[Any]:
        slots = self.blank.copy()
        slots[: len(arguments)] = arguments
        return slots

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        slots = self.start(arguments)
        if self.stages is None:
            self.interpreter.run(slots)
        else:
            self.stages.run(slots)
        return [slots[slot] for slot in self.outputs]

    def trace(self, tracer: Any, arguments: Sequence[Any]) -> list[Any]:
        tracer.count_steps(STEPS_PER_FUNCTION)
        slots = self.start(arguments)
        for operation in self.operations:
            if operation.host:
                raise NotKnown(f"its function has the host op {operation.op}")
            inputs = [slots[slot] for slot in operation.inputs]
            slots[operation.outputs.start : operation.outputs.stop] = tracer.run(operation, operation.name, inputs)
        return [slots[slot] for slot in self.outputs]
