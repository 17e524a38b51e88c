"""FIFO queues, which block when full or empty until the run is cancelled or times out."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet.base import cancellation, errors, locks
from tensorlet.core.arrays import invalid
from tensorlet.core.context import Context
from tensorlet.core.dtypes import DType
from tensorlet.core.registry import host_op
from tensorlet.core.resources import Resource
from tensorlet.core.shapes import TensorShape
from tensorlet.ops.checks import of_kind
from tensorlet.ops.rules import scalar, unknown
from tensorlet.ops.state.variables import ANONYMOUS

Element = tuple[Any, ...]
_IN_TURN = "The ops of one run take turns, so a run must not wait for an enqueue or dequeue of its own."


class Queue(Resource):
    """Callers at each end are served in the order in which they came."""

    def __init__(self, name: str, dtypes: Sequence[DType], shapes: Sequence[TensorShape], capacity: int) -> None:
        self.name, self.dtypes, self.shapes, self.capacity = name, tuple(dtypes), tuple(shapes), capacity
        self.elements: deque[Element] = deque()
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
                raise errors.CancelledError(None, None, f"FIFOQueue {self.name!r} is closed.")
            with self._in_line(self._writers) as wait:
                for element in elements:
                    wait(lambda: self._dropping or self.capacity < 0 or len(self.elements) < self.capacity)
                    if self._dropping:
                        raise errors.CancelledError(None, None, "Enqueue operation was cancelled")
                    self.elements.append(element)
                    self._changed.notify_all()

    def take(self, count: int, or_fewer: bool = False) -> list[Element]:
        """Elements leave one by one, so `count` may exceed the capacity. A failure puts them back."""
        taken: list[Element] = []
        with self._changed, self._in_line(self._readers) as wait:
            try:
                while len(taken) < count:
                    wait(lambda: self.elements or (self.closed and not self._writers))
                    if not self.elements and or_fewer and taken:
                        break
                    if not self.elements:
                        sizes = f"(requested {count}, current size {len(taken)})"
                        message = f"FIFOQueue {self.name!r} is closed and has insufficient elements {sizes}"
                        raise errors.OutOfRangeError(None, None, message)
                    taken.append(self.elements.popleft())
                    self._changed.notify_all()
            except BaseException:
                self.elements.extendleft(reversed(taken))
                raise
        return taken

    def close(self, cancel_pending: bool) -> None:
        with self._changed:
            self.closed, self._dropping = True, self._dropping or cancel_pending
            self._changed.notify_all()

    def check_shapes(self, shapes: Sequence[tuple[int, ...]]) -> None:
        for index, (wanted, given) in enumerate(zip(self.shapes, shapes)):
            if wanted != given:
                raise invalid(f"Shape mismatch in tuple component {index}. Expected {wanted}, got {given}")


def _queue(handle: Any, dtypes: Sequence[DType] | None = None) -> Queue:
    of_kind(handle, Queue, "a queue")
    if dtypes is not None and tuple(dtypes) != handle.dtypes:
        raise invalid(f"the queue holds {[d.name for d in handle.dtypes]}, not {[d.name for d in dtypes]}")
    return handle


@host_op("FIFOQueueV2", shape=scalar, constant=True)
def fifo_queue(
    context: Context, *, component_types: Sequence[DType], shapes: Sequence[TensorShape], capacity: int,
    container: str, shared_name: str,
) -> Queue:  # fmt: skip
    if shapes and (len(shapes) != len(component_types) or not all(shape.is_fully_defined() for shape in shapes)):
        raise invalid(f"a queue of {len(component_types)} components cannot have the shapes {[*map(str, shapes)]}")

    def create(name: str) -> Queue:
        return Queue(name, component_types, shapes, capacity)

    queue = create("") if shared_name == ANONYMOUS else context.shared("queue", container, shared_name, create)
    if (queue.dtypes, queue.shapes, max(queue.capacity, -1)) != (
        tuple(component_types),
        tuple(shapes),
        max(capacity, -1),
    ):
        raise invalid(f"Shared queue {queue.name!r} has other component types, shapes or capacity than this one")
    return queue


def _owned(component: Any) -> Any:
    """The caller may change what it fed."""
    return np.array(component) if isinstance(component, np.ndarray) else component


@host_op("QueueEnqueueV2", shape=scalar, lacks=_IN_TURN)
def enqueue(context: Context, handle: Any, components: list[Any], *, Tcomponents: Sequence[DType]) -> None:
    queue = _queue(handle, Tcomponents)
    queue.check_shapes([getattr(component, "shape", ()) for component in components])
    queue.put([tuple(map(_owned, components))])


@host_op("QueueEnqueueManyV2", shape=scalar, lacks=_IN_TURN)
def enqueue_many(context: Context, handle: Any, components: list[np.ndarray], *, Tcomponents: Sequence[DType]) -> None:
    queue = _queue(handle, Tcomponents)
    if len({part.shape[:1] for part in components}) > 1 or not components[0].ndim:
        raise invalid(f"All components must have the same first extent, got {[part.shape for part in components]}")
    queue.check_shapes([part.shape[1:] for part in components])
    queue.put([tuple(part[row, ...].copy() for part in components) for row in range(len(components[0]))])


@host_op("QueueDequeueV2", shape=unknown, lacks=_IN_TURN)
def dequeue(context: Context, handle: Any, *, component_types: Sequence[DType]) -> list[Any]:
    return list(_queue(handle, component_types).take(1)[0])


@host_op("QueueDequeueManyV2", "QueueDequeueUpToV2", shape=unknown, lacks=_IN_TURN)
def dequeue_many(
    context: Context, handle: Any, n: np.ndarray, *, op_name: str, component_types: Sequence[DType]
) -> list[np.ndarray]:
    queue = _queue(handle, component_types)
    if not queue.shapes:
        raise invalid("FIFOQueue's DequeueMany and DequeueUpTo require the components to have specified shapes.")
    if n.size != 1 or n.item() < 0:
        raise invalid(f"The number of elements must be a scalar of at least 0, got {n}")
    elements = queue.take(n.item(), or_fewer="UpTo" in op_name)
    if not elements:
        return [np.empty((0, *shape), dtype.storage) for shape, dtype in zip(queue.shapes, queue.dtypes)]
    return [np.stack(parts) for parts in zip(*elements)]


@host_op("QueueCloseV2", shape=scalar)
def close(context: Context, handle: Any, *, cancel_pending_enqueues: bool) -> None:
    _queue(handle).close(cancel_pending_enqueues)


@host_op("QueueSizeV2", shape=scalar)
def size(context: Context, handle: Any) -> int:
    return len(_queue(handle).elements)


@host_op("QueueIsClosedV2", shape=scalar)
def is_closed(context: Context, handle: Any) -> bool:
    return _queue(handle).closed
