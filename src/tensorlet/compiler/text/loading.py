"""Turns a routine's name, such as `hashes.fingerprint64`, into a function that Python can call."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from importlib import import_module

from tensorlet.compiler import machine
from tensorlet.compiler.llvm import jit
from tensorlet.compiler.text.translation import parameters, translate
from tensorlet.compiler.text.views import KNOWN_OBJECTS, layouts_hold
from tensorlet.core.accelerators import Routine

_KNOWN = (ctypes.c_void_p * len(KNOWN_OBJECTS))(*map(id, KNOWN_OBJECTS.values()))


def load(name: str) -> Routine | None:
    module, _, function = name.partition(".")
    return native(getattr(import_module(f"{__package__}.{module}"), function))


def native(routine: Callable) -> Routine | None:
    """None where routines cannot run: an unknown interpreter, or an application bundled without its source."""
    if not layouts_hold():
        return None
    try:
        address = jit.address(jit.load(translate(routine), machine.current()))
    except (OSError, jit.LinkError):
        return None
    kinds = [ctypes.c_int64 if kind == "int" else ctypes.py_object for kind in parameters(routine)]
    # PYFUNCTYPE keeps the interpreter's lock, so no other thread can release a string while it is being read.
    return partial(ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *kinds)(address), ctypes.addressof(_KNOWN))
