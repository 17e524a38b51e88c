"""The random stages. For given seeds they draw the numbers that TensorFlow does."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any

import numpy as np

from tensorlet.base import locks
from tensorlet.base.cancellation import poll
from tensorlet.core.context import Context
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.resources import Resource
from tensorlet.ops.checks import of_kind, scalar_item
from tensorlet.ops.control.list_values import Optional
from tensorlet.ops.data.recipes import INFINITE, UNKNOWN, Element, Pull, Recipe, ended, recipe, stage
from tensorlet.ops.random.philox import UINT64, Stream

_BLOCKS = 512
"""As many as cost little more to draw than one."""


def _stream(seed: int, seed2: int) -> Stream:
    return Stream(*(np.array([part % (1 << 64)], UINT64) for part in (seed, 0, seed2)))


def _words(seed: int, seed2: int) -> Iterator[int]:
    stream = _stream(seed, seed2)

    def drawn(first: int) -> list[int]:
        return stream.blocks(NUMPY, np.arange(first, first + _BLOCKS, dtype=UINT64)).ravel().tolist()

    return chain.from_iterable(map(drawn, count(0, _BLOCKS)))


class Seeds(Resource):
    """Gives each pass its random words. Two seeds of zero ask for unpredictable ones."""

    def __init__(self, seed: np.ndarray, seed2: np.ndarray, varies: bool) -> None:
        given = scalar_item(seed, "seed"), scalar_item(seed2, "seed2"), 0
        self.place: tuple[int, int, int] = given if any(given) else (secrets.randbits(64), secrets.randbits(64), 0)
        """The two seeds, and how many passes have begun."""
        self.given, self.varies, self._lock = (given, varies), varies, locks.new()
        self.seeds = (self,)

    def __call__(self) -> Iterator[int]:
        with self._lock:
            seed, seed2, number = self.place
            self.place = seed, seed2, number + 1

        def of_pass(number: int) -> Iterator[int]:
            block = _stream(seed, seed2).blocks(NUMPY, np.array([number // 2 % (1 << 64)], UINT64))
            return _words(*block.reshape(2, 2)[number % 2].tolist())

        return chain.from_iterable(map(of_pass, [number])) if self.varies else _words(seed, seed2)


class Reshuffled(Recipe):
    """A shuffle with a new order for each pass."""


class _Dummy(Resource):
    def lasting_content(self) -> Sequence[np.ndarray]:
        return ()


@stage("DummySeedGenerator")
@stage("DummyMemoryCache", constant=True)
def dummy_resource(context: Context) -> Resource:
    return _Dummy()


@stage("AnonymousMemoryCache")
def old_cache(context: Context) -> tuple[Resource, Optional]:
    """These come with a deleter, which has nothing to do here."""
    return Resource(), Optional(None)


@stage("AnonymousSeedGenerator")
def old_seeds(context: Context, seed: np.ndarray, seed2: np.ndarray, varies: np.ndarray) -> tuple[Seeds, Optional]:
    return Seeds(seed, seed2, scalar_item(varies, "reshuffle")), Optional(None)


@stage("ShuffleDataset", "ShuffleDatasetV3")
def shuffled(
    context: Context,
    source: Any,
    buffer_size: np.ndarray,
    seed: np.ndarray,
    seed2: np.ndarray,
    generator: Any = None,
    *,
    reshuffle_each_iteration: bool,
) -> Recipe:
    return shuffled_by(context, source, buffer_size, Seeds(seed, seed2, reshuffle_each_iteration))


@stage("ShuffleDatasetV2")
def shuffled_by(context: Context, source: Any, buffer_size: np.ndarray, generator: Any) -> Recipe:
    source, size = recipe(source), scalar_item(buffer_size, "buffer_size")
    if size < 1 and size != UNKNOWN:  # which a dataset's own cardinality may be, and means all
        raise ValueError(f"buffer_size must be greater than zero or UNKNOWN_CARDINALITY, got {size}")
    room, new_words = float("inf") if size == UNKNOWN else size, of_kind(generator, Seeds, "a seed generator")

    def start() -> Pull:
        words, inner = new_words(), source.start()
        held: list[Any] = []
        first = 0

        def pull() -> Element | None:
            """`held[first:]` is a queue. The chosen element leaves it, and the oldest takes that place."""
            nonlocal inner, first
            while inner is not ended and len(held) - first < room:
                if (element := inner()) is None:
                    inner = ended
                else:
                    held.append(element)
            if not (left := len(held) - first):
                return None
            place = first + next(words) % left
            element, held[place], held[first] = held[place], held[first], None
            first += 1
            if first > left:
                poll()
                del held[:first]
                first = 0
            return element

        return pull

    return (Reshuffled if new_words.varies else Recipe)(start, source.count, source, new_words)


@stage("RandomDataset", "ExperimentalRandomDataset", "RandomDatasetV2")
def from_random(
    context: Context, seed: Any, seed2: Any, generator: Any = None, *, rerandomize_each_iteration: bool = False
) -> Recipe:
    new_words = Seeds(seed, seed2, rerandomize_each_iteration)

    def start() -> Pull:
        words = new_words()

        def pull() -> Element:
            poll()
            return (np.array(next(words), np.int64),)

        return pull

    return Recipe(start, INFINITE, new_words)
