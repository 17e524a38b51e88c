"""Distributions over real numbers, and over the simplex."""

from __future__ import annotations

import math
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import convert_to_tensor
from tensorlet.tf_functions.distributions.distribution import FULLY_REPARAMETERIZED, Distribution, RegisterKL
from tensorlet.tf_functions.math.matrices import set_diag
from tensorlet.tf_functions.math.numbers import lbeta
from tensorlet.tf_functions.math.reductions import reduce_sum
from tensorlet.tf_functions.operands import joined
from tensorlet.tf_functions.random import sampling

_HALF_LOG_TAU = 0.5 * math.log(math.tau)


def _is_positive(x: Tensor) -> Tensor:
    return x > 0


def _other_seed(seed: int | None) -> int | None:
    """For the second of two draws, which must not repeat the first."""
    return None if seed is None else seed + 0x9E3779B9


def covariance_of_shares(mean: Tensor, variance: Tensor, scale: Tensor) -> Tensor:
    """That of parts with a fixed sum: minus the scaled outer product of the means, with `variance` on the diagonal."""
    return set_diag(-scale[..., None, None] * mean[..., None] * mean[..., None, :], variance)


class _Continuous(Distribution):
    _positive = ""

    def _take(self, given: dict[str, Any]) -> list[Tensor]:
        """Converts and checks the parameters among a constructor's arguments."""
        values = [given[key] for key in self._parameter_names]
        dtype = next((dtypes.as_dtype(x.dtype) for x in values if hasattr(x, "dtype")), dtypes.float32)
        tensors = [as_tensor(x, None if hasattr(x, "dtype") else dtype) for x in values]
        if len({x.dtype for x in tensors}) > 1 or not tensors[0].dtype.is_floating:
            raise ValueError(f"The parameters must have one float dtype, not {[x.dtype.name for x in tensors]}.")
        options = given["validate_args"], given["allow_nan_stats"], given, None, given["name"]
        Distribution.__init__(self, tensors[0].dtype, FULLY_REPARAMETERIZED, *options)
        self._spans = tuple(
            self._checked(x, _is_positive, f"`{key}` must be positive.") if key in self._positive.split() else x
            for key, x in zip(self._parameter_names, map(convert_to_tensor, tensors))
        )
        self._whole_shape()
        return list(self._spans)

    def _draws_shape(self, n: Any) -> Any:
        return joined([n], self._whole_shape_tensor())


