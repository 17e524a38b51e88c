"""Version 1's initializers. Each has a dtype of its own, and draws from an op's stream as `tf.random.uniform` does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects import values
from tensorlet.tf_functions.array import creation
from tensorlet.tf_functions.operands import DTypeLike, TensorLike
from tensorlet.tf_functions.random import sampling
from tensorlet.tf_functions.random.initializers import (
    SHRINKAGE,
    Configured,
    check_constant,
    check_scaling,
    scaled_variance,
)

_FLOAT = dtypes.float32


class _Initializer(Configured):
    _floats_only = True

    def __init__(self, dtype: DTypeLike = _FLOAT) -> None:
        self.dtype = dtypes.as_dtype(dtype)
        if self._floats_only and not self.dtype.is_floating:
            raise ValueError(f"`dtype` must be a float type, not {self.dtype.name}.")

    def __call__(self, shape: TensorLike, dtype: DTypeLike = None, partition_info: Any = None) -> Tensor:
        if partition_info is not None and isinstance(self, variance_scaling | identity):  # they go by the whole shape
            return ops.Slice(self(partition_info.full_shape, dtype), partition_info.var_offset, shape)
        return self._make(shape, dtypes.as_dtype(dtype or self.dtype))

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        raise NotImplementedError


class zeros(_Initializer, saved_as="Zeros"):
    """Gives zeros."""

    _floats_only = False
    _make = staticmethod(creation.zeros)


class ones(_Initializer, saved_as="Ones"):
    """Gives ones."""

    _floats_only = False
    _make = staticmethod(creation.ones)


class constant(_Initializer, saved_as="Constant"):
    """Gives values, of which the last is repeated as often as needed."""

    _floats_only = False

    def __init__(self, value: Any = 0, dtype: DTypeLike = _FLOAT) -> None:
        super().__init__(dtype)
        check_constant(value)
        self.value = value

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        array = np.asarray(self.value, dtype.storage)
        if array.size == 1:
            return creation.fill(shape, array.reshape(()))
        if (missing := math.prod(shape) - array.size) < 0:
            raise ValueError(f"{array.size} values are too many for the shape {shape}.")
        return values.constant(np.pad(array.ravel(), (0, missing), "edge"), dtype, shape)


class random_uniform(_Initializer, saved_as="RandomUniform"):
    """Gives uniform random numbers."""

    _floats_only = False

    def __init__(self, minval: Any = 0.0, maxval: Any = None, seed: Any = None, dtype: DTypeLike = _FLOAT) -> None:
        super().__init__(dtype)
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return sampling.uniform(shape, self.minval, self.maxval, dtype, self.seed)


class random_normal(_Initializer, saved_as="RandomNormal"):
    """Gives normal random numbers."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: DTypeLike = _FLOAT) -> None:
        super().__init__(dtype)
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return sampling.normal(shape, self.mean, self.stddev, dtype, self.seed)


class truncated_normal(random_normal, saved_as="TruncatedNormal"):
    """Gives normal random numbers within two deviations of the mean."""

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        return sampling.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class uniform_unit_scaling(_Initializer, saved_as="UniformUnitScaling"):
    """Gives uniform random numbers that keep the variance of a product with them, times `factor` squared."""

    def __init__(self, factor: float = 1.0, seed: Any = None, dtype: DTypeLike = _FLOAT) -> None:
        super().__init__(dtype)
        self.factor, self.seed = factor, seed

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        limit = self.factor * math.sqrt(3 / max(math.prod(shape[:-1]), 1))
        return sampling.uniform(shape, -limit, limit, dtype, self.seed)


class variance_scaling(_Initializer, saved_as="VarianceScaling"):
    """Gives random numbers whose variance is `scale` over the inputs, the outputs or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Any = None,
        dtype: DTypeLike = _FLOAT,
    ) -> None:
        super().__init__(dtype)
        self.scale, self.mode, self.distribution, self.seed = scale, mode, distribution.lower(), seed
        check_scaling(scale, mode, self.distribution)

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        variance = scaled_variance(TensorShape(shape).as_list(), self.scale, self.mode)
        if self.distribution == "uniform":
            return sampling.uniform(shape, -math.sqrt(3 * variance), math.sqrt(3 * variance), dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return sampling.normal(shape, 0.0, math.sqrt(variance), dtype, self.seed)
        return sampling.truncated_normal(shape, 0.0, math.sqrt(variance) / SHRINKAGE, dtype, self.seed)


class glorot_uniform(variance_scaling, saved_as="GlorotUniform"):
    """Uniform, with a variance of 2 over the inputs and outputs."""

    def __init__(self, seed: Any = None, dtype: DTypeLike = _FLOAT) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class glorot_normal(variance_scaling, saved_as="GlorotNormal"):
    """Truncated normal, with a variance of 2 over the inputs and outputs."""

    def __init__(self, seed: Any = None, dtype: DTypeLike = _FLOAT) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


class orthogonal(_Initializer, saved_as="Orthogonal"):
    """Gives a random matrix with orthogonal rows or columns, whose rows are all axes but the last."""

    def __init__(self, gain: float = 1.0, seed: Any = None, dtype: DTypeLike = _FLOAT) -> None:
        super().__init__(dtype)
        self.gain, self.seed = gain, seed

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        sizes: list[Any] = TensorShape(shape).with_rank_at_least(2).as_list()
        *leading, columns = sizes
        rows = math.prod(leading)
        q, r = ops.Qr(sampling.normal([max(rows, columns), min(rows, columns)], dtype=dtype, seed=self.seed))
        q *= ops.Sign(ops.DiagPart(r))
        return self.gain * ops.Reshape(ops.Transpose(q, [1, 0]) if rows < columns else q, [*leading, columns])


class identity(_Initializer, saved_as="Identity"):
    """Gives a matrix with `gain` on its diagonal."""

    def __init__(self, gain: float = 1.0, dtype: DTypeLike = _FLOAT) -> None:
        super().__init__(dtype)
        self.gain = gain

    def _make(self, shape: Any, dtype: dtypes.DType) -> Tensor:
        rows, columns = TensorShape(shape).with_rank(2).as_list()
        return self.gain * creation.eye(rows, columns, dtype=dtype)


def _variant(scale: float, distribution: str) -> Any:
    return lambda seed=None: variance_scaling(scale, "fan_in", distribution, seed)


he_normal, he_uniform = _variant(2.0, "truncated_normal"), _variant(2.0, "uniform")
lecun_normal, lecun_uniform = _variant(1.0, "truncated_normal"), _variant(1.0, "uniform")
