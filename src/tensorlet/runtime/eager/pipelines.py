"""The functions of a dataset that was made eagerly. Most are called a few times, so each starts out on NumPy."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from tensorlet.base import settings
from tensorlet.core.context import Environment
from tensorlet.core.dtypes import DType
from tensorlet.graph.form import Function
from tensorlet.runtime.eager.calls import FunctionalOp
from tensorlet.runtime.eager.prepared import CALL_COST, EagerOp
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.procedures import Procedure

COMPILING_COST = 40_000_000
"""Of a whole function, in the nanoseconds that an element's work on NumPy is taken for."""
_HEAVY = ("Conv", "Pool", "MatMul", "Einsum", "Norm", "Softmax", "Resize")


@cache
def _weight_of(op: str) -> int:
    """The op's work for each element."""
    return 16 if any(word in op for word in _HEAVY) else 1


class _Warming:
    """A `Callee` that is compiled once NumPy has done as much work for it as compiling costs."""

    invariant: Collection[int] = ()

    def __init__(self, function: Function, environment: Environment) -> None:
        self.function, self._environment = function, environment
        self._plain = Procedure(function, {}, environment, depth=1)
        self._work = 0
        self._compiled: FunctionalOp | None = None

    def __call__(self, xp: Any, arguments: Sequence[Any]) -> list[Any]:
        if self._compiled is not None:
            return self._compiled.run(arguments)  # type: ignore[return-value]
        results = self._plain.op_by_op(arguments, self._counted)
        if self._work >= COMPILING_COST and settings.compile:
            given = [source.dtype for source in self.function.inputs]
            self._compiled = FunctionalOp("StatefulPartitionedCall", {"f": self.function}, given, self._environment)
        return results

    def _counted(self, instruction: Instruction, inputs: list[Any]) -> list[Any]:
        outputs = instruction(inputs)
        if instruction.functions and not instruction.host:  # a loop may do any amount of work
            self._work += COMPILING_COST // 16
        elif not instruction.host:
            self._work += CALL_COST + _weight_of(instruction.op) * sum([getattr(y, "size", 0) for y in outputs])
        return outputs


def stage_op(op: str, attrs: Mapping[str, Any], given: Sequence[DType], environment: Environment) -> EagerOp:
    """A dataset op, given the functions themselves."""
    callees = {key: _Warming(value, environment) for key, value in attrs.items() if isinstance(value, Function)}
    return EagerOp(op, {**attrs, **callees}, given, environment)
