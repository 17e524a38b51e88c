"""What Tensorlet assumes of CPython that Python does not promise. `binary` has what concerns objects in memory."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import functools
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from itertools import compress, starmap
from operator import is_, methodcaller
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

signals = _signal
"""The module `signal` takes a microsecond to wrap each result of this one in an enum."""


@functools.cache
def blake2b() -> Any:
    """hashlib's own, without the 3.5 MB of OpenSSL that importing hashlib loads."""
    try:
        from _blake2 import blake2b
    except ImportError:
        from hashlib import blake2b
    return blake2b


class cached_property(functools.cached_property[T]):
    """Python 3.11's has a lock that all instances share, and that a child may inherit held. Later ones have none."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()


def free_lock(lock: Any) -> None:
    """Frees a lock whose holder did not come through a fork. Only its holder could `release` it."""
    lock._at_fork_reinit()


def is_held(lock: Any) -> bool:
    """Whether this thread has a re-entrant lock."""
    return lock._is_owned()


def _module_locks() -> dict[str, Any]:
    return getattr(sys.modules.get("importlib._bootstrap"), "_module_locks", {})


def imports_of_other_threads(prefix: str) -> list[str]:
    """The modules that a child would find half run and locked, if the process forked now."""
    found = {name: reference() for name, reference in _module_locks().copy().items() if name.startswith(prefix)}
    return [name for name, lock in found.items() if getattr(lock, "owner", None) not in (None, threading.get_ident())]


def abandon_import(name: str) -> None:
    """Lets a child import such a module anew."""
    del _module_locks()[name]
    sys.modules.pop(name, None)


def frame_of(thread: int) -> FrameType | None:
    """Where a thread is now."""
    return sys._current_frames().get(thread)


def raise_in(thread: int, frame: FrameType | None, error: type[BaseException]) -> None:
    """Stops code that does not poll, but only if the thread is still in `frame`.

    Looking and raising are one built-in call, so the thread cannot move on between them.
    """
    import ctypes

    unmoved = map(is_, map(methodcaller("get", thread), starmap(sys._current_frames, [()])), [frame])
    arguments = ctypes.c_ulong(thread), ctypes.py_object(error)
    list(starmap(ctypes.pythonapi.PyThreadState_SetAsyncExc, compress([arguments], unmoved)))
