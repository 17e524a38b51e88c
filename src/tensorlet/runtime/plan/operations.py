"""An operation: an instruction bound to its kernel, ready to run on NumPy or under the tracer."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tensorlet.base import errors
from tensorlet.base.cancellation import poll
from tensorlet.core import kernels, registry
from tensorlet.core.context import Context, Environment
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.signatures import signature
from tensorlet.monitoring import reports
from tensorlet.runtime.plan.listing import Instruction
from tensorlet.runtime.plugins import extensions


class Operation:
    __slots__ = ("first", "functions", "host", "inputs", "instruction", "kernel", "name", "op", "outputs")

    def __init__(self, instruction: Instruction, environment: Environment, functions: Mapping[str, Any]) -> None:
        poll()
        node = instruction.node
        self.instruction, self.name, self.op = instruction, instruction.name, node.op
        self.inputs, self.outputs, self.functions = instruction.inputs, instruction.outputs, functions
        try:
            attrs = {**node.attrs, **functions} if functions else node.attrs
            plugged = extensions.find_kernel(node.op, attrs, node.device) if extensions.find_kernel else None
            self.kernel = plugged or kernels.bind(node.op, attrs)
        except errors.OpError as error:
            raise kernels.blame(error, self.op, self.name) from None
        self.host = plugged is not None or registry.OPS[node.op].host
        environment = node.environment or environment
        self.first: Any = Context(environment, node.name, (node.op, self.name), node) if self.host else NUMPY

    def __call__(self, inputs: Sequence[Any], first: Any = None) -> list[Any]:
        poll()
        try:
            return self.kernel(first or self.first, inputs)
        except kernels.KERNEL_FAULTS as error:
            raise kernels.blame(error, self.op, self.name, self.instruction.node.origin) from error


def check_types(instruction: Instruction, given: Sequence[Any]) -> None:
    """Refuses a node whose inputs are not of the types that its attrs promise."""
    node, facts = instruction.node, signature(instruction.node.op)
    if facts is None or node.op == "ReadVariableOp":  # which also reads version 1 variables
        return
    expected = facts.input_dtypes(node.attrs)
    if tuple(given) != expected:
        message = f"expects inputs of types {[d.name for d in expected]}, but is given {[d.name for d in given]}"
        raise errors.InvalidArgumentError(None, None, f"{node.op} node {instruction.name!r} {message}")


class Interpreter:
    """Runs operations one after another on NumPy, letting go of each value after its last use."""

    def __init__(self, operations: Sequence[Operation], keep: Collection[int]) -> None:
        last = {slot: operation for operation in operations for slot in (*operation.outputs, *operation.inputs)}
        spent: dict[Operation, list[int]] = {operation: [] for operation in operations}
        for slot, operation in last.items():
            if slot not in keep:
                spent[operation].append(slot)
        self.operations = operations
        self._steps = [(o, o.inputs, o.outputs, spent[o], reports.numpy_runs(o.op)) for o in operations]

    def run(self, slots: list[Any], first: Any = None) -> None:
        for operation, inputs, outputs, spent, runs in self._steps:
            next(runs)
            slots[outputs.start : outputs.stop] = operation([slots[slot] for slot in inputs], first)
            for slot in spent:
                slots[slot] = None
