"""The numbers that C shares with the driver and the routines, for a generated `layout.h`."""

from __future__ import annotations

from types import ModuleType

from tensorlet.base import binary
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.routines import registers


def numbers_in(module: ModuleType, prefix: str = "") -> dict[str, int]:
    """Its public integer constants."""
    return {
        prefix + name: n for name, n in vars(module).items() if name.isupper() and name[0] != "_" and type(n) is int
    }


def header(**more: int) -> str:
    shared = numbers_in(driver) | numbers_in(registers, "R_")
    del shared["DATA"]  # which is where NumPy has an array's
    shared |= {"BYTES_SIZE": binary.BYTES_SIZE, "BYTES_DATA": binary.BYTES_DATA, **more}
    return "enum {" + ", ".join(f"{name} = {n}" for name, n in shared.items()) + "};\n"
