"""The normal quantile and the named integrals, from their series and continued fractions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array, Arrays
from tensorlet.core.gradients import gradient
from tensorlet.core.raw import ops
from tensorlet.core.registry import op
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import chain
from tensorlet.ops.math.fitting import Vector, fitted, piecewise, register, series
from tensorlet.ops.rules import like_input

_LEVELS = 64
"""Enough of Fresnel's continued fraction, from where it is used."""


def _normal_quantile(p: Vector) -> Vector:
    from statistics import NormalDist  # slow to import, and seldom needed

    def inside(p: Vector) -> Vector:
        return np.fromiter(map(NormalDist().inv_cdf, p.tolist()), np.float64, p.size)

    return piecewise((p,), (p == 0, -np.inf), (p == 1, np.inf), ((p > 0) & (p < 1), inside))


def _quantile_form(xp: Arrays, p: Array) -> Sequence[Any]:
    spread = xp.sqrt(2 - xp.log(4 * p * (1 - p)))
    return 1 / spread, (p - 0.5) * spread


_lower_quantile = fitted(_normal_quantile, (0.4999, _quantile_form))


def _narrow_quantile(xp: Arrays, p: Array) -> Array:
    size = _lower_quantile(xp, xp.minimum(p, 1 - p))
    return xp.where(p > 0.5, -size, size)


_ndtri = register("Ndtri", _normal_quantile, _narrow_quantile)


@op("Erfinv", shape=like_input)
def erfinv(xp: Arrays, x: Array) -> Array:
    return _ndtri(xp, x * 0.5 + 0.5) * math.sqrt(0.5)  # the share is rounded in the type of x, as in TensorFlow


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

    def near(x: Vector) -> Vector:
        z = -0.5j * np.pi * x * x
        return x * np.exp(-z) * series(np.ones_like(z), lambda k: z / (k + 0.5))

    def far(x: Vector) -> Vector:
        fraction = z = -0.5j * np.pi * x * x
        for k in range(_LEVELS, 0, -1):
            fraction = z + (2 * k - 1.5) + k * (0.5 - k) / fraction
        return np.sign(x) * (0.5 + 0.5j) - x / 2 * np.exp(-z) / fraction

    return piecewise(
        (x,),
        (abs(x) < 1.5, near),
        (abs(x) < 1e16, far),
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


def _fresnel_form(xp: Arrays, x: Array) -> Sequence[Any]:
    angle = x * x * (math.pi / 2)
    return 1 / angle, 1, xp.sin(angle) / x, xp.cos(angle) / x


def _register_integrals() -> None:
    def add(name: str, function: Callable[[Vector], Vector], *pieces: Any, parity: int = 0) -> None:
        register(name, function, fitted(function, *pieces, parity=parity))

    add("Dawsn", _dawson, (1e6, lambda xp, x: (1 / (x * x + 8), x / (x * x + 1))), parity=-1)
    add(
        "Expint",
        _exponential_integral,
        (4, lambda xp, x: (x, 1, xp.log(x))),
        (120, lambda xp, x: (1 / (x + 10), xp.exp(xp.minimum(x, 120)) / xp.minimum(x, 120))),
    )
    far = (1e3, _fresnel_form)
    add("FresnelCos", lambda x: _fresnel(x).real, (2, lambda xp, x: (x * x * x * x, x)), far, parity=-1)
    add("FresnelSin", lambda x: _fresnel(x).imag, (2, lambda xp, x: (x * x * x * x, x * x * x)), far, parity=-1)
    add(
        "Spence",
        _spence,
        (0.5, lambda xp, x: (x, 1, x * xp.log(x))),
        (2, lambda xp, x: (1 / (1 + x), 1 - x)),
        (1e38, lambda xp, x: (1 / x, 1, xp.log(x) / x, xp.log(x) * xp.log(x))),
    )


_register_integrals()

_GRADIENTS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "Dawsn": lambda g, x, y: g * (1 - 2 * x * y),
    "Erfinv": lambda g, x, y: g * (math.sqrt(math.pi) / 2) * ops.Exp(y * y),
    "Expint": lambda g, x, y: g * ops.Exp(x) / x,
    "FresnelCos": lambda g, x, y: g * ops.Cos(x * x * (math.pi / 2)),
    "FresnelSin": lambda g, x, y: g * ops.Sin(x * x * (math.pi / 2)),
    "Ndtri": lambda g, x, y: g * math.sqrt(2 * math.pi) * ops.Exp(y * y / 2),
    "Spence": lambda g, x, y: g * ops.SelectV2(ops.Equal(x, 1), -1, ops.Log(x) / (1 - x)),
}
for _name, _formula in _GRADIENTS.items():
    gradient(_name)(chain(_formula))
