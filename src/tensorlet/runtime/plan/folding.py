"""Partial evaluation of a listing: whatever depends only on constants and untouched variables runs once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from tensorlet.base import cancellation, errors, limits
from tensorlet.base.walking import post_order
from tensorlet.core import dtypes, registry
from tensorlet.core.resources import Variable
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Function, callees
from tensorlet.runtime.plan.inlining import first_argument
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.listing import Listing, forwards_inputs

READERS = frozenset({"ReadVariableOp", "_ReadVariablesOp", "ResourceGather", "ResourceGatherNd", "VariableShape"})
"""The ops that read a variable and do nothing else."""
_VARIABLES = frozenset({"VarHandleOp", "VariableV2", "Variable"})
READ_FILES = frozenset({"ReadFile", "MatchingFiles", "WriteFile", "ImmutableConst"})
"""Their results can change from run to run, though TensorFlow does not call them stateful."""


def _names_resource(instruction: Instruction) -> bool:
    found = registry.find(instruction.op)
    return found is not None and found.constant


def only_read(
    listing: Listing,
    constants: Mapping[int, Any],
    listing_of: Callable[[Function], Listing | None],
    evaluate: Callable[[Instruction, list[Any]], list[Any]],
) -> tuple[set[Variable], bool]:
    """The variables that the listing cannot assign, and whether it can assign any."""
    named = dict(constants)
    for instruction in listing.instructions:
        if not instruction.inputs and _names_resource(instruction):
            named.update(zip(instruction.outputs, evaluate(instruction, [])))
    writable = _writable_slots(listing, listing_of)
    arrays = {slot for i in listing.instructions if i.op.startswith(("TensorArray", "Stack")) for slot in i.outputs}
    unnamed = any(listing.dtypes[slot] == dtypes.resource for slot in writable - named.keys() - arrays)
    if unnamed or _functions_name_variables(listing, listing_of):  # either could reach any variable
        return set(), True
    variables = {slot: value for slot, value in named.items() if isinstance(value, Variable)}
    written = {variable for slot, variable in variables.items() if slot in writable}
    return {variable for variable in variables.values() if variable.initialized} - written, bool(written)


def _functions_name_variables(listing: Listing, listing_of: Callable[[Function], Listing | None]) -> bool:
    """Whether a loop, branch or function might find a variable by its name, rather than being given it."""

    def called(inner: Listing | None) -> list[Function]:
        return [callee for each in (inner.instructions if inner else ()) for callee in callees(each.functions)]

    nested = map(listing_of, post_order(called(listing), lambda function: called(listing_of(function))))
    return any(inner is None or any(i.op in _VARIABLES for i in inner.instructions) for inner in nested)


def _writable_slots(listing: Listing, listing_of: Callable[[Function], Listing | None]) -> set[int]:
    """The slots whose variable, if they hold one, the listing might assign."""
    answers: dict[Function, Collection[int]] = {}

    def of_function(function: Function) -> Collection[int]:
        if function not in answers:
            answers[function] = range(len(function.inputs))  # stands if the function turns out to be recursive
            inner = listing_of(function)
            if inner is not None:
                escaping = {slot for position, slot in enumerate(inner.outputs) if slot != position}
                answers[function] = set(of_listing(inner)) | escaping
        return answers[function]

    def of_listing(listing: Listing) -> Iterator[int]:
        for instruction in listing.instructions:
            if not forwards_inputs(instruction):
                yield from () if instruction.op in READERS else instruction.inputs
                continue
            arguments = instruction.inputs[first_argument(instruction.op) :]
            for callee in callees(instruction.functions):
                touched = of_function(callee)
                yield from (slot for position, slot in enumerate(arguments) if position in touched)

    slots = set(of_listing(listing))
    for instruction in reversed(listing.instructions):  # a function may hand a variable back under a new slot
        if forwards_inputs(instruction):
            arguments = instruction.inputs[first_argument(instruction.op) :]
            slots.update(slot for slot, result in zip(arguments, instruction.outputs) if result in slots)
    return slots


def fold(
    listing: Listing,
    constants: Mapping[int, Any],
    frozen: Collection[Variable],
    evaluate: Callable[[Instruction, list[Any]], list[Any]],
) -> tuple[Listing, dict[int, Any]]:
    """Returns what is left to run, and the constants that it needs."""
    known = dict(constants)
    stand_ins: dict[Instruction, list[Instruction]] = {}
    """For each instruction, those that its dependants must now wait for."""
    waits: dict[int, list[Instruction]] = {}
    result = Listing([], listing.dtypes, listing.outputs)
    made = 0
    for instruction in listing.instructions:
        cancellation.poll()
        after = [new for old in instruction.after for new in stand_ins[old]]
        after = list(dict.fromkeys([*after, *(wait for slot in instruction.inputs for wait in waits.get(slot, ()))]))
        values = None
        if all(slot in known for slot in instruction.inputs) and (instruction.op != "NoOp" or len(after) <= 2):
            inputs = [known[slot] for slot in instruction.inputs]
            is_stored = not inputs or instruction.op == "ReadVariableOp"
            if (is_stored or limits.may_fold(made)) and _is_pure(instruction, inputs, frozen):
                try:
                    values = evaluate(instruction, inputs)
                    made += 0 if is_stored else sum(map(_own_bytes, values))
                except errors.OpError:
                    cancellation.poll()
                    values = None  # left in place, to fail if and when it runs
        if values is None:
            fields = instruction.name, instruction.node, instruction.inputs, instruction.outputs
            result.instructions.append(Instruction(*fields, after, instruction.functions))
            stand_ins[instruction] = result.instructions[-1:]
        else:
            known.update(zip(instruction.outputs, values))
            stand_ins[instruction] = after
            waits.update(dict.fromkeys(instruction.outputs if after else (), after))
    pending = [wait for slot in listing.outputs for wait in waits.get(slot, ())]
    result.targets = list(dict.fromkeys([*(new for old in listing.targets for new in stand_ins[old]), *pending]))
    result.drop_unneeded()
    used = {*listing.outputs, *(slot for instruction in result.instructions for slot in instruction.inputs)}
    return result, {slot: value for slot, value in known.items() if slot in used}


def _own_bytes(value: Any) -> int:
    """A broadcast takes less than it shows."""
    size = getattr(value, "nbytes", 0)
    return min(size, getattr(getattr(value, "base", None), "nbytes", size))


def _is_pure(instruction: Instruction, inputs: list[Any], frozen: Collection[Variable]) -> bool:
    op = instruction.op
    if op in READERS:
        return all(value in frozen for value in inputs if isinstance(value, Variable))
    facts = signature(op)
    if facts is None or instruction.functions or op.startswith("Placeholder") or op in READ_FILES:
        return False
    by_reference = any(arg.is_ref or arg.type == dtypes.resource for arg in facts.inputs)
    return _names_resource(instruction) or not (facts.stateful or by_reference)
