"""Runs a call, a branch or a loop as one eager op, through a plan for each set of resources that it is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorlet.base import errors
from tensorlet.base.caches import Bounded
from tensorlet.core import dtypes
from tensorlet.core.context import Environment
from tensorlet.core.dtypes import DType
from tensorlet.core.raw import settle_attrs
from tensorlet.graph.form import JIT_ATTR, callees
from tensorlet.runtime.plan.plans import Plan, plan_of_op

MAX_PLANS = 64
"""For each op. A plan keeps its resources alive, so the oldest are dropped."""
ON_XLA = JIT_ATTR
"""An attr that sends the op's regions to XLA, whatever the settings say."""


class FunctionalOp:
    """An op whose attrs hold `Function`s, bound to those and to its input types."""

    def __init__(self, op: str, attrs: Mapping[str, Any], given: Sequence[DType], environment: Environment) -> None:
        first = callees(attrs)[0]
        if ON_XLA in attrs:
            attrs, environment = {k: v for k, v in attrs.items() if k != ON_XLA}, replace(environment, jit=True)
        if not op.endswith("While"):
            attrs = {"Tout": tuple(output.dtype for output in first.outputs), **attrs}
        facts, self.attrs = settle_attrs(op, attrs, given)
        self.op, self.dtypes, self._environment = op, facts.output_dtypes(self.attrs), environment
        self._given, self._name = given, first.name
        self._resources = [position for position, dtype in enumerate(given) if dtype is dtypes.resource]
        self._others = [position for position, dtype in enumerate(given) if dtype is not dtypes.resource]
        self._plans: Bounded[tuple[int, ...], Plan] = Bounded(MAX_PLANS)

    def plan(self, fixed: Mapping[int, Any]) -> Plan:
        """A new plan that takes the inputs whose positions are not among the `fixed`."""
        return plan_of_op(self.op, self.attrs, (self._given, self.dtypes), fixed, self._environment, self._name)

    def run(self, values: Sequence[Any]) -> Sequence[Any]:
        """From the inputs' `_value`s to the outputs'. Resources are bound, as the compiler needs to know them."""
        key = tuple([id(values[position]) for position in self._resources])
        if (plan := self._plans.get(key)) is not None:
            return plan.run([values[position] for position in self._others])
        plan, positions = self.plan_for(values)
        return plan.run([values[position] for position in positions])

    def plan_for(self, values: Sequence[Any]) -> tuple[Plan, list[int]]:
        """The plan for these inputs' resources, and the positions of the inputs that it takes."""
        fixed = {n: values[n] for n in self._resources if not getattr(values[n], "is_fleeting", False)}
        key = tuple([id(fixed.get(position)) for position in self._resources])
        plan = self._plans.get(key) or self._plans.add(key, self.plan(fixed))
        return plan, [position for position in range(len(values)) if position not in fixed]


def functional_op(op: str, attrs: Mapping[str, Any], given: Sequence[DType], environment: Environment) -> FunctionalOp:
    """The prepared op, which is kept with its first function and so goes when that does."""
    functions = callees(attrs)
    if not functions:
        raise errors.NotFoundError(None, None, f"An eager {op} needs the functions themselves, not their names")
    key = op, environment, *given, *attrs.items()
    derived = functions[0].derived
    return derived.get(key) or derived.setdefault(key, FunctionalOp(op, attrs, given, environment))
