"""An instruction is one op on numbered slots. Here it is bound to its kernel, and a list of them is run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorlet.base import errors
from tensorlet.base.cancellation import poll
from tensorlet.core import kernels, registry
from tensorlet.core.context import Context, Environment
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Node
from tensorlet.monitoring import reports
from tensorlet.runtime.plugins import extensions

RESERVE = "_ReserveRandomStream"
"""The op that `draws` splits off a stateful random op."""


@dataclass(eq=False, slots=True)
class Instruction:
    name: str
    """The node's name, after those of the calls that it was inlined through."""
    node: Node
    inputs: list[int]
    outputs: range
    after: list[Instruction]
    """What must run first, besides the producers of the inputs."""
    functions: dict[str, Any] = field(default_factory=dict)
    """For each function attr, its `Function` or a tuple of them. Once bound, their procedures."""
    kernel: Any = None
    first: Any = NUMPY
    """The kernel's first argument when it runs on the host."""
    host: bool = False
    has_traced_form: bool = False
    """Whether it is a host op that a program with routines can do."""

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def procedures(self) -> list[Any]:
        """Those of a bound instruction's functions."""
        return [one for each in self.functions.values() for one in (each if isinstance(each, tuple) else [each])]

    def bind(self, environment: Environment, procedures: dict[str, Any]) -> Instruction:
        poll()
        node, self.functions = self.node, procedures
        attrs = {**node.attrs, **procedures} if procedures else node.attrs
        self.kernel, self.host = extensions.bind(node.op, attrs, self.name, node.device)
        if self.host:
            self.has_traced_form = node.op in registry.TRACED and not extensions.is_plugged(node.op, attrs, node.device)
            self.first = Context(node.environment or environment, node.name, (node.op, self.name), node)
        return self

    def __call__(self, inputs: Sequence[Any], first: Any = None) -> list[Any]:
        """Computes the outputs, or with a tracer as `first`, records how to."""
        poll()
        try:
            if first and self.host:
                first.context = self.first
                return kernels.bind(self.op, {**self.node.attrs, **self.functions}, traced=True)(first, inputs)
            return self.kernel(first or self.first, inputs)
        except kernels.KERNEL_FAULTS as error:
            raise kernels.blame(error, self.op, self.name, self.node.origin) from error

    def check_types(self, given: Sequence[Any]) -> None:
        """Refuses a node whose inputs are not of the types that its attrs promise."""
        facts = signature(self.op)
        if facts is None or self.op == "ReadVariableOp":  # which also reads version 1 variables
            return
        expected = facts.input_dtypes(self.node.attrs)
        if tuple(given) != expected:
            message = f"expects inputs of types {[d.name for d in expected]}, but is given {[d.name for d in given]}"
            raise errors.InvalidArgumentError(None, None, f"{self.op} node {self.name!r} {message}")


Turns = list[tuple[Instruction, list[int], slice, list[int], Iterator[Any]]]
"""For each instruction: its inputs and outputs, the slots that nothing needs after it, and its counter of runs."""


def in_turn(instructions: Sequence[Instruction], keep: Collection[int]) -> Turns:
    last = {slot: each for each in instructions for slot in (*each.outputs, *each.inputs)}
    spent: dict[Instruction, list[int]] = {each: [] for each in instructions}
    for slot, each in last.items():
        if slot not in keep:
            spent[each].append(slot)
    return [(i, i.inputs, slice(i.outputs.start, i.outputs.stop), spent[i], reports.numpy_runs(i.op)) for i in spent]


def run(turns: Turns, slots: list[Any], call: Callable[[Instruction, list[Any]], list[Any]] | None = None) -> None:
    """The one loop over slots. `call` takes the place of running an instruction on the host, as to trace or time it."""
    for instruction, inputs, outputs, spent, runs in turns:
        if call is None:
            next(runs)
            slots[outputs] = instruction([slots[slot] for slot in inputs])
        else:
            slots[outputs] = call(instruction, [slots[slot] for slot in inputs])
        for slot in spent:
            slots[slot] = None