class Normal(_Continuous):
    _parameter_names, _positive = ("loc", "scale"), "scale"

    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Normal"
    ) -> None:
        self.loc, self.scale = self._take(dict(locals()))

    def _z(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return sampling.normal(self._draws_shape(n), dtype=self.dtype, seed=seed) * self.scale + self.loc

    def _log_prob(self, x: Tensor) -> Tensor:
        return -0.5 * ops.Square(self._z(x)) - (_HALF_LOG_TAU + ops.Log(self.scale))

    def _cdf(self, x: Tensor) -> Tensor:
        return _normal_cdf(self._z(x))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return _log_normal_cdf(self._z(x))

    def _survival_function(self, x: Tensor) -> Tensor:
        return _normal_cdf(-self._z(x))

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return _log_normal_cdf(-self._z(x))

    def _quantile(self, p: Tensor) -> Tensor:
        return ops.Ndtri(p) * self.scale + self.loc

    def _entropy(self) -> Tensor:
        return self._spread(0.5 + _HALF_LOG_TAU + ops.Log(self.scale))

    def _mean(self) -> Tensor:
        return self._spread(self.loc)

    _mode = _mean

    def _stddev(self) -> Tensor:
        return self._spread(self.scale)


def _normal_cdf(z: Tensor) -> Tensor:
    return 0.5 * ops.Erfc(z * -math.sqrt(0.5))


def _log_normal_cdf(z: Tensor) -> Tensor:
    """Far to the left, where the CDF underflows, by its asymptotic series. Each piece sees only its own range."""
    edge = -20 if z.dtype is dtypes.float64 else -10
    left = ops.Minimum(z, edge)
    inverse = 1 / ops.Square(left)
    series = inverse * (-1 + inverse * (3 + inverse * (-15 + inverse * (105 - inverse * 945))))
    tail = -0.5 * ops.Square(left) - ops.Log(-left) - _HALF_LOG_TAU + ops.Log1p(series)
    middle, right = ops.Log(_normal_cdf(ops.Maximum(z, edge))), ops.Log1p(-_normal_cdf(-ops.Maximum(z, 0)))
    return ops.SelectV2(z > 0, right, ops.SelectV2(z > edge, middle, tail))


class Laplace(_Continuous):
    _parameter_names, _positive = ("loc", "scale"), "scale"

    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Laplace"
    ) -> None:
        self.loc, self.scale = self._take(dict(locals()))

    def _z(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        above_minus_one = -1 + float(dtypes.finfo(self.dtype.storage).epsneg)
        u = sampling.uniform(self._draws_shape(n), above_minus_one, 1.0, self.dtype, seed)
        return self.loc - self.scale * ops.Sign(u) * ops.Log1p(-abs(u))

    def _log_prob(self, x: Tensor) -> Tensor:
        return -abs(self._z(x)) - ops.Log(2 * self.scale)

    def _cdf(self, x: Tensor) -> Tensor:
        return 0.5 - 0.5 * ops.Sign(z := self._z(x)) * ops.Expm1(-abs(z))

    def _log_cdf(self, x: Tensor) -> Tensor:
        return _log_laplace_cdf(self._z(x))

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return _log_laplace_cdf(-self._z(x))

    def _entropy(self) -> Tensor:
        return self._spread(1 + ops.Log(2 * self.scale))

    def _mean(self) -> Tensor:
        return self._spread(self.loc)

    _mode = _mean

    def _stddev(self) -> Tensor:
        return self._spread(math.sqrt(2) * self.scale)


def _log_laplace_cdf(z: Tensor) -> Tensor:
    return ops.SelectV2(z < 0, z - math.log(2), ops.Log1p(-0.5 * ops.Exp(-abs(z))))


class Uniform(_Continuous):
    _parameter_names = "low", "high"

    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        low, self.high = self._take(dict(locals()))
        self.low = self._checked(low, lambda x: x < self.high, "`low` must be below `high`.")

    def range(self, name: str = "range") -> Tensor:
        return self.high - self.low

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self.low + self.range() * sampling.uniform(self._draws_shape(n), dtype=self.dtype, seed=seed)

    def _prob(self, x: Tensor) -> Tensor:
        density = ops.SelectV2((x < self.low) | (x >= self.high), as_tensor(0, self.dtype), 1 / self.range())
        return ops.SelectV2(ops.IsNan(x), x, density)

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.Minimum(ops.Maximum((x - self.low) / self.range(), 0), 1)

    def _entropy(self) -> Tensor:
        return ops.Log(self.range())

    def _mean(self) -> Tensor:
        return (self.low + self.high) / 2

    def _stddev(self) -> Tensor:
        return self.range() / math.sqrt(12)


class Gamma(_Continuous):
    _parameter_names: tuple[str, ...] = ("concentration", "rate")
    _positive = "concentration rate"

    def __init__(
        self,
        concentration: Any,
        rate: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Gamma",
    ) -> None:
        self.concentration, self.rate = self._take(dict(locals()))

    def _supported(self, x: Tensor) -> Tensor:
        return self._checked(x, _is_positive, "A sample must be positive.")

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return sampling.gamma([n], self.concentration, self.rate, self.dtype, seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        x, a = self._supported(x), self.concentration
        return ops.Xlogy(a - 1, x) - self.rate * x - (ops.Lgamma(a) - a * ops.Log(self.rate))

    def _cdf(self, x: Tensor) -> Tensor:
        return ops.Igamma(self.concentration, self.rate * self._supported(x))

    def _entropy(self) -> Tensor:
        a = self.concentration
        return a - ops.Log(self.rate) + ops.Lgamma(a) + (1 - a) * ops.Digamma(a)

    def _mean(self) -> Tensor:
        return self.concentration / self.rate

    def _variance(self) -> Tensor:
        return self.concentration / ops.Square(self.rate)

    def _mode(self) -> Tensor:
        return self._where_defined(self.concentration > 1, (self.concentration - 1) / self.rate, "mode")


class Exponential(Gamma):
    _parameter_names = ("rate",)

    def __init__(
        self, rate: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Exponential"
    ) -> None:
        (self.rate,) = self._take(dict(locals()))
        self.concentration = convert_to_tensor(1, self.dtype)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        tiny = float(dtypes.finfo(self.dtype.storage).tiny)
        return -ops.Log(sampling.uniform(self._draws_shape(n), tiny, 1.0, self.dtype, seed)) / self.rate

    def _log_survival_function(self, x: Tensor) -> Tensor:
        return -self.rate * self._supported(x)


class Beta(_Continuous):
    _parameter_names, _positive = ("concentration1", "concentration0"), "concentration1 concentration0"

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Beta",
    ) -> None:
        self.concentration1, self.concentration0 = self._take(dict(locals()))
        self.total_concentration = self.concentration1 + self.concentration0

    def _pair(self) -> Tensor:
        return ops.Pack([self._spread(self.concentration1), self._spread(self.concentration0)], axis=-1)

    def _supported(self, x: Tensor) -> Tensor:
        return self._checked(x, lambda x: (x > 0) & (x < 1), "A sample must lie between 0 and 1.")

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return Dirichlet(self._pair())._sample_n(n, seed)[..., 0]

    def _log_prob(self, x: Tensor) -> Tensor:
        x, a, b = self._supported(x), self.concentration1, self.concentration0
        return ops.Xlogy(a - 1, x) + ops.Xlog1py(b - 1, -x) - lbeta(self._pair())

    def _cdf(self, x: Tensor) -> Tensor:
        zeros = ops.ZerosLike(self.total_concentration * x)
        return ops.Betainc(self.concentration1 + zeros, self.concentration0 + zeros, x + zeros)

    def _entropy(self) -> Tensor:
        return Dirichlet(self._pair())._entropy()

    def _mean(self) -> Tensor:
        return self.concentration1 / self.total_concentration

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration)

    def _mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return self._where_defined((a > 1) & (b > 1), (a - 1) / (a + b - 2), "mode")


