"""The instruction sets that a library can be built for, and how it tells which of them a processor has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorlet.capi.toolchain import BuildError
from tensorlet.compiler import machine
from tensorlet.compiler.machine import Machine


class InstructionSet(NamedTuple):
    isa: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    test: str
    """A C expression."""
    narrow: str = ""
    """If it only adds products of a narrow type to another set, that type."""


def _supports(*features: str) -> str:
    return " && ".join(f'__builtin_cpu_supports("{name}")' for name in features)


_V3 = "avx2", "fma", "bmi", "bmi2"
_V4 = *_V3, "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd"
_X86 = {
    "avx512bf16": InstructionSet(
        "avx512",
        "x86-64-v4",
        "+avx512vnni,+avx512bf16",
        64,
        32,
        _supports(*_V4, "avx512vnni", "avx512bf16"),
        "bfloat16",
    ),
    "avx512vnni": InstructionSet("avx512", "x86-64-v4", "+avx512vnni", 64, 32, _supports(*_V4, "avx512vnni"), "int8"),
    "avx512": InstructionSet("avx512", "x86-64-v4", "", 64, 32, _supports(*_V4)),
    "avxvnni": InstructionSet("avx2", "x86-64-v3", "+avxvnni", 32, 16, _supports(*_V3, "avxvnni"), "int8"),
    "avx2": InstructionSet("avx2", "x86-64-v3", "", 32, 16, _supports(*_V3)),
    "baseline": InstructionSet("baseline", "x86-64-v2", "", 16, 16, _supports("sse4.2", "popcnt")),
}
_ARM = {
    "dotprod": InstructionSet(
        "neon", "generic", "+neon,+dotprod", 16, 32, "getauxval(AT_HWCAP) & HWCAP_ASIMDDP", "int8"
    ),
    "neon": InstructionSet("neon", "generic", "+neon", 16, 32, "true"),
}


def offered() -> dict[str, InstructionSet]:
    """Those of this machine's architecture, best first."""
    return _X86 if machine.current().is_x86 else _ARM


def checked(names: Sequence[str]) -> list[str]:
    if unknown := [name for name in names if name not in offered()]:
        raise BuildError(f"--isa is {unknown[0]!r}, which is not one of: {', '.join(offered())}.")
    return [name for name in offered() if name in names]


def machine_for(name: str) -> Machine:
    """It has this machine's caches, threads and precision, which only tune the code or are the user's choice."""
    isa, cpu, features, vector_bytes, registers, *_ = offered()[name]
    return replace(
        machine.current(), isa=isa, cpu=cpu, features=features, vector_bytes=vector_bytes, registers=registers
    )
