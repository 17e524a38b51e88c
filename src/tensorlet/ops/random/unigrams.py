"""Candidate samplers that draw each class by its weight, which is given or is counted as they run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from tensorlet import filesystem
from tensorlet.base import limits, locks
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.ops.random.candidates import candidate_shapes, candidates, stream_for
from tensorlet.ops.random.words import Words


class _Aliases:
    """Walker's method: each class has an equal share of the draws, and gives part of it to one other class."""

    def __init__(self, weights: np.ndarray) -> None:
        total = weights.sum(dtype=np.float64)
        if not (weights >= 0).all() or not 0 < total < np.inf:
            raise invalid("the weights of the classes must be finite and not negative, and not all be zero")
        self.chances = weights / total
        kept, self._others = (weights * np.float32(len(weights)) / total).tolist(), list(range(len(weights)))
        short, spare = ([n for n, share in enumerate(kept) if (share < 1) == wanted] for wanted in (True, False))
        while short and spare:
            taker, giver = spare.pop(), short.pop()
            self._others[giver] = taker
            kept[taker] -= 1 - kept[giver]
            (short if kept[taker] < 1 else spare).append(taker)
        self._kept = np.array(kept, np.float32)

    def draw(self, words: Words) -> int:
        fraction, first = words.fraction(), words.below(len(self._others))
        return first if fraction < self._kept[first] else self._others[first]


def _counts_in(context: Context, vocab_file: str) -> list[float]:
    """The last of each line's fields."""
    path = context.files.check(vocab_file)
    try:
        return [float(line.rpartition(b",")[2]) for line in filesystem.for_path(path).read(path).splitlines()]
    except ValueError as error:
        raise invalid(f"each line of {path} must end in a weight: {error}") from None


@host_op("FixedUnigramCandidateSampler", shape=candidate_shapes)
def sample_by_weight(
    context: Context, true_classes: np.ndarray, *, num_true: int, num_sampled: int, unique: bool, range_max: int,
    vocab_file: str, distortion: float, num_reserved_ids: int, num_shards: int, shard: int, unigrams: Sequence[float],
    seed: int, seed2: int,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    def prepare() -> _Aliases:
        if bool(vocab_file) == bool(unigrams):
            raise invalid("Must provide either vocab_file or unigrams, and not both")
        limits.check_shape([num_reserved_ids])
        counts = np.array(unigrams or _counts_in(context, vocab_file), np.float32) ** np.float32(distortion)
        weights = np.concatenate([np.zeros(num_reserved_ids, np.float32), counts])[shard::num_shards]
        if len(weights) != range_max:
            raise invalid(f"range_max is {range_max}, but there are {len(weights)} weights")
        return _Aliases(weights)

    table = context.resources.get(("unigrams", context.identity), prepare)
    words, possible = Words(stream_for(context, num_sampled, seed, seed2)), np.count_nonzero(table.chances)
    if unique and num_sampled > possible:
        raise invalid(f"only {possible} classes have a weight, which is too few for {num_sampled} distinct ones")
    draws = map(table.draw, repeat(words))
    return candidates(draws, table.chances.take, true_classes, num_true, num_sampled, unique, range_max)


@host_op("LearnedUnigramCandidateSampler", "ThreadUnsafeUnigramCandidateSampler", shape=candidate_shapes)
def sample_by_count(
    context: Context, true_classes: np.ndarray, *, num_true: int, num_sampled: int, unique: bool, range_max: int,
    seed: int, seed2: int,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """Each class starts with a count of one, and gains one whenever it is among the true classes."""
    limits.check_shape([range_max])
    counts, lock = context.resources.get(("counts", context.identity), lambda: (np.ones(range_max, int), locks.new()))
    words = Words(stream_for(context, num_sampled, seed, seed2))
    with lock:
        ends = np.cumsum(counts)
        draws = (int(ends.searchsorted(words.below(total), "right")) for total in repeat(int(ends[-1])))
        found = candidates(
            draws, lambda n: counts[n] / ends[-1], true_classes, num_true, num_sampled, unique, range_max
        )
        np.add.at(counts, true_classes.ravel()[: max(2**31 - 1 - ends[-1], 0)], 1)
    return found
