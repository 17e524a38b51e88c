"""A listing: a function as straight-line instructions on numbered slots, with calls inlined."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tensorlet.base import cancellation, errors, limits
from tensorlet.base.walking import post_order
from tensorlet.core import registry
from tensorlet.core.dtypes import DType
from tensorlet.core.signatures import FuncRef, signature
from tensorlet.graph.form import Function, Node, Output
from tensorlet.graph.pruning import in_order, prune
from tensorlet.ops.array.identity import PASS_THROUGH
from tensorlet.ops.control.functional import CALLS, LOOPS
from tensorlet.runtime.plan.instructions import Instruction

MAX_CALL_DEPTH = 100
_INLINED = "With its calls inlined, the graph"
_TRANSPARENT = frozenset({*PASS_THROUGH, "IdentityN", "PlaceholderWithDefault", "NoOp"})
_VERSION_1 = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "Ref", "TensorArray", "ControlTrigger")


@dataclass(eq=False)
class Listing:
    instructions: list[Instruction] = field(default_factory=list)
    dtypes: list[DType] = field(default_factory=list)
    """The type of each slot. The first slots are the function's inputs."""
    outputs: list[int] = field(default_factory=list)
    targets: list[Instruction] = field(default_factory=list)

    def new_slots(self, dtypes: Sequence[DType]) -> range:
        self.dtypes += dtypes
        return range(len(self.dtypes) - len(dtypes), len(self.dtypes))

    def drop_unneeded(self) -> None:
        producer = {slot: instruction for instruction in self.instructions for slot in instruction.outputs}

        def needs(instruction: Instruction) -> list[Instruction]:
            return [producer[slot] for slot in instruction.inputs if slot in producer] + instruction.after

        roots = [producer[slot] for slot in self.outputs if slot in producer] + self.targets
        needed = set(post_order(roots, needs))
        self.instructions = [instruction for instruction in self.instructions if instruction in needed]


def structured(function: Function) -> Function | None:
    """A pruned copy free of version 1 control flow and references, or None if it has no such form."""
    pruned = prune(function)
    if not any(node.op.startswith(_VERSION_1) or node.is_ref(0) for node in pruned.graph.nodes.values()):
        return pruned
    from tensorlet.graph.v1.modernising import Unstructured, modernise

    try:
        return modernise(pruned)
    except Unstructured:
        return None


def functions_of(node: Node, library: Mapping[str, Function]) -> dict[str, Any]:
    """Looks up the functions that a node's attrs name."""

    def resolve(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(resolve, value))
        if not isinstance(value, FuncRef):
            return value
        if value.name not in library:
            raise errors.NotFoundError(None, None, f"Node {node.name!r} calls {value.name!r}, which is not defined")
        return instantiate(library, value)

    return {name: resolve(node.attrs[name]) for name in _function_attrs(node.op) if name in node.attrs}


@cache
def _function_attrs(op: str) -> list[str]:
    facts = signature(op)
    return [name for name, attr in facts.attrs.items() if "func" in attr.type] if facts else []


def instantiate(library: Any, reference: FuncRef) -> Function:
    return (
        library.instantiate(reference)
        if reference.attrs and hasattr(library, "instantiate")
        else library[reference.name]
    )


def callees(instruction: Instruction) -> Iterator[Function]:
    for value in instruction.functions.values():
        yield from value if isinstance(value, tuple) else [value]


def forwards_inputs(instruction: Instruction) -> bool:
    """Whether its functions take its own inputs, as in calls, loops and branches, and not what a host op gives them."""
    found = registry.find(instruction.op) if instruction.functions else None
    return found is not None and not found.host


def first_argument(op: str) -> int:
    """Which of a functional op's inputs is its functions' first argument."""
    return 0 if op in CALLS or op in LOOPS else 1


def check_call(name: str, function: Function, given: Sequence[DType], returned: Sequence[DType] | None) -> None:
    takes, gives = [source.dtype for source in function.inputs], [source.dtype for source in function.outputs]
    if takes != list(given) or (returned is not None and gives != list(returned)):
        expected = f"{[d.name for d in given]} -> {[d.name for d in returned or gives]}"
        found = f"{[d.name for d in takes]} -> {[d.name for d in gives]}"
        message = f"Node {name!r} calls {function.name!r} as {expected}, but it is {found}"
        raise errors.InvalidArgumentError(None, None, message)


