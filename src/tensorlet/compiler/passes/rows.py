"""Leaves out the rows that a slice drops, as when a classifier reads one token of a transformer's last layer.

Whatever its shape, a value's elements are taken as [outer, length, rest], of which some places along `length` are kept.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tensorlet.base.walking import post_order
from tensorlet.compiler.ir.extents import Extent, nominal, quotient, same
from tensorlet.compiler.ir.values import POINTWISE, Value, compact
from tensorlet.compiler.passes.rewrites import Match, resized_axes, rule
from tensorlet.core.arrays import Array
from tensorlet.core.sizes import is_measured


@dataclass
class _KeptRows:
    m: Match
    outer: Extent
    length: Extent
    start: Extent
    count: Extent

    def leading(self, shape: Sequence[Extent]) -> int:
        """How many axes it takes to hold whole rows, or one more than there are."""
        held = (quotient(math.prod(shape[:axes]), self.outer * self.length) for axes in range(len(shape) + 1))
        return next((axes for axes, times in enumerate(held) if times is not None), len(shape) + 1)

    def shape(self, whole: Sequence[Extent]) -> tuple[Extent, ...]:
        """With the leading axes as one."""
        axes = self.leading(whole)
        return math.prod(whole[:axes]) // self.length * self.count, *whole[axes:]

    def sources(self, value: Value) -> Sequence[Value]:
        """The operands of which it needs only the same rows. There are none if it mixes rows."""
        name, axes, first = value.primitive, self.leading(value.shape), value.operands[:1]
        if value.scope is not self.m.value.scope or is_measured(*value.extents):
            return ()
        if name in POINTWISE or name == "reshape":
            return value.operands
        if name == "dot":
            return first if len(value.operands[1].shape) == 2 and axes < len(value.shape) else ()
        if name == "reduce":
            return first if min(value.params["axes"], default=axes) >= axes else ()
        if name == "transpose":
            return first if tuple(value.params["order"][:axes]) == tuple(range(axes)) else ()
        is_across = name == "broadcast" and len(first[0].shape) == len(value.shape)
        return first if is_across and same(first[0].shape[:axes], value.shape[:axes]) else ()

    def computed(self, value: Value, parts: Sequence[Array]) -> Array:
        xp, name, shape = self.m.xp, value.primitive, self.shape(value.shape)
        joined = len(value.shape) - len(shape)
        if name == "dot":
            return xp.dot(parts[0], xp.wrap(value.operands[1]))
        if name == "reduce":
            return xp.reduce(value.params["kind"], parts[0], [axis - joined for axis in value.params["axes"]])
        if name == "transpose":
            return xp.transpose(parts[0], [0, *(axis - joined for axis in value.params["order"][joined + 1 :])])
        return xp.apply(name, parts, shape, value.dtype)

    def sliced(self, value: Value) -> Array:
        xp, shape, whole = self.m.xp, self.shape(value.shape), self.m.xp.wrap(value)
        if value.primitive in ("const", "broadcast"):
            small = xp.wrap(value.operands[0]) if value.operands else compact(whole)
            if all(same(extent, 1) for extent in small.shape[: max(0, small.ndim - len(shape) + 1)]):
                return xp.broadcast(xp.reshape(small, small.shape[-len(shape) :]), shape)
        rest = value.size // (self.outer * self.length)
        part = xp.narrow(xp.reshape(whole, (self.outer, self.length, rest)), 1, self.start, self.count)
        return xp.reshape(part, shape)


@rule("slice")
def compute_only_kept_rows(m: Match) -> Array | None:
    (source,), shape = m.value.operands, m.value.shape
    cut = resized_axes(m.value, source)
    if len(cut) != 1 or set(m.value.params["steps"]) != {1}:
        return None
    (axis,) = cut
    if 4 * nominal(shape[axis]) > 3 * nominal(source.shape[axis]):
        return None
    kept = _KeptRows(m, math.prod(shape[:axis]), source.shape[axis], m.value.params["starts"][axis], shape[axis])
    inside: dict[Value, Sequence[Value]] = {}
    reached, waiting = Counter[Value](), [source]
    while waiting:
        reached[value := waiting.pop()] += 1
        if reached[value] == m.uses[value] and (sources := kept.sources(value)):
            inside[value] = sources
            waiting += sources
    if not any(value.primitive == "dot" for value in inside):
        return None
    parts: dict[Value, Array] = {}
    for value in post_order([source], lambda value: inside.get(value, ())):
        m.xp.origin = value.origin
        parts[value] = (
            kept.computed(value, [parts[x] for x in inside[value]]) if value in inside else kept.sliced(value)
        )
    return m.xp.reshape(parts[source], shape)
