"""The stages that choose, repeat and combine elements without looking into them."""

from __future__ import annotations

import logging
from functools import reduce
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.base.cancellation import poll
from tensorlet.core.arrays import INT64, Array, invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import traced
from tensorlet.core.sizes import larger, smaller
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.data.indexed import Indexed, indexed, number, require
from tensorlet.ops.data.recipes import INFINITE, UNKNOWN, Element, Pull, Recipe, ended, only, positive, recipe, stage
from tensorlet.ops.data.shuffling import Reshuffled


@stage("RepeatDataset")
def repeated(context: Context, source: Any, count: np.ndarray) -> Recipe:
    source, times = recipe(source), scalar_item(count, "count")

    def start() -> Pull:
        inner: Pull = source.start() if times else ended
        done, is_fresh = 0, True

        def pull() -> Element | None:
            nonlocal inner, done, is_fresh
            poll()
            while (element := inner()) is None and inner is not ended:
                done += 1
                if done == times and not isinstance(source, Reshuffled):
                    source.start()  # as in TensorFlow, where this moves the seeds of a shuffle on
                inner, is_fresh = ended if done == times or (is_fresh and times < 0) else source.start(), True
                poll()
            is_fresh = False
            return element

        return pull

    n = source.count
    return Recipe(start, 0 if not (times and n) else INFINITE if times < 0 else n if n < 0 else n * times, source)


@stage("TakeDataset")
def taken(context: Context, source: Any, count: np.ndarray) -> Recipe:
    source, wanted = recipe(source), scalar_item(count, "count")
    if wanted < 0:
        return source

    def start() -> Pull:
        inner, left = source.start() if wanted else ended, wanted

        def pull() -> Element | None:
            nonlocal inner, left
            if not left:
                inner = ended
            element = inner()
            left -= 1
            return element

        return pull

    return Recipe(start, wanted if source.count == INFINITE else min(source.count, wanted), source)


@traced("TakeDataset")
def _(xp: Any, source: Any, count: Array) -> Indexed:
    source, wanted = indexed(source), number(xp, count)
    return source if wanted < 0 else Indexed(smaller(source.count, wanted), source.at, source.is_stored)


def _strided(source: Recipe, first: int, step: int, count: int, needs_one: bool = False) -> Recipe:
    def start() -> Pull:
        inner, gap, is_owed = source.start(), first, needs_one

        def pull() -> Element | None:
            nonlocal gap, is_owed
            while (element := inner()) is not None and gap:
                gap -= 1
            if element is None and is_owed:
                raise invalid(f"The dataset does not have an element for each of {step} shards.")
            gap, is_owed = step - 1, False
            return element

        return pull

    return Recipe(start, source.count if source.count < 0 else count, source)


@stage("SkipDataset")
def skipped(context: Context, source: Any, count: np.ndarray) -> Recipe:
    """A negative count stands for all the elements."""
    source, n = recipe(source), scalar_item(count, "count")
    return Recipe(lambda: ended, min(source.count, 0)) if n < 0 else _strided(source, n, 1, max(source.count - n, 0))


@traced("SkipDataset")
def _(xp: Any, source: Any, count: Array) -> Indexed:
    return indexed(source).moved(larger(source.count - number(xp, count, 0), 0), count, xp.scalar(1, INT64))


@stage("ShardDataset")
def sharded(context: Context, source: Any, num_shards: Any, index: Any, *, require_non_empty: bool) -> Recipe:
    source, step, first = recipe(source), positive(num_shards, "Number of shards"), scalar_item(index, "index")
    if not 0 <= first < step:
        raise invalid(f"Index must be between 0 and {step - 1} (currently index = {first}).")
    return _strided(source, first, step, len(range(first, source.count, step)), require_non_empty)


@traced("ZipDataset")
def _(xp: Any, sources: Element) -> Indexed:
    count, is_stored = reduce(smaller, [indexed(x).count for x in sources]), all(x.is_stored for x in sources)
    require(all(x.is_stored or x.count == count for x in sources))
    return Indexed(count, lambda index: [part for x in sources for part in x.at(index)], is_stored)


