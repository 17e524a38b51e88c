"""Finds the integers behind the floats of a model that was quantised, and multiplies those instead.

Quantisation-aware training and dequantised weights leave floats that are small whole multiples of a step.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tensorlet.compiler.ir.extents import is_static, nominal_size, same
from tensorlet.compiler.ir.values import MOVES, Value, literal
from tensorlet.compiler.passes import narrowing
from tensorlet.compiler.passes.narrowing import INT8, INT16, INT32
from tensorlet.compiler.passes.rewrites import Match, rule
from tensorlet.compiler.schedule import weights
from tensorlet.core.arrays import FLOAT32, Array
from tensorlet.core.sizes import is_measured

_MOST_LEVEL = 255
_GLANCE = 16
_CACHED = 1 << 15
"""So many numbers are looked at in one go, which keeps the steps between in the cache."""
_LOOK_BACK = 12
_LEAST_DEPTH, _LEAST_COLUMNS = 32, 16
"""In a smaller product, making the integers costs more than it saves."""
_GROUPS = (512, 256, 128, 64, 32)
"""How many places of the depth may share a step."""


def _are_whole(x: np.ndarray) -> np.ndarray:
    """Along the first axis, within the rounding of the few operations that made them."""
    parts = np.array_split(x, min(x.size // _CACHED + 1, len(x)))
    return np.all([(np.abs(part - np.rint(part)) <= np.abs(part) * np.float32(2**-22)).all(0) for part in parts], 0)


def _shares(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    top = np.maximum(x.max(0), -x.min(0))
    return x / np.where(top > 0, top, 1), top


def _highest_level(column: np.ndarray, most: int) -> int:
    """The least that the column's largest number can stand for, or 0 if its numbers have no step."""
    fits = _are_whole(_shares(column[:, None])[0] * np.arange(1, most + 1, dtype=FLOAT32))
    return int(fits.argmax()) + 1 if fits.any() else 0


