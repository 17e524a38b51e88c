"""Random tensors, from an op's own stream or from a seed tensor, and dropout."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_tensor, as_tensors
from tensorlet.core.dispatch import state
from tensorlet.core.dtypes import as_dtype
from tensorlet.core.operators import AnyTensor
from tensorlet.core.raw import ops
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.objects.graphs.seeds import seed_attrs
from tensorlet.objects.ragged import map_values
from tensorlet.objects.values import convert_to_tensor
from tensorlet.ops.random.distributions import AUTO_SELECT, PHILOX, THREEFRY
from tensorlet.ops.random.philox import SEED_MIXER
from tensorlet.tf_functions.operands import DTypeLike, TensorLike, extent, is_composite

Draw = Callable[..., Tensor]
"""Takes the name of a stateless op, a shape, the op's further inputs and its attrs, and draws from some stream."""

_FIRST_WORD = 498247692
"""What TensorFlow puts before a seed of two integers to make one of three."""

_WITH_OWN_STREAM = {
    "StatelessRandomUniformV2": "RandomUniform",
    "StatelessRandomUniformIntV2": "RandomUniformInt",
    "StatelessRandomNormalV2": "RandomStandardNormal",
    "StatelessTruncatedNormalV2": "TruncatedNormal",
}


def keyed(key: TensorLike, counter: TensorLike, alg: TensorLike) -> Draw:
    return lambda op, shape, *rest, **attrs: getattr(ops, op)(shape, key, counter, alg, *rest, **attrs)


def _stateful(seed: int | None) -> Draw:
    seeds = seed_attrs(seed)
    if seed is None and seeds["seed2"] and state.graph is None:
        # These seeds will not come again, so the same numbers are drawn without keeping a stream for them.
        return keyed(np.array([seeds["seed"]], np.uint64), np.array([0, seeds["seed2"]], np.uint64), PHILOX)
    return lambda op, *inputs, **attrs: getattr(ops, _WITH_OWN_STREAM[op])(*inputs, **attrs, **seeds)


def algorithm(alg: Any) -> int:
    """The number of an algorithm that is given by name, number or enum."""
    alg = "auto_select" if alg is None else getattr(alg, "value", alg)
    names = {"auto_select": AUTO_SELECT, "philox": PHILOX, "threefry": THREEFRY}
    number = names.get(alg.lower(), 0) if isinstance(alg, str) else int(alg)
    if number not in names.values():
        raise ValueError(f"`alg` must be one of {list(names)}, not {alg!r}.")
    return number


def _stateless(seed: TensorLike, alg: Any = None) -> Draw:
    if (number := algorithm(alg)) == THREEFRY:  # which only a function with `jit_compile=True` can draw from
        key = ops.Bitcast(ops.Cast(seed, DstT=dtypes.uint32)[None], type=dtypes.uint64)
        return keyed(key, as_tensor([0], dtypes.uint64), number)
    if number == PHILOX:  # unlike the op below, this takes all of a seed's bits under XLA too
        mixer = keyed(as_tensor([SEED_MIXER], dtypes.uint64), ops.Cast(seed, DstT=dtypes.uint64), number)
        words = mixer("StatelessRandomUniformFullIntV2", [2], dtype=dtypes.uint64)
        return keyed(words[:1], words * np.array([0, 1], np.uint64), number)
    key, counter = ops.StatelessRandomGetKeyCounter(seed)
    return keyed(key, counter, number)


def repeatable(seed: int | None) -> Draw:
    """The stream of an initializer, which starts afresh each time if there is a seed."""
    return _stateful(None) if seed is None else _stateless([seed, 0])


def draw_uniform(
    draw: Draw, shape: TensorLike, minval: TensorLike, maxval: TensorLike, dtype: DTypeLike, name: str | None
) -> Tensor:
    dtype = as_dtype(dtype)
    if dtype.is_integer:
        if minval is None and maxval is None:
            return draw("StatelessRandomUniformFullIntV2", shape, dtype=dtype, name=name)
        if minval is None or maxval is None:
            raise ValueError(f"Random integers of {dtype.name} need both `minval` and `maxval`.")
        return draw("StatelessRandomUniformIntV2", shape, as_tensor(minval, dtype), as_tensor(maxval, dtype), name=name)
    if not dtype.is_floating:
        raise ValueError(f"`dtype` must be a float or integer type, not {dtype.name}.")
    if maxval is None and isinstance(minval, int) and minval == 0:
        return draw("StatelessRandomUniformV2", shape, dtype=dtype, name=name)
    low, high = as_tensor(minval, dtype), as_tensor(1 if maxval is None else maxval, dtype)
    return ops.AddV2(draw("StatelessRandomUniformV2", shape, dtype=dtype) * (high - low), low, name=name)


