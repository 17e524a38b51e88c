"""Float32 functions as vector polynomials. The coefficients are minimax fits in relative error, lowest power first."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorlet.compiler.llvm.vectors import INT32, Vector

_EXPM1 = (1.0, 0.499999981, 0.16666506, 0.0416671362, 0.00836909595, 0.00138889322)
"""(exp(x) - 1) / x for |x| <= log(2) / 2."""
_LOG1P = (
    -0.499999976,
    0.333333253,
    -0.250007802,
    0.200016439,
    -0.166270424,
    0.141959143,
    -0.131143388,
    0.127792765,
    -0.0777970953,
)
"""(log(1 + x) - x) / x^2 for 1 + x between the roots of 1/2 and 2."""
_TANH = (
    (1.0, 0.133810281, 0.00349559094, 2.06091254e-05, 1.3354715e-08),
    (1.0, 0.467143437, 0.0258769931, 0.000328563928, 7.77658152e-07),
)
"""tanh(x) / x as a ratio of polynomials in x^2, for |x| <= 9."""
_ERF = (
    (1.12837915, 0.190406748, 0.0527487647, 0.00376563007, 0.000284883199, 2.05008751e-06),
    (1.0, 0.502076327, 0.114109232, 0.0149692429, 0.00116253901, 3.8091742e-05),
)
"""Likewise erf(x) / x, for |x| <= 3.92."""
_ERFC = (
    0.510791355,
    0.687160896,
    0.558943628,
    0.145745896,
    -0.172049965,
    -0.102994935,
    0.097798619,
    0.0463534046,
    -0.0698428798,
    0.014507667,
)
"""erfc(x) exp(x^2) / t in powers of t - 1/2, where t = 2 / (2 + x), for 0 <= x <= 9.3."""
_LOG2_HIGH = 0.693359375
_LOG2_LOW = math.log(2) - _LOG2_HIGH
_ROUNDER = 1.5 * 2**23 + 126
"""Adding it leaves a rounded value, plus 126, in the low bits."""


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def exp(x: Vector) -> Vector:
    """Results below 2^-125.5, which are all but denormal, are zero."""
    x = x.at_least(-87.4).at_most(89.0)
    rounded = x.times_plus(1 / math.log(2), _ROUNDER)
    power = rounded - _ROUNDER
    rest = power.times_plus(-_LOG2_LOW, power.times_plus(-_LOG2_HIGH, x))
    half_scale = (rounded.bits(INT32) << 23).bits(x.dtype)
    return _polynomial(rest, [2.0, *(2 * c for c in _EXPM1)]) * half_scale


def expm1(x: Vector) -> Vector:
    return (abs(x) < 0.3466).choose(_polynomial(x, _EXPM1) * x, exp(x) - 1.0)


def log(x: Vector) -> Vector:
    bits = x.bits(INT32)
    power = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> 23
    rest = (bits - (power << 23)).bits(x.dtype) - 1.0
    scale = power.converted("sitofp", x.dtype)
    small = (_polynomial(rest, _LOG1P) * rest).times_plus(rest, scale * _LOG2_LOW)
    result = scale.times_plus(_LOG2_HIGH, small + rest)
    unusual = x.equals(0.0).choose(-math.inf, (x < 0.0).choose(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).choose(result, unusual)


def log1p(x: Vector) -> Vector:
    """The rounding of 1 + x cancels in the ratio."""
    total = x + 1.0
    return (total.equals(1.0) | total.equals(math.inf)).choose(x, log(total) * (x / (total - 1.0)))


def _saturating(x: Vector, fit: tuple[Sequence[float], Sequence[float]], limit: float) -> Vector:
    """An odd function that is -1 or 1 past `limit`."""
    square = x * x
    ratio = _polynomial(square, fit[0]) * x / _polynomial(square, fit[1])
    return (square > limit * limit).choose(x.like(1.0).intrinsic("copysign", x), ratio.at_least(-1.0).at_most(1.0))


def tanh(x: Vector) -> Vector:
    return _saturating(x, _TANH, 9.0)


def erf(x: Vector) -> Vector:
    return _saturating(x, _ERF, 3.92)


def erfc(x: Vector) -> Vector:
    size = abs(x).at_most(9.5)
    t = 2.0 / (size + 2.0)
    tail = _polynomial(t - 0.5, _ERFC) * t * exp(-size * size)
    return (x < 0.0).choose(2.0 - tail, tail)


FLOAT32 = {function.__name__: function for function in (exp, expm1, log, log1p, tanh, erf, erfc)}
