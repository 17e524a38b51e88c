"""Compiles LLVM text to object files, and links them. This is the only module that loads LLVM."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from tensorlet.compiler.locking import planning
from tensorlet.compiler.machine import Machine
from tensorlet.filesystem import mapped

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
llvm.initialize_native_asmparser()


def _release_pages() -> None:
    """LLVM's library is large, and what one kernel needed of it would otherwise stay resident for good."""
    mapped.release_library("libllvmlite")


_release_pages()


def host() -> tuple[str, str, dict[str, bool]]:
    """The triple, the processor's name and its features."""
    with planning:
        try:
            features = dict(llvm.get_host_cpu_features())
        except RuntimeError:
            features = {}
        return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@cache
def _target(triple: str, cpu: str, features: str) -> Any:
    if triple != llvm.get_process_triple():
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small")


def emit(text: str, machine: Machine, assembly: bool = False) -> Any:
    """The text as an object file, or as assembly."""
    with planning:
        target = _target(machine.triple, machine.cpu, machine.features)
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(target.target_data)
            module.verify()
            result = target.emit_assembly(module) if assembly else target.emit_object(module)
        _release_pages()
        return result


@cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(suppress_errors=True)


def link(code: bytes, symbols: Sequence[str]) -> dict[str, int]:
    """The symbols' addresses, good until the process ends. A function that the process lacks is a RuntimeError."""
    with planning:
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            library.export_symbol(symbol)
        linked = library.link(_linker(), os.urandom(8).hex())
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((linked, _linker())))
        return {symbol: linked[symbol] for symbol in symbols}