def draw_normal(
    draw: Draw,
    shape: TensorLike,
    mean: TensorLike,
    stddev: TensorLike,
    dtype: DTypeLike,
    name: str | None,
    truncated: bool = False,
) -> Tensor:
    standard = draw("StatelessTruncatedNormalV2" if truncated else "StatelessRandomNormalV2", shape, dtype=dtype)
    return ops.AddV2(standard * as_tensor(stddev, dtype), as_tensor(mean, dtype), name=name)


def uniform(
    shape: TensorLike,
    minval: TensorLike = 0,
    maxval: Any = None,
    dtype: DTypeLike = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Uniform numbers from `minval` up to but without `maxval`, which for floats defaults to 1."""
    return draw_uniform(_stateful(seed), shape, 0 if minval is None else minval, maxval, dtype, name)


def normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers."""
    return draw_normal(_stateful(seed), shape, mean, stddev, dtype, name)


def truncated_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers, within two standard deviations."""
    return draw_normal(_stateful(seed), shape, mean, stddev, dtype, name, True)


def shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """Shuffles along the first axis."""
    return ops.RandomShuffle(value, name=name, **seed_attrs(seed))


def categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    dtype: DTypeLike = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws class numbers for each row of logits."""
    return ops.Multinomial(logits, num_samples, output_dtype=dtype, name=name, **seed_attrs(seed))


def poisson(
    shape: TensorLike,
    lam: TensorLike,
    dtype: DTypeLike = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws `shape` counts for each rate in `lam`."""
    return ops.RandomPoissonV2(shape, lam, dtype=dtype, name=name, **seed_attrs(seed))


def gamma(
    shape: TensorLike,
    alpha: TensorLike,
    beta: Any = None,
    dtype: DTypeLike = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws `shape` numbers from each gamma distribution of concentration `alpha` and rate `beta`."""
    alpha, beta = as_tensor(alpha, dtype), as_tensor(1 if beta is None else beta, dtype)
    return _rated(ops.RandomGamma(shape, alpha + ops.ZerosLike(beta), **seed_attrs(seed)), beta, name)


def _rated(samples: Tensor, beta: Tensor, name: str | None) -> Tensor:
    return ops.Maximum(samples / beta, dtypes.finfo(samples.dtype.storage).tiny, name=name)


def stateless_uniform(
    shape: TensorLike,
    seed: TensorLike,
    minval: TensorLike = 0,
    maxval: Any = None,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """`uniform`, decided by a seed of two integers."""
    return draw_uniform(_stateless(seed, alg), shape, minval, maxval, dtype, name)


def stateless_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """`normal`, decided by a seed of two integers."""
    return draw_normal(_stateless(seed, alg), shape, mean, stddev, dtype, name)


def stateless_truncated_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """`truncated_normal`, decided by a seed of two integers."""
    return draw_normal(_stateless(seed, alg), shape, mean, stddev, dtype, name, True)


def stateless_parameterized_truncated_normal(
    shape: TensorLike,
    seed: TensorLike,
    means: TensorLike = 0.0,
    stddevs: TensorLike = 1.0,
    minvals: TensorLike = -2.0,
    maxvals: TensorLike = 2.0,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers within bounds. The parameters broadcast to the end of `shape`."""
    return ops.StatelessParameterizedTruncatedNormal(shape, seed, means, stddevs, minvals, maxvals, name=name)


def stateless_categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    dtype: DTypeLike = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """`categorical`, decided by a seed of two integers."""
    return ops.StatelessMultinomial(logits, num_samples, seed, output_dtype=dtype, name=name)


def stateless_poisson(
    shape: TensorLike, seed: TensorLike, lam: TensorLike, dtype: DTypeLike = dtypes.int32, name: str | None = None
) -> Tensor:
    """Poisson counts of the whole `shape`, decided by a seed of two integers."""
    return ops.StatelessRandomPoisson(shape, seed, lam, dtype=dtype, name=name)


def stateless_binomial(
    shape: TensorLike,
    seed: TensorLike,
    counts: TensorLike,
    probs: TensorLike,
    output_dtype: DTypeLike = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Binomial counts, decided by a seed of two integers."""
    return ops.StatelessRandomBinomial(shape, seed, *as_tensors(probs, counts)[::-1], dtype=output_dtype, name=name)


def stateless_gamma(
    shape: TensorLike,
    seed: TensorLike,
    alpha: TensorLike,
    beta: Any = None,
    dtype: DTypeLike = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Gamma-distributed numbers of the whole `shape`, decided by a seed of two integers."""
    alpha, beta = as_tensor(alpha, dtype), as_tensor(1 if beta is None else beta, dtype)
    return _rated(_stateless(seed)("StatelessRandomGammaV3", shape, alpha + ops.ZerosLike(beta)), beta, name)


def split(seed: TensorLike, num: TensorLike = 2, alg: str = "auto_select") -> Tensor:
    """`num` new seeds for the stateless functions."""
    seed = as_tensor(seed)
    return stateless_uniform([num, 2], seed, None, None, seed.dtype, alg=alg)


def fold_in(seed: TensorLike, data: TensorLike, alg: str = "auto_select") -> Tensor:
    """A new seed for the stateless functions, from an old one and an integer."""
    data = as_tensor(data)
    return ops.Pack([stateless_uniform([], seed, None, None, data.dtype, alg=alg), data])


stateless_split, stateless_fold_in = split, fold_in


def stateless_shuffle(value: TensorLike, seed: TensorLike, alg: str = "auto_select", name: str | None = None) -> Tensor:
    """`shuffle`, decided by a seed of two integers."""
    return _stateless(seed, alg)("StatelessShuffle", value, name=name)


def index_shuffle(index: TensorLike, seed: TensorLike, max_index: TensorLike) -> Tensor:
    """Where `index` goes in a permutation of 0 to `max_index`, which a seed of two integers decides."""
    seed = as_tensor(seed)
    return ops.RandomIndexShuffle(index, ops.ConcatV2([ops.ZerosLike(seed[:1]) + _FIRST_WORD, seed], 0), max_index)


def dropout(
    x: TensorLike, rate: TensorLike, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Zeroes a share `rate` of the elements, and scales up the rest to keep the expected sum."""
    if isinstance(rate, int | float | np.number) and rate == 0:
        seed_attrs(seed)  # later ops get the same seeds whatever the rate
    return general_dropout(x, rate, partial(uniform, seed=seed), noise_shape, name)


def stateless_dropout(
    x: TensorLike,
    rate: TensorLike,
    seed: TensorLike,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout`, decided by a seed of two integers."""
    return general_dropout(x, rate, partial(stateless_uniform, seed=seed, alg=rng_alg), noise_shape, name)


def general_dropout(
    x: TensorLike,
    rate: TensorLike,
    uniform_sampler: Callable[..., Any],
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """`dropout`, decided by the numbers that `uniform_sampler(shape, dtype)` gives."""
    if is_composite(x):
        if noise_shape is not None:
            raise ValueError("Dropout of a ragged tensor takes no `noise_shape`.")
        return map_values(x, lambda values: general_dropout(values, rate, uniform_sampler, None, name))
    x = convert_to_tensor(x)
    if not x.dtype.is_floating:
        raise ValueError(f"`x` must be floats, not {x.dtype.name}.")
    if isinstance(rate, AnyTensor):
        rate = as_tensor(rate, x.dtype)
        rate.shape.assert_has_rank(0)
    elif not (isinstance(rate, int | float | np.number) and 0 <= rate < 1):
        raise ValueError(f"`rate` must be a scalar tensor or a float in the range [0, 1), not {rate!r}.")
    elif rate == 0:
        return x
    scaled = x / (1 - rate) if isinstance(rate, Tensor) else x * (1 / (1 - rate))
    if noise_shape is None:
        noise_shape = ops.Shape(x)
    elif isinstance(noise_shape, list | tuple | TensorShape):
        noise_shape = [extent(x, axis) if size is None else size for axis, size in enumerate(noise_shape)]
    result = ops.SelectV2(uniform_sampler(shape=noise_shape, dtype=x.dtype) >= rate, scaled, 0, name=name)
    if state.graph is not None:
        result.set_shape(x.shape)
    return result
