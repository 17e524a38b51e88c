"""Loads the simplest object files, those for x86-64 Linux with no variables, so that a cached model needs no LLVM.

LLVM's own loader, which takes the rest, costs a process some 50 MB and 30 ms.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
import sys
from collections.abc import Sequence
from typing import NamedTuple

from tensorlet.base.binary import c_function

_X86_64 = b"\x7fELF\x02\x01", b"\x3e\x00"
_PROGRAM, _SYMBOLS, _RELOCATIONS = 1, 2, 4
_WRITABLE, _ALLOCATED = 1, 2
_RELATIVE = (2, 4)
"""R_X86_64_PC32 and R_X86_64_PLT32."""
_CALL = 4
_JUMP = b"\xff\x25\0\0\0\0"
"""Jumps to the address that follows it."""


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    target: int
    alignment: int
    entry_size: int


def load(code: bytes, wanted: Sequence[str]) -> tuple[dict[str, int], mmap.mmap] | None:
    """The addresses of the wanted functions and the memory that holds them, or None if the file needs a real linker."""
    if sys.platform != "linux" or (code[:6], code[18:20]) != _X86_64:
        return None
    (table,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = [_Section(*struct.unpack_from("<IIQQQQIIQQ", code, table + 64 * number)) for number in range(count)]

    def content(section: _Section) -> bytes:
        return code[section.offset : section.offset + section.size]

    image, starts = bytearray(), {}
    for number, section in enumerate(sections):
        if section.kind == _PROGRAM and section.flags & (_ALLOCATED | _WRITABLE) == _ALLOCATED:
            image += bytes(-len(image) % max(section.alignment, 1))
            starts[number] = len(image)
            image += content(section)
    symbol_table = next(section for section in sections if section.kind == _SYMBOLS)
    names, symbols = content(sections[symbol_table.link]), list(struct.iter_unpack("<I2xHQ8x", content(symbol_table)))
    for section in sections:
        if section.kind == _RELOCATIONS and section.target in starts:
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", content(section)):
                name, home, value = symbols[symbol]
                if kind == _CALL and not home and (address := _function(names[name : names.index(0, name)])):
                    target = len(image)
                    image += _JUMP + struct.pack("<Q", address)
                elif kind in _RELATIVE and home in starts:
                    target = starts[home] + value
                else:
                    return None
                place = starts[section.target] + offset
                struct.pack_into("<i", image, place, target + addend - place)

    memory = mmap.mmap(-1, len(image), flags=mmap.MAP_PRIVATE)
    memory.write(image)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    protect = c_function("mprotect", ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    if protect(base, len(image), mmap.PROT_READ | mmap.PROT_EXEC):
        return None
    found = {
        names[name : names.index(0, name)].decode(): base + starts[home] + value
        for name, home, value in symbols
        if home in starts
    }
    return {name: found[name] for name in wanted}, memory


def _function(name: bytes) -> int | None:
    """The address of one of the process's functions, such as `sinf`."""
    try:
        return ctypes.cast(ctypes.CDLL(None)[name.decode()], ctypes.c_void_p).value
    except AttributeError:
        return None
