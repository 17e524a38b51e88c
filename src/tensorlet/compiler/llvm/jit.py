"""Compiles LLVM text to machine code and loads it. This is the only module that uses llvmlite."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from tensorlet.compiler import disk_cache
from tensorlet.compiler.machine import Machine

_lock = threading.RLock()
_loaded: dict[str, Any] = {}
"""Code is never unloaded: it is small, and reloading a model then finds it here."""

if hasattr(os, "register_at_fork"):  # a child forked while another thread compiles would inherit LLVM's locks
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class LinkError(Exception):
    """The code calls a function that this process does not have."""


def host() -> tuple[str, str, dict[str, bool]]:
    with _lock:
        try:
            features = dict(llvm.get_host_cpu_features())
        except RuntimeError:
            features = {}
        return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@cache
def _target(triple: str, cpu: str, features: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small")


@cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(suppress_errors=True)


def identify(text: str, machine: Machine) -> str:
    facts = llvmlite.__version__, machine.triple, machine.cpu, machine.features, text
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()[:40]


def emit(text: str, machine: Machine, assembly: bool = False) -> Any:
    """The text as an object file, or as assembly."""
    with _lock:
        target = _target(machine.triple, machine.cpu, machine.features)
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(target.target_data)
            module.verify()
            return target.emit_assembly(module) if assembly else target.emit_object(module)


def object_code(name: str, text: str, machine: Machine) -> bytes:
    code = disk_cache.read(name)
    if code is None:
        code = memoryview(emit(text, machine))
        disk_cache.write(name, [code])
    return bytes(code)


def is_loaded(name: str) -> bool:
    return name in _loaded


def link(name: str, code: bytes, symbols: Sequence[str] = ("kernel",)) -> None:
    with _lock:
        if name not in _loaded:
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for symbol in symbols:
                library.export_symbol(symbol)
            try:
                _loaded[name] = library.link(_engine(), name + os.urandom(4).hex())
            except RuntimeError as error:
                raise LinkError(str(error)) from None


def address(name: str, symbol: str = "kernel") -> int:
    return _loaded[name][symbol]


def load(text: str, machine: Machine, symbols: Sequence[str] = ("kernel",)) -> str:
    """Makes the text's functions callable, and returns the name to ask for their addresses by."""
    name = identify(text, machine)
    if name not in _loaded:
        link(name, object_code(name, text, machine), symbols)
    return name
