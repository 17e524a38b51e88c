"""Compiles LLVM text to object files, and links them. This is the only module that loads LLVM."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from tensorlet.base import locks
from tensorlet.base.binary import keep_for_good
from tensorlet.filesystem import mapped

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()

_EMIT = getattr(ffi.lib.LLVMPY_TargetMachineEmitToMemory, "_cfn", ffi.lib.LLVMPY_TargetMachineEmitToMemory)
"""Without llvmlite's one lock around it. LLVM itself allows a thread for each context and target machine."""
_lock = locks.for_library()
_idle_targets: dict[tuple[str, str, str, int], list[tuple[Any, Any, str]]] = {}


def release_pages() -> None:
    """LLVM's library is large, and what compiling needed of it would otherwise stay resident for good."""
    mapped.release_library("libllvmlite")


def host() -> tuple[str, str, dict[str, bool]]:
    """The triple, the processor's name and its features."""
    with _lock:
        try:
            features = dict(llvm.get_host_cpu_features())
        except RuntimeError:
            features = {}
        return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _is_windows(triple: str) -> bool:
    """LLVM's older linker aborts if code needs a section that it put over 2 GB away, and the newer lacks Windows.

    So code for Windows has whole addresses in it, and is ELF, which unlike COFF needs no sections to be near.
    """
    return "windows" in triple


def _object_triple(triple: str) -> str:
    return triple + "-elf" * _is_windows(triple)


def _new_target(triple: str, cpu: str, features: str, opt: int) -> tuple[Any, Any, str]:
    """A target machine, the lock of whoever is using it, and its data layout."""
    model = {"reloc": "static", "codemodel": "large"} if _is_windows(triple) else {"reloc": "pic", "codemodel": "small"}
    target = llvm.Target.from_triple(_object_triple(triple)).create_target_machine(cpu, features, opt=opt, **model)
    return target, locks.for_library(), str(target.target_data)


class Emission:
    """One text on its way to machine code. It has an LLVM context and a target machine to itself, so several overlap.

    Only `run` takes long, and may be called on any thread. `finish` must follow, whether or not it was called.
    """

    def __init__(self, text: str, triple: str, cpu: str, features: str, assembly: bool = False, opt: int = 2) -> None:
        self._assembly, self._buffer = assembly, None
        with _lock, ExitStack() as owned:
            self._module = owned.enter_context(llvm.parse_assembly(text, owned.enter_context(llvm.create_context())))
            self._module.verify()
            self._idle = _idle_targets.setdefault((triple, cpu, features, opt), [])
            self._target = self._idle.pop() if self._idle else _new_target(triple, cpu, features, opt)
            self._module.triple, self._module.data_layout = _object_triple(triple), self._target[2]
            self._error = owned.enter_context(ffi.OutputString())
            self._owned = owned.pop_all()

    def run(self) -> None:
        target, lock, _ = self._target
        with lock:
            self._buffer = _EMIT(target, self._module, not self._assembly, self._error)

    def finish(self) -> bytes:
        with _lock, self._owned:
            self._idle.append(self._target)
            if not (buffer := self._buffer):
                raise RuntimeError(str(self._error))
            self._owned.callback(ffi.lib.LLVMPY_DisposeMemoryBuffer, buffer)
            return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))


def emit(text: str, triple: str, cpu: str, features: str, assembly: bool = False) -> Any:
    """The text as an object file, or as assembly."""
    job = Emission(text, triple, cpu, features, assembly)
    job.run()
    return job.finish().decode() if assembly else job.finish()


@cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(use_jit_link=not _is_windows(llvm.get_process_triple()), suppress_errors=True)


def link(code: bytes, symbols: Sequence[str]) -> dict[str, int]:
    """The symbols' addresses, good until the process ends. A function that the process lacks is a RuntimeError."""
    with _lock:
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            library.export_symbol(symbol)
        linked = library.link(_linker(), os.urandom(8).hex())
        keep_for_good((linked, _linker()))
        return {symbol: linked[symbol] for symbol in symbols}