class Dirichlet(_Continuous):
    _parameter_names, _positive, _event_rank = ("concentration",), "concentration", 1

    def __init__(
        self, concentration: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Dirichlet"
    ) -> None:
        (self.concentration,) = self._take(dict(locals()))
        self.total_concentration = reduce_sum(self.concentration, -1)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = sampling.gamma([n], self.concentration, dtype=self.dtype, seed=seed)
        return draws / reduce_sum(draws, -1, keepdims=True)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._checked(x, _is_positive, "A sample must be positive.")
        slack = 10 * float(dtypes.finfo(self.dtype.storage).eps)
        x = self._checked(x, lambda x: abs(reduce_sum(x, -1) - 1) <= 2 * slack, "A sample must sum to 1.")
        return reduce_sum(ops.Xlogy(self.concentration - 1, x), -1) - lbeta(self.concentration)

    def _entropy(self) -> Tensor:
        a = self.concentration
        return lbeta(a) - reduce_sum((a - 1) * self._mean_log(), -1)

    def _mean_log(self) -> Tensor:
        return ops.Digamma(self.concentration) - ops.Digamma(self.total_concentration)[..., None]

    def _mean(self) -> Tensor:
        return self.concentration / self.total_concentration[..., None]

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self._mean()) / (1 + self.total_concentration[..., None])

    def _covariance(self) -> Tensor:
        return covariance_of_shares(self._mean(), self._variance(), 1 / (1 + self.total_concentration))

    def _mode(self) -> Tensor:
        excess = self.concentration - 1
        defined = ops.All(excess > 0, -1, keep_dims=True)
        return self._where_defined(defined, excess / reduce_sum(excess, -1, keepdims=True), "mode")