@stage("ZipDataset")
def zipped(context: Context, sources: Element) -> Recipe:
    sources = [*map(recipe, sources)]

    def start() -> Pull:
        inners = [source.start() for source in sources]

        def pull() -> Element | None:
            """An error waits until the other inputs have moved on too, so that they stay in step."""
            joined: list[Any] = []
            failures = []
            for inner in inners:
                try:
                    if (element := inner()) is None:
                        inners[:] = [ended]
                        break
                    joined += element
                except errors.OpError as error:
                    poll()
                    failures.append(error)
            if failures:
                raise failures.pop(0)
            return None if inners[0] is ended else joined

        return pull

    counts = [source.count for source in sources if source.count != INFINITE]
    return Recipe(start, min(counts, default=INFINITE), *sources)


class _Joined(Recipe):
    """Its `parts` are flat, so that a dataset which a loop has added to does not nest deeply."""

    def __init__(self, first: Recipe, second: Recipe) -> None:
        parts = self.parts = (*getattr(first, "parts", [first]), *getattr(second, "parts", [second]))

        def start() -> Pull:
            inner, place = parts[0].start(), 0

            def pull() -> Element | None:
                nonlocal inner, place
                while (element := inner()) is None and place + 1 < len(parts):
                    place += 1
                    inner = parts[place].start()
                return element

            return pull

        counts = first.count, second.count
        count = INFINITE if INFINITE in counts else UNKNOWN if UNKNOWN in counts else sum(counts)
        super().__init__(start, count, first, second)
        self.origin = "concatenated", parts


@stage("ConcatenateDataset")
def concatenated(context: Context, first: Any, second: Any) -> Recipe:
    return _Joined(recipe(first), recipe(second))


@stage("DirectedInterleaveDataset", "ExperimentalDirectedInterleaveDataset")
def chosen(context: Context, selector: Any, sources: Element, *, stop_on_empty_dataset: bool = False) -> Recipe:
    selector, sources = recipe(selector), [*map(recipe, sources)]

    def start() -> Pull:
        choices, inners = selector.start(), {number: source.start() for number, source in enumerate(sources)}

        def pull() -> Element | None:
            while inners and (choice := choices()) is not None:
                if not 0 <= (number := only(choice, np.int64, "A choice")) < len(sources):
                    raise invalid(f"Selector index out of range: {number} is not in [0, {len(sources)})")
                if number in inners:
                    if (element := inners[number]()) is not None:
                        return element
                    del inners[number]
                    if stop_on_empty_dataset:
                        inners.clear()
            return None

        return pull

    return Recipe(start, INFINITE if any(s.count == INFINITE for s in sources) else UNKNOWN, selector, *sources)


@stage("UniqueDataset", "ExperimentalUniqueDataset")
def unique(context: Context, source: Any) -> Recipe:
    source = recipe(source)

    def start() -> Pull:
        inner, seen = source.start(), set()

        def pull() -> Element | None:
            while (element := inner()) is not None:
                if (key := (element[0].shape, *element[0].ravel().tolist())) not in seen:
                    seen.add(key)
                    break
            return element

        return pull

    return Recipe(start, UNKNOWN, source)


@stage("IgnoreErrorsDataset", "ExperimentalIgnoreErrorsDataset")
def without_errors(context: Context, source: Any, *, log_warning: bool) -> Recipe:
    source = recipe(source)

    def start() -> Pull:
        inner = source.start()

        def pull() -> Element | None:
            while True:
                try:
                    return inner()
                except errors.OpError as error:
                    poll()
                    if getattr(error, "is_lasting", False):
                        raise
                    if log_warning:
                        logging.getLogger("tensorlet").warning("An element of a dataset is left out: %s", error.message)

        return pull

    return Recipe(start, UNKNOWN, source)


@stage("AssertCardinalityDataset")
def counted(context: Context, source: Any, cardinality: np.ndarray) -> Recipe:
    source, expected = recipe(source), scalar_item(cardinality, "cardinality")

    def start() -> Pull:
        inner, count = source.start(), 0

        def pull() -> Element | None:
            nonlocal inner, count
            element = inner()
            count += element is not None
            if count != expected and inner is not ended and (element is None or count > expected >= 0):
                inner = ended
                wanted = "an infinite number of" if expected == INFINITE else expected
                found = f"only {count}" if element is None else f"at least {count}"
                message = f"Input dataset was expected to contain {wanted} elements but contained {found}."
                raise errors.FailedPreconditionError(None, None, message)
            return element

        return pull

    return Recipe(start, expected, source)