def levels_of(matrix: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Whole numbers up to `most`, and a step for each column, if the matrix is their rounded products."""
    if not _highest_level(matrix[:_GLANCE, -1], most) or not (first := _highest_level(matrix[:, 0], most)):
        return None
    shares, top = _shares(matrix)
    if _are_whole(shares[:_GLANCE] * first).all() and _are_whole(levels := shares * first).all():  # as is usual
        del shares  # It may be large.
        return np.rint(levels, out=levels).astype(INT16), top / first
    counts, waiting = np.zeros_like(top), np.arange(top.size)
    for count in np.arange(1, most + 1, dtype=FLOAT32):
        likely = waiting[_are_whole(shares[:_GLANCE, waiting] * count)]
        counts[likely[_are_whole(shares[:, likely] * count)]] = count
        if not (waiting := waiting[counts[waiting] == 0]).size:
            return np.rint(shares * counts).astype(INT16), top / counts
    return None


def _span(value: Value, depth: int = 0) -> tuple[float, float]:
    """The least and the most that a float can be, unless it is NaN. Rounding is left out."""
    name = value.primitive
    if (number := literal(value)) is not None:
        return float(number), float(number)
    if name == "cast" and value.operands[0].dtype.kind in "iu":
        return narrowing.bounds(value.operands[0])
    if depth < _LOOK_BACK and name in ("floor", "rint"):
        low, high = _span(value.operands[0], depth + 1)
        return tuple(map(getattr(np, name), (low - 1e-3, high + 1e-3)))
    if depth < _LOOK_BACK and name in ("min", "max", "add", "sub", "mul", "div"):
        (low, high), number = _span(value.operands[0], depth + 1), literal(value.operands[1])
        if number is not None and math.isfinite(number) and (number > 0 or name not in ("mul", "div")):
            function = {"min": np.minimum, "max": np.maximum, "add": np.add, "sub": np.subtract, "mul": np.multiply}
            return tuple(function.get(name, np.divide)([low, high], float(number)))
    return -math.inf, math.inf


class _Multiples(NamedTuple):
    step: float
    low: int
    high: int


def _is_moved(value: Value) -> bool:
    return value.primitive in MOVES or (value.primitive == "pad" and literal(value.operands[1]) == 0)


def _grid(value: Value, depth: int = 0) -> _Multiples | None:
    """What a value is made of, if that is whole numbers of a byte's range times a constant."""
    is_largest = value.primitive == "reduce" and value.params["kind"] == "max" and nominal_size(value.operands[0].shape)
    if depth < _LOOK_BACK and (_is_moved(value) or is_largest):
        return _grid(value.operands[0], depth + 1)
    if value.primitive != "mul" or (step := literal(value.operands[1])) is None or not 1e-30 < step < 1e30:
        return None
    if value.operands[0].primitive not in ("floor", "rint", "cast"):
        return None
    low, high = _span(value.operands[0])
    low, high = min(low, 0), max(high, 0)
    return _Multiples(float(step), int(low), int(high)) if high - low <= _MOST_LEVEL else None


def _integers(m: Match, value: Value, grid: _Multiples) -> Array:
    xp = m.xp
    if _is_moved(value):
        operands = [_integers(m, value.operands[0], grid), np.zeros((), INT32)][: len(value.operands)]
        return xp.apply(value.primitive, operands, value.shape, INT32, **value.params)
    whole = value.operands[0]
    if value.primitive == "mul" and whole.primitive == "cast":
        return xp.cast(xp.wrap(whole.operands[0]), INT32)
    floats = xp.wrap(whole) if value.primitive == "mul" else xp.rint(xp.wrap(value) * (1 / grid.step))
    xp.check((floats >= grid.low) & (floats <= grid.high), ValueError)  # For NaN, NumPy gives the answer.
    return xp.clip(xp.cast(floats, INT32), grid.low, grid.high)


def _fixed_weights(m: Match) -> np.ndarray | None:
    left, right = m.value.operands
    if not left.dtype == right.dtype == FLOAT32 or right.primitive != "const" or not is_static(left.shape[-1]):
        return None
    array = right.params["array"]
    is_matrix = m.value.primitive == "conv" or array.size == math.prod(array.shape[-2:])
    return array if is_matrix and array.size and same(left.shape[-1], array.shape[-2]) else None


@rule("dot", "conv")
def multiply_levels(m: Match) -> Array | None:
    """Both operands are whole multiples of a step. Their integers' product is exact, and is scaled afterwards."""
    if (right := _fixed_weights(m)) is None or (grid := _grid(m.value.operands[0])) is None:
        return None
    matrix = right.reshape(-1, right.shape[-1])
    if not _LEAST_DEPTH <= len(matrix) < 2**31 // _MOST_LEVEL**2 or matrix.shape[1] < _LEAST_COLUMNS:
        return None
    suits_winograd = m.value.primitive == "conv" and right.shape[:-2] == (3, 3) and max(m.value.params["strides"]) == 1
    if not m.machine.multiplied_bytes and (suits_winograd or not m.machine.is_x86):
        return None
    if (found := levels_of(matrix, _MOST_LEVEL)) is None:
        return None
    whole = weights.derived(right, "whole", lambda: found[0].reshape(right.shape).astype(INT32))
    operands = [_integers(m, m.value.operands[0], grid), whole]
    total = m.xp.apply(m.value.primitive, operands, m.value.shape, INT32, **m.value.params)
    return m.xp.cast(total, FLOAT32) * (found[1] * np.float32(grid.step))


@rule("dot", takes_measured=True)
def keep_levels_narrow(m: Match) -> Array | None:
    """Awaited weights with a step for each column, or for each group of one as in 4-bit models, are read as bytes."""
    if (right := narrowing.awaited_weights(m)) is None or _fixed_weights(m) is None:
        return None
    depth, columns = right.shape[-2:]
    for size in (size for size in (depth, *([] if is_measured(*m.value.shape) else _GROUPS)) if depth % size == 0):
        groups = right.reshape(-1, size, columns).swapaxes(0, 1)
        if levels_of(groups[:, 0, :_GLANCE], 127) and (found := levels_of(groups.reshape(size, -1), 127)):
            break
    else:
        return None
    xp, count = m.xp, depth // size
    if count == 1:
        narrow = weights.derived(right, "levels", lambda: found[0].reshape(right.shape).astype(INT8))
        return xp.apply("dot", [m.arrays[0], narrow], m.value.shape, FLOAT32) * found[1]
    narrow = weights.derived(right, "groups", lambda: np.array(np.hsplit(found[0], count), INT8))
    rows = xp.transpose(xp.reshape(m.arrays[0], (math.prod(m.value.shape[:-1]), count, size)), [1, 0, 2])
    parts = xp.apply("dot", [rows, narrow], (*rows.shape[:2], columns), FLOAT32)
    return xp.reshape(xp.reduce("sum", parts * found[1].reshape(count, 1, columns), [0]), m.value.shape)
