"""Which eager ops get shortcuts, and when.

A call of a function is compiled already. Any other op must be compiled first, which costs as much as many calls save.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.base.settings import Changes
from tensorlet.capi import shortcuts
from tensorlet.capi.bridge import Pointer
from tensorlet.core.resources import Variable
from tensorlet.core.tensors import Tensor
from tensorlet.ops.array.identity import PASS_THROUGH
from tensorlet.runtime.devices.context import table_of
from tensorlet.runtime.devices.op_builder import OpBuilder
from tensorlet.runtime.eager.calls import FunctionalOp
from tensorlet.runtime.plan.plans import plan_of_op
from tensorlet.runtime.plugins import extensions

FEWEST_CALLS = 32
"""With the same types, attrs and shapes, before an op is compiled."""
_CALLS_PER_PLAN, _FREE_PLANS = 1000, 64
"""Beyond the first few, compiling may take as long as the calls that were left to Python have."""
_RESHAPING = (*PASS_THROUGH, "Reshape", "Squeeze", "ExpandDims", "Bitcast")
"""Their result is their first input's memory, whatever its values."""
_LARGEST_COPY = 1 << 14
"""In bytes, of what Python would share."""

_credit = _CALLS_PER_PLAN * _FREE_PLANS


def consider(lookup: Pointer, op: OpBuilder, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Call it after the op has run on these inputs."""
    global _credit
    _credit += 1
    op.context.offers.consider(lookup, _offer, op, inputs, outputs)  # type: ignore[attr-defined]


def _offer(
    lookup: Pointer, misses: shortcuts.Misses, op: OpBuilder, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> bool:
    global _credit
    made_at = Changes.count
    if (prepared := op.prepared_on_host(inputs)) is None:
        return False
    values = [tensor._value for tensor in inputs]
    if isinstance(prepared, FunctionalOp):
        plan, positions = prepared.plan_for(values)
        return shortcuts.offer_plan(lookup, plan, [values[n] for n in positions], positions, prepared.dtypes, made_at)
    if not inputs or extensions.is_plugged(prepared.op, prepared.attrs, ""):
        return False
    if prepared.op == "ReadVariableOp":
        return _offer_read(lookup, values[0], made_at)
    if op.facts.stateful or not all(type(x) is np.ndarray and x.dtype != "O" for x in values):
        return False
    if prepared.op in _RESHAPING:
        view = shortcuts.view_of_first(outputs[0]._value, outputs[0]._dtype)
        shortcuts.offer(lookup, [view], range(1, len(inputs)), made_at)
        return True
    if misses.plan is None or misses.plan[0] is not prepared:
        if misses.count < FEWEST_CALLS or _credit < _CALLS_PER_PLAN or _has_large_view(values, outputs):
            return False
        _credit -= _CALLS_PER_PLAN
        types = [tensor._dtype for tensor in inputs], prepared.dtypes
        environment = table_of(op.context).host.executor.environment
        misses.plan = prepared, plan_of_op(prepared.op, prepared.attrs, types, {}, environment)
    return shortcuts.offer_plan(lookup, misses.plan[1], values, range(len(values)), prepared.dtypes, made_at)


def _offer_read(lookup: Pointer, variable: Any, made_at: int) -> bool:
    """While a variable is frozen, its value is a constant."""
    if not (isinstance(variable, Variable) and variable.frozen and type(value := variable.value) is np.ndarray):
        return False
    if value.dtype == "O" or value.nbytes > _LARGEST_COPY:
        return False
    shortcuts.offer(lookup, [shortcuts.constant(value, variable.dtype)], (), made_at, variable)
    return True


def _has_large_view(values: Sequence[Any], outputs: Sequence[Tensor]) -> bool:
    """NumPy makes one in no time, where compiled code would copy. One with gaps would soon be copied anyway."""
    large = [y for tensor in outputs if getattr(y := tensor._value, "nbytes", 0) > _LARGEST_COPY]
    return any(y.flags.c_contiguous and np.may_share_memory(x, y) for x in values for y in large)
