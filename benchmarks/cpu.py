"""How every benchmark names the processor."""

from pathlib import Path

from tensorlet.compiler import machine

_VECTORS = {"avx512": " (AVX-512)", "avx2": " (AVX2)"}


def cpu_name() -> str:
    """With the widest vectors that it has."""
    return machine.cpu_name() + _VECTORS.get(next(iter(machine.instruction_sets())), "")


def has_flag(*flags: str) -> bool:
    """Whether the processor has any of these features, by Linux's names."""
    return not set(flags).isdisjoint(Path("/proc/cpuinfo").read_text().split())
