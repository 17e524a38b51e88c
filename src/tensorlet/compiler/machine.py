"""What the compiler knows of the processor: its instruction set, caches and share of cores."""

from __future__ import annotations

import ctypes
import itertools
import json
import math
import os
import platform
import sys
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from tensorlet.base import errors, interrupts, settings
from tensorlet.base.digests import digest
from tensorlet.compiler import disk_cache

MAX_THREADS = 256


@dataclass(frozen=True)
class Machine:
    isa: str
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    l1_bytes: int
    l2_bytes: int
    threads: int
    precision: str = "float32"
    """What the products of a float32 model may be rounded to."""
    is_hasty: bool = False
    """Whether LLVM is to take a quarter of its usual time, and make slower code."""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def multiplied_bytes(self) -> str | None:
        """The type of which one instruction multiplies four by signed bytes, and adds the products."""
        if self.is_x86:
            return "uint8" if self.has("avx512vnni" if self.isa == "avx512" else "avxvnni") else None
        return "int8" if self.has("dotprod") else None

    @property
    def sums_bytes_in_halves(self) -> bool:
        """Whether its only product of bytes has 16-bit sums, which large weights would overflow."""
        return self.is_x86 and not self.multiplied_bytes and self.cpu != "x86-64"

    def places_per_step(self, left: np.dtype, total: np.dtype) -> int:
        """How much of a product's depth one step takes in: a word of the left operand, or two."""
        return total.itemsize // left.itemsize * (2 if left.itemsize == 1 and self.sums_bytes_in_halves else 1)

    @property
    def multiplies_bfloat16(self) -> bool:
        return self.isa == "avx512" and self.has("avx512bf16")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def target(self) -> tuple[str, str, str]:
        """What LLVM is told."""
        return self.triple, self.cpu, self.features

    def lanes(self, itemsize: int) -> int:
        return self.vector_bytes // max(itemsize, 4)


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


@cache
def _cache_sizes() -> tuple[int, int]:
    sizes = {"1": 32 << 10, "2": 512 << 10}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        size = _read(folder / "size").strip()
        if _read(folder / "type").strip() != "Instruction" and size.endswith("K") and size[:-1].isdecimal():
            sizes[_read(folder / "level").strip()] = int(size[:-1]) << 10
    return sizes["1"], sizes["2"]


def _quota() -> float:
    """How many cores' worth of time the process's control groups allow."""
    limits = [math.inf]
    groups = [line.split(":", 2)[-1] for line in _read("/proc/self/cgroup").splitlines() if line.startswith("0::")]
    folder = Path("/sys/fs/cgroup", *(group.lstrip("/") for group in groups[:1]))
    found = [_read(place / "cpu.max").split() for place in (folder, *folder.parents)]
    found.append([_read(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us").strip() for name in ("quota", "period")])
    limits += [int(pair[0]) / int(pair[1]) for pair in found if len(pair) == 2 and all(map(str.isdecimal, pair))]
    return min(limits)


def core_count() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def current_core() -> int | None:
    return ctypes.CDLL(None).sched_getcpu() if sys.platform == "linux" else None


def leave_core(busy: int | None) -> None:
    """Moves this thread to any other. Linux may leave a new thread on its maker's core for a tenth of a second."""
    if busy is not None and (others := (allowed := os.sched_getaffinity(0)) - {busy}):
        with suppress(OSError):
            os.sched_setaffinity(0, others)
            os.sched_setaffinity(0, allowed)


for_eager_op = settings.ScopedFlag("for an eager op")
"""Leaves LLVM's pages in memory. Such compiles are many, and fetching the pages again would be a tenth of each."""
in_haste = settings.ScopedFlag("in haste")
"""Is for kernels that do less work than it takes Python to call them."""

is_crowded: ContextVar[bool] = ContextVar("crowded", default=False)
"""Whether this thread is one of enough to fill the cores, so that its calls should not use the pool."""


def thread_count() -> int:
    if settings.threads > 0:
        return min(settings.threads, MAX_THREADS)
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    limit = int(asked) if asked.isdecimal() and int(asked) > 0 else MAX_THREADS
    return max(1, math.ceil(min(core_count(), _quota(), limit, MAX_THREADS)))


def _cpu_info() -> list[str]:
    """Linux's lines on the first processor."""
    try:
        with open("/proc/cpuinfo") as file:
            return list(itertools.takewhile(str.strip, file))
    except OSError:
        return []


def cpu_name() -> str:
    names = [line.partition(":")[2].strip() for line in _cpu_info() if "model name" in line]
    return names[0] if names else platform.processor() or platform.machine()


def _host() -> tuple[str, str, dict[str, bool]]:
    """What LLVM says of the processor. It is cached, so that a model whose code is cached never loads LLVM."""
    import llvmlite

    listed = [line for line in _cpu_info() if line.startswith(("model", "flags", "Features", "CPU "))]
    # What NumPy finds it can use differs from that list under an emulator.
    usable = getattr(sys.modules.get("numpy._core._multiarray_umath"), "__cpu_features__", None)
    facts = listed, usable, platform.machine(), llvmlite.__version__
    name = "host-" + digest(repr(facts).encode())
    if listed and usable and (known := disk_cache.read(name)):
        return tuple(json.loads(bytes(known)))
    with interrupts.deferred():
        from tensorlet.compiler.llvm.jit import host

        found = host()
    disk_cache.write(name, [json.dumps(found).encode()])
    return found


@cache
def instruction_sets() -> dict[str, tuple[str, str, str, int, int]]:
    """Those that the host can run, best first: triple, CPU, features, vector bytes and vector registers."""
    triple, cpu, features = _host()
    flags = ",".join(f"{'+' if on else '-'}{name}" for name, on in sorted(features.items()))
    if triple.startswith(("aarch64", "arm64")):
        return {"neon": (triple, cpu, "+neon,-sve" + ",+dotprod" * features.get("dotprod", False), 16, 32)}
    if not triple.startswith("x86_64"):
        return {"baseline": (triple, cpu, flags, 16, 16)}
    found = {}
    if all(features.get(f"avx512{name}") for name in ("f", "vl", "bw", "dq")):
        found["avx512"] = triple, cpu, flags, 64, 32
    if features.get("avx2") and features.get("fma"):
        found["avx2"] = (triple, "x86-64-v3", "", 32, 16) if found else (triple, cpu, flags, 32, 16)
    found["baseline"] = triple, "x86-64-v2" if features.get("sse4.2") else "x86-64", "", 16, 16
    return found


def current() -> Machine:
    available = instruction_sets()
    isa = settings.isa or next(iter(available))
    if isa not in available:
        message = f"TENSORLET_ISA is {isa!r}, but this processor offers {', '.join(available)}"
        raise errors.InvalidArgumentError(None, None, message)
    precision = settings.checked_precision(settings.precision)
    return Machine(isa, *available[isa], *_cache_sizes(), thread_count(), precision)
