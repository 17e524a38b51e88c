"""Ops for functions of one number. Float64 gets the function's series, on NumPy.

Narrower types get polynomials, which compile. They are fitted to the series when they are first needed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from tensorlet.core.arrays import Array, Arrays
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import op
from tensorlet.ops.math.gamma_functions import first_of, polynomial
from tensorlet.ops.rules import like_input

Vector = np.ndarray
Form = Callable[[Arrays, Array], Sequence[Any]]
"""Gives a bounded variable and some factors. The function sums each factor times a polynomial in the variable."""

_TOLERANCE = 2e-8
_MAX_TERMS = 32
_EPSILON = 2.0**-52


def piecewise(operands: tuple[Vector, ...], *pieces: tuple[Vector, Any], dtype: Any = np.float64) -> Vector:
    """Each element by the first (condition, function or constant) that holds for it, and NaN if none does."""
    result, left = np.full(operands[0].shape, np.nan, dtype), np.ones(operands[0].shape, bool)
    for condition, piece in pieces:
        if (chosen := condition & left).any():
            result[chosen] = piece(*(x[chosen] for x in operands)) if callable(piece) else piece
            left &= ~chosen
    return result


def series(first: Vector, ratio: Callable[[int], Any], terms: int = 1000) -> Vector:
    """The sum of terms of which the k-th is the one before times `ratio(k)`, until they no longer count."""
    term = total = first
    for k in range(1, terms):
        term = term * ratio(k)
        total = total + term
        if not (np.abs(term) > np.abs(total) * (_EPSILON / 16)).any():
            break
    return total


@dataclass
class _Fit:
    function: Callable[[Vector], Vector]
    low: float
    high: float
    form: Form

    @cached_property
    def _found(self) -> tuple[float, float, list[list[float]]]:
        """The variable's middle and scale, and the shortest polynomials whose error is small beside the factors."""
        spans = (self.low, self.high), (max(self.low, 0.01), min(self.high, 200))
        x = np.concatenate([np.geomspace(*span, 100) for span in spans])
        variable, *factors = np.broadcast_arrays(*self.form(NUMPY, x))
        middle, scale = (variable.max() + variable.min()) / 2, 2 / np.ptp(variable)
        envelope = np.abs(factors).sum(0)
        wanted = self.function(x) / envelope
        for count in range(3, _MAX_TERMS, 2):
            powers = np.vander((variable - middle) * scale, count, increasing=True)
            basis = np.hstack([powers * (factor / envelope)[:, None] for factor in factors])
            solution = np.linalg.lstsq(basis, wanted, 1e-13)[0]
            if np.abs(basis @ solution - wanted).max() < _TOLERANCE * np.median(np.abs(wanted)):
                return float(middle), float(scale), solution.reshape(-1, count).tolist()
        raise AssertionError(f"no polynomials fit {self.function} from {self.low} to {self.high}")

    def __call__(self, xp: Arrays, x: Array) -> Array:
        (middle, scale, polynomials), (variable, *factors) = self._found, self.form(xp, x)
        first, *rest = (polynomial((variable - middle) * scale, each) * f for each, f in zip(polynomials, factors))
        return sum(rest, first)


def fitted(function: Callable[[Vector], Vector], *pieces: tuple[float, Form], parity: int = 0) -> Callable[..., Array]:
    """A function of float64 with the precision of float32.

    Each piece says how far it goes, and the last holds beyond that too. `parity` is 1 if even, and -1 if odd.
    """
    ends = [1e-45, *(end for end, _ in pieces)]
    fits = [_Fit(function, low, high, form) for low, (high, form) in zip(ends, pieces)]

    def kernel(xp: Arrays, x: Array) -> Array:
        size, (negative, zero, infinity) = abs(x), edges().tolist()
        inside = first_of(xp, *((size <= fit.high, fit(xp, size)) for fit in fits[:-1]), otherwise=fits[-1](xp, size))
        result = first_of(xp, (size == 0, zero), (size == math.inf, infinity), otherwise=inside)
        return result if parity == 1 else xp.where(x < 0, -result if parity else negative, result)

    edges = cache(lambda: function(np.array([-1, 0, math.inf])))
    return kernel


def register(name: str, function: Callable[[Vector], Vector], narrow: Callable[[Arrays, Array], Array]) -> Any:
    return op(name, shape=like_input)(partial(_either, function, narrow))


def _either(function: Callable[[Vector], Vector], narrow: Callable[..., Array], xp: Arrays, x: Array) -> Array:
    if x.dtype == np.float64:
        return function(np.asarray(x).reshape(-1)).reshape(x.shape)
    return narrow(xp, xp.cast(x, np.float64))
