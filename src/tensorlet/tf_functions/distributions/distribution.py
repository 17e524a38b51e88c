"""What all distributions share: their shapes, the methods that follow from others, and the table of divergences."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import product
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_indices, as_tensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import checked, convert_to_tensor
from tensorlet.tf_functions.array.creation import broadcast_static_shape, get_static_value
from tensorlet.tf_functions.operands import joined

_divergences: dict[tuple[type, type], Callable[..., Tensor]] = {}


class ReparameterizationType:
    """Whether gradients flow from a sample to the parameters."""

    def __init__(self, rep_type: str) -> None:
        self._rep_type = rep_type

    def __repr__(self) -> str:
        return f"<Reparameterization Type: {self._rep_type}>"


FULLY_REPARAMETERIZED = ReparameterizationType("FULLY_REPARAMETERIZED")
NOT_REPARAMETERIZED = ReparameterizationType("NOT_REPARAMETERIZED")


def requiring(value: Tensor, condition: Any, message: str) -> Tensor:
    """`value`, unless the condition fails somewhere, which is an InvalidArgumentError when it is computed."""
    return checked(value, ops.All(ops.Reshape(condition, [-1]), 0), message)


def _lacking(self: Distribution, *_: Any) -> Any:
    raise NotImplementedError(f"{type(self).__name__} does not define this method.")


def _first_of(*ways: Callable[[], Tensor]) -> Tensor:
    for way in ways[:-1]:
        try:
            return way()
        except NotImplementedError:
            pass
    return ways[-1]()


class Distribution:
    """A batch of distributions. As in TensorFlow, a subclass defines `_mean`, `_log_prob`, `_sample_n` and so on."""

    _parameter_names: tuple[str, ...] = ()
    _spans: tuple[Tensor, ...] = ()
    """The tensors whose common shape is that of the batch, followed by the event's."""
    _event_rank = 0

    _sample_n = _log_prob = _prob = _log_cdf = _cdf = _log_survival_function = _survival_function = _lacking
    _entropy = _mean = _quantile = _variance = _stddev = _covariance = _mode = _lacking

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: Mapping[str, Any] | None = None,
        graph_parents: Any = None,
        name: str | None = None,
    ) -> None:
        self.dtype, self.reparameterization_type = dtype, reparameterization_type
        self.validate_args, self.allow_nan_stats = validate_args, allow_nan_stats
        self.parameters = {key: x for key, x in (parameters or {}).items() if key not in ("self", "__class__")}
        self.name = (name or type(self).__name__).removesuffix("/") + "/"

    def copy(self, **override_parameters_kwargs: Any) -> Distribution:
        return type(self)(**self.parameters | override_parameters_kwargs)

    @classmethod
    def param_shapes(cls, sample_shape: Any, name: str = "DistributionParamShapes") -> dict[str, Tensor]:
        """The shapes of the parameters with which `sample()` has this shape."""
        if not cls._parameter_names:
            raise NotImplementedError(f"{cls.__name__} does not define its parameters' shapes.")
        return dict.fromkeys(cls._parameter_names, convert_to_tensor(sample_shape, dtypes.int32))

    @classmethod
    def param_static_shapes(cls, sample_shape: Any) -> dict[str, TensorShape]:
        shapes = {key: get_static_value(shape) for key, shape in cls.param_shapes(sample_shape).items()}
        if any(shape is None for shape in shapes.values()):
            raise ValueError("`sample_shape` must be fully known.")
        return {key: TensorShape(shape) for key, shape in shapes.items()}

    def _whole_shape(self) -> TensorShape:
        return reduce(broadcast_static_shape, [x.shape for x in self._spans]) if self._spans else TensorShape(None)

    def _whole_shape_tensor(self) -> Tensor:
        return reduce(ops.BroadcastArgs, map(ops.Shape, self._spans)) if self._spans else _lacking(self)

    def _batch_shape(self) -> TensorShape:
        return self._whole_shape()[:-1] if self._event_rank else self._whole_shape()

    def _event_shape(self) -> TensorShape:
        if not self._spans:
            return TensorShape(None)
        return self._whole_shape()[-1:].with_rank(1) if self._event_rank else TensorShape([])

    def _batch_shape_tensor(self) -> Tensor:
        return self._whole_shape_tensor()[:-1] if self._event_rank else self._whole_shape_tensor()

    def _event_shape_tensor(self) -> Tensor:
        return self._whole_shape_tensor()[-1:]

    @property
    def batch_shape(self) -> TensorShape:
        return TensorShape(self._batch_shape())

    @property
    def event_shape(self) -> TensorShape:
        return TensorShape(self._event_shape())

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return (
            convert_to_tensor(self.batch_shape) if self.batch_shape.is_fully_defined() else self._batch_shape_tensor()
        )

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Tensor:
        return (
            convert_to_tensor(self.event_shape) if self.event_shape.is_fully_defined() else self._event_shape_tensor()
        )

    def is_scalar_batch(self, name: str = "is_scalar_batch") -> Tensor:
        rank = self.batch_shape.rank
        return ops.Equal(ops.Size(self.batch_shape_tensor()) if rank is None else rank, 0)

    def is_scalar_event(self, name: str = "is_scalar_event") -> Tensor:
        rank = self.event_shape.rank
        return ops.Equal(ops.Size(self.event_shape_tensor()) if rank is None else rank, 0)

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> Tensor:
        """Draws of the shape `sample_shape + batch_shape + event_shape`."""
        leading = ops.Reshape(as_indices(sample_shape), [-1])
        count = ops.Prod(leading, 0)
        draws = self._sample_n(count if (known := get_static_value(count)) is None else int(known), seed)
        result = ops.Reshape(draws, joined(leading, ops.Shape(draws)[1:]))
        if (extents := get_static_value(leading)) is not None:
            result.set_shape(TensorShape(extents) + self.batch_shape + self.event_shape)
        return result

    def _value(self, value: Any) -> Tensor:
        return as_tensor(value, dtype_hint=self.dtype)

    def log_prob(self, value: Any, name: str = "log_prob") -> Tensor:
        x = self._value(value)
        return _first_of(lambda: self._log_prob(x), lambda: ops.Log(self._prob(x)))

    def prob(self, value: Any, name: str = "prob") -> Tensor:
        x = self._value(value)
        return _first_of(lambda: self._prob(x), lambda: ops.Exp(self._log_prob(x)))

    def log_cdf(self, value: Any, name: str = "log_cdf") -> Tensor:
        x = self._value(value)
        return _first_of(lambda: self._log_cdf(x), lambda: ops.Log(self._cdf(x)))

    def cdf(self, value: Any, name: str = "cdf") -> Tensor:
        x = self._value(value)
        return _first_of(lambda: self._cdf(x), lambda: ops.Exp(self._log_cdf(x)))

    def log_survival_function(self, value: Any, name: str = "log_survival_function") -> Tensor:
        x = self._value(value)
        return _first_of(lambda: self._log_survival_function(x), lambda: ops.Log1p(-self.cdf(x)))

    def survival_function(self, value: Any, name: str = "survival_function") -> Tensor:
        x = self._value(value)
        return _first_of(lambda: self._survival_function(x), lambda: 1 - self.cdf(x))

    def quantile(self, value: Any, name: str = "quantile") -> Tensor:
        return self._quantile(self._value(value))

    def entropy(self, name: str = "entropy") -> Tensor:
        return self._entropy()

    def mean(self, name: str = "mean") -> Tensor:
        return self._mean()

    def variance(self, name: str = "variance") -> Tensor:
        return _first_of(self._variance, lambda: ops.Square(self._stddev()))

    def stddev(self, name: str = "stddev") -> Tensor:
        return _first_of(self._stddev, lambda: ops.Sqrt(self._variance()))

    def covariance(self, name: str = "covariance") -> Tensor:
        return self._covariance()

    def mode(self, name: str = "mode") -> Tensor:
        return self._mode()

    def kl_divergence(self, other: Distribution, name: str = "kl_divergence") -> Tensor:
        return kl_divergence(self, other, self.allow_nan_stats)

    def cross_entropy(self, other: Distribution, name: str = "cross_entropy") -> Tensor:
        return self.entropy() + self.kl_divergence(other)

    def _checked(self, value: Tensor, condition: Callable[[Tensor], Any], message: str) -> Tensor:
        """With `validate_args`, a bad parameter or sample is an InvalidArgumentError."""
        return requiring(value, condition(value), message) if self.validate_args else value

    def _spread(self, value: Any) -> Tensor:
        return ops.BroadcastTo(value, self._whole_shape_tensor())

    def _where_defined(self, condition: Tensor, value: Tensor, statistic: str) -> Tensor:
        """NaN where a statistic does not exist, or without `allow_nan_stats` an error."""
        if self.allow_nan_stats:
            return ops.SelectV2(condition, value, as_tensor(float("nan"), value.dtype))
        return requiring(value, condition, f"The {statistic} of {self.name} is undefined for these parameters.")

    def __str__(self) -> str:
        shapes = {"batch_shape": self.batch_shape, "event_shape": self.event_shape}
        known = "".join(f", {key}={shape}" for key, shape in shapes.items() if shape.rank is not None)
        return f'tfp.distributions.{type(self).__name__}("{self.name}"{known}, dtype={self.dtype.name})'

    def __repr__(self) -> str:
        shapes = f"batch_shape={self.batch_shape} event_shape={self.event_shape}"
        return f"<tfp.distributions.{type(self).__name__} {self.name!r} {shapes} dtype={self.dtype.name}>"


class RegisterKL:
    """Decorates the function `(a, b, name=)` that gives the divergence between distributions of two classes."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._key = dist_cls_a, dist_cls_b

    def __call__(self, kl_fn: Any) -> Any:
        if not callable(kl_fn):
            raise TypeError(f"`kl_fn` must be callable, not {kl_fn!r}.")
        if self._key in _divergences:
            raise ValueError(f"A divergence between {self._key} has already been registered.")
        _divergences[self._key] = kl_fn
        return kl_fn


def kl_divergence(distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: Any = None) -> Tensor:
    """The Kullback-Leibler divergence, by the function that is registered for the nearest classes."""
    first, second = type(distribution_a).__mro__, type(distribution_b).__mro__
    found = [pair for pair in product(first, second) if pair in _divergences]
    if not found:
        raise NotImplementedError(f"No divergence is registered between {first[0].__name__} and {second[0].__name__}.")
    nearest = min(found, key=lambda pair: first.index(pair[0]) + second.index(pair[1]))
    result = _divergences[nearest](distribution_a, distribution_b, name=name)
    if allow_nan_stats:
        return result
    return requiring(result := as_tensor(result), ~ops.IsNan(result), "The divergence is NaN.")
