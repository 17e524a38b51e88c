"""A listing: a function as straight-line instructions on numbered slots, with calls inlined."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorlet.base import limits
from tensorlet.base.walking import post_order
from tensorlet.core.dtypes import DType
from tensorlet.graph.form import Function, Node
from tensorlet.graph.pruning import drop_unused_results, in_order, prune
from tensorlet.ops.array.identity import PASS_THROUGH
from tensorlet.ops.control.functional import CALLS, FUNCTIONAL
from tensorlet.runtime.plan.inlining import INLINED, MAX_CALL_DEPTH, Body, Inliner, Made, functions_of
from tensorlet.runtime.plan.instructions import Instruction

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


def forwards_inputs(instruction: Instruction) -> bool:
    """Whether its functions take its own inputs, as in calls, loops and branches, and not what a host op gives them."""
    return instruction.op in FUNCTIONAL


class _Lister(Inliner):
    """A tensor is a slot, and the instructions that its readers must wait for.

    Nodes that only pass values or order on leave no instruction: their consumers inherit what they waited for.
    """

    def __init__(self) -> None:
        self.listing = Listing()
        self._structured: dict[Function, Body | None] = {}
        self._made: dict[int, Instruction] = {}
        self._sizes: dict[Function, int] = {}

    def body(self, function: Function) -> Body | None:
        if function not in self._structured:
            if (found := structured(function)) is not None:
                drop_unused_results(found)
            if found is not None and function.graph.jit:
                from tensorlet.runtime.plan.xla_meaning import give_xla_meaning

                give_xla_meaning(found)
            if found is not None and any(node.op.startswith("Random") for node in found.graph.nodes.values()):
                from tensorlet.runtime.plan.draws import split_draws

                split_draws(found)
            if found is not None and any(node.op.startswith("Quantize") for node in found.graph.nodes.values()):
                from tensorlet.ops.math.onednn import give_onednn_meaning

                give_onednn_meaning(found.graph.nodes.values(), function.graph.nodes.values())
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

    def pending(self, tensor: tuple[int, list[Instruction]]) -> list[Instruction]:
        return tensor[1]

    def returned(self, name: str, call: Node, results: list[Any], effects: list[Instruction]) -> Made:
        results = [(slot, self.join(name, [*pending, *effects])) for slot, pending in results]
        return results, self.join(name, [*effects, *self._producers(results)])

    def add(self, name: str, node: Node, inputs: list[Any], waits: list[Any], functions: Any) -> Made:
        waits += (instruction for _, pending in inputs for instruction in pending)
        if node.op in _TRANSPARENT and [self.listing.dtypes[slot] for slot, _ in inputs] == list(node.dtypes):
            waits = self.join(name, waits)
            results = [(slot, waits) for slot, _ in inputs]
            return results, self.join(name, [*waits, *self._producers(results)])
        if node.op == "MutexLock":  # a run has one thread, so its critical sections must come one after another
            waits += [earlier for earlier in self.listing.instructions if earlier.op == "ConsumeMutexLock"]
        slots, after = self.listing.new_slots(node.dtypes), list(dict.fromkeys(waits))
        instruction = Instruction(name, node, [slot for slot, _ in inputs], slots, after, functions)
        self.listing.instructions.append(instruction)
        self._made.update(dict.fromkeys(slots, instruction))
        return [(slot, []) for slot in slots], [instruction]

    def _producers(self, results: Sequence[tuple[int, list[Instruction]]]) -> list[Instruction]:
        made = [self._made[slot] for slot, _ in results if slot in self._made]
        return made + [instruction for _, pending in results for instruction in pending]


def flatten(function: Function, prefix: str = "") -> Listing | None:
    """The function's listing, or None if its control flow needs the dead-token interpreter."""
    inliner = _Lister()
    body = inliner.body(function)
    if body is None:
        return None
    limits.check_nodes(inliner.size(function), INLINED)
    listing = inliner.listing
    arguments: list = [(slot, []) for slot in listing.new_slots([source.dtype for source in function.inputs])]
    results, effects = inliner.inline(body, prefix, arguments, [], [function])
    listing.outputs = [slot for slot, _ in results]
    listing.targets = list(dict.fromkeys([*effects, *(wait for _, pending in results for wait in pending)]))
    listing.drop_unneeded()
    return listing
