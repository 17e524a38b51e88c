"""Finds attention: a softmax of one product's rows, which another product takes. Its scores then need no memory."""

from __future__ import annotations

from tensorlet.compiler.ir.extents import is_static, nominal, same
from tensorlet.compiler.ir.values import POINTWISE, Value, literal
from tensorlet.compiler.passes.rewrites import Match, rule
from tensorlet.core.arrays import FLOAT32, Array

_FEWEST_ROWS = 8
_WIDEST = 512
"""Of queries and of values. A block of each is kept in the first-level cache."""


def _unshaped(m: Match, value: Value) -> Value:
    """What it was before any reshapes that only it needs."""
    while value.primitive == "reshape" and m.uses[value] == 1:
        value = value.operands[0]
    return value


def _parts(m: Match, value: Value, primitive: str, uses: int = 1) -> tuple[Value, ...]:
    """The operands, if it is that primitive and nothing else needs it."""
    is_own = value.primitive == primitive and m.uses[value] == uses and value.scope is m.value.scope
    return value.operands if is_own else ()


def _for_each_row(value: Value, source: Value) -> Value | None:
    """What is broadcast along the rows of something like `source`."""
    is_spread = value.primitive == "broadcast" and same(value.operands[0].shape, (*source.shape[:-1], 1))
    return value.operands[0] if is_spread else None


def _reduces_rows(m: Match, value: Value | None, kind: str, source: Value) -> bool:
    if value is None or _parts(m, value := _unshaped(m, value), "reduce") != (source,):
        return False
    return value.params["kind"] == kind and tuple(value.params["axes"]) == (len(source.shape) - 1,)


def _scores(m: Match, softmax: Value) -> Value | None:
    """What it is the softmax of."""
    if not (product := _parts(m, softmax, "mul")) or not (power := _parts(m, product[0], "exp", 2)):
        return None
    share = _for_each_row(product[1], softmax)
    if not (shifted := _parts(m, power[0], "sub")) or share is None or not (ratio := _parts(m, share, "div")):
        return None
    scores, largest = shifted
    is_shifted = m.uses[scores] == 2 and _reduces_rows(m, _for_each_row(largest, scores), "max", scores)
    return scores if is_shifted and literal(ratio[0]) == 1 and _reduces_rows(m, ratio[1], "sum", product[0]) else None


def suits(product: Value, scores: Value) -> bool:
    """Whether the kernel can make the scores from it."""
    if product.primitive != "dot" or any(x.dtype != FLOAT32 for x in product.operands):
        return False
    depth = product.operands[0].shape[-1]
    return same(product.shape[-2:], scores.shape[-2:]) and is_static(depth) and depth <= _WIDEST


def _has_product(m: Match, value: Value, scores: Value) -> bool:
    if value is not scores and m.uses[value] > 1:
        return False
    if value.primitive in POINTWISE or value.primitive == "reshape":
        return any(_has_product(m, operand, scores) for operand in value.operands)
    return suits(value, scores)


@rule("dot")
def attend_in_blocks(m: Match) -> Array | None:
    """The softmax may be multiplied by a mask or by dropout on its way."""
    (left, right), xp, width = m.value.operands, m.xp, m.value.shape[-1]
    if m.value.dtype != FLOAT32 or not is_static(width) or width > _WIDEST or nominal(left.shape[-2]) < _FEWEST_ROWS:
        return None
    if not same(left.shape[:-1], m.value.shape[:-1]):
        return None
    weights = _unshaped(m, left)
    factors = _parts(m, weights, "mul")
    for softmax, *others in ([weights], *([factors, factors[::-1]] if factors else [])):
        scores = _scores(m, _unshaped(m, softmax))
        if scores is not None and same(scores.shape[-2:], left.shape[-2:]) and _has_product(m, scores, scores):
            first, *others = (xp.value(xp.reshape(xp.wrap(x), left.shape)) for x in (scores, *others))
            return xp.record("attend", [first, right, *others], m.value.shape, FLOAT32)
    return None
