"""What Tensorlet assumes of CPython's and NumPy's objects in memory, and the C functions of CPython that it calls."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_void_p, py_object
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# Where fields are, in bytes from an object's start. Native code reads them itself, as a call for each would cost more
# than a small kernel does.
_HEAD = object.__basicsize__
TYPE, BYTES_SIZE, BYTES_DATA = _HEAD - 8, _HEAD, bytes.__basicsize__ - 1
DATA, RANK, SHAPE, DTYPE, FLAGS = (_HEAD + offset for offset in (0, 8, 16, 40, 48))
KIND, BYTE_ORDER, ITEMSIZE = (_HEAD + offset for offset in (8, 10, 24))
CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400
"""Bits of an array's `FLAGS`."""
_FAST_CALL = 0x80

_has_global_lock: Callable[[], bool] = getattr(sys, "_is_gil_enabled", lambda: True)
"""Without it reference counts are not exact."""


def _read(thing: object, offset: int, size: int = 8) -> int:
    return int.from_bytes(ctypes.string_at(id(thing) + offset, size), "little")


def arrays_are_readable() -> bool:
    """Whether arrays have their fields where the offsets here say."""
    if sys.implementation.name != "cpython" or sys.byteorder != "little" or ctypes.sizeof(c_void_p) != 8:
        return False
    x, flags = np.zeros(3), CONTIGUOUS | ALIGNED | WRITEABLE
    return (
        (_read(x, TYPE), _read(x, DATA), _read(x, DTYPE)) == (id(np.ndarray), x.ctypes.data, id(x.dtype))
        and (_read(x, RANK, 4), _read(x, FLAGS, 4) & flags) == (1, flags)
        and ctypes.c_int64.from_address(_read(x, SHAPE)).value == 3
    )


def strings_are_readable() -> bool:
    """Whether `bytes` and dtypes do too, and this Python always has the lock that keeps them still."""
    text, dtype = b"12345", np.dtype(">i2")
    return (
        _HEAD == 16  # it is larger where threads can run without the lock
        and arrays_are_readable()
        and (_read(text, BYTES_SIZE), ctypes.string_at(id(text) + BYTES_DATA, 5)) == (5, text)
        and [_read(dtype, at, 1) for at in (KIND, BYTE_ORDER, ITEMSIZE)] == [*b"i>", 2]
    )


def is_unshared(box: list[Any]) -> bool:
    """Whether the list is all that refers to the memory of its one item, a dense array that may then be overwritten.

    A local name would not do, as a debugger keeps copies of those. So whoever else looks can only raise the counts.
    """
    if type(box[0]) is not np.ndarray or not box[0].flags.carray or not _has_global_lock():
        return False
    probe = [object()]
    alone = sys.getrefcount(probe[0])
    if sys.getrefcount(box[0]) != alone:
        return False
    if box[0].flags.owndata:
        return True
    return type(box[0].base) is np.ndarray and box[0].base.flags.owndata and sys.getrefcount(box[0].base) == alone


def c_function(name: str, result: Any, *arguments: Any) -> Any:
    """One of CPython's, with a prototype of our own, since those on `ctypes.pythonapi` are shared with other code."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def address_of(function: Any) -> int:
    """Of a ctypes function, or of CPython's function of that name, for native code that has no linker to find it."""
    return ctypes.cast(c_function(function, None) if isinstance(function, str) else function, c_void_p).value or 0


def keep_for_good(thing: T) -> T:
    """Even while the interpreter exits, when a global would be dropped under the threads that still use it."""
    c_function("Py_IncRef", None, py_object)(py_object(thing))
    return thing


def built_in(name: str, address: int, self: object = None) -> Callable[..., Any]:
    """Makes a function of native code that takes (self, arguments, count). It costs a twentieth of a ctypes call."""
    text = keep_for_good(ctypes.create_string_buffer(name.encode()))
    definition = keep_for_good((c_void_p * 4)(ctypes.addressof(text), address, _FAST_CALL, None))  # a PyMethodDef
    return c_function("PyCFunction_NewEx", py_object, c_void_p, py_object, c_void_p)(definition, self, None)


def new_held_lock() -> int:
    """The address of a lock for native code to sleep on. CPython's locks and threads are the same on every system."""
    lock = c_function("PyThread_allocate_lock", c_void_p)()
    c_function("PyThread_acquire_lock", c_int, c_void_p, c_int)(lock, 1)
    return lock


def start_thread(function: int, argument: int) -> int:
    """Runs native code on a thread that Python does not know of. Gives its number, or -1."""
    return c_function("PyThread_start_new_thread", ctypes.c_long, c_void_p, c_void_p)(function, argument)


# DLPack passes capsules, which Python code can neither make nor open.
new_capsule = c_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_name = c_function("PyCapsule_GetName", c_char_p, py_object)
rename_capsule = c_function("PyCapsule_SetName", c_int, py_object, c_char_p)
capsule_pointer = c_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
