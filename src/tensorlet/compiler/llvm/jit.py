"""Compiles LLVM text to object files, and links them. This is the only module that loads LLVM."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from tensorlet.base.binary import keep_for_good
from tensorlet.base.locks import planning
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


def _is_windows(triple: str) -> bool:
    """LLVM's older linker aborts if code needs a section that it put over 2 GB away, and the newer lacks Windows.

    So code for Windows has whole addresses in it, and is ELF, which unlike COFF needs no sections to be near.
    """
    return "windows" in triple


def _object_triple(triple: str) -> str:
    return triple + "-elf" * _is_windows(triple)


@cache
def _target(triple: str, cpu: str, features: str) -> Any:
    model = {"reloc": "static", "codemodel": "large"} if _is_windows(triple) else {"reloc": "pic", "codemodel": "small"}
    return llvm.Target.from_triple(_object_triple(triple)).create_target_machine(cpu, features, opt=2, **model)


def emit(text: str, triple: str, cpu: str, features: str, assembly: bool = False) -> Any:
    """The text as an object file, or as assembly."""
    with planning:
        target = _target(triple, cpu, features)
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = _object_triple(triple), str(target.target_data)
            module.verify()
            result = target.emit_assembly(module) if assembly else target.emit_object(module)
        _release_pages()
        return result


@cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(use_jit_link=not _is_windows(llvm.get_process_triple()), suppress_errors=True)


def link(code: bytes, symbols: Sequence[str]) -> dict[str, int]:
    """The symbols' addresses, good until the process ends. A function that the process lacks is a RuntimeError."""
    with planning:
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            library.export_symbol(symbol)
        linked = library.link(_linker(), os.urandom(8).hex())
        keep_for_good((linked, _linker()))
        return {symbol: linked[symbol] for symbol in symbols}
