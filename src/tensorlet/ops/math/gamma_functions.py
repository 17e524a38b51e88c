"""The gamma, beta and zeta families, in float64 whatever the type, from their expansions and continued fractions.

A fraction is evaluated from its far end, at a depth that the operands bound. So each element takes the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array, Arrays, broadcast_shapes
from tensorlet.core.gradients import gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import op
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import broadcast_partials
from tensorlet.ops.math.elementwise import same_shapes
from tensorlet.ops.rules import broadcasting

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
"""The even Bernoulli numbers from B2 on."""
_SHIFT = 8
"""From here up, those are enough terms for the expansions."""
_DEEPEST = 20_000
_UNROLLED = 4


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """The lowest power comes first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def first_of(xp: Arrays, *choices: tuple[Array, Array], otherwise: Array) -> Array:
    """Each element by the first (condition, value) that holds for it."""
    for condition, value in reversed(choices):
        otherwise = xp.where(condition, value, otherwise)
    return otherwise


def _patched(xp: Arrays, usual: Array, rare: Array, compute: Callable[[], Array]) -> Array:
    """`compute()` where `rare` holds. It is not called if that is nowhere."""
    anywhere = xp.cast(xp.reduce("max", rare), np.int32)
    return xp.case(anywhere, [lambda: [usual], lambda: [xp.where(rare, compute(), usual)]])[0]


def _from_depth(xp: Arrays, depth: Array, level: Callable[..., list[Array]], *state: Array) -> list[Array]:
    """Takes `state = level(k, *state)` down to k = 1, from the greatest `depth` that is a number."""
    deepest = xp.reduce("max", xp.where(depth > 0, xp.minimum(depth, _DEEPEST), 0))

    def body(values: list[Array]) -> list[Array]:
        k, *state = values
        for step in range(_UNROLLED):
            state = level(k - step, *state)
        return [k - _UNROLLED, *state]

    return xp.loop(lambda values: values[0] > 0, body, [xp.ceil(deepest / _UNROLLED) * _UNROLLED, *state])[1:]


