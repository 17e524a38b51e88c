"""Opening shared objects, and calling their entry points: each once, and all of them or none."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from tensorlet.base import errors
from tensorlet.capi import values
from tensorlet.capi.bridge import Pointer, ffi, lib, native
from tensorlet.capi.plugins import filesystems, optimizers, stream_executor
from tensorlet.runtime.plugins import transactions


def _init_kernels(entry: Pointer) -> None:
    ffi.cast("void(*)(void)", entry)()


_ENTRIES: dict[str, Callable[[Pointer], None]] = {
    "SE_InitPlugin": stream_executor.register,
    "TF_InitKernel": _init_kernels,
    "TF_InitGraph": optimizers.register,
    "TF_InitPlugin": filesystems.register,
}


@dataclass(eq=False)
class SharedObject:
    """A shared object, which is never closed."""

    path: str
    handle: Pointer
    ops: list[str] = field(default_factory=list)
    called: set[str] = field(default_factory=set)
    registers_itself: bool = False
    """Whether its constructors registered anything."""
    failure: errors.OpError | None = None
    """Why that was taken back. Constructors do not run twice, so this is final."""
    module: Any = None

    def entry(self, name: str) -> Pointer | None:
        with suppress(errors.NotFoundError):
            return values.call(lib.TF_GetSymbolFromLibrary, self.handle, name.encode())
        return None


_LIBRARIES: dict[int, SharedObject] = {}
_lock = threading.RLock()


def _open(path: str) -> SharedObject:
    if not path or "\0" in path:
        raise errors.NotFoundError(None, None, "That is not the name of a file")
    lib.tl_offer_to_plugins()
    try:
        handle = values.call(lib.TF_LoadSharedLibrary, values.as_data(path))
    except errors.NotFoundError as error:
        advice = ". A plugin may use only TensorFlow's C API, not its C++ classes" if "symbol: _Z" in str(error) else ""
        raise errors.reworded(error, error.message + advice) from None
    return _LIBRARIES.setdefault(native.address(handle), SharedObject(path, handle))


@contextmanager
def _loading(path: str) -> Iterator[SharedObject]:
    with _lock:
        library, called, constructed = None, set(), False
        try:
            with transactions.transaction() as transaction:
                library = _open(path)
                called, constructed = set(library.called), bool(transaction.undoing or transaction.failure)
                library.registers_itself |= constructed
                if library.failure is not None:
                    raise library.failure
                yield library
        except errors.OpError as error:
            if library is not None:
                library.called, library.failure = called, error if constructed else library.failure
            raise errors.reworded(error, f"Cannot load the plugin {path}: {error.message}") from None
        library.ops += transaction.ops


def _initialise(library: SharedObject, names: Sequence[str]) -> None:
    for name in names:
        if name not in library.called and (entry := library.entry(name)):
            library.called.add(name)
            _ENTRIES[name](entry)
            transactions.check()


def load_constructors(path: str) -> SharedObject:
    """Calls no entry point, like TF_LoadLibrary."""
    with _loading(path) as library:
        return library


def load_ops(path: str) -> SharedObject:
    with _loading(path) as library:
        _initialise(library, [] if library.registers_itself else ["TF_InitKernel"])
        return library


def load_device(path: str) -> SharedObject:
    with _loading(path) as library:
        _initialise(library, ["SE_InitPlugin", "TF_InitKernel", "TF_InitGraph"])
        return library


def load_everything(path: str) -> SharedObject:
    with _loading(path) as library:
        if not (library.registers_itself or any(map(library.entry, _ENTRIES))):
            raise errors.NotFoundError(None, None, f"It registers nothing, and defines none of {', '.join(_ENTRIES)}")
        _initialise(library, [name for name in _ENTRIES if name != "TF_InitKernel" or not library.registers_itself])
        return library


def load_filesystems(path: str) -> None:
    """As in TensorFlow, a scheme that is taken or NULL is reported, but does not stop the others."""
    with _loading(path) as library:
        if not (entry := library.entry("TF_InitPlugin")):
            raise errors.NotFoundError(None, None, "It does not define TF_InitPlugin")
        skipped = filesystems.register_each(entry)
        library.called.add("TF_InitPlugin")
    if skipped:
        raise errors.reworded(skipped[0], f"The plugin {path}: {skipped[0].message}")
