"""What `Plan.explain` finds out about one call."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class KernelReport:
    """One generated kernel. In a loop, the figures are totals over all iterations."""

    description: str
    node: str
    runs: int
    seconds: float
    multiply_adds: int
    bytes: int
    """The size of what it reads and writes, each buffer counted once a run."""
    share_of_peak: float
    share_of_bandwidth: float
    """Above 1 when the data came from a cache."""


@dataclass
class StepReport:
    """A compiled region, or one op that ran on NumPy."""

    kind: str
    """"region" or "numpy"."""
    name: str
    ops: dict[str, int]
    seconds: float
    reason: str = ""
    """Why the op was not compiled."""
    kernels: list[KernelReport] = field(default_factory=list)
    arena_bytes: int = 0
    symbols: int = 0
    """How many extents the region takes at run time."""
    xla: str = ""
    """The platform on which XLA ran the region, such as "CPU"; empty for Tensorlet's own code."""


@dataclass
class Report:
    cpu: str
    isa: str
    threads: int
    peak_multiply_adds: float
    """Float32 multiply-adds a second on all threads, as measured; 0 with the compiler off."""
    bandwidth: float
    """Bytes a second read from memory on all threads, as measured; 0 with the compiler off."""
    seconds: float
    """The whole call, timed without the profiler."""
    steps: list[StepReport]
