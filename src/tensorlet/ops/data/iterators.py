"""The ops that read a dataset: whole, or element by element through an iterator."""

from __future__ import annotations

import os
import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from tensorlet.base import cancellation, errors
from tensorlet.core import kernels
from tensorlet.core.arrays import INT64, invalid
from tensorlet.core.context import Context
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.registry import ShapeContext, host_op, traced
from tensorlet.core.resources import Resource, Resources
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import of_kind, scalar_item
from tensorlet.ops.control.functional import Callee
from tensorlet.ops.control.list_values import Optional
from tensorlet.ops.data.indexed import called, each, indexed, require, tensors
from tensorlet.ops.data.recipes import HINTS, Element, Pull, Recipe, bound, ended, recipe, stage
from tensorlet.ops.data.threads import refuse_after_fork
from tensorlet.ops.random import philox
from tensorlet.ops.rules import scalar

T = TypeVar("T")


def _drawing_from(streams: Resources, work: Callable[[], T]) -> T:
    """As in TensorFlow, a seeded random op in a dataset's function starts anew for each iterator."""
    before = philox.own_streams.set(streams)
    try:
        return work()
    finally:
        philox.own_streams.reset(before)


def one_pass(source: Any, use: Callable[[Element], object]) -> None:
    _drawing_from(Resources(), lambda: deque(map(use, recipe(source)), 0))


class Cursor(Resource):
    """What TensorFlow calls an iterator: a place in a dataset."""

    is_fleeting = True
    foreign: Any = None
    """The state that it was restored from, if it cannot resume that."""

    def __init__(self) -> None:
        self._pull: Pull | None = None
        self._source: Recipe | None = None
        self._steps = self._failures = 0
        self._streams = Resources()
        self._lock = threading.RLock()
        """Not one that a fork waits for, since its holder may be waiting for the thread that forks."""
        self._process = os.getpid()

    def restart(self, source: Any) -> None:
        self._source = source = None if source is None else recipe(source)
        self._first_seeds = [seeds.place for seeds in source.seeds] if source else []
        self._steps, self._failures, self.foreign = 0, 0, None
        self._pull, self._streams = source and source.start(), Resources()

    def place(self) -> tuple[int, int, list[tuple[int, int, int]]]:
        """How many elements it has given or failed on, how many of those were failures, and its seeds at the start."""
        self._started()
        return self._steps, self._failures, self._first_seeds

    def resume(self, steps: int, failures: int, first_seeds: list[tuple[int, int, int]]) -> None:
        """Goes to a `place`, by taking the same steps again."""
        if len((source := self._started()).seeds) != len(first_seeds):
            counts = f"{len(first_seeds)} random stage(s), and this one has {len(source.seeds)}"
            raise errors.FailedPreconditionError(None, None, f"The saved iterator's dataset had {counts}")
        self._pull = None  # its threads must not go on taking seeds
        for seeds, place in zip(source.seeds, first_seeds):
            seeds.place = place
        self.restart(source)
        while self._steps < steps and self._pull is not ended:
            cancellation.poll()
            try:
                self.next()
            except errors.OpError:
                if self._failures > failures:
                    raise

    def refuse(self, state: Any, error: errors.OpError) -> None:
        def pull() -> None:
            raise errors.reworded(error, error.message)

        self._pull, self.foreign = pull, state

    def _started(self) -> Recipe:
        if self._source is None:
            raise errors.FailedPreconditionError(None, None, "The iterator has not been initialized.")
        return self._source

    def next(self) -> Element | None:
        while not self._lock.acquire(timeout=0.05):
            cancellation.poll()
            if self._process != os.getpid():
                refuse_after_fork()
        before = philox.own_streams.set(self._streams)
        try:
            if (pull := self._pull) is None:
                raise errors.FailedPreconditionError(None, None, "The iterator has not been initialized.")
            if (element := pull()) is None and self._pull is pull:
                self._pull = ended
            self._steps += 1
            return element
        except kernels.KERNEL_FAULTS as error:
            if not isinstance(error, errors.CancelledError | errors.DeadlineExceededError):
                self._steps, self._failures = self._steps + 1, self._failures + 1
            raise kernels.blame(error, "IteratorGetNext", "") from error.__cause__
        finally:
            philox.own_streams.reset(before)
            self._lock.release()


def _declared(c: ShapeContext) -> Sequence[TensorShape]:
    return c.attrs["output_shapes"]


@host_op("DatasetCardinality", "ExperimentalDatasetCardinality", shape=scalar)
def cardinality(context: Context, source: Any) -> int:
    return min(recipe(source).count, 2**63 - 1)


@host_op("ReduceDataset", shape=_declared, ignores=HINTS)
def reduced(context: Context, source: Any, initial: Element, captured: Element, *, f: Callee) -> Element:
    def run() -> Element:
        state, call = initial, bound(f, captured)
        for element in recipe(source):
            state = call([*state, *element])
        return state

    return _drawing_from(Resources(), run)


