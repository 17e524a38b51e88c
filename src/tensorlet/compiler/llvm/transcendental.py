"""Exponentials, logarithms and their kin as vector polynomials, whose coefficients come lowest power first.

Those for float32 are minimax fits in relative error, and those for float64 are Taylor's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tensorlet.compiler.llvm.vectors import INT32, Vector, element

FLOAT64, _UINT64 = np.dtype(np.float64), np.dtype(np.uint64)
_Choice = TypeVar("_Choice")

_EXPM1 = (1.0, 0.499999981, 0.16666506, 0.0416671362, 0.00836909595, 0.00138889322)
"""(exp(x) - 1) / x for |x| <= log(2) / 2."""
_COTH = (2.0, 0.166666178, -0.00276599162)
"""x coth(x / 2) in powers of x^2, likewise. If that is c, then exp(x) is (c + x) / (c - x)."""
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
    (1.0, 1.22986135, 0.722581542, 0.224888953, 0.0318748678),
    (1.0, 2.35824086, 2.38356469, 1.30851183, 0.398635677, 0.0564958937),
)
"""erfc(x) exp(x^2) as a ratio of polynomials in x, for 0 <= x <= 9.35."""
_WIDE_EXPM1 = [1 / math.factorial(k) for k in range(1, 14)]
_WIDE_COTH = (2.0, 1 / 6, -1 / 360, 1 / 15120, -1 / 604800, 1 / 23950080, -691 / 653837184000)
_WIDE_ATANH = [2 / (2 * k + 1) for k in range(1, 11)]
"""(2 atanh(s) / s - 2) / s^2 in powers of s^2."""
_LOG2 = {4: (0.693359375, -2.1219444005469057e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}
"""For each width, as a sum whose first part has few enough bits to be multiplied by an exponent exactly."""


def library(name: str, *operands: Vector) -> Vector:
    """Calls the C library once for each lane."""
    first = operands[0]
    builder, kind = first.builder, element(first.dtype)
    result = "poison"
    for lane in range(first.lanes):
        value = builder.call(kind, name + "f" * (kind == "float"), *((kind, x.lane(lane)) for x in operands))
        result = builder.op(f"insertelement {first.type} {result}, {kind} {value}, i32 {lane}")
    return first.renamed(result)


def terms(x: Vector, narrow: _Choice, wide: _Choice) -> _Choice:
    """Whichever suits the width of `x`."""
    return wide if x.dtype == FLOAT64 else narrow


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def _expm1_series(x: Vector) -> Sequence[float]:
    return _WIDE_EXPM1 if x.dtype == FLOAT64 else _EXPM1


def _reduced(x: Vector, sign: int, less: int, is_quick: bool) -> tuple[Vector, Vector]:
    """`rest` and `scale`, such that exp(sign * x) is exp(sign * rest) times `scale` times 2 ** `less`.

    In float32 the quick way takes log(2) in one part. That errs by a tenth of what rounding `x` itself may have.
    """
    facts, (high, low) = np.finfo(x.dtype), _LOG2[x.dtype.itemsize]
    rounder = 1.5 * 2**facts.nmant + facts.maxexp - 1 - less  # adding it leaves the scale's exponent in the low bits
    rounded = x.times_plus(sign / math.log(2), rounder)
    power = rounded - rounder
    if is_quick and x.dtype != FLOAT64 and x.builder.fuses:
        rest = power.intrinsic("fma", -sign * (high + low), x)
    else:
        rest = power.times_plus(-sign * low, power.times_plus(-sign * high, x))
    return rest, (rounded.bits(f"i{x.dtype.itemsize}") << facts.nmant).bits(x.dtype)


def _exp_factors(x: Vector, is_quick: bool = False) -> tuple[Vector, Vector]:
    """Two numbers whose product is exp(x), which must be within the range that `exp` keeps."""
    rest, half_scale = _reduced(x, 1, 1, is_quick)
    return polynomial(rest, [2 * c for c in (1.0, *_expm1_series(x))]), half_scale


def exp(x: Vector) -> Vector:
    """Results below 2^-125.5, or 2^-1021.5, which are all but denormal, are zero."""
    low, high = terms(x, (-87.4, 89.0), (-708.5, 710.0))
    series, scale = _exp_factors(x.at_least(low).at_most(high))
    return series * scale


def exp_of_negative(x: Vector) -> Vector:
    """`exp`, where `x` is a difference that is at most 0, or NaN."""
    series, scale = _exp_factors(x.at_least(terms(x, -87.4, -708.5)), True)
    return series * scale


def _decay(x: Vector) -> tuple[Vector, Vector, Vector]:
    """exp(-x) as a scale and the two sides of a ratio, for functions that divide anyway."""
    rest, scale = _reduced(x, -1, 0, True)
    even = polynomial(rest * rest, terms(x, _COTH, _WIDE_COTH))
    return scale, even - rest, even + rest


def sigmoid(x: Vector) -> Vector:
    low, high = terms(x, (-88.3, 87.3), (-709.4, 708.3))
    scale, above, below = _decay(x.at_least(low).at_most(high))
    return below / above.times_plus(scale, below)


def expm1(x: Vector) -> Vector:
    return (abs(x) < 0.3466).choose(polynomial(x, _expm1_series(x)) * x, exp(x) - 1.0)


def log(x: Vector) -> Vector:
    """`x` is a power of two times `1 + rest`, which is between the roots of 1/2 and 2."""
    high, low = _LOG2[x.dtype.itemsize]
    if x.dtype == FLOAT64:  # few processors shift or convert vectors of signed 64-bit integers
        bits = x.bits(_UINT64)
        biased = (bits + ((1023 << 52) - int(np.float64(math.sqrt(0.5)).view(np.int64)))) >> 52
        rest = (bits - (biased << 52) + (1023 << 52)).bits(FLOAT64) - 1.0
        scale = (biased | 1075 << 52).bits(FLOAT64) - (2.0**52 + 1023)
        s = rest / (rest + 2.0)
        small = (polynomial(s * s, _WIDE_ATANH) * (s * s) - rest).times_plus(s, scale * low)
    else:
        bits = x.bits(INT32)
        power = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> 23
        rest = (bits - (power << 23)).bits(x.dtype) - 1.0
        scale = power.converted("sitofp", x.dtype)
        small = (polynomial(rest, _LOG1P) * rest).times_plus(rest, scale * low)
    result = scale.times_plus(high, small + rest)
    unusual = x.equals(0.0).choose(-math.inf, (x < 0.0).choose(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).choose(result, unusual)


def log1p(x: Vector) -> Vector:
    """The rounding of 1 + x cancels in the ratio."""
    total = x + 1.0
    return (total.equals(1.0) | total.equals(math.inf)).choose(x, log(total) * (x / (total - 1.0)))


def _saturating(x: Vector, fit: tuple[Sequence[float], Sequence[float]], limit: float) -> Vector:
    """An odd function that is -1 or 1 past `limit`."""
    square = x * x
    ratio = polynomial(square, fit[0]) * x / polynomial(square, fit[1])
    return (square > limit * limit).choose(x.like(1.0).intrinsic("copysign", x), ratio.at_least(-1.0).at_most(1.0))


def tanh(x: Vector) -> Vector:
    if x.dtype != FLOAT64:
        return _saturating(x, _TANH, 9.0)
    excess = expm1(abs(x).at_most(20.0) * 2.0)
    return (excess / (excess + 2.0)).intrinsic("copysign", x)


def erf(x: Vector) -> Vector:
    return _saturating(x, _ERF, 3.92)


def erfc(x: Vector) -> Vector:
    size = abs(x).at_most(9.35)
    scale, above, below = _decay(size * size)
    tail = above * scale * polynomial(size, _ERFC[0]) / (polynomial(size, _ERFC[1]) * below)
    return (x.bits(INT32) < 0).choose(2.0 - tail, tail)


def power(x: Vector, y: Vector) -> Vector:
    """Of float32, through float64, with C's special cases."""
    base, exponent = (each.converted("fpext", FLOAT64) for each in (abs(x), y))
    size = exp(log(base) * exponent).converted("fptrunc", x.dtype)
    size = (y.equals(0.0) | x.equals(1.0) | (x.equals(-1.0) & y.equals(y))).choose(1.0, size)
    whole, even = (each.intrinsic("floor").equals(each) for each in (y, y * 0.5))
    signed = (whole & ~even).choose(size.intrinsic("copysign", x), size)
    return ((x < 0.0) & (x > -math.inf) & ~whole).choose(math.nan, signed)


FUNCTIONS = {function.__name__: function for function in (exp, expm1, log, log1p, sigmoid, tanh)}
FLOAT32_ONLY: dict[str, Callable[..., Vector]] = {"erf": erf, "erfc": erfc, "pow": power}
