"""Arithmetic on complex64 in terms of its parts, for machine code.

That code takes a complex number as eight bytes, which it only moves, splits, joins and Fourier transforms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.compiler.ir.traced import Traced
from tensorlet.compiler.ir.values import MOVES, Value
from tensorlet.core.arrays import FLOAT32, Array, Arrays, Shape

COMPLEX64 = np.dtype(np.complex64)
NATIVE = frozenset({*MOVES, "concat", "pad", "gather", "scatter", "real", "imag", "complex"})
"""The primitives that stay complex."""
_LONGEST = 1 << 14
"""The longest transform, for the sake of its scratch memory."""

Parts = tuple[Array, Array]


def radices(length: int) -> list[int]:
    """The passes of a transform. Their product is less than `length` if that has a large prime factor."""
    found = []
    for radix in (4, 2, 3, 5, 7, 11, 13):
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found


def _parts(xp: Arrays, z: Array) -> Parts:
    return xp.real(z), xp.imag(z)


def _product(times: Callable[[Array, Array], Array], a: Array, b: Array, c: Array, d: Array) -> Parts:
    return times(a, c) - times(b, d), times(a, d) + times(b, c)


def _quotient(xp: Arrays, a: Array, b: Array, c: Array, d: Array) -> Parts:
    """Smith's method, which squares nothing."""
    flat = abs(c) >= abs(d)
    large, small = xp.where(flat, c, d), xp.where(flat, d, c)
    ratio = xp.where(large == 0, 0, xp.map("div", small, large))
    scale = xp.where(large == 0, 0, large + small * ratio)
    return xp.where(flat, a + b * ratio, a * ratio + b) / scale, xp.where(flat, b - a * ratio, b * ratio - a) / scale


def _length(xp: Arrays, a: Array, b: Array) -> Array:
    x, y = xp.cast(a, np.float64), xp.cast(b, np.float64)
    return xp.where((abs(a) == math.inf) | (abs(b) == math.inf), math.inf, xp.cast(xp.sqrt(x * x + y * y), FLOAT32))


def _exp(xp: Arrays, a: Array, b: Array) -> Parts:
    size = xp.exp(a)
    return xp.where(size == 0, 0, size * xp.cos(b)), xp.where(b == 0, b, xp.where(size == 0, 0, size * xp.sin(b)))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda xp, a, b, c, d: (a + c, b + d),
    "sub": lambda xp, a, b, c, d: (a - c, b - d),
    "neg": lambda xp, a, b: (-a, -b),
    "conj": lambda xp, a, b: (a, -b),
    "mul": lambda xp, *parts: _product(lambda x, y: x * y, *parts),
    "dot": lambda xp, *parts: _product(xp.dot, *parts),
    "div": _quotient,
    "abs": _length,
    "exp": _exp,
    "eq": lambda xp, a, b, c, d: (a == c) & (b == d),
    "ne": lambda xp, a, b, c, d: (a != c) | (b != d),
}
"""From each operand's two parts to the result's, or to a result that is not complex."""


def _part_of_joined(xp: Any, value: Value, index: int) -> Array | None:
    """Sees through moves to a value that was made of two parts."""
    if value.primitive == "complex":
        return xp.wrap(value.operands[index])
    if value.primitive not in MOVES or (part := _part_of_joined(xp, value.operands[0], index)) is None:
        return None
    return xp.apply(value.primitive, [part], value.shape, FLOAT32, **value.params)


def _fitted(xp: Arrays, x: Array, lengths: Sequence[int]) -> Array:
    """With its last axes cropped or padded."""
    shape = [*x.shape[: -len(lengths)], *lengths]
    x = xp.slice(x, [0] * x.ndim, [*map(min, shape, x.shape)])
    return xp.pad(x, [(0, wanted - extent) for wanted, extent in zip(shape, x.shape)])


def _has_kernel(points: int) -> bool:
    return points <= _LONGEST and math.prod(radices(points)) == points


def spectrum_parts(xp: Any, x: Array, length: int) -> Parts:
    """The parts of a real transform along the last axis. Unlike a complex128 spectrum, those of float64 compile."""
    if not (xp.is_native and isinstance(x, Traced) and length % 2 == 0 and _has_kernel(length // 2) and x.size != 0):
        return _parts(xp, xp.fft("rfft", x, [length]))
    shape = (*x.shape[:-1], length // 2 + 1, 2)
    pairs = xp.record("fft", [xp.value(_fitted(xp, x, [length]))], shape, x.dtype, kind="rfft", length=length)
    return pairs[..., 0], pairs[..., 1]


def _transform(xp: Any, x: Array, kind: str, lengths: Shape) -> Array | None:
    """One axis at a time, if the kernel takes all the lengths."""
    is_real, plain = "r" in kind, kind.replace("r", "")
    points = [*lengths[:-1], lengths[-1] // 2 if is_real else lengths[-1]]
    if (is_real and lengths[-1] % 2) or not all(map(_has_kernel, points)):
        return None

    def last_axis(x: Array, kind: str, length: int) -> Array:
        shape = (*x.shape[:-1], length // 2 + 1 if kind == "rfft" else length)
        return xp.record(
            "fft", [xp.value(x)], shape, FLOAT32 if kind == "irfft" else COMPLEX64, kind=kind, length=length
        )

    x = _fitted(xp, x, [*lengths[:-1], points[-1] + 1] if kind == "irfft" else lengths)
    x = x if kind == "irfft" else last_axis(x, kind, lengths[-1])
    for axis, length in enumerate(lengths[:-1], -len(lengths)):
        x = xp.moveaxis(last_axis(xp.moveaxis(x, axis, -1), plain, length), -1, axis)
    return last_axis(x, kind, lengths[-1]) if kind == "irfft" else x


def in_parts(xp: Arrays, primitive: str, operands: Sequence[Array], shape: Shape, dtype: np.dtype, params: dict) -> Any:
    """The result of a primitive with a complex operand or result, or None if it is not to be taken apart."""
    first = operands[0]
    if primitive in ("real", "imag"):
        return _part_of_joined(xp, first.value, primitive == "imag") if isinstance(first, Traced) else None
    if primitive == "fft":
        return _transform(xp, first, **params)
    if primitive == "cast" and dtype != COMPLEX64:
        return xp.cast(xp.real(first), dtype)
    if primitive == "cast":
        result = xp.cast(first, FLOAT32), xp.zeros(shape, FLOAT32)
    elif primitive in _FORMULAS:
        result = _FORMULAS[primitive](xp, *(part for z in operands for part in _parts(xp, z)))
    elif primitive == "where" or params.get("kind") == "sum":
        sides = zip(*(_parts(xp, x) if x.dtype == COMPLEX64 else (x, x) for x in operands))
        result = tuple(xp.apply(primitive, side, shape, FLOAT32, **params) for side in sides)
    else:
        return None
    return xp.make_complex(*result) if isinstance(result, tuple) else result