def _log_gamma(xp: Arrays, x: Array) -> Array:
    """Of positive numbers. Its error is small in absolute terms, but not beside its zeros."""
    near = x < _SHIFT
    far, pairs = xp.where(near, x + _SHIFT, x), x * (x + (_SHIFT - 1))
    product = math.prod((pairs + k * (_SHIFT - 1 - k) for k in range(1, _SHIFT // 2)), start=pairs)
    tail = polynomial(1 / (far * far), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / far
    return (far - 0.5) * (xp.log(far) - 1) + (tail + (math.log(math.tau) - 1) / 2) - xp.log(xp.where(near, product, 1))


def _lgamma(xp: Arrays, digits: float, x: Array) -> Array:
    size = _log_gamma(xp, abs(x))
    size = _patched(xp, size, x < 0, lambda: xp.log(math.pi / abs(x * xp.sin(math.pi * (x - xp.rint(x))))) - size)
    return first_of(xp, (abs(x) == math.inf, math.inf), ((x == 1) | (x == 2), 0), otherwise=size)


@op("Lgamma", shape=broadcasting)
def lgamma(xp: Arrays, x: Array) -> Array:
    return xp.lgamma(x) if x.dtype == np.float64 else _in_float64(_lgamma, xp, x)


def _positive_digamma(xp: Arrays, x: Array) -> Array:
    far = x + _SHIFT
    tail = polynomial(1 / (far * far), [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    return xp.log(far) - 0.5 / far - tail - sum((1 / (x + k) for k in range(1, _SHIFT)), 1 / x)


def _digamma(xp: Arrays, digits: float, x: Array) -> Array:
    result = _positive_digamma(xp, xp.where(x < 0, 1 - x, x))
    rest = x - xp.rint(x)
    return _patched(xp, result, x < 0, lambda: xp.where(rest == 0, math.nan, result - math.pi / xp.tan(math.pi * rest)))


def _positive_zeta(xp: Arrays, x: Array, q: Array) -> Array:
    count = _SHIFT + 4
    steps = np.arange(count, dtype=np.float64).reshape(count, *[1] * x.ndim)
    head, far = xp.reduce("sum", xp.exp(-x * xp.log(q + steps)), [0]), q + count
    last, square, tail = xp.exp(-x * xp.log(far)), 1 / (far * far), _BERNOULLI[-1]
    for k in range(len(_BERNOULLI) - 1, 0, -1):
        tail = _BERNOULLI[k - 1] + tail * square * (x + (2 * k - 1)) * (x + 2 * k) * (1 / ((2 * k + 1) * (2 * k + 2)))
    rest = xp.exp((1 - x) * xp.log(far)) / (x - 1)
    return head + rest + xp.where(last == 0, 0, last * (0.5 + tail * x / (2 * far)))


def _zeta(xp: Arrays, digits: float, x: Array, q: Array) -> Array:
    """Hurwitz's zeta function."""

    def negative() -> Array:
        """The terms with a negative base are a difference of two sums with positive ones."""
        rest, even = q - xp.floor(q), xp.floor(x / 2) == x / 2
        sums = _positive_zeta(xp, xp.broadcast(x, (3, *x.shape)), xp.stack([rest, 1 - rest, 1 - q]))
        value = sums[0] + xp.where(even, sums[1] - sums[2], sums[2] - sums[1])
        return first_of(
            xp, ((rest == 0) & even, math.inf), ((rest > 0) & (x == xp.floor(x)), value), otherwise=math.nan
        )

    result = _patched(xp, _positive_zeta(xp, x, q), q <= 0, negative)
    return first_of(xp, (x == 1, math.inf), (x < 1, math.nan), otherwise=result)


def _polygamma(xp: Arrays, digits: float, n: Array, x: Array) -> Array:
    size = xp.exp(_log_gamma(xp, n + 1)) * _zeta(xp, digits, n + 1, x)
    higher = xp.where((n > 0) & (n == xp.floor(n)), xp.where(xp.floor(n / 2) == n / 2, -size, size), math.nan)
    return _patched(xp, higher, n == 0, lambda: _digamma(xp, digits, x))


def _gamma_weight(xp: Arrays, a: Array, x: Array) -> Array:
    return xp.exp(a * xp.log(x) - x - _log_gamma(xp, a))


def _gamma_fraction(xp: Arrays, digits: float, a: Array, x: Array, with_slope: bool = False) -> list[Array]:
    """A value t, and its derivative by `a`.

    Over `_gamma_weight`, Igamma is (1 + x / t) / a where x < a + 1, and elsewhere Igammac is 1 / t.
    """
    near, gap = x < a + 1, abs(x - a)
    first, side = xp.where(near, a - x, x - a) + 1, xp.where(near, np.float64(1), -1)
    growth, top, shrinking = xp.where(near, np.float64(1), 2), xp.where(near, x, a), xp.where(near, np.float64(0), 1)

    def level(k: Array, t: Array, *slope: Array) -> list[Array]:
        part = k * (top - shrinking * k) / t
        return [first + growth * (k - 1) + part, *(side + (shrinking * k - part * each) / t for each in slope)]

    spread = 2 * digits * xp.maximum(a, x)
    depth = spread / (xp.sqrt(gap * gap + spread) + gap) + xp.where(near, digits / 3, digits * digits / 12 / x) + 2
    depth = xp.where((a > 0) & (x > 0), depth, 0)
    return _from_depth(xp, depth, level, xp.full(a.shape, math.inf, np.float64), *[side] * with_slope)


def _incomplete_gamma(upper: bool, xp: Arrays, digits: float, a: Array, x: Array) -> Array:
    (t,), near = _gamma_fraction(xp, digits, a, x), x < a + 1
    share = _gamma_weight(xp, a, x) * xp.where(near, (1 + x / t) / a, 1 / t)
    return first_of(
        xp,
        ((x == 0) & (not upper), 0),
        (~(a > 0) | (x < 0), math.nan),
        (((a == math.inf) & (x == x)) | (x == 0), float(upper)),
        (x == math.inf, float(not upper)),
        (near == upper, abs(1 - share)),
        otherwise=share,
    )


def _gamma_slope(of_sample: bool, xp: Arrays, digits: float, a: Array, x: Array) -> Array:
    """The derivative by `a` of Igamma, or of a sample that keeps its quantile."""
    (t, slope), near = _gamma_fraction(xp, digits + 4, a, x, True), x < a + 1
    logarithm = xp.log(x) - _positive_digamma(xp, xp.where(near, a + 1, a))
    ratio = xp.where(near, ((1 + x / t) * logarithm - x / t * slope / t) / a, (slope / t - logarithm) / t)
    flat = (x == 0) | ((a > 0) & (x > 0) & ((a == math.inf) | (x == math.inf)))
    result = ratio * (-x if of_sample else _gamma_weight(xp, a, x))
    return first_of(xp, (flat, 0), (~(a > 0) | (x < 0), math.nan), otherwise=result)


def _incomplete_beta(xp: Arrays, digits: float, a: Array, b: Array, x: Array) -> Array:
    """Past the mean, it is 1 less that of the mirrored distribution."""
    near = x < (a + 1) / (a + b + 2)
    p, q, z = xp.where(near, a, b), xp.where(near, b, a), xp.where(near, x, 1 - x)

    def level(m: Array, t: Array) -> list[Array]:
        """Two levels of 1 + d1 / (1 + d2 / ...)."""
        middle = p + (2 * m - 1)
        under = middle * (middle + 1) * t
        return [1 - (p + (m - 1)) * (p + q + (m - 1)) * z * under / ((middle - 1) * middle * (under + m * (q - m) * z))]

    depth = digits * digits / 12 + xp.sqrt(digits / 2 * xp.minimum(a, b))
    (t,) = _from_depth(xp, depth, level, xp.full(a.shape, 1, np.float64))
    logs = _log_gamma(xp, xp.stack([a + b, a, b]))
    share = xp.exp(logs[0] - logs[1] - logs[2] + a * xp.log(x) + b * xp.log1p(-x)) / (p * t)
    invalid = ~((a >= 0) & (b >= 0) & (a + b > 0) & (x >= 0) & (x <= 1))
    return first_of(xp, (invalid, math.nan), (a == 0, 1), (b == 0, 0), (near, share), otherwise=1 - share)


def _in_float64(function: Callable[..., Array], xp: Arrays, *operands: Array) -> Array:
    """`function` also takes the natural logarithm of the precision that the result's type needs."""
    shape, digits = broadcast_shapes(*(x.shape for x in operands)), 37.0 if operands[0].dtype == np.float64 else 18.0
    vectors = [xp.reshape(xp.broadcast(xp.cast(x, np.float64), shape), [math.prod(shape)]) for x in operands]
    return xp.reshape(function(xp, digits, *vectors), shape)


@op("Betainc", shape=broadcasting)
def betainc(xp: Arrays, a: Array, b: Array, x: Array) -> Array:
    """Only scalars broadcast."""
    same_shapes(*(operand for operand in (a, b, x) if operand.ndim))
    return _in_float64(_incomplete_beta, xp, a, b, x)


_KERNELS: dict[str, Callable[..., Array]] = {
    "Digamma": _digamma,
    "Igamma": partial(_incomplete_gamma, False),
    "Igammac": partial(_incomplete_gamma, True),
    "IgammaGradA": partial(_gamma_slope, False),
    "Polygamma": _polygamma,
    "RandomGammaGrad": partial(_gamma_slope, True),
    "Zeta": _zeta,
}
for _name, _kernel in _KERNELS.items():
    op(_name, shape=broadcasting)(partial(_in_float64, _kernel))


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return ops.Exp(ops.Xlogy(a - 1, x) - x - ops.Lgamma(a))


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    return ops.Exp(ops.Xlog1py(b - 1, -x) + ops.Xlogy(a - 1, x) - (ops.Lgamma(a) + ops.Lgamma(b) - ops.Lgamma(a + b)))


_GRADIENTS: dict[str, tuple[Callable[..., Tensor] | None, ...]] = {
    "Betainc": (None, None, lambda g, a, b, x, y: g * _beta_density(a, b, x)),
    "Digamma": (lambda g, x, y: g * ops.Polygamma(1, x),),
    "Igamma": (lambda g, a, x, y: g * ops.IgammaGradA(a, x), lambda g, a, x, y: g * _gamma_density(a, x)),
    "Igammac": (lambda g, a, x, y: -g * ops.IgammaGradA(a, x), lambda g, a, x, y: -g * _gamma_density(a, x)),
    "Lgamma": (lambda g, x, y: g * ops.Digamma(x),),
    "Polygamma": (None, lambda g, n, x, y: g * ops.Polygamma(n + 1, x)),
    "Zeta": (None, lambda g, s, q, y: -g * s * ops.Zeta(s + 1, q)),
}
"""For each operand that has a gradient: from the output's gradient, the operands and the output."""
for _name, _partials in _GRADIENTS.items():
    gradient(_name)(broadcast_partials(*_partials))
