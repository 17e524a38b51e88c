"""The mutex behind `tf.CriticalSection`."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from tensorlet.base import cancellation
from tensorlet.core.context import Context
from tensorlet.core.registry import host_op
from tensorlet.core.resources import Resource
from tensorlet.ops.checks import of_kind
from tensorlet.ops.rules import scalar
from tensorlet.ops.state.variables import ANONYMOUS


class Mutex(Resource):
    """The ops of one run take turns on one thread, so that thread may lock it again rather than wait for itself."""

    def __init__(self, name: str) -> None:
        self.name, self._changed = name, threading.Condition()
        self._owner, self._depth = 0, 0

    def acquire(self) -> None:
        with self._changed:
            cancellation.wait(self._changed, lambda: not self._depth or self._owner == threading.get_ident())
            self._owner, self._depth = threading.get_ident(), self._depth + 1

    def release(self) -> None:
        with self._changed:
            self._depth -= 1
            self._changed.notify_all()


class HeldMutex:
    """It is released when it is consumed, or else when a failed run lets go of it."""

    shape, ndim = (), 0

    def __init__(self, mutex: Mutex) -> None:
        mutex.acquire()
        self.release = weakref.finalize(self, mutex.release)


@host_op("MutexV2", shape=scalar, constant=True)
def mutex(context: Context, *, container: str, shared_name: str) -> Mutex:
    return Mutex("") if shared_name == ANONYMOUS else context.shared("mutex", container, shared_name, Mutex)


@host_op("MutexLock", shape=scalar)
def lock(context: Context, handle: Any) -> HeldMutex:
    return HeldMutex(of_kind(handle, Mutex, "a mutex"))


@host_op("ConsumeMutexLock", shape=scalar)
def unlock(context: Context, held: Any) -> None:
    of_kind(held, HeldMutex, "a mutex's lock").release()
