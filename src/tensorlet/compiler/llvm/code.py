"""Machine code by name: from this process if it is loaded, else from the disk cache, else from LLVM."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from weakref import WeakValueDictionary

import llvmlite

from tensorlet.base import cancellation, interrupts
from tensorlet.base.binary import keep_for_good
from tensorlet.base.digests import digest
from tensorlet.compiler import disk_cache
from tensorlet.compiler.llvm import elf
from tensorlet.compiler.machine import Machine
from tensorlet.monitoring import reports


class Code(str):
    """The name of some machine code, which stays loaded for as long as this object lives."""

    addresses: dict[str, int]
    memory: object


_loaded: WeakValueDictionary[str, Code] = WeakValueDictionary()
_recent: deque[Code] = deque(maxlen=256)
"""The latest code outlives its users, so that a reloaded model finds it here."""


class LinkError(Exception):
    """The code cannot be loaded into this process."""


def _link(name: str, image: bytes, symbols: Sequence[str]) -> Code:
    code = Code(name)
    if (found := elf.load(image, symbols)) is not None:
        code.addresses, code.memory = found
    else:
        with interrupts.deferred():
            from tensorlet.compiler.llvm import jit

            try:
                code.addresses = jit.link(image, symbols)
            except RuntimeError as error:
                raise LinkError(str(error)) from None
        keep_for_good(code)  # LLVM's linker never unloads it
    _loaded[name] = code
    _recent.append(code)
    return code


def recall(name: str, symbols: Sequence[str] = ("kernel",)) -> Code | None:
    """Loads code that was compiled before, if it is still at hand."""
    if (code := _loaded.get(name)) is not None:
        reports.cache_hit("kernel", "memory")
    elif (image := disk_cache.read(name)) is not None:
        code = _link(name, bytes(image), symbols)
        reports.cache_hit("kernel", "disk")
    return code


def load(text: str, machine: Machine, symbols: Sequence[str] = ("kernel",)) -> Code:
    """Makes the text's functions callable."""
    cancellation.poll()
    name = digest("\n".join([llvmlite.__version__, *machine.target, text]).encode())
    if (code := recall(name, symbols)) is not None:
        return code
    with reports.compiling("kernel"), interrupts.deferred():
        from tensorlet.compiler.llvm import jit

        image = jit.emit(text, *machine.target)
    disk_cache.write(name, [image])
    return _link(name, image, symbols)


def address(name: str, symbol: str = "kernel") -> int:
    """Good for as long as the `Code` of that name is held."""
    return (name if isinstance(name, Code) else _loaded[name]).addresses[symbol]
