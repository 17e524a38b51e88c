"""The gamma, beta and zeta families and the named integrals, from their series and continued fractions in float64."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core.arrays import broadcast_shapes
from tensorlet.core.context import Context
from tensorlet.core.gradients import gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import host_op
from tensorlet.core.special import lgamma
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import broadcast_partials
from tensorlet.ops.math.elementwise import same_shapes
from tensorlet.ops.rules import broadcasting

Vector = np.ndarray

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
"""The even Bernoulli numbers from B2 on."""
_ASYMPTOTIC = 12
"""From here up, those are enough terms for the expansions of digamma and zeta."""
_MAX_TERMS = 20_000
_EPSILON = 2.0**-52


def _broadcast(function: Callable[..., Vector], context: Context, *operands: np.ndarray) -> np.ndarray:
    shape = broadcast_shapes(*(x.shape for x in operands))
    return function(*(np.broadcast_to(x.astype(np.float64), shape).reshape(-1) for x in operands)).reshape(shape)


def register(name: str, function: Callable[..., Vector]) -> None:
    """Makes an op of a function of equally long float64 vectors."""
    host_op(name, shape=broadcasting)(partial(_broadcast, function))


def piecewise(operands: tuple[Vector, ...], *pieces: tuple[Vector, Any], dtype: Any = np.float64) -> Vector:
    """Each element by the first (condition, function or constant) that holds for it, and NaN if none does."""
    result, left = np.full(operands[0].shape, np.nan, dtype), np.ones(operands[0].shape, bool)
    for condition, piece in pieces:
        if (chosen := condition & left).any():
            result[chosen] = piece(*(x[chosen] for x in operands)) if callable(piece) else piece
            left &= ~chosen
    return result


def series(first: Vector, ratio: Callable[[int], Any], terms: int = _MAX_TERMS) -> Vector:
    """The sum of terms of which the k-th is the one before times `ratio(k)`, until they no longer count."""
    term = total = first
    for k in range(1, terms):
        term = term * ratio(k)
        total = total + term
        if not (np.abs(term) > np.abs(total) * (_EPSILON / 16)).any():
            break
    return total


def _fraction(first: Vector, level: Callable[[int], tuple[Any, Any]]) -> Vector:
    """1 / (first + a1 / (b1 + a2 / (b2 + ...))), where `level(k)` gives ak and bk, by Lentz's method."""
    value, upper, lower = first, first, np.zeros_like(first)
    pending = np.ones(first.shape, bool)
    for k in range(1, _MAX_TERMS):
        a, b = level(k)
        upper, lower = b + a / upper, b + a * lower
        upper, lower = np.where(upper == 0, 1e-300, upper), 1 / np.where(lower == 0, 1e-300, lower)
        change = upper * lower
        value = np.where(pending, value * change, value)
        pending &= (np.abs(change - 1) > 2 * _EPSILON) | (k < 40)  # the real part can settle before the imaginary
        if not pending.any():
            break
    return 1 / value


def digamma(x: Vector) -> Vector:
    def positive(x: Vector) -> Vector:
        far = x + _ASYMPTOTIC
        tail = sum(b / (2 * k) * far ** (-2 * k) for k, b in enumerate(_BERNOULLI, 1))
        return np.log(far) - 0.5 / far - tail - sum(1 / (x + k) for k in range(_ASYMPTOTIC))

    def reflected(x: Vector) -> Vector:
        return positive(1 - x) - np.pi / np.tan(np.pi * (x - np.rint(x)))

    return piecewise((x,), (x >= 0, positive), (x != np.floor(x), reflected))


def zeta(x: Vector, q: Vector) -> Vector:
    """Hurwitz's zeta function."""

    def positive(x: Vector, q: Vector) -> Vector:
        far = q + _ASYMPTOTIC
        term = far**-x
        total = sum((q + k) ** -x for k in range(_ASYMPTOTIC)) + far ** (1 - x) / (x - 1) + term / 2
        term = np.where(term == 0, 0, term * x / (2 * far))
        for k, b in enumerate(_BERNOULLI, 1):
            total = total + b * term
            term = np.where(term == 0, 0, term * (x + 2 * k - 1) * (x + 2 * k) / ((2 * k + 1) * (2 * k + 2) * far**2))
        return total

    def negative(x: Vector, q: Vector) -> Vector:
        """The terms with a negative base are a difference of two sums with positive ones."""
        rest = q - np.floor(q)
        return positive(x, rest) + (-1.0) ** x * (positive(x, 1 - rest) - positive(x, 1 - q))

    pole = (q <= 0) & (q == np.floor(q))
    return piecewise(
        (x, q),
        (x == 1, np.inf),
        (x < 1, np.nan),
        (q > 0, positive),
        (pole & (x % 2 == 0), np.inf),
        (~pole & (x == np.floor(x)), negative),
    )


