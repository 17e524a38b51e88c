"""Callables that make a variable's first value from its shape. The capitalized ones draw Keras's numbers."""

from __future__ import annotations

import inspect
import math
import random
from typing import Any, Self

import numpy as np

from tensorlet.base import errors, pickles
from tensorlet.core import dtypes
from tensorlet.core.tensors import Tensor
from tensorlet.objects.values import constant
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.operands import DTypeLike, TensorLike
from tensorlet.tf_functions.random import sampling

SHRINKAGE = 0.87962566103423978
"""The deviation of a standard normal that is cut off at 2."""


class Configured:
    """What Keras can save as its own initializer, which it finds again by the class's name."""

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        cls.__name__ = saved_as or cls.__name__

    def get_config(self) -> dict[str, Any]:
        names = [name for name in inspect.signature(type(self)).parameters if hasattr(self, name)]
        return {name: self.dtype.name if name == "dtype" else getattr(self, name) for name in names}  # type: ignore[attr-defined]

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


def check_scaling(scale: float, mode: str, distribution: str) -> None:
    if scale <= 0 or mode not in ("fan_in", "fan_out", "fan_avg"):
        raise ValueError(f"`scale` must be positive and `mode` fan_in, fan_out or fan_avg, not {scale} and {mode!r}.")
    if distribution not in ("uniform", "normal", "truncated_normal", "untruncated_normal"):
        raise ValueError(f"There is no distribution {distribution!r}.")


def check_constant(value: Any) -> None:
    if not (np.isscalar(value) or isinstance(value, list | tuple | np.ndarray)):
        raise TypeError(f"`value` must be a scalar, a list or a NumPy array, not {type(value).__name__}.")


def scaled_variance(shape: list[Any], scale: float, mode: str) -> float:
    fan_in, fan_out = (math.prod(shape[:-2]) * size for size in (shape * 2 or [1, 1])[-2:])
    return scale / max(1, {"fan_in": fan_in, "fan_out": fan_out}.get(mode, (fan_in + fan_out) / 2))


def refuse_partitions(keywords: dict[str, Any]) -> None:
    if given := [name for name, value in keywords.items() if value is not None]:
        raise errors.UnimplementedError(None, None, f"Tensorlet's initializers do not implement {', '.join(given)}")


def part_shape(shape: TensorLike, keywords: dict[str, Any]) -> TensorLike:
    """The shape to make: that of the whole, or of the one part that is asked for."""
    if unknown := keywords.keys() - {"partition_shape", "partition_offset"}:
        raise TypeError(f"An initializer takes no arguments {sorted(unknown)}.")
    return shape if keywords.get("partition_shape") is None else keywords["partition_shape"]


@pickles.stable
class zeros_initializer(Configured, saved_as="Zeros"):
    """Gives zeros."""

    def __call__(self, shape: TensorLike, dtype: DTypeLike = dtypes.float32, **kwargs: Any) -> Tensor:
        shape = part_shape(shape, kwargs)
        return creation.zeros(shape, dtype or dtypes.float32)


@pickles.stable
class ones_initializer(Configured, saved_as="Ones"):
    """Gives ones."""

    def __call__(self, shape: TensorLike, dtype: DTypeLike = dtypes.float32, **kwargs: Any) -> Tensor:
        shape = part_shape(shape, kwargs)
        return creation.ones(shape, dtype or dtypes.float32)


@pickles.stable
class constant_initializer(Configured, saved_as="Constant"):
    """Gives a value, repeated or reshaped."""

    def __init__(self, value: int = 0, support_partition: bool = False) -> None:
        check_constant(value)
        self.value = value

    def __call__(self, shape: TensorLike, dtype: DTypeLike = None, **kwargs: Any) -> Tensor:
        refuse_partitions(kwargs)
        return constant(self.value, dtype, shape)


@pickles.stable
class random_normal_initializer(Configured, saved_as="RandomNormal"):
    """Gives normal random numbers: with a seed, the same ones each time."""

    def __init__(self, mean: TensorLike = 0.0, stddev: TensorLike = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def __call__(self, shape: TensorLike, dtype: DTypeLike = dtypes.float32, **kwargs: Any) -> Tensor:
        shape = part_shape(shape, kwargs)
        return sampling.draw_normal(
            sampling.repeatable(self.seed), shape, self.mean, self.stddev, dtype or dtypes.float32, None
        )


@pickles.stable
class random_uniform_initializer(Configured, saved_as="RandomUniform"):
    """Gives uniform random numbers: with a seed, the same ones each time."""

    def __init__(self, minval: TensorLike = -0.05, maxval: TensorLike = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def __call__(self, shape: TensorLike, dtype: DTypeLike = dtypes.float32, **kwargs: Any) -> Tensor:
        shape = part_shape(shape, kwargs)
        return sampling.draw_uniform(
            sampling.repeatable(self.seed), shape, self.minval, self.maxval, dtype or dtypes.float32, None
        )


@pickles.stable
class VarianceScaling(Configured):
    """Gives random numbers whose variance is `scale` over the inputs, the outputs or their mean. Calls repeat them."""

    def __init__(
        self,
        scale: TensorLike = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
    ) -> None:
        check_scaling(scale, mode, distribution)
        self.scale, self.mode, self.distribution = scale, mode, distribution
        self.seed = random.randint(1, 10**9) if seed is None else seed

    def __call__(self, shape: TensorLike, dtype: DTypeLike = None) -> Tensor:
        shape, seed, dtype = list(shape), [self.seed, 0], dtype or dtypes.float32
        variance = scaled_variance(shape, self.scale, self.mode)
        if self.distribution == "uniform":
            return sampling.stateless_uniform(shape, seed, -math.sqrt(3 * variance), math.sqrt(3 * variance), dtype)
        if self.distribution == "untruncated_normal":
            return sampling.stateless_normal(shape, seed, 0.0, math.sqrt(variance), dtype)
        return sampling.stateless_truncated_normal(shape, seed, 0.0, math.sqrt(variance) / SHRINKAGE, dtype)


class GlorotUniform(VarianceScaling):
    """Uniform, with a variance of 2 over the inputs and outputs."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed)


class GlorotNormal(VarianceScaling):
    """Truncated normal, with a variance of 2 over the inputs and outputs."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed)


class HeUniform(VarianceScaling):
    """Uniform, with a variance of 2 over the inputs."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(2.0, "fan_in", "uniform", seed)


class HeNormal(VarianceScaling):
    """Truncated normal, with a variance of 2 over the inputs."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(2.0, "fan_in", "truncated_normal", seed)


Zeros, Ones = zeros_initializer, ones_initializer
