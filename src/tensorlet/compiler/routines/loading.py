"""Turns a routine's source into a function that Python can call."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from tensorlet.compiler import machine
from tensorlet.compiler.llvm import code
from tensorlet.compiler.routines.translation import translate
from tensorlet.compiler.routines.views import addresses, layouts_hold

_FAST_CALL = 0x80


def native(routine: Callable) -> Callable[..., int | None] | None:
    """A built-in function. It holds the interpreter's lock, so no thread can release a string while it is read.

    None where routines cannot run: an unknown interpreter, or an application bundled without its source.
    """
    if not layouts_hold():
        return None
    try:
        address = code.address(code.keep(code.load(translate(routine), machine.current())))
    except (OSError, code.LinkError):
        return None
    name = ctypes.create_string_buffer(routine.__name__.encode())
    definition = (ctypes.c_void_p * 4)(ctypes.addressof(name), address, _FAST_CALL, None)  # a PyMethodDef
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((name, definition)))  # the function reads them until it is freed
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return signature(("PyCFunction_NewEx", ctypes.pythonapi))(definition, addresses(), None)
