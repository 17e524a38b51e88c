"""Bessel functions of order 0 and 1, from power series near zero, an integral or an expansion beyond."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tensorlet.core.arrays import Array, Arrays
from tensorlet.core.gradients import gradient
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.ops.calculus import chain
from tensorlet.ops.math.fitting import Vector, fitted, piecewise, register, series

_NEAR = 2
_STEP = 0.2
"""The trapezoid rule's. From `_NEAR` on, its error is below float64's rounding."""


def _regular(order: int, sign: int, x: Vector) -> Vector:
    """The power series of I, for a sign of 1, or of J, for -1."""
    return series((x / 2) ** order, lambda k: sign * x * x / (4 * k * (k + order)))


def _singular(order: int, sign: int, x: Vector) -> Vector:
    """The series of K, for a sign of 1, or of -Y pi / 2, for -1."""
    term, harmonic, total = (x / 2) ** order, order / 2, np.zeros_like(x)
    logarithm = np.log(x / 2) + np.euler_gamma
    for k in range(1, 16):
        total += term * (harmonic - logarithm)
        term = term * (sign * x * x / (4 * k * (k + order)))
        harmonic += (1 / k + 1 / (k + order)) / 2
    return 1 / x - sign * total if order else total


def _scaled_k(order: int, z: Vector) -> Vector:
    """K(z) exp(z), for a real or imaginary z away from zero."""
    squares = (np.arange(0.5, 33) * _STEP) ** 2
    total = sum(math.exp(-s) * (2 * s) ** order * (1 + s / (2 * z)) ** (order - 0.5) for s in squares)
    return total * _STEP * np.sqrt(2 / z)


def _hankel(order: int, x: Vector) -> Vector:
    """J + iY, away from zero."""
    return 2 / np.pi * (-1j) ** (order + 1) * np.exp(1j * x) * _scaled_k(order, -1j * x)


def _i(order: int, scaled: bool, x: Vector) -> Vector:
    def far(x: Vector) -> Vector:
        return series(1 / np.sqrt(2 * np.pi * x), lambda k: ((2 * k - 1) ** 2 - 4 * order) / (8 * k * x), 25)

    size = np.abs(x)
    result = piecewise((size,), (size < 25, lambda x: _regular(order, 1, x) * np.exp(-x)), (size >= 25, far))
    return result * np.sign(x) ** order * (1 if scaled else np.exp(size))


def _k(order: int, scaled: bool, x: Vector) -> Vector:
    near = (x < _NEAR, lambda x: _singular(order, 1, x) * np.exp(x))
    result = piecewise((x,), (x <= 0, np.inf), near, (x >= _NEAR, partial(_scaled_k, order)))
    return result if scaled else result * np.exp(-x)


def _j(order: int, x: Vector) -> Vector:
    far = (abs(x) >= _NEAR, lambda x: _hankel(order, abs(x)).real * np.sign(x) ** order)
    return piecewise((x,), (abs(x) < _NEAR, partial(_regular, order, -1)), far)


def _y(order: int, x: Vector) -> Vector:
    near = (x < _NEAR, lambda x: _singular(order, -1, x) * (-2 / np.pi))
    return piecewise((x,), (x <= 0, -np.inf), near, (x >= _NEAR, lambda x: _hankel(order, x).imag))


def _register(order: int) -> None:
    def start(x: Array) -> Array:
        return x if order else 1

    def singular(xp: Arrays, x: Array) -> tuple[Array, Array]:
        return 1 / start(x), start(x) * xp.log(x)

    def waves(xp: Arrays, x: Array) -> tuple[Array, ...]:
        return 1 / x, xp.cos(x) / xp.sqrt(x), xp.sin(x) / xp.sqrt(x)

    def settling(xp: Arrays, x: Array) -> tuple[Array, Array]:
        return 1 / (x + 5), start(x / (x + 1)) / xp.sqrt(x + 1)

    j, y, parity = partial(_j, order), partial(_y, order), (-1) ** order
    register(f"BesselJ{order}", j, fitted(j, (4, lambda xp, x: (x * x, start(x))), (1e6, waves), parity=parity))
    register(f"BesselY{order}", y, fitted(y, (4, lambda xp, x: (x * x, *singular(xp, x))), (1e6, waves)))
    i = fitted(partial(_i, order, True), (1e6, settling), parity=parity)
    register(f"BesselI{order}e", partial(_i, order, True), i)
    register(f"BesselI{order}", partial(_i, order, False), lambda xp, x: i(xp, x) * xp.exp(abs(x)))
    near, far = (2, lambda xp, x: (x, *singular(xp, x))), (1e6, lambda xp, x: (1 / x, 1 / xp.sqrt(x)))
    k = fitted(partial(_k, order, True), near, far)
    register(f"BesselK{order}e", partial(_k, order, True), k)
    register(f"BesselK{order}", partial(_k, order, False), lambda xp, x: k(xp, x) * xp.exp(-x))


_register(0)
_register(1)


def _first_order(zeroth: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The slope `zeroth - y / x` of a function of order 1 that starts as `x / 2`."""
    zero = ops.Equal(x, 0)
    return ops.SelectV2(zero, 0.5, zeroth - y / ops.SelectV2(zero, 1, x))


_GRADIENTS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "BesselI0": lambda g, x, y: g * ops.BesselI1(x),
    "BesselI0e": lambda g, x, y: g * (ops.BesselI1e(x) - ops.Sign(x) * y),
    "BesselI1": lambda g, x, y: g * _first_order(ops.BesselI0(x), x, y),
    "BesselI1e": lambda g, x, y: g * _first_order(ops.BesselI0e(x) - ops.Sign(x) * y, x, y),
    "BesselJ0": lambda g, x, y: -g * ops.BesselJ1(x),
    "BesselJ1": lambda g, x, y: g * _first_order(ops.BesselJ0(x), x, y),
    "BesselK0": lambda g, x, y: -g * ops.BesselK1(x),
    "BesselK0e": lambda g, x, y: g * (y - ops.BesselK1e(x)),
    "BesselK1": lambda g, x, y: -g * (ops.BesselK0(x) + y / x),
    "BesselK1e": lambda g, x, y: g * (y * (1 - 1 / x) - ops.BesselK0e(x)),
    "BesselY0": lambda g, x, y: -g * ops.BesselY1(x),
    "BesselY1": lambda g, x, y: g * (ops.BesselY0(x) - y / x),
}
for _name, _formula in _GRADIENTS.items():
    gradient(_name)(chain(_formula))
