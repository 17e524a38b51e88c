"""Async eager execution: a queue of ops with one thread, and the tensors that stand for their results meanwhile."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tensorlet.base import errors, locks
from tensorlet.core import kernels, registry
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import TensorShape
from tensorlet.core.tensors import Tensor
from tensorlet.runtime.devices.base import DeviceTensor, Op, as_status

_IDLE_SECONDS = 1.0
"""An executor's thread ends after this long without work, so an executor needs no closing."""
_UNKNOWN = TensorShape(None)


def _again(error: errors.OpError) -> errors.OpError:
    """A copy to raise, since one exception raised many times gathers all their tracebacks."""
    copy = errors.reworded(error, error.message)
    copy.__cause__ = error.__cause__
    return copy


class _Job:
    __slots__ = ("changed", "done", "error", "outputs", "work")

    def __init__(self, work: Callable[[], Sequence[Tensor]], executor: Executor) -> None:
        self.work: Callable[[], Sequence[Tensor]] | None = work
        self.outputs: list[weakref.ref[PendingTensor]] = []
        self.error: errors.OpError | None = None
        self.done, self.changed = False, executor._changed


class PendingTensor(Tensor):
    """The result of an op in an executor's queue. Its dtype and device are known at once, and often its shape."""

    __slots__ = ("_follow", "_job", "_place", "_result", "_shape")

    def __init__(self, job: _Job, dtype: DType, shape: TensorShape, device: str, handler: Any) -> None:
        self._job, self._dtype, self._shape, self._place, self._follow = job, dtype, shape, device, handler
        self._result: Tensor | None = None

    def _settled(self) -> Tensor:
        job = self._job
        if not job.done:
            with job.changed:
                job.changed.wait_for(lambda: job.done)
        if job.error is not None:
            raise _again(job.error)
        assert self._result is not None
        return self._result

    @property
    def _value(self) -> Any:
        return self._settled()._value

    @property
    def shape(self) -> TensorShape:
        return self._shape if not self._job.done and self._shape.is_fully_defined() else self._settled().shape

    @property
    def device(self) -> str:
        return self._place

    @property
    def backing_device(self) -> str:
        return self._settled().backing_device

    def __dlpack__(self, **options: Any) -> Any:
        return self._settled().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._settled().__dlpack_device__()

    def _static_value(self) -> np.ndarray | None:
        return self._settled()._static_value()

    def _handler(self) -> Any:
        return self._follow if self._result is None else self._result._handler()


def settled(tensor: Tensor) -> Tensor:
    """Waits for a pending tensor and gives its result, or raises its op's error. Any other is returned as it is."""
    return tensor._settled() if isinstance(tensor, PendingTensor) else tensor


def _known_shape(tensor: Tensor) -> TensorShape:
    if isinstance(tensor, PendingTensor):
        return tensor._shape if tensor._result is None else _known_shape(tensor._result)
    return _UNKNOWN if isinstance(tensor, DeviceTensor) and callable(tensor._shape) else tensor.shape


def _known_value(tensor: Tensor) -> Any:
    if isinstance(tensor, PendingTensor):
        return None if tensor._result is None else _known_value(tensor._result)
    return tensor._constant if isinstance(tensor, DeviceTensor) else tensor._value


def known_shapes(op: Op) -> list[TensorShape]:
    """What the op's shape rule can tell of its outputs without waiting for any input."""

    def as_shape(index: int) -> TensorShape:
        value = _known_value(op.inputs[index])
        return _UNKNOWN if value is None else TensorShape([None if n < 0 else n for n in value.tolist()])

    def held(index: int) -> TensorShape:
        return getattr(_known_value(op.inputs[index]), "shape", _UNKNOWN)

    count = len(op.output_dtypes)
    if (found := registry.find(op.type)) is not None:
        shapes = [*map(_known_shape, op.inputs)]
        facts = registry.ShapeContext(
            op.type, shapes, op.attrs, count, lambda index: _known_value(op.inputs[index]), as_shape, held
        )
        with suppress(*kernels.KERNEL_FAULTS, KeyError):  # the kernel will say what is wrong
            answer = found.shape(facts)
            return [answer] * count if isinstance(answer, TensorShape) else list(answer)
    return [_UNKNOWN] * count


class Executor:
    """Decides when a thread's ops run: at once, or with `is_async` in order on a thread of its own.

    After an async op fails, the ops behind it fail too, and new ones and `wait` raise its error until `clear_error`.
    With `max_pending`, a new op first waits until fewer than that many are unfinished.
    """

    def __init__(self, is_async: bool = True, max_pending: int | None = None) -> None:
        if max_pending is not None and max_pending < 1:
            raise ValueError(f"max_pending must be at least 1, or None, not {max_pending}")
        self.is_async, self._max_pending = is_async, max_pending
        self._jobs: deque[_Job] = deque()
        self._error: errors.OpError | None = None
        self._changed, self._running = threading.Condition(), False
        _EXECUTORS.add(self)

    def wait(self) -> None:
        """Returns when every op so far is done."""
        with self._changed:
            self._changed.wait_for(lambda: not self._jobs)
            self.check()

    def check(self) -> None:
        """Raises the error of an op that has failed, without waiting."""
        if (error := self._error) is not None:
            raise _again(error)

    def clear_error(self) -> None:
        """Lets new ops run again. Tensors that failed stay failed."""
        self._error = None

    def _submit(
        self,
        work: Callable[[], Sequence[Tensor]],
        dtypes: Sequence[DType],
        shapes: Sequence[TensorShape],
        device: str,
        handler: Any,
    ) -> list[Tensor]:
        job = _Job(work, self)
        outputs = [PendingTensor(job, dtype, shape, device, handler) for dtype, shape in zip(dtypes, shapes)]
        job.outputs = [*map(weakref.ref, outputs)]
        with self._changed:
            if (limit := self._max_pending) is not None:
                self._changed.wait_for(lambda: len(self._jobs) < limit)
            self.check()
            if not self._running:
                threading.Thread(target=self._serve, name="tensorlet-async", daemon=True).start()
                self._running = True
            self._jobs.append(job)
            self._changed.notify_all()
        return [*outputs]

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._jobs, _IDLE_SECONDS):
                    self._running = False
                    return
            self._run(self._jobs[0])

    def _run(self, job: _Job) -> None:
        """The job stays at the head of the queue until it is done."""
        assert job.work is not None
        try:
            for reference, result in zip(job.outputs, job.work()):
                if (pending := reference()) is not None:
                    pending._result = result
        except Exception as error:
            self._fail(as_status(error, "An async op"))
        else:
            with self._changed:
                job.work, job.done = None, True
                self._jobs.popleft()
                self._changed.notify_all()

    def _fail(self, error: errors.OpError) -> None:
        with self._changed:
            self._error = error
            for job in self._jobs:
                job.work, job.error, job.done = None, error, True
            self._jobs.clear()
            self._changed.notify_all()


_EXECUTORS: weakref.WeakSet[Executor] = weakref.WeakSet()


def _forget_threads() -> None:
    for executor in _EXECUTORS:
        executor._changed, executor._running = threading.Condition(), False
        if executor._jobs:
            executor._fail(errors.AbortedError(None, None, "The process forked while this async op was pending"))


locks.after_fork(_forget_threads)
