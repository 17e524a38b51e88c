"""Samplers that take a varying amount of the random stream. Each consumes it as TensorFlow's CPU kernel does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from tensorlet.base import cancellation, limits, special
from tensorlet.base.timeouts import interruptible
from tensorlet.compiler.routines.random import swap_in_turn
from tensorlet.core.arrays import invalid
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.ops.random.philox import (
    BLOCKS_PER_OUTPUT,
    FLOAT64,
    UINT32,
    UINT64,
    Stream,
    bits,
    normal,
    per_block,
    uniform,
)

_PIECE = 1 << 16
_FEW_BLOCKS = 256
"""For so few, drawing more than is needed costs less than another round."""

Draw = Callable[[np.ndarray], np.ndarray]
"""Gives the next number of each of the lanes listed."""


def _in_pieces(sampler: Callable[[Stream, np.ndarray], np.ndarray], stream: Stream, values: np.ndarray) -> np.ndarray:
    """For results that each have their own stretch of the stream. The arrays of a piece's rounds stay in the cache."""
    pieces = []
    for start in range(0, max(values.size, 1), _PIECE):
        cancellation.poll()
        own = stream.skip(NUMPY, np.array([start * BLOCKS_PER_OUTPUT], UINT64)) if start else stream
        pieces.append(sampler(own, values[start : start + _PIECE]))
    return np.concatenate(pieces)


