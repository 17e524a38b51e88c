"""The process's one thread pool, and the entry to the native driver. Workers start when a program first wants them."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np

from tensorlet.base import binary, interrupts, locks
from tensorlet.base.binary import address_of
from tensorlet.compiler.llvm import code, driver
from tensorlet.compiler.machine import MAX_THREADS, Machine, core_count, is_crowded

_PYTHON_FUNCTIONS = {
    driver.ACQUIRE: "PyThread_acquire_lock",
    driver.RELEASE: "PyThread_release_lock",
    driver.MAKE_INT: "PyLong_FromLongLong",
    driver.UNLOCK_PYTHON: "PyEval_SaveThread",
    driver.LOCK_PYTHON: "PyEval_RestoreThread",
    driver.READ_CONTEXT: "PyContextVar_Get",
    driver.DROP_OBJECT: "Py_DecRef",
}


@cache
def _driver_text(machine: Machine) -> str:
    return driver.generate(machine)


def _driver_code(machine: Machine) -> code.Code:
    return code.load(_driver_text(machine), machine, ("call", "enter", "worker"))


@contextmanager
def expected(machine: Machine) -> Iterator[None]:
    """Has the driver compiled meanwhile, if it is yet to be. A failure to load it shows when it is needed."""
    with suppress(code.LinkError), code.side_by_side(machine.threads):
        if not _pools:
            _driver_code(machine)
        yield


def _fresh_words(count: int) -> np.ndarray:
    """Zeros that start on a pair of cache lines. Most are never touched, and so take no memory."""
    words = np.zeros(count + 16, np.int64)
    return words[-words.ctypes.data % 128 // 8 :][:count]


class Pool:
    def __init__(self, machine: Machine) -> None:
        if not binary.arrays_are_readable():
            raise code.LinkError("this Python or NumPy lays its arrays out in an unknown way")
        name = binary.keep_for_good(_driver_code(machine))
        self._worker, self.enter = code.address(name, "worker"), code.address(name, "enter")
        self.call: Callable[..., int] = binary.built_in("run", code.address(name, "call"))
        self._words = _fresh_words(driver.SLOTS + MAX_THREADS * driver.SLOT)
        self.address: int = self._words.ctypes.data
        self._growing = locks.new()
        self._reset()
        binary.keep_for_good(is_crowded)
        binary.keep_for_good(self._words)  # workers may still spin while the interpreter exits
        locks.after_fork(self._reset)

    def _reset(self) -> None:
        system = vars(ctypes)["windll"].kernel32.SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
        self._words[self._words != 0] = 0
        self._words[driver.STARTED] = 1
        for word, name in _PYTHON_FUNCTIONS.items():
            self._words[word] = address_of(name)
        self._words[[driver.ARRAY_TYPE, driver.IS_CROWDED, driver.TRUE]] = id(np.ndarray), id(is_crowded), id(True)
        self._words[[driver.YIELD, driver.CORES]] = address_of(system), core_count()
        if sys.platform == "linux":
            names = "sched_getcpu", "pthread_getaffinity_np", "pthread_setaffinity_np"
            if all(functions := [getattr(ctypes.CDLL(None), name, None) for name in names]):
                self._words[[driver.GET_CPU, driver.GET_AFFINITY, driver.SET_AFFINITY]] = [*map(address_of, functions)]

    def grow(self, threads: int) -> None:
        """A worker that the system refuses to start is not missed: the others take its tasks."""
        with self._growing, interrupts.deferred():
            for number in range(self._words[driver.STARTED], threads):
                slot = driver.SLOTS + number * driver.SLOT
                lock = binary.new_held_lock()
                self._words[slot + np.array([driver.LOCK, driver.NUMBER, driver.OWNER])] = lock, number, self.address
                self._words[slot + driver.THREAD] = thread = binary.start_thread(self._worker, self.address + 8 * slot)
                self._words[slot + driver.ASLEEP] = thread != -1
                self._words[driver.STARTED] = number + 1


_pools: list[Pool] = []
_making = locks.new()


def get(machine: Machine) -> Pool:
    if not _pools:
        with _making:
            if not _pools:
                _pools.append(Pool(machine))
    return _pools[0]