@traced("ReduceDataset")
def _(xp: Any, source: Any, initial: Element, captured: Element, *, f: Callee) -> Element:
    require(len(f.function.outputs) == len(initial))
    count = indexed(source).count
    return each(xp, count, lambda index, state: called(xp, f, *state, *source.at(index), *captured), initial)


@host_op("DatasetToSingleElement", shape=_declared, ignores=HINTS)
def single_element(context: Context, source: Any) -> Element:
    """As in TensorFlow, and unlike in an iterator, a seeded random op goes on from where the last call left it."""
    elements = list(islice(recipe(source), 2))
    if len(elements) != 1:
        raise invalid("Dataset had more than one element." if elements else "Dataset was empty.")
    return elements[0]


@traced("DatasetToSingleElement")
def _(xp: Any, source: Any) -> Element:
    require(indexed(source).count == 1)
    return tensors(xp, source.at(xp.zeros((), INT64)))


@host_op("GetElementAtIndex", shape=_declared, lacks="It reads the earlier elements too. They must not be shuffled.")
def element_at(context: Context, source: Any, index: np.ndarray) -> Element:
    if recipe(source).seeds:
        raise errors.UnimplementedError(None, None, "Tensorlet does not implement random access to a shuffled dataset")
    if source.count < 0:
        raise errors.FailedPreconditionError(None, None, "Random access needs a dataset whose cardinality is known")
    if not 0 <= (place := scalar_item(index, "index")) < source.count:
        raise errors.OutOfRangeError(None, None, f"Index out of range [0, {source.count}): {place}")
    return _drawing_from(Resources(), lambda: list(islice(source, place, place + 1)))[0]


@stage("InitializeTableFromDataset")
def initialize_table(context: Context, table: Any, source: Any) -> None:
    from tensorlet.ops.state.tables import initialize

    pairs, types = list(recipe(source)), (table.key_dtype, table.value_dtype)
    if any([(x.shape, x.dtype) for x in pair] != [((), dtype.storage) for dtype in types] for pair in pairs):
        raise invalid(f"the dataset must hold pairs of scalars of types {[dtype.name for dtype in types]}")
    keys, values = (np.array([pair[side].item() for pair in pairs], types[side].storage) for side in (0, 1))
    initialize(context, table, keys, values, Tkey=types[0], Tval=types[1])


def _cursor(value: Any) -> Cursor:
    return of_kind(value, Cursor, "an iterator")


@stage("AnonymousIterator", "AnonymousIteratorV2", "AnonymousIteratorV3")
def new_iterator(context: Context, *, op_name: str) -> Any:
    return (Cursor(), Optional(None)) if op_name.endswith("V2") else Cursor()


@stage("Iterator", "IteratorV2")
def named_iterator(context: Context, *, container: str, shared_name: str) -> Cursor:
    return context.shared("iterator", container, shared_name, lambda name: Cursor())


@stage("OneShotIterator")
def one_shot_iterator(context: Context, *, dataset_factory: Callee, container: str, shared_name: str) -> Cursor:
    def started(name: str) -> Cursor:
        (cursor := Cursor()).restart(bound(dataset_factory, ())(())[0])
        return cursor

    return context.shared("iterator", container, shared_name, started)


@stage("MakeIterator")
def make_iterator(context: Context, source: Any, cursor: Any) -> None:
    _cursor(cursor).restart(recipe(source))


@stage("DeleteIterator")
def delete_iterator(context: Context, cursor: Any, deleter: Any) -> None:
    _cursor(cursor).restart(None)


@host_op("IteratorGetNextAsOptional", shape=scalar)
def next_or_none(context: Context, cursor: Any) -> Optional:
    return Optional(_cursor(cursor).next())


@host_op("IteratorGetNext", "IteratorGetNextSync", shape=_declared)
def next_element(context: Context, cursor: Any) -> Element:
    if (element := _cursor(cursor).next()) is None:
        raise errors.OutOfRangeError(None, None, "End of sequence")
    return element


def _by_handle(context: Context) -> WeakValueDictionary[bytes, Cursor]:
    return context.resources.get("iterators by handle", WeakValueDictionary)


@stage("IteratorToStringHandle")
def to_string_handle(context: Context, cursor: Any) -> bytes:
    cursor.name = _cursor(cursor).name or f"iterator_{secrets.token_hex(8)}"
    _by_handle(context)[cursor.name.encode()] = cursor
    return cursor.name.encode()


@host_op("IteratorFromStringHandle", "IteratorFromStringHandleV2", shape=scalar, ignores=["output_shapes"])
def from_string_handle(context: Context, handle: np.ndarray) -> Cursor:
    if (cursor := _by_handle(context).get(name := scalar_item(handle, "string_handle"))) is None:
        raise invalid(f"{name!r:.100} is not the handle of an iterator of this session")
    return cursor


not_differentiable("ReduceDataset")