@interruptible
def truncated_normal(stream: Stream, count: int, dtype: np.dtype) -> np.ndarray:
    """Each block's worth of results has its own stretch of the stream, and takes from it the first values below 2."""
    width = per_block(dtype)
    limits.check_shape([count], dtype.itemsize)
    result = np.empty((-(-count // width), width), dtype)
    filled, waiting = np.zeros(len(result), np.intp), np.arange(len(result))
    attempt = 0
    while waiting.size:
        tries = 1 if waiting.size > _FEW_BLOCKS else 4
        offsets = waiting[:, None] * (width * BLOCKS_PER_OUTPUT // 4) + np.arange(attempt, attempt + tries)
        values = normal(NUMPY, stream.blocks(NUMPY, offsets.ravel().astype(UINT64)), dtype).reshape(waiting.size, -1)
        inside = np.abs(values) < 2
        if not attempt and tries == 1:  # which most blocks pass whole
            result[:], waiting = values, np.flatnonzero(~reduce(np.logical_and, inside.T))
            values, inside = values[waiting], inside[waiting]
        places = filled[waiting, None] + np.cumsum(inside, axis=1)
        rows, columns = np.nonzero(inside & (places <= width))
        result[waiting[rows], places[rows, columns] - 1] = values[rows, columns]
        filled[waiting] = places[:, -1]
        waiting, attempt = waiting[places[:, -1] < width], attempt + tries
    return result.reshape(-1)[:count]


@interruptible
def normal_between(stream: Stream, *operands: np.ndarray) -> np.ndarray:
    """Takes means, deviations, lows and highs of one shape. Rejection sampling, with the proposal that suits each."""
    mean, deviation, low, high = (x.astype(FLOAT64).reshape(-1) for x in operands)
    if not ((deviation > 0) & (low < high) & np.isfinite(mean) & np.isfinite(deviation)).all():
        raise invalid("Invalid parameters: each needs a finite mean, a positive stddev and minval < maxval")
    deviation = np.where(high < mean, -deviation, deviation)  # so that a tail is always the upper one
    start, stop = np.sort([(low - mean) / deviation, (high - mean) / deviation], axis=0)
    generator, result = np.random.default_rng(np.concatenate(stream)), start.copy()
    waiting = np.flatnonzero(start < stop)
    while waiting.size:
        a, b, count = start[waiting], stop[waiting], waiting.size
        peak = np.maximum(a, 0)
        narrow, tail = (b - a) * (peak + 1) < 2, a > 0
        far = generator.exponential(size=count) / (peak + 1)
        z = np.select([narrow, tail], [a + (b - a) * generator.random(count), a + far], generator.normal(size=count))
        cost = np.select([narrow, tail], [(z - peak) * (z + peak) / 2, (far - 1) ** 2 / 2], 0)
        accepted = (z >= a) & (z <= b) & ~(generator.exponential(size=count) < cost)
        result[waiting[accepted]] = z[accepted]
        waiting = waiting[~accepted]
    return np.clip(mean + deviation * result, low, high).reshape(operands[0].shape)


@interruptible
def shuffled(stream: Stream, x: np.ndarray) -> np.ndarray:
    """The rows of `x`, after a Fisher-Yates shuffle from the front."""
    places = np.arange(len(x) - 1)
    partners = places + stream.draw(NUMPY, bits, places.size, UINT32) % (len(x) - places)
    order = np.arange(len(x))
    if swap_in_turn.run(len(x) // 64, partners, order) is None:
        swap_in_turn.source(partners.tolist(), order)
    return x.take(order, 0)


@interruptible
def categorical(stream: Stream, logits: np.ndarray, count: int) -> np.ndarray:
    """`count` classes for each row of logits. A logit that is not finite has no weight."""
    wide = logits.astype(FLOAT64)
    finite = np.isfinite(wide)
    peak = np.max(wide, axis=1, keepdims=True, where=finite, initial=-np.inf)
    totals = np.cumsum(np.where(finite, np.exp(wide - peak), 0), axis=1)
    targets = stream.draw(NUMPY, uniform, len(logits) * count, FLOAT64).reshape(len(logits), count) * totals[:, -1:]
    if count < 16:
        return (totals[:, None, :] <= targets[:, :, None]).sum(axis=2)
    return np.array([np.searchsorted(*row, side="right") for row in zip(totals, targets)]).reshape(targets.shape)


class Lanes:
    """A stretch of the stream for each result, read by rejection samplers that move at their own pace."""

    def __init__(self, stream: Stream, count: int) -> None:
        self._stream, self._offsets = stream, np.arange(count, dtype=UINT64) * BLOCKS_PER_OUTPUT

    def reader(self, convert: Callable[..., np.ndarray], dtype: np.dtype) -> Draw:
        """Hands out the numbers of one block, last first, before it takes the lane's next block."""
        count = self._offsets.size
        return partial(self._next, convert, np.empty((per_block(dtype), count), dtype), np.zeros(count, np.intp))

    def _next(self, convert: Callable, held: np.ndarray, left: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        places = left.take(lanes) - 1
        if (empty := lanes.compress(places < 0)).size:
            offsets = self._offsets.take(empty)
            fresh = convert(NUMPY, self._stream.blocks(NUMPY, offsets), held.dtype)
            for column, numbers in zip(held, fresh.T):
                column[empty] = numbers
            self._offsets[empty] = offsets + 1
        places &= len(held) - 1
        left[lanes] = places
        return held.ravel().take(places * held.shape[1] + lanes)


@interruptible
def gamma(stream: Stream, alpha: np.ndarray) -> np.ndarray:
    """One sample for each element of a vector, by Marsaglia and Tsang's method."""
    return _in_pieces(_gamma, stream, alpha)


def _gamma(stream: Stream, alpha: np.ndarray) -> np.ndarray:
    alpha, lanes = alpha.astype(FLOAT64), Lanes(stream, alpha.size)
    next_uniform, next_normal = lanes.reader(uniform, FLOAT64), lanes.reader(normal, FLOAT64)
    exponential = np.abs(alpha - 1) < np.finfo(FLOAT64).eps
    result = np.where(alpha >= 0, alpha, np.nan)
    result[exponential] = -np.log(1 - next_uniform(np.flatnonzero(exponential)))
    centre = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)
    waiting = np.isfinite(result) & ~exponential
    while (trying := np.flatnonzero(waiting)).size:
        x = next_normal(trying)
        root = 1 + 1 / 3 / np.sqrt(centre[trying]) * x
        if not (is_positive := root > 0).all():
            trying, x, root = trying[is_positive], x[is_positive], root[is_positive]
        u, v, square = next_uniform(trying), root * root * root, x * x
        accepted = u < 1 - 0.0331 * square * square
        rest = np.flatnonzero(~accepted)
        accepted[rest] = np.log(u[rest]) < 0.5 * square[rest] + centre[trying[rest]] * (1 - v[rest] + np.log(v[rest]))
        done = trying[accepted]
        result[done], waiting[done] = centre[done] * v[accepted], False
    small = np.flatnonzero((alpha >= 0) & (alpha < 1) & ~exponential)
    result[small] *= next_uniform(small) ** (1 / alpha[small])
    return result


@interruptible
def poisson(stream: Stream, rate: np.ndarray, highest: float) -> np.ndarray:
    """One sample, at most `highest`, for each element of a vector: by Knuth's method below 10, else by Hörmann's."""
    return _in_pieces(partial(_poisson, highest=highest), stream, rate)


def _poisson(stream: Stream, rate: np.ndarray, highest: float) -> np.ndarray:
    rate = rate.astype(FLOAT64)
    if not (np.isposinf(rate) | (rate <= highest)).all():
        raise invalid(f"a rate must be a number that the output's type can hold, got {rate.max()}")
    next_uniform = Lanes(stream, rate.size).reader(uniform, FLOAT64)
    result = np.where(np.isposinf(rate), rate, 0)
    trying = np.flatnonzero(rate < 10)
    product, least, events = np.ones(trying.size), np.exp(-rate[trying]), 0
    while trying.size:
        product *= next_uniform(trying)
        more, events = np.flatnonzero(product > least), events + 1
        trying, product, least = trying.take(more), product.take(more), least.take(more)
        result[trying] = events
    trying = np.flatnonzero((rate >= 10) & np.isfinite(rate))
    while trying.size:
        mean, u, v = rate[trying], next_uniform(trying) - 0.5, next_uniform(trying)
        b = 0.931 + 2.53 * np.sqrt(mean)
        a, edge = -0.059 + 0.02483 * b, 0.5 - np.abs(u)
        k = np.floor((2 * a / edge + b) * u + mean + 0.43)
        certain = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        possible = (k >= 0) & ((edge >= 0.013) | (v <= edge))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
        unsure = np.flatnonzero(possible & ~certain)
        counts, places = np.unique(k[unsure], return_inverse=True)  # `lgamma` takes a call of Python for each
        bound = k[unsure] * np.log(mean[unsure]) - mean[unsure] - special.lgamma(counts + 1)[places]
        certain[unsure] = height[unsure] <= bound
        accepted = (k <= highest) & certain
        result[trying[accepted]] = k[accepted]
        trying = trying[~accepted]
    return result


@interruptible
def binomial(stream: Stream, counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """NumPy's sampler, seeded from the stream. The operands have the result's shape."""
    generator = np.random.default_rng(np.concatenate(stream))
    counts, probabilities = counts.astype(FLOAT64), probabilities.astype(FLOAT64)
    undefined = (np.isnan(probabilities) & (counts > 0)) | ~(counts < 2.0**63)
    trials = np.where(undefined, 0, np.maximum(counts, 0)).astype(np.int64)
    return np.where(undefined, np.nan, generator.binomial(trials, np.clip(np.nan_to_num(probabilities), 0, 1)))
