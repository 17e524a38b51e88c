"""Rules that move transposes towards the results, so that those around channels-first layers meet and cancel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlet.compiler.ir.extents import same
from tensorlet.compiler.ir.values import POINTWISE, Value
from tensorlet.compiler.passes.rewrites import Match, repeated, rule
from tensorlet.core.arrays import Array


def _shared_order(m: Match, operands: Sequence[Value]) -> tuple[list[int], list[int]] | None:
    """The one order in which all the large operands are transposed, and its inverse."""
    large = [operand for operand in operands if operand.primitive not in ("const", "broadcast")]
    if not large or any(operand.primitive != "transpose" or operand.scope is not m.value.scope for operand in large):
        return None
    order, *others = {operand.params["order"] for operand in large}
    return None if others else (list(order), np.argsort(order).tolist())


def _before(m: Match, operand: Value, inverse: Sequence[int]) -> Array:
    """The operand as it was, or would have been, before the transpose."""
    xp, shape = m.xp, [operand.shape[axis] for axis in inverse]
    if operand.primitive == "transpose":
        return xp.wrap(operand.operands[0])
    return xp.broadcast(xp.transpose(repeated(xp, operand), inverse), shape)


@rule(*POINTWISE, "concat", "pad")
def transpose_afterwards(m: Match) -> Array | None:
    value, params = m.value, dict(m.value.params)
    moved = value.operands[:1] if value.primitive == "pad" else value.operands
    found = _shared_order(m, moved)
    if found is None:
        return None
    order, inverse = found
    if value.primitive == "concat":
        params["axis"] = order[params["axis"]]
    elif value.primitive == "pad":
        params["before"] = tuple(params["before"][axis] for axis in inverse)
    operands = [_before(m, operand, inverse) for operand in moved] + m.arrays[len(moved) :]
    shape = tuple(value.shape[axis] for axis in inverse)
    return m.xp.transpose(m.xp.apply(value.primitive, operands, shape, value.dtype, **params), order)


@rule("reduce")
def reduce_before_transposing(m: Match) -> Array | None:
    """If the transpose only parts the reduced axes from the others, which the kernel does anyway."""
    (inner,), axes = m.value.operands, m.value.params["axes"]
    if inner.primitive != "transpose":
        return None
    order, source = inner.params["order"], inner.operands[0]
    for is_reduced in (False, True):
        group = [old for new, old in enumerate(order) if (new in axes) == is_reduced and not same(inner.shape[new], 1)]
        if group != sorted(group):
            return None
    return m.xp.reshape(m.xp.reduce(m.value.params["kind"], m.xp.wrap(source), [order[n] for n in axes]), m.value.shape)
