"""The process's one thread pool, and the entry to the native driver. Workers start when a program first wants them."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.base import interrupts, locks
from tensorlet.base.locks import planning
from tensorlet.compiler.llvm import code, driver
from tensorlet.compiler.machine import MAX_THREADS, Machine
from tensorlet.compiler.schedule import weights

_FAST_CALL = 0x80
_PYTHON_FUNCTIONS = {
    driver.ACQUIRE: "PyThread_acquire_lock",
    driver.RELEASE: "PyThread_release_lock",
    driver.MAKE_INT: "PyLong_FromLongLong",
    driver.UNLOCK_PYTHON: "PyEval_SaveThread",
    driver.LOCK_PYTHON: "PyEval_RestoreThread",
}


class _Method(ctypes.Structure):
    """CPython's PyMethodDef. A built-in function costs a twentieth of a call through ctypes."""

    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def _python(name: str, result: Any, *arguments: Any) -> Any:
    """A function of CPython's stable interface, whose threads and locks are the same on every system."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Pool:
    def __init__(self, machine: Machine) -> None:
        probe = np.zeros((1, 2))
        fields = (ctypes.c_size_t * 6).from_address(id(probe) + object.__basicsize__)
        if ctypes.sizeof(ctypes.c_size_t) != 8 or (fields[0], fields[5]) != (probe.ctypes.data, id(probe.dtype)):
            raise code.LinkError("this Python or NumPy lays its arrays out in an unknown way")
        name = code.keep(code.load(driver.generate(machine), machine, ("call", "worker")))
        self._worker = code.address(name, "worker")
        self._method = _Method(b"run", code.address(name, "call"), _FAST_CALL, None)
        make = _python("PyCFunction_NewEx", ctypes.py_object, *[ctypes.c_void_p] * 3)
        self.call: Callable[..., int] = make(ctypes.addressof(self._method), None, None)
        self._words = weights.aligned((driver.SLOTS + MAX_THREADS * driver.SLOT,), np.dtype(np.int64))
        self.address: int = self._words.ctypes.data
        self._growing = locks.new()
        """Not the planning lock, whose holder may be waiting to read a variable that the caller is updating."""
        self._reset()
        _python("Py_IncRef", None, ctypes.py_object)(self._words)  # workers may still spin while the interpreter exits
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        system = vars(ctypes)["windll"].kernel32.SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
        self._words[:] = 0
        self._words[[driver.STARTED, driver.JOB_THREADS]] = 1
        for word, name in _PYTHON_FUNCTIONS.items():
            self._words[word] = _address(getattr(ctypes.pythonapi, name))
        self._words[driver.ARRAY_TYPE] = id(np.ndarray)
        self._words[driver.YIELD] = _address(system)
        if sys.platform == "linux":
            names = "sched_getcpu", "pthread_getaffinity_np", "pthread_setaffinity_np"
            if all(functions := [getattr(ctypes.CDLL(None), name, None) for name in names]):
                self._words[[driver.GET_CPU, driver.GET_AFFINITY, driver.SET_AFFINITY]] = list(map(_address, functions))

    def grow(self, threads: int) -> None:
        """A worker that the system refuses to start is not missed: the others take its tasks."""
        pointer = ctypes.c_void_p
        with self._growing, interrupts.deferred():
            for number in range(self._words[driver.STARTED], threads):
                slot = driver.SLOTS + number * driver.SLOT
                lock = _python("PyThread_allocate_lock", pointer)()
                _python("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(lock, 1)
                self._words[slot + np.array([driver.LOCK, driver.NUMBER, driver.OWNER])] = lock, number, self.address
                start = _python("PyThread_start_new_thread", ctypes.c_long, pointer, pointer)
                self._words[slot + driver.THREAD] = thread = start(self._worker, self.address + 8 * slot)
                self._words[slot + driver.ASLEEP] = thread != -1
                self._words[driver.STARTED] = number + 1


_pools: list[Pool] = []


def get(machine: Machine) -> Pool:
    if not _pools:
        with planning:
            if not _pools:
                _pools.append(Pool(machine))
    return _pools[0]
