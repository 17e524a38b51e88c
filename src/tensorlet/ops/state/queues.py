"""Queues, which block when full or empty until the run is cancelled or times out."""

from __future__ import annotations

import bisect
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors, limits, locks
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType, int64
from tensorlet.core.gradients import not_differentiable
from tensorlet.core.numpy_arrays import NUMPY
from tensorlet.core.registry import host_op
from tensorlet.core.resources import Resource
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import of_kind
from tensorlet.ops.random.philox import StreamPlace
from tensorlet.ops.random.words import Words
from tensorlet.ops.rules import SCALAR, handle_shape, scalar, unknown
from tensorlet.ops.state.variables import ANONYMOUS

Element = tuple[Any, ...]
_IN_TURN = "The ops of one run take turns, so a run must not wait for an enqueue or dequeue of its own."


class Queue(Resource):
    """First in, first out. Callers at each end are served in the order in which they came."""

    kind = "FIFOQueue"
    settings: tuple[int, ...] = ()
    """What else those who share it must agree on."""

    def __init__(self, name: str, dtypes: Sequence[DType], shapes: Sequence[TensorShape], capacity: int) -> None:
        self.name, self.dtypes, self.shapes, self.capacity = name, tuple(dtypes), tuple(shapes), capacity
        self.elements: Any = deque()
        self.closed = self._dropping = False
        self._changed = threading.Condition(locks.new())
        self._writers: list[object] = []
        self._readers: list[object] = []
        self._process = os.getpid()

    @contextmanager
    def _in_line(self, line: list[object]) -> Iterator[Callable[[Callable[[], object]], None]]:
        """Holds the lock, and gives a function that waits until the caller is first and something is true."""
        if self._process != os.getpid():  # those who were waiting stayed in the parent
            self._process, self._writers[:], self._readers[:] = os.getpid(), [], []
        line.append(caller := object())
        try:
            yield lambda ready: cancellation.wait(self._changed, lambda: line[0] is caller and ready())
        finally:
            line.remove(caller)
            self._changed.notify_all()

    def put(self, elements: Sequence[Element]) -> None:
        with self._changed:
            if self.closed:
                raise errors.CancelledError(None, None, f"{self.kind} {self.name!r} is closed.")
            with self._in_line(self._writers) as wait:
                for element in elements:
                    wait(lambda: self._dropping or self.capacity < 0 or len(self.elements) < self.capacity)
                    if self._dropping:
                        raise errors.CancelledError(None, None, "Enqueue operation was cancelled")
                    self._push(element)
                    self._changed.notify_all()

    def take(self, count: int, or_fewer: bool = False) -> list[Element]:
        """Elements leave one by one, so `count` may exceed the capacity. A failure puts them back."""
        taken: list[Element] = []
        with self._changed, self._in_line(self._readers) as wait:
            try:
                while len(taken) < count:
                    wait(lambda: self._may_give(count - len(taken)) or (self.closed and not self._writers))
                    if not self.elements and or_fewer and taken:
                        break
                    if not self.elements:
                        sizes = f"(requested {count}, current size {len(taken)})"
                        message = f"{self.kind} {self.name!r} is closed and has insufficient elements {sizes}"
                        raise errors.OutOfRangeError(None, None, message)
                    taken.append(self._pop())
                    self._changed.notify_all()
            except BaseException:
                self._put_back(taken)
                raise
        return taken

    def _push(self, element: Element) -> None:
        self.elements.append(element)

    def _may_give(self, wanted: int) -> bool:
        return bool(self.elements)

    def _pop(self) -> Element:
        return self.elements.popleft()

    def _put_back(self, taken: list[Element]) -> None:
        self.elements.extendleft(reversed(taken))

    def stacked(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(parts)

    def close(self, cancel_pending: bool) -> None:
        with self._changed:
            self.closed, self._dropping = True, self._dropping or cancel_pending
            self._changed.notify_all()

    def check_shapes(self, shapes: Sequence[tuple[int, ...]]) -> None:
        for index, (wanted, given) in enumerate(zip(self.shapes, shapes)):
            if not wanted.is_compatible_with(given):
                raise invalid(f"Shape mismatch in tuple component {index}. Expected {wanted}, got {given}")


class PaddingQueue(Queue):
    kind = "PaddingFIFOQueue"

    def stacked(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        largest = [max(extents) for extents in zip(*(x.shape for x in parts))]
        limits.check_shape([len(parts), *largest], parts[0].itemsize)
        return np.stack([NUMPY.pad(x, [(0, most - n) for n, most in zip(x.shape, largest)]) for x in parts])


class ShufflingQueue(Queue):
    """While it is open it keeps `least` elements, to choose among."""

    kind = "RandomShuffleQueue"

    def __init__(self, *common: Any, least: int, seed: int, seed2: int) -> None:
        super().__init__(*common)
        if least < 0 or 0 <= self.capacity <= least:
            raise invalid(f"min_after_dequeue must be from 0 to less than the capacity {self.capacity}, got {least}")
        self.elements, self.settings = [], (least, seed, seed2)
        self._words = Words(StreamPlace(seed, seed2).reserve(0))

    def _may_give(self, wanted: int) -> bool:
        return len(self.elements) > (0 if self.closed else self.settings[0])

    def _pop(self) -> Element:
        held, place = self.elements, self._words.next() % len(self.elements)
        held[place], held[-1] = held[-1], held[place]
        return held.pop()

    def _put_back(self, taken: list[Element]) -> None:
        self.elements += reversed(taken)


class RankedQueue(Queue):
    """The element whose first component is lowest leaves first. A batch waits until all of it is there."""

    kind = "PriorityQueue"

    def _push(self, element: Element) -> None:
        bisect.insort(self.elements, element, key=lambda held: held[0].item())

    def _may_give(self, wanted: int) -> bool:
        return len(self.elements) >= wanted


def queue_of(handle: Any, dtypes: Sequence[DType] | None = None) -> Queue:
    of_kind(handle, Queue, "a queue")
    if dtypes is not None and tuple(dtypes) != handle.dtypes:
        raise invalid(f"the queue holds {[d.name for d in handle.dtypes]}, not {[d.name for d in dtypes]}")
    return handle


def _both(*names: str, **options: Any) -> Callable[..., Any]:
    """The first version's handle is a reference to two strings. Here it too carries the queue itself."""
    return host_op(*names, *(f"{name}V2" for name in names), **options)


_KINDS = {kind.kind: kind for kind in (Queue, PaddingQueue, ShufflingQueue, RankedQueue)}


@_both(*_KINDS, shape=handle_shape, constant=True)
def make_queue(
    context: Context, *, op_name: str, component_types: Sequence[DType], shapes: Sequence[TensorShape], capacity: int,
    container: str, shared_name: str, min_after_dequeue: int = 0, seed: int = 0, seed2: int = 0,
) -> Queue:  # fmt: skip
    kind: Any = _KINDS[op_name.removesuffix("V2")]
    if kind is RankedQueue:
        component_types, shapes = (int64, *component_types), (SCALAR, *shapes)
    known = [shape.rank is not None if kind is PaddingQueue else shape.is_fully_defined() for shape in shapes]
    if (shapes or kind is PaddingQueue) and known != [True] * len(component_types):
        raise invalid(f"a queue of {len(component_types)} components cannot have the shapes {[*map(str, shapes)]}")
    further = {"least": min_after_dequeue, "seed": seed, "seed2": seed2} if kind is ShufflingQueue else {}

    def create(name: str) -> Queue:
        return kind(name, component_types, shapes, capacity, **further)

    def described(queue: Queue) -> tuple[Any, ...]:
        return queue.kind, queue.dtypes, [*map(str, queue.shapes)], max(queue.capacity, -1), queue.settings[:1]

    queue = create("") if shared_name == ANONYMOUS else context.shared("queue", container, shared_name, create)
    if described(queue) != described(wanted := create("")) or (
        any(wanted.settings[1:]) and wanted.settings != queue.settings
    ):
        raise invalid(f"Shared queue {queue.name!r} has other component types, shapes or settings than this one")
    return queue


def _owned(component: Any) -> Any:
    """The caller may change what it fed."""
    return np.array(component) if isinstance(component, np.ndarray) else component


@_both("QueueEnqueue", shape=scalar, lacks=_IN_TURN)
def enqueue(context: Context, handle: Any, components: list[Any], *, Tcomponents: Sequence[DType]) -> None:
    queue = queue_of(handle, Tcomponents)
    queue.check_shapes([getattr(component, "shape", ()) for component in components])
    queue.put([tuple(map(_owned, components))])


@_both("QueueEnqueueMany", shape=scalar, lacks=_IN_TURN)
def enqueue_many(context: Context, handle: Any, components: list[np.ndarray], *, Tcomponents: Sequence[DType]) -> None:
    queue = queue_of(handle, Tcomponents)
    if len({part.shape[:1] for part in components}) > 1 or not components[0].ndim:
        raise invalid(f"All components must have the same first extent, got {[part.shape for part in components]}")
    queue.check_shapes([part.shape[1:] for part in components])
    queue.put([tuple(part[row, ...].copy() for part in components) for row in range(len(components[0]))])


@_both("QueueDequeue", shape=unknown, lacks=_IN_TURN)
def dequeue(context: Context, handle: Any, *, component_types: Sequence[DType]) -> list[Any]:
    return list(queue_of(handle, component_types).take(1)[0])


@_both("QueueDequeueMany", "QueueDequeueUpTo", shape=unknown, lacks=_IN_TURN)
def dequeue_many(
    context: Context, handle: Any, n: np.ndarray, *, op_name: str, component_types: Sequence[DType]
) -> list[np.ndarray]:
    queue = queue_of(handle, component_types)
    if not queue.shapes:
        raise invalid(f"{queue.kind}'s DequeueMany and DequeueUpTo require the components to have specified shapes.")
    if n.size != 1 or n.item() < 0:
        raise invalid(f"The number of elements must be a scalar of at least 0, got {n}")
    elements = queue.take(n.item(), or_fewer="UpTo" in op_name)
    if not elements:
        return [
            np.empty((0, *(n or 0 for n in shape)), dtype.storage) for shape, dtype in zip(queue.shapes, queue.dtypes)
        ]
    return [queue.stacked(parts) for parts in zip(*elements)]


@_both("QueueClose", shape=scalar)
def close(context: Context, handle: Any, *, cancel_pending_enqueues: bool) -> None:
    queue_of(handle).close(cancel_pending_enqueues)


@_both("QueueSize", shape=scalar)
def size(context: Context, handle: Any) -> int:
    return len(queue_of(handle).elements)


@_both("QueueIsClosed", shape=scalar)
def is_closed(context: Context, handle: Any) -> bool:
    return queue_of(handle).closed


not_differentiable(
    "QueueClose",
    "QueueDequeue",
    "QueueDequeueMany",
    "QueueDequeueUpTo",
    "QueueEnqueue",
    "QueueEnqueueMany",
    "QueueSize",
)
