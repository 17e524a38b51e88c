"""Rules that drop or merge steps which do nothing of their own."""

from __future__ import annotations

import math

import numpy as np

from tensorlet.compiler.ir.extents import key, same
from tensorlet.compiler.ir.values import POINTWISE, constant, literal
from tensorlet.compiler.passes.rewrites import Match, repeated, rule
from tensorlet.core.arrays import Array


@rule("reshape", "broadcast")
def merge_equal_moves(m: Match) -> Array | None:
    (inner,) = m.value.operands
    if inner.primitive == m.value.primitive:
        return m.xp.apply(inner.primitive, [m.xp.wrap(inner.operands[0])], m.value.shape, m.value.dtype)
    return m.arrays[0] if same(inner.shape, m.value.shape) else None


@rule("transpose")
def merge_transposes(m: Match) -> Array | None:
    (inner,), order = m.value.operands, m.value.params["order"]
    if inner.primitive == "transpose":
        return m.xp.transpose(m.xp.wrap(inner.operands[0]), [inner.params["order"][axis] for axis in order])
    moved = [axis for axis in order if not same(inner.shape[axis], 1)]
    return m.xp.reshape(m.arrays[0], m.value.shape) if moved == sorted(moved) else None


@rule("slice")
def drop_whole_slice(m: Match) -> Array | None:
    whole = same(m.value.shape, m.value.operands[0].shape) and all(step == 1 for step in m.value.params["steps"])
    return m.arrays[0] if whole else None


@rule("slice")
def merge_slices(m: Match) -> Array | None:
    (inner,), outer = m.value.operands, m.value.params
    if inner.primitive != "slice":
        return None
    starts = [a + b * step for a, b, step in zip(inner.params["starts"], outer["starts"], inner.params["steps"])]
    steps = [a * b for a, b in zip(inner.params["steps"], outer["steps"])]
    return m.xp.slice(m.xp.wrap(inner.operands[0]), starts, m.value.shape, steps)


@rule("concat")
def drop_lone_concat(m: Match) -> Array | None:
    return m.arrays[0] if len(m.arrays) == 1 else None


@rule("reduce")
def drop_trivial_reduction(m: Match) -> Array | None:
    trivial = all(same(m.value.operands[0].shape[axis], 1) for axis in m.value.params["axes"])
    return m.xp.reshape(m.arrays[0], m.value.shape) if trivial else None


@rule("pad")
def merge_pads(m: Match) -> Array | None:
    inner, fill = m.value.operands
    if inner.primitive != "pad" or inner.operands[1] is not fill:
        return None
    before = tuple(a + b for a, b in zip(inner.params["before"], m.value.params["before"]))
    return m.xp.record("pad", inner.operands, m.value.shape, m.value.dtype, before=before)


@rule(*(POINTWISE - {"fma"}))
def compute_before_padding(m: Match) -> Array | None:
    """Lets the work join the producer's kernel, instead of making a pass of its own over the padded tensor."""
    pads = [operand for operand in m.value.operands if constant(operand) is None]
    if not pads or any(pad.primitive != "pad" or literal(pad.operands[1]) is None for pad in pads):
        return None
    if len({key((pad.params["before"], pad.operands[0].shape)) for pad in pads}) > 1:
        return None
    inside = pads[0].operands[0].shape
    others = {x: array for x in m.value.operands if (array := constant(x)) is not None}
    grown = [axis for axis, extent in enumerate(inside) if not same(extent, m.value.shape[axis])]
    if any(array.shape[axis] > 1 for array in others.values() for axis in grown):
        return None
    fills = np.broadcast_arrays(*(literal(x.operands[1]) if x in pads else others[x] for x in m.value.operands))
    fill = m.xp.apply(m.value.primitive, fills, fills[0].shape, m.value.dtype).reshape(-1)
    if fill.tobytes() != fill[:1].tobytes() * len(fill):
        return None
    operands = [m.xp.wrap(x.operands[0]) if x in pads else others[x] for x in m.value.operands]
    parts = m.xp.apply(m.value.primitive, operands, inside, m.value.dtype), fill[0, ...]
    return m.xp.apply("pad", parts, m.value.shape, m.value.dtype, **pads[0].params)


@rule("and", "or")
def join_masks_before_repeating(m: Match) -> Array | None:
    left, right = (repeated(m.xp, x) for x in m.value.operands)
    if left is None or right is None:
        return None
    joined = m.xp.map(m.value.primitive, left, right)
    return None if same(joined.shape, m.value.shape) else m.xp.broadcast(joined, m.value.shape)


@rule("where")
def settle_choice(m: Match) -> Array | None:
    condition = constant(m.value.operands[0])
    if condition is None or (condition.any() and not condition.all()):
        return None
    return m.arrays[1 if condition.all() else 2]


@rule("mul", "div")
def drop_factor_one(m: Match) -> Array | None:
    left, right = m.value.operands
    if literal(right) == 1:
        return m.arrays[0]
    return m.arrays[1] if m.value.primitive == "mul" and literal(left) == 1 else None


@rule("div")
def divide_by_power_of_two(m: Match) -> Array | None:
    divisor = literal(m.value.operands[1])
    exact = divisor is not None and 2.0**-100 < abs(divisor) < 2.0**100 and math.frexp(abs(divisor))[0] == 0.5
    return m.arrays[0] * (1 / float(divisor)) if exact else None


@rule("pow")
def multiply_out_small_power(m: Match) -> Array | None:
    x, exponent = m.arrays[0], literal(m.value.operands[1])
    if exponent is None or exponent not in (-2, -1, 1, 2, 3, 4):
        return None
    power = math.prod([x] * (abs(int(exponent)) - 1), start=x)
    return power if exponent > 0 else 1 / power
