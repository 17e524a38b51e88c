"""Candidate samplers, which pick the classes that a sampled softmax or a noise-contrastive loss looks at."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from tensorlet.base import limits
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import ShapeContext, host_op
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.random import philox
from tensorlet.ops.random.words import numbers
from tensorlet.ops.rules import dims, fixed

_BLOCKS_PER_CANDIDATE = 512


def _draws(stream: philox.Stream, classes: int, logarithmic: bool) -> Iterator[int]:
    if logarithmic:
        return ((int(math.exp(u * math.log1p(classes))) - 1) % classes for u in numbers(stream, philox.FLOAT64))
    return (word % classes for word in numbers(stream, philox.UINT64) if word >= (1 << 64) % classes)


def _require_classes(true_classes: np.ndarray, num_true: int) -> None:
    if true_classes.ndim != 2 or true_classes.shape[1] != num_true:
        raise invalid(f"true_classes must be a matrix of {num_true} column(s), got shape {list(true_classes.shape)}")


def candidate_shapes(c: ShapeContext) -> list[TensorShape]:
    sampled = TensorShape([c.attrs["num_sampled"]])
    return [sampled, TensorShape([dims(c.shapes[0], 2)[0], c.attrs["num_true"]]), sampled]


def stream_for(context: Context, num_sampled: int, seed: int, seed2: int) -> philox.Stream:
    limits.check_shape([num_sampled])
    return philox.reserve(context, seed, seed2, num_sampled * _BLOCKS_PER_CANDIDATE)


def candidates(
    draws: Iterator[int], chance: Callable[[np.ndarray], np.ndarray], true_classes: np.ndarray, num_true: int,
    num_sampled: int, unique: bool, range_max: int,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """A sampler's outputs, from its draws and from the chance that it draws each of some classes."""
    _require_classes(true_classes, num_true)
    if unique and num_sampled > range_max:
        raise invalid(f"Sampler's range of {range_max} is too small for {num_sampled} distinct classes")
    if ((true_classes < 0) | (true_classes >= range_max)).any():
        raise invalid(f"true_classes must be in [0, {range_max}), got {true_classes.min()} to {true_classes.max()}")
    chosen, tries = list(islice(draws, num_sampled)), num_sampled
    if unique:
        distinct = dict.fromkeys(chosen)
        while len(distinct) < num_sampled:
            distinct[next(draws)] = None
            tries += 1
        chosen = list(distinct)

    def expected(classes: np.ndarray) -> np.ndarray:
        return chance(classes) * tries if tries == num_sampled else -np.expm1(tries * np.log1p(-chance(classes)))

    return np.array(chosen), expected(true_classes), expected(np.array(chosen))


@host_op("UniformCandidateSampler", "LogUniformCandidateSampler", shape=candidate_shapes)
def sample(
    context: Context, true_classes: np.ndarray, *, op_name: str, num_true: int, num_sampled: int, unique: bool,
    range_max: int, seed: int, seed2: int,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    logarithmic = op_name.startswith("Log")

    def chance(classes: np.ndarray) -> np.ndarray:
        if logarithmic:
            return np.log1p(1 / (classes + 1)) / math.log1p(range_max)
        return np.full(classes.shape, 1 / range_max)

    draws = _draws(stream_for(context, num_sampled, seed, seed2), range_max, logarithmic)
    return candidates(draws, chance, true_classes, num_true, num_sampled, unique, range_max)


@host_op("AllCandidateSampler", shape=candidate_shapes, ignores=["unique", "seed", "seed2"])
def sample_all(context: Context, true_classes: np.ndarray, *, num_true: int, num_sampled: int) -> tuple:
    _require_classes(true_classes, num_true)
    limits.check_shape([num_sampled])
    return np.arange(num_sampled), np.ones(true_classes.shape), np.ones(num_sampled)


@host_op("ComputeAccidentalHits", shape=fixed([None]), ignores=["seed", "seed2"])
def accidental_hits(context: Context, true_classes: np.ndarray, sampled: np.ndarray, *, num_true: int) -> tuple:
    """For each true class that was also sampled: its row, its last place among the samples, and a huge penalty."""
    _require_classes(true_classes, num_true)
    if sampled.ndim != 1:
        raise invalid(f"sampled_candidates must be a vector, got shape {list(sampled.shape)}")
    hit, order = np.isin(true_classes, sampled), np.argsort(sampled, kind="stable")
    places = order[np.searchsorted(sampled[order], true_classes[hit], side="right") - 1]
    return np.nonzero(hit)[0], places, np.full(places.size, np.finfo(np.float32).min)
