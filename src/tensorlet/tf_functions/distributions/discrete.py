"""Distributions over classes and counts."""

from __future__ import annotations

from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.arithmetic import cast
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import convert_to_tensor
from tensorlet.tf_functions.array.creation import one_hot
from tensorlet.tf_functions.distributions.continuous import Dirichlet, covariance_of_shares
from tensorlet.tf_functions.distributions.distribution import NOT_REPARAMETERIZED, Distribution, RegisterKL
from tensorlet.tf_functions.math.numbers import lbeta
from tensorlet.tf_functions.math.reductions import reduce_max, reduce_sum
from tensorlet.tf_functions.nn.activations import log_softmax, softmax
from tensorlet.tf_functions.operands import joined
from tensorlet.tf_functions.random import sampling


def _is_count(x: Tensor) -> Tensor:
    return (x >= 0) & ops.Equal(x, ops.Floor(x)) if x.dtype.is_floating else x >= 0


class _Discrete(Distribution):
    def _take(self, given: dict[str, Any], of_classes: bool) -> tuple[Tensor, Tensor]:
        """The logits and the probabilities, of which a constructor was given one."""
        logits, probs = given["logits"], given["probs"]
        if (logits is None) == (probs is None):
            raise ValueError("Give either `logits` or `probs`.")
        x = convert_to_tensor(probs if logits is None else logits)
        if not x.dtype.is_floating:
            raise TypeError(f"Logits and probabilities are floats, not {x.dtype.name}.")
        options = given["validate_args"], given["allow_nan_stats"], given, None, given["name"]
        Distribution.__init__(self, dtypes.as_dtype(given.get("dtype", x.dtype)), NOT_REPARAMETERIZED, *options)
        if of_classes and x.shape.with_rank_at_least(1)[-1] in (0, 1) and self.validate_args:
            raise ValueError("There must be at least 2 classes.")
        if logits is not None:
            return x, softmax(x) if of_classes else ops.Sigmoid(x)
        x = self._checked(x, lambda x: (x >= 0) & (x <= 1), "Probabilities lie between 0 and 1.")
        if not of_classes:
            return ops.Log(x) - ops.Log1p(-x), x
        slack = 20 * float(dtypes.finfo(x.dtype.storage).eps)
        x = self._checked(x, lambda x: abs(reduce_sum(x, -1) - 1) <= slack, "Probabilities sum to 1.")
        return ops.Log(x), x

    def _value(self, value: Any) -> Tensor:
        return self._checked(super()._value(value), _is_count, "A sample must be a whole number, 0 or more.")


class Bernoulli(_Discrete):
    _parameter_names = ("logits",)

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Bernoulli",
    ) -> None:
        self.logits, self.probs = self._take(dict(locals()), of_classes=False)
        self._spans = (self.logits,)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        draws = sampling.uniform(joined([n], self.batch_shape_tensor()), dtype=self.probs.dtype, seed=seed)
        return cast(draws < self.probs, self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        x = self._checked(cast(x, self.logits.dtype), lambda x: x <= 1, "A sample must be 0 or 1.")
        return -ops.MulNoNan(ops.Softplus(-self.logits), x) - ops.MulNoNan(ops.Softplus(self.logits), 1 - x)

    def _entropy(self) -> Tensor:
        return -self._log_prob(ops.Sigmoid(self.logits))

    def _mean(self) -> Tensor:
        return ops.Identity(self.probs)

    def _variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def _mode(self) -> Tensor:
        return cast(self.probs > 0.5, self.dtype)


def _classes_drawn(logits: Tensor, n: Any, seed: int | None) -> Tensor:
    """Of the shape `[n, *logits.shape[:-1]]`."""
    sizes = ops.Shape(logits)
    draws = sampling.categorical(ops.Reshape(logits, [-1, sizes[-1]]), n, dtypes.int64, seed)
    return ops.Reshape(ops.Transpose(draws, [1, 0]), joined([n], sizes[:-1]))


class Categorical(_Discrete):
    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = dtypes.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Categorical",
    ) -> None:
        self.logits, self.probs = self._take(dict(locals()), of_classes=True)
        self._spans, self._event_rank = (self.logits,), 1
        known = self.logits.shape[-1]
        self.event_size = ops.Shape(self.logits)[-1] if known is None else convert_to_tensor(known)

    def _event_shape(self) -> TensorShape:
        return TensorShape([])

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return cast(_classes_drawn(self.logits, n, seed), self.dtype)

    def _log_prob(self, x: Tensor) -> Tensor:
        shape = ops.BroadcastArgs(ops.Shape(x), self.batch_shape_tensor())
        logits = ops.Reshape(ops.BroadcastTo(self.logits, joined(shape, [self.event_size])), [-1, self.event_size])
        classes = ops.Reshape(ops.BroadcastTo(cast(x, dtypes.int64), shape), [-1])
        return ops.Reshape(-ops.SparseSoftmaxCrossEntropyWithLogits(logits, classes)[0], shape)

    def _cdf(self, x: Tensor) -> Tensor:
        """As in TensorFlow, the probability of the classes before `x`."""
        before = cast(ops.Range(0, self.event_size, 1), x.dtype) < x[..., None]
        return reduce_sum(self.probs * cast(before, self.probs.dtype), -1)

    def _entropy(self) -> Tensor:
        return -reduce_sum(ops.MulNoNan(log_softmax(self.logits), self.probs), -1)

    def _mode(self) -> Tensor:
        return cast(ops.ArgMax(self.logits, -1), self.dtype)


