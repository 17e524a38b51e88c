"""Opaque C pointers for Python objects. An object has one pointer, which is valid while anything holds it."""

from __future__ import annotations

from typing import Any

from tensorlet.base import locks
from tensorlet.capi.bridge import Pointer, ffi, invalid, native

LIVE: dict[int, Any] = {}
"""The objects, by address."""

_counts: dict[int, int] = {}
_lent: dict[int, dict[int, Any]] = {}
_kept: dict[int, dict[Any, Pointer]] = {id(None): {}}
_lock = locks.new()
_VOID = ffi.typeof("void*")


def new(value: Any) -> Pointer:
    """The object's pointer, with one more reference for C to give back through `release`."""
    address = id(value)
    with _lock:
        LIVE[address] = value
        _counts[address] = _counts.get(address, 0) + 1
    return ffi.cast(_VOID, address)


def release(value: Any) -> bool:
    """Drops a reference, and says whether it was the last. What the object lent and kept then goes too."""
    address = id(value)
    with _lock:
        _counts[address] -= 1
        if _counts[address]:
            return False
        del _counts[address], LIVE[address]
        _kept.pop(address, None)
        borrowed = _lent.pop(address, None)
    for item in borrowed.values() if borrowed else ():
        release(item)
    return True


def lend(value: Any, owner: Any) -> Pointer:
    """The object's pointer, kept valid for as long as the owner's is: an operation's by its graph, say."""
    with _lock:
        borrowed = _lent.setdefault(_held(owner), {})
        if id(value) in borrowed:
            return ffi.cast(_VOID, id(value))
        borrowed[id(value)] = value
        return new(value)


def pointer(value: Any) -> Pointer:
    """The pointer that C already holds, with no new reference."""
    if id(value) not in LIVE:
        raise invalid("A handle has been deleted")
    return ffi.cast(_VOID, id(value))


def keep(owner: Any, key: Any, memory: Pointer) -> Pointer:
    """Keeps what `ffi.new` gave as long as the owner, or for ever if that is None. The first under a key stays."""
    return _kept.setdefault(_held(owner), {}).setdefault(key, memory)


def text(owner: Any, value: str | bytes) -> Pointer:
    """A C string that lasts as long as the owner. Equal strings are stored once."""
    data = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
    return keep(owner, data, ffi.new("char[]", data))


def get(pointer: Pointer) -> Any:
    """The object behind a pointer that was found in an array or struct, or that a callback returned."""
    address = native.address(pointer)
    try:
        return LIVE[address]
    except KeyError:
        raise invalid("A handle has been deleted" if address else "A handle is NULL") from None


def _held(owner: Any) -> int:
    if owner is not None and id(owner) not in LIVE:
        raise RuntimeError(f"{owner!r} has no C pointer, so nothing can last as long as it does")
    return id(owner)
