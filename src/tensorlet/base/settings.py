"""Process-wide switches. The environment gives their first values; `tensorlet.config` changes them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType


class Changes:
    count = 0
    """Grows whenever a switch is set or a frozen variable thaws, so that a call checks one number for them all."""
    for_c = memoryview(bytearray(8)).cast("q")
    """The same number, where C can read it. It also grows when anything else ends the C library's shortcuts."""

    @staticmethod
    def note() -> None:
        Changes.count = Changes.for_c[0] = Changes.count + 1


class _Switches(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        Changes.note()


class ScopedFlag:
    """A switch that is on only inside a `with` block, and only for that thread."""

    def __init__(self, name: str) -> None:
        self._variable = ContextVar(name, default=False)
        self.is_on = self._variable.get

    @contextmanager
    def entered(self) -> Iterator[None]:
        before = self._variable.set(True)
        try:
            yield
        finally:
            self._variable.reset(before)


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def _names(variable: str) -> list[str]:
    return os.environ.get(variable, "").lower().replace(",", " ").split()


PRECISIONS = ("float32", "bfloat16")


def checked_precision(name: str) -> str:
    if name not in PRECISIONS:
        raise ValueError(f"The precision must be float32 or bfloat16, not {name!r}. For int8, see tensorlet quantize.")
    return name


sys.modules[__name__].__class__ = _Switches

compile: bool = os.environ.get("TENSORLET_COMPILE", "1").strip().lower() not in ("0", "false", "no", "off")
"""Whether plans compile their numeric ops. When off, every op runs on NumPy."""

jit: bool = _is_on("TENSORLET_XLA")
"""Whether plans send their regions to XLA, in place of generating code for them."""

map_weights: bool = _is_on("TENSORLET_MAP_WEIGHTS")
"""Whether the tensors of a checkpoint are views of its mapped files, and not copies."""

deterministic: bool = False
"""Whether every run must give the same bits. A parallel map with state then makes its calls in turn, and neither
timing nor the compile cache decides which code a call runs."""

embedded: bool = False
"""Whether the C library started this interpreter. Its host's `exit` takes LLVM apart before any hook here can run."""

threads: int = 0
"""How many threads compiled code may use; 0 takes the number from the environment and the machine."""

precision: str = os.environ.get("TENSORLET_PRECISION", "").strip().lower() or "float32"
"""What the operands of a float32 model's products may be rounded to."""

isa: str = os.environ.get("TENSORLET_ISA", "").strip().lower()
"""The instruction set to generate code for; empty means the best that the host has."""

dump: list[str] = _names("TENSORLET_DUMP")
"""The passes of `compiler.pipeline` whose results are printed."""

skip: list[str] = _names("TENSORLET_SKIP")
"""Its passes and rules that are turned off."""
