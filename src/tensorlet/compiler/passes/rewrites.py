"""What a rule on the primitive IR is, and the loop that applies rules."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tensorlet.compiler.ir.extents import same
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.compiler.ir.values import Value, constant, count_uses, in_order
from tensorlet.compiler.machine import Machine
from tensorlet.core.arrays import Array
from tensorlet.core.sizes import is_measured

_MAX_ROUNDS = 10


@dataclass
class Match:
    """A value under inspection. Replacements are built with `xp`, from `arrays` (its operands) or any other value."""

    xp: Tracer
    value: Value
    uses: dict[Value, int]
    machine: Machine

    @property
    def arrays(self) -> list[Array]:
        return [self.xp.wrap(operand) for operand in self.value.operands]


class Rule(NamedTuple):
    name: str
    primitives: tuple[str, ...]
    """The values that it is tried on."""
    replace: Callable[[Match], Array | None]
    """Gives a replacement for the value, or None to leave it."""
    takes_measured: bool
    """Whether it is tried where an extent is measured. Any question that it asks about one becomes a check."""


def repeated(xp: Tracer, value: Value) -> Array | None:
    """What a constant or a broadcast repeats, with the value's rank."""
    if (fixed := constant(value)) is not None or value.primitive != "broadcast":
        return fixed
    (small,) = value.operands
    return xp.reshape(xp.wrap(small), (1,) * (len(value.shape) - len(small.shape)) + small.shape)


def resized_axes(value: Value, other: Value) -> list[int]:
    """Those on which the other, of the same rank, is longer or shorter."""
    return [axis for axis, extent in enumerate(value.shape) if not same(extent, other.shape[axis])]


def rule(*primitives: str, takes_measured: bool = False) -> Callable[[Callable[[Match], Array | None]], Rule]:
    return lambda function: Rule(function.__name__, primitives, function, takes_measured)


def rewrite(xp: Tracer, machine: Machine, rules: Sequence[Rule]) -> None:
    """Applies the rules to everything that the trace needs, until none matches. For a value, the first match wins."""
    by_primitive: dict[tuple[str, bool], list[Any]] = {}
    for _, primitives, function, takes_measured in rules:
        for case in itertools.product(primitives, {False, takes_measured}):
            by_primitive.setdefault(case, []).append(function)
    for _ in range(_MAX_ROUNDS):
        order = in_order(xp.top)
        uses = count_uses(order, xp.top)
        replaced: dict[Value, Value] = {}
        for value in order:
            value.operands = tuple(replaced.get(operand, operand) for operand in value.operands)
            for scope in value.scopes:
                scope.results = [replaced.get(result, result) for result in scope.results]
            xp.origin = value.origin
            has_measured = xp.symbols.measured > 0 and is_measured(*value.extents)
            for function in by_primitive.get((value.primitive, has_measured), ()):
                with xp.inside(value.scope):
                    result = function(Match(xp, value, uses, machine))
                if result is not None and (new := xp.value(result)) is not value:
                    replaced[value] = new
                    uses[new] = uses.get(new, 0) + uses.get(value, 0)
                    break
        xp.top.results = [replaced.get(result, result) for result in xp.top.results]
        if not replaced:
            return
