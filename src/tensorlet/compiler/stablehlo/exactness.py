"""Keeps XLA from merging float operations in ways that change their answers.

Its simplifier cannot be switched off, as the passes after it then crash. So operands are hidden from it, here for
pairs of operations, and where they are written for constants and divisors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorlet.compiler.ir.values import MOVES, Value
from tensorlet.compiler.stablehlo.text import Ref
from tensorlet.core.arrays import BOOL

_CANCELS = {"log": ("exp", "pow", "sqrt", "div"), "sqrt": ("mul",), "pow": ("exp", "pow"), "div": ("div",)}
"""XLA takes log(exp(x)) for x, sqrt(x * x) for |x|, and so on, whatever overflows in between."""


def _source(value: Value) -> Value:
    while value.primitive in MOVES or value.primitive == "neg":
        value = value.operands[0]
    return value


def _rounded(product: Ref) -> Ref:
    """Stops a fused multiply-add, after which floor(x * scale + 0.5) can be off by one. A barrier is gone too soon."""
    return product.equals(product).choose(product, math.nan)


def guarded(value: Value, operands: Sequence[Ref]) -> Sequence[Ref]:
    """The operands of an elementwise value, in a form that XLA will not merge with it."""
    sources = [_source(operand) for operand in value.operands]
    if value.primitive in ("add", "sub") and value.dtype.kind == "f":
        return [_rounded(x) if source.primitive == "mul" else x for x, source in zip(operands, sources)]
    if value.primitive == "mul":  # a product with a mask would become a choice, which forgets NaN
        masked = any(source.primitive == "cast" and source.operands[0].dtype == BOOL for source in sources)
        tempting = masked or all(source.primitive == "exp" for source in sources)
    else:
        tempting = sources[0].primitive in _CANCELS.get(value.primitive, ())
    return [x.hidden() for x in operands] if tempting else operands