class _Counts(_Discrete):
    """Vectors of counts that sum to `total_count`."""

    _event_rank = 1

    def _count(self, total_count: Any, shares: Tensor) -> None:
        total = convert_to_tensor(total_count, dtype_hint=self.dtype)
        self.total_count = self._checked(total, _is_count, "`total_count` must be a whole number, 0 or more.")
        self._spans = shares, self.total_count[..., None]

    def _log_orders(self, counts: Tensor) -> Tensor:
        """In how many orders the counts can come about."""
        counts = self._checked(
            counts, lambda x: ops.Equal(reduce_sum(x, -1), self.total_count), "The counts must sum to `total_count`."
        )
        return ops.Lgamma(self.total_count + 1) - reduce_sum(ops.Lgamma(counts + 1), -1)

    def _tally(self, logits: Tensor, seed: int | None) -> Tensor:
        """Draws as often as the largest total says, and counts for each row only as many as its own does."""
        most = cast(reduce_max(self.total_count), dtypes.int32)
        classes = _classes_drawn(logits, most, seed)
        turns = ops.Reshape(ops.Range(0, most, 1), joined([most], ops.OnesLike(ops.Shape(classes)[1:])))
        counted = ops.SelectV2(turns < cast(self.total_count, dtypes.int32), classes, -1)
        return reduce_sum(one_hot(counted, ops.Shape(logits)[-1], dtype=self.dtype), 0)


class Multinomial(_Counts):
    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Multinomial",
    ) -> None:
        self.logits, self.probs = self._take(dict(locals()), of_classes=True)
        self._count(total_count, self.logits)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        return self._tally(ops.BroadcastTo(self.logits, joined([n], self._whole_shape_tensor())), seed)

    def _log_prob(self, x: Tensor) -> Tensor:
        return reduce_sum(ops.MulNoNan(log_softmax(self.logits), x), -1) + self._log_orders(x)

    def _mean(self) -> Tensor:
        return self.total_count[..., None] * self.probs

    def _variance(self) -> Tensor:
        return self._mean() * (1 - self.probs)

    def _covariance(self) -> Tensor:
        return covariance_of_shares(self.probs, self._variance(), self.total_count)


class DirichletMultinomial(_Counts):
    def __init__(
        self,
        total_count: Any,
        concentration: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "DirichletMultinomial",
    ) -> None:
        given = dict(locals())
        self._prior = prior = Dirichlet(concentration, validate_args)
        super().__init__(prior.dtype, NOT_REPARAMETERIZED, validate_args, allow_nan_stats, given, None, name)
        self.concentration, self.total_concentration = prior.concentration, prior.total_concentration
        self._count(total_count, self.concentration)

    def _sample_n(self, n: Any, seed: int | None = None) -> Tensor:
        shares = sampling.gamma([n], self._spread(self.concentration), dtype=self.dtype, seed=seed)
        return ops.StopGradient(self._tally(ops.Log(shares), None if seed is None else seed + 1))

    def _log_prob(self, x: Tensor) -> Tensor:
        return lbeta(self.concentration + x) - lbeta(self.concentration) + self._log_orders(x)

    def _mean(self) -> Tensor:
        return self.total_count[..., None] * self._prior.mean()

    def _scale(self) -> Tensor:
        return self.total_count * (self.total_count + self.total_concentration) / (1 + self.total_concentration)

    def _variance(self) -> Tensor:
        return self._scale()[..., None] * self._prior.mean() * (1 - self._prior.mean())

    def _covariance(self) -> Tensor:
        return covariance_of_shares(self._prior.mean(), self._variance(), self._scale())


@RegisterKL(Bernoulli, Bernoulli)
def _between_bernoullis(a: Bernoulli, b: Bernoulli, name: Any = None) -> Tensor:
    return -b._log_prob(ops.Sigmoid(a.logits)) - a.entropy()


@RegisterKL(Categorical, Categorical)
def _between_categoricals(a: Categorical, b: Categorical, name: Any = None) -> Tensor:
    return reduce_sum(ops.MulNoNan(log_softmax(a.logits) - log_softmax(b.logits), softmax(a.logits)), -1)
