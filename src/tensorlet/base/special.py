"""Elementwise functions that NumPy lacks."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np


def sigmoid(x: np.ndarray) -> np.ndarray:
    work = np.asarray(-x)
    np.add(np.exp(work, work), 1, work)
    return np.divide(1, work, work)


def power(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    result = np.power(x, y)
    if x.dtype.kind == "f" and np.any(y == 0.5):  # NumPy may take a square root, which differs at -0 and -inf
        return np.where(y == 0.5, np.where(x == -np.inf, np.inf, result + 0), result)
    return result


def make_complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


def _each(function: Callable[[float], float], x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(function, x.reshape(-1).tolist()), np.float64, x.size).reshape(x.shape)


@cache
def _scaled_erfc() -> np.ndarray:
    """A polynomial in t = 2 / (2 + x) for erfc(x) exp(x^2) / t on 0 <= x <= 11, exact to float32 with room to spare."""
    from numpy.polynomial import Chebyshev, Polynomial

    def scaled(t: np.ndarray) -> np.ndarray:
        x = 2 / t - 2
        return _each(math.erfc, x) * np.exp(x * x) / t

    return Chebyshev.interpolate(scaled, 13, domain=(2 / 13, 1)).convert(kind=Polynomial).coef[::-1]


def erfc(x: np.ndarray) -> np.ndarray:
    if x.dtype == np.float64:
        return _each(math.erfc, x)
    size = np.minimum(np.abs(x), 11, dtype=np.float64)
    t = 2 / (2 + size)
    tail = np.polyval(_scaled_erfc(), t) * t * np.exp(-size * size)
    return np.where(x < 0, 2 - tail, tail)


def erf(x: np.ndarray) -> np.ndarray:
    if x.dtype == np.float64:
        return _each(math.erf, x)
    square = np.square(x, dtype=np.float64)
    series = x * (2 / math.sqrt(math.pi)) * (1 + square * (-1 / 3 + square * (1 / 10 - square / 42)))
    return np.where(square < 0.01, series, np.copysign(1 - erfc(np.abs(x)), x))


def lgamma(x: np.ndarray) -> np.ndarray:
    def one(value: float) -> float:
        try:
            return math.lgamma(value)
        except (ValueError, OverflowError):
            return math.inf

    return _each(one, x)
