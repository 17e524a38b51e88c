"""Gives products with constant weights narrower operands, where the processor then does more at a time or reads less.

These rules come last, as no other takes a product whose operands and result differ in type.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tensorlet.compiler.ir.extents import is_static, nominal_size, same
from tensorlet.compiler.ir.values import MOVES, Value, compact
from tensorlet.compiler.passes.rewrites import Match, rule
from tensorlet.compiler.schedule import weights, winograd
from tensorlet.core import dtypes
from tensorlet.core.arrays import FLOAT32, Array

INT8, INT16, INT32 = map(np.dtype, (np.int8, np.int16, np.int32))
_FEW_ROWS = 8
_LOOK_BACK = 12
HALF_SUM = (2**15 - 1) // 255
"""The largest of `half_sums` that any bytes may be multiplied by."""


def _range(dtype: np.dtype) -> tuple[float, float]:
    if dtype.kind not in "iu":
        return (0, 1) if dtype.kind == "b" else (-math.inf, math.inf)
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _fits(found: tuple[float, float], dtype: np.dtype) -> bool:
    low, high = _range(dtype)
    return low <= found[0] and found[1] <= high


def bounds(value: Value, depth: int = 0) -> tuple[float, float]:
    """The least and the most that an integer can be."""
    name, found = value.primitive, _range(value.dtype)
    if value.dtype.kind not in "iu" or depth > _LOOK_BACK:
        return found
    if name == "const":
        array = compact(value.params["array"])
        return int(array.min()), int(array.max())
    if name in (*MOVES, "cast", "gather"):
        found = bounds(value.operands[0], depth + 1)
    elif name in ("pad", "concat", "add", "sub", "min", "max"):
        lows, highs = zip(*(bounds(x, depth + 2) for x in value.operands))
        if name in ("add", "sub"):
            found = (sum(lows), sum(highs)) if name == "add" else (lows[0] - highs[1], highs[0] - lows[1])
        else:
            found = (max if name == "max" else min)(lows), (min if name == "min" else max)(highs)
    return found if _fits(found, value.dtype) else _range(value.dtype)


def _is_int8(x: np.ndarray) -> np.ndarray:
    return x.astype(INT8) == x


def _is_bfloat16(x: np.ndarray) -> np.ndarray:
    return x.view(np.uint32) << 16 == 0


def _holds(array: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> bool:
    """For all of a float32 array. Most are turned down at a glance."""
    return bool(test(array.flat[:: array.size // 61 + 1]).all() and test(array).all())


def _was_bfloat16(value: Value) -> bool:
    if value.primitive == "const":
        return _holds(value.params["array"], _is_bfloat16)
    if value.primitive in (*MOVES, "pad"):
        return all(map(_was_bfloat16, value.operands))
    return value.primitive == "cast" and value.operands[0].dtype.name == "bfloat16"


def _as(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return weights.derived(array, dtype.name, lambda: array.astype(dtype))


def _narrowed(m: Match, value: Value, dtype: np.dtype, less: int) -> Array:
    """`value - less` as `dtype`. Padding and moving come afterwards, so that the wide numbers are never stored."""
    if value.primitive in (*MOVES, "pad"):
        operands = [_narrowed(m, x, dtype, less) for x in value.operands]
        return m.xp.apply(value.primitive, operands, value.shape, dtype, **value.params)
    if value.primitive == "cast" and value.operands[0].dtype == dtype and not less:
        value = value.operands[0]
    return m.xp.cast(m.xp.wrap(value) - less if less else m.xp.wrap(value), dtype)


def _fixed_weights(m: Match) -> np.ndarray | None:
    left, right = m.value.operands
    is_plain = left.dtype == right.dtype == m.value.dtype and right.primitive == "const" and is_static(left.shape[-1])
    return right.params["array"] if is_plain else None


def _in_words(m: Match, right: np.ndarray, dtype: np.dtype, less: int = 0) -> Array | None:
    """The product with its left operand as `dtype`, and a depth of whole steps."""
    spare = -right.shape[-2] % m.machine.places_per_step(dtype, m.value.dtype)
    if spare and not same(m.value.operands[0].shape[-1], right.shape[-2]):  # it has groups
        return None
    left = _narrowed(m, m.value.operands[0], dtype, less)
    if spare:
        left = m.xp.pad(left, [(0, 0)] * (left.ndim - 1) + [(0, spare)])
        right = np.pad(right, [(0, 0)] * (right.ndim - 2) + [(0, spare), (0, 0)])
    return m.xp.apply(m.value.primitive, [left, right], m.value.shape, m.value.dtype, **m.value.params)


def half_of(place: int) -> int:
    """Which of two 16-bit sums takes in a place of the depth. Each takes four places of every eight."""
    return place // 2 % 2


def half_sums(right: np.ndarray) -> np.ndarray:
    """For each column, the most that the weights of one sign add up to in one such sum."""
    padded = np.pad(right, [(0, 0)] * (right.ndim - 2) + [(0, -right.shape[-2] % 8), (0, 0)])
    groups, total = padded.reshape(-1, 2, 2, 2, right.shape[-1]), np.result_type(right, INT16)
    above, below = (pick(groups, 0).sum((1, 3), total) for pick in (np.maximum, np.minimum))
    return np.maximum(above, -below).max((0, 1))


@rule("dot", "conv", takes_measured=True)
def multiply_small_integers(m: Match) -> Array | None:
    """Bytes go four or eight at a time where the processor can, and otherwise 16-bit numbers two at a time.

    All are exact.
    """
    if m.value.dtype != INT32 or (right := _fixed_weights(m)) is None:
        return None
    (low, high), own = map(bounds, m.value.operands)
    byte = m.machine.multiplied_bytes
    if m.machine.sums_bytes_in_halves and high - low < 256 and _fits(own, INT8):
        largest = high if _fits((low, high), np.dtype(np.uint8)) else high - low
        byte = "uint8" if largest * int(half_sums(_as(right, INT8)).max()) < 1 << 15 else None
    if byte and high - low < 256 and _fits(own, INT8):
        less = 0 if _fits((low, high), np.dtype(byte)) else int(low - _range(np.dtype(byte))[0])
        if (result := _in_words(m, _as(right, INT8), np.dtype(byte), less)) is not None:
            axes = -2 if m.value.primitive == "dot" else tuple(range(right.ndim - 1))
            return result + right.sum(axes, INT32, keepdims=True) * np.int32(less) if less else result
    if m.machine.is_x86 and _fits((low, high), INT16) and _fits(own, INT16):
        return _in_words(m, _as(right, INT8 if _fits(own, INT8) else INT16), INT16)
    return None


@rule("dot", "conv", takes_measured=True)
def multiply_in_bfloat16(m: Match) -> Array | None:
    """If that loses nothing, or the user has asked for it. The sums stay in float32."""
    if m.value.dtype != FLOAT32 or not m.machine.multiplies_bfloat16 or (right := _fixed_weights(m)) is None:
        return None
    if m.machine.precision != "bfloat16" and not all(map(_was_bfloat16, m.value.operands)):
        return None
    is_square = m.value.primitive == "conv" and winograd.suits(m.value)
    if is_square and winograd.choose(m.machine, m.value.shape[:3], right.shape[2], right.shape[3], True, 2):
        return None  # it is quicker still in float32
    return _in_words(m, _as(right, dtypes.bfloat16.storage), dtypes.bfloat16.storage)


def awaited_weights(m: Match) -> np.ndarray | None:
    """The weights of a float product, if they are so large and its rows so few that reading them takes the time."""
    if m.value.dtype != FLOAT32 or (right := _fixed_weights(m)) is None:
        return None
    return right if nominal_size(m.value.shape[:-1]) <= _FEW_ROWS and right.nbytes >= m.machine.l2_bytes // 2 else None


@rule("dot", takes_measured=True)
def keep_weights_narrow(m: Match) -> Array | None:
    """Awaited weights that a narrower type holds are widened only in registers."""
    if (right := awaited_weights(m)) is not None:
        for dtype, test in (dtypes.int8, _is_int8), (dtypes.bfloat16, _is_bfloat16):
            if _holds(right, test):
                return m.xp.apply("dot", [m.arrays[0], _as(right, dtype.storage)], m.value.shape, FLOAT32)
    return None
