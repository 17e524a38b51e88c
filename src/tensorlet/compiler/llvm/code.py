"""Machine code by name: from this process if it is loaded, else from the disk cache, else from LLVM."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any
from weakref import WeakValueDictionary

import llvmlite

from tensorlet.base import cancellation, interrupts
from tensorlet.base.binary import keep_for_good
from tensorlet.base.digests import digest
from tensorlet.compiler import disk_cache
from tensorlet.compiler.llvm import elf
from tensorlet.compiler.machine import Machine, current_core, for_eager_op, is_crowded, leave_core
from tensorlet.monitoring import reports

_MAX_THREADS = 16


class Code(str):
    """The name of some machine code, which stays loaded for as long as this object lives."""

    addresses: dict[str, int]
    memory: object


_loaded: WeakValueDictionary[str, Code] = WeakValueDictionary()
_recent: deque[Code] = deque(maxlen=256)
"""The latest code outlives its users, so that a reloaded model finds it here."""


class LinkError(Exception):
    """The code cannot be loaded into this process."""


def _link(code: Code, image: bytes, symbols: Sequence[str]) -> Code:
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
    _loaded[str(code)] = code
    _recent.append(code)
    return code


def recall(name: str, symbols: Sequence[str] = ("kernel",)) -> Code | None:
    """Loads code that was compiled before, if it is still at hand."""
    if (code := _loaded.get(name)) is not None:
        reports.cache_hit("kernel", "memory")
    elif (image := disk_cache.read(name)) is not None:
        code = _link(Code(name), bytes(image), symbols)
        reports.cache_hit("kernel", "disk")
    return code


class _Batch:
    """Kernels that LLVM compiles on other threads, while this one goes on writing the next."""

    def __init__(self, threads: int) -> None:
        self.waiting: dict[str, Code] = {}
        self._threads, self._has_compiled = threads, False
        self._running: dict[Any, tuple[Code, Sequence[str]]] = {}
        self._done: SimpleQueue[Any] = SimpleQueue()

    def start(self, code: Code, text: str, machine: Machine, symbols: Sequence[str]) -> None:
        def run(busy: int | None = None) -> None:
            try:
                leave_core(busy)
                with reports.compiling("kernel"):
                    job.run()
            finally:
                self._done.put(job)

        self.collect(self._threads - 1)
        with interrupts.deferred():
            from tensorlet.compiler.llvm import jit

            job, self._has_compiled = jit.Emission(text, *machine.target, opt=0 if machine.is_hasty else 2), True
            self._running[job], self.waiting[code] = (code, symbols), code
            with suppress(RuntimeError):  # if no thread can be had
                if self._threads > 1:
                    return threading.Thread(target=run, args=[current_core()], name="tensorlet-llvm").start()
            run()

    def collect(self, leaving: int = 0) -> None:
        """Loads the kernels that are done, and waits until no more than so many are left."""
        while len(self._running) > leaving or not self._done.empty():
            with interrupts.deferred():
                code, symbols = self._running.pop(job := self._done.get())
                del self.waiting[code]
                image = job.finish()
            disk_cache.write(code, [image])
            _link(code, image, symbols)

    def close(self, outer: _Batch | None) -> None:
        """After an error too, as LLVM must be left to finish what it has begun."""
        with interrupts.deferred():
            while self._running:
                del self._running[job := self._done.get()]
                with suppress(RuntimeError):
                    job.finish()
            if self._has_compiled and outer:
                outer._has_compiled = True
            elif self._has_compiled and not for_eager_op.is_on():
                from tensorlet.compiler.llvm import jit

                jit.release_pages()


_batch: ContextVar[_Batch | None] = ContextVar("batch", default=None)


@contextmanager
def side_by_side(threads: int) -> Iterator[None]:
    """Inside, `load` does not wait for LLVM, and the code that it gives is ready at the end."""
    batch, outer = _Batch(1 if is_crowded.get() else min(threads, _MAX_THREADS)), _batch.get()
    try:
        _batch.set(batch)
        yield
        batch.collect()
    finally:
        _batch.set(outer)
        batch.close(outer)


_collected: ContextVar[dict[str, tuple[str, Machine]] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting(texts: dict[str, tuple[str, Machine]]) -> Iterator[None]:
    """Inside, `load` compiles nothing, and only notes what each name stands for. That is code for other processes."""
    token = _collected.set(texts)
    try:
        yield
    finally:
        _collected.reset(token)


def load(text: str, machine: Machine, symbols: Sequence[str] = ("kernel",)) -> Code:
    """Makes the text's functions callable."""
    cancellation.poll()
    parts = [llvmlite.__version__, *machine.target, *["hasty"] * machine.is_hasty, text]
    name, batch = digest("\n".join(parts).encode()), _batch.get()
    if (texts := _collected.get()) is not None:
        texts[name] = text, machine
        return Code(name)
    if (code := (batch and batch.waiting.get(name)) or recall(name, symbols)) is not None:
        return code
    if batch is None:
        with side_by_side(1):
            return load(text, machine, symbols)
    batch.start(code := Code(name), text, machine, symbols)
    return code


def address(name: str, symbol: str = "kernel") -> int:
    """Good for as long as the `Code` of that name is held."""
    if (batch := _batch.get()) is not None and name in batch.waiting:
        batch.collect()
    return (name if isinstance(name, Code) else _loaded[name]).addresses[symbol]
