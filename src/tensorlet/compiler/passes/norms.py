"""Recognises the ways in which a row is divided by its own size.

They are a layer norm or a root-mean-square norm, however its last steps are arranged, and scaling for quantisation.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from tensorlet.compiler.ir.extents import is_static, same
from tensorlet.compiler.ir.values import Value, constant, literal

STEPS = ("add", "sub", "mul", "div", "neg")
_Polynomial = dict[str, np.ndarray]
"""Coefficients of products of `x` (the source), `m` (its mean), `s` (its spread) and `r` (one over that)."""
_MOST_STEPS = 7


class Spread(NamedTuple):
    """The root of a positive number and the mean square of `source` over `axes`, about its mean if `is_centred`."""

    root: Value
    source: Value
    axes: tuple[int, ...]
    is_centred: bool

    @property
    def length(self) -> int:
        return math.prod(self.source.shape[axis] for axis in self.axes)


def _bare(value: Value) -> Value:
    while value.primitive == "reshape":
        value = value.operands[0]
    return value


def _operands(value: Value, primitive: str) -> tuple[Value, ...]:
    return _bare(value).operands if _bare(value).primitive == primitive else ()


def _averaged(value: Value) -> tuple[Value, tuple[int, ...]] | None:
    """What it is the mean of, and over which axes."""
    parts = _operands(value, "div") or _operands(value, "mul")
    if not parts or (total := _bare(parts[0])).primitive != "reduce" or (number := literal(parts[1])) is None:
        return None
    axes = tuple(total.params["axes"])
    count = math.prod(total.operands[0].shape[axis] for axis in axes)
    if total.params["kind"] != "sum" or not is_static(count):
        return None
    return (total.operands[0], axes) if number == (count if _operands(value, "div") else 1 / count) else None


def _spread_over(value: Value, source: Value, axes: tuple[int, ...]) -> Value | None:
    """What it repeats along just those axes of the source."""
    if value.primitive != "broadcast" or not same(value.shape, source.shape):
        return None
    (small,) = value.operands
    shape = (1,) * (len(source.shape) - len(small.shape)) + small.shape
    return small if same(shape, tuple(1 if axis in axes else n for axis, n in enumerate(source.shape))) else None


def _is_mean(value: Value, source: Value, axes: tuple[int, ...]) -> bool:
    small = _spread_over(value, source, axes)
    return small is not None and _averaged(small) == (source, axes)


def _squared(value: Value) -> Value | None:
    return value.operands[0] if value.primitive == "mul" and value.operands[0] is value.operands[1] else None


def spread_of(root: Value) -> Spread | None:
    parts = _operands(root.operands[0], "add") if root.primitive == "sqrt" else ()
    if not parts or not (literal(parts[1]) or 0) > 0:
        return None
    variance, shift = parts[0], None
    if (parts := _operands(variance, "max")) and literal(parts[1]) == 0:
        variance = parts[0]
    if parts := _operands(variance, "sub"):
        variance, shift = parts[0], _squared(_bare(parts[1]))
    if not (found := _averaged(variance)) or (source := _squared(found[0])) is None:
        return None
    axes = found[1]
    if parts and (shift is None or _averaged(shift) != (source, axes)):
        return None
    if source.primitive == "sub" and _is_mean(source.operands[1], source.operands[0], axes):
        return Spread(root, source.operands[0], axes, True)
    return Spread(root, source, axes, bool(parts))


def _times(these: _Polynomial, those: _Polynomial) -> _Polynomial:
    result: _Polynomial = {}
    for (left, a), (right, b) in itertools.product(these.items(), those.items()):
        name = "".join(sorted(left + right))
        result[name] = result.get(name, 0) + a * b
    return result


def _expanded(value: Value, spread: Spread, steps: int, is_by_rows: bool = False) -> _Polynomial | None:
    """The value has the source's shape, or one element for each of its rows."""
    one = np.ones(())
    if not is_by_rows and (small := _spread_over(value, spread.source, spread.axes)):
        value, is_by_rows = small, True
    value = _bare(value) if is_by_rows else value
    if (fixed := constant(value)) is not None:
        return None if is_by_rows and fixed.size > 1 else {"": (fixed.reshape(()) if is_by_rows else fixed) * one}
    if value is (spread.root if is_by_rows else spread.source):
        return {"s" if is_by_rows else "x": one}
    if is_by_rows and _averaged(value) == (spread.source, spread.axes):
        return {"m": one}
    parts = [_expanded(x, spread, steps - 1, is_by_rows) for x in value.operands if steps and value.primitive in STEPS]
    if not parts or (first := parts[0]) is None or (last := parts[-1]) is None:
        return None
    if value.primitive == "div":
        return _times(first, {"r": 1 / last["s"]}) if set(last) == {"s"} else None
    if value.primitive in ("neg", "mul"):
        return _times(first, last if value.primitive == "mul" else {"": -one})
    sign = one if value.primitive == "add" else -one
    return {name: first.get(name, 0) + last.get(name, 0) * sign for name in first | last}


