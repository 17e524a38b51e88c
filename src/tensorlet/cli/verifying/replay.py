"""Runs a computation on NumPy and has TensorFlow repeat each op, also inside calls, loops and branches."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet.cli.verifying.differences import Difference, Tolerance, worst
from tensorlet.cli.verifying.reference import RefusedError, TensorFlow
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Variable
from tensorlet.core.signatures import signature
from tensorlet.graph.form import Node
from tensorlet.ops.random.distributions import DRAWN_DIFFERENTLY
from tensorlet.runtime.plan.backends import Backend
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.procedures import Procedure
from tensorlet.saving.requests import Computation

MAX_TURNS = 200
"""How often one node of a loop is compared."""
_GATHERS = ("ResourceGather", "ResourceGatherNd")
_NO_ARITHMETIC = ("Const", "ReadVariableOp", "VarHandleOp", "VariableV2", "Variable", "Identity")


@dataclass
class Departure:
    name: str
    node: Node
    inputs: list[Any]
    difference: Difference
    compared_with: str = "TensorFlow"


def is_unseeded(node: Node) -> bool:
    """Whether no two runs need agree on the node's result, or Tensorlet's need not agree with TensorFlow's."""
    seeds = [node.attrs.get(name) for name in ("seed", "seed2")]
    facts = signature(node.op)
    draws = facts is not None and facts.stateful and seeds == [0, 0]
    return draws or node.op in ("Timestamp", "NonDeterministicInts") or node.op in DRAWN_DIFFERENTLY


class Replay(Backend):
    """Each op is repeated on Tensorlet's inputs, to test its kernel, and on TensorFlow's own, to follow the drift."""

    def __init__(self, tensorflow: TensorFlow, tolerance: Tolerance) -> None:
        self._tensorflow, self._tolerance = tensorflow, tolerance
        self.kernel: Departure | None = None
        self.drift: Departure | None = None
        self.unseeded: set[str] = set()
        """The names that the unseeded nodes which ran have in their own functions."""
        self.unchecked: set[str] = set()
        """The ops that TensorFlow could not be given alone."""
        self._theirs: dict[int, np.ndarray] = {}
        """By the id of one of Tensorlet's arrays, what TensorFlow has in its place."""
        self._turns: Counter[str] = Counter()

    def run(self, computation: Computation, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        bound = dict(enumerate(computation.bound, len(values)))
        with np.errstate(all="ignore"):
            return Procedure(computation.function, bound, computation.environment, self)(
                NUMPY, [*values, *bound.values()]
            )

    def adapt(self, instruction: Instruction) -> None:
        kernel = instruction.kernel

        def watched(first: Any, inputs: Sequence[Any]) -> list[Any]:
            self._watch(instruction, inputs, results := kernel(first, inputs))
            return results

        instruction.kernel = watched

    def _watch(self, instruction: Instruction, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        node, facts = instruction.node, signature(instruction.op)
        if is_unseeded(node):
            self.unseeded.add(node.name)
            return
        if self.kernel or instruction.functions or not results or node.op in _NO_ARITHMETIC or facts is None:
            return
        self._turns[instruction.name] += 1
        gathers = node.op in _GATHERS and isinstance(inputs[0], Variable)
        arrays, types = list(inputs), list(facts.input_dtypes(node.attrs))
        if gathers:
            arrays[0], types[0] = inputs[0].read(), inputs[0].dtype
        plain = all(type(value) is np.ndarray for value in (*arrays, *results))
        plain = plain and all(dtype.is_numpy_compatible for dtype in (*types, *node.dtypes))
        if not plain or (facts.stateful and not gathers) or self._turns[instruction.name] > MAX_TURNS:
            self.unchecked.add(node.op)
            return
        try:
            theirs = self._tensorflow.run_node(node, list(zip(arrays, types)), gathers)
            if (difference := worst(results, theirs, node.dtypes, Tolerance())).departs:
                self.kernel = Departure(instruction.name, node, arrays, difference)
            if self.kernel or self.drift:
                return
            if any(id(array) in self._theirs for array in arrays):
                own = [self._theirs.get(id(array), array) for array in arrays]
                theirs = self._tensorflow.run_node(node, list(zip(own, types)), gathers)
        except RefusedError:
            self.unchecked.add(node.op)
            return
        if (difference := worst(results, theirs, node.dtypes, self._tolerance)).departs:
            self.drift = Departure(instruction.name, node, arrays, difference)
        for ours, other in zip(results, theirs):
            if not np.array_equal(ours, other):
                self._theirs[id(ours)] = other
                weakref.finalize(ours, self._theirs.pop, id(ours), None)
