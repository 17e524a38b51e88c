"""Named rules on the primitive IR, and their driver. A rule returns a replacement for a value, or None to pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tensorlet.compiler.ir.extents import key, same
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.compiler.ir.values import POINTWISE, Value, constant, count_uses, in_order, literal
from tensorlet.compiler.machine import Machine
from tensorlet.core.arrays import Array, is_float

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


Rule = Callable[[Match], Array | None]
RULES: dict[str, list[Rule]] = {}


def rule(*primitives: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        for primitive in primitives:
            RULES.setdefault(primitive, []).append(function)
        return function

    return register


def rewrite(xp: Tracer, machine: Machine) -> None:
    """Applies the rules to everything that the trace needs, until none matches."""
    for _ in range(_MAX_ROUNDS):
        order = in_order(xp.top)
        uses = count_uses(order, xp.top)
        replaced: dict[Value, Value] = {}
        for value in order:
            value.operands = tuple(replaced.get(operand, operand) for operand in value.operands)
            for scope in value.scopes:
                scope.results = [replaced.get(result, result) for result in scope.results]
            xp.origin = value.origin
            for function in RULES.get(value.primitive, ()):
                with xp.inside(value.scope):
                    result = function(Match(xp, value, uses, machine))
                if result is not None and (new := xp.value(result)) is not value:
                    replaced[value] = new
                    uses[new] = uses.get(new, 0) + uses.get(value, 0)
                    break
        xp.top.results = [replaced.get(result, result) for result in xp.top.results]
        if not replaced:
            return


# Tidying.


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
    pads = [operand for operand in m.value.operands if literal(operand) is None]
    if not pads or any(pad.primitive != "pad" or literal(pad.operands[1]) is None for pad in pads):
        return None
    if len({key((pad.params["before"], pad.operands[0].shape)) for pad in pads}) > 1:
        return None
    parts = []
    for index in range(2):
        operands = [m.xp.wrap(x.operands[index]) if x in pads else np.asarray(literal(x)) for x in m.value.operands]
        parts.append(m.xp.apply(m.value.primitive, operands, pads[0].operands[index].shape, m.value.dtype))
    return m.xp.apply("pad", parts, m.value.shape, m.value.dtype, **pads[0].params)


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


# Convolutions and products.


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
        if source.primitive not in ("add", "sub", "mul", "fma", "reshape") or len(varying) != 1:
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