def scale_and_shift(value: Value, spread: Spread) -> tuple[np.ndarray, np.ndarray] | None:
    """The constants, if the value is the normalised source times one and plus the other."""
    terms = _expanded(value, spread, _MOST_STEPS)
    if terms is None or set(terms) - {""} != ({"rx", "mr"} if spread.is_centred else {"rx"}):
        return None
    if spread.is_centred and np.any(terms["rx"] != -terms["mr"]):
        return None
    return terms["rx"], terms.get("", np.zeros(()))


class RowScaled(NamedTuple):
    """`source * top / largest`, where `largest` is positive and no less than the size of any element of its row."""

    source: Value
    top: float
    largest: Value


def row_scaled(value: Value) -> RowScaled | None:
    if value.primitive != "mul":
        return None
    source, rows = value.operands[0], (len(value.shape) - 1,)
    ratio = _operands(small, "div") if (small := _spread_over(value.operands[1], source, rows)) else ()
    if not ratio or not (parts := _operands(ratio[1], "max")) or not (literal(parts[1]) or 0) > 0:
        return None
    most = _bare(parts[0])
    if most.primitive != "reduce" or (most.params["kind"], tuple(most.params["axes"])) != ("max", rows):
        return None
    is_largest = most.operands[0].primitive == "abs" and most.operands[0].operands[0] is source
    return (
        RowScaled(source, float(top), _bare(ratio[1])) if is_largest and (top := literal(ratio[0]) or 0) > 0 else None
    )


def _uncast(value: Value, steps: list[Value]) -> tuple[Value, np.ndarray]:
    """What it is before casts and added constants, and their sum."""
    added = np.zeros(())
    while value.primitive == "cast" or (value.primitive in ("add", "sub") and constant(value.operands[1]) is not None):
        steps.append(value)
        for fixed in map(constant, value.operands[1:]):
            added = added + (1.0 if value.primitive == "add" else -1.0) * np.asarray(fixed)
        value = value.operands[0]
    return value, added


def product_of_levels(value: Value) -> tuple[RowScaled, np.ndarray, list[Value]] | None:
    """If it is rounded levels times constant weights, scaled back: those, and the steps that must not overflow."""
    if value.primitive != "mul":
        return None
    steps: list[Value] = []
    product, after = _uncast(value.operands[0], steps)
    if product.primitive != "dot" or (weights := constant(product.operands[1])) is None:
        return None
    rounded, before = _uncast(product.operands[0], steps)
    levels = row_scaled(rounded.operands[0]) if rounded.primitive == "rint" else None
    small = _spread_over(value.operands[1], value, (len(value.shape) - 1,))
    if not levels or not small or _bare(small) is not levels.largest or weights.shape != product.operands[1].shape:
        return None
    cancels = weights.ndim == 2 and before.size == 1 and not np.any(before.item() * weights.sum(0, np.int64) + after)
    return (levels, weights, [product, *steps]) if cancels and weights.dtype.kind == "i" else None