def polygamma(n: Vector, x: Vector) -> Vector:
    def higher(n: Vector, x: Vector) -> Vector:
        return (-1.0) ** (n + 1) * np.exp(lgamma(n + 1)) * zeta(n + 1, x)

    return piecewise((n, x), (n == 0, lambda n, x: digamma(x)), ((n > 0) & (n == np.floor(n)), higher))


def _lower_gamma(a: Any, x: Vector) -> Vector:
    """The lower incomplete gamma function over x^a exp(-x). Quick for x below a + 1."""
    return series(np.ones_like(x) / a, lambda k: x / (a + k))


def _upper_gamma(a: Any, x: Vector) -> Vector:
    """The upper incomplete gamma function over x^a exp(-x). Quick for x above a + 1."""
    return _fraction(x + 1 - a, lambda k: (k * (a - k), x + 2 * k + 1 - a))


def _gamma_weight(a: Vector, x: Vector) -> Vector:
    return np.exp(a * np.log(x) - x - lgamma(a))


def _incomplete_gamma(upper: bool, a: Vector, x: Vector) -> Vector:
    def near(a: Vector, x: Vector) -> Vector:
        return np.abs(upper - _gamma_weight(a, x) * _lower_gamma(a, x))

    def far(a: Vector, x: Vector) -> Vector:
        return np.abs((not upper) - _gamma_weight(a, x) * _upper_gamma(a, x))

    return piecewise(
        (a, x),
        ((x == 0) & (not upper), 0),
        (~(a > 0) | (x < 0), np.nan),
        ((a == np.inf) & (x == x), upper),
        (x == np.inf, not upper),
        (x < a + 1, near),
        (x >= a + 1, far),
    )


def _gamma_slope(scale: Callable[[Vector, Vector], Vector], a: Vector, x: Vector) -> Vector:
    """`scale` times the derivative of Igamma by `a` over `_gamma_weight`, found by a tiny imaginary step in `a`."""

    def slope(value: Vector, a: Vector, x: Vector) -> Vector:
        return value.imag * 1e40 + value.real * (np.log(x) - digamma(a))

    def near(a: Vector, x: Vector) -> Vector:
        """With the pole at `a` = 0 taken out, whose terms would cancel."""
        return scale(a, x) / a * slope(series(np.ones_like(x), lambda k: x / (a + 1e-40j + k)), a + 1, x)

    def far(a: Vector, x: Vector) -> Vector:
        return -scale(a, x) * slope(_upper_gamma(a + 1e-40j, x), a, x)

    flat = (x == 0) | ((a > 0) & (x > 0) & ((a == np.inf) | (x == np.inf)))
    return piecewise((a, x), (flat, 0), (~(a > 0) | (x < 0), np.nan), (x < a + 1, near), (x >= a + 1, far))


def _incomplete_beta(a: Vector, b: Vector, x: Vector) -> Vector:
    def direct(a: Vector, b: Vector, x: Vector) -> Vector:
        def level(k: int) -> tuple[Vector, int]:
            m = k // 2
            return (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) * x / ((a + k - 1) * (a + k)), 1

        weight = np.exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * np.log(x) + b * np.log1p(-x))
        return weight / a * _fraction(np.ones_like(x), level)

    return piecewise(
        (a, b, x),
        (~((a >= 0) & (b >= 0) & (a + b > 0) & (x >= 0) & (x <= 1)), np.nan),
        (a == 0, 1),
        (b == 0, 0),
        (x < (a + 1) / (a + b + 2), direct),
        (x <= 1, lambda a, b, x: 1 - direct(b, a, 1 - x)),
    )


