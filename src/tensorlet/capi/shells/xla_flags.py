"""The process-wide XLA flags. Regions go to XLA once auto-jit and CPU global jit are both on, as in TensorFlow."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tensorlet.base import settings
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import invalid


@dataclass
class Flags:
    auto_jit: bool = False
    cpu_global_jit: bool = False
    # These tune TensorFlow's clustering and change no result. They are only remembered.
    lazy_compilation: bool = True
    constant_folding_disabled: bool = False


flags = Flags()
_MODE = re.compile(r"(-1|[012])|single-gpu\((-1|[012])\)|fusible")


def _set_switches(auto_jit: bool, cpu_global_jit: bool) -> None:
    if (auto_jit and cpu_global_jit) != (flags.auto_jit and flags.cpu_global_jit):
        if auto_jit and cpu_global_jit:
            from tensorlet.compiler.stablehlo.pjrt import require_jax

            require_jax()
        settings.jit = auto_jit and cpu_global_jit
    flags.auto_jit, flags.cpu_global_jit = auto_jit, cpu_global_jit


@shell
def TF_SetXlaAutoJitMode(mode: str) -> None:
    if not (match := _MODE.fullmatch(mode)):
        raise invalid(f"The mode is {mode!r}, and should be -1, 0, 1, 2, single-gpu(N) or fusible")
    _set_switches(int(match[1] or match[2] or 1) > 0, flags.cpu_global_jit)


@shell
def TF_GetXlaAutoJitEnabled() -> bool:
    return flags.auto_jit


@shell
def TF_SetTfXlaCpuGlobalJit(enable: bool) -> bool:
    previous = flags.cpu_global_jit
    _set_switches(flags.auto_jit, enable)
    return previous


@shell
def TF_SetXlaEnableLazyCompilation(enable: bool) -> bool:
    previous, flags.lazy_compilation = flags.lazy_compilation, enable
    return previous


@shell
def TF_SetXlaMinClusterSize(size: int) -> None:
    """A region of any size goes to XLA, and no function reads this back."""


@shell
def TF_GetXlaConstantFoldingDisabled() -> bool:
    return flags.constant_folding_disabled


@shell
def TF_SetXlaConstantFoldingDisabled(disabled: bool) -> None:
    flags.constant_folding_disabled = disabled