class StudentT(_Continuous):
    _parameter_names, _positive = ("df", "loc", "scale"), "df"

    def __init__(
        self,
        df: Any,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "StudentT",
    ) -> None:
        self.df, self.loc, self.scale = self._take(dict(locals()))

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        df = self._spread(self.df)
        squares = sampling.gamma([n], 0.5 * df, 0.5, self.dtype, _other_seed(seed))
        draws = sampling.normal(self._draws_shape(n), dtype=self.dtype, seed=seed)
        return draws * ops.Rsqrt(squares / df) * self.scale + self.loc

    def _log_normalizer(self) -> Tensor:
        half = 0.5 * self.df
        return ops.Log(abs(self.scale)) + 0.5 * ops.Log(math.pi * self.df) + ops.Lgamma(half) - ops.Lgamma(half + 0.5)

    def _log_prob(self, x: Tensor) -> Tensor:
        squared = ops.Square((x - self.loc) / self.scale)
        return -0.5 * (self.df + 1) * ops.Log1p(squared / self.df) - self._log_normalizer()

    def _cdf(self, x: Tensor) -> Tensor:
        z = (x - self.loc) / abs(self.scale)
        share = self.df / (ops.Square(z) + self.df)
        tail = 0.5 * ops.Betainc(0.5 * self.df + ops.ZerosLike(share), 0.5 * ops.OnesLike(share), share)
        return ops.SelectV2(z < 0, tail, 1 - tail)

    def _entropy(self) -> Tensor:
        half = 0.5 * self.df
        return self._spread(self._log_normalizer() + (half + 0.5) * (ops.Digamma(half + 0.5) - ops.Digamma(half)))

    def _mean(self) -> Tensor:
        return self._where_defined(self.df > 1, self._spread(self.loc), "mean")

    def _variance(self) -> Tensor:
        finite = ops.Square(self.scale) * self.df / ops.SelectV2(self.df > 2, self.df - 2, ops.OnesLike(self.df))
        variance = ops.SelectV2(self.df > 2, finite, as_tensor(math.inf, self.dtype))
        return self._where_defined(self.df > 1, self._spread(variance), "variance")

    def _mode(self) -> Tensor:
        return ops.Identity(self.loc)


@RegisterKL(Normal, Normal)
def _between_normals(a: Normal, b: Normal, name: Any = None) -> Tensor:
    ratio = ops.Square(a.scale / b.scale)
    return 0.5 * (ops.Square((a.loc - b.loc) / b.scale) + ratio - 1 - ops.Log(ratio))


@RegisterKL(Gamma, Gamma)
def _between_gammas(a: Gamma, b: Gamma, name: Any = None) -> Tensor:
    p, q, ratio = a.concentration, b.concentration, b.rate / a.rate
    return (p - q) * ops.Digamma(p) + ops.Lgamma(q) - ops.Lgamma(p) - q * ops.Log(ratio) + p * (ratio - 1)


@RegisterKL(Dirichlet, Dirichlet)
def _between_dirichlets(a: Dirichlet, b: Dirichlet, name: Any = None) -> Tensor:
    p, q = a.concentration, b.concentration
    return reduce_sum((p - q) * a._mean_log(), -1) - lbeta(p) + lbeta(q)


@RegisterKL(Beta, Beta)
def _between_betas(a: Beta, b: Beta, name: Any = None) -> Tensor:
    return _between_dirichlets(Dirichlet(a._pair()), Dirichlet(b._pair()))
