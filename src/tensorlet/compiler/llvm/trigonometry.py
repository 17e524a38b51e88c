"""The circular and hyperbolic functions and their inverses on vectors, in float32 and float64, by Taylor series."""

from __future__ import annotations

import math

from tensorlet.compiler.llvm.transcendental import FLOAT64, exp, expm1, library, log1p, polynomial, terms
from tensorlet.compiler.llvm.vectors import INT64, Vector

_QUARTER_TURN = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
"""Pi / 2 as a sum. The first two have 33 bits, so that their products with a count below 2^20 are exact."""
_MOST_REDUCED = 1e6
_ROUNDER = 1.5 * 2**52
"""Adding it leaves a rounded value in the low bits."""
_SHIFT = 32.0


def _signed(size: Vector, x: Vector) -> Vector:
    return size.intrinsic("copysign", x)


def _reduced(x: Vector) -> tuple[Vector, Vector, Vector]:
    """The nearest count of quarter turns, and the sine and cosine of the rest."""
    wide = x.converted("fpext", FLOAT64)
    rounded = wide.times_plus(2 / math.pi, _ROUNDER)
    for part in _QUARTER_TURN[: terms(x, 2, 3)]:
        wide = wide - (rounded - _ROUNDER) * part
    rest = wide.converted("fptrunc", x.dtype)
    sine, cosine = (
        polynomial(rest * rest, [(-1) ** k / math.factorial(2 * k + odd) for k in range(terms(x, 5, 9))])
        for odd in (1, 0)
    )
    return rounded.bits(INT64).resized(f"i{x.dtype.itemsize}"), sine * rest, cosine


def _unless_huge(name: str, x: Vector, result: Vector) -> Vector:
    """The C library takes the angles that are too large to reduce here."""
    huge = abs(x) > _MOST_REDUCED
    count = x.builder.index(huge.resized(INT64).folded(Vector.__or__).lane(0))
    return x.builder.fold(0, count, 1, [result], lambda *_: [huge.choose(library(name, x), result)])[0]


def _sine(turns: Vector, sine: Vector, cosine: Vector) -> Vector:
    size = (turns & 1).equals(0).choose(sine, cosine)
    return (turns & 2).equals(0).choose(size, -size)


def sin(x: Vector) -> Vector:
    return _unless_huge("sin", x, _sine(*_reduced(x)))


def cos(x: Vector) -> Vector:
    turns, sine, cosine = _reduced(x)
    return _unless_huge("cos", x, _sine(turns + 1, sine, cosine))


def tan(x: Vector) -> Vector:
    turns, sine, cosine = _reduced(x)
    even = (turns & 1).equals(0)
    return _unless_huge("tan", x, even.choose(sine, -cosine) / even.choose(cosine, sine))


def atan2(y: Vector, x: Vector) -> Vector:
    """From an angle of at most a sixteenth of a turn."""
    steep = abs(y) > abs(x)
    ratio = steep.choose(abs(x), abs(y)) / steep.choose(abs(y), abs(x))
    ratio = abs(y).equals(abs(x)).choose(y.equals(0.0).choose(0.0, y.like(1.0)), ratio)
    far = ratio > math.tan(math.pi / 8)
    rest = far.choose((ratio - 1.0) / (ratio + 1.0), ratio)
    angle = polynomial(rest * rest, [(-1) ** k / (2 * k + 1) for k in range(terms(x, 9, 20))]) * rest
    angle = far.choose(angle + math.pi / 4, angle)
    angle = steep.choose(math.pi / 2 - angle, angle)
    return _signed((x.bits(f"i{x.dtype.itemsize}") < 0).choose(math.pi - angle, angle), y)


def atan(x: Vector) -> Vector:
    return atan2(x, x.like(1.0))


def _small_arc(x: Vector) -> tuple[Vector, Vector]:
    """Whether `x` is beyond a half. If not its arc sine, and if so half the arc cosine of its size."""
    far = abs(x) > 0.5
    square = far.choose((1.0 - abs(x)) * 0.5, x * x)
    sine = far.choose(square.intrinsic("sqrt"), x)
    series = polynomial(square, [math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(1, terms(x, 10, 24))])
    return far, (series * square).times_plus(sine, sine)


def asin(x: Vector) -> Vector:
    far, arc = _small_arc(x)
    return _signed(far.choose(arc.times_plus(-2.0, math.pi / 2), arc), x)


def acos(x: Vector) -> Vector:
    far, arc = _small_arc(x)
    return far.choose((x < 0.0).choose(arc.times_plus(-2.0, math.pi), arc + arc), math.pi / 2 - arc)


def _hyperbolic(x: Vector, odd: bool) -> Vector:
    """A large exponent is lowered first, as half of its power may be finite though the whole is not."""
    large = abs(x) > 80.0
    power = (expm1 if odd else exp)(large.choose(abs(x) - _SHIFT, abs(x)))
    other = power / (power + 1.0) if odd else 1.0 / power
    return large.choose(power * (math.exp(_SHIFT) / 2), (power + other) * 0.5)


def sinh(x: Vector) -> Vector:
    return _signed(_hyperbolic(x, True), x)


def cosh(x: Vector) -> Vector:
    return _hyperbolic(x, False)


def _area(size: Vector, excess: Vector) -> Vector:
    """log(1 + excess), which tends to log(2 size) before the square in `excess` can overflow."""
    large = size > 2.0**28
    return log1p(large.choose(size - 1.0, excess)) + large.choose(math.log(2), size.like(0.0))


def asinh(x: Vector) -> Vector:
    return _signed(_area(abs(x), abs(x) + x * x / (x.times_plus(x, 1.0).intrinsic("sqrt") + 1.0)), x)


def acosh(x: Vector) -> Vector:
    return (x < 1.0).choose(math.nan, _area(x, (x - 1.0) + ((x - 1.0) * (x + 1.0)).intrinsic("sqrt")))


def atanh(x: Vector) -> Vector:
    return _signed(log1p(abs(x) * 2.0 / (1.0 - abs(x))) * 0.5, x)


FUNCTIONS = {f.__name__: f for f in (sin, cos, tan, atan2, atan, asin, acos, sinh, cosh, asinh, acosh, atanh)}
