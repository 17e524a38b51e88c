"""Rules for how networks use convolutions and products: batch norm, and recurrent cells."""

from __future__ import annotations

import numpy as np

from tensorlet.compiler.ir.extents import same
from tensorlet.compiler.ir.values import Value, constant, literal
from tensorlet.compiler.passes.rewrites import Match, rule
from tensorlet.core.arrays import Array, is_float


def _affine(value: Value, uses: dict[Value, int]) -> tuple[Value, np.ndarray, np.ndarray, int]:
    """`value` as base * scale + shift with constant terms, and how many primitives that took."""
    terms = [constant(operand) for operand in value.operands]
    varying = [position for position, term in enumerate(terms) if term is None]
    if value.primitive not in ("add", "sub", "mul", "fma") or len(varying) != 1:
        return value, np.ones(()), np.zeros(()), 0
    (position,) = varying
    inner = value.operands[position]
    first, *rest = (term.astype(np.float64) for term in terms if term is not None)
    if value.primitive == "fma" and position != 0:
        return value, np.ones(()), np.zeros(()), 0
    base, scale, shift, count = _affine(inner, uses) if uses.get(inner) == 1 else (inner, np.ones(()), np.zeros(()), 0)
    if value.primitive in ("mul", "fma"):
        return base, scale * first, shift * first + (rest[0] if rest else 0), count + 1
    if value.primitive == "add":
        return base, scale, shift + first, count + 1
    return (base, scale, shift - first, count + 1) if position == 0 else (base, -scale, first - shift, count + 1)


@rule("add", "sub", "mul")
def fold_batch_norm(m: Match) -> Array | None:
    """Bias and batch norm after a convolution or product become one multiply-add in its epilogue."""
    if not is_float(m.value.dtype) or not any(
        operand.primitive in ("add", "sub", "mul", "fma") for operand in m.value.operands
    ):
        return None
    source = m.value
    for _ in range(12):
        varying = [operand for operand in source.operands if constant(operand) is None]
        if source.primitive not in ("add", "sub", "mul", "fma", "reshape", "cast") or len(varying) != 1:
            break
        source = varying[0]
    if source.primitive not in ("conv", "dot"):
        return None
    base, scale, shift, count = _affine(m.value, m.uses)
    terms = [term.astype(m.value.dtype) for term in (scale, shift)]
    channels = m.value.shape[-1] if m.value.shape else 1
    if count < 2 or not all(
        np.isfinite(term).all() and (term.size == 1 or same(term.size, channels)) for term in terms
    ):
        return None
    return m.xp.apply("fma", [m.xp.wrap(base), *terms], m.value.shape, m.value.dtype)


def _counts_iterations(index: Value) -> bool:
    while index.primitive == "cast":
        index = index.operands[0]
    if index.primitive != "carried":
        return False
    following = index.scope.results[index.scope.carried.index(index)]
    return following.primitive == "add" and index in following.operands and 1 in map(literal, following.operands)


@rule("dot")
def lift_input_projection(m: Match) -> Array | None:
    """A loop's product of one time step with fixed weights becomes one product of all steps, before the loop."""
    step, weights = m.value.operands
    loop = m.value.scope
    if step.primitive != "gather" or step.params["axis"] != 0 or len(weights.shape) != 2 or weights.scope is loop:
        return None
    steps, index = step.operands
    if steps.scope is loop or index.shape or index.scope is not loop or not _counts_iterations(index):
        return None
    return m.xp.gather(m.xp.dot(m.xp.wrap(steps), m.arrays[1]), m.xp.wrap(index))


@rule("dot")
def split_recurrent_product(m: Match) -> Array | None:
    """[input, state] times one matrix, as older recurrent cells have it, becomes two products, so that one can lift."""
    joined, weights = m.value.operands
    if not m.value.scope.is_loop or joined.primitive != "concat" or weights.primitive != "const":
        return None
    if len(joined.operands) != 2 or joined.params["axis"] != len(joined.shape) - 1 or len(weights.shape) != 2:
        return None
    if joined.operands[0].primitive != "gather" or not isinstance(cut := joined.operands[0].shape[-1], int):
        return None
    first, second = map(m.xp.wrap, joined.operands)
    return m.xp.dot(first, m.arrays[1][:cut]) + m.xp.dot(second, m.arrays[1][cut:])
