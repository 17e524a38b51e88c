"""The process's one thread pool, and the entry to the native driver. Workers start when a program first wants them."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.compiler import weights
from tensorlet.compiler.llvm import driver, jit
from tensorlet.compiler.machine import MAX_THREADS, Machine


def _python(name: str, result: Any, *arguments: Any) -> Any:
    """CPython's portable threads and locks, none of which needs the interpreter's lock."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Pool:
    def __init__(self, machine: Machine) -> None:
        probe = np.zeros(1)
        if ctypes.c_size_t.from_address(id(probe) + object.__basicsize__).value != probe.ctypes.data:
            raise jit.LinkError("this NumPy lays its arrays out in an unknown way")
        name = jit.load(driver.generate(machine), machine, ("run", "worker"))
        signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.c_int64)
        self.run: Callable[[int, tuple, int], int] = signature(jit.address(name, "run"))
        self._worker = jit.address(name, "worker")
        self._words = weights.aligned((driver.SLOTS + MAX_THREADS * driver.SLOT,), np.dtype(np.int64))
        self.address: int = self._words.ctypes.data
        self._reset()
        for kept in (self, jit):  # workers may still be spinning while the interpreter shuts down
            _python("Py_IncRef", None, ctypes.py_object)(vars(kept).copy())
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        system = vars(ctypes)["windll"].kernel32.SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
        self._starting = threading.Lock()
        self._words[:] = 0
        self._words[[driver.STARTED, driver.JOB_THREADS]] = 1
        self._words[driver.ACQUIRE] = _address(ctypes.pythonapi.PyThread_acquire_lock)
        self._words[driver.RELEASE] = _address(ctypes.pythonapi.PyThread_release_lock)
        self._words[driver.YIELD] = _address(system)
        if sys.platform == "linux":
            names = "sched_getcpu", "pthread_getaffinity_np", "pthread_setaffinity_np"
            if all(functions := [getattr(ctypes.CDLL(None), name, None) for name in names]):
                self._words[[driver.GET_CPU, driver.GET_AFFINITY, driver.SET_AFFINITY]] = list(map(_address, functions))

    def grow(self, threads: int) -> None:
        """A worker that the system refuses to start is not missed: the others take its tasks."""
        pointer = ctypes.c_void_p
        with self._starting:
            for number in range(self._words[driver.STARTED], threads):
                slot = driver.SLOTS + number * driver.SLOT
                lock = _python("PyThread_allocate_lock", pointer)()
                _python("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(lock, 1)
                self._words[slot + np.array([driver.LOCK, driver.NUMBER, driver.OWNER])] = lock, number, self.address
                start = _python("PyThread_start_new_thread", ctypes.c_long, pointer, pointer)
                self._words[slot + driver.THREAD] = thread = start(self._worker, self.address + 8 * slot)
                self._words[slot + driver.ASLEEP] = thread != -1
                self._words[driver.STARTED] = number + 1


_creating = threading.Lock()
_pools: list[Pool] = []


def get(machine: Machine) -> Pool:
    if not _pools:
        with _creating:
            if not _pools:
                _pools.append(Pool(machine))
    return _pools[0]
