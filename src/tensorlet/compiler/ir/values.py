"""The primitive IR: a graph of pure values, in nested scopes for loops and branches.

Besides the primitives of the array interface there are `const`, `input` and `extents` (leaves), `carried` (a loop's
state), `held` (the memory at a measured address), `loop` and `case` with a `result` for each output, `fma`, `attend`
(the softmax of scores, times any factor, times values; a last, integer operand counts each row's keys that matter), and
the effects `check`, `while`, `measure` and `routine`, which has results too. The operands of an elementwise value all
have its shape. A `where` that `ends_product` may give either choice where its condition is true.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorlet.base.walking import post_order
from tensorlet.compiler.ir.extents import Extent
from tensorlet.core.numpy_arrays import ELEMENTWISE

POINTWISE = frozenset({*ELEMENTWISE, "where", "cast", "bitcast", "fma"})
COMBINERS = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}
MOVES = frozenset({"reshape", "transpose", "slice", "broadcast", "windows"})
"""Primitives that only change how their operand is indexed."""


@dataclass(eq=False)
class Scope:
    """The whole region, a loop's body or a branch."""

    parent: Scope | None = None
    is_loop: bool = False
    effects: list[Value] = field(default_factory=list)
    """What must run, in order, even if no result needs it."""
    results: list[Value] = field(default_factory=list)
    carried: list[Value] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.depth: int = self.parent.depth + 1 if self.parent else 0
        self.floor: Scope = self.parent.floor if self.parent and self.is_loop else self
        """The outermost scope that values may float up to: out of loops, but not out of a branch."""

    def ends(self) -> list[Value]:
        """Scatters come last, after whatever reads their targets, so that a loop can make them in place."""
        return [*self.effects, *sorted(self.results, key=lambda value: value.primitive == "scatter")]


@dataclass(eq=False, slots=True)
class Value:
    primitive: str
    operands: tuple[Value, ...]
    shape: tuple[Extent, ...]
    dtype: np.dtype
    params: dict[str, Any]
    scope: Scope
    origin: str = ""
    """The node that it came from. Never reaches generated code."""

    @property
    def size(self) -> Extent:
        return math.prod(self.shape)

    @property
    def scopes(self) -> Sequence[Scope]:
        return self.params.get("scopes", ())

    @property
    def extents(self) -> list[Extent]:
        """Those of its shape, of its operands' and in its parameters."""
        numbers = (n for value in self.params.values() if isinstance(value, tuple) for n in value)
        return [*self.shape, *(n for operand in self.operands for n in operand.shape), *numbers]

    def needs(self) -> Sequence[Value]:
        if not self.scopes:
            return self.operands
        return [*self.operands, *(value for scope in self.scopes for value in scope.ends())]

    def __repr__(self) -> str:
        return f"<{self.primitive} {self.dtype}{list(self.shape)}>"


def in_order(scope: Scope) -> list[Value]:
    """Every value that the scope needs, each after those that it needs."""
    return post_order([*scope.effects, *scope.results], Value.needs)


def compact(array: np.ndarray) -> np.ndarray:
    """The array with each broadcast axis cut to one element."""
    return array[(*(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides), ...)]


def constant(value: Value) -> np.ndarray | None:
    """The compact array that broadcasts to `value`, if it is constant."""
    rank = len(value.shape)
    while value.primitive == "broadcast":
        value = value.operands[0]
    if value.primitive != "const":
        return None
    array = compact(value.params["array"])
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def literal(value: Value) -> Any:
    """The one number that fills `value`, if it is that kind of constant; otherwise None."""
    array = constant(value)
    return array.reshape(-1)[0] if array is not None and array.size == 1 else None


def count_uses(values: Iterable[Value], scope: Scope) -> dict[Value, int]:
    return Counter([*scope.results, *(need for value in values for need in value.needs())])
