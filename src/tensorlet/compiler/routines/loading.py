"""Turns a routine's source into a function that Python can call."""

from __future__ import annotations

from collections.abc import Callable

from tensorlet.base import binary
from tensorlet.compiler import machine
from tensorlet.compiler.llvm import code
from tensorlet.compiler.routines.translation import translate
from tensorlet.compiler.routines.views import addresses


def native(routine: Callable, reals: str = "Reals") -> Callable[..., int | None] | None:
    """A built-in function. Unless `unlocked` it holds the interpreter's lock, so that no string it reads is released.

    None where routines cannot run: an unknown interpreter, or an application bundled without its source.
    """
    if not binary.strings_are_readable():
        return None
    try:
        address = code.address(binary.keep_for_good(code.load(translate(routine, reals), machine.current())))
    except (OSError, code.LinkError):
        return None
    return binary.built_in(routine.__name__, address, addresses())