@host_op("Betainc", shape=broadcasting)
def betainc(context: Context, a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Only scalars broadcast."""
    same_shapes(*(operand for operand in (a, b, x) if operand.ndim))
    return _broadcast(_incomplete_beta, context, a, b, x)


def _normal_quantile(p: Vector) -> Vector:
    from statistics import NormalDist  # slow to import, and seldom needed

    def inside(p: Vector) -> Vector:
        return np.fromiter(map(NormalDist().inv_cdf, p.tolist()), np.float64, p.size)

    return piecewise((p,), (p == 0, -np.inf), (p == 1, np.inf), ((p > 0) & (p < 1), inside))


@host_op("Erfinv", shape=broadcasting)
def erfinv(context: Context, x: np.ndarray) -> np.ndarray:
    share = x.reshape(-1) * 0.5 + 0.5  # rounded in the type of x, as in TensorFlow
    return _normal_quantile(share.astype(np.float64)).reshape(x.shape) * math.sqrt(0.5)


def _exponential_integral(x: Vector) -> Vector:
    return piecewise(
        (x,),
        (x < 0, np.nan),
        (x < 40, lambda x: np.euler_gamma + np.log(x) + series(x, lambda k: x * k / (k + 1) ** 2)),
        (x >= 40, lambda x: np.exp(x) * series(1 / x, lambda k: k / x, 40)),
    )


def _dawson(x: Vector) -> Vector:
    return piecewise(
        (x,),
        (abs(x) < 6.5, lambda x: np.exp(-x * x) * series(x, lambda k: x * x * (2 * k - 1) / (k * (2 * k + 1)))),
        (abs(x) >= 6.5, lambda x: series(0.5 / x, lambda k: (k - 0.5) / (x * x), 40)),
    )


def _fresnel(x: Vector) -> Vector:
    """The cosine integral plus i times the sine integral: an incomplete gamma function of an imaginary argument."""

    def part(gamma: Callable[..., Vector], x: Vector) -> Vector:
        z = -0.5j * np.pi * x * x
        return x / 2 * np.exp(-z) * gamma(0.5, z)

    return piecewise(
        (x,),
        (abs(x) < 1.5, partial(part, _lower_gamma)),
        (abs(x) < 1e16, lambda x: np.sign(x) * (0.5 + 0.5j) - part(_upper_gamma, x)),
        (x == x, lambda x: np.sign(x) * (0.5 + 0.5j)),
        (x != x, complex(np.nan, np.nan)),
        dtype=np.complex128,
    )


def _spence(x: Vector) -> Vector:
    """The dilogarithm of 1 - x."""

    def dilogarithm(w: Vector) -> Vector:
        return series(w, lambda k: w * (k / (k + 1)) ** 2)

    return piecewise(
        (x,),
        (x == 0, np.pi**2 / 6),
        ((x > 0) & (x < 0.5), lambda x: np.pi**2 / 6 - np.log(x) * np.log1p(-x) - dilogarithm(x)),
        ((x > 0) & (x <= 1), lambda x: dilogarithm(1 - x)),
        (x > 1, lambda x: -_spence(1 / x) - np.log(x) ** 2 / 2),
    )


register("Dawsn", _dawson)
register("Digamma", digamma)
register("Expint", _exponential_integral)
register("FresnelCos", lambda x: _fresnel(x).real)
register("FresnelSin", lambda x: _fresnel(x).imag)
register("Igamma", partial(_incomplete_gamma, False))
register("Igammac", partial(_incomplete_gamma, True))
register("IgammaGradA", partial(_gamma_slope, _gamma_weight))
register("Ndtri", _normal_quantile)
register("Polygamma", polygamma)
register("RandomGammaGrad", partial(_gamma_slope, lambda a, x: -x))
register("Spence", _spence)
register("Zeta", zeta)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return ops.Exp(ops.Xlogy(a - 1, x) - x - ops.Lgamma(a))


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return ops.Exp(ops.Xlog1py(b - 1, -x) + ops.Xlogy(a - 1, x) - (ops.Lgamma(a) + ops.Lgamma(b) - ops.Lgamma(a + b)))


_GRADIENTS: dict[str, tuple[Callable[..., Tensor] | None, ...]] = {
    "Betainc": (None, None, lambda g, a, b, x, y: g * _beta_density(a, b, x)),
    "Dawsn": (lambda g, x, y: g * (1 - 2 * x * y),),
    "Digamma": (lambda g, x, y: g * ops.Polygamma(1, x),),
    "Erfinv": (lambda g, x, y: g * (math.sqrt(math.pi) / 2) * ops.Exp(y * y),),
    "Expint": (lambda g, x, y: g * ops.Exp(x) / x,),
    "FresnelCos": (lambda g, x, y: g * ops.Cos(x * x * (math.pi / 2)),),
    "FresnelSin": (lambda g, x, y: g * ops.Sin(x * x * (math.pi / 2)),),
    "Igamma": (lambda g, a, x, y: g * ops.IgammaGradA(a, x), lambda g, a, x, y: g * _gamma_density(a, x)),
    "Igammac": (lambda g, a, x, y: -g * ops.IgammaGradA(a, x), lambda g, a, x, y: -g * _gamma_density(a, x)),
    "Ndtri": (lambda g, x, y: g * math.sqrt(2 * math.pi) * ops.Exp(y * y / 2),),
    "Polygamma": (None, lambda g, n, x, y: g * ops.Polygamma(n + 1, x)),
    "Spence": (lambda g, x, y: g * ops.SelectV2(ops.Equal(x, 1), -1, ops.Log(x) / (1 - x)),),
    "Zeta": (None, lambda g, s, q, y: -g * s * ops.Zeta(s + 1, q)),
}
"""For each operand that has a gradient: from the output's gradient, the operands and the output."""
for _name, _partials in _GRADIENTS.items():
    gradient(_name)(broadcast_partials(*_partials))
