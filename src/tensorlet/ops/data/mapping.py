"""The stages that call a function on each element, and `PrefetchDataset`."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.base import errors
from tensorlet.compiler import machine
from tensorlet.core.arrays import Array, invalid
from tensorlet.core.context import Context
from tensorlet.core.registry import traced
from tensorlet.ops.checks import scalar_item
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.data.indexed import Indexed, applied, chained, indexed, number, require
from tensorlet.ops.data.recipes import (
    AUTOTUNE,
    INFINITE,
    UNKNOWN,
    Element,
    Pull,
    Recipe,
    bound,
    ended,
    kept,
    listed,
    only,
    positive,
    recipe,
    stage,
)
from tensorlet.ops.data.threads import MAX_THREADS, Ahead, Pace, thread_count

_ROOM = 4
"""How many elements a thread keeps ready, where the pipeline does not say."""


def _never_ending(call: Callable[[Element], Element]) -> Callable[[Element], Element]:
    def checked(element: Element) -> Element:
        try:
            return call(element)
        except errors.OutOfRangeError as error:
            raise invalid(f"Function invocation produced OutOfRangeError: {error.message}") from error

    return checked


def _until_out_of_range(inner: Pull) -> Pull:
    """In version 1, a function can end a pass."""

    def pull() -> Element | None:
        nonlocal inner
        try:
            return inner()
        except errors.OutOfRangeError:
            inner = ended
            return None

    return pull


@stage("PrefetchDataset")
def prefetched(context: Context, source: Any, buffer_size: np.ndarray) -> Recipe:
    size, source = scalar_item(buffer_size, "buffer_size"), recipe(source)
    if size < AUTOTUNE:
        raise invalid(f"buffer_size must be >= 0 or set buffer_size to be {AUTOTUNE} for auto-tuning")
    room = _ROOM if size == AUTOTUNE else size
    if not room:
        return source
    return Recipe(lambda: Ahead(source.start(), None, 1, room, source.calls_python), source.count, source)


@traced("PrefetchDataset")
def _(xp: Any, source: Any, buffer_size: Array) -> Indexed:
    number(xp, buffer_size, AUTOTUNE)
    return indexed(source)


@stage("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2")
def mapped(
    context: Context, source: Any, captured: Element, threads: Any = None, *, f: Callee, preserve_cardinality: bool
) -> Recipe:
    source, call = recipe(source), bound(f, kept(context, captured))
    call = _never_ending(call) if preserve_cardinality else call
    count = 1 if threads is None else positive(threads, "num_parallel_calls", AUTOTUNE)

    def start() -> Pull:
        inner = source.start()

        def pull() -> Element | None:
            return None if (element := inner()) is None else call(element)

        chosen = pull if count == 1 else Ahead(inner, call, count, _ROOM, calls_python)
        return chosen if preserve_cardinality else _until_out_of_range(chosen)

    made = Recipe(start, source.count if preserve_cardinality else UNKNOWN, source, f, *captured)
    calls_python = made.calls_python
    return made


@traced("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2")
def _(xp: Any, source: Any, captured: Element, threads: Array = None, *, f: Callee) -> Indexed:
    require(threads is None or number(xp, threads, AUTOTUNE) != 0)
    return Indexed(indexed(source).count, lambda index: applied(xp, f, *source.at(index), *captured))


@stage("FilterDataset", "ParallelFilterDataset", "TakeWhileDataset", "ExperimentalTakeWhileDataset")
def filtered(
    context: Context, source: Any, captured: Element, *threads: Any, op_name: str, predicate: Callee
) -> Recipe:
    source, call = recipe(source), bound(predicate, kept(context, captured))

    def start() -> Pull:
        inner = source.start()

        def pull() -> Element | None:
            nonlocal inner
            while (element := inner()) is not None and not only(call(element), np.bool_, "A predicate's result"):
                if "TakeWhile" in op_name:
                    inner = ended
            return element

        return pull

    return Recipe(start, UNKNOWN, source, predicate, *captured)


@stage("ScanDataset", "ExperimentalScanDataset")
def scanned(
    context: Context, source: Any, initial: Element, captured: Element, *, f: Callee, preserve_cardinality: bool
) -> Recipe:
    source, initial, call = recipe(source), kept(context, initial), bound(f, kept(context, captured))
    call = _never_ending(call) if preserve_cardinality else call

    def start() -> Pull:
        inner, state = source.start(), initial

        def pull() -> Element | None:
            nonlocal state
            if (element := inner()) is None:
                return None
            results = call([*state, *element])
            state = results[: len(initial)]
            return results[len(initial) :]

        return pull if preserve_cardinality else _until_out_of_range(pull)

    return Recipe(start, source.count if preserve_cardinality else UNKNOWN, source, f, *captured)


def _inner(results: Element) -> Recipe:
    if len(results) != 1:
        raise invalid(f"the function must return one dataset, not {len(results)} values")
    return recipe(results[0])


@stage("FlatMapDataset")
def flat_mapped(context: Context, source: Any, captured: Element, *, f: Callee) -> Recipe:
    source, call = recipe(source), bound(f, kept(context, captured))

    def start() -> Pull:
        outer = source.start()
        current: Pull = ended

        def pull() -> Element | None:
            nonlocal current
            while (element := current()) is None:
                current = ended
                if (element := outer()) is None:
                    return None
                current = _inner(call(element)).start()
            return element

        return pull

    return Recipe(start, UNKNOWN, source, f, *captured)


@traced("FlatMapDataset", "InterleaveDataset")
def _(xp: Any, source: Any, captured: Element, cycle: Array = None, block: Array = None, *, f: Callee) -> Indexed:
    """Interleaving changes nothing if one block takes a whole inner dataset."""
    require(len(f.function.outputs) == 1)
    made, length = chained(xp, indexed(source), lambda element: applied(xp, f, *element, *captured)[0])
    if cycle is not None:
        turns, size = number(xp, cycle, AUTOTUNE), number(xp, block, 1)
        require(turns != 0 and (turns == 1 or length <= size))
    return made


class _Interleaving:
    """A pass that takes `block` elements from each of `cycle` inner passes in turn.

    With `threads`, once those are slow each works ahead, and so do the ones that are to replace them.
    """

    def __init__(self, following: Pull, cycle: int, block: int, threads: int, room: int, calls_python: bool) -> None:
        self._following, self._cycle, self._block, self._threads, self._room = following, cycle, block, threads, room
        self._calls_python, self._pace = calls_python, Pace(calls_python)
        self._open: list[Pull | None] = []
        self._upcoming: deque[Pull | errors.OpError] = deque()
        self._place = self._taken = self._live = 0
        self._is_drained = False
        self._gate: threading.Semaphore | None = None

    def _started(self) -> Pull | None:
        if (results := self._following()) is None:
            return None
        pull = _inner(results).start()
        return pull if self._gate is None else self._threaded(pull)

    def _threaded(self, pull: Pull) -> Pull:
        return Ahead(pull, None, 1, self._room, self._calls_python, self._gate).begin()

    def _look_ahead(self) -> None:
        """Starts enough inner passes to fill the cycle, and one more. An error waits for its turn."""
        while self._live + len(self._upcoming) <= self._cycle:
            try:
                if (pull := self._started()) is None:
                    return
                self._upcoming.append(pull)
            except (errors.CancelledError, errors.DeadlineExceededError):
                raise
            except errors.OpError as error:
                self._upcoming.append(error)

    def _replacement(self) -> Pull | None:
        if not self._upcoming:
            return self._started()
        if isinstance(self._upcoming[0], errors.OpError):
            raise self._upcoming.popleft()  # type: ignore[misc]
        return self._upcoming.popleft()  # type: ignore[return-value]

    def __call__(self) -> Element | None:
        if self._threads < 2:
            return self._next()
        if self._gate is None and self._pace.is_slow:
            self._gate = threading.Semaphore(self._threads)
            self._open = [pull and self._threaded(pull) for pull in self._open]
        if self._gate is not None:
            self._look_ahead()
            return self._next()
        start = time.perf_counter()
        element = self._next()
        self._pace.note(time.perf_counter() - start)
        return element

    def _next(self) -> Element | None:
        while self._live or not self._is_drained:
            if self._place == len(self._open):
                self._open.append(None)
            if (pull := self._open[self._place]) is None and not self._is_drained:
                pull = self._open[self._place] = self._replacement()
                self._is_drained, self._live = pull is None, self._live + (pull is not None)
            element = None if pull is None else pull()
            if element is None and pull is not None:
                self._open[self._place], self._live = None, self._live - 1
            self._taken += 1
            if element is None or self._taken == self._block:
                length = len(self._open) if self._is_drained else self._cycle
                self._place, self._taken = (self._place + 1) % length, 0
            if element is not None:
                return element
        return None


@stage("InterleaveDataset", "ParallelInterleaveDatasetV2", "ParallelInterleaveDatasetV3", "ParallelInterleaveDatasetV4")
def interleaved(
    context: Context, source: Any, captured: Element, cycle_length: Any, block_length: Any, *tuning: Any, f: Callee
) -> Recipe:
    """The last of `tuning` is the number of threads."""
    cycle, block = positive(cycle_length, "cycle_length", AUTOTUNE), positive(block_length, "block_length")
    wanted = positive(tuning[-1], "num_parallel_calls", AUTOTUNE) if tuning else None
    if cycle == AUTOTUNE:  # which decides the order, so it is TensorFlow's choice
        cores = machine.core_count()
        cycle = cores if wanted is None else -(-cores // 3) if wanted == AUTOTUNE else min(wanted, cores)
    if wanted is not None and wanted > cycle:
        raise invalid("num_parallel_calls must be less than or equal to cycle_length.")
    threads = thread_count(wanted) if wanted and cycle <= 4 * MAX_THREADS else 1
    inner = mapped(context, source, captured, f=f, preserve_cardinality=True)
    room = max(2 * block + 1, _ROOM)
    return Recipe(lambda: _Interleaving(inner.start(), cycle, block, threads, room, inner.calls_python), UNKNOWN, inner)


@stage("GroupByWindowDataset", "ExperimentalGroupByWindowDataset")
def grouped(
    context: Context, source: Any, *captured: Element, key_func: Callee, reduce_func: Callee, window_size_func: Callee
) -> Recipe:
    source, functions = recipe(source), (key_func, reduce_func, window_size_func)
    key_of, reduce, size_of = (bound(f, kept(context, values)) for f, values in zip(functions, captured))

    def start() -> Pull:
        outer = source.start()
        current: Pull = ended
        groups: dict[int, list[Element]] = {}
        sizes: dict[int, int] = {}

        def ready() -> int | None:
            """The key of the next group to be full, or at the end of the input the least that is left."""
            while (element := outer()) is not None:
                key = only(keys := key_of(element), np.int64, "The result of `key_func`")
                if key not in sizes:
                    if (size := only(size_of(keys), np.int64, "The result of `window_size_func`")) < 1:
                        raise invalid(f"Window size must be greater than zero, but got {size}.")
                    sizes[key] = size
                groups.setdefault(key, []).append(element)
                if len(groups[key]) == sizes[key]:
                    return key
            return min(groups, default=None)

        def pull() -> Element | None:
            nonlocal current
            while (element := current()) is None and (key := ready()) is not None:
                current = _inner(reduce([np.array(key, np.int64), listed(groups.pop(key))])).start()
            return element

        return pull

    return Recipe(start, INFINITE if source.count == INFINITE else UNKNOWN, source, *functions)