class _Inliner:
    """Nodes that only pass values or order on leave no instruction: their consumers inherit what they waited for."""

    def __init__(self) -> None:
        self.listing = Listing()
        self._structured: dict[Function, tuple[Function, list[Node]] | None] = {}
        self._made: dict[int, Instruction] = {}
        self._sizes: dict[Function, int] = {}
        self._visited = 0

    def body(self, function: Function) -> tuple[Function, list[Node]] | None:
        if function not in self._structured:
            found = structured(function)
            if found is not None and any(node.op.startswith("Random") for node in found.graph.nodes.values()):
                from tensorlet.runtime.plan.draws import split_draws

                split_draws(found)
            self._structured[function] = None if found is None else (found, in_order(found))
        return self._structured[function]

    def size(self, function: Function, depth: int = 0) -> int:
        """The nodes that inlining would visit. Each function is looked at once, however often it is called."""
        if function not in self._sizes:
            self._sizes[function] = 0  # a recursive call is not inlined
            inner, order = self.body(function) or (function, [])
            calls = [node for node in order if node.op in CALLS and depth + 1 < MAX_CALL_DEPTH]
            called = [functions_of(node, inner.graph.library)["f"] for node in calls]
            self._sizes[function] = len(order) + sum(self.size(callee, depth + 1) for callee in called)
        return self._sizes[function]

    def join(self, name: str, waits: Iterable[Instruction]) -> list[Instruction]:
        unique = list(dict.fromkeys(waits))
        if len(unique) <= 2:
            return unique
        self.listing.instructions.append(Instruction(name, Node(name, "NoOp", [], {}, ()), [], range(0), unique))
        return self.listing.instructions[-1:]

    def inline(
        self,
        body: tuple[Function, list[Node]],
        prefix: str,
        arguments: Sequence[tuple[int, list[Instruction]]],
        gate: list[Instruction],
        callers: Collection[Function],
        must_compile: bool = False,
    ) -> tuple[list[tuple[int, list[Instruction]]], list[Instruction]]:
        """Returns each output's slot with what it waits for, and what the function's side effects wait for."""
        function, order = body
        self._visited += len(order) + 1  # `size` counts too few where functions call each other
        limits.check_nodes(self._visited, _INLINED)
        values: dict[Output, tuple[int, list[Instruction]]] = dict(zip(function.inputs, arguments))
        done: dict[Node, list[Instruction]] = {source.node: waits for source, (_, waits) in values.items()}
        for node in order:
            if node in done:
                continue
            cancellation.poll()
            name, inputs = prefix + node.name, [values[source] for source in node.inputs]
            waits = [*gate, *(instruction for other in node.control for instruction in done[other])]
            given, strict = [self.listing.dtypes[slot] for slot, _ in inputs], must_compile or node.must_compile
            functions = functions_of(node, function.graph.library)
            callee = functions.get("f") if node.op in CALLS and len(callers) < MAX_CALL_DEPTH else None
            inner = self.body(callee) if callee is not None and callee not in callers else None
            if callee is not None and inner is not None:
                check_call(name, callee, given, node.dtypes)
                entry = self.join(name, waits)
                results, effects = self.inline(inner, name + "/", inputs, entry, [*callers, callee], strict)
                effects = self.join(name, [*waits, *effects])
                results = [(slot, self.join(name, [*pending, *effects])) for slot, pending in results]
                done[node] = self.join(name, [*effects, *self._producers(results)])
            elif node.op in _TRANSPARENT and given == list(node.dtypes):
                waits = self.join(name, [*waits, *(instruction for _, pending in inputs for instruction in pending)])
                results = [(slot, waits) for slot, _ in inputs]
                done[node] = self.join(name, [*waits, *self._producers(results)])
            else:
                after = list(dict.fromkeys([*waits, *(wait for _, pending in inputs for wait in pending)]))
                slots = self.listing.new_slots(node.dtypes)
                instruction = Instruction(name, node, [slot for slot, _ in inputs], slots, after, functions, strict)
                self.listing.instructions.append(instruction)
                self._made.update(dict.fromkeys(slots, instruction))
                results, done[node] = [(slot, []) for slot in slots], [instruction]
            values.update(zip(node.outputs, results))
        return [values[output] for output in function.outputs], [i for node in function.targets for i in done[node]]

    def _producers(self, results: Sequence[tuple[int, list[Instruction]]]) -> list[Instruction]:
        made = [self._made[slot] for slot, _ in results if slot in self._made]
        return made + [instruction for _, pending in results for instruction in pending]


def flatten(function: Function, prefix: str = "") -> Listing | None:
    """The function's listing, or None if its control flow needs the dead-token interpreter."""
    inliner = _Inliner()
    body = inliner.body(function)
    if body is None:
        return None
    limits.check_nodes(inliner.size(function), _INLINED)
    listing = inliner.listing
    arguments: list = [(slot, []) for slot in listing.new_slots([source.dtype for source in function.inputs])]
    results, effects = inliner.inline(body, prefix, arguments, [], [function])
    listing.outputs = [slot for slot, _ in results]
    listing.targets = list(dict.fromkeys([*effects, *(wait for _, pending in results for wait in pending)]))
    listing.drop_unneeded()
    return listing
